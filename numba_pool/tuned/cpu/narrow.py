"""Narrow windows on the CPU, with neighbouring windows of a row in the lanes of a vector.

One tap of all those windows is every `stride`-th element of a plain load, so a shuffle deals each
load out to `stride` taps. Nothing is copied, and a state stays in registers until it is done::

    row       a0 a1 b0 b1 c0 c1 d0 d1       tap 0    a0 b0 c0 d0
                                            tap 1    a1 b1 c1 d1

On real data each comparison of a maximum is a coin toss, and the reference kernel's branch is
mispredicted half the time. Vectors select instead.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.elementwise import where
from ..._engine.problem import KernelProblem
from ..axes import STRIDED, Axis
from ..rows import Kernel
from .simd import inlined, lane_numbers, short_loop, vector_of
from .simd_memory import held, load, on_stack, prefetch
from .simd_states import dealt, select, state_of
from .steps import LEAST_SIZE, Steps, is_placed, steps_for
from .tiles import (
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    joined,
    lines_each,
    list_counts,
    list_lines,
    list_rows,
    locate,
    look_ahead,
    room_for_lines,
    tile_shape,
    tiled,
)

NARROW = 8  # columns in a window, or from one to the next, up to which shuffles pay
MOST_CHANNELS = 4  # that share a vector with those of other windows
MANY_WINDOWS = 16  # in a row, from which a few channels are worth a kernel for their number
MOST_LINES = 16  # that hardware can follow at once
ROW = 2**16  # elements


@functools.cache
def vector_folder(
    steps: Steps, lanes: int, taps: int, stride: int, inner: int, in_order: bool
) -> Any:
    """Give the fold of a vector of windows. Each takes a lane for each of its `inner` channels.

    Unless taps must be taken `in_order`, lines are merged first, so that one shuffle serves all.
    """
    start, _, _, _, begin, read, merge, _, _ = steps
    phases, channels, loaded = tuple(range(stride)), tuple(range(inner)), lanes * stride

    @inlined
    def fold_vector(arrays: Any, lines: Any, where_from: Any, numbers: Any, at_border: bool) -> Any:
        """The first window starts in column `left`. Only `at_border` may a load leave the row."""
        (input, mask), (offsets, count), (base, point, left, size, ahead) = (
            arrays,
            lines,
            where_from,
        )
        none, nones = state_of(start, start, lanes), state_of(start, start, loaded)
        columns, points = lane_numbers(none) // inner * stride, lane_numbers(nones) // inner
        state = begin(none, where(columns < -left, 0, columns + left) + point)
        for turn in range(count if in_order else 1):
            for group in range(0, taps, stride):
                merged = nones
                for line in range(turn, turn + 1 if in_order else count):
                    first = point + offsets[np.uint64(line)] + left + group
                    at = base + first * inner
                    for part in range(0, loaded if group == 0 else 0, 16):
                        prefetch(input, at + part + ahead)
                    new = read(input, mask, at, at_border, points + first, nones, numbers)
                    if in_order:
                        merged = new
                    else:
                        short_loop()
                        merged = merge(merged, new)
                hands = dealt(merged, phases, channels)
                for phase in range(min(stride, taps - group)):
                    new, column = hands[phase], left + group + phase
                    if at_border:
                        inside = (columns >= max(-column, 0)) & (
                            columns < min(size - column, 2**30)
                        )
                        new = select(inside, new, none)
                    state = merge(state, new)
            short_loop()
        return state

    return fold_vector


@functools.cache
def _kernel(steps: Steps, taps: int, stride: int, inner: int, in_order: bool) -> Any:
    counting, write, _lanes = (
        steps.counting,
        steps.write,
        steps.lanes(2 if stride * len(steps.start) <= 4 else 1),
    )
    fold_vector, _each = (
        vector_folder(steps, _lanes, taps, stride, inner, in_order),
        _lanes // inner,
    )
    _reach = (taps - 1) // stride * stride - (-_lanes * stride // inner)  # columns that are loaded

    @njit
    def fold_narrow_windows(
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
        sheets, width, offsets = tile[SHEETS], tile[WIDTH], room_for_lines(tile)
        rows, counts = list_rows(tile, table), list_counts(width, table, inner, counting)
        leftmost, size, wanted = width.first * stride - width.before, width.size, width.extent

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            base = sheet * sheets.pitch * inner
            for row in rows:
                lines, area = (offsets, list_lines(offsets, row, tile)), counting(row.area)
                point, target = row.source, (sheet * sheets.out_pitch + row.target) * inner
                for start in range(0, wanted, _each):
                    # The last vector steps back over finished results rather than hang over.
                    at = min(start, max(wanted - _each, 0))
                    left = leftmost + at * stride
                    where_from = base, point, left, size, ahead
                    if left < 0 or left + _reach > size:
                        state = fold_vector((input, mask), lines, where_from, numbers, True)
                    else:
                        state = fold_vector((input, mask), lines, where_from, numbers, False)
                    count = load(counts, at * inner, vector_of(area, _lanes)) * area
                    stop = target + wanted * inner
                    write(output, second, target + at * inner, stop, state, count, numbers)

    return fold_narrow_windows


def _axes(problem: KernelProblem) -> list[Axis]:
    return joined(axes_of(problem), across_sheets=not problem.with_indices)


def applies(problem: KernelProblem) -> bool:
    axes = _axes(problem)
    width, inner = axes[WIDTH], axes[INNER].size
    narrow = width.kind == STRIDED and max(width.kernel, width.stride) <= NARROW
    few = inner == 1 or (inner <= MOST_CHANNELS and width.windows >= MANY_WINDOWS)
    large = math.prod(axis.size for axis in axes) >= LEAST_SIZE
    return large and narrow and width.dilation == 1 and few and lines_each(axes) <= MOST_LINES


def plan(problem: KernelProblem) -> Kernel | None:
    axes = _axes(problem)
    steps = steps_for(problem, lines_each(axes) + axes[WIDTH].kernel)
    if steps is None:
        return None
    width, in_order = axes[WIDTH], is_placed(problem, in_order=False)
    kernel = _kernel(steps, width.kernel, width.stride, problem.inner, in_order)
    return tiled(problem, kernel, axes, tile_shape(problem, axes, ROW), look_ahead(axes))
