"""Adaptive max pooling: the maximum of the windows that adaptive average pooling averages.

From 5 elements to 3::

    input      1   9   5   7   3
               '---'       '---'
                   '-------'
    output       9     9     7

Only its windows set it apart, so it has no kernels of its own. The forward pass lists the windows
for the twins in `region_pool`, and the backward pass is the one in `max_pool`.
"""

from . import _windows
from ._arrays import Array
from ._call import Call
from ._checks import OutputSize, Size
from ._ranks import each_rank
from .max_pool import backward_through_indices
from .region_pool import launch_listed_max


def adaptive_max_pool_nd(
    call: Call,
    input: Array,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
    """Take maxima over the last N axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None keeps an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.

    Returns
    -------
    array, or (values, indices)
        Of the input's kind, device and dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """
    planes = call.input(input, channels_last)
    windows = _windows.adaptive(call.pooled, output_size)
    results = call.max_results(out, windows.pooled, planes.dtype, return_indices)
    return call.run("max", launch_listed_max, (planes,), results, windows)


def adaptive_max_pool_nd_backward(
    call: Call,
    grad_output: Array,
    indices: Array,
    input_shape: Size,
    *,
    check_indices: bool = True,
    channels_last: bool | None = None,
    out: Array = None,
) -> Array:
    """Give the gradient of `adaptive_max_poolNd` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.

    Returns
    -------
    array
        Of shape `input_shape`, with the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """
    gradient = call.gradient(grad_output, channels_last)
    windows = _windows.adaptive(call.input_plane(input_shape), call.pooled)
    return backward_through_indices(call, gradient, indices, windows, check_indices, out)


adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = each_rank(adaptive_max_pool_nd)
adaptive_max_pool1d_backward, adaptive_max_pool2d_backward, adaptive_max_pool3d_backward = (
    each_rank(adaptive_max_pool_nd_backward)
)
