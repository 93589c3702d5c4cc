"""What the CPU's kernels for a `Rank` or a `Commonest` have in common: how they end.

Each leaves three things for every window of a row: the two neighbours in sorted order that its
result lies between, and how many elements are there. A window that a NaN spoils has NaN for both.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._backend.dtypes import compare_type, highest_value
from ..._core.finishing import rank_writer
from ..._core.problem import Problem
from ...reducers import Rank
from ..axes import Axis, most_taps
from ..rows import Kernel
from .threads import runner
from .tiles import lay_out, record_of


class Order(NamedTuple):
    """A reducer of sorted values, made ready for a call's types.

    Attributes
    ----------
    position
        That of a `Rank`. It is None for a `Commonest`.
    write
        ``write(output, vacant, at, count, lows, highs, counts, numbers)`` stores `count` results.
    """

    element: Any  # the type that elements are compared in
    highest: Any
    masked: bool
    position: Any
    write: Callable[..., None]


def order_for(problem: Problem) -> Order:
    position = problem.reducer.position if isinstance(problem.reducer, Rank) else None
    shuns = not math.isnan(problem.reduction.numbers.shunned)
    return _order(position, compare_type(problem.source), problem.target, shuns, problem.masked)


@functools.cache
def _order(position: Any, element: Any, target: np.dtype, shuns: bool, masked: bool) -> Order:
    between, is_rank = rank_writer(np.dtype(element), target, shuns), position is not None

    @register_jitable
    def write(
        output: Any,
        vacant: Any,
        at: int,
        count: int,
        lows: Any,
        highs: Any,
        counts: Any,
        numbers: Any,
    ) -> None:
        fill, least, parameter = output.dtype.type(numbers.fill), numbers.least, numbers.parameter
        for each in range(count):
            place, fraction = np.uint64(each), 0.0
            if is_rank:
                fraction = position(np.float64(counts[place]), parameter)
                fraction -= np.floor(fraction)
            result = between(lows[place], highs[place], fraction, fill, numbers)
            output[np.uint64(at + each)] = fill if counts[place] < least else result
            if masked:
                vacant[np.uint64(at + each)] = counts[place] < least

    return Order(element, highest_value(np.dtype(element)), masked, position, write)


def taps_in(axes: Sequence[Axis]) -> int:
    """Count the elements in a window, at most."""
    return math.prod(map(most_taps, axes))


def tiled_with(
    problem: Problem, kernel: Any, axes: Sequence[Axis], extents: Any, table: Any, setting: int
) -> Kernel:
    """Do `tiles.tiled`, with a table of the kernel's own."""
    tasks, layout = lay_out(problem, axes, extents)
    constants = np.ascontiguousarray(table, np.int64), layout, record_of(problem), setting
    return runner(problem, kernel, tasks, *constants, takes=("input", "mask", "output", "vacant"))
