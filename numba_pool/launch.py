"""Starting a reference kernel: threads on the CPU, grids and blocks on a GPU.

The block sizes are those of PyTorch's fractional, unpooling and adaptive average kernels.
"""

import itertools
import math
from typing import Any

import numpy as np

from ._engine.arrays.libraries import HOST
from ._engine.arrays.transfer import upload
from ._engine.arrays.views import View, packed
from ._engine.devices import cpu
from ._engine.devices.cuda import cuda
from ._engine.devices.gpu import Prepared
from .intervals import Triple

# What an operator's launch is given for each array, always with five axes: a NumPy array on the
# CPU, and on a GPU a `View`, which has its `shape`, `size` and `dtype`.
Buffer = Any

MAX_GRID = (2**31 - 1, 65_535, 65_535)  # CUDA's limit, in blocks, which Numba does not check
POINT_BLOCK = 128  # threads in a block, when a thread is one output point
GRID_STRIDE_BLOCK = 1024  # the same, when threads loop over a flat array
TILE_BLOCK = (32, 8, 1)  # a warp along each of eight rows
PARALLEL_SIZE = 2**18  # elements, below which threads cost more to compile than they save


def blocks_for(threads: int, block: int) -> int:
    """Count the blocks that hold `threads` threads. The last may be partly idle."""
    return (threads + block - 1) // block


def thread_per_point(shape: tuple[int, ...]) -> tuple[Triple, Triple]:
    """Give the grid and block with a thread for each element of (batch, channels, *plane)."""
    batches, channels, *plane = shape
    points = math.prod(plane)
    grid = (blocks_for(points, POINT_BLOCK), channels, batches)
    return grid, (min(points, POINT_BLOCK), 1, 1)


@cuda.jit(device=True)
def thread_point(first_block: Triple) -> Triple:
    """Give the calling thread's batch, channel and point, in a `thread_per_point` grid."""
    point = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    return first_block[2] + cuda.blockIdx.z, first_block[1] + cuda.blockIdx.y, point


def grid_stride(elements: int) -> tuple[Triple, Triple]:
    """Give the grid and block for a grid-stride loop, which copes if the grid is too small."""
    grid = (min(blocks_for(elements, GRID_STRIDE_BLOCK), MAX_GRID[0]), 1, 1)
    return grid, (GRID_STRIDE_BLOCK, 1, 1)


def on_cpu(array: Buffer) -> bool:
    return isinstance(array, np.ndarray)


def run_cpu(kernel: Any, *arguments: Any, serial: bool = False) -> Any:
    """Run an ``@njit(parallel=True)`` kernel. Small arrays get a serial build of it."""
    size = max([argument.size for argument in arguments if on_cpu(argument)])
    return cpu.run(kernel, arguments, parallel=size >= PARALLEL_SIZE and not serial)


def run_cuda(kernel: Any, grid: Triple, block: Triple, *arguments: Any) -> None:
    """Do ``kernel[grid, block](*arguments)`` on the stream that the arrays belong to."""
    arrays = [argument for argument in arguments if isinstance(argument, View)]
    Prepared(kernel, grid, block, arguments[len(arrays) :], flat=False)(*arrays)


def run_cuda_sliced(kernel: Any, grid: Triple, block: Triple, *arguments: Any) -> None:
    """Launch a grid of any size, in as many slices as CUDA's limits call for.

    The kernel gets one more argument, `first_block`: where in the whole grid its slice starts.
    """
    starts = [range(0, blocks, limit) for blocks, limit in zip(grid, MAX_GRID, strict=True)]
    for first_block in itertools.product(*starts):
        x, y, z = (min(grid[axis] - first_block[axis], MAX_GRID[axis]) for axis in range(3))
        run_cuda(kernel, (x, y, z), block, *arguments, first_block)


def run_twins(cpu_kernel: Any, cuda_kernel: Any, points: tuple[int, ...], *arguments: Any) -> None:
    """Run the twin that suits the arrays: on a GPU, with a thread per element of shape `points`."""
    if on_cpu(arguments[0]):
        run_cpu(cpu_kernel, *arguments)
    else:
        grid, block = thread_per_point(points)
        run_cuda_sliced(cuda_kernel, grid, block, *arguments)


def fill_zero(array: Buffer) -> None:
    """Clear a result that a kernel is about to add or scatter into."""
    if on_cpu(array):
        array.fill(0)
    else:
        array.place.gpu.zero(array)


def beside(array: Buffer, table: np.ndarray) -> Buffer:
    """Put a small NumPy array on the device that `array` is on."""
    return table if on_cpu(array) else upload(array.place, table)


def scratch(array: Buffer, shape: tuple[int, ...], dtype: np.dtype) -> Buffer:
    """Allocate working room beside `array`. Inside a parallel loop, a failure would go unseen."""
    spec = packed(shape, dtype)
    return HOST.empty(spec)[0] if on_cpu(array) else array.place.scratch(spec)
