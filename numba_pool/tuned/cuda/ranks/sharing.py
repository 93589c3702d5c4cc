"""How many threads and blocks share a large window."""

import math

from ...._engine.problem import KernelProblem
from ....intervals import Triple
from ....launch import MAX_GRID, blocks_for
from ..launching import BLOCK, FULL_GPU, WARP

TAPS_PER_THREAD = 16  # below which a thread's fixed costs outweigh its counting
SCRATCH = 2**24  # elements in all the blocks' arrays in global memory, unless one needs more


def blocks_per_window(problem: KernelProblem) -> tuple[Triple, Triple]:
    """Give a grid and a block. The grid has windows along x, and each one's blocks along y."""
    windows = problem.planes * math.prod(problem.windows.out_shape)
    wanted = blocks_for(problem.windows.most_taps, TAPS_PER_THREAD)  # threads for a window
    threads = min(blocks_for(wanted, WARP) * WARP, BLOCK)
    parts = max(min(wanted, 2 * FULL_GPU // windows) // threads, 1)
    return (min(windows, MAX_GRID[0]), parts, 1), (threads, 1, 1)
