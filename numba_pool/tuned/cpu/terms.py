"""What the CPU's summing kernels add up, and what they make of the sum.

An average adds the elements and divides. An Lp norm adds their powers, divides, and takes a root.
Either backward pass adds the gradients of the windows that cover an element, and Lp's multiplies
that by the element's slope. The kernels differ only in the order in which they add.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._backend.dtypes import adding_type
from ..._core.operator import Family, Problem
from ...intervals import Triple
from ..axes import Axes, Axis, common_count, is_steep, most_covers, shapes, taps
from .simd import load_edge, short_loop, sqrt, where
from .tiles import Tile, inlined, list_covers, list_windows, span_of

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


def terms_each(axes: Axes, how: Summing) -> tuple[int, int]:
    """Count the lines that a result draws on, and the columns."""
    deep, high, wide = (most_covers(a) if how.backward else min(a.kernel, a.size) for a in axes)
    return deep * high, wide


def working_type(dtypes: tuple[np.dtype, ...], additions: int, power: float = 1.0) -> Any:
    """Choose what to add up in, if a term passes through so many additions."""
    return np.float64 if is_steep(power) else adding_type(dtypes, additions).type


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
    listed = np.empty(count * repeat + 16, like.dtype)
    for place in range(len(listed)):
        short_loop()
        if place % repeat == 0:
            divisor = taps(first + place // repeat, axis, table) if place < count * repeat else 1
        listed[place] = divisor
    return listed


@register_jitable
def window_sources(axes: Axes, tile: Tile, table: np.ndarray) -> Any:
    """List what a tile's results draw on: the shape of that plane, and steps and ranges in it."""
    slabs, rows = list_windows(axes, 0, tile, table), list_windows(axes, 1, tile, table)
    steps = axes[0].dilation, axes[1].dilation, axes[2].dilation
    return shapes(axes)[0], steps, slabs, rows, list_windows(axes, 2, tile, table)


@register_jitable
def cover_sources(axes: Axes, tile: Tile, table: np.ndarray) -> Any:
    """The same going backward, where an element draws on the windows that cover it."""
    slabs, rows = list_covers(axes, 0, tile, table), list_covers(axes, 1, tile, table)
    steps = axes[0].period, axes[1].period, axes[2].period
    return shapes(axes)[1], steps, slabs, rows, list_covers(axes, 2, tile, table)


@register_jitable
def list_divisors(
    axes: Axes, tile: Tile, table: np.ndarray, sources: Any, backward: bool, repeat: int, like: Any
) -> Any:
    """Give the first of a tile's windows, and `list_taps` from there along each axis.

    The windows are the results going forward, and the sources going backward.
    """
    first, counts = tile.first, tile.extent
    if backward:
        _, steps, slabs, rows, columns = sources
        front, deep = span_of(slabs[0], slabs[1], steps[0])
        top, high = span_of(rows[0], rows[1], steps[1])
        left, wide = span_of(columns[0], columns[1], steps[2])
        first, counts = (front, top, left), (deep, high, wide)
    slab_taps = list_taps(axes[0], table, first[0], counts[0], 1, like)
    row_taps = list_taps(axes[1], table, first[1], counts[1], 1, like)
    return first, slab_taps, row_taps, list_taps(axes[2], table, first[2], counts[2], repeat, like)


@inlined
def list_line_taps(line_taps: np.ndarray, slabs: Triple, rows: Triple, divisors: Any) -> None:
    """For each of `list_lines`' rows of windows, list what it divides by, apart from widths."""
    first, slab_taps, row_taps, _ = divisors
    for slab in range(slabs[1]):
        deep = slab_taps[np.uint64(slabs[0] + slab * slabs[2] - first[0])]
        for row in range(rows[1]):
            short_loop()
            high = row_taps[np.uint64(rows[0] + row * rows[2] - first[1])]
            line_taps[np.uint64(slab * rows[1] + row)] = deep * high
