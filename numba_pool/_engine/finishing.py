"""The first and last steps of every reducer's kernel: which elements count, and what is stored."""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ..reducers import Number
from .arrays.dtypes import FLOATS, HALVES, like
from .arrays.rounding import converter
from .reduction import Numbers


@register_jitable
def is_left_out(value: Number, numbers: Numbers) -> bool:
    """Tell whether an element is `nodata`, or a NaN that is to be skipped."""
    is_nodata = (value == like(numbers.nodata, value)) & (numbers.skips_nodata != 0)
    return is_nodata | ((value != value) & (numbers.skips_nan != 0))


@register_jitable
def is_second_left_out(second: Number, is_weight: bool, numbers: Numbers) -> bool:
    """Tell whether an element's weight, or its partner in `other`, leaves it out."""
    absent = (second == 0) if is_weight else (second == numbers.second_nodata)
    return absent | ((second != second) & (numbers.skips_nan != 0))


@register_jitable
def is_uncounted(value: Number, numbers: Numbers) -> bool:
    """Return True for a NaN that makes the result NaN but does not count towards `min_count`."""
    return (value != value) & (numbers.counts_nan == 0)


@register_jitable
def passed_back(gradient: Number, weight: float, scale: float, slope: float) -> float:
    """Give what a window passes to one tap. A 0 on any side wins over a NaN on another."""
    passes = (weight != 0) & (scale != 0) & (gradient != 0) & (slope != 0)
    return weight * slope * np.float64(gradient) if passes else 0.0


@register_jitable
def unsigned_zero(value: Number) -> Number:
    """Turn -0.0 into 0.0. The two tie, so which of them a sort puts first must not show."""
    return like(0, value) if value == 0 else value


@functools.cache
def writer(target: np.dtype, avoids_nodata: bool) -> Callable[[Number, Number, Numbers], Number]:
    """Give ``written(value, fill, numbers)``, which converts a result to the type it is stored in.

    `fill` is ``numbers.fill`` in that type. With `avoids_nodata`, a result that would read as
    `nodata` takes the nearest other value instead.
    """
    convert, as_bits = converter(target), target in HALVES

    @register_jitable
    def written(value: Number, fill: Number, numbers: Numbers) -> Number:
        result = convert(value, fill)
        if not avoids_nodata:
            return result
        lands = result == fill
        if as_bits:  # the two zeros are equal, though their bits differ
            lands |= (np.uint16(result) | np.uint16(fill)) & 0x7FFF == 0
        wide = np.float64(value)
        other = numbers.above if wide > numbers.avoided else numbers.exact
        other = numbers.below if wide < numbers.avoided else other
        return like(other, fill) if lands else result

    return written


@functools.cache
def rank_writer(source: np.dtype, target: np.dtype, avoids_nodata: bool) -> Callable[..., Number]:
    """Give ``between(low, high, fraction, fill, numbers)``, which writes a rank from two values."""
    written = writer(target, avoids_nodata)
    exact = source.itemsize == 8 and source not in FLOATS and target not in FLOATS

    @register_jitable
    def between(
        low: Number, high: Number, fraction: float, fill: Number, numbers: Numbers
    ) -> Number:
        low, high = unsigned_zero(low), unsigned_zero(high)
        if fraction == 0 or low == high:
            return written(low, fill, numbers)
        below, above = np.float64(low), np.float64(high)
        if exact:  # noqa: SIM102 (apart, so that other types compile no more of it)
            if max(-below, above) > 2.0**52:
                return written(_integer_between(low, high, fraction), fill, numbers)
        return written(interpolated(below, above, fraction), fill, numbers)

    return between


@register_jitable
def interpolated(below: Number, above: Number, fraction: Number) -> Number:
    """Mix float64s without their difference, which could overflow, or be NaN at an infinity."""
    mixed = below * (1 - fraction) + above * fraction
    return below if mixed < below else above if mixed > above else mixed


@register_jitable
def _integer_between(low: Number, high: Number, fraction: float) -> Number:
    """Interpolate 64-bit integers, which no float holds. Round to nearest, ties to even."""
    gap = np.uint64(high) - np.uint64(low)
    odd_bits = gap & np.uint64(2**11 - 1)  # without which it is a float64
    coarse = fraction * np.float64(gap - odd_bits)
    fine = coarse - np.float64(np.uint64(coarse)) + fraction * np.float64(odd_bits)
    floor = np.uint64(low) + np.uint64(coarse) + np.uint64(fine)
    rest = fine - np.float64(np.uint64(fine))
    rounds_up = rest > 0.5 or (rest == 0.5 and floor & np.uint64(1) != 0)
    return like(floor + np.uint64(rounds_up), low)
