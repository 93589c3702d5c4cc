"""Telling the compiler what kind of windows each axis has, so that it drops the code for the rest.

A kernel that serves any window spends most of its instructions on finding it. But most calls leave
an axis unused, and most windows are strided. A kernel first replaces those fields of its layout
with constants. The same source then compiles to a fraction of the instructions and registers.
"""

import functools
from collections.abc import Callable

from numba.extending import register_jitable

from ...._engine.axes import STRIDED, Axis
from ..dimensions import UNUSED, Dimension
from ..layout import Layout

SMALL = 7  # the longest window or stride that gets a build of its own, with its loops unrolled

Specialize = Callable[[Dimension], Dimension]


@register_jitable
def _unused(along: Dimension) -> Dimension:
    return UNUSED


@functools.cache
def _strided(known_kernel: int, known_stride: int, border: int) -> Specialize:
    """Make these constants. For a size or a stride of 0, the axis keeps its own."""

    @register_jitable
    def strided(along: Dimension) -> Dimension:
        given = along.axis
        size, windows, before, after = given.size, given.windows, given.before, given.after
        kernel, stride = known_kernel or given.kernel, known_stride or given.stride
        axis = Axis(STRIDED, size, windows, kernel, stride, before, after, 1, border, 1, 0, 1, 0, 0)
        steps = along.step, along.target_step, along.position_step
        return Dimension(axis, *steps, along.second, along.digit, along.ends)

    return strided


@register_jitable
def _general(along: Dimension) -> Dimension:
    return along


def _choose(axis: Axis) -> Specialize:
    if axis.size == 1 and axis.is_whole:
        return _unused
    if axis.kind != STRIDED or axis.dilation > 1:
        return _general
    kernel, stride = (length if length <= SMALL else 0 for length in (axis.kernel, axis.stride))
    return _strided(kernel, stride, axis.border)


@functools.cache
def _combined(depth: Specialize, height: Specialize, width: Specialize) -> Callable[..., Layout]:
    @register_jitable
    def specialize(layout: Layout) -> Layout:
        pooled = depth(layout.pooled[0]), height(layout.pooled[1]), width(layout.pooled[2])
        return Layout(layout.threads, layout.planes, pooled, layout.position_origin)

    return specialize


def specializer(layout: Layout) -> Callable[[Layout], Layout]:
    """Give a device function that returns this layout, or any of its kind, with constants in it."""
    return _combined(*(_choose(dimension.axis) for dimension in layout.pooled))
