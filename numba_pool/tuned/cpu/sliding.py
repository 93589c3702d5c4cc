"""Windows that overlap a great deal, on the CPU, one axis after another.

Along a row, windows grow by *doubling*, in a row of scratch. Those of 4 are merged at every place,
those into windows of 16, and so on, so that the cost grows with the logarithm of the window::

    length 1    3  1  4  1  5  9  2  6
    length 4    9 11 19 17 22

Along each slower axis the cost is constant (van Herk; Gil and Werman). Rows arrive one by one, in
segments as long as the window. A window is a suffix of the last segment and a prefix of this one::

    segments    a  b  c  d | e  f  g  h
    window            c  d | e  f

So a *ring* holds one segment's suffixes, and each new row takes the place of the one just used.
Width goes first, then height, then depth, which keeps ties and NaNs in row-major order.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.elementwise import like
from ..._engine.problem import KernelProblem
from ..axes import STRIDED, WHOLE, Axis, span, taps
from .simd import inlined, lane_numbers, short_loop, vector_of
from .simd_memory import held, load, on_stack, prefetch
from .simd_states import gather_state, load_state, put_state, state_of
from .steps import Steps, is_placed, steps_for
from .tiles import AHEAD, INNER, UNIT, WIDTH, aligned, axes_of, list_counts, locate, overlap, tiled

OVERLAP = 12  # windows over the average element, from which sliding pays
CROWDED = 40  # the same, where many channels or small planes would fill vectors anyway
LONG_INNER = 128  # elements stored together, from which they are a row by themselves
ROW = 2**14  # bytes in a row of scratch, which stays in the fastest cache
LEAST_ROW = 2**10  # bytes
WINDOWS = 5  # that a tile is long, along an axis that slides
RINGS = 2**18  # bytes in a task's rings, unless windows need more
TASK = 2**17  # results, for which a task takes more rows or sheets than it has to


@functools.cache
def _passes(steps: Steps) -> tuple[Any, Any]:
    # Padding comes before the first real element, and must lose a tie to it.
    start, merge, lanes = steps.start, steps.merge_any_order, steps.lanes()
    radix = 4 if len(start) < 3 else 2  # which takes fewer passes, or fewer merges

    @inlined
    def double(line: Any, aside: Any, length: int, count: int, step: int) -> None:
        """Replace `length` states by the fold of the `count` that start at each.

        Each round sets the odd taps aside, and leaves fewer, each made of `radix` taps.
        """
        none, first = state_of(start, start, lanes), 0
        while count > 1 or first:
            odd = count if count < 2 * radix else count % radix
            for at in range(0, length if odd else 0, lanes):
                state = load_state(line, first + at, none)
                if first:
                    state = merge(load_state(aside, at, none), state)
                for tap in range(1, odd):
                    short_loop()
                    state = merge(state, load_state(line, first + at + tap * step, none))
                put_state(line if odd == count else aside, at, state)
            if odd == count:
                return
            first, count = first + odd * step, count // radix
            for at in range(first, first + length + (count - 1) * radix * step, lanes):
                near = merge(load_state(line, at, none), load_state(line, at + step, none))
                if radix == 4:
                    far = load_state(line, at + 2 * step, none)
                    near = merge(near, merge(far, load_state(line, at + 3 * step, none)))
                put_state(line, at, near)
            step *= radix

    @inlined
    def push(line: Any, rings: Any, ring: int, pitch: int, place: int, axis: Any) -> None:
        """Take in the row at a `place`, and replace it by the fold of the window that ends there.

        Dilated windows have a segment and a prefix for each remainder of a place.
        """
        none, gap = state_of(start, start, lanes), axis.dilation
        slots = axis.kernel * gap
        slot, leap = place % slots, gap * pitch
        own, prefix = ring + slot * pitch, ring + (slots + slot % gap) * pitch
        has_suffix = place >= slots - gap and slot + gap < slots
        for at in range(0, pitch, lanes):
            state = load_state(line, at, none)
            put_state(rings, own + at, state)
            if slot >= gap:
                state = merge(load_state(rings, prefix + at, none), state)
            put_state(rings, prefix + at, state)
            if has_suffix:
                state = merge(load_state(rings, own + leap + at, none), state)
            put_state(line, at, state)
        if slot + gap >= slots:  # the segment is complete, so turn its rows into suffixes
            for row in range(own - leap, ring + leap - 1, -leap):
                for at in range(row, row + pitch, lanes):
                    state = merge(load_state(rings, at, none), load_state(rings, at + leap, none))
                    put_state(rings, at, state)

    return double, push


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, _, counting, placed, _, read, _, _, write = steps
    (double, push), _lanes, _size = _passes(steps), steps.lanes(), steps.size

    @njit
    def fold_by_sliding(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        second: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        ahead: int,
    ) -> None:
        """The layout has any number of outer axes before the row's two. The first is of sheets."""
        tile, numbers, outer = locate(task, on_stack(layout)), held(record), len(layout) - 2
        width, inner = tile[outer], tile[outer + 1].size
        none, few = state_of(_start, _start, _lanes), state_of(_start, _start, 8)
        wanted, starts = width.extent * inner, ((width.extent - 1) * width.stride + 1) * inner
        left = (width.first * width.stride - width.before) * inner
        length = starts + (width.kernel - 1) * width.dilation * inner
        margin, end = max(-left, 0), min(length, width.size * inner - left)
        pitch, counts = -(-wanted // _lanes) * _lanes, list_counts(width, table, inner, counting)
        line, aside = aligned(length + 8 * _lanes, _size), aligned(starts + _lanes, _size)
        columns = np.empty(length + _lanes if placed else 0, np.int32)
        picks = np.empty(pitch if width.stride > 1 else 0, np.int32)
        for at in range(len(columns)):
            columns[at] = (left + at) // inner
        for at in range(len(picks)):
            picks[at] = at // inner * width.stride * inner + at % inner if at < wanted else 0

        # For each outer axis: its places in the tile, the one in hand, and where its rings start.
        progress, rows, room, faster = np.empty((outer, 3), np.int64), 1, 0, 1
        for each in range(outer - 1, -1, -1):
            axis = tile[each]
            places = (axis.extent - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1
            progress[each, 0], progress[each, 1], progress[each, 2] = places, 0, room
            room += faster * (axis.kernel + 1) * axis.dilation * pitch * (axis.kernel > 1)
            rows, faster = rows * places, faster * axis.extent
        rings = aligned(room, _size)

        for _ in range(rows):
            point, inside = 0, True
            for each in range(outer):
                axis = tile[each]
                index = axis.first * axis.stride - axis.before + progress[each, 1]
                point, inside = point + index * axis.pitch, inside and 0 <= index < axis.size
            for at in range(0, margin if inside else pitch, _lanes):
                put_state(line, at, none)
            if inside:
                first, in_sheet = point * inner + left, point % tile[0].pitch if placed else 0
                for at in range(margin, end, _lanes):
                    prefetch(input, first + at + ahead)
                    place = lane_numbers(none)
                    if placed:
                        place = load(columns, at, place) + in_sheet
                    put_state(line, at, read(input, mask, first + at, True, place, none, numbers))
                for at in range(end, length, _lanes):
                    put_state(line, at, none)
                double(line, aside, starts, width.kernel, width.dilation * inner)
                for at in range(0, len(picks), 8):
                    put_state(line, at, gather_state(line, load(picks, at, lane_numbers(8)), few))

            # The row moves on through each slower axis, so long as a window ends with it.
            target, area, which, faster, ends = width.first, tile[0].scale, 0, 1, True
            for each in range(outer - 1, -1, -1):
                axis, along = tile[each], progress[each, 1]
                if axis.kernel > 1:
                    ring = progress[each, 2] + which * (axis.kernel + 1) * axis.dilation * pitch
                    push(line, rings, ring, pitch, along, axis)
                slot, between = along - (axis.kernel - 1) * axis.dilation, 0
                if axis.stride > 1:
                    slot, between = divmod(slot, axis.stride)
                if slot < 0 or between:
                    ends = False
                    break
                target += (axis.first + slot) * axis.out_pitch
                area *= taps(axis.first + slot, axis, table) if axis.counts else 1
                which, faster = which + slot * faster, faster * axis.extent
            for at in range(0, wanted if ends else 0, _lanes):
                count = load(counts, at, vector_of(counting(0), none))
                state, count = load_state(line, at, none), count * like(area, count)
                stop = target * inner + wanted
                write(output, second, target * inner + at, stop, state, count, numbers)

            for each in range(outer - 1, -1, -1):
                progress[each, 1] += 1
                if progress[each, 1] < progress[each, 0]:
                    break
                progress[each, 1] = 0

    return fold_by_sliding


def _axes(problem: KernelProblem) -> list[Axis]:
    sheets, *outer, width, inner = axes_of(problem)
    outer = [axis for axis in outer if max(axis.size, axis.windows, axis.kernel) > 1]
    as_row = inner.size >= LONG_INNER and not is_placed(problem)
    return [sheets, *outer, width, inner, *[UNIT] * as_row]


def _ring_rows(outer: list[Axis], extents: list[int]) -> int:
    faster = [math.prod(extents[place + 1 : len(outer)]) for place in range(len(outer))]
    return sum(span(a, 1) * rows for a, rows in zip(outer, faster, strict=True) if a.kernel > 1)


def _tile_shape(axes: list[Axis], size: int) -> list[int]:
    """Keep scratch in cache, but make each axis several windows long, since margins are redone.

    Sums depend on where segments start, and so this must not depend on the number of threads.
    """
    *outer, width, inner = axes

    def evened(axis: Axis, wanted: int) -> int:
        return -(-axis.windows // max(round(axis.windows / max(wanted, 1)), 1))

    extents = [evened(axis, WINDOWS * (span(axis, 1) - 1) // axis.stride) for axis in outer]
    row = max(min(ROW // width.stride, RINGS // max(_ring_rows(outer, extents), 1)), LEAST_ROW) // (
        size * inner.size
    )
    windows = WINDOWS if any(axis.kernel > 1 for axis in outer) else 2 * WINDOWS
    columns = evened(width, max(row, windows * (span(width, 1) - 1) // width.stride))
    slowest = next((place for place, axis in enumerate(outer) if axis.kernel > 1), len(outer) - 1)
    extents[slowest] = evened(outer[slowest], 2 * extents[slowest])
    for place in range(slowest, -1, -1):  # these take no more scratch however long they are
        others = math.prod(extents) // extents[place] * columns * inner.size
        extents[place] = max(extents[place], evened(outer[place], TASK // others))
    return [*extents, columns, inner.size]


def applies(problem: KernelProblem, least_overlap: float = OVERLAP) -> bool:
    """Windows must be of one size, and scratch not many times the input or the result."""
    axes = axes_of(problem)
    regular = all(axis.kind in (STRIDED, WHOLE) for axis in axes)
    fits = regular and all(span(axis, 1) <= 4 * max(axis.size, axis.windows) for axis in axes)
    fits = fits and span(axes[WIDTH], 1) * min(axes[INNER].size, LONG_INNER) < 2**28
    return fits and overlap(axes) >= least_overlap


def is_crowded(problem: KernelProblem) -> bool:
    return applies(problem, CROWDED)


def _steps(problem: KernelProblem, axes: list[Axis]) -> Any:
    return steps_for(problem, 2 * axes[-2].kernel.bit_length() + sum(a.kernel for a in axes[:-2]))


def scratch_size(problem: KernelProblem) -> int:
    """Count the bytes that a task takes."""
    axes = _axes(problem)
    size = _steps(problem, axes).size
    extents = _tile_shape(axes, size)
    columns = _ring_rows(axes[:-2], extents) * extents[-2] + 2 * span(axes[-2], extents[-2])
    return columns * extents[-1] * size


def plan(problem: KernelProblem) -> Any:
    axes = _axes(problem)
    if (steps := _steps(problem, axes)) is None:
        return None
    ahead = max(axes[-2].size * axes[-1].size, AHEAD) if axes[-3].kernel > 1 else AHEAD
    return tiled(problem, _kernel(steps), axes, _tile_shape(axes, steps.size), ahead)
