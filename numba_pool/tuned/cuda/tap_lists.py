"""A strided window as a list of its taps, for kernels that take windows of any outline.

A tap is listed by its *displacement*: how far it is from the window's corner in depth, height and
width. The corner itself may lie beyond the array. Most windows are *inside*, with every tap on the
array. So a kernel asks that first, which is cheap, and looks at borders only near the edges.

These functions need a `Layout` with all three pooled dimensions.
"""

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.problem import KernelProblem
from ...intervals import Triple
from .indexing import Index, index_along
from .layout import POOLED, Dimension, Layout, Tap, lay_out, list_dimensions, move, trimmed


def outline(problem: KernelProblem) -> np.ndarray:
    """Give the footprint, or a box of True, without the taps that are padding in every window."""
    axes = problem.windows.axes
    kept = [trimmed(axis) for axis in axes]
    if problem.footprint is None:
        return np.broadcast_to(True, [axis.kernel for axis in kept])
    starts = [axis.before - own.before for axis, own in zip(axes, kept, strict=True)]
    ranges = zip(starts, kept, strict=True)
    return problem.footprint[tuple(slice(start, start + axis.kernel) for start, axis in ranges)]


def list_displacements(problem: KernelProblem) -> np.ndarray:
    """Give a row of three numbers for each tap that counts, in row-major order."""
    return np.argwhere(outline(problem)) * problem.windows.each("dilation")


def thread_per_window(problem: KernelProblem) -> Layout:
    return lay_out(list_dimensions(problem), POOLED, position_origin=problem.position_origin)


@register_jitable
def _find_start(thread: Index, dimension: Dimension) -> tuple[Index, bool]:
    axis = dimension.axis
    start = like(index_along(thread, dimension.digit) * axis.stride - axis.before, thread)
    last = like(axis.size - 1 - (axis.kernel - 1) * axis.dilation, thread)
    return start, (start >= like(0, thread)) & (start <= last)


@register_jitable
def find_corner(thread: Index, layout: Layout) -> tuple[Triple, bool]:
    """Give the position of a window's corner, and whether the window is inside the array."""
    front, depth_inside = _find_start(thread, layout.pooled[0])
    top, height_inside = _find_start(thread, layout.pooled[1])
    left, width_inside = _find_start(thread, layout.pooled[2])
    return (front, top, left), depth_inside & height_inside & width_inside


@register_jitable
def find_tap(
    plane: Tap, layout: Layout, corner: Triple, displacement: Triple, near_edge: bool
) -> Tap:
    """Find one tap of a window. Only with `near_edge` may it lie in the padding or the border."""
    depth, height, width = layout.pooled
    tap = move(plane, depth, like(corner[0] + displacement[0], plane.kind), near_edge)
    tap = move(tap, height, like(corner[1] + displacement[1], plane.kind), near_edge)
    return move(tap, width, like(corner[2] + displacement[2], plane.kind), near_edge)
