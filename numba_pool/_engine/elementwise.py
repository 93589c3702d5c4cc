"""Steps of arithmetic that are spelled the same for one number and for a vector of them.

`reducers` is written with these, so one definition serves Python, a GPU thread and the CPU's
vectors. `tuned.cpu.simd` says what they do to a vector.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

_NUMBERS = types.Number, types.Boolean


def like(value: Any, example: Any) -> Any:
    """Convert `value` to the type of `example`.

    >>> like(3, 0.5)
    3.0
    """
    return type(example)(value)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Do ``chosen if condition else otherwise``, in the type of `otherwise`.

    >>> where(2 > 1, 3, 0.5)
    3.0
    """
    return type(otherwise)(chosen) if condition else otherwise


def widened(value: Any) -> Any:
    """Convert to float64."""
    return np.float64(value)


@overload(widened, strict=False)
def _widened(value):  # type: ignore[no-untyped-def]
    return widened if isinstance(value, _NUMBERS) else None


@overload(like, strict=False)
def _like(value, example):  # type: ignore[no-untyped-def]
    return like if isinstance(example, _NUMBERS) else None


@overload(where, strict=False)
def _where(condition, chosen, otherwise):  # type: ignore[no-untyped-def]
    return where if isinstance(otherwise, _NUMBERS) else None
