"""Which tuned kernel runs on a GPU: that of the first row which applies."""

from functools import partial

from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import FoldReducer, Mode, Rank, WindowFunction
from ..rows import Kernel, Row, always, kernel_from
from . import function, transpose
from .folds import chords, direct, footprints, fractional, passes, strips, thread_groups
from .gradients import averages, checkerboard, maxima, norms, quantiles, slopes, unpool
from .ranks import bisection, hashing, network, overlapping, selection

_DIRECT = "a thread can find its window once, and fold it in many images"
_GATHER = "an element that gathers from the windows over it needs no atomics"


def _part(problem: KernelProblem) -> Kernel | None:
    return kernel_from(TABLE, problem)


TABLE: list[Row] = [
    Row({FoldReducer}, fractional.applies, direct.plan, _DIRECT),
    Row({FoldReducer}, direct.has_tiny_windows, direct.plan, _DIRECT),
    Row(
        {FoldReducer},
        strips.applies,
        strips.plan,
        "windows overlap, and a block can share their parts",
    ),
    Row(
        {FoldReducer},
        passes.applies,
        passes.plan,
        "windows overlap so much that they share parts",
    ),
    Row(
        {FoldReducer},
        thread_groups.has_wide_windows,
        thread_groups.plan,
        "windows are so wide or so few that several threads share each",
    ),
    Row({FoldReducer}, direct.applies, direct.plan, _DIRECT),
    Row(
        {FoldReducer},
        always,
        thread_groups.plan,
        "a thread can keep the loads of several taps in flight",
    ),
    Row(
        {FoldReducer},
        chords.applies,
        chords.plan,
        "the columns of a large footprint can be shared",
        True,
    ),
    Row({FoldReducer}, always, footprints.plan, "neighbouring windows can share their loads", True),
    Row({Rank, Mode}, network.applies, network.plan, "a small window sorts in registers", True),
    Row(
        {Rank, Mode}, overlapping.applies, overlapping.plan, "windows can share a sorted tile", True
    ),
    Row(
        {Rank}, bisection.applies, bisection.plan, "a few threads have registers for a window", True
    ),
    Row({Rank}, always, selection.plan, "a block can select from a window without sorting", True),
    Row({Mode}, always, hashing.plan, "a block can count a window's values together", True),
    Row({WindowFunction}, always, function.plan, "a window can be a view of the input", True),
    Row(
        {Family.MAX_BACKWARD},
        checkerboard.applies,
        partial(maxima.refusing_strays, checkerboard.plan),
        "planes are large and only neighbouring windows overlap, so a scatter can keep its order",
    ),
    Row({Family.MAX_BACKWARD}, always, partial(maxima.refusing_strays, maxima.plan), _GATHER),
    Row({Family.RANK_BACKWARD}, always, quantiles.plan, _GATHER, footprints=True),
    Row({Family.FOLD_BACKWARD}, always, slopes.plan, _GATHER, footprints=True),
    Row({Family.AVERAGE_BACKWARD}, always, averages.plan, _GATHER),
    Row({Family.LP_BACKWARD}, always, partial(norms.plan, _part), _GATHER),
    Row(
        {Family.UNPOOL},
        always,
        unpool.plan,
        "a block that owns a tile settles repeated indices the same way on every run",
    ),
    Row(
        {Family.UNPOOL_BACKWARD},
        always,
        unpool.plan_backward,
        "a thread can keep the loads of several images in flight",
    ),
    Row(
        {Family.COPY}, always, transpose.plan, "a tile can be read in one order, written in another"
    ),
]
