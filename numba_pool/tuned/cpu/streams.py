"""Wide windows on the CPU, such as whole planes, whose channels lie side by side.

`channels` follows one vector through its window, so each load is a point's length from the last,
and a wide window leaves the cache before the next vector starts on it. Here all the vectors wait in
scratch, and each row of a window streams past them once, in the order of memory.
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._backend.dtypes import compare_type
from ..._core.operator import Family, Problem
from ..axes import FRACTIONAL, bounds_table, box_taps, shapes, window
from ..rows import Kernel
from .channels import axes_of, overlap_of
from .max import take
from .simd import load, lowest, prefetch_far, put, register_lanes, short_loop, store, zeros
from .terms import working_type
from .threads import in_parallel, runner
from .tiles import THREADS, aligned, inlined, plan_tiles, row_start, unpack

REGISTERS = 4
AT_ONCE = 8  # points that are merged in registers, before they join those in scratch
WIDE = 16  # points in a window's row, from which scratch pays
OVERLAP = 2  # windows over the average element, from which other kernels share more work
MOST_CHANNELS = 2**12  # in a task, whose scratch should stay in the fastest cache


@inlined
def _add(total: Any, value: Any) -> Any:
    return total + value


@inlined
def _keep_highest(best: Any, value: Any) -> Any:
    return take(value, 0, best, best, True)[0]


@functools.cache
def _kernel(real: Any, average: bool) -> Any:
    merge, neutral = (_add, zeros) if average else (_keep_highest, lowest)
    wide = np.float64 if average else real

    @njit
    def stream_wide_windows(
        task: int,
        source: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        parts: int,
        divisor: float,
    ) -> None:
        """Take one of `parts` of one window's channels. The last vector steps back to fit."""
        axes, tile = unpack(layout, task // parts)
        shape, inner, (slab, row, column) = shapes(axes)[0], tile.inner, tile.first
        depths, rows = range(*window(slab, axes[0], table)), range(*window(row, axes[1], table))
        left, right = window(column, axes[2], table)
        area = box_taps(tile.first, axes, table)
        first, stop = task % parts * inner // parts, (task % parts + 1) * inner // parts
        nothing = neutral(np.empty(0, real), REGISTERS)
        lanes, starts = len(nothing), range(0, stop - first, len(nothing))
        merged = aligned(len(starts) * lanes, wide)
        like = neutral(merged, REGISTERS)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            for start in starts:
                put(merged, start, like)
            for depth in depths:
                for line in rows:
                    base = ((sheet * shape[0] + depth) * shape[1] + line) * shape[2]
                    for point in range(base + left, base + right, AT_ONCE):
                        count = min(AT_ONCE, base + right - point)
                        for start in starts:
                            at, part = point * inner + min(first + start, stop - lanes), nothing
                            for _ in range(count):
                                short_loop()
                                part = merge(part, load(source, at, nothing))
                                prefetch_far(source, at + AT_ONCE * inner)
                                prefetch_far(source, at + AT_ONCE * inner + lanes // 2)
                                at += inner
                            put(merged, start, merge(load(merged, start, like), part))
            for start in starts:
                at = row_start(tile, sheet, 0, 0) + min(first + start, stop - lanes)
                result = load(merged, start, like)
                store(target, at, at + lanes, result / (divisor or area) if average else result)

    return stream_wide_windows


def _real(problem: Problem) -> Any:
    if problem.family is Family.AVERAGE:
        return working_type(problem.dtypes, AT_ONCE)
    return compare_type(problem.dtypes[0])


def _vectors(problem: Problem) -> int:
    return problem.inner // (REGISTERS * register_lanes(_real(problem)))


def applies(problem: Problem) -> bool:
    axes = axes_of(problem)
    plain = all(axis.dilation == 1 and axis.kind != FRACTIONAL for axis in axes)
    apart = overlap_of(problem) < OVERLAP
    wide = min(axes[2].kernel, axes[2].size) >= WIDE
    return plain and apart and wide and _vectors(problem) > 0 and not problem.with_indices


def plan(problem: Problem) -> Kernel:
    axes, average = axes_of(problem), problem.family is Family.AVERAGE
    tasks, layout = plan_tiles(problem, axes, shapes(axes)[1], (1, 1, 1))
    sharing = THREADS // tasks if in_parallel(problem) else 1
    parts = min(max(sharing, -(-problem.inner // MOST_CHANNELS)), _vectors(problem))
    constants = bounds_table(problem.windows), layout, parts, float(problem.averaging[1])
    run = runner(problem, _kernel(_real(problem), average), tasks * parts, *constants)
    return lambda source, target, *indices: run(source, target)
