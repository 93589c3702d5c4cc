"""Sums of large overlapping windows on the CPU, forward and backward, at a cost of log(k).

This is `doubling` for sums, which do mind an overlap. So each pass doubles the length, and adds
one more term where the binary digits of k say so. For k = 11, which is 1011::

    length 2     1 + 1
    length 5     2 + 2 + 1
    length 11    5 + 5 + 1

A running sum would be cheaper still. But it subtracts what leaves the window, so it drifts, and one
NaN or huge value spoils the rest of its row.

The backward pass lays each window's gradient at the window's start, with zeros between, and sums
that with the same window the other way round.
"""

import functools
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..axes import Axes, Axis, shapes, taps, trimmed
from .simd import (
    gather,
    lane_numbers,
    load,
    load_edge,
    prefetch,
    put,
    short_loop,
    store,
    where,
    zeros,
)
from .terms import list_taps, root, term, times_slope
from .tiles import Tile, aligned, inlined, row_start, unpack


@inlined
def _double(scratch: Any, first: int, length: int, axis: Axis, pitch: int) -> int:
    """Sum along one axis, in place, and give how much of `length` is left."""
    sums, singles = scratch
    like, step, digits = zeros(sums, 2), axis.dilation * pitch, 0
    while axis.kernel >> digits > 1:
        digits += 1
    for at in range(0, length if axis.kernel > 1 << digits else 0, len(like)):
        put(singles, at, load(sums, first + at, like))
    for digit in range(digits, 0, -1):
        shift, odd = (axis.kernel >> digit) * step, axis.kernel >> (digit - 1) & 1
        length -= shift + odd * step
        for at in range(0, length, len(like)):
            both = load(sums, first + at, like) + load(sums, first + at + shift, like)
            put(sums, first + at, both + load(singles, at + 2 * shift, like) if odd else both)
    return length


@register_jitable
def _list_sources(axis: Axis, tile: Tile, along: int, backward: bool, inner: int) -> np.ndarray:
    """List where in the source each place of scratch comes from, or -1 if it stays 0."""
    reach = (axis.kernel - 1) * axis.dilation
    if backward:
        first, places = tile.first[along] + axis.before - reach, tile.extent[along] + reach
        gap, size = axis.stride, axis.windows
    else:
        first = tile.first[along] * axis.stride - axis.before
        places, gap, size = (tile.extent[along] - 1) * axis.stride + 1 + reach, 1, axis.size
    sources = np.empty(places * inner, np.int32)
    sources[:] = -1
    for index in range(max(-(-first // gap), 0), min(-(-(first + places) // gap), size)):
        for channel in range(inner):
            short_loop()
            sources[np.uint64((index * gap - first) * inner + channel)] = index * inner + channel
    return sources


@functools.cache
def kernel(real: Any, backward: bool, terms: int, uneven: bool) -> Any:
    @njit
    def sum_by_doubling(
        task: int,
        source: np.ndarray,
        input: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        divisor: float,
        power: float,
    ) -> None:
        whole, tile = unpack(layout, task)
        axes = trimmed(whole[0]), trimmed(whole[1]), trimmed(whole[2])
        inner, wanted = tile.inner, tile.extent[2] * tile.inner
        shape = shapes(axes)[1 if backward else 0]
        strides = (1, 1, 1) if backward else (axes[0].stride, axes[1].stride, axes[2].stride)
        slabs = _list_sources(axes[0], tile, 0, backward, 1)
        rows = _list_sources(axes[1], tile, 1, backward, 1)
        columns = _list_sources(axes[2], tile, 2, backward, inner)
        nothing = zeros(np.empty(0, real), 2)
        lanes, numbers, wide = len(nothing), lane_numbers(nothing), len(columns)
        # Once a row is summed only its start matters, so the next may overwrite the rest.
        pitch = (((tile.extent[2] - 1) * strides[2] + 1) * inner + lanes - 1) // lanes * lanes
        size = len(slabs) * len(rows) * pitch
        sums, singles = aligned(size + wide + lanes, real), aligned(size + wide + lanes, real)
        # Going forward, or back at stride 1, the columns are one run of the source.
        left = (tile.first[2] * axes[2].stride - axes[2].before) * inner
        if backward:
            left = (tile.first[2] + axes[2].before + tile.extent[2]) * inner - wide
        picks = np.zeros(wanted + lanes if strides[2] > 1 else 0, np.int32)
        for place in range(len(picks) - lanes):
            short_loop()
            picks[place] = place // inner * strides[2] * inner + place % inner
        if uneven and backward:
            column_taps = np.empty(wide + lanes, real)
            for place in range(wide + lanes):
                short_loop()
                index = max(columns[min(place, wide - 1)], 0) // inner
                column_taps[place] = taps(index, whole[2], table)
        elif uneven:
            column_taps = list_taps(whole[2], table, tile.first[2], tile.extent[2], inner, sums)

        for sheet in range(tile.first_sheet, tile.stop_sheet):
            for slab in range(len(slabs)):
                for row in range(len(rows)):
                    first = (slab * len(rows) + row) * pitch
                    if slabs[slab] < 0 or rows[row] < 0:
                        for at in range(first, first + pitch, lanes):
                            short_loop()
                            put(sums, at, nothing)
                        continue
                    line = ((sheet * shape[0] + slabs[slab]) * shape[1] + rows[row]) * shape[2]
                    if uneven and backward:
                        area = _area(whole, slabs[slab], rows[row], table)
                    for at in range(0, wide, lanes):
                        index = load_edge(columns, at, numbers, True)
                        if backward and axes[2].stride > 1:
                            value = gather(
                                source, line * inner, where(index < 0, 0, index), nothing
                            )
                        else:
                            prefetch(source, (line + 2 * shape[2]) * inner + left + at)
                            value = load_edge(source, line * inner + left + at, nothing, True)
                        if not backward:
                            value = term(value, terms, power)
                        elif uneven:
                            value = value / (load(column_taps, at, nothing) * area)
                        put(sums, first + at, where(index >= 0, value, nothing))
                    _double((sums, singles), first, wide, axes[2], inner)
            length = _double((sums, singles), 0, size, axes[1], pitch)
            _double((sums, singles), 0, length, axes[0], len(rows) * pitch)

            for slab in range(tile.extent[0]):
                for row in range(tile.extent[1]):
                    first = (slab * strides[0] * len(rows) + row * strides[1]) * pitch
                    start = row_start(tile, sheet, slab, row)
                    if uneven and not backward:
                        area = _area(whole, tile.first[0] + slab, tile.first[1] + row, table)
                    for at in range(0, wanted, lanes):
                        short_loop()
                        if strides[2] > 1:
                            result = gather(sums, first, load(picks, at, numbers), nothing)
                        else:
                            result = load(sums, first + at, nothing)
                        if backward:
                            result = times_slope(result / divisor, input, start + at, terms, power)
                        elif uneven:
                            counts = load(column_taps, at, nothing) * (area * divisor)
                            result = root(result / counts, terms, power)
                        else:
                            result = root(result / divisor, terms, power)
                        store(target, start + at, start + wanted, result)

    return sum_by_doubling


@register_jitable
def _area(axes: Axes, slab: int, row: int, table: np.ndarray) -> float:
    """Give what a row of windows divides by, apart from their widths."""
    return float(taps(slab, axes[0], table)) * float(taps(row, axes[1], table))
