"""Any fold on a GPU, for an array in any axis order, or with too few sheets for `sheets`.

A thread takes several results `TOGETHER`, a block apart, and reads a tap of each before it merges
any, so that as many loads are in flight. Where windows are wide, a *team* of threads shares each.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...intervals import Triple
from ...launch import blocks_for
from ..rows import Kernel
from .axes import Axes, Axis, common_count, is_even, most_taps, seven_axes, taps, window
from .digits import Digit, list_digits, split
from .grid import BLOCK, FULL_GPU, TABLE, pinned, wire
from .steps import Steps, steps_for, storing, team_merger

TOGETHER = 4
TEAM_WIDTH = 16  # columns in a window, from which a team shares it


@register_jitable
def _extent(index: Any, axis: Axis, pitch: int, table: Any, offset: Any) -> tuple[Any, Any]:
    """Give where a window starts in memory, and how far it reaches."""
    start, stop = window(np.int64(index), axis, table)
    return offset(start * pitch), offset((stop - start) * pitch)


@functools.cache
def _kernel(steps: Steps, even: bool, together: int, team: int, offset: Any) -> Any:
    _none, working, tally, _own = steps.none, steps.working, steps.tally, together * steps.parts
    lift, merge, get, put, result = steps.lift, steps.merge, steps.get, steps.put, steps.result
    merge_team = team_merger(steps)

    @cuda.jit(launch_bounds=BLOCK)
    def fold_together(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        digits: tuple[Digit, ...],
        axes: Axes,
        pitches: Triple,
        reach: Triple,
        gaps: Triple,
        points: int,
        count: float,
        unit: float,
        numbers: Numbers,
    ) -> None:
        """`gaps` says how far apart a window's taps are in memory, along each pooled axis.

        `even` windows all have one `reach`, and `digits` then leaves out axes of one result.
        If `count` is 0, each window counts its own taps, in so many of `unit`.
        """
        lane, teams = cuda.threadIdx.x % team, cuda.blockDim.x // team
        first = cuda.blockIdx.x * together * teams + cuda.threadIdx.x // team
        starts, spans = cuda.local.array(together, offset), cuda.local.array((together, 3), offset)
        states = cuda.local.array(_own, working), cuda.local.array(together, tally)
        counts = cuda.local.array(together, np.float64)
        deep = high = wide = offset(0)
        for member in range(together):
            rest, start, area = offset(min(first + member * teams, points - 1)), offset(0), 1.0
            for axis in range(len(digits)):
                index, rest = split(rest, digits[axis], offset)
                if even or axis % 2 == 0:
                    start = offset(start + index * digits[axis].leap)
                else:
                    pooled = axis // 2
                    at, span = _extent(index, axes[pooled], pitches[pooled], table, offset)
                    start, spans[member, pooled] = offset(start + at), span
                    area *= 1 if count else taps(np.int64(index), axes[pooled], table)
            starts[member], counts[member] = start, count if even or count else area / unit
            put(states, member, _none)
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
                column = offset(min(lane * gaps[2], wide))
                while column < wide:
                    for member in range(together):
                        inside = even or (
                            (slab < spans[member, 0])
                            & (row < spans[member, 1])
                            & (column < spans[member, 2])
                        )
                        tap = offset(slab + row + column if inside else 0)
                        element = input[pinned(offset(starts[member] + tap))]
                        lifted = lift(element, tap, inside, numbers)
                        put(states, member, merge(get(states, member), lifted))
                    column = offset(min(column + team * gaps[2], wide))
                row = offset(row + gaps[1])
            slab = offset(slab + gaps[0])

        for member in range(together):
            state, point = get(states, member), first + member * teams
            if team > 1:
                state = merge_team(state, team)
            if lane == 0 and point < points:
                output[pinned(offset(point))] = result(state, counts[member], numbers)

    return fold_together


def _team_size(problem: KernelProblem, width: Axis, points: int) -> int:
    """Share a window where its neighbours are far away in memory, or too few to fill the GPU."""
    columns, apart = most_taps(width), width.size // width.windows
    scattered = width.dilation == 1 and apart >= TEAM_WIDTH * problem.inner
    wanted = max(32 if scattered else 1, 4 * FULL_GPU * TOGETHER // points)
    return 2 ** int(math.log2(min(wanted, columns // 2, BLOCK))) if columns >= TEAM_WIDTH else 1


def plan(problem: KernelProblem) -> Kernel:
    reduction, axes = problem.reduction, seven_axes(problem)
    digits, pitches, offset = list_digits(axes)
    count = (reduction.divisor or common_count(axes)) / reduction.unit
    points = math.prod(axis.windows for axis in axes)
    even = count != 0 and all(map(is_even, axes))
    if even:
        digits = [digit for digit in digits if digit.leap] or digits[:1]
    pooled = list(zip(axes[1::2], pitches[1::2], strict=True))
    reach = tuple(((most_taps(axis) - 1) * axis.dilation + 1) * pitch for axis, pitch in pooled)
    gaps = tuple(min(axis.dilation, axis.size) * pitch for axis, pitch in pooled)

    team = _team_size(problem, axes[5], points)
    # A lone thread comes back to a cache line for each tap, and so must not hold many lines.
    apart = axes[5].size // axes[5].windows * problem.source.itemsize
    together = 1 if team == 1 and apart > 16 and problem.inner < 8 else TOGETHER
    steps = steps_for(problem, math.prod(map(most_taps, axes)) // team, in_order=team == 1)
    kernel = _kernel(steps, even, together, team, offset)
    teams = min(BLOCK // team, blocks_for(points, together))
    geometry = tuple(digits), tuple(axes[1::2]), tuple(pitches[1::2]), reach, gaps, points
    grid, block = (blocks_for(points, teams * together), 1, 1), (teams * team, 1, 1)
    launch = Prepared(
        kernel, grid, block, (*geometry, count, reduction.unit, problem.numbers), True
    )
    return storing(wire(launch, problem.windows, 0, TABLE, 1), problem, steps.made)
