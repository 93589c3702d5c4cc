"""The geometry of `overlapping`: how large its tiles are, and which taps a step gains and loses.

A tile's first axis is the one that windows slide along. With dilation, a tile holds only elements
that are one dilation apart, and the windows that read those, which are `Axis.period` apart.

An *offset* counts a tile's elements in row-major order. So a tap is the same distance from its
window's corner, wherever in the tile the window is.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.axes import Axis
from ...._engine.problem import KernelProblem
from ....intervals import Triple
from ....launch import blocks_for
from ....reducers import Mode
from ..boxes import Box, unravel
from ..dimensions import POOLED, list_dimensions, stride_in_taps, tap_mask
from ..indexing import Index, divide, index_along, int32, int64, item
from ..launching import BLOCK
from ..layout import Layout, lay_out, target_offset
from ..taps import find_plane

LONGEST_RUN = 64  # of windows whose modes a thread keeps
GLOBAL_BLOCK = 1024  # threads for a larger tile, so that few tiles at a time compete for the cache


class Tile(NamedTuple):
    """A tile's arrays. The last two are only for a mode: see `histograms`."""

    values: np.ndarray  # sorted
    offsets: np.ndarray  # of the value that has each rank
    ranks: np.ndarray  # of the value at each offset
    labels: np.ndarray  # of the value at each offset
    label_ranks: np.ndarray  # the first rank that has each label


class Tiles(NamedTuple):
    """The tiles of a call.

    Attributes
    ----------
    layout
        Numbers the tiles.
    shape, size
        A tile's elements along each axis, and the power of two that holds them all.
    windows, strides
        A tile's windows along each axis, and the distance from one of them to the next.
    run, runs
        A thread slides through a *run* of so many windows. A tile has `runs` along each axis.
    """

    layout: Layout
    shape: Triple
    size: int
    windows: Triple
    strides: Triple
    run: int
    runs: Triple


class TapLists(NamedTuple):
    """Ranges in a table of taps. Before them, it has a bit for each offset that is 1 for a tap."""

    last_tap: int
    whole: tuple[int, int]
    leaving: tuple[int, int]  # both counted from the window's corner before the step
    entering: tuple[int, int]


class Run(NamedTuple):
    """The windows that one thread slides through. There are none unless `length` is positive."""

    corner: Index  # the offset of the first one's corner in the tile
    point: int  # the offset of its result
    point_step: int
    length: int


def _shape(axes: Sequence[Axis], windows: Sequence[int]) -> list[int]:
    pairs = zip(axes, windows, strict=True)
    return [(count - 1) * stride_in_taps(axis) + axis.kernel for axis, count in pairs]


def _fit_windows(axes: Sequence[Axis], room: int) -> list[int]:
    """Grow a tile from one window, always along the axis that gives most windows per element."""
    windows = [1, 1, 1]
    while True:
        choices = []
        for number, axis in enumerate(axes):
            grown, most = list(windows), blocks_for(axis.windows, axis.period)
            grown[number] = min(windows[number] + 1 + windows[number] // 64, most)
            if grown != windows and math.prod(_shape(axes, grown)) <= room:
                choices.append(grown)
        if not choices:
            return windows
        windows = max(choices, key=lambda each: math.prod(each) / math.prod(_shape(axes, each)))


def tile_order(problem: KernelProblem) -> list[int]:
    """Order the pooled axes, starting with the one along which a step changes the least."""
    overlaps = [(a.windows > 1, a.kernel / stride_in_taps(a)) for a in problem.windows.axes]
    first = overlaps.index(max(overlaps))
    return [first, *(axis for axis in range(3) if axis != first)]


def shared_room(problem: KernelProblem) -> int:
    """Count the elements of 8 bytes that fit in a block's shared memory, with their ranks."""
    return 2048 if isinstance(problem.reducer, Mode) else 4096


def cut_tiles(problem: KernelProblem) -> Tiles:
    """Cut tiles that fit in shared memory, or larger ones if a window would take half of it."""
    dimensions, pooled = list_dimensions(problem), [POOLED[axis] for axis in tile_order(problem)]
    axes = [dimensions[number].axis for number in pooled]
    box = math.prod(axis.kernel for axis in axes)
    # In a tile that is much larger than a window, the pivot would have far to walk.
    room, most_runs = min(8 << box.bit_length(), shared_room(problem)), BLOCK
    if 2 * box > shared_room(problem):
        room, most_runs = 4 << box.bit_length(), GLOBAL_BLOCK // 2
    windows = _fit_windows(axes, room)
    depth, height, width = _shape(axes, windows)

    counts = {}  # of tiles along each pooled axis
    for number, axis, in_tile in zip(pooled, axes, windows, strict=True):
        phases = min(axis.period, axis.windows)
        counts[number] = blocks_for(axis.windows, in_tile * axis.period) * phases
    run = blocks_for(windows[0], max(most_runs // (windows[1] * windows[2]), 1))
    if isinstance(problem.reducer, Mode):
        run = min(run, LONGEST_RUN)
    slabs, rows, columns = map(stride_in_taps, axes)
    return Tiles(
        layout=lay_out(dimensions, pooled, counts),
        shape=(depth, height, width),
        size=1 << (depth * height * width - 1).bit_length(),
        windows=(windows[0], windows[1], windows[2]),
        strides=(slabs * height * width, rows * width, columns),
        run=run,
        runs=(blocks_for(windows[0], run), windows[1], windows[2]),
    )


def list_taps(problem: KernelProblem, tiles: Tiles) -> tuple[np.ndarray, TapLists]:
    picked = tap_mask(problem).transpose(tile_order(problem))
    taps = np.ravel_multi_index(np.nonzero(picked), tiles.shape)
    moved = taps + tiles.strides[0]
    lists = taps, np.setdiff1d(taps, moved, True), np.setdiff1d(moved, taps, True)
    is_tap = np.zeros(32 * blocks_for(int(taps[-1]) + 2, 32), bool)
    is_tap[taps] = True
    bits = np.packbits(is_tap, bitorder="little").view(np.int32)
    ends = np.cumsum([len(bits), *map(len, lists)]).tolist()
    table = np.concatenate([bits, *lists]).astype(np.int32)
    return table, TapLists(int(taps[-1]), *itertools.pairwise(ends))


@register_jitable
def _first_window(number: Index, tiles: Tiles, along: int) -> int:
    """Give the index of a tile's first window along one of its axes."""
    dimension = item(tiles.layout.pooled, along)
    group, phase = divide(index_along(number, dimension.digit), dimension.axis.period)
    return group * item(tiles.windows, along) * dimension.axis.period + phase


@register_jitable
def find_tile(number: Index, tiles: Tiles) -> Box:
    """Find the elements of a tile, as if it were one large window."""
    depth, height, width = tiles.layout.pooled
    corner = (
        _first_window(number, tiles, 0) * depth.axis.stride - depth.axis.before,
        _first_window(number, tiles, 1) * height.axis.stride - height.axis.before,
        _first_window(number, tiles, 2) * width.axis.stride - width.axis.before,
    )
    plane = find_plane(number, tiles.layout, False)
    return Box(plane, corner, tiles.shape, tiles.size, False)


@register_jitable
def find_run(number: Index, run: Index, tiles: Tiles) -> Run:
    """Find one of a tile's runs. At the end of the array, it may be short or empty."""
    segment, row, column = unravel(run, tiles.runs)
    in_tile = int32(segment * tiles.run), row, column
    corner, point = 0, int64(target_offset(number, tiles.layout.planes))
    length = min(tiles.run, tiles.windows[0] - in_tile[0])
    for along in range(3):
        dimension = item(tiles.layout.pooled, along)
        axis = dimension.axis
        window = _first_window(number, tiles, along) + item(in_tile, along) * axis.period
        corner += item(in_tile, along) * item(tiles.strides, along)
        point += window * dimension.target_step
        if window >= axis.windows:
            length = 0
        elif along == 0:
            length = min(length, (axis.windows - 1 - window) // axis.period + 1)
    sliding = tiles.layout.pooled[0]
    return Run(int32(corner), point, sliding.axis.period * sliding.target_step, length)
