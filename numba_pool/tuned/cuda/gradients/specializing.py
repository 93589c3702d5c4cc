"""Telling the compiler what kind of windows each axis has, so that it drops the code for the rest.

A kernel that serves any window spends most of its instructions on finding it. But most calls leave
an axis unused, and most windows are strided. A kernel first replaces those fields of its layout
with constants. The same source then compiles to a fraction of the instructions and registers.
"""

import functools
from collections.abc import Callable

from numba.extending import register_jitable

from ...._engine.axes import STRIDED, Axis, unpooled_axis
from ..dimensions import UNUSED, Dimension
from ..layout import Layout

Specialize = Callable[[Dimension], Dimension]


@register_jitable
def _unused(along: Dimension) -> Dimension:
    return UNUSED


@register_jitable
def _undilated(along: Dimension, stride: int) -> Dimension:
    axis = along.axis
    sizes = axis.size, axis.windows, axis.kernel
    axis = Axis(STRIDED, *sizes, stride, axis.before, axis.after, 1, axis.border, 1, 0, 1, 0, 0)
    steps = along.step, along.target_step, along.position_step
    return Dimension(axis, *steps, along.second, along.digit, along.ends)


@register_jitable
def _moving(along: Dimension) -> Dimension:
    return _undilated(along, 1)


@register_jitable
def _strided(along: Dimension) -> Dimension:
    return _undilated(along, along.axis.stride)


@register_jitable
def _general(along: Dimension) -> Dimension:
    return along


def _choose(axis: Axis) -> Specialize:
    if axis == unpooled_axis(1):
        return _unused
    if axis.kind != STRIDED or axis.dilation > 1:
        return _general
    return _moving if axis.stride == 1 else _strided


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
