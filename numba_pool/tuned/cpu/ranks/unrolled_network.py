"""Small moving medians, by a sorting network that is written out in full.

The network in `network` stores two rows after every step. Here the taps of a window are scalars, so
they stay in registers, and LLVM drops each step that the median does not depend on. It vectorises
the loop around them, across neighbouring windows. That is about five times as fast.

The number of taps must be known when the kernel is compiled, and so must the wanted rank. To keep
builds few, a window is filled up to one of three sizes. The extra taps and the holes get the lowest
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
from ....reducers import Number, Rank, middle
from ..intrinsics import simd_range, sorted_tuple, take, unrolled_range
from . import network, tiling
from .keys import Found, Proposal, are_results_contiguous, decoders, finish, key_type, read_keys
from .passes import TilePasses
from .tiles import NAN, VALID, Tile
from .tiling import TileAxis

SIZES = 9, 25, 49
LONG_ROW = 512  # results, from which the few after a row's last vector cost little


@functools.cache
def _full_kernel(size: int) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network(tile: Tile, keys: np.ndarray, found: Found) -> None:
        """Take a tile without holes, whose windows have exactly `size` taps."""
        offsets = to_fixed_tuple(tile.offsets, size)
        for start in simd_range(0 if tile.totals[0].has_holes else tile.totals[0].results):
            found.lows[start] = sorted_tuple(take(keys, start, offsets))[size // 2]

    return unrolled_network


@functools.cache
def _storing_kernel(
    size: int, from_key: Callable[..., Number], between: Callable[..., Number]
) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network_to_output(
        tile: Tile, keys: np.ndarray, numbers: Numbers, output: np.ndarray
    ) -> None:
        """Do the same, but store each median at once. Sorting then hides the wait for memory."""
        totals, length = tile.totals[0], tile.axes[-2].count * tile.axes[-1].count
        if totals.has_holes:
            return
        offsets, fill = to_fixed_tuple(tile.offsets, size), output.dtype.type(numbers.fill)
        for row in range(totals.output_rows):
            first, first_output = tile.result_rows[row], tile.output_rows[row]
            for index in simd_range(length):
                median = from_key(sorted_tuple(take(keys, first + index, offsets))[size // 2])
                output[first_output + index] = between(median, median, 0.0, fill, numbers)
        totals.output_rows = 0  # so the last pass has nothing left to store

    return unrolled_network_to_output


@functools.cache
def _filling_kernel(size: int) -> Callable[..., None]:
    @njit(_nrt=False)
    def unrolled_network_with_holes(
        tile: Tile, keys: np.ndarray, found: Found, flag_masks: np.ndarray
    ) -> None:
        """Take any other tile. A tap's flag is masked with 0 if the tap is an extra one."""
        totals, is_full = tile.totals[0], flag_masks[-1] != 0
        offsets, masks = to_fixed_tuple(tile.offsets, size), to_fixed_tuple(flag_masks, size)
        for start in simd_range(totals.results if totals.has_holes or not is_full else 0):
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


def _plan(problem: KernelProblem, axes: list[TileAxis], size: int) -> Kernel:
    real = np.argwhere(tiling.window_mask(problem, axes))
    taps, repeated = len(real), real[np.arange(size) % len(real)]
    passes = TilePasses(problem, axes, repeated, by_slot=True, splits_edges=True)
    needs_filling = taps < size or passes.may_have_holes
    keys, found = read_keys(passes, sets_flags=needs_filling)
    has_long_rows = are_results_contiguous(passes) and axes[-2].extent * axes[-1].extent >= LONG_ROW
    if taps == SIZES[0] and has_long_rows and not problem.masked and passes.numbers.least <= taps:
        kernel = _storing_kernel(size, *decoders(problem))
        passes.add(kernel, passes.tile, keys, passes.numbers, passes.array("output"))
    elif taps == size:
        passes.add(_full_kernel(size), passes.tile, keys, found)
    if needs_filling:
        flag_masks = np.where(np.arange(size) < taps, VALID | NAN, 0).astype(np.uint8)
        passes.add(_filling_kernel(size), passes.tile, keys, found, flag_masks)
    return finish(passes, found, taps)


def propose(problem: KernelProblem) -> Proposal | None:
    if not (isinstance(problem.reducer, Rank) and problem.reducer.position is middle):
        return None
    axes = network.lay_out(problem)
    if (taps := tiling.count_taps(problem, axes)) > SIZES[-1]:
        return None
    size = next(size for size in SIZES if size >= taps)
    operations = size * math.log2(size) ** 2 / 8 * (1 if taps == size else 2)
    cycles = operations * key_type(problem.source).itemsize / network.VECTOR_BYTES
    plan = functools.partial(_plan, problem, axes, size)
    return Proposal(network.cycles_by_slot(axes, cycles), plan)
