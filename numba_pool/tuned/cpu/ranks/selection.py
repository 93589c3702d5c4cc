"""Large windows that share few elements, each in a tile of its own.

A rank is found by radix selection, which sorts nothing. The keys are counted into buckets that
split their range evenly. Those in the bucket with the wanted rank are kept and split again, until
they are all equal. Each round divides the range by the number of buckets, so no data can make this
take more than a few passes. A mode is the longest run of the sorted keys.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.axes import STRIDED
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Mode, Number
from . import tiling
from .keys import Found, Position, Proposal, finish, read_keys
from .passes import TilePasses
from .radix_sort import MOST_SLOTS, add_sort, bit_length
from .tiles import NAN, VALID, Tile
from .tiling import ONE_BAND

MOST_BUCKET_BITS = 11  # for the buckets to stay in the fastest cache
CYCLES_PER_WINDOW, CYCLES_TO_SELECT, CYCLES_TO_SORT = 1500, 6, 25


@njit(_nrt=False)
def count_window(tile: Tile, found: Found) -> None:
    """Count the valid elements and the NaNs of a tile that is one window."""
    count, nans = tile.totals[0].slots, 0
    for slot in range(count if tile.totals[0].has_holes else 0):
        count -= 0 if tile.flags[slot] == VALID else 1
        nans += 1 if tile.flags[slot] == NAN else 0
    found.counts[0], found.nans[0] = count, nans


@register_jitable(_nrt=False)
def _select(keys: np.ndarray, rank: int, kept: np.ndarray, buckets: np.ndarray) -> Number:
    """Give the key that has `rank` others before it in sorted order."""
    while True:
        lowest = highest = keys[0]
        for index in range(len(keys)):
            lowest, highest = min(lowest, keys[index]), max(highest, keys[index])
        if lowest == highest:
            return lowest
        bits = min(max(bit_length(len(keys)) - 2, 4), MOST_BUCKET_BITS)
        shift = np.uint64(max(bit_length(highest - lowest) - bits, 0))
        for bucket in range(1 << bits):
            buckets[bucket] = 0
        for index in range(len(keys)):
            buckets[np.uint64(keys[index] - lowest) >> shift] += 1
        wanted = np.uint64(0)
        while buckets[wanted] <= rank:
            rank -= buckets[wanted]
            wanted += np.uint64(1)

        count = 0
        for index in range(len(keys)):  # copying every key is quicker than a branch
            key = kept[np.uint64(count)] = keys[index]
            count += 1 if np.uint64(key - lowest) >> shift == wanted else 0
        keys = kept[:count]


@register_jitable(_nrt=False)
def _next_key(keys: np.ndarray, key: Number, rank: int) -> Number:
    """Give the key of ``rank + 1``, given that of `rank`."""
    highest = keys.dtype.type(-1)
    up_to_key, next_higher = 0, highest
    for index in range(len(keys)):
        up_to_key += 1 if keys[index] <= key else 0
        next_higher = min(next_higher, keys[index] if keys[index] > key else highest)
    return key if up_to_key > rank + 1 else next_higher


@functools.cache
def _selection_kernel(position: Position) -> Callable[..., None]:
    @njit(_nrt=False)
    def radix_selection(
        tile: Tile, keys: np.ndarray, found: Found, kept: np.ndarray, buckets: np.ndarray, q: float
    ) -> None:
        """Holes have the highest key, so they do not change the ranks of the other elements."""
        if found.counts[0] > 0 and found.nans[0] == 0:
            window, rank = keys[: tile.totals[0].slots], position(np.int64(found.counts[0]), q)
            found.lows[0] = low = _select(window, int(rank), kept, buckets)
            found.highs[0] = _next_key(window, low, int(rank)) if rank > int(rank) else low

    return radix_selection


@njit(_nrt=False)
def longest_run(tile: Tile, keys: np.ndarray, in_order: np.ndarray, found: Found) -> None:
    """Find the first of the longest runs of equal keys."""
    previous, longest, length = keys[0], 0, 0
    for index in range(tile.totals[0].valid):
        key = keys[in_order[index]]
        length, previous = length + 1 if key == previous else 1, key
        if length > longest:
            found.lows[0], longest = key, length


def _plan(problem: KernelProblem) -> Kernel:
    # Rows run along the fastest axis on which a window has several taps.
    axes = sorted(tiling.plain_axes(problem), key=lambda axis: axis.taps > 1)
    passes = TilePasses(problem, [*axes, ONE_BAND])
    keys, found = read_keys(passes)
    passes.add(count_window, passes.tile, found)
    if isinstance(problem.reducer, Mode):
        passes.add(longest_run, passes.tile, keys, add_sort(passes, keys), found)
    else:
        kept = passes.scratch(keys.dtype, passes.slots)
        buckets = passes.scratch(np.int64, 2**MOST_BUCKET_BITS)
        kernel = _selection_kernel(problem.reducer.position)
        passes.add(kernel, passes.tile, keys, found, kept, buckets, passes.numbers.parameter)
    return finish(passes, found, taps=0)


def propose(problem: KernelProblem) -> Proposal | None:
    finds_mode = isinstance(problem.reducer, Mode)
    if problem.footprint is not None or (finds_mode and problem.windows.most_taps > MOST_SLOTS):
        return None
    usual_taps = math.prod(
        axis.most_taps if axis.kind == STRIDED else axis.size / axis.windows
        for axis in problem.windows.axes
    )
    cycles = CYCLES_PER_WINDOW + usual_taps * (CYCLES_TO_SORT if finds_mode else CYCLES_TO_SELECT)
    return Proposal(cycles, functools.partial(_plan, problem))
