"""Planning the launches of the `sliding` kernel.

A fold over a box can be taken one axis at a time. So there is a *pass* for each pooled axis, and
the states wait in global memory in between.

A long window has a long core, which would be slow for one thread to fold. But a core is mostly
whole segments. So one more launch finds the total of each segment, and sliding over those totals
gives every core. That is the same problem again, at a fraction of the size::

    elements    a b c d|e f g h|i j k l|m n o p|q r s t
    totals                 E       I       M       Q
    cores               E+I+M for the first segment, I+M+Q for the second, ...
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...._engine.arrays.views import View
from ...._engine.axes import PADDING, STRIDED, Axis, strided_axis, unpooled_axis
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ...steps import needs_of
from ..counts import plan_counts
from ..dimensions import (
    Dimension,
    dense_dimensions,
    list_dimensions,
    pooled_among,
    stride_in_taps,
)
from . import sliding
from .access import Stage
from .sliding import Segments

SEGMENT = 8  # windows
# The totals take two more launches. They pay for a core of so many segments, or of two long ones.
LONG_CORE = 8
LEAST_OVERLAP = 3  # windows over an element, along each axis on average
LEAST_OVERLAP_WITH_INDICES = 5  # which make states twice as large


def applies(problem: KernelProblem) -> bool:
    dimensions = list_dimensions(problem)
    axes = [dimensions[number].axis for number in pooled_among(dimensions)]
    if not axes or any(axis.kind != STRIDED for axis in axes):
        return False
    if problem.reduction.count_padding and _states_must_count(problem):  # they count no padding
        return False
    overlap = math.prod(min(a.kernel / stride_in_taps(a), a.windows / a.period) for a in axes)
    least = LEAST_OVERLAP_WITH_INDICES if problem.with_indices else LEAST_OVERLAP
    if len(axes) == 1 and axes[0].stride == 1:  # one pass costs nothing more
        least = 2
    # One thread folds all that lies between two windows, so a long stride must save more work.
    longest_stride = 32 if overlap < 16 else 4096 * overlap
    return overlap >= least ** len(axes) and max(map(stride_in_taps, axes)) <= longest_stride


def plan(problem: KernelProblem) -> Kernel:
    dimensions = list_dimensions(problem)
    axes, pooled = [dimension.axis for dimension in dimensions], pooled_among(dimensions)
    # The totals keep every chain of merges short, however long the window.
    depth = max(min(a.kernel, LONG_CORE * max(stride_in_taps(a), SEGMENT)) for a in axes)
    needs = needs_of(problem, depth)
    if _states_must_count(problem):
        needs = needs._replace(counted=True)

    # The fastest axis goes first, which settles ties in row-major order. That pass reads the
    # borders of all the axes, so the later ones see a larger array, and no border.
    *later, fastest = pooled
    for number in later:
        axis = axes[number]
        seen = unpooled_axis(axis.size) if axis.border == PADDING else axis.each_position()
        dimensions[number] = dimensions[number]._replace(axis=seen)
        if axis.border != PADDING:
            axes[number] = axis._replace(size=axis.extent, before=0, border=PADDING)
    stage = Stage(problem, needs, last=not later)
    passes = [_plan_pass(stage, _with_dense_target(dimensions), fastest)]

    shape, sizes = [dimension.axis.windows for dimension in dimensions], []
    for number in reversed(later):
        sizes.append(math.prod(shape))
        own_stage = Stage(problem, needs, first=False, last=number == later[0])
        passes.append(_plan_pass(own_stage, _over_states(shape, number, axes[number]), 1))
        shape[number] = axes[number].windows
    buffers, sources = list(map(stage.buffers.in_global_memory, sizes)), len(stage.sources)

    def run(*arrays: View) -> None:
        source = arrays[:sources]
        for fold_axis, allocate in zip(passes[:-1], buffers, strict=True):
            target = allocate(arrays[0])
            fold_axis(*source, *target)
            source = target
        passes[-1](*source, *arrays[sources:])

    return run


def _states_must_count(problem: KernelProblem) -> bool:
    """Tell whether dilated windows differ in their counts, which `strided_taps` cannot give."""
    return any(axis.kernel > 1 and axis.dilation > 1 for axis in plan_counts(problem).axes)


def _over_states(shape: Sequence[int], along: int, axis: Axis) -> list[Dimension]:
    """See a buffer of states as (outer, axis, inner)."""
    outer, inner = math.prod(shape[:along]), math.prod(shape[along + 1 :])
    return dense_dimensions([unpooled_axis(outer), axis, unpooled_axis(inner)])


def _with_dense_target(dimensions: Sequence[Dimension]) -> list[Dimension]:
    dense = dense_dimensions([dimension.axis for dimension in dimensions])
    pairs = zip(dimensions, dense, strict=True)
    return [dimension._replace(target_step=new.target_step) for dimension, new in pairs]


def _plan_pass(stage: Stage, dimensions: list[Dimension], along: int) -> Kernel:
    axis, inner = dimensions[along].axis, dimensions[along].target_step
    # Along the fastest axis, neighbouring threads are a segment apart, so there it is shorter.
    longest = SEGMENT if inner * axis.period >= 4 else SEGMENT // 2
    # With a stride, a thread takes one window, and a segment is the way to the next.
    length = min(axis.kernel, longest) if stride_in_taps(axis) == 1 else 1
    segment_taps = length * stride_in_taps(axis)
    spacing, whole = segment_taps * axis.dilation, (axis.kernel - length) // segment_taps
    if whole < (LONG_CORE if segment_taps <= SEGMENT else 2):
        return sliding.plan(stage, dimensions, along, length, Segments(spacing, 0))
    finish = sliding.plan(stage, dimensions, along, length, Segments(spacing, whole * segment_taps))

    cores = sliding.count_segments(axis, length)
    totals, before = cores + (whole - 1) * axis.period, axis.before - length * axis.dilation
    each_segment, earlier = [*dimensions], replace(stage, last=False)
    segment = axis._replace(windows=totals, kernel=segment_taps, before=before)
    each_segment[along] = dimensions[along]._replace(axis=segment)
    find_totals = sliding.plan(
        earlier, _with_dense_target(each_segment), along, 1, Segments(spacing, 0)
    )

    shape = [dimension.axis.windows for dimension in dimensions]
    each_core = _over_states(shape, along, strided_axis(totals, cores, whole, dilation=axis.period))
    slide_totals = _plan_pass(replace(earlier, first=False), each_core, 1)
    lines = math.prod(shape) // axis.windows
    find_cores = earlier.chain(find_totals, lines * totals, slide_totals)
    allocate, sources = stage.buffers.in_global_memory(lines * cores), len(stage.sources)

    def run(*arrays: View) -> None:
        states = allocate(arrays[0])
        find_cores(*arrays[:sources], *states)
        finish(*arrays[:sources], *states, *arrays[sources:])

    return run
