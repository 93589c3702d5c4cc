"""What the backward kernels of the statistics share: visiting the windows that cover an element.

As in the reference kernels, a thread takes one element, and adds up what each window passes back
to it, and to its copies in the border. Here the arrays have no gaps, so a window is one offset,
and most of the arithmetic has 32 bits.
"""

from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.axes import CONSTANT, Axis, border_copy, border_places
from ...._engine.problem import KernelProblem
from ....intervals import Triple
from ....reducers import Number
from ..dimensions import POOLED, backwards, list_dimensions
from ..indexing import Index, index_along, narrow
from ..layout import Layout, find_cover, lay_out
from ..taps import find_plane


def lay_out_elements(problem: KernelProblem) -> Layout:
    """Give a thread to each element. Its number is then that element's offset."""
    dimensions = backwards(list_dimensions(problem))
    sizes = {number: dimension.axis.size for number, dimension in enumerate(dimensions)}
    return lay_out(dimensions, POOLED, sizes, problem.position_origin)


def has_copies(problem: KernelProblem) -> bool:
    return any(axis.overhangs and axis.border > CONSTANT for axis in problem.windows.axes)


@register_jitable
def find_index(element: Index, layout: Layout) -> Triple:
    """Give an element's index along depth, height and width."""
    depth, height, width = layout.pooled
    slab, row = index_along(element, depth.digit), index_along(element, height.digit)
    return slab, row, index_along(element, width.digit)


@register_jitable
def _next_copy(first: int, stop: int, index: Index, axis: Axis) -> tuple[int, Index]:
    """Find the next of an element's `border_places` that holds it, and the position of that."""
    place = first
    while place < stop:
        position, is_copy = border_copy(place, np.int64(index), axis)
        if is_copy:
            return place, like(position, index)
        place += 1
    return place, index


def gatherer(passed_back: Callable[..., Number], with_copies: bool) -> Callable[..., Number]:
    """Give ``gather(total, element, layout, table, given)``, which adds to an element's total.

    ``passed_back(offset, window, position, layout, given)`` gives what the window at an offset
    passes to a position. `window` and `position` have an index along each pooled axis.
    """

    @register_jitable
    def gather_at(
        total: Number,
        plane: Index,
        position: Triple,
        layout: Layout,
        table: np.ndarray,
        given: tuple,
    ) -> Number:
        depth, height, width = layout.pooled
        slabs = find_cover(position[0], depth.axis, table)
        rows = find_cover(position[1], height.axis, table)
        columns = find_cover(position[2], width.axis, table)
        z = slabs.start
        while z < slabs.stop:
            y = rows.start
            while y < rows.stop:
                row, x = like(plane + z * depth.step + y * height.step, plane), columns.start
                while x < columns.stop:
                    offset = narrow(like(row + x * width.step, plane))
                    share = passed_back(offset, (z, y, x), position, layout, given)
                    total, x = like(total + share, total), like(x + width.axis.period, x)
                y = like(y + height.axis.period, y)
            z = like(z + depth.axis.period, z)
        return total

    @register_jitable
    def gather(
        total: Number, element: Index, layout: Layout, table: np.ndarray, given: tuple
    ) -> Number:
        """Each thread finds its next copy first, so that a warp then gathers for all at once."""
        plane = find_plane(element, layout, False).offset
        slab, row, column = find_index(element, layout)
        if not with_copies:
            return gather_at(total, plane, (slab, row, column), layout, table, given)
        depth, height, width = layout.pooled[0].axis, layout.pooled[1].axis, layout.pooled[2].axis
        slabs = border_places(np.int64(slab), depth)
        rows = border_places(np.int64(row), height)
        columns = border_places(np.int64(column), width)
        in_depth, z = _next_copy(slabs.start, slabs.stop, slab, depth)
        while in_depth < slabs.stop:
            in_height, y = _next_copy(rows.start, rows.stop, row, height)
            while in_height < rows.stop:
                in_width, x = _next_copy(columns.start, columns.stop, column, width)
                while in_width < columns.stop:
                    total = gather_at(total, plane, (z, y, x), layout, table, given)
                    in_width, x = _next_copy(in_width + 1, columns.stop, column, width)
                in_height, y = _next_copy(in_height + 1, rows.stop, row, height)
            in_depth, z = _next_copy(in_depth + 1, slabs.stop, slab, depth)
        return total

    return gather
