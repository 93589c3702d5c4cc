"""Lesson 9: many threads, one result."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from .._cases import Case, Exercise, Mistake, Run
from .._events import WARP
from .data import SUM_TOLERANCE, covering_grid, filling, floats, fractions, negatives, shuffled
from .goals import at_most, coalesced


def _partial_sums() -> Iterator[Case]:
    short = "A thread with no element still writes its sum, which is 0."
    for title, input, hint, block in [
        ("two elements for each thread", shuffled(1, 8), "", 4),
        ("several planes", shuffled(3, 12), "", 4),
        ("a ragged end", shuffled(2, 21), "", 8),
        ("fewer elements than threads", shuffled(2, 3), short, 4),
        (*fractions(2, 9), 4),
    ]:
        output = np.stack([input[:, t::block].sum(axis=1) for t in range(block)], axis=1)
        share, launch = math.ceil(input.shape[1] / block), (len(input), block)
        yield filling(title, {"input": input}, output, hint=hint, reads=share, launch=launch)


def _maxima(width: int) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield rows to take the maximum of. In the second lot, every place holds it in turn."""
    yield "two rows", shuffled(2, width), ""
    peaks = 9 * np.eye(width, dtype=np.float32)
    yield "the maximum at every place", shuffled(width, width) % 7 + peaks, ""
    yield from negatives(1, width)
    yield fractions(3, width)


def _tree_max() -> Iterator[Case]:
    for title, input, hint in _maxima(16):
        rest = {"launch": (len(input), 16), "reads": 2}
        yield filling(title, {"input": input}, input.max(axis=1), hint=hint, **rest)


def _warp_max() -> Iterator[Case]:
    for title, input, hint in _maxima(WARP):
        grid = covering_grid(2 * WARP, input.size)
        yield filling(title, {"input": input}, input.max(axis=1), hint=hint, reads=2, **grid)


def _count_positive() -> Iterator[Case]:
    for title, input, hint in [
        ("one warp", shuffled(32) - 11.5, ""),
        ("several warps", shuffled(128) - 40.5, ""),
        ("all or nothing", np.repeat(floats([0.5, -0.5]), WARP), ""),
        ("a ragged end", shuffled(77) - 20.5, "A spare lane votes too, and must say no."),
        ("a last warp of one", shuffled(65) - 0.5, ""),
        ("zeros", shuffled(64) % 3 - 1, "0 is not positive."),
    ]:
        counts = np.bincount(np.arange(input.size) // WARP, input > 0).astype(np.int32)
        grid = covering_grid(2 * WARP, input.size)
        yield filling(title, {"input": input}, counts, hint=hint, reads=1, **grid)


def _global_average() -> Iterator[Case]:
    for title, input, hint, block in [
        ("one warp", shuffled(1, 32), "", 32),
        ("several elements for each thread", shuffled(2, 128), "", 32),
        ("two warps", shuffled(2, 128), "", 64),
        ("four warps, a ragged end", shuffled(2, 296), "", 128),
        ("three warps", shuffled(1, 192), "", 96),
        ("fewer elements than threads", shuffled(2, 40), "", 128),
        ("eight warps", shuffled(1, 256), "", 256),
        (*fractions(1, 72), 64),
    ]:
        output = input.mean(axis=1, dtype=np.float64).astype(np.float32)
        rest = {"launch": (len(input), block), "reads": math.ceil(input.shape[1] / block) + 1}
        yield filling(title, {"input": input}, output, hint=hint, atomics=1, **rest)


_BY_SHUFFLES = "Add up each warp with shuffles. Then only its first lane has something to hand on."


def _merges_warps_not_threads(run: Run) -> None:
    warps = run.trace.block[0] // WARP
    handed = run.in_shared("write", "atomic") + run.events("output", "atomic")
    sums = {(event.block[0], event.element, event.value) for event in handed if event.value != 0}
    for block, count in Counter(block for block, _, _ in sums).most_common(1):
        if count > 2 * warps + 1:
            raise Mistake(f"block {block} hands on {count} sums through memory", _BY_SHUFFLES)


_TREE = "In each round, half of the threads that are left take in the other half's values."
_BALLOT = "cuda.ballot_sync gives a bit for each lane, and cuda.popc counts the bits."
_FIRST_LANE = "and only lane 0 writes output[cuda.grid(1) // 32]."


def _no_shared(primitive: str) -> Callable[[Run], None]:
    hint = f"The lanes of a warp need no shared memory. Use cuda.{primitive}."
    return at_most(0, ("write", "atomic"), "writes to shared memory", hint)


EXERCISES = {
    "partial_sums": Exercise(
        "cuda",
        _partial_sums,
        what="Thread t adds up input[plane, t], and every cuda.blockDim.x-th element after it.",
        who="A thread writes output[plane, t]: plane is cuda.blockIdx.x and t is cuda.threadIdx.x.",
        edge="Loop from cuda.threadIdx.x up to input.shape[1], in steps of cuda.blockDim.x.",
        tolerance=SUM_TOLERANCE,
    ),
    "tree_max": Exercise(
        "cuda",
        _tree_max,
        what=f"Every element must reach slot 0, in rounds of 8, 4, 2 and 1. {_TREE}",
        who="Each thread loads one element of row cuda.blockIdx.x. Only thread 0 writes.",
        slots="In rounds of half = 8, 4, 2 and 1, thread t < half takes in slot t + half.",
        goals=(
            at_most(14, ("read",), "reads of shared memory", _TREE),
            at_most(0, ("atomic",), "atomics, which take turns", _TREE),
            at_most(10, ("barrier", "syncwarp"), "stops at a barrier", _TREE),
        ),
    ),
    "warp_max": Exercise(
        "cuda",
        _warp_max,
        what="Every lane's value must reach lane 0: shuffle down by 16, 8, 4, 2 and 1.",
        who=f"A warp takes a row. Each lane loads one element, {_FIRST_LANE}",
        goals=(_no_shared("shfl_down_sync"), at_most(6, ("shuffle",), "shuffles", _TREE)),
    ),
    "count_positive": Exercise(
        "cuda",
        _count_positive,
        what=_BALLOT,
        who=f"Each lane votes on one element, if there is one, {_FIRST_LANE}",
        edge=(
            "A spare lane reads nothing, and votes no. A warp that is wholly spare has no output."
        ),
        goals=(_no_shared("ballot_sync"), at_most(0, ("shuffle",), "shuffles", _BALLOT)),
    ),
    "global_average": Exercise(
        "cuda",
        _global_average,
        what=(
            "Add up in three steps: each thread its share, each warp its lanes, and then the "
            "block's cuda.blockDim.x // 32 warps. Divide by input.shape[1]."
        ),
        who="All of a block's threads share the reading of its plane. Only one writes the result.",
        edge="Loop from cuda.threadIdx.x up to input.shape[1], in steps of cuda.blockDim.x.",
        slots="Each of the cuda.blockDim.x // 32 warps has one slot, cuda.threadIdx.x // 32.",
        goals=(coalesced(0.9), _merges_warps_not_threads),
        tolerance=SUM_TOLERANCE,
    ),
}
