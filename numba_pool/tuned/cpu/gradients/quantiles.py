"""The backward pass of a median, or of any other rank, by scattering.

A window passes its gradient to one or two elements, so a gather would visit most windows for
nothing. A thread that owns a whole image can add straight into it, always in the same order.

The search for those elements is that of the reference kernels. It reads a window through a list of
the offsets of its taps, and all whole windows that lie inside the image share one list.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba import njit, uint64
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import INT64, adding_type, like
from ...._engine.axes import (
    CONSTANT,
    NO_ELEMENT,
    OMIT,
    PADDING,
    STRIDED,
    Axes,
    source_index,
    window,
)
from ...._engine.problem import KernelProblem
from ...._engine.rank_search import NO_TAP, Scan, Step, searches, source_finder
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ....reducers import Number
from ..folds.tiles import pitches_of, round_up
from ..intrinsics import loader, simd_range, storer
from ..threads import CACHE_LINE, SCRATCH, Operand
from .ranges import in_ranges, operands

Bounds = tuple[tuple[int, int], ...]  # a window's start and stop along each axis
NO_SHAPE = -1, -1, -1


class Layout(NamedTuple):
    """In memory, an axis that is not pooled follows each of depth, height and width.

    `gaps` are the sizes of those three, and `pitches` are the strides of all six, in elements.
    """

    axes: Axes
    table: np.ndarray
    picked: np.ndarray
    gaps: Triple
    pitches: tuple[int, ...]


class Image(NamedTuple):
    """One image of each array, and the scratch in which its gradient is added up."""

    input: np.ndarray
    result: np.ndarray
    grad_output: np.ndarray
    sums: np.ndarray


class Taps(NamedTuple):
    """A tap's element is at ``first + offset``, unless the offset is `NO_TAP`, for `cval`."""

    values: np.ndarray
    first: int
    offsets: np.ndarray


@register_jitable(_nrt=False)
def _list_taps(
    bounds: Bounds, axes: Axes, pitches: tuple[int, ...], picked: np.ndarray, offsets: np.ndarray
) -> int:
    """List the offsets of a window's taps from the image's first element, and count them."""
    depth, height, width = axes
    count, tap = 0, 0
    for slab in range(bounds[0][0], bounds[0][1], depth.dilation):
        z = source_index(slab, depth.size, depth.border)
        for row in range(bounds[1][0], bounds[1][1], height.dilation):
            y = source_index(row, height.size, height.border)
            for column in range(bounds[2][0], bounds[2][1], width.dilation):
                x = source_index(column, width.size, width.border)
                if min(z, y, x) != NO_ELEMENT and (len(picked) == 0 or picked[tap]):
                    offset = z * pitches[0] + y * pitches[1] + x * pitches[2]
                    offsets[uint64(count)] = offset if min(z, y, x) >= 0 else NO_TAP
                    count += 1
                tap += 1
    return count


@functools.cache
def _kernel(skips: bool, has_cval: bool, source: np.dtype, gradient: np.dtype) -> Kernel:
    load, load_gradient, store = loader(source), loader(gradient), storer(source)

    def scanner(step: Step) -> Scan:
        @register_jitable
        def scan(state: tuple, target: Number, taps: Taps, numbers: Numbers) -> tuple:
            """A tap is known by its offset. That of `cval` is `NO_TAP`, so it gets no gradient."""
            for number in range(len(taps.offsets) - 1, -1, -1):
                offset = taps.offsets[uint64(number)]
                is_cval = has_cval and offset == NO_TAP
                value = load(taps.values[uint64(taps.first + (0 if is_cval else offset))])
                value = like(numbers.cval, value) if is_cval else value
                state = step(state, target, offset, value, value == value if skips else True)
            return state

        return scan

    find_sources = source_finder(*searches(scanner))

    @register_jitable(forceinline=True)
    def pass_back(image: Image, at: int, taps: Taps, numbers: Numbers) -> None:
        """Add the gradient of the window whose result is `at` to the sums of its sources."""
        low, high, fraction = find_sources(taps, load(image.result[uint64(at)]), numbers)
        gradient = load_gradient(image.grad_output[uint64(at)])
        if low != NO_TAP:
            image.sums[uint64(taps.first + low)] += gradient * (1 - fraction)
        if high != NO_TAP:
            image.sums[uint64(taps.first + high)] += gradient * fraction

    @register_jitable(forceinline=True)
    def scatter_image(image: Image, offsets: np.ndarray, layout: Layout, numbers: Numbers) -> None:
        (depth, height, width), table, picked, gaps, pitches = layout
        span, channels = (width.kernel - 1) * width.dilation + 1, gaps[2]
        listed_shape, listed_corner, count, at = NO_SHAPE, 0, 0, 0
        for z, slow, y, fast in np.ndindex(depth.windows, gaps[0], height.windows, gaps[1]):
            (front, back), (top, bottom) = window(z, depth, table), window(y, height, table)
            rows_fit = min(front, top) >= 0 and back <= depth.size and bottom <= height.size
            x = 0
            while x < width.windows:
                left, right = window(x, width, table)
                corner = front * pitches[0] + top * pitches[2] + left * pitches[4]
                shape = back - front, bottom - top, right - left
                is_inside = rows_fit and left >= 0 and right <= width.size
                if not (is_inside and shape == listed_shape):
                    bounds = (front, back), (top, bottom), (left, right)
                    count = _list_taps(bounds, layout.axes, pitches[::2], picked, offsets)
                    listed_shape, listed_corner = shape if is_inside else NO_SHAPE, corner

                alike = 1  # windows, from this one on, that the list serves
                if is_inside and width.kind == STRIDED and shape[2] == span:
                    alike = min((width.size - right) // width.stride + 1, width.windows - x)
                first = corner - listed_corner + slow * pitches[1] + fast * pitches[3]
                for _ in range(alike):
                    for channel in range(channels):
                        taps = Taps(image.input, first + channel, offsets[:count])
                        pass_back(image, at + channel, taps, numbers)
                    first, at = first + width.stride * pitches[4], at + channels
                x += alike

    @njit(_nrt=False)
    def scatter_to_sources(
        start: int,
        stop: int,
        input: np.ndarray,
        grad_output: np.ndarray,
        result: np.ndarray,
        grad_input: np.ndarray,
        sums: np.ndarray,
        offsets: np.ndarray,
        layout: Layout,
        numbers: Numbers,
    ) -> None:
        for number in range(start, stop):
            sums[:] = 0
            image = Image(input[number], result[number], grad_output[number], sums)
            scatter_image(image, offsets, layout, numbers)
            for i in simd_range(len(sums)):
                grad_input[number, i] = store(sums[i])

    return scatter_to_sources


def plan(problem: KernelProblem) -> Kernel:
    ((_, *six), table), source = problem.seven_axes(), problem.source
    whole = problem.outer, math.prod(axis.size for axis in six)
    pooled = problem.outer, math.prod(axis.windows for axis in six)
    gradient, real = problem.arrays["grad_output"], adding_type([source])
    arrays = operands((source, whole), (gradient, pooled), (source, pooled), (source, whole))
    sums = Operand(SCRATCH, real, whole[1:])
    sums_bytes, taps = round_up(whole[1] * real.itemsize, CACHE_LINE), problem.windows.most_taps
    offsets = Operand(SCRATCH, INT64, (taps,), sums_bytes)
    axes, picked = six[::2], np.empty(0, bool)
    if problem.footprint is not None:  # windows must then stay whole, to line up with it
        axes = [axis._replace(border=OMIT) if axis.border == PADDING else axis for axis in axes]
        picked = problem.footprint.flatten()
    gaps, pitches = (*problem.gaps, problem.inner), pitches_of([axis.size for axis in six])
    layout = Layout((axes[0], axes[1], axes[2]), table, picked, gaps, pitches)
    has_cval = any(axis.border == CONSTANT for axis in axes)
    kernel = _kernel(problem.skips, has_cval, source, gradient)
    arguments = *arrays, sums, offsets, layout, problem.numbers
    return in_ranges(problem, kernel, problem.outer, *arguments, scratch=sums_bytes + 8 * taps)
