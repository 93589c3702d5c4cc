"""The windows of a whole call: an `Axis` for each pooled axis, and perhaps a footprint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..intervals import Triple
from .arrays.views import Shape
from .axes import STRIDED, Axes, Axis, unpooled_axis
from .layout import triple


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows over one plane.

    Attributes
    ----------
    axes
        Depth, height and width. If fewer are pooled, the spare ones come first, with length 1.
    rank
        The number of axes that are pooled.
    footprint
        For strided windows without dilation: an array in the shape of `kernel`. It holds bools,
        which pick the taps that count, or float64, which weight them.
    """

    axes: Axes
    rank: int
    footprint: np.ndarray | None = None

    @classmethod
    def along(cls, axes: Sequence[Axis], footprint: np.ndarray | None = None) -> "Windows":
        """Put the windows of one to three axes together."""
        depth, height, width = [unpooled_axis(1)] * (3 - len(axes)) + list(axes)
        if footprint is not None:
            shape = depth.kernel, height.kernel, width.kernel
            footprint = np.ascontiguousarray(footprint).reshape(shape)
        return cls((depth, height, width), len(axes), footprint)

    def each(self, field: str) -> Triple:
        """Give one field of the three axes."""
        return triple(tuple(getattr(axis, field) for axis in self.axes))

    @property
    def shape(self) -> Triple:
        return self.each("size")

    @property
    def out_shape(self) -> Triple:
        return self.each("windows")

    @property
    def kernel(self) -> Triple:
        return self.each("kernel")

    @property
    def geometry(self) -> tuple[Triple, Triple, Triple, Triple]:
        """The last four arguments of `strided_box`."""
        return self.kernel, self.each("stride"), self.each("before"), self.each("dilation")

    @property
    def plane(self) -> Shape:
        """The sizes of the input's pooled axes."""
        return self.shape[-self.rank :]

    @property
    def pooled(self) -> Shape:
        """The sizes of the result's pooled axes."""
        return self.out_shape[-self.rank :]

    @property
    def most_taps(self) -> int:
        """An upper bound on the number of elements in a window."""
        if self.footprint is not None:
            return int(np.count_nonzero(self.footprint))
        return math.prod(self.each("most_taps"))

    @property
    def reads(self) -> int:
        """An upper bound on the number of elements in all the windows of a plane."""
        return math.prod(self.out_shape) * self.most_taps

    def with_padding(self) -> "Windows":
        """Give the same windows on a plane that includes the padding, as an average may count."""
        depth, height, width = map(Axis.with_padding, self.axes)
        return replace(self, axes=(depth, height, width))

    def transposed(self, order: Sequence[int]) -> "Windows":
        """Give the same windows on a plane whose depth, height and width are these of its axes."""
        depth, height, width = (self.axes[axis] for axis in order)
        footprint = None if self.footprint is None else self.footprint.transpose(order).copy()
        return Windows((depth, height, width), self.rank, footprint)

    def bounds(self) -> np.ndarray:
        """List ``(start, stop)`` for the windows of depth, then of height, then of width."""
        return np.concatenate([axis.list_bounds() for axis in self.axes])

    def for_kernels(self) -> tuple[Axes, np.ndarray]:
        """Give the axes as plain integers, and the table in which listed ones have their bounds."""
        axes, table = [], np.empty(0, np.int64)
        for axis in self.axes:
            if isinstance(axis.bounds, np.ndarray):
                axis, table = axis._replace(bounds=len(table)), np.append(table, axis.bounds)
            axes.append(axis)
        return (axes[0], axes[1], axes[2]), table

    def fewest_elements(self, borders_count: Sequence[bool]) -> int:
        """Count the elements in the emptiest window. Along some axes the `borders_count` too."""
        spans = list(map(_taps_on_axis, self.axes, borders_count, [self.footprint is None] * 3))
        if self.footprint is None:
            return math.prod(int((stops - starts).min()) for starts, stops in spans)
        counts = self.footprint != 0
        for axis, (starts, stops) in enumerate(spans):
            sums = np.insert(counts.cumsum(axis), 0, 0, axis)
            counts = sums.take(stops, axis) - sums.take(starts, axis)
        return int(counts.min())


def _taps_on_axis(axis: Axis, border_counts: bool, solid: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give the first tap that counts, and the end of them, for each window that may be shortest."""
    if axis.kind != STRIDED:
        starts, stops = axis.list_bounds().T
        return np.zeros_like(starts), stops - starts
    if border_counts:
        return np.array([0]), np.array([axis.kernel])
    # A window without gaps only loses taps towards an end, so the two outermost are enough.
    near = np.arange(min(axis.windows, 1 if axis.dilation == 1 and solid else axis.span + 1))
    starts = np.union1d(near, axis.windows - 1 - near) * axis.stride - axis.before
    first, stop = -(starts // axis.dilation), -((starts - axis.size) // axis.dilation)
    return np.maximum(first, 0), np.minimum(stop, axis.kernel)
