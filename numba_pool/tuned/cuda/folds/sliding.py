"""Any fold of windows that overlap a lot, at a cost that hardly grows with their size.

Read `segments` first. It has the idea, and the three scans that a thread does. The kernel here
gives each thread one segment of one line of the array, and folds along that one axis::

    windows     0 1 2 3|4 5 6 7|8 9 . .
    thread      0      |1      |2

So the kernel only finds its segment, folds it, and writes its windows out. `passes` launches it
once for each pooled axis. For a long window, it also has each segment's core folded beforehand.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...._engine.axes import Axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ..counts import Counts, plan_counts, split_counts, strided_count, strided_taps
from ..dimensions import Dimension, index_type_for, list_dimensions, pooled_among
from ..indexing import IndexType, divide, index_along, int64
from ..launching import BLOCK, launch_threads
from ..layout import Layout, lay_out, target_offset
from ..taps import find_plane
from .access import Access, Line, Stage
from .segments import Core, segment_folder


class Segments(NamedTuple):
    """How far apart segments start, and how many taps of each core are folded already."""

    spacing: int
    known_taps: int


@functools.cache
def _kernel(access: Access, integer: IndexType, length: int, has_cores: bool) -> CudaKernel:
    fold_segment, new_windows = segment_folder(access, length), access.buffers.in_registers(length)
    get, write, has_border = access.buffers.get, access.write, access.has_border
    _empty, real = access.steps.empty, access.steps.needs.counting.type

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
        """The `input` is elements in a call's first launch, and states in any later one."""
        thread, along = integer(cuda.grid(1)), layout.pooled[0]
        if thread >= layout.threads:
            return

        # Find the segment. Dilated windows share taps only with those that are a period away, so
        # their segments are interleaved. Without dilation, the period is 1 and the phase is 0.
        axis, segment, phase = along.axis, index_along(thread, along.digit), integer(0)
        if axis.period > 1:
            segment, phase = divide(segment, axis.period)
        start = integer(segment * segments.spacing + phase * axis.stride - axis.before)
        plane = find_plane(thread, layout, has_border)
        line = Line((input, second), plane, along, start)

        # Fold its windows.
        core, windows = Core(_empty, 0), new_windows()
        if has_cores:
            core = Core(get((core_parts, core_integers), thread), segments.known_taps)
        fold_segment(windows, line, axis.kernel, core, numbers)

        # Write them out. A mean divides by the taps across the other axes, times those along this.
        first_result, (other_axes, this_axis) = target_offset(thread, layout.planes), counts
        taps_across = real(strided_count(first_result, other_axes))
        for slot in range(length):
            window = integer((segment * length + slot) * axis.period + phase)
            if window < integer(axis.windows):
                result = integer(first_result + window * along.target_step)
                count = taps_across * real(strided_taps(window, this_axis))
                write((output, indices), result, windows, slot, count, numbers)

    return slide_segments


def plan(
    stage: Stage, dimensions: list[Dimension], along: int, length: int, segments: Segments
) -> Kernel:
    """Plan a launch along ``dimensions[along]``, in which a thread has `length` windows."""
    problem, axis = stage.problem, dimensions[along].axis
    threads = {along: count_segments(axis, length)}
    layout = lay_out(dimensions, [along], threads, problem.position_origin)
    # Only the last pass divides by counts, and that one is along the slowest pooled axis.
    given = list_dimensions(problem)
    counts, (counted_axis,) = split_counts(plan_counts(problem), pooled_among(given)[:1])

    has_cores = segments.known_taps > 0
    integer = int64 if index_type_for(given) is int64 else index_type_for(dimensions)
    kernel = _kernel(stage.access(), integer, length, has_cores)
    scalars = layout, segments, (counts, counted_axis), problem.numbers
    cores = ["core_parts", "core_integers"] if has_cores else [np.empty(0)] * 2
    return stage.wire(launch_threads(kernel, layout.threads, *scalars), *cores)


def count_segments(axis: Axis, length: int) -> int:
    return blocks_for(axis.windows, length * axis.period) * axis.period
