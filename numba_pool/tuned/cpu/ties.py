"""The second look of `tuned.ties`, on the CPU."""

import numpy as np
from numba import njit

from ..._core.operator import Problem
from ..axes import bounds_table, describe, shapes
from ..rows import Kernel
from ..ties import is_tied, settled
from .threads import runner
from .tiles import list_windows, plan_tiles, row_start, unpack


@njit
def settle_ties(
    task: int,
    input: np.ndarray,
    output: np.ndarray,
    table: np.ndarray,
    layout: np.ndarray,
    order: np.ndarray,
    magnitude: int,
    infinity: int,
) -> None:
    axes, tile = unpack(layout, task)
    shape, inner, scan = shapes(axes)[0], tile.inner, (order[0], order[1], order[2])
    fronts, depths = list_windows(axes, 0, tile, table)
    tops, heights = list_windows(axes, 1, tile, table)
    lefts, widths = list_windows(axes, 2, tile, table)
    pitch = shape[2] * inner
    steps = axes[0].dilation * shape[1] * pitch, axes[1].dilation * pitch, axes[2].dilation * inner

    for sheet in range(tile.first_sheet, tile.stop_sheet):
        for slab in range(tile.extent[0]):
            for row in range(tile.extent[1]):
                target, ties = row_start(tile, sheet, slab, row), 0
                for place in range(target, target + tile.extent[2] * inner):  # in vectors
                    ties += is_tied(output[np.uint64(place)], magnitude, infinity)
                line = ((sheet * shape[0] + fronts[slab]) * shape[1] + tops[row]) * pitch
                for column in range(tile.extent[2] if ties else 0):
                    for channel in range(inner):
                        at = np.uint64(target + column * inner + channel)
                        first = line + lefts[np.uint64(column)] * inner + channel
                        # In an empty background the first tap is the zero, in any order.
                        known = (output[at] | input[np.uint64(first)]) & magnitude == 0
                        if not known and is_tied(output[at], magnitude, infinity):
                            counts = depths[slab], heights[row], widths[column]
                            limits = magnitude, infinity
                            output[at] = settled(
                                input, first, counts, steps, scan, output[at], limits
                            )


def plan(problem: Problem, magnitude: int, infinity: int) -> Kernel:
    windows, scan = problem.windows, np.array(problem.scan, np.int64)
    tasks, layout = plan_tiles(problem, describe(windows, flatten=False), windows.out_shape)
    constants = bounds_table(windows), layout, scan, magnitude, infinity
    return runner(problem, settle_ties, tasks, *constants)
