"""Any fold of small and middling windows that move over an image, in one pass on a GPU.

`sliding` stores every state between its two axes. Here a block keeps a *strip*, a few rows high,
to itself. A thread first slides down its own column, as in `sliding`. The block then widens those
windows in shared memory, following the binary digits of their width::

    1  ->  2  ->  3  ->  6  ->  12  ->  13
      x2     +1     x2     x2      +1

Neighbouring threads have neighbouring columns throughout, so all loads and stores coalesce.
"""

import functools
import math
from typing import Any

import numpy as np

from ..._engine.arrays.dtypes import FLOATS
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...launch import blocks_for
from ..rows import Kernel
from .axes import STRIDED, Axis, seven_axes, span
from .grid import BLOCK, divide, offset_type, pinned
from .sliding import Line, counted_taps, is_pooled, reader, scanner
from .steps import Steps, steps_for, storing

ROWS = 16  # in a strip, unless their states would pass...
ROW_BYTES = 128  # ...this much for each thread
TALLEST = 64  # window, beyond which `sliding` has less to do
LEAST_TAPS = 9
WARP = 32


@functools.cache
def _kernel(steps: Steps, threads: int, rows: int, length: int, exact: bool, offset: Any) -> Any:
    """A thread slides down in segments of `length`. If that is `exact`, they have no core."""
    _none, working, tally = steps.none, steps.working, steps.tally
    merge, get, put, result = steps.merge, steps.get, steps.put, steps.result
    scan = scanner(steps, reader(steps, True, offset), length)
    _own, _shared = rows * steps.parts, rows * threads * steps.parts
    _tallies = steps.tallies(rows * threads)

    @cuda.jit(launch_bounds=threads)
    def fold_strip(
        input: np.ndarray,
        output: np.ndarray,
        height: Axis,
        width: Axis,
        inner: int,
        strips: tuple[int, int],
        columns: int,
        top_digit: int,
        divisor: float,
        unit: float,
        numbers: Numbers,
    ) -> None:
        """A strip has results in so many `columns`. Each channel of a point is a column."""
        thread = np.int64(np.uint32(cuda.threadIdx.x))
        rest, across = divide(cuda.blockIdx.x, strips[1], np.uint32)
        sheet, down = divide(rest, strips[0], np.uint32)
        top, column, pitch = down * rows, across * columns + thread, width.size * inner
        left = column - width.before * inner
        inside = 0 <= left < pitch
        start = sheet * height.size * pitch + (left if inside else 0)
        line = Line((input, input), start, pitch, height.size if inside else 0)

        segment = cuda.local.array(_own, working), cuda.local.array(rows, tally)
        narrow = cuda.local.array(_own, working), cuda.local.array(rows, tally)
        wide = cuda.local.array(_own, working), cuda.local.array(rows, tally)
        kernel = length if exact else height.kernel
        for first in range(0, rows, length):
            scan(segment, line, top + first - height.before, kernel, (_none, 0), numbers)
            for row in range(length):
                put(narrow, first + row, get(segment, row))
                put(wide, first + row, get(segment, row))

        shared = cuda.shared.array(_shared, working)
        strip = shared, cuda.shared.array(_tallies, tally)
        reach, digit = 1, top_digit  # the width of `wide`, and what it may yet be multiplied by
        while reach < width.kernel:
            doubles = reach * digit + digit > width.kernel
            for row in range(rows):
                put(strip, row * threads + thread, get(wide, row))
            cuda.syncthreads()
            away: Any = min(thread + (reach if doubles else 1) * inner, threads - 1)
            mate = np.int64(np.uint32(away))
            for row in range(rows):
                own = get(wide, row) if doubles else get(narrow, row)
                put(wide, row, merge(own, get(strip, row * threads + mate)))
            cuda.syncthreads()
            reach, digit = (2 * reach, digit // 2) if doubles else (reach + 1, digit)

        out_pitch = width.windows * inner
        if thread < columns and column < out_pitch:
            area = counted_taps(divide(column, inner, offset)[0], width) / unit
            for row in range(rows):
                if top + row < height.windows:
                    at = pinned(offset((sheet * height.windows + top + row) * out_pitch + column))
                    count = divisor or area * counted_taps(top + row, height)
                    output[at] = result(get(wide, row), count, numbers)

    return fold_strip


def _image(problem: KernelProblem) -> tuple[int, Axis, Axis] | None:
    """Give the sheets, height and width of an array that has windows on two adjacent axes only."""
    sheets, depth, slow, height, fast, width, _ = seven_axes(problem)
    moves = all((a.kind, a.stride, a.dilation) == (STRIDED, 1, 1) for a in (height, width))
    if moves and fast.size == 1 and not is_pooled(depth):
        return sheets.size * depth.size * slow.size, height, width
    return None


def applies(problem: KernelProblem) -> bool:
    """Columns are merged before rows, which would show in the ties of floats."""
    ties_show = problem.reduction.ordered and problem.source in FLOATS
    if ties_show or problem.with_indices or (image := _image(problem)) is None:
        return False
    _, height, width = image
    fits = (width.kernel - 1) * problem.inner <= BLOCK // 2 and 1 < height.kernel <= TALLEST
    fills = span(width) * problem.inner >= WARP // 2 and height.windows >= ROWS // 2
    return fits and fills and height.kernel * width.kernel >= LEAST_TAPS


def plan(problem: KernelProblem) -> Kernel | None:
    sheets, height, width = _image(problem)  # type: ignore[misc]
    inner, reduction = problem.inner, problem.reduction
    steps = steps_for(problem, height.kernel)
    if not (rows := min(ROWS, ROW_BYTES // steps.size)):
        return None
    length = min(height.kernel, rows)
    rows -= rows % length

    wanted = span(width) * inner
    threads = min(max(2 ** math.ceil(math.log2(wanted)), WARP), BLOCK)
    columns = threads - (width.kernel - 1) * inner
    if wanted > threads > WARP:
        columns -= columns % 8  # so that strips start on whole sectors of memory
    strips = blocks_for(height.windows, rows), blocks_for(width.windows * inner, columns)
    largest = max(height.size, span(height)) + ROWS, max(width.size, span(width)) * inner + BLOCK
    offset = offset_type(sheets * math.prod(largest))

    kernel = _kernel(steps, threads, rows, length, length == height.kernel, offset)
    scalars = height, width, inner, strips, columns, 1 << width.kernel.bit_length() - 1
    counting = reduction.divisor / reduction.unit, reduction.unit, problem.numbers
    grid, block = (sheets * math.prod(strips), 1, 1), (threads, 1, 1)
    return storing(Prepared(kernel, grid, block, (*scalars, *counting), True), problem, steps.made)
