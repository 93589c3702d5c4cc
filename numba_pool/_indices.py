"""The check that every index lies inside its plane."""

from typing import Any

import numpy as np

from . import launch
from ._checks import Refusal
from ._cuda import cuda
from ._device import Prepared


@cuda.jit
def check_indices_cuda(indices: np.ndarray, stray: np.ndarray, count: int, points: int) -> None:
    for element in range(cuda.grid(1), count, cuda.gridsize(1)):
        if not 0 <= indices[element] < points:
            stray[0] = indices[element]  # if threads race, any of their values will do


def find_on_gpu(search: Prepared, *arrays: Any) -> int:
    """Run a kernel whose last array is one int64 that starts as 0, and wait to read it."""
    place, answer = arrays[0].place, np.zeros(1, np.int64)
    found = place.scratch(answer.shape, answer.dtype)
    place.gpu.zero(found)
    search(*arrays, found)
    place.gpu.download(found, answer)
    return answer.item()


def check_range(indices: Any, points: int, hint: str) -> None:
    """Refuse int64 indices outside ``range(points)``. On a GPU they are stored without gaps."""
    if launch.on_cpu(indices):
        # Read as unsigned, a negative index is larger than any other.
        largest = indices.view(np.uint64).max()
        stray = largest.view(np.int64) if largest >= points else 0
    else:
        grid, block = launch.grid_stride(indices.size)
        search = Prepared(check_indices_cuda, grid, block, (indices.size, points), flat=True)
        stray = find_on_gpu(search, indices)
    if stray:  # 0 is inside every plane
        problem = f"indices holds {stray}, outside a plane of {points} elements"
        raise Refusal(IndexError, problem, hint)
