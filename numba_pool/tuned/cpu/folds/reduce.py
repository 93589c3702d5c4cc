"""Fold each wide window along a row by itself, with many partial states under way at once.

With one running state, each merge would wait for the last. So the window is cut into stripes, which
are merged element by element, and the stripe that is left is halved until one state remains::

    window     a b c d | e f g h | i j        stripes of 4
    merged     aei bfj cg dh
    halved     aeicg bfjdh
    halved     aeicgbfjdh

LLVM does all that by itself for a plain loop that adds, and keeps the stripe in registers. For any
other fold it is spelled out here. The taps are merged out of order, so the fold must be commutative.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba import int64, uint64
from numba.extending import register_jitable

from ...._engine.reduction import Numbers
from ...steps import State, Steps
from ..intrinsics import VECTOR_BYTES, simd_range, vector_range
from .along import Level, levels_of
from .buffers import Pass, Reader, States, pass_kernel, state_access
from .program import Block, Program
from .tiles import WIDTH

SUM_STRIPE = VECTOR_BYTES // 2  # elements
SHORT_STRIPE, LONG_STRIPE = 32, 128


def _adding(steps: Steps, read: Reader) -> Callable[..., State]:
    empty, merge, stripe_range = steps.empty, steps.merge, vector_range(SUM_STRIPE, masked=True)

    @register_jitable
    def add_up(
        source: object,
        at: int,
        position: int,
        step: int,
        taps: int,
        spare: tuple[States, int],
        numbers: Numbers,
    ) -> State:
        state = empty
        for tap in stripe_range(taps):
            state = merge(state, read(source, uint64(at) + tap, 0, True, numbers))
        return state

    return add_up


def _in_stripes(steps: Steps, read: Reader) -> Callable[..., State]:
    empty, merge, (get, put) = steps.empty, steps.merge_any_order, state_access(steps)

    @register_jitable
    def fold_stripes(
        source: object,
        at: int,
        position: int,
        step: int,
        taps: int,
        spare: tuple[States, int],
        numbers: Numbers,
    ) -> State:
        states, stripe = spare[0], uint64(spare[1])
        length = LONG_STRIPE if taps > 4 * LONG_STRIPE else SHORT_STRIPE
        for i in simd_range(length):
            put(states, stripe + i, empty)
        for left in range(0, taps, length):
            for i in simd_range(min(length, taps - left)):
                new = read(
                    source,
                    uint64(at + left) + i,
                    position + (left + int64(i)) * step,
                    True,
                    numbers,
                )
                put(states, stripe + i, merge(get(states, stripe + i), new))
        while length > 1:
            length //= 2
            for i in simd_range(length):
                other = get(states, stripe + uint64(length) + i)
                put(states, stripe + i, merge(get(states, stripe + i), other))
        return get(states, stripe)

    return fold_stripes


@functools.cache
def _kernel(steps: Steps, read: Reader, additive: bool) -> Pass:
    fold_window = _adding(steps, read) if additive else _in_stripes(steps, read)
    _, put = state_access(steps)

    @pass_kernel
    def reduce(
        source: object,
        target: States,
        starts: tuple[int, int, int, int],
        slabs: Level,
        rows: Level,
        columns: Level,
        windows: np.ndarray,
        first_window: int,
        numbers: Numbers,
    ) -> None:
        source_start, target_start, first_position, spare = starts
        step = columns.position_step
        for slab in range(slabs.used):
            for row in range(rows.used):
                at = source_start + slab * slabs.pitch + row * rows.pitch
                to = target_start + slab * slabs.out_pitch + row * rows.out_pitch
                position = first_position + slab * slabs.position_step + row * rows.position_step
                for column in range(columns.used):
                    window = windows[uint64(first_window + column)]
                    left, room = window.start, (target, spare)
                    state = fold_window(
                        source, at + left, position + left * step, step, window.taps, room, numbers
                    )
                    put(target, uint64(to + column), state)

    return reduce


def reduce(program: Program, source: Block) -> Block:
    """Fold the last level. It must have one lane, and no dilation."""
    table = program.cuts[WIDTH].table(by_area=False)
    target = program.allocate(source.resized(WIDTH, table.extent, table.used), beside=[source])
    spare = program.allocate_row(LONG_STRIPE, beside=[source, target])
    starts = source.start, target.start, source.position, spare.start
    levels, windows = levels_of(program, source, target), (table.windows, table.first)
    kernel = _kernel(program.steps, program.reader(source), program.problem.reducer.additive)
    program.add(kernel, source.buffer, target.buffer, starts, *levels, *windows, program.numbers)
    return target
