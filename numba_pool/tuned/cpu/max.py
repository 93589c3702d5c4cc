"""The maximum of any kind of window on the CPU, a vector of outputs at a time.

On real data each comparison is a coin toss, and the reference kernel's branch is mispredicted
half the time. Vectors select instead. What the lanes hold depends on the call:

- `slide_along_rows`: neighbouring windows of a row, if they are narrow and of one width.
- `columns_first`: the columns under a row of windows, which may be wide or uneven.
- `across_channels`: the channels of one window, for channels-last data.

Windows that overlap a great deal go to `doubling`, and very wide ones to `runs`.
"""

import functools
from typing import Any

import numpy as np
from numba import njit

from ..._backend.dtypes import compare_type
from ..._core.operator import Problem
from ..axes import FRACTIONAL, STRIDED, Axes, Axis, bounds_table, describe, shapes
from ..rows import Kernel
from . import doubling, runs
from .simd import (
    any_lane,
    gather,
    lane_numbers,
    load,
    load_edge,
    load_phases,
    lowest,
    prefetch,
    put,
    short_loop,
    splat,
    store,
    where,
)
from .threads import runner
from .tiles import (
    NO_SAMPLES,
    inlined,
    largest,
    list_corners,
    list_fractional,
    list_lines,
    list_offsets,
    list_windows,
    look_ahead,
    plan_tiles,
    row_fits,
    row_start,
    sheet_fits,
    span_of,
    unpack,
)

NARROW = 6  # columns in a window, or between two, up to which sliding pays
BLOCK = 8  # columns up to which windows that lie edge to edge get a kernel for their width


@inlined
def _take(value: Any, tap: Any, best: Any, winner: Any, exact: bool) -> tuple[Any, Any]:
    """Apply the rule of max pooling. Without its part about NaN, it is one instruction."""
    takes = (value > best) | (value != value) if exact else value > best
    return where(takes, value, best), where(takes, tap, winner)


@inlined
def _scan(rows: Any, left: int, window: Any, at_border: bool, exact: bool) -> tuple[Any, Any, bool]:
    """Pool a vector of windows, the first of which starts in column `left`.

    Unless `exact`, this must stay inside the array, and reports NaN instead of handling it.
    """
    input, base, lines, count, ahead = rows
    width, phases, dilation, size = window
    stride = len(phases)
    best = losing = lowest(input, 1)
    columns, sums = lane_numbers(best) * stride + left, splat(0, best)
    # Taps are counted from each lane's own column. Until one wins, the first real one stands.
    winner = first_tap = splat(0, columns)
    winner = (where(columns < 0, winner - columns, winner) if at_border else winner) + lines[0]
    for line in range(count):
        short_loop()
        source = base + lines[np.uint64(line)] + left
        for part in range(0, stride, 2):  # two vectors fill a cache line
            prefetch(input, source + ahead + part * len(best))
        # Each line finds its own winner, so that the processor can work on several at once.
        line_best, line_winner, line_sum = losing, first_tap, losing
        for group in range(0, width, stride):
            values = load_phases(input, source + group * dilation, best, exact, phases)
            for phase in range(stride):
                tap, value = group + phase, values[phase]
                if tap >= width:
                    break
                line_sum = line_sum + value if tap else value  # NaN survives any sum
                if at_border:
                    value = where((columns >= -tap) & (columns < size - tap), value, losing)
                if tap:
                    line_best, line_winner = _take(
                        value, tap * dilation, line_best, line_winner, exact
                    )
                else:
                    line_best = value
        best, winner = _take(line_best, line_winner + lines[np.uint64(line)], best, winner, exact)
        sums = sums + line_sum
    return best, winner + columns, any_lane(sums != sums)


@inlined
def _pool_vector(rows: Any, left: int, window: Any, padded: bool, safe: bool) -> tuple[Any, Any]:
    """Try the quick way, if the loads are `safe`, and fall back on the exact one."""
    width, stride, size = window[0], len(window[1]), window[3]
    if safe:
        if padded and (left < 0 or left + (len(lowest(rows[0], 1)) - 1) * stride + width > size):
            best, winner, met_nan = _scan(rows, left, window, True, False)
        else:
            best, winner, met_nan = _scan(rows, left, window, False, False)
        if not met_nan:
            return best, winner
    return _scan(rows, left, window, padded, True)[:2]


@functools.cache
def _sliding_kernel(real: Any, stride: int, width: int, padded: bool, with_indices: bool) -> Any:
    phases = tuple(range(max(stride, 1)))

    @njit
    def slide_along_rows(
        task: int,
        input: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        rank: int,
    ) -> None:
        """Each tap of neighbouring windows is every `stride`-th element of a plain load.

        A `stride` of 0 pools at every column, and then picks out the windows that are wanted.
        A `width` of 0 is read at run time.
        """
        axes, tile = unpack(layout, task)
        shape, axis, wanted = shapes(axes)[0], axes[2], tile.extent[2]
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lines, ahead = np.empty(largest(depths) * largest(heights), np.int32), look_ahead(axes, 1)
        like = lowest(input, 1)
        lanes, numbers, step = len(like), lane_numbers(like), len(phases)
        taps, dilation = (width, 1) if width else (axis.kernel, axis.dilation)
        window = taps, phases, dilation, axis.size
        leftmost, pooled = tile.first[2] * stride - axis.before, wanted
        lefts = np.empty(0 if stride else wanted + lanes, np.int32)
        values, winners = np.empty(0, real), np.empty(0, np.int32)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            if not stride and (rank or sheet == tile.first_sheet):
                list_fractional(fronts, axes, 0, tile, samples, sheet, rank)
                list_fractional(tops, axes, 1, tile, samples, sheet, rank)
                leftmost, pooled = list_offsets(lefts, axes, 2, tile, samples, sheet, rank)
                if pooled + lanes > len(values):
                    values = np.empty(pooled + lanes, real)
                    winners = np.empty(pooled + lanes, np.int32)
            base = sheet * shape[0] * shape[1] * shape[2]
            reach = leftmost + max(pooled, lanes) * step + taps * dilation
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    down = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, down, shape)
                    rows = input, base, lines, count, ahead
                    safe = base + lines[0] + leftmost >= 0
                    safe &= base + lines[np.uint64(count - 1)] + reach <= len(input)
                    target = row_start(tile, sheet, slab, row)

                    for start in range(0, pooled, lanes):
                        # The last vector steps back over finished outputs rather than hang over.
                        at = min(start, max(pooled - lanes, 0))
                        best, winner = _pool_vector(
                            rows, leftmost + at * step, window, padded, safe
                        )
                        if stride:
                            store(output, target + at, target + wanted, best)
                            if with_indices:
                                store(indices, target + at, target + wanted, winner)
                        else:
                            put(values, at, best)
                            if with_indices:
                                put(winners, at, winner)

                    for start in range(0, 0 if stride else wanted, lanes):
                        short_loop()
                        at = min(start, max(wanted - lanes, 0))
                        picks = load(lefts, at, numbers)
                        best = gather(values, 0, picks, like)
                        if with_indices:
                            winner = gather(winners, 0, picks, numbers)
                            store(indices, target + at, target + wanted, winner)
                        store(output, target + at, target + wanted, best)

    return slide_along_rows


@functools.cache
def _columns_kernel(real: Any) -> Any:
    @njit
    def columns_first(
        task: int,
        input: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
    ) -> None:
        """Squash a window's rows into one with plain loads, so that only that one needs gathers."""
        axes, tile = unpack(layout, task)
        shape, wanted, dilation = shapes(axes)[0], tile.extent[2], axes[2].dilation
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lefts, widths = list_windows(axes, 2, tile, table)
        lines, ahead = np.empty(largest(depths) * largest(heights), np.int32), look_ahead(axes, 1)
        (leftmost, span), widest = span_of(lefts, widths, dilation), largest(widths)
        like = lowest(input, 1)
        lanes, numbers = len(like), lane_numbers(like)
        values, winners = np.empty(span + lanes, real), np.empty(span + lanes, np.int32)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            base = sheet * shape[0] * shape[1] * shape[2]
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    down = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, down, shape)
                    rows = input, base, lines, count, ahead
                    safe = base + lines[count - 1] + leftmost + span + lanes <= len(input)
                    for at in range(0, span, lanes):
                        best, winner = _pool_vector(
                            rows, leftmost + at, (1, (0,), 1, 0), False, safe
                        )
                        put(values, at, best)
                        put(winners, at, winner)

                    target = row_start(tile, sheet, slab, row)
                    for at in range(0, wanted, lanes):
                        remaining = load_edge(widths, at, numbers, at + lanes > wanted)
                        taps = load_edge(lefts, at, numbers, at + lanes > wanted) - leftmost
                        taps = where(remaining < 1, 0, taps)
                        best = gather(values, 0, taps, like)
                        winner = gather(winners, 0, taps, numbers)
                        for tap in range(1, widest):
                            short_loop()
                            taps = where(remaining > tap, taps + dilation, taps)
                            value = gather(values, 0, taps, like)
                            index = gather(winners, 0, taps, numbers)
                            # This is not row-major order, so indices settle ties and NaNs.
                            takes = (value > best) | ((value == best) & (index < winner))
                            takes = takes | ((value != value) & ((best == best) | (index > winner)))
                            best, winner = where(takes, value, best), where(takes, index, winner)
                        store(output, target + at, target + wanted, best)
                        if indices.size:
                            store(indices, target + at, target + wanted, winner)

    return columns_first


@functools.cache
def _channels_kernel(registers: int, rank: int, with_indices: bool) -> Any:
    @njit
    def across_channels(
        task: int,
        input: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
    ) -> None:
        """All channels share a window and lie side by side, so every tap is a plain load.

        `rank` is 0 unless the windows are fractional. They are then listed as if they started at
        0, and each channel adds its own corner.
        """
        axes, tile = unpack(layout, task)
        shape, inner, dilation = shapes(axes)[0], tile.inner, axes[2].dilation
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lefts, widths = list_windows(axes, 2, tile, table)
        lines = np.empty(largest(depths) * largest(heights), np.int32)
        like = lowest(input, registers)
        lanes, numbers = len(like), lane_numbers(like)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            if rank:
                area = shape[1] * shape[2]
                front_corners = list_corners(axes, 0, tile, samples, sheet, rank, area)
                top_corners = list_corners(axes, 1, tile, samples, sheet, rank, shape[2])
                left_corners = list_corners(axes, 2, tile, samples, sheet, rank, 1)
            base = sheet * shape[0] * shape[1] * shape[2] * inner
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    down = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, down, shape)
                    # A vector may hang over into the next point, which is written afterwards.
                    target = row_start(tile, sheet, slab, row)
                    stop = target + tile.extent[2] * inner
                    for column in range(tile.extent[2]):
                        left, width = lefts[np.uint64(column)], widths[np.uint64(column)]
                        for at in range(0, inner, lanes):
                            corner = offsets = splat(0, numbers)
                            if rank:
                                corner = load(front_corners, slab * inner + at, numbers)
                                corner = corner + load(top_corners, row * inner + at, numbers)
                                corner = corner + load(left_corners, column * inner + at, numbers)
                                own = corner * inner + numbers
                                offsets = where(numbers < inner - at, own, offsets)
                            best, winner = like, splat(lines[0] + left, numbers)
                            for line in range(count):
                                for place in range(width):
                                    short_loop()
                                    tap = lines[np.uint64(line)] + left + place * dilation
                                    source = base + tap * inner + at
                                    if rank:
                                        value = gather(input, source, offsets, like)
                                    else:
                                        value = load_edge(input, source, like, True)
                                    best, winner = _take(value, tap, best, winner, True)
                            store(output, target + at, stop, best)
                            if with_indices:
                                store(indices, target + at, stop, winner + corner)
                        target += inner

    return across_channels


def _axes(problem: Problem) -> Axes:
    return describe(problem.windows, flatten=not problem.interleaved)


def _rank(problem: Problem) -> int:
    """Count a plane's samples, which only fractional windows have."""
    return problem.windows.rank if _axes(problem)[2].kind == FRACTIONAL else 0


def _tiled(problem: Problem, kernel: Any, *constants: int, row: int = 0) -> Kernel:
    tasks, layout = plan_tiles(problem, _axes(problem), problem.windows.out_shape, row=row)
    return runner(problem, kernel, tasks, bounds_table(problem.windows), layout, *constants)


def _sampled(problem: Problem, run: Kernel) -> Kernel:
    """Fit a kernel that takes samples to a problem that may have none."""
    return run if _rank(problem) else lambda input, *outputs: run(input, NO_SAMPLES, *outputs)


def doubling_applies(problem: Problem) -> bool:
    return doubling.pays(problem, _axes(problem))


def plan_doubling(problem: Problem) -> Kernel:
    real = compare_type(problem.dtypes[0])
    return _sampled(problem, doubling.plan_max(problem, _axes(problem), real, _rank(problem)))


def channels_apply(problem: Problem) -> bool:
    return problem.interleaved and sheet_fits(problem, _axes(problem))


def plan_channels(problem: Problem) -> Kernel:
    rank, real = _rank(problem), compare_type(problem.dtypes[0])
    wide = not rank and problem.inner * np.dtype(real).itemsize >= 128
    registers = (2 if problem.with_indices else 4) if wide else 1
    kernel = _channels_kernel(registers, rank, problem.with_indices)
    return _sampled(problem, _tiled(problem, kernel))


def runs_apply(problem: Problem) -> bool:
    return runs.pays(problem, _axes(problem))


def plan_runs(problem: Problem) -> Kernel:
    return _tiled(problem, runs.max_along_runs, row=runs.ROW)


def _slide(width: Axis) -> tuple[int, int, bool] | None:
    """Give the stride, width and padding of the sliding kernel for these windows, if it suits."""
    known = width.kernel if width.dilation == 1 and width.kernel in (2, 3) else 0
    if width.kind == FRACTIONAL:
        return 0, known, False
    last_tap = (width.windows - 1) * width.stride + (width.kernel - 1) * width.dilation
    padded = width.before > 0 or last_tap >= width.size
    if width.kind == STRIDED and width.kernel == width.stride <= BLOCK and width.dilation == 1:
        return width.stride, width.kernel, padded
    narrow = width.kind == STRIDED and max(width.kernel, width.stride) <= NARROW
    if not narrow or (padded and width.dilation > 1):
        return None
    direct = width.stride == 1 or (width.stride, width.dilation) == (2, 1)
    return width.stride if direct else 0, known, padded


def sliding_applies(problem: Problem) -> bool:
    return columns_apply(problem) and _slide(_axes(problem)[2]) is not None


def plan_sliding(problem: Problem) -> Kernel:
    real, slide = compare_type(problem.dtypes[0]), _slide(_axes(problem)[2]) or ()
    kernel = _sliding_kernel(real, *slide, problem.with_indices)
    return _sampled(problem, _tiled(problem, kernel, _rank(problem)))


def columns_apply(problem: Problem) -> bool:
    return row_fits(problem, _axes(problem))


def plan_columns(problem: Problem) -> Kernel:
    return _tiled(problem, _columns_kernel(compare_type(problem.dtypes[0])))
