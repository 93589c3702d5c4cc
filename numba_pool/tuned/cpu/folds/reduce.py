"""Fold each wide window along a row by itself, with many partial states under way at once.

With one running state, each merge would wait for the last. So the window is cut into stripes, which
are merged element by element, and the stripe that is left is halved until one state remains::

    window     a b c d | e f g h | i j        stripes of 4
    merged     aei bfj cg dh
    halved     aeibfj cgdh
    halved     aeibfjcgdh

LLVM does all that by itself for a plain loop that adds, and keeps the stripe in registers. For any
other fold it is spelled out here, unless the window is shorter than a stripe. Taps may be merged
out of order, so the fold must be commutative.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.extending import register_jitable

from ...._engine.reduction import Numbers
from ...steps import Steps
from ..intrinsics import simd_range
from .across import is_large_input
from .along import Level, levels_of
from .buffers import Pass, Reader, States, pass_kernel, prefetch_ahead, state_access
from .program import Bits, Block, Program
from .tiles import LANES, WIDTH

SHORT_WINDOW = 256  # taps, below which the processor does not prefetch by itself
SHORT_STRIPE, LONG_STRIPE = 64, 128


class Window(NamedTuple):
    """Where a window's taps are, and where its `stripe` of states goes."""

    at: int
    taps: int
    position: int
    position_step: int
    to: int
    stripe: int
    first_weight: float
    last_weight: float


def _in_one_loop(steps: Steps, read: Reader, additive: bool, by_area: bool) -> Callable[..., None]:
    empty, merge, (_, put) = steps.empty, steps.merge_any_order, state_access(steps)
    weigh = steps.weigh
    fastmath = {"reassoc"} if additive else False  # which lets LLVM add in any order

    @register_jitable(fastmath=fastmath)
    def fold_window(source: object, target: States, window: Window, numbers: Numbers) -> None:
        state, at, taps = empty, uint64(window.at), window.taps
        if by_area and taps > 0:  # the outermost taps have weights
            state = weigh(read(source, at, 0, True, numbers), window.first_weight)
            if taps > 1:
                last = read(source, at + uint64(taps - 1), 0, True, numbers)
                state = merge(state, weigh(last, window.last_weight))
            at, taps = at + uint64(1), max(taps - 2, 0)
        for tap in range(uint64(taps)):
            position = window.position + int64(tap) * window.position_step
            state = merge(state, read(source, at + tap, position, True, numbers))
        put(target, uint64(window.to), state)

    return fold_window


def _in_stripes(steps: Steps, read: Reader) -> Callable[..., None]:
    empty, merge, (get, put) = steps.empty, steps.merge_any_order, state_access(steps)

    @register_jitable
    def merge_stripes(source: object, target: States, window: Window, numbers: Numbers) -> None:
        to = uint64(window.to)
        for i in simd_range(window.stripe):
            put(target, to + i, empty)
        for left in range(0, window.taps, window.stripe):
            for i in simd_range(min(window.stripe, window.taps - left)):
                position = window.position + (left + int64(i)) * window.position_step
                new = read(source, uint64(window.at + left) + i, position, True, numbers)
                put(target, to + i, merge(get(target, to + i), new))

    return merge_stripes


@functools.cache
def _kernels(
    steps: Steps, read: Reader, striped: bool, additive: bool, by_area: bool
) -> tuple[Pass, Pass]:
    fold_window = (
        _in_stripes(steps, read) if striped else _in_one_loop(steps, read, additive, by_area)
    )
    merge, (get, put) = steps.merge_any_order, state_access(steps)

    @pass_kernel
    def reduce(
        source: object,
        target: States,
        upcoming: np.ndarray,
        starts: tuple[int, int, int],
        slabs: Level,
        rows: Level,
        columns: Level,
        windows: np.ndarray,
        first_window: int,
        prefetches: int,
        numbers: Numbers,
    ) -> None:
        source_start, target_start, first_position = starts
        step, stripe = columns.position_step, columns.out_pitch
        for slab in range(slabs.used):
            for row in range(rows.used):
                row_at = source_start + slab * slabs.pitch + row * rows.pitch
                to = target_start + slab * slabs.out_pitch + row * rows.out_pitch
                corner = first_position + slab * slabs.position_step + row * rows.position_step
                for column in range(columns.used):
                    listed = windows[uint64(first_window + column)]
                    at, position = row_at + listed.start, corner + listed.start * step
                    if prefetches:
                        prefetch_ahead(upcoming, at, listed.taps)
                    own, weights = to + column * stripe, (listed.first_weight, listed.last_weight)
                    window = Window(at, listed.taps, position, step, own, stripe, *weights)
                    fold_window(source, target, window, numbers)

    @pass_kernel
    def halve(states: States, at: int, to: int, length: int) -> None:
        """Merge neighbours in pairs, in the stripes of all of a tile's windows at once."""
        for i in simd_range(length):
            pair = uint64(at) + i + i
            put(states, uint64(to) + i, merge(get(states, pair), get(states, pair + uint64(1))))

    return reduce, halve


def reduce(program: Program, source: Block) -> Block:
    """Fold the last level. It must have one lane, and no dilation."""
    table = program.cuts[WIDTH].table(program.problem.reduction.by_area)
    additive = program.problem.reducer.additive
    striped = not additive and table.most_taps >= SHORT_STRIPE
    is_short = table.most_taps < SHORT_WINDOW
    stripe = 1 if not striped else SHORT_STRIPE if is_short else LONG_STRIPE
    folded = source.resized(WIDTH, table.extent, table.used).resized(LANES, stripe, stripe)
    target = program.allocate(folded, beside=[source])
    kernel, halve = _kernels(
        program.steps, program.reader(source), striped, additive, table.by_area
    )
    arrays = source.buffer, target.buffer, Bits(source.buffer, 0)
    starts, levels = (
        (source.start, target.start, source.position),
        levels_of(program, source, target),
    )
    windows = table.windows, table.first, int(is_short and is_large_input(source))
    program.add(kernel, *arrays, starts, *levels, *windows, program.numbers)
    while stripe > 1:
        stripe, source = stripe // 2, target
        target = program.allocate(source.resized(LANES, stripe, stripe), beside=[source])
        program.add(halve, target.buffer, source.start, target.start, target.reach)
    return target
