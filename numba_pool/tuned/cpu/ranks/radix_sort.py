"""Sorting the slots of a tile by their keys, a digit at a time.

A radix sort compares nothing, so the processor has no branch to mispredict, and the time hardly
depends on the data. Only the digits in which the keys differ are looked at, so a dozen labels take
one pass whatever their type.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import register_jitable

from .passes import TilePasses
from .tiles import VALID, Tile

DIGIT_BITS = 11  # so a float32 takes three passes, and the counts stay in the fastest cache


@register_jitable
def bit_length(number: int) -> int:
    return 64 - int(np.int64(leading_zeros(np.uint64(number))))


@register_jitable(_nrt=False)
def _sort_by_digit(
    keys: np.ndarray,
    lowest: np.uint64,
    shift: np.uint64,
    slots: np.ndarray,
    target: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Do a counting sort, which keeps slots with the same digit in their order."""
    last_digit, total = np.uint64(len(starts) - 1), 0
    starts[:] = 0
    for index in range(len(slots)):
        starts[(keys[slots[index]] - lowest) >> shift & last_digit] += 1
    for digit in range(len(starts)):
        starts[digit], total = total, total + starts[digit]
    for index in range(len(slots)):
        slot = slots[index]
        digit = (keys[slot] - lowest) >> shift & last_digit
        position = starts[digit]
        target[position], starts[digit] = slot, position + 1


@njit(_nrt=False)
def radix_sort(
    tile: Tile, keys: np.ndarray, in_order: np.ndarray, spare: np.ndarray, starts: np.ndarray
) -> None:
    """List the valid slots in the order of their keys, and note their number in the tile."""
    lowest, highest, count = np.uint64(2**64 - 1), np.uint64(0), 0
    for slot in range(tile.totals[0].slots):
        is_valid = tile.flags[slot] == VALID
        in_order[np.uint64(count)] = slot
        count += 1 if is_valid else 0
        lowest, highest = min(lowest, keys[slot]), max(highest, keys[slot] if is_valid else highest)
    tile.totals[0].valid = count
    slots, spare, bits = in_order[:count], spare[:count], bit_length(highest - lowest)
    for shift in range(0, bits, DIGIT_BITS):
        _sort_by_digit(keys, lowest, np.uint64(shift), slots, spare, starts)
        slots, spare = spare, slots
    for index in range(count):
        in_order[index] = slots[index]


def add_sort(passes: TilePasses, keys: np.ndarray) -> np.ndarray:
    """Add the pass that sorts a tile, and give the array of its slots in order."""
    in_order, spare = (passes.scratch(np.uint32, passes.slots) for _ in range(2))
    starts = passes.scratch(np.uint32, 2**DIGIT_BITS)
    passes.add(radix_sort, passes.tile, keys, in_order, spare, starts)
    return in_order
