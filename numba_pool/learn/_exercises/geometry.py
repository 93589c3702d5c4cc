"""Lessons 2 and 3: which thread takes which output."""

import math
from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise, Run
from .._events import WARP, by_thread, counted
from .._trials import Mistake
from .data import ONE_EACH, ONE_EACH_2D, awkward, floats, fractions, shuffled, windows, with_nan
from .goals import own_elements, x_along_rows


def _thread_number() -> Iterator[Case]:
    for title, grid, block in ("one block", 1, 4), ("two blocks", 2, 4), ("blocks of 3", 5, 3):
        yield Case(title, {}, grid=grid, block=block, options={"count": grid * block})


def _guard() -> Iterator[Case]:
    for title, input, hint, block in [
        ("two full blocks", shuffled(8), "", 4),
        ("one spare thread", shuffled(7), "", 4),
        ("many spare threads", shuffled(9), "", 8),
        (*fractions(5), 3),
    ]:
        yield Case(title, {"input": input}, block=block, hint=hint, reads=1)


def _subsample() -> Iterator[Case]:
    for title, input, hint, block in [
        ("a square image", shuffled(4, 4), "", 4),
        ("a wide image", shuffled(4, 8), "", 4),
        ("a tall image, a ragged grid", shuffled(9, 5), "", 4),
        (*fractions(3, 9), 8),
    ]:
        yield Case(title, {"input": input}, block=block, hint=hint, reads=1)


def _first_kernel() -> Iterator[Case]:
    for title, input, hint, size, stride in [
        ("one full block", floats([3, 1, 1, 4, 9, 5, 2, 6]), "", 2, 2),
        ("overlapping windows", floats([7, 1, 4, 5, 9, 2]), "", 3, 1),
        ("several blocks", shuffled(16), "", 2, 2),
        ("a ragged grid", shuffled(11), "", 3, 2),
        ("gaps between the windows", shuffled(40), "", 2, 3),
        ("windows of one", shuffled(5), "Write after the loop, which may not run at all.", 1, 1),
        ("long windows", shuffled(41), "", 6, 5),
        *[(*case, 3, 3) for case in (*awkward(15), *with_nan(15))],
    ]:
        inputs = {"input": input, "size": size, "stride": stride}
        yield Case(title, inputs, block=4, hint=hint, reads=2 * size)


def _own_launch() -> Iterator[Case]:
    for title, image, hint in [
        ("a small image", shuffled(4, 6), ""),
        ("odd sizes", shuffled(7, 11), ""),
        ("more outputs than a block can hold", shuffled(58, 74), ""),
        fractions(16, 32),
        # 48 x 64 outputs fill their blocks exactly, for all the usual sizes in 1d and in 2d.
        ("outputs that fill the last block", shuffled(96, 128), ""),
    ]:
        yield Case(title, {"image": image}, hint=hint, writes=2)


_ROUND_UP = (
    "The blocks must cover the output, and no more: round their number up. "
    "||blocks = (output.size + threads - 1) // threads.||"
)


def _wastes_no_threads(run: Run) -> None:
    threads, blocks = math.prod(run.trace.block), math.prod(run.trace.grid)
    if threads % WARP:
        hint = f"A GPU runs threads in warps of {WARP}. Make a block a multiple of that."
        raise Mistake(f"a block has {counted(threads, 'thread')}", hint)
    if idle := blocks - len({event.block for event in run.trace.events}):
        raise Mistake(f"the grid has {counted(idle, 'block')} with nothing to do", _ROUND_UP)


def _planes() -> Iterator[Case]:
    for title, input, hint, block in [
        ("one plane", shuffled(1, 8), "", 4),
        ("several planes", shuffled(3, 8), "", 4),
        ("several blocks for each plane", shuffled(2, 16), "", 4),
        ("a ragged grid", shuffled(4, 11), "", 3),
        (*fractions(2, 6), 4),
    ]:
        yield Case(title, {"input": input}, block=(block, 1), hint=hint, reads=2)


def _tiles() -> Iterator[Case]:
    for title, input, hint, block in [
        ("one tile", shuffled(2, 2), "", (4, 4)),
        ("an image that is not square", shuffled(2, 4), "", (4, 2)),
        ("ragged on the right", shuffled(2, 3), "", (4, 2)),
        ("ragged at the bottom", shuffled(3, 2), "", (2, 4)),
        (*fractions(2, 5), (4, 3)),
    ]:
        yield Case(title, {"input": input}, block=block, hint=hint, reads=1)


def _grid_stride() -> Iterator[Case]:
    for title, input, hint, grid, block in [
        ("a thread for each output", shuffled(8), "", 1, 4),
        ("too few threads", shuffled(24), "", 1, 4),
        ("too few, in several blocks", shuffled(41), "", 2, 3),
        ("too many threads", shuffled(10), "", 3, 4),
        (*fractions(14), 1, 1),
    ]:
        reads = 2 * math.ceil(input.size // 2 / (grid * block))
        yield Case(title, {"input": input}, grid=grid, block=block, hint=hint, reads=reads)


def _strides_by_the_grid(run: Run) -> None:
    writes = by_thread(run.events("output", "write")).get(((0, 0, 0), (0, 0, 0)), [])
    own = sorted({event.element[0] for event in writes})
    if run.trace.threads > 1 and 1 in np.diff(own):
        raise Mistake(
            f"thread 0 takes the outputs {own}, which lie side by side",
            "That suits a CPU. On a GPU, neighbouring threads should take neighbouring elements: "
            "use a grid-stride loop.",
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
        threads = input.shape[1] // 2, input.shape[0] // 2
        reads = 4 * int(np.ceil(np.divide(threads, np.multiply(grid, block))).prod())
        inputs = {"input": input}
        yield Case(title, inputs, grid=grid, block=block, threads=threads, hint=hint, reads=reads)


def _pair_sums(input: np.ndarray) -> np.ndarray:
    return windows(input, 2, 2, 1).sum(axis=-1)


_PAIRS = "input[2 * i] + input[2 * i + 1]"
_NUMBER = (
    "Count the threads of the blocks before this one, and then those before this thread. "
    "||Thread i writes i to output[i], where i is blockIdx.x * blockDim.x + threadIdx.x.||"
)

EXERCISES = [
    Exercise(
        "thread_number",
        lambda count: np.arange(count),
        _thread_number(),
        what=_NUMBER,
        who=_NUMBER,
        edge=_NUMBER,
        goals=[own_elements],
    ),
    Exercise(
        "guard",
        lambda input: 2 * input,
        _guard(),
        what="output[i] is twice input[i].",
        who=ONE_EACH,
    ),
    Exercise(
        "subsample",
        lambda input: input[::2, ::2],
        _subsample(),
        what="output[row, column] is input[2 * row, 2 * column].",
        who=(
            "The threads count through the output row by row. How many are there to a row? "
            "||Thread i takes row i // width and column i % width, where i is cuda.grid(1) and "
            "width is the output's.||"
        ),
    ),
    Exercise(
        "first_kernel",
        lambda input, size, stride: windows(input, size, stride, 1).max(axis=-1),
        _first_kernel(),
        what=(
            "Find the first and the last element of this output's window by hand. "
            "||Output i is the largest of input[i * stride] to input[i * stride + size - 1].||"
        ),
        who=ONE_EACH,
    ),
    Exercise(
        "own_launch",
        lambda image: windows(image, 2, 2, 2).max(axis=(-2, -1)),
        _own_launch(),
        kind="host",
        what="The result has the image's type, and half its rows and columns, rounded down.",
        who=f"Every output needs a thread of its own. {_ROUND_UP}",
        edge="Has the output half the image's rows and columns, rounded down? Is there a guard?",
        goals=[_wastes_no_threads],
    ),
    Exercise(
        "planes",
        _pair_sums,
        _planes(),
        what=f"In each plane, output i is {_PAIRS}.",
        who=(
            "Which axis of the grid counts the planes? "
            "||A thread takes output[plane, i]: plane is cuda.blockIdx.y and i is cuda.grid(1).||"
        ),
    ),
    Exercise(
        "tiles",
        lambda input: input.repeat(2, axis=0).repeat(2, axis=1),
        _tiles(),
        what=(
            "Each element of input fills two rows and two columns of output. "
            "||output[row, column] is input[row // 2, column // 2].||"
        ),
        who=ONE_EACH_2D,
        goals=[x_along_rows],
    ),
    Exercise(
        "grid_stride",
        _pair_sums,
        _grid_stride(),
        what=f"Output i is {_PAIRS}.",
        who=(
            "There may be fewer threads than outputs. Which should a thread take next? "
            "||Loop from cuda.grid(1) up to output.size, in steps of cuda.gridsize(1).||"
        ),
        goals=[_strides_by_the_grid],
    ),
    Exercise(
        "any_grid",
        lambda input: windows(input, 2, 2, 2).mean(axis=(-2, -1)),
        _any_grid(),
        what="output[row, column] is the mean of the 2 x 2 window at input[2 * row, 2 * column].",
        who=(
            "The grid may be too small along either axis, and its x goes with the columns. "
            "||Loop along both axes: start at cuda.grid(2), and step by cuda.gridsize(2). "
            "Both give x, then y: the column, then the row.||"
        ),
        goals=[x_along_rows],
    ),
]
