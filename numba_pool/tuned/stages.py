"""Folding a few large planes whole, in two stages, on either device.

A window is folded by one CPU thread or one GPU block at most, so three planes would leave nearly
the whole machine idle. Fold each plane in runs instead, keep the runs' states, and merge those.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._engine.arrays.dtypes import BITS
from .._engine.arrays.views import View, packed
from .._engine.placing import strided
from .._engine.problem import KernelProblem
from .rows import Kernel, Planner

RUN = 4096  # points
LEAST_RUNS = 8
MOST_PLANES = 1024  # on a GPU, beyond which there are blocks enough
MOST_SHEETS = 32  # on the CPU, beyond which there are tasks enough
LEAST_SHEET = 2**18  # elements, for the CPU to gain more than a second stage costs


def applies(problem: KernelProblem) -> bool:
    points = math.prod(problem.windows.shape)
    if problem.on_gpu:
        few = problem.planes <= MOST_PLANES
    else:
        few = problem.outer <= MOST_SHEETS and points * problem.inner >= LEAST_SHEET
    whole = all(axis.is_whole for axis in problem.windows.axes)
    return whole and few and problem.gaps == (1, 1) and points >= LEAST_RUNS * RUN


def plan(
    part: Planner, plan_merge: Callable[[KernelProblem], Any], problem: KernelProblem
) -> Kernel | None:
    """`plan_merge` gives the second stage, given the first, and the bytes in a state."""
    runs = strided((math.prod(problem.windows.shape),), RUN, ceil_mode=True)
    count = list(problem.arrays).index("output")
    arrays = dict(list(problem.arrays.items())[:count]) | {"output": BITS[1]}
    first = replace(problem, arrays=arrays, windows=runs, part_of=problem)
    if (fold_runs := part(first)) is None:
        return None
    merge_runs, size = plan_merge(first)
    room = packed((problem.planes * runs.pooled[0] * size,), BITS[1])

    def run(*views: View) -> None:
        states = views[0].place.scratch(room)
        fold_runs(*views[:count], states)
        merge_runs(states, *views[1:])

    return run
