"""The operators behind `reduce_windows` and `moving`, and behind their backward passes.

They take the same two routes as the pooling operators. What differs is that any axes may be pooled.
The parameter `axis` lists them, counted from the end, so that `vmap` can put one more in front.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._engine.arrays.dtypes import describe
from .._engine.arrays.libraries import Described, torch_dtypes, wrong_dtype
from .._engine.arrays.transfer import to_numpy
from .._engine.arrays.views import Shape, packed
from .._engine.errors import Refusal
from .._engine.layout import axis_order
from .._engine.settings import settings
from .._statistics.call import Call, Placer
from .._statistics.gradient import gradient
from .._statistics.moving import place_moving
from .._statistics.placement import place_windows
from .._statistics.reducer_arguments import Statistic
from .._statistics.slopes import DERIVATIVES, RANK
from . import _shapes
from ._dispatch import Tensors, TorchOperator
from ._private import check_value, hide_from_dynamo
from ._schema import Options
from ._tensors import Setting


class StatisticPool:
    """Runs the package's function `name`, whose windows are placed by the arguments `placing`."""

    def __init__(self, name: str, place: Placer, placing: str, reducing: str) -> None:
        self.function, self.place = name, place
        self.placing, self.reducing = placing.split(), reducing.split()

    def name(self, rank: int) -> str:
        return self.function

    def call(self, options: Options, **more: Any) -> Call:
        """Sort an operator's parameters into the two groups that the package takes."""
        placing = {name: options[name] for name in self.placing}
        if (fractions := placing.pop("fractional_size", None)) is not None:
            placing["size"] = fractions
        if isinstance(footprint := placing.get("footprint"), Tensor) and footprint.is_cpu:
            placing["footprint"] = to_numpy("footprint", footprint)  # by which a plan can be found
        statistic = Statistic(**{name: options[name] for name in self.reducing}, **more)
        return Call(self.function, self.place, placing, statistic)

    @hide_from_dynamo
    def run(self, setting: Setting, options: Options, tensors: Tensors, **more: Any) -> Tensor:
        """With two more `tensors`, the result's gradient and maybe its values, go backward."""
        input, other, weights, *pooled = [None if t is None else t.detach() for t in tensors]
        usual = settings.choice, settings.most_threads
        settings.choice, settings.most_threads = setting.kernels, torch.get_num_threads()
        try:
            call = self.call(options, other=other, weights=weights, **more)
            result = gradient(call, input, *pooled) if pooled else call.on(input)
        except Refusal as refusal:
            raise refusal.error(self.function, "array", tuple(tensors[0].shape)) from None
        finally:
            settings.choice, settings.most_threads = usual
        if result.permute(_order(result.dim(), setting)).is_contiguous():
            return result
        return _empty(result.shape, result.dtype, result.device, setting).copy_(result)

    def result_type(self, options: Options, tensors: Tensors, is_known: bool) -> torch.dtype:
        """Check a call whose tensors may have no memory. Unless it `is_known`, use one element."""
        arrays = {}
        for name, tensor in zip(("array", "other", "weights"), tensors, strict=True):
            if tensor is None:
                continue
            if tensor.dtype not in torch_dtypes():
                raise wrong_dtype(name, tensor.dtype).error(self.function)
            shape = tuple(tensor.shape) if is_known else (1,)
            arrays[name] = Described(packed(shape, torch_dtypes()[tensor.dtype]), on_gpu=False)
        if is_known:
            request = self.call(options).read(arrays)
        else:
            one = dict.fromkeys(("align", "border", "cval", "footprint")) | {"size": 1, "axis": 0}
            statistic = Statistic(**{n: options[n] for n in ("reducer", "q", "ddof", "dtype")})
            request = Call(self.function, place_moving, one, statistic).read(arrays)
        return getattr(torch, describe(request.results()["output"].dtype))


def _order(ndim: int, setting: Setting) -> Shape:
    """List a result's axes from the slowest in memory to the fastest."""
    return axis_order(ndim, ndim - 2, False, setting.channels_last)


def _empty(shape: Shape, dtype: torch.dtype, device: torch.device, setting: Setting) -> Tensor:
    return torch.empty_permuted(shape, _order(len(shape), setting), dtype=dtype, device=device)


class _AnyAxes(TorchOperator):
    pool: StatisticPool

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> NoReturn:
        raise NotImplementedError(
            f"{self.pool.function}: forward-mode derivatives are not supported.\n"
            "Use reverse mode, such as backward(), torch.func.grad or torch.func.jacrev."
        )

    def broadcast_mapped(self, tensors: list[Any], rank: int) -> None:
        for number, second in enumerate(tensors[1:3], start=1):
            if second is not None:
                lacking = tensors[0].dim() - second.dim()
                tensors[number] = second[(slice(None), *[None] * lacking)]

    def _decode(self, flat: Sequence[Any]) -> tuple[Setting, Options, Tensors]:
        setting, options, tensors = super()._decode(flat)
        if "stride" not in options:
            return setting, options, tensors
        options["stride"], options["edges"] = options["stride"] or None, options["edges"] or None
        if options["size"] is None:  # other kinds of window take only the defaults of these
            for name, spelled, default in ("padding", (0, 0), 0), ("dilation", 1, 1):
                if options[name] == [spelled] * setting.rank:
                    options[name] = default
        return setting, options, tensors


class _Backward(_AnyAxes):
    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> NoReturn:
        raise NotImplementedError(f"{self.pool.function}: second derivatives are not supported.")

    def fake(self, setting: Setting, options: Options, tensors: Tensors, is_known: bool) -> Tensor:
        return _empty(tensors[0].shape, tensors[0].dtype, tensors[0].device, setting)


class _Forward(_AnyAxes):
    def saved(self, tensors: Tensors, result: Tensor, options: Options) -> Tensors:
        # A rank's result shows which elements it was made from. A later layer may change it in
        # place, so this keeps a copy.
        helps = DERIVATIVES.get(options["reducer"]) is RANK and result.dtype == tensors[0].dtype
        return *tensors, result.clone() if helps else None

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Any) -> Tensors:
        input, other, weights, result = saved
        if options.get("keep_missing"):
            gradient = gradient.masked_fill(input.isnan(), 0)
        backward = partial(self.transpose, setting, options)
        grad_input = grad_other = None
        if input.requires_grad:
            grad_input = backward(input, other, weights, gradient, result)
        if other is not None and other.requires_grad:  # both statistics of pairs are symmetric
            grad_other = backward(other.expand_as(input), input, None, gradient, None)
            grad_other = grad_other.sum_to_size(other.shape)
        return grad_input, grad_other

    def fake(self, setting: Setting, options: Options, tensors: Tensors, is_known: bool) -> Tensor:
        input, axes = tensors[0], options["axis"]
        dtype, shape = self.pool.result_type(options, tensors, is_known), list(input.shape)
        if options["reducer"] == "sum" and not (is_known or dtype.is_floating_point):
            self._check_unweighted(options)
        if self.sizes is not None:
            sizes = self.sizes([shape[axis] for axis in axes], options)
            for axis, size in zip(axes, sizes, strict=True):
                check_value(size >= 0, lambda: f"{self.name}: {options} do not fit {input.shape}.")
                shape[axis] = size
        return _empty(tuple(shape), dtype, input.device, setting)

    def _check_unweighted(self, options: Options) -> None:
        """A weighted sum of integers is a float, and a tracer cannot tell if there are weights."""
        footprint = options.get("footprint")
        by_area = options.get("output_size") or options.get("fractional_size")
        if by_area or (footprint is not None and footprint.dtype != torch.bool):
            raise TypeError(
                f"{self.name}: the dtype of this sum of integers cannot be known while tracing.\n"
                "Pass a float dtype, or whole sizes, or a footprint of bools."
            )


def _register(pool: StatisticPool, sizes: Callable[..., Any] | None) -> TorchOperator:
    name, parameters = pool.function, " ".join([*pool.placing, *pool.reducing])
    forward = _Forward(name, pool, "input other weights", parameters, sizes)
    tensors = "input other weights grad_output result"
    forward.transpose = _Backward(f"{name}_backward", pool, tensors, parameters)
    return forward


_REDUCING = "reducer skipna min_count q ddof dtype"
# These are in the order of the package's own functions, with which they share their plans.
_WINDOWS = "size axis stride padding dilation ceil_mode output_size edges fractional_size"
_MOVING = "size axis align border cval footprint"

reduce_windows = _register(
    StatisticPool("reduce_windows", place_windows, _WINDOWS, _REDUCING), _shapes.any_windows
)
moving = _register(
    StatisticPool("moving", place_moving, _MOVING, f"{_REDUCING} keep_missing"), None
)
