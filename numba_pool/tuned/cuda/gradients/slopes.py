"""The backward pass of a sum, a mean, a variance or a correlation.

Earlier launches have found each window's *terms*, such as its mean. A window passes an element its
own gradient times a *slope*, which depends on those terms and on the element. The reducer's record
has that function. All of this is done in float64, as in the reference kernels.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, adding_type, decoder, encoder
from ...._engine.broadcasting import Broadcast, broadcast_offset
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.finishing import is_left_out, is_second_left_out, passed_back
from ...._engine.operator import TERMS
from ...._engine.problem import HEIGHT, INNER, OUTER, WIDTH, KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ..indexing import Index, item
from ..launching import launch_threads, wire
from .covering import Images, Pattern, find_place, gatherer


@functools.cache
def _kernel(
    pattern: Pattern,
    slope: Callable[..., float],
    second_kind: str,
    has_footprint: bool,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
) -> CudaKernel:
    """`dtypes` are those of the input, the second input and `grad_output`."""
    (load, load_second, load_gradient), store = map(decoder, dtypes), encoder(dtypes[0])
    has_second, is_weight = bool(second_kind), second_kind == "weights"
    real, integer, interleaved = adding_type(dtypes[:1]).type, pattern.integer, pattern.interleaved

    @register_jitable
    def from_window(window: Index, tap: Index, given: tuple) -> float:
        grad_output, (scale, term_1, term_2, term_3), footprint, value, partner = given
        terms = scale[window], term_1[window], term_2[window], term_3[window]
        weight, share = footprint[tap] if has_footprint else 1.0, slope(terms, value, partner, 0)
        return passed_back(load_gradient(grad_output[window]), weight, terms[0], share)

    gather = gatherer(pattern, from_window)

    @cuda.jit
    def gather_slopes(
        input: np.ndarray,
        second: np.ndarray,
        grad_output: np.ndarray,
        scale: np.ndarray,
        term_1: np.ndarray,
        term_2: np.ndarray,
        term_3: np.ndarray,
        footprint: np.ndarray,
        grad_input: np.ndarray,
        images: Images,
        broadcast: tuple[Broadcast, ...],
        numbers: Numbers,
    ) -> None:
        """`broadcast` says how to read the second input along each part of a `Place`."""
        element = cuda.grid(1)
        if element >= images.threads:
            return
        place = find_place(integer(element), images.sizes, interleaved)
        value, partner, total = np.float64(load(input[element])), np.float64(1), np.float64(0)
        is_missing = is_left_out(value, numbers)
        if has_second:
            offset = 0
            for axis in range(4):
                offset += broadcast_offset(np.int64(item(place, axis)), item(broadcast, axis))
            partner = np.float64(load_second(second[offset]))
            is_missing |= is_second_left_out(partner, is_weight, numbers)
        if not is_missing:
            given = grad_output, (scale, term_1, term_2, term_3), footprint, value, partner
            total = gather(total, place, images, given)
        grad_input[element] = store(real(total * partner if is_weight and total != 0 else total))

    return gather_slopes


def plan(problem: KernelProblem) -> Kernel:
    arrays, images = problem.arrays, Images.of(problem, problem.windows.shape)
    footprint = np.empty(0) if problem.footprint is None else problem.footprint.astype(FLOAT64)
    dtypes = problem.source, arrays.get("second", FLOAT64), arrays["grad_output"]
    slope, second = problem.reducer.slope, problem.reduction.second
    kernel = _kernel(Pattern.of(problem), slope, second, footprint.size > 0, dtypes)
    broadcast = tuple(problem.broadcast[axis] for axis in (OUTER, HEIGHT, WIDTH, INNER))
    launch = launch_threads(kernel, images.threads, images, broadcast, problem.numbers)
    terms = [name if name in arrays else "scale" for name in TERMS]  # a spare one is not used
    return wire(launch, arrays, "input", "second", "grad_output", *terms, footprint, "output")
