"""Ranks of large windows on the CPU, by selection: nothing is sorted.

A window's keys are counted into buckets that split their range evenly. Those in the bucket with the
wanted rank are kept, and split again, until they are all equal. Each round narrows the range by the
number of buckets, so no data can make this take more than a few passes.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ..axes import most_taps
from ..rows import Kernel
from .keys import ORDINARY, SPOILING, Keys, keys_for
from .simd import bit_length, short_loop
from .simd_memory import held, on_stack
from .tiles import (
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    joined,
    list_lines,
    list_rows,
    locate,
    room_for_lines,
    sources,
    tile_shape,
    tiled,
)

DIGIT = 11  # bits at most, for the buckets to stay in the fastest cache
LEAST_TAPS = 512  # in a window, from which this beats a sorting network
MANY_CHANNELS = 16  # which a network reads side by side, and this a cache line at a time


@register_jitable
def select(keys: np.ndarray, count: int, rank: int, after: int, buckets: np.ndarray) -> Any:
    """Give the keys at `rank` and `after` it, 0 or 1 further on, among the first `count`."""
    while True:
        lowest = highest = keys[0]
        for at in range(count):
            lowest, highest = min(lowest, keys[at]), max(highest, keys[at])
        if lowest == highest:
            return lowest, highest
        digit = min(max(bit_length(count) - 2, 2), DIGIT)
        shift = np.uint64(max(bit_length(highest - lowest) - digit, 0))
        for bucket in range(1 << digit):
            buckets[bucket] = 0
        for at in range(count):
            buckets[np.uint64(keys[at] - lowest) >> shift] += 1
        wanted = np.uint64(0)
        while buckets[wanted] <= rank:
            rank -= buckets[wanted]
            wanted += np.uint64(1)

        if rank + after == buckets[wanted]:  # the two lie on either side of the bucket's end
            low, high = lowest, highest
            for at in range(count):
                is_later = np.uint64(keys[at] - lowest) >> shift > wanted
                low = max(low, lowest if is_later else keys[at])
                high = min(high, keys[at] if is_later else highest)
            return low, high
        kept = 0
        for at in range(count):
            key = keys[np.uint64(kept)] = keys[at]
            kept += np.uint64(key - lowest) >> shift == wanted
        count = kept


@functools.cache
def _kernel(ranking: Keys) -> Any:
    unsigned, position, look, write = ranking

    @njit
    def select_by_digits(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        taps: int,
    ) -> None:
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, lines = tile[SHEETS], tile[WIDTH], room_for_lines(tile)
        inner, own, channels = tile[INNER].size, tile[INNER].first, tile[INNER].extent
        keys, buckets = np.empty(taps, unsigned), np.empty(1 << DIGIT, np.int64)
        rows, step = list_rows(tile, table), width.dilation * inner

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                source, listed = sheet * sheets.pitch + row.source, list_lines(lines, row, tile)
                for each in range(width.extent * channels):
                    column, channel = divmod(each, channels)
                    left, wide = sources(width.first + column, width, table)
                    count = nans = 0
                    for line in range(listed):
                        first = (source + lines[line] + left) * inner + own + channel
                        for tap in range(wide):
                            short_loop()
                            key, kind = look(input, mask, first + tap * step, numbers)
                            keys[np.uint64(count)] = key
                            count, nans = count + (kind == ORDINARY), nans + (kind == SPOILING)

                    exact = position(count, numbers.parameter)
                    rank, low, high = np.int64(exact), unsigned(0), unsigned(0)
                    if count and not nans:
                        low, high = select(keys, count, rank, exact > rank, buckets)
                    at = (sheet * sheets.out_pitch + row.target + column) * inner + own + channel
                    write(output, vacant, at, low, high, exact - rank, count, nans, numbers)

    return select_by_digits


def beats_networks(problem: KernelProblem) -> bool:
    taps = math.prod(map(most_taps, axes_of(problem)))
    return taps >= LEAST_TAPS and problem.inner < MANY_CHANNELS


def plan(problem: KernelProblem) -> Kernel:
    axes = joined(axes_of(problem), across_sheets=False)
    extents, taps = tile_shape(problem, axes, 2**62, 1), math.prod(map(most_taps, axes))
    return tiled(problem, _kernel(keys_for(problem)), axes, extents, taps)
