"""Ranks of large moving windows on the CPU, at a cost near a window's rim and not its area.

The input under a tile of windows is sorted once, by `patches`, and each element is replaced by its
rank there, as in Suomela's median filter. A window is then a set of ranks, with a flag for each::

    patch    31  7 52 18 44       ranks    2  0  4  1  3
    window   ^^^^^^^^             flags    1 0 1 0 1          its second flag is rank 2, or 31

The window snakes through the tile, and each move clears the flags of one rim and sets those of the
other, whatever its shape. The wanted flag is seldom far from the last one, and 64 are counted at a
time. Missing elements and padding take a rank after all others, which is never counted.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ..axes import STRIDED, WHOLE, Axis, picked_taps, span
from ..rows import Kernel
from .keys import Keys, keys_for
from .patches import patch_ranker
from .simd import bit_count, inlined, lane_bits, short_loop, vector_of
from .simd_memory import held, load, on_stack
from .tiles import DEPTH, HEIGHT, INNER, WIDTH, axes_of, locate, overlap, tiled

LEAST_OVERLAP = 16  # windows over an element, from which sorting it once beats sorting each
LEAST_PATCH = 2**11  # elements, for a sort's buckets to be worth clearing
CACHED_PATCH = 2**15  # and those up to which a patch grows to four windows along each axis
MOST_PATCH = 2**31 - 2**8  # for ranks to fit an int32
BLOCK = 64  # flags

# For each axis that the window moves along, the fastest first, `table` begins with these: its
# place, a move's length in the patch, and where the table lists its front rim and its back.
_PLACE, _STEP, _FRONT, _BACK, _EACH = range(5)
_RUNS = 3 * _EACH  # then come the start and the stop of each run of taps, up to the first rim


@inlined
def flag_at(flags: np.ndarray, wanted: int, block: int, below: int) -> tuple[int, int, int]:
    """Find the set flag with `wanted` others before it, starting from a block with `below` before.

    Gives its rank, its own block, and the flags before that.
    """
    blank = vector_of(np.int8(0), BLOCK)
    bits = lane_bits(load(flags, block, blank) < 0)
    while below > wanted:
        block -= BLOCK
        bits = lane_bits(load(flags, block, blank) < 0)
        below -= bit_count(bits)
    while below + bit_count(bits) <= wanted:
        below, block = below + bit_count(bits), block + BLOCK
        bits = lane_bits(load(flags, block, blank) < 0)
    rank, rest = 0, wanted - below
    for half in range(5, -1, -1):  # by masks, since a branch here would be a coin toss
        lower = bit_count(bits >> rank & (1 << (1 << half)) - 1)
        passed = (lower - rest - 1) >> 63
        rank, rest = rank + (1 << half & passed), rest - (lower & passed)
    return block + rank, block, below


@register_jitable
def _move(table: np.ndarray, tile: np.ndarray, axis: int, backwards: int) -> Any:
    """Give a move's steps in the patch and the result, its rims in the table, and their length."""
    head = axis * _EACH
    step, front, back = table[head + _STEP], table[head + _FRONT], table[head + _BACK]
    out_step = tile[table[head + _PLACE]].out_pitch * tile[INNER].size
    if backwards:
        return -step, -out_step, front, back, back - front
    return step, out_step, back, front, back - front


@functools.cache
def _kernel(ranking: Keys) -> Any:
    position, write, rank_patch = ranking.position, ranking.write, patch_ranker(ranking)

    @njit
    def slide_through_ranks(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        setting: int,
    ) -> None:
        """A tile lies in one plane. The table ends with a patch's shape."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        shape, inner = (table[-3], table[-2], table[-1]), tile[INNER].size
        ranks, in_order, nan = rank_patch(input, mask, tile, shape, numbers)
        flags, target = np.empty(nan + 2 * BLOCK, np.int8), tile[INNER].first
        for rank in range(len(flags)):
            flags[rank] = 0
        for place in range(INNER):
            target += tile[place].first * tile[place].out_pitch * inner
        at = count = nans = block = below = 0
        for run in range(_RUNS, table[_FRONT], 2):
            for slot in range(table[run], table[run + 1]):
                short_loop()
                flags[ranks[slot]] = -1
                count, nans = count + (ranks[slot] < nan), nans + (ranks[slot] == nan)

        along, across = tile[table[_PLACE]].extent, tile[table[_EACH + _PLACE]].extent
        lines = across * tile[table[2 * _EACH + _PLACE]].extent
        for line in range(lines):
            move = _move(table, tile, 0, line & 1)
            for column in range(along):
                exact = position(count, numbers.parameter)
                wanted, low, high = np.int64(exact), 0, 0
                if count:
                    low, block, below = flag_at(flags, wanted, block, below)
                    high = flag_at(flags, wanted + 1, block, below)[0] if exact > wanted else low
                keys = in_order[np.uint64(low)], in_order[np.uint64(high)]
                write(output, vacant, target, *keys, exact - wanted, count, nans, numbers)

                if column == along - 1:  # turn into the next line, or the next slab of them
                    if line == lines - 1:
                        break
                    slab, is_last = line // across, (line + 1) % across == 0
                    move = _move(table, tile, 1 + is_last, 0 if is_last else slab & 1)
                step, out_step, leaving, entering, rim = move
                for each in range(rim):
                    short_loop()
                    old = ranks[np.uint64(at + table[np.uint64(leaving + each)])]
                    new = ranks[np.uint64(at + step + table[np.uint64(entering + each)])]
                    flags[old], flags[new] = 0, -1
                    below += (new < block) - (old < block)
                for each in range(rim if nan < len(ranks) else 0):  # unless all are ordinary
                    short_loop()
                    old = ranks[np.uint64(at + table[np.uint64(leaving + each)])]
                    new = ranks[np.uint64(at + step + table[np.uint64(entering + each)])]
                    count += (new < nan) - (old < nan)
                    nans += (new == nan) - (old == nan)
                at, target = at + step, target + out_step

    return slide_through_ranks


def _extents(axes: Sequence[Axis]) -> list[int]:
    """Shape a tile. The larger its patch, the less is sorted twice, but the sparser the flags."""

    def spanning(windows: int) -> list[int]:
        parts = [-(-a.windows // (windows * -(-a.kernel // a.stride))) for a in axes]
        return [
            -(-a.windows // n) if a.kernel > a.stride else 1
            for a, n in zip(axes, parts, strict=True)
        ]

    def size(windows: int) -> int:
        return math.prod(map(span, axes, spanning(windows)))

    windows = next((n for n in (3, 2) if size(n) <= CACHED_PATCH), 1)
    while size(windows) < LEAST_PATCH and windows < LEAST_PATCH:
        windows += windows // 3 or 1
    return spanning(windows)


def _rims(picked: np.ndarray, axis: int, stride: int) -> list[np.ndarray]:
    """List the taps that are new to a window after a move along an axis, and those before one."""
    taps = np.moveaxis(picked, axis, 0)
    front, back = taps.copy(), taps.copy()
    front[:-stride] &= ~taps[stride:]
    back[stride:] &= ~taps[:-stride]
    return [np.argwhere(np.moveaxis(rim, 0, axis)) for rim in (front, back)]


def applies(problem: KernelProblem) -> bool:
    axes = axes_of(problem)
    if any(axis.kind not in (STRIDED, WHOLE) or axis.dilation > 1 for axis in axes):
        return False
    crowded = problem.footprint is not None or overlap(axes) >= LEAST_OVERLAP
    return crowded and math.prod(map(span, axes, _extents(axes))) <= MOST_PATCH


def plan(problem: KernelProblem) -> Kernel:
    axes = axes_of(problem)
    extents, picked, places = _extents(axes), picked_taps(problem, axes), (DEPTH, HEIGHT, WIDTH)
    shape = [span(axes[place], extents[place]) for place in places]
    pitches = np.array([shape[1] * shape[2], shape[2], 1])
    moves: list[Any] = []
    for axis, place in enumerate(places):
        stride = axes[place].stride
        rims = _rims(picked, axis, stride) if extents[place] > 1 else [np.empty((0, 3), int)] * 2
        moves.append((place, stride * pitches[axis], *(rim @ pitches for rim in rims)))
    # Most moves are along the axis with the shortest rim.
    moves.sort(key=lambda move: (extents[move[0]] == 1, len(move[2]), move[1]))
    lasts, firsts = (rim @ pitches for rim in _rims(picked, 2, 1))
    parts, heads = [np.stack([firsts, lasts + 1], axis=1).ravel()], []
    for place, step, front, back in moves:
        start = _RUNS + sum(map(len, parts))
        heads += [place, step, start, start + len(front)]
        parts += [front, back]
    table = np.concatenate([heads, *parts, shape], dtype=np.int64)
    return tiled(problem, _kernel(keys_for(problem)), axes, extents, 0, table)
