"""A row of a device's table of kernels, and finding the first row that applies."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._engine.operator import Family
from .._engine.problem import KernelProblem
from .._engine.run import Kernel
from ..reducers import Reducer

# Works out, once, all that does not depend on the arrays' contents. It gives a `Kernel`, or None if
# a part that it needs has none.
Planner = Callable[[KernelProblem], Any]


class Row(NamedTuple):
    """One kernel, and the calls that it is for.

    Attributes
    ----------
    takes
        Kinds of reducer, such as `Rank`, and families other than the forward one.
    reason
        Why the kernel suits these calls, as `explain` shows it.
    footprints
        Whether it also takes windows that have a footprint.
    """

    takes: set[type[Reducer] | Family]
    applies: Callable[[KernelProblem], bool]
    plan: Planner
    reason: str
    footprints: bool = False


def always(problem: KernelProblem) -> bool:
    return True


def first_match(table: Sequence[Row], problem: KernelProblem) -> tuple[Kernel, str] | None:
    kinds = type(problem.reducer).__mro__ if problem.family is Family.FORWARD else [problem.family]
    for row in table:
        takes = row.takes.intersection(kinds) and (row.footprints or problem.footprint is None)
        if takes and row.applies(problem) and (run := row.plan(problem)):
            return run, row.reason
    return None


def kernel_from(table: Sequence[Row], problem: KernelProblem) -> Kernel | None:
    """Plan one part of a row that is put together from others."""
    match = first_match(table, problem)
    return match and match[0]
