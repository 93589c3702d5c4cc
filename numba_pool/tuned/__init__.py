"""The fast kernels. They give the reference kernels' results, and the package works without them.

A few general kernels serve all the operators, because `axes` hides how windows are placed.

==========================  ==================================  =============================
job                         CPU                                 CUDA
==========================  ==================================  =============================
maximum                     `cpu_max`                           `cuda_reduce`
average                     `cpu_sum`                           `cuda_reduce`
either, overlapping much    `cpu_doubling`, `cpu_doubling_sum`  `cuda_reduce`
either, of wide windows     `cpu_runs`                          `cuda_reduce`
either, of a huge plane     `stages`                            `stages`
Lp                          `cpu_lp`                            as for an average
backward of a maximum       `cpu_scatter`                       `cuda_gather`, `cuda_colours`
backward of an average      as for the forward pass             `cuda_gather`
unpool and its backward     `cpu_scatter`                       `cuda_unpool`
a small, repeated average   `cpu_in_order`
what those share            `cpu_tiles`, `cpu_threads`,         `cuda_grid`
                            `cpu_terms`, `simd`
==========================  ==================================  =============================

Kernels here see an array as flat memory without gaps, in the order ``(sheet, depth, height,
width, inner)``. For planar data a *sheet* is one plane and `inner` is 1. For channels-last data a
sheet is one item of the batch and `inner` counts the channels.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from numba import config

from .._problem import Problem
from . import stages

_MODULES = {
    "max": ("cpu_max", "cuda_reduce"),
    "average": ("cpu_sum", "cuda_reduce"),
    "lp": ("cpu_lp", "cuda_reduce"),
    "max_backward": ("cpu_scatter", "cuda_gather"),
    "average_backward": ("cpu_sum", "cuda_gather"),
    "lp_backward": ("cpu_lp", "cuda_gather"),
    "unpool": ("cpu_scatter", "cuda_unpool"),
    "unpool_backward": ("cpu_scatter", "cuda_unpool"),
}


@functools.lru_cache(maxsize=512)
def plan(problem: Problem) -> Callable[..., Any] | None:
    """Give a function of the call's inputs and outputs, or None to leave it to the reference.

    All that does not depend on the arrays' contents is worked out here, once.
    """
    if problem.operation not in _MODULES:
        return None
    if config.DISABLE_JIT and not problem.on_gpu:
        return None  # vectors exist only in compiled code
    if stages.pays(problem) and (staged := stages.plan_stages(problem, plan)):
        return staged
    name = _MODULES[problem.operation][problem.on_gpu]
    module = importlib.import_module(f"{__name__}.{name}")
    return getattr(module, f"plan_{problem.operation}")(problem)


@functools.lru_cache(maxsize=512)
def plan_same_bits(problem: Problem) -> Callable[..., Any] | None:
    """Like `plan`, for a small call on the CPU whose results must stay the reference's exactly."""
    if problem.operation.startswith(("max", "unpool")):
        return plan(problem)
    if problem.operation.startswith("average") and not config.DISABLE_JIT:
        return importlib.import_module(f"{__name__}.cpu_in_order").plan_average(problem)
    return None
