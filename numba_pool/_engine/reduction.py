"""A reducer as one call uses it: with its parameter, and with what counts as missing."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..reducers import (
    EUCLIDEAN_NORM,
    EXTREME_SIZE,
    MAXIMUM,
    MEAN,
    NORM,
    Demand,
    Fold,
    Reducer,
    State,
)
from .arrays.dtypes import FLOAT32, FLOAT64, FLOATS, HALVES, INT64, highest_value, lowest_value
from .windows import Footprint, Windows

# A number as kernels are passed it: a float64, or the bits of any integer in an int64.
Word = Any
FUNCTIONS = 16  # of the user's own, for which a kernel keeps its builds


class Numbers(NamedTuple):
    """All that a kernel learns of a reduction at run time, so that new values compile nothing."""

    parameter: float = 0.0
    least: int = 1  # elements, with fewer than which a window is missing
    skips_nan: int = 0
    counts_nan: int = 1  # whether a NaN that is not skipped counts towards `least`
    skips_nodata: int = 0
    nodata: Word = 0  # as an element of the input
    fill: Word = 0  # as it is stored in the result, for a missing window
    # What no result may be rounded onto, and the nearest other values on each side.
    shunned: float = math.nan
    below: Word = 0
    above: Word = 0


@dataclass(frozen=True)
class Reduction:
    """A reducer, and how one call applies it.

    Attributes
    ----------
    falls_short
        A window may have fewer taps on the array than ``numbers.least``.
    marks
        The caller has named a `nodata`, which for a user's function turns into NaN and back.
    ordered
        Ties and NaNs must be settled in row-major order, to the bit.
    count_padding, divisor, unit
        The count that a fold is finished with: `divisor` unless that is 0, or else the taps on the
        array, and on its padding if that counts, in so many of `unit`.
    """

    reducer: Reducer
    numbers: Numbers = Numbers()  # noqa: RUF009 (it is immutable)
    falls_short: bool = False
    marks: bool = False
    ordered: bool = False
    count_padding: bool = False
    divisor: float = 0.0
    unit: float = 1.0

    @property
    def skips(self) -> bool:
        """Whether an element's value can keep it from counting."""
        numbers = self.numbers
        return bool(numbers.skips_nan or numbers.skips_nodata or not numbers.counts_nan)

    def typed_numbers(self, source: np.dtype, target: np.dtype) -> Numbers:
        """Give each word the type that kernels for these arrays are compiled for."""
        given = self.numbers
        read, real = (float if dtype in FLOATS else np.int64 for dtype in (source, target))
        stored = np.int64 if target in HALVES else real
        near: Any = {"below": real(given.below), "above": real(given.above)}
        return given._replace(nodata=read(given.nodata), fill=stored(given.fill), **near)


def maxima(windows: Windows) -> Reduction:
    """Describe max pooling."""
    return Reduction(MAXIMUM, ordered=True)


def averages(windows: Windows, count_padding: bool = False, divisor: float = 0.0) -> Reduction:
    """Describe average pooling."""
    return Reduction(MEAN, count_padding=count_padding, divisor=divisor)


def norms(windows: Windows, power: float) -> Reduction:
    """Describe Lp pooling, which scales a window that is cut short up to a whole one."""
    special = {1: MEAN, 2: EUCLIDEAN_NORM, math.inf: EXTREME_SIZE, -math.inf: EXTREME_SIZE}
    whole = float(math.prod(windows.kernel))
    return Reduction(special.get(power, NORM), Numbers(power), unit=whole)


def start_of(fold: Fold, working: np.dtype) -> State:
    """Give the state of no values, in the working type."""
    limits = {-math.inf: lowest_value(working), math.inf: highest_value(working)}
    return tuple(limits[part] if part in limits else working.type(part) for part in fold.start)


def counting_type(working: np.dtype, demand: Demand) -> np.dtype:
    """Choose the float that a fold's count and parameter come in."""
    if working.kind == "f":
        return FLOAT32 if working == FLOAT32 and demand.taps <= 2**24 else FLOAT64
    # Below this, float32 cannot round a quotient of integers onto a tie or across one.
    small = demand.taps << 8 * demand.source.itemsize <= 2**22
    return (
        FLOAT32 if small and (demand.target.kind in "iu" or demand.target == FLOAT32) else FLOAT64
    )


def compiled_function(
    reduction: Reduction, windows: Windows, source: np.dtype, masked: bool, on_gpu: bool = False
) -> Any:
    """Compile a user's function for these windows. With a footprint they have one axis."""
    dtype = window_type(source, masked or reduction.marks, on_gpu)
    rank = 1 if isinstance(windows, Footprint) else windows.rank
    return reduction.reducer.function.compiled(dtype, rank, on_gpu)  # type: ignore[union-attr]


def window_type(source: np.dtype, skips: bool, on_gpu: bool) -> np.dtype:
    """Give the type in which a user's function gets its window: one that its sums stay in."""
    if source in FLOATS:
        return FLOAT32 if on_gpu and source != FLOAT64 else FLOAT64
    if skips:  # a missing element arrives as NaN
        return FLOAT64
    return source if source in (np.uint64, np.bool_) else INT64
