"""The second of `stages` on the CPU: merging the states of each plane's runs."""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.problem import KernelProblem
from ..rows import Kernel
from .simd import vector_of
from .simd_memory import held
from .simd_states import load_state, state_of
from .steps import Steps, finishing
from .threads import runner
from .tiles import record_of


@functools.cache
def _kernel(steps: Steps) -> Any:
    _start, counting, merge, write = steps.start, steps.counting, steps.merge_any_order, steps.write

    @njit
    def merge_runs(
        task: int,
        states: np.ndarray,
        output: np.ndarray,
        second: np.ndarray,
        record: np.ndarray,
        runs: int,
        inner: int,
        count: float,
    ) -> None:
        """There is little to do, so one task does it, a lane at a time."""
        numbers, none = held(record), state_of(_start, _start, 1)
        for plane in range(len(output)):
            (sheet, channel), state = divmod(plane, inner), none
            for run in range(sheet * runs, sheet * runs + runs):
                state = merge(state, load_state(states, run * inner + channel, none))
            write(output, second, plane, plane + 1, state, vector_of(counting(count), 1), numbers)

    return merge_runs


def plan(first: KernelProblem) -> tuple[Kernel, int]:
    whole: Any = first.part_of
    steps, reduction = finishing(first), whole.reduction
    count = (reduction.divisor or math.prod(whole.windows.shape)) / reduction.unit
    takes = "input", "output", "indices" if whole.with_indices else "vacant"
    constants = record_of(whole), first.windows.pooled[0], whole.inner, count
    return runner(whole, _kernel(steps), 1, *constants, takes=takes), steps.size
