"""An operator, and its two routes through PyTorch.

An eager call on ordinary tensors goes straight to `TensorPool.run`, since two trips through the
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


class TorchOperator:
    """A subclass says what the derivatives are.

    `pool_nd` is the package's operator. `tensors` and `parameters` name its arguments. `sizes`
    is a function from `_shapes`.
    """

    results = 1
    fixed: ClassVar[Options] = {}  # further arguments of `pool_nd`
    transpose: Any = None  # gives the first tensor's gradient, from the result's and the saved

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
        self.pool = TensorPool(pool_nd, self.tensors, self.parameters, self.fixed)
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
        # What runs when there is a derivative to take: for a maximum, its form with indices.
        self.recorded = self
        # A subclass, to give its `grad_fn` a telling name.
        self.function: Any = type("Numba" + name.title().replace("_", ""), (Derivatives,), {})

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
        if torch.compiler.is_compiling() or not are_ordinary(tensors):
            return self._dispatch(setting, options, tensors)
        if not needs_grad(tensors):
            return self.pool.run(setting, options, tensors)
        compute = partial(self.recorded.pool.run, setting, options, tensors)
        return self.function.apply((self, setting, options, compute), *tensors)

    def _dispatch(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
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

    def _decode(self, flat: Sequence[Any]) -> tuple[Setting, Options, Sequence[Tensor]]:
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
        tangents = (value_and_tangent(each)[1] for each in tensors if each.is_floating_point())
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
        (rank, channels_last, _), options, tensors = self._decode(flat)
        first, name = tensors[0], self.pool.name(rank)
        numbers = _schema.items([*(tensor.shape for tensor in tensors), *flat[len(tensors) :]])
        if all(map(_schema.is_known, numbers)):  # else the full check waits for the real call
            self.pool.check(rank, options, tensors)
        if first.dim() < rank:
            raise ValueError(f"{name}: a tensor of shape {tuple(first.shape)} has too few axes.")
        if self.sizes is None:
            pooled = tensors[1].shape[-rank:]
        else:
            pooled = self.sizes(first.shape[-rank:], options)
        for size in pooled:
            check_value(size >= 0, lambda: f"{name}: {options} do not fit {first.shape}.")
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
