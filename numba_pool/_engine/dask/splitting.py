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
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...intervals import Triple, adaptive_window, region_window
from ..arrays.views import Shape
from ..layout import triple
from ..windows import (
    Adaptive,
    Fractional,
    Regions,
    Strided,
    Windows,
    adaptive,
    between,
    strided,
)


class Share(NamedTuple):
    """Along one axis: the outputs that a task makes, and the inputs that it reads."""

    outputs: range
    inputs: range


@dataclass(frozen=True, eq=False)
class Excerpt(Windows):
    """Some adaptive or fractional windows, which no plane of their size would have by itself."""

    whole_shape: Triple
    whole_out_shape: Triple
    shares: tuple[Share, ...]  # of depth, height and width

    def bounds(self) -> np.ndarray:
        """List adaptive windows as `Adaptive.bounds` does, counting from the first element read."""
        rows = []
        axes = zip(self.shares, self.whole_shape, self.whole_out_shape, strict=True)
        for (outputs, inputs), size, count in axes:
            exact = np.int64 if (size + 1) * count < 2**63 else object
            index = np.arange(outputs.start, outputs.stop, dtype=exact)
            rows.append(np.stack(adaptive_window(index, size, count), axis=1) - inputs.start)
        return np.concatenate(rows).astype(np.int64)


def split_pooled(windows: Windows, axis: int, chunks: Shape, excerpts: bool = True) -> list[Share]:
    """Give each of the `chunks` along `axis` (-1 is the width) the windows that begin in it.

    Without `excerpts`, cut only where each part is an ordinary pooling.
    """
    size, count = windows.shape[axis], windows.out_shape[axis]
    if isinstance(windows, Fractional) and not excerpts:
        return [Share(range(count), range(size))]

    def start(index: int) -> int:
        return _reach(windows, axis, index)[0]

    def stop(index: int) -> int:
        return _reach(windows, axis, index)[1]

    # Adaptive windows repeat, and whole periods are an adaptive pooling that tuned kernels take.
    periods = math.gcd(size, count)
    repeats = isinstance(windows, Adaptive) and (size // periods <= max(chunks) or not excerpts)
    period = count // periods if repeats else 1
    # Ignoring the padding keeps even chunks even, as Zarr wants them.
    padding = min(start(0), 0)

    cuts = [0]
    for border in accumulate(chunks[:-1]):
        cut = bisect_left(range(count), border + padding, key=start) // period * period
        # A share shorter than a window would read more of its neighbours' input than of its own.
        if cuts[-1] < cut < count and start(cut) >= stop(cuts[-1]) - 1:
            cuts.append(cut)
    return [
        Share(range(first, end), range(max(start(first), 0), min(stop(end - 1), size)))
        for first, end in pairwise([*cuts, count])
    ]


def _reach(windows: Windows, axis: int, index: int) -> tuple[int, int]:
    """Give the interval, padding included, that holds window `index` of every plane."""
    size, count, kernel = windows.shape[axis], windows.out_shape[axis], windows.kernel[axis]
    if isinstance(windows, Strided):
        start = index * windows.stride[axis] - windows.before[axis]
        return start, start + windows.dilation[axis] * (kernel - 1) + 1
    if isinstance(windows, Adaptive):
        return adaptive_window(index, size, count)
    if isinstance(windows, Regions):
        edges, overlapping = windows.edges[axis], bool(windows.overlapping[axis])
        start, stop = region_window(index, edges, size, overlapping)
        return int(start), int(stop)
    if index == count - 1:
        return size - kernel, size
    # A sample moves a fractional start to either whole number beside this, and float32 further.
    ideal, rounding = index * (size - kernel) / (count - 1), size * 2**-21
    return max(math.floor(ideal - rounding), 0), math.floor(ideal + rounding) + 1 + kernel


def restrict(windows: Windows, shares: Sequence[Share]) -> Windows:
    """Describe the windows of one task, as they lie in the input that it reads."""
    axes = list(zip(range(-windows.rank, 0), shares, strict=True))
    sizes = tuple(len(share.inputs) for share in shares)
    counts = tuple(len(share.outputs) for share in shares)
    if sizes == windows.shape[-windows.rank :] and counts == windows.pooled:
        return windows

    if isinstance(windows, Strided):
        padding = []
        for axis, (outputs, inputs) in axes:
            before = inputs.start - _reach(windows, axis, outputs[0])[0]
            overhang = _reach(windows, axis, outputs[-1])[1] - inputs.stop
            # What hangs over the padding too is left to ceil_mode: an average must not count it.
            padding.append((before, min(overhang, windows.after[axis])))
        kernel, stride, _, dilation = (part[-windows.rank :] for part in windows.geometry)
        part = strided(sizes, kernel, stride, tuple(padding), dilation, True)
        return replace(windows, **vars(part))  # which keeps any footprint

    if isinstance(windows, Regions):
        edges = [
            windows.edges[axis][outputs.start : outputs.stop + 1] - inputs.start
            for axis, (outputs, inputs) in axes
        ]
        return between(sizes, edges, windows.overlapping[-windows.rank :])

    if isinstance(windows, Adaptive) and not any(
        end * windows.shape[axis] % windows.out_shape[axis]
        for axis, (outputs, _) in axes
        for end in (outputs.start, outputs.stop)
    ):
        return adaptive(sizes, counts)

    spare = (Share(range(1), range(1)),) * (3 - windows.rank)
    shapes = triple(sizes), triple(counts), windows.kernel
    return Excerpt(windows.rank, *shapes, windows.shape, windows.out_shape, (*spare, *shares))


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
