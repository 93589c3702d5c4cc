"""The windows along one axis, as one record, and the questions that kernels ask about them.

Every function in the package describes its windows with an `Axis` for each pooled axis. Kernels
ask `window` which positions a window reads, `source_index` which element lies at a position, and
`cover` which windows read a position. They reuse each answer many times, so it costs little to
pick the formula at run time, and that saves compiling a kernel for each kind of window.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..intervals import adaptive_window, strided_window

# The kinds of window.
STRIDED, ADAPTIVE, LISTED, FRACTIONAL = range(4)

# What lies beyond the ends of an axis. With PADDING, a window is cut short there. With any other
# border it stays whole: OMIT is a missing element, CONSTANT is `cval`, and the rest are copies.
PADDING, OMIT, CONSTANT, NEAREST, REFLECT, MIRROR, WRAP = range(7)

# What `source_index` gives for a position at which no element of the array lies.
NO_ELEMENT, CVAL = -2, -1

FRACTIONAL_ERROR = 2.0**-20  # bounds float32's error in a fractional start, relative to the axis


class Axis(NamedTuple):
    """The windows along one axis.

    Attributes
    ----------
    size, windows
        The number of elements along the axis, and of windows.
    kernel
        The number of taps in the longest window. A tap is one position that a window reads.
    stride, before, after, dilation, border
        A strided window starts at ``index * stride - before``.
    denominator, phase
        An adaptive window is ``stride / denominator`` elements wide, and the first one starts at
        ``phase / denominator``.
    period, inverse
        Strided windows that share an element are `period` apart. `inverse` undoes the stride
        modulo that period.
    bounds
        For listed windows, an array of their starts and stops. In the form that a kernel gets,
        it is the place in the call's table where that array begins.
    """

    kind: int
    size: int
    windows: int
    kernel: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    border: int = PADDING
    denominator: int = 1
    phase: int = 0
    period: int = 1
    inverse: int = 0
    bounds: np.ndarray | int = 0

    # Compiled code sees only the fields. What follows is for planning a call.

    @property
    def span(self) -> int:
        """The distance from a window's first tap to its last, inclusive."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def extent(self) -> int:
        """The number of positions under all the windows, those beyond the ends included."""
        return (self.windows - 1) * self.stride + self.span if self.kind == STRIDED else self.size

    @property
    def most_taps(self) -> int:
        """The most taps that a window can have, once its padding is left out."""
        if self.border != PADDING:
            return self.kernel
        return min(self.kernel, -(-self.size // self.dilation))

    @property
    def is_whole(self) -> bool:
        """Whether there is one window, and it reads each element once."""
        one_window = self.kind == STRIDED and self.windows == 1 and self.before == 0
        return one_window and self.kernel == self.span == self.size

    @property
    def changes(self) -> bool:
        """Whether pooling along this axis does anything but copy it."""
        resizes = self.windows != self.size or self.kind == ADAPTIVE  # which may cover only a part
        return resizes or min(self.size, self.kernel) > 1 or self.overhangs

    @property
    def overhangs(self) -> bool:
        """Whether windows read a border, as opposed to being cut short by padding."""
        return self.border != PADDING and self.before + self.after > 0

    def with_padding(self) -> "Axis":
        """Give the same windows on an axis that includes the padding, as an average may count."""
        return self._replace(size=self.before + self.size + self.after, before=0, after=0)

    def trimmed(self) -> "Axis":
        """Drop the taps that are padding in every window, so that a huge window costs no more."""
        if self.kind != STRIDED or self.border != PADDING:
            return self
        unused = max(self.before - (self.windows - 1) * self.stride, 0) // self.dilation
        reached = min(self.kernel, (self.before + self.size - 1) // self.dilation + 1)
        return self._replace(kernel=reached - unused, before=self.before - unused * self.dilation)

    def each_position(self) -> "Axis":
        """Give a window of one tap to each position that these windows read."""
        return strided_axis(self.size, self.extent, 1, before=self.before, border=self.border)

    def list_bounds(self, index: np.ndarray | None = None) -> np.ndarray:
        """List what `window` gives for these windows, or for all, as rows of ``(start, stop)``."""
        if isinstance(self.bounds, np.ndarray):
            return self.bounds if index is None else self.bounds[index]
        if index is None:
            index = np.arange(self.windows)
        if self.kind == ADAPTIVE:
            starts, stops = adaptive_window(index, self.stride, self.denominator, self.phase)
        else:
            starts = index * self.stride - self.before
            stops = starts + self.span
        if self.border == PADDING:
            starts = np.where(starts < 0, starts % self.dilation, starts)
            stops = np.minimum(stops, self.size)
        return np.stack([starts, stops], axis=1).astype(np.int64, copy=False)


Axes = tuple[Axis, Axis, Axis]


def strided_axis(
    size: int,
    windows: int,
    kernel: int,
    stride: int = 1,
    before: int = 0,
    after: int = 0,
    dilation: int = 1,
    border: int = PADDING,
) -> Axis:
    dilation = dilation if kernel > 1 else 1
    common = math.gcd(stride, dilation)
    period = dilation // common
    inverse = pow(stride // common, -1, period)
    spacing = stride, before, after, dilation, border
    return Axis(STRIDED, size, windows, kernel, *spacing, period=period, inverse=inverse)


def unpooled_axis(size: int) -> Axis:
    """Give an axis on which each element is a window of its own."""
    return Axis(STRIDED, size, size, 1)


def adaptive_axis(size: int, windows: int, numerator: int, denominator: int) -> Axis:
    """Give windows that lie end to end, each ``numerator / denominator`` elements wide."""
    common = math.gcd(numerator, denominator)
    numerator, denominator = numerator // common, denominator // common
    if denominator == 1:
        return strided_axis(size, windows, numerator, numerator)
    # The widest window starts as late in an element as it can.
    kernel = min((numerator + 2 * denominator - 2) // denominator, size)
    return Axis(ADAPTIVE, size, windows, kernel, numerator, denominator=denominator)


def listed_axis(size: int, bounds: np.ndarray) -> Axis:
    """Give the windows in `bounds`, whose starts and stops both increase from row to row."""
    return Axis(LISTED, size, len(bounds), int(np.diff(bounds).max(initial=0)), bounds=bounds)


@register_jitable
def window(index: int, axis: Axis, table: np.ndarray) -> tuple[int, int]:
    """Find the positions that a window reads, which are ``range(start, stop, axis.dilation)``.

    Padding is left out, but a border is not. Fractional windows depend on each plane's sample, so
    they are given as if they all started at 0.
    """
    if axis.kind == STRIDED:
        if axis.border != PADDING:
            start = index * axis.stride - axis.before
            return start, start + (axis.kernel - 1) * axis.dilation + 1
        return strided_window(
            index, axis.size, axis.kernel, axis.stride, axis.before, axis.dilation
        )
    if axis.kind == ADAPTIVE:
        start, stop = adaptive_window(index, axis.stride, axis.denominator, axis.phase)
        return start, min(stop, axis.size)
    if axis.kind == LISTED:
        return table[axis.bounds + 2 * index], table[axis.bounds + 2 * index + 1]
    return 0, axis.kernel


@register_jitable
def count_taps(index: int, axis: Axis, table: np.ndarray) -> int:
    """Count the positions that a window reads."""
    start, stop = window(index, axis, table)
    return stop - start if axis.dilation == 1 else (stop - start - 1) // axis.dilation + 1


@register_jitable
def source_index(position: int, size: int, border: int) -> int:
    """Find the element at a position that may lie beyond the ends of an axis.

    The result is negative if there is none: either `CVAL` or `NO_ELEMENT`. Where borders meet in a
    corner, the smallest of the axes' results decides.

    >>> [source_index(position, 3, REFLECT) for position in range(-4, 5)]
    [2, 2, 1, 0, 0, 1, 2, 2, 1]
    """
    if 0 <= position < size:
        return position
    if border <= CONSTANT:
        return CVAL if border == CONSTANT else NO_ELEMENT
    if border == NEAREST or size == 1:
        return 0 if position < 0 else size - 1
    if border == WRAP:
        return position % size
    # Both reflections repeat after going there and back. Only REFLECT repeats the end elements.
    period = 2 * size if border == REFLECT else 2 * size - 2
    position %= period
    if position < size:
        return position
    return period - 1 - position if border == REFLECT else period - position


@register_jitable
def border_places(index: int, axis: Axis) -> range:
    """List the places that may hold an element: 0 is its own, and the others lie in the border.

    A negative place is that far before the axis, and a positive one is that far beyond its end.
    """
    reach = max(axis.before, axis.after)
    if axis.border <= CONSTANT or reach < index < axis.size - 1 - reach:
        return range(1)
    return range(-axis.before, axis.after + 1)


@register_jitable
def border_copy(place: int, index: int, axis: Axis) -> tuple[int, bool]:
    """Give the position of one of an element's `border_places`, and whether the element is there.

    >>> axis = strided_axis(3, 3, 5, before=2, after=2, border=REFLECT)
    >>> [border_copy(place, 1, axis) for place in border_places(1, axis)]
    [(-2, True), (-1, False), (1, True), (3, False), (4, True)]
    """
    if place == 0:
        return index, True
    position = place if place < 0 else axis.size - 1 + place
    return position, source_index(position, axis.size, axis.border) == index


@register_jitable
def coverage(index: int, position: int, axis: Axis) -> float:
    """Give the fraction of an element that lies inside a window which reads it."""
    return covered_parts(index, position, axis) / axis.denominator


@register_jitable
def covered_parts(index: int, position: int, axis: Axis) -> int:
    """Give `coverage` as a whole number of parts, of which an element has `axis.denominator`."""
    start, element = index * axis.stride + axis.phase, position * axis.denominator
    inside = min(start + axis.stride, element + axis.denominator) - max(start, element)
    return inside if axis.kind == ADAPTIVE else 1


@register_jitable
def cover(position: int, axis: Axis, table: np.ndarray) -> tuple[int, int]:
    """Find the windows that read a position, which are ``range(first, stop, axis.period)``.

    This lets a backward pass gather instead of scatter. For fractional windows, whose samples are
    not known here, these are the windows that might read it.
    """
    if axis.kind == STRIDED:
        return _strided_cover(position + axis.before, axis)
    if axis.kind == ADAPTIVE:  # the formula is its own inverse
        first, stop = adaptive_window(position, axis.denominator, axis.stride, -axis.phase)
        return max(first, 0), min(stop, axis.windows)
    if axis.kind == LISTED:
        ended = _count_up_to(position, table, axis.bounds + 1, axis.windows)
        return ended, _count_up_to(position, table, axis.bounds, axis.windows)
    if axis.windows == 1:
        return 0, 1
    # Whatever the sample, window i starts less than 1 from i * step, give or take rounding.
    slack = 1 + axis.size * FRACTIONAL_ERROR
    density = (axis.windows - 1) / (axis.size - axis.kernel)
    first = math.ceil((position - axis.kernel + 1 - slack) * density)
    return max(int(first), 0), min(int((position + slack) * density) + 1, axis.windows)


@register_jitable
def _strided_cover(padded: int, axis: Axis) -> tuple[int, int]:
    """`padded` is a position that is counted from the start of the padding."""
    behind = max(padded - axis.dilation * (axis.kernel - 1) - 1 + axis.stride, 0)
    first = int(np.int64(np.uint64(behind) // np.uint64(axis.stride)))  # unsigned is much cheaper
    stop = min(int(np.int64(np.uint64(padded) // np.uint64(axis.stride))) + 1, axis.windows)
    if axis.dilation > 1:
        # Of the windows that span it, those with i * stride = padded (mod dilation) have a tap.
        common = axis.dilation // axis.period
        if padded % common:
            return 0, 0
        first += (padded // common % axis.period * axis.inverse - first) % axis.period
    return first, stop


@register_jitable
def _count_up_to(position: int, table: np.ndarray, first: int, count: int) -> int:
    """Count the entries that are at most `position`, among every other one from `first` on."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if table[first + 2 * middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low
