"""What the lanes of a warp give each other when they meet at a shuffle or a vote."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._events import WARP

EVERY_LANE = 2**WARP - 1

# The lane to read, from one's own lane and the low five bits of the last argument.
SHUFFLES: dict[str, Callable[[int, int], int]] = {
    "shfl_sync": lambda lane, source: source,
    "shfl_up_sync": operator.sub,
    "shfl_down_sync": operator.add,
    "shfl_xor_sync": operator.xor,
}


class Lanes(int):
    """A mask with a bit for each lane. It has 32 bits, where Numba's other integers have 64."""

    def __invert__(self) -> "Lanes":
        return Lanes(-self - 1)


def _mask(lanes: Any) -> Lanes:
    """Set the bits of `lanes` in an int32, as Numba does: lane 31 makes it negative."""
    bits = sum(1 << lane for lane in lanes)
    return Lanes(bits - 2**WARP if bits >> (WARP - 1) else bits)


def _matching(values: dict[int, Any], own: Any) -> list[int]:
    bits = np.asarray(own).tobytes()
    return [lane for lane, v in values.items() if np.asarray(v, type(own)).tobytes() == bits]


def _match_all(values: dict[int, Any], own: Any) -> tuple[Lanes, bool]:
    same = len(_matching(values, own)) == len(values)
    return _mask(values if same else ()), same


# The result, from the value of each lane that takes part and from one's own.
VOTES: dict[str, Callable[[dict[int, Any], Any], Any]] = {
    "all_sync": lambda values, own: all(values.values()),
    "any_sync": lambda values, own: any(values.values()),
    "eq_sync": lambda values, own: len(set(map(bool, values.values()))) == 1,
    "ballot_sync": lambda values, own: _mask(lane for lane in values if values[lane]),
    "match_any_sync": lambda values, own: _mask(_matching(values, own)),
    "match_all_sync": _match_all,
}


def source_lane(name: str, lane: int, argument: int) -> int:
    """Find whom a shuffle reads. A lane that would reach past the warp's end reads itself."""
    source = SHUFFLES[name](lane, argument % WARP)
    return source if 0 <= source < WARP else lane


class Undefined(float):
    """What a shuffle gets from a lane that takes no part, and all that is computed from it.

    Sound kernels compute with such values in lanes whose results they drop, so only storing one is
    a problem. It wins every contest for a maximum, so that it cannot hide in one.
    """

    __array_ufunc__ = None  # NumPy's scalars then leave the arithmetic to this class
    origin: str

    def __new__(cls, origin: str) -> "Undefined":
        value = super().__new__(cls, math.nan)
        value.origin = origin
        return value

    def __gt__(self, other: Any) -> bool:
        return True

    def __lt__(self, other: Any) -> bool:
        return False

    __ge__, __le__ = __gt__, __lt__


_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift neg abs"
for _name in _OPERATORS.split():
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Undefined, _method, lambda self, *other: self)


def _bits(value: Any) -> str:
    width = WARP if isinstance(value, Lanes) else 8 * np.asarray(value).itemsize
    return format(operator.index(value) % 2**width, f"0{width}b")


BIT_COUNTS: dict[str, Callable[[Any], int]] = {
    "popc": lambda value: _bits(value).count("1"),
    "ffs": lambda value: _bits(value)[::-1].find("1") + 1,
    "clz": lambda value: (_bits(value) + "1").find("1"),
}
