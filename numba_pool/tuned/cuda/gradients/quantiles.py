"""The backward pass of a median, or of any other rank, with the window's shape as a constant.

As in the reference kernels, each window first notes the two taps that it was made from, and each
element then gathers from the windows that name it. Here both loops are unrolled, and a note is a
pair of 16-bit tap numbers with a pair of gradients, so a window costs an element two loads.
"""

import functools

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, decoder, encoder, like
from ...._engine.arrays.views import View, packed
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number
from ..indexing import Index
from ..launching import BLOCK, launch_threads
from ..vectors import load_vector
from .covering import Images, Pattern, find_place, gatherer
from .rank_sources import Box, Window, box_source_finder

RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers


@functools.cache
def _note_kernel(box: Box, pattern: Pattern, source: np.dtype, gradient: np.dtype) -> CudaKernel:
    load, load_gradient, real = decoder(source), decoder(gradient), adding_type([source]).type
    integer, interleaved = pattern.integer, pattern.interleaved
    find_sources = box_source_finder(box, pattern, load)

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def note_sources(
        input: np.ndarray,
        grad_output: np.ndarray,
        result: np.ndarray,
        taps: np.ndarray,
        shares: np.ndarray,
        images: Images,
        numbers: Numbers,
    ) -> None:
        """A thread takes one window, and writes two taps and the gradient that each gets."""
        threads, sizes, height, width, dimensions = images
        at, channels = cuda.grid(1), sizes[2].value if interleaved else 1
        if at < threads:
            image, row, column, channel = find_place(integer(at), sizes, interleaved)
            first = image * height.size * width.size * channels + channel
            top, left = row * height.stride - height.before, column * width.stride - width.before
            window = Window(input, first, channels, top, left, height, width, dimensions)
            low, high, fraction = find_sources(window, load(result[at]), numbers)
            share = real(load_gradient(grad_output[at]))
            taps[2 * at], shares[2 * at] = low, share * real(1 - fraction)
            taps[2 * at + 1], shares[2 * at + 1] = high, share * real(fraction)

    return note_sources


@register_jitable
def _noted_share(window: Index, tap: Index, given: tuple[np.ndarray, np.ndarray]) -> Number:
    low, high = load_vector(given[0], window, (0, 1))
    low_share, high_share = load_vector(given[1], window, (0, 1))
    zero = like(0, low_share)
    return (low_share if low == tap else zero) + (high_share if high == tap else zero)


@functools.cache
def _gather_kernel(pattern: Pattern, target: np.dtype) -> CudaKernel:
    store, real, gather = (
        encoder(target),
        adding_type([target]).type,
        gatherer(pattern, _noted_share),
    )
    integer, interleaved = pattern.integer, pattern.interleaved

    @cuda.jit
    def gather_noted(
        taps: np.ndarray, shares: np.ndarray, grad_input: np.ndarray, images: Images
    ) -> None:
        element = cuda.grid(1)
        if element < images.threads:
            place = find_place(integer(element), images.sizes, interleaved)
            grad_input[element] = store(gather(real(0), place, images, (taps, shares)))

    return gather_noted


def plan(problem: KernelProblem) -> Kernel:
    pattern, source = Pattern.of(problem), problem.source
    results = Images.of(problem, problem.windows.out_shape)
    elements = Images.of(problem, problem.windows.shape)
    kernel = _note_kernel(Box.of(problem), pattern, source, problem.arrays["grad_output"])
    note = launch_threads(kernel, results.threads, results, problem.numbers)
    gather = launch_threads(_gather_kernel(pattern, source), elements.threads, elements)
    dtypes = np.dtype(np.int16), adding_type([source])
    specs = [packed((2 * results.threads,), dtype) for dtype in dtypes]

    def run(input: View, grad_output: View, result: View, grad_input: View) -> None:
        taps, shares = map(input.place.scratch, specs)
        note(input, grad_output, result, taps, shares)
        gather(taps, shares, grad_input)

    return run
