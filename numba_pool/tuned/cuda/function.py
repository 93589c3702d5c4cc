"""A user's own function of a window on a GPU.

The twin spends most of its time dividing: to find a window, and to slice it with a step. Here the
input is seen as an array whose element i is the whole window that starts at place i in memory.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._backend.cache import keep_off_disk
from ..._backend.cuda import cuda
from ..._backend.device import Prepared
from ..._backend.dtypes import FLOAT32, HALVES
from ..._backend.transfer import upload
from ..._backend.views import NOTHING, Spec, View
from ..._core.operator import Problem
from ..._reduce.functions import compiled
from ..._reduce.rounding import converter
from ...intervals import Triple
from ...launch import blocks_for
from ..axes import Axes, Axis, bounds_table, window
from ..folds import is_even, most_taps, seven_axes
from ..rows import Kernel
from .digits import Digit, list_digits, split
from .grid import BLOCK


@register_jitable
def _taps(index: int, axis: Axis, pitch: int, table: np.ndarray) -> tuple[int, int]:
    """Give where a window starts in memory, and its taps."""
    start, stop = window(index, axis, table)
    return start * pitch, len(
        range(start, stop, axis.dilation)
    ) if axis.dilation > 1 else stop - start


@functools.cache
def _kernel(reducer: Any, rank: int, offset: Any, convert: Any) -> Any:
    spare, (twos, threes, fours) = (0,) * (3 - rank), [(side,) * rank for side in (2, 3, 4)]

    @cuda.jit
    def function_of_offsets(
        windows: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        digits: tuple[Digit, ...],
        axes: Axes,
        pitches: Triple,
        scan: Triple,
        even: int,
    ) -> None:
        """`scan` lists the pooled axes in the window's order. `even` windows are all whole."""
        point = cuda.grid(1)
        if point >= output.size:
            return
        rest, start = offset(point), offset(0)
        if even:
            for axis in range(7):
                if digits[axis].leap:
                    index, rest = split(rest, digits[axis], offset)
                    start = offset(start + index * digits[axis].leap)
            values = windows[start]
        else:
            taps = 0, 0, 0
            for axis in range(7):
                index, rest = split(rest, digits[axis], offset)
                at, pooled = np.int64(index) * digits[axis].leap, axis // 2
                if axis % 2:
                    at, count = _taps(np.int64(index), axes[pooled], pitches[pooled], table)
                    taps = taps[1], taps[2], count
                start = offset(start + at)
            values = windows[start, : taps[scan[0]], : taps[scan[1]], : taps[scan[2]]]
        # The same call four times over: where the shape is known, the function's loops unroll.
        seen = values[spare]
        if seen.shape == twos:
            outcome = reducer(seen[:2])
        elif seen.shape == threes:
            outcome = reducer(seen[:3])
        elif seen.shape == fours:
            outcome = reducer(seen[:4])
        else:
            outcome = reducer(seen)
        output[point] = convert(outcome, output.dtype.type(0))

    keep_off_disk(function_of_offsets)
    return function_of_offsets


def plan(problem: Problem) -> Kernel:
    reduction, rank, axes = problem.options[0], problem.windows.rank, seven_axes(problem)
    digits, pitches, offset = list_digits(axes)
    reducer = compiled(reduction.reducer.function, reduction.source, rank, True)
    kernel = _kernel(reducer, rank, offset, converter(reduction.target))

    dtype = FLOAT32 if reduction.source in HALVES else reduction.source
    places = [2 * axis + 1 for axis in problem.scan]
    shape = pitches[0] * axes[0].size, *(most_taps(axes[place]) for place in places)
    steps = 1, *(pitches[place] * axes[place].dilation for place in places)
    windows = Spec(shape, tuple(step * dtype.itemsize for step in steps), dtype)

    points, even = math.prod(axis.windows for axis in axes), int(all(map(is_even, axes)))
    scalars = tuple(digits), tuple(axes[1::2]), tuple(pitches[1::2]), problem.scan, even
    grid, block = (blocks_for(points, BLOCK), 1, 1), (min(points, BLOCK), 1, 1)
    launch, table = Prepared(kernel, grid, block, scalars, False), bounds_table(problem.windows)

    def run(input: View, mask: View, output: View, vacant: View) -> None:
        listed = upload(input.place, table) if table.size else NOTHING.flat()
        launch(input.seen_as(windows), listed, output)

    return run
