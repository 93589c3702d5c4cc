"""Small moving medians, by a sorting network that is written out in full.

The network in `network` stores two rows after every step. Here the taps of a window are scalars, so
they stay in registers, and LLVM drops each step that the median does not depend on. It vectorises
the loop around them, across neighbouring windows. That is about five times as fast.

The number of taps must be known when the kernel is compiled, and so must the wanted rank. To keep
builds few, a window is filled up to one of six sizes. The extra taps and the holes get the lowest
and the highest key in turns, which keeps the median in the middle::

    4  hole  9  1  hole  hole  hole      sorts to      low  low  1  4  9  high  high
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np.unsafe.ndarray import to_fixed_tuple

from ...._engine.arrays.dtypes import like
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number
from ..intrinsics import simd_range, sorted_tuple, take, unrolled_range
from . import network, tiling
from .keys import (
    Found,
    Proposal,
    are_results_contiguous,
    decoders,
    finish,
    is_median,
    keys_for,
    read_keys,
)
from .passes import TilePasses
from .tiles import NAN, VALID, Tile
from .tiling import TileAxis

SIZES = 5, 9, 15, 25, 37, 49
LANES = 64  # the most that a vector has


@functools.cache
def _storing_kernel(
    size: int, from_key: Callable[..., Number], between: Callable[..., Number]
) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network(
        tile: Tile, keys: np.ndarray, taps: np.ndarray, numbers: Numbers, output: np.ndarray
    ) -> None:
        """Take a tile without holes, whose windows have `size` taps, and store each median."""
        totals, length = tile.totals[0], tile.axes[-2].count * tile.axes[-1].count
        if totals.has_holes or length < LANES:
            return
        offsets, fill = to_fixed_tuple(taps, size), output.dtype.type(numbers.fill)
        # A row ends with a vector that overlaps the one before, which is quicker than scalars.
        runs = (0, length - length % LANES), (length - LANES, LANES if length % LANES else 0)
        for row in range(totals.output_rows):
            for column, count in runs:
                first = tile.result_rows[row] + np.uint64(column)
                first_output = tile.output_rows[row] + np.uint64(column)
                for index in simd_range(count):
                    median = from_key(sorted_tuple(take(keys, first + index, offsets))[size // 2])
                    output[first_output + index] = between(median, median, 0.0, fill, numbers)
        totals.results = totals.output_rows = 0  # so the later passes have nothing left to do

    return unrolled_network


@functools.cache
def _filling_kernel(size: int) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network_with_holes(
        tile: Tile, keys: np.ndarray, found: Found, taps: np.ndarray, flag_masks: np.ndarray
    ) -> None:
        """Take any other tile. A tap's flag is masked with 0 if the tap is an extra one."""
        offsets, masks = to_fixed_tuple(taps, size), to_fixed_tuple(flag_masks, size)
        for start in simd_range(tile.totals[0].results):
            window, flags = take(keys, start, offsets), take(tile.flags, start, offsets)
            filler, count, flag_sum = like(-1, window[0]), np.uint8(0), np.uint8(0)
            for tap in unrolled_range(size):
                flag = np.uint8(flags[tap] & masks[tap])
                count, flag_sum = np.uint8(count + (flag & VALID)), np.uint8(flag_sum + flag)
                hole = like((flag & VALID) - 1, filler)  # all bits set or none, to spare a branch
                filler = like(filler ^ hole, filler)
                key = like((window[tap] & ~hole) | (filler & hole), filler)
                window = tuple_setitem(window, tap, key)
            ordered = sorted_tuple(window)
            found.lows[start], found.highs[start] = ordered[size // 2], ordered[size // 2 + 1]
            found.counts[start], found.nans[start] = count, np.uint8(flag_sum - count) // NAN

    return unrolled_network_with_holes


def _plan(problem: KernelProblem, axes: list[TileAxis], size: int, stores: bool) -> Kernel:
    real = np.argwhere(tiling.window_mask(problem, axes))
    taps, repeated = len(real), real[np.arange(size) % len(real)]
    passes = TilePasses(problem, axes, by_slot=True)
    keys, found = read_keys(passes)
    offsets = passes.offsets(repeated)
    if stores:
        kernel = _storing_kernel(size, *decoders(problem))
        passes.add(kernel, passes.tile, keys, offsets, passes.numbers, passes.array("output"))
    flag_masks = np.where(np.arange(size) < taps, VALID | NAN, 0).astype(np.uint8)
    passes.add(_filling_kernel(size), passes.tile, keys, found, offsets, flag_masks)
    return finish(passes, found, taps)


def propose(problem: KernelProblem) -> Proposal | None:
    axes = network.lay_out(problem)
    if not is_median(problem) or (taps := tiling.count_taps(problem, axes)) > SIZES[-1]:
        return None
    size = next(size for size in SIZES if size >= taps)
    stores = problem.numbers.least <= taps == size and not problem.masked
    stores = stores and are_results_contiguous(axes, by_slot=True)
    operations = size * math.log2(size) ** 2 / (8 if stores else 4)
    cycles = operations * keys_for(problem).dtype.itemsize / network.VECTOR_BYTES
    plan = functools.partial(_plan, problem, axes, size, stores)
    return Proposal(network.cycles_by_slot(axes, cycles), plan)
