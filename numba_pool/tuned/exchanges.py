"""The sorting network that both devices use for small windows."""

import numpy as np


def exchanges(count: int) -> np.ndarray:
    """List the pairs of Parberry's pairwise network, about ``count * log2(count)**2 / 4`` of them.

    That is as many as Batcher's has, but fewer are left once those are dropped that a rank can do
    without. A round pairs the places whose `bit` is as `wanted` with those so much further on.
    """
    bits = [1 << digit for digit in range((count - 1).bit_length())]
    rounds = [(bit, 0, bit) for bit in bits]
    rounds += [(bit, bit, top - bit) for bit in bits[::-1] for top in bits[::-1] if top > bit]
    pairs = [np.empty((0, 2), np.int64)]
    for bit, wanted, distance in rounds:
        lows = np.flatnonzero(np.arange(count - distance) & bit == wanted)
        pairs.append(np.stack([lows, lows + distance], axis=1))
    return np.concatenate(pairs)
