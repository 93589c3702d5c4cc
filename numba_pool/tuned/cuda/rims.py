"""The geometry of `ranked`: how large its tiles are, and which taps a step gains and loses.

A *place* counts a tile's elements in row-major order. So a tap is the same number of places from
its window's corner, wherever in the tile the window is.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.problem import KernelProblem
from ...intervals import Triple
from ...launch import blocks_for
from .axes import Axis, seven_axes, span
from .digits import Digit, list_digits
from .grid import BLOCK
from .taps import outline


class Tiles(NamedTuple):
    count: int  # type: ignore[assignment]
    digits: tuple[Digit, ...]  # that number them
    pitches: Triple  # of the pooled axes in the input
    out_pitches: tuple[int, ...]  # of all seven in the result
    shape: Triple
    size: int  # a power of two that holds that shape
    corners: Triple  # of the windows in a tile, if their stride were 1
    along: int  # the axis that windows slide along
    run: int  # the windows that one thread slides through
    runs: Triple
    run_count: int
    threads: int


class Rims(NamedTuple):
    """A table starts with a bit for each place, set for the taps. These are its lists of taps."""

    extent: int  # places, up to the last tap
    taps: tuple[int, int]
    leaving: tuple[int, int]  # before a step
    entering: tuple[int, int]  # after it


def _shape(pooled: list[Axis], room: int) -> list[int]:
    """Grow a tile from one window, always along the axis where that wastes least."""
    shape = [axis.kernel for axis in pooled]

    def gain(axis: int) -> float:
        return 1 / (shape[axis] - pooled[axis].kernel + 1) - 1 / shape[axis]

    while fitting := [
        axis
        for axis in (2, 1, 0)
        if shape[axis] < min(span(pooled[axis]), room // (math.prod(shape) // shape[axis]))
    ]:
        axis = max(fitting, key=gain)
        most = min(span(pooled[axis]), room // (math.prod(shape) // shape[axis]))
        shape[axis] = min(shape[axis] + 1 + shape[axis] // 128, most)
    return shape


def cut_tiles(problem: KernelProblem, preferred: int) -> tuple[Tiles, Any]:
    """Cut tiles of the `preferred` size, or larger if they must be. Give the offsets' type too."""
    axes = seven_axes(problem)
    pooled, window = axes[1::2], math.prod(axis.kernel for axis in axes)
    shape = _shape(pooled, preferred if 3 * window <= preferred else 4 << window.bit_length())
    size = 1 << max(math.prod(shape) - 1, 1).bit_length()
    corners = [extent - axis.kernel + 1 for extent, axis in zip(shape, pooled, strict=True)]

    along = max(range(3), key=lambda axis: (corners[axis] > 1, pooled[axis].kernel))
    lines = math.prod(corners) // corners[along]
    threads = min(size // 2, BLOCK)
    run = blocks_for(corners[along], max(threads // lines, 1))
    runs = [blocks_for(each, run) if axis == along else each for axis, each in enumerate(corners)]

    tiled = list(axes)
    tiled[1::2] = [
        axis._replace(windows=blocks_for(span(axis) - axis.kernel + 1, each))
        for axis, each in zip(pooled, corners, strict=True)
    ]
    digits, pitches, offset = list_digits(tiled)
    out_pitches = [digit.step for digit in list_digits(axes)[0]]
    count = math.prod(axis.windows for axis in tiled)
    fields = digits, pitches[1::2], out_pitches, shape, size, corners, along, run, runs
    frozen: Any = [tuple(field) if isinstance(field, list) else field for field in fields]
    return Tiles._make([count, *frozen, math.prod(runs), threads]), offset


def list_rims(problem: KernelProblem, tiles: Tiles) -> tuple[np.ndarray, Rims]:
    picked = outline(problem)
    changes = np.diff(picked.astype(np.int8), axis=tiles.along, prepend=0, append=0)
    leaving = np.delete(changes, -1, tiles.along) == 1
    entering = np.delete(changes, 0, tiles.along) == -1
    marked = picked, leaving, entering
    lists = [np.ravel_multi_index(np.nonzero(each), tiles.shape) for each in marked]
    extent = int(lists[0][-1]) + 1
    bits = np.zeros(extent // 32 + 1, np.uint32)
    np.bitwise_or.at(bits, lists[0] // 32, (1 << lists[0] % 32).astype(np.uint32))
    ends = np.cumsum([len(bits), *map(len, lists)]).tolist()
    table = np.concatenate([bits, *lists]).astype(np.int32)
    return table, Rims(extent, *itertools.pairwise(ends))


@register_jitable
def holds(window: tuple[np.ndarray, int, int], place: Any) -> Any:
    """Give 1 if a window, which is the table, the extent and a corner, has this place, else 0."""
    table, extent, corner = window
    tap = min(np.uint32(np.int64(place) - corner), np.uint32(extent))
    return np.int32(np.uint32(table[np.uint32(tap >> 5)]) >> np.uint32(tap & 31) & 1)
