"""Any fold of small and middling windows that move over an image, in one launch.

`sliding` writes every state to global memory between its two axes. Here a block keeps a *strip* of
the image, a few rows high, to itself. Each thread first folds windows down its own column, in
`segments`. The block then widens those windows in shared memory, by following the binary digits
of their width. Each step either doubles the width, or adds one column::

    1  ->  2  ->  3  ->  6  ->  12  ->  13
      x2     +1     x2     x2      +1

Neighbouring threads have neighbouring columns throughout, so all loads and stores coalesce.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._engine.arrays.dtypes import FLOATS
from ...._engine.axes import STRIDED, Axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ...steps import needs_of
from ..counts import Counts, plan_counts, set_aside, strided_taps
from ..indexing import IndexType, index_along, power_of_two_below, uint32
from ..launching import BLOCK, WARP, launch_blocks
from ..layout import (
    Dimension,
    Layout,
    extent,
    find_plane,
    index_type_for,
    lay_out,
    list_dimensions,
    origin,
    pooled_among,
    target_offset,
)
from .access import Access, Stage
from .segments import Core, Line, segment_folder
from .sliding import each_position
from .states import Buffer

ROWS = 16  # in a strip, unless their states would take more than ROW_BYTES for each thread
ROW_BYTES = 128
TALLEST = 64  # window, beyond which `sliding` has less to do
LEAST_TAPS, LEAST_TAPS_WITH_INDICES = 9, 25


class Strips(NamedTuple):
    """Each channel of each position is a column. A strip has results in so many `columns`.

    `row` has the dimensions of a row of the input, the width first.
    """

    columns: int
    row: tuple[Dimension, ...]
    top_digit: int  # of the windows' width, in binary


@functools.cache
def _kernel(
    access: Access, integer: IndexType, threads: int, rows: int, length: int, has_core: bool
) -> CudaKernel:
    fold_segments, write = segment_folder(access, length, rows // length), access.write
    _empty, real = access.steps.empty, access.steps.needs.counting.type
    part_type, integer_type = access.buffers.part_type, access.buffers.integer_type
    _parts, _integers = access.buffers.lengths(rows)
    widen = _widener(access, threads, rows)

    @cuda.jit(launch_bounds=threads)
    def fold_strip(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        layout: Layout,
        strips: Strips,
        counts: tuple[Counts, Axis, Axis],
        numbers: Numbers,
    ) -> None:
        """`layout` numbers the blocks. `counts` ends with the height and the width."""
        block, (height, width) = integer(cuda.blockIdx.x), layout.pooled
        top = integer(index_along(block, height.digit) * rows)
        column = integer(index_along(block, width.digit) * strips.columns + cuda.threadIdx.x)
        plane = find_plane(origin(block, layout), block, layout.planes, False)
        plane = find_plane(plane, column, strips.row, True)

        windows = cuda.local.array(_parts, part_type), cuda.local.array(_integers, integer_type)
        line = Line((input, second), plane, height, integer(top - height.axis.before))
        kernel = height.axis.kernel if has_core else length
        fold_segments(windows, line, kernel, Core(_empty, 0), numbers)
        widen(windows, width.axis.kernel, width.target_step, strips.top_digit)

        if cuda.threadIdx.x < strips.columns and column < width.axis.windows * width.target_step:
            x = index_along(column, strips.row[0].digit)
            taps_across = real(counts[0].factor) * real(strided_taps(x, counts[2]))
            first_result = integer(target_offset(block, layout.planes) + column)
            for row in range(rows):
                y = integer(top + row)
                if y < integer(height.axis.windows):
                    result = integer(first_result + y * height.target_step)
                    count = taps_across * real(strided_taps(y, counts[1]))
                    write((output, indices), result, windows, row, count, numbers)

    return fold_strip


def _widener(access: Access, threads: int, rows: int) -> Callable[..., None]:
    merge, get, put = access.steps.merge_any_order, access.buffers.get, access.buffers.put
    part_type, integer_type = access.buffers.part_type, access.buffers.integer_type
    own_parts, own_integers = access.buffers.lengths(rows)
    parts, integers = access.buffers.lengths(rows * threads)

    @cuda.jit(device=True)
    def widen(windows: Buffer, kernel: int, channels: int, top_digit: int) -> None:
        """Make each of a thread's `windows`, which are one column wide, `kernel` wide."""
        one_wide = (
            cuda.local.array(own_parts, part_type),
            cuda.local.array(own_integers, integer_type),
        )
        shared_parts = cuda.shared.array(parts, part_type)
        shared = shared_parts, cuda.shared.array(integers, integer_type)
        for row in range(rows):
            put(one_wide, row, get(windows, row))

        thread, width, digit = uint32(cuda.threadIdx.x), 1, top_digit
        while width < kernel:
            doubles = (width + 1) * digit > kernel  # one more column would overshoot
            for row in range(rows):
                put(shared, row * threads + thread, get(windows, row))
            cuda.syncthreads()
            right = uint32(min(thread + (width if doubles else 1) * channels, threads - 1))
            for row in range(rows):
                left = get(windows, row) if doubles else get(one_wide, row)
                put(windows, row, merge(left, get(shared, row * threads + right)))
            cuda.syncthreads()
            width, digit = (2 * width, digit // 2) if doubles else (width + 1, digit)

    return widen


def applies(problem: KernelProblem) -> bool:
    dimensions = list_dimensions(problem)
    pooled = [dimensions[number] for number in pooled_among(dimensions)]
    moves = all((d.axis.kind, d.axis.stride, d.axis.dilation) == (STRIDED, 1, 1) for d in pooled)
    # Columns are merged before rows, which would show in the ties of floats that have no position.
    ties_show = problem.reduction.ordered and problem.source in FLOATS and not problem.with_indices
    if len(pooled) != 2 or not moves or ties_show:
        return False
    height, width, channels = pooled[0].axis, pooled[1].axis, pooled[1].target_step
    fits = (width.kernel - 1) * channels <= BLOCK // 2 and height.kernel <= TALLEST
    fills = extent(width) * channels >= WARP // 2 and height.windows >= ROWS // 2
    least_taps = LEAST_TAPS_WITH_INDICES if problem.with_indices else LEAST_TAPS
    return fits and fills and height.kernel * width.kernel >= least_taps


def plan(problem: KernelProblem) -> Kernel | None:
    dimensions = list_dimensions(problem)
    down, across = pooled = pooled_among(dimensions)
    height, width = dimensions[down].axis, dimensions[across].axis
    stage = Stage(problem, needs_of(problem, height.kernel))
    if not (rows := min(ROWS, ROW_BYTES // stage.buffers.state_bytes)):
        return None
    length = min(height.kernel, rows)
    rows -= rows % length

    channels = dimensions[across].target_step
    wanted = extent(width) * channels
    threads = min(max(power_of_two_below(2 * wanted - 1), WARP), BLOCK)
    columns = threads - (width.kernel - 1) * channels
    if wanted > threads:
        columns -= columns % 8  # so that strips start on whole sectors of memory
    row = [dimensions[across]._replace(axis=each_position(width, True)), *dimensions[across + 1 :]]
    strips = Strips(columns, lay_out(row, []).planes, power_of_two_below(width.kernel))

    blocks = [dimension.axis.windows for dimension in dimensions[: across + 1]]
    blocks[down] = blocks_for(height.windows, rows)
    blocks[across] = blocks_for(width.windows * channels, columns)
    layout = lay_out(dimensions[: across + 1], pooled, blocks, problem.position_origin)
    counts, counted_axes = set_aside(plan_counts(problem), pooled)
    integer, has_core = index_type_for(dimensions), length < height.kernel
    kernel = _kernel(stage.access(), integer, threads, rows, length, has_core)
    scalars = layout, strips, (counts, *counted_axes), problem.numbers
    return stage.wire(launch_blocks(kernel, layout.threads, threads, *scalars))
