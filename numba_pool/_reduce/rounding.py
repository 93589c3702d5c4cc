"""Converting a finished result to the type that it is stored in, on either device.

Each converter takes the result and `fill`, which is of the stored type and stands in for NaN where
that type has none. Kernels store bools and 16-bit floats as unsigned integers.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from .._backend.dtypes import BFLOAT16, BITS, BOOL, FLOAT16, HALVES


def stored(dtype: np.dtype) -> np.dtype:
    return BITS[dtype.itemsize] if dtype in HALVES or dtype == BOOL else dtype


def converter(dtype: np.dtype) -> Any:
    special = {BOOL: to_bool, FLOAT16: to_float16, BFLOAT16: to_bfloat16}
    return special.get(dtype, to_float if dtype.kind == "f" else to_integer)


@register_jitable
def to_float(value: Any, fill: Any) -> Any:
    return type(fill)(value)


@register_jitable
def to_bool(value: Any, fill: Any) -> Any:
    return fill if value != value else np.uint8(value != 0)


@register_jitable
def _rint(value: Any, whole_from: Any) -> Any:
    """Do `np.rint`, which CUDA kernels lack. Floats from `whole_from` on have no fraction."""
    shift = math.copysign(whole_from, value)
    return (value + shift) - shift if abs(value) < whole_from else value


def to_integer(value: Any, fill: Any) -> Any:
    """Round to nearest, ties to even, and saturate."""
    if value != value:
        return fill
    limits, exact = np.iinfo(type(fill)), np.asarray(value).item()
    return type(fill)(round(min(max(exact, limits.min), limits.max)))


@overload(to_integer, strict=False)
def _to_integer(value, fill):  # type: ignore[no-untyped-def]
    if value == types.boolean:
        return lambda value, fill: type(fill)(value)
    real, whole = np.dtype(str(types.unliteral(value))).type, np.dtype(fill.name).type
    low, high = np.iinfo(whole).min, np.iinfo(whole).max
    if isinstance(value, types.Integer):
        low, high = real(max(low, np.iinfo(real).min)), real(min(high, np.iinfo(real).max))
        return lambda value, fill: whole(min(max(value, low), high))
    # The largest integer may be no float. Then it is reached from the next float up.
    lowest, highest, top = real(low), real(high), whole(high)
    whole_from = real(2.0 ** np.finfo(real).nmant)
    lifted = real(1.5 * whole_from)

    def to_narrow(value, fill):  # type: ignore[no-untyped-def]
        """As below, in half the instructions. A sum this large has no fraction."""
        rounded = (value + lifted) - lifted
        rounded = rounded if rounded > lowest else lowest
        return fill if value != value else whole(min(rounded, highest))

    def to_wide(value, fill):  # type: ignore[no-untyped-def]
        rounded = _rint(value if value > lowest else lowest, whole_from)
        return fill if value != value else top if value >= highest else whole(rounded)

    return to_narrow if high < whole_from / 4 else to_wide


@register_jitable
def _to_half(value: Any, digits: int, bias: int) -> Any:
    """Round once, to a float with so many binary `digits` after the point, and give its bits."""
    bits: Any = np.float64(value).view(np.int64)
    exponent = min(max((bits >> 52 & 0x7FF) - 1023, 1 - bias), bias + 1)
    scale = np.int64((1023 + digits - exponent) << 52).view(np.float64)
    size, infinity = abs(np.float64(value)) * scale, (2 * bias + 1) << digits
    if math.isnan(size):
        return np.uint16(infinity | 1 << (digits - 1))
    # The leading digit, or a carry out of it, adds to the exponent.
    rounded = ((exponent + bias - 1) << digits) + np.int64(_rint(min(size, 65536.0), 2.0**52))
    return np.uint16(min(rounded, infinity) | (bits >> 48 & 0x8000))


@register_jitable
def to_float16(value: Any, fill: Any) -> Any:
    return _to_half(value, 10, 15)


@register_jitable
def to_bfloat16(value: Any, fill: Any) -> Any:
    return _to_half(value, 7, 127)
