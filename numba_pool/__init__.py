"""PyTorch's pooling operators, forward and backward, as Numba kernels for the CPU and for CUDA."""

from ._engine.control import explain, use_kernels
from ._engine.public import export as _export
from ._statistics.moving import moving
from ._statistics.reduce_windows import reduce_windows
from .reducers import Fold
from .region_pool import fractional_edges

__version__ = "0.4.0"
__all__ = ["Fold", "explain", "fractional_edges", "moving", "reduce_windows", "use_kernels"]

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
