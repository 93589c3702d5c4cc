"""Keeping the rule of max pooling when the axes are walked in another order than the caller's.

The maximum is the same number in any order. But 0.0 ties with -0.0, and the first in row-major
order must win; and of several NaNs, which can differ in their bits, the last. So after pooling,
`cpu.ties` or `cuda.ties` looks again at each window whose result is one of those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from .._backend.dtypes import BFLOAT16, FLOATS
from .._backend.views import View
from .._core.operator import Problem
from ..intervals import Triple
from .rows import Kernel, Planner


def applies(problem: Problem) -> bool:
    spanned = [axis for axis in problem.scan if problem.windows.kernel[axis] > 1]
    return problem.dtypes[0] in FLOATS and spanned != sorted(spanned)


def plan(part: Planner, plan_settling: Callable[..., Kernel], problem: Problem) -> Kernel | None:
    """Settling reads floats as signed integers, given the mask for all but the sign, and inf."""
    pool, dtype = part(problem._replace(scan=(0, 1, 2))), problem.dtypes[0]
    bits = np.dtype(f"i{dtype.itemsize}")
    infinity = 0x7F80 if dtype == BFLOAT16 else np.array(np.inf, dtype).view(bits).item()
    settle = plan_settling(problem, np.iinfo(bits).max, infinity)

    def run(input: View, output: View, indices: View) -> None:
        pool(input, output, indices)
        settle(input.view(bits), output.view(bits))

    return pool and run


@register_jitable
def is_tied(bits: Any, magnitude: int, infinity: int) -> bool:
    return not 0 < bits & magnitude <= infinity


@register_jitable
def settled(
    input: Any, first: int, counts: Triple, steps: Triple, scan: Triple, found: Any, limits: Any
) -> Any:
    """Give a window's first zero if `found` is a zero, or else its last NaN.

    The window starts at `first`, and has `counts` taps that are `steps` apart along each axis.
    """
    magnitude, infinity = limits
    nan, direction = found & magnitude != 0, 1
    if nan:
        for axis in range(3):
            first += (counts[axis] - 1) * steps[axis]
        direction = -1
    for slab in range(counts[scan[0]]):
        for row in range(counts[scan[1]]):
            line = slab * steps[scan[0]] + row * steps[scan[1]]
            for column in range(counts[scan[2]]):
                bits = input[first + direction * (line + column * steps[scan[2]])]
                if bits & magnitude > infinity if nan else bits & magnitude == 0:
                    return bits
    return found
