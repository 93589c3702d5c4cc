"""Reading weights, or any second input, that broadcast to the first, without expanding them.

Kernels merge neighbouring axes of the first input into *runs*, and know an element by its index
along each run. A `Broadcast` turns that index into an offset in the second input. For the shapes
(time, depth, lat, lon) and (depth, lat, 1), where time and depth are one run::

    run           time x depth                 lat          lon
    offset        index % depth * lat          index        0
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from numba.extending import register_jitable

from .arrays.views import Shape, Spec


class Broadcast(NamedTuple):
    """Along a run, the second input has `length` elements, `step` apart. Each `repeats`."""

    repeats: int = 1
    length: int = 1
    step: int = 0


@register_jitable
def broadcast_offset(index: int, run: Broadcast) -> int:
    if run.step == 0:
        return 0
    if run.repeats > 1:
        index //= run.repeats
    return (index if index < run.length else index % run.length) * run.step


def stored_shape(shape: Shape, second: Spec, runs: Sequence[Shape]) -> Shape:
    """Give the shape in which a kernel reads the second input, whose axes make up these `runs`.

    An axis along which it is constant has length 1, unless that axis lies between two of the same
    run along which it varies.
    """
    stored = [1] * len(shape)
    for run in runs:
        varying = [
            n for n, axis in enumerate(run) if second.shape[axis] > 1 and second.strides[axis]
        ]
        for axis in run[varying[0] : varying[-1] + 1] if varying else ():
            stored[axis] = shape[axis]
    return tuple(stored)


def along_runs(shape: Shape, stored: Spec, runs: Sequence[Shape]) -> tuple[Broadcast, ...]:
    """Describe each run of a second input that has its `stored_shape`, and no gaps."""
    described = []
    for run in runs:
        varying = [axis for axis in run if stored.shape[axis] > 1]
        if not varying:
            described.append(Broadcast())
            continue
        faster = run[run.index(varying[-1]) + 1 :]
        repeats, length = (math.prod(shape[axis] for axis in axes) for axes in (faster, varying))
        described.append(Broadcast(repeats, length, stored.steps[varying[-1]]))
    return tuple(described)


def stretched(second: Spec, shape: Shape) -> Spec:
    """See the second input in another shape, which differs only along axes where it is constant."""
    strides = [
        step if size > 1 else 0 for size, step in zip(second.shape, second.strides, strict=True)
    ]
    return Spec(shape, tuple(strides), second.dtype, second.misalignment)
