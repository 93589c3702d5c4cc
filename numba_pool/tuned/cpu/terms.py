"""What the CPU's summing kernels add up, and what they make of the sum.

An average adds the elements and divides. An Lp norm adds their powers, divides, and takes a root.
Either backward pass adds the gradients of the windows that cover an element, and Lp's multiplies
that by the element's slope. The kernels differ only in the order in which they add.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._backend.dtypes import FLOAT32, HALVES
from ..._core.operator import Family, Problem
from ..axes import Axes, Axis, common_count, is_steep, taps
from .simd import load_edge, short_loop, sqrt, where
from .tiles import inlined

SHORT_SUM = 64  # additions in a row, beyond which float32 would start to drift
LONGEST_PRODUCT = 8  # whole powers up to this are multiplied out

PLAIN, SQUARES, PRODUCTS, POWERS = range(4)  # what is added up


class Summing(NamedTuple):
    backward: bool
    terms: int
    power: float
    divisor: float
    uneven: bool  # whether each window divides by its own taps as well


def summing(problem: Problem, axes: Axes) -> Summing:
    backward = problem.family in (Family.AVERAGE_BACKWARD, Family.LP_BACKWARD)
    count = common_count(axes)
    if problem.family in (Family.AVERAGE, Family.AVERAGE_BACKWARD):
        divisor = problem.averaging[1] or count
        return Summing(backward, PLAIN, 1.0, divisor or 1.0, not divisor)
    (power,), whole = problem.options, float(math.prod(problem.windows.kernel))
    multiplied = PRODUCTS if power in range(LONGEST_PRODUCT + 1) else POWERS
    terms = {1.0: PLAIN, 2.0: SQUARES}.get(power, multiplied)
    return Summing(backward, terms, power, (count or 1) / whole, not count)


def working_type(dtypes: tuple[np.dtype, ...], additions: int, power: float = 1.0) -> Any:
    """Choose what to add up in, if a term passes through so many additions."""
    narrow = all(dtype == FLOAT32 or dtype in HALVES for dtype in dtypes)
    return np.float32 if narrow and additions <= SHORT_SUM and not is_steep(power) else np.float64


@inlined
def term(value: Any, terms: int, power: float) -> Any:
    """Raise a vector to `power`. Only `POWERS` calls the C library, which goes lane by lane."""
    if terms == POWERS:
        return value**power
    product = value if terms == PLAIN else value * value
    for _ in range(2, int(power) if terms == PRODUCTS else 2):
        short_loop()
        product = product * value
    return product


@inlined
def root(total: Any, terms: int, power: float) -> Any:
    if terms == PLAIN:
        return total
    return sqrt(total) if terms == SQUARES else total ** (1 / power)


@inlined
def times_slope(shares: Any, input: np.ndarray, at: int, terms: int, power: float) -> Any:
    """Multiply by ``input[at:] ** (power - 1)``, but leave 0 where no gradient came."""
    if terms == PLAIN:
        return shares
    slope = load_edge(input, at, shares, True)
    slope = slope if terms == SQUARES else term(slope, terms, power - 1)
    return where(shares != 0, shares * slope, shares)


@register_jitable
def list_taps(
    axis: Axis, table: np.ndarray, first: int, count: int, repeat: int, like: np.ndarray
) -> np.ndarray:
    """List what some windows divide by along one axis, each `repeat` times, with room to spare."""
    listed = np.empty(count * repeat + 8, like.dtype)
    for place in range(len(listed)):
        short_loop()
        if place % repeat == 0:
            divisor = taps(first + place // repeat, axis, table) if place < count * repeat else 1
        listed[place] = divisor
    return listed
