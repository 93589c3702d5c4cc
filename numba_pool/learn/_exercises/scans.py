"""Lesson 10: running totals, and the sliding maximum that two scans give."""

from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._trials import Mistake
from .data import ALL_BITS, NAN_HINT, awkward, floats, shuffled, windows, with_nan
from .goals import at_most, works_in_parallel


def _prefix_sum() -> Iterator[Case]:
    for title, input, hint in [
        ("one row", shuffled(1, 16), ""),
        ("several rows", shuffled(3, 16), ""),
        ("fractions", shuffled(2, 16) / 7.3, ALL_BITS),
    ]:
        yield Case(title, {"input": input}, block=16, hint=hint, reads=1)


def _long_scan() -> Iterator[Case]:
    deeper = "There are more totals than one block can scan. Scan them as you scan the input."
    for title, input, hint in [
        ("one block", shuffled(8), ""),
        ("several blocks", shuffled(24), ""),
        ("a ragged end", shuffled(29), ""),
        ("one element", shuffled(1), ""),
        ("more blocks than a block has threads", shuffled(75), deeper),
        ("fractions", shuffled(19) / 7.3, ALL_BITS),
    ]:
        yield Case(title, {"input": input}, hint=hint)


def _sliding_max() -> Iterator[Case]:
    for title, input, hint, size in [
        ("two segments", floats([3, 1, 4, 1, 5, 9, 2]), "", 4),
        ("a falling row", floats(range(15, 0, -1)), "", 4),
        ("a rising row", floats(range(15)), "", 4),
        ("a ragged end, several blocks", shuffled(30), "", 5),
        ("a rising row, a ragged end", floats(range(17)), "", 5),
        ("one window", shuffled(6), "", 6),
        ("windows of one", shuffled(5), "", 1),
        ("long windows", shuffled(100), "", 24),
        *[(*case, 4) for case in awkward(22)],
        *[(*case, 4) for case in with_nan(22, hint=f"{NAN_HINT} That goes for the merge too.")],
    ]:
        inputs, segments = {"input": input, "size": size}, input.size // size
        yield Case(title, inputs, block=4, threads=segments, hint=hint, writes=size, reads=2 * size)


_TWO_SCANS = (
    "A window is a suffix of one segment followed by a prefix of the next. ||Scan your segment "
    "backward, and store each suffix maximum in output. Then scan the next segment forward, and "
    "merge the prefix maximum up to input[i + size - 1] into output[i].||"
)


def _reads_little(run: Run) -> None:
    reads, size = len(run.events("input", "read")), run.arguments["input"].size
    if reads > 8 * size:
        raise Mistake(
            f"it reads input {reads} times, and the goal is at most {8 * size}",
            f"Scan each segment once in each direction, and read no window in full. {_TWO_SCANS}",
        )


_DOUBLE = (
    "After each round a slot holds the sum of twice as many elements, up to its own. "
    "||For distance = 1, 2, 4 and 8, thread t >= distance adds slot t - distance to slot t.||"
)

EXERCISES = [
    Exercise(
        "prefix_sum",
        lambda input: input.cumsum(axis=1),
        _prefix_sum(),
        what=_DOUBLE,
        who="Thread t of block b loads input[b, t], and writes output[b, t].",
        edge=f"The first threads have no slot that far back. {_DOUBLE}",
        slots=_DOUBLE,
        goals=[
            works_in_parallel(12, _DOUBLE),
            at_most(0, ("shuffle", "atomic"), "shuffles or atomics", "Use the shared array."),
        ],
    ),
    Exercise(
        "long_scan",
        np.cumsum,
        _long_scan(),
        kind="host",
        what=(
            "Each block lacks the sum of all the blocks before it. ||Scan the blocks; if there are "
            "several, scan their totals in the same way; then launch add_offsets with those.||"
        ),
        who="Every element needs a thread, in every launch: round the number of blocks up.",
        edge="The totals need an element for each block, and a block must have BLOCK threads.",
        slots="A block must have BLOCK threads.",
    ),
    Exercise(
        "sliding_max",
        lambda input, size: windows(input, size, 1, 1).max(axis=-1),
        _sliding_max(),
        what=_TWO_SCANS,
        who="Thread t takes the windows that start in segment t, as far as there are any.",
        edge="The last segment with a window in it is whole, but has fewer windows than elements.",
        goals=[_reads_little],
    ),
]
