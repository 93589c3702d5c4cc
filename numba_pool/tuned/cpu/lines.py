"""Wide or uneven windows on the CPU: first merge a row's lines, and then merge along the row.

The lines are merged into one row of scratch with plain loads, a few at a time, in the order of
memory. Only that one row then needs gathers, which take each lane from a place of its own::

    lines     3  1  4  1  5  9  2
              6  5  3  5  8  9  7
    scratch   9  6  7  6 13 18  9
              '--'  '-----'  '--'
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.elementwise import where
from ..._engine.problem import KernelProblem
from ..axes import FRACTIONAL, STRIDED, WHOLE, Axis, most_taps
from ..rows import Kernel
from .simd import any_lane, lane_numbers, short_loop, vector_of
from .simd_memory import copy_within, held, load, on_stack, prefetch
from .simd_states import gather_state, load_state, put_state, state_of
from .steps import Steps, is_placed, steps_for
from .tiles import (
    DEPTH,
    HEIGHT,
    INNER,
    SHEETS,
    THREADS,
    UNIT,
    WIDTH,
    Covers,
    aligned,
    axes_of,
    joined,
    lines_each,
    list_columns,
    list_counts,
    list_lines,
    list_rows,
    locate,
    look_ahead,
    room_for_lines,
    tile_shape,
    tiled,
)

BATCH = 8  # lines that are read side by side
ROW = 2**12  # elements in a row of scratch, unless one window needs more
LONGEST_ROW = 2**18  # beyond which a call is left to a kernel that needs no scratch
LONG_INNER = 64  # elements stored together, from which they can be a row by themselves
WIDE = 16  # columns in a window, from which they should be
FEW_CHANNELS = 8  # below which `channels` would leave most of a vector empty


@functools.cache
def _kernel(steps: Steps, repeats: bool) -> Any:
    """If rows can be `repeats` of the one before, as going backward, such a one is copied."""
    _start, _, counting, _, begin, read, merge, merge_any_order, write = steps
    _lanes, _size = steps.lanes(), steps.size

    @njit
    def fold_lines_first(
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
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, inner = tile[SHEETS], tile[WIDTH], tile[INNER].size
        rows, lines, wanted = list_rows(tile, table), room_for_lines(tile), width.extent * inner
        leftmost, span, lefts, widths = list_columns(width, table, inner)
        counts, length = list_counts(width, table, inner, counting), span * inner
        many, few = state_of(_start, _start, _lanes), state_of(_start, _start, 8)
        # A lane whose window has run out reads the state of no values, past the end of the row.
        line, spare, step = (
            aligned(length + 2 * _lanes, _size),
            length + _lanes,
            width.dilation * inner,
        )
        firsts, taps = np.empty(wanted + 8, np.int32), np.empty(wanted + 8, np.int32)
        for at in range(wanted + 8):
            firsts[at], taps[at] = lefts[at] if widths[at] else spare, widths[at]
        put_state(line, spare, few)

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            base, last, done = sheet * sheets.pitch * inner, (-1, 0, 0), 0
            for row in rows:
                target = (sheet * sheets.out_pitch + row.target) * inner
                if repeats and last == (row.source, row.deep, row.high):
                    copy_within(output, target, done, wanted)
                    continue
                last, done = (row.source, row.deep, row.high), target
                count, corner = list_lines(lines, row, tile), (row.source + leftmost) * inner
                for batch in range(0, max(count, 1), BATCH):
                    for at in range(0, length, _lanes):
                        places = lane_numbers(many) + (corner + at)
                        state = begin(many, places)
                        for each in range(batch, min(batch + BATCH, count)):
                            short_loop()
                            down = lines[np.uint64(each)] * inner
                            first = base + corner + at + down
                            for part in range(0, _lanes, 16):
                                prefetch(input, first + part + ahead)
                            new = read(input, mask, first, True, places + down, many, numbers)
                            state = merge(state, new)
                        if batch:
                            state = merge(load_state(line, at, many), state)
                        put_state(line, at, state)

                for start in range(0, wanted, 8):
                    at = min(start, max(wanted - 8, 0))
                    picks, left = load(firsts, at, lane_numbers(8)), load(taps, at, lane_numbers(8))
                    folded = gather_state(line, picks, few)
                    while any_lane(left > 1):
                        picks, left = picks + step, left - 1
                        tap = gather_state(line, where(left < 1, spare, picks), few)
                        folded = merge_any_order(folded, tap)
                    area = vector_of(counting(row.area), 8)
                    area = area * load(counts, at, area)
                    write(output, second, target + at, target + wanted, folded, area, numbers)

    return fold_lines_first


def _axes(problem: KernelProblem) -> list[Axis]:
    axes = axes_of(problem)
    if not streams(problem):
        return (
            joined(axes, not is_placed(problem, in_order=False)) if lines_each(axes) == 1 else axes
        )
    # The pooled axes become those of the lines, and the channels a row of windows of one.
    sheets, _, _, height, gap, width, inner = joined(axes, across_sheets=False)
    return [sheets, height, gap, width, UNIT, inner, UNIT]


def streams(problem: KernelProblem) -> bool:
    """Tell whether channels are many and windows wide, so that one vector's walk would be long."""
    axes = axes_of(problem)
    flat = axes[DEPTH].size == axes[DEPTH].windows == axes[DEPTH + 1].size == 1
    wide = most_taps(axes[WIDTH]) >= WIDE and axes[WIDTH].kind in (STRIDED, WHOLE)
    return flat and wide and problem.inner >= LONG_INNER and not is_placed(problem)


def applies(problem: KernelProblem) -> bool:
    axes = axes_of(problem)
    width, tall = axes[WIDTH], most_taps(axes[HEIGHT]) > 1
    reach = max(min(width.kernel * width.dilation, width.size), width.windows // width.size)
    few = problem.inner < FEW_CHANNELS and tall and not is_placed(problem, in_order=False)
    few = few or not problem.interleaved
    return few and width.kind != FRACTIONAL and reach * problem.inner <= LONGEST_ROW


def plan(problem: KernelProblem) -> Kernel | None:
    axes = _axes(problem)
    deep, high, wide = map(most_taps, axes[DEPTH:INNER:2])
    depth = deep * high // BATCH + min(deep * high, BATCH) + wide
    if (steps := steps_for(problem, depth, in_order=wide == 1 or deep * high == 1)) is None:
        return None
    extents, ahead = tile_shape(problem, axes, ROW), look_ahead(axes)
    if streams(problem):  # memory stays in order only if a task has all channels, or most
        others = math.prod(-(-axes[at].windows // extents[at]) for at in range(WIDTH))
        share = -(-problem.inner * math.gcd(others, THREADS) // THREADS)
        extents[WIDTH], ahead = max(extents[WIDTH], min(share, ROW)), BATCH * problem.inner
    return tiled(problem, _kernel(steps, isinstance(problem.windows, Covers)), axes, extents, ahead)
