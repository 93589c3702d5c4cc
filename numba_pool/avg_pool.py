"""Average pooling: the mean of evenly spaced windows.

The windows are those of max pooling. What differs is the divisor at the ends. With kernel_size 3,
stride 2, padding 1 and ceil_mode::

    input      .   1   1   1   1   1   1   .   x      . is padding, x is beyond it
               '-------'       '-------'
                       '-------'       '-------'
    output        2/3      1       1      1/2         count_include_pad=True
    output         1       1       1       1          count_include_pad=False

The backward pass spreads each output's gradient over its window.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

By default, tuned kernels run instead. Under `tuned/cpu` and `tuned/cuda`, those in `folds/` compute
the averages, and `gradients/averages.py` the backward pass. To run the kernels in this file, make
the call inside ``with use_kernels("reference"):``.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import launch
from ._engine import checks as check
from ._engine.arrays.dtypes import sum_type
from ._engine.checks import Padding, Size
from ._engine.devices.cuda import cuda
from ._engine.errors import Refusal
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import strided
from ._engine.public import each_rank
from ._engine.reduction import averages
from ._engine.windows import Windows
from .intervals import Box, Triple, strided_box, unravel, volume
from .launch import Buffer, thread_point
from .per_window import spread, spread_atomically, window_sum


@register_jitable
def box_and_divisor(
    position: Triple, shape: Triple, geometry: tuple[Triple, ...], divisor: float
) -> tuple[Box, float]:
    """Give a window's real elements, and `divisor` or, if that is 0, the taps that count.

    `geometry` is kernel, stride, padding, dilation, and then the shape and the padding of the
    plane that taps are counted on: the input with its padding, or without.
    """
    kernel, stride, padding, dilation, counted_shape, counted_padding = geometry
    box = strided_box(position, shape, kernel, stride, padding, dilation)
    counted = strided_box(position, counted_shape, kernel, stride, counted_padding, dilation)
    return box, divisor if divisor else volume(counted)


@njit(parallel=True)
def avg_pool_cpu(
    input: np.ndarray, output: np.ndarray, geometry: tuple[Triple, ...], divisor: float
) -> None:
    """A thread takes whole planes."""
    batches, channels = input.shape[:2]
    # A prange loop cannot take in a tuple of tuples, so `geometry` enters it in parts.
    kernel, stride, padding, dilation, counted_shape, counted_padding = geometry
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        parts = kernel, stride, padding, dilation, counted_shape, counted_padding
        for position in np.ndindex(target.shape):
            box, count = box_and_divisor(position, source.shape, parts, divisor)
            target[position] = window_sum(source, box) / count


@cuda.jit
def avg_pool_cuda(
    input: np.ndarray,
    output: np.ndarray,
    geometry: tuple[Triple, ...],
    divisor: float,
    first_block: Triple,
) -> None:
    """A thread takes one output point."""
    batch, channel, point = thread_point(first_block)
    source, target = input[batch, channel], output[batch, channel]
    if point < target.size:
        position = unravel(point, target.shape)
        box, count = box_and_divisor(position, source.shape, geometry, divisor)
        target[position] = window_sum(source, box) / count


def _launch_forward(
    input: Buffer, output: Buffer, windows: Windows, count_padding: bool, divisor: float
) -> None:
    arguments = input, output, _geometry(windows, count_padding), divisor
    launch.run_twins(avg_pool_cpu, avg_pool_cuda, output.shape, *arguments)


def _geometry(windows: Windows, count_padding: bool) -> tuple[Any, ...]:
    counted = windows.with_padding() if count_padding else windows
    return *windows.geometry, counted.shape, counted.each("before")


@njit(parallel=True)
def avg_pool_backward_cpu(
    grad_output: np.ndarray, grad_input: np.ndarray, geometry: tuple[Triple, ...], divisor: float
) -> None:
    """Add into `grad_input`, which starts as zeros. No two threads share a plane."""
    batches, channels = grad_output.shape[:2]
    # A prange loop cannot take in a tuple of tuples, so `geometry` enters it in parts.
    kernel, stride, padding, dilation, counted_shape, counted_padding = geometry
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = grad_output[batch, channel], grad_input[batch, channel]
        parts = kernel, stride, padding, dilation, counted_shape, counted_padding
        for position in np.ndindex(source.shape):
            box, count = box_and_divisor(position, target.shape, parts, divisor)
            spread(target, box, np.float64(source[position]) / count)


@cuda.jit
def avg_pool_backward_cuda(
    grad_output: np.ndarray,
    grad_input: np.ndarray,
    geometry: tuple[Triple, ...],
    divisor: float,
    first_block: Triple,
) -> None:
    """A thread takes one window, which may overlap its neighbours'."""
    batch, channel, point = thread_point(first_block)
    source, target = grad_output[batch, channel], grad_input[batch, channel]
    if point < source.size:
        position = unravel(point, source.shape)
        box, count = box_and_divisor(position, target.shape, geometry, divisor)
        spread_atomically(target, box, np.float64(source[position]) / count)


def _launch_backward(
    gradient: Buffer, grad_input: Buffer, windows: Windows, count_padding: bool, divisor: float
) -> None:
    launch.fill_zero(grad_input)
    arguments = gradient, grad_input, _geometry(windows, count_padding), divisor
    launch.run_twins(avg_pool_backward_cpu, avg_pool_backward_cuda, gradient.shape, *arguments)


AVERAGE = Operator(_launch_forward, sum_type, tuned=Family.FORWARD, reduction=averages)
AVERAGE_BACKWARD = Operator(
    _launch_backward, spreads=True, tuned=Family.AVERAGE_BACKWARD, reduction=averages
)


def _divisor(count_include_pad: Any, divisor_override: Any) -> tuple[bool, float]:
    count_padding = check.flag("count_include_pad", count_include_pad)
    if divisor_override is None:
        return count_padding, 0.0
    divisor = check.integer("divisor_override", divisor_override, -(2**63), 2**63)
    if divisor == 0:
        raise Refusal(ValueError, "divisor_override cannot be 0", "Pass None for a true average.")
    return count_padding, float(divisor)


def avg_pool_nd(
    input: Planes,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Size = 1,
) -> Job:
    """Average evenly spaced windows over the last N axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_poolNd`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """
    windows = strided(input.pooled, kernel_size, stride, padding, dilation, ceil_mode)
    return Job(AVERAGE, windows, _divisor(count_include_pad, divisor_override))


def avg_pool_nd_backward(
    grad_output: Planes,
    input_shape: Planes,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Size = 1,
) -> Job:
    """Give the gradient of `avg_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """
    windows = strided(input_shape.pooled, kernel_size, stride, padding, dilation, ceil_mode)
    return Job(AVERAGE_BACKWARD, windows, _divisor(count_include_pad, divisor_override))


avg_pool1d, avg_pool2d, avg_pool3d = each_rank(avg_pool_nd)
avg_pool1d_backward, avg_pool2d_backward, avg_pool3d_backward = each_rank(avg_pool_nd_backward)
