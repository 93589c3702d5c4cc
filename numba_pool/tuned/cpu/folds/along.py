"""Fold narrow windows at a small stride along a row.

    row       a   b   c   d   e   f   g          3 taps at stride 2
    tap 0     a       c       e
    tap 1         b       d       f
    tap 2             c       e       g

The stride, the taps and the bands of a pixel are constants. So LLVM can load whole vectors and
shuffle each tap out of them, where it would otherwise load one element at a time. Rows that follow
one another in memory are taken as one long row. The windows that then straddle two rows are folded
too, and never used.
"""

import functools
from typing import NamedTuple

from numba import int64, uint64

from ...._engine.axes import STRIDED, Axis
from ...._engine.reduction import Numbers
from ...steps import Steps
from ..intrinsics import simd_range, unrolled_range
from .buffers import Kind, Merge, Pass, Reader, States, pass_kernel, state_access
from .program import Block, Program, changed
from .tiles import LANES, Varying

MOST_TAPS = 4
MOST_STRIDE = 8  # elements, beyond which LLVM does not shuffle


class Level(NamedTuple):
    used: Varying
    pitch: int
    out_pitch: int
    position_step: int


def applies(axis: Axis, bands: int) -> bool:
    narrow = axis.kernel == axis.stride <= MOST_TAPS
    return (
        axis.kind == STRIDED
        and axis.dilation == 1
        and narrow
        and axis.stride * bands <= MOST_STRIDE
    )


@functools.cache
def _kernel(steps: Steps, merge: Merge, read: Reader, taps: int, stride: int, bands: int) -> Pass:
    _empty, (_, put) = steps.empty, state_access(steps)

    @pass_kernel
    def along(
        source: object,
        target: States,
        source_start: int,
        target_start: int,
        first_position: int,
        slabs: Level,
        rows: Level,
        columns: Level,
        numbers: Numbers,
    ) -> None:
        for line in range(slabs.used * rows.used):
            slab, row = divmod(line, rows.used)
            at = uint64(source_start + slab * slabs.pitch + row * rows.pitch)
            to = uint64(target_start + slab * slabs.out_pitch + row * rows.out_pitch)
            position = first_position + slab * slabs.position_step + row * rows.position_step
            for i in simd_range(columns.used):
                for band in unrolled_range(bands):
                    state = _empty
                    for tap in unrolled_range(taps):
                        column = i * uint64(stride) + uint64(tap)
                        element = at + column * uint64(bands) + uint64(band)
                        own = position + int64(column) * columns.position_step
                        new = read(source, element, own, True, numbers)
                        state = merge(state, new) if tap > 0 else new
                    put(target, to + i * uint64(bands) + uint64(band), state)

    return along


def along(program: Program, source: Block) -> Block:
    """Fold the last level, whose windows must be whole."""
    last = LANES - 1
    cut, bands = program.cuts[last], source.shape[LANES]
    stride = cut.axis.stride
    # Positions are worked out for each row, so rows that need them must stay apart.
    apart = source.buffer.kind is Kind.VALUES and program.steps.needs.positioned
    joins = not apart and source.pitches[1] == source.shape[last] * bands
    joins = joins and source.shape[last] % stride == 0
    shape = changed(source.shape, last, source.shape[last] // stride if joins else cut.extent)
    target = program.allocate(shape, changed(source.extents, last, cut.used), [source])

    counts = list(target.extents[:LANES])
    for level in 1, 0:
        joins = joins and source.pitches[level] == target.pitches[level] * stride
        if joins:
            more = (counts[level] - 1) * (target.pitches[level] // bands)
            counts[level], counts[last] = 1, counts[last] + more
    steps = [each.dimension.position_step for each in program.cuts]
    levels = map(Level, counts, source.pitches, target.pitches, steps)
    read = program.reader(source)
    kernel = _kernel(program.steps, program.merge, read, cut.axis.kernel, stride, bands)
    starts = source.start, target.start, source.position
    program.add(kernel, source.buffer, target.buffer, *starts, *levels, program.numbers)
    return target
