"""Pooling over regions whose edges you choose.

With the edges from `fractional_edges`, this gives the four variants of Graham's fractional
pooling (random or pseudorandom, disjoint or overlapping), and TensorFlow's::

    position      0   1   2   3   4
    edges       0       2   3       5
    disjoint      '---'   '   '---'
    overlapping   '-------'   '---'        a region also takes the element at its far edge
                          '---'

The kernels look their windows up in a table of ``(start, stop)`` rows for each axis, so they serve
any windows that can be listed. Adaptive max pooling uses them too.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

By default, the tuned kernels of `max_pool` and `avg_pool` run instead: those in `folds/` and
`gradients/`, under `tuned/cpu` and `tuned/cuda`. To run the kernels in this file, make the call
inside ``with use_kernels("reference"):``.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba import njit, prange

from . import launch
from ._engine import checks as check
from ._engine.arrays.dtypes import sum_type
from ._engine.devices.cuda import cuda
from ._engine.errors import Refusal
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import Edges, regions
from ._engine.public import each_rank
from ._engine.reduction import averages, maxima
from ._engine.windows import Windows
from .intervals import Triple, unravel, volume
from .launch import Buffer, thread_point
from .max_pool import MAX_BACKWARD
from .per_window import listed_box, spread, spread_atomically, window_max, window_sum


@njit(parallel=True)
def region_max_pool_cpu(
    input: np.ndarray, bounds: np.ndarray, output: np.ndarray, indices: np.ndarray
) -> None:
    """A thread takes whole planes. `indices` is empty if they are not wanted."""
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        for position in np.ndindex(target.shape):
            target[position], index = window_max(source, listed_box(position, bounds, target.shape))
            if indices.size:
                indices[batch, channel][position] = index


@cuda.jit
def region_max_pool_cuda(
    input: np.ndarray,
    bounds: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    first_block: Triple,
) -> None:
    """A thread takes one output point."""
    batch, channel, point = thread_point(first_block)
    source, target = input[batch, channel], output[batch, channel]
    if point < target.size:
        position = unravel(point, target.shape)
        target[position], index = window_max(source, listed_box(position, bounds, target.shape))
        if indices.size:
            indices[batch, channel][position] = index


def _launch_max(input: Buffer, output: Buffer, indices: Buffer, windows: Windows) -> None:
    arrays = input, launch.beside(input, windows.bounds()), output, indices
    launch.run_twins(region_max_pool_cpu, region_max_pool_cuda, output.shape, *arrays)


@njit(parallel=True)
def region_avg_pool_cpu(input: np.ndarray, bounds: np.ndarray, output: np.ndarray) -> None:
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        for position in np.ndindex(target.shape):
            box = listed_box(position, bounds, target.shape)
            target[position] = window_sum(source, box) / volume(box)


@cuda.jit
def region_avg_pool_cuda(
    input: np.ndarray, bounds: np.ndarray, output: np.ndarray, first_block: Triple
) -> None:
    batch, channel, point = thread_point(first_block)
    source, target = input[batch, channel], output[batch, channel]
    if point < target.size:
        position = unravel(point, target.shape)
        box = listed_box(position, bounds, target.shape)
        target[position] = window_sum(source, box) / volume(box)


def _launch_average(input: Buffer, output: Buffer, windows: Windows) -> None:
    arrays = input, launch.beside(input, windows.bounds()), output
    launch.run_twins(region_avg_pool_cpu, region_avg_pool_cuda, output.shape, *arrays)


@njit(parallel=True)
def region_avg_pool_backward_cpu(
    grad_output: np.ndarray, bounds: np.ndarray, grad_input: np.ndarray
) -> None:
    """Add into `grad_input`, which starts as zeros. No two threads share a plane."""
    batches, channels = grad_output.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = grad_output[batch, channel], grad_input[batch, channel]
        for position in np.ndindex(source.shape):
            box = listed_box(position, bounds, source.shape)
            spread(target, box, np.float64(source[position]) / volume(box))


@cuda.jit
def region_avg_pool_backward_cuda(
    grad_output: np.ndarray, bounds: np.ndarray, grad_input: np.ndarray, first_block: Triple
) -> None:
    """A thread takes one region, which may overlap its neighbours'."""
    batch, channel, point = thread_point(first_block)
    source, target = grad_output[batch, channel], grad_input[batch, channel]
    if point < source.size:
        position = unravel(point, source.shape)
        box = listed_box(position, bounds, source.shape)
        spread_atomically(target, box, np.float64(source[position]) / volume(box))


def _launch_backward(gradient: Buffer, grad_input: Buffer, windows: Windows) -> None:
    launch.fill_zero(grad_input)
    twins = region_avg_pool_backward_cpu, region_avg_pool_backward_cuda
    launch.run_twins(
        *twins, gradient.shape, gradient, launch.beside(gradient, windows.bounds()), grad_input
    )


LISTED_MAX = Operator(_launch_max, listed=True, tuned=Family.FORWARD, reduction=maxima)
AVERAGE = Operator(_launch_average, sum_type, listed=True, tuned=Family.FORWARD, reduction=averages)
AVERAGE_BACKWARD = Operator(
    _launch_backward, spreads=True, tuned=Family.AVERAGE_BACKWARD, reduction=averages
)


def fractional_edges(
    input_size: int, output_size: int, *, pseudorandom: bool = True, rng: Any = None
) -> np.ndarray:
    """Cut an axis into regions whose lengths differ by at most one, in a random pattern.

    Parameters
    ----------
    input_size, output_size : int
        The length of the axis and the number of regions, ``1 <= output_size <= input_size``.
    pseudorandom : bool
        Spread the longer regions evenly, from a random offset. If False, shuffle them, which
        distorts an image more.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    numpy.ndarray
        ``output_size + 1`` int64 edges, from 0 to `input_size`.

    Examples
    --------
    >>> fractional_edges(7, 5, rng=0)
    array([0, 2, 3, 5, 6, 7])
    """
    try:
        size = check.integer("input_size", input_size, 1, check.MAX_SIZE)
        count = check.integer("output_size", output_size)
        if count > size:
            raise Refusal(ValueError, f"output_size {count} exceeds input_size {size}")
        evenly, generator = check.flag("pseudorandom", pseudorandom), check.generator(rng)
    except Refusal as refusal:
        raise refusal.error("fractional_edges") from None

    short, longer = divmod(size, count)
    index = np.arange(count + 1, dtype=np.int64)
    if evenly:
        # ceil(a (i + u)) - ceil(a u) with a = size / count, in integers: floats can overshoot.
        offset = -math.ceil(Fraction(generator.random()) * size) % count
        return short * index - (offset - longer * index) // count
    return short * index + np.cumsum(np.append(0, generator.permutation(count) < longer))


def region_max_pool_nd(
    input: Planes, edges: Edges, overlapping: bool = False, return_indices: bool = False
) -> Job:
    """Take the maximum of the regions between given edges, over the last N axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """
    windows = regions(input.pooled, edges, overlapping)
    return Job(LISTED_MAX, windows, return_indices=check.flag("return_indices", return_indices))


def region_max_pool_nd_backward(
    grad_output: Planes,
    indices: Planes,
    input_shape: Planes,
    edges: Edges,
    overlapping: bool = False,
) -> Job:
    """Give the gradient of `region_max_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """
    windows = regions(input_shape.pooled, edges, overlapping)
    return Job(MAX_BACKWARD, windows)


def region_avg_pool_nd(input: Planes, edges: Edges, overlapping: bool = False) -> Job:
    """Average the regions between given edges, over the last N axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_poolNd`.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """
    windows = regions(input.pooled, edges, overlapping)
    return Job(AVERAGE, windows)


def region_avg_pool_nd_backward(
    grad_output: Planes, input_shape: Planes, edges: Edges, overlapping: bool = False
) -> Job:
    """Give the gradient of `region_avg_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """
    windows = regions(input_shape.pooled, edges, overlapping)
    return Job(AVERAGE_BACKWARD, windows)


region_max_pool1d, region_max_pool2d, region_max_pool3d = each_rank(region_max_pool_nd)
region_avg_pool1d, region_avg_pool2d, region_avg_pool3d = each_rank(region_avg_pool_nd)
region_max_pool1d_backward, region_max_pool2d_backward, region_max_pool3d_backward = each_rank(
    region_max_pool_nd_backward
)
region_avg_pool1d_backward, region_avg_pool2d_backward, region_avg_pool3d_backward = each_rank(
    region_avg_pool_nd_backward
)
