"""Lp pooling on the CPU, put together from other kernels: sums, or for an infinite p, maxima."""

import math

import numpy as np

from ..._backend.arrays import HOST
from ..._backend.dtypes import BITS, INT64, convert_on_host
from ..._backend.views import NOTHING, View, packed
from ..._core.operator import Family, Problem
from ..axes import describe
from ..rows import Kernel, Planner
from . import doubling, scatter
from .terms import working_type
from .tiles import NO_SAMPLES


def is_infinite(problem: Problem) -> bool:
    return math.isinf(problem.options[0])


def is_finite(problem: Problem) -> bool:
    return not is_infinite(problem)


def plan_extremes(problem: Problem) -> Kernel | None:
    """The kernel can also be given an array for the winners' indices."""
    axes = describe(problem.windows, flatten=False)
    if not doubling.fits(problem, axes):
        return None
    real, sign = working_type(problem.dtypes[:1], 0), 1 if problem.options[0] > 0 else -1
    pick = doubling.plan_max(problem, axes, real, sign=sign)
    return lambda input, output, indices=NOTHING: pick(input, NO_SAMPLES, output, indices)


def _forward(problem: Problem) -> Problem:
    dtype = np.dtype(working_type(problem.dtypes, 1, *problem.options))
    return problem._replace(family=Family.LP, dtypes=(problem.dtypes[1], dtype))


def _scratch(like: View, *dtypes: np.dtype) -> list[View]:
    return [HOST.scratch(packed((like.size,), dtype)) for dtype in dtypes]


def plan_backward(plan_sum: Planner, problem: Problem) -> Kernel | None:
    """Pool again, since a window's norm y gives the slope of its element x: (x / y) ** (p - 1)."""
    (power,), forward = problem.options, _forward(problem)
    pool, spread, dtype = plan_sum(forward), plan_sum(problem), forward.dtypes[1]

    def run(grad_output: View, input: View, grad_input: View) -> None:
        pooled, weights = _scratch(grad_output, dtype, dtype)
        pool(input, pooled)
        norms, shares = pooled.numpy(), weights.numpy()
        convert_on_host(grad_output.flat().numpy(), shares)
        flat = (norms == 0) | np.isinf(norms) if power < 0 else norms == 0
        with np.errstate(all="ignore"):
            norms **= power - 1
            shares /= norms
        shares[flat] = 0
        spread(weights, input, grad_input)

    return run if pool and spread else None


def plan_extremes_backward(problem: Problem) -> Kernel | None:
    """This is the backward pass of a maximum, once each gradient has its winner's sign."""
    forward = _forward(problem)._replace(with_indices=True)
    pick = plan_extremes(forward)
    if pick is None:
        return None
    (source, dtype), bits = forward.dtypes, BITS[forward.dtypes[0].itemsize]
    take = scatter.plan_take(problem._replace(dtypes=(bits, INT64, bits)))
    spread = scatter.plan_scatter(problem._replace(family=Family.MAX_BACKWARD))

    def run(grad_output: View, input: View, grad_input: View) -> None:
        pooled, weights, indices, winners = _scratch(grad_output, dtype, dtype, INT64, source)
        pick(input, pooled, indices)
        take(input.view(bits), indices, winners.view(bits))
        signs, shares = pooled.numpy(), weights.numpy()
        convert_on_host(winners.numpy(), signs)
        convert_on_host(grad_output.flat().numpy(), shares)
        with np.errstate(invalid="ignore"):
            shares *= np.sign(signs)
        spread(weights, indices, grad_input)

    return run
