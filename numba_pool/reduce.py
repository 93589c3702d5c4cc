"""Any reducer, along any axes: `reduce_windows`.

A *reducer* is a function from an array to a number, and it is compiled into the kernel. A user's
own is given the window itself. A named one is given the values that count, copied into a row of
scratch, so it need know nothing of missing values and is free to sort::

    window     4  nan   1     skipna=True      values    4   1   9   2    median
               9   2  -99     nodata=-99    ----------->               ----------->   3

The input reaches a kernel with seven axes: four that are not pooled, whose indices pick a plane,
and then depth, height and width. The output is flat, and is written in the order it is stored in.
"""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import launch
from ._backend.arrays import Array
from ._backend.cache import keep_off_disk
from ._backend.cuda import cuda
from ._backend.dtypes import sum_type
from ._core.checks import OutputSize, Padding, Size
from ._core.operator import Family, Operator
from ._core.windows import Edges, Strided
from ._reduce.functions import compiled
from ._reduce.reduction import Points, Reducer, Reduction, total_type, widest
from ._reduce.rounding import converter
from .intervals import Box, Triple, strided_box
from .launch import Buffer
from .reductions import listed_box

TASKS = 64  # that the CPU's threads share
SCRATCH = 2**22  # elements that a GPU's threads may share, however small the input


@register_jitable
def maximum(values: np.ndarray) -> Any:
    best = values[0]
    for value in values:
        best = value if value > best else best
    return best


@register_jitable
def minimum(values: np.ndarray) -> Any:
    best = values[0]
    for value in values:
        best = value if value < best else best
    return best


@register_jitable
def total(values: np.ndarray) -> Any:
    result = values[0]
    for place in range(1, len(values)):
        result += values[place]
    return result


@register_jitable
def mean(values: np.ndarray) -> float:
    result = np.float64(0)
    for value in values:
        result += np.float64(value)
    return result / len(values)


@register_jitable
def median(values: np.ndarray) -> float:
    sort(values)
    low, high = np.float64(values[(len(values) - 1) // 2]), np.float64(values[len(values) // 2])
    return low if low == high else (low + high) / 2


@register_jitable
def mode(values: np.ndarray) -> Any:
    sort(values)
    best, most, repeats = values[0], 1, 1
    for place in range(1, len(values)):
        repeats = repeats + 1 if values[place] == values[place - 1] else 1
        if repeats > most:  # so the first of equally long runs wins, which is the smallest
            best, most = values[place], repeats
    return best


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
def locate(
    point: int, points: Points, shape: Triple, geometry: tuple[Triple, ...], bounds: np.ndarray
) -> tuple[Any, Box]:
    """Give an output's plane, and its box: listed in `bounds` or, if that is empty, strided."""
    plane = (
        _index(point, points, 0),
        _index(point, points, 1),
        _index(point, points, 2),
        _index(point, points, 3),
    )
    position = _index(point, points, 4), _index(point, points, 5), _index(point, points, 6)
    if bounds.size:
        return plane, listed_box(position, bounds, points.shape[4:])
    return plane, strided_box(position, shape, *geometry)


@register_jitable
def _index(point: int, points: Points, axis: int) -> int:
    return point // points.steps[axis] % points.shape[axis] if points.shape[axis] > 1 else 0


@register_jitable
def collect(
    input: np.ndarray, mask: np.ndarray, plane: Any, box: Box, missing: Any, scratch: np.ndarray
) -> int:
    """Copy the elements that are there into `scratch`, and count them. A NaN ousts all others."""
    skips_nan, skips_nodata, nodata = missing
    count = 0
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                if mask.size and mask[plane][depth, row, column]:
                    continue
                scratch[count] = input[plane][depth, row, column]
                value = scratch[count]  # now 64 bits wide
                if value != value and not skips_nan:
                    scratch[0] = value
                    return 1
                count += value == value and not (skips_nodata and value == type(value)(nodata))
    return count


@register_jitable
def slices(box: Box) -> tuple[slice, slice, slice]:
    depths, rows, columns = box
    return (
        slice(depths.start, depths.stop, depths.step),
        slice(rows.start, rows.stop, rows.step),
        slice(columns.start, columns.stop, columns.step),
    )


@functools.cache
def twins(reducer: Any, named: bool, spare: tuple[int, ...], wide: np.dtype, convert: Any) -> Any:
    """Give both kernels for a reducer. Indexing with `spare` drops the axes that a window lacks.

    `mask` is empty unless the array is masked. Then `vacant` says which windows had nothing left.
    """

    @njit(parallel=True)
    def reduce_windows_cpu(
        input: np.ndarray,
        mask: np.ndarray,
        bounds: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        points: Points,
        geometry: tuple[Triple, ...],
        missing: Any,
        fill: Any,
        room: int,
    ) -> None:
        """A thread takes runs of points, with `room` for one window's values."""
        # A prange loop cannot take in a tuple of tuples, so they enter it in parts.
        (shape, steps), (kernel, stride, padding, dilation) = points, geometry
        run = (output.size + TASKS - 1) // TASKS
        for task in prange(TASKS):
            scratch, blank = np.empty(room, wide), output.dtype.type(fill)
            parts, grid = (kernel, stride, padding, dilation), Points(shape, steps)
            for point in range(task * run, min(task * run + run, output.size)):
                plane, box = locate(point, grid, input.shape[4:], parts, bounds)
                if named:
                    values = scratch[: collect(input, mask, plane, box, missing, scratch)]
                else:
                    values = input[plane][slices(box)][spare]
                output[point] = convert(reducer(values), blank) if values.size else blank
                if vacant.size:
                    vacant[point] = values.size == 0

    @cuda.jit
    def reduce_windows_cuda(
        input: np.ndarray,
        mask: np.ndarray,
        bounds: np.ndarray,
        output: np.ndarray,
        scratch: np.ndarray,
        points: Points,
        geometry: tuple[Triple, ...],
        missing: Any,
        fill: Any,
    ) -> None:
        """A thread loops over points, with a column of `scratch`, so that neighbours coalesce."""
        own, blank = scratch[:, cuda.grid(1)], output.dtype.type(fill)
        for point in range(cuda.grid(1), output.size, cuda.gridsize(1)):
            plane, box = locate(point, points, input.shape[4:], geometry, bounds)
            if named:
                values = own[: collect(input, mask, plane, box, missing, own)]
            else:
                values = input[plane][slices(box)][spare]
            output[point] = convert(reducer(values), blank) if values.size else blank

    if not named:
        keep_off_disk(reduce_windows_cpu, reduce_windows_cuda)
    return reduce_windows_cpu, reduce_windows_cuda


def _launch(
    input: Buffer,
    mask: Buffer,
    output: Buffer,
    vacant: Buffer,
    windows: Any,
    reduction: Reduction,
    points: Points,
) -> None:
    reducer, named = reduction.reducer.function, bool(reduction.reducer.name)
    wide, on_gpu = widest(reduction.source), not launch.on_cpu(input)
    if not named:
        reducer = compiled(reducer, reduction.source, windows.rank, on_gpu)
    spare = () if named else (0,) * (3 - windows.rank)
    on_host, on_device = twins(reducer, named, spare, wide, converter(reduction.target))

    strided = isinstance(windows, Strided)
    bounds = launch.beside(input, np.empty((0, 2), np.int64) if strided else windows.bounds())
    geometry = windows.geometry if strided else (windows.kernel,) * 4
    scalars = points, geometry, reduction.missing, reduction.fill
    room = math.prod(map(min, windows.kernel, windows.shape)) if named else 0
    if not on_gpu:
        # An exception cannot leave a parallel loop, and only a user's function raises any.
        arguments = input, mask, bounds, output, vacant, *scalars, room
        launch.run_cpu(on_host, *arguments, serial=not named)
        return
    threads = min(output.size, max(SCRATCH, input.size // 8) // room if room else 2**30) or 1
    block = min(threads, launch.POINT_BLOCK)
    blocks = launch.blocks_for(threads, block)
    scratch = launch.scratch(input, (room, blocks * block), wide)
    arrays = input, mask, bounds, output, scratch
    launch.run_cuda(on_device, (blocks, 1, 1), (block, 1, 1), *arrays, *scalars)


_REDUCERS = [
    Reducer("max", maximum, Operator(_launch, tuned=Family.FOLD)),
    Reducer("min", minimum, Operator(_launch, tuned=Family.FOLD)),
    Reducer("sum", total, Operator(_launch, total_type, tuned=Family.FOLD)),
    Reducer("mean", mean, Operator(_launch, sum_type, tuned=Family.FOLD)),
    Reducer("median", median, Operator(_launch, sum_type, tuned=Family.SORT)),
    Reducer("mode", mode, Operator(_launch, tuned=Family.SORT)),
]
NAMED = {reducer.name: reducer for reducer in _REDUCERS}
OWN = Operator(_launch, sum_type, tuned=Family.FUNCTION)


def reduce_windows(
    array: Array,
    reducer: str | Callable[..., Any],
    size: Size | Mapping[Any, Any] | None = None,
    *,
    axis: Hashable | Sequence[Hashable] | None = None,
    stride: Size | Mapping[Any, Any] | None = None,
    padding: Padding | Mapping[Any, Any] = 0,
    dilation: Size | Mapping[Any, Any] = 1,
    ceil_mode: bool = False,
    output_size: OutputSize | Mapping[Any, Any] = None,
    edges: Edges | Mapping[Any, Any] | None = None,
    skipna: bool = False,
    nodata: float | np.number | None = None,
    dtype: Any = None,
    out: Any = None,
) -> Array:
    """Reduce each window of an array to one number.

    Parameters
    ----------
    array : array
        Floats, integers or bools, on either device. It may be masked, lazy or an xarray.DataArray.
    reducer : str or function
        "max", "min", "sum", "mean", "median" or "mode", or NumPy's function of that name, whose
        nan form implies `skipna`. Or a function from one window to a number, which Numba compiles.
    size, stride, padding, dilation, ceil_mode
        Evenly spaced windows, as in `max_pool2d`. Padding never counts.
    axis : int or tuple, optional
        The axes to pool, at most three, in the order of the other arguments. By default, all.
        A DataArray takes names too, or dicts by name for the other arguments.
    output_size : int or tuple, optional
        In place of `size`: so many adaptive windows. None keeps an axis.
    edges : one sequence of ints per axis, optional
        In place of `size`: the regions between these. None keeps an axis.
    skipna : bool
        Leave NaN out. Otherwise it makes its window NaN, which is not xarray's default.
    nodata : number, optional
        Leave this value out, and write it for a window with nothing left.
    dtype : dtype, optional
        Convert each result. An integer is rounded, ties to even, and saturates.
    out : array, optional
        Where to put the result. May not overlap the input.

    Returns
    -------
    array
        Of the input's kind, device and axis order.

    Examples
    --------
    >>> reduce_windows([[1, 1, 5, 6], [2, 1, 6, 7]], "mode", 2)
    array([[1, 6]])
    >>> reduce_windows([1.0, np.nan, 3.0, 5.0, 8.0], "mean", 2, ceil_mode=True, skipna=True)
    array([1., 4., 8.])
    >>> reduce_windows([1, 4, 9, 16], lambda window: window[-1] - window[0], 2, stride=1)
    array([3., 5., 7.])
    """
    from ._reduce.call import call  # not at the top, where every import would pay for it

    arguments = {"size": size, "axis": axis, "stride": stride, "padding": padding}
    arguments |= {"dilation": dilation, "ceil_mode": ceil_mode, "output_size": output_size}
    arguments |= {"edges": edges, "skipna": skipna, "nodata": nodata}
    return call(NAMED, OWN, array, reducer, arguments, dtype, out)
