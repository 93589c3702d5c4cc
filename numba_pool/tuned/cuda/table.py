"""Which tuned kernel runs on a GPU: that of the first row which applies."""

from functools import partial

from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import FoldReducer, Rank, WindowFunction
from .. import stages
from ..rows import Kernel, Row, always, kernel_from
from . import (
    colours,
    fold,
    footprints,
    function,
    gather,
    merging,
    network,
    ranked,
    sheets,
    sliding,
    strips,
    transpose,
    unpool,
)

_ACROSS_SHEETS = "a thread can find its window once, and fold it in many planes"
_GATHER = "an element that gathers from the windows over it needs no atomics"


def _part(problem: KernelProblem) -> Kernel | None:
    return kernel_from(TABLE, problem)


def is_supported(problem: KernelProblem) -> bool:
    """The reference kernels take borders, pairs, positions and windows that start part way."""
    axes, reducer = problem.windows.axes, problem.reducer
    shifted = any(
        a.denominator > 1 and a.stride * a.windows != a.size * a.denominator for a in axes
    )
    special = getattr(reducer, "takes_pairs", False) or getattr(reducer, "gives_position", False)
    return not (any(axis.border or axis.phase for axis in axes) or shifted or special)


TABLE: list[Row] = [
    Row(
        {FoldReducer},
        stages.applies,
        partial(stages.plan, _part, merging.plan),
        "a few huge windows fill the GPU only if they are folded in parts",
    ),
    Row({FoldReducer}, sheets.has_small_windows, sheets.plan, _ACROSS_SHEETS),
    Row(
        {FoldReducer},
        strips.applies,
        strips.plan,
        "windows overlap, and a block can share their parts",
    ),
    Row(
        {FoldReducer},
        sliding.applies,
        sliding.plan,
        "windows overlap so much that they share parts",
    ),
    Row({FoldReducer}, sheets.applies, sheets.plan, _ACROSS_SHEETS),
    Row(
        {FoldReducer}, always, fold.plan, "a thread can keep the loads of several windows in flight"
    ),
    Row({FoldReducer}, always, footprints.plan, "all windows have the same list of taps", True),
    Row({Rank}, network.applies, network.plan, "a small window can be sorted in registers", True),
    Row({Rank}, ranked.applies, ranked.plan, "windows overlap, so a tile is sorted once", True),
    Row(
        {WindowFunction}, function.applies, function.plan, "a window can be found without dividing"
    ),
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
    Row({Family.LP_BACKWARD}, always, partial(gather.plan_lp_backward, _part), _GATHER),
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
        {Family.COPY}, always, transpose.plan, "a tile can be read in one order, written in another"
    ),
]
