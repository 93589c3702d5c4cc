"""Pooling some of a plane's adaptive or fractional windows, apart from the rest of the plane.

The twins of these operators work their windows out from the plane's size, so they cannot.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit, prange

from .. import launch
from .._core.operator import Family, Job, Operator
from .._core.windows import Fractional
from ..intervals import Triple, fractional_corner, volume
from ..reductions import listed_box, window_max_from, window_sum
from .splitting import Excerpt


@njit(parallel=True)
def fractional_excerpt_cpu(
    input: np.ndarray,
    samples: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    geometry: tuple[Triple, Triple, Triple],
    first: Triple,
    origin: Triple,
) -> None:
    """Pool the windows from `first` on, of a larger plane in which `input` starts at `origin`."""
    batches, channels = input.shape[:2]
    shape, out_shape, kernel = geometry
    counts = output.shape[2:]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, sample = input[batch, channel], samples[batch, channel]
        starts = np.empty((3, max(counts)), np.int64)
        for step in range(max(counts)):
            window = (
                first[0] + min(step, counts[0] - 1),
                first[1] + min(step, counts[1] - 1),
                first[2] + min(step, counts[2] - 1),
            )
            corner = fractional_corner(window, sample, shape, out_shape, kernel)
            for axis in range(3):
                starts[axis, step] = corner[axis] - origin[axis]
        for depth, row, column in np.ndindex(counts):
            corner = starts[0, depth], starts[1, row], starts[2, column]
            best, index = window_max_from(source, corner, kernel)
            output[batch, channel, depth, row, column] = best
            if indices.size:
                indices[batch, channel, depth, row, column] = index


def _launch_fractional(*arguments: Any) -> None:
    *arrays, excerpt = arguments
    geometry = excerpt.whole.shape, excerpt.whole.out_shape, excerpt.kernel
    first = tuple(share.outputs.start for share in excerpt.shares)
    origin = tuple(share.inputs.start for share in excerpt.shares)
    launch.run_cpu(fractional_excerpt_cpu, *arrays, geometry, first, origin)


@njit(parallel=True)
def average_excerpt_cpu(input: np.ndarray, bounds: np.ndarray, output: np.ndarray) -> None:
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        for position in np.ndindex(target.shape):
            box = listed_box(position, bounds, target.shape)
            target[position] = window_sum(source, box) / volume(box)


def _launch_average(input: np.ndarray, output: np.ndarray, excerpt: Excerpt) -> None:
    launch.run_cpu(average_excerpt_cpu, input, excerpt.bounds(), output)


def excerpt_operator(job: Job) -> Operator | None:
    """Give an operator that does this job on an `Excerpt`, if there is one."""
    operator, launcher = job.operator, None
    if operator.listed:
        launcher = operator.launch
    elif operator.family is Family.AVERAGE:
        launcher = _launch_average
    elif operator.family is Family.MAX and isinstance(job.windows, Fractional):
        launcher = _launch_fractional
    return launcher and replace(operator, launch=launcher, tuned=None)
