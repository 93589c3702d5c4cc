"""From a result's place in memory to its index along each of seven axes, without dividing.

A GPU divides in software. But for numbers below 2**31, dividing by a constant is exactly the same
as multiplying by its reciprocal, rounded up to 32 bits, and shifting.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from .axes import Axis
from .grid import offset_type


class Digit(NamedTuple):
    step: int  # results from one index to the next
    magic: int  # or 0, for an array so large that it has to be divided
    shift: int
    leap: int  # elements of the input from one index to the next, if windows are even


@register_jitable
def split(point: Any, digit: Digit, offset: Any) -> tuple[Any, Any]:
    """Do ``divmod(point, digit.step)``."""
    if digit.magic:
        index = offset(np.int64(offset(point)) * digit.magic >> digit.shift)
    else:
        index = offset(point // digit.step)
    return index, offset(point - index * digit.step)


def list_digits(axes: Sequence[Axis]) -> tuple[list[Digit], list[int], Any]:
    """Give each axis's digit and its pitch in the input, and the integer type for offsets."""
    pitches = [math.prod(axis.size for axis in axes[place + 1 :]) for place in range(len(axes))]
    steps = [math.prod(axis.windows for axis in axes[place + 1 :]) for place in range(len(axes))]
    offset = offset_type(max(pitches[0] * axes[0].size, steps[0] * axes[0].windows))
    digits = []
    for axis, pitch, step in zip(axes, pitches, steps, strict=True):
        shift = 31 + (step - 1).bit_length()
        magic = -(-(1 << shift) // step) if offset is np.uint32 else 0
        digits.append(Digit(step, magic, shift, axis.stride * pitch * (axis.windows > 1)))
    return digits, pitches, offset
