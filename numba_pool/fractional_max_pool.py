"""Fractional max pooling (Graham, 2014): shrinking by a factor that need not be whole.

Windows keep their size, but the step between them switches between two lengths. One random sample
per plane and axis decides where. From 8 elements to 5, with kernel_size 2 and a sample of 0.4::

    position   0   1   2   3   4   5   6   7
    windows    '---'   '---'       '---'
                           '---'       '---'
    starts     0       2   3       5   6          see intervals.fractional_start

The backward pass adds each gradient at its index, with the kernels in `max_pool`.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

By default, tuned kernels run instead: `folds/fractional.py` under `tuned/cpu`, `folds/direct.py`
under `tuned/cuda`, and for the backward pass those of `max_pool`. To run the kernels in this file,
make the call inside ``with use_kernels("reference"):``.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit, prange

from . import launch
from ._engine import checks as check
from ._engine.arrays.libraries import Array
from ._engine.checks import Size
from ._engine.devices.cuda import cuda
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import fractional
from ._engine.public import each_rank
from ._engine.reduction import maxima
from ._engine.windows import Windows
from .intervals import Triple, fractional_corner, unravel
from .launch import Buffer
from .max_pool import MAX_BACKWARD
from .per_window import window_max_from


@njit(parallel=True)
def fractional_max_pool_cpu(
    input: np.ndarray, samples: np.ndarray, output: np.ndarray, indices: np.ndarray, kernel: Triple
) -> None:
    """A thread takes whole planes. `indices` is empty if they are not wanted."""
    batches, channels = input.shape[:2]
    out_shape = output.shape[2:]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, sample = input[batch, channel], samples[batch, channel]
        for position in np.ndindex(out_shape):
            corner = fractional_corner(position, sample, source.shape, out_shape, kernel)
            best, index = window_max_from(source, corner, kernel)
            output[batch, channel][position] = best
            if indices.size:
                indices[batch, channel][position] = index


@functools.cache
def make_fractional_max_pool_cuda(unrolled_width: int) -> Any:
    """Make the CUDA kernel for windows of one width, or of any width if `unrolled_width` is 0.

    Numba compiles a closure's variables as constants, much as C++ does template arguments.
    """

    @cuda.jit
    def fractional_max_pool_cuda(
        input: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        kernel: Triple,
        first_block: Triple,
    ) -> None:
        """A thread takes one output point: the grid stands in for both of the CPU's loops."""
        point = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        channel = first_block[1] + cuda.blockIdx.y
        batch = first_block[2] + cuda.blockIdx.z
        out_shape = output.shape[2:]
        source, sample = input[batch, channel], samples[batch, channel]
        if point < output[batch, channel].size:  # the last block may have threads to spare
            position = unravel(point, out_shape)
            corner = fractional_corner(position, sample, source.shape, out_shape, kernel)
            width = unrolled_width if unrolled_width else kernel[2]
            best, index = window_max_from(source, corner, (kernel[0], kernel[1], width))
            output[batch, channel][position] = best
            if indices.size:
                indices[batch, channel][position] = index

    return fractional_max_pool_cuda


def _launch_forward(
    input: Buffer, samples: Buffer, output: Buffer, indices: Buffer, windows: Windows
) -> None:
    arguments = input, samples, output, indices, windows.kernel
    if launch.on_cpu(input):
        launch.run_cpu(fractional_max_pool_cpu, *arguments)
    else:
        width = windows.kernel[2]
        kernel = make_fractional_max_pool_cuda(width if 2 <= width <= 7 else 0)
        grid, block = launch.thread_per_point(output.shape)
        launch.run_cuda_sliced(kernel, grid, block, *arguments)


FRACTIONAL_MAX = Operator(_launch_forward, tuned=Family.FORWARD, reduction=maxima)


def fractional_max_pool_nd(
    input: Planes,
    kernel_size: Size,
    output_size: Size | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    random_samples: Array = None,
    *,
    rng: Any = None,
) -> Job:
    """Take the maximum of pseudorandomly spaced windows over the last N axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, N)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """
    windows = fractional(input.pooled, kernel_size, output_size, output_ratio)
    # The samples change from call to call, so they travel with the arrays: see `_engine.samples`.
    return Job(FRACTIONAL_MAX, windows, return_indices=check.flag("return_indices", return_indices))


def fractional_max_pool_nd_backward(
    grad_output: Planes, indices: Planes, input_shape: Planes, kernel_size: Size
) -> Job:
    """Give the gradient of `fractional_max_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """
    windows = fractional(input_shape.pooled, kernel_size, grad_output.pooled, None)
    return Job(MAX_BACKWARD, windows)


fractional_max_pool1d, fractional_max_pool2d, fractional_max_pool3d = each_rank(
    fractional_max_pool_nd
)
fractional_max_pool1d_backward, fractional_max_pool2d_backward, fractional_max_pool3d_backward = (
    each_rank(fractional_max_pool_nd_backward)
)
