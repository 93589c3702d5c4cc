"""The modes of the windows in a sorted tile, by sliding a histogram (Huang, Yang and Tang).

Each value that the tile holds more than once gets a *label*, and labels rise as the values do::

    sorted tile     1   2   2   4   5   5   5   9
    label           .   0   0   .   1   1   1   .

A thread counts the labels in its first window. A step to the next window changes those counts only
by the elements at its edge. A histogram has few bins, so that every thread can have one in shared
memory, and a tile with more labels than that takes several rounds.

If no value repeats in a window, its mode is its minimum, which `overlapping` finds as a rank.
"""

from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.devices.cuda import cuda
from ..indexing import Index, ScalarType, int32, is_within, uint32
from .tiles import LONGEST_RUN, Run, TapLists, Tile, Tiles

NO_REPEAT = -1  # in place of the rank of a window's mode


@register_jitable
def _ties_with_next(values: np.ndarray, rank: Index, size: int) -> bool:
    return 0 <= rank < size - 1 and values[uint32(rank)] == values[uint32(rank + 1)]


def labeller(absent: Index) -> Callable[[Tile, int, np.ndarray], Index]:
    """`absent` is the offset of an element that has no rank. It also stands for no label."""

    @cuda.jit(device=True)
    def label_repeats(tile: Tile, size: int, started: np.ndarray) -> Index:
        """Label a tile, and count its labels. Each thread takes a stretch of the ranks.

        `started` is shared, and gets the number of labels in each stretch, and then their total.
        """
        thread, length, count = cuda.threadIdx.x, size // cuda.blockDim.x, int32(0)
        stretch = range(thread * length, (thread + 1) * length)
        for rank in stretch:
            tile.labels[rank] = absent
            if not _ties_with_next(tile.values, rank - 1, size):
                count = int32(count + int32(_ties_with_next(tile.values, rank, size)))
        started[thread], count = count, int32(0)
        cuda.syncthreads()

        for earlier in range(thread):
            count = int32(count + started[uint32(earlier)])
        for rank in stretch:
            repeats = _ties_with_next(tile.values, rank - 1, size)
            if not repeats and _ties_with_next(tile.values, rank, size):
                tile.label_ranks[count], count, repeats = rank, int32(count + 1), True
            if repeats and tile.offsets[rank] != absent:
                tile.labels[tile.offsets[rank]] = count - 1
        if thread == cuda.blockDim.x - 1:
            started[thread + 1] = count
        cuda.syncthreads()
        return started[cuda.blockDim.x]

    return label_repeats


def mode_finder(threads: int, shared_bytes: int, small: ScalarType) -> Callable[..., None]:
    """The block's histograms fill so many bytes. `small` is a type that holds any count."""
    bins = shared_bytes // (threads * np.dtype(small).itemsize)

    @register_jitable
    def count_labels(
        given: tuple, first: Index, corner: Index, taps: tuple[int, int], change: int
    ) -> None:
        """Count what lies under one of the table's lists of taps. Bin 0 is for label `first`."""
        (counts, labels, table), tap = given, int32(taps[0])
        while tap < int32(taps[1]):
            bin = int32(int32(labels[uint32(corner + table[uint32(tap)])]) - first)
            if is_within(bin, bins):
                counts[uint32(bin)] = small(int32(counts[uint32(bin)]) + change)
            tap = int32(tap + 1)

    @cuda.jit(device=True)
    def find_modes(
        modes: np.ndarray,
        tile: Tile,
        labels: Index,
        run: Run,
        table: np.ndarray,
        geometry: tuple[Tiles, TapLists],
    ) -> None:
        """Put a rank of each window's mode in `modes`, for a tile with so many `labels`."""
        counts = cuda.shared.array((bins, threads), small)[:, cuda.threadIdx.x]
        most_counts = cuda.local.array(LONGEST_RUN, small)
        (tiles, lists), given = geometry, (counts, tile.labels, table)
        for step in range(run.length):
            modes[step], most_counts[step] = NO_REPEAT, 1
        for first in range(0, labels, bins):
            for bin in range(bins):
                counts[bin] = 0
            corner = run.corner
            count_labels(given, first, corner, lists.whole, 1)
            for step in range(run.length):
                if step:
                    count_labels(given, first, corner, lists.leaving, -1)
                    count_labels(given, first, corner, lists.entering, 1)
                    corner = int32(corner + tiles.strides[0])
                best, most = int32(0), most_counts[step]
                for bin in range(bins):
                    if counts[bin] > most:  # so the first of a tie stays, which is the smallest
                        best, most = int32(bin), counts[bin]
                if most > most_counts[step]:
                    modes[step], most_counts[step] = tile.label_ranks[first + best], most

    return find_modes
