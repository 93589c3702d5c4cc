"""The one cache of plans. A plan is a pure function of its key, so this changes only the time."""

import marshal
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")

MOST_PLANS = 1024
# A plan grows only with its arguments, since edges can be long, and stays within about ten times
# their size. So these limits are on the arguments, as they are spelled in a key.
MOST_BYTES = 2**20
LONGEST = 2**12  # entries in a sequence, beyond which a call is planned anew each time

_plans: dict[tuple[Any, ...], Any] = {}
_sizes: list[int] = []


def recall(head: tuple[Any, ...], arguments: Any) -> Any:
    """Give what `remember` has kept for arguments of Python's own types, or None. This is quick."""
    try:
        # Unlike ==, this tells 2 from 2.0 and 1 from True, however deep in a tuple they are.
        return _plans.get((head, marshal.dumps(arguments, 2)))
    except ValueError:
        return None


def remember(
    head: tuple[Any, ...], arguments: Any, make: Callable[[], Value], weight: int = 0
) -> Value:
    """Give ``make()``, calling it only if this `head` and these `arguments` are new.

    `weight` counts towards `MOST_BYTES`, for a plan that holds more than its arguments.
    """
    try:
        spelling = _spell(arguments)
    except (TypeError, ValueError):
        return make()
    if (plan := _plans.get((head, spelling))) is None:
        plan = make()
        # Starting afresh needs no lock, which a fork could leave taken, and planning is cheap.
        if len(_sizes) >= MOST_PLANS or sum(_sizes) > MOST_BYTES:
            forget()
        _sizes.append(len(spelling) + weight)
        _plans[head, spelling] = plan
        if "<" not in spelling:  # marshal would take NumPy's numbers for their bare bytes
            _plans[head, marshal.dumps(arguments, 2)] = plan
    return plan


def forget() -> None:
    _plans.clear()
    _sizes.clear()


def _spell(value: Any) -> str:
    """Write a value out exactly. The name of any type that is not built in stands in <>."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return repr(value)
    if kind is dict:
        return _spell(list(value.items()))
    if isinstance(value, tuple | list | range) and not value[LONGEST : LONGEST + 1]:
        name = kind.__name__ if kind in (tuple, list) else repr(kind)
        spell = repr if {*map(type, value)} == {int} else _spell  # which is quicker, for edges
        return f"{name}({','.join(map(spell, value))})"
    numeric = (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf"
    if numeric and value.size <= LONGEST:
        return f"<{value.dtype}>{value.shape}{value.tobytes().hex()}"
    raise TypeError
