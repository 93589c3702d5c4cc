"""Copying an array into another axis order: a block reads a tile by rows, and writes it by columns.

The tile waits in shared memory in between, so that both the reads and the writes coalesce.
`transposition` says which axes run across a tile, and which run down it.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.devices.cuda import Kernel as CudaKernel
from ..._engine.devices.cuda import cuda
from ..._engine.problem import KernelProblem
from ..._engine.run import Kernel
from ...launch import blocks_for
from ..transposition import Transposition, describe, offsets
from .indexing import divide, int32, int64, uint32
from .launching import BLOCK, launch_blocks, power_of_two_below

AT_ONCE = 8  # loads that a thread has in flight
LONGEST = 512  # side of a tile


class Tiling(NamedTuple):
    width: int  # of a tile
    height: int
    across: int  # tiles
    down: int


@functools.cache
def _kernel(threads: int, dtype: np.dtype) -> CudaKernel:
    bits, _capacity = dtype.type, threads * AT_ONCE + LONGEST

    @cuda.jit
    def transpose_in_tiles(
        source: np.ndarray, target: np.ndarray, groups: Transposition, tiling: Tiling
    ) -> None:
        inner, thread = groups.inner, cuda.threadIdx.x
        band, across = divide(int32(cuda.blockIdx.x), tiling.across)
        rest, down = divide(band, tiling.down)
        left, top = int64(across) * tiling.width, int64(down) * tiling.height
        width = min(tiling.width, groups.sizes[0] - left)
        height = min(tiling.height, groups.sizes[1] - top)

        # Find once where each row starts in the source, and each column in the target.
        row_starts = cuda.shared.array(LONGEST, int64)
        column_starts = cuda.shared.array(LONGEST, int64)
        if thread < max(width, height):
            read, written = offsets(int64(rest), groups.rest)
            for row in range(thread, height, threads):
                row_starts[row] = read + left * inner + offsets(top + row, groups.down)[0]
            for column in range(thread, width, threads):
                start = offsets(left + column, groups.across)[1]
                column_starts[column] = written + top * inner + start
        cuda.syncthreads()

        tile, loaded = cuda.shared.array(_capacity, bits), cuda.local.array(AT_ONCE, bits)
        pitch = width * inner | 1  # odd, so that a column meets every bank of shared memory
        for each in range(AT_ONCE):
            number = int32(min(each * threads + thread, width * height * inner - 1))
            row, along = divide(number, width * inner)
            loaded[each] = source[row_starts[uint32(row)] + along]
        for each in range(AT_ONCE):
            row, along = divide(int32(each * threads + thread), width * inner)
            if row < height:
                tile[uint32(row * pitch + along)] = loaded[each]
        cuda.syncthreads()

        for each in range(AT_ONCE):
            column, along = divide(int32(each * threads + thread), height * inner)
            row, channel = divide(along, inner) if inner > 1 else (along, int32(0))
            if column < width:
                element = tile[uint32(row * pitch + column * inner + channel)]
                target[column_starts[uint32(column)] + along] = element

    return transpose_in_tiles


def plan(problem: KernelProblem) -> Kernel | None:
    groups = describe(problem)
    if groups is None or max(groups.sizes) >= 2**31:
        return None
    columns, rows, rest = groups.sizes
    threads = BLOCK if problem.copied[0].size >= BLOCK * AT_ONCE else 8
    area = threads * AT_ONCE // groups.inner
    side = power_of_two_below(math.isqrt(area))
    width = min(columns, area // min(rows, side), LONGEST)
    height = min(rows, area // width, LONGEST)
    tiling = Tiling(width, height, blocks_for(columns, width), blocks_for(rows, height))
    kernel, blocks = _kernel(threads, problem.source), tiling.across * tiling.down * rest
    launch = launch_blocks(kernel, blocks, threads, groups, tiling)
    return replace(launch, reason="the kernel takes another memory order")
