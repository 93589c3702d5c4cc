"""The operators: which function of the package each one calls, and what its derivatives are.

Every derivative is made of differentiable operators again, so any order works. Once the indices
are known, all but Lp pooling are linear, and come in pairs that are each other's transpose::

    an average      and  its backward
    a maximum       is a gather, and its backward adds at the indices
    an unpooling    and  a gather
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import numba_pool

from . import _shapes
from ._dispatch import Operator, Setting
from ._schema import Options, encode
from ._strides import conform

_PACKAGE_HINT = "pass channels_last=True"


class _Forward(Operator):
    """Calls the package's function of the same name."""

    def compute(self, setting: Setting, options: Options, *tensors: Tensor) -> Any:
        rank, channels_last, _ = setting
        function = getattr(numba_pool, self.function_name(rank))
        arguments = {name: options[name] for name in self.parameters}
        if len(tensors) > 1:
            arguments[self.tensors[1]] = tensors[1]
        if self.results > 1:
            arguments["return_indices"] = True
        try:
            result = function(tensors[0], channels_last=False, **arguments)
        except ValueError as error:
            if _PACKAGE_HINT in str(error):  # these functions have no such argument
                advice = f"pass input.movedim(-1, {-rank - 1})"
                error.args = (str(error).replace(_PACKAGE_HINT, advice),)
            raise
        if self.results == 1:
            return conform(result, rank, channels_last)
        return conform(result[0], rank, channels_last), conform(result[1], rank, channels_last)


class _Backward(Operator):
    """Calls one of the package's backward functions, with `output_size` as the input's plane."""

    def compute(self, setting: Setting, options: Options, *tensors: Tensor) -> Any:
        rank, channels_last, _ = setting
        function = getattr(numba_pool, self.function_name(rank))
        arguments = {name: options[name] for name in self.parameters}
        plane = arguments.pop("output_size", None)
        if self.tensors[-1] == "indices":
            arguments["check_indices"] = False  # the forward call made them, or checked them

        # The package stores a result in the order of the gradient that it is given. A gradient
        # of one point per plane has no order, and there only its shape can put channels last.
        gradient = conform(tensors[0], rank, channels_last)
        shape, tensors = gradient.shape, (gradient, *tensors[1:])
        moved = channels_last and math.prod(shape[-rank:]) == 1
        if moved:
            tensors = tuple(tensor.movedim(-rank - 1, -1) for tensor in tensors)
        if plane is not None:
            split = len(shape) - rank - moved
            arguments["input_shape"] = *shape[:split], *plane, *shape[split:-rank]
        result = function(*tensors, channels_last=moved, **arguments)
        if moved:
            result = result.movedim(-1, -rank - 1).detach()
        return conform(result, rank, channels_last)


class _WithIndices(Operator):
    def saved(self, tensors: Sequence[Tensor], result: Any) -> Sequence[Tensor]:
        return (result[1],) if self.results > 1 else (tensors[1],)


class _Gather(_WithIndices, _Backward):
    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        # The package's backward functions want each index in its window, and these are anywhere.
        rank, plane = setting.rank, options["output_size"]
        planes = gradient.shape[:-rank]
        rows = *planes, math.prod(gradient.shape[-rank:])
        zeros = gradient.new_zeros(*planes, math.prod(plane))
        sums = zeros.scatter_add(-1, saved[0].reshape(rows).long(), gradient.reshape(rows))
        return (sums.reshape(*planes, *plane),)


class _Scatter(_WithIndices):
    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        return (gather(setting, {}, gradient, *saved),)


class _Unpool(_Scatter, _Forward):
    def compute(self, setting: Setting, options: Options, *tensors: Tensor) -> Any:
        if tensors[0].is_cuda and torch.cuda.is_current_stream_capturing():
            options = options | {"check_indices": False}  # a CUDA graph cannot wait for an answer
        return super().compute(setting, options, *tensors)


class _MaxBackward(_Scatter, _Backward):
    pass


class _Max(_WithIndices, _Forward):
    results = 2
    backward: Operator

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        return (self.backward(setting, options, gradient, *saved),)

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        return gather(setting, {}, tangents[0], *saved)


class _Sum(_Forward):
    def dtype(self, first: Tensor) -> torch.dtype:
        return first.dtype if first.is_floating_point() else torch.float64


class _Transposable(Operator):
    transpose: Operator

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        return (self.transpose(setting, options, gradient),)


class _Average(_Transposable, _Sum):
    pass


class _AverageBackward(_Transposable, _Backward):
    pass


class _Lp(_Sum):
    def saved(self, tensors: Sequence[Tensor], result: Any) -> Sequence[Tensor]:
        return tensors

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        return (lp_pool_backward(setting, options, gradient, *saved),)

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        return _Norms(setting, options, *saved).slope_along(tangents[0])


class _LpBackward(_Backward):
    def saved(self, tensors: Sequence[Tensor], result: Any) -> Sequence[Tensor]:
        return tensors

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        norms = _Norms(setting, options, saved[1])
        return norms.slope_along(gradient), norms.curvature_along(gradient, saved[0])

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        grad_output, input = saved
        terms = []
        if tangents[0] is not None:
            terms.append(self(setting, options, tangents[0], input))
        if tangents[1] is not None:
            terms.append(_Norms(setting, options, input).curvature_along(tangents[1], grad_output))
        return sum(terms[1:], terms[0])


class _Norms:
    """The derivatives of Lp pooling at `input` that have no kernel: training never needs them."""

    def __init__(self, setting: Setting, options: Options, input: Tensor) -> None:
        self.setting, self.dtype, self.power = setting, input.dtype, float(options["norm_type"])
        self.input = input.to(torch.promote_types(input.dtype, torch.float32))
        self.options = options | {
            "padding": 0,
            "dilation": 1,
            "count_include_pad": True,
            "divisor_override": None,
            "output_size": input.shape[-setting.rank :],
        }
        self.volume = math.prod(encode("kernel_size", options["kernel_size"], setting.rank))

    def slope_along(self, direction: Tensor) -> Tensor:
        """Give the Jacobian times `direction`."""
        x, p = self.input, self.power
        if math.isinf(p):
            ranked = x.detach().abs() * math.copysign(1, p)
            winners = max_pool.differentiable(self.setting, self.options, ranked)[1]
            return gather(self.setting, {}, x.sign() * direction, winners).to(self.dtype)
        slopes = self._sum(self._raised(p - 1) * direction)
        return (power_unless_zero(self._sum(x**p), 1 / p - 1) * slopes).to(self.dtype)

    def curvature_along(self, direction: Tensor, weights: Tensor) -> Tensor:
        """Give the Hessian of the norms' weighted sum times `direction`."""
        x, p = self.input, self.power
        if math.isinf(p) or p == 1:
            return torch.zeros_like(direction)
        sums, slopes = self._sum(x**p), self._raised(p - 1)
        own = self._spread(weights * power_unless_zero(sums, 1 / p - 1)) * direction
        shared = weights * power_unless_zero(sums, 1 / p - 2) * self._sum(slopes * direction)
        curvature = self._raised(p - 2) * own - slopes * self._spread(shared)
        return ((p - 1) * curvature).to(self.dtype)

    def _sum(self, elements: Tensor) -> Tensor:
        return avg_pool(self.setting, self.options, elements) * self.volume

    def _spread(self, windows: Tensor) -> Tensor:
        return avg_pool.transpose(self.setting, self.options, windows) * self.volume

    def _raised(self, exponent: float) -> Tensor:
        return self.input**exponent if exponent >= 0 else power_unless_zero(self.input, exponent)


def power_unless_zero(base: Tensor, exponent: float | Tensor) -> Tensor:
    """Take a power in which zero stays zero, since a window of zeros passes no gradient."""
    return torch.where(base == 0, 0, torch.where(base == 0, 1, base) ** exponent)


def _maximum(
    name: str, tensors: str, parameters: str, windows: str, sizes: Callable[..., Any]
) -> Any:
    """Register a max pooling, with and without indices. Its backward takes only `windows`."""
    with_indices = _Max(f"{name}_with_indices", tensors, parameters, sizes)
    with_indices.backward = _MaxBackward(
        f"{name}_backward", "grad_output indices", f"output_size {windows}", _shapes.given
    )
    values_only = _Forward(name, tensors, parameters, sizes)
    values_only.differentiable = with_indices
    return values_only


def _average(name: str, parameters: str, windows: str, sizes: Callable[..., Any]) -> _Average:
    forward = _Average(name, "input", parameters, sizes)
    backward = _AverageBackward(
        f"{name}_backward", "grad_output", f"output_size {windows}", _shapes.given
    )
    forward.transpose, backward.transpose = backward, forward
    return forward


_MAX = "kernel_size stride padding dilation ceil_mode"
_AVERAGE = f"{_MAX} count_include_pad divisor_override"
_LP = "norm_type kernel_size stride ceil_mode"
_REGIONS = "edges overlapping"
_FRACTIONAL = "kernel_size output_size output_ratio"
_UNPOOL = "kernel_size stride padding output_size check_indices"

max_pool = _maximum("max_pool", "input", _MAX, _MAX, _shapes.strided)
adaptive_max_pool = _maximum("adaptive_max_pool", "input", "output_size", "", _shapes.given)
region_max_pool = _maximum("region_max_pool", "input", _REGIONS, _REGIONS, _shapes.regions)
fractional_max_pool = _maximum(
    "fractional_max_pool", "input random_samples", _FRACTIONAL, "kernel_size", _shapes.fractional
)
avg_pool = _average("avg_pool", _AVERAGE, _AVERAGE, _shapes.strided)
adaptive_avg_pool = _average("adaptive_avg_pool", "output_size", "", _shapes.given)
region_avg_pool = _average("region_avg_pool", _REGIONS, _REGIONS, _shapes.regions)
lp_pool = _Lp("lp_pool", "input", _LP, _shapes.strided)
lp_pool_backward = _LpBackward("lp_pool_backward", "grad_output input", _LP)
max_unpool = _Unpool("max_unpool", "input indices", _UNPOOL, _shapes.unpooled)
gather = _Gather("max_unpool_backward", "grad_output indices", "")
