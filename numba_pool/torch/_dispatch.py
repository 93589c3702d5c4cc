"""An operator, and its two routes through PyTorch.

An eager call on ordinary tensors goes straight to its pool's `run`, since two trips through the
dispatcher cost more than a small pooling. Every other call goes to ``torch.ops.numba_pool.<name>``,
which is what tracers, transforms and tensor subclasses see, and whose kernel is that same `run`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._engine.errors import Refusal
from .._engine.layout import axis_order
from . import _jit_trace, _schema
from ._autograd import Derivatives
from ._private import (
    are_ordinary,
    below_autograd,
    check_value,
    forward_mode,
    needs_grad,
    one_level_at_a_time,
    value_and_tangent,
)
from ._schema import Options
from ._tensors import Setting, TensorPool

_LIBRARY = torch.library.Library("numba_pool", "FRAGMENT")


Tensors = Sequence[Any]  # each a tensor, or None for an optional one that the call lacks


class TorchOperator:
    """A subclass says what the results look like, and what the derivatives are.

    `pool` runs the package's function. `tensors` and `parameters` name its arguments. `sizes` is a
    function from `_shapes`.
    """

    results = 1
    transpose: Any = None  # gives the first tensor's gradient, from the result's and the saved

    def __init__(
        self,
        name: str,
        pool: Any,
        tensors: str,
        parameters: str,
        sizes: Callable[..., Any] | None = None,
    ) -> None:
        self.name, self.pool, self.sizes = name, pool, sizes
        self.tensors, self.parameters = tuple(tensors.split()), tuple(parameters.split())
        arguments = [f"{_schema.TYPES.get(tensor, 'Tensor')} {tensor}" for tensor in self.tensors]
        arguments += [f"{_schema.TYPES[parameter]} {parameter}" for parameter in self.parameters]
        arguments += ["int rank", "bool channels_last", "str kernels"]
        returns = ", ".join(["Tensor"] * self.results)
        schema = f"{name}({', '.join(arguments)}) -> ({returns})"
        # These are read on the host at each call, which the replay of a CUDA graph would skip.
        on_host = {"edges", "footprint"} & set(self.parameters)
        unsafe = [torch.Tag.cudagraph_unsafe] if on_host else []
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, *unsafe))
        _LIBRARY.impl(name, self._backend_kernel, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._autograd_kernel, "Autograd")
        self.op = getattr(torch.ops.numba_pool, name).default
        torch.library.register_fake(self.op, self._fake_kernel, lib=_LIBRARY)
        torch.library.register_vmap(self.op, self._vmap_kernel, lib=_LIBRARY)
        # What runs when there is a derivative to take: for a maximum, its form with indices.
        self.recorded = self
        # A subclass, to give its `grad_fn` a telling name.
        self.function: Any = type("Numba" + name.title().replace("_", ""), (Derivatives,), {})

    # ---- For subclasses

    def saved(self, tensors: Tensors, result: Any, options: Options) -> Tensors:
        """Pick the tensors that the derivatives need."""
        return ()

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        """Give the leading tensors' gradients. The option `input_size` is the first's last axes."""
        raise NotImplementedError

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        """Give the first result's tangent."""
        raise NotImplementedError

    def fake(self, setting: Setting, options: Options, tensors: Tensors, is_known: bool) -> Any:
        """Give empty results. Unless every size `is_known`, full checks wait for the real call."""
        raise NotImplementedError

    def broadcast_mapped(self, tensors: list[Any], rank: int) -> None:
        """Reshape any tensor that broadcasts, so that the new first axes of `vmap` line up."""
        raise NotImplementedError

    # ---- The call

    def __call__(self, setting: Setting, options: Options, *tensors: Tensor | None) -> Any:
        """Run the operator. `options` holds its parameters, in any form the package takes."""
        if torch.compiler.is_compiling() or not are_ordinary(tensors):
            return self._dispatch(setting, options, tensors)
        if not needs_grad(tensors):
            return self.pool.run(setting, options, tensors)
        compute = partial(self.recorded.pool.run, setting, options, tensors)
        return self.function.apply((self, setting, options, compute), *tensors)

    def _dispatch(self, setting: Setting, options: Options, tensors: Tensors) -> Any:
        rank, values = setting.rank, []
        try:
            # Not a comprehension, which PyTorch 2.11's compiler can move out of the `try`.
            for name in self.parameters:
                values.append(_schema.encode(name, options[name], rank))
        except Refusal as refusal:
            name = self.pool.name(rank)
            raise refusal.error(name, self.tensors[0], tuple(tensors[0].shape)) from None
        flat = [*tensors, *values, rank, setting.channels_last, setting.kernels]
        if torch.jit.is_tracing() and any(map(_schema.is_traced, _schema.items(values))):
            return _jit_trace.record(self.name, flat)
        return self.op(*flat)

    def _decode(self, flat: Sequence[Any]) -> tuple[Setting, Options, Tensors]:
        count = len(self.tensors)
        values = zip(self.parameters, flat[count:-3], strict=True)
        options = {name: _schema.decode(name, value) for name, value in values}
        return Setting(*flat[-3:]), options, flat[:count]

    # ---- What the dispatcher calls

    def _backend_kernel(self, *flat: Any) -> Any:
        with torch.no_grad(), forward_mode(False):
            return self.pool.run(*self._decode(flat))

    def _autograd_kernel(self, *flat: Any) -> Any:
        # torch.library.register_autograd would give a tangent of zero in forward mode.
        setting, options, tensors = self._decode(flat)
        floats = (each for each in tensors if each is not None and each.is_floating_point())
        tangents = (value_and_tangent(each)[1] for each in floats)
        if not needs_grad(tensors) and all(tangent is None for tangent in tangents):
            with below_autograd():
                return self.op(*flat)

        def compute() -> Any:
            # Autograd has just switched both modes off, but outer levels still need them.
            with torch.enable_grad(), forward_mode(True), below_autograd():
                return self.recorded.op(*flat)

        with one_level_at_a_time():
            return self.function.apply((self, setting, options, compute), *tensors)

    def _fake_kernel(self, *flat: Any) -> Any:
        setting, options, tensors = self._decode(flat)
        shapes = [tensor.shape for tensor in tensors if tensor is not None]
        numbers = _schema.items([*shapes, *flat[len(tensors) :]])
        return self.fake(setting, options, tensors, all(map(_schema.is_known, numbers)))

    def _vmap_kernel(self, info: Any, axes: Sequence[Any], *flat: Any) -> Any:
        """The mapped axis is one more leading axis, of which the package takes any number."""
        count, rank = len(self.tensors), flat[-3]
        for name, mapped in zip(self.parameters, axes[count:], strict=False):
            if any(axis is not None for axis in _schema.items([mapped])):
                problem = f"vmap cannot map over {name}, which all planes share"
                raise ValueError(f"{self.name}: {problem}.")
        tensors = list(flat[:count])
        for number, (tensor, axis) in enumerate(zip(tensors, axes, strict=False)):
            if axis is not None:
                tensors[number] = tensor.movedim(axis, 0)
            elif tensor is not None:
                tensors[number] = tensor.expand(info.batch_size, *tensor.shape)
        if tensors[0].dim() <= rank:
            raise ValueError(f"{self.name}: vmap leaves fewer axes than the {rank} to pool.")
        self.broadcast_mapped(tensors, rank)
        return self.op(*tensors, *flat[count:]), (0, 0) if self.results > 1 else 0


class PoolingOperator(TorchOperator):
    """An operator that pools the last axes, by way of the package's `pool_nd`."""

    fixed: ClassVar[Options] = {}  # further arguments of `pool_nd`
    pool_type = TensorPool

    def __init__(
        self,
        pool_nd: Callable[..., Any],
        tensors: str,
        parameters: str,
        sizes: Callable[..., Any] | None = None,
    ) -> None:
        name = pool_nd.__name__.replace("_nd", "") + "_with_indices" * (self.results > 1)
        pool = self.pool_type(pool_nd, tensors.split(), parameters.split(), self.fixed)
        super().__init__(name, pool, tensors, parameters, sizes)

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        options = {**options, "output_size": options["input_size"]}
        return (self.transpose(setting, options, gradient, *saved),)

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        """This is right for an operator that is linear."""
        return self(setting, options, tangents[0], *saved)

    def dtype(self, first: Tensor) -> torch.dtype:
        return first.dtype

    def fake(self, setting: Setting, options: Options, tensors: Tensors, is_known: bool) -> Any:
        first, rank, name = tensors[0], setting.rank, self.pool.name(setting.rank)
        if is_known:
            self.pool.check(rank, options, tensors)
        if first.dim() < rank:
            raise ValueError(f"{name}: a tensor of shape {tuple(first.shape)} has too few axes.")
        if self.sizes is None:
            pooled = tensors[1].shape[-rank:]
        else:
            pooled = self.sizes(first.shape[-rank:], options)
        for size in pooled:
            check_value(size >= 0, lambda: f"{name}: {options} do not fit {first.shape}.")
        order = axis_order(first.dim(), rank, False, setting.channels_last)
        shape = *first.shape[:-rank], *pooled
        results = tuple(
            torch.empty_permuted(shape, order, dtype=dtype, device=first.device)
            for dtype in (self.dtype(first), torch.int64)[: self.results]
        )
        return results if self.results > 1 else results[0]

    def broadcast_mapped(self, tensors: list[Any], rank: int) -> None:
        if self.tensors[-1] == "random_samples":
            samples, missing = tensors[1], tensors[0].dim() - rank + 1 - tensors[1].dim()
            own_shape = (1,) * missing + tuple(samples.shape[1 - min(missing, 0) :])
            tensors[1] = samples.reshape(samples.shape[0], *own_shape)
