"""Which tuned kernel runs on a GPU: that of the first row which applies."""

from functools import partial

from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import FoldReducer, Rank, WindowFunction
from ..rows import Kernel, Row, always, kernel_from
from . import function, network, ranked, transpose
from .folds import chords, direct, footprints, sliding, strips, thread_groups
from .gradients import averages, checkerboard, maxima, norms, unpool, unpool_backward

_DIRECT = "a thread can find its window once, and fold it in many images"
_GATHER = "an element that gathers from the windows over it needs no atomics"


def _part(problem: KernelProblem) -> Kernel | None:
    return kernel_from(TABLE, problem)


def is_supported(problem: KernelProblem) -> bool:
    """The reference kernels take ranks with borders, and with windows that start part way."""
    axes = problem.windows.axes
    shifted = any(
        a.denominator > 1 and a.stride * a.windows != a.size * a.denominator for a in axes
    )
    is_rank = isinstance(problem.reducer, Rank | WindowFunction)
    return not (is_rank and (any(axis.border or axis.phase for axis in axes) or shifted))


TABLE: list[Row] = [
    Row({FoldReducer}, direct.is_fractional, direct.plan, _DIRECT),
    Row({FoldReducer}, direct.has_tiny_windows, direct.plan, _DIRECT),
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
    Row({Rank}, network.applies, network.plan, "a small window can be sorted in registers", True),
    Row({Rank}, ranked.applies, ranked.plan, "windows overlap, so a tile is sorted once", True),
    Row(
        {WindowFunction}, function.applies, function.plan, "a window can be found without dividing"
    ),
    Row(
        {Family.MAX_BACKWARD},
        checkerboard.applies,
        partial(maxima.refusing_strays, checkerboard.plan),
        "planes are large and only neighbouring windows overlap, so a scatter can keep its order",
    ),
    Row({Family.MAX_BACKWARD}, always, partial(maxima.refusing_strays, maxima.plan), _GATHER),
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
        unpool_backward.plan,
        "a thread can keep the loads of several images in flight",
    ),
    Row(
        {Family.COPY}, always, transpose.plan, "a tile can be read in one order, written in another"
    ),
]
