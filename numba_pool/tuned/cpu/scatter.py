"""Following indices on the CPU: the backward pass of a maximum, unpooling, and its backward pass.

These do next to no arithmetic, so the gains are small ones. A sheet is zeroed just before it is
filled, while it is in cache. Indices are flat, and need no unravelling. And each kernel counts the
indices outside the plane as it goes, which saves checking them in a pass of their own.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import njit

from ..._backend.dtypes import HALVES
from ..._core.operator import Family, Problem
from ..rows import Kernel
from .simd import load_edge, prefetch, read, store, zeros
from .threads import runner
from .tiles import AHEAD, LEAST_TASK, TASKS

SCRATCH = 2**20  # elements, for sums that cannot be kept in a 16-bit result
MOST_PARTS = 64


@functools.cache
def _scatter_kernel(add: bool, interleaved: bool, halves: bool) -> Any:
    @njit
    def scatter_in_cache(
        task: int,
        source: np.ndarray,
        indices: np.ndarray,
        target: np.ndarray,
        points: int,
        pooled: int,
        inner: int,
        sheets_each: int,
        parts: int,
    ) -> int:
        """If sheets are too few to go round, each task takes a part, and reads all the indices.

        Every element thus has one owner, who meets its sources in order.
        """
        size, first_sheet = points * inner, task // parts * sheets_each
        start, stop = task % parts * size // parts, (task % parts + 1) * size // parts
        sums, strays = np.empty(stop - start if halves else 0, np.float32), 0
        for sheet in range(first_sheet, min(first_sheet + sheets_each, len(target) // size)):
            part = sums if halves else target[sheet * size + start : sheet * size + stop]
            for place in range(len(part)):
                part[np.uint64(place)] = 0
            channel = 0
            for element in range(sheet * pooled * inner, (sheet + 1) * pooled * inner):
                index, value = indices[np.uint64(element)], read(source, element)
                at = np.uint64((index * inner + channel if interleaved else index) - start)
                # The next sheet's zeros and this one's sources then arrive while we work.
                prefetch(target, (sheet + 1) * size + start + np.int64(at))
                prefetch(indices, element + AHEAD // 2)
                valid = np.uint64(index) < np.uint64(points)
                if at < np.uint64(len(part)) and (valid or not interleaved):
                    part[at] = part[at] + value if add else value
                elif not valid:
                    strays += 1
                channel = channel + 1 if channel + 1 < inner else 0
            if halves:
                like = zeros(sums)
                for place in range(0, len(sums), len(like)):
                    rounded = sheet * size + start + place
                    store(target, rounded, sheet * size + stop, load_edge(sums, place, like, True))
        return strays

    return scatter_in_cache


def _sizes(problem: Problem) -> tuple[int, int, int]:
    return math.prod(problem.windows.shape), math.prod(problem.windows.out_shape), problem.inner


def plan_scatter(problem: Problem) -> Kernel:
    sheets, sizes, halves = problem.sheets, _sizes(problem), problem.dtypes[-1] in HALVES
    size = sizes[0] * problem.inner
    each = max(sheets // TASKS, LEAST_TASK // size, 1)
    parts = min(-(-numba.config.NUMBA_NUM_THREADS // sheets), -(-size // LEAST_TASK))
    if halves:
        parts = max(parts, min(-(-size // SCRATCH), MOST_PARTS))
    kernel = _scatter_kernel(problem.family is Family.MAX_BACKWARD, problem.interleaved, halves)
    return runner(problem, kernel, -(-sheets // each) * parts, *sizes, each, parts)


@functools.cache
def _take_kernel(interleaved: bool) -> Any:
    @njit
    def take_flat(
        task: int,
        source: np.ndarray,
        indices: np.ndarray,
        target: np.ndarray,
        points: int,
        pooled: int,
        channels: int,
        each: int,
    ) -> int:
        first, stop = task * each, min((task + 1) * each, len(target))
        inner = channels if interleaved else 1
        strays, channel = 0, first % inner
        for sheet in range(first // (pooled * inner), (stop - 1) // (pooled * inner) + 1):
            base, start = sheet * points * inner, sheet * pooled * inner
            for element in range(max(start, first), min(start + pooled * inner, stop)):
                index = indices[np.uint64(element)]
                if np.uint64(index) < np.uint64(points):
                    target[np.uint64(element)] = source[np.uint64(base + index * inner + channel)]
                else:
                    target[np.uint64(element)] = 0
                    strays += 1
                channel = channel + 1 if channel + 1 < inner else 0
        return strays

    return take_flat


def plan_take(problem: Problem) -> Kernel:
    sizes = _sizes(problem)
    tasks = -(-problem.sheets * sizes[1] * problem.inner // LEAST_TASK)
    return runner(problem, _take_kernel(problem.interleaved), tasks, *sizes, LEAST_TASK)
