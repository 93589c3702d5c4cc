"""What a call asks of a kernel, apart from the contents of its arrays."""

from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    """All that the choice of a tuned kernel depends on."""

    operation: str
    on_gpu: bool
    batches: int
    channels: int
    interleaved: bool
    dtypes: tuple[np.dtype, ...]  # of the inputs and then the outputs
    with_indices: bool  # whether indices are a result
    trusted: bool  # whether indices that are read may be taken to lie in their windows
    windows: Any
    options: tuple[Any, ...]

    @property
    def averaging(self) -> tuple[Any, ...]:
        """Whether an average counts padding, and what it divides by, or 0 for its taps."""
        return self.options or (False, 0.0)

    @property
    def inner(self) -> int:
        """How many elements are stored together at each point."""
        return self.channels if self.interleaved else 1

    @property
    def sheets(self) -> int:
        """How many runs of points are stored one after another."""
        return self.batches * self.channels // self.inner
