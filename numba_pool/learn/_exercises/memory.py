"""Lessons 6 and 7: sectors, shared memory, banks, and threads that keep in step."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Mistake, Run, by_thread
from .._events import who
from .data import (
    INF,
    ONE_EACH,
    SUM_TOLERANCE,
    awkward,
    covering_grid,
    filling,
    fractions,
    negatives,
    shuffled,
    windows,
)
from .goals import coalesced, own_elements


def _coalesce() -> Iterator[Case]:
    for title, input, hint in [
        ("16 channels", shuffled(4, 4, 16), ""),
        ("32 channels, not square", shuffled(4, 6, 32), ""),
        ("8 channels, odd sizes, a ragged grid", shuffled(7, 11, 8), ""),
        *awkward(2, 4, 16),
    ]:
        output = windows(input.transpose(2, 0, 1), 2, 2, 2).max(axis=(-2, -1)).transpose(1, 2, 0)
        grid = covering_grid(64, output.size)
        yield filling(title, {"input": input}, output, hint=hint, reads=4, **grid)


def _reverse() -> Iterator[Case]:
    for title, input, hint in [
        ("one block", shuffled(8), ""),
        ("several blocks", shuffled(24), ""),
        fractions(16),
    ]:
        output = input.reshape(-1, 8)[:, ::-1].ravel()
        launch = input.size // 8, 8
        yield filling(title, {"input": input}, output, hint=hint, reads=1, launch=launch)


def _banks() -> Iterator[Case]:
    for title, input, hint in ("whole numbers", shuffled(32, 32), ""), fractions(32, 32):
        rest = {"launch": (1, (32, 4)), "reads": 8, "writes": 8}
        yield filling(title, {"input": input}, input.T.copy(), hint=hint, **rest)


def _no_conflicts(run: Run) -> None:
    if conflicts := run.trace.banks().conflicts:
        raise Mistake(
            f"there are {conflicts:,} bank conflicts, and the goal is none",
            "A column of the tile must touch all 32 banks. It does if a row's length is odd.",
        )


def _halo() -> Iterator[Case]:
    for title, input, hint in [
        ("one block", shuffled(9), ""),
        ("several blocks", shuffled(25), ""),
        ("a ragged grid", shuffled(21), ""),
        ("an input that ends with a block", shuffled(16), ""),
        fractions(10),
    ]:
        output = input[:-1] + input[1:]
        launch = covering_grid(8, output.size)["launch"]
        yield filling(title, {"input": input}, output, hint=hint, reads=3, launch=launch)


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
        output = windows(input, size, 1, 1).mean(axis=-1)
        rest = {"launch": covering_grid(16, output.size)["launch"], "then": {"size": size}}
        # One thread may fetch the whole halo.
        yield filling(title, {"input": input}, output, hint=hint, reads=17, **rest)


def _reads_its_stretch_once(run: Run) -> None:
    hint = "Copy the block's stretch of input to a shared array, and take windows from there."
    reads = Counter((event.block[0], event.element[0]) for event in run.events("input", "read"))
    for (block, element), count in reads.items():
        start = f"block {block} reads input[{element}]"
        if count > 1:
            raise Mistake(f"{start} {count} times from global memory, and the goal is once", hint)
        if not 0 <= element - block * run.trace.block[0] < 2 * run.trace.block[0]:
            raise Mistake(f"{start}, which is in none of its windows", hint)


def _clamp_row() -> Iterator[Case]:
    for title, input, hint in [
        ("an even length", np.sort(shuffled(8)), ""),
        ("an odd length, a ragged grid", shuffled(11), ""),
        ("a falling row", np.sort(shuffled(9))[::-1].copy(), ""),
        ("one element", shuffled(1), ""),
        *negatives(7),
        fractions(13),
    ]:
        output = windows(np.pad(input, 1, constant_values=-INF), 3, 2, 1).max(axis=-1)
        grid = covering_grid(4, output.size)
        yield filling(title, {"input": input}, output, hint=hint, reads=3, **grid)


def _clamp() -> Iterator[Case]:
    for title, input, hint in [
        ("a square image", shuffled(4, 4), ""),
        ("odd sizes, a ragged grid", shuffled(5, 9), ""),
        ("a single column", shuffled(7, 1), ""),
        ("a rising image", np.sort(shuffled(35)).reshape(7, 5), ""),
        ("a falling image", np.sort(shuffled(35))[::-1].reshape(5, 7), ""),
        *awkward(5, 6),
    ]:
        padded = np.pad(input, 1, constant_values=-INF)
        output = windows(padded, 3, 2, 2).max(axis=(-2, -1)).ravel()
        sizes = {"height": input.shape[0], "width": input.shape[1]}
        rest = covering_grid(4, output.size) | {"then": sizes}
        yield filling(title, {"input": input.ravel()}, output, hint=hint, reads=9, **rest)


def _keeps_in_step(run: Run) -> None:
    hint = (
        "Read each tap once, outside any `if`. Do not skip one, in the padding or after a NaN: "
        "move a tap in the padding onto the nearest real element."
    )
    (one, first), *others = by_thread(run.events("input", "read")).items()
    for other, reads in others:
        if len(reads) != len(first):
            problem = f"{who(*one)} makes {len(first)} reads and {who(*other)} makes {len(reads)}"
            raise Mistake(problem, hint)
        if [event.line for event in reads] != [event.line for event in first]:
            raise Mistake(f"{who(*one)} and {who(*other)} read in different branches", hint)


_LOAD = "Each thread loads an element or two of the block's stretch, and then writes one output."
_HALO = (
    "A block needs its own elements and {}, as far as input goes. That is further than output "
    "goes, so a thread with no output may still have to load."
)
_FROM_THE_BLOCK = " Count slots from cuda.threadIdx, not from cuda.grid."

EXERCISES = {
    "coalesce": Exercise(
        "cuda",
        _coalesce,
        what="output[row, column, channel] is the largest of a 2 x 2 window of that channel.",
        who="Unravel cuda.grid(1) into one (row, column, channel) of output, the channel fastest.",
        goals=(coalesced(0.9),),
    ),
    "reverse": Exercise(
        "cuda",
        _reverse,
        what="In each block of 8, thread t gets the element that thread 7 - t loaded.",
        who="Thread i touches only input[i] and output[i]. Values change hands in a shared array.",
        goals=(own_elements,),
    ),
    "banks": Exercise(
        "cuda",
        _banks,
        what="output[row, column] is input[column, row].",
        who="Thread (x, y) takes column x of the rows y, y + 4, y + 8 and so on, in both arrays.",
        goals=(coalesced(0.9), _no_conflicts),
    ),
    "halo": Exercise(
        "cuda",
        _halo,
        what="Output i is input[i] + input[i + 1].",
        who=_LOAD,
        edge=_HALO.format("a halo of one more"),
        slots=_HALO.format("a halo of one more") + _FROM_THE_BLOCK,
        goals=(_reads_its_stretch_once,),
        tolerance=SUM_TOLERANCE,
    ),
    "shared_tile": Exercise(
        "cuda",
        _shared_tile,
        what="Output i is the mean of input[i] to input[i + size - 1].",
        who=_LOAD,
        edge=_HALO.format("a halo of size - 1 more"),
        slots=_HALO.format("a halo of size - 1 more") + _FROM_THE_BLOCK,
        goals=(_reads_its_stretch_once,),
        tolerance=SUM_TOLERANCE,
    ),
    "clamp_row": Exercise(
        "cuda",
        _clamp_row,
        what="Output i is the largest of input[2 * i - 1] to input[2 * i + 1], where they exist.",
        who=ONE_EACH,
        edge="Clamp each tap to 0 .. input.size - 1.",
        goals=(_keeps_in_step,),
    ),
    "clamp": Exercise(
        "cuda",
        _clamp,
        what=(
            "A window is the 3 x 3 elements around input[2 * row * width + 2 * column]. Clamp the "
            "row and the column separately, or a tap strays into the next row."
        ),
        who=ONE_EACH,
        edge=(
            "Clamp a tap's row to 0 .. height - 1, and its column to 0 .. width - 1. "
            "A row of the output has (width + 1) // 2 elements."
        ),
        goals=(_keeps_in_step,),
    ),
}
