"""Wide windows on the CPU, where a vector runs along one window and not across its neighbours.

Neighbouring wide windows lie far apart, so a vector of them has to be gathered element by element.
But each row of such a window is a *run* of memory, which plain loads can read. The lanes then hold
parts of one result, and are merged when the window ends. No kernel here copies a window's row, so
it may be of any length.
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._core.operator import Problem
from ..axes import FRACTIONAL, Axes, cover, shapes, taps, window
from .simd import (
    any_lane,
    gather,
    highest,
    lane_numbers,
    load,
    load_edge,
    lowest,
    prefetch,
    put,
    read,
    short_loop,
    splat,
    store,
    total,
    where,
    write,
    zeros,
)
from .terms import PLAIN, list_taps, root, term, times_slope
from .tiles import AHEAD, inlined, largest, list_lines, list_windows, row_start, sheet_fits, unpack

WIDE = 10  # columns for each row of a window, from which runs pay
WIDEST = 64  # columns from which they pay however many the rows
LONG_LINE = 2**11  # elements in a 1d plane, from which listing each one's windows costs too much
LONG_RUN = 256  # elements in a plane, from which longer vectors make up for a slower ending
ROW = 2**18  # elements under a task's row of windows


def _has_runs(problem: Problem, axes: Axes) -> bool:
    plain = axes[2].dilation == 1 and axes[2].kind != FRACTIONAL
    return plain and not problem.interleaved and sheet_fits(problem, axes)


def pays(problem: Problem, axes: Axes) -> bool:
    """A window's rows must be long, or few: the other kernels first squash them into one."""
    deep, high, wide = (min(axis.kernel, axis.size) for axis in axes)
    return _has_runs(problem, axes) and wide >= min(WIDE * deep * high, WIDEST)


def pays_backward(problem: Problem, axes: Axes) -> bool:
    """The other kernel lists the windows over each column, which is wasted on a single row."""
    one_row = all(axis.size == axis.windows == axis.kernel == 1 for axis in axes[:2])
    return _has_runs(problem, axes) and one_row and axes[2].size >= LONG_LINE


@inlined
def _winner_of_lanes(best: Any, winner: Any) -> Any:
    """Give, in every lane, the index of the last NaN or else of the first maximum."""
    if any_lane(best != best):
        return highest(where(best == best, -1, winner))
    return highest(where(best != highest(best), -(2**31), winner * -1)) * -1


@njit
def max_along_runs(
    task: int,
    input: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    table: np.ndarray,
    layout: np.ndarray,
) -> None:
    """Find where each maximum is, and then fetch it from there, which settles 0.0 against -0.0."""
    axes, tile = unpack(layout, task)
    shape, wanted = shapes(axes)[0], tile.extent[2]
    fronts, depths = list_windows(axes, 0, tile, table)
    tops, heights = list_windows(axes, 1, tile, table)
    lefts, widths = list_windows(axes, 2, tile, table)
    lines, losing = np.empty(largest(depths) * largest(heights), np.int32), lowest(input, 2)
    lanes, numbers = len(losing), lane_numbers(losing)
    winners, few = np.empty(wanted + lanes, np.int32), zeros(input)

    for sheet in range(tile.first_sheet, tile.stop_sheet):
        base = sheet * shape[0] * shape[1] * shape[2]
        for slab in range(tile.extent[0]):
            for row in range(tile.extent[1]):
                slabs = fronts[slab], depths[slab], axes[0].dilation
                count = list_lines(lines, slabs, (tops[row], heights[row], axes[1].dilation), shape)
                for column in range(wanted):
                    left, width = lefts[np.uint64(column)], widths[np.uint64(column)]
                    best, winner = losing, splat(lines[0] + left, numbers)
                    for line in range(count):
                        first = lines[np.uint64(line)] + left
                        for start in range(0, width, lanes):
                            short_loop()
                            # The last vector steps back, and a maximum does not mind the overlap.
                            at = first + min(start, max(width - lanes, 0))
                            prefetch(input, base + at + AHEAD)
                            value = load_edge(input, base + at, losing, width < lanes)
                            takes = ((value > best) | (value != value)) & (numbers < width)
                            best = where(takes, value, best)
                            winner = where(takes, numbers + at, winner)
                    put(winners, column, _winner_of_lanes(best, winner))

                target = row_start(tile, sheet, slab, row)
                for at in range(0, wanted, len(few)):
                    short_loop()
                    found = load(winners, at, lane_numbers(few))
                    store(output, target + at, target + wanted, gather(input, base, found, few))
                    if indices.size:
                        store(indices, target + at, target + wanted, found)


@inlined
def _add_run(added: Any, input: np.ndarray, first: int, size: int, terms: int, power: float) -> Any:
    lanes = len(added)
    stop = first + size // lanes * lanes
    tail = term(load_edge(input, stop, added, True), terms, power)
    added = where(lane_numbers(added) < first + size - stop, added + tail, added)
    for at in range(first, stop, lanes):
        short_loop()
        for part in range(0, lanes, 16):
            prefetch(input, at + part + AHEAD)
        added = added + term(load(input, at, added), terms, power)
    return added


@functools.cache
def planes_kernel(real: Any, registers: int) -> Any:
    @njit
    def average_whole_planes(
        task: int, input: np.ndarray, output: np.ndarray, layout: np.ndarray, divisor: float
    ) -> None:
        """A plane that is one window is one run, however short its rows, and needs no lists."""
        axes, tile = unpack(layout, task)
        size, nothing = axes[2].size, zeros(np.empty(0, real), registers)
        for plane in range(tile.first_sheet, tile.stop_sheet):
            added = _add_run(nothing, input, plane * size, size, PLAIN, 1.0)
            write(output, plane, total(added) / divisor)

    return average_whole_planes


@njit
def fill_whole_planes(
    task: int, source: np.ndarray, target: np.ndarray, layout: np.ndarray, divisor: float
) -> None:
    """Give every element of a plane that is one window the same share of its gradient."""
    _, tile = unpack(layout, task)
    like, wanted = lowest(source, 2), tile.extent[2]
    for plane in range(tile.first_sheet, tile.stop_sheet):
        share, first = splat(read(source, plane) / divisor, like), row_start(tile, plane, 0, 0)
        for at in range(first, first + wanted, len(like)):
            short_loop()
            prefetch(target, at + AHEAD)
            store(target, at, first + wanted, share)


@functools.cache
def sum_kernel(real: Any, terms: int, uneven: bool) -> Any:
    @njit
    def add_along_runs(
        task: int,
        source: np.ndarray,
        input: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        divisor: float,
        power: float,
    ) -> None:
        axes, tile = unpack(layout, task)
        shape, wanted = shapes(axes)[0], tile.extent[2]
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lefts, widths = list_windows(axes, 2, tile, table)
        lines = np.empty(largest(depths) * largest(heights), np.int32)
        sums = np.empty(wanted + 8, real)
        nothing = zeros(sums)
        if uneven:
            slab_taps = list_taps(axes[0], table, tile.first[0], len(fronts), 1, sums)
            row_taps = list_taps(axes[1], table, tile.first[1], len(tops), 1, sums)
            column_taps = list_taps(axes[2], table, tile.first[2], wanted, 1, sums)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            base = sheet * shape[0] * shape[1] * shape[2]
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    rows = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, rows, shape)
                    for column in range(wanted):
                        left, width = lefts[np.uint64(column)], widths[np.uint64(column)]
                        added = nothing
                        for line in range(count):
                            run = base + lines[np.uint64(line)] + left
                            added = _add_run(added, source, run, width, terms, power)
                        put(sums, column, total(added))

                    first = row_start(tile, sheet, slab, row)
                    for at in range(0, wanted, len(nothing)):
                        short_loop()
                        counts = splat(divisor, nothing)
                        if uneven:
                            area = slab_taps[slab] * row_taps[row] * divisor
                            counts = load(column_taps, at, nothing) * area
                        result = root(load(sums, at, nothing) / counts, terms, power)
                        store(target, first + at, first + wanted, result)

    return add_along_runs


@functools.cache
def spread_kernel(real: Any, terms: int, uneven: bool) -> Any:
    @njit
    def spread_along_runs(
        task: int,
        source: np.ndarray,
        input: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        divisor: float,
        power: float,
    ) -> None:
        """Take a part of a 1d plane, and add each window's share to its run in that part."""
        axes, tile = unpack(layout, task)
        axis, left, wanted = axes[2], tile.first[2], tile.extent[2]
        windows = range(cover(left, axis, table)[0], cover(left + wanted - 1, axis, table)[1])
        sums = np.empty(wanted + 8, real)
        nothing = zeros(sums)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            sums[:] = 0
            for index in windows:
                start, stop = window(index, axis, table)
                count = divisor * taps(index, axis, table) if uneven else divisor
                share = real(read(source, sheet * axis.windows + index) / count)
                for place in range(max(start - left, 0), min(stop - left, wanted)):
                    sums[np.uint64(place)] += share

            first = row_start(tile, sheet, 0, 0)
            for at in range(0, wanted, len(nothing)):
                result = times_slope(load(sums, at, nothing), input, first + at, terms, power)
                store(target, first + at, first + wanted, result)

    return spread_along_runs
