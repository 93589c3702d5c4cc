"""Cutting a result into tasks for the CPU's threads, and listing a task's windows.

A task is a *tile* of the result: a box of points, in one sheet or in a run of small ones. So one
big image keeps every core busy, and a task's scratch arrays stay in cache. No result depends on
where the cuts fall.

The axes and the tiling reach a kernel as one int64 array, the *layout*.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import config
from numba.extending import register_jitable

from ..._backend.views import NOTHING
from ..._core.operator import Problem
from ...intervals import Triple, fractional_start, unravel
from ..axes import FRACTIONAL, Axes, Axis, cover, window
from .simd import prefetch, short_loop
from .threads import in_parallel

THREADS = config.NUMBA_NUM_THREADS
LEAST_TASK = 2**14  # elements read or written
GOOD_TASK = 2**17  # the same, from which a task's listing of its windows is lost in its work
MOST_ROUNDS = 32  # tasks for each thread, which are enough to even out their shares
ROW = 2**13  # elements in a row of scratch, unless one window needs more
MANY_WINDOWS = 16  # in a row, from which a few channels are worth a kernel for their number
AHEAD = 1024  # elements, the least distance at which to prefetch
LONGEST_ROW = 2**18  # beyond which a call is left to the reference kernel, which needs no scratch
LARGEST_SHEET = 2**31 - 2**20  # vectors hold places in a sheet as int32

NO_SAMPLES = NOTHING.view(np.dtype(np.float32))

inlined = register_jitable(forceinline=True)  # for helpers in a kernel's inner loops


class Tile(NamedTuple):
    first_sheet: int
    stop_sheet: int
    inner: int
    shape: Triple  # of a whole plane of the result
    first: Triple
    extent: Triple


def task_size(elements: int) -> int:
    """Share out some work, so that every thread gets as many tasks."""
    rounds = min(max(elements // (THREADS * GOOD_TASK), 1), MOST_ROUNDS)
    return max(-(-elements // (THREADS * rounds)), LEAST_TASK)


def plan_tiles(
    problem: Problem, axes: Axes, shape: Triple, box: Triple | None = None, row: int = 0
) -> tuple[int, np.ndarray]:
    """Count the tasks for results of `shape`, and make the layout.

    `box` is a tile's shape. Without it, a tile's row covers at most `row` elements, or `ROW`.
    """
    work = problem.inner * math.prod(max(axis.size, axis.windows) for axis in axes)
    share = task_size(problem.sheets * work) if in_parallel(problem) else problem.sheets * work
    if box is None:
        across = math.ceil(max(axes[2].size, axes[2].windows) * problem.inner / (row or ROW))
        across = max(across, math.ceil(work / (share * shape[0] * shape[1])))
        down = math.ceil(work / (share * across * shape[0]))
        deep = math.ceil(work / (share * across * down))
        box = (-(-shape[0] // deep), -(-shape[1] // down), -(-shape[2] // across))
    cuts = [-(-size // length) for size, length in zip(shape, box, strict=True)]
    sheets = min(max(share * math.prod(cuts) // work, -(-share // work)), problem.sheets)
    tasks = -(-problem.sheets // sheets) * math.prod(cuts)
    tiling = problem.sheets, sheets, problem.inner, *shape, *box, *cuts
    return tasks, np.array([*tiling, *(field for axis in axes for field in axis)], np.int64)


def sheet_fits(problem: Problem, axes: Axes) -> bool:
    """Tell whether a sheet's places fit an int32."""
    return problem.inner * math.prod(max(a.size, a.windows) for a in axes) <= LARGEST_SHEET


def few_channels(problem: Problem, axes: Axes, lanes: int) -> bool:
    """Tell whether a vector of so many `lanes` should hold whole windows, channels and all."""
    return not problem.interleaved or (problem.inner < lanes and axes[2].windows >= MANY_WINDOWS)


def row_fits(problem: Problem, axes: Axes) -> bool:
    """Tell whether a sheet fits, and one window's columns fit a row of scratch."""
    width = axes[2]
    span = max(min(width.kernel * width.dilation, width.size), width.windows // width.size)
    return span * problem.inner <= LONGEST_ROW and sheet_fits(problem, axes)


@register_jitable
def unpack(layout: np.ndarray, task: int) -> tuple[Axes, Tile]:
    """Read the axes, and one task's tile."""
    sheets, each, inner = layout[0], layout[1], layout[2]
    shape, box, cuts = _triple(layout, 3), _triple(layout, 6), _triple(layout, 9)
    run, part = task // (cuts[0] * cuts[1] * cuts[2]), task % (cuts[0] * cuts[1] * cuts[2])
    deep, down, across = unravel(part, cuts)
    first = deep * box[0], down * box[1], across * box[2]
    count = (
        min(box[0], shape[0] - first[0]),
        min(box[1], shape[1] - first[1]),
        min(box[2], shape[2] - first[2]),
    )
    tile = Tile(run * each, min((run + 1) * each, sheets), inner, shape, first, count)
    return (_axis(layout, 12), _axis(layout, 24), _axis(layout, 36)), tile


@register_jitable
def _triple(layout: np.ndarray, at: int) -> Triple:
    return layout[at], layout[at + 1], layout[at + 2]


@register_jitable
def _axis(layout: np.ndarray, at: int) -> Axis:
    front = _triple(layout, at) + _triple(layout, at + 3)
    return Axis(*(front + _triple(layout, at + 6) + _triple(layout, at + 9)))


@register_jitable
def aligned(size: int, dtype: Any) -> np.ndarray:
    """Make an array that starts on a cache line, so that no vector lies across two."""
    spare = np.empty(size + 64, dtype)
    first = np.int64(-spare.ctypes.data & 63) // spare.itemsize
    return spare[first : first + size]


@register_jitable
def list_ranges(
    find: Any, axis: Axis, step: int, first: int, places: int, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the first source and the number of sources, for some places along an axis.

    `find` is `axes.window`, whose sources are taps, or `axes.cover`, whose sources are windows.
    """
    starts, counts = np.empty(places, np.int32), np.empty(places, np.int32)
    for place in range(places):
        short_loop()
        start, stop = find(first + place, axis, table)
        length = max(stop - start, 0)
        starts[place] = start if length else 0
        counts[place] = length if step == 1 else (length + step - 1) // step
    return starts, counts


@register_jitable
def list_windows(
    axes: Axes, along: int, tile: Tile, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the first real tap and the number of them, for a tile's windows along an axis."""
    axis = axes[along]
    return list_ranges(window, axis, axis.dilation, tile.first[along], tile.extent[along], table)


@register_jitable
def list_covers(
    axes: Axes, along: int, tile: Tile, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the first window and the number of them, for a tile's elements along an axis."""
    axis = axes[along]
    return list_ranges(cover, axis, axis.period, tile.first[along], tile.extent[along], table)


@register_jitable
def list_fractional(
    starts: np.ndarray,
    axes: Axes,
    along: int,
    tile: Tile,
    samples: np.ndarray,
    plane: int,
    rank: int,
) -> None:
    """Replace `starts` by a plane's own, if the axis is fractional."""
    axis = axes[along]
    if axis.kind == FRACTIONAL and along >= 3 - rank:
        sample = samples[plane * rank + (along if rank == 3 else 2 - along)]  # PyTorch's order
        for place in range(tile.extent[along]):
            short_loop()
            index = tile.first[along] + place
            starts[place] = fractional_start(index, sample, axis.size, axis.windows, axis.kernel)


@register_jitable
def list_offsets(
    offsets: np.ndarray,
    axes: Axes,
    along: int,
    tile: Tile,
    samples: np.ndarray,
    plane: int,
    rank: int,
) -> tuple[Any, Any]:
    """List how far after the tile's first window each one starts, padding included.

    Give that first start, and how many places the starts span. Spare entries become 0.
    """
    axis, places = axes[along], tile.extent[along]
    for place in range(places):
        short_loop()
        offsets[place] = (tile.first[along] + place) * axis.stride - axis.before
    list_fractional(offsets, axes, along, tile, samples, plane, rank)
    first = np.int64(offsets[0])
    for place in range(len(offsets)):
        short_loop()
        offsets[place] = offsets[place] - first if place < places else 0
    return first, offsets[places - 1] + 1


@register_jitable
def list_corners(
    axes: Axes, along: int, tile: Tile, samples: np.ndarray, sheet: int, rank: int, pitch: int
) -> np.ndarray:
    """List, for each place on an axis and each channel, its fractional start times `pitch`."""
    starts = np.zeros(tile.extent[along], np.int32)
    corners = np.zeros(len(starts) * tile.inner + 32, np.int32)
    for channel in range(tile.inner):
        list_fractional(starts, axes, along, tile, samples, sheet * tile.inner + channel, rank)
        for place in range(len(starts)):
            corners[place * tile.inner + channel] = starts[place] * pitch
    return corners


@inlined
def row_start(tile: Tile, sheet: int, slab: int, row: int) -> int:
    """Give the place in the result of one of a tile's rows."""
    line = (sheet * tile.shape[0] + tile.first[0] + slab) * tile.shape[1] + tile.first[1] + row
    return (line * tile.shape[2] + tile.first[2]) * tile.inner


@inlined
def list_lines(lines: np.ndarray, slabs: Triple, rows: Triple, shape: Triple) -> int:
    """List where each row of a window starts in its plane. Ranges are (first, count, step)."""
    count = 0
    for slab in range(slabs[1]):
        first = ((slabs[0] + slab * slabs[2]) * shape[1] + rows[0]) * shape[2]
        for row in range(rows[1]):
            short_loop()
            lines[np.uint64(count)] = first + row * rows[2] * shape[2]
            count += 1
    return count


@register_jitable
def largest(counts: np.ndarray) -> int:
    most = 0
    for count in counts:  # ndarray.max takes longer to compile than the rest of this file
        short_loop()
        most = max(most, count)
    return most


@register_jitable
def look_ahead(axes: Axes, inner: int) -> int:
    """Give how far on the next row of windows starts.

    Kernels read down several rows at once, a pattern that hardware is slow to prefetch for.
    """
    rows = (axes[1].size + axes[1].windows - 1) // axes[1].windows
    return max(rows * axes[2].size * inner, AHEAD)


@inlined
def fetch(array: np.ndarray, first: int, count: int, line: int = 16) -> int:
    """Prefetch some elements, of which `line` fill a cache line, and give the place after them."""
    for at in range(first, first + count, line):
        short_loop()
        prefetch(array, at)
    return first + count


@register_jitable
def span_of(starts: np.ndarray, counts: np.ndarray, step: int) -> tuple[int, int]:
    """Give the first source that some listed ranges hold, and how far they reach from it."""
    first, stop = 2**62, 0
    for place in range(len(starts)):
        short_loop()
        if counts[place]:
            first = min(first, starts[place])
            stop = max(stop, starts[place] + (counts[place] - 1) * step + 1)
    return min(first, stop), max(stop - first, 0)
