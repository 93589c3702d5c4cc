"""A user's own function of a window on a GPU, unless it has a footprint or a `min_count`.

The twin spends most of its time dividing, and copying each window. Here the input is seen as an
array whose element i is the whole window that starts at place i in memory. If the function is owed
a wider type, or NaN for what is missing, the input is converted first: once, not once a window.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import decoder
from ..._engine.arrays.rounding import stored
from ..._engine.arrays.transfer import upload
from ..._engine.arrays.views import NOTHING, Spec, View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.finishing import is_left_out, writer
from ..._engine.problem import KernelProblem
from ..._engine.raising import run_checked
from ..._engine.reduction import FUNCTIONS, Numbers, compiled_function, window_type
from ...intervals import Triple
from ...launch import blocks_for
from ..rows import Kernel
from .axes import Axes, Axis, bounds_table, is_even, most_taps, seven_axes, window
from .digits import Digit, list_digits, split
from .grid import BLOCK

EACH = 8  # elements that a thread converts


@functools.cache
def _widening_kernel(decode: Any, marks: bool) -> Any:
    @cuda.jit
    def widen(input: np.ndarray, wide: np.ndarray, size: int, numbers: Numbers) -> None:
        for each in range(EACH):
            at = (cuda.blockIdx.x * EACH + each) * cuda.blockDim.x + cuda.threadIdx.x
            if at < size:
                wide[at] = value = decode(input[at])
                if marks and is_left_out(value, numbers):
                    wide[at] = math.nan

    return widen


@register_jitable
def _taps(index: int, axis: Axis, pitch: int, table: np.ndarray) -> tuple[int, int]:
    """Give where a window starts in memory, and its taps."""
    start, stop = window(index, axis, table)
    count = len(range(start, stop, axis.dilation)) if axis.dilation > 1 else stop - start
    return start * pitch, count


@functools.lru_cache(FUNCTIONS)
def _kernel(reducer: Any, rank: int, offset: Any, written: Any, marks: bool) -> Any:
    spare, (twos, threes, fours) = (0,) * (3 - rank), [(side,) * rank for side in (2, 3, 4)]

    @cuda.jit
    def function_of_offsets(
        windows: np.ndarray,
        words: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        finished: np.ndarray,
        digits: tuple[Digit, ...],
        axes: Axes,
        pitches: Triple,
        scan: Triple,
        even: int,
        numbers: Numbers,
    ) -> None:
        """`scan` lists the pooled axes in the window's order. `even` windows are all whole."""
        point = cuda.grid(1)
        if point >= output.size:
            cuda.atomic.add(finished, 0, 1)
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
            outcome = reducer(seen[:2], words)
        elif seen.shape == threes:
            outcome = reducer(seen[:3], words)
        elif seen.shape == fours:
            outcome = reducer(seen[:4], words)
        else:
            outcome = reducer(seen, words)
        fill = output.dtype.type(numbers.fill)
        output[point] = fill if marks and outcome != outcome else written(outcome, fill, numbers)
        cuda.atomic.add(finished, 0, 1)

    return function_of_offsets


def applies(problem: KernelProblem) -> bool:
    return problem.reduction.numbers.least == 0


def plan(problem: KernelProblem) -> Kernel:
    reduction, numbers, axes = problem.reduction, problem.numbers, seven_axes(problem)
    digits, pitches, offset = list_digits(axes)
    reducer = compiled_function(reduction, problem.windows, problem.source, False, True)
    written = writer(problem.target, numbers.avoided == numbers.avoided)
    kernel = _kernel(reducer, problem.windows.rank, offset, written, reduction.has_nodata)

    dtype, size = window_type(problem.source, reduction.has_nodata), pitches[0] * axes[0].size
    threads = min(blocks_for(size, EACH), BLOCK)
    grid, block = (blocks_for(size, threads * EACH), 1, 1), (threads, 1, 1)
    widening = _widening_kernel(decoder(problem.source), reduction.has_nodata)
    widen = Prepared(widening, grid, block, (size, numbers), True)

    places = [2 * axis + 1 for axis in problem.scan]
    shape = size, *(most_taps(axes[place]) for place in places)
    steps = 1, *(pitches[place] * axes[place].dilation for place in places)
    windows = Spec(shape, tuple(step * dtype.itemsize for step in steps), dtype)

    points, even = math.prod(axis.windows for axis in axes), int(all(map(is_even, axes)))
    scalars = tuple(digits), tuple(axes[1::2]), tuple(pitches[1::2]), problem.scan, even, numbers
    grid, block = (blocks_for(points, BLOCK), 1, 1), (min(points, BLOCK), 1, 1)
    launch, table = Prepared(kernel, grid, block, scalars, False), bounds_table(problem.windows)

    def run(input: View, words: View, output: View) -> None:
        if dtype != problem.source or reduction.has_nodata:
            given, input = input, input.place.scratch(packed((size,), dtype))
            widen(given, input)
        listed = upload(input.place, table) if table.size else NOTHING.flat()
        results = output.flat().view(stored(output.dtype))
        run_checked(
            launch, problem.reducer.function.name, input.seen_as(windows), words, listed, results
        )

    return run
