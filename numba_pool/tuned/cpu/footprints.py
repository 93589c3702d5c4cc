"""A fold over a footprint on the CPU, at a cost that follows its rim and not its area.

Each line of a footprint is a few *runs* of picked taps, and most lines have runs of like lengths::

    . x x x .       one run of 3
    x x x x x       one of 5
    . x x x .       one of 3

A task lifts its tile's input, padding and all, into flat scratch. There it folds a run at every
place, and lengthens those runs tap by tap. On reaching a length that the footprint has, it merges
such runs into every result, each from a fixed distance.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.problem import KernelProblem
from ..axes import Axis, picked_taps
from ..rows import Kernel
from .simd import lane_numbers, short_loop, vector_of
from .simd_memory import held, on_stack
from .simd_states import load_state, put_state, state_of
from .steps import Steps, steps_for
from .tiles import DEPTH, HEIGHT, INNER, UNIT, WIDTH, aligned, axes_of, locate, tiled

SCRATCH = 2**17  # bytes in each of a task's three arrays, unless the footprint needs more
LONG_INNER = 128  # elements stored together, from which they are a row by themselves


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, _, counting, _, _, read, merge, _, write = steps
    _lanes, _size = steps.lanes(), steps.size

    @njit
    def fold_runs_of_taps(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        reach: int,
    ) -> None:
        """For each length, `table` has that, how many runs are so long, and where each starts.

        Those places are in the scratch of a whole tile, and none is beyond `reach`.
        """
        tile, numbers, outer = locate(task, on_stack(layout)), held(record), len(layout) - 2
        width, inner, none = tile[outer], tile[outer + 1].size, state_of(_start, _start, _lanes)
        pitch, rows, results = (layout[outer].extent + width.kernel - 1) * inner, 1, 1
        for each in range(outer):
            rows *= layout[each].extent + tile[each].kernel - 1
            results *= tile[each].extent
        size, left = rows * pitch, (width.first - width.before) * inner
        room = size + width.kernel * inner + 2 * _lanes
        taps, runs, totals = aligned(room, _size), aligned(room, _size), aligned(room, _size)
        for at in range(0, room - _lanes, _lanes):
            put_state(taps, at, none)

        end = min(pitch, width.size * inner - left)
        for row in range(rows):
            rest, point, inside = row, 0, True
            for each in range(outer - 1, -1, -1):
                axis = tile[each]
                rest, slot = divmod(rest, layout[each].extent + axis.kernel - 1)
                index = axis.first - axis.before + slot
                point, inside = point + index * axis.pitch, inside and 0 <= index < axis.size
            if inside:
                first, places = point * inner + left, lane_numbers(none)
                for at in range(max(-left, 0), end, _lanes):
                    state = read(input, mask, first + at, True, places, none, numbers)
                    put_state(taps, row * pitch + at, state)
                put_state(taps, row * pitch + end, none)  # over what the last vector hung onto

        entry = length = 0
        while entry < len(table):
            for at in range(0, size, _lanes):
                state = load_state(runs, at, none) if length else none
                for tap in range(length, table[entry]):
                    short_loop()
                    state = merge(state, load_state(taps, at + tap * inner, none))
                put_state(runs, at, state)
            starts = table[entry + 2 : entry + 2 + table[entry + 1]]
            for at in range(0, size - reach, _lanes):
                state = load_state(totals, at, none) if length else none
                for start in starts:
                    short_loop()
                    state = merge(state, load_state(runs, at + start, none))
                put_state(totals, at, state)
            entry, length = entry + 2 + len(starts), table[entry]

        count = vector_of(counting(1), none)  # a state has its own, if that is needed
        for row in range(results):
            rest, first, step, target = row, 0, pitch, width.first
            for each in range(outer - 1, -1, -1):
                axis = tile[each]
                rest, slot = divmod(rest, axis.extent)
                first, target = first + slot * step, target + (axis.first + slot) * axis.out_pitch
                step *= layout[each].extent + axis.kernel - 1
            stop = (target + width.extent) * inner
            for at in range(0, width.extent * inner, _lanes):
                state = load_state(totals, first + at, none)
                write(output, vacant, target * inner + at, stop, state, count, numbers)

    return fold_runs_of_taps


def _tile_shape(axes: list[Axis], states: int) -> list[int]:
    """Halve a tile until its scratch holds so many `states`, where the margins would grow least."""
    extents = [axis.windows for axis in axes]
    while math.prod(n + axis.kernel - 1 for n, axis in zip(extents, axes, strict=True)) > states:
        slack = [(n - 1) / max(a.kernel - 1, 0.01) for n, a in zip(extents, axes, strict=True)]
        slack[-2] = min(slack[-2], extents[-2] * extents[-1] / 64)  # a row should fill vectors
        if (most := max(slack[:-1])) < 3:
            break
        extents[slack.index(most)] = -(-extents[slack.index(most)] // 2)
    return extents


def _list_runs(picked: np.ndarray, steps: list[int]) -> np.ndarray:
    """Make the kernel's table, given how far apart a footprint's taps are along each axis."""
    changes = np.diff(picked.astype(np.int8), prepend=0, append=0)
    starts = np.argwhere(changes > 0)
    lengths, places = np.argwhere(changes < 0)[:, -1] - starts[:, -1], starts @ steps
    groups = [(length, places[lengths == length]) for length in np.unique(lengths)]
    return np.concatenate(
        [[length, len(alike), *alike] for length, alike in groups], dtype=np.int64
    )


def applies(problem: KernelProblem) -> bool:
    return problem.footprint is not None and problem.windows.stride == (1, 1, 1)


def plan(problem: KernelProblem) -> Kernel | None:
    axes, pooled = axes_of(problem), [DEPTH, HEIGHT, WIDTH]
    if not (picked := picked_taps(problem, axes)).any():  # all that it picks is padding
        return None
    if axes[INNER].size >= LONG_INNER:
        axes, pooled, picked = [*axes, UNIT], [*pooled, INNER], picked[..., None]
    lines = picked.reshape(-1, picked.shape[-1])
    runs = int(np.diff(lines, prepend=False, append=False).sum()) // 2
    steps: Any = steps_for(problem, lines.shape[1] + runs)
    extents = _tile_shape(axes, SCRATCH // steps.size)
    box = [extent + axis.kernel - 1 for extent, axis in zip(extents, axes, strict=True)]
    apart = [math.prod(box[place + 1 :]) for place in pooled]
    reach = int(np.dot(np.subtract(picked.shape, 1), apart))
    return tiled(problem, _kernel(steps), axes, extents, reach, _list_runs(picked, apart))
