"""Any fold of windows that overlap a lot, at a cost that hardly grows with their size.

Read `segments` first, which has the idea: neighbouring windows share a core. This kernel gives each
segment to a thread. A fold over a box can be taken one axis at a time, so there is a launch for
each pooled axis, and the states wait in global memory in between.

A long core would still be slow to fold. But it is mostly whole segments. So one more launch finds
the total of each segment, and sliding over those totals gives every core. That is the same problem
again, at a fraction of the size::

    elements    a b c d|e f g h|i j k l|m n o p|q r s t
    totals                 E       I       M       Q
    cores               E+I+M for the first segment, I+M+Q for the second, ...
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._engine.arrays.views import View
from ...._engine.axes import PADDING, STRIDED, Axis, strided_axis, unpooled_axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ...steps import needs_of
from ..counts import Counts, plan_counts, set_aside, strided_count, strided_taps
from ..indexing import IndexType, divide, index_along
from ..launching import BLOCK, launch_threads
from ..layout import (
    Dimension,
    Layout,
    dense_dimensions,
    extent,
    find_plane,
    index_type_for,
    lay_out,
    list_dimensions,
    origin,
    pooled_among,
    target_offset,
)
from .access import Access, Line, Stage
from .segments import Core, segment_folder

SEGMENT = 8  # windows
LONG_CORE = 8  # whole segments, from which their totals are worth two more launches
LEAST_OVERLAP = 3  # windows over an element, along each axis on average
LEAST_OVERLAP_WITH_INDICES = 5  # which make states twice as large


class Segments(NamedTuple):
    """How far apart segments start, and how many taps of each core are folded already."""

    spacing: int
    known_taps: int


@functools.cache
def _kernel(access: Access, integer: IndexType, length: int, has_cores: bool) -> CudaKernel:
    fold_segment, write, get = segment_folder(access, length), access.write, access.buffers.get
    has_border, _empty, real = (
        access.has_border,
        access.steps.empty,
        access.steps.needs.counting.type,
    )
    new_windows = access.buffers.in_registers(length)

    @cuda.jit(launch_bounds=BLOCK)
    def slide_segments(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        core_parts: np.ndarray,
        core_integers: np.ndarray,
        layout: Layout,
        segments: Segments,
        counts: tuple[Counts, Axis],
        numbers: Numbers,
    ) -> None:
        """`counts` gives a window's taps along the other axes, and then along this one."""
        thread, along = integer(cuda.grid(1)), layout.pooled[0]
        if thread >= layout.threads:
            return
        # Dilated windows share taps only with those a period away. Otherwise the period is 1.
        axis, segment, phase = along.axis, index_along(thread, along.digit), integer(0)
        if axis.period > 1:
            segment, phase = divide(segment, axis.period)
        start = integer(segment * segments.spacing + phase * axis.stride - axis.before)
        plane = find_plane(origin(thread, layout), thread, layout.planes, has_border)

        known = Core(_empty, 0)
        if has_cores:
            known = Core(get((core_parts, core_integers), thread), segments.known_taps)
        windows = new_windows()
        fold_segment(
            windows, Line((input, second), plane, along, start), axis.kernel, known, numbers
        )

        first_result = target_offset(thread, layout.planes)
        taps_across = real(strided_count(first_result, counts[0]))
        for slot in range(length):
            window = integer((segment * length + slot) * axis.period + phase)
            if window < integer(axis.windows):
                result = integer(first_result + window * along.target_step)
                count = taps_across * real(strided_taps(window, counts[1]))
                write((output, indices), result, windows, slot, count, numbers)

    return slide_segments


def _stride_in_taps(axis: Axis) -> int:
    """Tell how many taps apart those windows start that share any."""
    return axis.stride * axis.period // axis.dilation


def applies(problem: KernelProblem) -> bool:
    dimensions = list_dimensions(problem)
    axes = [dimensions[number].axis for number in pooled_among(dimensions)]
    if not axes or any(axis.kind != STRIDED for axis in axes):
        return False
    overlap = math.prod(min(a.kernel / _stride_in_taps(a), a.windows / a.period) for a in axes)
    least = LEAST_OVERLAP_WITH_INDICES if problem.with_indices else LEAST_OVERLAP
    if len(axes) == 1 and axes[0].stride == 1:  # one pass costs nothing more
        least = 2
    # One thread folds all that lies between two windows, so a long stride must save more work.
    longest_stride = 32 if overlap < 16 else 4096 * overlap
    return overlap >= least ** len(axes) and max(map(_stride_in_taps, axes)) <= longest_stride


def plan(problem: KernelProblem) -> Kernel:
    dimensions = list_dimensions(problem)
    axes, pooled = [dimension.axis for dimension in dimensions], pooled_among(dimensions)
    # The totals keep every chain of merges short, however long the window.
    depth = max(min(a.kernel, LONG_CORE * max(_stride_in_taps(a), SEGMENT)) for a in axes)
    needs = needs_of(problem, depth)
    if any(axis.dilation > 1 for axis in axes):  # `strided_taps` cannot count such windows
        needs = needs._replace(counted=True)

    # The fastest axis goes first, which settles ties in row-major order. That pass reads the
    # borders of all the axes, so the later ones see a larger array, and no border.
    passes: list[tuple[Kernel, int]] = []
    first = [*dimensions]
    for number in pooled[:-1]:
        first[number] = dimensions[number]._replace(axis=each_position(axes[number]))
        if axes[number].border != PADDING:
            axes[number] = axes[number]._replace(
                size=extent(axes[number]), before=0, border=PADDING
            )
    for number in reversed(pooled):
        if passes:
            outer = math.prod(d.axis.windows for d in first[:number])
            inner = math.prod(axis.windows for axis in axes[number + 1 :])
            sizes = [unpooled_axis(outer), axes[number], unpooled_axis(inner)]
            own, along = dense_dimensions(sizes), 1
        else:
            own, along = _with_dense_target(first), number
        stage = Stage(problem, needs, first=not passes, last=number == pooled[0])
        passes.append(
            (_plan_pass(stage, own, along, number), math.prod(d.axis.windows for d in own))
        )
    buffers, sources = stage.buffers, list(problem.arrays).index("output")

    def run(*arrays: View) -> None:
        source = arrays[:sources]
        for fold_axis, results in passes[:-1]:
            target = buffers.allocate(arrays[0], results)
            fold_axis(*source, *target)
            source = target
        passes[-1][0](*source, *arrays[sources:])

    return run


def each_position(axis: Axis, with_padding: bool = False) -> Axis:
    """Give a window of one tap to each position that an axis's windows read."""
    if axis.border == PADDING and not with_padding:
        return unpooled_axis(axis.size)
    return strided_axis(axis.size, extent(axis), 1, before=axis.before, border=axis.border)


def _with_dense_target(dimensions: Sequence[Dimension]) -> list[Dimension]:
    dense = dense_dimensions([dimension.axis for dimension in dimensions])
    pairs = zip(dimensions, dense, strict=True)
    return [dimension._replace(target_step=new.target_step) for dimension, new in pairs]


def _plan_pass(stage: Stage, dimensions: list[Dimension], along: int, of_seven: int) -> Kernel:
    """Fold along ``dimensions[along]``, which is number `of_seven` among the problem's axes."""
    axis, inner = dimensions[along].axis, dimensions[along].target_step
    # Along the fastest axis, neighbouring threads are a segment apart, so there it is shorter.
    longest = SEGMENT if inner * axis.period >= 4 else SEGMENT // 2
    # With a stride, a thread takes one window, and a segment is the way to the next.
    length = min(axis.kernel, longest) if _stride_in_taps(axis) == 1 else 1
    segment_taps = length * _stride_in_taps(axis)
    spacing, whole = segment_taps * axis.dilation, (axis.kernel - length) // segment_taps
    if whole < LONG_CORE:
        return _plan_launch(stage, dimensions, along, of_seven, length, Segments(spacing, 0))
    segments = Segments(spacing, whole * segment_taps)
    finish = _plan_launch(stage, dimensions, along, of_seven, length, segments)

    cores = blocks_for(axis.windows, length * axis.period) * axis.period
    totals = cores + (whole - 1) * axis.period
    before = axis.before - length * axis.dilation
    each_segment = [*dimensions]
    each_segment[along] = dimensions[along]._replace(
        axis=axis._replace(windows=totals, kernel=segment_taps, before=before)
    )
    each_segment, earlier = _with_dense_target(each_segment), replace(stage, last=False)
    find_totals = _plan_launch(earlier, each_segment, along, of_seven, 1, Segments(spacing, 0))

    outer = math.prod(dimension.axis.windows for dimension in dimensions[:along])
    each_core = strided_axis(totals, cores, whole, dilation=axis.period)
    over_totals = dense_dimensions([unpooled_axis(outer), each_core, unpooled_axis(inner)])
    slide_totals = _plan_pass(replace(earlier, first=False), over_totals, 1, of_seven)
    find_cores = earlier.chain(find_totals, outer * totals * inner, slide_totals)
    buffers, sources = stage.buffers, len(stage.sources)

    def run(*arrays: View) -> None:
        states = buffers.allocate(arrays[0], outer * cores * inner)
        find_cores(*arrays[:sources], *states)
        finish(*arrays[:sources], *states, *arrays[sources:])

    return run


def _plan_launch(
    stage: Stage,
    dimensions: list[Dimension],
    along: int,
    of_seven: int,
    length: int,
    segments: Segments,
) -> Kernel:
    problem, axis = stage.problem, dimensions[along].axis
    threads = [dimension.axis.windows for dimension in dimensions]
    threads[along] = blocks_for(axis.windows, length * axis.period) * axis.period
    layout = lay_out(dimensions, [along], threads, problem.position_origin)
    counts, (counted_axis,) = set_aside(plan_counts(problem), [of_seven])

    has_cores = segments.known_taps > 0
    integers = index_type_for(list_dimensions(problem)), index_type_for(dimensions)
    integer = np.int64 if np.int64 in integers else np.int32
    kernel = _kernel(stage.access(), integer, length, has_cores)
    scalars = layout, segments, (counts, counted_axis), problem.numbers
    cores = ["core_parts", "core_integers"] if has_cores else [np.empty(0)] * 2
    return stage.wire(launch_threads(kernel, layout.threads, *scalars), *cores)
