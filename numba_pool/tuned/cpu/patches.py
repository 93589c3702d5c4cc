"""Ranking the *patch* of a tile: all the input under its windows, and their padding.

A patch is stored as a block of *slots*, in the shape of the largest tile's. A radix sort orders its
ordinary elements, and each slot gets its element's rank, so that no two have the same. The NaNs
that spoil a window share the next rank, and all that is absent the one after.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .keys import ABSENT, ORDINARY, Keys
from .tiles import DEPTH, HEIGHT, INNER, WIDTH


@register_jitable
def _sorted_slots(keys: np.ndarray, slots: np.ndarray, count: int, digits: int) -> np.ndarray:
    """Order the first `count` slots by their keys: a radix sort, from the lowest byte up."""
    spare, starts = np.empty(count + 1, np.uint32), np.empty(256 * digits, np.uint32)
    for bucket in range(256 * digits):
        starts[bucket] = 0
    for each in range(count):
        key = np.uint64(keys[slots[each]])
        for digit in range(digits):
            starts[np.uint64(256 * digit) + (key >> np.uint64(8 * digit) & np.uint64(255))] += 1
    for digit in range(digits):
        base, shift, total, fullest = np.uint64(256 * digit), np.uint64(8 * digit), 0, 0
        for bucket in range(256):
            size = starts[base + np.uint64(bucket)]
            starts[base + np.uint64(bucket)] = total
            total, fullest = total + size, max(fullest, size)
        if fullest < count:
            for each in range(count):
                slot = slots[each]
                at = base + (np.uint64(keys[slot]) >> shift & np.uint64(255))
                spare[starts[at]], starts[at] = slot, starts[at] + 1
            slots, spare = spare, slots
    return slots


@register_jitable
def _on_array(axis: Any) -> range:
    """Give the places along an axis of a patch that are not padding."""
    start = axis.first * axis.stride - axis.before
    length = (axis.extent - 1) * axis.stride + axis.kernel
    return range(max(-start, 0), min(length, axis.size - start))


def patch_ranker(ranking: Keys) -> Any:
    unsigned, look = ranking.unsigned, ranking.look
    digits = np.dtype(unsigned).itemsize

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

        slots, in_order = _sorted_slots(keys, slots, count, digits), np.empty(count + 1, unsigned)
        for each in range(size):
            ranks[each] += count - 1
        for rank in range(count):
            ranks[slots[rank]], in_order[rank] = rank, keys[slots[rank]]
        return ranks, in_order, count

    return rank_patch
