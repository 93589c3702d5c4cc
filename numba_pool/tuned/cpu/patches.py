"""Ranking the *patch* of a tile: all the input under its windows, and their padding.

A patch is stored as a block of *slots*, in the shape of the largest tile's. A radix sort orders its
ordinary elements, and each slot gets its element's rank, so that no two have the same. The NaNs
that spoil a window share the next rank, and all that is absent the one after.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .keys import ABSENT, ORDINARY, Keys
from .simd import bit_length
from .tiles import DEPTH, HEIGHT, INNER, WIDTH

SPARE_BITS = 19  # beyond those that would tell evenly spread keys apart: floats are far from that


@register_jitable
def _sorted_slots(keys: np.ndarray, slots: np.ndarray, count: int) -> np.ndarray:
    """Order the first `count` slots by their keys: a radix sort, a byte at a time from the lowest.

    The leading bytes of the keys' range nearly always leave little to do, so they are tried alone.
    """
    spare, starts = np.empty(count + 1, np.uint32), np.empty(256, np.uint32)
    lowest, highest = np.uint64(2**64 - 1), np.uint64(0)
    for each in range(count):
        lowest, highest = min(lowest, keys[slots[each]]), max(highest, keys[slots[each]])
    bits = bit_length(highest - lowest)
    ignored = max(bits - (bit_length(count) + SPARE_BITS) // 8 * 8, 0)
    while True:
        for digit in range(ignored, bits, 8):
            shift, total = np.uint64(digit), 0
            for bucket in range(256):
                starts[bucket] = 0
            for each in range(count):
                starts[np.uint8(keys[slots[each]] - lowest >> shift)] += 1
            for bucket in range(256):
                starts[bucket], total = total, total + starts[bucket]
            for each in range(count):
                slot = slots[each]
                at = np.uint8(keys[slot] - lowest >> shift)
                spare[starts[at]], starts[at] = slot, starts[at] + 1
            slots, spare = spare, slots
        if not ignored or _finished_soon(keys, slots, count):
            return slots
        ignored = 0


@register_jitable
def _finished_soon(keys: np.ndarray, slots: np.ndarray, count: int) -> bool:
    """Sort by insertion, but give up once there have been more moves than slots."""
    moves = 0
    for each in range(1, count):
        slot, at = slots[each], each
        while at and keys[slots[np.uint64(at - 1)]] > keys[slot]:
            slots[np.uint64(at)], at = slots[np.uint64(at - 1)], at - 1
        slots[np.uint64(at)], moves = slot, moves + each - at
        if moves > count:
            return False
    return True


@register_jitable
def _on_array(axis: Any) -> range:
    """Give the places along an axis of a patch that are not padding."""
    start = axis.first * axis.stride - axis.before
    length = (axis.extent - 1) * axis.stride + axis.kernel
    return range(max(-start, 0), min(length, axis.size - start))


def patch_ranker(ranking: Keys) -> Any:
    unsigned, look = ranking.unsigned, ranking.look

    @register_jitable
    def rank_patch(input: Any, mask: Any, tile: Any, shape: Any, numbers: Any) -> Any:
        """Give each slot's rank, each rank's key, and the rank of a NaN. The tile is one plane."""
        depth, height, width, inner = tile[DEPTH], tile[HEIGHT], tile[WIDTH], tile[INNER]
        size, origin, count = shape[0] * shape[1] * shape[2], 0, 0
        keys, slots = np.empty(size, unsigned), np.empty(size, np.uint32)
        ranks = np.empty(size, np.uint32)
        for each in range(size):
            ranks[each] = ABSENT
        for place in range(INNER):
            axis = tile[place]
            origin += (axis.first * axis.stride - axis.before) * axis.pitch
        lines, columns = _on_array(height), _on_array(width)
        for slab in _on_array(depth):
            for line in lines:
                start = (origin + slab * depth.pitch + line * height.pitch) * inner.size
                for column in columns:
                    slot = np.uint64((slab * shape[1] + line) * shape[2] + column)
                    at = start + column * inner.size + inner.first
                    keys[slot], ranks[slot] = look(input, mask, at, numbers)
                    slots[np.uint64(count)] = slot
                    count += ranks[slot] == ORDINARY

        slots, in_order = _sorted_slots(keys, slots, count), np.empty(count + 1, unsigned)
        for each in range(size):
            ranks[each] += count - 1
        for rank in range(count):
            ranks[slots[rank]], in_order[rank] = rank, keys[slots[rank]]
        return ranks, in_order, count

    return rank_patch
