"""The arrays that cases are made of, and the hints that several exercises share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

NAN, INF = np.nan, np.inf
ONE_EACH = (
    "Each thread takes one output. ||Thread i takes output i and no other: i is cuda.grid(1).||"
)
ONE_EACH_2D = "A thread takes one output. cuda.grid(2) gives x, then y: the column, then the row."
ALL_BITS = "Keep the values as floats of 32 bits or more, in every variable and array."
NAN_HINT = (
    "Every comparison with NaN is false, and max() passes over it. "
    "||Take a value if `value > best or value != value`.||"
)


def floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def shuffled(*shape: int) -> np.ndarray:
    """Distinct positive whole numbers, which are easy to read in a message."""
    return floats(np.random.default_rng(0).permutation(np.prod(shape)) + 1).reshape(shape)


def fractions(*shape: int) -> tuple[str, np.ndarray, str]:
    """Give a title, numbers of both signs that need all their bits, and a hint."""
    return "fractions", floats((shuffled(*shape) - np.prod(shape) // 3) / 7.3), ALL_BITS


def negatives(*shape: int) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield the inputs that catch a maximum which starts from a guess."""
    start = "Start from an element of the window"
    yield "negative numbers", -shuffled(*shape), f"{start}, not from 0."
    lowest = np.full(shape, np.finfo(np.float32).min)
    yield "the lowest float32", lowest, f"{start}: a guess may not be low enough."


def awkward(*shape: int) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield the finite inputs that catch mistakes in a maximum."""
    yield from negatives(*shape)
    title, input, hint = fractions(*shape)
    yield title, abs(input), hint


def with_nan(*shape: int, hint: str = NAN_HINT) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield inputs with NaN at every position of a window, for a task that mentions NaN."""
    for step in 5, 7:
        input = shuffled(*shape)
        input.flat[step % 5 :: step] = NAN
        yield "NaN", input, hint


def windows(array: np.ndarray, size: int, stride: int, rank: int) -> np.ndarray:
    """View the last `rank` axes as windows, whose own axes come last."""
    view: Any = array
    for axis in range(array.ndim - rank, array.ndim):
        view = sliding_window_view(view, size, axis)
    return view[(..., *[slice(None, None, stride)] * rank, *[slice(None)] * rank)]
