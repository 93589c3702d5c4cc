"""Which tuned kernel runs on the CPU: that of the first row which applies."""

from functools import partial

from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import FoldReducer, Mode, Rank, WindowFunction
from ..rows import Kernel, Row, always, kernel_from
from . import function, ranks, transpose
from .folds import fractional, stages
from .gradients import averages, indices, norms, quantiles, slopes


def _part(problem: KernelProblem) -> Kernel | None:
    return kernel_from(TABLE, problem)


TABLE: list[Row] = [
    Row({FoldReducer}, fractional.applies, fractional.plan, "each plane has windows of its own"),
    Row(
        {FoldReducer},
        lambda problem: not fractional.applies(problem),
        stages.plan,
        "a fold can be taken one axis at a time, in a tile that stays in cache",
        footprints=True,
    ),
    Row({Family.COPY}, always, transpose.plan, "a tile is read in one order, written in another"),
    Row({Rank, Mode}, always, ranks.plan, "it needs the least work for these windows", True),
    Row({WindowFunction}, always, function.plan, "windows can be views of one tile", True),
    Row(
        {Family.AVERAGE_BACKWARD},
        averages.has_one_window,
        averages.plan_one_window,
        "each plane is one window, so all its elements get the same",
    ),
    Row(
        {Family.AVERAGE_BACKWARD},
        averages.applies,
        partial(averages.plan, _part),
        "an element can add up the windows that cover it",
    ),
    Row(
        {Family.LP_BACKWARD},
        norms.is_infinite,
        partial(norms.plan_infinite, _part),
        "an infinite power passes its gradient to one element",
    ),
    Row(
        {Family.LP_BACKWARD},
        norms.is_finite,
        partial(norms.plan_finite, _part),
        "the norms, pooled again, make the gradient a weighted sum",
    ),
    Row(
        {Family.MAX_BACKWARD, Family.UNPOOL},
        always,
        indices.plan_scatter,
        "a plane can be zeroed and filled while it is in cache",
    ),
    Row({Family.UNPOOL_BACKWARD}, always, indices.plan_take, "flat indices need no unravelling"),
    Row(
        {Family.RANK_BACKWARD},
        always,
        quantiles.plan,
        "a window passes its gradient to at most two elements",
        footprints=True,
    ),
    Row(
        {Family.FOLD_BACKWARD},
        always,
        slopes.plan,
        "a row of elements is covered by the same rows of windows",
        footprints=True,
    ),
]
