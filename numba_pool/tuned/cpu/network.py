"""The median and the mode on the CPU, by a sorting network whose lanes are different windows.

A network is a fixed list of pairs to put in order, so it needs no branch, and a vector of
neighbouring windows is sorted as quickly as one. Batcher's has about n log(n)**2 / 4 pairs.

A missing tap takes the highest value, so it sorts to the end, and each lane counts those it has.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._backend.dtypes import compare_type, highest_value
from ..._core.operator import Problem
from ..._core.windows import Listed
from ..._reduce.rounding import converter
from ..axes import bounds_table
from ..folds import most_taps
from ..rows import Kernel
from .lattice import (
    list_lines,
    list_row,
    look_ahead,
    missing_values,
    plain_tiles,
    tile_of,
    used_axes,
)
from .simd import gather, load, prefetch, put, short_loop, splat, vector_of, where
from .threads import runner
from .tiles import aligned

LANES = 16
MOST_TAPS = 2**14  # in a window, beyond which scratch outgrows the cache
ROW = 1024  # results


@register_jitable
def _pairs(count: int) -> np.ndarray:
    """List Batcher's merge exchange (Knuth's algorithm 5.2.2 M), as places in scratch."""
    digits = 1
    while 1 << digits < count:
        digits += 1
    pairs, listed = np.empty((count * digits * (digits + 1) // 4 + 1, 2), np.int32), 0
    for digit in range(digits - 1, -1, -1):
        bit, top = 1 << digit, 1 << (digits - 1)
        distance, wanted = bit, 0
        while distance > 0:
            for low in range(count - distance):
                short_loop()
                if low & bit == wanted:
                    pairs[listed, 0], pairs[listed, 1] = low * LANES, (low + distance) * LANES
                    listed += 1
            distance, top, wanted = top - bit, top // 2, bit
    return pairs[:listed]


@functools.cache
def _kernel(is_median: bool, number: Any, convert: Any) -> Any:
    highest = highest_value(np.dtype(number))

    @njit
    def sort_across_lanes(
        task: int,
        source: np.ndarray,
        mask: np.ndarray,
        target: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        skips_nan: int,
        skips_nodata: int,
        nodata: np.ndarray,
        fill: np.ndarray,
        taps: int,
        ahead: int,
    ) -> None:
        tile, rows, most_lines = tile_of(task, layout)
        last, zero = vector_of(highest, LANES), vector_of(np.int32(0), LANES)
        skipped, blank = splat(number(nodata[0]), last), target.dtype.type(fill[0])
        wanted, step = tile[-2].extent * tile[-1].extent, tile[-2].dilation * tile[-1].size
        lefts, widths = list_row(tile, table, LANES)
        leftmost, widest = lefts[0], 0
        for place in range(wanted):
            short_loop()
            leftmost, widest = min(leftmost, lefts[place]), max(widest, widths[place])
        # Where each tap of each result is. One that a window lacks stands on its last.
        room = len(lefts)
        offsets, columns = np.zeros(widest * room, np.int32), np.zeros(room, np.int32)
        for place in range(wanted):
            columns[place] = widths[place]
            for tap in range(widest):
                short_loop()
                reach = min(tap, widths[place] - 1) * step
                offsets[np.uint64(tap * room + place)] = lefts[place] - leftmost + reach
        lines, pairs = np.empty(most_lines, np.int64), _pairs(taps)
        values, counts = aligned(taps * LANES, number), aligned(room, np.int32)
        lows, highs = aligned(room, number), aligned(room, number)

        for row in range(rows):
            count, to = list_lines(lines, row, tile, table)
            for at in range(0, wanted, LANES):
                wide, present, spoilt, slot = load(columns, at, zero), zero, last, 0
                for line in range(count):
                    start = lines[np.uint64(line)] + leftmost
                    for tap in range(widest):
                        short_loop()
                        listed = tap * room + at
                        prefetch(source, start + offsets[np.uint64(listed)] + ahead + tap * LANES)
                        value = gather(source, start, load(offsets, listed, zero), last)
                        absent = (wide < tap + 1) | (value == skipped) & (skips_nodata > 0)
                        if len(mask):
                            short_loop()  # keeps the two loads of offsets apart, and so scalar
                            hidden = gather(mask, start, load(offsets, listed, zero), zero)
                            absent = absent | (hidden != 0)
                        value = where(absent, highest, value)
                        spoilt = where((value != value) & (skips_nan == 0), value, spoilt)
                        absent = absent | (value != value) & (skips_nan > 0)
                        put(values, slot, where(value != value, highest, value))
                        present, slot = where(absent, present, present + 1), slot + LANES
                for place in range(slot, taps * LANES, LANES):
                    put(values, place, last)

                for pair in range(len(pairs)):
                    one, other = pairs[pair, 0], pairs[pair, 1]
                    left, right = load(values, one, last), load(values, other, last)
                    put(values, one, where(right < left, right, left))
                    put(values, other, where(right < left, left, right))

                low = high = load(values, 0, last)
                most = repeats = zero
                for place in range(1, taps // 2 + 1 if is_median else taps):
                    short_loop()
                    value = load(values, place * LANES, last)
                    if is_median:
                        low = where(present > 2 * place, value, low)
                        high = where(present >= 2 * place, value, high)
                    else:
                        repeats = where((value == high) & (present > place), repeats + 1, zero)
                        low, high = where(repeats > most, value, low), value
                        most = where(repeats > most, repeats, most)
                put(lows, at, where(spoilt != spoilt, spoilt, low))
                put(highs, at, high)
                put(counts, at, present)

            written = target[to : to + wanted]
            for place in range(wanted):
                if is_median:
                    below, above = np.float64(lows[place]), np.float64(highs[place])
                    outcome = convert(below if below == above else (below + above) / 2, blank)
                else:
                    outcome = convert(lows[place], blank)
                written[place] = outcome if counts[place] else blank
            for place in range(wanted if len(vacant) else 0):
                vacant[np.uint64(to + place)] = counts[place] == 0

    return sort_across_lanes


def _taps(problem: Problem) -> int:
    return math.prod(map(most_taps, used_axes(problem)))


def applies(problem: Problem) -> bool:
    """Every window costs as much as the largest, and offsets along a line are int32."""
    windows, (width, inner) = problem.windows, used_axes(problem)[-2:]
    alike = not isinstance(windows, Listed) or windows.reads <= 16 * math.prod(windows.shape)
    reach = min(width.size, ROW * max(width.stride, width.kernel * width.dilation)) * inner.size
    return alike and _taps(problem) <= MOST_TAPS and reach < 2**30


def plan(problem: Problem) -> Kernel:
    reduction = problem.options[0]
    is_median, number = reduction.reducer.name == "median", compare_type(reduction.source)
    kernel = _kernel(is_median, number, converter(reduction.target))
    tasks, layout = plain_tiles(axes := used_axes(problem), ROW)
    ahead = look_ahead(axes, reduction.source.itemsize)
    constants = layout, *missing_values(reduction), _taps(problem), ahead
    return runner(problem, kernel, tasks, bounds_table(problem.windows), *constants)
