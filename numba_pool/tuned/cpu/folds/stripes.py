"""Fold a wide window along a row, by cutting it into stripes that are merged like rows.

    window     a b c d | e f g h | i j        stripes of 4
    merged     aei bfj cg dh                  one vector operation for each stripe
    halved     aeicg bfjdh
    halved     aeicgbfjdh

One running state would make each merge wait for the last. Here many are under way at once, and a
sum is more accurate for it. The taps are merged out of order, so the fold must be commutative.
"""

import functools

import numpy as np
from numba import int64, uint64

from ...._engine.reduction import Numbers
from ...steps import Steps
from ..intrinsics import simd_range
from .along import Level
from .buffers import Pass, Reader, States, pass_kernel, state_access
from .program import Block, Program, changed
from .tiles import LANES

STRIPE = 128  # elements


@functools.cache
def _kernel(steps: Steps, read: Reader) -> Pass:
    _empty, merge, (get, put) = steps.empty, steps.merge_any_order, state_access(steps)

    @pass_kernel
    def stripes(
        source: object,
        target: States,
        source_start: int,
        target_start: int,
        first_position: int,
        slabs: Level,
        rows: Level,
        columns: Level,
        windows: np.ndarray,
        first_window: int,
        spare_start: int,
        numbers: Numbers,
    ) -> None:
        spare = uint64(spare_start)
        for line in range(slabs.used * rows.used):
            slab, row = divmod(line, rows.used)
            at = source_start + slab * slabs.pitch + row * rows.pitch
            to = target_start + slab * slabs.out_pitch + row * rows.out_pitch
            position = first_position + slab * slabs.position_step + row * rows.position_step
            for column in range(columns.used):
                window = windows[uint64(first_window + column)]
                start, stop = window.start, window.start + window.taps
                for i in simd_range(STRIPE):
                    put(target, spare + i, _empty)
                for left in range(start, stop, STRIPE):
                    for i in simd_range(min(STRIPE, stop - left)):
                        own = position + (left + int64(i)) * columns.position_step
                        new = read(source, uint64(at + left) + i, own, True, numbers)
                        put(target, spare + i, merge(get(target, spare + i), new))
                half = uint64(STRIPE // 2)
                while half:
                    for i in simd_range(half):
                        both = merge(get(target, spare + i), get(target, spare + half + i))
                        put(target, spare + i, both)
                    half //= uint64(2)
                put(target, uint64(to + column), get(target, spare))

    return stripes


def stripes(program: Program, source: Block) -> Block:
    """Fold the last level. It must have one lane, and no dilation."""
    last = LANES - 1
    table = program.cuts[last].table(by_area=False)
    shape = changed(source.shape, last, table.extent)
    target = program.allocate(shape, changed(source.extents, last, table.used), [source])
    spare = program.allocate((1, 1, 1, STRIPE), (1, 1, 1, STRIPE), [source, target])
    steps = [cut.dimension.position_step for cut in program.cuts]
    levels = map(Level, target.extents[:LANES], source.pitches, target.pitches, steps)
    starts, windows = (source.start, target.start, source.position), (table.windows, table.first)
    kernel = _kernel(program.steps, program.reader(source))
    arrays = source.buffer, target.buffer
    program.add(kernel, *arrays, *starts, *levels, *windows, spare.start, program.numbers)
    return target
