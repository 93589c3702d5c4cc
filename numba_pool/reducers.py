"""What is made of each window. `intervals` is the other half: where the windows are.

A reducer is a record of one of four kinds. A kernel asks which kind it has, never which name::

    Fold        merges two states at a time      max, min, sum, mean, count, var, std, Lp norms
    Rank        takes a place among the sorted   median, quantile
    Commonest   takes the longest run of them    mode
    Whole       is a function of the window      the user's own

A fold *lifts* each value to a *state*, which is a tuple of numbers, *merges* neighbouring states,
and *finishes* the last one. For a mean::

    values        4        1        7        8
    lift        (4,)     (1,)     (7,)     (8,)
    merge            (5,)             (15,)          in any grouping
    merge                    (20,)
    finish                   20 / 4

Since any grouping will do, a window can be split among lanes, threads or stages, and overlapping
windows can share their parts. Nothing is ever subtracted: a running sum drifts, and keeps a NaN.

The same functions are compiled for numbers and for vectors. So they choose with `where`, not `if`.
"""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ._engine.arrays.dtypes import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    adding_type,
    compare_type,
    sum_type,
    total_type,
    widest,
)
from ._engine.elementwise import like, where

State = tuple[Any, ...]


class Demand(NamedTuple):
    """What a fold's working type has to stand."""

    source: np.dtype
    target: np.dtype
    taps: int  # in a window, at most
    depth: int  # merges in a row that one value passes through
    parameter: float


class Blank(enum.Enum):
    """What a window with nothing left is written as, unless it can be masked."""

    NODATA = enum.auto()  # or without that, NaN
    NODATA_OR_ZERO = enum.auto()
    NAN = enum.auto()  # where the result has one, since `nodata` is a likely answer
    NEVER = enum.auto()  # it has an answer like any other. NaN is always left out.


def in_float64(demand: Demand) -> np.dtype:
    return FLOAT64


class Fold(NamedTuple):
    """A reducer whose `merge` is associative.

    Attributes
    ----------
    start
        The state of no values, which `merge` must ignore. For integers, an infinity stands for
        the working type's limit.
    lift, merge, finish
        ``lift(value, parameter)``, ``merge(earlier, later)``, ``finish(state, count, parameter)``.
        The last two arguments of `finish` are floats.
    result_type
        Gives the result's dtype from the input's.
    working_type
        Chooses the type of the values and of every number in the state.
    beats
        For a fold that picks one value: ``beats(later, earlier)``. Its place can then be kept too.
    keyword
        The argument that sets `parameter`, a number for which nothing is compiled.
    """

    start: State
    lift: Callable[[Any, Any], State]
    merge: Callable[[State, State], State]
    finish: Callable[[State, Any, Any], Any]
    result_type: Callable[[np.dtype], np.dtype] = sum_type
    working_type: Callable[[Demand], np.dtype] = in_float64
    beats: Callable[[State, State], Any] | None = None
    keyword: str = ""
    blank: Blank = Blank.NODATA

    @property
    def needs_count(self) -> bool:
        return self.finish is not only_part


class Rank(NamedTuple):
    """A reducer that takes the sorted value at ``position(count, parameter)``, or one between."""

    position: Callable[[Any, Any], Any]
    result_type: Callable[[np.dtype], np.dtype] = sum_type
    keyword: str = ""
    blank: Blank = Blank.NODATA


class Commonest(NamedTuple):
    """The reducer that takes the value which repeats most, and the smallest of those that tie."""

    result_type: Callable[[np.dtype], np.dtype] = np.dtype
    keyword: str = ""
    blank: Blank = Blank.NODATA


class Whole(NamedTuple):
    """A user's function of the window, as it was at the call."""

    function: Any
    result_type: Callable[[np.dtype], np.dtype] = sum_type
    keyword: str = "args"
    blank: Blank = Blank.NODATA


Reducer = Fold | Rank | Commonest | Whole


@register_jitable
def itself(value: Any, parameter: Any) -> State:
    return (value,)


@register_jitable
def only_part(state: State, count: Any, parameter: Any) -> Any:
    return state[0]


# ---- Extremes. A NaN beats every number, and of equal values the earlier stays.


@register_jitable
def larger(earlier: State, later: State) -> State:
    (best,), (value,) = earlier, later
    return (where(value != value, value, where(value > best, value, best)),)


@register_jitable
def smaller(earlier: State, later: State) -> State:
    (best,), (value,) = earlier, later
    return (where(value != value, value, where(value < best, value, best)),)


@register_jitable
def is_larger(later: State, earlier: State) -> Any:
    return (later[0] > earlier[0]) | (later[0] != later[0])


def as_stored(demand: Demand) -> np.dtype:
    return np.dtype(compare_type(demand.source))


MAXIMUM = Fold((-math.inf,), itself, larger, only_part, np.dtype, as_stored, is_larger)
MINIMUM = Fold((math.inf,), itself, smaller, only_part, np.dtype, as_stored)


# ---- Sums


@register_jitable
def added(earlier: State, later: State) -> State:
    return (earlier[0] + later[0],)


@register_jitable
def per_element(state: State, count: Any, parameter: Any) -> Any:
    return like(state[0], count) / count


@register_jitable
def one(value: Any, parameter: Any) -> State:
    return (like(1, value),)


def for_totals(demand: Demand) -> np.dtype:
    """Add integers in the narrowest type that is sure to hold their sum, or let 64 bits wrap."""
    source = demand.source
    if source in FLOATS:
        return adding_type((source, demand.target), demand.depth)
    largest, sign = demand.taps << 8 * source.itemsize, "i" if source.kind == "i" else "u"
    roomy = (np.dtype(f"{sign}{size}") for size in (2, 4, 8) if largest <= 1 << 8 * size)
    return next(roomy, widest(source))


def for_means(demand: Demand) -> np.dtype:
    return FLOAT64 if demand.taps << 8 * demand.source.itemsize > 2**64 else for_totals(demand)


def for_counts(demand: Demand) -> np.dtype:
    return FLOAT32 if demand.taps <= 2**24 else FLOAT64


def always_int64(dtype: np.dtype) -> np.dtype:
    return INT64


SUM = Fold((0,), itself, added, only_part, total_type, for_totals, blank=Blank.NODATA_OR_ZERO)
MEAN = Fold((0,), itself, added, per_element, sum_type, for_means)
COUNT = Fold((0,), one, added, only_part, always_int64, for_counts, blank=Blank.NEVER)


# ---- Spread. The state is a count, a mean, and the sum of squared distances from that mean.


@register_jitable
def lone_moments(value: Any, ddof: Any) -> State:
    return like(1, value), value, value - value  # which is NaN for an infinity


@register_jitable
def pooled_moments(earlier: State, later: State) -> State:
    """Merge as Chan, Golub and LeVeque do. Equal means stay exact, and no term is negative."""
    count, gap = earlier[0] + later[0], later[1] - earlier[1]
    share = later[0] / where(count == 0, 1, count)
    return count, earlier[1] + gap * share, earlier[2] + later[2] + earlier[0] * share * gap * gap


@register_jitable
def variance(state: State, count: Any, ddof: Any) -> Any:
    return state[2] / (state[0] - ddof)


@register_jitable
def deviation(state: State, count: Any, ddof: Any) -> Any:
    return math.sqrt(variance(state, count, ddof))


VARIANCE = Fold((0, 0, 0), lone_moments, pooled_moments, variance, keyword="ddof", blank=Blank.NAN)
DEVIATION = VARIANCE._replace(finish=deviation)


# ---- Lp norms. The parameter is p, and `count` is the share of a whole window that is there.


@register_jitable
def square(value: Any, power: Any) -> State:
    return (value * value,)


@register_jitable
def square_root(state: State, count: Any, power: Any) -> Any:
    return math.sqrt(state[0] / count)


@register_jitable
def raised(value: Any, power: Any) -> State:
    """Multiply a small whole power out: the general routine is slow, and goes lane by lane."""
    if not 1 <= power <= 8 or power != int(power):
        return (value**power,)
    product = value
    for _ in range(1, int(power)):
        product = product * value
    return (product,)


@register_jitable
def root(state: State, count: Any, power: Any) -> Any:
    return (state[0] / count) ** (like(1, power) / power)


@register_jitable
def signed_size(value: Any, power: Any) -> State:
    return (abs(value) if power > 0 else -abs(value),)


@register_jitable
def size(state: State, count: Any, power: Any) -> Any:
    return abs(state[0])


def for_powers(demand: Demand) -> np.dtype:
    """A steep power can take ordinary numbers out of float32's range."""
    if math.isinf(demand.parameter):
        return adding_type([demand.source])
    gentle = 0 <= demand.parameter <= 4
    return adding_type((demand.source, demand.target), demand.depth) if gentle else FLOAT64


EUCLIDEAN_NORM = Fold((0,), square, added, square_root, sum_type, for_powers)
NORM = Fold((0,), raised, added, root, sum_type, for_powers)
EXTREME_SIZE = Fold((-math.inf,), signed_size, larger, size, sum_type, for_powers, is_larger)


# ---- Ranks


@register_jitable
def middle(count: Any, parameter: Any) -> Any:
    return (count - 1) * 0.5


@register_jitable
def part_way(count: Any, q: Any) -> Any:
    return (count - 1) * q


NAMED: dict[str, Reducer] = {
    "max": MAXIMUM,
    "min": MINIMUM,
    "sum": SUM,
    "mean": MEAN,
    "count": COUNT,
    "var": VARIANCE,
    "std": DEVIATION,
    "median": Rank(middle),
    "quantile": Rank(part_way, keyword="q"),
    "mode": Commonest(),
}
