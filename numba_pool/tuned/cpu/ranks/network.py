"""Small windows, sorted many at a time by a sorting network.

A sorting network is a fixed list of pairs to put in order, so it does the same steps whatever the
data. Give each tap a row and each window a column, and ordering a pair of taps is a minimum and a
maximum of two rows. LLVM vectorises that, with one window in each vector *lane*::

    tap 0    7 1 4 9 ...      order rows     3 1 4 2 ...
    tap 1    3 8 5 2 ...       0 and 1       7 8 5 9 ...

A window of n taps takes about n log2(n)**2 / 4 such steps, so this suits up to a few hundred. The
pairs are read from a table, so one build serves every size and shape of window.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba import config, njit
from numba.extending import register_jitable

from ...._engine.axes import STRIDED
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Rank
from ...exchanges import exchanges
from ..intrinsics import simd_range
from ..threads import in_parallel
from . import tiling
from .keys import Found, Position, Proposal, finish, keys_for, read_keys
from .passes import TilePasses
from .tiles import NAN, VALID, Tile
from .tiling import ONE_BAND, TileAxis

CACHED_TAPS, MOST_TAPS = 128, 2048  # up to which the rows fit the first cache, and the second
CYCLES_TO_PICK = 5  # one result from among unwanted ones, which is not vectorised
MOST_BANDS, LEAST_SLOTS = 128, 2**14
VECTOR_BYTES, ROW_BYTES, TILE_BYTES = 64, 256, 2**18


@register_jitable(_nrt=False)
def _gather(tile: Tile, source: np.ndarray, first: int, offset: int, row: np.ndarray) -> None:
    """Copy one tap of some windows into a row, from the window of result `first` on."""
    starts = tile.starts[first:]
    if len(tile.starts):
        for lane in simd_range(len(row)):
            row[lane] = source[starts[lane] + offset]
    else:  # a window starts at every slot, so this is a run of memory
        for lane in simd_range(len(row)):
            row[lane] = source[np.uint64(first) + offset + lane]


@njit(_nrt=False)
def count_holes(tile: Tile, found: Found, offsets: np.ndarray, row: np.ndarray) -> None:
    """Count each window's valid elements and NaNs, as many windows at a time as `row` holds."""
    if not tile.totals[0].has_holes:
        return
    for first in range(0, tile.totals[0].results, len(row)):
        flags = row[: tile.totals[0].results - first]
        counts, nans = found.counts[first:], found.nans[first:]
        for lane in simd_range(len(flags)):
            counts[lane] = nans[lane] = 0
        for tap in range(len(offsets)):
            _gather(tile, tile.flags, first, offsets[tap], flags)
            for lane in simd_range(len(flags)):
                counts[lane] += 1 if flags[lane] == VALID else 0
                nans[lane] += 1 if flags[lane] == NAN else 0


@functools.cache
def _rank_picker(position: Position) -> Callable[..., None]:
    @register_jitable(_nrt=False)
    def pick_ranks(
        rows: np.ndarray, found: Found, has_holes: bool, q: float, runs: np.ndarray
    ) -> None:
        last = len(rows) - 1
        if has_holes:  # they have sorted to the end, but each window has its own number of them
            for lane in simd_range(len(found.lows)):
                rank = int(position(max(np.int64(found.counts[lane]), 1), q))
                found.lows[lane] = rows[np.uint64(rank), lane]
                found.highs[lane] = rows[np.uint64(min(rank + 1, last)), lane]
        else:
            rank = int(position(len(rows), q))
            low, high = rows[rank], rows[min(rank + 1, last)]
            for lane in simd_range(len(found.lows)):
                found.lows[lane], found.highs[lane] = low[lane], high[lane]

    return pick_ranks


@register_jitable(_nrt=False)
def _pick_modes(
    rows: np.ndarray, found: Found, has_holes: bool, q: float, runs: np.ndarray
) -> None:
    """Find the first of the longest runs of equal keys in each column."""
    modes, lengths, longest = found.lows, runs[0], runs[1]
    for lane in simd_range(len(modes)):
        modes[lane], lengths[lane], longest[lane] = rows[0, lane], 1, 1
    for tap in range(1, len(rows)):
        row, above = rows[tap], rows[tap - 1]
        for lane in simd_range(len(modes)):
            key, mode, most = row[lane], modes[lane], longest[lane]
            is_valid = (np.uint16(tap) < found.counts[lane]) | (not has_holes)
            length = np.uint16(lengths[lane] + 1 if is_valid & (key == above[lane]) else 1)
            modes[lane] = key if length > most else mode
            lengths[lane], longest[lane] = length, max(length, most)


@functools.cache
def _kernel(pick: Callable[..., None], lanes: int) -> Callable[..., None]:
    @njit(_nrt=False)
    def sorting_network(
        tile: Tile,
        keys: np.ndarray,
        found: Found,
        offsets: np.ndarray,
        pairs: np.ndarray,
        rows: np.ndarray,
        runs: np.ndarray,
        q: float,
    ) -> None:
        """`rows` and `runs` are scratch. Only a mode needs the second, and only a rank `q`."""
        total, has_holes = tile.totals[0].results, tile.totals[0].has_holes
        for first in range(0, total, lanes):
            used = min(lanes, total - first)
            for tap in range(len(rows)):
                _gather(tile, keys, first, offsets[tap], rows[tap, :used])
            for pair in range(len(pairs)):
                upper, lower = pairs[pair, 0], pairs[pair, 1]
                for lane in simd_range(lanes):
                    one, other = rows[upper, lane], rows[lower, lane]
                    rows[upper, lane], rows[lower, lane] = min(one, other), max(one, other)
            lows, highs = found.lows[first : first + used], found.highs[first:]
            pick(rows, Found(lows, highs, found.counts[first:], found.nans), has_holes, q, runs)

    return sorting_network


def _read_whole(axis: TileAxis) -> TileAxis:
    """Read every element of a row, unless few are needed. That is quicker than picking them."""
    windows = axis.windows
    if windows.kind == STRIDED and max(windows.span, windows.stride) <= 16 * windows.kernel:
        return replace(axis, step=1, end_to_end=False)
    return axis


def lay_out(problem: KernelProblem) -> list[TileAxis]:
    """Keep the order of memory, and make rows long."""
    *slower, fastest = tiling.uniform_axes(problem)
    windows = fastest.windows
    is_blocks = windows.kind == STRIDED and windows.stride == windows.kernel == windows.span
    # A short axis that its windows cover exactly can become the bands of the next one's rows.
    is_covered = is_blocks and not windows.before and windows.windows * windows.span == windows.size
    axes = [*slower, _read_whole(fastest), ONE_BAND]
    if slower and is_covered and windows.size <= MOST_BANDS:
        along = _read_whole(slower[-1])
        if along.step == 1:
            axes = [*slower[:-1], along, fastest.holding(windows.windows)]
    # Every thread should get a few tiles, and every tile enough windows to fill the lanes.
    itemsize = keys_for(problem).dtype.itemsize
    size = problem.element_count
    slots = min(TILE_BYTES // itemsize, max(size // (4 * config.NUMBA_NUM_THREADS), LEAST_SLOTS))
    slots_per_lane = min(math.prod(axis.advance for axis in axes), MOST_TAPS)
    return tiling.grown(
        tiling.with_reach(axes, 3), max(slots, ROW_BYTES // itemsize * slots_per_lane)
    )


def _plan(problem: KernelProblem, axes: list[TileAxis], by_slot: bool) -> Kernel:
    taps, reducer = np.argwhere(tiling.window_mask(problem, axes)), problem.reducer
    passes = TilePasses(problem, axes, by_slot)
    keys, found = read_keys(passes)
    offsets = passes.offsets(taps)
    if passes.may_have_holes:
        passes.add(
            count_holes, passes.tile, found, offsets, passes.scratch(np.uint8, 8 * ROW_BYTES)
        )
    lanes, pairs = ROW_BYTES // keys.dtype.itemsize, exchanges(len(taps)).astype(np.uint32)
    # Rows a power of two apart would compete for the same lines in the cache.
    rows = passes.scratch(keys.dtype, len(taps), (ROW_BYTES + VECTOR_BYTES) // keys.dtype.itemsize)
    runs, q = passes.scratch(np.uint16, 2, lanes), passes.numbers.parameter
    pick = _rank_picker(reducer.position) if isinstance(reducer, Rank) else _pick_modes
    passes.add(_kernel(pick, lanes), passes.tile, keys, found, offsets, pairs, rows, runs, q)
    return finish(passes, found, len(taps))


def cycles_by_slot(axes: list[TileAxis], cycles: float) -> float:
    """Give the cost of a wanted result, if each slot up to the last window's gets one."""
    along, bands = axes[-2:]
    if bands.slots > 1 and max(along.advance, bands.advance) > 1:
        return math.inf  # the wanted results would not be evenly spaced along a row
    last_start = 0
    for axis in axes:
        last_start = last_start * axis.slots + (axis.extent - 1) * axis.advance
    cycles *= (last_start + 1) / math.prod(axis.extent for axis in axes)
    return cycles + CYCLES_TO_PICK if along.advance > 1 else cycles


def propose(problem: KernelProblem) -> Proposal | None:
    axes = lay_out(problem)
    if (taps := tiling.count_taps(problem, axes)) > MOST_TAPS:
        return None
    stores = taps * (3 + math.log2(taps) ** 2 / 2) * (1 if taps <= CACHED_TAPS else 1.5)
    itemsize = keys_for(problem).dtype.itemsize
    # A few large windows leave lanes, and whole threads, with nothing to do.
    lanes = ROW_BYTES // itemsize * (config.NUMBA_NUM_THREADS if in_parallel(problem) else 1)
    windows = problem.window_count
    sorting = stores * itemsize / VECTOR_BYTES * max(lanes / windows, 1)
    # Sorting some unwanted windows can be quicker than gathering the wanted ones a tap at a time.
    copying, gathering = cycles_by_slot(axes, sorting), sorting + taps
    plan = functools.partial(_plan, problem, axes, by_slot=copying < gathering)
    return Proposal(min(copying, gathering), plan)
