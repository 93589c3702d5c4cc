"""Ranks of large moving windows of any type: sort the tile once, then slide a set of ranks.

Each element is rebitd by its rank in the tile, as in Suomela's median filter. No two have the
same, so a window is a set of small integers, with one bit for each::

    tile     31  7 52 18 44       ranks    2  0  4  1  3
    window   ^^^^^^^^             bits     1 0 1 0 1         the second set bit is rank 2, or 31

A move flips the bits of the elements that leave and enter. The wanted bit is seldom far from the
last one, and the search for it counts 64 bits at a time.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..intrinsics import count_bits
from .keys import Found, Position
from .passes import TilePasses
from .tiles import EdgeOffsets, Tile


@register_jitable(_nrt=False)
def _flip(bits: np.ndarray, rank: np.uint32) -> None:
    bits[np.uint64(rank) // np.uint64(64)] ^= np.uint64(1) << np.uint64(rank) % np.uint64(64)


@register_jitable(_nrt=False)
def _find_in_word(word: np.uint64, wanted: int) -> int:
    """Find the set bit with `wanted` others below it, by halving the word six times."""
    bit = 0
    for half in 32, 16, 8, 4, 2, 1:
        lower = count_bits((word >> np.uint64(bit)) & np.uint64((1 << half) - 1))
        passed = (lower - wanted - 1) >> 63  # all ones or none, since a branch would be a coin toss
        bit, wanted = bit + (half & passed), wanted - (lower & passed)
    return bit


@register_jitable(_nrt=False)
def _find(bits: np.ndarray, wanted: int, word: int, below: int) -> tuple[int, int, int]:
    """Find the set bit with `wanted` others before it, from a word with `below` set bits before it.

    Give the bit's number, its word, and the set bits before that.
    """
    while below > wanted:
        word -= 1
        below -= count_bits(bits[np.uint64(word)])
    while below + count_bits(bits[np.uint64(word)]) <= wanted:
        below += count_bits(bits[np.uint64(word)])
        word += 1
    return 64 * word + _find_in_word(bits[np.uint64(word)], wanted - below), word, below


@functools.cache
def _kernel(position: Position) -> Callable[..., None]:
    @njit(_nrt=False)
    def sliding_rank_set(
        tile: Tile,
        keys: np.ndarray,
        in_order: np.ndarray,
        found: Found,
        offsets: EdgeOffsets,
        ranks: np.ndarray,
        bits: np.ndarray,
        q: float,
    ) -> None:
        totals, starts, row_length = tile.totals[0], tile.starts, tile.axes[-2].count
        whole, leaving, entering = offsets
        ranks[: totals.slots] = 64 * len(bits) - 1  # holes share a rank that no search reaches
        for rank in range(totals.valid):
            ranks[in_order[rank]] = rank

        for first in range(0, totals.results, row_length):
            bits[:] = 0
            for tap in range(len(whole)):
                _flip(bits, ranks[starts[first] + whole[tap]])
            word = below = 0
            for window in range(first, first + row_length):
                start, previous, boundary = starts[window], starts[window - 1], 64 * word
                for tap in range(len(entering) if window > first else 0):
                    old, new = ranks[previous + leaving[tap]], ranks[start + entering[tap]]
                    _flip(bits, old)
                    _flip(bits, new)
                    below += (1 if new < boundary else 0) - (1 if old < boundary else 0)

                count = np.int64(found.counts[window]) if totals.has_holes else len(whole)
                if count > 0:
                    wanted = position(count, q)
                    low, word, below = _find(bits, int(wanted), word, below)
                    high = low
                    if wanted > int(wanted):
                        high = _find(bits, int(wanted) + 1, word, below)[0]
                    found.lows[window] = keys[in_order[low]]
                    found.highs[window] = keys[in_order[high]]

    return sliding_rank_set


def add_pass(
    passes: TilePasses, keys: np.ndarray, in_order: np.ndarray, found: Found, offsets: EdgeOffsets
) -> None:
    ranks = passes.scratch(np.uint32, passes.slots)
    bits = passes.scratch(np.uint64, passes.slots // 64 + 2)
    kernel, q = _kernel(passes.problem.reducer.position), passes.numbers.parameter
    passes.add(kernel, passes.tile, keys, in_order, found, offsets, ranks, bits, q)
