"""Large overlapping windows on the CPU, at a cost that grows with log(k) and not with k squared.

A window can be pooled one axis at a time. Along an axis, two neighbouring windows of length n make
one of length 2n, so a few passes that each double the length reach any k::

    length 1    3  1  4  1  5  9  2  6
    length 2    3  4  4  5  9  9  6           each with its right-hand neighbour
    length 4    4  5  9  9  9                 each with the one 2 further on
    length 5    5  9  9  9                    a maximum does not mind the overlap

A task copies its tile's input, padding and all, into scratch, and there each pass is one flat loop.
Width goes first, then height, then depth, which keeps ties and NaNs in row-major order.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._core.operator import Problem
from ...intervals import Triple
from ..axes import ADAPTIVE, FRACTIONAL, LISTED, Axes, Axis, shapes, trimmed
from ..rows import Kernel
from .simd import (
    any_lane,
    gather,
    lane_numbers,
    load,
    load_edge,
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
    LARGEST_SHEET,
    aligned,
    inlined,
    list_corners,
    list_offsets,
    plan_tiles,
    row_start,
    sheet_fits,
    unpack,
)

OVERLAP = 20  # windows over the average element, from which doubling pays
SCRATCH = 2**16  # elements, unless the windows need more
_PADDING = -(2**31)  # in place of a column or an index, and still negative after adding a row's


@inlined
def _double(scratch: Any, first: int, length: int, axis: Axis, pitch: int, exact: bool) -> int:
    """Pool along one axis, in place, and give how much of `length` is left.

    Unless `exact`, there are no NaNs, and no indices to keep.
    """
    values, winners = scratch
    like = lowest(values, 2)
    numbers, covered = lane_numbers(like), 1
    while covered < axis.kernel:
        step = min(covered, axis.kernel - covered)
        shift = step * axis.dilation * pitch
        covered, length = covered + step, length - shift
        for at in range(first, first if exact else first + length, len(like)):
            best, value = load(values, at, like), load(values, at + shift, like)
            put(values, at, where(value > best, value, best))
        for at in range(first, first + length if exact else first, len(like)):
            best, value = load(values, at, like), load(values, at + shift, like)
            takes = (value > best) | (value != value)
            if len(winners):
                winner = load(winners, at, numbers)
                takes = takes | (winner < 0)  # even -inf beats padding
                put(winners, at, where(takes, load(winners, at + shift, numbers), winner))
            put(values, at, where(takes, value, best))
    return length


@register_jitable
def _extent(span: int, axis: Axis) -> int:
    """Give the length of input under windows whose starts span so much."""
    return span + (axis.kernel - 1) * axis.dilation


@register_jitable
def _hull(starts: np.ndarray, count: int) -> tuple[int, int]:
    """Give the least of the first `count` starts, and how many places they span."""
    least, most = 2**62, 0
    for place in range(count):
        short_loop()
        least, most = min(least, starts[place]), max(most, starts[place])
    return least, most - least + 1


@functools.cache
def _kernel(real: Any, with_indices: bool, per_channel: bool, by_magnitude: bool) -> Any:
    @njit
    def max_by_doubling(
        task: int,
        input: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        layout: np.ndarray,
        rank: int,
        sign: int,
    ) -> None:
        """Pool at every place, and then pick out the windows that are wanted.

        With `per_channel`, which is for channels-last fractional windows, each channel picks its
        own. With `by_magnitude` the maximum is of ``sign * abs(x)``, and the result is ``abs(x)``.
        """
        axes, tile = unpack(layout, task)
        shape, inner, wanted = shapes(axes)[0], tile.inner, tile.extent[2] * tile.inner
        like = lowest(np.empty(0, real), 2)
        lanes, numbers = len(like), lane_numbers(like)
        fronts, tops = np.empty(tile.extent[0], np.int32), np.empty(tile.extent[1], np.int32)
        lefts, picks = np.empty(tile.extent[2], np.int32), np.zeros(wanted + lanes, np.int32)
        dense = axes[2].stride == 1 and not rank

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            if rank or sheet == tile.first_sheet:
                if per_channel:
                    fronts = list_corners(axes, 0, tile, samples, sheet, rank, 1)
                    tops = list_corners(axes, 1, tile, samples, sheet, rank, 1)
                    lefts = list_corners(axes, 2, tile, samples, sheet, rank, 1)
                    front, deep = _hull(fronts, tile.extent[0] * inner)
                    top, high = _hull(tops, tile.extent[1] * inner)
                    left, span = _hull(lefts, wanted)
                else:
                    front, deep = list_offsets(fronts, axes, 0, tile, samples, sheet, rank)
                    top, high = list_offsets(tops, axes, 1, tile, samples, sheet, rank)
                    left, span = list_offsets(lefts, axes, 2, tile, samples, sheet, rank)
                    for column in range(tile.extent[2]):
                        for channel in range(inner):
                            short_loop()
                            picks[column * inner + channel] = lefts[column] * inner + channel
                deep, high = _extent(deep, axes[0]), _extent(high, axes[1])
                wide = _extent(span, axes[2]) * inner
                columns = np.empty(wide + lanes, np.int32)
                columns[:] = _PADDING
                for column in range(max(left, 0), min(left + wide // inner, shape[2])):
                    for channel in range(inner):
                        short_loop()
                        columns[np.uint64((column - left) * inner + channel)] = column
                # Once a row is pooled only its start matters, so the next may overwrite the rest.
                pitch = (span * inner + lanes - 1) // lanes * lanes
                size = deep * high * pitch + wide + 4 * lanes
                values = aligned(size, real)
                winners = aligned(size if with_indices else 0, np.int32)

            sums = splat(0, like)  # NaN survives any sum
            for slab in range(deep):
                for row in range(high):
                    first = (slab * high + row) * pitch
                    if not (0 <= front + slab < shape[0] and 0 <= top + row < shape[1]):
                        for at in range(first, first + pitch, lanes):
                            short_loop()
                            put(values, at, like)
                            if with_indices:
                                put(winners, at, splat(_PADDING, numbers))
                        continue
                    line = ((front + slab) * shape[1] + top + row) * shape[2]
                    source = (sheet * shape[0] * shape[1] * shape[2] + line + left) * inner
                    for at in range(0, wide, lanes):
                        prefetch(input, source + at + 2 * shape[2] * inner)
                        index = load(columns, at, numbers)
                        value = load_edge(input, source + at, like, True)
                        sums = sums + value
                        if by_magnitude:
                            value = where(value < 0, value * -1, value + 0) * sign  # -0.0 + 0 is 0
                        put(values, first + at, where(index >= 0, value, like))
                        if with_indices:
                            put(winners, first + at, index + line)
                    exact = with_indices or any_lane(sums != sums)
                    _double((values, winners), first, wide, axes[2], inner, exact)
            exact = with_indices or any_lane(sums != sums)
            length = _double((values, winners), 0, deep * high * pitch, axes[1], pitch, exact)
            _double((values, winners), 0, length, axes[0], high * pitch, exact)

            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    first = 0 if per_channel else (fronts[slab] * high + tops[row]) * pitch
                    for channel in range(inner if per_channel else 0):
                        down = (fronts[slab * inner + channel] - front) * high
                        down += tops[row * inner + channel] - top
                        for at in range(channel, wanted, inner):
                            short_loop()
                            picks[at] = down * pitch + (lefts[at] - left) * inner + channel
                    target = row_start(tile, sheet, slab, row)
                    for start in range(0, wanted, lanes):
                        short_loop()
                        at = min(start, max(wanted - lanes, 0))
                        offsets = load(picks, at, numbers)
                        if dense:
                            best = load(values, first + at, like)
                        else:
                            best = gather(values, first, offsets, like)
                        if by_magnitude:
                            best = best * sign
                        store(output, target + at, target + wanted, best)
                        if with_indices:
                            winner = gather(winners, first, offsets, numbers)
                            store(indices, target + at, target + wanted, winner)

    return max_by_doubling


def fits(problem: Problem, axes: Axes) -> bool:
    """Windows must be of one size, and scratch not many times the input or the result."""
    for axis in map(trimmed, axes):
        too_long = axis.kernel * axis.dilation > 4 * max(axis.size, axis.windows)
        if too_long or axis.kind in (ADAPTIVE, LISTED):
            return False
    if axes[2].kind == FRACTIONAL and problem.interleaved:  # picks are int32, in rounded-up rows
        return axes[0].size * axes[1].size * (axes[2].size * problem.inner + 64) <= LARGEST_SHEET
    return sheet_fits(problem, axes)


def dense_size(axes: Axes) -> int:
    """Count the places in a plane at which doubling pools, wanted or not."""
    return math.prod(max(axis.size, (axis.windows - 1) * axis.stride + 1) for axis in axes)


def pays(problem: Problem, axes: Axes) -> bool:
    return problem.windows.reads >= OVERLAP * dense_size(axes) and fits(problem, axes)


def tile_shape(axes: Axes, inner: int, backward: bool = False) -> Triple:
    """Halve a tile until its scratch fits, each time where the margins would grow least."""
    box = np.array([axis.size if backward else axis.windows for axis in axes])
    spans = np.array([axis.kernel * axis.dilation for axis in map(trimmed, axes)])
    steps = np.array([1 if backward else max(a.size / a.windows, a.stride) for a in axes])
    while inner * np.prod((box - 1) * steps + spans) > SCRATCH:
        slack = np.where(box > 1, box * steps / np.maximum(spans - steps, 1), 0)
        slack[slack < 4] = 0
        if not slack.any():
            break
        along = np.argmax(slack / (1, 1, 3))  # long rows suit the vectors and the prefetcher
        half = -(-box[along] // 2)
        box[along] = half + (-half % 16 if along == 2 and half >= 16 else 0)  # whole vectors
    return int(box[0]), int(box[1]), int(box[2])


def plan_max(problem: Problem, axes: Axes, real: Any, rank: int = 0, sign: int = 0) -> Kernel:
    """Compare in the type `real`, and by magnitude if `sign` is 1 or -1."""
    axes = trimmed(axes[0]), trimmed(axes[1]), trimmed(axes[2])
    box = tile_shape(axes, problem.inner)
    tasks, layout = plan_tiles(problem, axes, problem.windows.out_shape, box)
    kernel = _kernel(real, problem.with_indices, bool(rank) and problem.interleaved, bool(sign))
    return runner(problem, kernel, tasks, layout, rank, sign)
