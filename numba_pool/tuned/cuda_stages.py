"""Global pooling of a few large planes on a GPU, in two stages.

A window is pooled by one block at most, so three planes would leave nearly the whole GPU idle.
Pool each plane in runs instead, and then pool the runs' results.
"""

import math
from collections.abc import Callable
from typing import Any

from .. import _windows
from .._device import DeviceView
from .._dtypes import BITS, FLOAT64, INT64
from .._problem import Problem
from .axes import WHOLE, describe

RUN = 4096  # elements
LEAST_RUNS = 8
MOST_PLANES = 1024  # beyond which there are blocks enough


def pays(problem: Problem) -> bool:
    if not problem.on_gpu or problem.operation not in ("max", "average"):
        return False
    whole = all(axis.kind == WHOLE for axis in describe(problem.windows))
    few = problem.batches * problem.channels <= MOST_PLANES
    return whole and few and math.prod(problem.windows.shape) >= LEAST_RUNS * RUN


def plan_stages(problem: Problem, plan: Callable[[Problem], Any]) -> Callable[..., None]:
    points = math.prod(problem.windows.shape)
    runs = _windows.strided((points,), RUN, None, 0, 1, ceil_mode=True)
    first = problem._replace(windows=runs)
    second = problem._replace(windows=_windows.adaptive(runs.pooled, 1))
    shape = (problem.batches * problem.channels * runs.pooled[0],)

    if problem.operation == "average":
        source, target = problem.dtypes
        divisor = (problem.options and problem.options[1]) or float(points)
        add = plan(first._replace(dtypes=(source, FLOAT64), options=(False, 1.0)))
        finish = plan(second._replace(dtypes=(FLOAT64, target), options=(False, divisor)))

        def average(input: DeviceView, output: DeviceView) -> None:
            sums = input.place.scratch(shape, FLOAT64)
            add(input, sums)
            finish(sums, output)

        return average

    pool_runs, finish = plan(first), plan(second)
    look_up = plan(second._replace(operation="unpool_backward", dtypes=(BITS[8], INT64, BITS[8])))

    def maximum(input: DeviceView, output: DeviceView, indices: DeviceView) -> None:
        maxima, winners, best_runs = input.place.scratch(shape, input.dtype), indices, indices
        if problem.with_indices:
            winners = input.place.scratch(shape, INT64)
            best_runs = input.place.scratch((indices.size,), INT64)
        pool_runs(input, maxima, winners)
        finish(maxima, output, best_runs)
        if problem.with_indices:
            look_up(winners.view(BITS[8]), best_runs, indices.view(BITS[8]))

    return maximum
