"""A window of any kind as a numbered row of taps, for kernels that need all of its values.

A fold can take a window one axis at a time, but a rank, a mode or a user's function cannot. Their
kernels call `find_box` once for a window, and then `find_nth_tap` for any of its taps. If a thread
has a small window to itself, that costs too much, so it first tries `find_interior_corner`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import OMIT, PADDING, STRIDED
from ..._engine.problem import KernelProblem
from ...intervals import Triple
from ...launch import blocks_for
from .dimensions import POOLED, Dimension, list_dimensions, tap_mask
from .indexing import Divisor, Index, divide, divide_by_constant, is_within, item
from .layout import Layout, find_window, lay_out
from .taps import Tap, as_element, find_plane, move

NO_FOOTPRINT = -1


class Boxes(NamedTuple):
    """Where the windows of a call are. With a footprint, a table lists so many taps."""

    layout: Layout
    footprint_taps: int = NO_FOOTPRINT


class Box(NamedTuple):
    """One window. It is `inside` if it reaches no border."""

    plane: Tap
    corner: Triple
    shape: Triple
    taps: Index
    inside: bool


class Interior(NamedTuple):
    """The windows along one axis that are whole, and reach neither padding nor a border."""

    weight: Divisor  # the results from one index to the next
    first: int
    windows: int
    start: int  # the offset of the first one's corner in the input
    step: int  # and the distance to the next one's


def list_interiors(dimensions: Sequence[Dimension]) -> tuple[Interior, ...]:
    """Describe the axes in the order of memory, but for those that are one whole window."""
    interiors = []
    for axis, step, weight in ((each.axis, each.step, each.target_step) for each in dimensions):
        first = min(blocks_for(axis.before, axis.stride), axis.windows)
        stop = min((axis.before + axis.size - axis.span) // axis.stride + 1, axis.windows)
        windows = max(stop - first, 0) if axis.kind == STRIDED else 0
        start = (first * axis.stride - axis.before) * step
        if axis.windows > 1 or not windows:
            interiors.append(
                Interior(Divisor.of(weight), first, windows, start, axis.stride * step)
            )
    return tuple(interiors) or (Interior(Divisor.of(1), 0, 1, 0, 0),)


@register_jitable
def find_interior_corner(point: Index, interiors: tuple[Interior, ...]) -> tuple[Index, bool]:
    """Give the offset of a window's corner, if it is interior. This is far quicker than a `Box`."""
    corner, rest, is_interior = like(0, point), point, True
    for number in range(len(interiors)):
        interior, index = item(interiors, number), rest
        if number < len(interiors) - 1:
            index, rest = divide_by_constant(rest, interior.weight)
        index = like(index - interior.first, point)
        is_interior &= is_within(index, interior.windows)
        corner = like(corner + interior.start + index * interior.step, point)
    return corner, is_interior


def keeping_windows_whole(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Turn padding, which cuts a window short, into a border whose elements are missing."""
    return [
        each._replace(axis=each.axis._replace(border=OMIT)) if each.axis.border == PADDING else each
        for each in dimensions
    ]


def describe_boxes(problem: KernelProblem, order: Triple = (0, 1, 2)) -> tuple[Boxes, np.ndarray]:
    """Give the boxes and their table. Taps are numbered with the pooled axes in this `order`."""
    dimensions, pooled = list_dimensions(problem), [POOLED[axis] for axis in order]
    if problem.footprint is None:
        return Boxes(lay_out(dimensions, pooled)), problem.seven_axes()[1]
    taps = np.argwhere(tap_mask(problem).transpose(order))
    return Boxes(lay_out(keeping_windows_whole(dimensions), pooled), len(taps)), taps.ravel()


@register_jitable
def _find_side(point: Index, dimension: Dimension, table: np.ndarray) -> tuple[Index, Index, bool]:
    _, start, stop = find_window(point, dimension, table)
    taps, dilation = max(like(stop - start, point), like(0, point)), dimension.axis.dilation
    if dilation > 1:
        taps = divide(like(taps + dilation - 1, point), dilation)[0]
    return start, taps, (start >= like(0, point)) & (stop <= like(dimension.axis.size, point))


@register_jitable
def find_box(point: Index, boxes: Boxes, table: np.ndarray) -> Box:
    """Find the window of the result at offset `point`."""
    layout = boxes.layout
    front, depth, depth_inside = _find_side(point, layout.pooled[0], table)
    top, height, height_inside = _find_side(point, layout.pooled[1], table)
    left, width, width_inside = _find_side(point, layout.pooled[2], table)
    plane = find_plane(point, layout, False)
    taps = depth * height * width if boxes.footprint_taps == NO_FOOTPRINT else boxes.footprint_taps
    inside = depth_inside & height_inside & width_inside
    return Box(plane, (front, top, left), (depth, height, width), like(taps, point), inside)


@register_jitable
def unravel(number: Index, shape: Triple) -> Triple:
    """Find an index along each of three axes from a row-major number, in that number's type."""
    line, column = divide(number, shape[2])
    slab, row = divide(line, shape[1]) if shape[0] > 1 else (like(0, number), line)
    return slab, row, column


@register_jitable
def _move_in_box(index: Triple, box: Box, layout: Layout, has_border: bool) -> Tap:
    (depth, height, width), (front, top, left), tap = layout.pooled, box.corner, box.plane
    tap = move(tap, depth, like(front + index[0] * depth.axis.dilation, tap.kind), has_border)
    tap = move(tap, height, like(top + index[1] * height.axis.dilation, tap.kind), has_border)
    return move(tap, width, like(left + index[2] * width.axis.dilation, tap.kind), has_border)


@register_jitable
def find_tap_at(index: Triple, box: Box, layout: Layout) -> Tap:
    """Find a window's tap from its index along each axis of the box."""
    if box.inside:
        return _move_in_box(index, box, layout, False)
    return _move_in_box(index, box, layout, True)


@register_jitable
def find_nth_tap(number: Index, box: Box, boxes: Boxes, table: np.ndarray) -> Tap:
    """Find a window's tap from its number, which must be less than ``box.taps``."""
    if boxes.footprint_taps == NO_FOOTPRINT:
        index = unravel(number, box.shape)
    else:
        slab, row, column = table[3 * number], table[3 * number + 1], table[3 * number + 2]
        index = like(slab, number), like(row, number), like(column, number)
    return find_tap_at(index, box, boxes.layout)


@register_jitable
def find_element_at(index: Triple, box: Box, layout: Layout) -> Tap:
    """Do `find_tap_at` for a call that has no border, which takes no branch."""
    return as_element(_move_in_box(index, box, layout, False))
