"""The backward pass of a median, or of any other rank.

As in the reference kernels, each window first notes the two taps that it was made from, and each
element then gathers from the windows that name it. That takes two loads for each window.
"""

import functools

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, encoder
from ...._engine.arrays.views import View, packed
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....intervals import Triple
from ....reducers import Number
from ..indexing import Index
from ..launching import launch_threads, wire
from ..layout import Layout
from ..vectors import load_vector
from . import rank_pieces, rank_sources
from .covering import Pattern, gatherer, lay_out_elements


@functools.cache
def _kernel(target: np.dtype, pattern: Pattern) -> CudaKernel:
    store, real = encoder(target), adding_type([target]).type
    specialize, integer = pattern.specialize, pattern.integer

    @register_jitable
    def noted_share(
        offset: Index, window: Triple, position: Triple, layout: Layout, notes: tuple
    ) -> Number:
        (sources, shares), (depth, height, width) = notes, layout.pooled
        row = position[0] * depth.position_step + position[1] * height.position_step
        own = integer(layout.position_origin + row + position[2] * width.position_step)
        low, high = load_vector(sources, offset, (0, 1))
        low_share, high_share = load_vector(shares, offset, (0, 1))
        return (low_share if low == own else real(0)) + (high_share if high == own else real(0))

    gather = gatherer(noted_share, pattern)

    @cuda.jit
    def gather_noted(
        sources: np.ndarray,
        shares: np.ndarray,
        grad_input: np.ndarray,
        table: np.ndarray,
        layout: Layout,
    ) -> None:
        element, layout = integer(cuda.grid(1)), specialize(layout)
        if element < layout.threads:
            grad_input[element] = store(gather(real(0), element, layout, table, (sources, shares)))

    return gather_noted


def plan(problem: KernelProblem) -> Kernel:
    note = (rank_pieces if rank_pieces.applies(problem) else rank_sources).plan(problem)
    layout, pattern = lay_out_elements(problem)
    kernel = _kernel(problem.source, pattern)
    names = "sources", "shares", "output"
    launch = launch_threads(kernel, layout.threads, layout)
    gather = wire(launch, names, *names, problem.seven_axes()[1])
    dtypes = np.dtype(pattern.integer), adding_type([problem.source])
    specs = [packed((2 * problem.window_count,), dtype) for dtype in dtypes]

    def run(input: View, grad_output: View, result: View, grad_input: View) -> None:
        sources, shares = map(input.place.scratch, specs)
        note(input, grad_output, result, sources, shares)
        gather(sources, shares, grad_input)

    return run
