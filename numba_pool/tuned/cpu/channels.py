"""Maxima and averages on the CPU, with one channel in each lane of a vector.

All channels share their windows. Where they lie side by side, every tap is a plain load, whatever
the windows are, and a result stays in registers until it is done.

A small plane has rows too short to fill a vector. So planar data is *turned*: a task transposes as
many planes as a vector has lanes into scratch, pools them as if they were channels-last, and
transposes the results back::

    planes   a0 a1 a2 a3       scratch   a0 b0 c0
             b0 b1 b2 b3                 a1 b1 c1
             c0 c1 c2 c3                 a2 b2 c2
                                         a3 b3 c3

If channels or planes do not fill the last vector, it steps back and does some of them again.
Two tasks may then write the same results, with the same bits.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._backend.dtypes import compare_type
from ..._core.operator import Family, Problem
from ...intervals import Triple
from ..axes import FRACTIONAL, STRIDED, Axes, bounds_table, describe, shapes
from ..rows import Kernel
from .doubling import dense_size
from .max import take
from .simd import (
    SQUARE,
    any_lane,
    lane_numbers,
    load,
    load_edge,
    lowest,
    register_lanes,
    short_loop,
    splat,
    store,
    transpose_square,
    zeros,
)
from .terms import (
    cover_sources,
    list_divisors,
    list_line_taps,
    summing,
    terms_each,
    window_sources,
    working_type,
)
from .threads import in_parallel, runner
from .tiles import (
    AHEAD,
    LARGEST_SHEET,
    THREADS,
    aligned,
    fetch,
    inlined,
    largest,
    list_lines,
    list_windows,
    plan_tiles,
    row_start,
    sheet_fits,
    unpack,
)

OVERLAP = 40  # windows over the average element, from which doubling is faster
SMALL_PLANE = 2**15  # bytes, up to which turned planes stay in cache
SHORT_ROW = 32  # columns for each window over an element, below which turning always pays
WIDE = 8  # columns in an average's window, from which a long row is better left as it lies
CACHED = 2**20  # elements read and written, up to which prefetching only costs time


@inlined
def _turn(target: np.ndarray, to: int, source: np.ndarray, at: int, rows: int, width: int) -> None:
    """Transpose a matrix, in squares if it is large enough."""
    side = SQUARE if min(rows, width) >= SQUARE else 1
    for across in range(0, min(rows, width), side):
        for along in range(0, max(rows, width), side):
            short_loop()
            top, left = (across, along) if rows < width else (along, across)
            row, column = min(top, rows - side), min(left, width - side)
            corners = to + column * rows + row, at + row * width + column
            if side == 1:
                transpose_square(target, corners[0], source, corners[1], (rows, width), 1)
            else:
                transpose_square(target, corners[0], source, corners[1], (rows, width), SQUARE)


@inlined
def _points(shape: Triple) -> int:
    return shape[0] * shape[1] * shape[2]


@inlined
def _part(channels: int, lanes: int, part: int, parts: int) -> range:
    """Give the channels at which a task's vectors start, if a tile is shared by several."""
    vectors = (channels + lanes - 1) // lanes
    return range(part * vectors // parts * lanes, (part + 1) * vectors // parts * lanes, lanes)


@inlined
def _scan(values: Any, first: int, window: Any, like: Any, exact: bool) -> tuple[Any, Any, bool]:
    """Pool a vector of channels. Unless `exact`, report NaN instead of handling it."""
    lines, count, left, width, dilation, inner, hangs_over = window
    best, winner, sums = like, splat(lines[0] + left, lane_numbers(like)), splat(0, like)
    for line in range(count):
        tap = lines[np.uint64(line)] + left
        for _ in range(width):
            short_loop()
            value = load_edge(values, first + tap * inner, like, hangs_over)
            best, winner = take(value, tap, best, winner, exact)
            tap, sums = tap + dilation, sums + value  # NaN survives any sum
    return best, winner, any_lane(sums != sums)


@functools.cache
def _max_kernel(real: Any, registers: int, turned: bool, with_indices: bool) -> Any:
    @njit
    def max_across_channels(
        task: int,
        input: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        parts: int,
        pace: int,
    ) -> None:
        """Take one of `parts` of a tile's channels. `pace` says how much to prefetch, if any.

        A single register may have more lanes than there are channels. It then hangs over into the
        next point, which is written afterwards.
        """
        axes, tile = unpack(layout, task // parts)
        shape, like = shapes(axes)[0], lowest(input, registers)
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lefts, widths = list_windows(axes, 2, tile, table)
        lines = np.empty(largest(depths) * largest(heights), np.int32)
        lanes, points, results = len(like), _points(shape), _points(tile.shape)
        if turned:
            values, maxima = aligned(points * lanes, real), aligned(results * lanes, real)
            inner, winners = lanes, aligned(results * lanes * with_indices, np.int32)
        else:
            values, maxima, winners, inner, later = input, output, indices, tile.inner, AHEAD
        starts = range(0, lanes, lanes) if turned else _part(inner, lanes, task % parts, parts)

        for group in range(tile.first_sheet, tile.stop_sheet):
            sheet = 0 if turned else group
            if turned:
                plane = min(group * lanes, len(input) // points - lanes)
                _turn(values, 0, input, plane * points, lanes, points)
                upcoming, later = (plane + lanes) * points, (plane + lanes) * results
            base = sheet * points * inner
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    down = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, down, shape)
                    if not turned:
                        upcoming = base + (lines[count - 1] + shape[2] + lefts[0]) * inner
                    first = row_start(tile, sheet, slab, row)
                    stop = first + tile.extent[2] * inner
                    for column in range(tile.extent[2]):
                        left, width = lefts[np.uint64(column)], widths[np.uint64(column)]
                        window = lines, count, left, width, axes[2].dilation, inner, registers == 1
                        for start in starts:
                            at = min(start, max(inner - lanes, 0))
                            best, winner, met_nan = _scan(values, base + at, window, like, False)
                            if met_nan:
                                best, winner, _ = _scan(values, base + at, window, like, True)
                            store(maxima, first + at, stop, best)
                            if with_indices:
                                store(winners, first + at, stop, winner)
                            if pace:
                                upcoming = fetch(input, upcoming, pace)
                                fetch(output, later + first + at, lanes)
                                fetch(indices, later + first + at, lanes * with_indices, 8)
                        first += inner
            if turned:
                _turn(output, plane * results, maxima, 0, results, lanes)
                if with_indices:
                    _turn(indices, plane * results, winners, 0, results, lanes)

    return max_across_channels


@inlined
def _invert(numbers: np.ndarray, count: int) -> None:
    for place in range(count):
        short_loop()
        numbers[np.uint64(place)] = 1 / numbers[np.uint64(place)]


@functools.cache
def _sum_kernel(real: Any, registers: int, turned: bool, backward: bool, uneven: bool) -> Any:
    weighted = backward and uneven

    @njit
    def add_across_channels(
        task: int,
        source: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        parts: int,
        pace: int,
        divisor: float,
    ) -> None:
        """Divide by `divisor` or, if windows are `uneven`, by each one's taps.

        Going backward, an element's sources are the windows that cover it. Uneven ones are then
        `weighted` by one over their taps, which is far quicker than dividing each.
        """
        axes, tile = unpack(layout, task // parts)
        sources = (cover_sources if backward else window_sources)(axes, tile, table)
        shape, steps, (fronts, depths), (tops, heights), (lefts, widths) = sources
        lines = np.empty(largest(depths) * largest(heights), np.int32)
        line_taps = np.empty(len(lines), real)
        nothing = zeros(line_taps, registers)
        lanes, points, results = len(nothing), _points(shape), _points(tile.shape)
        if turned:
            values, sums = aligned(points * lanes, real), aligned(results * lanes, real)
            inner = lanes
        else:
            values, sums, inner, upcoming, later = source, target, tile.inner, 0, AHEAD
        if uneven:
            divisors = list_divisors(axes, tile, table, sources, backward, 1, line_taps)
            (_, _, leftmost), slab_taps, row_taps, column_taps = divisors
            _invert(column_taps, len(column_taps) if backward else 0)
        starts = range(0, lanes, lanes) if turned else _part(inner, lanes, task % parts, parts)

        for group in range(tile.first_sheet, tile.stop_sheet):
            sheet = 0 if turned else group
            if turned:
                plane = min(group * lanes, len(source) // points - lanes)
                _turn(values, 0, source, plane * points, lanes, points)
                upcoming, later = (plane + lanes) * points, (plane + lanes) * results
            base = sheet * points * inner
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], steps[0]
                    rows = tops[row], heights[row], steps[1]
                    count = list_lines(lines, slabs, rows, shape)
                    if weighted:
                        list_line_taps(line_taps, slabs, rows, divisors)
                        _invert(line_taps, count)
                    if not turned and count:
                        upcoming = base + (lines[count - 1] + shape[2] + lefts[0]) * inner
                    first = row_start(tile, sheet, slab, row)
                    for column in range(tile.extent[2]):
                        left, wide = lefts[np.uint64(column)], widths[np.uint64(column)]
                        if uneven and not backward:
                            area = slab_taps[np.uint64(slab)] * row_taps[np.uint64(row)]
                            divisor = area * column_taps[np.uint64(column)]
                        for start in starts:
                            at, added = min(start, inner - lanes), nothing
                            for line in range(count):
                                place = base + (lines[np.uint64(line)] + left) * inner + at
                                part = nothing
                                for tap in range(wide):
                                    short_loop()
                                    value = load(values, place + tap * steps[2] * inner, nothing)
                                    if weighted:
                                        index = np.uint64(left - leftmost + tap * steps[2])
                                        value = value * column_taps[index]
                                    part = part + value
                                part = part * line_taps[np.uint64(line)] if weighted else part
                                added = added + part
                            added = added if weighted else added / divisor
                            store(sums, first + at, first + at + lanes, added)
                            if pace:
                                upcoming = fetch(source, upcoming, pace)
                                fetch(target, later + first + at, lanes)
                        first += inner
            if turned:
                _turn(target, plane * results, sums, 0, results, lanes)

    return add_across_channels


def axes_of(problem: Problem) -> Axes:
    return describe(problem.windows, problem.family is not Family.MAX and problem.averaging[0])


def _real(problem: Problem) -> Any:
    if problem.family is Family.MAX:
        return compare_type(problem.dtypes[0])
    how = summing(problem, axes := axes_of(problem))
    return working_type(problem.dtypes, sum(terms_each(axes, how)))


def _registers(problem: Problem, channels: int) -> tuple[int, int]:
    """Give the registers of the longest vector that so many channels fill, and its lanes."""
    lanes = register_lanes(_real(problem))
    registers = 4 if channels >= 4 * lanes else 2 if channels >= 2 * lanes else 1
    return registers, registers * lanes


def overlap_of(problem: Problem) -> float:
    """Count the windows over the average element."""
    return problem.windows.reads / dense_size(axes_of(problem))


def _side_by_side(problem: Problem) -> Problem:
    """Planes that are single points, before and after, are the channels of one long point."""
    if math.prod(problem.windows.shape) == math.prod(problem.windows.out_shape) == 1:
        return problem._replace(interleaved=True)
    return problem


def _shared_windows(problem: Problem) -> bool:
    return axes_of(problem)[2].kind != FRACTIONAL and sheet_fits(problem, axes_of(problem))


def any_channels_apply(problem: Problem) -> bool:
    return problem.interleaved and _shared_windows(problem)


def many_channels_apply(problem: Problem) -> bool:
    problem = _side_by_side(problem)
    many = _registers(problem, problem.inner)[0] > 1
    return many and any_channels_apply(problem) and overlap_of(problem) < OVERLAP


def turning_applies(problem: Problem) -> bool:
    """On long rows, the kernels that follow a row are as fast, unless they have to gather."""
    if problem.interleaved or not _shared_windows(problem):
        return False
    axes, overlap, real = axes_of(problem), overlap_of(problem), np.dtype(_real(problem))
    small = max(map(math.prod, shapes(axes))) * real.itemsize <= SMALL_PLANE
    gathers = axes[2].kind != STRIDED if problem.family is Family.MAX else axes[2].kernel < WIDE
    pays = overlap < OVERLAP and (gathers or axes[2].size < SHORT_ROW * overlap)
    return small and pays and real.kind == "f" and problem.sheets >= SQUARE


def _pace(problem: Problem, lanes: int, sources: int, results: int) -> int:
    """Count the sources to prefetch for each vector of results.

    Hardware follows only a few rows at once, so kernels ask for what comes next from end to end.
    That would be a waste if windows skip most of it, and a flood if they are large.
    """
    cached = problem.batches * problem.channels * (sources + results) <= CACHED
    skips = problem.family is not Family.AVERAGE_BACKWARD and overlap_of(problem) < 0.5
    if cached or (problem.interleaved and (skips or sources > 8 * results)):
        return 0
    return -(-sources * lanes // results)


def plan_side_by_side(problem: Problem) -> Kernel:
    return plan(_side_by_side(problem))


def plan(problem: Problem) -> Kernel:
    axes, real = axes_of(problem), _real(problem)
    turned, backward = not problem.interleaved, problem.family is Family.AVERAGE_BACKWARD
    registers, lanes = _registers(problem, problem.sheets if turned else problem.inner)
    shape = shapes(axes)[not backward]
    if turned:  # each group of planes is tiled as one sheet, and never cut
        groups = problem._replace(batches=-(-problem.sheets // lanes), channels=lanes)
        tasks, layout = plan_tiles(groups._replace(interleaved=True), axes, shape, shape)
    else:
        tasks, layout = plan_tiles(problem, axes, shape, row=LARGEST_SHEET)
    pace = _pace(problem, lanes, math.prod(shapes(axes)[backward]), math.prod(shape))
    # A global pooling has one result in a sheet, so only its channels can be shared out.
    vectors = 1 if turned or not in_parallel(problem) else problem.inner // lanes
    parts = max(min(THREADS // tasks, vectors), 1)
    tasks, constants = tasks * parts, (bounds_table(problem.windows), layout, parts, pace)
    if problem.family is Family.MAX:
        kernel = _max_kernel(real, registers, turned, problem.with_indices)
        return runner(problem, kernel, tasks, *constants)
    how = summing(problem, axes)
    kernel = _sum_kernel(real, registers, turned, backward, how.uneven)
    return runner(problem, kernel, tasks, *constants, how.divisor)
