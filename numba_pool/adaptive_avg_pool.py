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

By default, tuned kernels run instead. Under `tuned/cpu` and `tuned/cuda`, those in `folds/` compute
the averages, and `gradients/averages.py` the backward pass. To run the kernels in this file, make
the call inside ``with use_kernels("reference"):``.
"""

import functools
from typing import Any

import numpy as np
from numba import njit, prange

from . import launch
from ._engine.arrays.dtypes import sum_type
from ._engine.checks import OutputSize
from ._engine.devices.cuda import cuda
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import adaptive
from ._engine.public import each_rank
from ._engine.reduction import averages
from ._engine.windows import Windows
from .intervals import Triple, adaptive_box, volume
from .launch import Buffer
from .per_window import spread, spread_atomically, window_sum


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


def _launch_forward(input: Buffer, output: Buffer, windows: Windows) -> None:
    if launch.on_cpu(input):
        launch.run_cpu(adaptive_avg_pool_cpu, input, output)
    else:
        launch.run_cuda_sliced(adaptive_avg_pool_cuda, *_plane_sweep(input.shape), input, output)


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


def _launch_backward(grad_output: Buffer, grad_input: Buffer, windows: Windows) -> None:
    launch.fill_zero(grad_input)
    if launch.on_cpu(grad_output):
        launch.run_cpu(adaptive_avg_pool_backward_cpu, grad_output, grad_input)
    else:
        overlap = any(n % m for n, m in zip(windows.shape, windows.out_shape, strict=True))
        kernel = make_adaptive_avg_pool_backward_cuda(overlap)
        launch.run_cuda_sliced(kernel, *_plane_sweep(grad_input.shape), grad_output, grad_input)


AVERAGE = Operator(_launch_forward, sum_type, tuned=Family.FORWARD, reduction=averages)
AVERAGE_BACKWARD = Operator(
    _launch_backward, spreads=True, tuned=Family.AVERAGE_BACKWARD, reduction=averages
)


def adaptive_avg_pool_nd(input: Planes, output_size: OutputSize) -> Job:
    """Average the last N axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """
    windows = adaptive(input.pooled, output_size)
    return Job(AVERAGE, windows)


def adaptive_avg_pool_nd_backward(grad_output: Planes, input_shape: Planes) -> Job:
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
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """
    windows = adaptive(input_shape.pooled, grad_output.pooled)
    return Job(AVERAGE_BACKWARD, windows)


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = each_rank(adaptive_avg_pool_nd)
adaptive_avg_pool1d_backward, adaptive_avg_pool2d_backward, adaptive_avg_pool3d_backward = (
    each_rank(adaptive_avg_pool_nd_backward)
)
