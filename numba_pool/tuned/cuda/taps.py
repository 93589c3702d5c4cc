"""Finding the element that a tap reads, one axis at a time.

A *tap* is one position of a window. A thread finds its plane, and moves along each pooled axis::

    tap = find_plane(thread, layout, False)
    tap = move_inside(tap, height, row)
    tap = move_inside(tap, width, column)
    value = input[tap.offset]

A `Tap` has room for all that any call needs. The compiler drops the fields that nothing reads.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import NO_ELEMENT, PADDING, Axis, source_index
from ..._engine.broadcasting import broadcast_offset
from .dimensions import Dimension
from .indexing import Index, index_along, is_within, item, narrow
from .layout import Layout

ELEMENT = 0  # the kind of a tap that reads an element of the array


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


Move = Callable[[Tap, Dimension, Index], Tap]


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


def border_move(axes: Iterable[Axis]) -> Move:
    """Choose the quicker of the two moves that can follow the borders of these axes."""
    is_near = all(max(axis.before, axis.after) < axis.size for axis in axes)
    return move_nearby if is_near else move_anywhere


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
def safe_offset(offset: Index, kind: Index) -> Index:
    """A tap without an element loads the array's first one. A branch would hold up later loads."""
    return narrow(offset if kind == ELEMENT else like(0, offset))


@register_jitable
def move_to_plane(tap: Tap, thread: Index, planes: tuple[Dimension, ...], has_border: bool) -> Tap:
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


@register_jitable(inline="always")  # so that the compiler sees early which fields are constant
def find_plane(thread: Index, layout: Layout, has_border: bool) -> Tap:
    """Give the tap at the first element of a thread's plane, in the index type of `thread`."""
    zero = like(0, thread)
    origin = Tap(zero, zero, like(layout.position_origin, thread), like(ELEMENT, thread))
    return move_to_plane(origin, thread, layout.planes, has_border)
