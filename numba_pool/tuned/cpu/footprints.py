"""A fold over a footprint on the CPU, with neighbouring elements of a row in a vector's lanes.

At stride 1, one picked tap of all those windows is a plain load, however many channels there are.
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._core.problem import Problem
from ..axes import picked_taps
from ..rows import Kernel
from .simd import lane_numbers, short_loop
from .simd_memory import held, on_stack
from .simd_states import select, state_of
from .steps import Steps, steps_for
from .tiles import (
    HEIGHT,
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    list_lines,
    list_rows,
    locate,
    room_for_lines,
    tile_shape,
    tiled,
)

ROW = 2**12  # elements


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, _, _, _, _, read, merge, _, write = steps
    _lanes = steps.lanes(2)

    @njit
    def fold_picked_taps(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        unused: int,
    ) -> None:
        """`table` says where each line's list ends in it, and then lists their picked columns."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, inner, high = (
            tile[SHEETS],
            tile[WIDTH],
            tile[INNER].size,
            tile[HEIGHT].kernel,
        )
        rows, lines, wanted = list_rows(tile, table), room_for_lines(tile), width.extent * inner
        none, offsets = state_of(_start, _start, _lanes), lane_numbers(_lanes)
        size, reach = width.size * inner, (width.kernel - 1) * inner + _lanes

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                count = list_lines(lines, row, tile)
                target = (sheet * sheets.out_pitch + row.target) * inner
                for at in range(0, wanted, _lanes):
                    left, state = (width.first - width.before) * inner + at, none
                    at_border = left < 0 or left + reach > size
                    for line in range(count):
                        first = (sheet * sheets.pitch + row.source + lines[line]) * inner
                        own = row.corner + line // row.high * high + line % row.high
                        part = none
                        for listed in range(table[own], table[own + 1]):
                            short_loop()
                            tap = left + table[np.uint64(listed)] * inner
                            new = read(input, mask, first + tap, at_border, offsets, none, numbers)
                            if at_border:
                                short_loop()
                                inside = offsets < min(max(size - tap, 0), _lanes)
                                new = select(
                                    inside & (offsets >= min(max(-tap, 0), _lanes)), new, none
                                )
                            part = merge(part, new)
                        state = merge(state, part)
                    write(output, vacant, target + at, target + wanted, state, state[-1], numbers)

    return fold_picked_taps


def applies(problem: Problem) -> bool:
    return problem.footprint is not None and problem.windows.stride == (1, 1, 1)


def plan(problem: Problem) -> Kernel:
    axes = axes_of(problem)
    lines = picked_taps(problem, axes).reshape(-1, axes[WIDTH].kernel)
    ends = np.cumsum([len(lines) + 1, *lines.sum(axis=1)])
    table = np.concatenate([ends, np.nonzero(lines)[1]], dtype=np.int64)
    steps: Any = steps_for(problem, sum(lines.shape))
    return tiled(problem, _kernel(steps), axes, tile_shape(problem, axes, ROW), table=table)
