"""The gradient of a maximum over large planes, as a scatter whose order is fixed.

A gather pays for every window that covers an element, and in 3d there can be 27. A scatter pays
once for each window, but two windows that overlap may add to one element in either order. So colour
the windows like a checkerboard, such that no two of a colour overlap, and add one colour at a
time::

    0 1 0 1 0
    2 3 2 3 2       a 2 x 2 *cell* holds one window of each colour
    0 1 0 1 0

A block does this in shared memory, for a *tile* of whole rows from a few slices of one plane.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, decoder, encoder
from ...._engine.axes import FRACTIONAL, FRACTIONAL_ERROR, STRIDED, Axes, Axis, cover
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....intervals import Triple, unravel
from ....launch import blocks_for
from ..indexing import divide, index_type, int32, int64, narrow, uint32
from ..launching import BLOCK, SHARED_BYTES, launch_blocks, wire

RESIDENT = 5  # blocks on a multiprocessor, which sets the compiler's budget of registers
AT_ONCE = 8  # windows that a thread loads before it adds any
LEAST_PLANE = 2048  # elements, below which a block would have too little to do


class Tiling(NamedTuple):
    slices: int  # in a tile
    rows: int
    deep: int  # tiles in a plane, along its depth
    down: int


class Tile(NamedTuple):
    plane: int
    front: int
    top: int
    slices: int
    rows: int


@register_jitable
def _find_tile(block: int, tiling: Tiling, axes: Axes) -> Tile:
    rest, down = divide(int32(block), tiling.down)
    plane, deep = divide(rest, tiling.deep)
    front, top = deep * tiling.slices, down * tiling.rows
    slices, rows = min(tiling.slices, axes[0].size - front), min(tiling.rows, axes[1].size - top)
    return Tile(int64(plane), front, top, slices, rows)


@cuda.jit(device=True)
def _find_windows(tile: Tile, axes: Axes, table: np.ndarray) -> tuple[int, Triple]:
    """Give the offset and the shape of the box of windows that reach a tile. This is a barrier."""
    depth, height, width = axes
    ends, thread = cuda.shared.array(4, int32), uint32(cuda.threadIdx.x)
    if thread < 4:  # four threads find one end each
        edges = tile.front, tile.front + tile.slices - 1, tile.top, tile.top + tile.rows - 1
        first, stop = cover(edges[thread], depth if thread < 2 else height, table)
        ends[thread] = stop if thread % 2 else first
    cuda.syncthreads()
    offset = ((tile.plane * depth.windows + ends[0]) * height.windows + ends[2]) * width.windows
    return offset, (int32(ends[1] - ends[0]), int32(ends[3] - ends[2]), int32(width.windows))


@functools.cache
def _kernel(cell: Triple, has_depth: bool, dtype: np.dtype) -> CudaKernel:
    real, decode, encode = adding_type([dtype]).type, decoder(dtype), encoder(dtype)
    _capacity, colours = _tile_capacity(dtype), math.prod(cell)
    _cells = min(AT_ONCE // colours, 4)  # for each thread. More would not fit its registers.

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def scatter_by_colour(
        grad_output: np.ndarray,
        indices: np.ndarray,
        grad_input: np.ndarray,
        table: np.ndarray,
        axes: Axes,
        tiling: Tiling,
    ) -> None:
        (depth, height, width), thread = axes, int64(uint32(cuda.threadIdx.x))
        tile, area = _find_tile(cuda.blockIdx.x, tiling, axes), height.size * width.size
        first_index = tile.front * area + tile.top * width.size
        tile_area = int32(tile.rows * width.size)
        totals = cuda.shared.array(_capacity, real)
        for slot in range(0, _capacity, BLOCK):
            totals[slot + thread] = 0
        first_window, box = _find_windows(tile, axes, table)
        across, down = (box[2] + cell[2] - 1) // cell[2], (box[1] + cell[1] - 1) // cell[1]
        cells = int32((box[0] + cell[0] - 1) // cell[0] * down * across)

        winners = cuda.local.array((colours, _cells), int64)
        gradients = cuda.local.array((colours, _cells), real)
        first_cell = int32(0)
        while first_cell < cells:
            for each in range(_cells):
                line, column = divide(int32(first_cell + each * BLOCK + thread), across)
                slab, row = divide(line, down) if has_depth else (int32(0), line)
                for colour in range(colours):
                    z, y, x = unravel(colour, cell)
                    z, y = int32(slab * cell[0] + z), int32(row * cell[1] + y)
                    x = int32(column * cell[2] + x)
                    winners[colour, each] = -1
                    if (z < box[0]) & (y < box[1]) & (x < box[2]):
                        window = narrow(int32(first_window + (z * height.windows + y) * box[2] + x))
                        winners[colour, each] = indices[window]
                        gradients[colour, each] = decode(grad_output[window])

            for colour in range(colours):
                for each in range(_cells):
                    index = winners[colour, each] - first_index
                    if (index >= 0) & (index < tile.slices * area):
                        slab, point = int32(0), int32(index)
                        if has_depth:
                            slab, point = divide(point, area)
                        # Windows of one colour never collide, but made-up indices might.
                        if point < tile_area:
                            slot = uint32(slab * tile_area + point)
                            cuda.atomic.add(totals, slot, gradients[colour, each])
                cuda.syncthreads()
            first_cell = int32(first_cell + cuda.blockDim.x * _cells)

        for own_slice in range(tile.slices):
            start = (tile.plane * depth.size + own_slice) * area + first_index
            point = int32(thread)
            while point < tile_area:
                grad_input[start + point] = encode(totals[uint32(own_slice * tile_area + point)])
                point = int32(point + cuda.blockDim.x)

    return scatter_by_colour


def _tile_capacity(dtype: np.dtype) -> int:
    return SHARED_BYTES // adding_type([dtype]).itemsize


def _colours_along(axis: Axis) -> int:
    """Give a number such that windows this many apart never overlap."""
    if axis.windows == 1:
        return 1
    if axis.kind == STRIDED:
        return blocks_for(axis.span, axis.stride)
    if axis.kind == FRACTIONAL:
        step = (axis.size - axis.kernel) / (axis.windows - 1)
        return math.ceil((axis.kernel + axis.size * FRACTIONAL_ERROR) / step)
    return 1 + blocks_for(axis.windows, axis.size)


def applies(problem: KernelProblem) -> bool:
    """Planes must be large and contiguous, and only neighbouring windows may overlap."""
    windows = problem.windows
    plane, results = math.prod(windows.shape), problem.outer * math.prod(windows.out_shape)
    fits = plane >= LEAST_PLANE and 4 * windows.shape[2] <= _tile_capacity(problem.source)
    overlaps_little = all(a.dilation == 1 and _colours_along(a) <= 2 for a in windows.axes)
    is_narrow = index_type(max(plane, results)) is int32
    return fits and overlaps_little and is_narrow and not problem.interleaved


def plan(problem: KernelProblem) -> Kernel:
    axes, table = problem.windows.for_kernels()
    depth, height, width = axes
    # A squarish cross-section has the fewest windows that hang over its edges.
    lines = _tile_capacity(problem.source) // width.size
    deep = blocks_for(depth.size, max(math.isqrt(lines) // 2 * 2, lines // height.size))
    slices = blocks_for(depth.size, deep)
    down = blocks_for(height.size, lines // slices)
    tiling = Tiling(slices, blocks_for(height.size, down), deep, down)
    cell, has_depth = tuple(map(_colours_along, axes)), depth.size > 1 or depth.windows > 1
    kernel = _kernel(cell, has_depth, problem.source)
    launch = launch_blocks(kernel, problem.outer * deep * down, BLOCK, axes, tiling)
    return wire(launch, problem.arrays, *problem.arrays, table)
