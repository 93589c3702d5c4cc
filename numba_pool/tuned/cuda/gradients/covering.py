"""What the backward kernels of the statistics share: visiting the windows that cover an element.

As in the reference kernels, a thread takes one element, and adds up what each window passes back
to it, and to its copies in the border. Here the arrays have no gaps, so a window is one offset,
and most of the arithmetic has 32 bits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.axes import CONSTANT, border_places
from ...._engine.problem import KernelProblem
from ....intervals import Triple
from ....reducers import Number
from ..dimensions import (
    POOLED,
    Dimension,
    backwards,
    index_type_for,
    list_dimensions,
    most_covering,
)
from ..indexing import Index, IndexType, index_along, narrow
from ..layout import Layout, find_cover, lay_out
from ..taps import ELEMENT, Move, Tap, border_move, find_plane, move_inside
from .specializing import SMALL, specializer


class Pattern(NamedTuple):
    """What a gather is compiled for. Without a `move`, the border has no copies.

    A thread takes so many windows of a row `together`, so that their loads are in flight at once.
    """

    specialize: Callable[[Layout], Layout]
    move: Move | None
    integer: IndexType
    together: int


def lay_out_elements(problem: KernelProblem) -> tuple[Layout, Pattern]:
    """Give a thread to each element. Its number is then that element's offset."""
    dimensions = backwards(list_dimensions(problem))
    sizes = {number: dimension.axis.size for number, dimension in enumerate(dimensions)}
    layout = lay_out(dimensions, POOLED, sizes, problem.position_origin)
    copying = [axis for axis in problem.windows.axes if axis.border > CONSTANT]
    move = border_move(copying) if copying else None
    covering = most_covering(layout.pooled[2].axis)
    together = covering if 0 < covering <= SMALL else 1
    return layout, Pattern(specializer(layout), move, index_type_for(dimensions), together)


@register_jitable
def find_index(element: Index, layout: Layout) -> Triple:
    """Give an element's index along depth, height and width."""
    depth, height, width = layout.pooled
    slab, row = index_along(element, depth.digit), index_along(element, height.digit)
    return slab, row, index_along(element, width.digit)


def gatherer(passed_back: Callable[..., Number], pattern: Pattern) -> Callable[..., Number]:
    """Give ``gather(total, element, layout, table, given)``, which adds to an element's total.

    ``passed_back(offset, window, position, layout, given)`` gives what the window at an offset
    passes to a position. `window` and `position` have an index along each pooled axis.
    """
    move, integer = pattern.move or move_inside, pattern.integer
    has_copies, together = pattern.move is not None, pattern.together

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
                    for _ in range(together):  # a spare one reads the row's first again
                        covers = x < columns.stop
                        column = x if covers else columns.start
                        offset = narrow(like(row + column * width.step, plane))
                        share = passed_back(offset, (z, y, column), position, layout, given)
                        total = like(total + share, total) if covers else total
                        x = like(x + width.axis.period, x)
                y = like(y + height.axis.period, y)
            z = like(z + depth.axis.period, z)
        return total

    @register_jitable
    def next_copy(first: int, stop: int, index: Index, along: Dimension) -> tuple[Index, Index]:
        """Find the next of an element's `border_places` that holds it, and the position of that."""
        place, zero = integer(first), integer(0)
        while place and place < integer(stop):
            position = place if place < 0 else integer(along.axis.size - 1 + place)
            tap = move(Tap(zero, zero, zero, integer(ELEMENT)), along, position)
            if tap.kind == ELEMENT and tap.offset == integer(index * along.step):
                return place, position
            place = integer(place + 1)
        return place, index

    @register_jitable
    def gather(
        total: Number, element: Index, layout: Layout, table: np.ndarray, given: tuple
    ) -> Number:
        """Each thread finds its next copy first, so that a warp then gathers for all at once."""
        plane = find_plane(element, layout, False).offset
        (slab, row, column), (depth, height, width) = find_index(element, layout), layout.pooled
        if not has_copies:
            return gather_at(total, plane, (slab, row, column), layout, table, given)
        slabs = border_places(np.int64(slab), depth.axis)
        rows = border_places(np.int64(row), height.axis)
        columns = border_places(np.int64(column), width.axis)
        in_depth, z = next_copy(slabs.start, slabs.stop, slab, depth)
        while in_depth < integer(slabs.stop):
            in_height, y = next_copy(rows.start, rows.stop, row, height)
            while in_height < integer(rows.stop):
                in_width, x = next_copy(columns.start, columns.stop, column, width)
                while in_width < integer(columns.stop):
                    total = gather_at(total, plane, (z, y, x), layout, table, given)
                    in_width, x = next_copy(in_width + 1, columns.stop, column, width)
                in_height, y = next_copy(in_height + 1, rows.stop, row, height)
            in_depth, z = next_copy(in_depth + 1, slabs.stop, slab, depth)
        return total

    return gather
