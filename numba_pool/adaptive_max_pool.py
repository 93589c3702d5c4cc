"""Adaptive max pooling: the maximum of the windows that adaptive average pooling averages.

From 5 elements to 3::

    input      1   9   5   7   3
               '---'       '---'
                   '-------'
    output       9     9     7

Only its windows set it apart, so it has no kernels of its own. The forward pass lists the windows
for the twins in `region_pool`, and the backward pass is the one in `max_pool`.

By default, the tuned kernels of `max_pool` run instead of those. To run the twins, make the call
inside ``with use_kernels("reference"):``.
"""

from ._engine import checks as check
from ._engine.checks import OutputSize
from ._engine.layout import Planes
from ._engine.operator import Job
from ._engine.placing import adaptive
from ._engine.public import each_rank
from .max_pool import MAX_BACKWARD
from .region_pool import LISTED_MAX


def adaptive_max_pool_nd(
    input: Planes, output_size: OutputSize, return_indices: bool = False
) -> Job:
    """Take maxima over the last N axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """
    windows = adaptive(input.pooled, output_size)
    return Job(LISTED_MAX, windows, return_indices=check.flag("return_indices", return_indices))


def adaptive_max_pool_nd_backward(grad_output: Planes, indices: Planes, input_shape: Planes) -> Job:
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
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """
    windows = adaptive(input_shape.pooled, grad_output.pooled)
    return Job(MAX_BACKWARD, windows)


adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = each_rank(adaptive_max_pool_nd)
adaptive_max_pool1d_backward, adaptive_max_pool2d_backward, adaptive_max_pool3d_backward = (
    each_rank(adaptive_max_pool_nd_backward)
)
