"""The check that every index lies inside its plane."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import launch
from .arrays.dtypes import INT64
from .arrays.views import View, packed
from .devices.cuda import cuda
from .devices.gpu import Prepared
from .errors import Refusal
from .request import Request

REASON = "check_indices=True asks for it"


@cuda.jit
def check_indices_cuda(indices: np.ndarray, stray: np.ndarray, count: int, points: int) -> None:
    for element in range(cuda.grid(1), count, cuda.gridsize(1)):
        if not 0 <= indices[element] < points:
            stray[0] = indices[element]  # if threads race, any of their values will do


def find_on_gpu(search: Callable[..., None], *arrays: View) -> int:
    """Run a kernel whose last array is one int64 that starts as 0, and wait to read it."""
    place, answer = arrays[0].place, np.zeros(1, INT64)
    found = place.scratch(packed((1,), INT64))
    place.gpu.zero(found)
    search(*arrays, found)
    place.gpu.download(found, answer)
    return answer.item()


def checking(kernel: Callable[..., Any], request: Request, afterwards: bool) -> Callable[..., None]:
    """Check a kernel's second array: first, or `afterwards` if the kernel reports a stray index."""
    points, count = math.prod(request.job.windows.shape), request.inputs[1].spec.size

    def check(indices: View) -> None:
        if request.on_gpu:
            geometry = launch.grid_stride(count)
            search = Prepared(check_indices_cuda, *geometry, (count, points), True, REASON)
            stray = find_on_gpu(search, indices)
        else:  # read as unsigned, a negative index is larger than any other
            largest = indices.numpy().view(np.uint64).max()
            stray = largest.view(np.int64) if largest >= points else 0
        if stray:  # 0 is inside every plane
            problem = f"indices holds {stray}, outside a plane of {points} elements"
            raise Refusal(IndexError, problem, request.job.operator.index_hint)

    def run(first: View, indices: View, *rest: View) -> None:
        if count and not afterwards:
            check(indices)
        if kernel(first, indices, *rest):
            check(indices)

    return run
