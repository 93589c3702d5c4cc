"""A user's function of a window: a thread calls it on a view of the input, with nothing copied.

The reference kernel copies each window, and divides to find each tap. Here the input is seen as an
array whose element i is the whole window that starts at offset i. The function is owed 64-bit
values, with NaN for what is missing, so a first pass converts each element once, if it must.

Only a window that reaches a border, or has a footprint, is gathered into scratch.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import decoder
from ..._engine.arrays.views import Spec, View, packed
from ..._engine.axes import CVAL, NO_ELEMENT
from ..._engine.devices.cuda import Kernel as CudaKernel
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.finishing import is_left_out, writer
from ..._engine.problem import KernelProblem
from ..._engine.raising import run_checked
from ..._engine.reduction import FUNCTIONS, Numbers, compiled_function, has_holes, window_type
from ..._engine.run import Kernel
from ...intervals import Triple
from ...launch import blocks_for
from ...reducers import Number
from .boxes import (
    NO_FOOTPRINT,
    Box,
    Boxes,
    Interior,
    describe_boxes,
    find_box,
    find_interior_corner,
    find_nth_tap,
    find_tap_at,
    list_interiors,
    unravel,
)
from .dimensions import index_type_for, list_dimensions
from .indexing import IndexType
from .launching import BLOCK, FULL_GPU, launch_threads, with_scratch

EACH = 4  # elements that a thread converts, so that their loads overlap
GATHERED = 2**22  # elements that the threads may have for gathering, however small the input


@functools.cache
def _converter(source: np.dtype, holes: bool) -> Callable[[Number, Numbers], Number]:
    wide = window_type(source, holes).type
    exact = window_type(source, False).type  # in which `nodata` is compared

    @register_jitable
    def convert(value: Number, numbers: Numbers) -> Number:
        if holes:  # noqa: SIM102 (apart, so that integers compile no NaN)
            if is_left_out(exact(value), numbers):
                return math.nan
        return wide(exact(value))

    return convert


@functools.cache
def _widening_kernel(source: np.dtype, holes: bool) -> CudaKernel:
    decode, convert = decoder(source), _converter(source, holes)

    @cuda.jit
    def widen(input: np.ndarray, wide: np.ndarray, size: int, numbers: Numbers) -> None:
        for each in range(EACH):
            offset = (cuda.blockIdx.x * EACH + each) * cuda.blockDim.x + cuda.threadIdx.x
            if offset < size:
                wide[offset] = convert(decode(input[offset]), numbers)

    return widen


@functools.lru_cache(FUNCTIONS)
def _kernel(
    function: Callable[..., Number],
    rank: int,
    types: tuple[np.dtype, np.dtype, IndexType],
    holes: bool,
    avoids_nodata: bool,
) -> CudaKernel:
    source, target, integer = types
    convert, written = _converter(source, holes), writer(target, avoids_nodata)
    spare_axes = (0,) * (3 - rank)

    @register_jitable
    def call(window: np.ndarray, args: np.ndarray, fill: Number, numbers: Numbers) -> Number:
        if numbers.least:
            valid = 0
            for slab in range(window.shape[0]):
                for row in range(window.shape[1]):
                    for value in window[slab, row]:
                        valid += 1 if value == value else 0
            if valid < numbers.least:
                return fill
        result = function(window[spare_axes], args)
        return fill if holes and result != result else written(result, fill, numbers)

    @register_jitable
    def gather(
        room: np.ndarray,
        views: np.ndarray,
        box: Box,
        boxes: Boxes,
        table: np.ndarray,
        numbers: Numbers,
    ) -> Triple:
        """Copy a window into `room`, and give its shape there. A footprint's taps make one row."""
        is_solid = boxes.footprint_taps == NO_FOOTPRINT
        shape = box.shape if is_solid else (integer(1), integer(1), box.taps)
        for number in range(box.taps):
            tap = find_nth_tap(integer(number), box, boxes, table)
            slot = unravel(integer(number), shape)
            if tap.kind == CVAL:
                room[slot] = convert(numbers.cval, numbers)
            elif tap.kind != NO_ELEMENT:
                room[slot] = views[tap.offset, 0, 0, 0]
            elif holes:
                room[slot] = math.nan
        return shape

    @cuda.jit(launch_bounds=BLOCK)
    def function_of_views(
        views: np.ndarray,
        args: np.ndarray,
        table: np.ndarray,
        scratch: np.ndarray,
        output: np.ndarray,
        finished: np.ndarray,
        boxes: Boxes,
        interiors: tuple[Interior, ...],
        numbers: Numbers,
    ) -> None:
        """Threads' scratch is interleaved, so that they coalesce."""
        fill, is_solid = output.dtype.type(numbers.fill), boxes.footprint_taps == NO_FOOTPRINT
        for point in range(cuda.grid(1), output.size, cuda.gridsize(1)):
            corner, is_interior = find_interior_corner(integer(point), interiors)
            if is_solid and is_interior:
                window = views[corner]
            else:
                box = find_box(integer(point), boxes, table)
                if is_solid and box.inside:  # such as a window that padding cuts short
                    corner = find_tap_at((0, 0, 0), box, boxes.layout).offset if box.taps else 0
                    window, shape = views[corner], box.shape
                else:
                    window = scratch[:, :, :, cuda.grid(1)]
                    shape = gather(window, views, box, boxes, table, numbers)
                window = window[: shape[0], : shape[1], : shape[2]]
            output[point] = call(window, args, fill, numbers)
        cuda.atomic.add(finished, 0, 1)  # a thread in which the function raises never gets here

    return function_of_views


def plan(problem: KernelProblem) -> Kernel:
    reduction, windows, numbers = problem.reduction, problem.windows, problem.numbers
    source, holes = problem.source, has_holes(reduction, windows, masked=False)
    dtype, size = window_type(source, holes), problem.planes * math.prod(windows.shape)
    widening = _widening_kernel(source, holes)
    widen = launch_threads(widening, blocks_for(size, EACH), size, numbers)

    boxes, table = describe_boxes(problem, problem.scan)
    pooled = boxes.layout.pooled
    shape = tuple(dimension.axis.most_taps for dimension in pooled)
    strides = [dimension.step * dimension.axis.dilation * dtype.itemsize for dimension in pooled]
    views = Spec((size, *shape), (dtype.itemsize, *strides), dtype)

    rank, room = windows.rank, shape if problem.has_border else (0, 0, 0)
    if problem.footprint is not None:
        rank, room = 1, (1, 1, boxes.footprint_taps)
    most_threads = max(GATHERED, size) // max(math.prod(room), 1)
    threads = max(min(boxes.layout.threads, 2 * FULL_GPU, most_threads), 1)
    # With an odd number of blocks, the windows at the ends of rows go to different warps.
    blocks, threads = blocks_for(threads, BLOCK) | 1, min(threads, BLOCK)

    function = compiled_function(reduction, windows, source, masked=False, on_gpu=True)
    dimensions = list_dimensions(problem)
    types = source, problem.target, index_type_for(dimensions)
    kernel = _kernel(function, rank, types, holes, reduction.avoids_nodata)
    scalars = boxes, list_interiors(dimensions), numbers
    launch = Prepared(kernel, (blocks, 1, 1), (threads, 1, 1), scalars, flat=False)

    def run(input: View, *others: View) -> None:
        if dtype != source or reduction.has_nodata:
            given, input = input, input.place.scratch(packed((size,), dtype))
            widen(given, input)
        run_checked(launch, problem.reducer.function.name, input.seen_as(views), *others)

    return with_scratch(run, table, packed((*room, blocks * threads), dtype))
