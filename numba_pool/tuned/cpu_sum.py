"""Averages and Lp norms on the CPU, forward and backward.

A sum can be taken one axis at a time. For each row of the result, `rows_then_columns` adds the
rows that it draws on into one row of scratch, with plain vector loads, and then adds along that.

The backward pass is the same sum the other way round: an element's sources are the windows that
cover it, each weighed by one over its taps. So nothing is scattered, and nothing zeroed first.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .._dtypes import FLOAT32, FLOAT64, HALVES, convert_on_host
from .._problem import Problem
from .axes import (
    STRIDED,
    WHOLE,
    Axes,
    Axis,
    bounds_table,
    common_count,
    describe,
    is_steep,
    most_covers,
    shapes,
    taps,
)
from .cpu_threads import runner
from .cpu_tiles import (
    AHEAD,
    NO_SAMPLES,
    inlined,
    largest,
    list_covers,
    list_lines,
    list_windows,
    look_ahead,
    plan_tiles,
    row_fits,
    row_start,
    span_of,
    unpack,
)
from .simd import (
    copy_within,
    gather,
    lane_numbers,
    load,
    load_edge,
    load_pairs,
    prefetch,
    put,
    short_loop,
    splat,
    sqrt,
    store,
    total,
    where,
    zeros,
)

SHORT_SUM = 64  # terms in a row, beyond which float32 would start to drift


PLAIN, SQUARES, POWERS = range(3)  # what is added up


@register_jitable
def _list_taps(
    axis: Axis, table: np.ndarray, first: int, count: int, repeat: int, like: np.ndarray
) -> np.ndarray:
    """List what some windows divide by along one axis, each `repeat` times, with room to spare."""
    listed = np.empty(count * repeat + 8, like.dtype)
    for place in range(len(listed)):
        short_loop()
        if place % repeat == 0:
            divisor = taps(first + place // repeat, axis, table) if place < count * repeat else 1
        listed[place] = divisor
    return listed


@inlined
def _add_along_row(sums: np.ndarray, column: int, stride: int, axis: Axis) -> Any:
    """Add up a vector of neighbouring windows of stride 1 or 2, from a padded row."""
    added = zeros(sums)
    for tap in range(0, axis.kernel, stride):
        short_loop()
        if stride == 1:
            added = added + load(sums, column + tap * axis.dilation, added)
        else:
            even, odd = load_pairs(sums, 2 * column + tap, added, False)
            added = added + (even + odd if tap + 1 < axis.kernel else even)
    return added


@inlined
def _add_listed(sums: np.ndarray, taps: Any, counts: Any, most: int, step: int) -> Any:
    """Add up a vector of any ranges. A lane that has run out reads the row's last zero."""
    added, last = zeros(sums), splat(len(sums) - 1, taps)
    for tap in range(most):
        short_loop()
        added = added + gather(sums, 0, where(counts > tap, taps, last), added)
        taps = taps + step
    return added


@functools.cache
def _kernel(
    real: Any, backward: bool, interleaved: bool, stride: int, terms: int, uneven: bool
) -> Any:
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

        A `stride` of 0 stands for any windows. Only Lp's backward pass reads `input`.
        """
        axes, tile = unpack(layout, task)
        depth, height, width = axes
        inner, across = tile.inner if interleaved else 1, tile.extent[2]
        if backward:
            shape, steps = shapes(axes)[1], (depth.period, height.period, width.period)
            fronts, depths = list_covers(axes, 0, tile, table)
            tops, heights = list_covers(axes, 1, tile, table)
            lefts, widths = list_covers(axes, 2, tile, table)
        else:
            shape, steps = shapes(axes)[0], (depth.dilation, height.dilation, width.dilation)
            fronts, depths = list_windows(axes, 0, tile, table)
            tops, heights = list_windows(axes, 1, tile, table)
            lefts, widths = list_windows(axes, 2, tile, table)
        lines, widest = np.empty(largest(depths) * largest(heights), np.int32), largest(widths)
        (leftmost, span), ahead = span_of(lefts, widths, steps[2]), look_ahead(axes, inner)
        length, wanted = span * inner, across * inner

        # With a known stride the scratch row holds the padding too. It always ends in zeros.
        margin = leftmost - (tile.first[2] * stride - width.before) if stride else 0
        room = margin + length + (width.kernel * width.dilation if stride else 0) + 32
        sums = np.zeros(room, real)
        nothing = zeros(sums)
        lanes, numbers = len(nothing), lane_numbers(nothing)
        if uneven:  # taps belong to windows: the targets going forward, the sources going back
            front, deep = (
                span_of(fronts, depths, steps[0]) if backward else (tile.first[0], len(fronts))
            )
            top, high = span_of(tops, heights, steps[1]) if backward else (tile.first[1], len(tops))
            left, wide = (leftmost, span) if backward else (tile.first[2], across)
            slab_taps = _list_taps(depth, table, front, deep, 1, sums)
            row_taps = _list_taps(height, table, top, high, 1, sums)
            column_taps = _list_taps(width, table, left, wide, inner, sums)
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
                        for z in range(slabs[1]):
                            for y in range(rows[1]):
                                short_loop()
                                area = slab_taps[slabs[0] + z * slabs[2] - front]
                                line_taps[z * rows[1] + y] = (
                                    area * row_taps[rows[0] + y * rows[2] - top]
                                )
                    for start in range(0, length, lanes):
                        at, added = min(start, max(length - lanes, 0)), nothing
                        for line in range(count):
                            short_loop()
                            place = base + lines[np.uint64(line)] * inner + at
                            value = load_edge(source, place, nothing, length < lanes)
                            if not backward:
                                prefetch(source, place + ahead)
                                if terms != PLAIN:
                                    value = value * value if terms == SQUARES else value**power
                            elif uneven:
                                value = value / (load(column_taps, at, nothing) * line_taps[line])
                            added = added + value
                        if length < lanes:
                            added = where(numbers < length, added, nothing)
                        put(sums, margin + at, added / divisor if backward else added)

                    column = channel = 0
                    while column < across:
                        if interleaved:  # a vector may hang over, onto a point still to come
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
                            at, column = min(column, max(across - lanes, 0)), column + lanes
                            if stride:
                                result = _add_along_row(sums, at, stride, width)
                            else:
                                starts = load_edge(lefts, at, numbers, across < lanes) - leftmost
                                counts = load_edge(widths, at, numbers, across < lanes)
                                result = _add_listed(sums, starts, counts, widest, steps[2])

                        if not backward:
                            if uneven:
                                area = slab_taps[slab] * row_taps[row] * divisor
                                result = result / (load(column_taps, at, nothing) * area)
                            else:
                                result = result / divisor
                            if terms != PLAIN:
                                result = sqrt(result) if terms == SQUARES else result ** (1 / power)
                        elif terms != PLAIN:
                            slope = load_edge(input, first + at, nothing, True)
                            slope = slope if terms == SQUARES else slope ** (power - 1)
                            result = where(result != 0, result * slope, nothing)
                        store(target, first + at, first + wanted, result)

    return rows_then_columns


@functools.cache
def _planes_kernel(real: Any) -> Any:
    @njit
    def average_whole_planes(
        task: int, input: np.ndarray, output: np.ndarray, layout: np.ndarray, divisor: float
    ) -> None:
        """A plane that is one window is one run of memory, however short its rows."""
        axes, tile = unpack(layout, task)
        size, nothing = axes[2].size, zeros(np.empty(0, real))
        lanes, whole = len(nothing), size // len(nothing) * len(nothing)
        tail = lane_numbers(nothing) < size - whole
        for plane in range(tile.first_sheet, tile.stop_sheet):
            added = where(tail, load_edge(input, plane * size + whole, nothing, True), nothing)
            for at in range(plane * size, plane * size + whole, lanes):
                short_loop()
                prefetch(input, at + AHEAD)
                added = added + load(input, at, nothing)
            # The other lanes spill onto planes that are still to come.
            store(output, plane, tile.stop_sheet, total(added) / divisor)

    return average_whole_planes


def _real(dtypes: tuple[np.dtype, ...], terms: int, power: float = 0.0) -> Any:
    narrow = all(dtype == FLOAT32 or dtype in HALVES for dtype in dtypes)
    return np.float32 if narrow and terms <= SHORT_SUM and not is_steep(power) else np.float64


def _plan(problem: Problem, axes: Axes, divisor: float, power: float) -> Callable[..., Any] | None:
    backward, width = problem.operation.endswith("backward"), axes[2]
    if not row_fits(problem, axes):
        return None
    deep, high, wide = (most_covers(a) if backward else min(a.kernel, a.size) for a in axes)
    # A padded scratch row is worth it only while the window is mostly real.
    known = width.kind == STRIDED and width.kernel * width.dilation <= 2 * width.size
    known &= not (backward or problem.interleaved) and width.stride <= (
        2 if width.dilation == 1 else 1
    )
    real, shape = _real(problem.dtypes, deep * high + wide, power), shapes(axes)[not backward]
    # `divisor` is an average's override, or for Lp a whole window's taps.
    count, terms = common_count(axes), PLAIN if not power else SQUARES if power == 2 else POWERS
    uneven = not count and (bool(power) or not divisor)
    divisor = (count or 1) / divisor if power else divisor or count or 1.0
    stride = width.stride if known else 0
    kernel = _kernel(real, backward, problem.interleaved, stride, terms, uneven)
    tasks, layout = plan_tiles(problem, axes, shape)
    run = runner(problem, kernel, tasks, bounds_table(problem.windows), layout, divisor, power)
    return run if power and backward else lambda source, target: run(source, NO_SAMPLES, target)


def plan_average(problem: Problem) -> Callable[..., Any] | None:
    count_padding, divisor = problem.options or (False, 0.0)
    axes = describe(problem.windows, count_padding)
    if all(axis.kind == WHOLE for axis in axes) and not problem.interleaved:
        size = axes[2].size
        kernel = _planes_kernel(_real(problem.dtypes, size // 8))
        tasks, layout = plan_tiles(problem, axes, (1, 1, 1))
        return runner(problem, kernel, tasks, layout, divisor or float(size))
    return _plan(problem, describe(problem.windows, count_padding, flatten=False), divisor, 0.0)


def plan_average_backward(problem: Problem) -> Callable[..., Any] | None:
    count_padding, divisor = problem.options or (False, 0.0)
    axes = describe(problem.windows, count_padding, math.prod(problem.windows.shape) <= 1024)
    return _plan(problem, axes, divisor, 0.0)


def plan_lp(problem: Problem) -> Callable[..., Any] | None:
    (power,), windows = problem.options, problem.windows
    if math.isinf(power):
        return None
    return _plan(problem, describe(windows, flatten=False), float(math.prod(windows.kernel)), power)


def plan_lp_backward(problem: Problem) -> Callable[..., Any] | None:
    """Pool again, since a window's norm y gives the slope of its element x: (x / y) ** (p - 1)."""
    (power,) = problem.options
    dtype: Any = FLOAT32 if _real(problem.dtypes, 1, power) is np.float32 else FLOAT64
    pool = plan_lp(problem._replace(operation="lp", dtypes=(problem.dtypes[1], dtype)))
    spread = plan_lp(problem)
    if pool is None or spread is None:
        return None

    def run(grad_output: np.ndarray, input: np.ndarray, grad_input: np.ndarray) -> None:
        norms, shares = np.empty_like(grad_output, dtype), np.empty_like(grad_output, dtype)
        pool(input, norms)
        convert_on_host(grad_output, shares)
        flat = (norms == 0) | np.isinf(norms) if power < 0 else norms == 0
        with np.errstate(all="ignore"):
            norms **= power - 1
            shares /= norms
        shares[flat] = 0
        spread(shares, input, grad_input)

    return run
