"""Pooling some of a plane's adaptive or fractional windows, apart from the rest of the plane.

The twins of these operators work their windows out from the plane's size, so they cannot.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit, prange

from ... import launch
from ..._statistics.reference import ANY_REDUCER
from ...intervals import Triple, fractional_corner
from ...launch import Buffer
from ...per_window import window_max_from
from ..axes import ADAPTIVE, FRACTIONAL
from ..layout import triple
from ..operator import Family, Job
from ..request import Request
from ..windows import Windows
from .splitting import Share, restricted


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


def _launch_fractional(
    input: Buffer,
    samples: Buffer,
    output: Buffer,
    indices: Buffer,
    windows: Windows,
    whole: Windows,
    shares: Sequence[Share],
) -> None:
    geometry = whole.shape, whole.out_shape, whole.kernel
    first = triple(tuple(share.outputs.start for share in shares), 0)
    origin = triple(tuple(share.inputs.start for share in shares), 0)
    arrays = input, samples, output, indices
    launch.run_cpu(fractional_excerpt_cpu, *arrays, geometry, first, origin)


def takes_excerpts(request: Request) -> bool:
    """Tell whether a request's windows can be cut anywhere."""
    operator = request.job.operator
    if request.sampled and request.on_gpu:
        return False
    return operator.listed or operator.family is Family.FORWARD


def share_of(job: Job, shares: Sequence[Share]) -> Job:
    """Give the job of the task that has these `shares` of the pooled axes."""
    whole, operator = job.windows, job.operator
    axes = list(map(restricted, whole.axes[-whole.rank :], shares))
    part = replace(job, windows=Windows.along(axes, whole.footprint))
    if operator.listed or part.windows.out_shape == whole.out_shape:
        return part
    if axes[0].kind == FRACTIONAL:
        operator = replace(operator, launch=_launch_fractional, tuned=None, reduction=None)
        return replace(part, operator=operator, options=(whole, shares))
    if any(
        axis.kind == ADAPTIVE and (axis.phase or axis.windows % axis.denominator) for axis in axes
    ):
        operator = replace(ANY_REDUCER, result_type=operator.result_type)
        return replace(part, operator=operator, options=(job.reduction,))
    return part
