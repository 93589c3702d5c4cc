"""Max unpooling: put each pooled value back where it came from, among zeros.

::

    input      4       7       2
    indices    0       3       4
               |       '---.   |
    output     4   0   0   7   2   0

Where indices repeat, the last wins. The backward pass is the opposite trip, a gather: each input
takes the gradient found at its index.

On a GPU, 1d and 2d run a grid-stride loop and 3d a grid of tiles, as in PyTorch. Neither orders
its threads, so with repeated indices these two kernels race, and any of the values may win.
The tuned kernel, which is the default on a GPU, has no such race.

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.

By default, tuned kernels run instead: `gradients/indices.py` under `tuned/cpu`, and
`gradients/unpool.py` under `tuned/cuda`. To run the kernels in this file, make the call inside
``with use_kernels("reference"):``.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from . import launch
from ._engine.checks import Padding, Size
from ._engine.devices.cuda import cuda
from ._engine.layout import Planes
from ._engine.operator import Family, Job, Operator
from ._engine.placing import plain, unpooled
from ._engine.public import each_rank
from ._engine.windows import Windows
from .intervals import Triple, unravel
from .launch import Buffer


@register_jitable
def put(plane: np.ndarray, index: int, value: Any) -> None:
    """Write at an index in the flattened plane, unless it is outside."""
    if 0 <= index < plane.size:
        plane[unravel(index, plane.shape)] = value


@njit(parallel=True)
def max_unpool_cpu(input: np.ndarray, indices: np.ndarray, output: np.ndarray) -> None:
    """Write into `output`, which starts as zeros. A thread takes whole planes, in order."""
    batches, channels = input.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        for position in np.ndindex(input.shape[2:]):
            index = indices[batch, channel][position]
            put(output[batch, channel], index, input[batch, channel][position])


@cuda.jit
def max_unpool_cuda(input: np.ndarray, indices: np.ndarray, output: np.ndarray) -> None:
    """A thread takes an element, then leaps a whole grid ahead, so a grid of any size will do."""
    channels, points = input.shape[1], input[0, 0].size
    for element in range(cuda.grid(1), input.size, cuda.gridsize(1)):
        plane, position = element // points, unravel(element % points, input.shape[2:])
        batch, channel = plane // channels, plane % channels
        index = indices[batch, channel][position]
        put(output[batch, channel], index, input[batch, channel][position])


@cuda.jit
def max_unpool_tiles_cuda(
    input: np.ndarray, indices: np.ndarray, output: np.ndarray, first_block: Triple
) -> None:
    """A thread takes one element. Blocks tile a 2d slice, and the grid's z counts the slices."""
    column = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    row = (first_block[1] + cuda.blockIdx.y) * cuda.blockDim.y + cuda.threadIdx.y
    batch, channel, depth = unravel(first_block[2] + cuda.blockIdx.z, input.shape[:3])
    if row < input.shape[3] and column < input.shape[4]:
        index = indices[batch, channel, depth, row, column]
        put(output[batch, channel], index, input[batch, channel, depth, row, column])


def _tiles(shape: tuple[int, ...]) -> tuple[Triple, Triple]:
    batches, channels, depth, height, width = shape
    block = launch.TILE_BLOCK
    across, down = launch.blocks_for(width, block[0]), launch.blocks_for(height, block[1])
    return (across, down, batches * channels * depth), block


def _launch_forward(input: Buffer, indices: Buffer, output: Buffer, windows: Windows) -> None:
    arrays = input, indices, output
    launch.fill_zero(output)
    if launch.on_cpu(input):
        launch.run_cpu(max_unpool_cpu, *arrays)
    elif windows.rank < 3:
        launch.run_cuda(max_unpool_cuda, *launch.grid_stride(input.size), *arrays)
    else:
        launch.run_cuda_sliced(max_unpool_tiles_cuda, *_tiles(input.shape), *arrays)


@register_jitable
def take(plane: np.ndarray, index: int) -> Any:
    """Read at an index in the flattened plane. Outside it there are zeros."""
    if 0 <= index < plane.size:
        return plane[unravel(index, plane.shape)]
    return type(plane[0, 0, 0])(0)


@njit(parallel=True)
def max_unpool_backward_cpu(
    grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray
) -> None:
    batches, channels = indices.shape[:2]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        for position in np.ndindex(indices.shape[2:]):
            index = indices[batch, channel][position]
            grad_input[batch, channel][position] = take(grad_output[batch, channel], index)


@cuda.jit
def max_unpool_backward_cuda(
    grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray
) -> None:
    """Threads may read the same element but never write one, so a gather cannot race."""
    channels, points = indices.shape[1], indices[0, 0].size
    for element in range(cuda.grid(1), indices.size, cuda.gridsize(1)):
        plane, position = element // points, unravel(element % points, indices.shape[2:])
        batch, channel = plane // channels, plane % channels
        index = indices[batch, channel][position]
        grad_input[batch, channel][position] = take(grad_output[batch, channel], index)


@cuda.jit
def max_unpool_backward_tiles_cuda(
    grad_output: np.ndarray, indices: np.ndarray, grad_input: np.ndarray, first_block: Triple
) -> None:
    column = (first_block[0] + cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    row = (first_block[1] + cuda.blockIdx.y) * cuda.blockDim.y + cuda.threadIdx.y
    batch, channel, depth = unravel(first_block[2] + cuda.blockIdx.z, indices.shape[:3])
    if row < indices.shape[3] and column < indices.shape[4]:
        index = indices[batch, channel, depth, row, column]
        grad_input[batch, channel, depth, row, column] = take(grad_output[batch, channel], index)


def _launch_backward(
    grad_output: Buffer, indices: Buffer, grad_input: Buffer, windows: Windows
) -> None:
    arrays = grad_output, indices, grad_input
    if launch.on_cpu(grad_output):
        launch.run_cpu(max_unpool_backward_cpu, *arrays)
    elif windows.rank < 3:
        launch.run_cuda(max_unpool_backward_cuda, *launch.grid_stride(indices.size), *arrays)
    else:
        launch.run_cuda_sliced(max_unpool_backward_tiles_cuda, *_tiles(indices.shape), *arrays)


UNPOOL = Operator(
    _launch_forward,
    spreads=True,
    moves_bits=True,
    index_hint="If the pooled array was larger than this, pass its shape as output_size.",
    tuned=Family.UNPOOL,
)
UNPOOL_BACKWARD = Operator(_launch_backward, moves_bits=True, tuned=Family.UNPOOL_BACKWARD)


def max_unpool_nd(
    input: Planes,
    indices: Planes,
    kernel_size: Size | None = None,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> Job:
    """Write each value at its index in a plane of zeros, over the last N axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """
    return Job(UNPOOL, unpooled(input, kernel_size, stride, padding, output_size))


def max_unpool_nd_backward(grad_output: Planes, indices: Planes) -> Job:
    """Give the gradient of `max_unpoolNd` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """
    return Job(UNPOOL_BACKWARD, plain(grad_output.pooled, indices.pooled))


max_unpool1d, max_unpool2d, max_unpool3d = each_rank(max_unpool_nd)
max_unpool1d_backward, max_unpool2d_backward, max_unpool3d_backward = each_rank(
    max_unpool_nd_backward
)
