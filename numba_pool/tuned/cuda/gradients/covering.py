"""What the backward kernels of the statistics share: visiting the windows that cover an element.

As in the reference kernels, a thread takes one element, and adds up what each window passes back
to it, and to its copies in the border. Here the window's shape and stride are constants. So the
loops are unrolled, and the loads for all the windows are in flight together.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.axes import Axis, border_places
from ...._engine.problem import HEIGHT, WIDTH, KernelProblem
from ....launch import blocks_for
from ....reducers import Number
from ..dimensions import Dimension, list_dimensions
from ..indexing import (
    Divisor,
    Index,
    IndexType,
    divide,
    divide_by_constant,
    index_type,
    is_within,
    narrow,
)
from ..taps import ELEMENT, Move, Tap, border_move

Sizes = tuple[Divisor, Divisor, Divisor]  # of the rows, the columns and the channels


class Place(NamedTuple):
    image: Index
    row: Index
    column: Index
    channel: Index


class Pattern(NamedTuple):
    """What the kernels are compiled for."""

    shape: tuple[int, int]
    stride: tuple[int, int]
    interleaved: bool
    integer: IndexType
    move: Move

    @classmethod
    def of(cls, problem: KernelProblem) -> "Pattern":
        _, height, width = problem.windows.axes
        lengths = (max(a.before + a.size + a.after, a.windows) for a in (height, width))
        integer = index_type(max(problem.planes * math.prod(lengths), height.stride, width.stride))
        shape, stride = (height.kernel, width.kernel), (height.stride, width.stride)
        return cls(shape, stride, problem.interleaved, integer, border_move((height, width)))


class Images(NamedTuple):
    """The windows on a batch of images, with a thread for each element or for each result."""

    threads: int
    sizes: Sizes
    height: Axis
    width: Axis
    dimensions: tuple[Dimension, Dimension]  # the same two, for following their borders

    @classmethod
    def of(cls, problem: KernelProblem, shape: tuple[int, int, int]) -> "Images":
        sizes = Divisor.of(shape[1]), Divisor.of(shape[2]), Divisor.of(problem.inner)
        (_, height, width), dimensions = problem.windows.axes, list_dimensions(problem)
        pair = dimensions[HEIGHT], dimensions[WIDTH]
        return cls(problem.planes * math.prod(shape), sizes, height, width, pair)


@register_jitable
def find_place(number: Index, sizes: Sizes, interleaved: bool) -> Place:
    point, channel = number, like(0, number)
    if interleaved:
        point, channel = divide_by_constant(number, sizes[2])
    line, column = divide_by_constant(point, sizes[1])
    image, row = divide_by_constant(line, sizes[0])
    return Place(image, row, column, channel)


@register_jitable
def tap_at(offset: Index) -> Tap:
    zero = like(0, offset)
    return Tap(offset, zero, zero, like(ELEMENT, offset))


def gatherer(pattern: Pattern, passed_back: Callable[..., Number]) -> Callable[..., Number]:
    """Give ``gather(total, place, images, given)``, which adds to the total of one element.

    ``passed_back(window, tap, given)`` gives what the window at an offset passes to one of its
    taps, which are numbered row by row.
    """
    (rows, columns), (row_stride, column_stride), interleaved, integer, move = pattern
    most_down, most_across = blocks_for(rows, row_stride), blocks_for(columns, column_stride)

    @register_jitable
    def gather_at(total: Number, place: Place, images: Images, given: tuple) -> Number:
        """Go back from the last window over a position. One that is not there reads column 0."""
        height, width, zero = images.height, images.width, integer(0)
        channels = images.sizes[2].value if interleaved else 1
        last_row, first_down = divide(integer(place.row + height.before), row_stride)
        last_column, first_across = divide(integer(place.column + width.before), column_stride)
        for up in range(most_down):
            row, down = integer(last_row - up), integer(first_down + up * row_stride)
            if not is_within(row, height.windows) or down >= rows:
                continue
            line = integer((place.image * height.windows + row) * width.windows)
            for back in range(most_across):
                column = integer(last_column - back)
                across = integer(first_across + back * column_stride)
                covers = is_within(column, width.windows) & (across < columns)
                window = integer((line + (column if covers else zero)) * channels + place.channel)
                tap = integer(down * columns + min(across, integer(columns - 1)))
                share = passed_back(narrow(window), tap, given)
                total = like(total + share, total) if covers else total
        return total

    @register_jitable
    def find_copy(first: int, stop: int, index: Index, dimension: Dimension) -> tuple[Index, Index]:
        """Find the next of an element's `border_places` that holds it, and the position of that."""
        number, origin = integer(first), tap_at(integer(0))
        while number and number < integer(stop):
            position = number if number < 0 else integer(dimension.axis.size - 1 + number)
            tap = move(origin, dimension, position)
            if tap.kind == ELEMENT and tap.offset == integer(index * dimension.step):
                return number, position
            number = integer(number + 1)
        return number, index

    @register_jitable
    def gather(total: Number, place: Place, images: Images, given: tuple) -> Number:
        """Each thread finds its next copy first, so that a warp then gathers for all at once."""
        height, width = images.dimensions
        downs = border_places(np.int64(place.row), images.height)
        acrosses = border_places(np.int64(place.column), images.width)
        down, row = find_copy(downs.start, downs.stop, place.row, height)
        while down < downs.stop:
            across, column = find_copy(acrosses.start, acrosses.stop, place.column, width)
            while across < acrosses.stop:
                copy = Place(place.image, row, column, place.channel)
                total = gather_at(total, copy, images, given)
                across, column = find_copy(across + 1, acrosses.stop, place.column, width)
            down, row = find_copy(down + 1, downs.stop, place.row, height)
        return total

    return gather
