"""Share the windows of a plane out among tasks, and describe each share as a plane of its own.

With kernel_size 3, stride 2 and padding 1, over chunks of 4 elements::

    input       .   0   1   2   3 | 4   5   6   7
    first task  '-------'                           elements 0 to 3, padded before
                        '-------'
    second task                 '-------'           elements 3 to 7, no padding
                                        '-------'
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ...intervals import adaptive_window
from ..arrays.views import Shape
from ..axes import ADAPTIVE, CONSTANT, FRACTIONAL, LISTED, STRIDED, WRAP, Axis, listed_axis


class Share(NamedTuple):
    """Along one axis: the outputs that a task makes, and the inputs that it reads.

    With a "wrap" border, the inputs may run past an end of the axis, and on from the other end.
    """

    outputs: range
    inputs: range


def split_pooled(axis: Axis, chunks: Shape, excerpts: bool = True) -> list[Share]:
    """Give each of the `chunks` along a pooled axis the windows that begin in it.

    Without `excerpts`, cut only where each part is an ordinary pooling.
    """
    everything = [Share(range(axis.windows), range(axis.size))]
    if axis.kind == FRACTIONAL and not excerpts:
        return everything

    def start(index: int) -> int:
        return _reach(axis, index)[0]

    def stop(index: int) -> int:
        return _reach(axis, index)[1]

    period = axis.denominator if axis.kind == ADAPTIVE and not excerpts else 1
    # A task must hold the elements that its part of a border copies.
    shortest = axis.kernel if axis.border > CONSTANT else 1
    # Ignoring the padding keeps even chunks even, as Zarr wants them.
    padding = min(start(0), 0)

    cuts = [0]
    for end in accumulate(chunks[:-1]):
        cut = bisect_left(range(axis.windows), end + padding, key=start) // period * period
        long_enough = cuts[-1] + shortest <= cut <= axis.windows - shortest
        # A share shorter than a window would read more of its neighbours' input than of its own.
        if long_enough and start(cut) >= stop(cuts[-1]) - 1:
            cuts.append(cut)
    shares = []
    for first, end in pairwise([*cuts, axis.windows]):
        low, high = start(first), stop(end - 1)
        if axis.border != WRAP or len(cuts) == 1:
            low, high = max(low, 0), min(high, axis.size)
        shares.append(Share(range(first, end), range(low, high)))
    return shares


def _reach(axis: Axis, index: int) -> tuple[int, int]:
    """Give the interval, padding included, that holds window `index` of every plane."""
    if axis.kind == STRIDED:
        start = index * axis.stride - axis.before
        return start, start + axis.span
    if axis.kind == ADAPTIVE:
        return adaptive_window(index, axis.stride, axis.denominator)
    if axis.kind == LISTED:
        start, stop = axis.list_bounds()[index].tolist()
        return start, stop
    last = axis.size - axis.kernel
    if index == axis.windows - 1:
        return last, axis.size
    # A sample moves a fractional start to either whole number beside this, and float32 further.
    ideal, rounding = index * last / (axis.windows - 1), axis.size * 2**-21
    return max(math.floor(ideal - rounding), 0), math.floor(ideal + rounding) + 1 + axis.kernel


def restricted(axis: Axis, share: Share) -> Axis:
    """Describe the windows of one task along one axis, as they lie in the input that it reads."""
    outputs, inputs = share
    part = axis._replace(size=len(inputs), windows=len(outputs))
    if axis.kind == STRIDED:
        before = inputs.start - _reach(axis, outputs[0])[0]
        overhang = _reach(axis, outputs[-1])[1] - inputs.stop
        # What hangs over the padding too is there by ceil_mode, and an average must not count it.
        return part._replace(before=before, after=min(overhang, axis.after))
    if axis.kind == ADAPTIVE:
        return part._replace(phase=outputs.start * axis.stride % axis.denominator)
    if axis.kind == LISTED:
        return listed_axis(
            part.size, axis.list_bounds()[outputs.start : outputs.stop] - inputs.start
        )
    return part


def split_planes(chunks: Sequence[Shape], most: int) -> list[list[range]]:
    """Follow the chunks of the axes that are not pooled, cutting any of over `most` planes."""
    axes = []
    for sizes in reversed(chunks):
        step = min(max(sizes), max(most, 1))
        most //= step
        axes.append(
            [
                range(first, min(first + step, stop))
                for start, stop in pairwise([0, *accumulate(sizes)])
                for first in range(start, stop, step)
            ]
        )
    return axes[::-1]
