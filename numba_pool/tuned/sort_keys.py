"""The keys by which both devices put elements in order.

A *key* is an unsigned integer that sorts as its element does. A signed integer has its sign bit
flipped. So has a positive float, and a negative one has all its bits flipped. Keys keep every bit,
can be sorted digit by digit, and let one algorithm serve all types.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from .._engine.arrays.dtypes import BITS, FLOATS, compare_type
from .._engine.finishing import unsigned_zero
from ..reducers import Number


class Keys(NamedTuple):
    """Unsigned integers of so many `bits`, which are in the same order as the values."""

    dtype: np.dtype
    bits: int
    to_key: Callable[[Number], Number]
    to_value: Callable[[Number], Number]


@functools.cache
def sort_keys(source: np.dtype, dtype: np.dtype) -> Keys:
    """Give the keys of `source` elements that a kernel holds as `dtype`, which may be wider."""
    element = np.dtype(compare_type(source))
    key, bits = BITS[dtype.itemsize].type, 8 * element.itemsize
    value_of, element_of, all_bits = dtype.type, element.type, key(2**bits - 1)
    sign = key(0 if element.kind == "u" else 2 ** (bits - 1))

    @register_jitable
    def float_to_key(value: Number) -> Number:
        pattern = value_of(unsigned_zero(value)).view(key)
        return key(pattern ^ (all_bits if pattern >= sign else sign))

    @register_jitable
    def key_to_float(number: Number) -> Number:
        return key(number ^ (sign if number >= sign else all_bits)).view(value_of)

    @register_jitable
    def integer_to_key(value: Number) -> Number:
        return key((key(value) ^ sign) & all_bits)

    @register_jitable
    def key_to_integer(number: Number) -> Number:
        return value_of(element_of(number ^ sign))

    if source in FLOATS:
        return Keys(np.dtype(key), bits, float_to_key, key_to_float)
    return Keys(np.dtype(key), bits, integer_to_key, key_to_integer)
