"""How the CPU kernels of `reduce_windows` share out an array of up to seven axes.

A task takes a *tile* of the result: a range along each axis. The last two axes, the columns and
the elements that are stored together in each, make a *row*. The windows of a row draw on some
*lines* of the input, one for each combination of taps along the other, *outer* axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._core.operator import Problem
from ..._reduce.reduction import Reduction
from ..axes import STRIDED, WHOLE, Axis, window
from ..folds import is_even, most_taps, seven_axes
from .simd import short_loop
from .tiles import inlined

WORK = 2**18  # elements that a task reads, if it can be split so finely
AHEAD = 4096  # bytes, by which a prefetch leads its load at least
FAR = 2**16  # and at most
UNIT = Axis(STRIDED, 1, 1, 1)

# An axis, how far apart its elements are in the input and in the result, and a tile's range on it.
# An axis that `slides` has a *slot* for every place in that range, and another for every window.
_FIELDS = "pitch", "out_pitch", "extent", "slides", "first", "slots"
LAYOUT = np.dtype([(name, np.int64) for name in (*Axis._fields, *_FIELDS)])


def used_axes(problem: Problem) -> list[Axis]:
    """List the axes without those of one element, and joined where windows allow."""
    *outer, width, inner = seven_axes(problem)
    outer = [axis for axis in outer if max(axis.size, axis.windows) > 1]
    axes = [width]
    for axis in reversed(outer):
        joined = _joined(axis, axes[0])
        axes = [joined, *axes[1:]] if joined else [axis, *axes]
    return [*axes, inner]


def _joined(slow: Axis, fast: Axis) -> Axis | None:
    """See two axes as one, if each window is still a run of it."""
    size, tiled = fast.size, is_even(fast) and fast.windows * fast.stride == fast.size
    if slow == Axis(STRIDED, slow.size, slow.size, 1) and tiled:
        return fast._replace(kind=STRIDED, size=slow.size * size, windows=slow.size * fast.windows)
    if fast.kind == WHOLE and slow.kind in (STRIDED, WHOLE) and slow.dilation == 1:
        spacing = slow.kernel * size, slow.stride * size, slow.before * size
        return Axis(slow.kind, slow.size * size, slow.windows, *spacing)
    return None


def lay_out(
    axes: Sequence[Axis], extents: Sequence[int], slides: Sequence[bool] = (False,) * 8
) -> tuple[int, np.ndarray]:
    """Count the tiles of this shape, and describe them for `tile_of`."""
    records = []
    for place, axis in enumerate(axes):
        pitch = math.prod(each.size for each in axes[place + 1 :])
        out_pitch = math.prod(each.windows for each in axes[place + 1 :])
        records.append((*axis, pitch, out_pitch, extents[place], slides[place], 0, 0))
    tasks = math.prod(-(-axis.windows // n) for axis, n in zip(axes, extents, strict=True))
    return tasks, np.array(records, LAYOUT)


def filled(axes: Sequence[Axis], results: int) -> list[int]:
    """Shape a tile of about so many results, whole along as many of the fastest axes as fit."""
    extents: list[int] = []
    for axis in reversed(axes):
        parts = -(-axis.windows // max(results, 1))
        extents.insert(0, -(-axis.windows // parts))
        results = results // axis.windows
    return extents


def missing_values(reduction: Reduction) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Pass `nodata` and the fill in arrays, so that one loop of `threads` serves every type."""
    skips_nan, skips_nodata, nodata = reduction.missing
    return skips_nan, skips_nodata, np.array([nodata]), np.array([reduction.fill])


def look_ahead(axes: Sequence[Axis], itemsize: int) -> int:
    """Prefetch what the next row reads, if that is near enough to stay in cache."""
    row = axes[-2].size * axes[-1].size * (axes[-3].stride if len(axes) > 2 else 1)
    return row if AHEAD < row * itemsize <= FAR else AHEAD // itemsize


def plain_tiles(axes: Sequence[Axis], longest_row: int) -> tuple[int, np.ndarray]:
    results = max(WORK // math.prod(map(most_taps, axes)), 32)
    row = filled(axes[-2:], min(results, longest_row))
    return lay_out(axes, filled(axes[:-2], results // math.prod(row)) + row)


@register_jitable
def tile_of(task: int, layout: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Give the layout with a task's ranges in it, its rows of slots, and the most lines of one."""
    tile, rows, lines = np.empty_like(layout), 1, 1
    for place in range(len(layout) - 1, -1, -1):
        short_loop()
        tile[place] = layout[place]
        axis = tile[place]
        task, part = divmod(task, (axis.windows + axis.extent - 1) // axis.extent)
        axis.first = part * axis.extent
        axis.slots = axis.extent = min(axis.extent, axis.windows - axis.first)
        if axis.slides:
            axis.slots = (axis.extent - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1
        if place < len(layout) - 2:
            rows, lines = (
                rows * axis.slots,
                lines * (1 if axis.slides else min(axis.kernel, axis.size)),
            )
    return tile, rows, lines


@inlined
def taps_of(slot: int, axis: Any, table: np.ndarray) -> tuple[Any, Any]:
    """Give the first element that a slot reads, and how many. Padding reads none."""
    if axis.slides:
        start = axis.first * axis.stride - axis.before + slot
        return start, np.int64(0 <= start < axis.size)
    start, stop = window(axis.first + slot, axis, table)
    if axis.dilation > 1:
        return start, (stop - start + axis.dilation - 1) // axis.dilation
    return start, stop - start


@inlined
def peel(row: int, count: int) -> tuple[Any, Any]:
    """Do `divmod`, which most tiles do not need."""
    if row < count:
        return 0, row
    rest = np.int64(np.uint64(row) // np.uint64(count))
    return rest, row - rest * count


@inlined
def list_lines(lines: np.ndarray, row: int, tile: np.ndarray, table: np.ndarray) -> tuple[int, int]:
    """List where a row's lines start. Give their number, and where the row goes in the result."""
    lines[0], count = 0, 1
    to = tile[-2].first * tile[-2].out_pitch + tile[-1].first
    for place in range(len(tile) - 3, -1, -1):
        axis = tile[place]
        row, slot = peel(row, axis.slots)
        start, taps = taps_of(slot, axis, table)
        for tap in range(taps - 1, -1, -1):
            for line in range(count):
                short_loop()
                offset = (start + tap * axis.dilation) * axis.pitch
                lines[np.uint64(tap * count + line)] = lines[np.uint64(line)] + offset
        count, to = count * taps, to + (axis.first + slot) * axis.out_pitch
    return count, to


@register_jitable
def list_row(tile: np.ndarray, table: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
    """For each result in a row, and then for `room` more, list its first tap and its taps."""
    width, inner = tile[-2], tile[-1]
    count = width.extent * inner.extent
    lefts, widths = np.zeros(count + room, np.int64), np.zeros(count + room, np.int64)
    for column in range(width.extent):
        start, taps = taps_of(column, width, table)
        for channel in range(inner.extent):
            short_loop()
            at = np.uint64(column * inner.extent + channel)
            lefts[at], widths[at] = start * inner.size + inner.first + channel, taps
    return lefts, widths
