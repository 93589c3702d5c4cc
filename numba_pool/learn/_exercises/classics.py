"""Lesson 13: a histogram in shared memory, and a softmax in one pass."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._events import WARP, short, spell
from .._trials import Mistake
from .data import INF, floats, shuffled

_BINS = 16
_PRIVATE_BINS = (
    "Count in a shared array first, and add it to counts at the end. ||Zero the shared bins, wait, "
    "count into them with cuda.atomic.add, wait, and add each bin to counts atomically.||"
)


def _histogram() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    few = "There are more bins than threads. ||Loop over the bins in steps of cuda.blockDim.x.||"
    for title, values, hint, grid, block in [
        ("one block", rng.integers(0, _BINS, 32), "", 1, 32),
        ("several values for each thread", rng.integers(0, _BINS, 150), "", 2, 32),
        ("every value in the last bin", np.full(70, _BINS - 1), "", 2, 32),
        ("fewer values than threads", rng.integers(0, _BINS, 5), "", 2, 32),
        ("fewer threads than bins", rng.permutation(48) % _BINS, few, 3, 4),
    ]:
        reads = math.ceil(values.size / (grid * block))
        inputs = {"values": values.astype(np.int32)}
        yield Case(title, inputs, grid=grid, block=block, hint=hint, reads=reads, atomics=_BINS)


def _adds_once_for_each_bin(run: Run) -> None:
    updates = Counter((event.block, event.element) for event in run.events("counts", "atomic"))
    for (block, element), count in updates.most_common(1):
        if count > 1:
            deed = f"block {short(block)} updates {spell('counts', element)} {count} times"
            raise Mistake(f"{deed}, and the goal is once", _PRIVATE_BINS, block)


_RESCALE = (
    "Each total is relative to its own maximum, so rescale both to the new maximum before adding. "
    "||Multiply a total by math.exp(its maximum - the new maximum).||"
)
_EMPTY = (
    "Two empty states give -inf - -inf, which is NaN. "
    "||If the new maximum is -inf, return the empty state.||"
)


def _softmax_merge() -> Iterator[Case]:
    for title, hint, first, second in [
        ("equal maxima", "", (2.0, 1.5), (2.0, 3.0)),
        ("the second maximum is larger", "", (1.0, 2.0), (3.0, 1.25)),
        ("the first maximum is larger", "", (0.5, 1.0), (-2.0, 4.0)),
        ("large numbers", "Keep every exponent at or below 0.", (1000.0, 2.0), (1001.0, 1.0)),
        ("maxima far apart", "Keep every exponent at or below 0.", (-900.0, 2.0), (900.0, 1.0)),
        ("one empty state", "", (-INF, 0.0), (-4.0, 2.0)),
        ("two empty states", _EMPTY, (-INF, 0.0), (-INF, 0.0)),
    ]:
        names = "largest", "total", "other_largest", "other_total"
        yield Case(title, dict(zip(names, first + second, strict=True)), hint=hint)


def _merged(
    largest: float, total: float, other_largest: float, other_total: float
) -> tuple[float, float]:
    """Merge through logarithms, which shares no formula with the solution."""
    maximum = max(largest, other_largest)
    log_sum = np.logaddexp(largest + np.log(total), other_largest + np.log(other_total))
    return maximum, np.exp(log_sum - maximum) if maximum > -INF else 0.0


def _softmax() -> Iterator[Case]:
    no_element = "A lane with no element keeps the empty state, and still joins every shuffle."
    shift = "Subtract the row's maximum before every math.exp, and start the maximum from -inf."
    for title, input, hint in [
        ("one element for each lane", shuffled(2, 32) / 16, ""),
        ("several elements for each lane", shuffled(2, 96) / 64, ""),
        ("a ragged end, and a spare warp", shuffled(3, 45) / 32, ""),
        ("fewer elements than lanes", shuffled(2, 5) / 4, no_element),
        ("large numbers", shuffled(1, 40) / 8 + 1000, shift),
        ("very negative numbers", shuffled(1, 40) / 8 - 1000, shift),
        ("one element far above the rest", floats([np.arange(40) == 37]) * 1500, shift),
    ]:
        threads, share = len(input) * WARP, math.ceil(input.shape[1] / WARP)
        yield Case(
            title,
            {"input": input},
            block=2 * WARP,
            threads=threads,
            hint=hint,
            reads=share,
            writes=share,
        )


def _softmax_of_rows(input: np.ndarray) -> np.ndarray:
    values = input.astype(np.float64)
    return floats(np.exp(values - np.logaddexp.reduce(values, axis=1, keepdims=True)))


def _reads_twice(run: Run) -> None:
    reads = Counter(e.element for name in ("input", "output") for e in run.events(name, "read"))
    for element, count in reads.most_common(1):
        if count > 2:
            raise Mistake(
                f"it reads element {element} {count} times, and the goal is twice",
                "Find the maximum and the total in the same loop. "
                "||An element on its own is the state (value, 1.0). Merge it into your state.||",
            )


EXERCISES = [
    Exercise(
        "histogram",
        lambda values: np.bincount(values, minlength=_BINS).astype(np.int32),
        _histogram(),
        outputs="counts",
        zeroed=True,
        what=f"counts[b] is the number of values that equal b. {_PRIVATE_BINS}",
        who="The threads of the whole grid share the values, in a grid-stride loop.",
        slots="Every shared bin must be set to 0 before any thread counts into it.",
        race="Threads share the bins, and blocks share counts: add to both atomically.",
        goals=[_adds_once_for_each_bin],
    ),
    Exercise("softmax_merge", _merged, _softmax_merge(), kind="function", what=_RESCALE),
    Exercise(
        "softmax",
        _softmax_of_rows,
        _softmax(),
        what=(
            "Every lane needs the maximum and the total of the whole row. ||Exchange both with "
            "cuda.shfl_xor_sync by 16, 8, 4, 2 and 1, and merge the two states each time.||"
        ),
        who="A warp takes a row, and lane i takes its elements i, i + 32, i + 64 and so on.",
        goals=[_reads_twice],
    ),
]
