# Written by tests/scripts/write_stubs.py, from the operators' modules. Do not edit.
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, overload

from numpy.typing import NDArray
from torch import Tensor

from numba_pool._engine.checks import OutputSize, Padding, Size
from numba_pool._engine.placing import Edges
from numba_pool.torch._modules import AdaptiveAvgPool1d as AdaptiveAvgPool1d
from numba_pool.torch._modules import AdaptiveAvgPool2d as AdaptiveAvgPool2d
from numba_pool.torch._modules import AdaptiveAvgPool3d as AdaptiveAvgPool3d
from numba_pool.torch._modules import AdaptiveMaxPool1d as AdaptiveMaxPool1d
from numba_pool.torch._modules import AdaptiveMaxPool2d as AdaptiveMaxPool2d
from numba_pool.torch._modules import AdaptiveMaxPool3d as AdaptiveMaxPool3d
from numba_pool.torch._modules import AvgPool1d as AvgPool1d
from numba_pool.torch._modules import AvgPool2d as AvgPool2d
from numba_pool.torch._modules import AvgPool3d as AvgPool3d
from numba_pool.torch._modules import FractionalMaxPool1d as FractionalMaxPool1d
from numba_pool.torch._modules import FractionalMaxPool2d as FractionalMaxPool2d
from numba_pool.torch._modules import FractionalMaxPool3d as FractionalMaxPool3d
from numba_pool.torch._modules import LPPool1d as LPPool1d
from numba_pool.torch._modules import LPPool2d as LPPool2d
from numba_pool.torch._modules import LPPool3d as LPPool3d
from numba_pool.torch._modules import MaxPool1d as MaxPool1d
from numba_pool.torch._modules import MaxPool2d as MaxPool2d
from numba_pool.torch._modules import MaxPool3d as MaxPool3d
from numba_pool.torch._modules import MaxUnpool1d as MaxUnpool1d
from numba_pool.torch._modules import MaxUnpool2d as MaxUnpool2d
from numba_pool.torch._modules import MaxUnpool3d as MaxUnpool3d
from numba_pool.torch._modules import RegionAvgPool1d as RegionAvgPool1d
from numba_pool.torch._modules import RegionAvgPool2d as RegionAvgPool2d
from numba_pool.torch._modules import RegionAvgPool3d as RegionAvgPool3d
from numba_pool.torch._modules import RegionMaxPool1d as RegionMaxPool1d
from numba_pool.torch._modules import RegionMaxPool2d as RegionMaxPool2d
from numba_pool.torch._modules import RegionMaxPool3d as RegionMaxPool3d
from numba_pool.torch._statistics import moving as moving
from numba_pool.torch._statistics import reduce_windows as reduce_windows
from numba_pool.torch._modules import replace_pooling as replace_pooling
from numba_pool.torch._restore import restore_pooling as restore_pooling

__all__ = ['AdaptiveAvgPool1d', 'AdaptiveAvgPool2d', 'AdaptiveAvgPool3d', 'AdaptiveMaxPool1d',
    'AdaptiveMaxPool2d', 'AdaptiveMaxPool3d', 'AvgPool1d', 'AvgPool2d', 'AvgPool3d',
    'FractionalMaxPool1d', 'FractionalMaxPool2d', 'FractionalMaxPool3d', 'LPPool1d', 'LPPool2d',
    'LPPool3d', 'MaxPool1d', 'MaxPool2d', 'MaxPool3d', 'MaxUnpool1d', 'MaxUnpool2d', 'MaxUnpool3d',
    'RegionAvgPool1d', 'RegionAvgPool2d', 'RegionAvgPool3d', 'RegionMaxPool1d', 'RegionMaxPool2d',
    'RegionMaxPool3d', 'adaptive_avg_pool1d', 'adaptive_avg_pool2d', 'adaptive_avg_pool3d',
    'adaptive_max_pool1d', 'adaptive_max_pool1d_with_indices', 'adaptive_max_pool2d',
    'adaptive_max_pool2d_with_indices', 'adaptive_max_pool3d', 'adaptive_max_pool3d_with_indices',
    'avg_pool1d', 'avg_pool2d', 'avg_pool3d', 'fractional_max_pool1d',
    'fractional_max_pool1d_with_indices', 'fractional_max_pool2d',
    'fractional_max_pool2d_with_indices', 'fractional_max_pool3d',
    'fractional_max_pool3d_with_indices', 'lp_pool1d', 'lp_pool2d', 'lp_pool3d', 'max_pool1d',
    'max_pool1d_with_indices', 'max_pool2d', 'max_pool2d_with_indices', 'max_pool3d',
    'max_pool3d_with_indices', 'max_unpool1d', 'max_unpool2d', 'max_unpool3d', 'moving',
    'reduce_windows', 'region_avg_pool1d', 'region_avg_pool2d', 'region_avg_pool3d',
    'region_max_pool1d', 'region_max_pool2d', 'region_max_pool3d', 'replace_pooling',
    'restore_pooling']

def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_avg_pool1d`, which describes the arguments.
    """

def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_avg_pool2d`, which describes the arguments.
    """

def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_avg_pool3d`, which describes the arguments.
    """

@overload
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool1d`, which describes the arguments.
    """
@overload
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`."""
@overload
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool1d`, which describes the arguments.
    """

def adaptive_max_pool1d_with_indices(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool1d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool2d`, which describes the arguments.
    """
@overload
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`."""
@overload
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool2d`, which describes the arguments.
    """

def adaptive_max_pool2d_with_indices(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool2d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool3d`, which describes the arguments.
    """
@overload
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`."""
@overload
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool3d`, which describes the arguments.
    """

def adaptive_max_pool3d_with_indices(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that are sized to give `output_size`.

    The differentiable form of `numba_pool.adaptive_max_pool3d`, which describes the arguments. Always returns ``(values, indices)``.
    """

def avg_pool1d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1) -> Tensor:
    """Average evenly spaced windows.

    The differentiable form of `numba_pool.avg_pool1d`, which describes the arguments.
    """

def avg_pool2d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1) -> Tensor:
    """Average evenly spaced windows.

    The differentiable form of `numba_pool.avg_pool2d`, which describes the arguments.
    """

def avg_pool3d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1) -> Tensor:
    """Average evenly spaced windows.

    The differentiable form of `numba_pool.avg_pool3d`, which describes the arguments.
    """

@overload
def fractional_max_pool1d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, _random_samples: Tensor | None = None) -> Tensor:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool1d`, which describes the arguments.
    """
@overload
def fractional_max_pool1d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane."""
@overload
def fractional_max_pool1d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool1d`, which describes the arguments.
    """

def fractional_max_pool1d_with_indices(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool1d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def fractional_max_pool2d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, _random_samples: Tensor | None = None) -> Tensor:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool2d`, which describes the arguments.
    """
@overload
def fractional_max_pool2d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane."""
@overload
def fractional_max_pool2d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool2d`, which describes the arguments.
    """

def fractional_max_pool2d_with_indices(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool2d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def fractional_max_pool3d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, _random_samples: Tensor | None = None) -> Tensor:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool3d`, which describes the arguments.
    """
@overload
def fractional_max_pool3d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane."""
@overload
def fractional_max_pool3d(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool3d`, which describes the arguments.
    """

def fractional_max_pool3d_with_indices(input: Tensor, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Take the maximum of windows that PyTorch's generator places, anew for each plane.

    The differentiable form of `numba_pool.fractional_max_pool3d`, which describes the arguments. Always returns ``(values, indices)``.
    """

def lp_pool1d(input: Tensor, norm_type: float | Tensor, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False) -> Tensor:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows.

    The differentiable form of `numba_pool.lp_pool1d`, which describes the arguments.
    """

def lp_pool2d(input: Tensor, norm_type: float | Tensor, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False) -> Tensor:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows.

    The differentiable form of `numba_pool.lp_pool2d`, which describes the arguments.
    """

def lp_pool3d(input: Tensor, norm_type: float | Tensor, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False) -> Tensor:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows.

    The differentiable form of `numba_pool.lp_pool3d`, which describes the arguments.
    """

@overload
def max_pool1d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool1d`, which describes the arguments.
    """
@overload
def max_pool1d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows."""
@overload
def max_pool1d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool1d`, which describes the arguments.
    """

def max_pool1d_with_indices(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool1d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def max_pool2d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool2d`, which describes the arguments.
    """
@overload
def max_pool2d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows."""
@overload
def max_pool2d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool2d`, which describes the arguments.
    """

def max_pool2d_with_indices(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool2d`, which describes the arguments. Always returns ``(values, indices)``.
    """

@overload
def max_pool3d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool3d`, which describes the arguments.
    """
@overload
def max_pool3d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows."""
@overload
def max_pool3d(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool3d`, which describes the arguments.
    """

def max_pool3d_with_indices(input: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False) -> tuple[Tensor, Tensor]:
    """Take the maximum of evenly spaced windows.

    The differentiable form of `numba_pool.max_pool3d`, which describes the arguments. Always returns ``(values, indices)``.
    """

def max_unpool1d(input: Tensor, indices: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None) -> Tensor:
    """Write each value at its index, in planes of zeros.

    The differentiable form of `numba_pool.max_unpool1d`, which describes the arguments.
    """

def max_unpool2d(input: Tensor, indices: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None) -> Tensor:
    """Write each value at its index, in planes of zeros.

    The differentiable form of `numba_pool.max_unpool2d`, which describes the arguments.
    """

def max_unpool3d(input: Tensor, indices: Tensor, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None) -> Tensor:
    """Write each value at its index, in planes of zeros.

    The differentiable form of `numba_pool.max_unpool3d`, which describes the arguments.
    """

def region_avg_pool1d(input: Tensor, edges: Edges, overlapping: bool = False) -> Tensor:
    """Average the regions between `edges`.

    The differentiable form of `numba_pool.region_avg_pool1d`, which describes the arguments.
    """

def region_avg_pool2d(input: Tensor, edges: Edges, overlapping: bool = False) -> Tensor:
    """Average the regions between `edges`.

    The differentiable form of `numba_pool.region_avg_pool2d`, which describes the arguments.
    """

def region_avg_pool3d(input: Tensor, edges: Edges, overlapping: bool = False) -> Tensor:
    """Average the regions between `edges`.

    The differentiable form of `numba_pool.region_avg_pool3d`, which describes the arguments.
    """

@overload
def region_max_pool1d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool1d`, which describes the arguments.
    """
@overload
def region_max_pool1d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of the regions between `edges`."""
@overload
def region_max_pool1d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool1d`, which describes the arguments.
    """

@overload
def region_max_pool2d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool2d`, which describes the arguments.
    """
@overload
def region_max_pool2d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of the regions between `edges`."""
@overload
def region_max_pool2d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool2d`, which describes the arguments.
    """

@overload
def region_max_pool3d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False) -> Tensor:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool3d`, which describes the arguments.
    """
@overload
def region_max_pool3d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ...) -> tuple[Tensor, Tensor]:
    """Take the maximum of the regions between `edges`."""
@overload
def region_max_pool3d(input: Tensor, edges: Edges, overlapping: bool = False, return_indices: bool = False) -> Any:
    """Take the maximum of the regions between `edges`.

    The differentiable form of `numba_pool.region_max_pool3d`, which describes the arguments.
    """
