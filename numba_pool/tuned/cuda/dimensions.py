"""A call's axes as the kernels get them: the windows along each, and its steps in memory.

An array has the seven axes of `_engine.problem`. A planner starts from `list_dimensions`, and may
then join or replace some of them. All of this is plain Python, which runs before the launch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._engine.axes import (
    FRACTIONAL,
    NO_ELEMENT,
    STRIDED,
    Axis,
    source_index,
    strided_axis,
    unpooled_axis,
)
from ..._engine.broadcasting import Broadcast
from ..._engine.problem import DEPTH, HEIGHT, INNER, WIDTH, KernelProblem
from .indexing import Digit, IndexType, index_type

POOLED = DEPTH, HEIGHT, WIDTH


class Ends(NamedTuple):
    """Just beyond an axis, position p has the element ``(before or after) + slope * p``."""

    before: int = NO_ELEMENT
    after: int = NO_ELEMENT
    slope: int = 0

    @classmethod
    def of(cls, axis: Axis) -> "Ends":
        nearest, second, last = (
            source_index(p, axis.size, axis.border) for p in (-1, -2, axis.size)
        )
        slope = nearest - second
        return cls(nearest + slope, last - slope * axis.size, slope)


class Dimension(NamedTuple):
    """The windows along an axis, and what one step along it means in each array.

    Attributes
    ----------
    step, target_step
        The distance between neighbours in the array that is read, and in the one that is written.
    position_step
        The same in the numbering of positions, for a fold that carries one.
    second
        How the second input is read.
    digit
        Gives a thread's index along this axis.
    """

    axis: Axis
    step: int = 0
    target_step: int = 0
    position_step: int = 0
    second: Broadcast = Broadcast()
    digit: Digit = Digit.of(1, 1)
    ends: Ends = Ends()


UNUSED = Dimension(unpooled_axis(1))


def dense_dimensions(axes: Sequence[Axis]) -> list[Dimension]:
    """Describe a source and a target that have these axes, slowest first, and no gaps."""
    return [
        Dimension(
            axis,
            step=math.prod(faster.size for faster in axes[number + 1 :]),
            target_step=math.prod(faster.windows for faster in axes[number + 1 :]),
        )
        for number, axis in enumerate(axes)
    ]


def list_dimensions(problem: KernelProblem, vector: int = 1) -> list[Dimension]:
    """Describe a call's seven axes. Offsets count vectors of so many channels."""
    axes = [axis.trimmed() for axis in problem.seven_axes()[0]]
    axes[INNER] = unpooled_axis(problem.inner // vector)
    position_steps = dict(zip(POOLED, problem.position_steps, strict=True))
    return [
        each._replace(
            position_step=position_steps.get(number, 0),
            second=problem.broadcast[number],
            ends=Ends.of(each.axis),
        )
        for number, each in enumerate(dense_dimensions(axes))
    ]


def flattened(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Join neighbouring axes that are each one window, so that a global pool reads one long row."""
    joined = list(dimensions)
    for slower, faster in (DEPTH, HEIGHT), (HEIGHT, WIDTH):
        rows, columns = joined[slower], joined[faster]
        width, size = columns.axis.size, rows.axis.size * columns.axis.size
        steps = (rows.step, rows.position_step, rows.second.step)
        ends = (columns.step * width, columns.position_step * width, columns.second.step * width)
        if rows.axis.is_whole and columns.axis.is_whole and steps == ends:
            row, second = strided_axis(size, 1, size, size), columns.second._replace(length=size)
            joined[slower], joined[faster] = UNUSED, columns._replace(axis=row, second=second)
    return joined


def backwards(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Describe a backward pass, which reads a value for each window and writes each element."""
    return [each._replace(step=each.target_step, target_step=each.step) for each in dimensions]


def pooled_among(dimensions: Sequence[Dimension]) -> list[int]:
    """List the dimensions along which a window is more than one element of the array."""
    return [n for n, d in enumerate(dimensions) if d.axis.kernel > 1 or not is_even(d.axis)]


def index_type_for(dimensions: Sequence[Dimension], *others: int) -> IndexType:
    """Choose a type that holds every offset and position, and a loop's step past the last one."""
    axes = [dimension.axis for dimension in dimensions]
    lengths = [max(axis.size, axis.windows, axis.extent) for axis in axes]
    positions = sum(n * d.position_step for n, d in zip(lengths, dimensions, strict=True))
    steps = [
        length + axis.stride + axis.dilation for length, axis in zip(lengths, axes, strict=True)
    ]
    return index_type(max(math.prod(lengths), positions, 2 * max(steps), *others))


def is_even(axis: Axis) -> bool:
    """Tell whether window i starts at ``i * stride``, and all its taps are on the array."""
    return axis.kind == STRIDED and axis.before == 0 and axis.extent <= axis.size


def stride_in_taps(axis: Axis) -> int:
    """Tell how many taps apart those windows start that share any."""
    return axis.stride * axis.period // axis.dilation


def most_covering(axis: Axis) -> int:
    """Bound how many windows along an axis can share an element."""
    if axis.kind == STRIDED:
        return min(axis.windows, -(-axis.kernel * axis.dilation // (axis.stride * axis.period)))
    if axis.kind == FRACTIONAL:
        return min(axis.windows, axis.kernel + 1)
    return min(axis.windows, axis.windows // axis.size + 2)


def tap_mask(problem: KernelProblem) -> np.ndarray:
    """Give the footprint, or a box of True, without the taps that are padding in every window."""
    axes = problem.windows.axes
    kept = [axis.trimmed() for axis in axes]
    if problem.footprint is None:
        return np.broadcast_to(True, [axis.kernel for axis in kept])
    starts = [axis.before - own.before for axis, own in zip(axes, kept, strict=True)]
    ranges = zip(starts, kept, strict=True)
    return problem.footprint[tuple(slice(start, start + axis.kernel) for start, axis in ranges)]
