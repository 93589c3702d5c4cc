"""Finding the one or two elements that a rank was made from, which are those that get its gradient.

The reference kernels and the tuned ones share this search. They differ in how they read a tap.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from numba.extending import register_jitable

from ..reducers import Number, part_way
from .arrays.dtypes import like
from .reduction import Numbers

AnyWindow = TypeVar("AnyWindow")


def source_finder(
    shape_of: Callable[[AnyWindow], tuple[int, int]],
    read: Callable[[AnyWindow, int, int, Numbers], tuple[Number, bool]],
) -> Callable[[AnyWindow, Number, Numbers], tuple[int, int, float]]:
    """Make `find_sources`, for windows whose taps are numbered row by row.

    ``read(window, row, column, numbers)`` gives the value of a tap, and whether it counts.
    """

    @register_jitable
    def find_sources(window: AnyWindow, result: Number, numbers: Numbers) -> tuple[int, int, float]:
        """Find the two taps that a quantile lies between, and how far it is from the lower one.

        A tap is -1 if there is none. Since the result is known, nothing has to be sorted.
        """
        (rows, columns), count, equal = shape_of(window), 0, -1
        for row in range(rows - 1, -1, -1):  # backwards, so that the first of a tie stays
            for column in range(columns - 1, -1, -1):
                value, counts = read(window, row, column, numbers)
                count += 1 if counts else 0
                is_result = counts & ((value == result) | (value != value))
                equal = row * columns + column if is_result else equal
        if count < numbers.least:
            return -1, -1, 0.0
        position = part_way(count, numbers.parameter)
        rank = int(position)
        if rank == position or result != result:
            return equal, -1, 0.0
        low, high = find_neighbours(window, result, equal, rank, count - rank - 2, numbers)
        return low, high, position - rank

    @register_jitable
    def find_neighbours(
        window: AnyWindow, result: Number, equal: int, before: int, after: int, numbers: Numbers
    ) -> tuple[int, int]:
        """Find the two taps that have so many others `before` and `after` them in sorted order.

        They hold the nearest values on each side of the result. But a tie or rounding can make the
        result equal to one of them, which shows as too few values on that side.
        """
        rows, columns = shape_of(window)
        lowest, highest = like(-math.inf, result), like(math.inf, result)
        low_value, high_value, smaller, larger = lowest, highest, 0, 0
        for row in range(rows):
            for column in range(columns):
                value, counts = read(window, row, column, numbers)
                is_smaller, is_larger = counts & (value < result), counts & (value > result)
                low_value = max(low_value, value if is_smaller else lowest)
                high_value = min(high_value, value if is_larger else highest)
                smaller += 1 if is_smaller else 0
                larger += 1 if is_larger else 0
        # Keeping the taps in that loop would make each step wait much longer for the last.
        low = high = -1
        for row in range(rows - 1, -1, -1):
            for column in range(columns - 1, -1, -1):
                value, counts = read(window, row, column, numbers)
                low = row * columns + column if counts & (value == low_value) else low
                high = row * columns + column if counts & (value == high_value) else high
        return (low if smaller > before else equal), (high if larger > after else equal)

    return find_sources
