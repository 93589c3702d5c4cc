"""Following indices on the CPU: the backward pass of a maximum, unpooling, and its backward pass.

These do next to no arithmetic, so the gains are small ones. A result is zeroed a stretch at a
time, when an index first reaches it, and so is filled while in cache. Indices are flat, and need no
unravelling. And each kernel counts the indices outside the plane as it goes, which saves checking
them in a pass of their own.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.arrays.dtypes import HALVES
from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ..rows import Kernel
from .simd import inlined, vector_of
from .simd_memory import load_edge, prefetch, read, store
from .threads import runner
from .tiles import AHEAD, THREADS, task_size

SCRATCH = 2**20  # elements, for sums that cannot be kept in a 16-bit result
MOST_PARTS = 64
STRETCH = 2**12  # elements that are zeroed at once


@inlined
def _clear(part: np.ndarray, start: int, stop: int) -> int:
    stop = min(stop, len(part))
    for place in range(start, stop):
        part[np.uint64(place)] = 0
    return stop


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
        channels: int,
        sheets_each: int,
        parts: int,
    ) -> int:
        """If sheets are too few to go round, each task takes a part, and reads all the indices.

        Every element thus has one owner, who meets its sources in order.
        """
        inner, run = (channels, channels) if interleaved else (1, pooled)
        size, first_sheet = points * inner, task // parts * sheets_each
        start, stop = task % parts * size // parts, (task % parts + 1) * size // parts
        sums, strays = np.empty(stop - start if halves else 0, np.float32), 0
        for sheet in range(first_sheet, min(first_sheet + sheets_each, len(target) // size)):
            part = sums if halves else target[sheet * size + start : sheet * size + stop]
            cleared = _clear(part, 0, STRETCH)
            for first in range(sheet * pooled * inner, (sheet + 1) * pooled * inner, run):
                for place in range(run):
                    index, value = indices[np.uint64(first + place)], read(source, first + place)
                    if np.uint64(index) >= np.uint64(points):
                        strays += 1
                        continue
                    at = (index * inner + place if interleaved else index) - start
                    if np.uint64(at) >= np.uint64(cleared):
                        if not 0 <= at < len(part):
                            continue
                        cleared = _clear(part, cleared, at + STRETCH)
                    prefetch(part, at + 2 * STRETCH)
                    prefetch(indices, first + place + AHEAD // 2)
                    part[np.uint64(at)] = part[np.uint64(at)] + value if add else value
            _clear(part, cleared, len(part))
            if halves:
                like = vector_of(np.float32(0), 8)
                for place in range(0, len(sums), len(like)):
                    rounded = sheet * size + start + place
                    store(target, rounded, sheet * size + stop, load_edge(sums, place, like, True))
        return strays

    return scatter_in_cache


def _sizes(problem: KernelProblem) -> tuple[int, int, int]:
    return math.prod(problem.windows.shape), math.prod(problem.windows.out_shape), problem.inner


def plan_scatter(problem: KernelProblem) -> Kernel:
    sheets, sizes, halves = problem.sheets, _sizes(problem), problem.target in HALVES
    size = sizes[0] * problem.inner
    share = task_size(sheets * size)
    each, parts = -(-share // size), min(-(-THREADS // sheets), -(-size // share))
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


def plan_take(problem: KernelProblem) -> Kernel:
    sizes = _sizes(problem)
    results = problem.sheets * sizes[1] * problem.inner
    each = task_size(results)
    return runner(problem, _take_kernel(problem.interleaved), -(-results // each), *sizes, each)
