"""A `transposition` on the CPU."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ..rows import Kernel
from ..transposition import describe, offsets
from .simd import short_loop
from .simd_memory import SQUARE, prefetch_far, transpose_square
from .threads import runner

SIDE = 256  # of a tile, unless the other side is shorter
LINE = 64  # bytes in a cache line


@register_jitable
def _list_rows(task: int, layout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List where a tile's rows start in the source, and in the target."""
    inner, width, height, across, down, tiles_across, tiles_down = layout[:7]
    band, column = divmod(task, tiles_across)
    rest, row = divmod(band, tiles_down)
    left, top = column * across, row * down
    reads = np.empty(down if row + 1 < tiles_down else height - top, np.int64)
    writes = np.empty(across if column + 1 < tiles_across else width - left, np.int64)
    columns, rows, (read, written) = layout[7:16], layout[16:25], offsets(rest, layout[25:])
    for place in range(len(reads)):
        reads[place] = read + left * inner + offsets(top + place, rows)[0]
    for place in range(len(writes)):
        writes[place] = written + top * inner + offsets(left + place, columns)[1]
    return reads, writes


@register_jitable
def _fetch_on(
    array: np.ndarray, starts: np.ndarray, length: int, done: tuple[int, int]
) -> tuple[int, int]:
    """Prefetch a square's worth of some rows, from the row and place up to which it is `done`."""
    (row, at), line = done, LINE // array.itemsize
    for _ in range(SQUARE**2 // line):
        short_loop()
        if row < len(starts):
            prefetch_far(array, starts[np.uint64(row)] + at)
            row, at = (row, at + line) if at + line < length else (row + 1, 0)
    return row, at


@njit
def transpose_in_tiles(
    task: int, source: np.ndarray, target: np.ndarray, layout: np.ndarray
) -> None:
    """Hardware cannot guess where a short row starts, so each task prefetches the next one's."""
    reads, writes = _list_rows(task, layout)
    inner, down, across = layout[0], len(reads), len(writes)
    if inner > 1 or min(across, down) < SQUARE:
        for part in range(inner):
            for column in range(across if across < down else 0):  # the longer loop goes inside
                to, at = writes[column] + part, column * inner + part
                for row in range(down):
                    target[np.uint64(to + row * inner)] = source[np.uint64(reads[row] + at)]
            for row in range(0 if across < down else down):
                to, at = row * inner + part, reads[row] + part
                for column in range(across):
                    target[np.uint64(writes[column] + to)] = source[np.uint64(at + column * inner)]
        return

    next_reads, next_writes = _list_rows(task + 1, layout)
    read = written = 0, 0
    for top in range(0, down, SQUARE):
        for left in range(0, across, SQUARE):
            read = _fetch_on(source, next_reads, len(next_writes), read)
            written = _fetch_on(target, next_writes, len(next_reads), written)
            row, column = min(top, down - SQUARE), min(left, across - SQUARE)
            transpose_square(target, row, source, column, (writes[column:], reads[row:]), SQUARE)


def plan(problem: KernelProblem) -> Kernel | None:
    if (groups := describe(problem)) is None:
        return None
    width, height, rest = groups.sizes
    area = max(SIDE**2 // groups.inner, 1)
    across = min(width, max(area // min(height, SIDE), 1))
    down = min(height, area // across)
    tiles = round(width / across), round(height / down)  # so that the last is not a sliver
    tiling = groups.inner, width, height, across, down, *tiles
    layout = np.array([*tiling, *groups.across, *groups.down, *groups.rest], np.int64)
    return runner(problem, transpose_in_tiles, tiles[0] * tiles[1] * rest, layout)
