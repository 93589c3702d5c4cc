"""Small averages on the CPU, forward and backward, with the very bits of the reference kernels.

A small call starts on the reference kernel, and moves here once it has been made many times. The
caller must not see its results change, so this adds in the same order and in the same type. All
that it saves is the working out of each window: an axis's windows are listed once.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from .._dtypes import HALVES
from .._problem import Problem
from .axes import STRIDED, bounds_table, describe, shapes
from .cpu_terms import list_taps
from .cpu_threads import runner
from .cpu_tiles import largest, list_lines, list_windows, plan_one_tile, unpack
from .simd import read, short_loop


@functools.cache
def _kernel(backward: bool, interleaved: bool, width: int) -> Any:
    @njit
    def add_in_order(
        task: int,
        source: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        divisor: float,
    ) -> None:
        """Divide by `divisor` or, if that is 0, by each window's taps. A `width` of 0 is listed."""
        axes, tile = unpack(layout, task)
        (shape, pooled), inner, like = shapes(axes), tile.inner if interleaved else 1, np.empty(0)
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lefts, widths = list_windows(axes, 2, tile, table)
        slab_taps = list_taps(axes[0], table, 0, pooled[0], 1, like)
        row_taps = list_taps(axes[1], table, 0, pooled[1], 1, like)
        column_taps = list_taps(axes[2], table, 0, pooled[2], 1, like)
        lines, step = np.empty(largest(depths) * largest(heights), np.int32), axes[2].dilation
        points = shape[0] * shape[1] * shape[2]
        if backward:
            target[:] = 0

        for slab in range(pooled[0]):
            for row in range(pooled[1]):
                slabs = fronts[slab], depths[slab], axes[0].dilation
                count = list_lines(lines, slabs, (tops[row], heights[row], axes[1].dilation), shape)
                area = slab_taps[slab] * row_taps[row]
                for plane in range(tile.stop_sheet * inner):
                    sheet, channel = plane // inner, plane % inner
                    first = ((sheet * pooled[0] + slab) * pooled[1] + row) * pooled[2]
                    for column in range(pooled[2]):
                        place = np.uint64((first + column) * inner + channel)
                        left = sheet * points + lefts[np.uint64(column)]
                        taps = divisor if divisor else area * column_taps[np.uint64(column)]
                        value = np.float64(source[place]) / taps if backward else 0.0
                        for line in range(count):
                            short_loop()
                            at = (left + lines[np.uint64(line)]) * inner + channel
                            for _ in range(width if width else widths[np.uint64(column)]):
                                if not width:
                                    short_loop()
                                if backward:
                                    target[np.uint64(at)] += value
                                else:
                                    value += np.float64(read(source, at))
                                at += step * inner
                        if not backward:
                            target[place] = value / taps

    return add_in_order


def plan_average(problem: Problem) -> Callable[..., Any] | None:
    if problem.dtypes[0] in HALVES:
        return None
    count_padding, divisor = problem.averaging
    axes = describe(problem.windows, count_padding, flatten=False)
    layout = plan_one_tile(problem, axes, problem.windows.out_shape)
    last = axes[2]
    pairs = last.kind == STRIDED and last.kernel == 2 and last.before == 0
    pairs &= (last.windows - 1) * last.stride + last.dilation < last.size
    kernel = _kernel(problem.operation == "average_backward", problem.interleaved, 2 * pairs)
    return runner(problem, kernel, 1, bounds_table(problem.windows), layout, divisor)
