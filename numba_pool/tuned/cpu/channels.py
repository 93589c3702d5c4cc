"""Channels-last data on the CPU, with one channel in each lane of a vector.

All channels share their windows. Where they lie side by side, every tap is a plain load, whatever
the windows are, and a state stays in registers until it is done.

If channels do not fill the last vector, it steps back and does some of them again. Two tasks may
then write the same results, with the same bits.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from ..._engine.problem import KernelProblem
from ..axes import FRACTIONAL, Axis, most_taps
from ..rows import Kernel
from .simd import inlined, short_loop, vector_of
from .simd_memory import held, on_stack
from .simd_states import state_of
from .steps import Steps, steps_for
from .tiles import (
    AHEAD,
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    fetch,
    lines_each,
    list_columns,
    list_counts,
    list_lines,
    list_rows,
    locate,
    overlap,
    room_for_lines,
    tile_shape,
    tiled,
)

CACHED = 2**20  # elements read and written, up to which prefetching only costs time
ROW = 2**18  # elements


@functools.cache
def sheet_folder(steps: Steps, lanes: int, hangs_over: bool) -> Any:
    """Give the loops over a tile's points in one sheet.

    A vector that `hangs_over` has more lanes than there are channels. It reaches into the next
    point, which is written afterwards.
    """
    start, _, counting, _, begin, read, merge, _, write = steps

    @inlined
    def fold_sheet(
        arrays: Any, bases: Any, tile: Any, lists: Any, numbers: Any, later: Any
    ) -> None:
        """`later` is an input and an output to prefetch, how far on in each, and at what pace.

        In the input, -1 stands for the line after each row's last.
        """
        (input, mask, output, second), (rows, lines, columns, counts) = arrays, lists
        (leftmost, _, lefts, widths), (next_input, next_output, fetched, ahead, pace) = (
            columns,
            later,
        )
        wanted, gap, inner = tile[WIDTH].extent, tile[WIDTH].dilation, tile[INNER].size
        first, last = tile[INNER].first, max(inner - lanes, 0)
        none, end = state_of(start, start, lanes), first + tile[INNER].extent
        follows_rows, base = fetched < 0, bases[0]
        for row in rows:
            target, count = bases[1] + row.target * inner, list_lines(lines, row, tile)
            stop, left, area = target + wanted * inner, row.source + leftmost, counting(row.area)
            if follows_rows and count:
                fetched = base + (left + lines[np.uint64(count - 1)] + tile[WIDTH].size) * inner
            for column in range(wanted):
                corner, wide = left + lefts[np.uint64(column)], widths[np.uint64(column)]
                taps, channel = vector_of(counts[np.uint64(column)] * area, lanes), first
                while channel < end:
                    at, state = min(channel, last), begin(none, corner)
                    for line in range(count if wide else 0):
                        # Each line is folded apart, so that several can be under way at once.
                        point = corner + lines[np.uint64(line)]
                        place = base + point * inner + at
                        part = read(input, mask, place, hangs_over, point, none, numbers)
                        for _ in range(wide - 1):
                            short_loop()
                            point, place = point + gap, place + gap * inner
                            new = read(input, mask, place, hangs_over, point, none, numbers)
                            part = merge(part, new)
                        state = merge(state, part)
                    end_of_it = stop if hangs_over else target + at + lanes
                    write(output, second, target + at, end_of_it, state, taps, numbers)
                    if pace:
                        fetched = fetch(next_input, fetched, pace)
                        fetch(next_output, ahead + target + at, lanes)
                    channel += lanes
                target += inner

    return fold_sheet


@functools.cache
def _kernel(steps: Steps, lanes: int, hangs_over: bool) -> Any:
    fold_sheet, counting = sheet_folder(steps, lanes, hangs_over), steps.counting

    @njit
    def fold_across_channels(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        second: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        pace: int,
    ) -> None:
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, inner = tile[SHEETS], tile[WIDTH], tile[INNER].size
        columns, counts = list_columns(width, table, 1), list_counts(width, table, 1, counting)
        rows = list_rows(tile, table)
        arrays, lists = (input, mask, output, second), (rows, room_for_lines(tile), columns, counts)
        for sheet in range(sheets.first, sheets.first + sheets.extent):
            bases = sheet * sheets.pitch * inner, sheet * sheets.out_pitch * inner
            fold_sheet(arrays, bases, tile, lists, numbers, (input, output, -1, AHEAD, pace))

    return fold_across_channels


def pace_of(problem: KernelProblem, lanes: int) -> int:
    """Count the elements to prefetch for each vector of results.

    Hardware follows only a few rows at once, so kernels ask for what comes next from end to end.
    """
    sources, results = math.prod(problem.windows.shape), math.prod(problem.windows.out_shape)
    return 0 if problem.planes * (sources + results) <= CACHED else -(-sources * lanes // results)


def depth_of(axes: Sequence[Axis]) -> int:
    return lines_each(axes) + most_taps(axes[WIDTH])


def applies(problem: KernelProblem) -> bool:
    return problem.interleaved and axes_of(problem)[WIDTH].kind != FRACTIONAL


def plan(problem: KernelProblem) -> Kernel | None:
    axes = axes_of(problem)
    if (steps := steps_for(problem, depth_of(axes))) is None:
        return None
    hangs_over = problem.inner < steps.lanes(4)
    lanes = steps.lanes(1 if hangs_over else 4)
    extents = tile_shape(problem, axes, ROW, 0 if hangs_over else lanes)
    # Prefetching would be a waste if windows skip most elements, and a flood if they are large.
    pace = pace_of(problem, lanes)
    steady = overlap(axes) >= 0.5 and pace <= 8 * lanes and extents[INNER] >= problem.inner
    return tiled(problem, _kernel(steps, lanes, hangs_over), axes, extents, pace * steady)
