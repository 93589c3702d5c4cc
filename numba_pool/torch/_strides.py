"""The memory order of results, which is PyTorch's: a model may call `view` on them."""

import functools

import torch
from torch import Tensor

from .._layout import Shape, packed_strides


def is_channels_last(input: Tensor, rank: int) -> bool:
    """Tell whether PyTorch takes an ``(N, C, *pooled)`` tensor to be stored channels-last."""
    shape, strides = input.shape, input.stride()
    if len(shape) != rank + 2 or strides[-1] < strides[1] or strides[1] == 0:
        return False
    reach = strides[1]
    for axis in (1, *range(rank + 1, 1, -1)):
        if strides[axis] < reach or shape[axis] == 0:
            return False
        reach = strides[axis] * shape[axis]
    # With one channel and one point, both orders fit, and the usual one wins.
    return shape[0] != 0 and strides[0] >= reach and reach != strides[1]


def axis_order(ndim: int, rank: int, channels_last: bool) -> Shape:
    """List the axes from the slowest in memory to the fastest."""
    if not channels_last:
        return tuple(range(ndim))
    channels = ndim - rank - 1
    return *range(channels), *range(channels + 1, ndim), channels


@functools.lru_cache(maxsize=1024)
def _strides(shape: Shape, rank: int, channels_last: bool) -> Shape:
    return packed_strides(tuple(shape), 1, axis_order(len(shape), rank, channels_last))


def conform(tensor: Tensor, rank: int, channels_last: bool) -> Tensor:
    """Give `tensor` exactly the strides of a memory order, with a copy only if it needs one."""
    shape, strides = tensor.shape, tensor.stride()
    wanted = _strides(shape, rank, channels_last)
    if strides == wanted:
        return tensor
    if all(size == 1 or a == b for size, a, b in zip(shape, strides, wanted, strict=True)):
        return tensor.as_strided(shape, wanted).detach()  # autograd restricts writes to views
    return torch.empty_strided(shape, wanted, dtype=tensor.dtype, device=tensor.device).copy_(
        tensor
    )
