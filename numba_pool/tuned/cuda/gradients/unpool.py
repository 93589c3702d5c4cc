"""Unpooling, with the same result on every run even where indices repeat.

A block owns a *tile*, which is a run of the result. It looks through the sources that might land
there, and keeps the number of the last one for each element, in shared memory. That is a maximum,
which no order of threads can change. It then writes the tile out once, zeros included.

Small images are taken several to a tile, as a *batch*. A large image is cut into several tiles.
Any index may point anywhere, so a first kernel then finds which sources each tile must look at.

In the backward pass, each source takes the gradient at its index. That is two loads, of which the
second must wait for the first. So threads stride `across_images`, to keep several in flight.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import INT64
from ...._engine.arrays.views import View, packed
from ...._engine.axes import STRIDED, Axis, unpooled_axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....launch import blocks_for
from ..across_images import exists, later_image, lay_out_across, readable_image
from ..dimensions import Dimension, dense_dimensions, index_type_for
from ..indexing import (
    Index,
    IndexType,
    divide,
    index_along,
    index_type,
    int32,
    int64,
    narrow,
    uint32,
)
from ..launching import BLOCK, WARP, launch_blocks, launch_threads, power_of_two_below, wire
from ..layout import Layout, find_result, target_offset

AT_ONCE = 7  # loads that a thread has in flight
TILE_BYTES = 4 * 4 * AT_ONCE  # of shared memory for each thread
RESIDENT = 6  # blocks on a multiprocessor, which sets the compiler's budget of registers
FEW_TILES = 2  # in an image, up to which each just looks through all the image's sources
NEARBY = 8  # tiles. If a chunk's sources all land within so many, it marks every one of them.
TOGETHER = 8  # images whose loads a thread has in flight, in the backward pass
ROUNDS = 8  # of the loop over images, at most


class Tiling(NamedTuple):
    images: int
    channels: int  # that lie side by side in an image
    plane: int  # elements in a plane of the result
    sources: int  # in an image
    batch: int  # images
    tiles: int  # in a batch
    tile: int  # elements


@register_jitable
def _destination(source: Index, index: int, tiling: Tiling) -> int:
    """Tell where in its batch a source lands, or give -1 if its index is outside the plane."""
    if index < 0 or index >= tiling.plane:
        return -1
    image = divide(source, tiling.sources)[0] if tiling.batch > 1 else 0
    channel = divide(source, tiling.channels)[1] if tiling.channels > 1 else 0
    return (image * tiling.plane + index) * tiling.channels + channel


@functools.cache
def _unpool_kernel(
    integer: IndexType, threads: int, one_plane: bool, dtype: np.dtype
) -> CudaKernel:
    """If a batch is `one_plane`, an index is its own destination."""
    bits, _capacity, _chunk = dtype.type, _tile_capacity(threads, integer), threads * AT_ONCE

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def unpool_in_tiles(
        input: np.ndarray,
        indices: np.ndarray,
        reach: np.ndarray,
        output: np.ndarray,
        tiling: Tiling,
    ) -> None:
        batch, tile = divide(int32(cuda.blockIdx.x), tiling.tiles)
        first_image, image_size = int64(batch) * tiling.batch, tiling.plane * tiling.channels
        images = min(tiling.batch, tiling.images - first_image)
        start = int64(tile) * tiling.tile
        stop = min(start + tiling.tile, images * image_size)
        base, first, end = first_image * tiling.sources, 0, images * tiling.sources
        if tiling.tiles > FEW_TILES:
            first, end = end - reach[2 * cuda.blockIdx.x], reach[2 * cuda.blockIdx.x + 1]

        last_source = cuda.shared.array(_capacity, integer)
        thread = int64(uint32(cuda.threadIdx.x))
        for slot in range(0, _capacity, threads):
            last_source[slot + thread] = -1
        cuda.syncthreads()

        loaded, source = cuda.local.array(AT_ONCE, int64), first + thread
        while source < end:
            for each in range(AT_ONCE):
                own = source + each * threads
                loaded[each] = indices[base + own] if own < end else -1
            for each in range(AT_ONCE):
                number = integer(source + each * threads)
                lands = loaded[each] if one_plane else _destination(number, loaded[each], tiling)
                if (lands >= start) & (lands < stop):
                    cuda.atomic.max(last_source, uint32(lands - start), number)
            source += cuda.blockDim.x * AT_ONCE
        cuda.syncthreads()

        values, length = cuda.local.array(AT_ONCE, bits), int32(stop - start - thread)
        target = first_image * image_size + start + thread
        for slot in range(0, _capacity, _chunk):
            if slot < length:
                for each in range(AT_ONCE):
                    winner = last_source[slot + each * threads + thread]
                    values[each] = input[base + winner] if winner >= 0 else bits(0)
                for each in range(AT_ONCE):
                    if slot + each * threads < length:
                        output[target + slot + each * threads] = values[each]

    return unpool_in_tiles


@functools.cache
def _reach_kernel(integer: IndexType, one_plane: bool) -> CudaKernel:
    @cuda.jit
    def find_reach(indices: np.ndarray, reach: np.ndarray, tiling: Tiling, chunks: int) -> None:
        """Find, for each tile, a run of sources that holds all those which land in it.

        A block takes one chunk of an image's sources, and widens the runs of the tiles it lands in.
        """
        image, chunk = divide(int32(cuda.blockIdx.x), chunks)
        first, first_tile = int64(chunk) * BLOCK * AT_ONCE, int64(image) * tiling.tiles
        stop = min(first + BLOCK * AT_ONCE, tiling.sources)
        ends = cuda.shared.array(2, int32)  # the lowest and the highest of those tiles
        if cuda.threadIdx.x == 0:
            ends[0], ends[1] = tiling.tiles, -1
        cuda.syncthreads()

        destinations = cuda.local.array(AT_ONCE, integer)
        for each in range(AT_ONCE):
            source = integer(min(first + each * BLOCK + cuda.threadIdx.x, stop - 1))
            index = indices[np.uint64(int64(image) * tiling.sources + source)]
            lands = index if one_plane else _destination(source, index, tiling)
            destinations[each] = min(max(lands, 0), tiling.plane * tiling.channels - 1)
        lowest = highest = destinations[0]
        for each in range(1, AT_ONCE):
            lowest, highest = min(lowest, destinations[each]), max(highest, destinations[each])
        cuda.atomic.min(ends, 0, divide(lowest, tiling.tile)[0])
        cuda.atomic.max(ends, 1, divide(highest, tiling.tile)[0])
        cuda.syncthreads()

        run = tiling.sources - first, stop
        if ends[1] - ends[0] >= NEARBY:  # as in two slices of a volume: spare the tiles in between
            for each in range(AT_ONCE):
                _widen(reach, first_tile + divide(destinations[each], tiling.tile)[0], run)
        elif ends[0] + cuda.threadIdx.x <= ends[1]:
            _widen(reach, first_tile + ends[0] + cuda.threadIdx.x, run)

    return find_reach


@cuda.jit(device=True)
def _widen(reach: np.ndarray, tile: int, run: tuple[int, int]) -> None:
    """`reach` starts as zeros. So a start is counted from the far end, to be a maximum too."""
    cuda.atomic.max(reach, 2 * tile, run[0])
    cuda.atomic.max(reach, 2 * tile + 1, run[1])


def _tile_capacity(threads: int, integer: IndexType) -> int:
    return threads * TILE_BYTES // np.dtype(integer).itemsize


def plan(problem: KernelProblem) -> Kernel:
    images, channels = problem.outer, problem.inner
    plane = math.prod(problem.windows.shape)
    sources = math.prod(problem.windows.out_shape) * channels
    largest = max(plane * channels, sources)
    integer = index_type(largest)
    threads = BLOCK if images * largest > BLOCK * AT_ONCE else WARP
    capacity = _tile_capacity(threads, integer)
    batch, tiles = max(min(capacity // largest, images), 1), blocks_for(plane * channels, capacity)
    tile = min(blocks_for(batch * plane * channels, tiles * WARP) * WARP, capacity)
    tiling = Tiling(images, channels, plane, sources, batch, tiles, tile)

    one_plane, blocks = batch == channels == 1, blocks_for(images, batch) * tiles
    kernel = _unpool_kernel(integer, threads, one_plane, problem.source)
    unpool = launch_blocks(kernel, blocks, threads, tiling)
    if tiles <= FEW_TILES:
        return wire(unpool, ["input", "indices", "output"], "input", "indices", "reach", "output")

    chunks = blocks_for(sources, BLOCK * AT_ONCE)
    grid, block = (images * chunks, 1, 1), (BLOCK, 1, 1)
    # An atomic on global memory needs an array, and not a bare pointer.
    find_reach = Prepared(
        _reach_kernel(integer, one_plane), grid, block, (tiling, chunks), flat=False
    )
    runs = packed((2 * blocks,), INT64)

    def run(input: View, indices: View, output: View) -> None:
        reach = input.place.scratch(runs)
        input.place.gpu.zero(reach)
        find_reach(indices.flat(), reach)
        unpool(input, indices, reach, output)

    return run


@functools.cache
def _backward_kernel(integer: IndexType, together: int, dtype: np.dtype) -> CudaKernel:
    bits = dtype.type

    @cuda.jit
    def take_across_images(
        grad_output: np.ndarray,
        indices: np.ndarray,
        grad_input: np.ndarray,
        layout: Layout,
        images: Dimension,
    ) -> None:
        thread, plane = integer(cuda.grid(1)), layout.pooled[0]
        if thread >= layout.threads:
            return
        channel = target_offset(thread, layout.planes)
        result = find_result(thread, layout)
        taken, image = cuda.local.array(together, bits), index_along(thread, images.digit)
        while exists(image, images):
            for member in range(together):
                own_image = readable_image(image, member, images)
                index = indices[narrow(integer(result + own_image * images.target_step))]
                is_valid = (index >= 0) & (index < plane.axis.size)
                offset = own_image * images.step + (index if is_valid else 0) * plane.step + channel
                gradient = grad_output[narrow(integer(offset))]
                taken[member] = gradient if is_valid else bits(0)
            for member in range(together):
                if exists(image, images):
                    grad_input[narrow(integer(result + image * images.target_step))] = taken[member]
                image = later_image(image, 1, images)

    return take_across_images


def plan_backward(problem: KernelProblem) -> Kernel:
    plane = Axis(STRIDED, math.prod(problem.windows.shape), math.prod(problem.windows.out_shape), 1)
    axes = [unpooled_axis(problem.outer), plane, unpooled_axis(problem.inner)]
    dimensions = dense_dimensions(axes)
    together = min(TOGETHER, power_of_two_below(problem.outer))
    layout, images = lay_out_across(dimensions, together, ROUNDS, pooled=[1])
    kernel = _backward_kernel(index_type_for(dimensions), together, problem.source)
    return launch_threads(kernel, layout.threads, layout, images)
