"""Lp pooling on the CPU, put together from other kernels: sums, or for an infinite p, maxima."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BITS, INT64, as_bits, convert_on_host
from .._problem import Problem
from . import cpu_doubling, cpu_scatter
from .axes import describe
from .cpu_sum import plan_sum
from .cpu_terms import working_type
from .cpu_tiles import NO_SAMPLES

_NO_INDICES = np.empty(0, INT64)


def plan_lp(problem: Problem) -> Callable[..., Any] | None:
    (power,), windows = problem.options, problem.windows
    if math.isinf(power):
        pick = _plan_extremes(problem)
        return pick and (lambda input, output: pick(input, NO_SAMPLES, output, _NO_INDICES))
    axes = describe(windows, flatten=problem.operation == "lp" and not problem.interleaved)
    return plan_sum(problem, axes, float(math.prod(windows.kernel)), power)


def _plan_extremes(problem: Problem) -> Callable[..., Any] | None:
    axes = describe(problem.windows, flatten=False)
    if not cpu_doubling.fits(problem, axes):
        return None
    real, sign = working_type(problem.dtypes[:1], 0), 1 if problem.options[0] > 0 else -1
    return cpu_doubling.plan_max(problem, axes, real, sign=sign)


def plan_lp_backward(problem: Problem) -> Callable[..., Any] | None:
    """Pool again, since a window's norm y gives the slope of its element x: (x / y) ** (p - 1)."""
    (power,) = problem.options
    dtype = np.dtype(working_type(problem.dtypes, 1, power))
    forward = problem._replace(operation="lp", dtypes=(problem.dtypes[1], dtype))
    if math.isinf(power):
        return _plan_extremes_backward(problem, forward)
    pool, spread = plan_lp(forward), plan_lp(problem)
    if pool is None or spread is None:
        return None

    def run(grad_output: np.ndarray, input: np.ndarray, grad_input: np.ndarray) -> None:
        norms, shares = np.empty_like(grad_output, dtype), np.empty_like(grad_output, dtype)
        pool(input, norms)
        convert_on_host(grad_output, shares)
        flat = (norms == 0) | np.isinf(norms) if power < 0 else norms == 0
        with np.errstate(all="ignore"):
            norms **= power - 1
            shares /= norms
        shares[flat] = 0
        spread(shares, input, grad_input)

    return run


def _plan_extremes_backward(problem: Problem, forward: Problem) -> Callable[..., Any] | None:
    """This is the backward pass of a maximum, once each gradient has its winner's sign."""
    pick = _plan_extremes(forward._replace(with_indices=True))
    if pick is None:
        return None
    (source, dtype), bits = forward.dtypes, BITS[forward.dtypes[0].itemsize]
    take = cpu_scatter.plan_unpool_backward(problem._replace(dtypes=(bits, INT64, bits)))
    scatter = cpu_scatter.plan_max_backward(problem)

    def run(grad_output: np.ndarray, input: np.ndarray, grad_input: np.ndarray) -> None:
        signs, shares = np.empty_like(grad_output, dtype), np.empty_like(grad_output, dtype)
        indices, winners = np.empty_like(grad_output, INT64), np.empty_like(grad_output, source)
        pick(input, NO_SAMPLES, signs, indices)
        take(as_bits(input), indices, as_bits(winners))
        convert_on_host(winners, signs)
        convert_on_host(grad_output, shares)
        with np.errstate(invalid="ignore"):
            shares *= np.sign(signs)
        scatter(shares, indices, grad_input)

    return run
