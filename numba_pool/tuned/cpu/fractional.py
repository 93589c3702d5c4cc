"""Fractional windows on the CPU: fold at every column, and then pick out those that are wanted.

Each plane has windows of its own, at uneven steps. Folding where no window starts wastes a little
arithmetic, but takes only plain loads, and leaves one gather for each result.
"""

import functools
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ...intervals import fractional_start
from ..axes import FRACTIONAL
from ..rows import Kernel
from .narrow import vector_folder
from .simd import lane_numbers, short_loop, vector_of
from .simd_memory import held, load, on_stack
from .simd_states import gather_state, load_state, put_state, state_of
from .steps import Steps, steps_for
from .tiles import (
    DEPTH,
    HEIGHT,
    SHEETS,
    WIDTH,
    aligned,
    axes_of,
    list_lines,
    list_rows,
    locate,
    look_ahead,
    room_for_lines,
    tile_shape,
    tiled,
)

NARROW = 4  # columns in a window, beyond which it pays to merge its lines first
ROW = 2**12  # elements


@register_jitable
def _list_starts(starts: np.ndarray, axis: Any, sample: Any) -> None:
    for slot in range(axis.extent):
        short_loop()
        index = axis.first + slot
        starts[slot] = fractional_start(index, sample, axis.size, axis.windows, axis.kernel)


@functools.cache
def _kernel(steps: Steps, taps: int) -> Any:
    """A window's lines are merged, `taps` columns at once. That is all of them, or else one."""
    _start, _, counting, _, _, _, _, merge_any_order, write = steps
    _lanes, _size = steps.lanes(2), steps.size
    fold_vector = vector_folder(steps, _lanes, taps, 1, 1, True)

    @njit
    def fold_then_pick(
        task: int,
        input: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        ahead: int,
    ) -> None:
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, depth, height, width = tile[SHEETS], tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        fronts, tops = np.empty(depth.extent, np.int64), np.empty(height.extent, np.int64)
        wanted, rest, size = width.extent, width.kernel - taps, width.size
        lefts, picks = np.empty(wanted, np.int64), np.empty(wanted + 8, np.int32)
        many, few = state_of(_start, _start, _lanes), state_of(_start, _start, 8)
        offsets, rank = room_for_lines(tile), len(samples) // sheets.size
        lines, count = (
            (offsets, list_lines(offsets, list_rows(tile, table)[0], tile)),
            vector_of(counting(1), 8),
        )
        line = aligned(
            (wanted + 2) * (size // width.windows + 1) + size // 2**20 + rest + 128, _size
        )

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            own, base = sheet * rank, sheet * sheets.pitch  # in the order (W,), (W, H) or (T, H, W)
            _list_starts(fronts, depth, samples[own])
            _list_starts(tops, height, samples[own + min(rank - 1, 1)])
            _list_starts(lefts, width, samples[own + (2 if rank == 3 else 0)])
            left, places = lefts[0], lefts[wanted - 1] - lefts[0] + 1
            for column in range(wanted + 8):
                picks[column] = lefts[column] - left if column < wanted else 0
            for slab in range(depth.extent):
                for row in range(height.extent):
                    point = fronts[slab] * depth.pitch + tops[row] * height.pitch
                    safe = base + point + offsets[-1] + left + places + width.kernel + _lanes
                    for at in range(0, places + rest, _lanes):
                        where_from = base, point, left + at, size, ahead
                        if safe > len(input):
                            state = fold_vector((input, samples), lines, where_from, numbers, True)
                        else:
                            state = fold_vector((input, samples), lines, where_from, numbers, False)
                        put_state(line, at, state)
                    for at in range(0, places if rest else 0, _lanes):
                        state = load_state(line, at, many)
                        for tap in range(at + 1, at + 1 + rest):
                            short_loop()
                            state = merge_any_order(state, load_state(line, tap, many))
                        put_state(line, at, state)

                    target = sheet * sheets.out_pitch + (depth.first + slab) * depth.out_pitch
                    target += (height.first + row) * height.out_pitch + width.first
                    for start in range(0, wanted, 8):
                        at = min(start, max(wanted - 8, 0))
                        picked = gather_state(line, load(picks, at, lane_numbers(8)), few)
                        write(output, indices, target + at, target + wanted, picked, count, numbers)

    return fold_then_pick


def applies(problem: KernelProblem) -> bool:
    """Channels-last data is first copied to planes, since each channel has windows of its own."""
    return axes_of(problem)[WIDTH].kind == FRACTIONAL and not problem.interleaved


def plan(problem: KernelProblem) -> Kernel | None:
    axes = axes_of(problem)
    narrow = axes[WIDTH].kernel <= NARROW
    if (steps := steps_for(problem, 1, in_order=narrow)) is None:
        return None
    return tiled(
        problem,
        _kernel(steps, axes[WIDTH].kernel if narrow else 1),
        axes,
        tile_shape(problem, axes, ROW),
        look_ahead(axes),
    )
