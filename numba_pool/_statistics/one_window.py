"""The work for one window of `reduce_windows` or `moving`, for each kind of reducer.

Each kind walks through the window's taps in row-major order, and reads them with the same function,
which applies borders and leaves out what is missing::

    window     4  nan   1     skipna=True      4   1   9   2    median
               9   2  -99     nodata=-99    ---------------->  -------->   3

A fold merges each value as it comes. A rank or a mode collects the values in scratch, and sorts
them. A user's function gets the window in its own shape, with NaN for what is missing.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from .._engine.arrays.dtypes import FLOAT64, like, widest
from .._engine.axes import CVAL, NO_ELEMENT, Axes, coverage, source_index
from .._engine.broadcasting import Broadcast, broadcast_offset
from .._engine.finishing import (
    is_left_out,
    is_second_left_out,
    is_uncounted,
    rank_writer,
    unsigned_zero,
    writer,
)
from .._engine.reduction import Numbers, start_of
from ..intervals import Box, Triple, unravel
from ..reducers import FoldReducer, Number, Rank, Reducer, Workload


class Window(NamedTuple):
    """One window, and the arrays that it lies on. Those that the call lacks are empty."""

    input: np.ndarray  # the window's plane
    mask: np.ndarray
    second: np.ndarray  # flat, and already moved on to that plane
    broadcast: tuple[Broadcast, ...]  # how to read `second` along depth, height and width
    footprint: np.ndarray  # of weights
    axes: Axes
    point: Triple  # of its result in the output's plane
    box: Box


# ``work(window, scratch, packed_args, fill, numbers)`` gives what to store, and whether the window
# is missing.
Work = Callable[..., tuple[Number, bool]]

# Passing a `Window` on, and counting the references to its arrays, takes far longer than reading a
# tap. A function with this mark does neither, and nor do the functions that it calls.
inlined = functools.partial(register_jitable, forceinline=True, _nrt=False)


@register_jitable
def extent(window: Window) -> Triple:
    return len(window.box[0]), len(window.box[1]), len(window.box[2])


@register_jitable
def find_tap(window: Window, number: int) -> tuple[Triple, float]:
    """Give the position of one of a window's taps, and its weight in the footprint."""
    steps, box, axes = unravel(number, extent(window)), window.box, window.axes
    depth = box[0].start + steps[0] * axes[0].dilation
    row = box[1].start + steps[1] * axes[1].dilation
    column = box[2].start + steps[2] * axes[2].dilation
    tap = depth, row, column
    return tap, footprint_weight(window.footprint, axes, window.point, tap)


@register_jitable
def footprint_weight(footprint: np.ndarray, axes: Axes, point: Triple, tap: Triple) -> float:
    """Give the weight of a tap in the window whose result is at `point`."""
    if not footprint.size:
        return 1.0
    return footprint[
        tap[0] - point[0] * axes[0].stride + axes[0].before,
        tap[1] - point[1] * axes[1].stride + axes[1].before,
        tap[2] - point[2] * axes[2].stride + axes[2].before,
    ]


@register_jitable
def area_inside(axes: Axes, point: Triple, tap: Triple) -> float:
    """Give the fraction of an element that lies inside the window whose result is at `point`."""
    area = 1.0
    for axis in range(3):
        area *= coverage(point[axis], tap[axis], axes[axis])
    return area


@functools.cache
def tap_reader(dtype: np.dtype, second: str) -> Callable[..., tuple[Number, float, bool]]:
    """`dtype` is a 64-bit type for the values. `second` is "weights", "other" or ""."""
    wide, has_second, is_weight = dtype.type, bool(second), second == "weights"

    @register_jitable
    def read_tap(window: Window, tap: Triple, numbers: Numbers) -> tuple[Number, float, bool]:
        """Give an element, its weight or its partner in `other`, and whether it counts."""
        axes = window.axes
        depth = source_index(tap[0], axes[0].size, axes[0].border)
        row = source_index(tap[1], axes[1].size, axes[1].border)
        column = source_index(tap[2], axes[2].size, axes[2].border)
        value, partner = wide(0), np.float64(1)
        if min(depth, row, column) == NO_ELEMENT:
            return value, partner, False
        if min(depth, row, column) == CVAL:
            value, partner = wide(numbers.cval), np.float64(numbers.second_cval)
        elif window.mask.size and window.mask[depth, row, column]:
            return value, partner, False
        else:
            value = wide(window.input[depth, row, column])
            if has_second:
                offset = broadcast_offset(depth, window.broadcast[0])
                offset += broadcast_offset(row, window.broadcast[1])
                offset += broadcast_offset(column, window.broadcast[2])
                partner = np.float64(window.second[offset])
        if has_second and is_second_left_out(partner, is_weight, numbers):
            return value, partner, False
        return value, partner, not is_left_out(value, numbers)

    return read_tap


@functools.cache
def fold_work(
    fold: FoldReducer, wide: np.dtype, target: np.dtype, second: str, by_area: bool, avoids: bool
) -> Work:
    read_tap, written = tap_reader(wide, second), writer(target, avoids)
    start = start_of(fold, fold.working_type(Workload(wide, FLOAT64, 2**62, 2**62)))
    lift, merge, finish, is_undefined = fold.lift, fold.merge, fold.finish, fold.is_undefined
    beats, takes_pairs = fold.beats if fold.gives_position else None, fold.takes_pairs

    @inlined()
    def work(
        window: Window, scratch: np.ndarray, args: np.ndarray, fill: Number, numbers: Numbers
    ) -> tuple[Number, bool]:
        state, count, valid, position, winner = start, 0, 0, -1, -1
        for number in range(len(window.box[0]) * len(window.box[1]) * len(window.box[2])):
            tap, weight = find_tap(window, number)
            if weight == 0:
                continue
            position += 1
            value, partner, counts = read_tap(window, tap, numbers)
            if not counts:
                continue
            count += 1
            if not (is_uncounted(value, numbers) or is_uncounted(partner, numbers)):
                valid += 1
            if takes_pairs:
                weight *= area_inside(window.axes, window.point, tap) if by_area else 1.0
                lifted = lift((np.float64(value), partner * weight), numbers.parameter)
            else:
                lifted = lift(like(value, start[0]), numbers.parameter)
            if beats is not None:
                winner = position if winner < 0 or beats(lifted, state) else winner
            state = merge(state, lifted)
        missing = valid < numbers.least
        if is_undefined is not None:
            missing = missing or is_undefined(state)
        if missing:
            return fill, True
        if beats is not None:
            return written(winner, fill, numbers), False
        return written(finish(state, np.float64(count), numbers.parameter), fill, numbers), False

    return work


@register_jitable
def sort(values: np.ndarray) -> None:
    """Heapsort, which needs neither recursion nor more room, and is never worse than n log n."""
    for root in range(len(values) // 2 - 1, -1, -1):
        _sift(values, values[root], root, len(values))
    for end in range(len(values) - 1, 0, -1):
        value, values[end] = values[end], values[0]
        _sift(values, value, 0, end)


@register_jitable
def _sift(heap: np.ndarray, value: Number, hole: int, end: int) -> None:
    """Move the hole down past every child that is larger than `value`, and put that in it."""
    while 2 * hole + 1 < end:
        child = 2 * hole + 1
        if child + 1 < end and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= value:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = value


@register_jitable
def commonest(values: np.ndarray) -> Number:
    sort(values)
    best, most, repeats = values[0], 1, 1
    for index in range(1, len(values)):
        repeats = repeats + 1 if values[index] == values[index - 1] else 1
        if repeats > most:  # so the first of equally long runs wins, which is the smallest
            best, most = values[index], repeats
    return best


@functools.cache
def sorting_work(reducer: Reducer, wide: np.dtype, target: np.dtype, avoids: bool) -> Work:
    """Give the work for a rank or a mode."""
    read_tap, written = tap_reader(wide, ""), writer(target, avoids)
    between = rank_writer(wide, target, avoids)
    position_of = reducer.position if isinstance(reducer, Rank) else None

    @inlined()
    def work(
        window: Window, scratch: np.ndarray, args: np.ndarray, fill: Number, numbers: Numbers
    ) -> tuple[Number, bool]:
        values, count, valid, has_nan = scratch[0, 0], 0, 0, False
        for number in range(len(window.box[0]) * len(window.box[1]) * len(window.box[2])):
            tap, weight = find_tap(window, number)
            value, _, counts = read_tap(window, tap, numbers)
            if weight != 0 and counts:
                values[count], count = value, count + 1
                valid += 0 if is_uncounted(value, numbers) else 1
                has_nan = has_nan or value != value
        if valid < numbers.least:
            return fill, True
        if has_nan:
            return written(np.float64(math.nan), fill, numbers), False
        if position_of is None:
            return written(unsigned_zero(commonest(values[:count])), fill, numbers), False
        sort(values[:count])
        position = position_of(count, numbers.parameter)
        low, high = values[int(position)], values[min(int(position) + 1, count - 1)]
        return between(low, high, position - int(position), fill, numbers), False

    return work


def function_work(
    function: Callable[..., Number],
    rank: int,
    source: np.dtype,
    target: np.dtype,
    holes: bool,
    avoids: bool,
) -> Work:
    """Give the work for a user's function. With `holes`, a missing element arrives as NaN."""
    read_tap, written = tap_reader(widest(source), ""), writer(target, avoids)
    spare_axes = (0,) * (3 - rank)

    @register_jitable
    def work(
        window: Window, scratch: np.ndarray, args: np.ndarray, fill: Number, numbers: Numbers
    ) -> tuple[Number, bool]:
        shape, count, valid = extent(window), 0, 0
        for number in range(shape[0] * shape[1] * shape[2]):
            tap, weight = find_tap(window, number)
            if weight != 0:
                # With a footprint, the window is the picked taps in one row.
                slot = (0, 0, count) if window.footprint.size else unravel(count, shape)
                scratch[slot], _, counts = read_tap(window, tap, numbers)
                if holes:
                    scratch[slot] = scratch[slot] if counts else math.nan
                count += 1
                valid += 1 if scratch[slot] == scratch[slot] else 0
        if valid < numbers.least:
            return fill, True
        if window.footprint.size:
            shape = 1, 1, count
        result = function(scratch[: shape[0], : shape[1], : shape[2]][spare_axes], args)
        if holes and result != result:
            return fill, True
        return written(result, fill, numbers), False

    return work
