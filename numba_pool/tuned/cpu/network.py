"""Ranks and modes of any windows on the CPU, by a sorting network with a window in each lane.

A network is a fixed list of pairs to put in order, so it needs no branch, and a vector of
neighbouring windows is sorted as quickly as one. Batcher's has about n log(n)**2 / 4 pairs.

A missing tap takes the highest value, so it sorts to the end, and each lane counts those it has.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from ..._core.finishing import is_left_out, is_uncounted
from ..._core.problem import Problem
from ..._core.windows import Regions
from ...elementwise import like, where, widened
from ..axes import Axis, bounds_table, most_taps
from ..rows import Kernel
from .ordering import Order, order_for, taps_in, tiled_with
from .simd import inlined, short_loop, vector_of
from .simd_memory import gather, held, load, on_stack, prefetch, put
from .tiles import (
    DEPTH,
    HEIGHT,
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    joined,
    list_rows,
    locate,
    look_ahead,
    sources,
    tile_shape,
)

LANES = 16
MOST_TAPS = 2**14  # in a window, beyond which scratch outgrows the cache
ROW = 2**12  # taps along the width, of all the windows in a tile's row


def exchanges(count: int) -> np.ndarray:
    """List the pairs of Batcher's merge exchange, which is Knuth's algorithm 5.2.2 M."""
    rounds, digits = [np.empty((0, 2), np.int64)], (count - 1).bit_length()
    for digit in reversed(range(digits)):
        bit = 1 << digit
        merges = [((1 << top) - bit, bit) for top in range(digits - 1, digit, -1)]
        for distance, wanted in (bit, 0), *merges:
            lows = np.flatnonzero(np.arange(count - distance) & bit == wanted)
            rounds.append(np.stack([lows, lows + distance], axis=1))
    return np.concatenate(rounds)


@functools.cache
def picker(order: Order) -> Any:
    """Give ``pick(values, taps, there, spoilt, numbers)``, which reads off each lane's neighbours.

    `values` holds a sorted vector for each tap, and `spoilt` is NaN in the lanes that must be.
    """
    position, is_float = order.position, order.highest == math.inf

    @inlined
    def at_rank(values: np.ndarray, taps: int, there: Any, spoilt: Any, numbers: Any) -> Any:
        wanted = like(position(widened(there), numbers.parameter), there)
        low = high = load(values, 0, spoilt)
        for place in range(
            1, min(np.int64(position(np.float64(taps), numbers.parameter)) + 2, taps)
        ):
            short_loop()
            value = load(values, place * len(there), spoilt)
            low = where(wanted >= place, value, low)
            high = where(wanted >= place - 1, value, high)
        if is_float:
            low = where(spoilt != spoilt, math.nan, low)
            high = where(spoilt != spoilt, math.nan, high)
        return low, high

    @inlined
    def commonest(values: np.ndarray, taps: int, there: Any, spoilt: Any, numbers: Any) -> Any:
        best = last = load(values, 0, spoilt)
        most = repeats = none = like(0, there)
        for place in range(1, taps):
            short_loop()
            value = load(values, place * len(there), spoilt)
            repeats = where((value == last) & (there > place), repeats + 1, none)
            best, last = where(repeats > most, value, best), value
            most = where(repeats > most, repeats, most)
        if is_float:
            best = where(spoilt != spoilt, math.nan, best)
        return best, best

    return commonest if position is None else at_rank


@functools.cache
def _kernel(order: Order, skips: bool) -> Any:
    (element, highest, masked, _, write), pick = order, picker(order)

    @njit
    def sort_across_lanes(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        listed: int,
    ) -> None:
        """After so many `listed` bounds, `table` has a window's size, a look ahead, and pairs."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, depth, height, width = tile[SHEETS], tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        inner, own, channels = tile[INNER].size, tile[INNER].first, tile[INNER].extent
        taps, ahead, rows = table[listed], table[listed + 1], list_rows(tile, table)
        wanted = width.extent * channels
        widest = min(width.kernel, (width.size - 1) // width.dilation + 1)
        last, none = vector_of(highest, LANES), vector_of(np.int32(0), LANES)
        room, offsets = wanted + LANES, vector_of(np.int64(0), LANES)

        # Where each tap of each window is. One that a window lacks stands on its last.
        places, sizes = np.empty(widest * room, np.int64), np.empty(room, np.int32)
        for at in range(room):
            column, channel = divmod(min(at, wanted - 1), channels)
            left, wide = sources(width.first + column, width, table)
            sizes[at] = wide
            for tap in range(widest):
                short_loop()
                point = left + min(tap, wide - 1) * width.dilation
                places[tap * room + at] = point * inner + own + channel
        values, counts = np.empty(taps * LANES, element), np.empty(room, np.int32)
        lows, highs = np.empty(room, element), np.empty(room, element)

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                for at in range(0, wanted, LANES):
                    widths, there, spoilt, slot = load(sizes, at, none), none, last, 0
                    for slab in range(row.deep):
                        for line in range(row.high):
                            start = sheet * sheets.pitch + slab * depth.dilation * depth.pitch
                            start += row.source + line * height.dilation * height.pitch
                            for tap in range(widest):
                                short_loop()
                                first, each = start * inner, tap * room + at
                                prefetch(input, first + places[np.uint64(at)] + ahead + tap * LANES)
                                value = gather(input, first, load(places, each, offsets), last)
                                absent = widths <= tap
                                if skips:
                                    absent = absent | is_left_out(value, numbers)
                                if masked:
                                    short_loop()  # keeps the two loads of places apart, and scalar
                                    hidden = gather(mask, first, load(places, each, offsets), none)
                                    absent = absent | (hidden != 0)
                                value = where(absent, highest, value)
                                if skips:
                                    absent = absent | is_uncounted(value, numbers)
                                spoilt = where(value != value, value, spoilt)
                                put(values, slot, value)
                                there, slot = where(absent, there, there + 1), slot + LANES
                    for place in range(slot, taps * LANES, LANES):
                        put(values, place, last)

                    for pair in range(listed + 2, len(table), 2):
                        one, other = table[np.uint64(pair)], table[np.uint64(pair + 1)]
                        left, right = load(values, one, last), load(values, other, last)
                        put(values, one, where(right < left, right, left))
                        put(values, other, where(right < left, left, right))

                    low, high = pick(values, taps, there, spoilt, numbers)
                    put(lows, at, low)
                    put(highs, at, high)
                    put(counts, at, there)
                target = (sheet * sheets.out_pitch + row.target) * inner + own
                write(output, vacant, target, wanted, lows, highs, counts, numbers)

    return sort_across_lanes


def rows_of(problem: Problem, axes: Sequence[Axis], results: int) -> list[int]:
    """Shape a tile whose rows have so many results at most, which lie side by side."""
    extents = tile_shape(problem, axes, 2**62, 4 * LANES)
    inner = axes[INNER].size
    extents[INNER] = min(extents[INNER], inner, results)
    extents[WIDTH] = min(extents[WIDTH], results // inner if extents[INNER] == inner else 1)
    return extents


def applies(problem: Problem) -> bool:
    """Every window costs as much as the largest."""
    windows = problem.windows
    alike = not isinstance(windows, Regions) or windows.reads <= 16 * math.prod(windows.shape)
    return alike and taps_in(axes_of(problem)) <= MOST_TAPS


def plan(problem: Problem) -> Kernel:
    axes, bounds = joined(axes_of(problem), across_sheets=True), bounds_table(problem.windows)
    taps, kernel = taps_in(axes), _kernel(order_for(problem), problem.reduction.skips)
    table = np.concatenate([bounds, [taps, look_ahead(axes)], LANES * exchanges(taps).ravel()])
    extents = rows_of(problem, axes, max(ROW // most_taps(axes[WIDTH]) // LANES, 1) * LANES)
    return tiled_with(problem, kernel, axes, extents, table, len(bounds))
