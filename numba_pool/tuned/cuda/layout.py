"""Which window a thread has, and where its result goes.

Threads are numbered in row-major order, like the results. So neighbouring threads read and write
neighbouring elements, and their accesses coalesce. `lay_out` makes that numbering before the
launch, and the other functions here are how a thread reads it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import STRIDED, Axis, cover, window
from .dimensions import UNUSED, Dimension
from .indexing import Digit, Index, index_along, item, narrow


class Layout(NamedTuple):
    """A launch's dimensions. Along those in `planes`, each result comes from one position."""

    threads: int
    planes: tuple[Dimension, ...]
    pooled: tuple[Dimension, ...]
    position_origin: int = 0


def lay_out(
    dimensions: Sequence[Dimension],
    pooled: Sequence[int],
    threads: Mapping[int, int] | None = None,
    position_origin: int = 0,
) -> Layout:
    """Give a thread to each result, but along the dimensions that have a number in `threads`."""
    counts = [(threads or {}).get(n, d.axis.windows) for n, d in enumerate(dimensions)]
    each = [
        dimension._replace(digit=Digit.of(math.prod(counts[number + 1 :]), counts[number]))
        for number, dimension in enumerate(dimensions)
    ]
    planes = [d for n, d in enumerate(each) if n not in pooled and d.axis.windows > 1]
    # Numba cannot loop over an empty tuple.
    return Layout(
        threads=math.prod(counts),
        planes=tuple(planes) or (UNUSED,),
        pooled=tuple(each[number] for number in pooled) or (UNUSED,),
        position_origin=position_origin,
    )


@register_jitable
def target_offset(thread: Index, dimensions: tuple[Dimension, ...]) -> Index:
    """Add up how far a thread's result lies along these dimensions."""
    offset = like(0, thread)
    for number in range(len(dimensions)):
        dimension = item(dimensions, number)
        offset = like(offset + index_along(thread, dimension.digit) * dimension.target_step, thread)
    return narrow(offset)


@register_jitable
def find_result(thread: Index, layout: Layout) -> Index:
    """Give the offset of a thread's first result."""
    offset = target_offset(thread, layout.planes) + target_offset(thread, layout.pooled)
    return narrow(like(offset, thread))


class Span(NamedTuple):
    """A thread's `own` index along an axis, and the range that it visits there.

    Kernels step through that range with `while`. The compiler would unroll a `for`, and spend so
    many registers on it that far fewer threads fit on the GPU.
    """

    own: Index
    start: Index
    stop: Index


@register_jitable
def find_window(thread: Index, dimension: Dimension, table: np.ndarray) -> Span:
    index = index_along(thread, dimension.digit)
    start, stop = window(np.int64(index), dimension.axis, table)
    return Span(index, like(start, thread), like(stop, thread))


@register_jitable
def find_cover(position: Index, axis: Axis, table: np.ndarray) -> Span:
    """Find the windows over a position along an axis. The two commonest cases need no division."""
    if axis.kind == STRIDED and axis.dilation == 1 and (axis.stride == 1 or axis.windows == 1):
        padded = like(position + axis.before, position)
        first = max(like(padded - axis.kernel + 1, position), like(0, position))
        return Span(position, first, min(like(padded + 1, position), like(axis.windows, position)))
    first, stop = cover(np.int64(position), axis, table)
    return Span(position, like(first, position), like(stop, position))
