"""A rank, made ready for a GPU thread: how a kernel reads elements as keys, and writes a result."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import FLOATS, compare_type, decoder, highest_value
from ..._engine.arrays.rounding import stored
from ..._engine.finishing import is_left_out, is_uncounted, rank_writer, writer
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...reducers import Rank


class Order(NamedTuple):
    """`numbers` is the call's `Numbers`.

    Attributes
    ----------
    read
        ``read(element, numbers)`` gives a key, whether it is there, and whether it is a NaN that
        spoils its window. The key of what is not to be sorted is `highest`.
    position
        ``position(count, parameter)``, as the record has it.
    result
        ``result(low, high, position, there, spoilt, numbers)`` gives what to store, of the type
        `made`, given the keys at the position's floor and after it.
    """

    key: Any  # a type that fills a register
    highest: Any
    made: Any
    read: Callable[..., Any]
    position: Callable[..., Any]
    result: Callable[..., Any]


def order_for(problem: KernelProblem) -> Order:
    shuns = problem.numbers.avoided == problem.numbers.avoided
    return _order(problem.reducer, problem.source, problem.target, problem.skips, shuns)


@functools.cache
def _order(rank: Rank, source: np.dtype, target: np.dtype, skips: bool, shuns: bool) -> Order:
    narrow = source.itemsize < 4 and source not in FLOATS
    key = np.int32 if narrow else compare_type(source)
    highest, decode, made = highest_value(np.dtype(key)), decoder(source), stored(target).type
    written, between = writer(target, shuns), rank_writer(source, target, shuns)

    @register_jitable
    def read(element: Any, numbers: Numbers) -> tuple[Any, bool, bool]:
        value, kept, there = key(decode(element)), True, True
        if skips:
            kept = not is_left_out(value, numbers)
            there = kept & (not is_uncounted(value, numbers))
        return value if kept & (value == value) else highest, there, kept & (value != value)

    @register_jitable
    def result(
        low: Any, high: Any, position: float, there: int, spoilt: bool, numbers: Numbers
    ) -> Any:
        fill = made(numbers.fill)
        if there < numbers.least:
            return fill
        if spoilt:
            return written(np.float64(math.nan), fill, numbers)
        return between(low, high, position - int(position), fill, numbers)

    return Order(key, highest, made, read, rank.position, result)
