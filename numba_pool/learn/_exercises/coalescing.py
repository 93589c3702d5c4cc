"""Lessons 6 and 7: sectors, shared memory, banks, and divergence."""

from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._events import by_thread, who
from .._trials import Mistake
from .data import INF, ONE_EACH, awkward, fractions, negatives, shuffled, windows, with_nan
from .goals import coalesced, own_elements, reads_once


def _coalesce() -> Iterator[Case]:
    for title, input, hint in [
        ("16 channels", shuffled(4, 4, 16), ""),
        ("32 channels, not square", shuffled(4, 6, 32), ""),
        ("8 channels, odd sizes, a ragged grid", shuffled(7, 11, 8), ""),
        *awkward(2, 4, 16),
    ]:
        yield Case(title, {"input": input}, block=64, hint=hint, reads=4)


def _reverse() -> Iterator[Case]:
    for title, input, hint in [
        ("one block", shuffled(8), ""),
        ("several blocks", shuffled(24), ""),
        fractions(16),
    ]:
        yield Case(title, {"input": input}, block=8, hint=hint, reads=1)


def _banks() -> Iterator[Case]:
    for title, input, hint in ("whole numbers", shuffled(32, 32), ""), fractions(32, 32):
        yield Case(title, {"input": input}, grid=1, block=(32, 4), hint=hint, reads=8)


def _no_conflicts(run: Run) -> None:
    if conflicts := run.trace.banks().conflicts:
        raise Mistake(
            f"there are {conflicts:,} bank conflicts, and the goal is none",
            "A column of the tile must touch all 32 banks. ||It does if a row's length is odd.||",
        )


def _halo() -> Iterator[Case]:
    for title, input, hint in [
        ("one block", shuffled(9), ""),
        ("several blocks", shuffled(25), ""),
        ("a ragged grid", shuffled(21), ""),
        ("an input that ends with a block", shuffled(16), ""),
        fractions(10),
    ]:
        yield Case(title, {"input": input}, block=8, hint=hint, reads=3)


def _shared_tile() -> Iterator[Case]:
    for title, input, hint, size in [
        ("one block", shuffled(18), "", 3),
        ("several blocks", shuffled(52), "", 5),
        ("a ragged grid", shuffled(40), "", 4),
        ("the widest window", shuffled(34), "", 16),
        ("an input that ends with a block", shuffled(32), "", 6),
        ("windows of one", shuffled(20), "", 1),
        (*fractions(18), 2),
    ]:
        # One thread may fetch the whole halo.
        yield Case(title, {"input": input, "size": size}, block=16, hint=hint, reads=17)


_LOAD_ONCE = "Copy the block's part of input to a shared array, and take windows from there."


def _reads_its_own_part(run: Run) -> None:
    for event in run.events("input", "read"):
        block, element = event.block[0], event.element[0]
        if not 0 <= element - block * run.trace.block[0] < 2 * run.trace.block[0]:
            problem = f"block {block} reads input[{element}], which is in none of its windows"
            raise Mistake(problem, _LOAD_ONCE, event.block)


def _clamp_row() -> Iterator[Case]:
    for title, input, hint in [
        ("an even length", np.sort(shuffled(8)), ""),
        ("an odd length, a ragged grid", shuffled(11), ""),
        ("a falling row", np.sort(shuffled(9))[::-1], ""),
        ("one element", shuffled(1), ""),
        *negatives(7),
        fractions(13),
    ]:
        yield Case(title, {"input": input}, block=4, hint=hint, reads=3)


def _clamp() -> Iterator[Case]:
    for title, input, hint in [
        ("a square image", shuffled(4, 4), ""),
        ("odd sizes, a ragged grid", shuffled(5, 9), ""),
        ("a single column", shuffled(7, 1), ""),
        ("a rising image", np.sort(shuffled(35)).reshape(7, 5), ""),
        ("a falling image", np.sort(shuffled(35))[::-1].reshape(5, 7), ""),
        *awkward(5, 6),
        *with_nan(5, 6),
    ]:
        inputs = {"input": input.ravel(), "height": input.shape[0], "width": input.shape[1]}
        yield Case(title, inputs, block=4, hint=hint, reads=9)


def _padded_max(input: np.ndarray) -> np.ndarray:
    """Pool windows of 3 along each axis, 2 apart, with a padding of 1, into a flat array."""
    taps = windows(np.pad(input, 1, constant_values=-INF), 3, 2, input.ndim)
    return taps.reshape(-1, 3**input.ndim).max(axis=1)


def _does_not_diverge(run: Run) -> None:
    hint = (
        "Read each tap once, outside any `if`. Do not skip one, in the padding or after a NaN. "
        "||Move a tap in the padding onto the nearest real element.||"
    )
    (one, first), *others = by_thread(run.events("input", "read")).items()
    for other, reads in others:
        if len(reads) != len(first):
            problem = f"{who(*one)} makes {len(first)} reads and {who(*other)} makes {len(reads)}"
            raise Mistake(problem, hint)
        if [event.line for event in reads] != [event.line for event in first]:
            raise Mistake(f"{who(*one)} and {who(*other)} read in different branches", hint)


_LOAD = "Each thread loads an element or two of the block's tile, and then writes one output."
_HALO = (
    "Which elements do a block's windows cover, and who loads each? ||A block needs its own "
    "elements and a halo of {} more, as far as input goes. That is further than output goes, so a "
    "thread with no output may still have to load.||"
)
_FROM_THE_BLOCK = " ||Count slots from cuda.threadIdx, not from cuda.grid.||"

EXERCISES = [
    Exercise(
        "coalesce",
        lambda input: windows(input.T, 2, 2, 2).max(axis=(-2, -1)).T,
        _coalesce(),
        what="output[row, column, channel] is the largest of a 2 x 2 window of that channel.",
        who=(
            "Each thread takes one output. ||Unravel cuda.grid(1) into one (row, column, channel) "
            "of output, the channel fastest.||"
        ),
        goals=[coalesced(0.9)],
    ),
    Exercise(
        "reverse",
        lambda input: input.reshape(-1, 8)[:, ::-1].ravel(),
        _reverse(),
        what="In each block of 8, thread t gets the element that thread 7 - t loaded.",
        who="Thread i touches only input[i] and output[i]. Values change hands in a shared array.",
        goals=[own_elements],
    ),
    Exercise(
        "banks",
        np.transpose,
        _banks(),
        what="output[row, column] is input[column, row].",
        who="Thread (x, y) takes column x of the rows y, y + 4, y + 8 and so on, in both arrays.",
        goals=[coalesced(0.9), _no_conflicts],
    ),
    Exercise(
        "halo",
        lambda input: input[:-1] + input[1:],
        _halo(),
        what="Output i is input[i] + input[i + 1].",
        who=_LOAD,
        edge=_HALO.format("one"),
        slots=_HALO.format("one") + _FROM_THE_BLOCK,
        goals=[reads_once(_LOAD_ONCE, "input"), _reads_its_own_part],
    ),
    Exercise(
        "shared_tile",
        lambda input, size: windows(input, size, 1, 1).mean(axis=-1),
        _shared_tile(),
        what="Output i is the mean of input[i] to input[i + size - 1].",
        who=_LOAD,
        edge=_HALO.format("size - 1"),
        slots=_HALO.format("size - 1") + _FROM_THE_BLOCK,
        goals=[reads_once(_LOAD_ONCE, "input"), _reads_its_own_part],
    ),
    Exercise(
        "clamp_row",
        _padded_max,
        _clamp_row(),
        what="Output i is the largest of input[2 * i - 1] to input[2 * i + 1], where they exist.",
        who=ONE_EACH,
        edge="A window can hang over either end. ||Clamp each tap to 0 .. input.size - 1.||",
        goals=[_does_not_diverge],
    ),
    Exercise(
        "clamp",
        lambda input, height, width: _padded_max(input.reshape(height, width)),
        _clamp(),
        what=(
            "A window is the 3 x 3 elements around input[2 * row * width + 2 * column]. Clamp the "
            "row and the column separately, or a tap strays into the next row."
        ),
        who=ONE_EACH,
        edge=(
            "A window can hang over any of the four edges. ||Clamp a tap's row to 0 .. height - 1, "
            "and its column to 0 .. width - 1. A row of the output has (width + 1) // 2 elements.||"
        ),
        goals=[_does_not_diverge],
    ),
]
