"""Max pooling: the largest element of each window, and where it was.

Windows of `kernel_size` taps, `dilation` apart, start every `stride` elements. With kernel_size 3,
stride 2 and padding 1::

    position       0   1   2   3   4
    input      .   4   1   7   7   2   .       the dots are padding, which never wins
               '-------'       '-------'
                       '-------'
    output         4       7       7
    indices        0       2       3           a tie goes to the first

The backward pass adds each output's gradient at its index. That is so for every kind of max
pooling, and the others use the one in this module.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import _windows, launch
from ._arrays import Array, View
from ._call import Call
from ._checks import Padding, Size
from ._cuda import cuda
from ._ranks import each_rank
from .intervals import Box, Triple, ravel, strided_box, unravel


@register_jitable
def window_max(plane: np.ndarray, box: Box) -> tuple[Any, int]:
    """Give the largest element of a box, and its index in the flattened plane."""
    depths, rows, columns = box
    # Starting from the first element, not from -inf, suits integers too.
    winner = depths.start, rows.start, columns.start
    best = plane[winner]
    for depth in depths:
        for row in rows:
            for column in columns:
                value = plane[depth, row, column]
                if value > best or value != value:  # only NaN differs from itself
                    best, winner = value, (depth, row, column)
    return best, ravel(winner, plane.shape)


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


def _launch_forward(input: View, output: View, indices: View, windows: _windows.Strided) -> None:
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
    grad_output: View, indices: View, grad_input: View, windows: _windows.Windows
) -> None:
    launch.fill_zero(grad_input)
    if launch.on_cpu(grad_output):
        launch.run_cpu(max_backward_cpu, grad_output, indices, grad_input)
    else:
        grid, block = launch.thread_per_point(grad_output.shape)
        launch.run_cuda_sliced(max_backward_cuda, grid, block, grad_output, indices, grad_input)


def backward_through_indices(
    call: Call,
    gradient: View,
    indices: Array,
    windows: _windows.Windows,
    check_indices: bool,
    out: Array,
) -> Array:
    """Finish the backward function of any max pooling, once its windows are known."""
    call.expect(windows)
    plane = windows.shape[-call.rank :]
    winners = call.indices(indices, windows.pooled, plane, check_indices)
    grad_input = call.result(out, plane, gradient.dtype)
    return call.run("max_backward", _launch_backward, (gradient, winners), (grad_input,), windows)


def max_pool_nd(
    call: Call,
    input: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
    """Take the maximum of evenly spaced windows over the last N axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The taps in a window.
    stride : int or one per axis, optional
        The step between windows; `kernel_size` by default.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between taps.
    ceil_mode : bool
        Keep a last, partial window.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.

    Returns
    -------
    array, or (values, indices)
        Of the input's kind, device and dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """
    planes = call.input(input, channels_last)
    windows = _windows.strided(call.pooled, kernel_size, stride, padding, dilation, ceil_mode)
    results = call.max_results(out, windows.pooled, planes.dtype, return_indices)
    return call.run("max", _launch_forward, (planes,), results, windows)


def max_pool_nd_backward(
    call: Call,
    grad_output: Array,
    indices: Array,
    input_shape: Size,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    *,
    check_indices: bool = True,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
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
        Of shape `input_shape`, with the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """
    gradient = call.gradient(grad_output, channels_last)
    plane = call.input_plane(input_shape)
    windows = _windows.strided(plane, kernel_size, stride, padding, dilation, ceil_mode)
    return backward_through_indices(call, gradient, indices, windows, check_indices, out)


max_pool1d, max_pool2d, max_pool3d = each_rank(max_pool_nd)
max_pool1d_backward, max_pool2d_backward, max_pool3d_backward = each_rank(max_pool_nd_backward)
