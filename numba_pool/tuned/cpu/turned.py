"""Small planes on the CPU, whose rows are too short to fill a vector.

A task *turns* them: it transposes as many planes as a vector has lanes into scratch, folds them as
`channels` would, and transposes the results back::

    planes   a0 a1 a2 a3       scratch   a0 b0 c0
             b0 b1 b2 b3                 a1 b1 c1
             c0 c1 c2 c3                 a2 b2 c2
                                         a3 b3 c3

If the planes do not fill the last vector, it steps back and does some of them again.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.arrays.dtypes import FLOATS
from ..._engine.problem import KernelProblem
from ..axes import FRACTIONAL, STRIDED, unpooled
from ..rows import Kernel
from .channels import depth_of, pace_of, sheet_folder
from .simd import inlined, short_loop
from .simd_memory import SQUARE, held, on_stack, transpose_square, typed_like
from .steps import Steps, steps_for
from .threads import in_parallel
from .tiles import (
    INNER,
    SHEETS,
    WIDTH,
    aligned,
    axes_of,
    list_columns,
    list_counts,
    list_rows,
    locate,
    overlap,
    room_for_lines,
    task_size,
    tiled,
)

LEAST_PLANES = 32
SMALL_PLANE = 2**15  # bytes, up to which turned planes stay in cache
SHORT_ROW = 32  # columns for each window over an element, below which turning always pays
WIDE = 8  # columns in an uneven window, from which a long row is better left as it lies


@inlined
def _turn(target: np.ndarray, to: int, source: np.ndarray, at: int, rows: int, width: int) -> None:
    """Transpose a matrix, in squares if it is large enough."""
    side = SQUARE if min(rows, width) >= SQUARE else 1
    for across in range(0, min(rows, width), side):
        for along in range(0, max(rows, width), side):
            short_loop()
            top, left = (across, along) if rows < width else (along, across)
            row, column = min(top, rows - side), min(left, width - side)
            corners = to + column * rows + row, at + row * width + column
            if side == 1:
                transpose_square(target, corners[0], source, corners[1], (rows, width), 1)
            else:
                transpose_square(target, corners[0], source, corners[1], (rows, width), SQUARE)


@functools.cache
def _kernel(steps: Steps) -> Any:
    _lanes, counting, placed = steps.lanes(4), steps.counting, steps.placed
    fold_sheet = sheet_folder(steps, _lanes, False)

    @njit
    def fold_turned_planes(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        pace: int,
    ) -> None:
        """A sheet of the layout is a group of planes, which are its channels."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        groups, width = tile[SHEETS], tile[WIDTH]
        points, results = groups.pitch, groups.out_pitch
        columns, counts = list_columns(width, table, 1), list_counts(width, table, 1, counting)
        lists = list_rows(tile, table), room_for_lines(tile), columns, counts
        values = typed_like(aligned(points * _lanes, input.itemsize), input)
        folded = typed_like(aligned(results * _lanes, output.itemsize), output)
        winners = typed_like(aligned(results * _lanes * placed, indices.itemsize), indices)
        for group in range(groups.first, groups.first + groups.extent):
            plane = min(group * _lanes, len(input) // points - _lanes)
            later = input, output, (plane + _lanes) * points, plane * results, pace
            _turn(values, 0, input, plane * points, _lanes, points)
            fold_sheet((values, mask, folded, winners), (0, 0), tile, lists, numbers, later)
            _turn(output, plane * results, folded, 0, results, _lanes)
            if placed:
                _turn(indices, plane * results, winners, 0, results, _lanes)

    return fold_turned_planes


def applies(problem: KernelProblem) -> bool:
    """On long rows, the kernels that follow a row are as fast, unless they have to gather."""
    axes, windows = axes_of(problem), problem.windows
    width, planar = axes[WIDTH], problem.planes == problem.sheets >= LEAST_PLANES
    plain = problem.source in FLOATS and not problem.masked and width.kind != FRACTIONAL
    small = max(map(math.prod, (windows.shape, windows.out_shape))) * problem.source.itemsize
    gathers = width.kind != STRIDED and (width.kernel < WIDE or problem.reduction.ordered)
    pays = gathers or width.size < SHORT_ROW * overlap(axes)
    return planar and plain and small <= SMALL_PLANE and pays and not problem.part_of


def plan(problem: KernelProblem) -> Kernel:
    axes = axes_of(problem)
    steps: Any = steps_for(problem, depth_of(axes))
    lanes = steps.lanes(4)
    axes[SHEETS], axes[INNER] = unpooled(-(-problem.sheets // lanes)), unpooled(lanes)
    extents = [axis.windows for axis in axes]
    if in_parallel(problem):
        work = math.prod(max(axis.size, axis.windows) for axis in axes)
        extents[SHEETS] = -(-extents[SHEETS] * task_size(work) // work)
    return tiled(problem, _kernel(steps), axes, extents, pace_of(problem, lanes))
