"""The functions of `torch.nn.functional`, each written once for 1d, 2d and 3d.

What is decided here is what PyTorch decides outside its kernels: the dtype under autocast, the
memory order of the result, and the random samples.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._engine.checks import OutputSize, Padding, Size, is_sequence
from .._engine.placing import Edges
from .._engine.settings import settings
from . import _operators as operators
from ._public import each_rank, with_indices
from ._schema import encode
from ._strides import is_channels_last
from ._tensors import Setting

Ratio = float | Sequence[float]


def _setting(input: Tensor, rank: int, keeps_order: bool) -> Setting:
    return Setting(rank, keeps_order and is_channels_last(input, rank), settings.choice)


def _autocast(input: Tensor, device_type: str) -> Tensor:
    """Widen 16-bit floats, for an operator that autocast runs in float32 on this device."""
    narrow = input.dtype in (torch.float16, torch.bfloat16)
    if narrow and torch.is_autocast_enabled(device_type) and input.device.type == device_type:
        return input.float()
    return input


def _maximum(operator: Any, return_indices: Any) -> Any:
    return operator.recorded if return_indices else operator


def max_pool_nd(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Take the maximum of evenly spaced windows."""
    if rank == 3 and not return_indices:
        input = _autocast(input, "cpu")
    if rank == 3 and input.dim() == 4:  # the one case where PyTorch keeps an unbatched order
        interleaved = not input.is_contiguous() and input.detach().movedim(0, -1).is_contiguous()
        setting = Setting(rank, interleaved, settings.choice)
    elif rank == 1 and input.is_cpu and not return_indices:  # has a kernel for inference alone
        setting = _setting(input, rank, input.requires_grad and torch.is_grad_enabled())
    else:
        setting = _setting(input, rank, True)
    options = {
        "kernel_size": kernel_size,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
    }
    return _maximum(operators.max_pool, return_indices)(setting, options, input)


def adaptive_max_pool_nd(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take the maximum of windows that are sized to give `output_size`."""
    if rank == 3:
        input = _autocast(input, "cpu")
    setting, options = _setting(input, rank, rank < 3), {"output_size": output_size}
    return _maximum(operators.adaptive_max_pool, return_indices)(setting, options, input)


def fractional_max_pool_nd(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    output_size: Size | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane."""
    if _random_samples is None:
        dtype = input.dtype if input.is_floating_point() else torch.float32
        samples = torch.rand((*input.shape[:-rank], rank), dtype=dtype, device=input.device)
    elif isinstance(_random_samples, Tensor):
        samples = _random_samples.detach()
    else:
        samples = torch.tensor(_random_samples, dtype=torch.float64, device="cpu")
    if torch.compiler.is_compiling():  # the replay of a CUDA graph would not read the host again
        samples = samples.to(input.device)
    input = _autocast(input, "cpu")
    setting = _setting(input, rank, False)
    options = {"kernel_size": kernel_size, "output_size": output_size, "output_ratio": output_ratio}
    return _maximum(operators.fractional_max_pool, return_indices)(setting, options, input, samples)


def region_max_pool_nd(
    rank: int, input: Tensor, edges: Edges, overlapping: bool = False, return_indices: bool = False
) -> Any:
    """Take the maximum of the regions between `edges`."""
    setting, options = _setting(input, rank, True), {"edges": edges, "overlapping": overlapping}
    return _maximum(operators.region_max_pool, return_indices)(setting, options, input)


def max_unpool_nd(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Write each value at its index, in planes of zeros."""
    if not isinstance(indices, Tensor):
        kind = type(indices).__name__
        raise TypeError(f"max_unpool{rank}d: indices must be a tensor, not {kind}.")
    input = _autocast(input, "cpu")
    size: Any = output_size
    if is_sequence(size) and len(size) > rank:  # a whole shape
        size = size[-rank:]
    options = {
        "kernel_size": kernel_size,
        "stride": stride,
        "padding": padding,
        "output_size": size,
        "check_indices": True,
    }
    return operators.max_unpool(_setting(input, rank, rank == 2), options, input, indices)


def avg_pool_nd(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Size = 1,
) -> Tensor:
    """Average evenly spaced windows."""
    if rank == 3:
        input = _autocast(input, "cpu")
    options = {
        "kernel_size": kernel_size,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
        "count_include_pad": count_include_pad,
        "divisor_override": divisor_override,
    }
    return operators.avg_pool(_setting(input, rank, rank < 3), options, input)


def adaptive_avg_pool_nd(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Average windows that are sized to give `output_size`."""
    if rank == 3:
        input = _autocast(input, "cpu")
    setting = _setting(input, rank, rank < 3)
    return operators.adaptive_avg_pool(setting, {"output_size": output_size}, input)


def region_avg_pool_nd(rank: int, input: Tensor, edges: Edges, overlapping: bool = False) -> Tensor:
    """Average the regions between `edges`."""
    options = {"edges": edges, "overlapping": overlapping}
    return operators.region_avg_pool(_setting(input, rank, True), options, input)


def lp_pool_nd(
    rank: int,
    input: Tensor,
    norm_type: float | Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows."""
    if isinstance(norm_type, Tensor):  # it may be learned, and the kernels have no gradient for it
        means = avg_pool_nd(rank, input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        volume = math.prod(encode("kernel_size", kernel_size, rank))
        return operators.power_unless_zero(means * volume, 1 / norm_type)
    # PyTorch builds this from a max pooling if p is infinite, else from a power and an average.
    infinite = isinstance(norm_type, float) and abs(norm_type) == math.inf
    if rank == 3:
        input = _autocast(input, "cpu")
    if not infinite:
        input = _autocast(input, "cuda")
    options = {
        "norm_type": norm_type,
        "kernel_size": kernel_size,
        "stride": stride,
        "ceil_mode": ceil_mode,
    }
    return operators.lp_pool(_setting(input, rank, rank < 3 or infinite), options, input)


max_pool1d, max_pool2d, max_pool3d = each_rank(max_pool_nd)
max_unpool1d, max_unpool2d, max_unpool3d = each_rank(max_unpool_nd)
avg_pool1d, avg_pool2d, avg_pool3d = each_rank(avg_pool_nd)
lp_pool1d, lp_pool2d, lp_pool3d = each_rank(lp_pool_nd)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = each_rank(adaptive_avg_pool_nd)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = each_rank(adaptive_max_pool_nd)
region_avg_pool1d, region_avg_pool2d, region_avg_pool3d = each_rank(region_avg_pool_nd)
region_max_pool1d, region_max_pool2d, region_max_pool3d = each_rank(region_max_pool_nd)
fractional_max_pool1d, fractional_max_pool2d, fractional_max_pool3d = each_rank(
    fractional_max_pool_nd
)

max_pool1d_with_indices = with_indices(max_pool_nd, 1)
max_pool2d_with_indices = with_indices(max_pool_nd, 2)
max_pool3d_with_indices = with_indices(max_pool_nd, 3)
adaptive_max_pool1d_with_indices = with_indices(adaptive_max_pool_nd, 1)
adaptive_max_pool2d_with_indices = with_indices(adaptive_max_pool_nd, 2)
adaptive_max_pool3d_with_indices = with_indices(adaptive_max_pool_nd, 3)
fractional_max_pool1d_with_indices = with_indices(fractional_max_pool_nd, 1)
fractional_max_pool2d_with_indices = with_indices(fractional_max_pool_nd, 2)
fractional_max_pool3d_with_indices = with_indices(fractional_max_pool_nd, 3)
