"""Any rank of large windows that overlap, on a GPU, by ranking a tile once.

A block sorts a tile of the input, and notes each element's *rank* in it. A thread then slides a
window through the tile, and keeps a *pivot*: a rank, and the number of the window's elements below
it. A step changes that number only by the elements at the window's rim. The pivot then walks along
the sorted tile to the wanted element, which is seldom far::

    sorted tile     1   2   4   4   5   7   8   9
    in the window   .   x   .   x   .   .   x   x
                            ^ - - - - - - > ^        from a pivot with 1 below, to the third

So a result costs about k steps and not k squared, for any type, and for any footprint. The tile is
in shared memory, unless the windows are too large for that.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.transfer import upload
from ..._engine.arrays.views import View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...intervals import Triple
from ..rows import Kernel
from .axes import Axes, seven_axes
from .digits import split
from .grid import BLOCK, divide
from .launching import storing_bits
from .ordering import Order, order_for
from .rims import Rims, Tiles, cut_tiles, holds, list_rims
from .taps import count_taps, is_strided

TILE = 4096  # elements, a power of two. With keys of 8 bytes they fill a block's shared memory.
LEAST_OVERLAP = 16  # windows over an element, below which sorting each is quicker
SCRATCH = 2**24  # elements in all the tiles that are in global memory, unless one is larger


@register_jitable
def _unravel(place: int, shape: Triple) -> Triple:
    line, column = divide(place, shape[2], np.uint32)
    slab, row = divide(line, shape[1], np.uint32)
    return slab, row, column


@cuda.jit(device=True)
def _bitonic_sort(keys: np.ndarray, places: np.ndarray, size: int) -> None:
    """Order by key and then by place. Each merge first mirrors its upper half, so all runs rise."""
    length = np.uint32(2)
    while length <= size:
        half, flip = np.uint32(length // 2), np.uint32(length - 1)
        while half:
            pair = np.uint32(cuda.threadIdx.x)
            while pair < np.uint32(size // 2):
                one = np.uint32(2 * pair - (pair & np.uint32(half - 1)))
                other = np.uint32(one ^ flip)
                left, right, first, second = keys[one], keys[other], places[one], places[other]
                if (right < left) | (right == left) & (second < first):
                    keys[one], keys[other], places[one], places[other] = right, left, second, first
                pair = np.uint32(pair + cuda.blockDim.x)
            cuda.syncthreads()
            half = flip = np.uint32(half // 2)
        length = np.uint32(2 * length)


@register_jitable
def _walk(places: Any, rank: Any, step: Any, members: Any, window: Any) -> Any:
    """Step through the ranks until so many `members` of the window have been met."""
    while members:
        rank = np.int32(rank + step)
        members = np.int32(members - holds(window, places[np.uint32(rank)]))
    return rank


@functools.cache
def _kernel(order: Order, capacity: int, offset: Any) -> Any:
    """`capacity` is that of shared memory, or 0 to do without."""
    key, _highest, _, read, position_of, result = order
    small: Any = np.uint16 if capacity else np.int32
    # The rank of a NaN that spoils its windows, and of what is missing. Neither has a place.
    _spoils, _absent = small(np.iinfo(small).max - 1), small(np.iinfo(small).max)

    @cuda.jit(device=True)
    def rank_tile(tile: Any, input: Any, at: Any, axes: Axes, tiles: Tiles, numbers: Any) -> None:
        (keys, places, ranks), (start, origin) = tile, at
        cuda.syncthreads()
        for place in range(cuda.threadIdx.x, tiles.size, cuda.blockDim.x):
            position, source, inside = _unravel(place, tiles.shape), start, True
            for axis in range(3):
                index = origin[axis] + position[axis] - axes[axis].before
                source += index * tiles.pitches[axis]
                inside &= (index >= 0) & (index < axes[axis].size)
            value, there, spoils = _highest, False, False
            if inside:
                value, there, spoils = read(input[source], numbers)
            keys[place], ranks[place] = value, _spoils if spoils else _absent
            places[place] = place if there and not spoils else _absent
        cuda.syncthreads()
        _bitonic_sort(keys, places, tiles.size)
        for rank in range(cuda.threadIdx.x, tiles.size, cuda.blockDim.x):
            if places[rank] != _absent:
                ranks[places[rank]] = rank
        cuda.syncthreads()

    @register_jitable
    def recount(counts: Any, sign: int, ranks: Any, window: Any, ends: Any, pivot: Any) -> Any:
        """Add one list of taps to the counts: below the pivot, sorted, and spoiling."""
        (table, _, corner), below, count, spoiling = window, np.int32(0), np.int32(0), np.int32(0)
        tap = np.int32(ends[0])
        while tap < np.int32(ends[1]):
            rank, tap = np.int32(ranks[np.uint32(corner + table[tap])]), np.int32(tap + 1)
            below = np.int32(below + (rank < pivot))
            count = np.int32(count + (rank < _spoils))
            spoiling = np.int32(spoiling + (rank == _spoils))
        return counts[0] + sign * below, counts[1] + sign * count, counts[2] + sign * spoiling

    @register_jitable
    def at_rank(tile: Any, window: Any, pivot: Any, counts: Any, numbers: Numbers) -> Any:
        """Give a window's result, and the new pivot and counts."""
        (keys, places, _), (below, count, spoiling) = tile, counts
        position, low, high = position_of(count, numbers.parameter), _highest, _highest
        if count and not spoiling:
            wanted = int(position)
            down = below > wanted
            members = np.int32(below - wanted if down else wanted - below + 1)
            start, step = np.int32(pivot if down else pivot - 1), np.int32(-1 if down else 1)
            pivot, below = _walk(places, start, step, members, window), wanted
            between = np.int32(wanted < position)
            low, high = keys[pivot], keys[_walk(places, pivot, np.int32(1), between, window)]
        there = count + spoiling * numbers.counts_nan
        value = result(low, high, position, there, spoiling > 0, numbers)
        return value, pivot, (below, count, spoiling)

    @cuda.jit(launch_bounds=BLOCK)
    def slide_through_ranks(
        input: np.ndarray,
        table: np.ndarray,
        key_room: np.ndarray,
        room: np.ndarray,
        output: np.ndarray,
        axes: Axes,
        tiles: Tiles,
        rims: Rims,
        numbers: Numbers,
    ) -> None:
        if capacity:
            keys = cuda.shared.array(capacity, key)
            places = cuda.shared.array(capacity, small)
            tile = keys, places, cuda.shared.array(capacity, small)
        else:
            tile = key_room[cuda.blockIdx.x], room[cuda.blockIdx.x, 0], room[cuda.blockIdx.x, 1]
        for number in range(cuda.blockIdx.x, tiles.count, cuda.gridDim.x):
            rest, source, target, origin = offset(number), 0, 0, (0, 0, 0)
            for axis in range(7):
                digit, rest = split(rest, tiles.digits[axis], offset)
                index: Any = np.int64(digit)
                if axis % 2:
                    origin = origin[1], origin[2], index * tiles.corners[axis // 2]
                else:
                    source += index * tiles.digits[axis].leap
                    target += index * tiles.out_pitches[axis]
            rank_tile(tile, input, (source, origin), axes, tiles, numbers)

            for run in range(cuda.threadIdx.x, tiles.run_count, cuda.blockDim.x):
                first, pivot = _unravel(run, tiles.runs), np.int32(tiles.size // 2)
                window, counts = (table, rims.extent, 0), (0, 0, 0)
                for step in range(tiles.run):
                    corner, at, in_tile, wanted = 0, target, True, True
                    for axis in range(3):
                        own = first[axis] * tiles.run + step if axis == tiles.along else first[axis]
                        corner, point = corner * tiles.shape[axis] + own, origin[axis] + own
                        if axes[axis].stride > 1:
                            point, left = divide(point, axes[axis].stride, offset)
                            wanted &= left == 0
                        in_tile &= (own < tiles.corners[axis]) & (point < axes[axis].windows)
                        at += point * tiles.out_pitches[2 * axis + 1]
                    if not in_tile:
                        break
                    if step:
                        counts = recount(counts, -1, tile[2], window, rims.leaving, pivot)
                    window, new = (table, rims.extent, corner), rims.entering if step else rims.taps
                    counts = recount(counts, 1, tile[2], window, new, pivot)
                    if wanted:
                        output[at], pivot, counts = at_rank(tile, window, pivot, counts, numbers)

    return slide_through_ranks


def applies(problem: KernelProblem) -> bool:
    axes = seven_axes(problem)
    overlap = math.prod(axis.windows / axis.size for axis in axes)
    plain = is_strided(problem) and all(axis.dilation == 1 for axis in axes)
    return plain and overlap * count_taps(problem) >= LEAST_OVERLAP


def plan(problem: KernelProblem) -> Kernel:
    order, (tiles, offset) = order_for(problem), cut_tiles(problem, TILE)
    (table, rims), shared = list_rims(problem, tiles), tiles.size <= TILE
    blocks = min(tiles.count, 2**31 - 1 if shared else max(SCRATCH // tiles.size, 1))
    keys = packed((0 if shared else blocks, tiles.size), np.dtype(order.key))
    ranks = packed((keys.shape[0], 2, tiles.size), np.dtype(np.int32))
    kernel, block = _kernel(order, TILE * shared, offset), (tiles.threads, 1, 1)
    scalars = tuple(seven_axes(problem)[1::2]), tiles, rims, problem.numbers
    launch = Prepared(kernel, (blocks, 1, 1), block, scalars, shared)

    def run(input: View, output: View) -> None:
        room = map(input.seen_as if shared else input.place.scratch, (keys, ranks))
        launch(input.flat(), upload(input.place, table), *room, output.flat())

    return storing_bits(run, problem.target)
