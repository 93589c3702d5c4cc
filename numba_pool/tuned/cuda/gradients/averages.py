"""The gradient of an average: each window passes an equal share to each of its elements.

A share is the window's gradient over its count. Where that count is quick to find, the `gather`
divides as it goes. Otherwise a first kernel divides once for each window.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, decoder, like
from ...._engine.arrays.views import View, packed
from ...._engine.axes import STRIDED
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number
from ..across_images import exists, later_image, lay_out_across
from ..counts import Counts, plan_counts, strided_taps, window_count
from ..dimensions import Dimension, index_type_for, list_dimensions
from ..indexing import Index, IndexType, index_along, item
from ..launching import launch_threads, wire
from ..vectors import load_vector, vector_length
from . import gather
from .gather import Covering, Rule

Constants = tuple[float, tuple]  # what to multiply each total by, and the axes of `Counts`


@functools.cache
def share_adder(dtype: np.dtype, vector: int, divides: bool = False) -> Callable[..., None]:
    """Give a rule's `add_window`. If it `divides`, it does so by each strided window's own taps."""
    decode, channels = decoder(dtype), tuple(range(vector))

    @register_jitable
    def add_share(
        totals: np.ndarray,
        slot: int,
        shares: np.ndarray,
        indices: np.ndarray,
        covering: Covering,
        constants: Constants,
    ) -> None:
        loaded, taps = load_vector(shares, covering.offset, channels), like(1, totals[0])
        if divides:
            for number in range(3):
                index, axis = item(covering.window, number), item(constants[1], number)
                taps *= like(strided_taps(index, axis), taps)
        weight = like(1, taps) / taps
        for channel in range(vector):
            totals[slot + channel] += like(decode(item(loaded, channel)), weight) * weight

    return add_share


@register_jitable
def _scaled(total: Number, input: np.ndarray, offset: Index, constants: Constants) -> Number:
    return total * like(constants[0], total)


@register_jitable
def _equal_share(share: Number, shares: np.ndarray, offset: Index, parameter: float) -> Number:
    return share


@functools.cache
def _shares_kernel(
    integer: IndexType, dtype: np.dtype, source: np.dtype, adjust: Callable[..., Number]
) -> CudaKernel:
    real, decode = dtype.type, decoder(source)

    @cuda.jit
    def divide_gradient(
        grad_output: np.ndarray,
        shares: np.ndarray,
        table: np.ndarray,
        threads: int,
        images: Dimension,
        counts: Counts,
        parameter: float,
    ) -> None:
        """The grid covers whole images, so a thread's number is the offset of its first window."""
        offset = integer(cuda.grid(1))
        if offset >= threads:
            return
        factor = real(1 / window_count(offset, counts, table))
        image = index_along(offset, images.digit)
        while exists(image, images):
            share = real(decode(grad_output[offset])) * factor
            shares[offset] = adjust(share, shares, offset, parameter)
            offset, image = integer(offset + threads), later_image(image, 1, images)

    return divide_gradient


def plan_shares(
    problem: KernelProblem, dtype: np.dtype, adjust: Callable[..., Number] = _equal_share
) -> Kernel:
    """Divide each window's gradient by its count, and store what `adjust` makes of that."""
    dimensions = list_dimensions(problem)
    layout, images = lay_out_across(dimensions, together=1, most_rounds=8)
    kernel = _shares_kernel(index_type_for(dimensions), dtype, problem.source, adjust)
    scalars = layout.threads, images, plan_counts(problem), problem.reduction.numbers.parameter
    launch, names = launch_threads(kernel, layout.threads, *scalars), ("grad_output", "shares")
    return wire(launch, names, *names, problem.windows.for_kernels()[1])


def plan(problem: KernelProblem) -> Kernel:
    counts = plan_counts(problem)
    varying = [axis for axis in counts.axes if axis.kernel > 1]
    divides_first = any(axis.kind != STRIDED or axis.dilation > 1 for axis in varying)
    dtype = adding_type([problem.source]) if divides_first else problem.source
    vector = vector_length(problem, [dtype, problem.target])
    rule = Rule(share_adder(dtype, vector, bool(varying) and not divides_first), _scaled, vector)
    constants = 1.0 if divides_first else 1 / counts.factor, counts.axes
    add_shares = gather.plan(problem, rule, dtype, constants, "shares")
    if not divides_first:
        return add_shares
    find_shares = plan_shares(problem, dtype)

    def run(grad_output: View, grad_input: View) -> None:
        shares = grad_output.place.scratch(packed((grad_output.size,), dtype))
        find_shares(grad_output, shares)
        add_shares(shares, grad_input)

    return run
