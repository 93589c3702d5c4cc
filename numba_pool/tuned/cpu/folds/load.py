"""Lift a tile of the input into scratch, with all that makes an element special.

Borders, padding, the mask and the second input are handled here and nowhere else. Afterwards every
window is whole, and what is missing is the empty state, so the other passes need no tests::

    input          a   b   c   d                       border="reflect"
    scratch    b   a | a   b   c   d | d   c

A call that has none of those skips this pass if it can, and its first fold reads the input.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import uint64

from ...._engine.arrays.dtypes import FLOAT64, compare_type
from ...._engine.axes import CVAL, source_index
from ...._engine.broadcasting import Broadcast, broadcast_offset
from ...._engine.reduction import Numbers
from ...steps import Steps
from ..intrinsics import loader, simd_range
from .across import across
from .buffers import Kind, Pass, States, pass_kernel, state_access
from .program import Block, Program, call_operand, second_operand
from .tiles import LANES, WIDTH, Varying


class Level(NamedTuple):
    """A tile reads `used` positions from `first` on, of an axis of `size` elements."""

    first: Varying
    used: Varying
    size: int
    border: int
    pitch: int
    out_pitch: int
    position_step: int
    broadcast: Broadcast


class Run(NamedTuple):
    """What one vector loop reads: up to `columns` neighbouring columns, of `lanes` elements each.

    The two tables give each element's position and its place in the second input, from the first's.
    """

    columns: int
    lanes: Varying
    positions: np.ndarray
    seconds: np.ndarray
    first_second: Varying


class Start(NamedTuple):
    """Where a tile's plane begins in the input and in the second input, and the tile in scratch."""

    input: Varying
    second: Varying
    target: Varying
    position: int


@functools.cache
def _kernel(steps: Steps, dtype: np.dtype, second_dtype: np.dtype, masked: bool) -> Pass:
    lift, (_, put) = steps.lift, state_access(steps)
    to_number, second_to_number, number = loader(dtype), loader(second_dtype), compare_type(dtype)
    paired = bool(steps.needs.second)

    @pass_kernel
    def load(
        input: np.ndarray,
        second: np.ndarray,
        mask: np.ndarray,
        target: States,
        start: Start,
        slabs: Level,
        rows: Level,
        columns: Level,
        run: Run,
        numbers: Numbers,
    ) -> None:
        column, stop = columns.first, columns.first + columns.used
        while column < stop:
            # Take as many columns as lie in a row in memory, or as are all without an element.
            x = source_index(column, columns.size, columns.border)
            end = stop if column >= columns.size else 0 if column < 0 else columns.size
            taken = min(end - column, stop - column, run.columns) if x == column or x < 0 else 1
            column_target = start.target + (column - columns.first) * columns.out_pitch
            column_position = start.position + column * columns.position_step
            column_second = start.second + (broadcast_offset(x, columns.broadcast) if paired else 0)
            column, length = column + taken, taken * run.lanes

            for slab in range(slabs.used):
                z = source_index(slabs.first + slab, slabs.size, slabs.border)
                slab_second = column_second + (
                    broadcast_offset(z, slabs.broadcast) if paired else 0
                )
                for row in range(rows.used):
                    y = source_index(rows.first + row, rows.size, rows.border)
                    to = uint64(column_target + slab * slabs.out_pitch + row * rows.out_pitch)
                    position = column_position + (slabs.first + slab) * slabs.position_step
                    position += (rows.first + row) * rows.position_step
                    if min(z, y, x) < 0:
                        present = min(z, y, x) == CVAL
                        for i in simd_range(length):
                            value, partner = number(numbers.cval), numbers.second_cval
                            own = position + run.positions[i]
                            put(target, to + i, lift(value, partner, own, present, numbers))
                        continue

                    at = uint64(start.input + z * slabs.pitch + y * rows.pitch + x * columns.pitch)
                    second_at = slab_second + (broadcast_offset(y, rows.broadcast) if paired else 0)
                    for i in simd_range(length):
                        value, partner = to_number(input[at + i]), 1.0
                        if paired:
                            there = uint64(second_at + run.seconds[uint64(run.first_second) + i])
                            partner = np.float64(second_to_number(second[there]))
                        present = mask[at + i] == 0 if masked else True
                        own = position + run.positions[i]
                        put(target, to + i, lift(value, partner, own, present, numbers))

    return load


def fetch(
    program: Program, source: Block, beside: Sequence[Block] = (), skip: Sequence[int] = (0, 0, 0)
) -> Block:
    """Bring a tile into scratch as states. It may `skip` some positions along each level."""
    target = program.allocate(source, beside)
    if source.buffer.kind is Kind.VALUES:
        _load(program, source, target, skip)
    else:  # an earlier stage has already applied the borders
        start = source.start + sum(map(operator.mul, skip, source.pitches))
        across(program, source._replace(start=start), {}, target)
    return target


def _load(program: Program, source: Block, target: Block, skip: Sequence[int]) -> None:
    problem, cuts = program.problem, program.cuts
    levels = [
        Level(
            first=cut.origin + skip[level],
            used=target.extents[level],
            size=cut.axis.size,
            border=cut.axis.border,
            pitch=cut.dimension.pitch,
            out_pitch=target.pitches[level],
            position_step=cut.dimension.position_step,
            broadcast=cut.dimension.broadcast,
        )
        for level, cut in enumerate(cuts[:LANES])
    ]
    start = Start(
        input=sum(cut.origin * cut.dimension.pitch for cut in (cuts[LANES], *program.others)),
        second=sum(_offsets(cut.origin, cut.dimension.broadcast) for cut in program.others),
        target=target.start,
        position=problem.position_origin,
    )
    second = second_operand(problem)
    mask = call_operand(problem, "mask", source.buffer.length)
    second_dtype = problem.arrays.get("second", FLOAT64)
    kernel = _kernel(program.steps, problem.source, second_dtype, problem.masked)
    arrays = source.buffer, second, mask, target.buffer
    program.add(kernel, *arrays, start, *levels, _run(program, target), program.numbers)


def _run(program: Program, target: Block) -> Run:
    """Columns can share a loop if they follow one another, in both inputs."""
    width, lanes = program.cuts[WIDTH].dimension, program.cuts[LANES]
    evenly = width.broadcast.step == 0 or width.broadcast.length == width.axis.size
    together = evenly and width.pitch == lanes.extent
    columns = np.arange(target.shape[WIDTH] if together else 1)
    integer = program.steps.needs.integer
    positions = np.repeat((columns * width.position_step).astype(integer), lanes.extent)
    seconds = np.zeros(0, np.int64)
    if program.steps.needs.second:
        along_lanes = _offsets(np.arange(lanes.axis.size), lanes.dimension.broadcast)
        seconds = np.add.outer(columns * width.broadcast.step, along_lanes).ravel()
    return Run(len(columns), lanes.used, positions, seconds, lanes.first)


def _offsets(index: Varying | np.ndarray, run: Broadcast) -> Varying:
    """Do `broadcast_offset` for a whole array."""
    return index // run.repeats % run.length * run.step  # type: ignore[return-value]
