"""The backward pass of an average, which is a pooling too, the other way round.

An element's gradient is the sum over the windows that *cover* it, of each one's gradient divided by
its count. Those windows are neighbours, so the forward kernels can add them up::

    element     0   1   2   3   4        3 taps at stride 2
    window 0    '-------'
    window 1            '-------'
    covers      0   0  0,1  1   1

So nothing is scattered, and nothing is zeroed first.
"""

import functools
import math
from dataclasses import replace

import numpy as np
from numba import config, njit

from ...._engine.arrays.dtypes import adding_type
from ...._engine.arrays.views import View, packed
from ...._engine.axes import STRIDED, Axis, listed_axis, strided_axis
from ...._engine.operator import Family
from ...._engine.problem import KernelProblem
from ...._engine.reduction import averages
from ...._engine.run import Kernel
from ...rows import Planner
from ..intrinsics import loader, masked_simd_range, storer
from .ranges import in_ranges, operands

CACHED_SHARES = 2**18  # divided gradients that stay in one thread's cache


def applies(problem: KernelProblem) -> bool:
    """With both a stride and a dilation, the windows that cover an element are not neighbours."""
    return all(min(axis.stride, axis.dilation) == 1 for axis in problem.windows.axes)


def _covers(axis: Axis) -> Axis:
    """Describe the windows that cover each element, as windows along the pooled axis."""
    if axis.kind == STRIDED and axis.stride == 1:  # they are evenly spaced again
        before = axis.span - 1 - axis.before
        after = axis.size + axis.before - axis.windows
        return strided_axis(axis.windows, axis.size, axis.kernel, 1, before, after, axis.dilation)
    starts, stops = axis.list_bounds().T
    ended, begun = (
        np.searchsorted(ends, np.arange(axis.size), "right") for ends in (stops, starts)
    )
    return listed_axis(axis.windows, np.stack([ended, begun], axis=1))


def _counts(problem: KernelProblem) -> list[np.ndarray]:
    """Count each window's taps along each axis. A window is divided by the product of the three."""
    windows = problem.windows.with_padding() if problem.reduction.count_padding else problem.windows
    return [-(-np.diff(axis.list_bounds())[:, 0] // axis.dilation) for axis in windows.axes]


@functools.cache
def _dividing_kernel(source: np.dtype) -> Kernel:
    load = loader(source)

    @njit(_nrt=False)
    def divide_by_counts(
        start: int,
        stop: int,
        grad_output: np.ndarray,
        shares: np.ndarray,
        row_counts: np.ndarray,
        column_counts: np.ndarray,
    ) -> None:
        """Work out, once for each window, what it hands to each of its elements."""
        for row in range(start, stop):
            row_count = row_counts[row % len(row_counts)]
            for i in masked_simd_range(len(column_counts)):
                shares[row, i] = load(grad_output[row, i]) / (row_count * column_counts[i])

    return divide_by_counts


def plan(part: Planner, problem: KernelProblem) -> Kernel | None:
    deep, high, wide = counts = _counts(problem)
    divisor, real = problem.reduction.divisor, adding_type([problem.source])
    if not divisor and all(each.min() == each.max() for each in counts):
        divisor = math.prod(float(each[0]) for each in counts)
    if divisor:
        return part(_adding_covers(problem, problem.source, divisor))

    # Take only so many images at a time that their shares are still in cache when they are added.
    row_counts, column_counts = np.outer(deep, high).ravel(), np.repeat(wide, problem.inner)
    windows = len(row_counts) * len(column_counts)
    chunks = math.ceil(problem.outer * windows / (CACHED_SHARES * config.NUMBA_NUM_THREADS))
    chunk = replace(problem, outer=math.ceil(problem.outer / chunks))
    if (add_up := part(_adding_covers(chunk, real, 1.0))) is None:
        return None
    shape = chunk.outer * len(row_counts), len(column_counts)
    arrays = operands((problem.source, shape), (real, shape))
    tables = row_counts.astype(real), column_counts.astype(real)
    divide = in_ranges(chunk, _dividing_kernel(problem.source), shape[0], *arrays, *tables)
    room, elements = packed(shape, real), math.prod(problem.windows.shape) * problem.inner
    source_bytes = windows * problem.source.itemsize
    target_bytes = elements * problem.target.itemsize
    last = problem.outer - chunk.outer  # the last chunk may repeat a few images of the one before

    def run(grad_output: View, grad_input: View) -> None:
        shares = grad_output.place.scratch(room)
        for image in *range(0, last, chunk.outer), last:
            divide(grad_output.seen_as(grad_output.spec, image * source_bytes), shares)
            add_up(shares, grad_input.seen_as(grad_input.spec, image * target_bytes))

    return run


def _adding_covers(problem: KernelProblem, source: np.dtype, divisor: float) -> KernelProblem:
    depth, height, width = map(_covers, problem.windows.axes)
    covers = replace(problem.windows, axes=(depth, height, width))
    return replace(
        problem,
        family=Family.FORWARD,
        arrays={"input": source, "output": problem.target},
        windows=covers,
        asked=covers,
        reduction=averages(covers, divisor=divisor),
    )


def has_one_window(problem: KernelProblem) -> bool:
    is_whole = all(axis.is_whole for axis in problem.windows.axes)
    return is_whole and not problem.interleaved and math.prod(problem.windows.shape) > 1


@functools.cache
def _filling_kernel(dtype: np.dtype) -> Kernel:
    load, store, real = loader(dtype), storer(dtype), adding_type([dtype]).type

    @njit(_nrt=False)
    def fill_planes(
        start: int, stop: int, grad_output: np.ndarray, grad_input: np.ndarray, divisor: float
    ) -> None:
        """Give every element of a plane that is one window the same share of its gradient."""
        for plane in range(start, stop):
            share = store(load(grad_output[plane]) / real(divisor))
            for i in masked_simd_range(grad_input.shape[1]):
                grad_input[plane, i] = share

    return fill_planes


def plan_one_window(problem: KernelProblem) -> Kernel:
    planes, points = problem.planes, math.prod(problem.windows.shape)
    arrays = operands((problem.source, (planes,)), (problem.target, (planes, points)))
    divisor = problem.reduction.divisor or math.prod(float(n[0]) for n in _counts(problem))
    return in_ranges(problem, _filling_kernel(problem.source), planes, *arrays, divisor)
