"""The steps that all kernels for ranks and modes share: from elements to keys, and back to results.

A *key* is an unsigned integer that sorts as its element does. `sort_keys` defines them.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import BITS, FLOAT32, FLOATS, compare_type, like
from ...._engine.finishing import rank_writer, unsigned_zero, writer
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number, Rank, middle
from ...sort_keys import Keys, sort_keys
from ..intrinsics import simd_range
from .passes import TilePasses
from .tiles import Tile
from .tiling import TileAxis

Position = Callable[[Number, Number], Number]  # a `Rank.position`


class Found(NamedTuple):
    """What a kernel finds for each window of a tile.

    Attributes
    ----------
    lows, highs
        The keys on either side of the wanted rank. A mode has only the first.
    counts, nans
        The numbers of valid elements and of NaNs. They need only be set if the tile has holes.
    """

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray
    nans: np.ndarray


class Proposal(NamedTuple):
    """How a kernel would run a call, and roughly how many cycles a window would take."""

    cycles: float
    plan: Callable[[], Kernel]


def keys_for(problem: KernelProblem) -> Keys:
    element = np.dtype(compare_type(problem.source))
    return sort_keys(element, element)


@register_jitable
def _never_between(count: int, parameter: float) -> float:
    """Stand in for the position of a mode, which is always one of the elements."""
    return 0.0


@functools.cache
def _midpoint_writer(target: np.dtype, avoids_nodata: bool) -> Callable[..., Number]:
    """Do as `rank_writer` in float32, which has twice the lanes.

    The middle of two 16-bit integers is exact, and that of two float32s is rounded only once.
    """
    written, half = writer(target, avoids_nodata), np.float32(0.5)

    @register_jitable
    def midpoint(
        low: Number, high: Number, fraction: float, fill: Number, numbers: Numbers
    ) -> Number:
        low, high = unsigned_zero(low), unsigned_zero(high)
        if fraction == 0:
            return written(low, fill, numbers)
        below, above = np.float32(low), np.float32(high)
        total = below + above  # which may overflow. Halving first would round the tiniest floats.
        middle = total * half if abs(total) < math.inf else below * half + above * half
        return written(middle, fill, numbers)

    return midpoint


def is_median(problem: KernelProblem) -> bool:
    return isinstance(problem.reducer, Rank) and problem.reducer.position is middle


def decoders(problem: KernelProblem) -> tuple[Callable[..., Number], Callable[..., Number]]:
    """Give the functions that turn a key into an element, and two elements into a result."""
    element, avoids_nodata = np.dtype(compare_type(problem.source)), problem.reduction.avoids_nodata
    between = rank_writer(element, problem.target, avoids_nodata)
    if is_median(problem) and (element.itemsize <= 2 or element == problem.target == FLOAT32):
        between = _midpoint_writer(problem.target, avoids_nodata)
    return keys_for(problem).to_value, between


@functools.cache
def _result_writer(
    from_key: Callable[..., Number],
    between: Callable[..., Number],
    has_nan: bool,
    masked: bool,
    contiguous: bool,
    position: Position,
) -> Callable[..., None]:
    @njit(_nrt=False)
    def write_results(
        tile: Tile,
        found: Found,
        taps: int,
        numbers: Numbers,
        output: np.ndarray,
        output_mask: np.ndarray,
    ) -> None:
        """`taps` is the size of every window, or 0 if they differ and have all been counted."""
        along, bands, totals = tile.axes[-2], tile.axes[-1].count, tile.totals[0]
        length, fill = along.count * bands, output.dtype.type(numbers.fill)
        step = np.uint64(1 if contiguous or len(tile.starts) else along.window_pitch)
        output_step = np.uint64(1 if contiguous else along.output_step)
        is_counted, are_too_few = totals.has_holes != 0 or taps == 0, taps < numbers.least
        fraction = position(taps, numbers.parameter) % 1

        # The last two loops are the first one, without the work that such tiles do not need.
        for row in range(totals.output_rows):
            first, first_output = tile.result_rows[row], tile.output_rows[row]
            if is_counted:
                for index in simd_range(length):
                    here, there = first + index * step, first_output + index * output_step
                    count, nans = np.int64(found.counts[here]), np.int64(found.nans[here])
                    low, high = from_key(found.lows[here]), from_key(found.highs[here])
                    if has_nan and nans:
                        low = high = like(math.nan, low)
                    rank = position(count, numbers.parameter)
                    result = between(low, high, rank - np.floor(rank), fill, numbers)
                    is_missing = count + nans * numbers.counts_nan < numbers.least
                    output[there] = fill if is_missing else result
                    if masked:
                        output_mask[there] = is_missing
                continue
            if fraction:
                for index in simd_range(length):
                    here, there = first + index * step, first_output + index * output_step
                    low, high = from_key(found.lows[here]), from_key(found.highs[here])
                    result = between(low, high, fraction, fill, numbers)
                    output[there] = fill if are_too_few else result
            else:
                for index in simd_range(length):
                    low = from_key(found.lows[first + index * step])
                    result = between(low, low, 0.0, fill, numbers)
                    output[first_output + index * output_step] = fill if are_too_few else result
            for index in simd_range(length if masked else 0):
                output_mask[first_output + index * output_step] = are_too_few

    return write_results


def read_keys(passes: TilePasses) -> tuple[np.ndarray, Found]:
    """Add the pass that reads a tile's keys. Give those, and room for what is found."""
    order = keys_for(passes.problem)
    keys = passes.scratch(order.dtype, passes.slots)
    passes.read(order.to_key, keys)
    # Counts that are wider than the keys would leave a vector fewer lanes.
    taps = passes.problem.windows.most_taps
    count_type = np.promote_types(np.min_scalar_type(taps), BITS[min(keys.dtype.itemsize, 2)])
    types = keys.dtype, keys.dtype, count_type, count_type
    return keys, Found(*(passes.scratch(dtype, passes.results) for dtype in types))


def are_results_contiguous(axes: list[TileAxis], by_slot: bool) -> bool:
    """Tell whether the results of a row lie side by side, both in the tile and in the output."""
    along, bands = axes[-2:]
    if bands.extent > 1 or along.extent == 1:
        return True
    has_unwanted = by_slot and along.advance > 1
    return along.output_pitch * along.period == 1 and not has_unwanted


def finish(passes: TilePasses, found: Found, taps: int) -> Kernel:
    """Add the pass that stores the results, and give the function that runs the call."""
    problem, reducer = passes.problem, passes.problem.reducer
    position = reducer.position if isinstance(reducer, Rank) else _never_between
    has_nan = problem.source in FLOATS
    contiguous = are_results_contiguous(passes.axes, passes.by_slot)
    write_results = _result_writer(
        *decoders(problem), has_nan, problem.masked, contiguous, position
    )
    outputs = passes.array("output"), passes.array("output_mask")
    passes.add(write_results, passes.tile, found, taps, passes.numbers, *outputs)
    return passes.launcher()
