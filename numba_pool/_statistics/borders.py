"""A copy of an array with borders around it, in which every moving window is whole.

It is made of plain strided copies, so the same steps serve the CPU, a GPU and Dask. A border grows
outwards by copying what is already there, and doubles once it has become periodic::

                          a b c         "reflect", 10 before
                    c b a a b c         turn the array round
        c b a a b c c b a a b c         repeat a whole period
      c c b a a b c c b a a b c         and as much of two as is still wanted
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._engine import masks
from .._engine.arrays.dtypes import BOOL, FLOAT64, FLOATS, external, native
from .._engine.arrays.libraries import Place
from .._engine.arrays.transfer import plan_copy, upload
from .._engine.arrays.views import Spec, View, packed
from .._engine.errors import Refusal
from .._engine.layout import Planes
from .._engine.run import Feed
from .placement import Border, Placed
from .reducer_arguments import element

# In the order in which they are made, so that in a corner a later one covers an earlier.
KINDS = "reflect", "mirror", "nearest", "wrap", "constant", "omit"
MOST_GROWTH, MOST_BYTES = 8, 2**30  # a copy may pass one of these, but not both


class Bordered(NamedTuple):
    """The copy of one array: the data, or its mask."""

    source: Spec
    spec: Spec
    borders: dict[int, Border]
    fills: dict[str, np.ndarray]  # the element that each kind of border holds, unless it copies


def bordered(specs: list[Spec], placed: Placed, nodata: Any) -> list[Bordered]:
    """Describe the copies of an array and, if it has one, of its mask."""
    if not placed.borders:
        return []
    data, shape = specs[0], list(specs[0].shape)
    borders = dict(sorted(placed.borders.items(), key=lambda each: KINDS.index(each[1].kind)))
    for axis, border in borders.items():
        shape[axis] += border.before + border.after
    if math.prod(shape) > max(MOST_GROWTH * data.size, MOST_BYTES // data.dtype.itemsize):
        problem = f"with its borders the array would pass both {MOST_GROWTH} times its size"
        hint = 'Use a smaller size, or a named reducer with border="omit", which copies nothing.'
        raise Refusal(ValueError, f"{problem} and 1 GiB", hint)

    dtype, fills, kinds = native(data.dtype), {}, {border.kind for border in borders.values()}
    if "constant" in kinds:
        fills["constant"] = element("cval", placed.cval, dtype)
    if "omit" in kinds:  # which a user's function sees as missing elements
        if len(specs) == 1 and nodata is None and dtype not in FLOATS:
            dtype = FLOAT64
            fills = {kind: fill.astype(dtype) for kind, fill in fills.items()}
        missing = math.nan if dtype in FLOATS else 0 if nodata is None else nodata
        fills["omit"] = element("nodata", missing, dtype)
    order = Planes("input", data, 1, False).own_order
    layers = (dtype, fills), (BOOL, {kind: np.array(kind == "omit") for kind in fills})
    return [
        Bordered(source, packed(tuple(shape), dtype, order), borders, fills)
        for source, (dtype, fills) in zip(specs, layers, strict=False)
    ]


def pieces(kind: str, length: int, wanted: int) -> Iterator[tuple[int, int, int]]:
    """Yield the ``(start, step, count)`` of each run of elements to put before all that so far is.

    `start` counts from the first of those. The border after an array is that before its reverse.
    """
    skipped, made = int(kind == "mirror"), 0
    period = length if kind == "wrap" else 2 * (length - skipped)
    while made < wanted:
        if kind in ("nearest", "constant", "omit") or length == 1:
            start, step, count = 0, 0, wanted
        elif kind != "wrap" and not made:
            count = min(wanted, length - skipped)
            start, step = skipped + count - 1, -1
        else:
            periods = (length + made) // period * period
            count = min(wanted - made, periods)
            start, step = periods - count, 1
        yield start, step, count
        made += count


class _Part(NamedTuple):
    """Some of an array, and how many bytes into it that starts."""

    spec: Spec
    offset: int = 0

    def cut(self, axis: int, start: int, step: int, count: int) -> "_Part":
        shape, strides = list(self.spec.shape), list(self.spec.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = count, step * strides[axis]
        return _Part(Spec(tuple(shape), tuple(strides), self.spec.dtype), offset)


def feed(copy: Bordered, on_gpu: bool, then: Feed) -> Feed:
    """Make the copy, on the way to a plan that was made for it."""
    inside, steps = _Part(copy.spec), []
    for axis, border in copy.borders.items():
        inside = inside.cut(axis, border.before, 1, copy.source.shape[axis])
    for axis, (kind, before, after) in copy.borders.items():
        forwards, length = _Part(copy.spec), copy.spec.shape[axis]
        backwards = forwards.cut(axis, length - 1, -1, length)
        for whole, first in (forwards, before), (backwards, after):
            for start, step, count in pieces(kind, copy.source.shape[axis], first):
                source = whole.cut(axis, first + start, step, count)
                target, first = whole.cut(axis, first - count, 1, count), first - count
                if kind in copy.fills:
                    source = _Part(replace(source.spec, strides=(0,) * len(source.spec.shape)))
                steps.append((plan_copy(source.spec, target.spec, on_gpu), kind, source, target))
    copy_inside = plan_copy(copy.source, inside.spec, on_gpu)

    def feed_with_borders(place: Place, pointer: int, owner: object) -> View:
        made = place.scratch(copy.spec)
        copy_inside(View(copy.source, place, pointer, owner), made.seen_as(*inside))
        fills = {kind: upload(place, fill.reshape(1)) for kind, fill in copy.fills.items()}
        for run, kind, source, target in steps:
            run(fills.get(kind, made).seen_as(*source), made.seen_as(*target))
        return then(place, made.pointer, made.owner)

    return feed_with_borders


def lazily(array: Any, copies: list[Bordered]) -> Any:
    """Do the same for a Dask array. Its chunks stay as they are, between those of the borders."""
    import dask.array as da

    data = copies[0]
    array = array.astype(external(data.spec.dtype))
    for axis, (kind, before, after) in data.borders.items():
        fills = [copy.fills[kind] for copy in copies if kind in copy.fills]
        for wanted, direction in (before, 1), (after, -1):
            for start, step, count in pieces(kind, data.source.shape[axis], wanted):
                run = range(array.shape[axis])[::direction][start :: step or 1]
                run = run[: count if step else 1][::direction]
                span = slice(min(run[0], run[-1]), max(run[0], run[-1]) + 1)
                piece = array[(slice(None),) * axis + (span,)].rechunk({axis: -1})
                chunks = (*piece.chunks[:axis], (count,), *piece.chunks[axis + 1 :])
                make = partial(_piece, axis, step, count, fills)
                piece = piece.map_blocks(make, chunks=chunks, meta=array._meta)
                array = da.concatenate([piece, array][::direction], axis)
    return array


def _piece(axis: int, step: int, count: int, fills: list[np.ndarray], chunk: Any) -> Any:
    chunk = np.flip(chunk, axis) if step < 0 else chunk if step else chunk.repeat(count, axis)
    if not fills:
        return chunk
    data, *mask = (np.full(chunk.shape, fill.view(external(fill.dtype))) for fill in fills)
    return masks.joined(np.ma.asanyarray(chunk), data, *mask) if mask else data
