"""Turn a tile sideways, so that short rows become long ones.

Windows along a row are hard to vectorise, since a vector then holds taps of the same window. After
a transpose, each row is a lane, and the passes that fold across rows take windows of any kind::

    a0  a1  a2  a3  ...            a0  b0  c0  d0
    b0  b1  b2  b3  ...            a1  b1  c1  d1
    c0  c1  c2  c3  ...    --->    a2  b2  c2  d2
    d0  d1  d2  d3  ...            ...

The rows are those of an image, or *stretches* of one long signal, or whole small planes.
"""

from collections.abc import Sequence

import numpy as np

from ..intrinsics import SQUARE
from ..transpose import transposer
from .program import Bits, Block, Program, changed
from .tiles import LANES, Varying, round_up

WIDTH = LANES - 1


def rows_to_lanes(
    program: Program,
    source: Block,
    stretches: int,
    step: int,
    span: int,
    beside: Sequence[Block] = (),
) -> Block:
    """Make lanes of all rows, each cut into `stretches` of `span` columns that are `step` apart."""
    bands = source.shape[LANES]
    starts = _row_starts(source, stretches, step)
    lanes = round_up(len(starts), SQUARE)
    shape = 1, 1, span, bands * lanes
    target = program.allocate(shape, shape, [source, *beside])
    reads = starts.take(np.arange(lanes), mode="clip")  # spare lanes repeat the last row
    _transpose(program, source, reads, lanes, target, np.arange(span * bands) * lanes, span * bands)
    return target


def lanes_to_rows(
    program: Program, source: Block, original: Block, stretches: int, count: Varying
) -> Block:
    """Undo `rows_to_lanes` of the `original`, whose rows now have `count` columns."""
    span, bands = source.shape[WIDTH], original.shape[LANES]
    shape = changed(original.shape, WIDTH, stretches * span)
    target = program.allocate(shape, changed(original.extents, WIDTH, count), [source])
    reads = np.arange(span * bands) * (source.shape[LANES] // bands)
    writes = _row_starts(target, stretches, span)
    _transpose(program, source, reads, span * bands, target, writes, len(writes))
    return target


def _row_starts(block: Block, stretches: int, step: int) -> np.ndarray:
    rows = np.arange(block.shape[0] * block.shape[1]) * block.pitches[1]
    return np.add.outer(rows, np.arange(stretches) * step * block.pitches[WIDTH]).ravel()


def planes_as_lanes(program: Program, planes: Block) -> Block:
    """Give a block in scratch like a tile of planes, but with the planes side by side."""
    lanes = planes.shape[LANES]
    shape = 1, 1, int(np.max(_stretch_of_plane(planes))), lanes
    room = program.allocate(shape, shape, [], planes.buffer.kind)
    pitches = *(pitch * lanes for pitch in planes.pitches[:LANES]), 1
    extents = changed(planes.extents, LANES, lanes)  # spare lanes keep the vectors whole
    return planes._replace(buffer=room.buffer, start=room.start, pitches=pitches, extents=extents)


def copy_planes(program: Program, source: Block, target: Block) -> None:
    """Copy between a tile of planes and its `planes_as_lanes`, in either direction."""
    planes = source if target.buffer in program.scratch.values() else target
    lanes, length = planes.shape[LANES], _stretch_of_plane(planes)
    by_plane = np.arange(lanes) * planes.pitches[LANES], planes.extents[LANES]
    by_point = np.arange(np.max(length)) * lanes, length
    rows, columns = (by_plane, by_point) if planes is source else (by_point, by_plane)
    _transpose(program, source, rows[0], rows[1], target, columns[0], columns[1])


def _stretch_of_plane(planes: Block) -> Varying:
    """Count the elements from the first that a tile has in a plane to the last."""
    return 1 + sum((planes.extents[level] - 1) * planes.pitches[level] for level in range(LANES))


def _transpose(
    program: Program,
    source: Block,
    reads: np.ndarray,
    rows: Varying,
    target: Block,
    writes: np.ndarray,
    columns: Varying,
) -> None:
    """Transpose each array of a buffer. Rows start at `reads`, and columns go to `writes`."""
    for number, dtype in enumerate(source.buffer.dtypes):
        if dtype is not None:
            kernel = transposer(dtype.itemsize, min(len(reads), len(writes)))
            reading = Bits(source.buffer, number), source.start, reads, rows
            program.add(
                kernel, *reading, Bits(target.buffer, number), target.start, writes, columns
            )
