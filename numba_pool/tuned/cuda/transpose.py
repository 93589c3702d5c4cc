"""A `transposition` on a GPU: a block reads a tile by rows, and writes it by columns."""

import functools
import math
from typing import Any

import numpy as np

from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ...launch import blocks_for
from ..rows import Kernel
from ..transposition import Transposition, describe, offsets
from .grid import BLOCK, divide

EACH = 8  # elements that a thread has in flight
LONGEST = 512  # side of a tile


@functools.cache
def _kernel(threads: int, dtype: np.dtype) -> Any:
    bits: Any = dtype.type
    _slots = threads * EACH + LONGEST

    @cuda.jit
    def transpose_in_tiles(
        source: np.ndarray, target: np.ndarray, groups: Transposition, most: tuple[int, int]
    ) -> None:
        inner, (width, height, _), thread = groups.inner, groups.sizes, cuda.threadIdx.x
        band, left = divide(
            cuda.blockIdx.x, divide(width + most[0] - 1, most[0], np.uint32)[0], np.uint32
        )
        rest, top = divide(band, divide(height + most[1] - 1, most[1], np.uint32)[0], np.uint32)
        left, top = left * most[0], top * most[1]
        across, down = min(most[0], width - left), min(most[1], height - top)
        reads = cuda.shared.array(LONGEST, np.int64)
        writes = cuda.shared.array(LONGEST, np.int64)
        if thread < max(across, down):
            read, written = offsets(rest, groups.rest)
            for row in range(thread, down, threads):
                reads[row] = read + left * inner + offsets(top + row, groups.down)[0]
            for column in range(thread, across, threads):
                writes[column] = written + top * inner + offsets(left + column, groups.across)[1]
        cuda.syncthreads()

        tile, held = cuda.shared.array(_slots, bits), cuda.local.array(EACH, bits)
        pitch, count = across * inner | 1, across * down * inner  # odd, so a column meets all banks
        for each in range(EACH):
            row, at = divide(min(each * threads + thread, count - 1), across * inner, np.uint32)
            held[each] = source[reads[row] + at]
        for each in range(EACH):
            row, at = divide(each * threads + thread, across * inner, np.uint32)
            if row < down:
                tile[np.uint32(row * pitch + at)] = held[each]
        cuda.syncthreads()
        for each in range(EACH):
            column, at = divide(each * threads + thread, down * inner, np.uint32)
            row, part = divide(at, inner, np.uint32) if inner > 1 else (at, 0)
            if column < across:
                target[writes[column] + at] = tile[np.uint32(row * pitch + column * inner + part)]

    return transpose_in_tiles


def plan(problem: KernelProblem) -> Kernel | None:
    groups = describe(problem)
    if groups is None or max(groups.sizes) >= 2**31:
        return None
    (width, height, rest), size = groups.sizes, problem.copied[0].size
    threads = BLOCK if size >= BLOCK * EACH else 8
    area = threads * EACH // groups.inner
    side = 1 << math.isqrt(area).bit_length() - 1
    across = min(width, area // min(height, side), LONGEST)
    down = min(height, area // across, LONGEST)
    grid = blocks_for(width, across) * blocks_for(height, down) * rest, 1, 1
    kernel, reason = _kernel(threads, problem.source), "the kernel takes another memory order"
    return Prepared(kernel, grid, (threads, 1, 1), (groups, (across, down)), True, reason)
