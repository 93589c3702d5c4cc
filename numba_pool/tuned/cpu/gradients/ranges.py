"""Sharing one loop among threads, for kernels whose first two arguments are its start and stop."""

from collections.abc import Callable

import numpy as np
from numba import config

from ...._engine.arrays.rounding import stored
from ...._engine.arrays.views import Shape
from ...._engine.problem import KernelProblem
from ..threads import Call, Operand, PerTask, in_parallel, launcher

TASKS_PER_THREAD = 4  # so that the shares are still even if a call gets only some of the threads


def in_ranges(
    problem: KernelProblem,
    kernel: Callable[..., int | None],
    count: int,
    *arguments: object,
    scratch: int = 0,
) -> Callable[..., int]:
    """Give a function of some views that runs ``kernel(start, stop, *arguments)`` up to `count`."""
    parallel = in_parallel(problem)
    tasks = min(count, TASKS_PER_THREAD * config.NUMBA_NUM_THREADS) if parallel else 1
    edges = (np.arange(tasks + 1) * count // tasks).view(PerTask)
    call = Call(kernel, (edges[:-1], edges[1:], *arguments))
    return launcher([call], (tasks,), parallel, scratch)


def operands(*arrays: tuple[np.dtype, Shape]) -> list[Operand]:
    """Describe the views of a launch, in order, by their dtype and the shape to see them in."""
    return [Operand(number, stored(dtype), shape) for number, (dtype, shape) in enumerate(arrays)]


def parts_per_image(problem: KernelProblem) -> int:
    """Count the parts that an image must be cut into, for every thread to get one."""
    return -(-config.NUMBA_NUM_THREADS // problem.outer) if in_parallel(problem) else 1
