"""Fractional windows: fold at every column, and then pick out the windows that are wanted.

    row           a   b   c   d   e   f   g        2 taps
    everywhere    ab  bc  cd  de  ef  fg           plain vector loads
    picked        ab      cd  de      fg           one gather for each result

Each plane has windows of its own, at uneven steps. Folding where no window starts wastes a little
arithmetic, but costs less than gathering every tap would. For wide windows it would waste a lot, so
only their rows are merged everywhere, and their columns as they are picked.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.np.unsafe.ndarray import to_fixed_tuple

from ...._engine.arrays.dtypes import INT64
from ...._engine.arrays.views import Shape
from ...._engine.axes import FRACTIONAL, FRACTIONAL_ERROR, Axis
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import fractional_start
from ...steps import Steps, needs_of, steps_for
from ..intrinsics import simd_range, unrolled_range, vector_range
from ..threads import SCRATCH, Call, Operand, PerTask, in_parallel, launcher
from .buffers import (
    Kind,
    Pass,
    Reader,
    Results,
    States,
    Writer,
    pass_kernel,
    prefetch_ahead,
    result_writer,
    state_access,
    state_reader,
    value_reader,
    vector_width,
)
from .program import call_buffer, call_operand, states_buffer
from .tiles import Varying

MOST_TAPS = 9  # in one turn
WIDE = 5  # columns in a window
MOST_UNROLLED = 32
TILE = 2**13  # results
MOST_COLUMNS = 2**10


class Level(NamedTuple):
    """One axis, of whose windows a task takes `used`, from `first` on."""

    size: int
    windows: int
    kernel: int
    sample: int  # which of a plane's samples places them
    first: Varying
    used: Varying


@functools.cache
def _kernel(
    steps: Steps, read: Reader, write: Writer, taps: int, turns: bool, columns: int
) -> Pass:
    """`taps` are merged everywhere in each turn, and `columns` as each window is picked."""
    merge = steps.merge if turns else steps.merge_nonempty
    (get, put), reread = state_access(steps), state_reader(steps)
    column_range = unrolled_range if columns <= MOST_UNROLLED else range
    pick_range = simd_range if columns > 1 else range  # for one load, a gather may not pay
    merge_columns = steps.merge_any_order
    _empty, line_range = steps.empty, vector_range(vector_width(steps), masked=True)

    @pass_kernel
    def fold_then_pick(
        input: np.ndarray,
        samples: np.ndarray,
        results: Results,
        line: States,
        lefts: np.ndarray,
        offsets: np.ndarray,
        planes: tuple[int, int],
        depth: Level,
        height: Level,
        width: Level,
        prefetched: int,
        numbers: Numbers,
    ) -> None:
        """`offsets` has a row of taps for each turn. `line` and `lefts` are scratch."""
        for plane in range(planes[0], planes[1]):
            sample = samples[plane, width.sample]
            for i in range(uint64(width.used)):
                index = width.first + int64(i)
                lefts[i] = fractional_start(index, sample, width.size, width.windows, width.kernel)
            left, right = lefts[0], lefts[width.used - 1] + columns - 1

            for slab in range(depth.first, depth.first + depth.used):
                sample = samples[plane, depth.sample]
                z = fractional_start(slab, sample, depth.size, depth.windows, depth.kernel)
                for row in range(height.first, height.first + height.used):
                    sample = samples[plane, height.sample]
                    y = fractional_start(row, sample, height.size, height.windows, height.kernel)
                    corner = (z * height.size + y) * width.size + left
                    at = plane * depth.size * height.size * width.size + corner
                    prefetch_ahead(input, at + offsets[-1, -1], prefetched)

                    for turn in range(len(offsets) if turns else 1):
                        shifts = to_fixed_tuple(offsets[turn], taps)
                        for i in line_range(right - left + 1):
                            state = reread(line, i, 0, turn > 0, numbers) if turns else _empty
                            for tap in unrolled_range(taps):
                                position = corner + shifts[tap] + int64(i)
                                new = read(
                                    input, uint64(at + shifts[tap]) + i, position, True, numbers
                                )
                                state = merge(state, new) if turns or tap > 0 else new
                            put(line, i, state)

                    to = ((plane * depth.windows + slab) * height.windows + row) * width.windows
                    for i in pick_range(uint64(width.used)):
                        first = uint64(lefts[i] - left)
                        state = get(line, first)
                        for column in column_range(columns - 1):
                            state = merge_columns(state, get(line, first + uint64(column + 1)))
                        write(results, uint64(to + width.first) + i, state, 1, numbers)

    return fold_then_pick


def applies(problem: KernelProblem) -> bool:
    return any(axis.kind == FRACTIONAL for axis in problem.windows.axes)


def plan(problem: KernelProblem) -> Kernel | None:
    """Each channel has windows of its own, so channels-last data is first copied to planes."""
    if problem.interleaved:
        return None
    windows, rank = problem.windows, problem.windows.rank
    firsts, counts = _cut((problem.planes, *windows.out_shape))
    planes = firsts[0], firsts[0] + counts[0]
    samples = (0, 1, 2) if rank == 3 else (0, rank - 1, 0)  # as (W,), (W, H) or (T, H, W)
    sizes = windows.shape, windows.out_shape, windows.kernel
    levels = map(Level, *sizes, samples, firsts[1:], counts[1:])

    width, columns = windows.axes[-1], int(counts[-1].max())
    wide = width.kernel >= WIDE
    everywhere = *windows.kernel[:-1], 1 if wide else width.kernel
    offsets = np.argwhere(np.ones(everywhere, bool)) @ problem.position_steps
    taps = len(offsets) if len(offsets) <= MOST_TAPS else MOST_TAPS - 1
    # The last turn is filled up with the last tap, which a maximum may meet any number of times.
    offsets = np.pad(offsets, (0, -len(offsets) % taps), "edge").reshape(-1, taps)

    steps = steps_for(problem.reducer, needs_of(problem, 1, in_order=not wide))
    longest_step = width.size // max(width.windows - 1, 1) + 1
    rounding = 2 * math.ceil(width.size * FRACTIONAL_ERROR)
    line = states_buffer(
        steps, min((columns + 2) * longest_step + rounding + width.kernel, width.size)
    )
    lefts = Operand(SCRATCH, INT64, (columns,), offset=line.place(SCRATCH, 0))
    arrays = (
        call_buffer(problem, Kind.VALUES).argument(),
        call_operand(problem, "samples", 0)._replace(shape=(problem.planes, rank)),
        call_buffer(problem, Kind.RESULTS).argument(),
        line.argument(),
        lefts,
        offsets,
    )
    read = value_reader(steps, problem.source)
    write = result_writer(steps, problem.target, problem.with_indices, False)
    kernel = _kernel(
        steps, read, write, taps, turns=len(offsets) > 1, columns=width.kernel if wide else 1
    )
    call = Call(kernel, (*arrays, planes, *levels, _prefetched(*windows.axes[1:]), problem.numbers))
    grid, scratch = tuple(first.size for first in firsts), lefts.offset + INT64.itemsize * columns
    return launcher([call], grid, in_parallel(problem), scratch)


def _prefetched(height: Axis, width: Axis) -> int:
    """Count the elements from one row of windows to the next, unless most of them are not read."""
    rows = math.ceil(height.size / height.windows)
    is_dense = rows <= 2 * height.kernel and width.size <= 2 * width.kernel * width.windows
    return rows * width.size if is_dense and width.size <= MOST_COLUMNS else 0


def _cut(shape: Shape) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Cut the results into tiles. Along each axis, give their first results and their counts."""
    firsts: list[np.ndarray] = []
    counts, room = [], TILE
    for faster_axes, size in enumerate(reversed(shape)):
        extent = max(room, 1) if faster_axes else MOST_COLUMNS
        first = np.arange(0, size, extent).reshape(-1, *[1] * faster_axes).view(PerTask)
        firsts.append(first)
        counts.append(np.minimum(extent, size - first))
        room //= size
    return firsts[::-1], counts[::-1]
