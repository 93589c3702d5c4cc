"""The reference twins of `reduce_windows` and `moving`, which apply any reducer to any windows.

A thread takes one window at a time, and hands it to the function in `one_window` that suits the
reducer. Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

Calls run the kernels in `tuned/` instead, unless they are inside ``use_kernels("reference")``.
"""

import functools
import math

import numba
import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from .. import launch
from .._engine.arrays.dtypes import BOOL, FLOAT64, INT64, widest
from .._engine.arrays.rounding import stored
from .._engine.axes import Axis
from .._engine.axes import window as find_window
from .._engine.broadcasting import Broadcast, broadcast_offset
from .._engine.devices.cuda import Kernel as CudaKernel
from .._engine.devices.cuda import cuda
from .._engine.devices.gpu import Prepared
from .._engine.operator import Family, Operator
from .._engine.raising import run_checked
from .._engine.reduction import (
    FUNCTIONS,
    Numbers,
    Reduction,
    compiled_function,
    has_holes,
    window_type,
)
from .._engine.run import Kernel
from .._engine.windows import Windows
from ..intervals import unravel
from ..launch import Buffer
from ..reducers import FoldReducer, WindowFunction
from .one_window import Window, Work, fold_work, function_work, sorting_work

SCRATCH = 2**22  # elements that a GPU's threads may share, however small the input
# Records such as `Axis`, each as a bare tuple of its fields, which is all that `prange` can take.
Records = tuple[tuple[int, ...], ...]
NO_BROADCAST = (Broadcast(),) * 4


@register_jitable
def locate(
    point: int, arrays: tuple[np.ndarray, ...], axis_fields: Records, broadcast_fields: Records
) -> tuple[tuple[int, int], Window]:
    """Find the batch and channel of one result, and its window."""
    input, second, mask, table, footprint = arrays
    axes = Axis(*axis_fields[0]), Axis(*axis_fields[1]), Axis(*axis_fields[2])
    planes, depths, rows, columns = broadcast_fields
    out_shape = axes[0].windows, axes[1].windows, axes[2].windows
    plane, point = divmod(point, out_shape[0] * out_shape[1] * out_shape[2])
    batch, channel = divmod(plane, input.shape[1])
    index = unravel(point, out_shape)
    front, back = find_window(index[0], axes[0], table)
    top, bottom = find_window(index[1], axes[1], table)
    left, right = find_window(index[2], axes[2], table)
    box = (
        range(front, back, axes[0].dilation),
        range(top, bottom, axes[1].dilation),
        range(left, right, axes[2].dilation),
    )
    window = Window(
        input[batch, channel],
        mask[batch, channel] if mask.size else mask[0, 0],
        second[broadcast_offset(plane, Broadcast(*planes)) :],
        (Broadcast(*depths), Broadcast(*rows), Broadcast(*columns)),
        footprint,
        axes,
        index,
        box,
    )
    return (batch, channel), window


def make_twins(work: Work) -> tuple[Kernel, CudaKernel]:
    """`mask` and `output_mask` are empty unless the array is masked."""

    @njit(parallel=True)
    def any_reducer_cpu(
        input: np.ndarray,
        second: np.ndarray,
        mask: np.ndarray,
        table: np.ndarray,
        footprint: np.ndarray,
        packed_args: np.ndarray,
        scratch: np.ndarray,
        output: np.ndarray,
        output_mask: np.ndarray,
        axes: Records,
        broadcast: Records,
        numbers: Numbers,
    ) -> None:
        """A thread takes a run of results, and has scratch for one window."""
        threads = len(scratch)
        run = (output.size + threads - 1) // threads
        # A prange loop cannot take in a tuple of tuples, so these enter it in parts.
        depth, height, width = axes
        planes, depths, rows, columns = broadcast
        for thread in prange(threads):
            arrays, fill = (input, second, mask, table, footprint), output.dtype.type(numbers.fill)
            for point in range(thread * run, min(thread * run + run, output.size)):
                plane, window = locate(
                    point, arrays, (depth, height, width), (planes, depths, rows, columns)
                )
                result, missing = work(window, scratch[thread], packed_args, fill, numbers)
                output[plane][window.point] = result
                if output_mask.size:
                    output_mask[plane][window.point] = missing

    @cuda.jit
    def any_reducer_cuda(
        input: np.ndarray,
        second: np.ndarray,
        mask: np.ndarray,
        table: np.ndarray,
        footprint: np.ndarray,
        packed_args: np.ndarray,
        scratch: np.ndarray,
        output: np.ndarray,
        finished: np.ndarray,
        axes: Records,
        broadcast: Records,
        numbers: Numbers,
    ) -> None:
        """A thread loops over results. Threads' scratch is interleaved, so that they coalesce."""
        arrays, fill = (input, second, mask, table, footprint), output.dtype.type(numbers.fill)
        own_scratch = scratch[:, :, :, cuda.grid(1)]
        for point in range(cuda.grid(1), output.size, cuda.gridsize(1)):
            plane, window = locate(point, arrays, axes, broadcast)
            result, _ = work(window, own_scratch, packed_args, fill, numbers)
            output[plane][window.point] = result
        if finished.size:  # a thread in which a user's function raises never gets here
            cuda.atomic.add(finished, 0, 1)

    return any_reducer_cpu, any_reducer_cuda


_named_twins = functools.cache(make_twins)


@functools.lru_cache(FUNCTIONS)
def _function_twins(*recipe: object) -> tuple[Kernel, CudaKernel]:
    return make_twins(function_work(*recipe))  # type: ignore[arg-type]


def _choose(
    reduction: Reduction, windows: Windows, input: Buffer, masked: bool, target: np.dtype
) -> tuple[tuple[Kernel, CudaKernel], tuple[int, ...], np.dtype]:
    """Give the twins for a reducer, and the shape and type of the scratch that a thread needs."""
    reducer, wide, avoids = reduction.reducer, widest(input.dtype), reduction.avoids_nodata
    in_a_row = 1, 1, windows.most_taps
    if isinstance(reducer, FoldReducer):
        work = fold_work(reducer, wide, target, reduction.second, reduction.by_area, avoids)
        return _named_twins(work), (1, 1, 1), wide
    if not isinstance(reducer, WindowFunction):
        return _named_twins(sorting_work(reducer, wide, target, avoids)), in_a_row, wide
    holes, on_gpu = has_holes(reduction, windows, masked), not launch.on_cpu(input)
    function = compiled_function(reduction, windows, input.dtype, masked, on_gpu)
    rank, shape = windows.rank, windows.each("most_taps")
    if windows.footprint is not None:
        rank, shape = 1, in_a_row
    twins = _function_twins(function, rank, input.dtype, target, holes, avoids)
    return twins, shape, window_type(input.dtype, holes)


def for_locate(
    input: Buffer, second: Buffer, mask: Buffer, windows: Windows, broadcast: tuple[Broadcast, ...]
) -> tuple[tuple[Buffer, ...], tuple[Records, Records]]:
    """Give the arrays and the records that `locate` takes. `second` and `mask` may be empty."""
    axes, table = windows.for_kernels()
    footprint = np.empty((0, 0, 0)) if windows.footprint is None else windows.footprint
    tables = launch.beside(input, table), launch.beside(input, footprint.astype(FLOAT64))
    if not second.size:
        second = launch.beside(input, np.empty(0))
    if not mask.size:
        mask = launch.beside(input, np.empty((1, 1, 0, 0, 0), BOOL))
    records = tuple(map(tuple, axes)), tuple(map(tuple, broadcast))  # type: ignore[arg-type]
    return (input, second, mask, *tables), records  # type: ignore[return-value]


def _launch(
    input: Buffer,
    second: Buffer,
    mask: Buffer,
    packed_args: Buffer,
    output: Buffer,
    output_mask: Buffer,
    windows: Windows,
    reduction: Reduction,
    broadcast: tuple[Broadcast, ...] = NO_BROADCAST,
) -> None:
    twins, room, dtype = _choose(reduction, windows, input, mask.size > 0, output.dtype)
    arrays, records = for_locate(input, second, mask, windows, broadcast)
    inputs = *arrays, packed_args
    scalars = *records, reduction.typed_numbers(input.dtype, output.dtype, 1)
    output = output.view(stored(output.dtype))

    if launch.on_cpu(input):
        # An exception cannot leave a parallel loop, and only a user's function raises any.
        serial = isinstance(reduction.reducer, WindowFunction)
        threads = 1 if serial else min(numba.config.NUMBA_NUM_THREADS, output.size)
        scratch = launch.scratch(input, (threads, *room), dtype)
        launch.run_cpu(twins[0], *inputs, scratch, output, output_mask, *scalars, serial=serial)
    else:
        threads = min(output.size, max(SCRATCH, input.size // 8) // math.prod(room)) or 1
        block = min(threads, launch.POINT_BLOCK)
        blocks = launch.blocks_for(threads, block)
        scratch = launch.scratch(input, (*room, blocks * block), dtype)
        twin = Prepared(twins[1], (blocks, 1, 1), (block, 1, 1), scalars, False)
        if isinstance(reduction.reducer, WindowFunction):
            run_checked(twin, reduction.reducer.function.name, *inputs, scratch, output)
        else:
            twin(*inputs, scratch, output, launch.beside(input, np.empty(0, INT64)))


def _as_given(windows: Windows, reduction: Reduction) -> Reduction:
    return reduction


ANY_REDUCER = Operator(
    _launch,
    listed=True,
    takes=("input", "second", "mask", "packed_args", "output", "output_mask"),
    tuned=Family.FORWARD,
    reduction=_as_given,
)
