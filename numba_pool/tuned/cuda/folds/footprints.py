"""Any fold of moving windows that have a footprint, weighted or not: neighbours share their loads.

A thread takes a few neighbouring windows along one axis. Along that axis, a footprint is made of
*runs* of taps. Under a run, each window sees the same elements as the one before it, moved on by
one. So the thread keeps the latest few in registers, and loads just one more for each tap::

    elements    a b c d e f
    tap 0       a b c d         one for each of four windows
    tap 1         b c d e
    tap 2           c d e f

This is register tiling, as in a fast convolution. Each tap still takes a merge for each window.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ...runs import list_runs
from ...steps import needs_of
from ..dimensions import POOLED, index_type_for, list_dimensions, tap_mask
from ..indexing import IndexType, index_along
from ..launching import launch_threads, power_of_two_below
from ..layout import Layout, lay_out, target_offset
from ..taps import find_plane, move_nearby
from .access import Access, Line, Stage, line_reader

MOST_WINDOWS = 16  # for a thread, unless their states would take more than WINDOW_BYTES
WINDOW_BYTES = 160


class Footprint(NamedTuple):
    runs: int
    taps: int


@functools.cache
def _kernel(access: Access, integer: IndexType, together: int, has_weights: bool) -> CudaKernel:
    read_tap, write = line_reader(access, access.has_border), access.write
    merge, weigh = access.steps.merge_any_order, access.steps.weigh
    get, put = access.buffers.get, access.buffers.put
    new_states = access.buffers.in_registers(together)
    move = access.move if access.has_border else move_nearby  # which also knows of padding

    @cuda.jit
    def fold_footprint(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        runs: np.ndarray,
        weights: np.ndarray,
        layout: Layout,
        footprint: Footprint,
        numbers: Numbers,
    ) -> None:
        """`runs` is what `list_runs` gives. They lie along the last of the layout's pooled axes."""
        thread, (slow, fast, along) = integer(cuda.grid(1)), layout.pooled
        if thread >= layout.threads:
            return
        plane = find_plane(thread, layout, False)
        front = integer(index_along(thread, slow.digit) - slow.axis.before)
        left = integer(index_along(thread, fast.digit) - fast.axis.before)
        first = integer(index_along(thread, along.digit) * together)

        windows, latest, run, done = new_states(), new_states(), 0, 0
        while run < 4 * footprint.runs:
            tap = move(plane, slow, integer(front + runs[run]))
            tap = move(tap, fast, integer(left + runs[run + 1]))
            start = integer(first - along.axis.before + runs[run + 2])
            line = Line((input, second), tap, along, start)
            for slot in range(1, together):
                put(latest, slot, read_tap(line, slot - 1, numbers))
            number, length = integer(0), integer(runs[run + 3])
            while number < length:
                for slot in range(together - 1):
                    put(latest, slot, get(latest, slot + 1))
                put(latest, together - 1, read_tap(line, number + together - 1, numbers))
                for slot in range(together):
                    state = get(latest, slot)
                    if has_weights:
                        state = weigh(state, weights[done + number])
                    put(windows, slot, merge(get(windows, slot), state))
                number = integer(number + 1)
            run, done = run + 4, done + length

        line_start = target_offset(thread, layout.planes) + target_offset(thread, (slow, fast))
        for slot in range(together):
            if first + slot < along.axis.windows:
                result = integer(line_start + (first + slot) * along.target_step)
                write((output, indices), result, windows, slot, footprint.taps, numbers)

    return fold_footprint


def plan(problem: KernelProblem) -> Kernel:
    """Runs lie along the slowest axis that has any, so that threads can lie along the fastest."""
    picked, dimensions = tap_mask(problem), list_dimensions(problem)
    along = next((axis for axis in range(3) if picked.shape[axis] > 1), 2)
    order = [*(axis for axis in range(3) if axis != along), along]
    picked, pooled = picked.transpose(order), [POOLED[axis] for axis in order]
    runs, taps = list_runs(picked), picked[picked != 0]
    weights = np.empty(0) if taps.dtype == bool else taps

    stage = Stage(problem, needs_of(problem, taps.size))
    together = min(MOST_WINDOWS, power_of_two_below(WINDOW_BYTES // stage.buffers.state_bytes))
    threads = {pooled[-1]: blocks_for(dimensions[pooled[-1]].axis.windows, together)}
    layout = lay_out(dimensions, pooled, threads, problem.position_origin)
    integer = index_type_for(dimensions)
    kernel = _kernel(stage.access(), integer, together, weights.size > 0)
    scalars = layout, Footprint(len(runs), taps.size), problem.numbers
    launch = launch_threads(kernel, layout.threads, *scalars)
    return stage.wire(launch, runs.astype(integer), weights)
