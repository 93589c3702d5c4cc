"""Any fold of small and middling windows that move over an image, in one launch.

`sliding` writes every state to global memory between its two axes. Here a block keeps a *strip* of
the image, a few rows high, to itself. Each thread first folds windows down its own column, in
`segments`. The block then widens those windows in shared memory, by following the binary digits
of their width. Each step either doubles the width, or adds one column::

    1  ->  2  ->  3  ->  6  ->  12  ->  13
      x2     +1     x2     x2      +1

Neighbouring threads have neighbouring columns throughout, so all loads and stores coalesce. The
same kernel serves `chords`, which has another way to fold the windows of a strip.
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
from ..counts import Counts, plan_counts, split_counts, strided_taps
from ..dimensions import (
    Dimension,
    index_type_for,
    list_dimensions,
    pooled_among,
)
from ..indexing import IndexType, index_along, uint32
from ..launching import BLOCK, SECTOR, SHARED_BYTES, WARP, launch_blocks, power_of_two_below
from ..layout import Layout, lay_out, target_offset
from ..taps import find_plane, move_to_plane
from .access import Access, Line, Stage
from .segments import Core, segment_folder
from .states import Buffer

ROWS = 16  # in a strip, unless their states would not fit in SHARED_BYTES
TALLEST = 64  # window, beyond which `sliding` has less to do
LEAST_TAPS_WITH_INDICES = 25

# ``fold_windows(windows, line, width, table, number, numbers)`` fills a thread's buffer with the
# windows whose corners are the first few taps of its `line`. The whole block calls it together.
WindowFolder = Callable[..., None]


class Strips(NamedTuple):
    """Each channel of each position is a column. A strip has results in so many `columns`.

    `row` has the dimensions of a row of the input, the width first.
    """

    columns: int
    row: tuple[Dimension, ...]
    number: int  # for the `WindowFolder`


@functools.cache
def _kernel(
    access: Access, integer: IndexType, threads: int, rows: int, fold_windows: WindowFolder
) -> CudaKernel:
    write, real = access.write, access.steps.needs.counting.type
    new_windows = access.buffers.in_registers(rows)

    @cuda.jit(launch_bounds=threads)
    def fold_strip(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: Layout,
        strips: Strips,
        counts: tuple[Counts, Axis, Axis],
        numbers: Numbers,
    ) -> None:
        """`layout` numbers the blocks, and not the threads."""
        block, (height, width) = integer(cuda.blockIdx.x), layout.pooled
        top = integer(index_along(block, height.digit) * rows)
        column = integer(index_along(block, width.digit) * strips.columns + cuda.threadIdx.x)
        plane = find_plane(block, layout, False)
        plane = move_to_plane(plane, column, strips.row, True)

        line = Line((input, second), plane, height, integer(top - height.axis.before))
        windows = new_windows()
        fold_windows(windows, line, width, table, strips.number, numbers)

        if cuda.threadIdx.x < strips.columns and column < width.axis.windows * width.target_step:
            other_axes, counted_height, counted_width = counts
            x = index_along(column, strips.row[0].digit)
            taps_across = real(other_axes.factor) * real(strided_taps(x, counted_width))
            first_result = integer(target_offset(block, layout.planes) + column)
            for row in range(rows):
                y = integer(top + row)
                if y < integer(height.axis.windows):
                    result = integer(first_result + y * height.target_step)
                    count = taps_across * real(strided_taps(y, counted_height))
                    write((output, indices), result, windows, row, count, numbers)

    return fold_strip


@functools.cache
def _box_folder(
    access: Access, threads: int, rows: int, length: int, has_core: bool
) -> WindowFolder:
    merge, get, put = access.steps.merge_any_order, access.buffers.get, access.buffers.put
    fold_segments, empty = segment_folder(access, length, rows // length), access.steps.empty
    new_windows = access.buffers.in_registers(rows)
    shared_buffer = access.buffers.in_shared_memory(rows * threads)

    @cuda.jit(device=True)
    def fold_boxes(
        windows: Buffer,
        line: Line,
        across: Dimension,
        table: np.ndarray,
        top_digit: int,
        numbers: Numbers,
    ) -> None:
        one_wide, shared = new_windows(), shared_buffer()
        height = line.dimension.axis.kernel if has_core else length
        fold_segments(one_wide, line, height, Core(empty, 0), numbers)
        for row in range(rows):
            put(windows, row, get(one_wide, row))

        thread, width, digit = uint32(cuda.threadIdx.x), 1, top_digit
        while width < across.axis.kernel:
            doubles = (width + 1) * digit > across.axis.kernel  # one more column would overshoot
            for row in range(rows):
                put(shared, row * threads + thread, get(windows, row))
            cuda.syncthreads()
            distance = (width if doubles else 1) * across.target_step
            right = uint32(min(thread + distance, threads - 1))
            for row in range(rows):
                left = get(windows, row) if doubles else get(one_wide, row)
                put(windows, row, merge(left, get(shared, row * threads + right)))
            cuda.syncthreads()
            width, digit = (2 * width, digit // 2) if doubles else (width + 1, digit)

    return fold_boxes


def find_image(problem: KernelProblem) -> tuple[Dimension, Dimension] | None:
    """Give the height and the width, if windows move along two axes that are not too short."""
    dimensions = list_dimensions(problem)
    pooled = [dimensions[number] for number in pooled_among(dimensions)]
    moves = all((d.axis.kind, d.axis.stride, d.axis.dilation) == (STRIDED, 1, 1) for d in pooled)
    if len(pooled) != 2 or not moves:
        return None
    height, width = pooled
    fills = width.axis.extent * width.target_step >= WARP // 2 and height.axis.windows >= ROWS // 2
    return (height, width) if fills else None


def halo(width: Dimension) -> int:
    """Count the columns that a strip reads beyond those of its results."""
    return (width.axis.kernel - 1) * width.target_step


def count_threads(width: Dimension, most: int) -> int:
    """Give a power of two that covers a row, if `most` threads can."""
    return min(max(power_of_two_below(2 * width.axis.extent * width.target_step - 1), WARP), most)


def applies(problem: KernelProblem) -> bool:
    # Columns are merged before rows, which would show in the ties of floats that have no position.
    ties_show = problem.reduction.ordered and problem.source in FLOATS and not problem.with_indices
    is_small = problem.with_indices and problem.windows.most_taps < LEAST_TAPS_WITH_INDICES
    if ties_show or is_small or (image := find_image(problem)) is None:
        return False
    return image[0].axis.kernel <= TALLEST and halo(image[1]) <= BLOCK // 2


def plan(problem: KernelProblem) -> Kernel | None:
    image = find_image(problem)
    assert image is not None
    height, threads = image[0].axis.kernel, count_threads(image[1], BLOCK)
    stage = Stage(problem, needs_of(problem, height))
    if not (rows := min(ROWS, SHARED_BYTES // (BLOCK * stage.buffers.state_bytes))):
        return None
    length = min(height, rows)
    rows -= rows % length
    folder = _box_folder(stage.access(), threads, rows, length, length < height)
    top_digit = power_of_two_below(image[1].axis.kernel)
    return plan_strips(stage, threads, rows, folder, np.empty(0), top_digit)


def plan_strips(
    stage: Stage, threads: int, rows: int, folder: WindowFolder, table: np.ndarray, number: int
) -> Kernel:
    problem, dimensions = stage.problem, list_dimensions(stage.problem)
    down, across = pooled = pooled_among(dimensions)
    width = dimensions[across]
    columns, results = threads - halo(width), width.axis.windows * width.target_step
    if results > columns:
        columns -= columns % SECTOR  # so that strips start on whole sectors of memory
    row = [width._replace(axis=width.axis.each_position()), *dimensions[across + 1 :]]
    strips = Strips(columns, lay_out(row, []).planes, number)

    tall = dimensions[down].axis.windows
    blocks = {down: blocks_for(tall, rows), across: blocks_for(results, columns)}
    layout = lay_out(dimensions[: across + 1], pooled, blocks, problem.position_origin)
    counts, counted_axes = split_counts(plan_counts(problem), pooled)
    kernel = _kernel(stage.access(), index_type_for(dimensions), threads, rows, folder)
    scalars = layout, strips, (counts, *counted_axes), problem.numbers
    return stage.wire(launch_blocks(kernel, layout.threads, threads, *scalars), table)
