"""The sorting network that both devices use for small windows."""

import numpy as np

# Floyd's network for nine values is the shortest there is, and 3x3 is the commonest window. It
# sorts the rows of a 3x3 square, then the columns, and then what is still in doubt.
_ROWS = [(row + low, row + low + 1) for low in (0, 1, 0) for row in (0, 3, 6)]
_COLUMNS = [(column + low, column + low + 3) for low in (0, 3, 0) for column in (0, 1, 2)]
_NINE = [*_ROWS, *_COLUMNS, (1, 3), (5, 7), (2, 6), (4, 6), (2, 4), (2, 3), (5, 6)]


def exchanges(count: int) -> np.ndarray:
    """List the pairs of Parberry's pairwise network, about ``count * log2(count)**2 / 4`` of them.

    That is as many as Batcher's has, but fewer are left once those are dropped that a rank can do
    without. A round pairs the places whose `bit` is as `wanted` with those so much further on.
    """
    if count == 9:
        return np.array(_NINE, np.int64)
    bits = [1 << digit for digit in range((count - 1).bit_length())]
    rounds = [(bit, 0, bit) for bit in bits]
    rounds += [(bit, bit, top - bit) for bit in bits[::-1] for top in bits[::-1] if top > bit]
    pairs = [np.empty((0, 2), np.int64)]
    for bit, wanted, distance in rounds:
        lows = np.flatnonzero(np.arange(count - distance) & bit == wanted)
        pairs.append(np.stack([lows, lows + distance], axis=1))
    return np.concatenate(pairs)
