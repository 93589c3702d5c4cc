"""Pooling some of a plane's adaptive or fractional windows, apart from the rest of the plane.

The twins of these operators work their windows out from the plane's size, so they cannot.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit, prange

from ... import launch
from ..._statistics.reference import ANY_REDUCER
from ...intervals import Triple, fractional_corner
from ...per_window import window_max_from
from ..operator import Family, Job
from ..windows import Fractional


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
        for depth, row, column in np.ndindex(counts):
            window = first[0] + depth, first[1] + row, first[2] + column
            front, top, left = fractional_corner(window, sample, shape, out_shape, kernel)
            corner = front - origin[0], top - origin[1], left - origin[2]
            best, index = window_max_from(source, corner, kernel)
            output[batch, channel, depth, row, column] = best
            if indices.size:
                indices[batch, channel, depth, row, column] = index


def _launch_fractional(*arguments: Any) -> None:
    *arrays, excerpt = arguments
    geometry = excerpt.whole_shape, excerpt.whole_out_shape, excerpt.kernel
    first = tuple(share.outputs.start for share in excerpt.shares)
    origin = tuple(share.inputs.start for share in excerpt.shares)
    launch.run_cpu(fractional_excerpt_cpu, *arrays, geometry, first, origin)


def excerpt_job(job: Job) -> Job | None:
    """Restate a job for twins that can do it on an `Excerpt`, if there are such."""
    operator = job.operator
    if not operator.listed:
        if operator.family is not Family.FORWARD:
            return None
        if isinstance(job.windows, Fractional):
            operator = replace(operator, launch=_launch_fractional)
        else:
            operator = replace(ANY_REDUCER, result_type=operator.result_type)
            job = replace(job, options=(job.reduction,))
    return replace(job, operator=operator)
