"""Fold a footprint as a list of *runs*, which are taps that follow one another along an axis.

Runs of one length are folded once, and each then costs a single merge. They are taken from the
shortest to the longest, so that each length can grow out of the one before::

    . . 5 . .        the run of 5 is the run of 3,
    . 3 5 3 .        with one more tap at each end
    1 3 5 3 1
    . 3 5 3 .
    . . 5 . .

So a disk costs what its diameter does, and not its area. Every step is a pass of `shifted`.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...._engine.arrays.dtypes import BOOL
from ...runs import list_runs
from . import shifted
from .buffers import vector_width
from .program import Block, Program
from .shifted import BASE
from .tiles import LANES

MOST_OFFSETS = 5  # in one pass: the result so far, and two on each side


class Runs(NamedTuple):
    """All the runs of one length.

    Attributes
    ----------
    before, after
        The taps that they add at each end of the next shorter length.
    starts
        A row for each run, with the indices of its first tap in the footprint.
    """

    before: int
    after: int
    starts: np.ndarray


def fold_footprint(program: Program, source: Block, picked: np.ndarray) -> Block:
    """Fold the window that starts at each element. The footprint has an axis for each level."""
    target = (_merge_runs if picked.dtype == BOOL else shifted.weighted)(program, source, picked)
    for level, taps in enumerate(picked.shape):
        target = target.shortened(level, taps - 1)
    return target


def merges_in_a_row(picked: np.ndarray) -> int:
    """Bound the number of merges that one value of a footprint's window passes through."""
    if picked.dtype != BOOL:
        return int(np.count_nonzero(picked))
    _, loose, lengths = _group_runs(picked)
    terms = [len(loose)]
    for runs in lengths:  # a value goes on either in the growing run or in the result
        digits = np.base_repr(runs.before, BASE) + np.base_repr(runs.after, BASE)
        terms.append(max(sum(map(int, digits)), len(runs.starts)))
    passes = sum(math.ceil(count / (MOST_OFFSETS - 1)) for count in terms)
    return passes + 2 * _longest_growth(lengths).bit_length()


def _longest_growth(lengths: list[Runs]) -> int:
    return max((max(runs.before, runs.after) for runs in lengths), default=1)


def _group_runs(picked: np.ndarray) -> tuple[int, np.ndarray, list[Runs]]:
    """Give the level with the fewest runs, the taps that are best taken singly, and the runs."""
    by_level = [list_runs(np.moveaxis(picked, level, -1)) for level in range(LANES)]
    level = int(np.argmin([len(runs) for runs in by_level]))
    found = by_level[level]
    points = np.insert(found[:, :-2], level, found[:, -2], axis=1)  # in the tile's order of axes
    sizes = found[:, -1]
    step = np.eye(LANES, dtype=np.int64)[level]

    lengths: list[Runs] = []
    loose, shorter, top = [], 0, 0
    for size in np.unique(sizes).tolist():
        starts = points[sizes == size]
        if (size - 1) * len(starts) < MOST_OFFSETS:  # a pass of their own would save nothing
            loose += [start + tap * step for start in starts for tap in range(size)]
            continue
        first = int(starts[:, level].min())
        before = min(max(top - first, 0), size - shorter) if lengths else 0
        lengths.append(Runs(before, size - shorter - before, starts))
        shorter, top = size, first
    return level, np.array(loose, np.int64).reshape(-1, LANES), lengths


def _merge_runs(program: Program, source: Block, picked: np.ndarray) -> Block:
    level, loose, lengths = _group_runs(picked)
    pitches, gap = source.pitches[:LANES], source.pitches[level]
    powers = shifted.powers_of_four(program, source, _longest_growth(lengths), gap)
    grown = program.allocate(source, beside=powers.values())
    target = program.allocate(source, beside=[*powers.values(), grown])
    windows = source.reach - int((np.argwhere(picked) @ pitches).max())

    # A run grows in place, so it is stored where the shortest run within it begins.
    leads = list(itertools.accumulate(runs.before * gap for runs in lengths))
    stored_at = [runs.starts @ pitches + lead for runs, lead in zip(lengths, leads, strict=True)]
    width = vector_width(program.steps)
    terms, size = (source.start + loose @ pitches).tolist(), 0
    for number, runs in enumerate(lengths):
        wanted = np.concatenate(stored_at[number:])  # by these runs, or by longer ones
        first, last = int(wanted.min()), int(wanted.max())
        first -= (first - leads[number]) % width  # so that whole vectors are aligned
        start = first - leads[number]
        parts = [grown.start + first] if size else []
        parts += shifted.digits(powers, runs.before, start, gap)
        parts += shifted.digits(powers, runs.after, start + (runs.before + size) * gap, gap)
        shifted.merge(program, parts, grown.start + first, windows + last - first, MOST_OFFSETS)
        size += runs.before + runs.after

        terms += (grown.start + stored_at[number]).tolist()
        shifted.merge(program, terms, target.start, windows, MOST_OFFSETS)
        terms = [target.start]
    if not lengths:
        shifted.merge(program, terms, target.start, windows, MOST_OFFSETS)
    return target
