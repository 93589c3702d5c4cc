"""Fold each wide window along a row by itself, with many partial states under way at once.

With one running state, each merge would wait for the last. So the window is cut into stripes, which
are merged element by element, and the stripe that is left is halved until one state remains::

    window     a b c d | e f g h | i j        stripes of 4
    merged     aei bfj cg dh
    halved     aeicg bfjdh
    halved     aeicgbfjdh

LLVM does all that by itself for a plain loop that adds, and keeps the stripe in registers. For any
other fold it is spelled out here. Taps are merged out of order, so the fold must be commutative.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.extending import register_jitable

from ...._engine.reduction import Numbers
from ...steps import State, Steps
from ..intrinsics import masked_simd_range, simd_range
from .along import Level, levels_of
from .buffers import Pass, Reader, States, pass_kernel, state_access
from .program import Block, Program
from .tiles import WIDTH

SHORT_STRIPE, LONG_STRIPE = 16, 128  # elements
SHORT_WINDOW = 256  # taps, below which the last few matter


class Window(NamedTuple):
    at: int
    taps: int
    position: int
    position_step: int


def _adding(steps: Steps, read: Reader) -> Callable[..., State]:
    empty, merge = steps.empty, steps.merge

    @register_jitable(fastmath={"reassoc"})  # which lets LLVM add in any order
    def add_up(
        source: object, window: Window, states: States, spare: int, numbers: Numbers
    ) -> State:
        state, at = empty, uint64(window.at)
        if window.taps < SHORT_WINDOW:
            for tap in masked_simd_range(window.taps):
                state = merge(state, read(source, at + tap, 0, True, numbers))
        else:
            for tap in range(uint64(window.taps)):
                state = merge(state, read(source, at + tap, 0, True, numbers))
        return state

    return add_up


def _in_stripes(steps: Steps, read: Reader) -> Callable[..., State]:
    empty, merge, (get, put) = steps.empty, steps.merge_any_order, state_access(steps)

    @register_jitable
    def fold_stripes(
        source: object, window: Window, states: States, spare: int, numbers: Numbers
    ) -> State:
        """The stripe so far is kept in `states`, from `spare` on."""
        stripe, striped = uint64(spare), window.taps - window.taps % SHORT_STRIPE
        length = SHORT_STRIPE if window.taps < SHORT_WINDOW else LONG_STRIPE
        for i in simd_range(length):
            put(states, stripe + i, empty)
        for left in range(0, striped, length):
            for i in simd_range(min(length, striped - left)):
                position = window.position + (left + int64(i)) * window.position_step
                new = read(source, uint64(window.at + left) + i, position, True, numbers)
                put(states, stripe + i, merge(get(states, stripe + i), new))
        while length > SHORT_STRIPE:
            length //= 2
            for i in simd_range(length):
                other = get(states, stripe + uint64(length) + i)
                put(states, stripe + i, merge(get(states, stripe + i), other))

        state = empty
        for tap in range(striped, window.taps):
            position = window.position + tap * window.position_step
            state = merge(state, read(source, uint64(window.at + tap), position, True, numbers))
        for i in range(uint64(SHORT_STRIPE)):
            state = merge(state, get(states, stripe + i))
        return state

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
                    listed = windows[uint64(first_window + column)]
                    window = Window(
                        at + listed.start, listed.taps, position + listed.start * step, step
                    )
                    state = fold_window(source, window, target, spare, numbers)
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
