"""The memory order of results, which is PyTorch's: a model may call `view` on them."""

from torch import Tensor


def is_channels_last(input: Tensor, rank: int) -> bool:
    """Tell whether PyTorch takes an ``(N, C, *pooled)`` tensor to be stored channels-last."""
    shape, strides = input.shape, input.stride()
    if len(shape) != rank + 2 or strides[-1] < strides[1] or strides[1] == 0:
        return False
    reach = strides[1] * shape[1]
    for axis in range(rank + 1, 1, -1):
        if not 0 < reach <= strides[axis]:
            return False
        reach = strides[axis] * shape[axis]
    # With one channel and one point, both orders fit, and the usual one wins.
    return shape[0] != 0 and 0 < reach <= strides[0] and reach != strides[1]
