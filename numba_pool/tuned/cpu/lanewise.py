"""What the CPU's two sorting networks share: their pairs, and the steps before and after them.

A network is a fixed list of pairs to put in order, so it needs no branch, and a vector with a
window in each lane is sorted as quickly as one window. Scratch holds such a vector for each tap.
A missing tap takes the highest value, so it sorts to the end, and each lane counts those it has.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._engine.arrays.dtypes import FLOAT64, compare_type, highest_value
from ..._engine.elementwise import like, where, widened
from ..._engine.finishing import (
    interpolated,
    is_left_out,
    is_uncounted,
    unsigned_zero,
    writer,
)
from ..._engine.problem import KernelProblem
from ...reducers import Rank
from .simd import inlined, short_loop, vector_of
from .simd_memory import load, put, store


class Lanewise(NamedTuple):
    """`there` counts each lane's elements, and `spoilt` is NaN in the lanes that have met one.

    Attributes
    ----------
    admit
        ``admit(values, tap, value, absent, there, spoilt, numbers)`` puts a tap in scratch, and
        gives the new `there` and `spoilt`.
    pick
        ``pick(values, taps, there, spoilt, fill, numbers)`` gives the results, from sorted scratch.
    as_it_is, between
        ``as_it_is(value, fill, numbers)`` and ``between(low, high, fraction, fill, numbers)`` do
        for vectors what `rank_writer` does for numbers.
    write
        ``write(output, vacant, at, stop, result, missing, fill)`` stores a vector of results.
    """

    highest: Any  # in the type that elements are compared in
    masked: bool
    admit: Callable[..., Any]
    pick: Callable[..., Any]
    as_it_is: Callable[..., Any]
    between: Callable[..., Any]
    write: Callable[..., None]


def fits_lanes(problem: KernelProblem) -> bool:
    """Vectors finish a rank in float64, which would round a 64-bit integer before its time."""
    is_long = problem.source.kind in "iu" and problem.source.itemsize == 8
    return not (isinstance(problem.reducer, Rank) and is_long and problem.target != FLOAT64)


def lanewise_for(problem: KernelProblem) -> Lanewise:
    position = problem.reducer.position if isinstance(problem.reducer, Rank) else None
    how = problem.masked, problem.reduction.skips, not math.isnan(problem.numbers.shunned)
    return _lanewise(position, compare_type(problem.source), problem.target, *how)


@functools.cache
def _lanewise(
    position: Any, element: Any, target: np.dtype, masked: bool, skips: bool, shuns: bool
) -> Lanewise:
    highest, written = highest_value(np.dtype(element)), writer(target, shuns)
    is_float = highest == math.inf

    @inlined
    def admit(
        values: np.ndarray, tap: int, value: Any, absent: Any, there: Any, spoilt: Any, numbers: Any
    ) -> Any:
        if skips:
            absent = absent | is_left_out(value, numbers)
        value = where(absent, highest, value)
        put(values, tap * len(value), value)
        if skips:
            absent = absent | is_uncounted(value, numbers)
        if not numbers.skips_nan:
            spoilt = where(value != value, value, spoilt)
        return where(absent, there, there + 1), spoilt

    @inlined
    def unless(spoilt: Any, result: Any, fill: Any, numbers: Any) -> Any:
        if is_float:
            return where(
                spoilt != spoilt, written(vector_of(math.nan, fill), fill, numbers), result
            )
        return result

    @inlined
    def as_it_is(value: Any, fill: Any, numbers: Any) -> Any:
        return written(unsigned_zero(value), fill, numbers)

    @inlined
    def between(low: Any, high: Any, fraction: Any, fill: Any, numbers: Any) -> Any:
        below = widened(low)
        mixed = where(fraction == 0, below, interpolated(below, widened(high), fraction))
        return written(unsigned_zero(mixed), fill, numbers)

    @inlined
    def at_rank(values: Any, taps: int, there: Any, spoilt: Any, fill: Any, numbers: Any) -> Any:
        count = like(there, vector_of(np.int32(0), there))
        exact = position(widened(count), numbers.parameter)
        whole = like(exact, count)
        wanted = like(whole, there)
        low = high = load(values, 0, spoilt)
        furthest: Any = np.int64(position(taps, numbers.parameter))
        for place in range(1, min(furthest + 2, taps)):
            value = load(values, place * len(there), spoilt)
            low = where(wanted >= place, value, low)
            high = where(wanted >= place - 1, value, high)
        return unless(
            spoilt, between(low, high, exact - widened(whole), fill, numbers), fill, numbers
        )

    @inlined
    def commonest(values: Any, taps: int, there: Any, spoilt: Any, fill: Any, numbers: Any) -> Any:
        best = last = load(values, 0, spoilt)
        most = repeats = none = like(0, there)
        for place in range(1, taps):
            short_loop()
            value = load(values, place * len(there), spoilt)
            repeats = where((value == last) & (there > place), repeats + 1, none)
            best, last = where(repeats > most, value, best), value
            most = where(repeats > most, repeats, most)
        return unless(spoilt, as_it_is(best, fill, numbers), fill, numbers)

    @inlined
    def write(
        output: Any, vacant: Any, at: int, stop: int, result: Any, missing: Any, fill: Any
    ) -> None:
        store(output, at, stop, where(missing, fill, result))
        if masked:
            store(vacant, at, stop, missing)

    pick = commonest if position is None else at_rank
    return Lanewise(highest, masked, admit, pick, as_it_is, between, write)
