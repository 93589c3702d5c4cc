"""Fold across rows: the taps of a window are whole rows, which are merged element by element.

    row 4    a0  a1  a2  a3  ...
    row 5    b0  b1  b2  b3  ...      one vector holds neighbouring elements of a row,
    row 6    c0  c1  c2  c3  ...      so each is merged with one plain load
    result   r0  r1  r2  r3  ...

A row is whatever lies side by side in memory and shares a window: an image's row, or a pixel's
channels. Windows come from a table, so they may be of any kind. The number of taps in the loop is a
constant, so that it unrolls. A window with fewer leaves some out, and one with more takes several
turns. Small windows are folded along two axes at once, which saves storing what lies between.

With one tap, this is also the pass that only finishes, or that picks every other row.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint64

from ...._engine.arrays.dtypes import FLOAT64
from ...._engine.reduction import Numbers
from ....reducers import larger, smaller
from ...steps import Steps
from ..intrinsics import unrolled_range
from .buffers import (
    Kind,
    Merge,
    Pass,
    Reader,
    Writer,
    pass_kernel,
    prefetch_ahead,
    row_range,
    state_reader,
)
from .counts import Factors, count_factors
from .program import Bits, Block, Program
from .tiles import LANES, WIDTH, Cut, Table, Varying, advance, evenly_spaced

MOST_TAPS = 4  # in one turn
LARGE_INPUT = 2**21  # elements, which are unlikely to be in cache
LONGEST_PREFETCHED = 1024  # elements in a row, beyond which the processor prefetches by itself
FEW_TABLES = 3  # for the first tile, the last, and those between


class Level(NamedTuple):
    """One loop around the rows, over `used` windows. Each has a factor of a result's count."""

    windows: np.ndarray
    first: Varying
    used: Varying
    dilation: int
    pitch: int
    out_pitch: int
    position_step: int
    factors: np.ndarray
    first_factor: Varying


class Row(NamedTuple):
    """The innermost loop, and where the first row is."""

    length: Varying
    source: Varying
    target: Varying
    position: Varying
    factors: np.ndarray
    first_factor: Varying
    prefetched: int  # elements, for each window


_ONCE = Level(evenly_spaced(1, 1).windows, 0, 1, 1, 0, 0, 0, np.ones(1), 0)


class Taps(NamedTuple):
    """The constants of the loop.

    Attributes
    ----------
    rows, columns
        The taps that one turn takes, along the middle level and the inner one.
    turns
        A window may take several turns.
    leaves_out
        Taps that a window lacks must be left out. Its last tap is read again in their place.
    by_area
        The outermost taps of a window have weights.
    """

    rows: int
    columns: int
    turns: bool
    leaves_out: bool
    by_area: bool


@functools.cache
def _kernel(
    steps: Steps,
    merge: Merge,
    read: Reader,
    write: Writer,
    loop: Taps,
    row_range: Callable[[int], range],
) -> Pass:
    """Constants whose names begin with an underscore are left out of what `explain` shows."""
    _empty, weigh, counting = steps.empty, steps.weigh, steps.needs.counting.type
    reread, rows, taps = state_reader(steps), loop.rows, loop.columns
    turns, leaves_out, by_area = loop.turns, loop.leaves_out, loop.by_area

    @pass_kernel
    def across(
        source: object,
        target: object,
        upcoming: np.ndarray,
        outer: Level,
        middle: Level,
        inner: Level,
        row: Row,
        numbers: Numbers,
    ) -> None:
        """`upcoming` is the source's memory, for prefetching."""
        for line in range(outer.used * middle.used):
            a, b = divmod(line, middle.used)
            line_at, line_position = (
                row.source + a * outer.pitch,
                row.position + a * outer.position_step,
            )
            line_to = row.target + a * outer.out_pitch + b * middle.out_pitch
            down = middle.windows[uint64(middle.first + b)]
            top, height = down.start, down.taps
            factor = outer.factors[uint64(outer.first_factor + a)]
            factor *= middle.factors[uint64(middle.first_factor + b)]

            for c in range(inner.used):
                window = inner.windows[uint64(inner.first + c)]
                left, width = window.start, window.taps
                first_weight, last_weight = window.first_weight, window.last_weight
                count = counting(factor * inner.factors[uint64(inner.first_factor + c)])
                to = uint64(line_to + c * inner.out_pitch)
                if row.prefetched:
                    for y in range(top, top + rows):
                        at = line_at + y * middle.pitch + left * inner.pitch
                        prefetch_ahead(upcoming, at, row.prefetched)

                for turn in range((max(width, 1) + taps - 1) // taps if turns else 1):
                    for i in row_range(row.length):
                        state = _empty
                        for tap in unrolled_range(rows * taps):
                            # LLVM moves all that does not depend on `i` out of the loop.
                            j, k = tap // taps, tap % taps + turn * taps
                            y = top + min(j, max(height - 1, 0)) * middle.dilation
                            x = left + min(k, max(width - 1, 0)) * inner.dilation
                            at = line_at + y * middle.pitch + x * inner.pitch
                            offset = y * middle.position_step + x * inner.position_step
                            present = (j < height) & (k < width) if leaves_out else True
                            new = read(
                                source, uint64(at) + i, line_position + offset, present, numbers
                            )
                            if by_area:
                                weight = last_weight if k == width - 1 else 1.0
                                new = weigh(new, first_weight if k == 0 else weight)
                            state = merge(state, new) if tap > 0 else new
                        if turns:  # merging what came before last keeps a sum's errors small
                            state = merge(reread(target, to + i, 0, turn > 0, numbers), state)
                        own_count = count * row.factors[uint64(row.first_factor) + i]
                        write(target, to + i, state, own_count, numbers)

    return across


def across(
    program: Program, source: Block, tables: dict[int, Table], target: Block | None = None
) -> Block:
    """Fold the windows in the `tables` of up to two levels. Write to `target`, if possible."""
    turns = any(table.most_taps > MOST_TAPS for table in tables.values())
    if target is None or (turns and target.buffer.kind is Kind.RESULTS):
        folded = source
        for level, table in tables.items():
            folded = folded.resized(level, table.extent, table.used)
        target = program.allocate(folded, beside=[source])

    steps, counts = program.steps, count_factors(program, target)
    length, row_counts, looped = _join_rows(source, target, max(tables, default=-1), counts)
    starts = source.start, target.start, source.position
    row = Row(
        length,
        *starts,
        *row_counts.flat(steps.needs.counting),
        _prefetched(source, tables, program),
    )

    # There are always three loops, and those that have taps go innermost.
    levels = [_ONCE] * (LANES - looped)
    for level in sorted(range(looped), key=lambda level: level in tables):
        table = tables.get(level) or evenly_spaced(target.shape[level], target.extents[level])
        windows = table.windows, table.first, table.used, table.dilation
        position_step = program.cuts[level].dimension.position_step
        pitches = source.pitches[level], target.pitches[level], position_step
        levels.append(Level(*windows, *pitches, *counts[level].flat(FLOAT64)))

    access = program.reader(source), program.writer(target)
    loop = _taps(program, [tables[level] for level in sorted(tables)], turns)
    merge = program.merge_of_taps(source, all_present=not (turns or loop.leaves_out))
    kernel = _kernel(steps, merge, *access, loop, row_range(steps, int(np.max(length))))
    program.add(
        kernel, source.buffer, target.buffer, Bits(source.buffer, 0), *levels, row, program.numbers
    )
    return target


def every_stride(program: Program, source: Block, level: int, cut: Cut) -> Block:
    """Given the windows that start at every position, keep those that the call wants."""
    if cut.axis.stride == 1:
        return source
    return across(program, source, {level: evenly_spaced(cut.extent, cut.used, cut.axis.stride)})


def is_large_input(source: Block) -> bool:
    return source.buffer.kind is Kind.VALUES and source.buffer.length >= LARGE_INPUT


def _prefetched(source: Block, tables: dict[int, Table], program: Program) -> int:
    """Count the elements to prefetch for each window, if they are short rows of a large input."""
    if (
        not is_large_input(source)
        or WIDTH not in tables
        or source.pitches[WIDTH] > LONGEST_PREFETCHED
    ):
        return 0
    return min(math.ceil(advance(program.cuts[WIDTH].axis)), MOST_TAPS) * source.pitches[WIDTH]


def _taps(program: Program, tables: list[Table], turns: bool) -> Taps:
    # An element that a maximum meets twice changes nothing, so it need not be left out.
    repeats = program.problem.reducer.merge in (larger, smaller) and not program.steps.needs.counted
    at_once, leaves_out = [1, 1], False
    for table in tables:
        taps = math.ceil(table.most_taps / math.ceil(table.most_taps / MOST_TAPS))  # in equal turns
        each = table.windows["taps"]
        leaves_out |= bool((each == 0).any() or (not repeats and (each % taps).any()))
        at_once.append(taps)
    return Taps(at_once[-2], at_once[-1], turns, leaves_out, any(each.by_area for each in tables))


def _join_rows(
    source: Block, target: Block, folded: int, counts: list[Factors]
) -> tuple[Varying, Factors, int]:
    """Make rows as long as memory allows, from the levels after the last one that is `folded`.

    Give their length, the factors of their counts, and the number of levels that remain as loops.
    """
    length, width, factors = target.extents[LANES], target.shape[LANES], counts[LANES]
    for level in range(WIDTH, folded, -1):
        follows = source.pitches[level] == target.pitches[level] == width
        # Where all tiles differ, a table for a whole tile of each would be as large as the result.
        distinct = len(factors.rows) > 1 or (len(counts[level].rows) > FEW_TABLES and width >= 64)
        if distinct or not (follows or target.shape[level] == 1):
            return length, factors, level + 1
        length = length + (target.extents[level] - 1) * width
        width, factors = width * target.shape[level], counts[level].times(factors)
    return length, factors, folded + 1
