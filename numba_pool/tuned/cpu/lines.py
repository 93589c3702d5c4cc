"""Wide or uneven windows on the CPU: first merge a row's lines, and then merge along the row.

The lines are merged into one row of scratch with plain loads, a few at a time, in the order of
memory. Only that one row then needs gathers, which take each lane from a place of its own::

    lines     3  1  4  1  5  9  2
              6  5  3  5  8  9  7
    scratch   9  6  7  6 13 18  9
              '--'  '-----'  '--'
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._core.problem import Problem
from ...elementwise import like, where
from ..axes import FRACTIONAL, STRIDED, WHOLE, Axis, most_taps
from ..rows import Kernel
from .simd import any_lane, inlined, lane_numbers, short_loop, vector_of
from .simd_memory import held, load, on_stack, prefetch
from .simd_states import gather_state, load_state, put_state, state_of
from .steps import Steps, is_placed, steps_for
from .tiles import (
    DEPTH,
    HEIGHT,
    INNER,
    SHEETS,
    UNIT,
    WIDTH,
    aligned,
    axes_of,
    joined,
    list_columns,
    list_counts,
    list_rows,
    locate,
    look_ahead,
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
def line_merger(steps: Steps) -> Any:
    """Give the first half of the kernel, which fills `line`. A point of the input has a place."""
    start, _, _, _, _, begin, _, read, merge, _, _ = steps
    lanes = steps.lanes(2)

    @inlined
    def merge_lines(
        line: Any, length: int, arrays: Any, origin: Any, lines: Any, numbers: Any
    ) -> None:
        (input, mask), (base, point, inner, ahead) = arrays, origin
        deep, slab_step, high, line_step = lines
        none, offsets = state_of(start, start, lanes), lane_numbers(lanes)
        for slab in range(max(deep, 1)):
            for batch in range(0, max(high, 1), BATCH):
                first, fresh = point + slab * slab_step, slab == batch == 0
                for at in range(0, length, lanes):
                    state = begin(none, offsets + (first + batch * line_step + at))
                    for each in range(batch, min(batch + BATCH, high) if deep else 0):
                        short_loop()
                        place = (first + each * line_step) * inner + at
                        prefetch(input, base + place + ahead)
                        new = read(input, mask, base + place, True, offsets + place, none, numbers)
                        state = merge(state, new)
                    put_state(
                        line, at, state if fresh else merge(load_state(line, at, none), state)
                    )

    return merge_lines


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, _, counting, _, _, _, _, _, _, merge_any_order, write = steps
    merge_lines, _size = line_merger(steps), steps.size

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
        sheets, depth, height, width = tile[SHEETS], tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        rows, inner = list_rows(tile, table), tile[INNER].size
        leftmost, span, lefts, widths = list_columns(width, table, inner)
        counts, wanted = list_counts(width, table, inner, counting), width.extent * inner
        slab_step, line_step = depth.dilation * depth.pitch, height.dilation * height.pitch
        none, numbered = state_of(_start, _start, 8), lane_numbers(8)
        # A lane whose window has run out reads the state of no values, past the end of the row.
        length, step = span * inner, width.dilation * inner
        line, spare = aligned(length + 128, _size), length + 64
        put_state(line, spare, none)

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                where_from = sheet * sheets.pitch * inner, row.source + leftmost, inner, ahead
                lines = row.deep, slab_step, row.high, line_step
                merge_lines(line, length, (input, mask), where_from, lines, numbers)
                target = (sheet * sheets.out_pitch + row.target) * inner
                for start in range(0, wanted, 8):
                    at = min(start, max(wanted - 8, 0))
                    places, left = load(lefts, at, numbered), load(widths, at, numbered)
                    state = gather_state(line, where(left < 1, spare, places), none)
                    while any_lane(left > 1):
                        places, left = places + step, left - 1
                        new = gather_state(line, where(left < 1, spare, places), none)
                        state = merge_any_order(state, new)
                    count = load(counts, at, vector_of(counting(0), 8))
                    count = count * like(row.area, count)
                    write(output, second, target + at, target + wanted, state, count, numbers)

    return fold_lines_first


def _inner_as_row(axes: list[Axis]) -> list[Axis]:
    """Make the pooled axes those of the lines, and the channels a row of windows of one."""
    sheets, _, _, height, gap, width, inner = joined(axes, across_sheets=False)
    return [sheets, height, gap, width, UNIT, inner, UNIT]


def streams(problem: Problem) -> bool:
    """Tell whether channels are many and windows wide, so that one vector's walk would be long."""
    axes = axes_of(problem)
    flat = axes[DEPTH].size == axes[DEPTH].windows == axes[DEPTH + 1].size == 1
    wide = most_taps(axes[WIDTH]) >= WIDE and axes[WIDTH].kind in (STRIDED, WHOLE)
    return flat and wide and problem.inner >= LONG_INNER and not is_placed(problem)


def applies(problem: Problem) -> bool:
    axes = axes_of(problem)
    width, tall = axes[WIDTH], most_taps(axes[HEIGHT]) > 1
    reach = max(min(width.kernel * width.dilation, width.size), width.windows // width.size)
    few = problem.inner < FEW_CHANNELS and tall and not is_placed(problem, in_order=False)
    few = few or not problem.interleaved
    return few and width.kind != FRACTIONAL and reach * problem.inner <= LONGEST_ROW


def plan(problem: Problem) -> Kernel | None:
    axes = _inner_as_row(axes_of(problem)) if streams(problem) else axes_of(problem)
    deep, high, wide = map(most_taps, axes[DEPTH:INNER:2])
    depth = deep * -(-high // BATCH) + min(high, BATCH) + wide
    if (steps := steps_for(problem, depth, in_order=wide == 1 or deep * high == 1)) is None:
        return None
    return tiled(problem, _kernel(steps), axes, tile_shape(problem, axes, ROW), look_ahead(axes))
