"""The maximum of any kind of window on the CPU, a vector of outputs at a time.

On real data each comparison is a coin toss, and the reference kernel's branch is mispredicted
half the time. Vectors select instead. What the lanes hold depends on the call:

- `slide_along_rows`: neighbouring windows of a row, if they are narrow and of one width.
- `columns_first`: the columns under a row of windows, which may be wide or uneven.

Many channels and small planes go to `channels`, windows that overlap a great deal to `doubling`,
and very wide ones to `runs` or, if channels are interleaved, to `streams`.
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
    register_lanes,
    short_loop,
    splat,
    store,
    where,
)
from .threads import runner
from .tiles import (
    NO_SAMPLES,
    few_channels,
    inlined,
    largest,
    list_fractional,
    list_lines,
    list_offsets,
    list_windows,
    look_ahead,
    plan_tiles,
    row_fits,
    row_start,
    span_of,
    unpack,
)

NARROW = 6  # columns in a window, or between two, up to which sliding pays
BLOCK = 8  # columns up to which windows that lie edge to edge get a kernel for their width


@inlined
def take(value: Any, tap: Any, best: Any, winner: Any, exact: bool) -> tuple[Any, Any]:
    """Apply the rule of max pooling. Without its part about NaN, it is one instruction."""
    takes = (value > best) | (value != value) if exact else value > best
    return where(takes, value, best), where(takes, tap, winner)


@inlined
def _scan(rows: Any, left: int, window: Any, at_border: bool, exact: bool) -> tuple[Any, Any, bool]:
    """Pool a vector of windows, the first of which starts in column `left`.

    Unless `exact`, this must stay inside the array, and reports NaN instead of handling it.
    """
    input, base, lines, count, ahead, losing = rows
    width, phases, channels, dilation, size = window
    stride, inner, best = len(phases), len(channels), losing
    columns, sums = lane_numbers(best) // inner * stride + left, splat(0, best)
    # Taps are counted from each lane's own column. Until one wins, the first real one stands.
    winner = first_tap = splat(0, columns)
    winner = (where(columns < 0, winner - columns, winner) if at_border else winner) + lines[0]
    for line in range(count):
        short_loop()
        source = base + (lines[np.uint64(line)] + left) * inner
        for part in range(stride):  # a vector fills a cache line
            prefetch(input, source + ahead + part * len(best))
        # Each line finds its own winner, so that the processor can work on several at once.
        line_best, line_winner, line_sum = losing, first_tap, losing
        for group in range(0, width, stride):
            first = source + group * dilation * inner
            values = load_phases(input, first, best, exact, phases, channels)
            for phase in range(stride):
                tap, value = group + phase, values[phase]
                if tap >= width:
                    break
                line_sum = line_sum + value if tap else value  # NaN survives any sum
                if at_border:
                    value = where((columns >= -tap) & (columns < size - tap), value, losing)
                if tap:
                    line_best, line_winner = take(
                        value, tap * dilation, line_best, line_winner, exact
                    )
                else:
                    line_best = value
        best, winner = take(line_best, line_winner + lines[np.uint64(line)], best, winner, exact)
        sums = sums + line_sum
    return best, winner + columns, any_lane(sums != sums)


@inlined
def _pool_vector(rows: Any, left: int, window: Any, padded: bool, safe: bool) -> tuple[Any, Any]:
    """Try the quick way, if the loads are `safe`, and fall back on the exact one."""
    width, phases, channels, _, size = window
    last = left + (len(rows[-1]) // len(channels) - 1) * len(phases)
    if safe:
        if padded and (left < 0 or last + width > size):
            best, winner, met_nan = _scan(rows, left, window, True, False)
        else:
            best, winner, met_nan = _scan(rows, left, window, False, False)
        if not met_nan:
            return best, winner
    return _scan(rows, left, window, padded, True)[:2]


@functools.cache
def _sliding_kernel(
    real: Any, stride: int, width: int, padded: bool, few: int, with_indices: bool
) -> Any:
    phases, channels = tuple(range(max(stride, 1))), tuple(range(few))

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
        A `width` of 0 is read at run time. Each window takes a lane for each of its `channels`.
        """
        axes, tile = unpack(layout, task)
        shape, axis, wanted = shapes(axes)[0], axes[2], tile.extent[2]
        fronts, depths = list_windows(axes, 0, tile, table)
        tops, heights = list_windows(axes, 1, tile, table)
        lines = np.empty(largest(depths) * largest(heights), np.int32)
        like, inner = lowest(input, 2), len(channels)
        lanes, numbers, step = len(like), lane_numbers(like), len(phases)
        each, ahead = lanes // inner, look_ahead(axes, inner)  # `each` vector's windows
        taps, dilation = (width, 1) if width else (axis.kernel, axis.dilation)
        window = taps, phases, channels, dilation, axis.size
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
            base = sheet * shape[0] * shape[1] * shape[2] * inner
            reach = leftmost + (max(pooled, each) + 1) * step + taps * dilation
            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    slabs = fronts[slab], depths[slab], axes[0].dilation
                    down = tops[row], heights[row], axes[1].dilation
                    count = list_lines(lines, slabs, down, shape)
                    rows = input, base, lines, count, ahead, like
                    safe = base + (lines[0] + leftmost) * inner >= 0
                    safe &= base + (lines[np.uint64(count - 1)] + reach) * inner <= len(input)
                    target = row_start(tile, sheet, slab, row)
                    stop = target + wanted * inner

                    for start in range(0, pooled, each):
                        # The last vector steps back over finished outputs rather than hang over.
                        at = min(start, max(pooled - each, 0))
                        best, winner = _pool_vector(
                            rows, leftmost + at * step, window, padded, safe
                        )
                        if stride:
                            store(output, target + at * inner, stop, best)
                            if with_indices:
                                store(indices, target + at * inner, stop, winner)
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
                            store(indices, target + at, stop, winner)
                        store(output, target + at, stop, best)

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
                    rows = input, base, lines, count, ahead, like
                    safe = base + lines[count - 1] + leftmost + span + lanes <= len(input)
                    for at in range(0, span, lanes):
                        best, winner = _pool_vector(
                            rows, leftmost + at, (1, (0,), (0,), 1, 0), False, safe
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
    """It also serves channels that lie side by side but have fractional windows of their own."""
    axes, apart = _axes(problem), problem.interleaved and _rank(problem)
    return doubling.fits(problem, axes) if apart else doubling.pays(problem, axes)


def plan_doubling(problem: Problem) -> Kernel:
    real = compare_type(problem.dtypes[0])
    return _sampled(problem, doubling.plan_max(problem, _axes(problem), real, _rank(problem)))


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
    axes, lanes = _axes(problem), 2 * register_lanes(compare_type(problem.dtypes[0]))
    slide = _slide(axes[2])
    if slide is None or (problem.interleaved and not slide[0]):  # picking out knows no channels
        return False
    return few_channels(problem, axes, lanes) and row_fits(problem, axes)


def plan_sliding(problem: Problem) -> Kernel:
    real, slide = compare_type(problem.dtypes[0]), _slide(_axes(problem)[2]) or ()
    kernel = _sliding_kernel(real, *slide, problem.inner, problem.with_indices)
    return _sampled(problem, _tiled(problem, kernel, _rank(problem)))


def columns_apply(problem: Problem) -> bool:
    return not problem.interleaved and row_fits(problem, _axes(problem))


def plan_columns(problem: Problem) -> Kernel:
    return _tiled(problem, _columns_kernel(compare_type(problem.dtypes[0])))
