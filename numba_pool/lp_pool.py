"""Lp pooling: the p-th root of the sum of p-th powers, over evenly spaced windows.

As p grows it moves from a sum to a maximum. With kernel_size 2::

    input      3   4   5   12
               '---'   '---'
    p = 1        7       17
    p = 2        5       13
    p = inf      4       12

As in PyTorch, a finite p takes no absolute value, and a window that `ceil_mode` cuts short is
scaled up to a whole one. An infinite p picks the largest ``|x|``, or for ``-inf`` the smallest.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

By default, tuned kernels run instead. Under `tuned/cpu` and `tuned/cuda`, those in `folds/` compute
the norms, and `gradients/norms.py` the backward pass. To run the kernels in this file, make the
call inside ``with use_kernels("reference"):``.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import launch
from ._engine import checks as check
from ._engine.arrays.dtypes import sum_type
from ._engine.checks import Size
from ._engine.devices.cuda import cuda
from ._engine.errors import Refusal
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import strided
from ._engine.public import each_rank
from ._engine.reduction import norms
from ._engine.windows import Windows
from .intervals import Box, Triple, strided_box, unravel, volume
from .launch import Buffer, thread_point


@register_jitable
def extreme(plane: np.ndarray, box: Box, power: float) -> Triple:
    """Find the element that an infinite `power` picks, by the rule of max pooling."""
    sign = math.copysign(1.0, power)
    winner, best = (box[0].start, box[1].start, box[2].start), -math.inf
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                value = sign * abs(np.float64(plane[depth, row, column]))
                if value > best or value != value:
                    winner, best = (depth, row, column), value
    return winner


@register_jitable
def power_sum(plane: np.ndarray, box: Box, power: float) -> float:
    total = np.float64(0)
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                total += np.float64(plane[depth, row, column]) ** power
    return total


@register_jitable
def window_norm(plane: np.ndarray, box: Box, whole: float, power: float) -> float:
    """Pool one box. `whole` is the volume of a window that has not been cut short."""
    if math.isinf(power):
        return abs(np.float64(plane[extreme(plane, box, power)]))
    return (power_sum(plane, box, power) * (whole / volume(box))) ** (1 / power)


@njit(parallel=True)
def lp_pool_cpu(
    input: np.ndarray, output: np.ndarray, geometry: tuple[Triple, ...], whole: float, power: float
) -> None:
    """A thread takes whole planes. `geometry` is kernel, stride, padding and dilation."""
    batches, channels = input.shape[:2]
    kernel, stride, padding, dilation = geometry
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], output[batch, channel]
        for position in np.ndindex(target.shape):
            box = strided_box(position, source.shape, kernel, stride, padding, dilation)
            target[position] = window_norm(source, box, whole, power)


@cuda.jit
def lp_pool_cuda(
    input: np.ndarray,
    output: np.ndarray,
    geometry: tuple[Triple, ...],
    whole: float,
    power: float,
    first_block: Triple,
) -> None:
    """A thread takes one output point."""
    batch, channel, point = thread_point(first_block)
    kernel, stride, padding, dilation = geometry
    source, target = input[batch, channel], output[batch, channel]
    if point < target.size:
        position = unravel(point, target.shape)
        box = strided_box(position, source.shape, kernel, stride, padding, dilation)
        target[position] = window_norm(source, box, whole, power)


def _launch_forward(input: Buffer, output: Buffer, windows: Windows, power: float) -> None:
    arguments = input, output, windows.geometry, float(math.prod(windows.kernel)), power
    launch.run_twins(lp_pool_cpu, lp_pool_cuda, output.shape, *arguments)


@register_jitable
def window_slope(plane: np.ndarray, box: Box, whole: float, power: float) -> tuple[Box, float]:
    """Give the elements that a window's norm depends on, and the factor that their slopes share.

    The derivative with respect to element x is that factor times ``element_slope(x)``.
    """
    if math.isinf(power):
        depth, row, column = extreme(plane, box, power)
        return (range(depth, depth + 1), range(row, row + 1), range(column, column + 1)), 1.0
    scale = whole / volume(box)
    total = power_sum(plane, box, power) * scale
    return box, scale * total ** (1 / power - 1) if total != 0 else 0.0


@register_jitable
def element_slope(element: Any, power: float) -> float:
    value = np.float64(element)
    if math.isinf(power):
        return 1.0 if value > 0 else -1.0 if value < 0 else value  # the sign, or NaN
    return value ** (power - 1)


@njit(parallel=True)
def lp_pool_backward_cpu(
    grad_output: np.ndarray,
    input: np.ndarray,
    grad_input: np.ndarray,
    geometry: tuple[Triple, ...],
    whole: float,
    power: float,
) -> None:
    """Add into `grad_input`, which starts as zeros. No two threads share a plane."""
    batches, channels = input.shape[:2]
    kernel, stride, padding, dilation = geometry
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, target = input[batch, channel], grad_input[batch, channel]
        for position in np.ndindex(grad_output.shape[2:]):
            box = strided_box(position, source.shape, kernel, stride, padding, dilation)
            taps, slope = window_slope(source, box, whole, power)
            if slope != 0:  # a window of zeros passes nothing on, not even 0 * inf
                share = slope * np.float64(grad_output[batch, channel][position])
                for depth in taps[0]:
                    for row in taps[1]:
                        for column in taps[2]:
                            tap = depth, row, column
                            target[tap] += share * element_slope(source[tap], power)


@cuda.jit
def lp_pool_backward_cuda(
    grad_output: np.ndarray,
    input: np.ndarray,
    grad_input: np.ndarray,
    geometry: tuple[Triple, ...],
    whole: float,
    power: float,
    first_block: Triple,
) -> None:
    """A thread takes one window, which may overlap its neighbours'."""
    batch, channel, point = thread_point(first_block)
    kernel, stride, padding, dilation = geometry
    source, target = input[batch, channel], grad_input[batch, channel]
    if point < grad_output[batch, channel].size:
        position = unravel(point, grad_output.shape[2:])
        box = strided_box(position, source.shape, kernel, stride, padding, dilation)
        taps, slope = window_slope(source, box, whole, power)
        if slope != 0:
            share = slope * np.float64(grad_output[batch, channel][position])
            for depth in taps[0]:
                for row in taps[1]:
                    for column in taps[2]:
                        tap = depth, row, column
                        cuda.atomic.add(target, tap, share * element_slope(source[tap], power))


def _launch_backward(
    gradient: Buffer, input: Buffer, grad_input: Buffer, windows: Windows, power: float
) -> None:
    launch.fill_zero(grad_input)
    whole = float(math.prod(windows.kernel))
    arguments = gradient, input, grad_input, windows.geometry, whole, power
    launch.run_twins(lp_pool_backward_cpu, lp_pool_backward_cuda, gradient.shape, *arguments)


NORM = Operator(_launch_forward, sum_type, tuned=Family.FORWARD, reduction=norms)
NORM_BACKWARD = Operator(_launch_backward, spreads=True, tuned=Family.LP_BACKWARD, reduction=norms)


def _power(norm_type: Any) -> float:
    power = check.real("norm_type", norm_type)
    if power == 0 or math.isnan(power):
        raise Refusal(ValueError, f"norm_type must be a number other than 0, not {norm_type}")
    return power


def lp_pool_nd(
    input: Planes,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Job:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last N axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_poolNd`.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """
    windows = strided(input.pooled, kernel_size, stride, ceil_mode=ceil_mode)
    return Job(NORM, windows, (_power(norm_type),))


def lp_pool_nd_backward(
    grad_output: Planes,
    input: Planes,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Job:
    """Give the gradient of `lp_poolNd` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """
    windows = strided(input.pooled, kernel_size, stride, ceil_mode=ceil_mode)
    return Job(NORM_BACKWARD, windows, (_power(norm_type),))


lp_pool1d, lp_pool2d, lp_pool3d = each_rank(lp_pool_nd)
lp_pool1d_backward, lp_pool2d_backward, lp_pool3d_backward = each_rank(lp_pool_nd_backward)
