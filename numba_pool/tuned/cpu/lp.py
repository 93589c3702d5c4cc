"""The backward pass of Lp pooling on the CPU, put together from other kernels."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from ..._engine.arrays.dtypes import BITS, INT64, convert_on_host
from ..._engine.arrays.libraries import HOST
from ..._engine.arrays.views import View, packed
from ..._engine.elementwise import where
from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import Demand, raised
from ..rows import Kernel, Planner
from .simd import vector_of
from .simd_memory import load_edge, store
from .threads import runner
from .tiles import task_size


@functools.cache
def _slope_kernel(real: Any) -> Any:
    @njit
    def times_slopes(
        task: int,
        shares: np.ndarray,
        input: np.ndarray,
        target: np.ndarray,
        each: int,
        power: float,
    ) -> None:
        """Multiply by ``input ** power``, but leave 0 where no gradient came."""
        stop, lanes = min(task * each + each, len(target)), vector_of(real(0), 16)
        for at in range(task * each, stop, 16):
            share = load_edge(shares, at, lanes, True)
            (slope,) = raised(load_edge(input, at, lanes, True), real(power))
            store(target, at, stop, where(share != 0, share * slope, share))

    return times_slopes


def _forward(problem: KernelProblem, **more: np.dtype) -> KernelProblem:
    """Describe pooling the input again, into the type that the gradient is worked out in."""
    source, power = problem.arrays["input"], problem.reduction.numbers.parameter
    dtype = problem.reducer.working_type(Demand(source, problem.source, 1, 1, power))
    arrays = {"input": source, "output": dtype if dtype.kind == "f" else np.dtype(float), **more}
    return replace(problem, family=Family.FORWARD, arrays=arrays)


def _scratch(like: View, *dtypes: np.dtype) -> list[View]:
    return [HOST.scratch(packed((like.size,), dtype)) for dtype in dtypes]


def picks(problem: KernelProblem) -> bool:
    return problem.reducer.beats is not None


def plan_sums(part: Planner, problem: KernelProblem) -> Kernel | None:
    """Pool again, since a window's norm y gives the slope of its element x: (x / y) ** (p - 1)."""
    power, forward = problem.reduction.numbers.parameter, _forward(problem)
    dtype: Any
    dtype, size = forward.target, problem.planes * math.prod(problem.windows.shape)
    arrays = {"grad_output": dtype, "output": dtype}
    pool, spread = (
        part(forward),
        part(replace(problem, family=Family.AVERAGE_BACKWARD, arrays=arrays)),
    )
    each = task_size(size)
    slopes = runner(problem, _slope_kernel(dtype.type), -(-size // each), each, power - 1)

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
        sums = grad_input if grad_input.dtype == dtype else _scratch(input, dtype)[0]
        spread(weights, sums)
        slopes(sums, input, grad_input)

    return run if pool and spread else None


def plan_extremes(part: Planner, problem: KernelProblem) -> Kernel | None:
    """This is the backward pass of a maximum, once each gradient has its winner's sign."""
    forward = _forward(problem, indices=INT64)
    source, dtype, bits = forward.source, forward.target, BITS[forward.source.itemsize]

    def following(family: Family, given: np.dtype, made: np.dtype) -> Kernel:
        arrays = {"grad_output": given, "indices": INT64, "output": made}
        return part(replace(problem, family=family, arrays=arrays))

    pick, take = part(forward), following(Family.UNPOOL_BACKWARD, bits, bits)
    spread = following(Family.MAX_BACKWARD, dtype, problem.target)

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

    return run if pick else None
