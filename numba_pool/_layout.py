"""The arithmetic of shapes and strides: how a caller's array maps onto a kernel's five axes.

Kernels see ``(batch, channels, depth, height, width)``. Such an array is stored *planar* if each
plane is in one piece, and *interleaved* if the channels of each point are.
"""

import functools
import itertools
import math
from dataclasses import dataclass

from .intervals import Triple

Shape = tuple[int, ...]


def triple(sizes: Shape, fill: int = 1) -> Triple:
    """Extend one size per pooled axis to depth, height and width."""
    depth, height, width = (fill,) * (3 - len(sizes)) + sizes
    return depth, height, width


@functools.lru_cache(maxsize=1024)
def packed_strides(shape: Shape, itemsize: int, order: Shape | None = None) -> Shape:
    """Give the strides of an array without gaps whose axes are stored in `order`, slowest first."""
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def plane_strides(shape: Shape, itemsize: int, interleaved: bool) -> Shape:
    """Give the strides of a kernel's five axes, stored without gaps."""
    return packed_strides(shape, itemsize, (0, 2, 3, 4, 1) if interleaved else None)


@functools.lru_cache(maxsize=1024)
def is_packed(shape: Shape, strides: Shape, itemsize: int, interleaved: bool) -> bool:
    """Tell whether an array has no gaps: in C order or, if it has five axes, `interleaved`."""
    wanted = plane_strides(shape, itemsize, interleaved and len(shape) == 5)
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True))


@dataclass(frozen=True, eq=False)
class Layout:
    """One caller's array, seen as planes."""

    shape: Shape
    strides: Shape
    channels_last: bool
    planes: Shape  # the axes that are not pooled, channels last
    pooled: Shape
    axes: Shape  # the transposition to (*planes, *pooled)
    interleaved: bool  # how results should be stored
    kernel_shape: Shape
    kernel_strides: Shape | None  # None if the batch axes cannot be merged without a copy

    def shape_with(self, pooled: Shape) -> Shape:
        """Give the shape of an array with the same planes and other pooled sizes."""
        if self.channels_last:
            return *self.planes[:-1], *pooled, self.planes[-1]
        return *self.planes, *pooled


@functools.lru_cache(maxsize=1024)
def layout_of(shape: Shape, strides: Shape, rank: int, channels_last: bool) -> Layout:
    planar, interleaved = _orders(len(shape), rank, channels_last)
    axes = planar
    planes = tuple(shape[axis] for axis in axes[:-rank])
    pooled = tuple(shape[axis] for axis in axes[-rank:])

    def stored_in(order: Shape) -> bool:
        steps = [abs(strides[axis]) for axis in order if shape[axis] > 1]
        return all(slow > fast > 0 for slow, fast in itertools.pairwise(steps))

    # A result is stored in the order of its shape, unless the input is plainly stored otherwise.
    if channels_last:
        is_interleaved = stored_in(interleaved) or not stored_in(planar)
    else:
        is_interleaved = stored_in(interleaved) and not stored_in(planar)

    batch_axes = [axis for axis in axes[: -rank - 1] if shape[axis] > 1]
    merges = all(strides[a] == strides[b] * shape[b] for a, b in itertools.pairwise(batch_axes))
    kernel_strides = (
        strides[batch_axes[-1]] if batch_axes else 0,
        strides[axes[-rank - 1]] if planes else 0,
        *triple(tuple(strides[axis] for axis in axes[-rank:]), 0),
    )
    kernel_shape = (math.prod(planes[:-1]), math.prod(planes[-1:]), *triple(pooled))
    return Layout(
        shape,
        strides,
        channels_last,
        planes,
        pooled,
        axes,
        is_interleaved and kernel_shape[1] > 1,
        kernel_shape,
        kernel_strides if merges else None,
    )


@functools.lru_cache(maxsize=1024)
def result_layout(source: Layout, pooled: Shape, itemsize: int) -> Layout:
    """Lay out a new array with the planes and memory order of `source`."""
    shape = source.shape_with(pooled)
    planar, interleaved = _orders(len(shape), len(pooled), source.channels_last)
    strides = packed_strides(shape, itemsize, interleaved if source.interleaved else planar)
    return layout_of(shape, strides, len(pooled), source.channels_last)


def _orders(ndim: int, rank: int, channels_last: bool) -> tuple[Shape, Shape]:
    """List an array's axes in planar order, and in interleaved order."""
    natural = tuple(range(ndim))
    batch = max(ndim - rank - 1, 0)
    if channels_last:
        return (*natural[:batch], natural[-1], *natural[batch:-1]), natural
    return natural, (*natural[:batch], *natural[-rank:], *natural[batch:-rank])
