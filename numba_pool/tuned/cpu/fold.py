"""The maximum, minimum, sum and mean of `reduce_windows` on the CPU, for any types and any axes.

A fold can be taken one axis at a time. For each row of a tile, `fold_rows` merges its lines into
one row of scratch with plain vector loads, and then merges along that. Integers are added in the
narrowest type that is sure to hold their sum, so bytes take 32 lanes.

Where elements are missing, or windows are cut short, a second plane of scratch holds 1 for each
element that is there. The same merges turn it into counts, or for extremes into signs of life.

An axis whose windows overlap a great deal *slides*: windows of 4 are merged at every place, those
into windows of 16, and so on, so that the cost grows with the logarithm of the window.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._core.operator import Problem
from ..._reduce.rounding import converter, to_integer
from ..axes import STRIDED, Axis, bounds_table
from ..folds import ADD, MAX, Fold, describe_fold, is_even, most_taps
from ..rows import Kernel
from .lattice import (
    UNIT,
    WORK,
    filled,
    lay_out,
    list_lines,
    look_ahead,
    missing_values,
    peel,
    taps_of,
    tile_of,
    used_axes,
)
from .simd import (
    lane_numbers,
    load,
    load_edge,
    load_phases,
    prefetch,
    put,
    short_loop,
    splat,
    vector_of,
    where,
)
from .threads import runner
from .tiles import aligned, inlined

VECTOR = 64  # bytes
ROW = 2**14  # bytes in a row of scratch, which stays in the fastest cache
TILE = 2**18  # bytes in a tile's scratch, unless windows need more
LONG_INNER = 512  # elements stored together, from which they are a row by themselves
LONE_INNER = 128  # or bytes, for short plain blocks along one axis
WIDE = 2048  # elements along a row in one window, from which it is read in pieces
PIECE = 1024  # elements
SHUFFLED = 2**16  # elements in the array, from which a small stride has a kernel of its own
SHORT_ROW = 64  # elements
BATCH = 4  # lines that are read side by side
HALVED = 64  # windows that are halved together


class Part(NamedTuple):
    """A stretch of some lines, and where in a row of scratch it is merged."""

    first_line: int
    stop_line: int
    start: int
    length: int
    to: int
    marks: int
    fresh: bool  # whether nothing is there yet
    ahead: int


class Run(NamedTuple):
    """The windows along a row of scratch, and where their totals go."""

    start: int
    to: int
    columns: int
    inner: int
    taps: int
    step: int
    ahead: int  # how far to prefetch, if the row is not scratch but the input itself


@inlined
def _merged(merge: int, total: Any, value: Any) -> Any:
    if merge == ADD:
        return total + value
    wins = value > total if merge == MAX else value < total
    return where(value != value, value, where(wins, value, total))


@inlined
def _along(merge: int, total: Any, values: np.ndarray, at: int, taps: int, step: int) -> Any:
    """Merge some evenly spaced vectors into `total`."""
    for tap in range(taps):
        short_loop()
        total = _merged(merge, total, load(values, at + tap * step, total))
    return total


@inlined
def _slide(
    merge: int, none: Any, values: Any, aside: Any, first: int, length: int, taps: int, step: int
) -> None:
    """Replace `length` values by the fold of the `taps` that start at each.

    Each round sets the odd taps aside, and leaves a quarter as many, each made of four.
    """
    lanes, start = len(none), first
    while True:
        odd = taps if taps <= 8 else taps % 4
        for at in range(0, length if odd else 0, lanes):
            total = load(aside, at, none) if start > first else none
            total = _along(merge, total, values, start + at, odd, step)
            if odd == taps:
                put(values, first + at, total)
            else:
                put(aside, at, total)
        if odd == taps:
            return
        start, taps = start + odd * step, taps // 4
        for at in range(start, start + length + (taps - 1) * 4 * step, lanes):
            near = _merged(merge, load(values, at, none), load(values, at + step, none))
            far = _merged(
                merge, load(values, at + 2 * step, none), load(values, at + 3 * step, none)
            )
            put(values, at, _merged(merge, near, far))
        step *= 4


@inlined
def _fill(values: np.ndarray, start: int, stop: int, none: Any) -> None:
    for at in range(start, stop, len(none)):
        put(values, at, none)


@inlined
def _merge_lines(merge: int, none: Any, source: Any, lines: Any, line: Any, part: Part) -> None:
    for at in range(0, part.length, len(none)):
        total = none if part.fresh else load(line, part.to + at, none)
        for each in range(part.first_line, part.stop_line):
            short_loop()
            place = lines[np.uint64(each)] + part.start + at
            prefetch(source, place + part.ahead)
            prefetch(source, place + part.ahead + len(none) // 2)
            total = _merged(merge, total, load_edge(source, place, none, True))
        put(line, part.to + at, total)


@inlined
def _merge_present(
    merge: int, none: Any, inputs: Any, lines: Any, line: Any, part: Part, missing: Any
) -> None:
    """Do `_merge_lines` without what is missing, and mark the rest in the second plane."""
    (source, mask), (skips_nan, skips_nodata, nodata) = inputs, missing
    for at in range(0, part.length, len(none)):
        total = none if part.fresh else load(line, part.to + at, none)
        marks = none if part.fresh else load(line, part.marks + at, none)
        for each in range(part.first_line, part.stop_line):
            short_loop()
            place = lines[np.uint64(each)] + part.start + at
            prefetch(source, place + part.ahead)
            value = load_edge(source, place, nodata, True)
            absent = (value != value) & skips_nan | (value == nodata) & skips_nodata
            if len(mask):
                absent = absent | (load_edge(mask, place, nodata, True) != 0)
            total = where(absent, total, _merged(merge, total, splat(value, none)))
            marks = where(absent, marks, _merged(merge, marks, splat(1, none)))
        put(line, part.to + at, total)
        put(line, part.marks + at, marks)


# The ways to merge along a row. A vector may hang over, onto results that are still to come.


@inlined
def _by_shuffles(merge: int, none: Any, line: Any, totals: Any, run: Run, known: Any) -> None:
    """A vector holds a tap of neighbouring windows, whose stride and channels are `known`."""
    stride, channels = len(known[0]), len(known[1])
    for at in range(0, run.columns * channels, len(none) // channels * channels):
        total = none
        for tap in range(0, run.taps, stride):
            short_loop()
            place = run.start + at * stride + tap * channels
            picked = load_phases(line, place, none, False, known[0], known[1])
            for phase in range(stride):
                if tap + phase < run.taps:
                    total = _merged(merge, total, picked[phase])
        put(totals, run.to + at, total)


@inlined
def _tap(line: np.ndarray, at: int, none: Any, ahead: int) -> Any:
    if ahead:
        prefetch(line, at + ahead)
    return load_edge(line, at, none, ahead > 0)


@inlined
def _by_halving(
    merge: int, none: Any, line: Any, totals: Any, run: Run, known: Any, listed: Any, spare: Any
) -> None:
    """Merge each window into a few columns, and then all the windows' columns pair by pair."""
    channels, (lefts, widths), numbers = len(known[1]), listed, lane_numbers(none)
    few = 2
    while few < run.taps and 2 * few * channels <= len(none):
        few *= 2
    for first in range(0, run.columns, HALVED):
        columns = min(HALVED, run.columns - first)
        for column in range(columns):
            at = run.start + lefts[np.uint64(first + column)]
            left, total = widths[np.uint64(first + column)] * channels, none
            while left > few * channels:
                short_loop()
                total = _merged(merge, total, _tap(line, at, none, run.ahead))
                at, left = at + few * channels, left - few * channels
            last = _merged(merge, total, _tap(line, at, none, run.ahead))
            total = where(numbers < left, last, total)
            put(spare, column * few * channels, total)
        each = few
        while each > 1:
            each //= 2
            for at in range(0, columns * each * channels, len(none) // channels * channels):
                even, odd = load_phases(spare, 2 * at, none, False, (0, 1), known[1])
                if each > 1:  # what hangs over was read just now
                    put(spare, at, _merged(merge, even, odd))
                else:
                    put(totals, run.to + first * channels + at, _merged(merge, even, odd))


@inlined
def _by_columns(merge: int, none: Any, line: Any, totals: Any, run: Run, listed: Any) -> None:
    """A vector holds channels of one window."""
    lefts, widths = listed
    for column in range(run.columns):
        start, taps = run.start + lefts[np.uint64(column)], widths[np.uint64(column)]
        for at in range(0, run.inner, len(none)):
            total = _along(merge, none, line, start + at, taps, run.step)
            put(totals, run.to + column * run.inner + at, total)


@register_jitable
def _list_columns(
    width: Any, inner: int, table: np.ndarray, evenly: int, piece: int, cut: bool
) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Give the first column in a row of scratch, its length, and its windows' places and taps."""
    left = width.first * width.stride - width.before
    span = (width.extent - 1) * width.stride + (width.kernel - 1) * width.dilation + 1
    count, leap = 0 if evenly else width.extent, width.stride * inner
    lefts, widths = np.empty(count, np.int64), np.empty(count, np.int64)
    if evenly or width.slides or not cut:
        taps = 1 if width.slides else width.kernel
        for column in range(count):
            lefts[column], widths[column] = column * leap, taps
        return left, piece or span, lefts, widths
    left, end = width.size, 0  # scratch leaves the padding out
    for column in range(count):
        short_loop()
        start, taps = taps_of(column, width, table)
        lefts[column], widths[column] = start, taps
        left, end = min(left, start), max(end, start + (taps - 1) * width.dilation + 1)
    for column in range(count):
        short_loop()
        lefts[column] = (lefts[column] - left) * inner
    return left, piece or end - left, lefts, widths


@register_jitable
def _survey(tile: np.ndarray) -> tuple[int, bool, bool]:
    """Count a whole window's taps. Tell whether any may have fewer, and whether lines slide."""
    taps, cut, sliding = 1, False, False
    for place in range(len(tile)):
        short_loop()
        axis = tile[place]
        start = axis.first * axis.stride - axis.before
        end = start + (axis.extent - 1) * axis.stride + (axis.kernel - 1) * axis.dilation
        cut |= axis.kind > STRIDED or start < 0 or end >= axis.size
        taps, sliding = taps * axis.kernel, sliding | (axis.slides > 0 and place < len(tile) - 2)
    return taps, cut, sliding


@inlined
def _locate_row(row: int, tile: np.ndarray, wanted: int) -> tuple[int, int]:
    """Give where a finished row is in scratch, and where it goes in the result."""
    at, to, pitch = 0, tile[-2].first * tile[-1].size, wanted
    for place in range(len(tile) - 3, -1, -1):
        axis = tile[place]
        row, index = peel(row, axis.extent)
        at += index * (axis.stride if axis.slides else 1) * pitch
        to, pitch = to + (axis.first + index) * axis.out_pitch, pitch * axis.slots
    return at, to


@functools.cache
def _kernel(fold: Fold, stride: int, channels: int, direct: bool, convert: Any) -> Any:
    """`stride` and `channels` are 0, unless shuffles are to be made for them.

    Plain blocks with nothing missing are halved `direct` from the input, without a row of scratch.
    """
    (merge, number, real, result, divides), neutral = fold, fold.neutral
    lanes = VECTOR // np.dtype(real).itemsize
    double, known = 2 * lanes, ((0,) * stride, (0,) * channels)
    bits = 8 * np.dtype(real).itemsize
    shifts = divides and convert is to_integer and np.dtype(real).kind != "f" and bits < 64
    halves = bool(channels and not stride)

    @njit
    def fold_rows(
        task: int,
        source: np.ndarray,
        mask: np.ndarray,
        target: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        skips_nan: int,
        skips_nodata: int,
        nodata: np.ndarray,
        fill: np.ndarray,
        evenly: int,
        piece: int,
        ahead: int,
    ) -> None:
        """Windows lie `evenly` in a row of scratch if that holds the padding too.

        A wide window is a row by itself, and is read a `piece` of columns at a time.
        """
        tile, rows, most_lines = tile_of(task, layout)
        none, nones = vector_of(neutral, lanes), vector_of(neutral, double)
        missing = skips_nan > 0, skips_nodata > 0, vector_of(number(nodata[0]), lanes)
        (taps, cut, sliding), width, inner = _survey(tile), tile[-2], tile[-1].size
        counted = missing[0] or missing[1] or len(mask) > 0 or (cut and divides)
        left, span, lefts, widths = _list_columns(width, inner, table, evenly, piece, cut)
        margin, wanted = max(-left, 0) * inner, width.extent * inner
        length = (min(left + span, width.size) - max(left, 0)) * inner
        room = 0 if direct else (span * inner // lanes + 10) * lanes
        size = (rows * wanted // lanes + 4) * lanes
        lines, spare_size = np.empty(most_lines, np.int64), max(room, size * sliding)
        scratch = aligned(2 * room + 2 * size + max(spare_size, (HALVED + 2) * lanes), real)
        line, totals = scratch[: 2 * room], scratch[2 * room : 2 * room + 2 * size]
        spare = scratch[2 * room + 2 * size :]
        if sliding:
            _fill(totals, 0, (1 + counted) * size, none)

        # Along the fastest outer axis, whole windows need not be listed anew.
        steady = tile[-3].slots if len(tile) > 2 and not (cut or sliding) else 1
        leap = tile[-3].stride * tile[-3].pitch if steady > 1 else 0
        count = moved = ready = 0
        for row in range(rows):
            moved += leap
            if row == ready:
                count, moved, ready = list_lines(lines, row, tile, table)[0], 0, row + steady
            for wide in range(width.extent if piece else 1):
                first, reach, columns = max(left, 0) * inner, length, width.extent
                if piece:
                    start, reach = taps_of(wide, width, table)
                    first, reach, columns = start * inner, reach * inner, 1
                    lefts[0], widths[0] = 0, piece
                if direct:
                    first += lines[0] + moved
                    run = Run(first, row * wanted, columns, inner, taps, 0, ahead)
                    _by_halving(merge, none, source, totals, run, known, (lefts, widths), spare)
                    continue
                fresh = count > 0 and reach > 0 and not piece
                if not fresh or width.slides or row == 0:
                    _fill(line, 0, (1 + counted) * room, none)

                for batch in range(0, count, BATCH):
                    done = 0
                    while done < reach:
                        extent = min(reach - done, piece * inner) if piece else reach
                        some = batch, min(batch + BATCH, count)
                        part = Part(
                            *some, moved + first + done, extent, margin, room + margin, fresh, ahead
                        )
                        # Vectors hang over the end, so what lies there is put back.
                        edge = margin + extent
                        kept, marked = load(line, edge, nones), load(line, room + edge, none)
                        if counted:
                            _merge_present(merge, none, (source, mask), lines, line, part, missing)
                            put(line, room + edge, marked)
                        else:
                            _merge_lines(merge, nones, source, lines, line, part)
                        put(line, edge, kept)
                        done += extent
                    fresh = False

                for plane in range(1 + counted):
                    base, to = plane * room, plane * size + row * wanted + wide * inner
                    kernel, step = width.kernel, width.dilation * inner
                    if width.slides:
                        places = ((width.extent - 1) * width.stride + 1) * inner
                        _slide(merge, nones, line, spare, base, places, kernel, step)
                        kernel = 1
                    run = Run(base, to, columns, inner, kernel, step, 0)
                    if stride:
                        _by_shuffles(merge, none, line, totals, run, known)
                    elif halves:
                        _by_halving(merge, none, line, totals, run, known, (lefts, widths), spare)
                    elif evenly:
                        for at in range(0, wanted, double):
                            put(
                                totals, to + at, _along(merge, nones, line, base + at, kernel, step)
                            )
                    else:
                        _by_columns(merge, none, line, totals, run, (lefts, widths))

        pitch, finished = wanted, 1
        for place in range(len(tile) - 3, -1, -1):
            axis = tile[place]
            step = pitch * axis.dilation
            for plane in range(1 + counted if axis.slides else 0):
                places = rows * wanted - (axis.kernel - 1) * step
                _slide(merge, nones, totals, spare, plane * size, places, axis.kernel, step)
            pitch, finished = pitch * axis.slots, finished * axis.extent

        # A tile of whole rows that does not slide is one run of the result.
        broken = sliding or width.extent < width.windows
        blank, length = target.dtype.type(fill[0]), wanted if broken else rows * wanted
        shift = 0
        while shifts and not counted and 2 << shift <= taps and taps & (taps - 1) == 0:
            shift += 1
        shift, half = shift & (bits - 1), taps // 2
        for row in range(finished if broken else 1):
            at, to = _locate_row(row, tile, wanted)
            values, written = totals[at : at + length], target[to : to + length]
            counts = totals[size + at : size + at + length]
            for place in range(length if counted else 0):
                value = result(values[place])
                value = convert(value / result(counts[place]) if divides else value, blank)
                written[place] = blank if counts[place] == neutral else value
            if shifts and shift:  # as below, but in the narrow lanes of the sums
                for place in range(length):
                    whole = np.int64(values[place])
                    lifted = real(whole + real(half - 1) + real(whole >> shift & 1))
                    written[place] = convert(real(lifted >> shift), blank)
                continue
            for place in range(0 if counted else length):
                value = result(values[place])
                written[place] = convert(value / result(taps) if divides else value, blank)
            for place in range(length if len(vacant) else 0):
                vacant[np.uint64(to + place)] = counts[place] == neutral

    return fold_rows


def _span(axis: Axis, windows: int) -> int:
    """Count the places under so many strided windows, padding included."""
    return (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1


def _overlap(axis: Axis) -> float:
    """Give how many windows read the average place, or 0 if they could not slide."""
    return axis.windows * most_taps(axis) / _span(axis, axis.windows) * (axis.kind == STRIDED)


def _tile_shape(axes: list[Axis], slides: list[bool], itemsize: int, direct: bool) -> list[int]:
    """Keep scratch in cache, but make each sliding axis several windows long."""
    *outer, width, inner = axes
    apart = max(width.size // width.windows, 1) if width.kind > STRIDED else width.stride
    least = 4 * -(-_span(width, 1) // width.stride) if slides[-2] else 1
    columns = max((TILE if direct else ROW) // (itemsize * apart * inner.size), least)
    if not any(slides[:-2]):
        reads = math.prod(map(most_taps, outer)) * apart
        results = min(TILE // itemsize // 2, WORK // reads) // inner.size
        row = filled([width], max(min(columns, results), least, 256 // (apart * inner.size)))
        return [*filled(outer, results // row[0]), *row, inner.size]
    times = 8 // 2 ** (sum(slides[:-2]) - 1)
    extents, rows = [1] * len(outer), 1
    for place, axis in enumerate(outer):
        if slides[place]:
            (extents[place],) = filled([axis], max(times * _span(axis, 1) // axis.stride, 8))
            rows *= _span(axis, extents[place])
    fitting = max(TILE // itemsize // rows, 4 * VECTOR // itemsize) // inner.size
    row = filled([width], max(min(columns, fitting), least))
    return [*extents, *row, inner.size]


def _additions(axes: list[Axis], slides: list[bool], wide: bool) -> int:
    """Bound how many additions in a row a term passes through."""
    lines = math.prod(
        most_taps(a) for a, slide in zip(axes[:-2], slides, strict=False) if not slide
    )
    slid = sum(4 * a.kernel.bit_length() for a, slide in zip(axes, slides, strict=True) if slide)
    columns = 0 if slides[-2] else most_taps(axes[-2])
    return slid + (lines * columns if wide else lines + columns)


def _plain_blocks(axes: list[Axis]) -> bool:
    """Tell whether only the width is pooled, by whole windows that do not overlap."""
    *outer, width, _ = axes
    lone = all(axis.kernel == 1 for axis in outer)
    return lone and all(map(is_even, axes)) and width.kernel <= width.stride


def poorly_filled(problem: Problem) -> bool:
    """Tell whether a row's overhead, or each window's, would outweigh the merging."""
    width, inner = used_axes(problem)[-2:]
    narrow = width.kind > STRIDED and width.kernel <= 4
    large = problem.batches * math.prod(problem.windows.shape) >= SHUFFLED
    return large and inner.size == 1 and (narrow or width.size <= SHORT_ROW)


def plan(problem: Problem) -> Kernel:
    reduction, axes = problem.options[0], used_axes(problem)
    short = _plain_blocks(axes) and axes[-2].kernel <= SHORT_ROW
    if axes[-1].size >= (LONE_INNER // reduction.source.itemsize if short else LONG_INNER):
        axes.append(UNIT)
    *outer, width, inner = axes
    # Shuffles are a kernel to compile, which a small array is not worth.
    large = math.prod(axis.size for axis in axes) >= SHUFFLED and width.dilation == 1
    shuffles = large and 2 <= width.stride <= 4 and inner.size <= 4
    evenly = width.kind == STRIDED and _span(width, width.windows) <= 3 * width.size
    evenly &= shuffles or width.stride == 1
    slides = [_overlap(axis) > 3 for axis in outer]
    slides += [_overlap(width) > (12 if evenly else 4), False]
    wide = most_taps(width) * inner.size >= WIDE and width.dilation == 1 and not slides[-2]
    evenly &= not wide

    fold = describe_fold(problem, _additions(axes, slides, wide))
    itemsize = np.dtype(fold.real).itemsize
    stride = width.stride if evenly and shuffles else 0
    halves = large and not evenly and inner.size <= min(VECTOR // itemsize // 4, 8)
    channels = inner.size if stride or halves else 0
    direct = halves and _plain_blocks(axes) and not (reduction.skips or wide)
    kernel = _kernel(fold, stride, channels, direct, converter(reduction.target))
    tasks, layout = lay_out(axes, _tile_shape(axes, slides, itemsize, direct), slides)
    piece = max(PIECE // inner.size, 1) * wide
    ahead = look_ahead(axes, reduction.source.itemsize)
    constants = layout, *missing_values(reduction), evenly, piece, ahead
    return runner(problem, kernel, tasks, bounds_table(problem.windows), *constants)
