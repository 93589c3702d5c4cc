"""Adaptive average pooling: you name the output's size, and the windows follow from it.

Window ``i`` of ``m`` over ``n`` elements runs from ``floor(i n / m)`` to ``ceil((i + 1) n / m)``.
Unless ``m`` divides ``n``, neighbours share an element. From 5 elements to 3::

    input      1   3   5   7   9
               '---'       '---'
                   '-------'
    output       2     5     8

The backward pass spreads each output's gradient evenly over its window.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``, with whatever strides they
came with: a slice or a transposed view is read where it lies.
"""

import functools
from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import _windows, launch
from ._arrays import Array, View
from ._call import Call
from ._checks import OutputSize, Size
from ._cuda import cuda
from ._dtypes import sum_type
from ._ranks import each_rank
from .intervals import Box, Triple, adaptive_box, volume


@register_jitable
def window_sum(plane: np.ndarray, box: Box) -> float:
    """Add up a box in float64, in which integers do not wrap and long sums do not drift."""
    total = np.float64(0)
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                total += np.float64(plane[depth, row, column])
    return total


@njit(parallel=True)
def adaptive_avg_pool_cpu(input: np.ndarray, output: np.ndarray) -> None:
    """A thread takes whole planes."""
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        for position in np.ndindex(target.shape):
            box = adaptive_box(position, source.shape, target.shape)
            target[position] = window_sum(source, box) / volume(box)


@cuda.jit
def adaptive_avg_pool_cuda(input: np.ndarray, output: np.ndarray, first_block: Triple) -> None:
    """The blocks along the grid's y share a plane, and sweep over it like a stamp."""
    plane, channels = first_block[0] + cuda.blockIdx.x, input.shape[1]
    batch, channel = plane // channels, plane % channels
    source, target = input[batch, channel], output[batch, channel]
    first_row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
    for depth in range(target.shape[0]):
        for row in range(first_row, target.shape[1], cuda.blockDim.y * cuda.gridDim.y):
            for column in range(cuda.threadIdx.x, target.shape[2], cuda.blockDim.x):
                box = adaptive_box((depth, row, column), source.shape, target.shape)
                target[depth, row, column] = window_sum(source, box) / volume(box)


def _plane_sweep(shape: tuple[int, ...]) -> tuple[Triple, Triple]:
    """With few channels there are few planes, so each gets more blocks to keep the GPU busy."""
    batches, channels = shape[:2]
    blocks_per_plane = min(max(16 // channels, 1), launch.MAX_GRID[1])
    return (batches * channels, blocks_per_plane, 1), launch.TILE_BLOCK


def _launch_forward(input: View, output: View, windows: _windows.Adaptive) -> None:
    if launch.on_cpu(input):
        launch.run_cpu(adaptive_avg_pool_cpu, input, output)
    else:
        launch.run_cuda_sliced(adaptive_avg_pool_cuda, *_plane_sweep(input.shape), input, output)


@register_jitable
def spread(plane: np.ndarray, box: Box, share: float) -> None:
    """Add `share` to every element of a box, which no other thread may be touching."""
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                plane[depth, row, column] += share


@cuda.jit(device=True)
def spread_atomically(plane: np.ndarray, box: Box, share: float) -> None:
    """Add `share` to every element of a box, whoever else is adding to them."""
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                cuda.atomic.add(plane, (depth, row, column), share)


@njit(parallel=True)
def adaptive_avg_pool_backward_cpu(grad_output: np.ndarray, grad_input: np.ndarray) -> None:
    """Add into `grad_input`, which starts as zeros. No two threads share a plane."""
    batches, channels = grad_output.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = grad_output[batch, channel], grad_input[batch, channel]
        for position in np.ndindex(source.shape):
            box = adaptive_box(position, target.shape, source.shape)
            spread(target, box, np.float64(source[position]) / volume(box))


@functools.cache
def make_adaptive_avg_pool_backward_cuda(atomic: bool) -> Any:
    """Make the kernel that adds atomically, or the plain one, which races if windows overlap."""

    @cuda.jit
    def adaptive_avg_pool_backward_cuda(
        grad_output: np.ndarray, grad_input: np.ndarray, first_block: Triple
    ) -> None:
        plane, channels = first_block[0] + cuda.blockIdx.x, grad_output.shape[1]
        batch, channel = plane // channels, plane % channels
        source, target = grad_output[batch, channel], grad_input[batch, channel]
        first_row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        for depth in range(source.shape[0]):
            for row in range(first_row, source.shape[1], cuda.blockDim.y * cuda.gridDim.y):
                for column in range(cuda.threadIdx.x, source.shape[2], cuda.blockDim.x):
                    box = adaptive_box((depth, row, column), target.shape, source.shape)
                    share = np.float64(source[depth, row, column]) / volume(box)
                    if atomic:  # a constant to the compiler, which drops the other branch
                        spread_atomically(target, box, share)
                    else:
                        spread(target, box, share)

    return adaptive_avg_pool_backward_cuda


def _launch_backward(grad_output: View, grad_input: View, windows: _windows.Adaptive) -> None:
    launch.fill_zero(grad_input)
    if launch.on_cpu(grad_output):
        launch.run_cpu(adaptive_avg_pool_backward_cpu, grad_output, grad_input)
    else:
        overlap = any(n % m for n, m in zip(windows.shape, windows.out_shape, strict=True))
        kernel = make_adaptive_avg_pool_backward_cuda(overlap)
        launch.run_cuda_sliced(kernel, *_plane_sweep(grad_input.shape), grad_output, grad_input)


def adaptive_avg_pool_nd(
    call: Call,
    input: Array,
    output_size: OutputSize,
    *,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
    """Average the last N axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None keeps an axis as it is.

    Returns
    -------
    array
        Of the input's kind and device; float64 for integers and bools, else of the input's dtype.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """
    planes = call.input(input, channels_last)
    windows = _windows.adaptive(call.pooled, output_size)
    output = call.result(out, windows.pooled, sum_type(planes.dtype))
    return call.run("average", _launch_forward, (planes,), (output,), windows)


def adaptive_avg_pool_nd_backward(
    call: Call,
    grad_output: Array,
    input_shape: Size,
    *,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
    """Give the gradient of `adaptive_avg_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.

    Returns
    -------
    array
        Of shape `input_shape`, with the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """
    gradient = call.gradient(grad_output, channels_last)
    plane = call.input_plane(input_shape)
    windows = _windows.adaptive(plane, call.pooled)
    grad_input = call.result(out, plane, gradient.dtype)
    return call.run("average_backward", _launch_backward, (gradient,), (grad_input,), windows)


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = each_rank(adaptive_avg_pool_nd)
adaptive_avg_pool1d_backward, adaptive_avg_pool2d_backward, adaptive_avg_pool3d_backward = (
    each_rank(adaptive_avg_pool_nd_backward)
)
