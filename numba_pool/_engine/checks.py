"""Arguments in: sizes, flags and numbers, checked and put into one form."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from .errors import Refusal, show

Size = SupportsIndex | Sequence[SupportsIndex]
OutputSize = SupportsIndex | Sequence[SupportsIndex | None] | None
Padding = SupportsIndex | Sequence[Size] | str

LIMIT = 2**31  # keeps every product in a window's arithmetic within int64
MAX_SIZE = 2**63  # of an axis


def integer(name: str, value: Any, lowest: int = 1, limit: int = LIMIT) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise Refusal(TypeError, f"{name} takes whole numbers, not {show(value)}") from None
    if number < lowest:
        raise Refusal(ValueError, f"{name} must be at least {lowest}, not {show(number)}")
    if number >= limit:
        power = limit.bit_length() - 1
        raise Refusal(ValueError, f"{name} must be below 2**{power}, not {show(number)}")
    return number


def real(name: str, value: Any) -> float:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise Refusal(TypeError, f"{name} takes real numbers, not {show(value)}")
    try:
        return float(value)
    except OverflowError:
        raise Refusal(ValueError, f"{name} is too large: {show(value)}") from None


def flag(name: str, value: Any) -> bool:
    if value is False or value is True:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise Refusal(TypeError, f"{name} must be True or False, not {show(value)}")


def is_sequence(value: Any) -> bool:
    if isinstance(value, int):  # torch.compile cannot ask a symbolic size for `ndim`
        return False
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def listed(value: Any) -> list[Any]:
    """Give the items of a sequence, or a list of one value that is no sequence."""
    return list(value) if is_sequence(value) else [value]


def per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    """Spread one value, or a sequence of one, over all the pooled axes."""
    if not is_sequence(value):
        return (value,) * rank
    if len(value) not in (1, rank):
        problem = f"{name} must be one value or one for each of the {rank} pooled axes"
        raise Refusal(ValueError, f"{problem}, not {show(value)}")
    return tuple(value) * (rank // len(value))


def sizes(name: str, value: Any, rank: int, lowest: int = 1, limit: int = LIMIT) -> tuple[int, ...]:
    return tuple([integer(name, item, lowest, limit) for item in per_axis(name, value, rank)])


def strides(value: Any, kernel: tuple[int, ...]) -> tuple[int, ...]:
    if value is None or (is_sequence(value) and len(value) == 0):
        return kernel
    return sizes("stride", value, len(kernel))


def paddings(value: Any, rank: int) -> tuple[tuple[int, int], ...] | None:
    """Give ``(before, after)`` for each axis, or None for ``"same"``."""
    if isinstance(value, str):
        if value not in ("same", "valid"):
            raise Refusal(ValueError, f'padding must be "same", "valid" or sizes, not {value!r}')
        return None if value == "same" else ((0, 0),) * rank
    if rank == 1 and is_sequence(value) and len(value) == 2:
        value = (value,)
    pairs = []
    for item in per_axis("padding", value, rank):
        pair = tuple(item) if is_sequence(item) else (item, item)
        if len(pair) != 2:
            problem = "padding takes a number or a (before, after) pair for each axis"
            raise Refusal(ValueError, f"{problem}, not {show(item)}")
        pairs.append((integer("padding", pair[0], 0), integer("padding", pair[1], 0)))
    return tuple(pairs)


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        problem = f"rng must be a seed of 0 or more or a NumPy Generator, not {show(rng)}"
        raise Refusal(type(error), problem) from None
