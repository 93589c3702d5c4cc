"""Noticing that a user's function has raised an exception on a GPU.

A GPU cannot deliver an exception: the thread just ends. So each thread that runs to its end adds 1
to a counter, and the call reads that counter back.
"""

import math

from .arrays.dtypes import INT64
from .arrays.views import View, packed
from .devices.gpu import Prepared
from .errors import Refusal
from .indices import find_on_gpu


def run_checked(launch: Prepared, name: str, *arrays: View) -> None:
    """Run a kernel that calls the function `name`. It takes the counter after these `arrays`."""
    place = arrays[0].place
    if place.gpu.capturing(place.stream):  # a CUDA graph runs later, so there is nothing to read
        launch(*arrays, place.scratch(packed((1,), INT64)))
    elif find_on_gpu(launch, *arrays) < math.prod(launch.grid + launch.block):
        problem = f"the reducer {name} used an index that is out of bounds, or raised an exception"
        hint = "A window at an edge may be smaller. On the CPU, the call gives the exact error."
        raise Refusal(IndexError, problem, hint)
