"""The second look of `tuned.ties`, on a GPU."""

import functools
from typing import Any

import numpy as np

from ..._backend.cuda import cuda
from ..._core.operator import Problem
from ...intervals import Triple
from ..axes import Axes, describe, shapes
from ..rows import Kernel
from ..ties import is_tied, settled
from .grid import Variant, Walk, locate, plan_walk, points, table_maker, window_runs


@functools.cache
def _kernel(variant: Variant) -> Any:
    _, offset, interleaved, _ = variant

    @cuda.jit
    def settle_ties(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        axes: Axes,
        walk: Walk,
        scan: Triple,
        limits: tuple[int, int],
    ) -> None:
        spot = locate(cuda.grid(1), walk, shapes(axes)[1], interleaved, offset)
        for turn in range(spot.turns):
            target = spot.target + turn * walk.target_leap
            if is_tied(output[target], limits[0], limits[1]):
                slabs, rows, columns = window_runs(spot.position, axes, table, np.int64)
                first = spot.source + turn * walk.source_leap
                first += (slabs.start + rows.start + columns.start) * walk.inner
                if (output[target] | input[first]) & limits[0] == 0:
                    continue  # in an empty background the first tap is the zero, in any order
                counts = (
                    len(range(slabs.start, slabs.stop, slabs.step)),
                    len(range(rows.start, rows.stop, rows.step)),
                    len(range(columns.start, columns.stop, columns.step)),
                )
                steps = slabs.step * walk.inner, rows.step * walk.inner, columns.step * walk.inner
                output[target] = settled(input, first, counts, steps, scan, output[target], limits)

    return settle_ties


def plan(problem: Problem, magnitude: int, infinity: int) -> Kernel:
    axes, table = describe(problem.windows, flatten=False), table_maker(problem.windows)
    variant, prepare = plan_walk(problem, axes, points(problem.windows), 1)
    launch = prepare(_kernel(variant), problem.scan, (magnitude, infinity))
    return lambda input, output: launch(input, table(input), output)
