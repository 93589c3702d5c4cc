"""Host memory for results, which reuses the last large blocks that the caller let go of.

The C library hands a large block straight back to the system, which must then zero a new one, page
by page, for the next call. That takes longer than most pooling does. A loop asks for the same sizes
again and again, so a few blocks are kept, and all are dropped once none of them fits.
"""

import math
import weakref
from collections import deque

import numpy as np

from ._control import settings
from ._layout import Shape

LEAST, MOST = 2**24, 2**27  # bytes in a block that is worth keeping

# Two, for values and indices. A finalizer may run in any thread at any time, so there is no lock,
# only operations that are atomic.
_spare: deque[np.ndarray] = deque(maxlen=2)


def empty(shape: Shape, strides: Shape, dtype: np.dtype) -> np.ndarray:
    """Make an array without gaps."""
    size = math.prod(shape) * dtype.itemsize
    if size < LEAST:
        return np.ndarray(shape, dtype, None, 0, strides)
    if size > MOST or settings.serial:  # a Dask worker keeps its own account of memory
        _spare.clear()
        return np.ndarray(shape, dtype, None, 0, strides)

    block = _take(size)
    # Every view of the result refers to `lease`, so the block is free when that is collected.
    lease = np.frombuffer(block.data, np.uint8)
    weakref.finalize(lease, _spare.append, block).atexit = False
    return np.ndarray(shape, dtype, lease, 0, strides)


def _take(size: int) -> np.ndarray:
    popped: list[np.ndarray] = []
    try:
        while not popped or popped[-1].size != size:
            popped.append(_spare.pop())
    except IndexError:
        popped.clear()  # before allocating, to keep the peak down
        return np.empty(size, np.uint8)
    _spare.extend(popped[:-1])
    return popped[-1]
