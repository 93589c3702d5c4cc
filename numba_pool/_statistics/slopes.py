"""The derivative of each statistic with respect to one element of its window: its *slope*.

A slope depends on the element, and on up to four numbers that describe the whole window, which
are its *terms*. For a variance of n elements, these are a scale and the mean::

    d variance / d x  =  2 / (n - ddof)  *  (x - mean)

So a backward pass needs a few numbers for each window, and never a copy of the window. The first
term is always a scale, which is 0 for a window that passes nothing back.

A fold's state already holds its terms, so each of them is just another way to finish that fold.
The terms of a rank say which elements it was made from.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from numba.extending import register_jitable

from ..reducers import State

Terms = tuple[float, float, float, float]
Finish = Callable[[State, float, float], float]


class Derivative(NamedTuple):
    """How to differentiate one reducer.

    Attributes
    ----------
    slope
        ``slope(terms, value, partner, place)``. `partner` is the element of `other`, and `place`
        tells the positions in a plane and its border apart. Weights are applied by the kernel.
    finishes
        For a fold: the function that gives each term from its state.
    """

    slope: Callable[[Terms, float, float, int], float]
    finishes: tuple[Finish, ...] = ()


# ---- Sums and means


@register_jitable
def sum_scale(state: State, count: float, parameter: float) -> float:
    return 1.0


@register_jitable
def mean_scale(state: State, count: float, parameter: float) -> float:
    """Only a weighted mean has two parts to its state, and the first is the total weight."""
    return 1 / (state[0] if len(state) == 2 else count)


@register_jitable
def sum_slope(terms: Terms, value: float, partner: float, place: int) -> float:
    return terms[0]


# ---- Variance and deviation. The state is the count or the total weight, the mean, and the sum of
# squared distances from the mean.


@register_jitable
def variance_scale(state: State, count: float, ddof: float) -> float:
    return 2 / (state[0] - ddof)


@register_jitable
def deviation_scale(state: State, count: float, ddof: float) -> float:
    """A deviation of 0 has no derivative, and passes 0."""
    return 0.0 if state[2] == 0 else 1 / (math.sqrt(state[0] - ddof) * math.sqrt(state[2]))


@register_jitable
def own_mean(state: State, count: float, ddof: float) -> float:
    return state[1]


@register_jitable
def variance_slope(terms: Terms, value: float, partner: float, place: int) -> float:
    scale, mean, _, _ = terms
    return scale * (value - mean)


# ---- Covariance and correlation. The state is the count, the two means, the sum of products and,
# for a correlation, the two sums of squares.


@register_jitable
def covariance_scale(state: State, count: float, ddof: float) -> float:
    return 1 / (state[0] - ddof)


@register_jitable
def correlation_scale(state: State, count: float, parameter: float) -> float:
    """A constant window has no correlation, and passes 0."""
    spreads = math.sqrt(state[4]) * math.sqrt(state[5])
    return 0.0 if spreads == 0 else 1 / spreads


@register_jitable
def partner_mean(state: State, count: float, ddof: float) -> float:
    return state[2]


@register_jitable
def regression_coefficient(state: State, count: float, parameter: float) -> float:
    return state[3] / state[4]


@register_jitable
def covariance_slope(terms: Terms, value: float, partner: float, place: int) -> float:
    scale, mean_of_partners, _, _ = terms
    return scale * (partner - mean_of_partners)


@register_jitable
def correlation_slope(terms: Terms, value: float, partner: float, place: int) -> float:
    """The slope is proportional to the partner's distance from the regression line."""
    scale, mean_of_partners, mean, coefficient = terms
    return scale * (partner - mean_of_partners - coefficient * (value - mean))


# ---- Ranks. A minimum, a median and a maximum are the quantiles 0, 0.5 and 1.


@register_jitable
def rank_slope(terms: Terms, value: float, partner: float, place: int) -> float:
    low_share, low, high, _ = terms
    return (low_share if place == low else 0.0) + (1 - low_share if place == high else 0.0)


RANK = Derivative(rank_slope)
AS_QUANTILE = {"min": 0.0, "median": 0.5, "max": 1.0}
DERIVATIVES = {
    **dict.fromkeys(("quantile", *AS_QUANTILE), RANK),
    "sum": Derivative(sum_slope, (sum_scale,)),
    "mean": Derivative(sum_slope, (mean_scale,)),
    "var": Derivative(variance_slope, (variance_scale, own_mean)),
    "std": Derivative(variance_slope, (deviation_scale, own_mean)),
    "cov": Derivative(covariance_slope, (covariance_scale, partner_mean)),
    "corr": Derivative(
        correlation_slope, (correlation_scale, partner_mean, own_mean, regression_coefficient)
    ),
}
