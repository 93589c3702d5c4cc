"""The indices that an eager max pooling has returned, which an unpooling need not check."""

import math

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ._private import hide_from_dynamo, version_of

_returned = WeakIdKeyDictionary()  # for each, its version then and the size of its plane


@hide_from_dynamo
def vouch_for(indices: Tensor, input: Tensor, rank: int) -> None:
    """Note that `indices` point into the planes of `input`."""
    if (version := version_of(indices)) is not None:
        _returned[indices] = version, math.prod(input.shape[-rank:])


def known_bound(indices: Tensor) -> float:
    """Give a number that every index is below. It is infinite if they may have any value."""
    if (version := version_of(indices)) is None:
        return math.inf
    version_then, points = _returned.get(indices, (None, 0))
    return points if version_then == version else math.inf
