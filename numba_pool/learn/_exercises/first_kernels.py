"""Lessons 1 and 8: where windows lie."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from .._cases import Case, Exercise
from .._trials import Mistake
from .data import INF, ONE_EACH, awkward, floats, shuffled, with_nan


def _window_count() -> Iterator[Case]:
    both = "The padding is on both ends."
    whole = (
        "The last window must fit whole, so divide with //. "
        "||Round down what is left after the first `kernel` elements.||"
    )
    for title, hint, size, kernel, stride, padding in [
        ("windows that tile the row", "", 12, 2, 2, 0),
        ("overlapping windows", "", 11, 3, 2, 0),
        ("a tail that no window reaches", whole, 12, 3, 2, 0),
        ("gaps between the windows", "", 11, 2, 3, 0),
        ("a long tail", whole, 12, 5, 4, 0),
        ("one window", "", 4, 4, 3, 0),
        ("padding", both, 7, 3, 1, 1),
        ("padding and a stride", both, 13, 5, 3, 2),
        ("a window longer than the row", both, 2, 4, 2, 2),
    ]:
        inputs = {"size": size, "kernel": kernel, "stride": stride, "padding": padding}
        yield Case(title, inputs, hint=hint)


def _starts_counted(size: int, kernel: int, stride: int, padding: int) -> int:
    return len(range(-padding, size + padding - kernel + 1, stride))


def _adaptive_max() -> Iterator[Case]:
    exact = "Stay in integers. ||ceil(a / b) is -(-a // b).||"
    for title, values, hint, count in [
        ("equal windows", [3, 1, 4, 1, 5, 9], "", 3),
        ("windows that overlap", [1, 7, 2, 9, 3], "", 3),
        ("a falling row", range(11, 0, -1), "", 4),
        ("a rising row", range(1, 13), "", 8),
        ("more outputs than inputs", [2, 8, 5], "", 5),
        ("one window", [2, 8, 5], "", 1),
        *[(*case, 4) for case in awkward(14)],
        ("an end that floats miss", range(58), exact, 14),
        ("a start that floats miss", range(30, 0, -1), exact, 22),
    ]:
        yield Case(title, {"row": floats(values), "count": count}, hint=hint)


def _adaptive_maxima(row: np.ndarray, count: int) -> np.ndarray:
    # Element j is in window i if the intervals [j, j + 1) / n and [i, i + 1) / m meet.
    i, j = np.ogrid[:count, : len(row)]
    inside = (j * count < (i + 1) * len(row)) & (i * len(row) < (j + 1) * count)
    return np.where(inside, row, -INF).max(axis=1)


def _random_edges() -> Iterator[Case]:
    for size, count in (8, 4), (6, 4), (7, 5), (25, 18), (23, 4), (5, 5), (9, 1):
        inputs = {"size": size, "count": count, "rng": np.random.default_rng(0)}
        yield Case(f"{size} elements in {count} regions", inputs)


_STEPS = (
    "The steps must add up to size on every draw, so only their order can vary. "
    "||Exactly size % count steps are one longer than size // count.||"
)


def _are_random_edges(answer: Callable[..., np.ndarray], size: int, count: int, rng: Any) -> None:
    results = [answer(size, count, rng) for _ in range(200)]
    for edges in results:
        if edges.shape != (count + 1,) or edges.dtype.kind not in "iu":
            raise Mistake(f"the result is {edges!r}", f"Return {count + 1} integers, 0 first.")
        if (edges[0], edges[-1]) != (0, size):
            raise Mistake(f"the edges {edges} do not run from 0 to {size}", _STEPS)
        steps = np.diff(edges)
        for index in np.flatnonzero(abs(steps - size / count) >= 1):
            raise Mistake(f"region {index} of the edges {edges} has length {steps[index]}", _STEPS)
    orders, seen = math.comb(count, size % count), len(set(map(tuple, results)))
    if seen < orders <= 10:
        raise Mistake(
            f"{len(results)} draws gave {seen} of the {orders} ways to order the steps",
            "Every order must be possible. ||Shuffle the steps with rng.permutation, and sum.||",
        )
    if len({tuple(answer(size, count, np.random.default_rng(1))) for _ in range(20)}) > 1:
        raise Mistake("one seed gives different edges", "Take all the randomness from `rng`.")


def _region_max() -> Iterator[Case]:
    uneven = [0, 1, 3, 4, 7, 9, 10, 12, 15, 16, 18, 20, 21, 23]
    for title, input, hint, edges, block in [
        ("equal regions", floats([3, 1, 4, 1, 5, 9, 2, 6]), "", [0, 2, 4, 6, 8], 4),
        ("uneven regions", floats([1, 7, 9, 2, 3, 8, 5, 4, 6]), "", [0, 1, 4, 6, 9], 4),
        ("a ragged grid", shuffled(23), "", uneven, 8),
        ("long regions", floats(range(15)), "", [0, 6, 10, 15], 4),
        *[(*case, uneven, 4) for case in awkward(23)],
    ]:
        inputs = {"input": input, "edges": np.array(edges)}
        yield Case(title, inputs, block=block, hint=hint, reads=8)


def _starts(sample: np.float32, length: int, count: int, size: int) -> list[int]:
    """Graham's sequence, in exact arithmetic. The cases keep well clear of its roundings."""
    u, step = Fraction(float(sample)), Fraction(length - size, max(count - 1, 1))
    return [*(int((i + u) * step) - int(u * step) for i in range(count - 1)), length - size]


def _fractional_max() -> Iterator[Case]:
    samples = floats([[0.13, 0.83], [0.93, 0.37], [0.57, 0.09]])
    single = "With one window there is no step to work out. The last window starts at n - size."
    own = "Each plane has samples of its own: samples[plane, 0] for rows, [plane, 1] for columns."
    for title, input, hint, shape, size in [
        ("whole steps", shuffled(1, 6, 6), "", (3, 3), 2),
        ("steps of 1 and 2", shuffled(1, 9, 9), "", (6, 6), 2),
        ("not square, larger windows", shuffled(1, 8, 13), "", (4, 7), 3),
        ("several planes", shuffled(3, 7, 9), own, (4, 5), 2),
        ("a single row of windows", shuffled(1, 5, 8), single, (1, 5), 2),
        *[(*case, (4, 5), 2) for case in (*awkward(1, 6, 8), *with_nan(1, 6, 8))],
    ]:
        yield Case(
            title,
            {"input": input, "samples": samples[: len(input)], "size": size},
            block=(8, 1),
            threads=(math.prod(shape), len(input)),
            options={"shape": shape},
            hint=hint,
            reads=2 + size**2,
        )


def _fractional_maxima(input: np.ndarray, samples: np.ndarray, size: int, shape: Any) -> np.ndarray:
    output = np.empty((len(input), *shape), np.float32)
    for plane, row, column in np.ndindex(output.shape):
        top = _starts(samples[plane, 0], input.shape[1], shape[0], size)[row]
        left = _starts(samples[plane, 1], input.shape[2], shape[1], size)[column]
        output[plane, row, column] = input[plane, top : top + size, left : left + size].max()
    return output


EXERCISES = [
    Exercise(
        "window_count",
        _starts_counted,
        _window_count(),
        kind="function",
        what=(
            "The first window takes `kernel` elements of the padded row, and each further one "
            "needs `stride` more. Count those with //, which divides and rounds down. "
            "||The count is (size + 2 * padding - kernel) // stride + 1.||"
        ),
    ),
    Exercise(
        "adaptive_max",
        _adaptive_maxima,
        _adaptive_max(),
        kind="function",
        what=(
            "Return `count` maxima. A window has every element that its interval touches. "
            "||Window i runs from floor(i * n / m) up to ceil((i + 1) * n / m): round the start "
            "down and the end up.||"
        ),
    ),
    Exercise(
        "random_edges",
        None,
        _random_edges(),
        kind="function",
        what=_STEPS,
        goals=[_are_random_edges],
    ),
    Exercise(
        "region_max",
        lambda input, edges: np.maximum.reduceat(input, edges[:-1]),
        _region_max(),
        what=(
            "Regions differ in length. Where does this one start, and where the next? ||Output i "
            "is the largest of input[edges[i]] up to, but not including, input[edges[i + 1]].||"
        ),
        who=ONE_EACH,
    ),
    Exercise(
        "fractional_max",
        _fractional_maxima,
        _fractional_max(),
        what=(
            "Work out this window's first row and column from the formula, and look at all of it. "
            "||Along each axis, window i starts at int((i + u) * step) - int(u * step), where step "
            "is (n - size) / (m - 1). u is samples[plane, 0] for rows and [plane, 1] for columns.||"
        ),
        who="The plane is cuda.blockIdx.y, and cuda.grid(1) counts its outputs, row by row.",
    ),
]
