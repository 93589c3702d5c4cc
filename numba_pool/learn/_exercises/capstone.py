"""Lesson 12: log-sum-exp pooling, forward and backward, on both devices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._cases import Case, Exercise
from .data import floats, shuffled, windows
from .goals import x_along_rows


def _inputs(backward: bool) -> Iterator[tuple[str, Any, str, int, int]]:
    large = "exp overflows above 709, and is 0 below -745. Keep its argument at or just below 0."
    spread = "Shift by the maximum of this very window: any other number can be far from it."
    yield "one plane", shuffled(1, 4, 4) / 8, "", 2, 2
    yield "several planes, not square", shuffled(3, 4, 7) / 32, "", 2, 2
    yield "overlapping windows", shuffled(2, 5, 8) / 32, "", 3, 1
    yield "gaps between the windows", shuffled(1, 5, 9) / 16, "", 2, 3
    yield "ties", np.ones((1, 2, 4)), "Every element counts, equal or not.", 2, 2
    yield "large numbers", shuffled(1, 2, 4) + 1000, large, 2, 2
    low = large if backward else f"{large} A maximum must not start from 0."
    yield "very negative numbers", shuffled(1, 2, 4) - 1000, low, 2, 2
    # The peak is at each position of a window in turn, and the windows are on different levels.
    peaks = np.eye(9).reshape(9, 3, 3) * 1500 - np.resize([0, 2500, 900, 1500], (9, 1, 1))
    yield "one element far above the rest", [np.hstack(peaks)], large if backward else spread, 3, 3
    if backward:
        yield "many windows in a row", shuffled(1, 2, 160) / 64, "", 2, 2
        yield "many windows in a column", shuffled(1, 160, 2) / 64, "", 2, 2
    else:
        lowest = "Start the maximum from an element of the window: a guess may not be low enough."
        yield "the lowest numbers", np.full((1, 2, 2), -3.4e38), lowest, 2, 2


def _logsumexp(input: np.ndarray, size: int, stride: int) -> np.ndarray:
    taps = windows(input.astype(np.float64), size, stride, 2)
    with np.errstate(invalid="ignore"):
        return floats(np.logaddexp.reduce(taps.reshape(*taps.shape[:3], -1), axis=-1))


def _gradient(grad_output: Any, input: Any, output: Any, size: int, stride: int) -> np.ndarray:
    taps = windows(input.astype(np.float64), size, stride, 2)
    parts = grad_output[..., None, None] * np.exp(taps - output[..., None, None])
    positions = windows(np.arange(input.size).reshape(input.shape), size, stride, 2)
    return floats(np.bincount(positions.ravel(), parts.ravel(), input.size)).reshape(input.shape)


def _cases(backward: bool, block: int | None) -> Iterator[Case]:
    for title, values, hint, size, stride in _inputs(backward):
        inputs = {"input": floats(values)}
        shares: dict[str, Any] = {"reads": size**2} if block else {}
        if backward:
            output = _logsumexp(inputs["input"], size, stride)
            gradient = (shuffled(*output.shape) - 2.5) / output.size
            inputs = {"grad_output": gradient, **inputs, "output": output}
            if block:  # enough for a gather that works its windows out again, or for a scatter
                shares = {"reads": (2 * size - 1) ** 2 + 2 * size**2, "atomics": size**2}
            shares["turns"] = 30 if title.startswith("many") else None
        sizes = {"size": size, "stride": stride}
        yield Case(title, inputs | sizes, block=block, hint=hint, **shares)


def _exercise(backward: bool, kind: str, **rest: Any) -> Exercise:
    what = "An output is log(sum(exp(window)))"
    if backward:
        what = "An element gets the sum, over its windows, of grad_output * exp(input - output)"
    return Exercise(
        f"logsumexp_backward_{kind}" if backward else f"logsumexp_{kind}",
        _gradient if backward else _logsumexp,
        _cases(backward, block=8 if kind == "cuda" else None),
        kind=kind,
        outputs="grad_input" if backward else "output",
        zeroed=backward,
        what=f"{what}. The window of an output starts at row * stride, column * stride.",
        tolerance=1e-4,  # near 1000, float32 is spaced 6e-5 apart
        **rest,
    )


_PRANGE = "Two iterations of a prange loop may not write one element. Which axis has no overlap?"
_UNRAVEL = (
    "Each thread takes one element of {}, in whichever plane it lies. "
    "||Unravel cuda.grid(1) into one (plane, row, column), with that array's shape.||"
)

EXERCISES = [
    _exercise(False, "cpu", race=_PRANGE),
    _exercise(False, "cuda", who=_UNRAVEL.format("output"), goals=[x_along_rows]),
    _exercise(True, "cpu", race=_PRANGE),
    _exercise(
        True,
        "cuda",
        who=_UNRAVEL.format("grad_input"),
        edge=(
            f"{_UNRAVEL.format('grad_input')} Only some of the windows that would cover it exist. "
            "||So clamp their range to the shape of output.||"
        ),
        race="Windows overlap. Gather, so that each element has one thread, or add atomically.",
    ),
]
