"""Which tuned kernel runs on the CPU: that of the first row which applies."""

from functools import partial

from ..._core.operator import Family, Problem
from .. import folds, stages, ties
from ..rows import Kernel, Row, always, kernel_from
from . import channels, fold, function, lp, max, network, scatter, streams, sum, transpose
from .ties import plan as plan_settling

MAX = {Family.MAX}
AVERAGES = {Family.AVERAGE, Family.AVERAGE_BACKWARD}
FORWARD_SUMS = {Family.AVERAGE, Family.LP}
BACKWARD_SUMS = {Family.AVERAGE_BACKWARD, Family.LP_BACKWARD}

SUMS = [
    Row(
        FORWARD_SUMS | BACKWARD_SUMS,
        sum.doubling_applies,
        sum.plan_doubling,
        "windows overlap so much that doubling their length takes fewer additions",
    ),
    Row(
        BACKWARD_SUMS,
        sum.spread_runs_apply,
        sum.plan_spread_runs,
        "a plane is one long row, on which each window is a run",
    ),
    Row(FORWARD_SUMS, sum.runs_apply, sum.plan_runs, "windows are wide enough to fill vectors"),
    Row(
        FORWARD_SUMS | BACKWARD_SUMS,
        sum.rows_apply,
        sum.plan_rows,
        "a sum can be taken one axis at a time",
    ),
]


def _part(problem: Problem) -> Kernel | None:
    return kernel_from(TABLE, problem)


TABLE: list[Row] = [
    Row(
        {Family.COPY}, always, transpose.plan, "a tile can be read in one order, written in another"
    ),
    Row(
        {Family.MAX},
        ties.applies,
        partial(ties.plan, _part, plan_settling),
        "the array is walked in the order of its strides, so zeros and NaNs get a second look",
    ),
    Row(
        {Family.MAX, Family.AVERAGE},
        stages.applies,
        partial(stages.plan, _part),
        "a few huge windows keep all cores busy only if they are pooled in parts",
    ),
    Row(
        AVERAGES,
        sum.whole_planes_apply,
        sum.plan_whole_planes,
        "each plane is one window, and so one run of memory",
    ),
    Row(
        {Family.MAX, Family.AVERAGE},
        streams.applies,
        streams.plan,
        "channels lie side by side, and a wide window is best read in the order of memory",
    ),
    Row(
        MAX | AVERAGES,
        channels.many_channels_apply,
        channels.plan_side_by_side,
        "channels lie side by side and fill vectors",
    ),
    Row(
        MAX | AVERAGES,
        channels.turning_applies,
        channels.plan,
        "planes are small and many, so they fill vectors best side by side",
    ),
    Row(
        MAX,
        max.doubling_applies,
        max.plan_doubling,
        "windows overlap much, or differ by channel, so it pays to pool at every place",
    ),
    Row(MAX, max.runs_apply, max.plan_runs, "windows are wide enough to fill vectors"),
    Row(MAX, max.sliding_applies, max.plan_sliding, "windows are narrow and all of one width"),
    Row(MAX, channels.any_channels_apply, channels.plan, "channels share their windows"),
    Row(MAX, max.columns_apply, max.plan_columns, "windows are wide or uneven"),
    Row({Family.LP}, lp.is_infinite, lp.plan_extremes, "an infinite power is a maximum of sizes"),
    Row(
        {Family.LP},
        lp.is_finite,
        partial(kernel_from, SUMS),
        "a norm is a sum of powers, and so shares the kernels of an average",
    ),
    Row(
        {Family.LP_BACKWARD},
        lp.is_infinite,
        lp.plan_extremes_backward,
        "an infinite power passes its gradient to one element",
    ),
    Row(
        {Family.LP_BACKWARD},
        lp.is_finite,
        partial(lp.plan_backward, partial(kernel_from, SUMS)),
        "the norms, pooled again, make the gradient a weighted sum",
    ),
    *[row._replace(families=row.families - {Family.LP, Family.LP_BACKWARD}) for row in SUMS],
    Row(
        {Family.MAX_BACKWARD, Family.UNPOOL},
        always,
        scatter.plan_scatter,
        "a plane can be zeroed and filled while it is in cache",
    ),
    Row({Family.UNPOOL_BACKWARD}, always, scatter.plan_take, "flat indices need no unravelling"),
    Row(
        {Family.FOLD},
        stages.applies,
        partial(folds.plan_as_pooling, _part),
        "this is a global pooling, and a few huge windows are best pooled in parts",
    ),
    Row(
        {Family.FOLD},
        fold.poorly_filled,
        partial(folds.plan_as_pooling, _part),
        "this is a plain pooling, whose kernels suit short rows and uneven windows better",
    ),
    Row({Family.FOLD}, always, fold.plan, "a fold can be taken one axis at a time"),
    Row({Family.SORT}, network.applies, network.plan, "a vector of windows is sorted as one is"),
    Row({Family.FUNCTION}, always, function.plan, "all rows have the same windows along them"),
]
