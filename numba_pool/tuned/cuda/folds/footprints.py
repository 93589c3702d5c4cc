"""Any fold of windows that have a footprint: a thread runs through the list of its taps.

The list holds only the taps that count, with their weights if they have any. For a window inside
the array, each tap is a fixed offset from the corner, so a tap costs one addition and one load.
Neighbouring threads read neighbouring elements, and nearly all of those loads hit the cache.
"""

import functools

import numpy as np
from numba.extending import register_jitable

from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ...steps import needs_of
from ..indexing import IndexType
from ..launching import launch_threads
from ..layout import Layout, Tap, find_plane, index_type_for, list_dimensions, origin, shifted
from ..tap_lists import find_corner, find_tap, list_displacements, outline, thread_per_window
from .access import Access, Pair, Stage
from .states import Buffer

AT_ONCE = 8  # taps whose loads are in flight


@functools.cache
def _kernel(access: Access, integer: IndexType, has_weights: bool) -> CudaKernel:
    accumulate, write, put = access.accumulate, access.write, access.buffers.put
    part_type, integer_type = access.buffers.part_type, access.buffers.integer_type
    _empty, (_parts, _integers) = access.steps.empty, access.buffers.lengths(1)

    @register_jitable
    def add_tap(
        state: Buffer, source: Pair, tap: Tap, weights: np.ndarray, number: int, numbers: Numbers
    ) -> None:
        accumulate(state, 0, source, tap, weights[number] if has_weights else 1.0, numbers)

    @cuda.jit
    def fold_footprint(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        weights: np.ndarray,
        layout: Layout,
        taps: int,
        numbers: Numbers,
    ) -> None:
        """`table` has six numbers for each tap: its three offsets, and then its displacement."""
        source, thread = (input, second), integer(cuda.grid(1))
        if thread >= layout.threads:
            return
        state = cuda.local.array(_parts, part_type), cuda.local.array(_integers, integer_type)
        put(state, 0, _empty)
        plane = find_plane(origin(thread, layout), thread, layout.planes, False)
        corner, is_inside = find_corner(thread, layout)
        first, number = find_tap(plane, layout, corner, (0, 0, 0), False), 0

        if is_inside:
            while number + AT_ONCE <= taps:
                for _ in range(AT_ONCE):
                    add_tap(
                        state, source, _offset_by(first, table, number), weights, number, numbers
                    )
                    number += 1
            while number < taps:
                add_tap(state, source, _offset_by(first, table, number), weights, number, numbers)
                number += 1
        while number < taps:
            displacement = table[6 * number + 3], table[6 * number + 4], table[6 * number + 5]
            tap = find_tap(plane, layout, corner, displacement, True)
            add_tap(state, source, tap, weights, number, numbers)
            number += 1
        write((output, indices), thread, state, 0, taps, numbers)

    return fold_footprint


@register_jitable
def _offset_by(corner: Tap, table: np.ndarray, number: int) -> Tap:
    return shifted(corner, table[6 * number], table[6 * number + 1], table[6 * number + 2])


def plan(problem: KernelProblem) -> Kernel:
    displacements, layout = list_displacements(problem), thread_per_window(problem)
    steps = [(each.step, each.second.step, each.position_step) for each in layout.pooled]
    integer = index_type_for(list_dimensions(problem))
    table = np.hstack([displacements @ steps, displacements]).astype(integer)
    picked = outline(problem)
    weights = np.empty(0) if picked.dtype == bool else picked[picked != 0]

    stage = Stage(problem, needs_of(problem, len(table)))
    kernel = _kernel(stage.access(), integer, weights.size > 0)
    launch = launch_threads(kernel, layout.threads, layout, len(table), problem.numbers)
    return stage.wire(launch, table, weights)
