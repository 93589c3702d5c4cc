"""The course's exercises. Each is a list of cases, from the plain to the awkward.

The expected results come from NumPy, so that no kernel has to compile before a check.
"""

from typing import Any

from .._checker import Verdict, judge
from .._rebinding import python_function
from . import capstone, geometry, memory, reductions, scatter, windows

_TOPICS = windows, geometry, scatter, memory, reductions, capstone
_EXERCISES = {name: exercise for topic in _TOPICS for name, exercise in topic.EXERCISES.items()}


def check(exercise: str, answer: Any) -> Verdict:
    """Run an answer on an exercise's cases, and report the first thing that is wrong, with a hint.

    A CUDA kernel must also keep to CUDA Python's rules, and share the work among its threads.

    Examples
    --------
    >>> check("adaptive_max", lambda row, count: row.reshape(count, -1).max(axis=1)).passed
    False
    """
    if not isinstance(exercise, str) or exercise not in _EXERCISES:
        names = ", ".join(sorted(_EXERCISES))
        raise ValueError(f"check: there is no exercise {exercise!r}. Try {names}.")
    chosen = _EXERCISES[exercise]
    if not (callable(answer) if chosen.kind == "function" else python_function(answer)):
        raise TypeError(f"check: answer must be a function, not {type(answer).__name__}.")
    return judge(chosen, answer)
