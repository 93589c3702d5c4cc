"""Lessons 4 and 5: indices, scatters and gathers."""

from collections.abc import Callable, Iterator

import numpy as np

from .._cases import Case, Exercise
from .._trials import Mistake
from .data import (
    INF,
    NAN,
    NAN_HINT,
    ONE_EACH_2D,
    awkward,
    floats,
    fractions,
    shuffled,
    windows,
    with_nan,
)

_TIES = "The first of equals wins, row by row. ||So use >, not >=.||"
_FIRST = (
    "The winner must be a real element, even if nothing beats the one that you start from. "
    "||Start with the window's first element as the winner, index and all.||"
)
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
        yield Case(title, {"window": floats(values)}, hint=hint)


_STRAY = "Leave a bad index out: do not move it. ||Write only if 0 <= index < output.size.||"


def _unpool() -> Iterator[Case]:
    for title, values, hint, indices in [
        ("one full block", shuffled(4), "", [1, 2, 5, 6]),
        ("both ends, a ragged grid", shuffled(6), "", [7, 0, 3, 2, 6, 4]),
        ("an index that is too large", shuffled(4), _STRAY, [1, 8, 5, 30]),
        ("a negative index", shuffled(4), _STRAY, [1, -1, 5, -6]),
        (*fractions(5), [4, 3, 0, 6, 1]),
    ]:
        inputs = {"values": values, "indices": np.array(indices)}
        yield Case(title, inputs, block=4, threads=values.size, hint=hint, reads=2, writes=1)


def _unpooled(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    output, inside = np.zeros(8, np.float32), (indices >= 0) & (indices < 8)
    output[indices[inside]] = values[inside]
    return output


def _indices() -> Iterator[Case]:
    for title, values, hint, size, stride in [
        ("a square image", shuffled(4, 4), "", 2, 2),
        ("an image that is not square", shuffled(4, 6), "", 2, 2),
        ("overlapping windows, ragged grid", shuffled(7, 11), "", 3, 2),
        ("gaps between the windows", shuffled(8, 9), "", 2, 3),
        ("ties", [[1, 5, 2, 2], [5, 5, 2, 2]], _TIES, 2, 2),
        ("a window of -inf", [[1, 2, -INF, -INF], [3, 4, -INF, -INF]], _FIRST, 2, 2),
        *[(*case, 2, 2) for case in (*awkward(4, 8), *with_nan(4, 8, hint=_LAST_NAN))],
        ("several NaNs", [[1, NAN, NAN, 9], [NAN, 4, NAN, 2]], _LAST_NAN, 2, 2),
    ]:
        inputs = {"input": floats(values), "size": size, "stride": stride}
        yield Case(title, inputs, block=(4, 2), hint=hint, reads=2 * size**2)


def _max_with_indices(input: np.ndarray, size: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    positions = windows(np.arange(input.size).reshape(input.shape), size, stride, 2)
    positions = positions.reshape(*positions.shape[:2], -1)
    winners = _winners(input.ravel()[positions])[..., None]
    indices = np.take_along_axis(positions, winners, -1)[..., 0].astype(np.int64)
    return input.ravel()[indices], indices


def _count_wins() -> Iterator[Case]:
    for title, indices in [
        ("no element wins twice", [0, 2, 5, 7]),
        ("neighbours with one winner", [2, 2, 6, 6]),
        ("several blocks, a ragged grid", [1, 3, 3, 3, 3, 4, 7, 7, 1, 0]),
    ]:
        inputs = {"indices": np.array(indices)}
        yield Case(title, inputs, block=4, threads=len(indices), reads=1, writes=1, atomics=1)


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
        yield Case(title, {"position": position, "size": size, "stride": stride, "count": count})


_SOLVE = (
    "Window i covers position p if i * stride <= p < i * stride + size. Solve for i. "
    "||So (p - size) // stride < i <= p // stride.|| Use //, which rounds down even below 0."
)
_EXIST = "Only the windows from 0 up to their count exist. ||So clamp both ends of the range.||"


def _are_covering(
    answer: Callable[..., np.ndarray], position: int, size: int, stride: int, count: int
) -> None:
    result = answer(position, size, stride, count)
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
        ("many windows", "", 80, 2, 1),
    ]:
        gradient = shuffled((length - size) // stride + 1) * size + (length > 9)
        inputs, options = {"grad_output": gradient, "size": size, "stride": stride}, {"n": length}
        reads, turns = size + 1, 4 * size
        yield Case(title, inputs, block=4, options=options, hint=hint, reads=reads, turns=turns)


def _shared_out(grad_output: np.ndarray, size: int, stride: int, n: int) -> np.ndarray:
    positions = windows(np.arange(n), size, stride, 1)
    return floats(np.bincount(positions.ravel(), np.repeat(grad_output / size, size), n))


EXERCISES = [
    Exercise(
        "winner",
        _winners,
        _winner(),
        kind="function",
        what="Return the position of the largest element.",
    ),
    Exercise(
        "unpool",
        _unpooled,
        _unpool(),
        zeroed=True,
        what="values[i] goes to output[indices[i]]. The rest of output is zero already.",
        who="Thread i takes values[i] and no other, where i is cuda.grid(1), if there is one.",
        edge=f"values[i] goes to output[indices[i]]. {_STRAY}",
    ),
    Exercise(
        "indices",
        _max_with_indices,
        _indices(),
        outputs=("output", "indices"),
        what=(
            "An index counts through the whole input, row by row. ||It is row * input.shape[1] + "
            "column, and the size x size window starts at (row * stride, column * stride). Start "
            "with the window's first element as the winner, index and all.||"
        ),
        who=ONE_EACH_2D,
    ),
    Exercise(
        "count_wins",
        lambda indices: np.bincount(indices, minlength=8).astype(np.int32),
        _count_wins(),
        outputs="counts",
        zeroed=True,
        what=(
            "Each of the indices adds 1 to the element of counts that it names. "
            "An atomic stores the sum itself, and returns the old value."
        ),
        who="Thread i takes indices[i] and no other, where i is cuda.grid(1), if there is one.",
        race=(
            "Several threads add to one element, so the read, the add and the write must be one "
            "step. ||Use cuda.atomic.add(array, index, value).||"
        ),
    ),
    Exercise("covering", None, _covering(), kind="function", what=_SOLVE, goals=[_are_covering]),
    Exercise(
        "gather",
        _shared_out,
        _gather(),
        outputs="grad_input",
        what=f"An element gets the sum of grad_output[i] / size over its windows. {_SOLVE}",
        who="Thread p takes grad_input[p] and no other, and adds up the windows that cover it.",
        edge=f"{_EXIST} {_SOLVE}",
    ),
]
