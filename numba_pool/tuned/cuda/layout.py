"""Which window a thread has, and where that window's elements lie in memory.

An array has the seven axes of `_engine.problem`, and a kernel gets a `Dimension` for each one that
matters. Threads are numbered in row-major order, like the results, so neighbouring threads read
and write neighbouring elements, and their accesses coalesce. A thread finds an element in steps::

    tap = find_plane(origin(thread, layout), thread, layout.planes, False)
    tap = move_inside(tap, height, row)
    tap = move_inside(tap, width, column)
    value = input[tap.offset]

A `Tap` has room for all that any call needs. The compiler drops the fields that nothing reads.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import (
    NO_ELEMENT,
    PADDING,
    STRIDED,
    Axis,
    source_index,
    strided_axis,
    unpooled_axis,
    window,
)
from ..._engine.broadcasting import Broadcast, broadcast_offset
from ..._engine.problem import DEPTH, HEIGHT, INNER, WIDTH, KernelProblem
from .indexing import Digit, Index, IndexType, index_along, index_type, is_within, item, narrow

POOLED = DEPTH, HEIGHT, WIDTH
ELEMENT = 0  # the kind of a tap that reads an element of the array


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


class Layout(NamedTuple):
    """A launch's dimensions. Along those in `planes`, each result comes from one position."""

    threads: int
    planes: tuple[Dimension, ...]
    pooled: tuple[Dimension, ...]
    position_origin: int = 0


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
    axes = [trimmed(axis) for axis in problem.seven_axes()[0]]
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


def numbered(dimensions: Sequence[Dimension], counts: Sequence[int]) -> list[Dimension]:
    """Number threads in row-major order, with so many of them along each dimension."""
    return [
        dimension._replace(digit=Digit.of(math.prod(counts[number + 1 :]), counts[number]))
        for number, dimension in enumerate(dimensions)
    ]


def lay_out(
    dimensions: Sequence[Dimension],
    pooled: Sequence[int],
    counts: Sequence[int] | None = None,
    position_origin: int = 0,
) -> Layout:
    """Give a thread to each result, unless `counts` has the threads along each dimension."""
    counts = counts or [dimension.axis.windows for dimension in dimensions]
    each = numbered(dimensions, counts)
    planes = [d for n, d in enumerate(each) if n not in pooled and d.axis.windows > 1]
    # Numba cannot loop over an empty tuple.
    return Layout(
        threads=math.prod(counts),
        planes=tuple(planes) or (UNUSED,),
        pooled=tuple(each[number] for number in pooled) or (UNUSED,),
        position_origin=position_origin,
    )


def index_type_for(dimensions: Sequence[Dimension], *others: int) -> IndexType:
    """Choose a type that holds every offset and position, and a loop's step past the last one."""
    axes = [dimension.axis for dimension in dimensions]
    lengths = [max(axis.size, axis.windows, extent(axis)) for axis in axes]
    positions = sum(n * d.position_step for n, d in zip(lengths, dimensions, strict=True))
    steps = [
        length + axis.stride + axis.dilation for length, axis in zip(lengths, axes, strict=True)
    ]
    return index_type(max(math.prod(lengths), positions, 2 * max(steps), *others))


def extent(axis: Axis) -> int:
    """Count the positions under all the windows of an axis, those beyond its ends included."""
    return (axis.windows - 1) * axis.stride + axis.span if axis.kind == STRIDED else axis.size


def each_position(axis: Axis) -> Axis:
    """Give a window of one tap to each position that an axis's windows read."""
    return strided_axis(axis.size, extent(axis), 1, before=axis.before, border=axis.border)


def is_even(axis: Axis) -> bool:
    """Tell whether window i starts at ``i * stride``, and all its taps are on the array."""
    return axis.kind == STRIDED and axis.before == 0 and extent(axis) <= axis.size


def pooled_among(dimensions: Sequence[Dimension]) -> list[int]:
    """List the dimensions along which a window is more than one element of the array."""
    return [n for n, d in enumerate(dimensions) if d.axis.kernel > 1 or not is_even(d.axis)]


def trimmed(axis: Axis) -> Axis:
    """Drop the taps that are padding in every window, so that a huge window costs no more."""
    if axis.kind != STRIDED or axis.border != PADDING:
        return axis
    unused = max(axis.before - (axis.windows - 1) * axis.stride, 0) // axis.dilation
    reached = min(axis.kernel, (axis.before + axis.size - 1) // axis.dilation + 1)
    return axis._replace(kernel=reached - unused, before=axis.before - unused * axis.dilation)


class Tap(NamedTuple):
    """One position that a window reads.

    Attributes
    ----------
    offset, second
        Where its element lies in the input, and in the second input.
    position
        What a fold that carries a position records for it.
    kind
        `ELEMENT`, `CVAL` or `NO_ELEMENT`. The offsets mean something only for the first.
    """

    offset: Index
    second: Index
    position: Index
    kind: Index


@register_jitable
def origin(thread: Index, layout: Layout) -> Tap:
    """Give the tap at the array's first element, in the index type of `thread`."""
    zero = like(0, thread)
    return Tap(zero, zero, like(layout.position_origin, thread), like(ELEMENT, thread))


@register_jitable
def _go_to(tap: Tap, dimension: Dimension, position: Index, index: Index, kind: Index) -> Tap:
    return Tap(
        like(tap.offset + index * dimension.step, kind),
        like(tap.second + index * dimension.second.step, kind),
        like(tap.position + position * dimension.position_step, kind),
        kind,
    )


@register_jitable
def move_inside(tap: Tap, dimension: Dimension, position: Index) -> Tap:
    """Go to a position along a pooled axis, which must lie on the array."""
    return _go_to(tap, dimension, position, position, tap.kind)


@register_jitable
def move_anywhere(tap: Tap, dimension: Dimension, position: Index) -> Tap:
    """Go to any position, by way of the padding or the border."""
    index = like(source_index(position, dimension.axis.size, dimension.axis.border), tap.kind)
    return _go_to(tap, dimension, position, index, min(tap.kind, index))


@register_jitable
def move_nearby(tap: Tap, dimension: Dimension, position: Index) -> Tap:
    """Do `move_anywhere` less than the array's length beyond its ends.

    This takes no branch, and a branch between two loads would keep them from overlapping.
    """
    ends, size = dimension.ends, dimension.axis.size
    beyond = (ends.before if position < like(0, position) else ends.after) + ends.slope * position
    index = position if is_within(position, size) else like(beyond, position)
    index = min(index, like(size - 1, index))  # a spare window may reach farther
    return _go_to(tap, dimension, position, index, min(tap.kind, index))


@register_jitable
def move(tap: Tap, dimension: Dimension, position: Index, has_border: bool) -> Tap:
    if has_border:
        return move_anywhere(tap, dimension, position)
    return move_inside(tap, dimension, position)


@register_jitable
def as_element(tap: Tap) -> Tap:
    """Tell the compiler that a tap has an element, so that it drops the tests for other kinds."""
    return Tap(tap.offset, tap.second, tap.position, like(ELEMENT, tap.kind))


@register_jitable
def only_if(tap: Tap, present: bool) -> Tap:
    return Tap(
        tap.offset, tap.second, tap.position, tap.kind if present else like(NO_ELEMENT, tap.kind)
    )


@register_jitable
def find_plane(tap: Tap, thread: Index, planes: tuple[Dimension, ...], has_border: bool) -> Tap:
    """Go to a thread's position along each axis that is not pooled."""
    for number in range(len(planes)):
        dimension = item(planes, number)
        position = index_along(thread, dimension.digit) * dimension.axis.stride
        index = like(position - dimension.axis.before, thread)
        moved = move(tap, dimension, index, has_border)
        if dimension.axis.border == PADDING:  # it may stand for several of the caller's axes
            second = like(tap.second + broadcast_offset(index, dimension.second), thread)
            moved = Tap(moved.offset, second, moved.position, moved.kind)
        tap = moved
    return tap


@register_jitable
def target_offset(thread: Index, dimensions: tuple[Dimension, ...]) -> Index:
    """Add up how far a thread's result lies along these dimensions."""
    offset = like(0, thread)
    for number in range(len(dimensions)):
        dimension = item(dimensions, number)
        offset = like(offset + index_along(thread, dimension.digit) * dimension.target_step, thread)
    return narrow(offset)


@register_jitable
def find_result(thread: Index, layout: Layout) -> Index:
    """Give the offset of a thread's first result."""
    offset = target_offset(thread, layout.planes) + target_offset(thread, layout.pooled)
    return narrow(like(offset, thread))


class Span(NamedTuple):
    """A thread's `own` index along an axis, and the range that it visits there.

    Kernels step through that range with `while`. The compiler would unroll a `for`, and spend so
    many registers on it that far fewer threads fit on the GPU.
    """

    own: Index
    start: Index
    stop: Index


@register_jitable
def find_window(thread: Index, dimension: Dimension, table: np.ndarray) -> Span:
    index = index_along(thread, dimension.digit)
    start, stop = window(np.int64(index), dimension.axis, table)
    return Span(index, like(start, thread), like(stop, thread))
