"""Lesson 9: many threads, one result."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._events import WARP
from .._trials import Mistake
from .data import floats, fractions, negatives, shuffled
from .goals import at_most, coalesced, works_in_parallel


def _partial_sums() -> Iterator[Case]:
    short = "A thread with no element still writes its sum, which is 0."
    for title, input, hint, block in [
        ("two elements for each thread", shuffled(1, 8), "", 4),
        ("several planes", shuffled(3, 12), "", 4),
        ("a ragged end", shuffled(2, 21), "", 8),
        ("fewer elements than threads", shuffled(2, 3), short, 4),
        (*fractions(2, 9), 4),
    ]:
        share, options = math.ceil(input.shape[1] / block), {"block": block}
        yield Case(title, {"input": input}, block=block, options=options, hint=hint, reads=share)


def _maxima(width: int, block: int) -> Iterator[Case]:
    """Give each element a thread. In the second lot of rows, every position holds the maximum."""
    peaks = 9 * np.eye(width, dtype=np.float32)
    for title, input, hint in [
        ("two rows", shuffled(2, width), ""),
        ("the maximum at every position", shuffled(width, width) % 7 + peaks, ""),
        *negatives(1, width),
        fractions(3, width),
    ]:
        yield Case(title, {"input": input}, block=block, threads=input.size, hint=hint, reads=2)


def _count_positive() -> Iterator[Case]:
    for title, input, hint in [
        ("one warp", shuffled(32) - 11.5, ""),
        ("several warps", shuffled(128) - 40.5, ""),
        ("all or nothing", np.repeat(floats([0.5, -0.5]), WARP), ""),
        ("a ragged end", shuffled(77) - 20.5, "A spare lane votes too, and must say no."),
        ("a last warp of one", shuffled(65) - 0.5, ""),
        ("zeros", shuffled(64) % 3 - 1, "0 is not positive."),
    ]:
        yield Case(title, {"input": input}, block=2 * WARP, threads=input.size, hint=hint, reads=1)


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
        inputs, reads = {"input": input}, math.ceil(input.shape[1] / block) + 1
        yield Case(title, inputs, grid=len(input), block=block, hint=hint, reads=reads, atomics=1)


_BY_SHUFFLES = "Add up each warp with shuffles. Then only its first lane has something to hand on."


def _merges_warps_not_threads(run: Run) -> None:
    warps = run.trace.block[0] // WARP
    handed = run.in_shared("write", "atomic") + run.events("output", "atomic")
    sums = {(event.block, event.element, event.value) for event in handed if event.value != 0}
    for block, count in Counter(block for block, _, _ in sums).most_common(1):
        if count > 2 * warps + 1:
            problem = f"block {block[0]} passes {count} sums through memory"
            raise Mistake(problem, _BY_SHUFFLES, block)


_TREE = "In each round, half of the threads that are left take in the other half's values."
_BALLOT = "cuda.ballot_sync gives a bit for each lane, and cuda.popc counts the bits."
_FIRST_LANE = "and only lane 0 writes the warp's result. ||That is output[cuda.grid(1) // 32].||"
_BLOCK_STRIDE = (
    "A block's threads stride through its plane together. "
    "||Loop from cuda.threadIdx.x up to input.shape[1], in steps of cuda.blockDim.x.||"
)


def _no_shared(primitive: str) -> Callable[[Run], None]:
    hint = f"The lanes of a warp need no shared memory. Use cuda.{primitive}."
    return at_most(0, ("write", "atomic"), "writes to shared memory", hint)


EXERCISES = [
    Exercise(
        "partial_sums",
        lambda input, block: np.stack([input[:, t::block].sum(axis=1) for t in range(block)], 1),
        _partial_sums(),
        what=(
            "The block's threads take a plane's elements in turn, until none is left. "
            "||Thread t adds up input[plane, t], and every cuda.blockDim.x-th element after it.||"
        ),
        who="A thread writes output[plane, t]: plane is cuda.blockIdx.x and t is cuda.threadIdx.x.",
        edge=_BLOCK_STRIDE,
    ),
    Exercise(
        "tree_max",
        lambda input: input.max(axis=1),
        _maxima(16, block=16),
        what=f"Every element must reach slot 0. {_TREE} ||The rounds have 8, 4, 2 and 1.||",
        who="Each thread loads one element of row cuda.blockIdx.x. Only thread 0 writes.",
        slots=(
            "Which slots are still in play in each round? "
            "||In rounds of half = 8, 4, 2 and 1, thread t < half takes in slot t + half.||"
        ),
        goals=[
            works_in_parallel(12, _TREE),
            at_most(0, ("atomic",), "atomic updates", _TREE),
        ],
    ),
    Exercise(
        "warp_max",
        lambda input: input.max(axis=1),
        _maxima(WARP, block=2 * WARP),
        what="Every lane's value must reach lane 0. ||So shuffle down by 16, 8, 4, 2 and 1.||",
        who=f"A warp takes a row. Each lane loads one element, {_FIRST_LANE}",
        goals=[_no_shared("shfl_down_sync"), at_most(6, ("shuffle",), "shuffles", _TREE)],
    ),
    Exercise(
        "count_positive",
        lambda input: np.bincount(np.arange(input.size) // WARP, input > 0).astype(np.int32),
        _count_positive(),
        what=_BALLOT,
        who=f"Each lane votes on one element, if there is one, {_FIRST_LANE}",
        edge=(
            "A spare lane reads nothing, and votes no. A warp that is wholly spare has no output."
        ),
        goals=[_no_shared("ballot_sync"), at_most(0, ("shuffle",), "shuffles", _BALLOT)],
    ),
    Exercise(
        "global_average",
        lambda input: floats(input.mean(axis=1, dtype=np.float64)),
        _global_average(),
        what=(
            "Add up in three steps: each thread its share, each warp its lanes, and then the "
            "block's warps. ||There are cuda.blockDim.x // 32. Divide by input.shape[1].||"
        ),
        who="All of a block's threads share the reading of its plane. Only one writes the result.",
        edge=_BLOCK_STRIDE,
        slots=(
            "How many warps has this block, and where does each leave its sum? "
            "||Each of the cuda.blockDim.x // 32 warps has one slot, cuda.threadIdx.x // 32.||"
        ),
        goals=[coalesced(0.9), _merges_warps_not_threads],
    ),
]
