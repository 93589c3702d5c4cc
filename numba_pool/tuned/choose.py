"""Pick the tuned kernel for a problem, from its device's table."""

from numba import config

from .._engine.problem import KernelProblem
from .._engine.run import Kernel
from ..reducers import FoldReducer
from . import positions
from .rows import first_match


def choose(problem: KernelProblem) -> tuple[Kernel, str] | None:
    """Give a function of the call's inputs and outputs and the reason for it, if there is one."""
    if problem.on_gpu:
        from .cuda.table import TABLE
    elif config.DISABLE_JIT:
        return None  # the launcher calls machine code by its address
    else:
        from .cpu.table import TABLE
    if not (isinstance(problem.reducer, FoldReducer) and problem.reducer.gives_position):
        return first_match(TABLE, problem)
    match = first_match(TABLE, positions.for_winners(problem))
    return match and (positions.numbering(match[0], problem), match[1])
