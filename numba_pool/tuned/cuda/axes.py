"""One description for the windows of every operator, and the two questions kernels ask of it.

`window` says which elements a window reads. `cover` says which windows read an element, and is
what lets a backward pass gather instead of scatter. Kernels ask once and reuse the answer many
times, so it costs little to pick the formula at run time, and it saves compiling for each.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine import axes as engine
from ..._engine.problem import KernelProblem
from ..._engine.windows import Windows
from ...intervals import Triple, adaptive_window, strided_window

WHOLE, STRIDED, ADAPTIVE, LISTED, FRACTIONAL = range(5)
ROUNDING = 2.0**-20  # bounds float32's error in a fractional start, relative to the axis


class Axis(NamedTuple):
    kind: int
    size: int
    windows: int
    kernel: int  # the most taps in a window
    stride: int = 1
    before: int = 0
    dilation: int = 1
    # Strided windows count their taps on an axis of this size and padding, before any trimming.
    counted_size: int = 0
    counted_before: int = 0
    counted_kernel: int = 1
    # Windows that share an element are `period` apart. `inverse` undoes the stride modulo that.
    period: int = 1
    inverse: int = 0
    listed_at: int = 0  # where a listed axis starts in the table of bounds


Axes = tuple[Axis, Axis, Axis]


def describe(windows: Windows, count_padding: bool = False, flatten: bool = True) -> Axes:
    """Describe depth, height and width. With `flatten`, a plane that is one window is one row."""
    depth, height, width = (_axis(windows, axis, count_padding) for axis in range(3))
    if flatten and depth.kind == height.kind == width.kind == WHOLE:
        points = math.prod(windows.shape)
        row = Axis(WHOLE, points, 1, points, counted_size=points, counted_kernel=points)
        return Axis(WHOLE, 1, 1, 1), Axis(WHOLE, 1, 1, 1), row
    return depth, height, width


def seven_axes(problem: KernelProblem) -> list[Axis]:
    """List the axes in the order of memory: sheets, depth, a gap, height, a gap, width, inner."""
    pooled = describe(problem.windows, problem.reduction.count_padding, flatten=False)
    depth, height, width = map(trimmed, pooled)
    sheets, slow, fast, inner = map(unpooled, (problem.outer, *problem.gaps, problem.inner))
    return [sheets, depth, slow, height, fast, width, inner]


def unpooled(size: int) -> Axis:
    return Axis(STRIDED, size, size, 1, counted_size=size)


def _axis(windows: Windows, axis: int, count_padding: bool) -> Axis:
    given = windows.for_kernels()[0][axis]
    size, count, kernel = given.size, given.windows, given.kernel
    if given.kind == engine.FRACTIONAL:
        return Axis(FRACTIONAL, size, count, kernel)
    if given.kind == engine.LISTED:
        return Axis(LISTED, size, count, kernel, listed_at=int(given.bounds))
    if given.kind == engine.ADAPTIVE:
        return Axis(ADAPTIVE, size, count, kernel)
    stride, before, dilation = given.stride, given.before, given.dilation
    if (count, kernel, before, dilation) == (1, size, 0, 1):
        return Axis(WHOLE, size, 1, size, size, counted_size=size, counted_kernel=size)
    padded = given.with_padding() if count_padding else given
    counted = padded.size, padded.before, kernel
    common = math.gcd(stride, dilation)
    period = dilation // common
    inverse = pow(stride // common, -1, period)
    return Axis(STRIDED, size, count, kernel, stride, before, dilation, *counted, period, inverse)


def bounds_table(windows: Any) -> np.ndarray:
    """Give the table that listed axes look their windows up in. It is empty if there are none."""
    return windows.for_kernels()[1]


_NO_TABLE = np.empty(0, np.int64)


def common_count(axes: Sequence[Axis]) -> float:
    """Give what every window's average divides by, or 0 if they differ."""
    for axis in axes:
        if axis.kind == STRIDED:
            ends = {taps(index, axis, _NO_TABLE) for index in (0, axis.windows - 1)}
            if ends != {axis.counted_kernel}:
                return 0.0
        elif axis.kind != WHOLE:
            return 0.0
    return float(math.prod(axis.counted_kernel for axis in axes))


def most_taps(axis: Axis) -> int:
    return min(axis.kernel, -(-axis.size // axis.dilation))


def is_even(axis: Axis) -> bool:
    """Tell whether window i has all its taps, and starts at ``i * stride``."""
    return axis.kind in (STRIDED, WHOLE) and axis.before == 0 and span(axis) <= axis.size


def span(axis: Axis, windows: int = 0) -> int:
    """Count the places under so many strided windows, or under all, padding included."""
    return ((windows or axis.windows) - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1


def most_covers(axis: Axis) -> int:
    """Bound how many windows along an axis can share an element."""
    if axis.kind == STRIDED:
        return min(axis.windows, -(-axis.kernel * axis.dilation // (axis.stride * axis.period)))
    if axis.kind == FRACTIONAL:
        return min(axis.windows, axis.kernel + 1)
    return min(axis.windows, axis.windows // axis.size + 2)


def clear_step(axis: Axis) -> int:
    """Give a number such that windows this many apart never overlap."""
    if axis.windows == 1:
        return 1
    if axis.kind == STRIDED:
        return -(-(axis.dilation * (axis.kernel - 1) + 1) // axis.stride)
    if axis.kind == FRACTIONAL:
        step = (axis.size - axis.kernel) / (axis.windows - 1)
        return math.ceil((axis.kernel + axis.size * ROUNDING) / step)
    return 1 + -(-axis.windows // axis.size)


def trimmed(axis: Axis) -> Axis:
    """Drop the taps that are padding in every window."""
    if axis.kind != STRIDED:
        return axis
    unused = max(axis.before - (axis.windows - 1) * axis.stride, 0) // axis.dilation
    reached = min(axis.kernel, (axis.before + axis.size - 1) // axis.dilation + 1)
    return axis._replace(kernel=reached - unused, before=axis.before - unused * axis.dilation)


@register_jitable
def window(index: int, axis: Axis, table: Any) -> tuple[int, int]:
    """Give ``(start, stop)``. A fractional window is given as if its plane's sample made it 0."""
    if axis.kind == STRIDED:
        return strided_window(
            index, axis.size, axis.kernel, axis.stride, axis.before, axis.dilation
        )
    if axis.kind == ADAPTIVE:
        return adaptive_window(index, axis.size, axis.windows)
    if axis.kind == LISTED:
        return table[axis.listed_at + 2 * index], table[axis.listed_at + 2 * index + 1]
    return 0, axis.kernel


@register_jitable
def taps(index: int, axis: Axis, table: Any) -> int:
    """Count the taps of a window that an average divides by."""
    if axis.kind == STRIDED:
        size, kernel, before = axis.counted_size, axis.counted_kernel, axis.counted_before
        start, stop = strided_window(index, size, kernel, axis.stride, before, axis.dilation)
        return stop - start if axis.dilation == 1 else (stop - start - 1) // axis.dilation + 1
    start, stop = window(index, axis, table)
    return stop - start


@register_jitable
def cover(position: int, axis: Axis, table: Any) -> tuple[int, int]:
    """Give the windows that read an element, as ``range(first, stop, axis.period)``.

    For fractional windows, whose samples are not known, these are the ones that might.
    """
    if axis.windows == 1 and axis.kind in (WHOLE, FRACTIONAL):
        return 0, 1
    if axis.kind == STRIDED:
        return _strided_cover(position + axis.before, axis)
    if axis.kind == ADAPTIVE:  # the formula is its own inverse
        return adaptive_window(position, axis.windows, axis.size)
    if axis.kind == LISTED:
        return _count_up_to(position, 1, axis, table), _count_up_to(position, 0, axis, table)
    # Whatever the sample, window i starts less than 1 from i * step, give or take rounding.
    slack = 1 + axis.size * ROUNDING
    density = (axis.windows - 1) / (axis.size - axis.kernel)
    first = math.ceil((position - axis.kernel + 1 - slack) * density)
    return max(int(first), 0), min(int((position + slack) * density) + 1, axis.windows)


@register_jitable
def _strided_cover(padded: int, axis: Axis) -> tuple[Any, Any]:
    behind = max(padded - axis.dilation * (axis.kernel - 1) - 1 + axis.stride, 0)
    first = np.int64(np.uint64(behind) // np.uint64(axis.stride))  # unsigned is much cheaper
    stop = min(np.int64(np.uint64(padded) // np.uint64(axis.stride)) + 1, axis.windows)
    if axis.dilation > 1:
        # Of the windows that span it, those with i * stride = padded (mod dilation) have a tap.
        common = axis.dilation // axis.period
        if padded % common:
            return 0, 0
        first += (padded // common % axis.period * axis.inverse - first) % axis.period
    return first, stop


@register_jitable
def _count_up_to(position: int, end: int, axis: Axis, table: Any) -> int:
    """Count the listed windows whose start (`end` 0) or stop (1) is at most `position`."""
    low, high = 0, axis.windows
    while low < high:
        middle = (low + high) // 2
        if table[axis.listed_at + 2 * middle + end] <= position:
            low = middle + 1
        else:
            high = middle
    return low


@register_jitable
def shapes(axes: Axes) -> tuple[Triple, Triple]:
    """Give the shape of a plane before pooling, and after."""
    depth, height, width = axes
    return (depth.size, height.size, width.size), (depth.windows, height.windows, width.windows)


@register_jitable
def box_taps(position: Triple, axes: Axes, table: Any) -> float:
    """Count the taps that an output's average divides by."""
    area = float(taps(position[1], axes[1], table)) * float(taps(position[2], axes[2], table))
    return float(taps(position[0], axes[0], table)) * area
