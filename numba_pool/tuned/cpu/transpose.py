"""A `transposition` on the CPU."""

import numpy as np
from numba import njit

from ..._core.operator import Problem
from ..rows import Kernel
from ..transposition import describe, offsets
from .simd import SQUARE, transpose_square
from .threads import runner
from .tiles import fetch

SIDE = 128  # of a tile, unless the other side is shorter


@njit
def transpose_in_tiles(
    task: int, source: np.ndarray, target: np.ndarray, layout: np.ndarray
) -> None:
    """Whole rows pass through scratch, because far apart rows can evict each other from cache."""
    inner, width, height, most_across, most_down = layout[:5]
    band, left = divmod(task, -(-width // most_across))
    rest, top = divmod(band, -(-height // most_down))
    left, top = left * most_across, top * most_down
    across, down = min(most_across, width - left), min(most_down, height - top)
    read, written = offsets(rest, layout[23:])
    columns, rows = layout[5:14], layout[14:23]
    reads, writes = np.empty(down, np.int64), np.empty(across, np.int64)
    for row in range(down):
        reads[row] = read + left * inner + offsets(top + row, rows)[0]
    for column in range(across):
        writes[column] = written + top * inner + offsets(left + column, columns)[1]

    if inner > 1 or min(width, height) < SQUARE // 2:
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

    wide, high = -(-across // SQUARE) * SQUARE, -(-down // SQUARE) * SQUARE
    before, after = np.empty(high * wide, source.dtype), np.empty(SQUARE * high, source.dtype)
    line = 64 // source.itemsize  # hardware cannot guess where the next short row starts
    for row in range(down):
        at = reads[row]
        fetch(source, reads[min(row + SQUARE // 2, down - 1)], across, line)
        for column in range(across):
            before[np.uint64(row * wide + column)] = source[np.uint64(at + column)]
    for first in range(0, across, SQUARE):
        for row in range(0, down, SQUARE):
            transpose_square(after, row, before, row * wide + first, (high, wide), SQUARE)
        for column in range(min(SQUARE, across - first)):
            to = writes[first + column]
            fetch(target, writes[min(first + column + SQUARE, across - 1)], down, line)
            for row in range(down):
                target[np.uint64(to + row)] = after[np.uint64(column * high + row)]


def plan(problem: Problem) -> Kernel | None:
    if (groups := describe(problem)) is None:
        return None
    width, height, rest = groups.sizes
    side = SIDE * max(4 // problem.dtypes[0].itemsize // 2, 1)
    area = max(side**2 // groups.inner, 1)
    across = min(width, max(area // min(height, side), 1))
    down = min(height, area // across)
    tiling = groups.inner, width, height, across, down
    layout = np.array([*tiling, *groups.across, *groups.down, *groups.rest], np.int64)
    return runner(
        problem, transpose_in_tiles, -(-width // across) * -(-height // down) * rest, layout
    )
