"""The first and last steps of every reducer's kernel: what counts, and what is written."""

import functools
from typing import Any

import numpy as np
from numba.extending import register_jitable

from .arrays.dtypes import FLOATS
from .arrays.rounding import converter
from .elementwise import like, where, widened
from .reduction import Numbers


@register_jitable
def is_left_out(value: Any, numbers: Numbers) -> Any:
    """Tell whether an element, or each lane of a vector, is `nodata` or a NaN to skip."""
    is_nodata = (value == like(numbers.nodata, value)) & (numbers.skips_nodata != 0)
    return is_nodata | (value != value) & (numbers.skips_nan != 0)


@register_jitable
def is_uncounted(value: Any, numbers: Numbers) -> Any:
    """Tell whether an element is a NaN that spoils its window, and yet is not there."""
    return (value != value) & (numbers.counts_nan == 0)


@register_jitable
def unsigned_zero(value: Any) -> Any:
    """Turn -0.0 into 0.0. The two tie, so which of them a sort puts first must not show."""
    return where(value == 0, 0, value)


@functools.cache
def writer(target: np.dtype, shuns: bool) -> Any:
    """Give ``written(value, fill, numbers)``, which converts a result or a vector of them.

    `fill` is ``numbers.fill`` in the stored type. With `shuns`, a result that would be rounded or
    saturated onto `nodata` takes the nearest other value instead.
    """
    convert, is_float = converter(target), target in FLOATS

    @register_jitable
    def written(value: Any, fill: Any, numbers: Numbers) -> Any:
        if not shuns:
            return convert(value, fill)
        wide, shunned = widened(value), numbers.shunned
        if is_float:
            wide = where((wide > numbers.below) & (wide < shunned), numbers.below, wide)
            wide = where((wide < numbers.above) & (wide > shunned), numbers.above, wide)
            return convert(wide, fill)
        result = convert(value, fill)
        result = where((result == fill) & (wide < shunned), numbers.below, result)
        return where((result == fill) & (wide > shunned), numbers.above, result)

    return written


@functools.cache
def rank_writer(source: np.dtype, target: np.dtype, shuns: bool) -> Any:
    """Give ``between(low, high, fraction, fill, numbers)``, which writes a rank from two values."""
    written = writer(target, shuns)
    exact = source.itemsize == 8 and source not in FLOATS and target not in FLOATS

    @register_jitable
    def between(low: Any, high: Any, fraction: float, fill: Any, numbers: Numbers) -> Any:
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
def interpolated(below: Any, above: Any, fraction: Any) -> Any:
    """Mix float64s without their difference, which could overflow, or be NaN at an infinity."""
    mixed = below * (1 - fraction) + above * fraction
    mixed = where(mixed < below, below, mixed)
    return where(mixed > above, above, mixed)


@register_jitable
def _integer_between(low: Any, high: Any, fraction: float) -> Any:
    """Interpolate 64-bit integers, which no float holds. Round to nearest, ties to even."""
    gap = np.uint64(high) - np.uint64(low)
    odd_bits = gap & np.uint64(2**11 - 1)  # without which it is a float64
    coarse = fraction * np.float64(gap - odd_bits)
    fine = coarse - np.float64(np.uint64(coarse)) + fraction * np.float64(odd_bits)
    floor = np.uint64(low) + np.uint64(coarse) + np.uint64(fine)
    rest = fine - np.float64(np.uint64(fine))
    rounds_up = rest > 0.5 or (rest == 0.5 and floor & np.uint64(1) != 0)
    return like(floor + np.uint64(rounds_up), low)
