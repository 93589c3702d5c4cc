"""The backward pass of a sum, a mean, a variance or a correlation.

Earlier launches have found each window's *terms*, such as its mean. A window passes an element its
own gradient times a *slope*, which depends on those terms and on the element. The reducer's record
has that function. All of this is done in float64, as in the reference kernels.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, adding_type, decoder, encoder, like
from ...._engine.axes import coverage
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.finishing import is_left_out, is_second_left_out, passed_back
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ..dimensions import tap_mask
from ..indexing import Index, item
from ..launching import launch_threads, wire
from ..layout import Layout
from ..taps import find_plane, move_inside
from .covering import Pattern, find_index, gatherer, lay_out_elements


@register_jitable
def _unweighted(window: Triple, position: Triple, layout: Layout, footprint: np.ndarray) -> float:
    return 1.0


@register_jitable
def _by_footprint(window: Triple, position: Triple, layout: Layout, footprint: np.ndarray) -> float:
    """Windows with a footprint move one element at a time."""
    tap = like(0, window[0])
    for number in range(3):
        axis = item(layout.pooled, number).axis
        index = item(position, number) + axis.before - item(window, number)
        tap = like(tap * axis.kernel + index, tap)
    return footprint[np.uint32(tap)]


@register_jitable
def _by_area(window: Triple, position: Triple, layout: Layout, footprint: np.ndarray) -> float:
    area = 1.0
    for number in range(3):
        axis = item(layout.pooled, number).axis
        area *= coverage(item(window, number), item(position, number), axis)
    return area


@functools.cache
def _kernel(
    slope: Callable[..., float],
    weight_of: Callable[..., float],
    second_kind: str,
    pattern: Pattern,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
) -> CudaKernel:
    """`dtypes` are those of the input, the second input and `grad_output`."""
    (load, load_second, load_gradient), store = map(decoder, dtypes), encoder(dtypes[0])
    has_second, is_weight = bool(second_kind), second_kind == "weights"
    real, specialize, integer = adding_type(dtypes[:1]).type, pattern.specialize, pattern.integer

    @register_jitable
    def from_window(
        offset: Index, window: Triple, position: Triple, layout: Layout, given: tuple
    ) -> float:
        grad_output, (scale, term_1, term_2, term_3), footprint, value, partner = given
        terms = scale[offset], term_1[offset], term_2[offset], term_3[offset]
        weight = weight_of(window, position, layout, footprint)
        share = slope(terms, value, partner, 0)
        return passed_back(load_gradient(grad_output[offset]), weight, terms[0], share)

    gather = gatherer(from_window, pattern)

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
        table: np.ndarray,
        layout: Layout,
        numbers: Numbers,
    ) -> None:
        element, layout = integer(cuda.grid(1)), specialize(layout)
        if element >= layout.threads:
            return
        value, partner, total = np.float64(load(input[element])), np.float64(1), np.float64(0)
        is_missing = is_left_out(value, numbers)
        if has_second:
            tap, index = find_plane(element, layout, False), find_index(element, layout)
            for number in range(3):
                tap = move_inside(tap, item(layout.pooled, number), item(index, number))
            partner = np.float64(load_second(second[tap.second]))
            is_missing |= is_second_left_out(partner, is_weight, numbers)
        if not is_missing:
            given = grad_output, (scale, term_1, term_2, term_3), footprint, value, partner
            total = gather(total, element, layout, table, given)
        grad_input[element] = store(real(total * partner if is_weight and total != 0 else total))

    return gather_slopes


def plan(problem: KernelProblem) -> Kernel:
    arrays, reduction = problem.arrays, problem.reduction
    layout, pattern = lay_out_elements(problem)
    weight_of, footprint = _by_area if reduction.by_area else _unweighted, np.empty(0)
    if problem.footprint is not None:
        weight_of, footprint = _by_footprint, tap_mask(problem).astype(FLOAT64)
    dtypes = problem.source, arrays.get("second", FLOAT64), arrays["grad_output"]
    kernel = _kernel(problem.reducer.slope, weight_of, reduction.second, pattern, dtypes)
    launch = launch_threads(kernel, layout.threads, layout, problem.numbers)
    inputs = "input", "second", "grad_output", *problem.terms
    return wire(launch, arrays, *inputs, footprint, "output", problem.seven_axes()[1])
