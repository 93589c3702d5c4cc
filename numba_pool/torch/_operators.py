"""The operators: which function of the package each one calls, and what its derivatives are.

Every derivative is made of differentiable operators again, so any order works. Once the indices
are known, all but Lp pooling are linear, and come in pairs that are each other's transpose::

    an average      and  its backward
    a maximum       is a gather, and its backward adds at the indices
    an unpooling    and  a gather
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..adaptive_avg_pool import adaptive_avg_pool_nd, adaptive_avg_pool_nd_backward
from ..adaptive_max_pool import adaptive_max_pool_nd, adaptive_max_pool_nd_backward
from ..avg_pool import avg_pool_nd, avg_pool_nd_backward
from ..fractional_max_pool import fractional_max_pool_nd, fractional_max_pool_nd_backward
from ..lp_pool import lp_pool_nd, lp_pool_nd_backward
from ..max_pool import max_pool_nd, max_pool_nd_backward
from ..max_unpool import max_unpool_nd, max_unpool_nd_backward
from ..region_pool import (
    region_avg_pool_nd,
    region_avg_pool_nd_backward,
    region_max_pool_nd,
    region_max_pool_nd_backward,
)
from . import _shapes
from ._dispatch import PoolingOperator, Tensors
from ._schema import Options, encode
from ._tensors import Setting, TensorPool

_TRUSTED = {"check_indices": False}  # the forward call made them, or checked them


class _WithIndices(PoolingOperator):
    def saved(self, tensors: Tensors, result: Any, options: Options) -> Tensors:
        return (result[1],) if self.results > 1 else (tensors[1],)


class _Gather(_WithIndices):
    fixed = _TRUSTED

    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        # The package's backward functions want each index in its window, and these are anywhere.
        rank, plane = setting.rank, options["input_size"]
        planes = gradient.shape[:-rank]
        rows = *planes, math.prod(gradient.shape[-rank:])
        zeros = gradient.new_zeros(*planes, math.prod(plane))
        sums = zeros.scatter_add(-1, saved[0].reshape(rows).long(), gradient.reshape(rows))
        return (sums.reshape(*planes, *plane),)


class _Scatter(_WithIndices):
    def vjp(self, setting: Setting, options: Options, gradient: Tensor, *saved: Tensor) -> Any:
        return (self.transpose(setting, {}, gradient, *saved),)


class _UnpoolingPool(TensorPool):
    def run(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
        if tensors[0].is_cuda and torch.cuda.is_current_stream_capturing():
            options = options | _TRUSTED  # a CUDA graph cannot wait for an answer
        return super().run(setting, options, tensors)


class _Unpooling(_Scatter):
    pool_type = _UnpoolingPool


class _MaxBackward(_Scatter):
    fixed = _TRUSTED


class _Max(_WithIndices):
    results = 2
    fixed: ClassVar[Options] = {"return_indices": True}

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        return gather(setting, {}, tangents[0], *saved)


class _Sum(PoolingOperator):
    def dtype(self, first: Tensor) -> torch.dtype:
        return first.dtype if first.is_floating_point() else torch.float64


class _Lp(_Sum):
    def saved(self, tensors: Tensors, result: Any, options: Options) -> Tensors:
        return tensors

    def jvp(self, setting: Setting, options: Options, tangents: Any, *saved: Tensor) -> Tensor:
        return _Norms(setting, options, *saved).slope_along(tangents[0])


class _LpBackward(PoolingOperator):
    def saved(self, tensors: Tensors, result: Any, options: Options) -> Tensors:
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
            winners = max_pool.recorded(self.setting, self.options, ranked)[1]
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
    pair: Any, tensors: str, parameters: str, windows: str, sizes: Callable[..., Any]
) -> Any:
    """Register a max pooling, with and without indices. Its backward takes only `windows`."""
    with_indices = _Max(pair[0], tensors, parameters, sizes)
    with_indices.transpose = _MaxBackward(
        pair[1], "grad_output indices", f"output_size {windows}", _shapes.given
    )
    values_only = PoolingOperator(pair[0], tensors, parameters, sizes)
    values_only.recorded = with_indices
    return values_only


def _average(pair: Any, parameters: str, windows: str, sizes: Callable[..., Any]) -> Any:
    forward = _Sum(pair[0], "input", parameters, sizes)
    backward = PoolingOperator(pair[1], "grad_output", f"output_size {windows}", _shapes.given)
    forward.transpose, backward.transpose = backward, forward
    return forward


_MAX = "kernel_size stride padding dilation ceil_mode"
_AVERAGE = f"{_MAX} count_include_pad divisor_override"
_LP = "norm_type kernel_size stride ceil_mode"
_REGIONS = "edges overlapping"
_FRACTIONAL = "kernel_size output_size output_ratio"
_UNPOOL = "kernel_size stride padding output_size check_indices"

max_pool = _maximum((max_pool_nd, max_pool_nd_backward), "input", _MAX, _MAX, _shapes.strided)
adaptive_max_pool = _maximum(
    (adaptive_max_pool_nd, adaptive_max_pool_nd_backward), "input", "output_size", "", _shapes.given
)
region_max_pool = _maximum(
    (region_max_pool_nd, region_max_pool_nd_backward), "input", _REGIONS, _REGIONS, _shapes.regions
)
fractional_max_pool = _maximum(
    (fractional_max_pool_nd, fractional_max_pool_nd_backward),
    "input random_samples",
    _FRACTIONAL,
    "kernel_size",
    _shapes.fractional,
)
avg_pool = _average((avg_pool_nd, avg_pool_nd_backward), _AVERAGE, _AVERAGE, _shapes.strided)
adaptive_avg_pool = _average(
    (adaptive_avg_pool_nd, adaptive_avg_pool_nd_backward), "output_size", "", _shapes.given
)
region_avg_pool = _average(
    (region_avg_pool_nd, region_avg_pool_nd_backward), _REGIONS, _REGIONS, _shapes.regions
)
lp_pool = _Lp(lp_pool_nd, "input", _LP, _shapes.strided)
lp_pool_backward = _LpBackward(lp_pool_nd_backward, "grad_output input", _LP)
lp_pool.transpose = lp_pool_backward
max_unpool = _Unpooling(max_unpool_nd, "input indices", _UNPOOL, _shapes.unpooled)
gather = _Scatter.transpose = _Gather(max_unpool_nd_backward, "grad_output indices", "")
