"""The second look of `tuned.ties`, on a GPU."""

import functools
from typing import Any

import numpy as np

from ..._backend.cuda import cuda
from ..._backend.device import Prepared
from ..._core.operator import Problem
from ...intervals import Triple
from ...launch import blocks_for
from ..axes import Axes, describe, shapes
from ..rows import Kernel
from ..ties import is_tied, settled
from .grid import BLOCK, TABLE, Walk, locate, offset_type, points, window_runs, wire

EACH = 4  # results for each thread
RESIDENT = 6  # blocks on a multiprocessor: the rare second look must not hoard registers


@functools.cache
def _kernel(offset: Any) -> Any:
    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def settle_ties(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        axes: Axes,
        walk: Walk,
        scan: Triple,
        limits: tuple[int, int],
    ) -> None:
        for target in range(cuda.grid(1), walk.sheets * walk.target_size, cuda.gridsize(1)):
            found = output[target]
            if not is_tied(found, limits[0], limits[1]):
                continue
            spot = locate(target, walk, shapes(axes)[1], True, offset)
            slabs, rows, columns = window_runs(spot.position, axes, table, np.int64)
            first = spot.source + (slabs.start + rows.start + columns.start) * walk.inner
            if (found | input[first]) & limits[0] == 0:
                continue  # in an empty background the first tap is the zero, in any order
            counts = (
                len(range(slabs.start, slabs.stop, slabs.step)),
                len(range(rows.start, rows.stop, rows.step)),
                len(range(columns.start, columns.stop, columns.step)),
            )
            steps = slabs.step * walk.inner, rows.step * walk.inner, columns.step * walk.inner
            output[target] = settled(input, first, counts, steps, scan, found, limits)

    return settle_ties


def plan(problem: Problem, magnitude: int, infinity: int) -> Kernel:
    axes = describe(problem.windows, flatten=False)
    sizes = [count * problem.inner for count in points(problem.windows)]
    walk = Walk(problem.sheets, problem.inner, sizes[0], sizes[1], 1, 0, 0, 1)
    threads = blocks_for(problem.sheets * sizes[1], EACH)
    grid, block = (blocks_for(threads, BLOCK), 1, 1), (min(threads, BLOCK), 1, 1)
    kernel = _kernel(offset_type(problem.sheets * max(sizes)))
    launch = Prepared(kernel, grid, block, (axes, walk, problem.scan, (magnitude, infinity)), True)
    return wire(launch, problem.windows, 0, TABLE, 1)
