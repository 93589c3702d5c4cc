"""Transposing on the CPU: one tile, and a whole array that is copied into another axis order.

A tile is moved in small squares. Each is loaded as whole vectors, shuffled in registers, and stored
as whole vectors, where a plain loop would move one element at a time.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba import njit, uint64

from ..._engine.problem import KernelProblem
from ..._engine.run import Kernel
from ..transposition import Group, describe, offsets
from .intrinsics import SQUARE, VECTOR_BYTES, prefetch, transpose_square
from .threads import runner

TILE_SIDE = 128  # elements, unless the other side is shorter
AHEAD = 1024  # bytes, by which prefetching leads. The processor cannot follow so many rows itself.


def transposer(itemsize: int, shorter_side: int) -> Callable[..., None]:
    """Give the kernel for one tile, with the largest square that suits it and the registers."""
    fits = SQUARE * itemsize <= VECTOR_BYTES
    return _transposer(SQUARE if fits and shorter_side >= SQUARE else SQUARE // 2)


@functools.cache
def _transposer(side: int) -> Callable[..., None]:
    @njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def transpose(
        source: np.ndarray,
        source_start: int,
        reads: np.ndarray,
        rows: int,
        target: np.ndarray,
        target_start: int,
        writes: np.ndarray,
        columns: int,
        prefetches: int,
    ) -> None:
        """The source's rows start at `reads`, and its columns go to `writes`."""
        if min(rows, columns) >= side:
            # Squares follow the longer side, so that memory is read or written in a few long runs.
            for short in range(0, min(rows, columns), side):
                for long in range(0, max(rows, columns), side):
                    top, left = (short, long) if rows <= columns else (long, short)
                    # The last square overlaps its neighbour, so that it stays inside the tile.
                    row, column = min(top, rows - side), min(left, columns - side)
                    for n in range(side if prefetches else 0):
                        prefetch(source, source_start + column + reads[uint64(row + n)], AHEAD)
                    reading = source, source_start + column, reads, row
                    transpose_square(reading, (target, target_start + row, writes, column), side)
        elif rows < columns:  # the longer loop goes inside
            for row in range(rows):
                at, to = source_start + reads[row], target_start + row
                for column in range(columns):
                    target[uint64(to + writes[uint64(column)])] = source[uint64(at + column)]
        else:
            for column in range(columns):
                at, to = source_start + column, target_start + writes[column]
                for row in range(rows):
                    target[uint64(to + row)] = source[uint64(at + reads[uint64(row)])]

    return transpose


@functools.cache
def _copy_kernel(transpose: Callable[..., None]) -> Callable[..., None]:
    @njit
    def transpose_in_tiles(
        task: int,
        source: np.ndarray,
        target: np.ndarray,
        inner: int,
        sizes: tuple[int, int],
        tile: tuple[int, int],
        across: Group,
        down: Group,
        rest: Group,
    ) -> None:
        """A task reads one tile in the source's order, and writes it in the target's."""
        (width, height), (most_columns, most_rows) = sizes, tile
        band, left = divmod(task, -(-width // most_columns))
        slab, top = divmod(band, -(-height // most_rows))
        left, top = left * most_columns, top * most_rows
        columns, rows = min(most_columns, width - left), min(most_rows, height - top)
        reads, writes = np.empty(rows, np.int64), np.empty(columns, np.int64)
        for row in range(rows):
            reads[row] = offsets(top + row, down)[0]
        for column in range(columns):
            writes[column] = offsets(left + column, across)[1]

        at, to = offsets(slab, rest)
        at, to = at + left * inner, to + top * inner
        if inner == 1:
            transpose(source, at, reads, rows, target, to, writes, columns, 0)
            return
        for part in range(inner):  # a few elements, such as a pixel's bands, stay together
            for row in range(rows):
                row_at, row_to = at + reads[row] + part, to + row * inner + part
                for column in range(columns):
                    element = source[uint64(row_at + column * inner)]
                    target[uint64(row_to + writes[uint64(column)])] = element

    return transpose_in_tiles


def plan(problem: KernelProblem) -> Kernel | None:
    if (groups := describe(problem)) is None:
        return None
    width, height, slabs = groups.sizes
    area = max(TILE_SIDE**2 // groups.inner, 1)
    columns = min(width, max(area // min(height, TILE_SIDE), 1))
    rows = min(height, area // columns)
    tiles = -(-width // columns) * -(-height // rows) * slabs
    kernel = _copy_kernel(transposer(problem.source.itemsize, min(rows, columns)))
    layout = groups.inner, (width, height), (columns, rows), groups.across, groups.down, groups.rest
    return runner(problem, kernel, tiles, *layout)
