"""What both devices share for `reduce_windows`: its seven axes, and how values are merged.

A maximum, minimum, sum or mean is a *fold*: it merges two values at a time, in any order, and has
a *neutral* value that stands in for whatever is missing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backend.dtypes import BOOL, FLOATS, adding_type, compare_type, highest_value, lowest_value
from .._backend.views import NOTHING, View
from .._core.operator import Family, Problem
from .._core.windows import Listed
from .._reduce.reduction import widest
from .axes import STRIDED, WHOLE, Axis, describe, trimmed
from .rows import Kernel, Planner

ADD, MAX, MIN = range(3)


class Fold(NamedTuple):
    """The constants that a kernel is compiled for."""

    merge: int
    number: Any  # the type that an element is read as
    real: Any  # the type that is merged in
    result: Any  # and the one that is converted, after any division
    divides: bool

    @property
    def neutral(self) -> Any:
        extreme = highest_value if self.merge == MIN else lowest_value
        return self.real(0) if self.merge == ADD else extreme(np.dtype(self.real))


def seven_axes(problem: Problem) -> list[Axis]:
    """List the axes in the order of memory: a run that is not pooled, then a pooled axis, ..."""
    runs = [Axis(STRIDED, size, size, 1) for size in problem.options[1]]
    depth, height, width = map(trimmed, describe(problem.windows, flatten=False))
    return [runs[0], depth, runs[1], height, runs[2], width, runs[3]]


def most_taps(axis: Axis) -> int:
    return min(axis.kernel, -(-axis.size // axis.dilation))


def is_even(axis: Axis) -> bool:
    """Tell whether window i has all its taps, and starts at ``i * stride``."""
    end = (axis.windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation
    return axis.kind in (STRIDED, WHOLE) and axis.before == 0 and end < axis.size


def describe_fold(problem: Problem, additions: int) -> Fold:
    """Choose the narrowest types that are safe, if a term passes through so many additions."""
    (source, target), name = problem.dtypes, problem.options[0].reducer.name
    number = compare_type(source)
    if name in ("max", "min"):
        return Fold(MAX if name == "max" else MIN, number, number, number, False)
    divides = name == "mean"
    if source in FLOATS:
        real = adding_type(problem.dtypes, additions).type
        return Fold(ADD, number, real, real, divides)
    largest = math.prod(map(most_taps, seven_axes(problem))) << 8 * source.itemsize
    sign = "i" if source.kind == "i" else "u"
    roomy = [np.dtype(f"{sign}{size}").type for size in (2, 4, 8) if largest <= 1 << 8 * size]
    if not divides:
        return Fold(ADD, number, (*roomy, widest(source).type)[0], widest(source).type, False)
    # Below this, float32 cannot round a quotient onto a tie or across one.
    exact = largest <= 2**22 and target not in FLOATS and target != BOOL
    return Fold(ADD, number, (*roomy, np.float64)[0], np.float32 if exact else np.float64, True)


def as_pooling(problem: Problem) -> Problem | None:
    """Restate a fold as the maximum or the average that the other functions take, if it is one."""
    (reduction, runs), (source, target) = problem.options, problem.dtypes
    name, between = reduction.reducer.name, runs[1] * runs[2]
    if reduction.skips or between > 1 or source != target or isinstance(problem.windows, Listed):
        return None
    problem = problem._replace(scan=(0, 1, 2))  # NumPy does not say which zero is the maximum
    if name == "max":
        return problem._replace(family=Family.MAX, options=())
    if name in ("sum", "mean") and source in FLOATS:
        return problem._replace(family=Family.AVERAGE, options=(False, float(name == "sum")))
    return None


def plan_as_pooling(part: Planner, problem: Problem) -> Kernel | None:
    pooling = as_pooling(problem)
    pool = pooling and part(pooling)
    indices = [NOTHING] * (problem.options[0].reducer.name == "max")

    def run(input: View, mask: View, output: View, vacant: View) -> None:
        pool(input, output if output.dtype == input.dtype else output.view(input.dtype), *indices)  # type: ignore[misc]

    return run if pool else None
