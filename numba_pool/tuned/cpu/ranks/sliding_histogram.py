"""Modes of large moving windows, from a histogram that slides with the window (Huang).

The distinct keys of a tile are first numbered in order, so labels of any type index a histogram.
A move counts out the labels that leave and counts in those that enter. The mode is the largest bin.

A bin holds its count in the upper 32 bits, and its label with all bits flipped in the lower. So the
largest bin is that of the commonest label, and of the smallest among those that tie.

Floats can have as many labels as elements, which are too many to search at every move. So each
group of bins keeps an upper bound, which entering labels raise. The largest bound is the mode's,
unless its bin has since lost elements. Only then is that one group searched, and its bound lowered.
"""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .keys import Found
from .passes import TilePasses
from .tiles import EdgeOffsets, Tile

ONE_ELEMENT, LABEL_BITS = 2**32, 2**32 - 1
GROUP = 256  # bins


@register_jitable(_nrt=False)
def _largest(bins: np.ndarray) -> int:
    largest = bins[0]
    for index in range(len(bins)):
        largest = max(largest, bins[index])
    return largest


@register_jitable
def _label_of(bin: int) -> int:
    return LABEL_BITS - (bin & LABEL_BITS)


@njit(_nrt=False)
def sliding_histogram(
    tile: Tile,
    keys: np.ndarray,
    in_order: np.ndarray,
    found: Found,
    offsets: EdgeOffsets,
    labels: np.ndarray,
    key_of_label: np.ndarray,
    bins: np.ndarray,
    bounds: np.ndarray,
) -> None:
    totals, starts, row_length = tile.totals[0], tile.starts, tile.axes[-2].count
    whole, leaving, entering = offsets
    labels[: totals.slots] = last_label = 0  # which stands for the holes
    for index in range(totals.valid):
        slot = in_order[index]
        if last_label == 0 or keys[slot] != key_of_label[last_label]:
            last_label += 1
            key_of_label[last_label] = keys[slot]
        labels[slot] = last_label

    bins, bounds = bins[: last_label + 1], bounds[: last_label // GROUP + 1]
    has_many_labels = last_label > 4 * len(entering)  # or else it is quicker to search them all
    for first in range(0, totals.results, row_length):
        for label in range(last_label + 1):
            bins[label] = LABEL_BITS - label
        bins[0] -= (len(whole) + 1) * ONE_ELEMENT  # so that holes never win
        for tap in range(len(whole)):
            bins[labels[starts[first] + whole[tap]]] += ONE_ELEMENT
        for group in range(len(bounds)):
            bounds[group] = _largest(bins[group * GROUP : (group + 1) * GROUP])
        best = _largest(bounds)
        for window in range(first, first + row_length):
            start, previous = starts[window], starts[window - 1]
            for tap in range(len(entering) if window > first else 0):
                bins[labels[previous + leaving[tap]]] -= ONE_ELEMENT
                bins[labels[start + entering[tap]]] += ONE_ELEMENT

            if has_many_labels:
                for tap in range(len(entering)):
                    label = labels[start + entering[tap]]
                    bounds[label // GROUP] = max(bounds[label // GROUP], bins[label])
                    best = max(best, bins[label])
                while bins[_label_of(best)] != best:
                    group = _label_of(best) // GROUP
                    bounds[group] = _largest(bins[group * GROUP : (group + 1) * GROUP])
                    best = _largest(bounds)
            else:
                best = _largest(bins)
            found.lows[window] = key_of_label[_label_of(best)]


def add_pass(
    passes: TilePasses, keys: np.ndarray, in_order: np.ndarray, found: Found, offsets: EdgeOffsets
) -> None:
    room = [passes.scratch(dtype, passes.slots + 1) for dtype in (np.uint32, keys.dtype, np.int64)]
    bounds = passes.scratch(np.int64, passes.slots // GROUP + 1)
    passes.add(sliding_histogram, passes.tile, keys, in_order, found, offsets, *room, bounds)
