"""The maximum, minimum, sum and mean of `reduce_windows` on a GPU, with or without missing values.

A thread takes several results `TOGETHER`, a block apart, and reads a tap of each before it merges
any, so that as many loads are in flight. Where windows are wide, a *team* of threads shares
each, as in `reduce`.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._backend.cuda import cuda
from ..._backend.device import Prepared
from ..._backend.dtypes import decoder
from ..._core.operator import Problem
from ..._reduce.rounding import converter, stored
from ...intervals import Triple
from ...launch import blocks_for
from ..axes import Axes, Axis, window
from ..folds import ADD, MAX, Fold, describe_fold, is_even, most_taps, seven_axes
from ..rows import Kernel
from .digits import Digit, list_digits, split
from .grid import BLOCK, FULL_GPU, TABLE, pinned, wire

TOGETHER = 4
TEAM_WIDTH = 16  # columns in a window, from which a team shares it


@register_jitable
def _taps(index: Any, axis: Axis, pitch: int, table: Any, offset: Any) -> tuple[Any, Any]:
    """Give where a window starts in memory, and how far it reaches."""
    start, stop = window(np.int64(index), axis, table)
    return offset(start * pitch), offset((stop - start) * pitch)


@register_jitable
def _merged(merge: int, total: Any, value: Any) -> Any:
    if merge == ADD:
        return type(total)(total + value)
    wins = value > total if merge == MAX else value < total
    return value if wins | (value != value) else total


@functools.cache
def _kernel(
    fold: Fold,
    skips: bool,
    even: bool,
    together: int,
    team: int,
    offset: Any,
    decode: Any,
    convert: Any,
    kept: Any,
) -> Any:
    (merge, number, real, result, divides), neutral = fold, fold.neutral

    @cuda.jit(launch_bounds=BLOCK)
    def fold_together(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        digits: tuple[Digit, ...],
        axes: Axes,
        pitches: Triple,
        reach: Triple,
        steps: Triple,
        points: int,
        missing: Any,
        fill: Any,
    ) -> None:
        """`steps` says how far apart a window's taps are in memory, along each pooled axis.

        `even` windows all have one `reach`, and `digits` then leaves out axes of one result.
        """
        lane, teams = cuda.threadIdx.x % team, cuda.blockDim.x // team
        first = cuda.blockIdx.x * together * teams + cuda.threadIdx.x // team
        skips_nan, skips_nodata, nodata = missing[0] != 0, missing[1] != 0, number(missing[2])
        starts = cuda.local.array(together, offset)
        spans = cuda.local.array((together, 3), offset)
        totals = cuda.local.array(together, real)
        counts = cuda.local.array(together, offset)
        deep = high = wide = offset(0)
        for member in range(together):
            rest, start = offset(min(first + member * teams, points - 1)), offset(0)
            for axis in range(len(digits)):
                index, rest = split(rest, digits[axis], offset)
                if even or axis % 2 == 0:
                    start = offset(start + index * digits[axis].leap)
                else:
                    pooled = axis // 2
                    at, span = _taps(index, axes[pooled], pitches[pooled], table, offset)
                    start, spans[member, pooled] = offset(start + at), span
            starts[member], totals[member], counts[member] = start, neutral, 0
            if not even:
                deep, high = max(deep, spans[member, 0]), max(high, spans[member, 1])
                wide = max(wide, spans[member, 2])
        if even:
            deep, high, wide = offset(reach[0]), offset(reach[1]), offset(reach[2])

        # With `while`, the compiler does not spend registers on unrolling.
        slab = offset(0)
        while slab < deep:
            row = offset(0)
            while row < high:
                column = offset(min(lane * steps[2], wide))
                while column < wide:
                    for member in range(together):
                        counted = even or (
                            (slab < spans[member, 0])
                            & (row < spans[member, 1])
                            & (column < spans[member, 2])
                        )
                        at = offset(starts[member] + (slab + row + column if counted else 0))
                        value = number(decode(input[pinned(at)]))
                        if skips:
                            absent = skips_nan & (value != value) | skips_nodata & (value == nodata)
                            counted = counted & (not absent)
                        term = real(value) if counted else neutral
                        totals[member] = _merged(merge, totals[member], term)
                        counts[member] += offset(counted)
                    column = offset(min(column + team * steps[2], wide))
                row = offset(row + steps[1])
            slab = offset(slab + steps[0])

        for member in range(together):
            total, count = totals[member], counts[member]
            if team > 1:
                all_totals = cuda.shared.array(BLOCK, real)
                all_counts = cuda.shared.array(BLOCK, offset)
                mine, half = cuda.threadIdx.x, team // 2
                while half:
                    all_totals[mine], all_counts[mine] = total, count
                    cuda.syncthreads()
                    total = _merged(merge, total, all_totals[mine ^ half])
                    count, half = offset(count + all_counts[mine ^ half]), half // 2
                    cuda.syncthreads()
            if lane == 0 and first + member * teams < points:
                outcome = result(total) / result(max(count, 1)) if divides else result(total)
                written = convert(outcome, kept(fill)) if count else kept(fill)
                output[pinned(offset(first + member * teams))] = written

    return fold_together


def _team_size(problem: Problem, width: Axis, points: int) -> int:
    """Share a window where its neighbours are far away in memory, or too few to fill the GPU."""
    columns, apart = most_taps(width), width.size // width.windows
    scattered = width.dilation == 1 and apart >= TEAM_WIDTH * problem.inner
    wanted = max(32 if scattered else 1, 4 * FULL_GPU * TOGETHER // points)
    return 2 ** int(math.log2(min(wanted, columns // 2, BLOCK))) if columns >= TEAM_WIDTH else 1


def plan(problem: Problem) -> Kernel:
    reduction, axes = problem.options[0], seven_axes(problem)
    digits, pitches, offset = list_digits(axes)
    points, even = math.prod(axis.windows for axis in axes), all(map(is_even, axes))
    if even:
        digits = [digit for digit in digits if digit.leap] or digits[:1]
    pooled = list(zip(axes[1::2], pitches[1::2], strict=True))
    reach = tuple(((most_taps(axis) - 1) * axis.dilation + 1) * pitch for axis, pitch in pooled)
    gaps = tuple(min(axis.dilation, axis.size) * pitch for axis, pitch in pooled)

    team = _team_size(problem, axes[5], points)
    # A lone thread comes back to a cache line for each tap, and so must not hold many lines.
    apart = axes[5].size // axes[5].windows * problem.dtypes[0].itemsize
    together = 1 if team == 1 and apart > 16 and problem.inner < 8 else TOGETHER
    fold = describe_fold(problem, math.prod(map(most_taps, axes)) // team)
    source, target = problem.dtypes
    coding: Any = decoder(source), converter(target), stored(target).type
    kernel = _kernel(fold, reduction.skips, even, together, team, offset, *coding)
    teams = min(BLOCK // team, blocks_for(points, together))
    geometry = tuple(digits), tuple(axes[1::2]), tuple(pitches[1::2]), reach, gaps, points
    grid, block = (blocks_for(points, teams * together), 1, 1), (teams * team, 1, 1)
    launch = Prepared(kernel, grid, block, (*geometry, reduction.missing, reduction.fill), True)
    run = wire(launch, problem.windows, 0, TABLE, 1)
    return lambda input, mask, output, vacant: run(input, output)
