"""Lessons 4 and 5: indices, scatters and gathers."""

from collections.abc import Callable, Iterator

import numpy as np

from .._cases import Case, Exercise, Mistake
from .data import (
    INF,
    NAN,
    NAN_HINT,
    ONE_EACH_2D,
    SUM_TOLERANCE,
    awkward,
    blank,
    covering_grid,
    floats,
    fractions,
    shuffled,
    windows,
)

_TIES = "The first of equals wins, row by row: use >, not >=."
_FIRST = "Start with the window's first element as the winner, index and all."
_LAST_NAN = f"{NAN_HINT} The last NaN wins."


def _winners(taps: np.ndarray) -> np.ndarray:
    """Pick along the last axis by max pooling's rule: the first maximum, or the last NaN."""
    last_nan = taps.shape[-1] - 1 - np.isnan(taps)[..., ::-1].argmax(axis=-1)
    return np.where(np.isnan(taps).any(axis=-1), last_nan, taps.argmax(axis=-1))


def _winner() -> Iterator[Case]:
    for title, hint, values in [
        ("distinct numbers", "", [3, 9, 4, 5]),
        ("the first is largest", "", [9, 3, 4]),
        ("the last is largest", "", [3.25, 3.5, 1, 2, 3.75]),
        ("ties", _TIES, [2, 7, 1, 7]),
        ("negative numbers", _FIRST, [-3e38, -2e38, -2.5e38]),
        ("nothing but -inf", _FIRST, [-INF, -INF, -INF]),
        ("the lowest number beats -inf", _FIRST, [-INF, np.finfo(np.float32).min, -INF]),
        ("NaN", _LAST_NAN, [1, NAN, INF, 2]),
        ("NaN first", _LAST_NAN, [NAN, 1, 9]),
        ("two NaNs", _LAST_NAN, [1, NAN, 9, NAN, 3]),
    ]:
        yield Case(
            title, {"window": floats(values)}, {"result": _winners(floats(values))}, hint=hint
        )


_STRAY = "Write only if 0 <= index < output.size. Leave a bad index out: do not move it."


def _unpool() -> Iterator[Case]:
    for title, values, hint, listed in [
        ("one full block", shuffled(4), "", [1, 2, 5, 6]),
        ("both ends, a ragged grid", shuffled(6), "", [7, 0, 3, 2, 6, 4]),
        ("an index that is too large", shuffled(4), _STRAY, [1, 8, 5, 30]),
        ("a negative index", shuffled(4), _STRAY, [1, -1, 5, -6]),
        (*fractions(5), [4, 3, 0, 6, 1]),
    ]:
        indices, output = np.array(listed), np.zeros(8, np.float32)
        arguments = {"values": values, "indices": indices, "output": output.copy()}
        inside = (indices >= 0) & (indices < output.size)
        output[indices[inside]] = values[inside]
        grid = covering_grid(4, values.size)
        yield Case(title, arguments, {"output": output}, hint=hint, reads=2, **grid)


def _indices() -> Iterator[Case]:
    for title, values, hint, size, stride in [
        ("a square image", shuffled(4, 4), "", 2, 2),
        ("an image that is not square", shuffled(4, 6), "", 2, 2),
        ("overlapping windows, ragged grid", shuffled(7, 11), "", 3, 2),
        ("gaps between the windows", shuffled(8, 9), "", 2, 3),
        ("ties", [[1, 5, 2, 2], [5, 5, 2, 2]], _TIES, 2, 2),
        ("a window of -inf", [[1, 2, -INF, -INF], [3, 4, -INF, -INF]], _FIRST, 2, 2),
        *[(*case, 2, 2) for case in awkward(4, 8, nan_hint=_LAST_NAN)],
        ("several NaNs", [[1, NAN, NAN, 9], [NAN, 4, NAN, 2]], _LAST_NAN, 2, 2),
    ]:
        input = floats(values)
        positions = windows(np.arange(input.size).reshape(input.shape), size, stride, 2)
        positions = positions.reshape(*positions.shape[:2], -1)
        winners = _winners(input.ravel()[positions])[..., None]
        indices = np.take_along_axis(positions, winners, -1)[..., 0].astype(np.int64)
        expected = {"output": input.ravel()[indices], "indices": indices}
        blanks = {name: blank(array) for name, array in expected.items()}
        arguments = {"input": input, **blanks, "size": size, "stride": stride}
        grid = covering_grid((4, 2), *indices.shape[::-1])
        yield Case(title, arguments, expected, hint=hint, reads=2 * size**2, **grid)


def _count_wins() -> Iterator[Case]:
    for title, listed in [
        ("no element wins twice", [0, 2, 5, 7]),
        ("neighbours with one winner", [2, 2, 6, 6]),
        ("several blocks, a ragged grid", [1, 3, 3, 3, 3, 4, 7, 7, 1, 0]),
    ]:
        arguments = {"indices": np.array(listed), "counts": np.zeros(8, np.int32)}
        expected = {"counts": np.bincount(listed, minlength=8)}
        yield Case(title, arguments, expected, reads=1, atomics=1, **covering_grid(4, len(listed)))


def _covering() -> Iterator[Case]:
    for title, position, size, stride, count in [
        ("disjoint windows", 5, 2, 2, 4),
        ("two windows", 4, 3, 2, 5),
        ("just past a window's end", 5, 3, 2, 5),
        ("three windows", 4, 3, 1, 7),
        ("a window's last element", 10, 5, 3, 6),
        ("a long window has ended", 8, 5, 3, 6),
        ("the first element", 0, 3, 1, 7),
        ("inside the first window", 1, 3, 3, 4),
        ("the last element", 8, 3, 1, 7),
        ("a gap between windows", 5, 2, 3, 3),
        ("a tail that no window reaches", 13, 5, 4, 3),
    ]:
        arguments = {"position": position, "size": size, "stride": stride, "count": count}
        yield Case(title, arguments, {})


_SOLVE = (
    "Window i covers position p if i * stride <= p < i * stride + size. Solve for i: "
    "(p - size) // stride < i <= p // stride. Use //, which rounds down even below 0."
)
_EXIST = "Only the windows from 0 up to their count exist: clamp both ends of the range."


def _are_covering(case: Case, call: Callable[..., np.ndarray]) -> None:
    position, size, stride, count = case.arguments.values()
    result = call(position, size, stride, count)
    if result.shape != (2,) or result.dtype.kind not in "iu":
        raise Mistake(f"the result is {result!r}", "Return two integers, `first, stop`. Use //.")
    found = list(range(result[0], min(result[1], result[0] + 20)))
    right = [i for i in range(count) if i * stride <= position < i * stride + size]
    if found != right:
        problem = f"range({result[0]}, {result[1]}) is {found}, and the windows are {right}"
        raise Mistake(problem, _EXIST if [i for i in found if 0 <= i < count] == right else _SOLVE)


def _gather() -> Iterator[Case]:
    unread = "An element in no window gets 0, and someone has to write that 0."
    for title, hint, length, size, stride in [
        ("disjoint windows", "", 8, 2, 2),
        ("overlapping windows", "", 7, 3, 2),
        ("three windows on one element", "", 9, 3, 1),
        ("long windows, a ragged grid", "", 47, 7, 2),
        ("gaps between the windows", unread, 8, 2, 3),
        ("a tail that no window reaches", unread, 14, 5, 4),
    ]:
        positions = windows(np.arange(length), size, stride, 1)
        gradient = shuffled(len(positions)) * size + (length > 9)
        result = floats(np.bincount(positions.ravel(), np.repeat(gradient / size, size), length))
        arrays = {"grad_output": gradient, "grad_input": blank(result)}
        arguments, grid = arrays | {"size": size, "stride": stride}, covering_grid(4, length)
        yield Case(title, arguments, {"grad_input": result}, hint=hint, reads=size + 1, **grid)


EXERCISES = {
    "winner": Exercise("function", _winner, what="Return the position of the largest element."),
    "unpool": Exercise(
        "cuda",
        _unpool,
        what="values[i] goes to output[indices[i]]. The rest of output is zero already.",
        who="Thread i takes values[i] and no other, where i is cuda.grid(1), if there is one.",
        edge=f"values[i] goes to output[indices[i]]. {_STRAY}",
    ),
    "indices": Exercise(
        "cuda",
        _indices,
        what=(
            "The size x size window starts at (row * stride, column * stride). An index counts "
            f"through the whole input: row * input.shape[1] + column. {_FIRST}"
        ),
        who=ONE_EACH_2D,
    ),
    "count_wins": Exercise(
        "cuda",
        _count_wins,
        what=(
            "Each of the indices adds 1 to the element of counts that it names. "
            "cuda.atomic.add stores the sum itself, and returns the old value."
        ),
        who="Thread i takes indices[i] and no other, where i is cuda.grid(1), if there is one.",
        race="Several threads add to one element. Use cuda.atomic.add(array, index, value).",
    ),
    "covering": Exercise("function", _covering, what=_SOLVE, goals=(_are_covering,)),
    "gather": Exercise(
        "cuda",
        _gather,
        what=f"An element gets the sum of grad_output[i] / size over its windows. {_SOLVE}",
        who="Thread p takes grad_input[p] and no other, and adds up the windows that cover it.",
        edge=f"{_EXIST} {_SOLVE}",
        tolerance=SUM_TOLERANCE,
    ),
}
