"""Moving windows of any length in three merges each, as van Herk, and Gil and Werman, found.

Take the windows in blocks. All the windows of a block share a *middle*. Before it each has a suffix
of the *head*, and after it a prefix of the *tail*. For windows of 4, in blocks of 3::

                  head     middle   tail
    row         a   b   c    d    e   f
    window 0    a   b   c    d
    window 1        b   c    d    e
    window 2            c    d    e   f

One sweep backwards gives every suffix with the middle, and one forwards merges the prefixes in.
Nothing is subtracted, so nothing drifts. As in `across`, each letter is a whole row of lanes.

Usually the middle is one row. For a window too long for a tile, it is the fold of many rows, which
an earlier stage has made. The blocks can then be as short as the cache needs.
"""

import functools
import math
from typing import NamedTuple

from numba import uint64

from ...steps import Steps
from ..intrinsics import vector_range
from .buffers import Merge, Pass, States, pass_kernel, state_access, vector_width
from .program import Block, Program
from .tiles import Varying


class Rows(NamedTuple):
    """Where the first row is, and how far on it is in the next slab."""

    start: Varying
    pitch: int


@functools.cache
def _kernel(steps: Steps, merge: Merge) -> Pass:
    get, put = state_access(steps)
    simd_range = vector_range(vector_width(steps))

    @pass_kernel
    def slide(
        states: States,
        heads: Rows,
        middles: Rows,
        tails: Rows,
        target: Rows,
        spare: int,
        slabs: int,
        windows: int,
        block: int,
        lanes: int,
    ) -> None:
        for slab in range(slabs):
            for first in range(0, windows, block):
                head = heads.start + slab * heads.pitch + first * lanes
                tail = tails.start + slab * tails.pitch + first * lanes
                result = target.start + slab * target.pitch + first * lanes
                last = min(block, windows - first) - 1

                later = uint64(middles.start + slab * middles.pitch + first * lanes)
                for row in range(block - 1, -1, -1):
                    at, to = uint64(head + row * lanes), uint64(result + min(row, last) * lanes)
                    for i in simd_range(lanes):
                        put(states, to + i, merge(get(states, at + i), get(states, later + i)))
                    later = to

                # The prefix is kept in a spare row. Each turn uses it, and adds the next row to it.
                prefix = uint64(tail)
                for row in range(1, last + 1):
                    at = uint64(tail + min(row, last - 1) * lanes)
                    to = uint64(result + row * lanes)
                    for i in simd_range(lanes):
                        so_far = get(states, prefix + i)
                        put(states, to + i, merge(get(states, to + i), so_far))
                        put(states, uint64(spare) + i, merge(so_far, get(states, at + i)))
                    prefix = uint64(spare)

    return slide


def slide(program: Program, source: Block, level: int, taps: int) -> Block:
    """Fold the whole window that starts at each position along one level."""
    lanes, length = source.pitches[level], source.shape[level]
    rows = [Rows(source.start + row * lanes, length * lanes) for row in (0, taps - 1, taps)]
    folded = source.resized(level, length - taps + 1, source.extents[level] - taps + 1)
    return _add(program, rows, folded, [source], level, block=taps - 1)


def slide_around(program: Program, parts: list[Block], level: int) -> Block:
    """Fold one block of long windows. Its head, middle and tail are these three `parts`."""
    rows = [Rows(part.start, part.pitches[level] * part.shape[level]) for part in parts]
    return _add(program, rows, parts[0], parts, level, block=parts[0].shape[level])


def _add(
    program: Program, rows: list[Rows], folded: Block, sources: list[Block], level: int, block: int
) -> Block:
    target = program.allocate(folded, beside=sources)
    lanes, slabs = target.pitches[level], math.prod(target.shape[:level])
    spare = program.allocate_row(lanes, beside=[*sources, target])
    results = Rows(target.start, lanes * target.shape[level])
    sizes = slabs, target.extents[level], block, lanes
    kernel = _kernel(program.steps, program.merge)
    program.add(kernel, target.buffer, *rows, results, spare.start, *sizes)
    return target
