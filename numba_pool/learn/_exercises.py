"""The course's exercises. Each is a list of cases, from the plain to the awkward.

The expected results come from NumPy, so that no kernel has to compile before a check.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..launch import blocks_for
from ._checker import UNWRITTEN, Case, Mistake, Verdict, judge, run_cpu, run_cuda, run_function
from ._events import who
from ._rebinding import python_function
from ._trace import Trace

NAN, INF = np.nan, np.inf
_SUM_TOLERANCE = 2e-5
_NAN_HINT = "Every comparison with NaN is false. Take a value if `value > best or value != value`."
_NEGATIVE_HINT = "Start from the window's first element, not from 0."
_RAGGED_HINT = "A thread's position is cuda.grid(1), which counts the blocks before its own."


def check(exercise: str, answer: Any) -> Verdict:
    """Run an answer on an exercise's cases, and report the first wrong element, with a hint.

    Examples
    --------
    >>> check("adaptive_max", lambda row, count: row.reshape(count, -1).max(axis=1)).passed
    False
    """
    if not isinstance(exercise, str) or exercise not in _EXERCISES:
        raise ValueError(f"check: there is no exercise {exercise!r}. Try {', '.join(_EXERCISES)}.")
    cases, run = _EXERCISES[exercise]
    if not (callable(answer) if run is run_function else python_function(answer)):
        raise TypeError(f"check: answer must be a function, not {type(answer).__name__}.")
    return judge(cases(), answer, run)


def _floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def _shuffled(*shape: int) -> np.ndarray:
    """Distinct positive whole numbers, which are easy to read in a message."""
    return _floats(np.random.default_rng(0).permutation(np.prod(shape)) + 1).reshape(shape)


def _blank(like: np.ndarray) -> np.ndarray:
    return np.full(like.shape, UNWRITTEN, like.dtype)


def _windows(array: np.ndarray, size: int, stride: int, rank: int) -> np.ndarray:
    """View the last `rank` axes as windows, whose own axes come last."""
    view: Any = array
    for axis in range(array.ndim - rank, array.ndim):
        view = sliding_window_view(view, size, axis)
    return view[(..., *[slice(None, None, stride)] * rank, *[slice(None)] * rank)]


def _line(threads: int, block: int) -> tuple[int, int]:
    return blocks_for(threads, block), block


def _adaptive_max() -> Iterator[Case]:
    uneven = "Window i runs from floor(i * n / m) up to ceil((i + 1) * n / m): round the end up."
    for title, hint, values, count in [
        ("equal windows", "Return `count` maxima, one for each window.", [3, 1, 4, 1, 5, 9], 3),
        ("windows that overlap", uneven, [1, 7, 2, 9, 3], 3),
        ("more outputs than inputs", uneven, [2, 8, 5], 5),
        ("one window", uneven, [2, 8, 5], 1),
        ("negative numbers", _NEGATIVE_HINT, [-3, -1, -4, -2, -5], 2),
        ("NaN", "np.max passes NaN on, but Python's max and `>` do not.", [1, NAN, 3, 2, 5], 2),
        ("an edge that floats miss", "Stay in integers: ceil(a / b) is -(-a // b).", range(58), 14),
    ]:
        row = _floats(values)
        # Element j is in window i if the intervals [j, j + 1) / n and [i, i + 1) / m meet.
        i, j = np.ogrid[:count, : len(row)]
        inside = (j * count < (i + 1) * len(row)) & (i * len(row) < (j + 1) * count)
        expected = np.where(inside, row, -INF).max(axis=1)
        yield Case(title, hint, {"row": row, "count": count}, {"result": expected})


def _first_kernel() -> Iterator[Case]:
    window = "Output i is the largest of input[i * stride] to input[i * stride + size - 1]."
    for title, hint, values, size, stride, block in [
        ("one full block", window, [3, 1, 4, 1, 5, 9, 2, 6], 2, 2, 4),
        ("overlapping windows", window, [3, 1, 4, 1, 5, 9], 3, 1, 4),
        ("several blocks", _RAGGED_HINT, _shuffled(16), 2, 2, 4),
        ("a ragged grid", _RAGGED_HINT, _shuffled(11), 3, 2, 4),
        ("negative numbers", _NEGATIVE_HINT, [-3, -1, -4, -2, -INF, -INF], 2, 2, 4),
        ("NaN", _NAN_HINT, [1, NAN, 3, NAN, 5, 6, 7, 8, NAN], 3, 3, 4),
    ]:
        input = _floats(values)
        output = _windows(input, size, stride, 1).max(axis=-1)
        arguments = {"input": input, "output": _blank(output), "size": size, "stride": stride}
        yield Case(title, hint, arguments, {"output": output}, _line(output.size, block))


def _any_grid() -> Iterator[Case]:
    mean = "output[row, column] is the mean of the 2 x 2 window at input[2 * row, 2 * column]."
    axes = "cuda.grid(2) gives x, then y. Let x be the column and y the row."
    loop = "Loop along both axes: start at cuda.grid(2), and step by cuda.gridsize(2)."

    def across(launch: Trace) -> None:
        for event in launch.select(kind="write", block=0, thread=(1, 0)):
            if event.element[1] == 0:
                raise Mistake(f"{event}: threads that differ in x should differ in column", axes)

    for title, hint, shape, grid, block in [
        ("a thread for each output", mean, (4, 4), (1, 1), (2, 2)),
        ("an image that is not square", axes, (4, 12), (2, 1), (3, 2)),
        ("a ragged grid", axes, (7, 11), (2, 2), (4, 2)),
        ("too few threads across", loop, (4, 22), (2, 1), (2, 2)),
        ("too few threads down", loop, (18, 4), (1, 2), (2, 2)),
        ("a single thread", loop, (6, 8), (1, 1), (1, 1)),
    ]:
        input = _shuffled(*shape)
        output = _windows(input, 2, 2, 2).mean(axis=(-2, -1))
        arguments = {"input": input, "output": _blank(output)}
        rule = across if block[0] > 1 else None
        yield Case(title, hint, arguments, {"output": output}, (grid, block), rule=rule)


def _winners(windows: np.ndarray) -> np.ndarray:
    """Pick along the last axis by max pooling's rule: the first maximum, or the last NaN."""
    last_nan = windows.shape[-1] - 1 - np.isnan(windows)[..., ::-1].argmax(axis=-1)
    return np.where(np.isnan(windows).any(axis=-1), last_nan, windows.argmax(axis=-1))[..., None]


def _max_with_indices(input: np.ndarray, size: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    positions = _windows(np.arange(input.size).reshape(input.shape), size, stride, 2)
    positions = positions.reshape(*positions.shape[:2], -1)
    indices = np.take_along_axis(positions, _winners(input.ravel()[positions]), -1)[..., 0]
    return input.ravel()[indices], indices.astype(np.int64)


def _indices() -> Iterator[Case]:
    flat = "An index counts through the whole input: row * input.shape[1] + column."
    first = "Start with the window's first element as the winner, index and all."
    for title, hint, values, size, stride in [
        ("a square image", flat, _shuffled(4, 4), 2, 2),
        ("an image that is not square", flat, _shuffled(4, 6), 2, 2),
        ("overlapping windows, ragged grid", flat, _shuffled(7, 11), 3, 2),
        ("ties", "The first of equals wins: use >, not >=.", [[1, 5, 2, 2], [5, 5, 2, 2]], 2, 2),
        ("negative numbers", _NEGATIVE_HINT, -_shuffled(2, 4), 2, 2),
        ("a window of -inf", first, [[1, 2, -INF, -INF], [3, 4, -INF, -INF]], 2, 2),
        ("NaN", f"{_NAN_HINT} The last NaN wins.", [[1, NAN, NAN, 9], [3, 4, NAN, 2]], 2, 2),
    ]:
        input = _floats(values)
        output, indices = _max_with_indices(input, size, stride)
        arguments = {"input": input, "output": _blank(output), "indices": _blank(indices)}
        grid = blocks_for(output.shape[1], 4), blocks_for(output.shape[0], 2)
        expected = {"output": output, "indices": indices}
        yield Case(
            title, hint, arguments | {"size": size, "stride": stride}, expected, (grid, (4, 2))
        )


def _gather() -> Iterator[Case]:
    def owns_its_element(launch: Trace) -> None:
        for event in launch.select(kind="atomic"):
            raise Mistake(f"{event}, but a gather needs no atomics", "Add in a variable.")

    share = "Add up the windows' shares, grad_output[i] / size, in a variable. Then write it once."
    cover = "Window i covers position p if i * stride <= p < i * stride + size. Solve for i."
    unread = "An element in no window gets 0, and someone has to write that 0."
    for title, hint, length, size, stride in [
        ("disjoint windows", share, 8, 2, 2),
        ("overlapping windows", cover, 7, 3, 2),
        ("three windows on one element", cover, 9, 3, 1),
        ("gaps between the windows", unread, 8, 2, 3),
        ("a tail that no window reaches", unread, 14, 5, 4),
    ]:
        positions = _windows(np.arange(length), size, stride, 1)
        gradient = _shuffled(len(positions)) * size
        result = _floats(np.bincount(positions.ravel(), np.repeat(gradient / size, size), length))
        arguments = {"grad_output": gradient, "grad_input": _blank(result)}
        yield Case(
            title,
            hint,
            arguments | {"size": size, "stride": stride},
            {"grad_input": result},
            _line(length, 4),
            _SUM_TOLERANCE,
            owns_its_element,
        )


def _coalesce() -> Iterator[Case]:
    def wastes_little(launch: Trace) -> None:
        for name in launch.arrays:
            if (used := launch.sectors(name).used) < 0.9:
                raise Mistake(
                    f"the result is right, but only {used:.0%} of the bytes fetched for {name} "
                    "are used, and the goal is 90%",
                    "Neighbouring threads should take neighbouring addresses. Which axis is that?",
                )

    hint = "output[row, column, channel] is the largest of a 2 x 2 window of that channel."
    for title, own_hint, input in [
        ("32 channels", hint, _shuffled(4, 8, 32)),
        ("8 channels, odd sizes, a ragged grid", hint, _shuffled(7, 11, 8)),
        ("negative numbers", _NEGATIVE_HINT, -_shuffled(2, 4, 16)),
        ("NaN", _NAN_HINT, np.where(_shuffled(2, 4, 16) % 7, _shuffled(2, 4, 16), NAN)),
    ]:
        output = _windows(input.transpose(2, 0, 1), 2, 2, 2).max(axis=(-2, -1)).transpose(1, 2, 0)
        arguments = {"input": input, "output": _blank(output)}
        launch = _line(output.size, 64)
        yield Case(title, own_hint, arguments, {"output": output}, launch, rule=wastes_little)


def _shared_tile() -> Iterator[Case]:
    def reads_once(launch: Trace) -> None:
        reads = launch.select(next(iter(launch.arrays)), "read")
        (block, element), count = Counter((e.block, e.element) for e in reads).most_common(1)[0]
        if count > 1:
            raise Mistake(
                f"the result is right, but block {block[0]} reads input[{element[0]}] {count} "
                "times from global memory, and the goal is once",
                "Copy the block's stretch of input to a shared array, and take windows from there.",
            )

    window = "Output i is the mean of input[i] to input[i + size - 1]."
    halo = "A block's windows reach size - 1 elements past its last thread. Load those too."
    for title, hint, outputs, size in [
        ("one block", window, 16, 3),
        ("several blocks", halo, 48, 5),
        ("a ragged grid", halo, 37, 4),
        ("the widest window", halo, 19, 16),
    ]:
        input = _shuffled(outputs + size - 1)
        output = _windows(input, size, 1, 1).mean(axis=-1)
        arguments = {"input": input, "output": _blank(output), "size": size}
        launch = _line(outputs, 16)
        yield Case(title, hint, arguments, {"output": output}, launch, _SUM_TOLERANCE, reads_once)


def _clamp() -> Iterator[Case]:
    def same_path(launch: Trace) -> None:
        reads = Counter((event.block, event.thread) for event in launch.select(kind="read"))
        (busiest, most), *_, (laziest, fewest) = reads.most_common()
        if most != fewest:
            raise Mistake(
                f"the result is right, but {who(*laziest)} makes {fewest} reads and "
                f"{who(*busiest)} makes {most}",
                "Do not skip a tap in the padding: move it onto the nearest real element.",
            )

    flat = "The element at (row, column) is input[row * width + column]."
    edge = "Clamp the row and the column separately, or a tap strays into the next row."
    for title, hint, input in [
        ("a square image", flat, _shuffled(4, 4)),
        ("odd sizes, a ragged grid", edge, _shuffled(5, 9)),
        ("a single column", edge, _shuffled(7, 1)),
        ("negative numbers", _NEGATIVE_HINT, -_shuffled(3, 5)),
        ("NaN", _NAN_HINT, _floats([[1, NAN, 2, 3, 4], [5, 6, 7, 8, 9]])),
    ]:
        padded = np.pad(input, 1, constant_values=-INF)
        output = _windows(padded, 3, 2, 2).max(axis=(-2, -1)).ravel()
        arguments = {"input": input.ravel(), "output": _blank(output)}
        sizes = {"height": input.shape[0], "width": input.shape[1]}
        launch = _line(output.size, 4)
        yield Case(title, hint, arguments | sizes, {"output": output}, launch, rule=same_path)


def _random_edges() -> Iterator[Case]:
    total = "Exactly size % count steps are one longer than size // count. Only their order varies."

    def are_edges(size: int, count: int, results: list[Any]) -> None:
        for result in results:
            edges = np.asarray(result)
            if edges.shape != (count + 1,) or edges.dtype.kind not in "iu":
                raise Mistake(f"the result is {result!r}", f"Return {count + 1} integers.")
            if (edges[0], edges[-1]) != (0, size):
                raise Mistake(f"the edges {edges} do not run from 0 to {size}")
            steps = np.diff(edges)
            for index in np.flatnonzero(abs(steps - size / count) >= 1):
                raise Mistake(f"region {index} of the edges {edges} has length {steps[index]}")
        orders, seen = math.comb(count, size % count), len(set(map(tuple, results)))
        if seen < orders <= 10:
            raise Mistake(
                f"{len(results)} draws gave {seen} of the {orders} ways to order the steps",
                "Shuffle the steps with rng.permutation, and then add them up.",
            )

    for size, count in (8, 4), (6, 4), (7, 5), (25, 18), (23, 4), (5, 5), (9, 1):
        arguments = {"size": size, "count": count, "rng": np.random.default_rng(0)}
        rule = functools.partial(are_edges, size, count)
        title = f"{size} elements in {count} regions"
        yield Case(title, total, arguments, {}, rule=rule, draws=200)


def _logsumexp(backward: bool, on_gpu: bool) -> Iterator[Case]:
    if backward:
        formula = "A window hands each of its elements grad_output * exp(input - output)."
        overlap = "An element in several windows gets the sum of what they hand it."
    else:
        formula = "An output is log(sum(exp(window)))."
        overlap = (
            "The window of output[plane, row, column] starts at row * stride, column * stride."
        )
    large = "exp overflows above 709, and is 0 below -745. Keep its argument at or just below 0."
    planes = "Unravel the thread's position with the shape of the array that it writes."
    cases = [
        ("one plane", formula, _shuffled(1, 4, 4) / 8, 2, 2),
        (
            "several planes, not square",
            planes if on_gpu else overlap,
            _shuffled(3, 4, 7) / 32,
            2,
            2,
        ),
        ("overlapping windows", overlap, _shuffled(2, 5, 8) / 32, 3, 1),
        ("gaps between the windows", overlap, _shuffled(1, 5, 9) / 16, 2, 3),
        ("ties", formula, _floats(np.ones((1, 2, 4))), 2, 2),
        ("large numbers", large, _shuffled(1, 2, 4) + 1000, 2, 2),
        ("very negative numbers", large, _shuffled(1, 2, 4) - 1000, 2, 2),
        ("NaN", "NaN spoils its own window, no other.", [[[1, NAN, 3, 4], [5, 6, 7, 8]]], 2, 2),
    ]
    if not backward:
        infinite = "inf - inf is NaN. If the maximum is infinite, it is the answer."
        cases.append(("infinities", infinite, [[[-INF, -INF, 1, INF], [-INF, -INF, 2, 3]]], 2, 2))
    for title, hint, values, size, stride in cases:
        input = _floats(values)
        windows = _windows(input.astype(np.float64), size, stride, 2)
        with np.errstate(invalid="ignore"):
            output = _floats(np.logaddexp.reduce(windows.reshape(*windows.shape[:3], -1), axis=-1))
        arguments, name, result = {"input": input, "output": _blank(output)}, "output", output
        if backward:
            gradient = _shuffled(*output.shape) / output.size
            shares = gradient[..., None, None] * np.exp(windows - output[..., None, None])
            positions = _windows(np.arange(input.size).reshape(input.shape), size, stride, 2)
            summed = np.bincount(positions.ravel(), shares.ravel(), input.size)
            name, result = "grad_input", _floats(summed).reshape(input.shape)
            arguments = {"grad_output": gradient, "input": input, "output": output}
            arguments[name] = np.zeros_like(input)
        yield Case(
            title,
            hint,
            arguments | {"size": size, "stride": stride},
            {name: result},
            _line(result.size, 8) if on_gpu else None,
            1e-4,  # near 1000, float32 is spaced 6e-5 apart
        )


_EXERCISES: dict[str, tuple[Callable[[], Iterator[Case]], Callable[[Case, Any], None]]] = {
    "adaptive_max": (_adaptive_max, run_function),
    "first_kernel": (_first_kernel, run_cuda),
    "any_grid": (_any_grid, run_cuda),
    "indices": (_indices, run_cuda),
    "gather": (_gather, run_cuda),
    "coalesce": (_coalesce, run_cuda),
    "shared_tile": (_shared_tile, run_cuda),
    "clamp": (_clamp, run_cuda),
    "random_edges": (_random_edges, run_function),
    "logsumexp_cpu": (functools.partial(_logsumexp, False, False), run_cpu),
    "logsumexp_cuda": (functools.partial(_logsumexp, False, True), run_cuda),
    "logsumexp_backward_cpu": (functools.partial(_logsumexp, True, False), run_cpu),
    "logsumexp_backward_cuda": (functools.partial(_logsumexp, True, True), run_cuda),
}
