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
from ...._engine.axes import Axis, border_copy, border_places
from ...._engine.problem import KernelProblem
from ....launch import blocks_for
from ....reducers import Number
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

    @classmethod
    def of(cls, problem: KernelProblem) -> "Pattern":
        _, height, width = problem.windows.axes
        lengths = (max(a.before + a.size + a.after, a.windows) for a in (height, width))
        integer = index_type(max(problem.planes * math.prod(lengths), height.stride, width.stride))
        shape, stride = (height.kernel, width.kernel), (height.stride, width.stride)
        return cls(shape, stride, problem.interleaved, integer)


class Images(NamedTuple):
    """The windows on a batch of images, with a thread for each element or for each result."""

    threads: int
    sizes: Sizes
    height: Axis
    width: Axis

    @classmethod
    def of(cls, problem: KernelProblem, shape: tuple[int, int, int]) -> "Images":
        sizes = Divisor.of(shape[1]), Divisor.of(shape[2]), Divisor.of(problem.inner)
        return cls(problem.planes * math.prod(shape), sizes, *problem.windows.axes[1:])


@register_jitable
def find_place(number: Index, sizes: Sizes, interleaved: bool) -> Place:
    point, channel = number, like(0, number)
    if interleaved:
        point, channel = divide_by_constant(number, sizes[2])
    line, column = divide_by_constant(point, sizes[1])
    image, row = divide_by_constant(line, sizes[0])
    return Place(image, row, column, channel)


def gatherer(pattern: Pattern, passed_back: Callable[..., Number]) -> Callable[..., Number]:
    """Give ``gather(total, place, images, given)``, which adds to the total of one element.

    ``passed_back(window, tap, given)`` gives what the window at an offset passes to one of its
    taps, which are numbered row by row.
    """
    (rows, columns), (row_stride, column_stride), interleaved, integer = pattern
    most_down, most_across = blocks_for(rows, row_stride), blocks_for(columns, column_stride)

    @register_jitable
    def gather_at(total: Number, place: Place, images: Images, given: tuple) -> Number:
        """Go back from the last window over a position. One that is not there reads window 0."""
        height, width, zero = images.height, images.width, integer(0)
        channels = images.sizes[2].value if interleaved else 1
        last_row, first_down = divide(integer(place.row + height.before), row_stride)
        last_column, first_across = divide(integer(place.column + width.before), column_stride)
        for up in range(most_down):
            row, down = integer(last_row - up), integer(first_down + up * row_stride)
            has_row = is_within(row, height.windows) & (down < rows)
            line = integer((place.image * height.windows + row) * width.windows)
            for back in range(most_across):
                column = integer(last_column - back)
                across = integer(first_across + back * column_stride)
                covers = has_row & is_within(column, width.windows) & (across < columns)
                window = integer((line + column) * channels + place.channel) if covers else zero
                tap = integer(down * columns + across) if covers else zero
                share = passed_back(narrow(window), tap, given)
                total = like(total + share, total) if covers else total
        return total

    @register_jitable
    def gather(total: Number, place: Place, images: Images, given: tuple) -> Number:
        own_row, own_column = np.int64(place.row), np.int64(place.column)
        for in_height in border_places(own_row, images.height):
            row, is_copy = border_copy(in_height, own_row, images.height)
            if not is_copy:
                continue
            for in_width in border_places(own_column, images.width):
                column, is_copy = border_copy(in_width, own_column, images.width)
                if is_copy:
                    copy = Place(place.image, integer(row), integer(column), place.channel)
                    total = gather_at(total, copy, images, given)
        return total

    return gather
