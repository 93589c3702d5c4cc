"""Max pooling: the largest element of each window, and where it was.

Windows of `kernel_size` elements, `dilation` apart, start every `stride` elements. With kernel_size
3, stride 2 and padding 1::

    position       0   1   2   3   4
    input      .   4   1   7   7   2   .       the dots are padding, which never wins
               '-------'       '-------'
                       '-------'
    output         4       7       7
    indices        0       2       3           a tie goes to the first

The backward pass adds each output's gradient at its index. That is so for every kind of max
pooling, and the others use the one in this module.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``. The work for one window is
`per_window.window_max`.

By default, tuned kernels run instead. Under `tuned/cpu` and `tuned/cuda`, those in `folds/` compute
the maxima, and those in `gradients/` the backward pass. `docs/kernels.md` walks through them. To
run the kernels in this file, make the call inside ``with use_kernels("reference"):``.
"""

import numpy as np
from numba import njit, prange

from . import launch
from ._engine import checks as check
from ._engine.checks import Padding, Size
from ._engine.devices.cuda import cuda
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import strided
from ._engine.public import each_rank
from ._engine.reduction import maxima
from ._engine.windows import Windows
from .intervals import Triple, strided_box, unravel
from .launch import Buffer
from .per_window import window_max


@njit(parallel=True)
def max_pool_cpu(
    input: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    kernel: Triple,
    stride: Triple,
    padding: Triple,
    dilation: Triple,
) -> None:
    """A thread takes whole planes. `indices` is empty if they are not wanted."""
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source = input[batch, channel]
        for position in np.ndindex(output.shape[2:]):
            box = strided_box(position, source.shape, kernel, stride, padding, dilation)
            best, index = window_max(source, box)
            output[batch, channel][position] = best
            if indices.size:
                indices[batch, channel][position] = index


@cuda.jit
def max_pool_cuda(
    input: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    kernel: Triple,
    stride: Triple,
    padding: Triple,
    dilation: Triple,
    first_block: Triple,
) -> None:
    """A thread takes one output point: the grid stands in for both of the CPU's loops."""
    point = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    channel = first_block[1] + cuda.blockIdx.y
    batch = first_block[2] + cuda.blockIdx.z
    source = input[batch, channel]
    if point < output[batch, channel].size:  # the last block may have threads to spare
        position = unravel(point, output.shape[2:])
        box = strided_box(position, source.shape, kernel, stride, padding, dilation)
        best, index = window_max(source, box)
        output[batch, channel][position] = best
        if indices.size:
            indices[batch, channel][position] = index


def _launch_forward(input: Buffer, output: Buffer, indices: Buffer, windows: Windows) -> None:
    arguments = input, output, indices, *windows.geometry
    if launch.on_cpu(input):
        launch.run_cpu(max_pool_cpu, *arguments)
    else:
        grid, block = launch.thread_per_point(output.shape)
        launch.run_cuda_sliced(max_pool_cuda, grid, block, *arguments)


@njit(parallel=True)
def max_backward_cpu(grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray) -> None:
    """Add into `grad_input`, which starts as zeros. No two threads share a plane."""
    batches, channels = grad_output.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        target = grad_input[batch, channel]
        for position in np.ndindex(grad_output.shape[2:]):
            index = indices[batch, channel][position]
            if 0 <= index < target.size:
                target[unravel(index, target.shape)] += grad_output[batch, channel][position]


@cuda.jit
def max_backward_cuda(
    grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray, first_block: Triple
) -> None:
    """Overlapping windows can share a winner, so two threads may add to one element at once."""
    point = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    channel = first_block[1] + cuda.blockIdx.y
    batch = first_block[2] + cuda.blockIdx.z
    target = grad_input[batch, channel]
    if point < grad_output[batch, channel].size:
        position = unravel(point, grad_output.shape[2:])
        index = indices[batch, channel][position]
        if 0 <= index < target.size:
            gradient = grad_output[batch, channel][position]
            cuda.atomic.add(target, unravel(index, target.shape), gradient)


def _launch_backward(
    grad_output: Buffer, indices: Buffer, grad_input: Buffer, windows: Windows
) -> None:
    launch.fill_zero(grad_input)
    if launch.on_cpu(grad_output):
        launch.run_cpu(max_backward_cpu, grad_output, indices, grad_input)
    else:
        grid, block = launch.thread_per_point(grad_output.shape)
        launch.run_cuda_sliced(max_backward_cuda, grid, block, grad_output, indices, grad_input)


MAX_POOL = Operator(_launch_forward, tuned=Family.FORWARD, reduction=maxima)
MAX_BACKWARD = Operator(_launch_backward, spreads=True, tuned=Family.MAX_BACKWARD)


def max_pool_nd(
    input: Planes,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Job:
    """Take the maximum of evenly spaced windows over the last N axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """
    windows = strided(input.pooled, kernel_size, stride, padding, dilation, ceil_mode)
    return Job(MAX_POOL, windows, return_indices=check.flag("return_indices", return_indices))


def max_pool_nd_backward(
    grad_output: Planes,
    indices: Planes,
    input_shape: Planes,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Job:
    """Give the gradient of `max_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """
    windows = strided(input_shape.pooled, kernel_size, stride, padding, dilation, ceil_mode)
    return Job(MAX_BACKWARD, windows)


max_pool1d, max_pool2d, max_pool3d = each_rank(max_pool_nd)
max_pool1d_backward, max_pool2d_backward, max_pool3d_backward = each_rank(max_pool_nd_backward)
