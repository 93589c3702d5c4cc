"""An operator, and its way through PyTorch. This is where PyTorch's private API is used.

Each operator is registered as ``torch.ops.numba_pool.<name>``, which is what tracers, `torch.func`
and tensor subclasses see. Two trips through the dispatcher cost more than a small pooling, so an
eager call on ordinary tensors goes straight to the same autograd function and the same kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._backend.errors import Refusal
from .._backend.settings import settings
from .._backend.views import ALIGNMENT
from .._core import memo
from .._core.layout import axis_order
from . import _schema
from ._eager import Pooling, Setting
from ._schema import Options

_LIBRARY = torch.library.Library("numba_pool", "DEF")

_any_autocast = torch._C._is_any_autocast_enabled
_is_special = torch._C._dispatch_isTensorSubclassLike  # also true under a dispatch mode
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing


class Operator:
    """A subclass says what the derivatives are.

    `pool_nd` is the package's operator. `tensors` and `parameters` name its arguments. `sizes`
    is a function from `_shapes`.
    """

    results = 1
    fixed: ClassVar[Options] = {}  # further arguments of `pool_nd`
    # Stands in for this operator when there is a derivative to take. Its first result is ours.
    differentiable: "Operator | None" = None
    transpose: Any = None  # gives the first tensor's gradient, from the result's and the saved
    private_pool: Pooling  # of that operator, for when its other result reaches no caller

    def __init__(
        self,
        pool_nd: Callable[..., Any],
        tensors: str,
        parameters: str,
        sizes: Callable[..., Any] | None = None,
    ) -> None:
        name = pool_nd.__name__.replace("_nd", "") + "_with_indices" * (self.results > 1)
        self.name, self.sizes = name, sizes
        self.tensors, self.parameters = tuple(tensors.split()), tuple(parameters.split())
        self.pool = Pooling(pool_nd, self.parameters, **self.fixed)
        arguments = [f"Tensor {tensor}" for tensor in self.tensors]
        arguments += [f"{_schema.TYPES[parameter]} {parameter}" for parameter in self.parameters]
        arguments += ["int rank", "bool channels_last", "str kernels"]
        returns = ", ".join(["Tensor"] * self.results)
        schema = f"{name}({', '.join(arguments)}) -> ({returns})"
        # Edges are read on the host at each call, which the replay of a CUDA graph would skip.
        unsafe = [torch.Tag.cudagraph_unsafe] * ("edges" in self.parameters)
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, *unsafe))
        _LIBRARY.impl(name, self._backend_kernel, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._autograd_kernel, "Autograd")
        self.op = getattr(torch.ops.numba_pool, name).default
        torch.library.register_fake(self.op, self._fake_kernel, lib=_LIBRARY)
        torch.library.register_vmap(self.op, self._vmap_kernel, lib=_LIBRARY)
        # A class of its own gives grad_fn a telling name.
        self.function: Any = type("Numba" + name.title().replace("_", ""), (_Function,), {})

    def function_name(self, rank: int) -> str:
        """Name the package's function that does the work."""
        return self.pool.pool_nd.__name__.replace("_nd", f"{rank}d")

    # ---- For subclasses

    def saved(self, tensors: Sequence[Tensor], result: Any) -> Sequence[Tensor]:
        """Pick the tensors that the derivatives need."""
        return ()

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        """Give the gradients of the leading tensors. `output_size` is the first's pooled sizes."""
        return (self.transpose(setting, options, gradient, *saved),)

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        """Give the first result's tangent. This is right for an operator that is linear."""
        return self(setting, options, tangents[0], *saved)

    def dtype(self, first: Tensor) -> torch.dtype:
        return first.dtype

    # ---- The call

    def __call__(self, setting: Setting, options: Options, *tensors: Tensor) -> Any:
        """Run the operator. `options` holds its parameters, in any form the package takes."""
        if torch.compiler.is_compiling():
            return self.op(*self._encode(setting, options, tensors))
        return self._eager(setting, options, tensors)

    def _eager(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
        if not _are_ordinary(tensors):
            return self.op(*self._encode(setting, options, tensors))
        if forward_ad._current_level < 0 and not _needs_grad(tensors):
            return self.pool.run(setting, options, tensors)
        return self._apply(setting, options, None, tensors)

    def _apply(self, setting: Setting, options: Options, flat: Any, tensors: Any) -> Any:
        operator = self.differentiable or self
        step = Step(self, setting, options, tensors[0], flat)
        return operator.function.apply(step, *tensors)

    def _encode(self, setting: Setting, options: Options, tensors: Any) -> list[Any]:
        rank, values = setting.rank, []
        try:
            # Not a comprehension, which PyTorch 2.11's compiler can move out of the `try`.
            for name in self.parameters:
                values.append(_schema.encode(name, options[name], rank))
        except Refusal as refusal:
            name = self.function_name(rank)
            raise refusal.error(name, self.tensors[0], tuple(tensors[0].shape)) from None
        return [*tensors, *values, rank, setting.channels_last, setting.kernels]

    def _decode(self, flat: Sequence[Any]) -> tuple[Setting, Options, Sequence[Tensor]]:
        count = len(self.tensors)
        values = zip(self.parameters, flat[count:-3], strict=True)
        options = {name: _schema.decode(name, value) for name, value in values}
        return Setting(*flat[-3:]), options, flat[:count]

    # ---- What the dispatcher calls

    def _backend_kernel(self, *flat: Any) -> Any:
        with torch.no_grad(), forward_ad._set_fwd_grad_enabled(False):
            return self.pool.run(*self._decode(flat))

    def _autograd_kernel(self, *flat: Any) -> Any:
        # torch.library.register_autograd would give a tangent of zero in forward mode.
        tensors = flat[: len(self.tensors)]
        if not (_needs_grad(tensors) or any(map(_has_tangent, tensors))):
            if _are_ordinary(tensors):  # as when compiled code runs
                return self.pool.run(*self._decode(flat))
            with torch._C._AutoDispatchBelowAutograd():
                return self.op(*flat)
        setting, options, _ = self._decode(flat)
        with enable_single_level_autograd_function():
            return self._apply(setting, options, flat, tensors)

    def _fake_kernel(self, *flat: Any) -> Any:
        (rank, channels_last, _), options, tensors = self._decode(flat)
        first, name = tensors[0], self.function_name(rank)
        if first.dim() < rank:
            raise ValueError(f"{name}: a tensor of shape {tuple(first.shape)} has too few axes.")
        if self.sizes is None:
            pooled = tensors[1].shape[-rank:]
        else:
            pooled = self.sizes(first.shape[-rank:], options)
        for size in pooled:
            torch._check_value(size >= 0, lambda: f"{name}: {options} do not fit {first.shape}.")
        order = axis_order(first.dim(), rank, False, channels_last)
        shape = *first.shape[:-rank], *pooled
        results = tuple(
            torch.empty_permuted(shape, order, dtype=dtype, device=first.device)
            for dtype in (self.dtype(first), torch.int64)[: self.results]
        )
        return results if self.results > 1 else results[0]

    def _vmap_kernel(self, info: Any, axes: Sequence[Any], *flat: Any) -> Any:
        """The mapped axis is one more leading axis, of which the package takes any number."""
        count, rank = len(self.tensors), flat[-3]
        if "edges" in self.parameters and any(
            axis is not None for axis in axes[count + self.parameters.index("edges")]
        ):
            raise ValueError(f"{self.name}: vmap cannot map over edges, which all planes share.")
        tensors = [
            tensor.expand(info.batch_size, *tensor.shape)
            if axis is None
            else tensor.movedim(axis, 0)
            for tensor, axis in zip(flat[:count], axes[:count], strict=True)
        ]
        if tensors[0].dim() <= rank:
            raise ValueError(f"{self.name}: vmap leaves fewer axes than the {rank} to pool.")
        if self.tensors[-1] == "random_samples":  # they broadcast, but not across the new axis
            samples, missing = tensors[1], tensors[0].dim() - rank + 1 - tensors[1].dim()
            own_shape = (1,) * missing + tuple(samples.shape[1 - min(missing, 0) :])
            tensors[1] = samples.reshape(info.batch_size, *own_shape)
        return self.op(*tensors, *flat[count:]), (0, 0) if self.results > 1 else 0


class Call(NamedTuple):
    """What a public function makes of its arguments: ``operator(setting, options, *tensors)``."""

    operator: Any
    setting: Setting
    options: Options
    tensors: tuple[Tensor, ...]


class Step:
    """A call whose derivatives may be wanted, apart from its tensors.

    `flat` holds its arguments if it came through the dispatcher. A `planned` one is kept, and
    serves every call like it.
    """

    def __init__(
        self,
        called: Operator,
        setting: Setting,
        options: Options,
        first: Tensor,
        flat: Any = None,
        planned: bool = False,
    ) -> None:
        self.operator = operator = called.differentiable or called
        self.values_only, self.setting, self.flat = operator is not called, setting, flat
        self.options, self.pooled = options, tuple(first.shape)[-setting.rank :]
        self.pool = operator.private_pool if self.values_only else operator.pool
        self.run = self.pool.plan(setting, options, [first]) if planned else None
        if planned:
            self.copy_options()

    def copy_options(self) -> None:
        """Keep them for the derivatives. Edges can be long, so this follows their check."""
        self.options = {name: _snapshot(value) for name, value in self.options.items()}
        self.backward_options = self.options | {"output_size": self.pooled}


def call_eagerly(
    function: Callable[..., Call], rank: int, input: Tensor, args: Any, kwargs: Any
) -> Any:
    """Do ``function(rank, input, ...)`` and the call that it gives, planned once if that can be.

    A GPU waits for this function in most of a model's layers, so every microsecond shows.
    """
    if not _are_ordinary((input,)) or input.is_neg() or forward_ad._current_level >= 0:
        return make(function(rank, input, *args, **kwargs))
    pointer, needs_grad = input.data_ptr(), input.requires_grad and torch.is_grad_enabled()
    autocast = _any_autocast() and (
        torch.is_autocast_enabled("cpu"),
        torch.is_autocast_enabled("cuda"),
    )
    where = pointer % ALIGNMENT if pointer else None
    shape, strides, dtype, device = input.shape, input.stride(), input.dtype, input.device
    head = (
        function,
        rank,
        settings.choice,
        needs_grad,
        autocast,
        shape,
        strides,
        dtype,
        device,
        where,
    )
    planned = memo.recall(head, (args, kwargs))
    if planned is None:
        call = function(rank, input, *args, **kwargs)
        operator, setting, options, tensors = call
        alone = len(tensors) == 1 and tensors[0] is input and isinstance(operator, Operator)
        if not alone:
            return make(call)
        if needs_grad:
            plan = functools.partial(Step, operator, setting, options, input, planned=True)
        else:
            plan = functools.partial(operator.pool.plan, setting, options, tensors)
        planned = memo.remember(head, (args, kwargs), plan)
    if needs_grad:
        return planned.operator.function.apply(planned, input)
    return planned(((pointer, input),))


def make(call: Call) -> Any:
    return call.operator(call.setting, call.options, *call.tensors)


class _Function(_SingleLevelFunction):
    """Serves one level of `torch.func` at a time, as the derivative of a built-in operator does."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, step: Step, *tensors: Tensor) -> Any:  # type: ignore[override]
        if step.run is not None:
            result = step.run(((tensors[0].data_ptr(), tensors[0]),))
        elif step.flat is None:
            result = step.pool.run(step.setting, step.options, tensors)
        else:
            # Autograd has just switched both modes off, but outer levels still need them.
            with (
                torch.enable_grad(),
                forward_ad._set_fwd_grad_enabled(True),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                result = step.operator.op(*step.flat)
        if saved := step.operator.saved(tensors, result):
            ctx.save_for_backward(*saved)
        if step.run is None:
            step.copy_options()
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.step = step
        return result[0] if step.values_only else result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:  # type: ignore[override]
        step, gradients = ctx.step, ()
        if gradient is not None:
            tensors = gradient, *ctx.saved_tensors
            if step.run is not None and _is_last_derivative(tensors):
                pool = step.operator.transpose.pool
                return None, pool.run(step.setting, step.backward_options, tensors, step)
            gradients = step.operator.vjp(step.setting, step.backward_options, *tensors)
        return None, *gradients, *[None] * (len(step.operator.tensors) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:  # type: ignore[override]
        step = ctx.step
        # Without forward mode, the tangent of this tangent would be zero at an outer level.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [torch._unpack_dual(tensor, 0)[0] for tensor in ctx.saved_tensors]
            tangent = step.operator.jvp(step.setting, step.options, tangents, *saved)
        return tangent if step.values_only or step.operator.results == 1 else (tangent, None)


# Where it has given up on a caller, Dynamo would go on to compile the package's own Python.
_SKIP = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
for _eager in call_eagerly, Operator._eager, Pooling.run:
    eval_frame.set_code_exec_strategy(_eager.__code__, _SKIP)


def _is_last_derivative(tensors: Sequence[Tensor]) -> bool:
    """Tell whether a backward pass is an ordinary one, which nothing will differentiate again."""
    if torch.compiler.is_compiling() or torch.is_grad_enabled() or forward_ad._current_level >= 0:
        return False
    return _are_ordinary(tensors)


def version_of(tensor: Tensor) -> int | None:
    """Give the count of writes to an eager tensor, if PyTorch keeps one."""
    if torch.compiler.is_compiling() or not _are_ordinary((tensor,)) or tensor.is_inference():
        return None
    return tensor._version


def _are_ordinary(tensors: Sequence[Tensor]) -> bool:
    """Tell whether these tensors have memory, and nothing is watching what is done with them."""
    for tensor in tensors:
        if type(tensor) is not Tensor or _is_special(tensor) or tensor._is_zerotensor():
            return False
    return not (_is_transformed() or _is_traced())


def _needs_grad(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)


def _has_tangent(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and torch._unpack_dual(tensor, 0)[1] is not None


def _snapshot(value: Any) -> Any:
    """Copy an argument that its owner could change before the backward pass."""
    if type(value) is int or type(value) is bool or value is None:
        return value
    if isinstance(value, tuple | list):
        return tuple([_snapshot(item) for item in value])
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if isinstance(value, Tensor) else value
