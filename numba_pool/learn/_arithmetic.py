"""`math`, `max` and `min` as compiled code has them, where that is not as Python has them."""

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._warps import Undefined


def _never_raising(name: str) -> Callable[..., Any]:
    """Give inf or NaN where Python raises, as for ``exp(1000)`` and ``log(0)``."""

    def function(*numbers: Any) -> Any:
        try:
            return getattr(math, name)(*numbers)
        except (OverflowError, ValueError):
            return getattr(np, "power" if name == "pow" else name)(*map(np.float64, numbers))

    return function


def compiled_math(float_rounding: bool) -> SimpleNamespace:
    """Stand in for `math`. On a GPU, `floor`, `ceil` and `trunc` give floats."""
    raising = "exp", "expm1", "log", "log1p", "log2", "log10", "pow", "sqrt"
    changed = {name: _never_raising(name) for name in raising}
    if float_rounding:
        changed |= {name: getattr(np, name) for name in ("floor", "ceil", "trunc")}
    return SimpleNamespace(**vars(math) | changed)


def _passing_over_nan(pick: Callable[..., Any], *values: Any, **options: Any) -> Any:
    if len(values) == 1 and type(values[0]) is not tuple:  # a plain loop, on a GPU too
        return pick(values[0], **options)
    listed = list(values[0]) if len(values) == 1 else values
    numbers = [value for value in listed if value == value]
    if len(numbers) < len(listed):
        numbers = [value for value in listed if type(value) is Undefined] or numbers
    return pick(numbers or listed, **options)


# A GPU's max and min ignore a NaN. Python's keep one that comes first.
EXTREMES = {pick.__name__: functools.partial(_passing_over_nan, pick) for pick in (max, min)}
