"""PyTorch's pooling operators, forward and backward, as Numba kernels for the CPU and for CUDA."""

from ._core.control import explain, use_kernels
from ._core.public import export as _export
from .moving_windows import moving
from .region_pool import fractional_edges
from .shrinking_windows import reduce_windows

__version__ = "0.3.0"
__all__ = ["explain", "fractional_edges", "moving", "reduce_windows", "use_kernels"]

_export(
    globals(),
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "avg_pool",
    "fractional_max_pool",
    "lp_pool",
    "max_pool",
    "max_unpool",
    "region_pool",
)
