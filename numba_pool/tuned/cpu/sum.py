"""Averages and Lp norms on the CPU, forward and backward.

A sum can be taken one axis at a time. For each row of the result, `rows_then_columns` adds the
rows that it draws on into one row of scratch, with plain vector loads, and then adds along that.

The backward pass is the same sum the other way round: an element's sources are the windows that
cover it, each weighed by one over its taps. So nothing is scattered, and nothing zeroed first.

Averages of many channels or of small planes go to `channels`, windows that overlap a great deal
to `doubling_sum`, and very wide ones to `runs` or, if channels are interleaved, to `streams`.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._core.operator import Family, Problem
from ...intervals import Triple
from ..axes import STRIDED, WHOLE, Axes, Axis, bounds_table, describe, shapes
from ..rows import Kernel
from . import doubling, doubling_sum, runs
from .simd import (
    copy_within,
    gather,
    lane_numbers,
    load,
    load_edge,
    load_phases,
    prefetch,
    put,
    register_lanes,
    short_loop,
    splat,
    store,
    where,
    zeros,
)
from .terms import (
    PLAIN,
    cover_sources,
    list_divisors,
    list_line_taps,
    root,
    summing,
    term,
    terms_each,
    times_slope,
    window_sources,
    working_type,
)
from .threads import runner
from .tiles import (
    NO_SAMPLES,
    few_channels,
    inlined,
    largest,
    list_lines,
    look_ahead,
    plan_tiles,
    row_fits,
    row_start,
    span_of,
    unpack,
)

DOUBLING = 2  # additions that cost as much as one pass of doubling


@inlined
def _add_along_row(
    added: Any, sums: np.ndarray, column: int, stride: int, axis: Axis, channels: Any
) -> Any:
    """Add up a vector of neighbouring windows of stride 1 or 2, from a padded row."""
    for tap in range(0, axis.kernel, stride):
        short_loop()
        first = (stride * column + tap * axis.dilation) * len(channels)
        if stride == 1:
            added = added + load(sums, first, added)
        else:
            even, odd = load_phases(sums, first, added, False, (0, 1), channels)
            added = added + (even + odd if tap + 1 < axis.kernel else even)
    return added


@inlined
def _add_listed(added: Any, sums: np.ndarray, taps: Any, counts: Any, most: int, step: int) -> Any:
    """Add up a vector of any ranges. A lane that has run out reads the row's last zero."""
    last = splat(len(sums) - 1, taps)
    for tap in range(most):
        short_loop()
        added = added + gather(sums, 0, where(counts > tap, taps, last), added)
        taps = taps + step
    return added


@functools.cache
def _kernel(real: Any, backward: bool, few: int, stride: int, terms: int, uneven: bool) -> Any:
    channels = tuple(range(max(few, 1)))

    @njit
    def rows_then_columns(
        task: int,
        source: np.ndarray,
        input: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        divisor: float,
        power: float,
    ) -> None:
        """Divide by `divisor` and, if windows are `uneven`, by each one's taps as well.

        A `stride` of 0 stands for any windows. A vector holds whole windows, each of `few`
        channels, or if that is 0, channels of one window. Only Lp's backward pass reads `input`.
        """
        axes, tile = unpack(layout, task)
        width = axes[2]
        inner, across = few if few else tile.inner, tile.extent[2]
        sources = (cover_sources if backward else window_sources)(axes, tile, table)
        shape, steps, (fronts, depths), (tops, heights), (lefts, widths) = sources
        lines, widest = np.empty(largest(depths) * largest(heights), np.int32), largest(widths)
        (leftmost, span), ahead = span_of(lefts, widths, steps[2]), look_ahead(axes, inner)
        length, wanted = span * inner, across * inner

        # With a known stride the scratch row holds the padding too. It always ends in zeros.
        margin = (leftmost - (tile.first[2] * stride - width.before)) * inner if stride else 0
        room = margin + length + (width.kernel * width.dilation * inner if stride else 0) + 64
        sums = np.zeros(room, real)
        nothing = zeros(sums, 2) if few else zeros(sums)
        lanes, numbers = len(nothing), lane_numbers(nothing)
        if uneven:
            divisors = list_divisors(axes, tile, table, sources, backward, inner, sums)
            _, slab_taps, row_taps, column_taps = divisors
            line_taps = np.empty(len(lines), real)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            base = (sheet * shape[0] * shape[1] * shape[2] + leftmost) * inner
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    first = row_start(tile, sheet, slab, row)
                    same = row and (tops[row], heights[row]) == (tops[row - 1], heights[row - 1])
                    if backward and terms == PLAIN and same:  # as the row above, so copy that
                        copy_within(target, first, first - tile.shape[2] * inner, wanted)
                        continue

                    slabs = fronts[slab], depths[slab], steps[0]
                    rows = tops[row], heights[row], steps[1]
                    count = list_lines(lines, slabs, rows, shape)
                    if backward and uneven:
                        list_line_taps(line_taps, slabs, rows, divisors)
                    # Hardware follows only a few rows at once. If many make one block, the next
                    # block is asked for from end to end, and not in the order of our loads.
                    block = count >= 8 and lines[count - 1] - lines[0] == (count - 1) * span
                    upcoming = base + lines[0] * inner + ahead if block else 0
                    for start in range(0, length, lanes):
                        at, added = min(start, max(length - lanes, 0)), nothing
                        for line in range(count):
                            short_loop()
                            place = base + lines[np.uint64(line)] * inner + at
                            value = load_edge(source, place, nothing, length < lanes)
                            if not backward:
                                prefetch(source, upcoming if block else place + ahead)
                                upcoming += lanes
                                value = term(value, terms, power)
                            elif uneven:
                                value = value / (load(column_taps, at, nothing) * line_taps[line])
                            added = added + value
                        if length < lanes:
                            added = where(numbers < length, added, nothing)
                        put(sums, margin + at, added / divisor if backward else added)

                    column = channel = 0
                    while column < across:
                        if not few:  # a vector may hang over, onto a point still to come
                            at, result = column * inner + channel, nothing
                            place = (lefts[np.uint64(column)] - leftmost) * inner + channel
                            for tap in range(widths[np.uint64(column)]):
                                short_loop()
                                result = result + load(
                                    sums, place + tap * steps[2] * inner, nothing
                                )
                            channel += lanes
                            if channel >= inner:
                                column, channel = column + 1, 0
                        else:
                            each = lanes // len(channels)
                            at, column = min(column, max(across - each, 0)), column + each
                            if stride:
                                result = _add_along_row(nothing, sums, at, stride, width, channels)
                                at *= inner
                            else:
                                starts = load_edge(lefts, at, numbers, across < lanes) - leftmost
                                counts = load_edge(widths, at, numbers, across < lanes)
                                result = _add_listed(
                                    nothing, sums, starts, counts, widest, steps[2]
                                )

                        if not backward:
                            if uneven:
                                area = slab_taps[slab] * row_taps[row] * divisor
                                result = result / (load(column_taps, at, nothing) * area)
                            else:
                                result = result / divisor
                            result = root(result, terms, power)
                        else:
                            result = times_slope(result, input, first + at, terms, power)
                        store(target, first + at, first + wanted, result)

    return rows_then_columns


def _axes(problem: Problem) -> Axes:
    count_padding = problem.family not in (Family.LP, Family.LP_BACKWARD) and problem.averaging[0]
    flatten = problem.family is not Family.LP_BACKWARD and not problem.interleaved
    return describe(problem.windows, count_padding, flatten)


def _tiled(problem: Problem, kernel: Any, box: Triple | None = None, row: int = 0) -> Kernel:
    """Give a function of the source, of Lp's input if it needs that, and of the target."""
    how = summing(problem, axes := _axes(problem))
    tasks, layout = plan_tiles(problem, axes, shapes(axes)[not how.backward], box, row)
    table = bounds_table(problem.windows)
    run = runner(problem, kernel, tasks, table, layout, how.divisor, how.power)
    if problem.family is Family.LP_BACKWARD:
        return run
    return lambda source, target: run(source, NO_SAMPLES, target)


def whole_planes_apply(problem: Problem) -> bool:
    whole = all(axis.kind == WHOLE for axis in _axes(problem))
    return whole and not problem.interleaved and math.prod(problem.windows.shape) > 1


def plan_whole_planes(problem: Problem) -> Kernel:
    how = summing(problem, axes := _axes(problem))
    registers = 2 if axes[2].size < runs.LONG_RUN else 4
    real = working_type(problem.dtypes, axes[2].size // (8 * registers))
    kernel = runs.fill_whole_planes if how.backward else runs.planes_kernel(real, registers)
    tasks, layout = plan_tiles(problem, axes, shapes(axes)[not how.backward], row=runs.ROW)
    return runner(problem, kernel, tasks, layout, how.divisor)


def doubling_applies(problem: Problem) -> bool:
    """Weigh adding some lines, and then some columns, against doubling at every place."""
    how = summing(problem, axes := _axes(problem))
    width, (lines, wide) = axes[2], terms_each(axes, how)
    if how.backward:  # columns are gathered, which counts double
        each = 2 * (lines * width.windows / width.size + wide)
    else:
        each = lines * min(width.stride, wide) + wide
    additions = each * math.prod(shapes(axes)[not how.backward])
    passes = 2 + sum(min(axis.kernel, axis.size).bit_length() - 1 for axis in axes)
    cheaper = additions >= DOUBLING * passes * doubling.dense_size(axes)
    return cheaper and doubling.fits(problem, axes)


def plan_doubling(problem: Problem) -> Kernel:
    how = summing(problem, axes := _axes(problem))
    depth = sum(2 * axis.kernel.bit_length() for axis in axes)
    real = working_type(problem.dtypes, depth, how.power)
    kernel = doubling_sum.kernel(real, how.backward, how.terms, how.uneven)
    return _tiled(problem, kernel, doubling.tile_shape(axes, problem.inner, how.backward))


def spread_runs_apply(problem: Problem) -> bool:
    return runs.pays_backward(problem, _axes(problem))


def plan_spread_runs(problem: Problem) -> Kernel:
    how = summing(problem, axes := _axes(problem))
    real = working_type(problem.dtypes, sum(terms_each(axes, how)), how.power)
    return _tiled(problem, runs.spread_kernel(real, how.terms, how.uneven))


def runs_apply(problem: Problem) -> bool:
    return runs.pays(problem, _axes(problem))


def plan_runs(problem: Problem) -> Kernel:
    how = summing(problem, axes := _axes(problem))
    lines, wide = terms_each(axes, how)
    real = working_type(problem.dtypes, lines * -(-wide // 8), how.power)
    return _tiled(problem, runs.sum_kernel(real, how.terms, how.uneven), row=runs.ROW)


def rows_apply(problem: Problem) -> bool:
    return row_fits(problem, _axes(problem))


def plan_rows(problem: Problem) -> Kernel:
    how = summing(problem, axes := _axes(problem))
    real, width = working_type(problem.dtypes, sum(terms_each(axes, how)), how.power), axes[2]
    # A padded scratch row is worth it only while the window is mostly real.
    known = width.kind == STRIDED and width.kernel * width.dilation <= 2 * width.size
    known &= not how.backward and few_channels(problem, axes, 2 * register_lanes(real))
    stride = width.stride if known and width.stride <= (2 if width.dilation == 1 else 1) else 0
    few = problem.inner if stride or not problem.interleaved else 0
    kernel = _kernel(real, how.backward, few, stride, how.terms, how.uneven)
    return _tiled(problem, kernel)
