"""Pictures of values that change hands: in shared memory, and by warp shuffles."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ._checker import Verdict
from ._events import WARP, Event, by_thread, number, short
from ._figure import COLOURS, READ, WRITTEN, Panel, Picture, panels
from ._touches import blamed_block, launch_in, nothing_to_draw
from ._trace import Trace, as_place

_MOST_ROWS = 12
_STEP = 3  # boxes from one row to the next. Any closer, and the lines between them merge.


def draw_shared(trace: Trace | Verdict | None, array: str, block: Any = None) -> Picture:
    """Draw a block's 1d shared array at each barrier, and where each new value came from.

    The block is by default the one that is blamed, or else the first.
    """
    block = blamed_block(trace) or 0 if block is None else block
    if (trace := launch_in(trace)) is None:
        return nothing_to_draw()
    place, events = as_place("block", block, trace.grid), trace.select(array, block=block)
    shared = trace.shared.get(place, {}).get(array)
    if shared is None or shared.ndim != 1:
        raise ValueError(f"draw_shared: {array} is not a 1d shared array. Try draw_touches.")
    barriers = max((e.barriers + 1 for e in trace.select(kind="barrier", block=block)), default=0)
    labels = [f"at barrier {count + 1}" for count in range(barriers)]
    if not labels or any(e.barriers == barriers and e.kind != "read" for e in events):
        labels.append("at the end")
    caption = "Shaded: written since the row above, by a thread that read where the lines start."
    title = f"{array} of block {short(place)}"
    figure, panel = _rows(title, labels[:_MOST_ROWS], shared.size, caption)
    values: dict[int, Any] = {}
    for phase in range(len(labels[:_MOST_ROWS])):
        now = [event for event in events if event.barriers == phase]
        changed = {event.element[0]: event.value for event in now if event.kind != "read"}
        values |= changed
        panel.fill({(_STEP * phase, slot): [WRITTEN] for slot in changed})
        for slot, value in values.items():
            panel.write_number((_STEP * phase, slot), value, faint=slot not in changed)
        for own in by_thread(now).values() if phase else ():
            sources = {event.element[0] for event in own if event.kind == "read"}
            for target in {event.element[0] for event in own if event.kind != "read"}:
                for source in sources:
                    _join(panel, _STEP * (phase - 1), source, target, COLOURS[0])
    return figure


def draw_shuffles(trace: Trace | Verdict | None, warp: int = 0, block: Any = None) -> Picture:
    """Draw what each lane of a warp brings to each shuffle, and which lane gets it.

    The last row is what each lane writes to memory next, which is usually the result.
    The block is by default the one that is blamed, or else the first.
    """
    block = blamed_block(trace) or 0 if block is None else block
    if (trace := launch_in(trace)) is None:
        return nothing_to_draw()
    shuffles: dict[Any, dict[int, Any]] = defaultdict(dict)
    for event in trace.select(kind="shuffle", block=block):
        own_warp, lane = divmod(number(event.thread, trace.block), WARP)
        if own_warp == warp:
            shuffles[event.step][lane] = event
    rounds = list(shuffles.values())[:_MOST_ROWS]
    home = f"block {short(as_place('block', block, trace.grid))}"
    if not rounds:
        raise ValueError(f"draw_shuffles: warp {warp} of {home} made no shuffle.")
    labels = [f"before shuffle {count + 1}" for count in range(len(rounds))]
    # The tracer does not see variables. So the result of the last round shows only in a write.
    last_row = _next_writes(trace, rounds[-1]) if len(shuffles) <= _MOST_ROWS else {}
    labels.append("then writes" if last_row else "only receives")
    last_row = last_row or {lane: event.value for lane, event in rounds[-1].items()}
    caption = "A line leads to the lane that receives the value. Shaded: what reaches lane 0."
    title = f"the values of warp {warp} of {home}, by lane"
    figure, panel = _rows(title, labels, min(WARP, math.prod(trace.block)), caption)
    for lane, value in last_row.items():
        panel.write_number((_STEP * len(rounds), lane), value, faint=lane != 0)
    panel.fill({(_STEP * len(rounds), 0): [READ]})
    needed = {0}
    for count, lanes in reversed(list(enumerate(rounds))):
        for lane, event in lanes.items():
            colour = COLOURS[0] if lane in needed else "0.88"
            _join(panel, _STEP * count, event.element[0], lane, colour)
        needed |= {lanes[lane].element[0] for lane in needed if lane in lanes}
        panel.fill({(_STEP * count, lane): [READ] for lane in needed})
        for lane, event in lanes.items():
            panel.write_number((_STEP * count, lane), event.given, faint=lane not in needed)
    return figure


def _next_writes(trace: Trace, shuffles: dict[int, Event]) -> dict[int, np.generic]:
    """Find the first value that each lane writes to memory after its shuffle, if it writes one."""
    histories, written = by_thread(trace.events), {}
    for lane, shuffle in shuffles.items():
        history = histories[shuffle.block, shuffle.thread]
        position = next(n for n, event in enumerate(history) if event is shuffle)
        if writes := [event for event in history[position:] if event.kind == "write"]:
            written[lane] = writes[0].value
    return written


def _rows(title: str, labels: list[str], width: int, caption: str) -> tuple[Picture, Panel]:
    """Make a row of boxes for each label, with room between them for the lines."""
    places = range(0, _STEP * len(labels), _STEP)
    figure, [panel] = panels({title: (range(places[-1] + 1), range(width))}, caption)
    panel.keep({(row, column) for row in places for column in range(width)})
    panel.axes.set_yticks(places, labels, fontsize=9, color="black")
    return figure, panel


def _join(panel: Panel, row: int, source: int, target: int, colour: str) -> None:
    on_top = 2 if colour == COLOURS[0] else 1
    panel.axes.plot(
        [source, target], [row + 0.5, row + _STEP - 0.5], color=colour, lw=0.9, zorder=on_top
    )
