"""Overlapping windows on the CPU that are too long for a tile, one whole axis after another.

`sliding` would need scratch for a window's worth of rows in every thread. Here two arrays of states
serve all threads, whatever the window. Each axis is cut into segments as long as a window, so that
a window is a suffix of one and a prefix of the next. One sweep backward finds the suffixes, and
one forward adds the prefixes. Padding is never visited.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from ..._engine.arrays.dtypes import BITS
from ..._engine.arrays.views import View, packed
from ..._engine.problem import KernelProblem
from ..axes import Axis, span
from ..rows import Kernel
from . import sliding
from .simd import vector_of
from .simd_memory import held, load, on_stack
from .simd_states import load_state, put_state, state_of
from .steps import Steps, finishing, is_placed
from .threads import runner
from .tiles import (
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    list_counts,
    list_rows,
    locate,
    task_size,
    tile_shape,
    tiled,
)

MOST_SCRATCH = 2**22  # bytes for each thread, up to which windows fit a tile
ROW = 2**12  # results
SPARE = 128  # states past the end of an array, for a vector to hang over onto


@functools.cache
def _sweeping_kernel(steps: Steps, lanes: int) -> Any:
    _start, merge = steps.start, steps.merge

    @njit
    def sweep_segments(
        task: int, source: np.ndarray, target: np.ndarray, sizes: np.ndarray
    ) -> None:
        """The states are `inner` apart along the axis. A task takes a run of vectors of them."""
        size, windows, taps, stride, before, inner, vectors, each, last = sizes
        none = state_of(_start, _start, lanes)
        for vector in range(task * each, min(task * each + each, last)):
            sheet, along = divmod(vector, vectors)
            # The last vector of a row steps back, so it is done with the one before it.
            stop = inner if along == vectors - 1 else along * lanes + lanes
            for start in range(along * lanes, stop, lanes):
                at = min(start, inner - lanes)
                read, written = sheet * size * inner + at, sheet * windows * inner + at
                state, cut, place = none, windows * stride + taps, size
                for window in range(windows - 1, -1, -1):
                    if window * stride < cut:
                        cut = window * stride // taps * taps
                        state, place = none, min(cut + taps - before, size)
                    while place > max(window * stride - before, 0):
                        place -= 1
                        state = merge(load_state(source, read + place * inner, none), state)
                    put_state(target, written + window * inner, state)
                cut = 0
                for window in range(windows):
                    if window * stride >= cut:
                        cut = window * stride // taps * taps + taps
                        state, place = none, max(cut - before, 0)
                    while place < min(window * stride - before + taps, size):
                        state = merge(state, load_state(source, read + place * inner, none))
                        place += 1
                    suffix = load_state(target, written + window * inner, none)
                    put_state(target, written + window * inner, merge(suffix, state))

    return sweep_segments


@functools.cache
def _finishing_kernel(steps: Steps) -> Any:
    _start, counting, write, _lanes = steps.start, steps.counting, steps.write, steps.lanes(2)

    @njit
    def finish_states(
        task: int,
        states: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        unused: int,
    ) -> None:
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, inner = tile[SHEETS], tile[WIDTH], tile[INNER].size
        rows, counts = list_rows(tile, table), list_counts(width, table, inner, counting)
        none, wanted = state_of(_start, _start, _lanes), width.extent * inner
        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                first = (sheet * sheets.out_pitch + row.target) * inner
                for at in range(0, wanted, _lanes):
                    state, area = load_state(states, first + at, none), counting(row.area)
                    count = load(counts, at, vector_of(area, none)) * area
                    write(output, vacant, first + at, first + wanted, state, count, numbers)

    return finish_states


def _plan_sweep(
    problem: KernelProblem, steps: Steps, sheets: int, axis: Axis, inner: int
) -> Kernel:
    lanes = steps.lanes(4) if inner >= steps.lanes(4) else 1
    vectors, length = inner // lanes, max(axis.size, axis.windows)
    each = -(-task_size(sheets * length * inner) // (length * lanes))
    geometry = axis.size, axis.windows, axis.kernel, axis.stride, axis.before
    sizes = np.array([*geometry, inner, vectors, each, sheets * vectors], np.int64)
    return runner(problem, _sweeping_kernel(steps, lanes), -(-sheets * vectors // each), sizes)


def _along_rows(problem: KernelProblem, slides: bool) -> KernelProblem:
    """Describe the first stage, which lifts the elements, and folds along rows if it `slides`."""
    windows, fields = problem.windows, dict[str, Any]()
    ones, zeros = (1, 1, 1), (0, 0, 0)
    spare = {"out_shape": windows.shape, "kernel": ones, "stride": ones, "before": zeros}
    for name, kept in spare.items():
        fields[name] = *kept[:2], (getattr(windows, name) if slides else kept)[2]
    arrays = {name: dtype for name, dtype in problem.arrays.items() if name in ("input", "mask")}
    arrays["output"] = BITS[1]
    return replace(problem, arrays=arrays, windows=replace(windows, **fields), part_of=problem)


def applies(problem: KernelProblem) -> bool:
    plain = sliding.applies(problem) and hasattr(problem.windows, "stride") and not problem.part_of
    plain = plain and problem.windows.dilation == (1, 1, 1) and not is_placed(problem)
    return plain and sliding.scratch_size(problem) > MOST_SCRATCH


def plan(problem: KernelProblem) -> Kernel:
    # Sweeps keep taps in order, so states need no places.
    problem = replace(problem, reduction=replace(problem.reduction, ordered=False))
    axes, slides = (
        axes_of(problem),
        sliding.scratch_size(_along_rows(problem, True)) <= MOST_SCRATCH,
    )
    first = _along_rows(problem, slides)
    lift, steps = sliding.plan(first), finishing(first)
    lengths = [axis.size for axis in axes]
    lengths[WIDTH] = axes[WIDTH].windows if slides else lengths[WIDTH]
    sweeps, most = [], math.prod(lengths)
    for place in range(WIDTH - slides, SHEETS, -1):
        if span(axis := axes[place], 1) > 1 or axis.windows != axis.size:
            outer, inner = math.prod(lengths[:place]), math.prod(lengths[place + 1 :])
            sweeps.append(_plan_sweep(problem, steps, outer, axis, inner))
            lengths[place] = axis.windows
            most = max(most, math.prod(lengths))
    finish = tiled(problem, _finishing_kernel(steps), axes, tile_shape(problem, axes, ROW))
    room, count = packed(((most + SPARE) * steps.size,), BITS[1]), len(first.arrays) - 1

    def run(*views: View) -> None:
        states, others = views[0].place.scratch(room), views[0].place.scratch(room)
        lift(*views[:count], states)
        for sweep in sweeps:
            sweep(states, others)
            states, others = others, states
        finish(states, *views[1:])

    return run
