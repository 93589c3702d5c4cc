"""The one cache of plans. A plan is a pure function of its key, so this changes only the time."""

import marshal
from collections.abc import Hashable
from typing import Any

import numpy as np

from .reduction import FUNCTIONS
from .run import Plan

MOST_PLANS = 1024
# A plan grows only with its arguments, since edges can be long, and stays within about ten times
# their size. So these limits are on the arguments, as they are written in a key.
MOST_BYTES = 2**20
# A call with a longer sequence or a larger array among its arguments is planned anew each time.
LONGEST, LARGEST = 2**12, 2**17  # entries, and bytes

_plans: dict[tuple[Hashable, bytes | str], Plan] = {}
_sizes: list[int] = []


class Bulky(tuple[Any, ...]):
    """Arguments that may be very long, as edges are. They are measured before they are copied."""


def recall(key: Hashable, arguments: Any) -> Plan | None:
    """Give the plan that was kept under `key` and `arguments`, if there is one."""
    try:
        # This is quick. Unlike ==, it tells 2 from 2.0 and 1 from True, however deep they lie.
        if plan := _plans.get((key, marshal.dumps(arguments, 2))):
            return plan
    except ValueError:  # the arguments hold a type that is not built in
        pass
    try:
        return _plans.get((key, _written(arguments)))
    except (TypeError, ValueError):
        return None


def keep(key: Hashable, arguments: Any, plan: Plan) -> None:
    try:
        written = _written(arguments)
    except (TypeError, ValueError):
        return
    # Starting afresh needs no lock, which a fork could leave taken, and planning is cheap.
    if len(_sizes) >= MOST_PLANS or sum(_sizes) > MOST_BYTES:
        forget()
    # A plan keeps a user's function and all that it reads, so only a few such plans may stay.
    _sizes.append(len(written) + (MOST_BYTES // FUNCTIONS if plan.holds_function else 0))
    built_in = "<" not in written  # marshal would take NumPy's numbers for their bare bytes
    _plans[key, marshal.dumps(arguments, 2) if built_in else written] = plan


def forget() -> None:
    _plans.clear()
    _sizes.clear()


def _written(value: Any) -> str:
    """Write a value out exactly. The name of any type that is not built in stands in <>."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return repr(value)
    if kind is dict:
        return _written(list(value.items()))
    if isinstance(value, tuple | list | range) and not value[LONGEST : LONGEST + 1]:
        name = kind.__name__ if kind in (tuple, list) else repr(kind)
        write = repr if {*map(type, value)} == {int} else _written  # which is quicker, for edges
        return f"{name}({','.join(map(write, value))})"
    numeric = (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf"
    if numeric and value.nbytes <= LARGEST:
        return f"<{value.dtype}>{value.shape}{value.tobytes().hex()}"
    raise TypeError
