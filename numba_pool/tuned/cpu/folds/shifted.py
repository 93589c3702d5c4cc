"""Merge a tile with itself at a few offsets: moving windows along a row, and footprints.

A whole tile is one flat array here, so the loop is as long as it can be. Four offsets give the
windows of 4, four of those give the windows of 16, and any length is put together from its digits
in base 4. So the cost grows with the logarithm of the length::

    length 6    [ a   b   c   d ] e   f        a window of 4, and two of 1

A footprint is a list of such *runs* of neighbouring taps, so a disk costs what its diameter does,
and not its area. A footprint of weights has no runs to share, and is merged tap by tap.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numba import uint64

from ...._engine.arrays.dtypes import BOOL
from ...steps import Steps
from ..intrinsics import unrolled_range, vector_range
from .buffers import Merge, Pass, States, pass_kernel, state_access, vector_width
from .program import Block, Program
from .tiles import LANES, WIDTH, round_up

MOST_OFFSETS = 4  # in one pass
MOST_WEIGHTS = 8

Term = tuple[Block, int]  # a block, and how far it is shifted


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
    target = _merge_runs(program, source, {axis.kernel: [0]}, source.pitches[level] * axis.dilation)
    return target.shortened(level, axis.span - 1)


def footprint(program: Program, source: Block, picked: np.ndarray) -> Block:
    """The same for a footprint, which has an axis for each level."""
    if picked.dtype == BOOL:
        runs = _list_runs(picked, source.pitches[:LANES])
        target = _merge_runs(program, source, runs, source.pitches[WIDTH])
    else:
        target = _weigh_taps(program, source, picked)
    for level, taps in enumerate(picked.shape):
        target = target.shortened(level, taps - 1)
    return target


def merges_in_a_row(picked: np.ndarray) -> int:
    """Bound the number of merges that one value of a footprint's window passes through."""
    if picked.dtype != BOOL:
        return int(np.count_nonzero(picked))
    runs = _list_runs(picked, (0, 0, 0))
    return sum(math.ceil(len(each) / 3) for each in runs.values()) + 2 * max(runs).bit_length()


def _list_runs(picked: np.ndarray, pitches: tuple[int, ...]) -> dict[int, list[int]]:
    """List the offsets of a footprint's runs of each length."""
    edges = np.argwhere(np.diff(picked, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    runs: dict[int, list[int]] = {}
    for offset, length in zip(starts @ pitches, (stops - starts)[:, -1], strict=True):
        runs.setdefault(int(length), []).append(int(offset))
    return runs


def _merge_runs(program: Program, source: Block, runs: dict[int, list[int]], gap: int) -> Block:
    """`runs` lists the offsets of the runs of each length. Their taps are `gap` elements apart."""
    known = {1: source}  # for some lengths, the run that starts at each element
    power = 1
    while MOST_OFFSETS * power < max(runs):
        power *= MOST_OFFSETS
        known[power] = _new_run(program, known, power, gap, [])

    target = program.allocate(source, beside=known.values())
    length = source.reach - max(max(each) + (taps - 1) * gap for taps, each in runs.items())
    powers = dict(known)
    so_far: list[Term] = []
    for taps, offsets in sorted(runs.items()):
        if len(offsets) > 1 and taps not in known:  # worth keeping, also to start the next from
            known = powers | {taps: _new_run(program, known, taps, gap, [target])}
        terms = [term for offset in offsets for term in _digits(known, taps, offset, gap)]
        _merge_terms(program, so_far + terms, target, length)
        so_far = [(target, 0)]
    return target


def _digits(known: dict[int, Block], taps: int, offset: int, gap: int) -> list[Term]:
    """Put a run together from the longest known ones that fit, in order."""
    terms = []
    while taps:
        longest = max(length for length in known if length <= taps)
        terms.append((known[longest], offset))
        taps, offset = taps - longest, offset + longest * gap
    return terms


def _new_run(
    program: Program, known: dict[int, Block], taps: int, gap: int, beside: Sequence[Block]
) -> Block:
    source = known[1]
    target = program.allocate(source, beside=[*known.values(), *beside])
    _merge_terms(program, _digits(known, taps, 0, gap), target, source.reach - (taps - 1) * gap)
    return target


def _merge_terms(program: Program, terms: list[Term], target: Block, length: int) -> None:
    """Merge a few terms at a time. Each later pass goes on from what is in the target."""
    kernel, _ = _kernels(program.steps, program.merge)
    offsets = [block.start + shift for block, shift in terms]
    for group in _groups(offsets, target.start, MOST_OFFSETS):
        program.add(kernel, target.buffer, group, target.start, _whole_vectors(program, length))


def _weigh_taps(program: Program, source: Block, weights: np.ndarray) -> Block:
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
