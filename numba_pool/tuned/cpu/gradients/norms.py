"""The backward pass of Lp pooling, put together from other kernels.

The derivative of a window's norm with respect to its element x has two factors::

    (sum of powers) ** (1/p - 1)   *   x ** (p - 1)
    the window's slope                 the element's slope

So pool again for the windows' slopes, multiply by the gradient, let each element add up the windows
that cover it, and multiply by its own slope. Powers leave float32's range at ordinary values, so
all of this is done in float64. An infinite p picks one element instead, whose slope is its sign.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, INT64, adding_type
from ...._engine.arrays.rounding import converter
from ...._engine.arrays.views import View, packed
from ...._engine.operator import Family
from ...._engine.problem import KernelProblem
from ...._engine.reduction import averages
from ...._engine.run import Kernel
from ....reducers import Number, State, any_power, in_float64, per_element, whole_power
from ...rows import Planner
from ..intrinsics import loader, simd_range
from .ranges import in_ranges, operands

Factor = Callable[
    [Number, Number], State
]  # of a value and a parameter, in the form of a fold's `lift`


@register_jitable
def euclidean_slope(state: State, count: Number, power: Number) -> Number:
    """Finish a sum of squares as the window's slope. A window of zeros passes no gradient."""
    return math.sqrt(count / state[0]) if state[0] != 0 else 0.0


def _to_slopes(sums: np.ndarray, power: float) -> None:
    """Do the same for any power. NumPy's is vectorised, and a compiled loop's is not."""
    are_zero = sums == 0
    with np.errstate(all="ignore"):
        np.power(sums, 1 / power - 1, out=sums)
    sums[are_zero] = 0


@register_jitable
def scaled(value: Number, scale: Number) -> State:
    return (value * scale,)


@register_jitable
def sign(value: Number, power: Number) -> State:
    return (1.0 if value > 0 else -1.0 if value < 0 else value,)


@functools.cache
def _product_kernel(factor: Factor, source: np.dtype, target: np.dtype) -> Kernel:
    load, convert = loader(source), converter(target)

    @njit(_nrt=False)
    def multiply_slopes(
        start: int,
        stop: int,
        shares: np.ndarray,
        values: np.ndarray,
        out: np.ndarray,
        parameter: float,
    ) -> None:
        """Multiply each share by a factor of its value. A 0 stays 0, even if that is infinite."""
        shares, values, out = shares[start:stop], values[start:stop], out[start:stop]
        for i in simd_range(len(out)):
            product = shares[i] * factor(np.float64(load(values[i])), parameter)[0]
            out[i] = convert(product if shares[i] != 0 else 0.0, out.dtype.type(0))

    return multiply_slopes


def _plan_product(
    problem: KernelProblem,
    factor: Factor,
    parameter: float,
    size: int,
    dtypes: tuple[np.dtype, ...],
) -> Kernel:
    """`dtypes` are those of the shares, the values and the products."""
    arrays = operands(*[(dtype, (size,)) for dtype in dtypes])
    return in_ranges(problem, _product_kernel(factor, *dtypes[1:]), size, *arrays, parameter)


def is_infinite(problem: KernelProblem) -> bool:
    return math.isinf(problem.reduction.numbers.parameter)


def is_finite(problem: KernelProblem) -> bool:
    return not is_infinite(problem)


def plan_finite(part: Planner, problem: KernelProblem) -> Kernel | None:
    power, source = problem.reduction.numbers.parameter, problem.arrays["input"]
    finish = euclidean_slope if power == 2 else per_element
    fold = replace(problem.reducer, finish=finish, working_type=in_float64, is_mean=False)
    pool = part(
        replace(
            problem,
            family=Family.FORWARD,
            arrays={"input": source, "output": FLOAT64},
            reduction=replace(problem.reduction, reducer=fold),
        )
    )
    add_up = part(
        replace(
            problem,
            family=Family.AVERAGE_BACKWARD,
            arrays={"grad_output": FLOAT64, "output": FLOAT64},
            reduction=averages(problem.windows),
        )
    )
    elements, windows = problem.element_count, problem.window_count
    raised = whole_power if power in range(16) else any_power
    # A window that is cut short was scaled up. The average divides by its taps, which leaves this.
    whole = problem.reduction.unit
    times_gradient = _plan_product(
        problem, scaled, whole, windows, (FLOAT64, problem.source, FLOAT64)
    )
    times_slope = _plan_product(
        problem, raised, power - 1, elements, (FLOAT64, source, problem.target)
    )
    rooms = packed((windows,), FLOAT64), packed((elements,), FLOAT64)

    def run(grad_output: View, input: View, grad_input: View) -> None:
        shares, sums = map(input.place.scratch, rooms)
        pool(input, shares)
        if power != 2:
            _to_slopes(shares.numpy(), power)
        times_gradient(shares, grad_output, shares)
        add_up(shares, sums)
        times_slope(sums, input, grad_input)

    return run if pool and add_up else None


def plan_infinite(part: Planner, problem: KernelProblem) -> Kernel | None:
    source, real = problem.arrays["input"], adding_type([problem.source, problem.arrays["input"]])
    picked = {"input": source, "output": real, "indices": INT64}
    pick = part(replace(problem, family=Family.FORWARD, arrays=picked))
    scattered = {"grad_output": problem.source, "indices": INT64, "output": real}
    scatter = part(replace(problem, family=Family.MAX_BACKWARD, arrays=scattered))
    elements, windows = problem.element_count, problem.window_count
    times_sign = _plan_product(problem, sign, 0.0, elements, (real, source, problem.target))
    rooms = packed((windows,), real), packed((windows,), INT64), packed((elements,), real)

    def run(grad_output: View, input: View, grad_input: View) -> None:
        norms, indices, sums = map(input.place.scratch, rooms)
        pick(input, norms, indices)
        scatter(grad_output, indices, sums)
        times_sign(sums, input, grad_input)

    return run if pick else None
