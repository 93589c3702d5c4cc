"""Any fold of windows that have a footprint, on a GPU: a thread runs through the list of taps.

Neighbouring threads read neighbouring elements, and only those at a border check where a tap is.
"""

import functools
from typing import Any

import numpy as np

from ..._engine.arrays.transfer import upload
from ..._engine.arrays.views import View
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...launch import blocks_for
from ..rows import Kernel
from .grid import BLOCK, pinned
from .steps import Steps, steps_for, storing
from .taps import Frame, find_corner, find_window, is_on_array, list_taps

AT_ONCE = 8  # taps whose loads are in flight


@functools.cache
def _kernel(steps: Steps, offset: Any) -> Any:
    _none, lift, merge, result = steps.none, steps.lift, steps.merge, steps.result

    @cuda.jit
    def fold_footprint(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        count: int,
        frame: Frame,
        numbers: Numbers,
    ) -> None:
        """`table` has each tap's `distance`, and after those each tap's three numbers."""
        point, state, tap = cuda.grid(1), _none, 0
        if point >= frame.points:
            return
        start, whole = find_window(point, frame, offset)
        while whole and tap + AT_ONCE <= count:
            for each in range(AT_ONCE):
                element = input[pinned(offset(start + table[tap + each]))]
                state = merge(state, lift(element, 0, True, numbers))
            tap += AT_ONCE
        corner = (0, 0, 0) if whole else find_corner(point, frame, offset)
        while tap < count:
            at = count + 3 * tap
            if whole or is_on_array((table[at], table[at + 1], table[at + 2]), corner, frame):
                state = merge(state, lift(input[start + table[tap]], 0, True, numbers))
            tap += 1
        output[point] = result(state, count, numbers)

    return fold_footprint


def plan(problem: KernelProblem) -> Kernel:
    taps, frame, offset = list_taps(problem)
    steps, scalars = steps_for(problem, len(taps)), (len(taps), frame, problem.numbers)
    grid, block = (blocks_for(frame.points, BLOCK), 1, 1), (min(frame.points, BLOCK), 1, 1)
    launch = Prepared(_kernel(steps, offset), grid, block, scalars, True)
    table = np.concatenate([taps @ frame.pitches, taps.ravel()])

    def run(input: View, output: View) -> None:
        launch(input, upload(input.place, table), output)

    return storing(run, problem, steps.made)
