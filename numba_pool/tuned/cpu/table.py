"""Which tuned kernel runs on the CPU: that of the first row which applies."""

import math
from dataclasses import replace
from functools import partial

from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import Commonest, Fold, Rank, Whole
from .. import stages
from ..rows import Kernel, Row, always, kernel_from
from . import (
    backward,
    channels,
    footprints,
    fractional,
    function,
    lines,
    long_windows,
    lp,
    merging,
    narrow,
    network,
    ranked,
    runs,
    scatter,
    selection,
    sliding,
    transpose,
    turned,
    unrolled,
)

MANY_CHANNELS = 16


def _part(problem: KernelProblem) -> Kernel | None:
    return kernel_from(TABLE, problem)


def _single_points(problem: KernelProblem) -> bool:
    points = math.prod(problem.windows.shape) * math.prod(problem.windows.out_shape)
    return points == 1 and problem.planes > problem.inner and "samples" not in problem.arrays


TABLE: list[Row] = [
    Row(
        {Fold},
        stages.applies,
        partial(stages.plan, _part, merging.plan),
        "a few huge windows keep all cores busy only if they are folded in parts",
    ),
    Row(
        {Fold},
        _single_points,
        lambda problem: _part(replace(problem, sheets=1, gaps=(1, 1), inner=problem.planes)),
        "planes that are single points lie side by side, as channels would",
    ),
    Row({Fold}, fractional.applies, fractional.plan, "windows differ by plane, so fold everywhere"),
    Row({Fold}, footprints.applies, footprints.plan, "a picked tap is a plain load", True),
    Row(
        {Fold},
        long_windows.applies,
        long_windows.plan,
        "windows overlap, and are too long for a tile",
    ),
    Row({Fold}, sliding.is_crowded, sliding.plan, "windows overlap so much that they share parts"),
    Row({Fold}, lines.streams, lines.plan, "a wide window is best read in the order of memory"),
    Row(
        {Fold},
        lambda problem: problem.inner >= MANY_CHANNELS and channels.applies(problem),
        channels.plan,
        "channels lie side by side and fill vectors",
    ),
    Row({Fold}, runs.takes_planes, runs.plan, "each plane is one window, and so one run of memory"),
    Row(
        {Fold},
        turned.applies,
        turned.plan,
        "planes are small and many, so they fill vectors best side by side",
    ),
    Row({Fold}, sliding.applies, sliding.plan, "windows overlap enough to share parts"),
    Row({Fold}, narrow.applies, narrow.plan, "windows are narrow and all of one width"),
    Row({Fold}, runs.applies, runs.plan, "windows are wide enough to fill vectors"),
    Row({Fold}, lines.applies, lines.plan, "a fold can be taken one axis at a time"),
    Row({Fold}, channels.applies, channels.plan, "channels share their windows"),
    Row(
        {Rank, Commonest},
        unrolled.applies,
        unrolled.plan,
        "small moving windows can be sorted in registers",
        True,
    ),
    Row({Rank}, ranked.applies, ranked.plan, "windows overlap enough to share one sort", True),
    Row({Rank}, selection.beats_networks, selection.plan, "a large window need not be sorted"),
    Row({Rank, Commonest}, network.applies, network.plan, "a vector of windows is sorted at once"),
    Row({Rank}, always, selection.plan, "a rank can be found in any window by itself"),
    Row({Whole}, always, function.plan, "all rows have the same windows along them", True),
    Row(
        {Family.AVERAGE_BACKWARD},
        backward.fills_planes,
        backward.plan_whole_planes,
        "each plane is one window, so all its elements get the same",
    ),
    Row(
        {Family.AVERAGE_BACKWARD},
        always,
        partial(backward.plan, _part),
        "an element can add up the windows that cover it",
    ),
    Row(
        {Family.LP_BACKWARD},
        lp.picks,
        partial(lp.plan_extremes, _part),
        "an infinite power passes its gradient to one element",
    ),
    Row(
        {Family.LP_BACKWARD},
        lambda problem: not lp.picks(problem),
        partial(lp.plan_sums, _part),
        "the norms, pooled again, make the gradient a weighted sum",
    ),
    Row(
        {Family.MAX_BACKWARD, Family.UNPOOL},
        always,
        scatter.plan_scatter,
        "a plane can be zeroed and filled while it is in cache",
    ),
    Row({Family.UNPOOL_BACKWARD}, always, scatter.plan_take, "flat indices need no unravelling"),
    Row(
        {Family.COPY}, always, transpose.plan, "a tile can be read in one order, written in another"
    ),
]
