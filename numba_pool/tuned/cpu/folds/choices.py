"""Choosing a method for each pooled axis, and the shape of the tiles. This compiles nothing.

No choice depends on the number of threads, so neither does any result.
"""

import enum
import math
from collections.abc import Sequence

from ...._engine.axes import ADAPTIVE, PADDING, STRIDED, Axis
from ..intrinsics import SQUARE
from . import along
from .tiles import LANES, advance, folds, round_up, span_of

WIDTH = LANES - 1

LONG_ROW = 8  # elements, from which it pays to fold across rows
CROWDED = 6  # windows that share an element, beyond which it pays to share their parts too
SHORT_RUN = 1024  # taps, up to which `shifted` beats transposing. It is less for a larger state.
WIDE = 256  # taps, from which a window fills its stripes

TILE_BYTES = 2**16  # of states, when the windows ask for no more
HALO_BYTES = 2**18  # to which a tile grows so that neighbouring tiles repeat less work
LEAST_ROW = 1024  # elements. The processor only prefetches rows that are long enough.
MOST_LANES = 2048


class Method(enum.Enum):
    NONE = enum.auto()
    ACROSS = enum.auto()
    ALONG = enum.auto()
    SHIFTED = enum.auto()
    SLIDE = enum.auto()
    STRIPES = enum.auto()


def is_crowded(axis: Axis) -> bool:
    return has_whole_windows(axis) and axis.most_taps > CROWDED * axis.stride


def is_wide(axis: Axis, lanes: int) -> bool:
    return lanes == 1 and axis.dilation == 1 and axis.most_taps >= WIDE and not is_crowded(axis)


def has_whole_windows(axis: Axis) -> bool:
    """Tell whether windows are evenly spaced, with so little padding that a tile may hold it."""
    return axis.kind == STRIDED and (axis.border != PADDING or axis.span <= 4 * axis.size)


def period(axis: Axis) -> int | None:
    """Give the number of windows after which they repeat, if a row can be cut up at those."""
    if axis.kind == ADAPTIVE and axis.denominator * SQUARE <= axis.windows:
        return axis.denominator if axis.stride <= 512 else None
    return 1 if has_whole_windows(axis) else None


def across_rows(axis: Axis, row: int) -> Method:
    """Choose for an axis along which `row` neighbouring elements share each window."""
    if not folds(axis):
        return Method.NONE
    if row < LONG_ROW and has_whole_windows(axis) and axis.stride == 1:
        return Method.SHIFTED
    if is_crowded(axis):
        return Method.SLIDE if axis.dilation == 1 else Method.SHIFTED
    return Method.ACROSS


def along_row(
    axis: Axis, bands: int, rows: int, parts: int, any_order: bool
) -> tuple[Method, bool]:
    """Choose for the last axis, when it has few lanes. Also tell whether to turn the tile sideways.

    A state has so many `parts`, and its taps may perhaps be merged in `any_order`.
    """
    moving = has_whole_windows(axis) and axis.stride == 1
    if moving and axis.kernel <= SHORT_RUN // parts**4:
        return Method.SHIFTED, False
    if is_crowded(axis):
        return (Method.SLIDE, True) if axis.dilation == 1 else (Method.SHIFTED, False)
    if along.applies(axis, bands):
        return Method.ALONG, False
    if any_order and is_wide(axis, bands):
        return Method.STRIPES, False
    return Method.ACROSS, rows >= SQUARE // 2 or period(axis) is not None


def tile_shape(axes: Sequence[Axis], least: Sequence[int], state_bytes: int) -> list[int]:
    """Give the number of windows in a tile along each of its axes, which is at `least` so many."""
    # Tiles overlap by a halo, which both of them read. The larger a tile, the less that matters.
    for ratio in 8, 4, 2, 1:
        halos = [ratio * (axis.span / advance(axis) - 1) for axis in axes]
        extents = [
            min(max(math.ceil(halo), fewest), axis.windows)
            for axis, halo, fewest in zip(axes, halos, least, strict=True)
        ]
        if volume(axes, extents) * state_bytes <= HALO_BYTES:
            break
    # Then fill the cache, in the order of memory.
    for level in reversed(range(len(axes))):
        axis = axes[level]
        others = volume(axes, extents) // _reach(axis, extents[level])
        fitting = int((TILE_BYTES // state_bytes // others - axis.span) / advance(axis)) + 1
        extents[level] = min(max(extents[level], fitting), axis.windows)
        if extents[level] < axis.windows:
            break
    return extents


def volume(axes: Sequence[Axis], extents: Sequence[int]) -> int:
    """Count the elements that a tile reads."""
    return math.prod(map(_reach, axes, extents))


def _reach(axis: Axis, windows: int) -> int:
    span = span_of(axis, windows)
    return span if has_whole_windows(axis) else min(span, axis.size)


def evened(axis: Axis, extent: int, multiple: int) -> int:
    """Adjust a tile's extent so that the last tile is no sliver, and to a `multiple`."""
    tiles = max(round(axis.windows / extent), 1)
    return round_up(-(-axis.windows // tiles), multiple)
