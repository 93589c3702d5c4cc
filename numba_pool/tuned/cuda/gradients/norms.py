"""The gradient of an Lp norm. For an element x of a window with norm n, it is ``(x / n)**(p - 1)``.

So pool again, to learn each window's norm. Each window's share is its gradient over ``n**(p - 1)``.
A `gather` adds up the shares over an element, and multiplies them by ``x**(p - 1)``. Those powers
leave float32's range at ordinary values, so all of this is done in float64.

An infinite p picks one element, as a maximum does, and passes it the gradient times its sign.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, INT64, adding_type, decoder, like
from ...._engine.arrays.views import View, packed
from ...._engine.operator import Family
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number, State, any_power, whole_power
from ...rows import Planner
from ..indexing import Index
from . import gather
from .averages import plan_shares, share_adder
from .gather import Rule
from .maxima import winner_adder

Power = Callable[[Number, Number], State]


@functools.cache
def _power_rules(raise_to: Power, source: np.dtype) -> tuple[Callable[..., Number], Rule]:
    decode = decoder(source)

    @register_jitable
    def over_norm(share: Number, norms: np.ndarray, offset: Index, power: float) -> Number:
        """A window whose powers add up to 0 passes nothing on."""
        norm = norms[offset]
        is_flat = norm == 0 or (power < 0 and math.isinf(norm))
        return 0.0 if is_flat else share / raise_to(norm, power - 1)[0]

    @register_jitable
    def times_power(total: Number, input: np.ndarray, offset: Index, constants: tuple) -> Number:
        slope = raise_to(np.float64(decode(input[offset])), constants[0] - 1)[0]
        return total * slope if total != 0 else total  # and not 0 * inf

    return over_norm, Rule(share_adder(FLOAT64, 1), times_power, 1)


@functools.cache
def _sign_rule(gradient_type: np.dtype, source: np.dtype) -> Rule:
    decode = decoder(source)

    @register_jitable
    def times_sign(total: Number, input: np.ndarray, offset: Index, constants: tuple) -> Number:
        value = decode(input[offset])
        sign = like(1 if value > 0 else -1 if value < 0 else value, total)
        return total * sign if total != 0 else total

    return Rule(winner_adder(gradient_type, 1), times_sign, 1)


def plan(plan_forward: Planner, problem: KernelProblem) -> Kernel:
    source, power = problem.arrays["input"], problem.reduction.numbers.parameter
    if math.isinf(power):
        return _plan_extreme(plan_forward, problem)
    arrays = {"input": source, "output": FLOAT64}
    pool = plan_forward(replace(problem, family=Family.FORWARD, arrays=arrays))
    over_norm, rule = _power_rules(whole_power if power - 1 in range(16) else any_power, source)
    find_shares = plan_shares(problem, FLOAT64, over_norm)
    add_shares = gather.plan(problem, rule, FLOAT64, (power,), "shares", "input")

    def run(grad_output: View, input: View, grad_input: View) -> None:
        shares = grad_output.place.scratch(packed((grad_output.size,), FLOAT64))
        pool(input, shares)  # the norms, which the shares then replace
        find_shares(grad_output, shares)
        add_shares(shares, input, grad_input)

    return run


def _plan_extreme(plan_forward: Planner, problem: KernelProblem) -> Kernel:
    source = problem.arrays["input"]
    arrays = {"input": source, "output": adding_type([source]), "indices": INT64}
    pool = plan_forward(replace(problem, family=Family.FORWARD, arrays=arrays))
    rule = _sign_rule(problem.source, source)
    add_gradients = gather.plan(problem, rule, problem.source, (), "shares", "indices", "input")

    def run(grad_output: View, input: View, grad_input: View) -> None:
        norms = grad_output.place.scratch(packed((grad_output.size,), arrays["output"]))
        winners = grad_output.place.scratch(packed((grad_output.size,), INT64))
        pool(input, norms, winners)
        add_gradients(grad_output, winners, input, grad_input)

    return run
