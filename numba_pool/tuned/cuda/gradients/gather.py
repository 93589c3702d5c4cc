"""A backward pass as a gather: each input element adds up the windows that cover it.

The reference kernels scatter from the windows instead. So they need a zeroed result, and atomic
adds whose order changes from run to run. Here one thread writes each element once, from terms that
it takes in row-major order. That is faster, and gives the same bits every time.

Threads stride `across_images`, and load `vectors` of channels. What a window passes to an element
is up to a `Rule`, of which `maxima`, `averages` and `norms` each have their own.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._engine.arrays.dtypes import adding_type, encoded_type, encoder
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number
from ..across_images import exists, later_image, lay_out_across, readable_image
from ..dimensions import (
    Dimension,
    backwards,
    flattened,
    index_type_for,
    list_dimensions,
    most_covering,
)
from ..indexing import Index, IndexType, index_along, narrow
from ..launching import BLOCK, launch_threads, power_of_two_below, wire
from ..layout import Layout, find_cover, find_result, target_offset
from ..vectors import store_vector

TOGETHER = 8  # images whose loads a thread has in flight
MOST_TOTALS = 16  # that a thread has registers for
ROUNDS = 16  # of the loop over images, at most
MOST_IMAGES = 32  # for a thread with channels last. More cost up to 1.5x on large images.
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers


class Covering(NamedTuple):
    """One window over an element: where it lies, its index along each axis, and the element's."""

    offset: Index
    window: tuple[Index, Index, Index]
    element: Index  # in its plane, as max pooling's indices count


class Rule(NamedTuple):
    """The two device functions that make a gradient. `constants` is whatever they need.

    Attributes
    ----------
    add_window
        ``add_window(totals, slot, shares, indices, covering, constants)`` adds what a window passes
        to a vector of elements, to as many totals from `slot` on.
    complete
        ``complete(total, input, offset, constants)`` turns an element's total into its gradient.
    """

    add_window: Callable[..., None]
    complete: Callable[..., Number]
    vector: int


@functools.cache
def _kernel(
    rule: Rule, integer: IndexType, working: np.dtype, target: np.dtype, together: int
) -> CudaKernel:
    (add_window, complete, vector), real = rule, working.type
    encode, result_type = encoder(target), encoded_type(target, real)
    _totals, _channels = together * vector, tuple(range(vector))

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def gather_backward(
        shares: np.ndarray,
        indices: np.ndarray,
        input: np.ndarray,
        grad_input: np.ndarray,
        table: np.ndarray,
        layout: Layout,
        images: Dimension,
        constants: tuple,
    ) -> None:
        """`shares` has a number for each window, which is usually its gradient."""
        thread = integer(cuda.grid(1))
        if thread >= layout.threads:
            return
        depth, height, width = layout.pooled
        slabs = find_cover(index_along(thread, depth.digit), depth.axis, table)
        rows = find_cover(index_along(thread, height.digit), height.axis, table)
        columns = find_cover(index_along(thread, width.digit), width.axis, table)
        element = slabs.own * depth.position_step + rows.own * height.position_step
        element = narrow(integer(element + columns.own))
        channel_offset = target_offset(thread, layout.planes)
        result = find_result(thread, layout)

        totals, results = cuda.local.array(_totals, real), cuda.local.array(vector, result_type)
        starts, image = cuda.local.array(together, integer), index_along(thread, images.digit)
        while exists(image, images):
            for member in range(together):
                own_image = readable_image(image, member, images)
                starts[member] = own_image * images.step + channel_offset
            for slot in range(_totals):
                totals[slot] = 0

            z = slabs.start
            while z < slabs.stop:
                y = rows.start
                while y < rows.stop:
                    row, x = integer(z * depth.step + y * height.step), columns.start
                    while x < columns.stop:
                        for member in range(together):
                            offset = narrow(integer(starts[member] + integer(row + x * width.step)))
                            covering, slot = Covering(offset, (z, y, x), element), member * vector
                            add_window(totals, slot, shares, indices, covering, constants)
                        x = integer(x + width.axis.period)
                    y = integer(y + height.axis.period)
                z = integer(z + depth.axis.period)

            for member in range(together):
                if exists(image, images):
                    offset = narrow(integer(result + image * images.target_step))
                    for channel in range(vector):
                        total = totals[member * vector + channel]
                        results[channel] = encode(complete(total, input, offset, constants))
                    store_vector(grad_input, offset, results, _channels)
                image = later_image(image, 1, images)

    return gather_backward


def plan(
    problem: KernelProblem, rule: Rule, share_type: np.dtype, constants: tuple, *given: str
) -> Kernel:
    """`given` names the arrays before the gradient: "shares", and perhaps "indices" and "input"."""
    forward = flattened(list_dimensions(problem, rule.vector))
    dimensions = backwards(forward)
    shape = [dimension.axis.size for dimension in dimensions]
    most = TOGETHER // 2 if "indices" in given and rule.vector > 1 else TOGETHER
    together = min(most, MOST_TOTALS // rule.vector, power_of_two_below(problem.outer))
    rounds = min(ROUNDS, MOST_IMAGES // together) if problem.interleaved else ROUNDS
    layout, images = lay_out_across(dimensions, together, rounds, shape=shape)

    working = adding_type([share_type], math.prod(map(most_covering, problem.windows.axes)))
    kernel = _kernel(rule, index_type_for(forward), working, problem.target, together)
    launch = launch_threads(kernel, layout.threads, layout, images, constants)
    table = problem.windows.for_kernels()[1]
    return wire(launch, [*given, "output"], "shares", "indices", "input", "output", table)
