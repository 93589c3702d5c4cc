"""Small moving medians, by a sorting network that is written out in full.

The network in `network` stores two rows after every step. Here the taps of a window are scalars, so
they stay in registers, and LLVM drops each step that the median does not depend on. It vectorises
the loop around them, across neighbouring windows. That is about four times as fast.

The number of taps must be known when the kernel is compiled. To keep builds few, a window is padded
to one of three sizes with the lowest and the highest key in turns, which does not move its median.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.np.unsafe.ndarray import to_fixed_tuple

from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Rank, middle
from ..intrinsics import simd_range, sorted_tuple, take
from . import network, tiling
from .keys import Found, Proposal, finish, key_type, read_keys
from .tiles import Tile
from .tiling import TileAxis

SIZES = 9, 25, 49
MOST_RESULTS = 10  # for each wanted one, since a tile with holes sorts them all more slowly


@functools.cache
def _kernel(size: int) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network(tile: Tile, keys: np.ndarray, found: Found, padded: np.ndarray) -> None:
        """`padded` is room for the offsets of `size` taps."""
        totals, taps = tile.totals[0], len(tile.offsets)
        if totals.has_holes:
            return  # each window has its median at another rank, so leave it to `network`
        # After the tile come a run of the lowest key and one of the highest, for the extra taps.
        lowest, highest = totals.slots, totals.slots + totals.results
        for slot in simd_range(totals.results if taps < size else 0):
            keys[np.uint64(lowest) + slot], keys[np.uint64(highest) + slot] = 0, -1
        for tap in range(size):
            padded[tap] = highest if (tap - taps) % 2 else lowest
            if tap < taps:
                padded[tap] = tile.offsets[tap]

        offsets = to_fixed_tuple(padded, size)
        for start in simd_range(totals.results):
            ordered = sorted_tuple(take(keys, start, offsets))
            found.lows[start], found.highs[start] = ordered[size // 2], ordered[size // 2 + 1]

    return unrolled_network


def _plan(problem: KernelProblem, axes: list[TileAxis], size: int) -> Kernel:
    passes, taps = network.start_passes(problem, axes, True), tiling.count_taps(problem, axes)
    keys, found = read_keys(passes, spare=2 * passes.slots if taps < size else 0)
    passes.add(_kernel(size), passes.tile, keys, found, passes.scratch(np.uint64, size))
    if passes.may_have_holes:
        network.add_network(passes, keys, found, only_with_holes=True)
    return finish(passes, found, taps)


def propose(problem: KernelProblem) -> Proposal | None:
    if not (isinstance(problem.reducer, Rank) and problem.reducer.position is middle):
        return None
    axes = network.lay_out(problem)
    taps, results = tiling.count_taps(problem, axes), network.results_by_slot(axes)
    if taps > SIZES[-1] or results > MOST_RESULTS:
        return None
    size = next(size for size in SIZES if size >= taps)
    operations = size * (1 + math.log2(size) ** 2 / 10)
    cycles = results * operations * key_type(problem.source).itemsize / network.VECTOR_BYTES
    return Proposal(cycles, functools.partial(_plan, problem, axes, size))
