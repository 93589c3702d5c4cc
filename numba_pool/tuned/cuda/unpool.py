"""Unpooling on a GPU, with the same result on every run, and its backward pass.

A block owns a *tile*, a run of the result. It looks through the sources that might land there and
keeps, in shared memory, the position of the last one for each element. That is a maximum, which no
order of threads can change. It then writes the tile out once, zeros included.

Small sheets are taken several to a tile, as a *group*. Large ones are cut into *parts*.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import INT64
from ..._engine.arrays.views import View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ...launch import blocks_for
from ..rows import Kernel
from .axes import WHOLE, Axes, Axis, shapes
from .grid import (
    BLOCK,
    Variant,
    Walk,
    divide,
    locate,
    offset_type,
    plan_walk,
    points,
    take_together,
)

TILE = 7168  # elements: 28 KiB of positions
RESIDENT = 6  # blocks on a multiprocessor, which sets the compiler's budget of registers
EACH = 7  # loads that a thread has in flight
SCAN_ALL = 2  # parts to a sheet, up to which each tile just looks through all its sheet's sources
FEW_TILES = 8  # between a chunk's first and last, up to which it marks them all


class Tiling(NamedTuple):
    sheets: int
    inner: int
    points: int  # in a plane of the result
    source_size: int  # elements in a sheet of sources
    group: int  # sheets in a group
    parts: int  # tiles in a group
    tile: int  # elements in a tile


@register_jitable
def landing(source: int, index: int, tiling: Tiling, offset: Any) -> int:
    """Give the place in its group that a source is sent to, or -1 if its index is not valid."""
    if index < 0 or index >= tiling.points:
        return -1
    sheet, element = divide(source, tiling.source_size, offset) if tiling.group > 1 else (0, source)
    channel = divide(element, tiling.inner, offset)[1] if tiling.inner > 1 else 0
    return (sheet * tiling.points + index) * tiling.inner + channel


@functools.cache
def _reach_kernel(threads: int, one_plane: bool, offset: Any) -> Any:
    @cuda.jit
    def find_reach(indices: np.ndarray, reach: np.ndarray, tiling: Tiling, chunks: int) -> None:
        """Find, for each tile, a run of sources that holds all that land in it.

        A block takes a chunk of a sheet's sources, and widens the runs of the tiles that it hits.
        `reach` starts as zeros, so a run's start is counted from the far end, to be a maximum too.
        """
        sheet, chunk = divide(cuda.blockIdx.x, chunks, np.uint32)
        first = chunk * threads * EACH
        stop = min(first + threads * EACH, tiling.source_size)
        span = cuda.shared.array(2, np.int32)
        if cuda.threadIdx.x == 0:
            span[0], span[1] = tiling.parts, -1
        cuda.syncthreads()

        places = cuda.local.array(EACH, offset)
        for each in range(EACH):
            source = min(first + each * threads + cuda.threadIdx.x, stop - 1)
            index = indices[np.uint64(sheet * tiling.source_size + source)]
            place = index if one_plane else landing(source, index, tiling, offset)
            places[each] = min(max(place, 0), tiling.points * tiling.inner - 1)
        lowest = highest = places[0]
        for each in range(1, EACH):
            lowest, highest = min(lowest, places[each]), max(highest, places[each])
        cuda.atomic.min(span, 0, divide(lowest, tiling.tile, offset)[0])
        cuda.atomic.max(span, 1, divide(highest, tiling.tile, offset)[0])
        cuda.syncthreads()

        if span[1] - span[0] < FEW_TILES:
            if span[0] + cuda.threadIdx.x <= span[1]:
                tile = sheet * tiling.parts + span[0] + cuda.threadIdx.x
                cuda.atomic.max(reach, 2 * tile, tiling.source_size - first)
                cuda.atomic.max(reach, 2 * tile + 1, stop)
        else:  # far apart, as in two slices of a large volume: spare the tiles in between
            for each in range(EACH):
                tile = sheet * tiling.parts + divide(places[each], tiling.tile, offset)[0]
                cuda.atomic.max(reach, 2 * tile, tiling.source_size - first)
                cuda.atomic.max(reach, 2 * tile + 1, stop)

    return find_reach


@functools.cache
def _unpool_kernel(
    threads: int, capacity: int, one_plane: bool, offset: Any, dtype: np.dtype
) -> Any:
    bits: Any = dtype.type
    position_type = np.int32 if offset is np.uint32 else np.int64
    batch = threads * EACH
    slots = blocks_for(capacity, batch) * batch

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def unpool_in_tiles(
        input: np.ndarray,
        indices: np.ndarray,
        reach: np.ndarray,
        output: np.ndarray,
        tiling: Tiling,
    ) -> None:
        group, part = divide(cuda.blockIdx.x, tiling.parts, np.uint32)
        first_sheet, sheet_size = group * tiling.group, tiling.points * tiling.inner
        sheets = min(tiling.group, tiling.sheets - first_sheet)
        start, stop = part * tiling.tile, min((part + 1) * tiling.tile, sheets * sheet_size)
        base, first, end = first_sheet * tiling.source_size, 0, sheets * tiling.source_size
        if tiling.parts > SCAN_ALL:
            first, end = end - reach[2 * cuda.blockIdx.x], reach[2 * cuda.blockIdx.x + 1]

        last = cuda.shared.array(slots, position_type)
        thread = np.int64(np.uint32(cuda.threadIdx.x))  # spares the test for a negative index
        for slot in range(0, slots, threads):
            last[slot + thread] = -1
        cuda.syncthreads()

        loaded = cuda.local.array(EACH, np.int64)
        source = first + thread
        while source < end:
            for each in range(EACH):
                present = source + each * threads < end
                loaded[each] = indices[base + source + each * threads] if present else -1
            for each in range(EACH):
                own = source + each * threads
                place = loaded[each] if one_plane else landing(own, loaded[each], tiling, offset)
                if (place >= start) & (place < stop):
                    cuda.atomic.max(last, np.uint32(place - start), own)
            source += cuda.blockDim.x * EACH
        cuda.syncthreads()

        values = cuda.local.array(EACH, bits)
        target, length = first_sheet * sheet_size + start + thread, np.int32(stop - start - thread)
        for slot in range(0, slots, batch):
            if slot < length:
                for each in range(EACH):
                    winner = last[slot + each * threads + thread]
                    values[each] = input[base + winner] if winner >= 0 else bits(0)
                for each in range(EACH):
                    if slot + each * threads < length:
                        output[target + slot + each * threads] = values[each]

    return unpool_in_tiles


def plan_unpool(problem: KernelProblem) -> Kernel:
    """Any index may point anywhere, so for large sheets a first pass finds out where they do."""
    plane, pooled = points(problem.windows)
    sheets, inner = problem.outer, problem.inner
    largest = max(plane, pooled) * inner
    offset = offset_type(largest)
    threads = BLOCK if sheets * largest > BLOCK * EACH else 32
    capacity = TILE * threads // BLOCK * 4 // np.dtype(offset).itemsize
    group = max(min(capacity // largest, sheets), 1)
    parts = blocks_for(plane * inner, capacity)
    tile = min(blocks_for(group * plane * inner, parts * 32) * 32, capacity)
    tiling = Tiling(sheets, inner, plane, pooled * inner, group, parts, tile)

    one_plane, tiles, block = (
        group == inner == 1,
        blocks_for(sheets, group) * parts,
        (threads, 1, 1),
    )
    kernel = _unpool_kernel(threads, capacity, one_plane, offset, problem.source)
    unpool = Prepared(kernel, (tiles, 1, 1), block, (tiling,), flat=True)
    if parts <= SCAN_ALL:
        return replace(unpool, wiring=(0, 1, None, 2))

    chunks = blocks_for(tiling.source_size, threads * EACH)
    kernel = _reach_kernel(threads, one_plane, offset)
    # An atomic on global memory needs an array, not a bare pointer.
    survey = Prepared(kernel, (sheets * chunks, 1, 1), block, (tiling, chunks), flat=False)
    runs = packed((2 * tiles,), INT64)

    def run(input: View, indices: View, output: View) -> None:
        reach = input.place.scratch(runs)
        input.place.gpu.zero(reach)
        survey(indices.flat(), reach)
        unpool(input, indices, reach, output)

    return run


@functools.cache
def _take_kernel(variant: Variant, dtype: np.dtype) -> Any:
    bits: Any = dtype.type
    together, offset, interleaved, _ = variant

    @cuda.jit
    def take_across_sheets(
        grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray, axes: Axes, walk: Walk
    ) -> None:
        shape, out_shape = shapes(axes)
        spot = locate(cuda.grid(1), walk, out_shape, interleaved, offset)
        plane, inner = shape[0] * shape[1] * shape[2], walk.inner if interleaved else 1
        source_leap, target_leap = walk.source_leap, walk.target_leap
        taken = cuda.local.array(together, bits)
        for turn in range(0, spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            source, target = spot.source + first * source_leap, spot.target + first * target_leap
            for member in range(together):
                index = indices[target + member * target_leap]
                valid = (index >= 0) & (index < plane)
                value = grad_output[source + member * source_leap + (index if valid else 0) * inner]
                taken[member] = value if valid else bits(0)
            for member in range(together):
                if member >= repeats:
                    grad_input[target + member * target_leap] = taken[member]

    return take_across_sheets


def plan_unpool_backward(problem: KernelProblem) -> Kernel:
    windows = problem.windows
    depth, height, width = map(Axis, [WHOLE] * 3, windows.shape, windows.out_shape, windows.kernel)
    variant, prepare = plan_walk(problem, (depth, height, width), points(windows), EACH)
    return prepare(_take_kernel(variant, problem.source))
