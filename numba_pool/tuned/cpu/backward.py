"""The backward pass of an average on the CPU, which is an average too, the other way round.

An element's gradient is the sum of those of the windows that *cover* it, each divided by its
window's count. So nothing is scattered and nothing zeroed first, and the forward kernels do the
work. At stride 1 the covers are themselves evenly spaced windows, and can slide.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from ..._engine.arrays.dtypes import adding_type
from ..._engine.arrays.views import View, packed
from ..._engine.elementwise import like
from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Reduction
from ..._engine.windows import Strided, Windows
from ...reducers import MEAN
from ..axes import WHOLE, bounds_table, common_count, describe, most_covers, seven_axes
from ..rows import Kernel, Planner
from .simd import short_loop, vector_of
from .simd_memory import load, load_edge, on_stack, prefetch, read, store
from .threads import runner
from .tiles import (
    AHEAD,
    INNER,
    SHEETS,
    WIDTH,
    Covers,
    lay_out,
    list_counts,
    list_rows,
    locate,
    task_size,
    tile_shape,
)

ROW = 2**14  # elements


@njit
def fill_whole_planes(
    task: int, source: np.ndarray, target: np.ndarray, size: int, each: int, divisor: float
) -> None:
    """Give every element of a plane that is one window the same share of its gradient."""
    first, stop = task * each, min(task * each + each, len(target))
    for plane in range(first // size, (stop - 1) // size + 1):
        gradient = vector_of(read(source, plane), 16)
        share, end = gradient / divisor, min(plane * size + size, stop)
        for at in range(max(plane * size, first), end, 16):
            short_loop()
            prefetch(target, at + AHEAD)
            store(target, at, stop, share)  # it may hang over, onto a plane still to come


@functools.cache
def _dividing_kernel(real: Any) -> Any:
    @njit
    def divide_by_counts(
        task: int, source: np.ndarray, target: np.ndarray, table: np.ndarray, layout: np.ndarray
    ) -> None:
        """Work out, once for each window, what it hands to each of its elements."""
        tile = locate(task, on_stack(layout))
        sheets, width, inner = tile[SHEETS], tile[WIDTH], tile[INNER].size
        rows, counts = list_rows(tile, table), list_counts(width, table, inner, real)
        wanted, lanes = width.extent * inner, vector_of(real(0), 16)
        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                first = (sheet * sheets.out_pitch + row.target) * inner
                for start in range(0, wanted, 16):
                    short_loop()
                    at = min(start, max(wanted - 16, 0))
                    count = load(counts, at, lanes) * like(row.area, lanes)
                    share = load_edge(source, first + at, lanes, True) / count
                    store(target, first + at, first + wanted, share)

    return divide_by_counts


def _covers(windows: Any) -> Windows:
    shapes = windows.rank, windows.out_shape, windows.shape
    if isinstance(windows, Strided) and windows.stride == (1, 1, 1):
        spacing = zip(windows.kernel, windows.dilation, windows.before, strict=True)
        before: Any = tuple((kernel - 1) * gap - padding for kernel, gap, padding in spacing)
        return Strided(*shapes, windows.kernel, windows.stride, before, before, windows.dilation)
    axes = describe(windows, flatten=False)
    most: Any = tuple(map(most_covers, axes))
    return Covers(*shapes, most, axes, bounds_table(windows))


def fills_planes(problem: KernelProblem) -> bool:
    whole = all(axis.kind == WHOLE for axis in describe(problem.windows))
    return whole and not problem.interleaved and math.prod(problem.windows.shape) > 1


def plan_whole_planes(problem: KernelProblem) -> Kernel:
    size = math.prod(problem.windows.shape)
    reduction, each = problem.reduction, task_size(problem.planes * size)
    divisor = (reduction.divisor or size) / reduction.unit
    return runner(
        problem, fill_whole_planes, -(-problem.planes * size // each), size, each, divisor
    )


def plan(part: Planner, problem: KernelProblem) -> Kernel | None:
    axes, reduction = seven_axes(problem), problem.reduction
    count = (reduction.divisor or common_count(axes)) / reduction.unit
    dtype: Any = problem.source if count else adding_type([problem.source])
    sums = replace(
        problem,
        family=Family.FORWARD,
        arrays={"input": dtype, "output": problem.target},
        windows=_covers(problem.windows),
        reduction=Reduction(MEAN, divisor=count or 1.0),
    )
    if (add_up := part(sums)) is None or count:
        return add_up

    tasks, layout = lay_out(problem, axes, tile_shape(problem, axes, ROW))
    constants = bounds_table(problem.windows), layout
    divide = runner(problem, _dividing_kernel(dtype.type), tasks, *constants)
    room = packed((problem.planes * math.prod(problem.windows.out_shape),), dtype)

    def run(grad_output: View, grad_input: View) -> None:
        shares = grad_output.place.scratch(room)
        divide(grad_output, shares)
        add_up(shares, grad_input)

    return run
