"""The second of `stages` on a GPU: a block merges the states of one plane's runs."""

import functools
import math
from typing import Any

import numpy as np

from ..._engine.arrays.views import NOTHING, View
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ..rows import Kernel
from .grid import BLOCK
from .steps import Steps, steps_for, storing, team_merger


@functools.cache
def _kernel(steps: Steps, with_indices: bool) -> Any:
    get, merge, result = steps.get, steps.merge_any_order, steps.result
    merge_team = team_merger(steps)

    @cuda.jit
    def merge_runs(
        parts: np.ndarray,
        tallies: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        runs: int,
        inner: int,
        count: float,
        numbers: Numbers,
    ) -> None:
        """A block has no more threads than there are runs."""
        plane, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
        first = plane // inner * runs * inner + plane % inner
        state = get((parts, tallies), first + thread * inner)
        for run in range(thread + threads, runs, threads):
            state = merge(state, get((parts, tallies), first + run * inner))
        state = merge_team(state, threads)
        if thread == 0:
            output[plane] = result(state, count, numbers)
            if with_indices:
                indices[plane] = state[1]

    return merge_runs


def plan(first: KernelProblem) -> tuple[Kernel, int]:
    whole: Any = first.part_of
    steps, reduction, runs = steps_for(first, 0), whole.reduction, first.windows.pooled[0]
    count = (reduction.divisor or math.prod(whole.windows.shape)) / reduction.unit
    grid, block = (whole.planes, 1, 1), (min(1 << runs.bit_length() - 1, BLOCK), 1, 1)
    scalars = runs, whole.inner, count, whole.numbers
    launch = Prepared(_kernel(steps, whole.with_indices), grid, block, scalars, True)

    def run(states: View, output: View, indices: View = NOTHING) -> None:
        launch(*steps.shelf_in(states, whole.planes * runs), output, indices)

    return storing(run, whole, steps.made), steps.size
