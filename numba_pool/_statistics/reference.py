"""The twins of `reduce_windows` and `moving`, which apply any record of `reducers` to any windows.

A thread copies a window's values into scratch, 64 bits wide, and hands them to the reducer. A
named one gets only those that count, so it knows nothing of missing values and is free to sort::

    window     4  nan   1     skipna=True      values    4   1   9   2    median
               9   2  -99     nodata=-99    ----------->               ----------->   3

A user's function gets the window in its own shape, with NaN for what is missing.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from .. import launch
from .._engine.arrays.dtypes import BOOL, FLOAT64, widest
from .._engine.arrays.rounding import stored
from .._engine.devices.cache import keep_off_disk
from .._engine.devices.cuda import cuda
from .._engine.elementwise import like
from .._engine.finishing import is_left_out, is_uncounted, rank_writer, unsigned_zero, writer
from .._engine.operator import Family, Operator
from .._engine.reduction import (
    FUNCTIONS,
    Numbers,
    Reduction,
    compiled_function,
    start_of,
    window_type,
)
from .._engine.windows import Footprint, Strided
from ..intervals import Box, Triple, strided_box, unravel
from ..launch import Buffer
from ..per_window import listed_box
from ..reducers import Commonest, Demand, Fold, Rank, Whole

SCRATCH = 2**22  # elements that a GPU's threads may share, however small the input


@register_jitable
def sort(values: np.ndarray) -> None:
    """Heapsort, which needs neither recursion nor more room, and is never worse than n log n."""
    for root in range(len(values) // 2 - 1, -1, -1):
        _sift(values, values[root], root, len(values))
    for end in range(len(values) - 1, 0, -1):
        value, values[end] = values[end], values[0]
        _sift(values, value, 0, end)


@register_jitable
def _sift(heap: np.ndarray, value: Any, hole: int, end: int) -> None:
    """Move the hole down past every child that is larger than `value`, and put that in it."""
    while 2 * hole + 1 < end:
        child = 2 * hole + 1
        child += child + 1 < end and heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = value


@register_jitable
def commonest(values: np.ndarray) -> Any:
    sort(values)
    best, most, repeats = values[0], 1, 1
    for place in range(1, len(values)):
        repeats = repeats + 1 if values[place] == values[place - 1] else 1
        if repeats > most:  # so the first of equally long runs wins, which is the smallest
            best, most = values[place], repeats
    return best


def reducing(reducer: Any, wide: np.dtype, target: np.dtype, shuns: bool) -> Any:
    """Give the step from a window's values to what is stored for it, for one kind of reducer."""
    written = writer(target, shuns)
    if isinstance(reducer, Fold):
        lift, merge, finish = reducer.lift, reducer.merge, reducer.finish
        start = start_of(reducer, reducer.working_type(Demand(wide, FLOAT64, 2**62, 2**62, 0.0)))

        def reduce(values: np.ndarray, fill: Any, numbers: Numbers) -> Any:
            state = start
            for value in values:
                state = merge(state, lift(like(value, start[0]), numbers.parameter))
            return written(finish(state, np.float64(len(values)), numbers.parameter), fill, numbers)

    elif isinstance(reducer, Rank):
        position_of, between = reducer.position, rank_writer(wide, target, shuns)

        def reduce(values: np.ndarray, fill: Any, numbers: Numbers) -> Any:
            sort(values)
            position = position_of(len(values), numbers.parameter)
            low, high = values[int(position)], values[min(int(position) + 1, len(values) - 1)]
            return between(low, high, position - int(position), fill, numbers)

    else:
        assert isinstance(reducer, Commonest)

        def reduce(values: np.ndarray, fill: Any, numbers: Numbers) -> Any:
            return written(unsigned_zero(commonest(values)), fill, numbers)

    return register_jitable(reduce)


@register_jitable
def locate(point: int, shapes: Any, geometry: Any, bounds: np.ndarray) -> tuple[Any, Triple, Box]:
    """Give an output's plane, its position, and its box: listed in `bounds`, or else strided."""
    shape, out_shape = shapes
    plane, point = divmod(point, out_shape[2] * out_shape[3] * out_shape[4])
    position = unravel(point, out_shape[2:])
    if bounds.size:
        box = listed_box(position, bounds, out_shape[2:])
    else:
        box = strided_box(position, shape[2:], geometry[0], geometry[1], geometry[2], geometry[3])
    return divmod(plane, shape[1]), position, box


@register_jitable
def in_footprint(picked: np.ndarray, tap: Triple, position: Triple, geometry: Any) -> bool:
    """Tell whether a tap of the window at `position` counts. All do if `picked` is empty."""
    stride, before = geometry[1], geometry[2]
    depth = tap[0] - position[0] * stride[0] + before[0]
    row = tap[1] - position[1] * stride[1] + before[1]
    return not picked.size or picked[depth, row, tap[2] - position[2] * stride[2] + before[2]]


@functools.cache
def named_work(reducer: Any, wide: np.dtype, target: np.dtype, shuns: bool) -> Any:
    """Give the work for one window. It returns what to store, and whether that is missing."""
    reduce, written, real = reducing(reducer, wide, target, shuns), writer(target, shuns), wide.type

    @register_jitable
    def work(arrays: Any, place: Any, geometry: Any, fill: Any, numbers: Numbers) -> Any:
        (input, mask, _, picked, scratch), (plane, position, box) = arrays, place
        values, count, there, spoilt = scratch[0, 0], 0, 0, False
        for depth in box[0]:
            for row in box[1]:
                for column in box[2]:
                    tap = depth, row, column
                    value = real(input[plane][tap])
                    hidden = mask.size > 0 and mask[plane][tap]
                    if hidden or not in_footprint(picked, tap, position, geometry):
                        continue
                    if not is_left_out(value, numbers):
                        values[count], count = value, count + 1
                        there += not is_uncounted(value, numbers)
                        spoilt |= value != value
        if there < numbers.least:
            return fill, True
        if spoilt:
            return written(np.float64(math.nan), fill, numbers), False
        return reduce(values[:count], fill, numbers), False

    return work


def function_work(function: Any, rank: int, source: np.dtype, target: np.dtype, how: Any) -> Any:
    """The same for a user's function. With a footprint, its window is the picked taps in a row."""
    (skips, shuns, flat), spare, wide = how, (0,) * (3 - rank), widest(source).type
    written = writer(target, shuns)

    @register_jitable
    def work(arrays: Any, place: Any, geometry: Any, fill: Any, numbers: Numbers) -> Any:
        (input, mask, words, picked, scratch), (plane, position, box) = arrays, place
        extent, count, there = (len(box[0]), len(box[1]), len(box[2])), 0, 0
        for depth in box[0]:
            for row in box[1]:
                for column in box[2]:
                    tap = depth, row, column
                    if in_footprint(picked, tap, position, geometry):
                        slot = (0, 0, count) if flat else unravel(count, extent)
                        scratch[slot], count = input[plane][tap], count + 1
                        if skips:
                            hidden = mask.size > 0 and mask[plane][tap]
                            if hidden or is_left_out(wide(input[plane][tap]), numbers):
                                scratch[slot] = math.nan
                        there += scratch[slot] == scratch[slot]
        if there < numbers.least:
            return fill, True
        extent = (1, 1, count) if flat else extent
        result = function(scratch[: extent[0], : extent[1], : extent[2]][spare], words)
        if skips and result != result:
            return fill, True
        return written(result, fill, numbers), False

    return work


def make_twins(work: Any) -> tuple[Any, Any]:
    """`mask` and `vacant`, the result's mask, are empty unless the array is masked."""

    @njit(parallel=True)
    def any_reducer_cpu(
        input: np.ndarray,
        mask: np.ndarray,
        words: np.ndarray,
        bounds: np.ndarray,
        picked: np.ndarray,
        scratch: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        geometry: tuple[Triple, ...],
        numbers: Numbers,
    ) -> None:
        """A thread takes a run of points, and has scratch for one window."""
        threads = len(scratch)
        run = (output.size + threads - 1) // threads
        # A prange loop cannot take in a tuple of tuples, so `geometry` enters it in parts.
        kernel, stride, padding, dilation = geometry
        for thread in prange(threads):
            arrays = input, mask, words, picked, scratch[thread]
            parts, fill = (kernel, stride, padding, dilation), output.dtype.type(numbers.fill)
            for point in range(thread * run, min(thread * run + run, output.size)):
                place = plane, position, _ = locate(
                    point, (input.shape, output.shape), parts, bounds
                )
                output[plane][position], missing = work(arrays, place, parts, fill, numbers)
                if vacant.size:
                    vacant[plane][position] = missing

    @cuda.jit
    def any_reducer_cuda(
        input: np.ndarray,
        mask: np.ndarray,
        words: np.ndarray,
        bounds: np.ndarray,
        picked: np.ndarray,
        scratch: np.ndarray,
        output: np.ndarray,
        geometry: tuple[Triple, ...],
        numbers: Numbers,
    ) -> None:
        """A thread loops over points. Threads' scratch is interleaved, so that they coalesce."""
        arrays = input, mask, words, picked, scratch[:, :, :, cuda.grid(1)]
        fill = output.dtype.type(numbers.fill)
        for point in range(cuda.grid(1), output.size, cuda.gridsize(1)):
            place = plane, position, _ = locate(
                point, (input.shape, output.shape), geometry, bounds
            )
            output[plane][position] = work(arrays, place, geometry, fill, numbers)[0]

    return any_reducer_cpu, any_reducer_cuda


_named_twins = functools.cache(make_twins)


@functools.lru_cache(FUNCTIONS)
def _function_twins(*recipe: Any) -> tuple[Any, Any]:
    twins = make_twins(function_work(*recipe))
    keep_off_disk(*twins)
    return twins


def _launch(
    input: Buffer,
    mask: Buffer,
    words: Buffer,
    output: Buffer,
    vacant: Buffer,
    windows: Any,
    reduction: Reduction,
) -> None:
    reducer, on_gpu, target = reduction.reducer, not launch.on_cpu(input), output.dtype
    numbers, flat = reduction.typed_numbers(input.dtype, target), isinstance(windows, Footprint)
    shuns, skips = numbers.shunned == numbers.shunned, mask.size > 0 or reduction.marks
    room, wide = tuple(map(min, windows.kernel, windows.shape)), widest(input.dtype)
    if isinstance(reducer, Whole):
        wide, rank = window_type(input.dtype, skips, on_gpu), 1 if flat else windows.rank
        function = compiled_function(reduction, windows, input.dtype, mask.size > 0, on_gpu)
        twins = _function_twins(function, rank, input.dtype, target, (skips, shuns, flat))
    else:
        twins = _named_twins(named_work(reducer, wide, target, shuns))
    if flat or not isinstance(reducer, Whole):
        room = 1, 1, math.prod(room)

    strided = isinstance(windows, Strided)
    bounds = launch.beside(input, np.empty((0, 2), np.int64) if strided else windows.bounds())
    picked = launch.beside(input, windows.picked if flat else np.empty((0, 0, 0), BOOL))
    tables, output = (words, bounds, picked), output.view(stored(target))
    scalars = windows.geometry if strided else (windows.kernel,) * 4, numbers
    if on_gpu:
        threads = min(output.size, max(SCRATCH, input.size // 8) // math.prod(room)) or 1
        block = min(threads, launch.POINT_BLOCK)
        blocks = launch.blocks_for(threads, block)
        scratch = launch.scratch(input, (*room, blocks * block), wide)
        arrays = input, mask, *tables, scratch, output
        launch.run_cuda(twins[1], (blocks, 1, 1), (block, 1, 1), *arrays, *scalars)
        return
    # An exception cannot leave a parallel loop, and only a user's function raises any.
    serial = isinstance(reducer, Whole)
    threads = 1 if serial else min(numba.config.NUMBA_NUM_THREADS, output.size)
    scratch = launch.scratch(input, (threads, *room), wide)
    launch.run_cpu(twins[0], input, mask, *tables, scratch, output, vacant, *scalars, serial=serial)


def _as_given(windows: Any, reduction: Reduction) -> Reduction:
    return reduction


ANY_REDUCER = Operator(
    _launch,
    listed=True,
    takes=("input", "mask", "words", "output", "vacant"),
    tuned=Family.FORWARD,
    reduction=_as_given,
)
