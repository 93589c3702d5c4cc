"""Cutting a call into tiles, and listing the windows of a tile. All of this is plain Python.

A tile is a box of results with four axes: three *levels*, among which are all the pooled axes, and
the *lanes*, which are the elements that lie side by side and share a window, as channels do.
Along any other axis of the array, a tile has one element. For 3 taps at stride 2, with padding::

    position  -1   0   1   2   3   4   5   6   7
    windows    '-------'-------'-------'-------'
    tile 0     '---------------'                    first 0, used 2, origin -1, span 5
    tile 1                     '---------------'    first 2, used 2, origin  3, span 5

What differs from tile to tile is a `PerTask` array, so one expression speaks of all the tiles.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...._engine.axes import ADAPTIVE, OMIT, PADDING, STRIDED, Axis
from ...._engine.broadcasting import Broadcast
from ..threads import PerTask

DEPTH, HEIGHT, WIDTH, LANES = range(4)  # a tile's axes
Varying = int  # in a pass. While a call is planned, it may be a `PerTask` array of them.

# A window's first tap within its tile, the number of its taps, and the weights of the outermost.
WINDOW = np.dtype([("start", "i8"), ("taps", "i8"), ("first_weight", "f8"), ("last_weight", "f8")])


class Dimension(NamedTuple):
    """One of a call's seven axes, and how far apart its elements are in each array.

    `asked` is the axis as the call has it, which decides the windows' counts and areas. It differs
    from `axis` only when an earlier stage has already folded parts of the windows.
    """

    number: int
    axis: Axis
    asked: Axis
    pitch: int = 0
    out_pitch: int = 0
    position_step: int = 0
    broadcast: Broadcast = Broadcast()


class Table(NamedTuple):
    """The windows along one level of the tiles. A tile has `used` of them, from `first` on."""

    windows: np.ndarray
    first: Varying
    used: Varying
    extent: int  # the most that a tile uses
    most_taps: int = 1
    dilation: int = 1
    by_area: bool = False


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def pitches_of(shape: Sequence[int]) -> tuple[int, ...]:
    """Give the distance between neighbours along each axis of an array without gaps."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def folds(axis: Axis) -> bool:
    """Tell whether a pass has to run along an axis, since its windows are not just its elements."""
    return (axis.kind, axis.kernel, axis.stride) != (STRIDED, 1, 1)


def advance(axis: Axis) -> float:
    """Give the average distance from one window to the next."""
    if axis.kind in (STRIDED, ADAPTIVE):
        return axis.stride / axis.denominator
    return axis.size / axis.windows


def span_of(axis: Axis, windows: int) -> int:
    """Give the number of positions that so many windows reach over. It is exact for a stride."""
    return math.ceil((windows - 1) * advance(axis)) + axis.span


def whole_bounds(axis: Axis, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the starts and stops of some windows, without leaving out their padding."""
    starts, stops = axis._replace(border=OMIT).list_bounds(index.ravel()).T
    return starts.reshape(index.shape), stops.reshape(index.shape)


def evenly_spaced(extent: int, count: Varying, stride: int = 1) -> Table:
    """Give windows of one tap each."""
    windows = np.ones(extent, WINDOW)
    windows["start"] = np.arange(extent) * stride
    return Table(windows, 0, count, extent)


class Cut:
    """One axis, cut into tiles of `extent` windows.

    A tile's `used` windows, from `first` on, read `span` positions from `origin` on. If the cut is
    `padded`, those include any positions beyond the ends of the axis, so every window is whole.
    Otherwise windows are cut short. `room` is the largest span.
    """

    def __init__(self, dimension: Dimension, extent: int, padded: bool = False) -> None:
        axis = dimension.axis
        self.dimension, self.axis, self.extent = dimension, axis, extent
        self.padded = padded or axis.border != PADDING
        first = np.arange(0, axis.windows, extent)
        count = np.minimum(extent, axis.windows - first)
        origin, end = whole_bounds(axis, first)[0], whole_bounds(axis, first + count - 1)[1]
        self.sticks_out = self.padded and bool(origin[0] < 0 or end[-1] > axis.size)
        if not self.padded:  # a tile keeps one position, even if all its windows are empty
            origin = np.minimum(np.maximum(origin, 0), axis.size - 1)
            end = np.maximum(np.minimum(end, axis.size), origin + 1)
        self.room = int((end - origin).max())
        if self.padded:
            self.room = max(self.room, span_of(axis, extent))
        self.tiles = len(first)
        self.first, self.used = self.per_task(first), self.per_task(count)
        self.origin, self.span = self.per_task(origin), self.per_task(end - origin)

    def per_task(self, values: np.ndarray) -> Varying:
        """Lay one value for each tile along this axis of the grid of tasks."""
        if len(values) == 1:
            return int(values[0])
        return values.reshape(-1, *[1] * (6 - self.dimension.number)).view(PerTask)  # type: ignore[return-value]

    def stretch(self, stretches: int) -> "Cut":
        """Describe one of the equal stretches that a tile's rows are cut into."""
        if stretches == 1:
            return self
        axis = self.axis._replace(windows=self.extent // stretches)
        return Cut(self.dimension._replace(axis=axis), axis.windows, padded=True)

    def table(self, by_area: bool) -> Table:
        """List the windows of each distinct tile."""
        axis, asked = self.axis, self.dimension.asked
        tiles, index, which = self._distinct(axis)
        starts, stops = whole_bounds(axis, index)
        if not self.padded:
            starts = np.where(starts < 0, starts % axis.dilation, starts)
            stops = np.minimum(stops, axis.size)
        windows = np.ones(index.shape, WINDOW)
        windows["taps"] = taps = np.maximum(-((starts - stops) // axis.dilation), 0)
        windows["start"] = np.where(taps > 0, starts - np.ravel(self.origin)[tiles, None], 0)
        if by_area := by_area and asked.kind == ADAPTIVE:
            left = index * asked.stride + asked.phase  # counted in parts of an element
            right, parts = left + asked.stride, asked.denominator
            if not self.padded:
                right = np.minimum(right, asked.size * parts)
            windows["first_weight"] = np.minimum(parts - left % parts, right - left) / parts
            windows["last_weight"] = ((right - 1) % parts + 1) / parts
        first, most_taps = which * self.extent, max(int(taps.max()), 1)
        return Table(
            windows.ravel(), first, self.used, self.extent, most_taps, axis.dilation, by_area
        )

    def count_taps(self, count_padding: bool) -> tuple[np.ndarray, Varying]:
        """Count the taps of each distinct tile's windows, in a row. Also give each tile's row."""
        asked = self.dimension.asked
        if not (folds(asked) or asked.before or asked.after):
            return np.ones((1, self.extent)), 0
        if count_padding:
            asked = asked.with_padding()
        _, index, which = self._distinct(asked)
        starts, stops = asked.list_bounds(index.ravel()).T
        taps = np.maximum(-((starts - stops) // asked.dilation), 0)
        return taps.reshape(index.shape).astype(np.float64), which

    def _distinct(self, axis: Axis) -> tuple[np.ndarray, np.ndarray, Varying]:
        """Pick tiles that stand for all. Give them, their windows, and which one each tile is like.

        Away from the ends of an axis, evenly spaced windows are the same in every tile.
        """
        first = np.ravel(self.first).view(np.ndarray)
        tiles = which = np.arange(self.tiles)
        if self.tiles > 2 and axis.kind in (STRIDED, ADAPTIVE):
            last = first + self.extent - 1
            starts, stops = whole_bounds(axis, first)[0], whole_bounds(axis, last)[1]
            alike = (starts >= 0) & (stops <= axis.size) & (last < axis.windows)
            alike &= self.extent % axis.denominator == 0
            keys = np.where(alike, -1, tiles)
            _, tiles, which = np.unique(keys, return_index=True, return_inverse=True)
        index = np.minimum(first[tiles, None] + np.arange(self.extent), axis.windows - 1)
        return tiles, index, self.per_task(which)
