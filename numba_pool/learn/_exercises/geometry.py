"""Lessons 2 and 3: which thread takes which output."""

import math
from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Mistake, Run, by_thread
from .data import (
    ONE_EACH,
    ONE_EACH_2D,
    SUM_TOLERANCE,
    awkward,
    covering_grid,
    filling,
    floats,
    fractions,
    shuffled,
    windows,
)
from .goals import own_elements, x_along_rows


def _thread_number() -> Iterator[Case]:
    for title, launch in ("one block", (1, 4)), ("two blocks", (2, 4)), ("blocks of 3", (5, 3)):
        yield filling(title, {}, np.arange(math.prod(launch)), launch=launch)


def _guard() -> Iterator[Case]:
    for title, input, hint, block in [
        ("two full blocks", shuffled(8), "", 4),
        ("one spare thread", shuffled(7), "", 4),
        ("many spare threads", shuffled(9), "", 8),
        (*fractions(5), 3),
    ]:
        grid = covering_grid(block, input.size)
        yield filling(title, {"input": input}, 2 * input, hint=hint, reads=1, **grid)


def _subsample() -> Iterator[Case]:
    for title, input, hint, block in [
        ("a square image", shuffled(4, 4), "", 4),
        ("a wide image", shuffled(4, 8), "", 4),
        ("a tall image, a ragged grid", shuffled(9, 5), "", 4),
        (*fractions(3, 9), 8),
    ]:
        output = input[::2, ::2].copy()
        grid = covering_grid(block, output.size)
        yield filling(title, {"input": input}, output, hint=hint, reads=1, **grid)


def _first_kernel() -> Iterator[Case]:
    for title, input, hint, size, stride, block in [
        ("one full block", floats([3, 1, 1, 4, 9, 5, 2, 6]), "", 2, 2, 4),
        ("overlapping windows", floats([7, 1, 4, 5, 9, 2]), "", 3, 1, 4),
        ("several blocks", shuffled(16), "", 2, 2, 4),
        ("a ragged grid", shuffled(11), "", 3, 2, 4),
        ("gaps between the windows", shuffled(40), "", 2, 3, 4),
        ("windows of one", shuffled(5), "Write after the loop, which may have no turns.", 1, 1, 4),
        ("long windows", shuffled(41), "", 6, 5, 4),
        *[(*case, 3, 3, 4) for case in awkward(15)],
    ]:
        output = windows(input, size, stride, 1).max(axis=-1)
        rest = covering_grid(block, output.size) | {"then": {"size": size, "stride": stride}}
        yield filling(title, {"input": input}, output, hint=hint, reads=2 * size, **rest)


def _planes() -> Iterator[Case]:
    for title, input, hint, block in [
        ("one plane", shuffled(1, 8), "", 4),
        ("several planes", shuffled(3, 8), "", 4),
        ("several blocks for each plane", shuffled(2, 16), "", 4),
        ("a ragged grid", shuffled(4, 11), "", 3),
        (*fractions(2, 6), 4),
    ]:
        output = windows(input, 2, 2, 1).sum(axis=-1)
        grid = covering_grid((block, 1), *output.shape[::-1])
        yield filling(title, {"input": input}, output, hint=hint, reads=2, **grid)


def _tiles() -> Iterator[Case]:
    for title, input, hint, block in [
        ("one tile", shuffled(2, 2), "", (4, 4)),
        ("an image that is not square", shuffled(2, 4), "", (4, 2)),
        ("ragged on the right", shuffled(2, 3), "", (4, 2)),
        ("ragged at the bottom", shuffled(3, 2), "", (2, 4)),
        (*fractions(2, 5), (4, 3)),
    ]:
        output = input.repeat(2, axis=0).repeat(2, axis=1)
        grid = covering_grid(block, *output.shape[::-1])
        yield filling(title, {"input": input}, output, hint=hint, reads=1, **grid)


def _grid_stride() -> Iterator[Case]:
    for title, input, hint, launch in [
        ("a thread for each output", shuffled(8), "", (1, 4)),
        ("too few threads", shuffled(24), "", (1, 4)),
        ("too few, in several blocks", shuffled(41), "", (2, 3)),
        ("too many threads", shuffled(10), "", (3, 4)),
        (*fractions(14), (1, 1)),
    ]:
        output = windows(input, 2, 2, 1).sum(axis=-1)
        share = math.ceil(output.size / math.prod(launch))
        shares = {"reads": 2 * share, "writes": share}
        yield filling(title, {"input": input}, output, launch=launch, hint=hint, **shares)


def _leaps(run: Run) -> None:
    writes = by_thread(run.events("output", "write")).get(((0, 0, 0), (0, 0, 0)), [])
    own = sorted({event.element[0] for event in writes})
    if run.trace.threads > 1 and 1 in np.diff(own):
        raise Mistake(
            f"thread 0 takes the outputs {own}, which lie side by side",
            "That suits a CPU. Here neighbouring threads should take neighbours: leap by the grid.",
        )


def _any_grid() -> Iterator[Case]:
    for title, input, hint, grid, block in [
        ("a thread for each output", shuffled(4, 4), "", (1, 1), (2, 2)),
        ("an image that is not square", shuffled(4, 12), "", (2, 1), (3, 2)),
        ("a ragged grid", shuffled(7, 11), "", (2, 2), (4, 2)),
        ("too few threads across", shuffled(4, 22), "", (2, 1), (2, 2)),
        ("too few threads down", shuffled(18, 4), "", (1, 2), (2, 2)),
        ("too few both ways, a wide grid", shuffled(14, 26), "", (2, 1), (3, 2)),
        ("too few both ways, a tall grid", shuffled(26, 14), "", (1, 3), (2, 2)),
        ("a single thread", shuffled(6, 8), "", (1, 1), (1, 1)),
        (*fractions(4, 6), (1, 1), (2, 2)),
    ]:
        output = windows(input, 2, 2, 2).mean(axis=(-2, -1))
        share = int(np.ceil(np.divide(output.shape[::-1], np.multiply(grid, block))).prod())
        rest = {"launch": (grid, block), "reads": 4 * share, "writes": share}
        yield filling(title, {"input": input}, output, hint=hint, busy=output.shape[::-1], **rest)


_PAIRS = "input[2 * i] + input[2 * i + 1]"
_NUMBER = "Thread i writes i to output[i], where i is blockIdx.x * blockDim.x + threadIdx.x."

EXERCISES = {
    "thread_number": Exercise(
        "cuda", _thread_number, what=_NUMBER, who=_NUMBER, edge=_NUMBER, goals=(own_elements,)
    ),
    "guard": Exercise(
        "cuda", _guard, what="output[i] is twice input[i].", who=ONE_EACH, tolerance=SUM_TOLERANCE
    ),
    "subsample": Exercise(
        "cuda",
        _subsample,
        what="output[row, column] is input[2 * row, 2 * column].",
        who=(
            "Thread i takes row i // width and column i % width, where i is cuda.grid(1) and "
            "width is the output's."
        ),
    ),
    "first_kernel": Exercise(
        "cuda",
        _first_kernel,
        what="Output i is the largest of input[i * stride] to input[i * stride + size - 1].",
        who=ONE_EACH,
    ),
    "planes": Exercise(
        "cuda",
        _planes,
        what=f"In each plane, output i is {_PAIRS}.",
        who="A thread takes output[plane, i]: plane is cuda.blockIdx.y and i is cuda.grid(1).",
        tolerance=SUM_TOLERANCE,
    ),
    "tiles": Exercise(
        "cuda",
        _tiles,
        what="output[row, column] is input[row // 2, column // 2].",
        who=ONE_EACH_2D,
        goals=(x_along_rows,),
    ),
    "grid_stride": Exercise(
        "cuda",
        _grid_stride,
        what=f"Output i is {_PAIRS}.",
        who="Loop from cuda.grid(1) up to output.size, in steps of cuda.gridsize(1).",
        goals=(_leaps,),
        tolerance=SUM_TOLERANCE,
    ),
    "any_grid": Exercise(
        "cuda",
        _any_grid,
        what="output[row, column] is the mean of the 2 x 2 window at input[2 * row, 2 * column].",
        who=(
            "Loop along both axes: start at cuda.grid(2), and step by cuda.gridsize(2). "
            "Both give x, then y: the column, then the row."
        ),
        goals=(x_along_rows,),
        tolerance=SUM_TOLERANCE,
    ),
}
