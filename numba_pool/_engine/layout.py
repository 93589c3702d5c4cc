"""How a caller's array maps onto a kernel's five axes: ``(batch, channels, depth, height, width)``.

Such an array is stored *planar* if each plane is in one piece, and *interleaved* if the channels
of each point are.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..intervals import Triple
from .arrays.dtypes import native
from .arrays.views import Shape, Spec


def triple(sizes: Shape, fill: int = 1) -> Triple:
    """Extend one size per pooled axis to depth, height and width."""
    depth, height, width = (fill,) * (3 - len(sizes)) + sizes
    return depth, height, width


def axis_order(ndim: int, rank: int, channels_last: bool, interleaved: bool) -> Shape:
    """List an array's axes from the slowest in memory to the fastest."""
    natural, batch = tuple(range(ndim)), max(ndim - rank - 1, 0)
    if channels_last == interleaved:
        return natural
    if channels_last:
        return *natural[:batch], natural[-1], *natural[batch:-1]
    return *natural[:batch], *natural[-rank:], *natural[batch:-rank]


@dataclass(frozen=True)
class Planes:
    """An array argument as an operator sees it: its shape and type, but no contents.

    Its last `rank` axes are pooled, or those before its channels, unless others are `chosen`.
    """

    name: str
    spec: Spec
    rank: int
    channels_last: bool
    chosen: Shape = ()
    on_gpu: bool = False

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype:
        return native(self.spec.dtype)

    @property
    def pooled_axes(self) -> Shape:
        stop = len(self.shape) - 1 if self.channels_last else len(self.shape)
        return self.chosen or tuple(range(stop - self.rank, stop))

    @property
    def axes(self) -> Shape:
        """The transposition to ``(*planes, *pooled)``."""
        return self.order(interleaved=False)

    @property
    def planes(self) -> Shape:
        """The sizes of the axes that are not pooled, channels last."""
        return tuple(self.shape[axis] for axis in self.axes[: -self.rank])

    @property
    def pooled(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.pooled_axes)

    @property
    def interleaved(self) -> bool:
        """A result is stored in the order of its shape, unless this plainly is stored otherwise."""

        def stored(interleaved: bool) -> bool:
            axes = [axis for axis in self.order(interleaved) if self.shape[axis] > 1]
            steps = [abs(self.spec.strides[axis]) for axis in axes]
            return all(slow > fast > 0 for slow, fast in itertools.pairwise(steps))

        otherwise = stored(not self.channels_last) and not stored(self.channels_last)
        return self.channels_last != otherwise and math.prod(self.planes[-1:]) > 1

    def order(self, interleaved: bool) -> Shape:
        """List the axes from the slowest in memory to the fastest, for one way to store them."""
        others = [axis for axis in range(len(self.shape)) if axis not in self.pooled_axes]
        if interleaved:  # the last of the others holds the channels
            return *others[:-1], *self.pooled_axes, *others[-1:]
        return *others, *self.pooled_axes

    @property
    def own_order(self) -> Shape:
        """The same for the array as it is stored. An axis that takes no room keeps its place."""
        spec = self.spec
        moving = [axis for axis in spec.order if spec.shape[axis] > 1 and spec.strides[axis]]
        slowest_first = iter(moving)
        return tuple(next(slowest_first) if a in moving else a for a in range(len(self.shape)))

    def runs(self, order: Shape) -> list[Shape]:
        """Group the axes in `order` into seven runs: three pooled axes, and the others around them.

        If fewer than three are pooled, the spare runs come after the first, and are empty.
        """
        runs: list[Shape] = [()]
        for axis in order:
            if axis in self.pooled_axes:
                runs += [(axis,), ()]
            else:
                runs[-1] += (axis,)
        return [runs[0], *[()] * (7 - len(runs)), *runs[1:]]

    def shape_with(self, pooled: Shape) -> Shape:
        """Give the shape of an array with the same planes and other pooled sizes."""
        sizes = dict(zip(self.pooled_axes, pooled, strict=True))
        return tuple(sizes.get(axis, size) for axis, size in enumerate(self.shape))

    def five_axes(self, spec: Spec) -> Spec | None:
        """See an array with these planes as a kernel does, unless its batch axes will not merge."""
        pairs = [(spec.shape[axis], spec.strides[axis]) for axis in self.axes]
        *leading, channels = pairs[: -self.rank] or [(1, 0)]
        batch = [(size, stride) for size, stride in leading if size != 1] or [(1, 0)]
        if any(slow != size * fast for (_, slow), (size, fast) in itertools.pairwise(batch)):
            return None
        merged = math.prod(size for size, _ in batch), batch[-1][1]
        shape, strides = zip(
            merged, channels, *[(1, 0)] * (3 - self.rank), *pairs[-self.rank :], strict=True
        )
        return Spec(shape, strides, spec.dtype, spec.misalignment)
