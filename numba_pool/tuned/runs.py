"""A footprint as *runs*, which are stretches of neighbouring taps. Both devices fold by those."""

import numpy as np


def list_runs(footprint: np.ndarray) -> np.ndarray:
    """List the runs along the last axis, each as the index of its first tap and its length."""
    edges = np.diff((footprint != 0).astype(np.int8), prepend=0, append=0)
    starts, stops = np.argwhere(edges == 1), np.argwhere(edges == -1)
    return np.column_stack([starts, stops[:, -1] - starts[:, -1]])
