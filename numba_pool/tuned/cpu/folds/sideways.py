"""Turn a tile sideways, so that short rows become long ones.

Windows along a row are hard to vectorise, since a vector then holds taps of the same window. After
a transpose, each row is a lane, and the passes that fold across rows take windows of any kind::

    a0  a1  a2  a3  ...            a0  b0  c0  d0
    b0  b1  b2  b3  ...            a1  b1  c1  d1
    c0  c1  c2  c3  ...    --->    a2  b2  c2  d2
    d0  d1  d2  d3  ...            ...

The rows are those of an image, or *stretches* of one long signal, or whole small planes. Where
windows are long and hardly overlap, each stretch is a single window.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..intrinsics import SQUARE
from ..transpose import transposer
from .across import is_large_input
from .buffers import Kind
from .program import Bits, Block, Program
from .tiles import DEPTH, HEIGHT, LANES, WIDTH, Varying, round_up


class Rows(NamedTuple):
    """One side of a transpose: where the rows of a block start, and how many a tile uses."""

    block: Block
    starts: np.ndarray
    used: Varying


def can_transpose_values(program: Program, source: Block) -> bool:
    """Tell whether a tile can be transposed before it is lifted, which moves far fewer bytes.

    Each window has a lane. They must all be whole, and those in use must be the first ones.
    """
    columns, (slabs, rows, _, bands) = program.cuts[WIDTH], source.shape
    are_values = source.buffer.kind is Kind.VALUES
    if not (are_values and columns.padded) or program.steps.needs.positioned:
        return False
    has_full_rows = np.all(columns.used == columns.extent)
    has_full_slabs = has_full_rows and np.all(source.extents[HEIGHT] == rows)
    uses_first_lanes = (rows == 1 or has_full_rows) and (slabs == 1 or has_full_slabs)
    return bool(uses_first_lanes) and source.pitches[WIDTH] == bands


def rows_to_lanes(
    program: Program, source: Block, step: int, span: int, beside: Sequence[Block] = ()
) -> Block:
    """Make lanes of all rows, each cut into stretches of `span` columns that are `step` apart."""
    starts, bands = _stretch_starts(program, source, step), source.shape[LANES]
    lanes = round_up(len(starts), SQUARE)
    shape = 1, 1, span, bands * lanes
    kind, turned = source.buffer.kind, source._replace(shape=shape, extents=shape)
    target = program.allocate(turned, [source, *beside], kind)
    starts = starts.take(np.arange(lanes), mode="clip")  # spare lanes repeat the last row
    used = lanes
    if kind is Kind.VALUES:  # the input has nothing beyond its last window
        used = source.extents[DEPTH] * source.extents[HEIGHT] * program.cuts[WIDTH].used
    transpose(program, Rows(source, starts, used), _points(target, span * bands, lanes))
    return target


def lanes_to_rows(program: Program, source: Block, original: Block) -> Block:
    """Undo `rows_to_lanes` of the `original`, whose windows along the rows are now folded."""
    span, bands = source.shape[WIDTH], original.shape[LANES]
    folded = original.resized(WIDTH, program.stretches * span, program.cuts[WIDTH].used)
    target = program.allocate(folded, beside=[source])
    starts = _stretch_starts(program, target, span)
    points = _points(source, span * bands, source.shape[LANES] // bands)
    transpose(program, points, Rows(target, starts, len(starts)))
    return target


def _stretch_starts(program: Program, block: Block, step: int) -> np.ndarray:
    rows = np.add.outer(*(np.arange(block.shape[n]) * block.pitches[n] for n in (DEPTH, HEIGHT)))
    return np.add.outer(rows, np.arange(program.stretches) * step * block.pitches[WIDTH]).ravel()


def planes_as_lanes(program: Program, planes: Block) -> tuple[Rows, Rows]:
    """Make room for a tile of planes to lie side by side. Give the rows of both forms.

    The tile's last axis counts the planes. They stay values or results: nothing is lifted.
    """
    lanes = program.cuts[LANES].extent
    length = planes.resized(LANES, 1, 1).reach
    room = program.allocate_row(int(np.max(length)) * lanes, [], planes.buffer.kind)
    pitches = *(pitch * lanes for pitch in planes.pitches[:LANES]), 1
    turned = planes._replace(buffer=room.buffer, start=room.start, pitches=pitches)
    apart = Rows(planes, np.arange(lanes) * planes.pitches[LANES], planes.extents[LANES])
    return apart, _points(turned.resized(LANES, lanes, lanes), length, lanes)


def _points(block: Block, count: Varying, lanes: int) -> Rows:
    return Rows(block, np.arange(np.max(count)) * lanes, count)


def transpose(program: Program, source: Rows, target: Rows) -> None:
    """Transpose each array of a buffer. The source's rows are the target's columns."""
    for number, dtype in enumerate(source.block.buffer.dtypes):
        if dtype is not None:
            kernel = transposer(dtype.itemsize, min(len(source.starts), len(target.starts)))
            reading, writing = (
                (Bits(rows.block.buffer, number), rows.block.start, rows.starts, rows.used)
                for rows in (source, target)
            )
            program.add(kernel, *reading, *writing, int(is_large_input(source.block)))
