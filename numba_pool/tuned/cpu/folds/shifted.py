"""Merge a tile with itself at a few offsets: moving windows along a row, and weighted taps.

A whole tile is one flat array here, so the loop is as long as it can be. Four offsets give the
windows of 4, four of those give the windows of 16, and any length is put together from its digits
in base 4. So the cost grows with the logarithm of the length::

    length 6    [ a   b   c   d ] e   f        a window of 4, and two of 1

A footprint of weights has nothing to share between windows, and is merged tap by tap.
"""

import functools

import numpy as np
from numba import uint64

from ...steps import Steps
from ..intrinsics import unrolled_range, vector_range
from .buffers import Kind, Merge, Pass, States, pass_kernel, state_access, vector_width
from .program import Block, Program
from .tiles import LANES, round_up

BASE = 4  # which is also the number of offsets in a pass
MOST_WEIGHTS = 8


@functools.cache
def _kernels(steps: Steps, merge: Merge) -> tuple[Pass, Pass]:
    """Numba compiles each of these once for each length of its tuples."""
    weigh, (get, put) = steps.weigh, state_access(steps)
    simd_range = vector_range(vector_width(steps))

    @pass_kernel
    def shifted(states: States, offsets: tuple[int, ...], to: int, length: int) -> None:
        # The first offset may be the result so far. Taking it last keeps a sum's errors small.
        for i in simd_range(length):
            state = get(states, uint64(offsets[-1]) + i)
            for tap in unrolled_range(len(offsets) - 1):
                state = merge(get(states, uint64(offsets[-2 - tap]) + i), state)
            put(states, uint64(to) + i, state)

    @pass_kernel
    def weighted(
        states: States, offsets: tuple[int, ...], weights: tuple[float, ...], to: int, length: int
    ) -> None:
        for i in simd_range(length):
            state = weigh(get(states, uint64(offsets[0]) + i), weights[0])
            for tap in unrolled_range(len(offsets) - 1):
                new = get(states, uint64(offsets[tap + 1]) + i)
                state = merge(state, weigh(new, weights[tap + 1]))
            put(states, uint64(to) + i, state)

    return shifted, weighted


def moving(program: Program, source: Block, level: int) -> Block:
    """Fold the whole window that starts at each position along one level."""
    axis = program.cuts[level].axis
    gap = source.pitches[level] * axis.dilation
    powers = powers_of_four(program, source, axis.kernel, gap)
    return _fold_runs(program, powers, axis.kernel, gap).shortened(level, axis.span - 1)


def powers_of_four(program: Program, source: Block, taps: int, gap: int) -> dict[int, Block]:
    """Fold the runs of 1, 4, 16 ... that make up one of so many `taps`, which are `gap` apart."""
    powers = {1: source}
    while (length := BASE * max(powers)) < taps:
        powers[length] = _fold_runs(program, powers, length, gap)
    return powers


def digits(powers: dict[int, Block], taps: int, offset: int, gap: int) -> list[int]:
    """Put a run together from the longest powers that fit. List where those are, in order."""
    offsets = []
    while taps:
        longest = max(length for length in powers if length <= taps)
        offsets.append(powers[longest].start + offset)
        taps, offset = taps - longest, offset + longest * gap
    return offsets


def merge(program: Program, offsets: list[int], to: int, length: int, per_pass: int) -> None:
    """Merge states in scratch, from a few `offsets` in each pass. The first may be `to`."""
    kernel, _ = _kernels(program.steps, program.merge)
    states, length = program.scratch[Kind.STATES], _whole_vectors(program, length)
    for group in _groups(offsets, to, per_pass):
        program.add(kernel, states, group, to, length)


def _fold_runs(program: Program, powers: dict[int, Block], taps: int, gap: int) -> Block:
    source = powers[1]
    target = program.allocate(source, beside=powers.values())
    length = source.reach - (taps - 1) * gap
    merge(program, digits(powers, taps, 0, gap), target.start, length, BASE)
    return target


def weighted(program: Program, source: Block, weights: np.ndarray) -> Block:
    """Fold the window that starts at each element. The weights have an axis for each level."""
    _, kernel = _kernels(program.steps, program.merge)
    target = program.allocate(source, beside=[source])
    shifts = np.argwhere(weights) @ source.pitches[:LANES]
    terms = zip((source.start + shifts).tolist(), weights[weights != 0].tolist(), strict=True)
    for group in _groups(list(terms), (target.start, 1.0), MOST_WEIGHTS):
        offsets, factors = zip(*group, strict=True)
        program.add(
            kernel,
            target.buffer,
            offsets,
            factors,
            target.start,
            _whole_vectors(program, source.reach - shifts.max()),
        )
    return target


def _groups(terms: list, so_far: object, most: int) -> list[tuple]:
    """Cut terms into groups. All but the first begin with the result `so_far`."""
    later = range(most, len(terms), most - 1)
    return [tuple(terms[:most]), *((so_far, *terms[at : at + most - 1]) for at in later)]


def _whole_vectors(program: Program, length: int) -> int:
    """Let a loop run over into the spare room after a block, so that no scalar loop follows it."""
    return round_up(length, vector_width(program.steps))
