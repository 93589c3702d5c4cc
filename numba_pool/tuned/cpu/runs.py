"""Very wide windows on the CPU, where a vector runs along one window, not across its neighbours.

Neighbouring wide windows lie far apart, so a vector of them has to be gathered element by element.
But each row of such a window is a *run* of memory, which plain loads can read. The lanes then hold
parts of one result, and are merged when the window ends. A plane that is one window is one run,
however short its rows.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.problem import KernelProblem
from ..axes import FRACTIONAL, Axis, most_taps
from ..rows import Kernel
from .simd import lane_numbers, short_loop, vector_of
from .simd_memory import held, load, on_stack, prefetch
from .simd_states import load_state, select, state_of, store_state, swapped
from .steps import Steps, is_placed, steps_for
from .tiles import (
    AHEAD,
    SHEETS,
    WIDTH,
    aligned,
    axes_of,
    joined,
    lines_each,
    list_columns,
    list_counts,
    list_lines,
    list_rows,
    locate,
    room_for_lines,
    tile_shape,
    tiled,
)

WIDE = 10  # columns for each line of a window, from which runs pay
WIDEST = 64  # columns from which they pay however many the lines
LANES = 16  # at least
PIECE = 32  # vectors that are folded apart
ROW = 2**18  # elements under a task's row of windows


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, _, counting, _, begin, read, merge, merge_any_order, write = steps
    _lanes, _size = max(steps.lanes(2), LANES if len(_start) < 3 else 0), steps.size
    _bits = _lanes.bit_length() - 1

    @njit
    def fold_along_runs(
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
        sheets, width, lines = tile[SHEETS], tile[WIDTH], room_for_lines(tile)
        rows, counts = list_rows(tile, table), list_counts(width, table, 1, counting)
        (leftmost, _, lefts, widths), wanted = list_columns(width, table, 1), width.extent
        none, offsets = state_of(_start, _start, _lanes), lane_numbers(_lanes)
        totals = aligned(wanted + _lanes, _size)

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            base = sheet * sheets.pitch
            for row in rows:
                count, left = list_lines(lines, row, tile), row.source + leftmost
                for column in range(wanted):
                    corner, wide = left + lefts[np.uint64(column)], widths[np.uint64(column)]
                    state = begin(none, corner)
                    for line in range(count):
                        at = corner + lines[np.uint64(line)]
                        stop = at + wide
                        while at + _lanes <= stop:
                            # A sum of partial sums drifts less, so it can stay in float32.
                            part, end = none, min(at + PIECE * _lanes, stop - _lanes + 1)
                            while at < end:
                                short_loop()
                                prefetch(input, base + at + ahead)
                                new = read(
                                    input, mask, base + at, False, offsets + at, none, numbers
                                )
                                part, at = merge(part, new), at + _lanes
                            state = merge(state, part)
                        if at < stop:
                            new = read(input, mask, base + at, True, offsets + at, none, numbers)
                            state = merge(state, select(offsets < stop - at, new, none))
                    for bit in range(_bits):
                        state = merge_any_order(state, swapped(state, _bits - 1 - bit))
                    store_state(totals, column, column + 1, state)

                target = sheet * sheets.out_pitch + row.target
                for at in range(0, wanted, _lanes):
                    area, state = vector_of(counting(row.area), none), load_state(totals, at, none)
                    area = area * load(counts, at, area)
                    write(output, second, target + at, target + wanted, state, area, numbers)

    return fold_along_runs


def _axes(problem: KernelProblem) -> list[Axis]:
    return joined(axes_of(problem), across_sheets=not is_placed(problem, in_order=False))


def takes_planes(problem: KernelProblem) -> bool:
    return math.prod(problem.windows.out_shape) == 1 and applies(problem)


def applies(problem: KernelProblem) -> bool:
    """A window's rows must be long, or few: `lines` first merges them into one."""
    axes = _axes(problem)
    plain = axes[WIDTH].dilation == 1 and axes[WIDTH].kind != FRACTIONAL and not problem.interleaved
    return plain and most_taps(axes[WIDTH]) >= min(WIDE * lines_each(axes), WIDEST)


def plan(problem: KernelProblem) -> Kernel | None:
    axes = _axes(problem)
    vectors = most_taps(axes[WIDTH]) // LANES
    depth = min(vectors, PIECE) + lines_each(axes) * (vectors // PIECE + 2)
    if (steps := steps_for(problem, depth, in_order=False)) is None:
        return None
    return tiled(problem, _kernel(steps), axes, tile_shape(problem, axes, ROW), AHEAD)
