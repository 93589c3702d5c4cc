"""Large windows that share few elements, each in a tile of its own.

A rank is found by radix selection, which sorts nothing. The keys are counted into buckets that
split their range evenly. Those in the bucket with the wanted rank are kept and split again, until
they are all equal. Each round divides the range by the number of buckets, so no data can make this
take more than a few passes.

A mode needs no order at all. Keys that lie close together, as labels mostly do, each get a bucket
of their own. Any others are counted in a hash table.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOATS, like
from ...._engine.axes import STRIDED
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Mode, Pair
from . import tiling
from .keys import Found, Position, Proposal, finish, keys_for, read_keys
from .passes import TilePasses
from .radix_sort import bit_length
from .tiles import NAN, VALID, Tile
from .tiling import ONE_BAND

GOLDEN_RATIO, HALF_WORD = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)  # for Fibonacci hashing
MOST_BUCKET_BITS = 11  # for the buckets to stay in the fastest cache
LEAST_TABLE = 2**10  # entries
CYCLES_PER_WINDOW, CYCLES_PER_ROW = 520, 30
CYCLES_TO_COUNT, CYCLES_TO_SELECT, CYCLES_TO_HASH = 1.2, 3, 6  # for each element


@njit(_nrt=False)
def count_window(tile: Tile, found: Found) -> None:
    """Count the valid elements and the NaNs of a tile that is one window."""
    count, nans = tile.totals[0].slots, 0
    for slot in range(count if tile.totals[0].has_holes else 0):
        count -= 0 if tile.flags[slot] == VALID else 1
        nans += 1 if tile.flags[slot] == NAN else 0
    found.counts[0], found.nans[0] = count, nans


@register_jitable(_nrt=False)
def _bounds(keys: np.ndarray) -> Pair:
    lowest = highest = keys[0]
    for index in range(len(keys)):
        lowest, highest = min(lowest, keys[index]), max(highest, keys[index])
    return lowest, highest


@register_jitable(_nrt=False)
def _select(keys: np.ndarray, low_rank: int, high_rank: int, buckets: np.ndarray) -> Pair:
    """Give the keys of two ranks, which are equal or adjacent. This overwrites the keys."""
    while True:
        lowest, highest = _bounds(keys)
        if lowest == highest:
            return lowest, highest
        bits = min(max(bit_length(len(keys)) - 1, 4), MOST_BUCKET_BITS)
        shift = np.uint64(max(bit_length(highest - lowest) - bits, 0))
        buckets[: 1 + np.int64(np.uint64(highest - lowest) >> shift)] = 0
        for index in range(len(keys)):
            buckets[np.uint64(keys[index] - lowest) >> shift] += 1
        wanted = np.uint64(0)
        while buckets[wanted] <= low_rank:
            low_rank, high_rank = low_rank - buckets[wanted], high_rank - buckets[wanted]
            wanted += np.uint64(1)

        if shift == 0 and high_rank < buckets[wanted]:  # the bucket holds only one key
            return like(lowest + wanted, lowest), like(lowest + wanted, lowest)
        if high_rank == buckets[wanted]:  # the two lie on either side of the bucket's end
            low, high = lowest, highest
            for index in range(len(keys)):
                is_later = np.uint64(keys[index] - lowest) >> shift > wanted
                low = max(low, lowest if is_later else keys[index])
                high = min(high, keys[index] if is_later else highest)
            return low, high
        kept = 0
        for index in range(len(keys)):  # copying every key is quicker than a branch
            key = keys[np.uint64(kept)] = keys[index]
            kept += 1 if np.uint64(key - lowest) >> shift == wanted else 0
        keys = keys[:kept]


@functools.cache
def _selection_kernel(position: Position) -> Callable[..., None]:
    @njit(_nrt=False)
    def radix_selection(
        tile: Tile, keys: np.ndarray, found: Found, buckets: np.ndarray, q: float
    ) -> None:
        """Holes have the highest key, so they do not change the ranks of the other elements."""
        if found.counts[0] > 0 and found.nans[0] == 0:
            window, rank = keys[: tile.totals[0].slots], position(np.int64(found.counts[0]), q)
            found.lows[0], found.highs[0] = _select(window, int(rank), math.ceil(rank), buckets)

    return radix_selection


@register_jitable(_nrt=False)
def _count_in_buckets(keys: np.ndarray, lowest: int, table: np.ndarray, counts: np.ndarray) -> None:
    for entry in range(len(counts)):
        table[entry], counts[entry] = lowest + np.uint64(entry), 0
    for index in range(len(keys)):
        counts[np.uint64(keys[index] - lowest)] += 1


@register_jitable(_nrt=False)
def _count_by_hashing(keys: np.ndarray, table: np.ndarray, counts: np.ndarray) -> bool:
    """Use open addressing. Give up, and say so, if over a quarter of the table would be in use."""
    size, distinct = np.uint64(len(counts)), 0
    counts[:] = 0
    for index in range(len(keys)):
        key = keys[index]
        entry = (np.uint64(key) * GOLDEN_RATIO >> HALF_WORD) * size >> HALF_WORD
        while counts[entry] != 0 and table[entry] != key:
            entry = entry + np.uint64(1) if entry + np.uint64(1) < size else np.uint64(0)
        distinct += 1 if counts[entry] == 0 else 0
        if 4 * distinct > len(counts):
            return False
        table[entry] = key
        counts[entry] += 1
    return True


@njit(_nrt=False)
def counted_mode(
    tile: Tile, keys: np.ndarray, found: Found, table: np.ndarray, counts: np.ndarray
) -> None:
    """Each entry of the `table` holds a key, and the same entry of `counts` how often it occurs."""
    if found.counts[0] == 0:
        return
    kept = 0
    for slot in range(tile.totals[0].slots if tile.totals[0].has_holes else 0):
        keys[np.uint64(kept)] = keys[slot]
        kept += 1 if tile.flags[slot] == VALID else 0
    keys = keys[: found.counts[0]]

    lowest, highest = _bounds(keys)
    # Few windows have as many values as elements, so try a small table before the full one.
    full_size = min(4 * len(keys), len(table))
    size = min(max(full_size // 32, LEAST_TABLE), full_size)
    if np.uint64(highest - lowest) < np.uint64(size):
        size = int(np.int64(highest - lowest)) + 1
        _count_in_buckets(keys, lowest, table, counts[:size])
    else:
        while not _count_by_hashing(keys, table, counts[:size]):
            size = full_size

    most, mode = counts[0], highest
    for entry in range(size):
        most = max(most, counts[entry])
    for entry in range(size):
        key = table[entry]
        mode = min(mode, key if counts[entry] == most else highest)
    found.lows[0] = mode


def _plan(problem: KernelProblem) -> Kernel:
    # Rows run along the fastest axis on which a window has several taps.
    axes = sorted(tiling.plain_axes(problem), key=lambda axis: axis.taps > 1)
    passes = TilePasses(problem, [*axes, ONE_BAND])
    keys, found = read_keys(passes)
    passes.add(count_window, passes.tile, found)
    if isinstance(problem.reducer, Mode):
        size = 4 * min(passes.slots, 256**keys.dtype.itemsize)
        table, counts = passes.scratch(keys.dtype, size), passes.scratch(np.uint32, size)
        passes.add(counted_mode, passes.tile, keys, found, table, counts)
    else:
        buckets = passes.scratch(np.int64, 2**MOST_BUCKET_BITS)
        kernel = _selection_kernel(problem.reducer.position)
        passes.add(kernel, passes.tile, keys, found, buckets, passes.numbers.parameter)
    return finish(passes, found, taps=0)


def propose(problem: KernelProblem) -> Proposal | None:
    finds_mode = isinstance(problem.reducer, Mode)
    if problem.footprint is not None or (finds_mode and problem.windows.most_taps >= 2**30):
        return None
    taps = [
        axis.most_taps if axis.kind == STRIDED else axis.size / axis.windows
        for axis in problem.windows.axes
    ]
    if finds_mode:
        each = CYCLES_TO_HASH if problem.source in FLOATS else CYCLES_TO_COUNT
    else:  # one round of counting is enough for most windows of narrow integers
        each = CYCLES_TO_COUNT if keys_for(problem).dtype.itemsize <= 2 else CYCLES_TO_SELECT
    cycles = CYCLES_PER_WINDOW + math.prod(taps[:-1]) * (CYCLES_PER_ROW + taps[-1] * each)
    return Proposal(cycles, functools.partial(_plan, problem))
