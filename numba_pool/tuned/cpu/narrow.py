"""Narrow windows on the CPU, with neighbouring windows of a row in the lanes of a vector.

One tap of all those windows is every `stride`-th element of a plain load, so a shuffle deals each
load out to `stride` taps. Nothing is copied, and a state stays in registers until it is done::

    row       a0 a1 b0 b1 c0 c1 d0 d1       tap 0    a0 b0 c0 d0
                                            tap 1    a1 b1 c1 d1

On real data each comparison of a maximum is a coin toss, and the reference kernel's branch is
mispredicted half the time. Vectors select instead.
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._core.problem import Problem
from ...elementwise import like, where
from ..axes import STRIDED, span
from ..rows import Kernel
from .simd import lane_numbers, short_loop, vector_of
from .simd_memory import held, load, load_phases, on_stack, prefetch
from .simd_states import select, state_of
from .steps import Steps, steps_for
from .tiles import (
    DEPTH,
    HEIGHT,
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    joined,
    lines_each,
    list_counts,
    list_rows,
    locate,
    look_ahead,
    tile_shape,
    tiled,
)

NARROW = 8  # columns in a window, or from one to the next, up to which shuffles pay
MOST_CHANNELS = 4  # that share a vector with those of other windows
MANY_WINDOWS = 16  # in a row, from which a few channels are worth a kernel for their number
MOST_LINES = 16  # that hardware can follow at once
ROW = 2**16  # elements


@functools.cache
def _kernel(steps: Steps, stride: int, inner: int) -> Any:
    _start, element, counting, masked, _, begin, lift, _, merge, _, write = steps
    _lanes, _phases, _channels = steps.lanes(2), tuple(range(stride)), tuple(range(inner))
    _each = _lanes // inner  # windows in a vector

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
        """Each window takes a lane for each of its `inner` channels."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, depth, height, width = tile[SHEETS], tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        rows, counts = list_rows(tile, table), list_counts(width, table, inner, counting)
        none, elements = state_of(_start, _start, _lanes), vector_of(element(0), _lanes)
        offsets = lane_numbers(none) // inner * stride  # of each lane's window, in columns
        slab_step, line_step = depth.dilation * depth.pitch, height.dilation * height.pitch
        taps, gap, size, wanted = width.kernel, width.dilation, width.size, width.extent
        leftmost, reach = width.first * stride - width.before, (_each - 1) * stride + taps * gap

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                base = (sheet * sheets.pitch + row.source) * inner
                target, area = (sheet * sheets.out_pitch + row.target) * inner, row.area
                for start in range(0, wanted, _each):
                    # The last vector steps back over finished results rather than hang over.
                    at = min(start, max(wanted - _each, 0))
                    left = leftmost + at * stride
                    at_border, columns = left < 0 or left + reach > size, offsets + left
                    state = begin(none, where(columns < 0, 0, columns) + row.source)
                    for slab in range(row.deep):
                        for line in range(row.high):
                            point = slab * slab_step + line * line_step + left
                            for group in range(0, taps, stride):
                                short_loop()
                                first = base + (point + group * gap) * inner
                                prefetch(input, first + ahead)
                                values = load_phases(input, first, elements, _phases, _channels)
                                hidden = values
                                if masked:
                                    hidden = load_phases(mask, first, elements, _phases, _channels)
                                for phase in range(stride):
                                    tap = (group + phase) * gap
                                    if group + phase < taps:
                                        place = offsets + (row.source + point + tap)
                                        new = lift(values[phase], hidden[phase], place, numbers)
                                        if at_border:
                                            short_loop()
                                            low, high = -left - tap, size - left - tap
                                            inside = offsets >= max(low, 0)
                                            inside = inside & (offsets < min(high, reach))
                                            new = select(inside, new, none)
                                        state = merge(state, new)
                    count = load(counts, at * inner, vector_of(counting(0), none))
                    stop = target + wanted * inner
                    count = count * like(area, count)
                    write(output, second, target + at * inner, stop, state, count, numbers)

    return fold_narrow_windows


def applies(problem: Problem) -> bool:
    axes = axes_of(problem)
    width, inner = axes[WIDTH], axes[INNER].size
    narrow = width.kind == STRIDED and max(width.kernel, width.stride) <= NARROW
    padded = width.before > 0 or span(width) > width.size
    plain = width.dilation == 1 or (width.stride == 1 and span(width, 1) < ROW and not padded)
    few = inner == 1 or (inner <= MOST_CHANNELS and width.windows >= MANY_WINDOWS)
    return narrow and plain and few and lines_each(axes) <= MOST_LINES


def plan(problem: Problem) -> Kernel | None:
    axes = joined(axes_of(problem), across_sheets=not problem.with_indices)
    steps = steps_for(problem, lines_each(axes) * axes[WIDTH].kernel)
    if steps is None:
        return None
    kernel = _kernel(steps, axes[WIDTH].stride, axes[INNER].size)
    return tiled(problem, kernel, axes, tile_shape(problem, axes, ROW), look_ahead(axes))
