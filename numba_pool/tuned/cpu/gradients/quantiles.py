"""The backward pass of a median, or of any other rank, by scattering.

A window passes its gradient to one or two elements, so a gather would visit most windows for
nothing. A thread that owns a whole image can add straight into it, always in the same order.
"""

import functools
import math

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type
from ...._engine.axes import Axis
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ...rank_sources import Box, Window, box_source_finder, offset_of
from ..intrinsics import loader, simd_range, storer
from ..threads import SCRATCH, Operand
from .ranges import in_ranges, operands


@functools.cache
def _kernel(box: Box, interleaved: bool, source: np.dtype, gradient: np.dtype) -> Kernel:
    load, load_gradient, store = loader(source), loader(gradient), storer(source)
    find_sources, columns = box_source_finder(box, load), box.columns

    @register_jitable(forceinline=True)
    def add_share(sums: np.ndarray, window: Window, tap: int, share: float) -> None:
        offset = offset_of(window, tap // columns, tap % columns) if tap >= 0 else -1
        if offset >= 0:
            sums[np.uint64(offset)] += share

    @njit(_nrt=False)
    def scatter_to_sources(
        start: int,
        stop: int,
        input: np.ndarray,
        grad_output: np.ndarray,
        result: np.ndarray,
        grad_input: np.ndarray,
        sums: np.ndarray,
        height: Axis,
        width: Axis,
        inner: int,
        numbers: Numbers,
    ) -> None:
        channels = inner if interleaved else 1
        for image in range(start, stop):
            values, at = input[image], 0
            sums[:] = 0
            for row in range(height.windows):
                for column in range(width.windows):
                    top, left = (
                        row * height.stride - height.before,
                        column * width.stride - width.before,
                    )
                    for channel in range(channels):
                        window = Window(values, channel, channels, top, left, height, width)
                        low, high, fraction = find_sources(window, load(result[image, at]), numbers)
                        share = load_gradient(grad_output[image, at])
                        add_share(sums, window, low, share * (1 - fraction))
                        add_share(sums, window, high, share * fraction)
                        at += 1
            for i in simd_range(len(sums)):
                grad_input[image, i] = store(sums[i])

    return scatter_to_sources


def plan(problem: KernelProblem) -> Kernel:
    (_, height, width), source = problem.windows.axes, problem.source
    whole = problem.outer, math.prod(problem.windows.shape) * problem.inner
    pooled = problem.outer, math.prod(problem.windows.out_shape) * problem.inner
    gradient, real = problem.arrays["grad_output"], adding_type([source])
    arrays = operands((source, whole), (gradient, pooled), (source, pooled), (source, whole))
    sums = Operand(SCRATCH, real, whole[1:])
    kernel = _kernel(Box.of(problem), problem.interleaved, source, gradient)
    arguments = *arrays, sums, height, width, problem.inner, problem.numbers
    return in_ranges(problem, kernel, problem.outer, *arguments, scratch=whole[1] * real.itemsize)
