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

DIGIT_BITS = 8
LEADING_BITS = 32
MOST_SLOTS = 2**32 - 2**8  # for slots and ranks to fit a uint32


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
    places: np.ndarray,
) -> None:
    """Do a counting sort, which keeps slots with the same digit in their order."""
    last_digit, total = np.uint64(len(places) - 1), 0
    places[:] = 0
    for index in range(len(slots)):
        places[(keys[slots[index]] - lowest) >> shift & last_digit] += 1
    for digit in range(len(places)):
        places[digit], total = total, total + places[digit]
    for index in range(len(slots)):
        slot = slots[index]
        digit = (keys[slot] - lowest) >> shift & last_digit
        place = places[digit]
        target[place], places[digit] = slot, place + 1


@register_jitable(_nrt=False)
def _finish_by_insertion(keys: np.ndarray, slots: np.ndarray) -> bool:
    """Sort slots that are nearly in order. Give up, and return False, if they prove not to be."""
    moves = 0
    for index in range(1, len(slots)):
        slot, place = slots[index], index
        while place > 0 and keys[slots[place - 1]] > keys[slot]:
            slots[place] = slots[place - 1]
            place, moves = place - 1, moves + 1
        slots[place] = slot
        if moves > len(slots):
            return False
    return True


@njit(_nrt=False)
def radix_sort(
    tile: Tile, keys: np.ndarray, in_order: np.ndarray, spare: np.ndarray, places: np.ndarray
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

    # The leading half of a 64-bit key nearly always settles its place, so try that alone first.
    for skipped in max(bits - LEADING_BITS, 0), 0:
        for shift in range(skipped, bits, DIGIT_BITS):
            _sort_by_digit(keys, lowest, np.uint64(shift), slots, spare, places)
            slots, spare = spare, slots
        if skipped == 0 or _finish_by_insertion(keys, slots):
            break
    for index in range(count):
        in_order[index] = slots[index]


def add_sort(passes: TilePasses, keys: np.ndarray) -> np.ndarray:
    """Add the pass that sorts a tile, and give the array of its slots in order."""
    in_order, spare = (passes.scratch(np.uint32, passes.slots) for _ in range(2))
    places = passes.scratch(np.uint32, 2**DIGIT_BITS)
    passes.add(radix_sort, passes.tile, keys, in_order, spare, places)
    return in_order
