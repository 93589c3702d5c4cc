"""Ranks of large boxes of bytes, from a histogram for each column (Perreault and Hébert).

A byte has only 256 values, so a histogram of them is a few vectors. Each column of the tile keeps
the histogram of as many rows as a window has. Moving down adds one element to it and removes
another. Moving right adds one column's histogram to the window's and subtracts another. So the cost
does not grow with the window.

The histograms are cumulative: bin b counts the keys up to b. The key of rank r is then the number
of bins that hold r or less.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Rank
from ..intrinsics import simd_range
from . import tiling
from .keys import Found, Position, Proposal, finish, keys_for, read_keys
from .passes import TilePasses
from .tiles import Tile
from .tiling import ONE_BAND, TileAxis

BINS = 256
KEY_OF_BIN = np.arange(BINS, dtype=np.uint8)  # LLVM would compare a bin's own number in 64 bits
LEAST_SIDE = 256  # of a tile
CYCLES_PER_SLOT = 42


@register_jitable(_nrt=False)
def _key_of_rank(histogram: np.ndarray, rank: int) -> np.uint16:
    limit, below = like(rank, histogram[0]), np.uint16(0)
    for bin in range(BINS):
        below = np.uint16(below + (1 if histogram[bin] <= limit else 0))
    return below


@register_jitable(_nrt=False)
def _move_down(columns: np.ndarray, tile: Tile, keys: np.ndarray, row: int) -> None:
    """Add a row to the columns' histograms, and remove the row that a window has then left."""
    height, width, nothing = tile.axes[-3].taps, tile.axes[-2].slots, np.uint8(0)
    for column in range(width):
        new, old = row * width + column, max(row - height, 0) * width + column
        new_key, old_key = keys[new], keys[old]
        # A flag is 1 for a valid element and 0 for a missing one, and bytes have no NaN.
        added, removed = tile.flags[new], tile.flags[old] if row >= height else nothing
        for bin in simd_range(BINS):
            gain = added if KEY_OF_BIN[bin] >= new_key else nothing
            loss = removed if KEY_OF_BIN[bin] >= old_key else nothing
            columns[column, bin] += gain - loss


@functools.cache
def _kernel(position: Position) -> Callable[..., None]:
    @njit(_nrt=False)
    def column_histograms(
        tile: Tile,
        keys: np.ndarray,
        found: Found,
        columns: np.ndarray,
        histogram: np.ndarray,
        q: float,
    ) -> None:
        down, across = tile.axes[-3], tile.axes[-2]
        width, advance, done = across.taps, across.advance, 0
        columns[:] = 0
        for row in range(down.slots):
            _move_down(columns, tile, keys, row)
            if row != down.taps - 1 + done // across.count * down.advance:
                continue  # no window ends in this row
            histogram[:] = 0
            last_column = width - 1
            for column in range(across.slots):
                # Until the first window is complete, subtract a spare column, which stays empty.
                new, old = columns[column], columns[column - width if column >= width else -1]
                for bin in range(BINS):
                    histogram[bin] += new[bin] - old[bin]
                if column == last_column:
                    count = np.int64(histogram[BINS - 1])
                    rank = position(count, q)
                    low = _key_of_rank(histogram, int(rank))
                    high = _key_of_rank(histogram, int(rank) + 1) if rank > int(rank) else low
                    found.lows[done], found.highs[done] = low, high
                    found.counts[done], found.nans[done] = count, 0
                    done, last_column = done + 1, last_column + advance

    return column_histograms


def _plan(problem: KernelProblem, axes: list[TileAxis], is_small: bool) -> Kernel:
    passes = TilePasses(problem, axes)
    keys, found = read_keys(passes)
    columns = passes.scratch(np.uint8 if is_small else np.uint32, axes[-2].slots + 1, BINS)
    histogram = passes.scratch(np.uint16 if is_small else np.uint32, BINS)
    kernel = _kernel(problem.reducer.position)
    passes.add(kernel, passes.tile, keys, found, columns, histogram, passes.numbers.parameter)
    return finish(passes, found, tiling.count_taps(problem, axes))


def propose(problem: KernelProblem) -> Proposal | None:
    is_box_of_bytes = keys_for(problem).dtype.itemsize == 1 and problem.footprint is None
    if not (is_box_of_bytes and isinstance(problem.reducer, Rank)):
        return None
    axes = tiling.uniform_axes(problem)
    pooled, taps = [axis for axis in axes if axis.taps > 1], tiling.count_taps(problem, axes)
    if len(pooled) != 2 or taps >= 2**32:
        return None
    down, across = (axis.holding(max(3 * axis.span, LEAST_SIDE) // axis.advance) for axis in pooled)
    axes = [*(axis for axis in axes if axis.taps == 1), down, across, ONE_BAND]
    is_small = down.taps < 2**8 and taps < 2**16  # so counts are narrow, and a vector holds more
    cycles = CYCLES_PER_SLOT * (1 if is_small else 3) * tiling.slots_per_window(axes)
    return Proposal(cycles, functools.partial(_plan, problem, axes, is_small))
