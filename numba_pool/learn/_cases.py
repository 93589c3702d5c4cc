"""What an exercise is made of: cases to run, goals to meet, and hints to give."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..intervals import Triple
from ._events import Event
from ._trace import Trace

UNWRITTEN = -12345  # what an output holds before the launch


class Mistake(Exception):
    """What is wrong with an answer, and a hint that fits it."""

    def __init__(self, problem: str, hint: str) -> None:
        self.problem, self.hint = problem, hint


@dataclass(frozen=True)
class Case:
    """One call of an answer. `expected` names the arrays that it must fill, or "result"."""

    title: str
    arguments: dict[str, Any]
    expected: dict[str, np.ndarray]
    launch: tuple[Any, Any] | None = None  # the grid and block, for a CUDA kernel
    hint: str = ""  # for a wrong value, if the case is there to catch one mistake
    # A thread's fair share, in different elements of global memory:
    reads: int = 0  # of all inputs together
    writes: int = 1  # of each output
    atomics: int = 0
    busy: tuple[int, ...] = ()  # along x and y, the threads with work; any others are spare

    def fresh(self) -> dict[str, Any]:
        return {n: a.copy() if isinstance(a, np.ndarray) else a for n, a in self.arguments.items()}

    def describe(self) -> str:
        parts = [
            f"{name} of shape {value.shape}" if name in self.expected else f"{name} {_brief(value)}"
            for name, value in self.arguments.items()
        ]
        launch = f"; grid {self.launch[0]}, block {self.launch[1]}" if self.launch else ""
        return ", ".join(parts) + launch


@dataclass(frozen=True)
class Exercise:
    kind: str  # "function", "cpu" or "cuda"
    cases: Callable[[], Iterator[Case]]
    what: str  # the hint for a wrong value
    who: str = ""  # for work that is done by the wrong thread, by none, or by several
    edge: str = ""  # for a thread that has work, and goes outside an array
    slots: str = ""  # for a slot of shared memory that does not exist, or is never written
    race: str = ""  # for a race, where `who` would not do
    # Each raises a Mistake. It is given the `Run`; for a function, the case and the answer.
    goals: tuple[Callable[..., None], ...] = ()
    tolerance: float = 0.0


@dataclass(frozen=True)
class Run:
    """A traced call of an answer, which may have its own names for the case's arrays."""

    exercise: Exercise
    case: Case
    trace: Trace

    @property
    def names(self) -> dict[str, str]:
        arrays = [name for name, a in self.case.arguments.items() if isinstance(a, np.ndarray)]
        return dict(zip(arrays, self.trace.arrays, strict=True))

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.names if name not in self.case.expected]

    def events(self, name: str, *kinds: str) -> list[Event]:
        return [event for event in self.trace.select(self.names[name]) if event.kind in kinds]

    def in_shared(self, *kinds: str) -> list[Event]:
        events = (event for event in self.trace.events if event.kind in kinds)
        return [event for event in events if event.array not in self.trace.arrays]


def by_thread(events: list[Event]) -> dict[tuple[Triple, Triple], list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[event.block, event.thread].append(event)
    return groups


def _brief(value: Any) -> str:
    if isinstance(value, np.random.Generator):
        return "a NumPy Generator"
    if not isinstance(value, np.ndarray):
        return f"= {value}"
    if value.size > 16:
        return f"of shape {value.shape}"
    text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return "= " + " ".join(text.split())
