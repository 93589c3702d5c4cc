"""Overlapping windows that are too long for a tile, taken one block at a time as in `slide`.

             head   '------------- middle -------------'   tail
    axis     a b c   .  .  .  .  .  .  .  .  .  .  .  .    x y z
    fetched  a b c                    m                    x y z

An earlier stage has folded each block's middle to one state. So a tile holds only a head and a
tail, and neither the work for a result nor the memory grows with the window.
"""

from typing import NamedTuple

import numpy as np

from . import sideways
from .across import every_stride
from .load import fetch
from .program import Block, Buffer, Program
from .slide import slide_around
from .tiles import LANES, WIDTH, Varying


class Middles(NamedTuple):
    """A state for each `block` of positions along one axis, and for each position of the others."""

    number: int  # of that axis, among the seven
    block: int
    buffer: Buffer
    shape: list[int]
    pitches: tuple[int, ...]


def fold_long(program: Program, source: Block, middles: Middles, level: int, turns: bool) -> Block:
    """Fold the long level of a tile. If the tile `turns` sideways, each stretch is one block."""
    cut, blocks = program.cuts[level], program.stretches if turns else 1
    length, taps = blocks * middles.block, cut.axis.kernel
    head = source.resized(level, length, _clipped(cut.span, length))
    tail = source.resized(level, length, _clipped(cut.span - taps, length))
    to_tail = [taps if each == level else 0 for each in range(LANES)]
    middle = _middles_of_tile(program, source, middles, level, blocks)

    parts: list[Block] = []
    for part, skip in (head, [0] * LANES), (middle, [0] * LANES), (tail, to_tail):
        fetched = fetch(program, part, parts, skip)
        if turns:
            columns = part.shape[WIDTH] // blocks
            fetched = sideways.rows_to_lanes(program, fetched, columns, columns, parts)
        parts.append(fetched)

    block = slide_around(program, parts, level)
    if turns:
        block = every_stride(program, block, level, cut.stretch(blocks))
        return sideways.lanes_to_rows(program, block, source)
    block = block.resized(level, length, cut.span - taps + 1)
    return every_stride(program, block, level, cut)


def _middles_of_tile(
    program: Program, source: Block, middles: Middles, level: int, blocks: int
) -> Block:
    long = program.cuts[level]
    first, start = long.first * long.axis.stride // middles.block, 0
    for cut in *program.cuts, *program.others:
        index = first if cut is long else cut.origin + (cut.axis.before if cut.padded else 0)
        start = start + index * middles.pitches[cut.dimension.number]
    pitches = tuple(middles.pitches[cut.dimension.number] for cut in program.cuts)
    stored = source._replace(buffer=middles.buffer, start=start, pitches=pitches)
    return stored.resized(level, blocks, _clipped(middles.shape[middles.number] - first, blocks))


def _clipped(count: Varying, most: int) -> Varying:
    return np.minimum(np.maximum(count, 0), most)
