"""Fractional windows, for the `direct` kernel.

Their starts depend on random samples that differ from plane to plane. So the kernel finds them as
if they all started at 0, and shifts them in each image. The samples travel as its second input.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.axes import FRACTIONAL
from ...._engine.broadcasting import Broadcast
from ...._engine.problem import INNER, OUTER, KernelProblem
from ....intervals import Triple, fractional_corner
from ..dimensions import Dimension
from ..indexing import Index
from ..layout import Layout
from ..taps import Tap


def applies(problem: KernelProblem) -> bool:
    return problem.windows.axes[2].kind == FRACTIONAL


def with_samples(dimensions: list[Dimension], rank: int) -> list[Dimension]:
    """Make the second input's offset that of a plane's samples, of which there are `rank`."""
    changed, channels = [*dimensions], dimensions[INNER].axis.size
    for number, step in (OUTER, channels * rank), (INNER, rank):
        samples = Broadcast(length=dimensions[number].axis.size, step=step)
        changed[number] = dimensions[number]._replace(second=samples)
    return changed


@functools.cache
def shift_finder(rank: int) -> Callable[..., Triple]:
    """Give the function that stands in for `direct.image_shift`."""
    # `fractional_corner` takes one sample for each of depth, height and width.
    for_depth, for_height, for_width = {1: (0, 0, 0), 2: (0, 1, 0), 3: (0, 1, 2)}[rank]

    @register_jitable
    def fractional_shift(
        image: Index,
        images: Dimension,
        plane: Tap,
        layout: Layout,
        window: Triple,
        samples: np.ndarray,
    ) -> Triple:
        first, (depth, height, width) = plane.second + image * images.second.step, layout.pooled
        own = samples[first + for_depth], samples[first + for_height], samples[first + for_width]
        front, top, left = fractional_corner(
            window,
            own,
            (depth.axis.size, height.axis.size, width.axis.size),
            (depth.axis.windows, height.axis.windows, width.axis.windows),
            (depth.axis.kernel, height.axis.kernel, width.axis.kernel),
        )
        position = left + (top * height.position_step if rank > 1 else 0)
        position += front * depth.position_step if rank > 2 else 0
        return image * images.step + position * width.step, 0, position

    return fractional_shift
