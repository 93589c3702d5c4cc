"""Modes of large moving windows, from a histogram that slides with the window (Huang).

The distinct keys of a tile are first numbered in order, so labels of any type index a histogram.
A move counts out the labels that leave and counts in those that enter. Only a label that enters can
overtake the mode, so the whole histogram is searched only when the mode has lost elements.

A bin holds its count in the upper 32 bits, and its label with all bits flipped in the lower. So the
largest bin is that of the commonest label, and of the smallest among those that tie.
"""

import numpy as np
from numba import njit

from ...._engine.problem import KernelProblem
from ....reducers import Mode
from . import rims
from .keys import Found, Proposal
from .passes import TilePasses
from .tiles import Tile

ONE_ELEMENT, LABEL_BITS = 2**32, 2**32 - 1


@njit(_nrt=False)
def sliding_histogram(
    tile: Tile,
    keys: np.ndarray,
    in_order: np.ndarray,
    found: Found,
    taps: int,
    labels: np.ndarray,
    key_of_label: np.ndarray,
    bins: np.ndarray,
) -> None:
    totals, starts, row_length = tile.totals[0], tile.starts, tile.axes[-2].count
    whole, leaving, entering = rims.split_offsets(tile, taps)
    labels[: totals.slots] = last_label = 0  # which stands for the holes
    for index in range(totals.valid):
        slot = in_order[index]
        if last_label == 0 or keys[slot] != key_of_label[last_label]:
            last_label += 1
            key_of_label[last_label] = keys[slot]
        labels[slot] = last_label

    has_many_labels = last_label > 4 * len(entering)  # or else it is quicker to search them all
    for first in range(0, totals.results, row_length):
        for label in range(last_label + 1):
            bins[label] = LABEL_BITS - label
        bins[0] -= (taps + 1) * ONE_ELEMENT  # so that holes never win
        for tap in range(taps):
            bins[labels[starts[first] + whole[tap]]] += ONE_ELEMENT
        best, mode = 2**63 - 1, 0
        for window in range(first, first + row_length):
            start, previous = starts[window], starts[window - 1]
            for tap in range(len(entering) if window > first else 0):
                bins[labels[previous + leaving[tap]]] -= ONE_ELEMENT
                bins[labels[start + entering[tap]]] += ONE_ELEMENT

            challenger = bins[mode]
            for tap in range(len(entering) if has_many_labels else 0):
                challenger = max(challenger, bins[labels[start + entering[tap]]])
            if challenger < best or not has_many_labels:
                for label in range(last_label + 1):
                    challenger = max(challenger, bins[label])
            best, mode = challenger, LABEL_BITS - (challenger & LABEL_BITS)
            found.lows[window] = key_of_label[mode]


def _add_slide(
    passes: TilePasses, keys: np.ndarray, in_order: np.ndarray, found: Found, taps: int
) -> None:
    room = [passes.scratch(dtype, passes.slots + 1) for dtype in (np.uint32, keys.dtype, np.int64)]
    passes.add(sliding_histogram, passes.tile, keys, in_order, found, taps, *room)


def propose(problem: KernelProblem) -> Proposal | None:
    is_mode = isinstance(problem.reducer, Mode) and problem.windows.most_taps < 2**30
    return rims.propose(problem, _add_slide) if is_mode else None
