"""What an average divides by: the number of taps in a window, where that depends on geometry alone.

It is a product of one count for each axis. Along most axes every window has the same count, and
those are multiplied together before the launch.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import STRIDED, Axis, count_taps, unpooled_axis
from ..._engine.problem import KernelProblem
from .dimensions import POOLED, list_dimensions
from .indexing import Digit, Index, index_along, item


class Counts(NamedTuple):
    """`factor` holds the common counts. An axis that adds nothing more has a kernel of 1.

    `digits` give a result's index along depth, height and width from its offset.
    """

    factor: float
    axes: tuple[Axis, ...]
    digits: tuple[Digit, ...]


def plan_counts(problem: KernelProblem, vector: int = 1) -> Counts:
    reduction, (axes, table) = problem.reduction, problem.windows.for_kernels()
    factor = reduction.divisor or 1.0
    if problem.footprint is not None:  # under padding, the states count their own taps
        factor = float(problem.windows.most_taps)
    varying = []
    for axis in axes:
        if reduction.count_padding or axis.overhangs:
            axis = axis.with_padding()
        ends = {count_taps(index, axis, table) for index in (0, axis.windows - 1)}
        if reduction.divisor or problem.footprint is not None:
            axis = unpooled_axis(axis.windows)
        elif axis.windows == 1 or (axis.kind == STRIDED and ends == {axis.kernel}):
            factor, axis = factor * int(ends.pop()), unpooled_axis(axis.windows)
        varying.append(axis.trimmed())
    pooled = [list_dimensions(problem, vector)[number] for number in POOLED]
    digits = tuple(Digit.of(dimension.target_step, dimension.axis.windows) for dimension in pooled)
    return Counts(factor / reduction.unit, tuple(varying), digits)


def split_counts(counts: Counts, pooled: Collection[int]) -> tuple[Counts, list[Axis]]:
    """Take some of the seven axes out of `counts`, for a kernel that uses `strided_taps`."""
    axes = dict(zip(POOLED, counts.axes, strict=True))
    rest = [unpooled_axis(1) if number in pooled else axis for number, axis in axes.items()]
    return counts._replace(axes=tuple(rest)), [axes[number] for number in pooled]


@register_jitable
def window_count(offset: Index, counts: Counts, table: np.ndarray) -> float:
    """Give the count for the result at `offset`."""
    count = counts.factor
    for number in range(3):
        axis, digit = item(counts.axes, number), item(counts.digits, number)
        if axis.kernel > 1:
            count *= count_taps(np.int64(index_along(offset, digit)), axis, table)
    return count


@register_jitable
def strided_taps(index: Index, axis: Axis) -> Index:
    """Do `count_taps` in a few instructions, for strided windows without dilation or a border."""
    start = like(index * axis.stride - axis.before, index)
    stop = min(like(start + axis.kernel, index), like(axis.size, index))
    return like(stop - max(start, like(0, index)), index)


@register_jitable
def strided_count(offset: Index, counts: Counts) -> float:
    """Do `window_count` with `strided_taps`."""
    count = counts.factor
    for number in range(3):
        axis, digit = item(counts.axes, number), item(counts.digits, number)
        if axis.kernel > 1:
            count *= strided_taps(index_along(offset, digit), axis)
    return count
