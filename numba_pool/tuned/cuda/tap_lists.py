"""The taps of a strided window, for kernels that take windows of any outline.

A tap is known by its *displacement*: how far it is from the window's corner in depth, height and
width. The corner itself may lie beyond the array.
"""

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.problem import KernelProblem
from ...intervals import Triple
from .layout import Layout, Tap, move, trimmed


def outline(problem: KernelProblem) -> np.ndarray:
    """Give the footprint, or a box of True, without the taps that are padding in every window."""
    axes = problem.windows.axes
    kept = [trimmed(axis) for axis in axes]
    if problem.footprint is None:
        return np.broadcast_to(True, [axis.kernel for axis in kept])
    starts = [axis.before - own.before for axis, own in zip(axes, kept, strict=True)]
    ranges = zip(starts, kept, strict=True)
    return problem.footprint[tuple(slice(start, start + axis.kernel) for start, axis in ranges)]


@register_jitable
def find_tap(
    plane: Tap, layout: Layout, corner: Triple, displacement: Triple, near_edge: bool
) -> Tap:
    """Find one tap of a window. Only with `near_edge` may it lie in the padding or the border."""
    depth, height, width = layout.pooled
    tap = move(plane, depth, like(corner[0] + displacement[0], plane.kind), near_edge)
    tap = move(tap, height, like(corner[1] + displacement[1], plane.kind), near_edge)
    return move(tap, width, like(corner[2] + displacement[2], plane.kind), near_edge)
