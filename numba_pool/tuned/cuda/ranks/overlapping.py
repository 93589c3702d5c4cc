"""A rank or the mode of large windows that overlap: a block sorts a tile once, for all of them.

The block notes each element's *rank* in the sorted tile. A thread then slides a window through the
tile, and keeps a *pivot*: a rank, and the number of the window's elements below it. A step changes
that number only by the elements at the window's edge. The pivot then walks along the sorted tile to
the wanted element, which is seldom far::

    sorted tile     1   2   4   4   5   7   8   9
    in the window   .   x   .   x   .   .   x   x
                            ^ - - - - - - > ^        from a pivot with 1 below, to the third

So a k by k window costs about k steps and not k squared, for any type and any footprint. The tile
is in shared memory, unless the windows are too large for that. For a mode, the thread first
slides `histograms` through the same windows.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import highest_value
from ...._engine.arrays.views import packed
from ...._engine.axes import STRIDED
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import MAX_GRID, blocks_for
from ....reducers import Mode, Rank, Reducer, part_way
from ..boxes import Box, find_tap_at, unravel
from ..dimensions import index_type_for, list_dimensions, tap_mask
from ..indexing import Index, IndexType, ScalarType, int32, int64, uint32
from ..launching import BLOCK, FULL_GPU, SCRATCH, SHARED_BYTES, with_scratch
from ..taps import only_if
from .histograms import NO_REPEAT, labeller, mode_finder
from .ordering import Order, order_for
from .tiles import (
    GLOBAL_BLOCK,
    LONGEST_RUN,
    Run,
    TapLists,
    Tile,
    Tiles,
    cut_tiles,
    find_run,
    find_tile,
    list_taps,
    shared_room,
)

# Sorting one element of a tile takes as long as the other kernels do for so many taps.
SHARED_COST, GLOBAL_COST = 9, 36


class WindowCounts(NamedTuple):
    """The numbers of a window's elements that are below the pivot, have a rank, and are NaN."""

    below: Index
    ranked: Index
    nans: Index


@cuda.jit(device=True)
def _bitonic_sort(values: np.ndarray, offsets: np.ndarray, size: int) -> None:
    """Sort values with their offsets. A merge first mirrors its upper half, so all runs rise."""
    length = uint32(2)
    while length <= size:
        half, flip = uint32(length // 2), uint32(length - 1)
        while half:
            pair = uint32(cuda.threadIdx.x)
            while pair < uint32(size // 2):
                one = uint32(2 * pair - (pair & uint32(half - 1)))
                other = uint32(one ^ flip)
                left, right = (values[one], offsets[one]), (values[other], offsets[other])
                if right[0] < left[0]:
                    (values[one], offsets[one]), (values[other], offsets[other]) = right, left
                pair = uint32(pair + cuda.blockDim.x)
            cuda.syncthreads()
            half = flip = uint32(half // 2)
        length = uint32(2 * length)


@register_jitable
def _walk(
    rank: Index, members: Index, tile: Tile, corner: Index, table: np.ndarray, lists: TapLists
) -> Index:
    """Go up the ranks until so many `members` of the window are met, or down if negative."""
    step, members = int32(-1 if members < 0 else 1), int32(abs(members))
    while members:
        rank = int32(rank + step)
        tap = uint32(int64(tile.offsets[uint32(rank)]) - corner)
        tap = min(tap, uint32(lists.last_tap + 1))  # any offset before or after the window has a 0
        is_tap = uint32(table[uint32(tap >> 5)]) >> uint32(tap & 31) & 1
        members = int32(members - int32(is_tap))
    return rank


@functools.cache
def _kernel(
    reducer: Reducer, order: Order, room: int, counter: ScalarType, integer: IndexType
) -> CudaKernel:
    """`room` is the size of the tile in shared memory, or 0 if it is in global memory.

    `counter` is a type that can count a window's taps.
    """
    read, write, in_shared, is_mode = order.read, order.write, room > 0, isinstance(reducer, Mode)
    # A mode has no parameter, so it gets the quantile 0, which is the minimum.
    position_of = reducer.position if isinstance(reducer, Rank) else part_way
    value_of, highest = order.dtype.type, highest_value(order.dtype)
    small = np.uint16 if in_shared else np.int32
    # Two numbers that no real rank or offset has.
    nan_rank, absent = small(np.iinfo(small).max - 1), small(np.iinfo(small).max)
    _threads, _arrays = _count_threads(reducer, in_shared), _count_arrays(reducer)
    _stretches = _threads + 1
    label_repeats = labeller(absent)
    find_modes = mode_finder(_threads, SHARED_BYTES // 4 if in_shared else SHARED_BYTES, counter)

    @cuda.jit(device=True)
    def load_and_rank(
        tile: Tile, input: np.ndarray, box: Box, tiles: Tiles, numbers: Numbers
    ) -> None:
        """NaNs and missing elements get neither a rank nor an offset."""
        layout, own_offsets = tiles.layout, range(cuda.threadIdx.x, tiles.size, cuda.blockDim.x)
        cuda.syncthreads()
        for offset in own_offsets:
            in_tile = unravel(int32(offset), tiles.shape)
            tap = only_if(find_tap_at(in_tile, box, layout), in_tile[0] < tiles.shape[0])
            value, is_valid, is_nan = read(input, tap.offset, tap.kind, numbers)
            has_rank = is_valid and not is_nan
            tile.values[offset] = value if has_rank else highest
            tile.offsets[offset] = small(offset) if has_rank else absent
            tile.ranks[offset] = nan_rank if is_nan else absent
        cuda.syncthreads()
        _bitonic_sort(tile.values, tile.offsets, tiles.size)
        for rank in own_offsets:
            if tile.offsets[rank] != absent:
                tile.ranks[tile.offsets[rank]] = rank
        cuda.syncthreads()

    @register_jitable
    def count(
        ranks: np.ndarray, pivot: Index, corner: Index, table: np.ndarray, taps: tuple[int, int]
    ) -> WindowCounts:
        """Count what lies under one of the table's lists of taps."""
        below, ranked, nans, tap = int32(0), int32(0), int32(0), int32(taps[0])
        while tap < int32(taps[1]):
            rank = int32(ranks[uint32(corner + table[uint32(tap)])])
            below = int32(below + 1) if rank < pivot else below
            ranked = int32(ranked + 1) if rank < nan_rank else ranked
            nans = int32(nans + 1) if rank == nan_rank else nans
            tap = int32(tap + 1)
        return WindowCounts(below, ranked, nans)

    @register_jitable
    def slide(
        tile: Tile,
        run: Run,
        modes: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        geometry: tuple[Tiles, TapLists],
        numbers: Numbers,
    ) -> None:
        """Slide a window through a run, and write each result."""
        tiles, lists = geometry
        corner, pivot = run.corner, int32(position_of(tiles.size, numbers.parameter))
        below, ranked, nans = count(tile.ranks, pivot, corner, table, lists.whole)
        for step in range(run.length):
            if step:
                lost = count(tile.ranks, pivot, corner, table, lists.leaving)
                gained = count(tile.ranks, pivot, corner, table, lists.entering)
                below = int32(below + gained.below - lost.below)
                ranked = int32(ranked + gained.ranked - lost.ranked)
                nans = int32(nans + gained.nans - lost.nans)
                corner = int32(corner + tiles.strides[0])
            position, low, high = position_of(ranked, numbers.parameter), highest, highest
            wanted = int32(position)
            if is_mode and modes[step] != NO_REPEAT:
                low = high = tile.values[modes[step]]
            elif ranked and not nans:
                if below <= wanted:  # the pivot itself may be the first member on the way up
                    pivot, below = int32(pivot - 1), int32(below - 1)
                pivot = _walk(pivot, wanted - below, tile, corner, table, lists)
                after = _walk(pivot, 1 if wanted < position else 0, tile, corner, table, lists)
                below, low, high = wanted, tile.values[pivot], tile.values[after]
            valid = ranked + nans if numbers.counts_nan else ranked
            result = write(low, high, position - wanted, valid, nans > 0, numbers)
            output[run.point + step * run.point_step] = result

    @cuda.jit(launch_bounds=_threads)
    def slide_through_ranks(
        input: np.ndarray,
        table: np.ndarray,
        all_values: np.ndarray,
        all_integers: np.ndarray,
        output: np.ndarray,
        tiles: Tiles,
        lists: TapLists,
        numbers: Numbers,
    ) -> None:
        block, geometry = cuda.blockIdx.x, (tiles, lists)
        if in_shared:
            values = cuda.shared.array(room, value_of)
            integers = cuda.shared.array((_arrays, room), small)
        else:
            values, integers = all_values[block], all_integers[block]
        tile = Tile(values, integers[0], integers[1], integers[-2], integers[-1])
        started = cuda.shared.array(_stretches, np.int32)
        modes = cuda.local.array(LONGEST_RUN, np.int32)
        for number in range(block, tiles.layout.threads, cuda.gridDim.x):
            load_and_rank(tile, input, find_tile(integer(number), tiles), tiles, numbers)
            if is_mode:
                labels = label_repeats(tile, tiles.size, started)
            runs = tiles.runs[0] * tiles.runs[1] * tiles.runs[2]
            for each in range(cuda.threadIdx.x, runs, cuda.blockDim.x):
                run = find_run(integer(number), int32(each), tiles)
                if run.length > 0:
                    if is_mode:
                        find_modes(modes, tile, labels, run, table, geometry)
                    slide(tile, run, modes, table, output, geometry, numbers)

    return slide_through_ranks


def _count_arrays(reducer: Reducer) -> int:
    """Count the arrays of integers in a `Tile`. Only a mode has labels."""
    return 4 if isinstance(reducer, Mode) else 2


def _count_threads(reducer: Reducer, in_shared: bool) -> int:
    """For a mode, fewer threads leave each a larger histogram."""
    if in_shared:
        return BLOCK
    return GLOBAL_BLOCK // 2 if isinstance(reducer, Mode) else GLOBAL_BLOCK


def _count_blocks(tiles: Tiles, in_shared: bool) -> int:
    return min(tiles.layout.threads, MAX_GRID[0] if in_shared else blocks_for(SCRATCH, tiles.size))


def applies(problem: KernelProblem) -> bool:
    if any(axis.kind != STRIDED for axis in problem.windows.axes):
        return False
    tiles = cut_tiles(problem)
    cost = SHARED_COST
    if tiles.size > shared_room(problem):  # and a few such tiles would leave most of the GPU idle
        cost = GLOBAL_COST * blocks_for(FULL_GPU, _count_blocks(tiles, False) * GLOBAL_BLOCK)
    pays = problem.planes * problem.windows.reads >= cost * tiles.layout.threads * tiles.size
    return pays and tiles.size < 2**30 and bool(tap_mask(problem).any())


def plan(problem: KernelProblem) -> Kernel:
    order, tiles, room = order_for(problem), cut_tiles(problem), shared_room(problem)
    (table, lists), in_shared = list_taps(problem, tiles), tiles.size <= room
    integer = index_type_for(list_dimensions(problem))
    counter = np.int16 if problem.windows.most_taps < 2**15 else np.int32
    kernel = _kernel(problem.reducer, order, room if in_shared else 0, counter, integer)
    blocks, pairs = _count_blocks(tiles, in_shared), blocks_for(tiles.size, 2)
    threads = min(pairs, _count_threads(problem.reducer, in_shared))
    scalars = tiles, lists, problem.numbers
    launch = Prepared(kernel, (blocks, 1, 1), (threads, 1, 1), scalars, flat=in_shared)
    rows = 0 if in_shared else blocks
    values = packed((rows, tiles.size), order.dtype)
    integers = packed((rows, _count_arrays(problem.reducer), tiles.size), np.dtype(np.int32))
    return with_scratch(launch, table, values, integers)
