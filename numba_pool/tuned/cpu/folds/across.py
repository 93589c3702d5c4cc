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
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint64

from ...._engine.reduction import Numbers
from ....reducers import larger, smaller
from ...steps import Steps
from ..intrinsics import unrolled_range
from ..threads import CACHE_LINE
from .buffers import Kind, Merge, Pass, Reader, Writer, pass_kernel, row_range, state_reader
from .program import Block, Program, changed
from .tiles import LANES, Table, Varying, evenly_spaced

MOST_TAPS = 4  # in one turn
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


class Taps(NamedTuple):
    """The constants of the loop.

    Attributes
    ----------
    rows, columns
        The taps that one turn takes, along the middle level and the inner one.
    turns
        A window may take several turns.
    leaves_out
        A window may lack some of those taps. Otherwise it reads its last tap again in their place.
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
    _empty, weigh, counting = steps.empty, steps.weigh, steps.needs.counting.type
    reread, rows, taps = state_reader(steps), loop.rows, loop.columns
    turns, leaves_out, by_area = loop.turns, loop.leaves_out, loop.by_area

    @pass_kernel
    def across(
        source: object,
        target: object,
        outer: Level,
        middle: Level,
        inner: Level,
        row: Row,
        numbers: Numbers,
    ) -> None:
        first_factor = uint64(row.first_factor)
        for line in range(outer.used * middle.used):
            a, b = divmod(line, middle.used)
            z = outer.windows[uint64(outer.first + a)].start
            down = middle.windows[uint64(middle.first + b)]
            top, height = down.start, down.taps
            factor = outer.factors[uint64(outer.first_factor + a)]
            factor *= middle.factors[uint64(middle.first_factor + b)]

            for c in range(inner.used):
                window = inner.windows[uint64(inner.first + c)]
                left, width = window.start, window.taps
                first_weight, last_weight = window.first_weight, window.last_weight
                count = counting(factor * inner.factors[uint64(inner.first_factor + c)])
                to = uint64(
                    row.target + a * outer.out_pitch + b * middle.out_pitch + c * inner.out_pitch
                )

                for turn in range((max(width, 1) + taps - 1) // taps if turns else 1):
                    for i in row_range(row.length):
                        state = reread(target, to + i, 0, turn > 0, numbers) if turns else _empty
                        for tap in unrolled_range(rows * taps):
                            j, k = tap // taps, tap % taps + turn * taps
                            y = top + min(j, max(height - 1, 0)) * middle.dilation
                            x = left + min(k, max(width - 1, 0)) * inner.dilation
                            at = row.source + z * outer.pitch + y * middle.pitch + x * inner.pitch
                            position = row.position + z * outer.position_step
                            position += y * middle.position_step + x * inner.position_step
                            present = (j < height) & (k < width) if leaves_out else True
                            new = read(source, uint64(at) + i, position, present, numbers)
                            if by_area:
                                weight = last_weight if k == width - 1 else 1.0
                                new = weigh(new, first_weight if k == 0 else weight)
                            state = merge(state, new) if turns or tap > 0 else new
                        write(target, to + i, state, count * row.factors[first_factor + i], numbers)

    return across


def across(
    program: Program, source: Block, tables: dict[int, Table], target: Block | None = None
) -> Block:
    """Fold the windows in the `tables` of up to two levels, into `target` or else into scratch."""
    turns = any(table.most_taps > MOST_TAPS for table in tables.values())
    if target is None or (turns and target.buffer.kind is Kind.RESULTS):
        shape, extents = source.shape, source.extents
        for level, table in tables.items():
            shape, extents = (
                changed(shape, level, table.extent),
                changed(extents, level, table.used),
            )
        target = program.allocate(shape, extents, [source])

    counts = _count_factors(program, target)
    row, looped = _join_rows(program, source, target, max(tables, default=-1), counts)
    # The loops that have taps go innermost.
    order = [level for level in range(looped) if level not in tables] + sorted(tables)
    levels = [Level(evenly_spaced(1, 1).windows, 0, 1, 1, 0, 0, 0, np.ones(1), 0)] * (
        3 - len(order)
    )
    taps = [1] * len(levels)
    for level in order:
        table = tables.get(level) or evenly_spaced(target.shape[level], target.extents[level])
        factors, which = counts[level]
        taps.append(-(-table.most_taps // -(-table.most_taps // MOST_TAPS)))  # in equal turns
        levels.append(
            Level(
                windows=table.windows,
                first=table.first,
                used=table.used,
                dilation=table.dilation,
                pitch=source.pitches[level],
                out_pitch=target.pitches[level],
                position_step=program.cuts[level].dimension.position_step,
                factors=factors.ravel(),
                first_factor=which * factors.shape[1],
            )
        )

    # An element that a maximum meets twice changes nothing, so it need not be left out.
    steps = program.steps
    repeats = program.problem.reducer.merge in (larger, smaller) and not steps.needs.counted
    counts_of_taps = [level.windows["taps"] for level in levels]
    leaves_out = any(
        (each == 0).any() or (not repeats and (each % at_once).any())
        for each, at_once in zip(counts_of_taps, taps, strict=True)
    )
    loop = Taps(taps[1], taps[2], turns, leaves_out, any(each.by_area for each in tables.values()))
    access = program.reader(source), program.writer(target)
    kernel = _kernel(steps, program.merge, *access, loop, row_range(steps, int(np.max(row.length))))
    program.add(kernel, source.buffer, target.buffer, *levels, row, program.numbers)
    return target


Factors = tuple[np.ndarray, Varying]  # a row for each distinct tile, and which row each tile has


def _count_factors(program: Program, target: Block) -> list[Factors]:
    """Give the count that a result is finished with, as a product of one factor for each axis."""
    problem, reduction = program.problem, program.problem.reduction
    factors: list[Factors] = [(np.ones((1, size)), 0) for size in target.shape]
    if target.buffer.kind is not Kind.RESULTS or program.steps.needs.counted:
        return factors
    common = 1.0
    if reduction.divisor or problem.footprint is not None:
        common = reduction.divisor or problem.windows.most_taps
    else:
        for level, cut in enumerate(program.cuts[:LANES]):
            taps, which = cut.count_taps(reduction.count_padding)
            # Dividing each axis by its own share of the unit leaves a whole window exactly 1.
            share = 1 if reduction.unit == 1 else cut.dimension.asked.kernel
            factors[level], common = (taps[:, : target.shape[level]] / share, which), common * share
    factors[LANES] = factors[LANES][0] * (common / reduction.unit), 0
    return factors


def _join_rows(
    program: Program, source: Block, target: Block, folded: int, counts: list[Factors]
) -> tuple[Row, int]:
    """Make rows as long as memory allows. Also give the number of levels that remain as loops."""
    length, width, (factors, which) = target.extents[LANES], target.shape[LANES], counts[LANES]
    level = LANES - 1
    while level > folded:
        if target.shape[level] > 1 and not source.pitches[level] == target.pitches[level] == width:
            break
        slower, slower_which = counts[level]
        if len(factors) > 1 or (len(slower) > FEW_TABLES and width >= CACHE_LINE):
            break  # the table of factors would be as large as the result
        length = length + (target.extents[level] - 1) * width
        factors, which = (slower[:, :, None] * factors[0]).reshape(len(slower), -1), slower_which
        width, level = width * target.shape[level], level - 1
    factors = factors.astype(program.steps.needs.counting).ravel()
    return Row(
        length, source.start, target.start, source.position, factors, which * width
    ), level + 1
