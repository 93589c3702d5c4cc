"""A row of a table of kernels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._engine.operator import Family
from .._engine.problem import KernelProblem

# Takes a problem's inputs and outputs. One that follows indices may return how many were stray.
Kernel = Callable[..., Any]
Planner = Callable[[KernelProblem], Any]  # gives a kernel, or None if a part that it needs has none


class Row(NamedTuple):
    takes: set[Any]  # kinds of reducer, such as `Fold`, and families other than the forward one
    applies: Callable[[KernelProblem], bool]
    plan: Planner  # works out, once, all that does not depend on the arrays' contents
    reason: str
    footprints: bool = False  # whether it takes windows that have one


def always(problem: KernelProblem) -> bool:
    return True


def first_match(table: Sequence[Row], problem: KernelProblem) -> tuple[Kernel, str] | None:
    kind = type(problem.reducer) if problem.family is Family.FORWARD else problem.family
    for row in table:
        takes = kind in row.takes and (row.footprints or problem.footprint is None)
        if takes and row.applies(problem) and (run := row.plan(problem)):
            return run, row.reason
    return None


def kernel_from(table: Sequence[Row], problem: KernelProblem) -> Kernel | None:
    """Plan one part of a row that is put together from others."""
    match = first_match(table, problem)
    return match and match[0]
