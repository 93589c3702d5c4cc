"""Finding the elements that a rank was made from, for its backward kernel.

The search is that of the reference kernels. What makes it fast is how taps are read: the window's
shape is a constant, so the loop over it is unrolled, and nearly all windows need no border rule.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.axes import NO_ELEMENT, STRIDED, Axis
from ...._engine.problem import KernelProblem
from ...._engine.rank_search import source_finder
from ...._engine.reduction import Numbers
from ....reducers import Number
from ..dimensions import Dimension
from ..indexing import Index
from ..taps import ELEMENT
from .covering import Pattern, tap_at

MOST_TAPS = 1024


class Box(NamedTuple):
    """What the search is compiled for."""

    rows: int
    columns: int
    footprint: bytes  # a bool for each tap, or nothing if all of them count
    skips: bool  # whether NaN is left out

    @classmethod
    def of(cls, problem: KernelProblem) -> "Box":
        _, rows, columns = problem.windows.kernel
        footprint = b"" if problem.footprint is None else problem.footprint.tobytes()
        return cls(rows, columns, footprint, problem.skips)


class Window(NamedTuple):
    input: np.ndarray  # flat
    first: int  # the offset of the plane's first element
    step: int  # from one element of a row to the next
    top: int
    left: int
    height: Axis
    width: Axis
    dimensions: tuple[Dimension, Dimension]  # by which a border is followed without a branch


def applies(problem: KernelProblem) -> bool:
    """Each shape of window is compiled, so one that follows the input's size is left out."""
    depth, *axes = problem.windows.axes
    even = all(axis.kind == STRIDED and axis.dilation == 1 for axis in axes)
    repeats = all(axis.windows >= min(axis.kernel, 2) for axis in axes)
    flat = depth.size == 1 and not depth.changes and problem.gaps == (1, 1)
    return even and repeats and flat and axes[0].kernel * axes[1].kernel <= MOST_TAPS


def box_source_finder(
    box: Box, pattern: Pattern, load: Callable[[Number], Number]
) -> Callable[[Window, Number, Numbers], tuple[int, int, float]]:
    """Make `rank_search.find_sources` for windows of one shape. Taps are numbered row by row."""
    integer, move = pattern.integer, pattern.move
    rows, columns, skips = box.rows, box.columns, box.skips
    whole, picked = not box.footprint, np.frombuffer(box.footprint or b"\1", np.uint8)

    @register_jitable
    def offset_of(window: Window, down: int, across: int) -> Index:
        """Find the element under a tap. If there is none, give `CVAL` or `NO_ELEMENT`."""
        tap = move(tap_at(integer(window.first)), window.dimensions[0], integer(window.top + down))
        tap = move(tap, window.dimensions[1], integer(window.left + across))
        return tap.offset if tap.kind == ELEMENT else tap.kind

    @register_jitable
    def shape_of(window: Window) -> tuple[int, int]:
        return rows, columns

    @register_jitable
    def counts(down: int, across: int, value: Number) -> bool:
        is_picked = True if whole else picked[down * columns + across] != 0
        return is_picked & (value == value if skips else True)

    @register_jitable
    def read_inside(window: Window, down: int, across: int, _: Numbers) -> tuple[Number, bool]:
        point = (window.top + down) * window.width.size + window.left + across
        value = load(window.input[np.uint64(window.first + point * window.step)])
        return value, counts(down, across, value)

    @register_jitable
    def read_at_edge(
        window: Window, down: int, across: int, numbers: Numbers
    ) -> tuple[Number, bool]:
        offset = offset_of(window, down, across)
        value = load(window.input[max(offset, 0)])
        value = value if offset >= 0 else like(numbers.cval, value)
        return value, offset != NO_ELEMENT and counts(down, across, value)

    find_inside, find_at_edge = (source_finder(shape_of, f) for f in (read_inside, read_at_edge))

    @register_jitable(forceinline=True)
    def find_sources(window: Window, result: Number, numbers: Numbers) -> tuple[int, int, float]:
        fits_down = 0 <= window.top <= window.height.size - rows
        if fits_down and 0 <= window.left <= window.width.size - columns:
            return find_inside(window, result, numbers)
        return find_at_edge(window, result, numbers)

    return find_sources
