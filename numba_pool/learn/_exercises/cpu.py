"""Lesson 14: loops in the order that suits a CPU."""

import itertools
from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._trials import Mistake
from .data import fractions, shuffled, windows


def _row_order() -> Iterator[Case]:
    for title, input, hint, size in [
        ("windows of 2 rows", shuffled(6, 16), "", 2),
        ("windows of 5 rows", shuffled(9, 24), "", 5),
        ("one window", shuffled(4, 17), "", 4),
        (*fractions(5, 16), 3),
    ]:
        yield Case(title, {"input": input, "size": size}, hint=hint)


def _walks_along_rows(run: Run) -> None:
    reads = [event.element for event in run.events("input", "read")]
    steps = list(itertools.pairwise(reads))
    along = sum(after == (row, column + 1) for (row, column), after in steps)
    if along < 0.9 * len(steps):
        raise Mistake(
            f"only {along / len(steps):.0%} of its reads of input move on to the next element of "
            "a row, and the goal is 90%",
            "The innermost loop must run over the columns. ||Copy the window's first row to the "
            "output's row. Then add each further row to it, in a loop over the columns.||",
        )


EXERCISES = [
    Exercise(
        "row_order",
        lambda input, size: np.ascontiguousarray(windows(input.T, size, 1, 1).sum(axis=-1).T),
        _row_order(),
        kind="cpu",
        what="output[row, column] is the sum of input[row : row + size, column].",
        who="Every element of output needs a value.",
        goals=[_walks_along_rows],
    ),
]
