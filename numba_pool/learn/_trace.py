"""The record of one launch, and the questions that it answers."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..intervals import Triple
from ._banks import Banks
from ._events import KINDS, Event, Problem, counted, places
from ._races import find_races
from ._sectors import Sectors, find_requests


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Everything that the threads of one launch did. It prints as a short report.

    Attributes
    ----------
    kernel : function
        The Python function that ran.
    grid, block : tuple of three int
    events : list of Event
        In the order in which the tracer ran them.
    arrays : dict
        The kernel's array arguments by name, as the launch left them.
    shared : dict
        Each block's shared arrays, likewise: ``shared[block][name]``.
    """

    kernel: Callable[..., Any]
    grid: Triple
    block: Triple
    events: list[Event]
    arrays: dict[str, np.ndarray]
    shared: dict[Triple, dict[str, np.ndarray]]
    _starts: dict[str, int]
    _faults: list[Problem]

    @property
    def threads(self) -> int:
        """How many threads were launched."""
        return math.prod(self.grid) * math.prod(self.block)

    @functools.cached_property
    def idle(self) -> list[tuple[Triple, Triple]]:
        """The ``(block, thread)`` of each thread that touched no array."""
        busy = {(event.block, event.thread) for event in self.events if event.array}
        busy.update(thread for fault in self._faults if fault.array for thread in fault.threads)
        threads = places(self.block)
        return [(b, t) for b in places(self.grid) for t in threads if (b, t) not in busy]

    @functools.cached_property
    def races(self) -> list[Problem]:
        """One race for each element that has any, whether or not it did harm in this run."""
        return find_races(self.events, self.block)

    @property
    def out_of_bounds(self) -> list[Problem]:
        """The accesses outside an array. Such a read gave 0, and such a write was dropped."""
        return [fault for fault in self._faults if fault.kind == "out of bounds"]

    @property
    def problems(self) -> list[Problem]:
        """Every problem: races, bad indices, unwritten memory, and misused barriers and warps."""
        return self._faults + self.races

    def select(
        self,
        array: str | None = None,
        kind: str | None = None,
        *,
        element: int | tuple[int, ...] | None = None,
        block: int | tuple[int, ...] | None = None,
        thread: int | tuple[int, ...] | None = None,
    ) -> list[Event]:
        """List the events that match everything given."""
        names = {*self.arrays, *(name for arrays in self.shared.values() for name in arrays)}
        if array is not None and array not in names:
            raise ValueError(f"{self.kernel.__name__} has no array {array!r}: {sorted(names)}.")
        if kind is not None and kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
        wanted = {
            "array": array,
            "kind": kind,
            "element": None if element is None else as_tuple(element),
            "block": None if block is None else as_place("block", block, self.grid),
            "thread": None if thread is None else as_place("thread", thread, self.block),
        }
        events = list(self.events)
        for field, value in wanted.items():
            if value is not None:
                events = [event for event in events if getattr(event, field) == value]
        return events

    def sectors(self, array: str | None = None) -> Sectors:
        """Count the 32-byte sectors that the warps ask for, of one global array or of all."""
        return Sectors(find_requests(self.select(array), self.block, self._starts))

    def banks(self, array: str | None = None) -> Banks:
        """Count the bank conflicts of the warps' requests, to one shared array or to all."""
        events, requests = defaultdict(list), []
        for event in self.select(array):
            events[event.block].append(event)
        for block, arrays in self.shared.items():
            starts = {name: shared.ctypes.data for name, shared in arrays.items()}
            requests += find_requests(events[block], self.block, starts)
        return Banks(requests)

    def __repr__(self) -> str:
        kinds = Counter(event.kind for event in self.events)
        work = [counted(kinds[kind], kind) for kind in KINDS[:3]]
        if kinds["barrier"]:
            work.append(counted(kinds["barrier"], "wait") + " at a barrier")
        work += [counted(kinds[kind], kind) for kind in KINDS[4:] if kinds[kind]]
        lines = [
            f"{self.kernel.__name__}, grid {self.grid}, block {self.block}",
            f"{counted(self.threads, 'thread')} ({len(self.idle):,} idle): {', '.join(work)}",
        ]
        for kind in dict.fromkeys(problem.kind for problem in self.problems):
            found = [problem for problem in self.problems if problem.kind == kind]
            lines += map(repr, found[:2])
            if len(found) > 2:
                lines.append(f"... and {len(found) - 2:,} more like that")
        return "\n".join(lines if self.problems else [*lines, "no races, nothing out of bounds"])


def as_tuple(value: Any) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def as_place(name: str, value: Any, size: Triple) -> Triple:
    """Read ``x``, ``(x, y)`` or ``(x, y, z)`` as a thread of a block, or a block of a grid."""
    x, y, z = place = (*as_tuple(value), 0, 0)[:3]
    if len(as_tuple(value)) > 3 or not all(0 <= p < n for p, n in zip(place, size, strict=True)):
        raise ValueError(f"There is no {name} {value} among the {size} of this launch.")
    return x, y, z
