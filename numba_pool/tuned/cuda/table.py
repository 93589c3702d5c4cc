"""Which tuned kernel runs on a GPU: that of the first row which applies."""

from functools import partial

from ..._core.operator import Family, Problem
from .. import folds, stages, ties
from ..rows import Kernel, Row, always, kernel_from
from . import colours, fold, function, gather, reduce, transpose, unpool
from .ties import plan as plan_settling

_ACROSS_SHEETS = "a thread can find its window once, and pool it in many planes"
_GATHER = "an element that gathers from the windows over it needs no atomics"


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
        "a few huge windows fill the GPU only if they are pooled in parts",
    ),
    Row({Family.MAX}, always, reduce.plan_max, _ACROSS_SHEETS),
    Row({Family.AVERAGE}, always, reduce.plan_average, _ACROSS_SHEETS),
    Row({Family.LP}, always, reduce.plan_lp, _ACROSS_SHEETS),
    Row(
        {Family.MAX_BACKWARD},
        colours.applies,
        partial(gather.plan_in_windows, colours.plan),
        "planes are large and only neighbouring windows overlap, so a scatter can keep its order",
    ),
    Row(
        {Family.MAX_BACKWARD},
        always,
        partial(gather.plan_in_windows, gather.plan_max_backward),
        _GATHER,
    ),
    Row({Family.AVERAGE_BACKWARD}, always, gather.plan_average_backward, _GATHER),
    Row({Family.LP_BACKWARD}, always, gather.plan_lp_backward, _GATHER),
    Row(
        {Family.UNPOOL},
        always,
        unpool.plan_unpool,
        "a block that owns a tile settles repeated indices the same way on every run",
    ),
    Row(
        {Family.UNPOOL_BACKWARD},
        always,
        unpool.plan_unpool_backward,
        "a thread can keep the loads of several planes in flight",
    ),
    Row(
        {Family.FOLD},
        stages.applies,
        partial(folds.plan_as_pooling, _part),
        "this is a global pooling, and a few huge windows are best pooled in parts",
    ),
    Row(
        {Family.FOLD}, always, fold.plan, "a thread can keep the loads of several windows in flight"
    ),
    Row({Family.FUNCTION}, always, function.plan, "a window can be found without dividing"),
]
