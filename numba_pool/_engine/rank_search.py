"""Finding the one or two elements that a rank was made from, which are those that get its gradient.

Since the result is known, nothing has to be sorted. One scan of the window finds the first tap that
equals the result. If the result lies between two values, two more scans find those.

The reference kernels and the tuned ones share this search. They differ in how they scan a window.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..reducers import Number, part_way
from .arrays.dtypes import like
from .reduction import Numbers

NO_TAP = -1

# ``step(state, target, tap, value, counts)`` gives the state of a scan after one more tap. A `tap`
# is any number, other than `NO_TAP`, that the kernel tells the taps of a window apart by.
Step = Callable[..., tuple]
# ``scan(state, target, window, numbers)`` takes a step for each tap and gives the last state. It
# goes backwards, so that the first of a tie is the one that stays.
Scan = Callable[..., tuple]


class Side(NamedTuple):
    """The count of `taps` on one side of a result, and the `value` and `tap` of the nearest."""

    taps: int
    value: Number
    tap: int


@register_jitable
def _match_result(state: tuple, result: Number, tap: int, value: Number, counts: bool) -> tuple:
    count, equal = state
    is_result = counts & ((value == result) | (value != value))
    return like(count + (1 if counts else 0), count), tap if is_result else equal


@register_jitable
def _approach_result(state: tuple, result: Number, tap: int, value: Number, counts: bool) -> tuple:
    smaller, low_value, larger, high_value = state
    is_smaller, is_larger = counts & (value < result), counts & (value > result)
    return (
        like(smaller + (1 if is_smaller else 0), smaller),
        max(low_value, value if is_smaller else like(-math.inf, value)),
        like(larger + (1 if is_larger else 0), larger),
        min(high_value, value if is_larger else like(math.inf, value)),
    )


@register_jitable
def _match_pair(state: tuple, pair: tuple, tap: int, value: Number, counts: bool) -> tuple:
    low, high = state
    is_low, is_high = counts & (value == pair[0]), counts & (value == pair[1])
    return tap if is_low else low, tap if is_high else high


def searches(
    scanner: Callable[[Step], Scan], integer: type = np.int64
) -> tuple[Callable[..., tuple[int, int]], Callable[..., tuple[Side, Side]]]:
    """Make `find_equal` and `find_sides`, from a function that makes a scan out of a step."""
    steps = _match_result, _approach_result, _match_pair
    match_result, approach_result, match_pair = map(scanner, steps)

    @register_jitable
    def find_equal(window: tuple, result: Number, numbers: Numbers) -> tuple[int, int]:
        """Count a window's values, and find the first that is its result."""
        return match_result((integer(0), integer(NO_TAP)), result, window, numbers)

    @register_jitable
    def find_sides(window: tuple, result: Number, numbers: Numbers) -> tuple[Side, Side]:
        start = integer(0), like(-math.inf, result), integer(0), like(math.inf, result)
        smaller, low_value, larger, high_value = approach_result(start, result, window, numbers)
        # Keeping the taps in that scan would make each step wait much longer for the last.
        not_found = integer(NO_TAP), integer(NO_TAP)
        low, high = match_pair(not_found, (low_value, high_value), window, numbers)
        return Side(smaller, low_value, low), Side(larger, high_value, high)

    return find_equal, find_sides


def source_finder(
    find_equal: Callable[..., tuple[int, int]], find_sides: Callable[..., tuple[Side, Side]]
) -> Callable[..., tuple[int, int, float]]:
    @register_jitable
    def find_sources(window: tuple, result: Number, numbers: Numbers) -> tuple[int, int, float]:
        """Find the two taps that a quantile lies between, and how far it is from the lower one."""
        count, equal = find_equal(window, result, numbers)
        if count < numbers.least:
            return NO_TAP, NO_TAP, 0.0
        position = part_way(count, numbers.parameter)
        rank = int(position)
        if rank == position or result != result:
            return equal, NO_TAP, 0.0
        # The sources hold the nearest values on each side. But a tie or rounding can make the
        # result equal to one of them, which shows as too few values on that side.
        below, above = find_sides(window, result, numbers)
        low = below.tap if below.taps > rank else equal
        high = above.tap if above.taps > count - rank - 2 else equal
        return low, high, position - rank

    return find_sources
