"""Finding a tile and reading it. Borders, masks, `nodata`, NaN and 16-bit floats all end here.

`tiling` says how a tile is laid out. Offsets in it are unsigned, since Numba tests a signed index
for being negative, and that test stops a loop from being vectorised.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import BOOL, compare_type, highest_value
from ...._engine.axes import CVAL, NO_ELEMENT, source_index, window
from ...._engine.finishing import is_left_out
from ...._engine.reduction import Numbers
from ....reducers import Number
from ..intrinsics import loader, simd_range

MISSING, VALID, NAN = np.uint8(0), np.uint8(1), np.uint8(2)
_TOTALS = "slots", "results", "input_rows", "output_rows", "has_holes", "valid"
TOTALS_RECORD = np.dtype([(name, np.int64) for name in _TOTALS])


class Tile(NamedTuple):
    """All about a thread's tile but its values. The arrays have room for the largest tile.

    Attributes
    ----------
    axes
        A record for each axis.
    totals
        One record, which says how much of the other arrays is in use.
    flags
        For each slot: `VALID`, `MISSING` or `NAN`. A slot that is not valid is a *hole*.
    input_rows, output_rows, result_rows
        Where each row begins in the input, in the output, and among the tile's own results.
    starts
        The first slot of each window. If this is empty, there is a result for every slot instead,
        of which the unwanted ones are never stored.
    """

    axes: np.ndarray
    totals: np.ndarray
    flags: np.ndarray
    input_rows: np.ndarray
    output_rows: np.ndarray
    result_rows: np.ndarray
    starts: np.ndarray


class EdgeOffsets(NamedTuple):
    """The offsets of all a window's taps, of those that leave as it slides, and of the new ones."""

    whole: np.ndarray
    leaving: np.ndarray
    entering: np.ndarray


@register_jitable
def _list_grid(counts: np.ndarray, pitches: np.ndarray, first: int, offsets: np.ndarray) -> int:
    """List the offset of each point of a grid in row-major order, and give their number."""
    offsets[0], done = first, 1
    for number in range(len(counts) - 1, -1, -1):
        pitch = np.uint64(pitches[number])
        for point in range(done, done * counts[number]):
            offsets[np.uint64(point)] = offsets[np.uint64(point - done)] + pitch
        done *= counts[number]
    return done


@register_jitable
def _find_run(slot: int, axis: np.record, table: np.ndarray) -> tuple[int, int]:
    """Give the offset in the input of a slot's element, and how many slots go on evenly from it.

    Where there is no element, the offset is `CVAL` or `NO_ELEMENT`.
    """
    position, length = axis.start + slot * axis.step, axis.slots - slot
    if axis.end_to_end:
        number, tap = divmod(slot, axis.span)
        start, stop = window(axis.first + number, axis, table)
        position = start + tap * axis.step
        if position >= stop:
            return NO_ELEMENT, axis.span - tap
        length = (stop - position - 1) // axis.step + 1
    if 0 <= position < axis.size:
        return position * axis.input_pitch, min(length, (axis.size - position - 1) // axis.step + 1)
    index = source_index(position, axis.size, axis.border)
    return index if index < 0 else index * axis.input_pitch, 1


@register_jitable
def _combined(offset: int, other: int) -> int:
    """Add the offsets along two axes, unless one of them has no element."""
    return offset + other if min(offset, other) >= 0 else min(offset, other)


@njit(_nrt=False)
def locate_tile(task: int, planned: np.ndarray, table: np.ndarray, tile: Tile) -> None:
    """Fill in all of a tile but its flags."""
    axes, totals = tile.axes, tile.totals[0]
    pitch, last_start, first_output = 1, 0, 0
    for number in range(len(axes) - 1, -1, -1):
        axes[number] = planned[number]
        axis = axes[number]
        task, part = divmod(task, axis.parts)
        # The tile has `count` windows from number `first` on, and begins at position `start`.
        entry = axis.parts_at + 2 * part
        axis.first, axis.count = table[entry], table[entry + 1]
        axis.start = window(axis.first, axis, table)[0]
        stop = window(axis.first + (axis.count - 1) * axis.period, axis, table)[1]
        axis.slots = (stop - axis.start - 1) // axis.step + 1
        if axis.end_to_end:
            axis.slots = axis.count * axis.span
        # These are the distances between neighbouring slots, windows and results.
        axis.pitch, axis.window_pitch = pitch, pitch * axis.advance
        axis.output_step = axis.output_pitch * axis.period
        pitch *= axis.slots
        last_start += (axis.count - 1) * axis.window_pitch
        first_output += axis.first * axis.output_pitch
    totals.slots, totals.results = pitch, last_start + 1

    counts, pitches, steps = axes["count"], axes["window_pitch"], axes["output_step"]
    totals.output_rows = _list_grid(counts[:-2], steps, first_output, tile.output_rows)
    if len(tile.starts):
        totals.results = _list_grid(counts, pitches, 0, tile.starts)
        for row in range(totals.output_rows):
            tile.result_rows[row] = row * counts[-2] * counts[-1]
    else:
        _list_grid(counts[:-2], pitches, 0, tile.result_rows)

    rows, done = tile.input_rows, 1
    rows[0] = 0
    for number in range(len(axes) - 3, -1, -1):
        for slot in range(axes[number].slots - 1, -1, -1):  # slot 0 overwrites what the others read
            offset = _find_run(slot, axes[number], table)[0]
            for earlier in range(done):
                rows[slot * done + earlier] = _combined(rows[earlier], offset)
        done *= axes[number].slots
    totals.input_rows = done


@njit(_nrt=False)
def find_offsets(tile: Tile, taps: np.ndarray, offsets: np.ndarray) -> None:
    """Find the distance from a window's first slot to each tap, which is a row of coordinates."""
    for tap in range(len(taps)):
        offset = 0
        for number in range(len(tile.axes)):
            offset += taps[tap, number] * tile.axes[number].pitch
        offsets[tap] = offset


@functools.cache
def tile_reader(
    source: np.dtype,
    masked: bool,
    skips: bool,
    contiguous: bool,
    convert: Callable[[Number], Number],
    held: np.dtype,
) -> Callable[..., None]:
    """Give the kernel that reads a tile, and has `convert` turn each element into a `held`.

    A hole gets NaN, or else the highest value, so that it sorts last. If rows are `contiguous` in
    the input, LLVM must know that to read them with vector loads. Unless the call `skips` some
    elements, it need not look for `nodata`.
    """
    load, element, dtype = loader(source), compare_type(source), held.type
    hole = dtype(np.nan if held.kind == "f" else True if held == BOOL else highest_value(held))

    @register_jitable
    def classify(value: Number, is_hidden: bool, numbers: Numbers) -> tuple[Number, np.uint8]:
        flag = MISSING if is_hidden | is_left_out(value, numbers) else VALID
        flag = NAN if (flag == VALID) & (value != value) else flag
        return dtype(convert(value)) if flag == VALID else hole, flag

    @njit(_nrt=False)
    def read_tile(
        input: np.ndarray,
        mask: np.ndarray,
        table: np.ndarray,
        numbers: Numbers,
        tile: Tile,
        values: np.ndarray,
    ) -> None:
        along, bands, totals, flags = tile.axes[-2], tile.axes[-1].slots, tile.totals[0], tile.flags
        step = np.uint64(1 if contiguous else along.step * along.input_pitch)
        totals.has_holes, slot = False, 0
        for index in simd_range(totals.slots):
            flags[index] = VALID
        while slot < along.slots:
            column, length = _find_run(slot, along, table)
            for row in range(totals.input_rows):
                start = _combined(tile.input_rows[row], column)
                first = np.uint64((row * along.slots + slot) * bands)
                if start < 0:
                    value, flag = classify(element(numbers.cval), start != CVAL, numbers)
                    totals.has_holes |= flag != VALID
                    for index in simd_range(length * bands):
                        values[first + index], flags[first + index] = value, flag
                    continue

                # Most runs have no hole. So copy a run plainly, and read it again if it had one.
                has_holes = False
                for index in simd_range(length * bands):
                    there = np.uint64(start) + index * step
                    value, is_hidden = load(input[there]), masked and mask[there] != 0
                    has_holes |= is_hidden | (skips and is_left_out(value, numbers))
                    has_holes |= value != value
                    values[first + index] = dtype(convert(value))
                totals.has_holes |= has_holes
                for index in simd_range(length * bands if has_holes else 0):
                    there = np.uint64(start) + index * step
                    value, is_hidden = load(input[there]), masked and mask[there] != 0
                    values[first + index], flags[first + index] = classify(
                        value, is_hidden, numbers
                    )
            slot += length

    return read_tile
