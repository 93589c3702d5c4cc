"""A reducer as one call uses it: with its parameter, and with what counts as missing."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import reducers
from ..reducers import Fold, Reducer, State, WindowFunction
from .arrays.dtypes import FLOAT64, FLOATS, HALVES, INT64, highest_value, lowest_value
from .axes import OMIT
from .windows import Windows

# An element as a kernel is passed it: a float64, or the bits of any integer in an int64.
Scalar = Any
FUNCTIONS = 16  # the number of users' functions for which a kernel keeps its builds


class Numbers(NamedTuple):
    """All that a kernel learns of a reduction at run time, so that new values compile nothing.

    Attributes
    ----------
    least
        A window with fewer valid elements than this is missing.
    skips_nan, skips_nodata
        Whether such elements are left out.
    counts_nan
        Whether a NaN that is not left out counts towards `least`.
    nodata, cval
        As elements of the input.
    second_nodata, second_cval
        The same for the second input. `second_nodata` is NaN if no element of it is `nodata`.
    scale
        A power of two that is small enough to keep the sum of a window's float32 values finite.
    fill
        What a missing window is stored as.
    avoided
        The `nodata` that results must not land on, or NaN if there is none.
    below, above, exact
        What is stored instead for a result that would, if it is less than `avoided`, greater, or
        equal.
    """

    parameter: float = 0.0
    least: int = 1
    skips_nan: int = 0
    skips_nodata: int = 0
    counts_nan: int = 1
    nodata: Scalar = 0
    cval: Scalar = 0
    second_nodata: float = math.nan
    second_cval: float = 1.0
    scale: float = 1.0
    fill: Scalar = 0
    avoided: float = math.nan
    below: Scalar = 0
    above: Scalar = 0
    exact: Scalar = 0


@dataclass(frozen=True)
class Reduction:
    """A reducer, and how one call applies it.

    Attributes
    ----------
    falls_short
        A window may have fewer taps on the array than ``numbers.least``.
    has_nodata
        The caller has named a `nodata`, which for a user's function turns into NaN and back.
    second
        What the second input is to the first: "weights" or "other". It is "" if there is none.
    by_area
        Each tap is weighted by how much of its element the window covers.
    ordered
        Ties and NaNs must be settled in row-major order, to the bit.
    count_padding, divisor, unit
        These give the count that a fold is finished with. It is `divisor`, unless that is 0. Then
        it is the number of taps, with any on the padding if that counts, divided by `unit`.
    """

    reducer: Reducer
    numbers: Numbers = Numbers()  # noqa: RUF009 (it is immutable)
    falls_short: bool = False
    has_nodata: bool = False
    second: str = ""
    by_area: bool = False
    ordered: bool = False
    count_padding: bool = False
    divisor: float = 0.0
    unit: float = 1.0

    @property
    def skips(self) -> bool:
        """Whether an element's value or its weight can keep it from counting."""
        numbers = self.numbers
        by_value = numbers.skips_nan or numbers.skips_nodata or not numbers.counts_nan
        return bool(by_value) or self.second == "weights" or not math.isnan(numbers.second_nodata)

    @property
    def avoids_nodata(self) -> bool:
        return not math.isnan(self.numbers.avoided)

    def typed_numbers(self, source: np.dtype, target: np.dtype, taps: int) -> Numbers:
        """Give the numbers in the types that kernels for these arrays are compiled for."""
        given = self.numbers
        read = float if source in FLOATS else np.int64
        stored = float if target in FLOATS - HALVES else np.int64
        return given._replace(
            nodata=read(given.nodata),
            cval=read(given.cval),
            scale=0.5 ** (taps - 1).bit_length(),
            fill=stored(given.fill),
            below=stored(given.below),
            above=stored(given.above),
            exact=stored(given.exact),
        )


def maxima(windows: Windows) -> Reduction:
    """Describe max pooling."""
    return Reduction(reducers.MAXIMUM, ordered=True)


def averages(windows: Windows, count_padding: bool = False, divisor: float = 0.0) -> Reduction:
    """Describe average pooling."""
    return Reduction(reducers.MEAN, count_padding=count_padding, divisor=divisor)


def norms(windows: Windows, power: float) -> Reduction:
    """Describe Lp pooling, which scales a window that is cut short up to a whole one."""
    if math.isinf(power):
        reducer = reducers.EXTREME_MAGNITUDE
    elif power in (1, 2):
        reducer = reducers.MEAN if power == 1 else reducers.EUCLIDEAN_NORM
    else:
        reducer = reducers.WHOLE_NORM if power in range(16) else reducers.NORM
    return Reduction(reducer, Numbers(power), unit=float(math.prod(windows.kernel)))


def start_of(fold: Fold, working: np.dtype) -> State:
    """Give the state of no values, in the working type."""
    limits = {-math.inf: lowest_value(working), math.inf: highest_value(working)}
    return tuple(limits[part] if part in limits else working.type(part) for part in fold.start)


def compiled_function(
    reduction: Reduction, windows: Windows, source: np.dtype, masked: bool, on_gpu: bool = False
) -> Any:
    """Compile a user's function for these windows. With a footprint they have one axis."""
    assert isinstance(reduction.reducer, WindowFunction)
    dtype = window_type(source, has_holes(reduction, windows, masked))
    rank = windows.rank if windows.footprint is None else 1
    return reduction.reducer.function.compiled(dtype, rank, on_gpu)


def has_holes(reduction: Reduction, windows: Windows, masked: bool) -> bool:
    """Tell whether a user's function gets missing elements as NaN, and may return one as NaN."""
    return masked or reduction.has_nodata or any(axis.border == OMIT for axis in windows.axes)


def window_type(source: np.dtype, holes: bool) -> np.dtype:
    """Give the type in which a user's function gets its window: one that its sums stay in."""
    if source in FLOATS or holes:
        return FLOAT64
    return source if source in (np.uint64, np.bool_) else INT64
