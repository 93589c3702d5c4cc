"""Fold small windows that lie end to end along a row, as when an image is halved.

    row      a   b   c   d   e   f          windows of 2
    tap 0    a       c       e
    tap 1        b       d       f

The taps of a window and the bands of a pixel are constants. So LLVM loads whole vectors and
shuffles each tap out of them, where it would otherwise load one element at a time. A few rows can
be folded in the same loop, which then reads the input and writes the result with nothing between.
"""

import functools
from typing import NamedTuple

from numba import int64, uint64

from ...._engine.axes import STRIDED, Axis
from ...._engine.reduction import Numbers
from ...steps import Steps
from ..intrinsics import simd_range, unrolled_range
from .buffers import Merge, Pass, Reader, Writer, pass_kernel
from .counts import common_count
from .program import Block, Program
from .tiles import HEIGHT, LANES, WIDTH, Varying

MOST_STRIDE = 8  # elements, beyond which LLVM does not shuffle


class Level(NamedTuple):
    """One loop of a pass: how many times it runs, and how far each time moves it on."""

    used: Varying
    pitch: int
    out_pitch: int
    position_step: int


def levels_of(program: Program, source: Block, target: Block) -> list[Level]:
    steps = [cut.dimension.position_step for cut in program.cuts]
    return list(map(Level, target.extents[:LANES], source.pitches, target.pitches, steps))


def applies(axis: Axis, bands: int) -> bool:
    return _end_to_end(axis) and axis.stride * bands <= MOST_STRIDE


def takes_rows(axis: Axis) -> bool:
    """Tell whether the same loop can fold these windows of rows too."""
    return _end_to_end(axis) and axis.before == 0 and axis.windows * axis.stride <= axis.size


def _end_to_end(axis: Axis) -> bool:
    return axis.kind == STRIDED and axis.span == axis.kernel == axis.stride


@functools.cache
def _kernel(
    steps: Steps, merge: Merge, read: Reader, write: Writer, height: int, width: int, bands: int
) -> Pass:
    _empty, counting = steps.empty, steps.needs.counting.type

    @pass_kernel
    def along(
        source: object,
        target: object,
        starts: tuple[int, int, int],
        slabs: Level,
        rows: Level,
        columns: Level,
        count: float,
        numbers: Numbers,
    ) -> None:
        source_start, target_start, first_position = starts
        for slab in range(slabs.used):
            for row in range(rows.used):
                at = source_start + slab * slabs.pitch + row * height * rows.pitch
                to = target_start + slab * slabs.out_pitch + row * rows.out_pitch
                corner = first_position + slab * slabs.position_step
                corner += row * height * rows.position_step
                for i in simd_range(columns.used):
                    for band in unrolled_range(bands):
                        state = _empty
                        for tap in unrolled_range(height * width):
                            y, x = tap // width, int64(i) * width + tap % width
                            element = uint64(at + y * rows.pitch + x * bands + band)
                            position = corner + y * rows.position_step + x * columns.position_step
                            new = read(source, element, position, True, numbers)
                            state = merge(state, new) if tap > 0 else new
                        result = uint64(to + int64(i) * bands + band)
                        write(target, result, state, counting(count), numbers)

    return along


def along(program: Program, source: Block, with_rows: bool, target: Block | None) -> Block:
    """Fold the last level, and perhaps the rows too. Write to `target`, if that can be done."""
    rows, columns, bands = program.cuts[HEIGHT], program.cuts[WIDTH], source.shape[LANES]
    count = None if target is None else common_count(program, target)
    if target is None or count is None or target.pitches[WIDTH] != bands:
        folded = source.resized(WIDTH, columns.extent, columns.used)
        if with_rows:
            folded = folded.resized(HEIGHT, rows.extent, rows.used)
        target, count = program.allocate(folded, beside=[source]), 1.0
    access = program.reader(source), program.writer(target)
    taps = rows.axis.kernel if with_rows else 1, columns.axis.kernel
    kernel = _kernel(
        program.steps, program.merge_of_taps(source, all_present=True), *access, *taps, bands
    )
    starts, levels = (
        (source.start, target.start, source.position),
        levels_of(program, source, target),
    )
    program.add(kernel, source.buffer, target.buffer, starts, *levels, count, program.numbers)
    return target
