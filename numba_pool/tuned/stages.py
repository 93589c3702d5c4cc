"""Global pooling of a few large planes, in two stages, on either device.

A window is pooled by one CPU thread or one GPU block at most, so three planes would leave nearly
the whole machine idle. Pool each plane in runs instead, and then pool the runs' results.
"""

import math

import numpy as np

from .._backend.dtypes import BITS, FLOAT64
from .._backend.views import View, packed
from .._core.operator import Family, Problem
from .._core.windows import adaptive, strided
from .axes import WHOLE, describe
from .rows import Kernel, Planner

RUN = 4096  # points
LEAST_RUNS = 8
MOST_PLANES = 1024  # on a GPU, beyond which there are blocks enough
MOST_SHEETS = 32  # on the CPU, beyond which there are tasks enough
LEAST_SHEET = 2**18  # elements, for the CPU to gain more than a second stage costs


def applies(problem: Problem) -> bool:
    points = math.prod(problem.windows.shape)
    if problem.on_gpu:
        few = problem.batches * problem.channels <= MOST_PLANES
    else:
        few = problem.sheets <= MOST_SHEETS and points * problem.inner >= LEAST_SHEET
    whole = all(axis.kind == WHOLE for axis in describe(problem.windows))
    return whole and few and points >= LEAST_RUNS * RUN


def plan(part: Planner, problem: Problem) -> Kernel | None:
    points = math.prod(problem.windows.shape)
    runs = strided((points,), RUN, ceil_mode=True)
    first = problem._replace(windows=runs)
    second = problem._replace(windows=adaptive(runs.pooled, 1))
    planes = problem.batches * problem.channels

    def scratch(beside: View, dtype: np.dtype, each: int = runs.pooled[0]) -> View:
        return beside.place.scratch(packed((planes * each,), dtype))

    if problem.family is Family.AVERAGE:
        source, target = problem.dtypes
        divisor = problem.averaging[1] or float(points)
        add = part(first._replace(dtypes=(source, FLOAT64), options=(False, 1.0)))
        finish = part(second._replace(dtypes=(FLOAT64, target), options=(False, divisor)))

        def average(input: View, output: View) -> None:
            sums = scratch(input, FLOAT64)
            add(input, sums)
            finish(sums, output)

        return average if add and finish else None

    pool_runs, finish, index = part(first), part(second), problem.dtypes[-1]
    bits = BITS[index.itemsize]
    look_up = part(second._replace(family=Family.UNPOOL_BACKWARD, dtypes=(bits, index, bits)))

    def maximum(input: View, output: View, indices: View) -> None:
        maxima, winners, best_runs = scratch(input, input.dtype), indices, indices
        if problem.with_indices:
            winners, best_runs = scratch(input, index), scratch(input, index, 1)
        pool_runs(input, maxima, winners)
        finish(maxima, output, best_runs)
        if problem.with_indices:
            look_up(winners.view(bits), best_runs, indices.view(bits))

    return maximum if pool_runs and finish else None
