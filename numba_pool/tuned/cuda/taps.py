"""A strided window as a list of its taps, for GPU kernels that take windows of any outline.

A tap is a row of three numbers: how far it is from the window's corner in depth, height and width.
The corner itself may lie in the padding. Most windows are *whole*, with every tap on the array, so
a kernel first asks that, which is cheap, and only at a border asks where each tap is.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ...intervals import Triple
from .axes import STRIDED, WHOLE, Axis, describe, seven_axes
from .digits import Digit, list_digits, split
from .grid import divide


class Frame(NamedTuple):
    """Where the windows are."""

    points: int
    digits: tuple[Digit, ...]  # of the axes that have several windows
    wholes: tuple[tuple[int, int], ...]  # the first whole window along each of those, and how many
    lead: int  # how far the first corner is before the array, in memory
    pitches: Triple
    out_pitches: Triple
    axes: Any  # an `Axis` with three numbers in each field


def is_strided(problem: KernelProblem) -> bool:
    return all(axis.kind in (STRIDED, WHOLE) for axis in describe(problem.windows, flatten=False))


def outline(problem: KernelProblem) -> np.ndarray:
    """Mark the taps that count, among those which `seven_axes` has kept."""
    kept = seven_axes(problem)[1::2]
    if problem.footprint is None:
        return np.broadcast_to(True, [axis.kernel for axis in kept])
    starts = np.subtract(problem.windows.each("before"), [axis.before for axis in kept])
    ends = zip(starts, kept, strict=True)
    return problem.footprint[tuple(slice(start, start + axis.kernel) for start, axis in ends)]


def count_taps(problem: KernelProblem) -> int:
    if problem.footprint is None:
        return math.prod(axis.kernel for axis in seven_axes(problem))
    return int(outline(problem).sum())


def _wholes(axis: Axis) -> tuple[int, int]:
    first = min(-(-axis.before // axis.stride), axis.windows)
    last = (axis.before + axis.size - 1 - (axis.kernel - 1) * axis.dilation) // axis.stride
    return first, max(min(last + 1, axis.windows) - first, 0)


def list_taps(problem: KernelProblem) -> tuple[np.ndarray, Frame, Any]:
    """Give a row for each tap, the frame, and the integer type for offsets."""
    axes = seven_axes(problem)
    digits, pitches, offset = list_digits(axes)
    # An axis with one window, which is whole, has nothing to say. Each tuple needs one, though.
    told = [n for n, axis in enumerate(axes) if (axis.windows, *_wholes(axis)) != (1, 0, 1)] or [0]
    pooled: Any = Axis._make(zip(*axes[1::2], strict=True))
    frame = Frame(
        points=math.prod(axis.windows for axis in axes),
        digits=tuple(digits[n] for n in told),
        wholes=tuple(_wholes(axes[n]) for n in told),
        lead=sum(axis.before * pitch for axis, pitch in zip(axes, pitches, strict=True)),
        pitches=(pitches[1], pitches[3], pitches[5]),
        out_pitches=(digits[1].step, digits[3].step, digits[5].step),
        axes=pooled,
    )
    return np.argwhere(outline(problem)) * pooled.dilation, frame, offset


@register_jitable
def find_window(point: int, frame: Frame, offset: Any) -> tuple[Any, bool]:
    """Give a window's corner in memory, and whether the window is whole."""
    rest, start, whole = offset(point), np.int64(-frame.lead), True
    for axis in range(len(frame.digits)):
        index, (first, count) = rest, frame.wholes[axis]
        if axis < len(frame.digits) - 1:
            index, rest = split(rest, frame.digits[axis], offset)
        start += np.int64(index) * frame.digits[axis].leap
        whole &= (index >= offset(first)) & (index < offset(first + count))
    return start, whole


@register_jitable
def find_corner(point: int, frame: Frame, offset: Any) -> Triple:
    axes, corner = frame.axes, (0, 0, 0)
    for axis in range(3):
        line = divide(point, frame.out_pitches[axis], offset)[0]
        index = divide(line, axes.windows[axis], offset)[1]
        corner = corner[1], corner[2], index * axes.stride[axis] - axes.before[axis]
    return corner


@register_jitable
def distance(tap: Any, frame: Frame) -> int:
    """Tell how far a tap is from its corner in memory."""
    return tap[0] * frame.pitches[0] + tap[1] * frame.pitches[1] + tap[2] * frame.pitches[2]


@register_jitable
def is_on_array(tap: Any, corner: Triple, frame: Frame) -> Any:
    depth, height, width = frame.axes.size
    inside = np.uint64(corner[0] + tap[0]) < np.uint64(depth)
    inside &= np.uint64(corner[1] + tap[1]) < np.uint64(height)
    return inside & (np.uint64(corner[2] + tap[2]) < np.uint64(width))
