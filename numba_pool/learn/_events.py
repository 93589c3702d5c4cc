"""What the tracer writes down: events, and the problems found among them."""

from collections import defaultdict
from typing import Any, NamedTuple

from ..intervals import Triple

WARP = 32  # threads that a GPU steps through a kernel together
SECTOR = 32  # bytes that it fetches from global memory together
KINDS = "read", "write", "atomic", "barrier", "shuffle", "vote", "syncwarp"


class Event(NamedTuple):
    """One thing that one thread did: a memory access, a barrier or a warp primitive.

    Attributes
    ----------
    kind : str
        "read", "write", "atomic", "barrier", "shuffle", "vote" or "syncwarp".
    array : str
        The name of the kernel's parameter or shared array, or "" if the event touches none.
    element : tuple of int
        The index in the whole array, even through a slice. For a shuffle, the source lane.
    value : number
        What was read or received, or what the element held afterwards.
    block, thread : tuple of three int
        The thread's ``blockIdx`` and ``threadIdx``.
    line : int
        The line in the file or notebook cell that holds the code.
    """

    kind: str
    array: str
    element: tuple[int, ...]
    value: Any
    block: Triple
    thread: Triple
    line: int
    barriers: int  # how many the thread had passed
    address: int
    step: tuple[Any, ...]  # equal for the threads of a warp that would do this together
    clock: tuple[int, ...] = (0,) * WARP  # for each lane, how many of its syncwarps came before
    given: Any = None  # what the thread brought to a warp primitive

    def __repr__(self) -> str:
        actor = who(self.block, self.thread)
        if self.kind == "barrier":
            return f"{actor} waits at the barrier on line {self.line}"
        if self.kind == "syncwarp":
            return f"{actor} waits for its warp on line {self.line}"
        if self.kind == "vote":
            return f"{actor} gets {self.value!s} from the vote on line {self.line}"
        if self.kind == "shuffle":
            return f"{actor} gets {self.value!s} from lane {self.element[0]}"
        target = spell(self.array, self.element)
        if self.kind == "read":
            return f"{actor} reads {self.value!s} from {target}"
        if self.kind == "write":
            return f"{actor} writes {self.value!s} to {target}"
        return f"{actor} atomically makes {target} {self.value!s}"


class Problem(NamedTuple):
    """A bug that the tracer found in a launch, and that a GPU would not have reported.

    Attributes
    ----------
    kind : str
        "race", "out of bounds", "negative index", "unwritten", "barrier" or "warp".
    array : str
        The name of the array, if the problem concerns one.
    element : tuple of int
        The index in that array.
    threads : tuple
        The ``(block, thread)`` of each thread that is involved.
    message : str
        What happened, and on which line.
    """

    kind: str
    array: str
    element: tuple[int, ...]
    threads: tuple[tuple[Triple, Triple], ...]
    message: str

    def __repr__(self) -> str:
        return f"{self.kind}: {self.message}"


def by_thread(events: list[Event]) -> dict[tuple[Triple, Triple], list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[event.block, event.thread].append(event)
    return groups


def spell(array: str, element: tuple[int, ...]) -> str:
    return f"{array}[{', '.join(map(str, element))}]"


def on_lines(*lines: int) -> str:
    """Say where in the code one or two accesses are, for the end of a message."""
    first, *others = dict.fromkeys(lines)
    return f"(lines {first} and {others[0]})" if others else f"(line {first})"


def short(position: Triple) -> str:
    """Write a thread's or a block's position without the axes that are 0 at its end."""
    x, y, z = position
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)


def who(block: Triple, thread: Triple) -> str:
    return f"thread {short(thread)} of block {short(block)}"


def number(position: Triple, size: Triple) -> int:
    """Number a thread in its block, or a block in its grid, as CUDA does: x runs fastest."""
    return (position[2] * size[1] + position[1]) * size[0] + position[0]


def places(size: Triple) -> list[Triple]:
    """List the threads of a block, or the blocks of a grid, in the order of their numbers."""
    return [(x, y, z) for z in range(size[2]) for y in range(size[1]) for x in range(size[0])]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
