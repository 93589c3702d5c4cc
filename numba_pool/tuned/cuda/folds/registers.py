"""How much work a thread takes at once. The more registers it needs, the fewer threads can run."""

from ...._engine.problem import KernelProblem
from ..indexing import power_of_two_below
from ..vectors import vector_length
from .access import Stage

STATE_BYTES = 96  # that a thread has registers for
MOST_STATES = 8


def states_per_thread(stage: Stage) -> int:
    """A bare sum or maximum needs no registers for arithmetic, and so gets twice as many states."""
    buffers = stage.buffers
    most = min(power_of_two_below(STATE_BYTES // buffers.state_bytes), MOST_STATES)
    is_bare = (buffers.parts, buffers.integers) == (1, 0) and not stage.problem.numbers.parameter
    return 2 * most if is_bare and len(stage.problem.arrays) == 2 else most


def channels_per_thread(problem: KernelProblem) -> int:
    """Channels can share a tap only if they have no weights or fractional windows of their own."""
    if "second" in problem.arrays or "samples" in problem.arrays:
        return 1
    return vector_length(problem, problem.arrays.values())
