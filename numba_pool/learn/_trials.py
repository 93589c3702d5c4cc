"""One call of an answer, worked out in full, and the mistake that it may bring to light."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..intervals import Triple

UNWRITTEN = -12345  # what an output holds before the launch


class Mistake(Exception):
    """What is wrong with an answer, and a hint that fits it. An exercise's goal raises one.

    The part of a hint between ``||`` and ``||`` is shown only by ``check(..., spoilers=True)``.
    `block` is the one to draw, if `problem` blames one.
    """

    def __init__(self, problem: str, hint: str = "", block: Triple | None = None) -> None:
        self.problem, self.hint, self.block = problem, hint, block


@dataclass(frozen=True)
class Trial:
    """A `Case`, with its launch and its results. Their names are the outputs', or "result"."""

    title: str
    hint: str
    arguments: dict[str, Any]
    expected: dict[str, np.ndarray]
    rubbish: tuple[str, ...]  # the outputs that may not be read before they are written
    in_place: tuple[str, ...]  # the outputs that are inputs too
    launch: tuple[Any, ...] | None
    busy: tuple[int, ...]  # along each axis, the threads with work, if any others are spare
    reads: int | None
    writes: int
    atomics: int
    turns: int | None

    def fresh(self) -> dict[str, Any]:
        return {name: copy.deepcopy(value) for name, value in self.arguments.items()}

    def describe(self) -> str:
        blank = self.expected.keys() - self.in_place
        parts = [
            f"{name} of shape {value.shape}" if name in blank else f"{name} {_brief(value)}"
            for name, value in self.arguments.items()
        ]
        launch = f"; grid {self.launch[0]}, block {self.launch[1]}" if self.launch else ""
        return ", ".join(parts) + launch


def rubbish(shape: Any, dtype: Any) -> np.ndarray:
    return np.full(shape, UNWRITTEN).astype(dtype)


def _brief(value: Any) -> str:
    if isinstance(value, np.random.Generator):
        return "a NumPy Generator"
    if not isinstance(value, np.ndarray):
        return f"= {value}"
    if value.size > 16:
        return f"of shape {value.shape}"
    text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return "= " + " ".join(text.split())
