"""Following indices: the backward pass of a maximum, unpooling, and its backward pass.

These kernels do almost no arithmetic, so all that counts is how often memory is touched. Each
returns how many times it met an index outside the plane, which saves a separate pass to check them.

An *image* is one plane if the array is contiguous, and all the planes of one sample if it is
channels-last. Kernels see each image as a flat row, in which a point's channels are neighbours.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT32, HALVES, INT64
from ...._engine.axes import unpooled_axis
from ...._engine.operator import Family
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ..folds.tiles import advance
from ..intrinsics import loader, masked_simd_range, simd_range, storer
from ..threads import SCRATCH, Operand
from .ranges import in_ranges, operands, parts_per_image

RUN = 1024  # indices that are followed between one stretch of zeroing and the next


@functools.cache
def _scatter_kernel(adds: bool, interleaved: bool, source: np.dtype, target: np.dtype) -> Kernel:
    load, store, rounds = loader(source), storer(target), target in HALVES

    @njit(_nrt=False)
    def scatter_in_cache(
        start: int,
        stop: int,
        values: np.ndarray,
        indices: np.ndarray,
        output: np.ndarray,
        wide_sums: np.ndarray,
        points: int,
        inner: int,
        parts: int,
    ) -> int:
        """Zero the output just ahead of the indices, so that it is filled while it is in cache.

        A task owns part of an image's points, and ignores indices outside it. So each element
        meets its values in the same order, however many threads there are. Sums of 16-bit floats
        are kept in `wide_sums`, and rounded at the end.
        """
        channels = inner if interleaved else 1
        run, strays = max(RUN // channels, 1) * channels, 0
        for task in range(start, stop):
            image, part = divmod(task, parts)
            first, last = part * points // parts, (part + 1) * points // parts
            owned = output[image, first * channels : last * channels]
            sums, zeroed = wide_sums if rounds else owned, 0
            for begin in range(0, indices.shape[1], run):
                these = indices[image, begin : begin + run]
                their_values = values[image, begin : begin + run]
                furthest = np.uint64(0)  # as an unsigned number, a negative index is huge
                for i in masked_simd_range(len(these)):
                    furthest = max(furthest, np.uint64(these[i]))
                strays += 1 if furthest >= np.uint64(points) else 0
                reach = np.int64(min(furthest, np.uint64(last - 1))) + 1
                zeroed += _zero(sums[zeroed : max((reach - first) * channels, zeroed)])

                for window in range(0, len(these), channels):
                    for channel in range(channels):
                        at = np.uint64(window + channel)
                        point = np.uint64(these[at] - first)
                        if point < np.uint64(last - first):
                            to = point * np.uint64(channels) + np.uint64(channel)
                            value = load(their_values[at])
                            sums[to] = sums[to] + value if adds else value
            _zero(sums[zeroed : len(owned)])
            if rounds:
                for i in simd_range(len(owned)):
                    owned[i] = store(sums[i])
        return strays

    return scatter_in_cache


@register_jitable
def _zero(stretch: np.ndarray) -> int:
    stretch[:] = 0
    return len(stretch)


def plan_scatter(problem: KernelProblem) -> Kernel:
    points, windows = math.prod(problem.windows.shape), math.prod(problem.windows.out_shape)
    pooled, whole = (
        (problem.outer, windows * problem.inner),
        (problem.outer, points * problem.inner),
    )
    arrays = operands((problem.source, pooled), (INT64, pooled), (problem.target, whole))
    # Keep parts much longer than windows overlap. Otherwise the kernel's test of whether a part
    # owns an index is often mispredicted, and one thread would be faster.
    slowest = next((axis for axis in problem.windows.axes if axis.size > 1), unpooled_axis(1))
    overlap = max(slowest.span - math.ceil(advance(slowest)), 0)
    parts = min(parts_per_image(problem), math.ceil(slowest.size / (1 + 2 * overlap)))
    sums = -(-points // parts) * problem.inner if problem.target in HALVES else 0
    adds = problem.family is Family.MAX_BACKWARD
    kernel = _scatter_kernel(adds, problem.interleaved, problem.source, problem.target)
    arguments = *arrays, Operand(SCRATCH, FLOAT32, (sums,)), points, problem.inner, parts
    return in_ranges(problem, kernel, problem.outer * parts, *arguments, scratch=4 * sums)


@functools.cache
def _take_kernel(interleaved: bool) -> Callable[..., int]:
    @njit(_nrt=False)
    def take_flat(
        start: int,
        stop: int,
        values: np.ndarray,
        indices: np.ndarray,
        output: np.ndarray,
        points: int,
        windows: int,
        inner: int,
    ) -> int:
        """Read the value at each index. A task takes a range of the windows of all the images."""
        channels, strays = inner if interleaved else 1, 0
        for image in range(start // windows, (stop - 1) // windows + 1):
            source = values[image]
            for window in range(max(start, image * windows), min(stop, (image + 1) * windows)):
                for channel in range(channels):
                    at = np.uint64(window * channels + channel)
                    point = np.uint64(indices[at])
                    if point < np.uint64(points):
                        output[at] = source[point * np.uint64(channels) + np.uint64(channel)]
                    else:
                        output[at] = 0
                        strays += 1
        return strays

    return take_flat


def plan_take(problem: KernelProblem) -> Kernel:
    points, windows = math.prod(problem.windows.shape), math.prod(problem.windows.out_shape)
    whole, pooled = (problem.outer, points * problem.inner), (problem.planes * windows,)
    arrays = operands((problem.source, whole), (INT64, pooled), (problem.target, pooled))
    kernel, count = _take_kernel(problem.interleaved), problem.outer * windows
    return in_ranges(problem, kernel, count, *arrays, points, windows, problem.inner)
