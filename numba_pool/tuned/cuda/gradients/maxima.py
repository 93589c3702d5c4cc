"""The gradient of a maximum as a `gather`: an element takes it from each window that it won.

A gather looks for an index only in the windows over that element. So an index that lies outside
its own window would be lost, and is refused instead.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import decoder, like
from ...._engine.arrays.views import View
from ...._engine.axes import FRACTIONAL, Axis, cover
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.errors import Refusal
from ...._engine.indices import REASON, find_on_gpu
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number
from ...rows import Planner
from ..across_images import exists, later_image, lay_out_across
from ..dimensions import Dimension, index_type_for, list_dimensions
from ..indexing import Index, IndexType, divide, index_along, item
from ..launching import launch_threads, wire
from ..layout import Layout, Span, find_window
from ..vectors import load_vector, vector_length
from . import gather
from .gather import Covering, Rule


@functools.cache
def winner_adder(dtype: np.dtype, vector: int) -> Callable[..., None]:
    """Give a rule's `add_window`, for gradients of this type."""
    decode, channels = decoder(dtype), tuple(range(vector))

    @register_jitable
    def add_if_won(
        totals: np.ndarray,
        slot: int,
        grad_output: np.ndarray,
        indices: np.ndarray,
        covering: Covering,
        constants: tuple,
    ) -> None:
        # Load the gradient even if it is not needed. Waiting for the index would double the delay.
        gradients = load_vector(grad_output, covering.offset, channels)
        winners = load_vector(indices, covering.offset, channels)
        for channel in range(vector):
            gradient = like(decode(item(gradients, channel)), totals[0])
            won = item(winners, channel) == covering.element
            totals[slot + channel] += gradient if won else like(0, gradient)

    return add_if_won


@register_jitable
def _unchanged(total: Number, input: np.ndarray, offset: Index, constants: tuple) -> Number:
    return total


def plan(problem: KernelProblem) -> Kernel:
    vector = vector_length(problem, problem.arrays.values())
    rule = Rule(winner_adder(problem.source, vector), _unchanged, vector)
    return gather.plan(problem, rule, problem.source, (), "shares", "indices")


@functools.cache
def _strays_kernel(integer: IndexType) -> CudaKernel:
    @cuda.jit
    def find_strays(
        indices: np.ndarray, found: np.ndarray, table: np.ndarray, layout: Layout, images: Dimension
    ) -> None:
        """Report an index that lies outside its window, plus one. All are inside their plane."""
        offset = integer(cuda.grid(1))
        if offset >= layout.threads:
            return
        depth, height, width = layout.pooled
        slabs = find_window(offset, depth, table)
        rows = find_window(offset, height, table)
        columns = find_window(offset, width, table)
        image = index_along(offset, images.digit)
        while exists(image, images):
            line, x = divide(integer(indices[offset]), width.axis.size)
            z, y = divide(line, height.axis.size)
            in_plane = _reads(rows, y, height.axis, table) and _reads(columns, x, width.axis, table)
            if not (in_plane and _reads(slabs, z, depth.axis, table)):
                found[0] = indices[offset] + 1
            offset, image = integer(offset + layout.threads), later_image(image, 1, images)

    return find_strays


@register_jitable
def _reads(window: Span, position: Index, axis: Axis, table: np.ndarray) -> bool:
    """Tell whether a window reads a position. Of a fractional one, tell whether it might."""
    if axis.kind == FRACTIONAL:
        first, stop = cover(np.int64(position), axis, table)
        return first <= window.own < stop
    on_a_tap = axis.dilation == 1 or (position - window.start) % axis.dilation == 0
    return window.start <= position < window.stop and on_a_tap


def refusing_strays(plan_gradient: Planner, problem: KernelProblem) -> Kernel:
    """Plan a maximum's gradient, after a check of the indices unless they are trusted."""
    find_gradient = plan_gradient(problem)
    if problem.trusted:
        return find_gradient
    dimensions = list_dimensions(problem)
    layout, images = lay_out_across(dimensions, together=1, most_rounds=16)
    kernel = _strays_kernel(index_type_for(dimensions))
    launch = launch_threads(kernel, layout.threads, layout, images)
    names, table = ("indices", "found"), problem.windows.for_kernels()[1]
    search = wire(replace(launch, reason=REASON), names, *names, table)

    def run(grad_output: View, indices: View, grad_input: View) -> None:
        if stray := find_on_gpu(search, indices):
            raise Refusal(
                IndexError,
                f"indices holds {stray - 1}, which is outside that output's window",
                'Pass the forward call\'s arguments. use_kernels("reference") takes any index.',
            )
        find_gradient(grad_output, indices, grad_input)

    return run
