"""Sliding a window along the rows of a tile, as in Huang's median filter.

A window that moves on keeps most of its elements. Only those on its trailing edge leave, and as
many enter at its leading edge, whatever its shape::

    . - # + .
    - # # # # +       - leaves    + enters
    . - # + .

So a move costs a window's height and not its area. Each row starts afresh, with a whole window.
"""

import functools

import numpy as np
from numba import njit

from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Mode
from . import rank_set, sliding_histogram, tiling
from .keys import Found, Proposal, finish, read_keys
from .passes import TilePasses
from .radix_sort import add_sort
from .tiles import NAN, VALID, EdgeOffsets, Tile
from .tiling import ONE_BAND, TileAxis

MOST_SLOTS = 2**30  # for ranks and counts to fit 32 bits
LEAST_SLOTS = 2**12  # for a sort to be worth setting up
CACHED_SLOTS = 2**15  # up to which a tile's tables stay in the cache
CYCLES_PER_WINDOW, CYCLES_PER_SLOT, CYCLES_PER_EDGE_TAP = 42, 21, 3.3


@njit(_nrt=False)
def count_sliding_holes(tile: Tile, found: Found, offsets: EdgeOffsets) -> None:
    """Count each window's valid elements and NaNs."""
    if not tile.totals[0].has_holes:
        return
    whole, leaving, entering = offsets
    flags, starts, row_length = tile.flags, tile.starts, tile.axes[-2].count
    for first in range(0, tile.totals[0].results, row_length):
        # Add up the flags, and the valid ones alone. The difference is the flags of the NaNs.
        count = flag_sum = np.int64(0)
        for tap in range(len(whole)):
            flag = np.int64(flags[starts[first] + whole[tap]])
            count, flag_sum = count + (flag & VALID), flag_sum + flag
        for window in range(first, first + row_length):
            start, previous = starts[window], starts[window - 1]
            for tap in range(len(entering) if window > first else 0):
                new = np.int64(flags[start + entering[tap]])
                old = np.int64(flags[previous + leaving[tap]])
                count, flag_sum = count + (new & VALID) - (old & VALID), flag_sum + new - old
            found.counts[window], found.nans[window] = count, (flag_sum - count) // NAN


def _edges(mask: np.ndarray, number: int, advance: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark the taps that leave and those that enter, when a window moves along one axis."""
    mask = mask.swapaxes(number, 0)
    leaving, entering = mask.copy(), mask.copy()
    leaving[advance:] &= ~mask[:-advance]
    entering[:-advance] &= ~mask[advance:]
    return leaving.swapaxes(0, number), entering.swapaxes(0, number)


def _taps_per_move(problem: KernelProblem, axes: list[TileAxis], number: int) -> float:
    """Count the taps that leave, and add a window's share of starting a row."""
    axis, taps = axes[number], tiling.count_taps(problem, axes)
    edge = taps * axis.advance / axis.taps
    if problem.footprint is not None:
        edge = _edges(tiling.window_mask(problem, axes), number, axis.advance)[0].sum()
    return edge + taps / axis.extent


def _plan(problem: KernelProblem, axes: list[TileAxis]) -> Kernel:
    mask, passes = tiling.window_mask(problem, axes), TilePasses(problem, axes)
    leaving, entering = _edges(mask, -2, axes[-2].advance)
    offsets = EdgeOffsets(
        *(passes.offsets(np.argwhere(taps)) for taps in (mask, leaving, entering))
    )
    keys, found = read_keys(passes)
    if passes.may_have_holes:
        passes.add(count_sliding_holes, passes.tile, found, offsets)
    kernel = sliding_histogram if isinstance(problem.reducer, Mode) else rank_set
    kernel.add_pass(passes, keys, add_sort(passes, keys), found, offsets)
    return finish(passes, found, tiling.count_taps(problem, axes))


def propose(problem: KernelProblem) -> Proposal | None:
    """Slide along the axis with the shortest edge."""
    axes = tiling.uniform_axes(problem)
    # In a larger tile fewer elements are sorted twice, but a window is a smaller part of it.
    for reach in 3, 2, 1:
        axes = tiling.with_reach(axes, reach)
        if tiling.count_slots(axes) <= CACHED_SLOTS:
            break
    if tiling.count_slots(axes) > MOST_SLOTS:
        return None
    # Of two axes with equal edges take the later, which is the faster in memory.
    costs = {number: _taps_per_move(problem, axes, number) for number in reversed(range(len(axes)))}
    number = min(costs, key=costs.__getitem__)
    along = axes.pop(number)
    axes = tiling.grown([*axes, along, ONE_BAND], LEAST_SLOTS)
    cycles = CYCLES_PER_WINDOW + CYCLES_PER_EDGE_TAP * costs[number]
    cycles += CYCLES_PER_SLOT * tiling.slots_per_window(axes)
    return Proposal(cycles, functools.partial(_plan, problem, axes))
