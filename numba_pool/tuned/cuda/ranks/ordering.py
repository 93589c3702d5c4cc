"""How the kernels for ranks and modes read a tap and write a result.

Borders, `nodata`, NaN and 16-bit floats are handled here, so a kernel only has values to put in
order. It also counts the *valid* taps, and notes any NaN that makes the result NaN.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOATS, compare_type, decoder
from ...._engine.arrays.rounding import stored
from ...._engine.axes import CVAL, NO_ELEMENT
from ...._engine.finishing import is_left_out, is_uncounted, rank_writer, writer
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ....reducers import Number
from ...sort_keys import Keys, sort_keys
from ..indexing import Index
from ..taps import safe_offset


class Order(NamedTuple):
    """The steps for one kind of call. `numbers` is the call's `Numbers`.

    Attributes
    ----------
    dtype
        The type of the values, which fills at least one register.
    read
        ``read(input, offset, kind, numbers)`` takes the fields of a `Tap`. It gives the value,
        whether that is valid, and whether it is a NaN that is not skipped.
    write
        ``write(low, high, fraction, valid, has_nan, numbers)`` gives what to store for a result
        that lies a `fraction` of the way from one value to another.
    """

    dtype: np.dtype
    read: Callable[[np.ndarray, Index, Index, Numbers], tuple[Number, bool, bool]]
    write: Callable[[Number, Number, float, Index, bool, Numbers], Number]


def value_type(source: np.dtype) -> np.dtype:
    is_narrow_integer = source.itemsize < 4 and source not in FLOATS
    return np.dtype(np.int32 if is_narrow_integer else compare_type(source))


def order_for(problem: KernelProblem) -> Order:
    return _order(problem.source, problem.target, problem.skips, problem.reduction.avoids_nodata)


@functools.cache
def _order(source: np.dtype, target: np.dtype, skips: bool, avoids_nodata: bool) -> Order:
    dtype, decode, kept = value_type(source), decoder(source), stored(target).type
    to_value = dtype.type
    written, between = writer(target, avoids_nodata), rank_writer(source, target, avoids_nodata)

    @register_jitable
    def read(
        input: np.ndarray, offset: Index, kind: Index, numbers: Numbers
    ) -> tuple[Number, bool, bool]:
        element = to_value(decode(input[safe_offset(offset, kind)]))
        value, present = to_value(numbers.cval) if kind == CVAL else element, kind != NO_ELEMENT
        if not skips:
            return value, present, present & (value != value)
        present &= not is_left_out(value, numbers)
        return value, present & (not is_uncounted(value, numbers)), present & (value != value)

    @register_jitable
    def write(
        low: Number, high: Number, fraction: float, valid: Index, has_nan: bool, numbers: Numbers
    ) -> Number:
        fill = kept(numbers.fill)
        if valid < numbers.least:
            return fill
        if has_nan:
            return written(np.float64(math.nan), fill, numbers)
        return between(low, high, fraction, fill, numbers)

    return Order(dtype, read, write)


def keys_for(source: np.dtype) -> Keys:
    return sort_keys(source, value_type(source))
