"""Planning the tiles of a call, in plain Python.

A tile is a small array without gaps, and its elements are called *slots*. It has the input's axes
in any order, and each is laid out so that a kernel sees plain windows at even distances::

    input       0 1 2 3 4 5 6 7 8
    dilated     0 2 4 6 8    1 3 5 7      one tile for the even windows, and one for the odd
    uneven      0 1 2   2 3 -   4 5 6     end to end, and filled up with missing elements

A tile is read in rows. A row runs along the last axis but one, and takes in the whole of the last,
which holds the *bands*: the colours of a photo, say. Most tiles have only one band.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...._engine.axes import OMIT, PADDING, STRIDED, Axis, unpooled_axis
from ...._engine.problem import KernelProblem

_PLANNED = "input_pitch", "output_pitch", "step", "end_to_end", "taps", "span", "advance"
_PARTS = "parts", "parts_at"  # the number of tiles along the axis, and where the table lists them
_PER_TILE = "first", "count", "start", "slots", "pitch", "window_pitch", "output_step"
# A `TileAxis` as kernels get it. `tiles.locate_tile` explains the last fields, and fills them in.
AXIS_RECORD = np.dtype([(name, np.int64) for name in Axis._fields + _PLANNED + _PARTS + _PER_TILE])


@dataclass(frozen=True)
class TileAxis:
    """One axis of the input, as tiles lay it out.

    Attributes
    ----------
    number
        Its number among the problem's seven axes.
    input_pitch, output_pitch
        The distance in memory between neighbouring elements, and between neighbouring results.
    step
        The distance along the axis between the elements in neighbouring slots.
    end_to_end
        Each window gets slots of its own, and what lies between windows is not read.
    extent
        The most windows in a tile.
    """

    windows: Axis
    number: int
    input_pitch: int = 1
    output_pitch: int = 1
    step: int = 1
    end_to_end: bool = False
    extent: int = 1

    @property
    def taps(self) -> int:
        return self.windows.kernel

    @property
    def span(self) -> int:
        """The slots under one window."""
        return (self.windows.span - 1) // self.step + 1

    @property
    def period(self) -> int:
        """The distance between the numbers of neighbouring windows in a tile."""
        return 1 if self.step == 1 or self.end_to_end else self.windows.period

    @property
    def advance(self) -> int:
        """The slots from the start of one window to the start of the next."""
        if self.end_to_end or self.windows.kind != STRIDED:
            return self.span
        return self.windows.stride * self.period // self.step

    @property
    def slots(self) -> int:
        """The most slots in a tile."""
        slots = (self.extent - 1) * self.advance + self.span
        is_cut_short = self.windows.border == PADDING and not self.end_to_end
        return min(slots, -(-self.windows.size // self.step)) if is_cut_short else slots

    @property
    def has_gaps(self) -> bool:
        """Whether some slot is left empty by padding, or by a window that is shorter."""
        windows = self.windows
        stop = (windows.windows - 1) * windows.stride + windows.span - windows.before
        is_padded = windows.border == OMIT and (windows.before > 0 or stop > windows.size)
        return is_padded or windows.kind != STRIDED

    def holding(self, windows: int) -> "TileAxis":
        """Give tiles so many windows along this axis, or as near to that as there are."""
        return replace(self, extent=max(min(windows, -(-self.windows.windows // self.period)), 1))


ONE_BAND = TileAxis(unpooled_axis(1), number=7)


def seven_tile_axes(problem: KernelProblem) -> list[TileAxis]:
    """List the axes in the order of memory. A tile ends where padding cuts its windows short."""
    axes, input_pitch, output_pitch = [], 1, 1
    for number, axis in reversed(list(enumerate(problem.seven_axes()[0]))):
        axes.append(TileAxis(axis, number, input_pitch, output_pitch, step=axis.dilation))
        input_pitch, output_pitch = input_pitch * axis.size, output_pitch * axis.windows
    return axes[::-1]


def plain_axes(problem: KernelProblem) -> list[TileAxis]:
    """List those of the seven axes that are more than one element taken as it is."""
    axes = [
        axis
        for axis in seven_tile_axes(problem)
        if axis.windows.size > 1 or axis.taps > 1 or axis.windows.changes
    ]
    return axes or [ONE_BAND]


def uniform_axes(problem: KernelProblem) -> list[TileAxis]:
    """List the same axes, laid out so that all windows have the same shape."""
    axes = []
    for axis in plain_axes(problem):
        windows, is_box = axis.windows, problem.footprint is None
        if windows.kind == STRIDED and windows.border == PADDING:
            windows = (windows.trimmed() if is_box else windows)._replace(border=OMIT)
        axis = replace(axis, windows=windows)
        if windows.kind != STRIDED or axis.advance > axis.span:
            axis = replace(axis, end_to_end=True)
        axes.append(axis)
    return axes


def count_slots(axes: list[TileAxis]) -> int:
    return math.prod(axis.slots for axis in axes)


def count_taps(problem: KernelProblem, axes: list[TileAxis]) -> int:
    if problem.footprint is None:
        return math.prod(axis.taps for axis in axes)
    return problem.windows.most_taps


def slots_per_window(axes: list[TileAxis]) -> float:
    return count_slots(axes) / math.prod(axis.extent for axis in axes)


def with_reach(axes: list[TileAxis], reach: int) -> list[TileAxis]:
    """Make a tile `reach` windows long where they overlap, so that little of it is read twice."""
    return [
        axis.holding(reach * axis.span // axis.advance) if axis.span > axis.advance else axis
        for axis in axes
    ]


def grown(axes: list[TileAxis], slots: int) -> list[TileAxis]:
    """Grow a tile to about so many slots, along its last axes first."""
    axes = axes.copy()
    for number, axis in reversed(list(enumerate(axes))):
        room = slots // (count_slots(axes) // axis.slots)
        axes[number] = axis.holding(max((room - axis.span) // axis.advance + 1, axis.extent))
    return axes


def window_mask(problem: KernelProblem, axes: list[TileAxis]) -> np.ndarray:
    """Mark a window's taps, in an array with the tile's axes."""
    shape = [axis.taps for axis in axes]
    if problem.footprint is None:
        return np.ones(shape, bool)
    seven = problem.footprint[None, :, None, :, None, :, None]
    numbers = [axis.number for axis in axes if axis.taps > 1]
    return np.moveaxis(seven, numbers, range(len(numbers))).reshape(shape)


def _parts(axis: TileAxis) -> np.ndarray:
    """Cut an axis into parts. List the first window of each, and its number of windows.

    Windows that reach into padding get thin parts of their own, so the others have nothing missing.
    """
    windows, start, stop = axis.windows, 0, axis.windows.windows
    if windows.kind == STRIDED and windows.border == OMIT:
        first_whole = -(-windows.before // windows.stride)
        last_whole = (windows.size + windows.before - windows.span) // windows.stride
        if last_whole - first_whole >= 16 * windows.span:
            start, stop = first_whole, min(last_whole + 1, stop)
    parts, length = [], axis.extent * axis.period
    for low, high in (0, start), (start, stop), (stop, windows.windows):
        if pieces := -(-(high - low) // length):
            cuts = low + np.arange(pieces + 1)[:, None] * (high - low) // pieces
            firsts = cuts[:-1] + np.arange(min(axis.period, high - low))
            counts = (cuts[1:] - firsts - 1) // axis.period + 1
            parts.append(np.stack([firsts, counts], axis=-1)[counts > 0])
    return np.concatenate(parts)


def for_kernels(problem: KernelProblem, axes: list[TileAxis]) -> tuple[np.ndarray, np.ndarray]:
    """Give a record for each axis, and the table that those refer to."""
    records, table = [], problem.windows.for_kernels()[1]
    for axis in axes:
        parts, planned = _parts(axis), [getattr(axis, name) for name in _PLANNED]
        windows = axis.windows._replace(period=axis.period)
        records.append((*windows, *planned, len(parts), len(table), *[0] * len(_PER_TILE)))
        table = np.append(table, parts)
    return np.array(records, AXIS_RECORD), table
