"""Converting a finished result to the type that it is stored in, on either device.

Each converter takes the result and `fill`, which is of the stored type and stands in for NaN where
that type has none. Both are numbers, or both are vectors. Kernels store bools and 16-bit floats as
unsigned integers.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from ..elementwise import like, where
from .dtypes import BFLOAT16, BITS, BOOL, FLOAT16, HALVES


def stored(dtype: np.dtype) -> np.dtype:
    return BITS[dtype.itemsize] if dtype in HALVES or dtype == BOOL else dtype


def converter(dtype: np.dtype) -> Any:
    special = {BOOL: to_bool, FLOAT16: to_float16, BFLOAT16: to_bfloat16}
    return special.get(dtype, to_float if dtype.kind == "f" else to_integer)


@register_jitable
def to_float(value: Any, fill: Any) -> Any:
    return like(value, fill)


@register_jitable
def to_bool(value: Any, fill: Any) -> Any:
    return where(value != value, fill, where(value != 0, 1, like(0, fill)))


@register_jitable
def _rint(value: Any, whole_from: Any) -> Any:
    """Do `np.rint`, which CUDA kernels lack. Floats from `whole_from` on have no fraction."""
    shift = where(value < 0, -whole_from, like(whole_from, value))
    return where(abs(value) < whole_from, (value + shift) - shift, value)


def to_integer(value: Any, fill: Any) -> Any:
    """Round to nearest, ties to even, and saturate."""
    if value != value:
        return fill
    limits, exact = np.iinfo(type(fill)), np.asarray(value).item()
    return type(fill)(round(min(max(exact, limits.min), limits.max)))


@overload(to_integer, strict=False)
def _to_integer(value, fill):  # type: ignore[no-untyped-def]
    given, wanted = (np.dtype(str(getattr(v, "dtype", types.unliteral(v)))) for v in (value, fill))
    if np.can_cast(given, wanted):
        return lambda value, fill: like(value, fill)
    real, low, high = given.type, np.iinfo(wanted).min, np.iinfo(wanted).max
    if given.kind != "f":
        low, high = max(low, np.iinfo(real).min), min(high, np.iinfo(real).max)
    # The largest integer may be no float. Then it is reached from the next float up.
    lowest, highest, top = real(low), real(high), wanted.type(high)
    whole_from = real(2.0 ** np.finfo(real).nmant if given.kind == "f" else 0)
    lifted = real(1.5 * whole_from)

    def from_integer(value, fill):  # type: ignore[no-untyped-def]
        value = where(value < lowest, lowest, value)
        return like(where(value > highest, highest, value), fill)

    def to_narrow(value, fill):  # type: ignore[no-untyped-def]
        """As below, in half the instructions. A sum this large has no fraction."""
        rounded = (value + lifted) - lifted
        rounded = where(rounded > lowest, rounded, like(lowest, value))
        rounded = where(rounded < highest, rounded, like(highest, value))
        return where(value != value, fill, like(rounded, fill))

    def to_wide(value, fill):  # type: ignore[no-untyped-def]
        rounded = _rint(where(value > lowest, value, like(lowest, value)), whole_from)
        return where(value != value, fill, where(value >= highest, top, like(rounded, fill)))

    return from_integer if given.kind != "f" else to_narrow if high < whole_from / 4 else to_wide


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


def to_float16(value: Any, fill: Any) -> Any:
    return _to_half(value, 10, 15)


def to_bfloat16(value: Any, fill: Any) -> Any:
    return _to_half(value, 7, 127)


@overload(to_float16, strict=False)
def _to_float16(value, fill):  # type: ignore[no-untyped-def]
    return to_float16 if isinstance(fill, types.Number) else None


@overload(to_bfloat16, strict=False)
def _to_bfloat16(value, fill):  # type: ignore[no-untyped-def]
    return to_bfloat16 if isinstance(fill, types.Number) else None
