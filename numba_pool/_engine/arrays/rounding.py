"""Converting a finished result to the type that it is stored in, on either device.

Each converter takes the result and `fill`, which is of the stored type and stands in for NaN where
that type has none. Kernels store bools and 16-bit floats as unsigned integers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from .dtypes import BFLOAT16, BITS, BOOL, FLOAT16, HALVES, decoder, like


def stored(dtype: np.dtype) -> np.dtype:
    return BITS[dtype.itemsize] if dtype in HALVES or dtype == BOOL else dtype


def reader(dtype: np.dtype) -> Callable[[Any], Any]:
    """Give the function that turns an element, as it is `stored`, into a number to compute with."""
    return from_float16 if dtype == FLOAT16 else decoder(dtype)


@register_jitable
def from_float16(bits: np.uint16) -> np.float32:
    """Widen with integer operations, which work on any processor and ignore flushed denormals."""
    sign, size = np.uint32(bits & 0x8000), np.uint32(bits & 0x7FFF)
    rebiased = np.uint32((size << 13) + ((255 - 31 if size >= 0x7C00 else 127 - 15) << 23))
    denormal = np.float32(np.int32(size)) * np.float32(2.0**-24)
    value = denormal if size < 0x400 else np.uint32(rebiased).view(np.float32)
    return -value if sign else value


def converter(dtype: np.dtype) -> Any:
    special = {BOOL: to_bool, FLOAT16: to_float16, BFLOAT16: to_bfloat16}
    return special.get(dtype, to_float if dtype.kind == "f" else to_integer)


@register_jitable
def to_float(value: Any, fill: Any) -> Any:
    return like(value, fill)


@register_jitable
def to_bool(value: Any, fill: Any) -> Any:
    return fill if value != value else like(value != 0, fill)


@register_jitable
def _rint(value: Any, whole_from: Any) -> Any:
    """Do `np.rint`, which CUDA kernels lack. Floats from `whole_from` on have no fraction."""
    shift = like(-whole_from if value < 0 else whole_from, value)
    return (value + shift) - shift if abs(value) < whole_from else value


def to_integer(value: Any, fill: Any) -> Any:
    """Round to nearest, ties to even, and saturate."""
    if value != value:
        return fill
    limits, exact = np.iinfo(type(fill)), np.asarray(value).item()
    return type(fill)(round(min(max(exact, limits.min), limits.max)))


@overload(to_integer, strict=False)
def _to_integer(value, fill):  # type: ignore[no-untyped-def]
    given, wanted = (np.dtype(str(types.unliteral(each))) for each in (value, fill))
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
        value = lowest if value < lowest else value
        return like(highest if value > highest else value, fill)

    def to_narrow(value, fill):  # type: ignore[no-untyped-def]
        """As below, in half the instructions. A sum this large has no fraction."""
        rounded = (value + lifted) - lifted
        rounded = rounded if rounded > lowest else lowest
        rounded = rounded if rounded < highest else highest
        return fill if value != value else like(rounded, fill)

    def to_wide(value, fill):  # type: ignore[no-untyped-def]
        rounded = _rint(value if value > lowest else lowest, whole_from)
        return fill if value != value else top if value >= highest else like(rounded, fill)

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


@register_jitable
def to_float16(value: Any, fill: Any) -> np.uint16:
    return _to_half(value, 10, 15)


@register_jitable
def to_bfloat16(value: Any, fill: Any) -> np.uint16:
    return _to_half(value, 7, 127)
