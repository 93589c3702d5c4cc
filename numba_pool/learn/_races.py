"""Find the elements whose fate depends on the order in which threads happen to run."""

from collections import defaultdict
from collections.abc import Iterator

from ..intervals import Triple
from ._events import WARP, Event, Problem, number, on_lines, spell, who

_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


def find_races(events: list[Event], block: Triple) -> list[Problem]:
    """Give one race for each element that has any. The order of `events` does not matter."""
    changed = {event.address for event in events if event.kind in ("write", "atomic")}
    histories = defaultdict(list)
    for event in events:
        if event.address in changed:
            histories[event.address].append(event)
    pairs = (next(_clashes(history, block), None) for history in histories.values())
    return [_describe(*pair) for pair in pairs if pair]


def _clashes(history: list[Event], block: Triple) -> Iterator[tuple[Event, Event]]:
    """Yield unordered pairs of events on one element that do not commute."""
    if len({(event.block, event.thread) for event in history}) == 1:
        return
    writes = [event for event in history if event.kind == "write"]
    atomics = [event for event in history if event.kind == "atomic"]
    reads = [event for event in history if event.kind == "read"]
    # Writes of one and the same value leave the same result in any order.
    differing = writes if len({event.value.tobytes() for event in writes}) > 1 else []
    for changes, others in (writes, reads + atomics), (atomics, reads), (differing, differing):
        for first in changes:
            for second in others:
                same = second.kind == "write" and first.value.tobytes() == second.value.tobytes()
                if not same and _unordered(first, second, block):
                    yield first, second


def _unordered(first: Event, second: Event, block: Triple) -> bool:
    """Only a barrier orders two threads of a block, and only a syncwarp two lanes of a warp."""
    if first.block != second.block:
        return True
    if first.thread == second.thread or first.barriers != second.barriers:
        return False
    if first.clock == second.clock:
        return True
    warp, one = divmod(number(first.thread, block), WARP)
    other_warp, two = divmod(number(second.thread, block), WARP)
    ordered = second.clock[one] > first.clock[one] or first.clock[two] > second.clock[two]
    return warp != other_warp or not ordered


def _describe(first: Event, second: Event) -> Problem:
    message = (
        f"{who(first.block, first.thread)} {_VERBS[first.kind]} "
        f"{spell(first.array, first.element)} and {who(second.block, second.thread)} "
        f"{_VERBS[second.kind]} it, in no fixed order {on_lines(first.line, second.line)}"
    )
    threads = (first.block, first.thread), (second.block, second.thread)
    return Problem("race", first.array, first.element, threads, message)
