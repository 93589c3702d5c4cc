"""An operator, and its way through PyTorch. This is where PyTorch's private API is used.

Each operator is registered as ``torch.ops.numba_pool.<name>``, which is what tracers, `torch.func`
and tensor subclasses see. Two trips through the dispatcher cost more than a small pooling, so an
eager call on ordinary tensors goes straight to the same autograd function and the same kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._backend.errors import Refusal
from .._core.layout import axis_order
from . import _schema
from ._eager import Pooling, Setting
from ._schema import Options

_LIBRARY = torch.library.Library("numba_pool", "DEF")

_UNCHANGING = {int, bool, float, str, type(None)}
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
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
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
        raise NotImplementedError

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
            return self.pool(setting, options, tensors)
        return self._apply(setting, options, None, tensors)

    def _apply(self, setting: Setting, options: Options, flat: Any, tensors: Any) -> Any:
        operator = self.differentiable or self
        call = operator, setting, options, flat, operator is not self
        return operator.function.apply(call, *tensors)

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
            return self.pool(*self._decode(flat))

    def _autograd_kernel(self, *flat: Any) -> Any:
        # torch.library.register_autograd would give a tangent of zero in forward mode.
        tensors = flat[: len(self.tensors)]
        if not (_needs_grad(tensors) or any(map(_has_tangent, tensors))):
            if _are_ordinary(tensors):  # as when compiled code runs
                return self.pool(*self._decode(flat))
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


# Where it has given up on a caller, Dynamo would go on to compile the package's own Python.
_SKIP = eval_frame._FrameAction.SKIP
eval_frame.set_code_exec_strategy(
    Operator._eager.__code__, eval_frame._FrameExecStrategy(_SKIP, _SKIP)
)


class _Function(_SingleLevelFunction):
    """Serves one level of `torch.func` at a time, as the derivative of a built-in operator does."""

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Tensor) -> Any:  # type: ignore[override]
        operator, setting, options, flat, values_only = call
        if flat is None:
            pool = operator.private_pool if values_only else operator.pool
            result = pool(setting, options, tensors)
        else:
            # Autograd has just switched both modes off, but outer levels still need them.
            with (
                torch.enable_grad(),
                forward_ad._set_fwd_grad_enabled(True),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                result = operator.op(*flat)
        saved = operator.saved(tensors, result)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        if not _UNCHANGING.issuperset(map(type, options.values())):
            options = {name: _snapshot(value) for name, value in options.items()}
        ctx.call = operator, setting, options, tuple(tensors[0].shape)[-setting.rank :], values_only
        return result[0] if values_only else result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:  # type: ignore[override]
        operator, setting, options, pooled, _values_only = ctx.call
        gradients = ()
        if gradient is not None:
            options = options | {"output_size": pooled}
            gradients = operator.vjp(setting, options, gradient, *ctx.saved_tensors)
        return None, *gradients, *[None] * (len(operator.tensors) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:  # type: ignore[override]
        operator, setting, options, _pooled, values_only = ctx.call
        # Without forward mode, the tangent of this tangent would be zero at an outer level.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [torch._unpack_dual(tensor, 0)[0] for tensor in ctx.saved_tensors]
            tangent = operator.jvp(setting, options, tangents, *saved)
        return (tangent, None) if operator.results > 1 and not values_only else tangent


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
    if isinstance(value, tuple | list):
        return tuple([_snapshot(item) for item in value])
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if isinstance(value, Tensor) else value
