"""The backward pass of a median, or of any other rank, with the window's shape as a constant.

As in the reference kernels, each window first notes the two taps that it was made from, and each
element then gathers from the windows that name it. Here both loops are unrolled, and a note is a
16-bit tap number, so a window that does not name the element costs two small loads.
"""

import functools
import math

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, decoder, encoder
from ...._engine.arrays.views import View, packed
from ...._engine.axes import Axis, border_copy, border_places
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ...rank_sources import Box, Window, box_source_finder
from ..indexing import Divisor, Index, IndexType, divide_by_constant, index_type
from ..launching import launch_threads

Sizes = tuple[Divisor, Divisor, Divisor]  # of the rows, the columns and the channels


@register_jitable
def _unravel(number: Index, sizes: Sizes, interleaved: bool) -> tuple[int, int, int, int]:
    """Give an element's image, row, column and channel."""
    point, channel = (
        divide_by_constant(number, sizes[2]) if interleaved else (number, type(number)(0))
    )
    line, column = divide_by_constant(point, sizes[1])
    image, row = divide_by_constant(line, sizes[0])
    return int(image), int(row), int(column), int(channel)


@functools.cache
def _note_kernel(
    box: Box, interleaved: bool, integer: IndexType, source: np.dtype, gradient: np.dtype
) -> CudaKernel:
    load, load_gradient, real = decoder(source), decoder(gradient), adding_type([source]).type
    find_sources = box_source_finder(box, load)

    @cuda.jit
    def note_sources(
        input: np.ndarray,
        grad_output: np.ndarray,
        result: np.ndarray,
        taps: np.ndarray,
        shares: np.ndarray,
        count: int,
        sizes: Sizes,
        height: Axis,
        width: Axis,
        numbers: Numbers,
    ) -> None:
        """A thread takes one window, and writes two taps and the gradient that each gets."""
        at, channels = cuda.grid(1), sizes[2].value if interleaved else 1
        if at < count:
            image, row, column, channel = _unravel(integer(at), sizes, interleaved)
            first = image * height.size * width.size * channels + channel
            top, left = row * height.stride - height.before, column * width.stride - width.before
            window = Window(input, first, channels, top, left, height, width)
            low, high, fraction = find_sources(window, load(result[at]), numbers)
            share = real(load_gradient(grad_output[at]))
            taps[2 * at], shares[2 * at] = low, share * real(1 - fraction)
            taps[2 * at + 1], shares[2 * at + 1] = high, share * real(fraction)

    return note_sources


@functools.cache
def _gather_kernel(
    shape: tuple[int, int],
    stride: tuple[int, int],
    interleaved: bool,
    integer: IndexType,
    target: np.dtype,
) -> CudaKernel:
    (rows, columns), (row_stride, column_stride) = shape, stride
    store, real = encoder(target), adding_type([target]).type

    @cuda.jit
    def gather_noted(
        taps: np.ndarray,
        shares: np.ndarray,
        grad_input: np.ndarray,
        count: int,
        sizes: Sizes,
        height: Axis,
        width: Axis,
    ) -> None:
        """A thread takes one element, and its copies in the border."""
        element, channels = cuda.grid(1), sizes[2].value if interleaved else 1
        if element >= count:
            return
        image, own_row, own_column, channel = _unravel(integer(element), sizes, interleaved)
        total = real(0)
        for in_height in border_places(own_row, height):
            y, is_copy = border_copy(in_height, own_row, height)
            if not is_copy:
                continue
            for in_width in border_places(own_column, width):
                x, is_copy = border_copy(in_width, own_column, width)
                if not is_copy:
                    continue
                for down in range(rows):
                    row, missed = divmod(y + height.before - down, row_stride)
                    if missed or not 0 <= row < height.windows:
                        continue
                    line = (image * height.windows + row) * width.windows
                    for across in range(columns):
                        column, missed = divmod(x + width.before - across, column_stride)
                        if not missed and 0 <= column < width.windows:
                            note = 2 * ((line + column) * channels + channel)
                            for source in range(2):
                                if taps[note + source] == down * columns + across:
                                    total += shares[note + source]
        grad_input[element] = store(total)

    return gather_noted


def plan(problem: KernelProblem) -> Kernel:
    (_, height, width), source = problem.windows.axes, problem.source
    elements = problem.planes * math.prod(problem.windows.shape)
    windows = problem.planes * math.prod(problem.windows.out_shape)
    shape, stride = (height.kernel, width.kernel), (height.stride, width.stride)
    layout = problem.interleaved, index_type(max(elements, windows))

    kernel = _note_kernel(Box.of(problem), *layout, source, problem.arrays["grad_output"])
    sizes = tuple(map(Divisor.of, (height.windows, width.windows, problem.inner)))
    note = launch_threads(kernel, windows, windows, sizes, height, width, problem.numbers)
    kernel = _gather_kernel(shape, stride, *layout, source)
    sizes = tuple(map(Divisor.of, (height.size, width.size, problem.inner)))
    gather = launch_threads(kernel, elements, elements, sizes, height, width)
    specs = [packed((2 * windows,), dtype) for dtype in (np.dtype(np.int16), adding_type([source]))]

    def run(input: View, grad_output: View, result: View, grad_input: View) -> None:
        taps, shares = map(input.place.scratch, specs)
        note(input, grad_output, result, taps, shares)
        gather(taps, shares, grad_input)

    return run
