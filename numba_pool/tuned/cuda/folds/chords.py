"""Any fold in a large footprint such as a disk, at a cost that grows only with its diameter.

A *chord* is a run of taps down one column of the footprint. In a convex shape, each chord holds all
the shorter ones. So a thread can fold every length of chord down its own column of the image, by
adding taps to the shortest. After each length, the block shares what it has, and a window takes
that from the columns where its footprint has such a chord (Urbach and Wilkinson)::

    . # # # .
    # # # # #      fold a chord of 3, and take it from columns 0 and 4
    # # # # #      add two taps, and take that from columns 1, 2 and 3
    # # # # #
    . # # # .

The planner writes those steps down as a table, and the kernel of `strips` follows it.
"""

import functools

import numpy as np

from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ...runs import list_runs
from ...steps import needs_of
from ..dimensions import Dimension, tap_mask
from ..indexing import uint32
from ..launching import BLOCK, LARGEST_BLOCK, SHARED_BYTES, power_of_two_below
from . import strips
from .access import Access, Line, Stage, line_reader
from .states import Buffer

# The steps. Adding has the row of a tap as its argument, and taking has a column of the footprint.
RESTART, ADD, SHARE, TAKE = range(4)
ROWS = 8  # in a strip
TAPS_PER_STEP = 1.5  # that `footprints` folds in the time of one step


@functools.cache
def _chord_folder(access: Access, threads: int, rows: int) -> strips.WindowFolder:
    read_tap, merge = line_reader(access, access.has_border), access.steps.merge_any_order
    get, put, empty = access.buffers.get, access.buffers.put, access.steps.empty
    new_chords = access.buffers.in_registers(rows)
    shared_buffer = access.buffers.in_shared_memory(rows * threads)

    @cuda.jit(device=True)
    def fold_chords(
        windows: Buffer,
        line: Line,
        across: Dimension,
        table: np.ndarray,
        steps: int,
        numbers: Numbers,
    ) -> None:
        chords, shared, thread, number = new_chords(), shared_buffer(), uint32(cuda.threadIdx.x), 0
        while number < steps:
            step, argument = table[2 * number], table[2 * number + 1]
            if step == ADD:
                for row in range(rows):
                    state = read_tap(line, row + argument, numbers)
                    put(chords, row, merge(get(chords, row), state))
            elif step == TAKE:
                column = uint32(min(thread + argument * across.target_step, threads - 1))
                for row in range(rows):
                    put(windows, row, merge(get(windows, row), get(shared, row * threads + column)))
            elif step == SHARE:
                cuda.syncthreads()
                for row in range(rows):
                    put(shared, row * threads + thread, get(chords, row))
                cuda.syncthreads()
            else:
                for row in range(rows):
                    put(chords, row, empty)
            number += 1

    return fold_chords


def _list_steps(footprint: np.ndarray) -> list[tuple[int, int]]:
    steps: list[tuple[int, int]] = []
    folded: set[int] = set()
    for column, top, length in sorted(list_runs(footprint.T).tolist(), key=lambda run: run[::-1]):
        chord = set(range(top, top + length))
        if not chord >= folded:
            steps, folded = [*steps, (RESTART, 0)], set()
        if chord != folded:
            steps += [*((ADD, row) for row in sorted(chord - folded)), (SHARE, 0)]
        steps.append((TAKE, column))
        folded = chord
    return steps


def applies(problem: KernelProblem) -> bool:
    is_plain = problem.footprint is not None and problem.footprint.dtype == bool
    image = strips.find_image(problem) if is_plain else None
    return image is not None and strips.halo(image[1]) <= LARGEST_BLOCK * 3 // 4


def plan(problem: KernelProblem) -> Kernel | None:
    image = strips.find_image(problem)
    assert image is not None
    height, width = image
    footprint = tap_mask(problem).reshape(height.axis.kernel, width.axis.kernel)
    steps = _list_steps(footprint)
    stage = Stage(problem, needs_of(problem, len(steps) // 2))
    # At least half of a block's threads should have results.
    most = min(max(power_of_two_below(4 * strips.halo(width)), BLOCK), LARGEST_BLOCK)
    threads = strips.count_threads(width, most)
    rows = min(ROWS, SHARED_BYTES // (threads * stage.buffers.state_bytes))
    if not rows or len(steps) * TAPS_PER_STEP > footprint.sum():
        return None
    folder = _chord_folder(stage.access(), threads, rows)
    return strips.plan_strips(stage, threads, rows, folder, np.array(steps, np.int32), len(steps))
