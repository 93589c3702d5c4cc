"""The backward pass of a maximum on a GPU, as a scatter whose order is fixed.

A gather pays for every window that covers an element, and in 3d there can be 27. A scatter pays
once for each window, but two that overlap may add to one element in either order. So colour the
windows like a chessboard, such that no two of a colour overlap, and add one colour at a time::

    0 1 0 1 0
    2 3 2 3 2       a 2 x 2 *cell* holds one window of each colour
    0 1 0 1 0

A block does this in shared memory, for a *tile* of whole rows from a few slices of one plane.
"""

import functools
import math
from typing import Any

import numpy as np

from ..._engine.arrays.dtypes import adding_type, decoder, encoder
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ...intervals import Triple, unravel
from ...launch import blocks_for
from ..rows import Kernel
from .axes import Axes, clear_step, cover, describe
from .grid import BLOCK, TABLE, divide, offset_type, points, wire

TILE_BYTES = 32_768
RESIDENT = 5  # blocks on a multiprocessor, which sets the compiler's budget of registers
IN_HAND = 8  # windows that a thread loads at once
LEAST_PLANE = 2048  # elements, below which a block would have too little to do


@functools.cache
def _kernel(cell: Triple, deep: bool, threads: int, capacity: int, coding: tuple[Any, ...]) -> Any:
    real, decode, encode = coding
    colours = math.prod(cell)
    cells_each = min(IN_HAND // colours, 4)  # more would not fit the registers

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def scatter_by_colour(
        grad_output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        grad_input: np.ndarray,
        axes: Axes,
        tile_shape: tuple[int, int],
        tiles: tuple[int, int],
    ) -> None:
        depth, height, width = axes
        area, thread = height.size * width.size, np.int64(np.uint32(cuda.threadIdx.x))
        rest, tile_row = divide(cuda.blockIdx.x, tiles[1], np.uint32)
        plane, tile_slice = divide(rest, tiles[0], np.uint32) if deep else (rest, 0)
        front, top = tile_slice * tile_shape[0], tile_row * tile_shape[1]
        slices, rows = min(tile_shape[0], depth.size - front), min(tile_shape[1], height.size - top)
        origin, run = front * area + top * width.size, np.uint32(rows * width.size)

        total = cuda.shared.array(capacity, real)
        for slot in range(0, capacity, threads):
            total[slot + thread] = 0
        # The box of windows that reach this tile. Four threads find an end each.
        ends = cuda.shared.array(4, np.int32)
        if thread < 4:
            position = (front, front + slices - 1, top, top + rows - 1)[thread]
            first, stop = cover(position, depth if thread < 2 else height, table)
            ends[thread] = stop if thread % 2 else first
        cuda.syncthreads()
        box = np.int32(ends[1] - ends[0]), np.int32(ends[3] - ends[2]), np.int32(width.windows)
        base = ((plane * depth.windows + ends[0]) * height.windows + ends[2]) * width.windows
        across, down = (box[2] + cell[2] - 1) // cell[2], (box[1] + cell[1] - 1) // cell[1]
        cells = np.int32((box[0] + cell[0] - 1) // cell[0] * down * across)

        index = cuda.local.array((colours, cells_each), np.int64)
        term = cuda.local.array((colours, cells_each), real)
        batch = np.int32(0)
        while batch < cells:
            for each in range(cells_each):
                line, column = divide(batch + each * threads + thread, across, np.uint32)
                slab, row = divide(line, down, np.uint32) if deep else (0, line)
                corner = (
                    np.int32(slab * cell[0]),
                    np.int32(row * cell[1]),
                    np.int32(column * cell[2]),
                )
                at = np.uint32(base + (corner[0] * height.windows + corner[1]) * box[2] + corner[2])
                for colour in range(colours):
                    z, y, x = unravel(colour, cell)
                    index[colour, each] = -1
                    if (
                        (corner[0] + z < box[0])
                        & (corner[1] + y < box[1])
                        & (corner[2] + x < box[2])
                    ):
                        source = at + ((z * height.windows + y) * width.windows + x)
                        index[colour, each] = indices[source]
                        term[colour, each] = decode(grad_output[source])

            for colour in range(colours):
                for each in range(cells_each):
                    winner = index[colour, each]
                    if (winner >= origin) & (winner < origin + slices * area):
                        slab, place = (
                            divide(winner - origin, area, np.uint32)
                            if deep
                            else (0, winner - origin)
                        )
                        if np.uint32(place) < run:
                            # Windows of a colour never collide, but made-up indices might.
                            cuda.atomic.add(
                                total, np.uint32(slab * run + place), term[colour, each]
                            )
                cuda.syncthreads()
            batch = np.int32(batch + cuda.blockDim.x * cells_each)

        for slab in range(slices):
            target, place = (plane * depth.size + slab) * area + origin, np.uint32(thread)
            while place < run:
                grad_input[target + place] = encode(total[np.uint32(slab * run + place)])
                place = np.uint32(place + cuda.blockDim.x)

    return scatter_by_colour


def _room(problem: KernelProblem) -> tuple[int, int]:
    """Count a block's threads, and the elements that its tile can hold."""
    threads = BLOCK if points(problem.windows)[0] >= 2 * BLOCK else 4
    size = adding_type([problem.source]).itemsize
    return threads, TILE_BYTES // size * threads // BLOCK // threads * threads


def applies(problem: KernelProblem) -> bool:
    """Planes must be large and planar, and only neighbouring windows may overlap."""
    (plane, pooled), axes = points(problem.windows), describe(problem.windows)
    fits = plane >= LEAST_PLANE and 4 * axes[2].size <= _room(problem)[1]
    plain = not problem.interleaved and all(a.dilation == 1 and clear_step(a) <= 2 for a in axes)
    return fits and plain and offset_type(max(plane, problem.outer * pooled)) is np.uint32


def plan(problem: KernelProblem) -> Kernel:
    dtype, (threads, capacity) = problem.source, _room(problem)
    depth, height, width = axes = describe(problem.windows)
    real, cell = adding_type([dtype]), tuple(map(clear_step, axes))
    # A squarish cross-section has the fewest windows that hang over its edges.
    lines = capacity // width.size
    deep = blocks_for(depth.size, max(math.isqrt(lines) // 2 * 2, lines // height.size))
    slices = blocks_for(depth.size, deep)
    down = blocks_for(height.size, lines // slices)
    scalars = axes, (slices, blocks_for(height.size, down)), (deep, down)
    coding: Any = real.type, decoder(dtype), encoder(dtype)
    kernel = _kernel(cell, depth.size > 1 or depth.windows > 1, threads, capacity, coding)
    launch = Prepared(kernel, (problem.outer * deep * down, 1, 1), (threads, 1, 1), scalars, True)
    return wire(launch, problem.windows, 0, 1, TABLE, 2)
