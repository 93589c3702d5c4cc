"""Cutting a result into tasks for the CPU's threads, and listing a task's windows.

A task is a *tile* of the result: a range along each of the seven axes. So one big image keeps every
core busy, and a task's scratch stays in cache. The last two axes, the columns and the elements that
are stored together in each, make a *row*. The windows of a row draw on some *lines* of the input,
one for each combination of taps along depth and height.

The axes and the tiling reach a kernel as an array of records, the *layout*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import config
from numba.extending import overload, register_jitable

from ..._engine.problem import KernelProblem
from ..._engine.windows import Windows
from ..axes import (
    STRIDED,
    WHOLE,
    Axes,
    Axis,
    bounds_table,
    common_count,
    cover,
    is_even,
    most_covers,
    most_taps,
    seven_axes,
    taps,
    unpooled,
    window,
)
from ..rows import Kernel
from .simd import inlined, short_loop
from .simd_memory import prefetch
from .threads import in_parallel, runner

THREADS = config.NUMBA_NUM_THREADS
LEAST_TASK = 2**14  # elements read or written
GOOD_TASK = 2**17  # the same, from which a task's listing of its windows is lost in its work
MOST_ROUNDS = 32  # tasks for each thread, which are enough to even out their shares
MOST_ROWS = 2**12  # of one sheet in a tile, since each is listed
AHEAD = 1024  # elements, the least distance at which to prefetch
FAR = 2**14  # and the most

SHEETS, DEPTH, HEIGHT, WIDTH, INNER = 0, 1, 3, 5, 6
UNIT = unpooled(1)
COVERING = -1  # the kind of an axis of `Covers`

# An axis, and then: how many points apart its elements are in the input and in the result, a tile's
# range on it, and whether its windows' taps enter their count, which is multiplied by `scale`.
_AXIS = [(name, np.int64) for name in Axis._fields]
_TILING = [(name, np.int64) for name in ("pitch", "out_pitch", "first", "extent", "counts")]
LAYOUT = np.dtype([*_AXIS, *_TILING, ("scale", np.float64)])
_COVERS_LAYOUT = np.dtype([*LAYOUT.descr, ("covered", _AXIS)])
# A row's first point in a sheet of the input and of the result, its lines along depth and height,
# and the count of its windows, apart from their widths.
_ROW = np.dtype([*((n, np.int64) for n in ("source", "target", "deep", "high")), ("area", "f8")])


@dataclass(frozen=True, eq=False)
class Covers(Windows):
    """For each element of a plane, the windows that read it. They are windows on the results."""

    covered: Axes
    table: np.ndarray


def axes_of(problem: KernelProblem) -> list[Axis]:
    """List the seven axes."""
    if not isinstance(problem.windows, Covers):
        return seven_axes(problem)
    depth, height, width = (
        Axis(COVERING, axis.windows, axis.size, most_covers(axis), dilation=axis.period)
        for axis in problem.windows.covered
    )
    return [unpooled(problem.sheets), depth, UNIT, height, UNIT, width, unpooled(problem.inner)]


def joined(axes: list[Axis], across_sheets: bool) -> list[Axis]:
    """See short rows as one long one, if each window is still a run of it."""
    sheets, depth, slow, height, fast, width, inner = axes
    for _ in range(2):
        whole_rows = width.kind == WHOLE and fast.size == 1
        if whole_rows and height.kind in (STRIDED, WHOLE) and height.dilation == 1:
            names = "size", "kernel", "stride", "before"
            names += "counted_size", "counted_before", "counted_kernel"  # type: ignore[assignment]
            width = height._replace(**{name: getattr(height, name) * width.size for name in names})
            depth, slow, height, fast = UNIT, UNIT, depth, slow
    tiled = is_even(width) and width.windows * width.stride == width.size
    tiled &= width.kernel == width.counted_kernel  # or padding would count as the next sheet
    if (
        across_sheets
        and tiled
        and all(a.size == a.windows == 1 for a in (depth, slow, height, fast))
    ):
        size, count = sheets.size * width.size, sheets.size * width.windows
        sheets, width = (
            UNIT,
            width._replace(kind=STRIDED, size=size, windows=count, counted_size=size),
        )
    return [sheets, depth, slow, height, fast, width, inner]


def lines_each(axes: Sequence[Axis]) -> int:
    """Count the lines that a row draws on, at most."""
    return most_taps(axes[DEPTH]) * most_taps(axes[HEIGHT])


def overlap(axes: Sequence[Axis]) -> float:
    """Count the windows over the average place."""
    return math.prod(
        a.windows * most_taps(a) / max(a.size, (a.windows - 1) * a.stride + 1) for a in axes
    )


def task_size(elements: int) -> int:
    """Share out some work, so that every thread gets as many tasks."""
    rounds = min(max(elements // (THREADS * GOOD_TASK), 1), MOST_ROUNDS)
    return max(-(-elements // (THREADS * rounds)), LEAST_TASK)


def tile_shape(problem: KernelProblem, axes: Sequence[Axis], row: int, lanes: int = 0) -> list[int]:
    """Shape a tile whose rows span about `row` elements at most. No result depends on it.

    Only a kernel that gives its `lanes` can take a part of the inner axis.
    """
    lengths = [max(axis.size, axis.windows) for axis in axes]
    work = math.prod(lengths)
    wanted = -(-work // task_size(work)) if in_parallel(problem) else 1
    counts = [*(axis.windows for axis in axes[:INNER]), axes[INNER].size // lanes if lanes else 1]
    cuts = [1] * len(axes)
    cuts[INNER] = max(min(counts[INNER], -(-lengths[INNER] // row)), 1)
    cuts[WIDTH] = min(counts[WIDTH], -(-lengths[WIDTH] * lengths[INNER] // (row * cuts[INNER])))
    for place in range(HEIGHT + 1, SHEETS, -1):
        rows = math.prod(-(-counts[each] // cuts[each]) for each in range(place, WIDTH))
        cuts[place] = min(counts[place], -(-rows // MOST_ROWS))
    for place, count in enumerate(counts):  # the slowest axes first, which keeps memory in order
        parts = cuts[place] * -(-wanted // math.prod(cuts))
        # A few large slices do not share out evenly, and are worth a task each.
        apart = count < parts or (count < 4 * parts and work >= count * GOOD_TASK // 2)
        cuts[place] = max(count, 1) if apart and parts > cuts[place] else parts
    extents = [-(-axis.windows // parts) for axis, parts in zip(axes, cuts, strict=True)]
    extents[INNER] += -extents[INNER] % (lanes or 1)
    return extents


def lay_out(
    problem: KernelProblem, axes: Sequence[Axis], extents: Sequence[int]
) -> tuple[int, Any]:
    """Count the tiles of this shape, and describe them for `locate`."""
    reduction = problem.reduction
    common = reduction.divisor or common_count(axes)
    counting, records = (not common, (common or 1) / reduction.unit), []
    for place, axis in enumerate(axes):
        pitch = math.prod(each.size for each in axes[place + 1 : -1])
        out_pitch = math.prod(each.windows for each in axes[place + 1 : -1])
        records.append((*axis, pitch, out_pitch, 0, extents[place], *counting))
    tasks = math.prod(-(-axis.windows // n) for axis, n in zip(axes, extents, strict=True))
    if not isinstance(problem.windows, Covers):
        return tasks, np.array(records, LAYOUT)
    covered = [unpooled(axis.size) for axis in axes]
    covered[DEPTH:INNER:2] = problem.windows.covered
    return tasks, np.array([(*r, c) for r, c in zip(records, covered, strict=True)], _COVERS_LAYOUT)


def tiled(
    problem: KernelProblem,
    kernel: Any,
    axes: Sequence[Axis],
    extents: Sequence[int],
    setting: int = 0,
    table: Any = None,
) -> Kernel:
    """Plan ``kernel(task, input, extra, output, second, table, layout, record, setting)``.

    `extra` is the mask or the samples, and `second` the result's mask or indices. `table` holds
    listed windows by default, and `record` the call's `Numbers`. `setting` is the kernel's own.
    """
    windows, (tasks, layout) = problem.windows, lay_out(problem, axes, extents)
    if table is None:
        table = windows.table if isinstance(windows, Covers) else bounds_table(windows)
    extra = "samples" if "samples" in problem.arrays else "mask"
    takes = "input", extra, "output", "indices" if problem.with_indices else "vacant"
    return runner(problem, kernel, tasks, table, layout, record_of(problem), setting, takes=takes)


def record_of(problem: KernelProblem) -> np.ndarray:
    """Put the call's `Numbers` in an array, so that one loop of `threads` serves every type."""
    numbers = (problem.part_of or problem).numbers
    return np.array([numbers], [(name, type(each)) for name, each in numbers._asdict().items()])


def look_ahead(axes: Sequence[Axis]) -> int:
    """Give how far on the next row of windows starts, if that is near enough to stay in cache.

    Kernels read down several rows at once, a pattern that hardware is slow to prefetch for.
    """
    height, row = axes[HEIGHT], axes[WIDTH].size * axes[INNER].size
    distance = -(-height.size // height.windows) * row
    return distance if AHEAD < distance <= FAR and lines_each(axes) > 1 else AHEAD


@register_jitable
def locate(task: int, tile: np.ndarray) -> np.ndarray:
    """Write a task's ranges into its own copy of the layout."""
    for place in range(len(tile) - 1, -1, -1):
        short_loop()
        axis = tile[place]
        task, part = divmod(task, (axis.windows + axis.extent - 1) // axis.extent)
        axis.first = part * axis.extent
        axis.extent = min(axis.extent, axis.windows - axis.first)
    return tile


def sources(index: int, axis: Any, table: np.ndarray) -> Any:
    """Give the first element that a result draws on along an axis, and how many."""


@overload(sources, strict=False, jit_options={"forceinline": True})
def _sources(index, axis, table):  # type: ignore[no-untyped-def]
    covering = "covered" in axis.fields  # so that a forward pass compiles none of that

    def find(index, axis, table):  # type: ignore[no-untyped-def]
        if covering:
            start, stop = cover(index, axis.covered, table)
        else:
            start, stop = window(index, axis, table)
        length = max(stop - start, 0)
        return start, length if axis.dilation == 1 else (length - 1) // axis.dilation + 1

    return find


@register_jitable
def list_rows(tile: np.ndarray, table: np.ndarray) -> np.ndarray:
    """List a tile's rows in one sheet. Each sheet has the same."""
    rows = np.empty(tile[1].extent * tile[2].extent * tile[3].extent * tile[4].extent, _ROW)
    first, count = rows[0], 1
    first.source, first.target, first.area = 0, tile[WIDTH].first, tile[SHEETS].scale
    for place in range(HEIGHT + 1, SHEETS, -1):  # each axis multiplies the rows so far
        axis = tile[place]
        for slot in range(axis.extent - 1, -1, -1):
            start, lines = sources(axis.first + slot, axis, table)
            counted = taps(axis.first + slot, axis, table) if axis.counts else 1
            for each in range(count):
                short_loop()
                old, new = rows[each], rows[slot * count + each]
                new.source, new.area = old.source + start * axis.pitch, old.area * counted
                new.target = old.target + (axis.first + slot) * axis.out_pitch
                new.deep, new.high = lines, lines if place == HEIGHT else old.high
        count *= axis.extent
    return rows


@inlined
def list_lines(lines: np.ndarray, row: Any, tile: np.ndarray) -> int:
    """List how many points after a row's first line each one starts, and count them."""
    depth, height, count = tile[DEPTH], tile[HEIGHT], 0
    for slab in range(row.deep):
        start = slab * depth.dilation * depth.pitch
        for line in range(row.high):
            short_loop()
            lines[np.uint64(count)] = start + line * height.dilation * height.pitch
            count += 1
    return count


@register_jitable
def room_for_lines(tile: np.ndarray) -> np.ndarray:
    depth, height = tile[DEPTH], tile[HEIGHT]
    return np.empty(min(depth.kernel, depth.size) * min(height.kernel, height.size), np.int64)


@register_jitable
def list_columns(width: Any, table: np.ndarray, repeat: int) -> tuple[int, int, Any, Any]:
    """Give the first column that a tile reads and how many, and each window's place and taps.

    Places count from that first column. Each column is listed as `repeat` neighbouring elements,
    and both lists end in a vector's worth of empty windows.
    """
    count = width.extent * repeat
    lefts, widths = np.empty(count + 64, np.int64), np.empty(count + 64, np.int64)
    leftmost = width.first * width.stride - width.before
    end = leftmost + (width.extent - 1) * width.stride + (width.kernel - 1) * width.dilation + 1
    leap, wide = width.stride, width.kernel
    if repeat == 1 and width.kind == STRIDED and leftmost >= 0 and end <= width.size:
        for at in range(count + 64):  # the usual case, in vectors
            lefts[at], widths[at] = at * leap, wide if at < count else 0
        return leftmost, end - leftmost, lefts, widths
    leftmost, end = width.size, 0
    for column in range(width.extent):
        start, wide = sources(width.first + column, width, table)
        if wide:
            leftmost, end = min(leftmost, start), max(end, start + (wide - 1) * width.dilation + 1)
        for each in range(repeat):
            short_loop()
            slot = np.uint64(column * repeat + each)
            lefts[slot], widths[slot] = start * repeat + each, wide
    for at in range(count + 64):
        lefts[at] -= leftmost * repeat
        widths[at] = widths[at] if at < count else 0
    return leftmost, max(end - leftmost, 0), lefts, widths


@register_jitable
def list_counts(width: Any, table: np.ndarray, repeat: int, dtype: Any) -> np.ndarray:
    """List what the width of each of a row's windows counts for, `repeat` times, and spare room."""
    counts = np.empty(width.extent * repeat + 128, dtype)
    for at in range(len(counts)):
        counts[at] = width.counted_kernel if width.counts else 1
    for turn in range(2 * width.counts):  # from each end, until strided windows are whole
        for step in range(width.extent):
            column = width.extent - 1 - step if turn else step
            count = taps(width.first + column, width, table)
            if width.kind == STRIDED and count == width.counted_kernel:
                break
            for each in range(repeat):
                short_loop()
                counts[column * repeat + each] = count
    return counts


@register_jitable
def aligned(count: int, size: int) -> np.ndarray:
    """Make bytes for at least `count` items, so that each of their planes starts a cache line."""
    count = (count // 64 + 1 | 1) * 64  # an odd number of lines, or planes would evict each other
    spare = np.empty(count * size + 64, np.uint8)
    first = np.int64(-spare.ctypes.data & 63)
    return spare[first : first + count * size]


@inlined
def fetch(array: np.ndarray, first: int, count: int) -> int:
    """Prefetch some elements, and give the place after them."""
    for at in range(first, first + count, 16):
        short_loop()
        prefetch(array, at)
    return first + count
