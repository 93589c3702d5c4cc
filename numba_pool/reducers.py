"""What is made of each window. `intervals` is the other half: it says where the windows are.

A reducer is a record of one of four kinds. A kernel asks which kind it has, never which name::

    FoldReducer      merges two states at a time      max, sum, mean, var, corr, argmax, ...
    Rank             takes a value by its order       median, quantile
    Mode             takes the commonest value        mode
    WindowFunction   is called on the whole window    the user's own function

A fold *lifts* each value to a *state*, which is a tuple of numbers. It *merges* neighbouring
states, and *finishes* the one that is left. For a mean::

    values        4        1        7        8
    lift        (4,)     (1,)     (7,)     (8,)
    merge            (5,)             (15,)
    merge                    (20,)
    finish                   20 / 4

Merging is associative, so a window can be split among vector lanes or threads, and windows that
overlap can share their parts. Nothing is ever subtracted, because a running sum drifts, and keeps
a NaN for ever.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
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
    like,
    sum_type,
    total_type,
    widest,
)

Number = Any  # a scalar of whichever type the kernel was compiled for
State = tuple[Number, ...]
Pair = tuple[Number, Number]  # an element, with its weight or with its partner in `other`


@dataclass(frozen=True)
class Fold:
    """A reducer of your own that runs as fast as the named ones, given as three small functions.

    Each element is turned into a *state*, which is a tuple of floats. The states of a window are
    merged two at a time, and the last one is turned into the result. The functions are plain
    Python, and may use ``if`` and `math`. `parameter` is the one number in the call's `args`.

    Parameters
    ----------
    start : tuple of float
        The state of no elements. Merging it with another state must give that other state.
    lift : function
        ``lift(value, parameter)`` gives the state of one element. If the call has `other`, then
        `value` is the pair of the two arrays' elements.
    merge : function
        ``merge(earlier, later)`` gives the state of two neighbouring runs of elements. It must be
        associative. With several pooled axes or a footprint, it must be commutative too.
    finish : function
        ``finish(state, count, parameter)`` gives the result for a window of `count` elements.

    Examples
    --------
    >>> import math
    >>> from numba_pool import Fold, moving
    >>> root_mean_square = Fold(
    ...     start=(0.0,),
    ...     lift=lambda value, parameter: (value * value,),
    ...     merge=lambda earlier, later: (earlier[0] + later[0],),
    ...     finish=lambda state, count, parameter: math.sqrt(state[0] / count),
    ... )
    >>> moving([1.0, 7.0, -1.0], root_mean_square, 2, align="trailing")
    array([1., 5., 5.])
    """

    start: State
    lift: Callable[[Number, Number], State]
    merge: Callable[[State, State], State]
    finish: Callable[[State, Number, Number], Number]


class Workload(NamedTuple):
    """The facts about a call that decide which dtype a fold accumulates in."""

    source: np.dtype
    target: np.dtype
    taps: int  # the most elements in a window
    depth: int  # the most merges in a row that one value passes through


class Missing(enum.Enum):
    """What a window with too few elements is written as, unless the result can be masked."""

    NODATA = enum.auto()  # or NaN, if the call has no `nodata`
    NODATA_OR_ZERO = enum.auto()
    NAN = enum.auto()  # even with `nodata`, which is a likely answer of this reducer
    MINUS_ONE = enum.auto()
    NEVER = enum.auto()  # such a window has an answer like any other


def in_float64(workload: Workload) -> np.dtype:
    return FLOAT64


@dataclass(frozen=True, kw_only=True)
class Reducer:
    """What a call needs to know of any reducer.

    Attributes
    ----------
    result_type
        Gives the result's dtype from the input's.
    keyword
        The argument that sets the reducer's `parameter`. A new value of it compiles nothing.
    avoids_nodata
        A float result that comes out as exactly `nodata` is moved off it.
    """

    result_type: Callable[[np.dtype], np.dtype] = sum_type
    keyword: str = ""
    missing: Missing = Missing.NODATA
    avoids_nodata: bool = False


@dataclass(frozen=True, kw_only=True)
class FoldReducer(Fold, Reducer):
    """A fold as kernels get it. In `start`, an infinity stands for an integer type's limit.

    Attributes
    ----------
    working_type
        Chooses the type of the values and of every number in the state.
    commutative
        States may be merged in any order.
    takes_pairs
        `lift` gets a `Pair`. Its second number is 1 if the call has no second array.
    weighted
        The record that stands in for this one when elements have weights.
    additive
        Every part of the state is a sum, so a state can be weighted by multiplying its parts.
    is_mean
        The result is proportional to the values, and no larger than they are. A kernel can then
        keep a float32 sum from overflowing, by scaling the values down and the result up.
    is_undefined
        Tells whether a state has no result, so that its window is missing.
    beats
        For a fold that picks one element: ``beats(later, earlier)``. Kernels can then carry that
        element's position along with its state.
    gives_position
        The result is that position, and not what `finish` gives.
    """

    working_type: Callable[[Workload], np.dtype] = in_float64
    commutative: bool = True
    takes_pairs: bool = False
    weighted: "FoldReducer | None" = None
    additive: bool = False
    is_mean: bool = False
    is_undefined: Callable[[State], bool] | None = None
    beats: Callable[[State, State], bool] | None = None
    gives_position: bool = False


@dataclass(frozen=True)
class Rank(Reducer):
    """A reducer that takes the sorted value at ``position(count, parameter)``, or one between."""

    position: Callable[[Number, Number], Number]


@dataclass(frozen=True)
class Mode(Reducer):
    """The reducer that takes the commonest value, and the smallest of those that tie."""


@dataclass(frozen=True)
class WindowFunction(Reducer):
    """A user's function of the whole window, frozen as it was at the call."""

    function: Any


@register_jitable
def itself(value: Number, parameter: Number) -> State:
    return (value,)


@register_jitable
def only_part(state: State, count: Number, parameter: Number) -> Number:
    return state[0]


# ---- Extremes and their positions. A NaN beats every number, and of equal values the first stays.


@register_jitable
def larger(earlier: State, later: State) -> State:
    (best,), (value,) = earlier, later
    best = value if value > best else best  # by itself, this is one instruction
    return (value if value != value else best,)


@register_jitable
def smaller(earlier: State, later: State) -> State:
    (best,), (value,) = earlier, later
    best = value if value < best else best
    return (value if value != value else best,)


@register_jitable
def is_larger_or_nan(later: State, earlier: State) -> bool:
    """Max pooling keeps the last NaN, as PyTorch does."""
    return (later[0] > earlier[0]) | (later[0] != later[0])


@register_jitable
def is_larger(later: State, earlier: State) -> bool:
    """NumPy's `argmax` keeps the first NaN."""
    return (not later[0] <= earlier[0]) & (earlier[0] == earlier[0])


@register_jitable
def is_smaller(later: State, earlier: State) -> bool:
    return (not later[0] >= earlier[0]) & (earlier[0] == earlier[0])


def as_stored(workload: Workload) -> np.dtype:
    return np.dtype(compare_type(workload.source))


def always_int64(dtype: np.dtype) -> np.dtype:
    return INT64


MAXIMUM = FoldReducer(
    (-math.inf,),
    itself,
    larger,
    only_part,
    result_type=np.dtype,
    working_type=as_stored,
    beats=is_larger_or_nan,
)
MINIMUM = replace(MAXIMUM, start=(math.inf,), merge=smaller, beats=None)
ARGMAX = replace(
    MAXIMUM,
    result_type=always_int64,
    missing=Missing.MINUS_ONE,
    beats=is_larger,
    gives_position=True,
)
ARGMIN = replace(ARGMAX, start=(math.inf,), merge=smaller, beats=is_smaller)


# ---- Sums, plain and weighted


@register_jitable
def added(earlier: State, later: State) -> State:
    return (earlier[0] + later[0],)


@register_jitable
def per_element(state: State, count: Number, parameter: Number) -> Number:
    return like(state[0], count) / count


@register_jitable
def one(value: Number, parameter: Number) -> State:
    return (like(1, value),)


@register_jitable
def times_weight(pair: Pair, parameter: Number) -> State:
    value, weight = pair
    return (value * weight,)


@register_jitable
def weight_and_total(pair: Pair, parameter: Number) -> State:
    value, weight = pair
    return weight, value * weight


@register_jitable
def both_added(earlier: State, later: State) -> State:
    return earlier[0] + later[0], earlier[1] + later[1]


@register_jitable
def per_weight(state: State, count: Number, parameter: Number) -> Number:
    weight, total = state
    return total / weight


@register_jitable
def has_no_weight(state: State) -> bool:
    return state[0] == 0


def for_totals(workload: Workload) -> np.dtype:
    """Add integers in the narrowest type that is sure to hold their sum, or let 64 bits wrap."""
    source = workload.source
    if source in FLOATS:
        return adding_type((source, workload.target), workload.depth)
    largest, sign = workload.taps << 8 * source.itemsize, "i" if source.kind == "i" else "u"
    roomy = (np.dtype(f"{sign}{size}") for size in (2, 4, 8) if largest <= 1 << 8 * size)
    return next(roomy, widest(source))


def for_means(workload: Workload) -> np.dtype:
    could_wrap = workload.taps << 8 * workload.source.itemsize > 2**64
    return FLOAT64 if could_wrap else for_totals(workload)


def for_counts(workload: Workload) -> np.dtype:
    return FLOAT32 if workload.taps <= 2**24 else FLOAT64


WEIGHTED_SUM = FoldReducer(
    (0,),
    times_weight,
    added,
    only_part,
    missing=Missing.NODATA_OR_ZERO,
    avoids_nodata=True,
    takes_pairs=True,
    additive=True,
)
WEIGHTED_MEAN = FoldReducer(
    (0, 0),
    weight_and_total,
    both_added,
    per_weight,
    avoids_nodata=True,
    takes_pairs=True,
    additive=True,
    is_undefined=has_no_weight,
)
SUM = FoldReducer(
    (0,),
    itself,
    added,
    only_part,
    result_type=total_type,
    missing=Missing.NODATA_OR_ZERO,
    avoids_nodata=True,
    working_type=for_totals,
    weighted=WEIGHTED_SUM,
    additive=True,
)
MEAN = FoldReducer(
    (0,),
    itself,
    added,
    per_element,
    avoids_nodata=True,
    working_type=for_means,
    weighted=WEIGHTED_MEAN,
    additive=True,
    is_mean=True,
)
COUNT = FoldReducer(
    (0,),
    one,
    added,
    only_part,
    result_type=always_int64,
    missing=Missing.NEVER,
    working_type=for_counts,
    additive=True,
)


# ---- Variance. The state is a count, a mean, and the sum of squared distances from that mean.


@register_jitable
def moments(value: Number, ddof: Number) -> State:
    return 1.0, value, value - value  # the last is 0, but NaN for an infinity


@register_jitable
def weighted_moments(pair: Pair, ddof: Number) -> State:
    value, weight = pair
    return weight if weight >= 0 else math.nan, value, value - value


@register_jitable
def merged_moments(earlier: State, later: State) -> State:
    """Merge as Chan, Golub and LeVeque do. Equal means stay exact, and no term is negative."""
    count, gap = earlier[0] + later[0], later[1] - earlier[1]
    share = later[0] / (count if count != 0 else 1.0)
    return count, earlier[1] + gap * share, earlier[2] + later[2] + earlier[0] * share * gap * gap


@register_jitable
def variance(state: State, count: Number, ddof: Number) -> Number:
    return state[2] / (state[0] - ddof)


@register_jitable
def deviation(state: State, count: Number, ddof: Number) -> Number:
    return math.sqrt(state[2] / (state[0] - ddof))


def _spread(finish: Callable[[State, Number, Number], Number]) -> FoldReducer:
    plain = FoldReducer(
        (0, 0, 0), moments, merged_moments, finish, keyword="ddof", missing=Missing.NAN
    )
    weighted = replace(plain, lift=weighted_moments, takes_pairs=True, is_undefined=has_no_weight)
    return replace(plain, weighted=weighted)


VARIANCE, DEVIATION = _spread(variance), _spread(deviation)


# ---- Covariance and correlation. The state is a count, the two means, and the sum of the products
# of the distances from those means. A correlation adds the two sums of squares.


@register_jitable
def comoments(pair: Pair, ddof: Number) -> State:
    x, y = pair
    return 1.0, x, y, (x - x) + (y - y)


@register_jitable
def merged_comoments(earlier: State, later: State) -> State:
    count, gap_x, gap_y = earlier[0] + later[0], later[1] - earlier[1], later[2] - earlier[2]
    share = later[0] / (count if count != 0 else 1.0)
    products = earlier[3] + later[3] + earlier[0] * share * gap_x * gap_y
    return count, earlier[1] + gap_x * share, earlier[2] + gap_y * share, products


@register_jitable
def covariance(state: State, count: Number, ddof: Number) -> Number:
    return state[3] / (state[0] - ddof)


@register_jitable
def all_comoments(pair: Pair, parameter: Number) -> State:
    x, y = pair
    return 1.0, x, y, (x - x) + (y - y), 0.0, 0.0


@register_jitable
def all_merged_comoments(earlier: State, later: State) -> State:
    count, mean_x, mean_y, products = merged_comoments(earlier, later)
    weight = earlier[0] * (later[0] / (count if count != 0 else 1.0))
    gap_x, gap_y = later[1] - earlier[1], later[2] - earlier[2]
    squares_x = earlier[4] + later[4] + weight * gap_x * gap_x
    squares_y = earlier[5] + later[5] + weight * gap_y * gap_y
    return count, mean_x, mean_y, products, squares_x, squares_y


@register_jitable
def correlation(state: State, count: Number, parameter: Number) -> Number:
    """A constant window gives 0 / 0, which is NaN. Rounding must not take others beyond 1."""
    ratio = state[3] / (math.sqrt(state[4]) * math.sqrt(state[5]))
    return 1.0 if ratio > 1 else -1.0 if ratio < -1 else ratio


COVARIANCE = FoldReducer(
    (0,) * 4,
    comoments,
    merged_comoments,
    covariance,
    keyword="ddof",
    missing=Missing.NAN,
    takes_pairs=True,
)
CORRELATION = FoldReducer(
    (0,) * 6,
    all_comoments,
    all_merged_comoments,
    correlation,
    missing=Missing.NAN,
    takes_pairs=True,
)


# ---- Lp norms. The parameter is p, and `count` is the share of a whole window that lies on the
# array. Powers leave float32's range at ordinary values, so they are added up in float64.


@register_jitable
def square(value: Number, power: Number) -> State:
    return (value * value,)


@register_jitable
def square_root(state: State, count: Number, power: Number) -> Number:
    return math.sqrt(state[0] / count)


@register_jitable
def whole_power(value: Number, power: Number) -> State:
    """Raise to a power from 1 to 15 by squaring, which is much faster than the general routine."""
    bits, squared = int(power), value * value
    fourth = squared * squared
    low = (value if bits & 1 else 1.0) * (squared if bits & 2 else 1.0)
    return (low * (fourth if bits & 4 else 1.0) * (fourth * fourth if bits & 8 else 1.0),)


@register_jitable
def any_power(value: Number, power: Number) -> State:
    return (value**power,)


@register_jitable
def root(state: State, count: Number, power: Number) -> Number:
    return (state[0] / count) ** (1 / power)


@register_jitable
def signed_magnitude(value: Number, power: Number) -> State:
    return (abs(value) if power > 0 else -abs(value),)


@register_jitable
def magnitude(state: State, count: Number, power: Number) -> Number:
    return abs(state[0])


def for_magnitudes(workload: Workload) -> np.dtype:
    return adding_type([workload.source])


EUCLIDEAN_NORM = FoldReducer((0,), square, added, square_root, additive=True)
WHOLE_NORM = FoldReducer((0,), whole_power, added, root, additive=True)
NORM = FoldReducer((0,), any_power, added, root, additive=True)
EXTREME_MAGNITUDE = FoldReducer(
    (-math.inf,),
    signed_magnitude,
    larger,
    magnitude,
    working_type=for_magnitudes,
    beats=is_larger_or_nan,
)


# ---- Ranks


@register_jitable
def middle(count: Number, parameter: Number) -> Number:
    return (count - 1) * 0.5


@register_jitable
def part_way(count: Number, q: Number) -> Number:
    return (count - 1) * q


NAMED: dict[str, Reducer] = {
    "max": MAXIMUM,
    "min": MINIMUM,
    "sum": SUM,
    "mean": MEAN,
    "count": COUNT,
    "var": VARIANCE,
    "std": DEVIATION,
    "median": Rank(middle, avoids_nodata=True),
    "quantile": Rank(part_way, keyword="q", avoids_nodata=True),
    "mode": Mode(result_type=np.dtype),
    "argmax": ARGMAX,
    "argmin": ARGMIN,
    "cov": COVARIANCE,
    "corr": CORRELATION,
}
