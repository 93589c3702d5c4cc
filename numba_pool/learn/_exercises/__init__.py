"""The course's exercises, made as a teacher makes them: of a NumPy function and a list of cases.

The cases go from the plain to the awkward. A hint first points the way. What gives the answer
away stands between ``||`` and ``||``, and is shown only to those who ask.
"""

from typing import Any

from .._cases import Exercise
from .._checker import Verdict, judge
from .._rebinding import python_function
from . import (
    beyond,
    capstone,
    classics,
    coalescing,
    cpu,
    first_kernels,
    geometry,
    gradients,
    reductions,
    scans,
)

_TOPICS = (
    first_kernels,
    geometry,
    gradients,
    coalescing,
    reductions,
    scans,
    beyond,
    capstone,
    classics,
    cpu,
)
COURSE = {exercise.name: exercise for topic in _TOPICS for exercise in topic.EXERCISES}


def check(exercise: str | Exercise, answer: Any, *, spoilers: bool = False) -> Verdict:
    """Run an answer on an exercise's cases, and report the first thing that is wrong, with a hint.

    `exercise` is an `Exercise`, or the name of one of the course's. A CUDA kernel must also keep
    to CUDA Python's rules, and share the work among its threads. With `spoilers`, the hint may
    give the answer away.

    Examples
    --------
    >>> check("adaptive_max", lambda row, count: row.reshape(count, -1).max(axis=1)).passed
    False
    """
    chosen = COURSE.get(exercise) if isinstance(exercise, str) else exercise
    if not isinstance(chosen, Exercise):
        names = ", ".join(sorted(COURSE))
        raise ValueError(f"check: there is no exercise {exercise!r}. Try {names}.")
    if not (callable(answer) if chosen.kind == "function" else python_function(answer)):
        raise TypeError(f"check: answer must be a function, not {type(answer).__name__}.")
    return judge(chosen, answer, spoilers)
