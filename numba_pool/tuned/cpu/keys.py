"""Elements as unsigned integers in the same order, for CPU kernels that rank them digit by digit.

A signed integer has its sign bit flipped. So does a positive float, and a negative one has all its
bits flipped. Going by digits takes the same few passes whatever the data, and mispredicts nothing.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._engine.arrays.dtypes import BITS, compare_type
from ..._engine.finishing import is_left_out, is_uncounted, rank_writer
from ..._engine.problem import KernelProblem
from .simd import inlined
from .simd_memory import read

ORDINARY, SPOILING, ABSENT = range(3)  # an element that has a rank, a NaN that counts, or neither


class Keys(NamedTuple):
    """A `Rank`, made ready for a call's types.

    Attributes
    ----------
    look
        ``look(input, mask, at, numbers)`` gives an element's key, and which of the three it is.
    write
        ``write(output, vacant, at, low, high, fraction, count, nans, numbers)`` stores the result
        between two keys, for a window with `count` ordinary elements and so many that spoil it.
    """

    unsigned: Any  # the type of a key
    position: Callable[[Any, Any], Any]
    look: Callable[..., tuple[Any, int]]
    write: Callable[..., None]


def keys_for(problem: KernelProblem) -> Keys:
    how = problem.masked, not math.isnan(problem.numbers.shunned)
    return _keys(problem.reducer.position, compare_type(problem.source), problem.target, *how)


@functools.cache
def _keys(position: Any, element: Any, target: np.dtype, masked: bool, shuns: bool) -> Keys:
    dtype = np.dtype(element)
    unsigned, is_float = BITS[dtype.itemsize].type, dtype.kind == "f"
    between, top = rank_writer(dtype, target, shuns), unsigned(8 * dtype.itemsize - 1)
    sign, zero = unsigned((dtype.kind != "u") << int(top)), unsigned(0)

    @inlined
    def look(input: Any, mask: Any, at: int, numbers: Any) -> tuple[Any, int]:
        value = read(input, at)
        bits, absent = element(value).view(unsigned), is_left_out(value, numbers)
        if masked:
            absent |= read(mask, at) != 0
        flipped = zero - (bits >> top) | sign if is_float else sign
        return unsigned(bits ^ flipped), ABSENT if absent else SPOILING * (value != value)

    @inlined
    def value_of(key: Any) -> Any:
        flipped = zero - (unsigned(~key) >> top) | sign if is_float else sign
        return unsigned(key ^ flipped).view(element)

    @inlined
    def write(
        output: Any,
        vacant: Any,
        at: int,
        low: Any,
        high: Any,
        fraction: float,
        count: int,
        nans: int,
        numbers: Any,
    ) -> None:
        below, above, fill = value_of(low), value_of(high), output.dtype.type(numbers.fill)
        if is_float and nans:
            below = above = element(math.nan)
            count += 0 if is_uncounted(below, numbers) else nans
        missing = count < numbers.least
        output[np.uint64(at)] = fill if missing else between(below, above, fraction, fill, numbers)
        if masked:
            vacant[np.uint64(at)] = missing

    return Keys(unsigned, position, look, write)
