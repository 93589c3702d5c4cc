"""Pooling an array without gaps in the order of its strides, whatever that is.

A tuned kernel reads ``(sheet, depth, height, width, inner)``. In a Fortran-ordered ``(C, H, W)``
the slowest axis is W and the fastest C, so that is one sheet of W by H points with C channels, and
the windows' axes change places to match. An axis that lies between two pooled ones is pooled too,
by windows of one element.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.views import Shape, Spec, packed
from .layout import triple
from .operator import Problem
from .windows import Regions, Strided, Windows

# What leaves an axis as it is.
_IDENTITY = {"kernel": 1, "stride": 1, "before": 0, "after": 0, "dilation": 1}


def along_strides(problem: Problem, spec: Spec, pooled: Shape) -> tuple[Problem, Shape] | None:
    """Restate a problem for an array whose `pooled` axes lie anywhere, if it can be done.

    Also give the array's axes from the slowest to the fastest. The result is stored that way too.
    """
    shape = spec.shape
    order = [axis for axis in spec.order if shape[axis] > 1]
    if not spec.stored_like(packed(shape, spec.dtype, spec.order)):
        return None
    # A pooled axis of length 1 can stand anywhere, so it joins the others.
    first = min([order.index(axis) for axis in pooled if axis in order], default=len(order))
    order[first:first] = [axis for axis in pooled if axis not in order]
    stop = 1 + max(map(order.index, pooled))

    axes: list[int | None] = []  # for each new axis, which of the windows' three it was
    sizes = []
    for is_pooled, run in itertools.groupby(order[first:stop], pooled.__contains__):
        if is_pooled:
            for axis in run:
                axes.append(3 - len(pooled) + pooled.index(axis))
                sizes.append(shape[axis])
        else:
            axes.append(None)
            sizes.append(math.prod(shape[axis] for axis in run))
    windows = problem.windows
    if len(axes) > 3:
        return None

    sheets, inner = (
        math.prod(shape[axis] for axis in run) for run in (order[:first], order[stop:])
    )
    old = [-1] * (3 - len(axes)) + [-1 if axis is None else axis for axis in axes]
    restated = problem._replace(
        batches=sheets,
        channels=inner,
        interleaved=inner > 1,
        windows=_rearranged(windows, axes, sizes),
        scan=triple(tuple(sorted(range(3), key=old.__getitem__))),
    )
    return restated, (*(axis for axis in range(len(shape)) if axis not in order), *order)


def _rearranged(windows: Windows, axes: Sequence[int | None], sizes: Sequence[int]) -> Windows:
    def pick(values: Sequence[Any], spare: Any) -> tuple[Any, ...]:
        """`spare` gives the value for an axis of some size that is left as it is."""
        pairs = [(None, 1)] * (3 - len(axes)) + list(zip(axes, sizes, strict=True))
        return tuple(spare(size) if axis is None else values[axis] for axis, size in pairs)

    fields: dict[str, Any] = {"rank": len(axes)}
    for name in "shape", "out_shape":
        fields[name] = pick(getattr(windows, name), int)
    for name in _IDENTITY if isinstance(windows, Strided) else ["kernel"]:
        fields[name] = pick(getattr(windows, name), lambda _, name=name: _IDENTITY[name])
    if isinstance(windows, Regions):
        fields["edges"] = pick(windows.edges, lambda size: np.arange(size + 1))
        fields["overlapping"] = pick(windows.overlapping, lambda _: 0)
    return replace(windows, **fields)
