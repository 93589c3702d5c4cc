"""Pictures of which thread touched which element, those outside the array included."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..intervals import Triple
from ._checker import Verdict
from ._events import WARP, Event, Problem, counted, number, places, short, who
from ._figure import COLOURS, READ, WRITTEN, Panel, Picture, note, panels, tint
from ._trace import Trace, as_place, as_tuple

_PAST = {"read": "read", "write": "written", "atomic": "updated atomically"}
_MOST_PHASES = 6
_MARGIN = 4  # boxes beyond an array's edge. An access further out is drawn on the last of them.


def launch_in(subject: Any) -> Trace | None:
    """Find the trace to draw. A verdict that was reached without a launch has none."""
    trace = subject.trace if isinstance(subject, Verdict) else subject
    if trace is not None and not isinstance(trace, Trace):
        raise TypeError(f"Expected a Trace or a Verdict to draw, not {type(subject).__name__}.")
    return trace


def blamed_block(subject: Any) -> Triple | None:
    """Find the block that a verdict's message blames, or else a trace's first problem."""
    if isinstance(subject, Verdict) and subject.block:
        return subject.block
    trace = launch_in(subject)
    return next((problem.threads[0][0] for problem in trace.problems), None) if trace else None


def nothing_to_draw() -> Picture:
    return note("There is no launch to draw: the verdict was reached without tracing a kernel.")


class _View(NamedTuple):
    """One plane of an array, with what happened to it. A long row is folded into several."""

    values: np.ndarray
    events: list[Event]
    problems: list[Problem]

    @property
    def fold(self) -> int:
        length = self.values.size
        return 0 if self.values.ndim > 1 or length <= 24 else 16 if length <= 96 else WARP

    def cell(self, element: tuple[int, ...]) -> tuple[int, int]:
        axes = zip((0, 0, *element)[-2:], np.atleast_2d(self.values).shape, strict=True)
        row, column = (min(max(at, -_MARGIN), size + _MARGIN - 1) for at, size in axes)
        return divmod(column, self.fold) if self.fold else (row, column)

    @property
    def strays(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.kind == "out of bounds"]

    def extent(self) -> tuple[range, range]:
        """Give the rows and columns that hold the array and the accesses outside it."""
        ends = [(0, 0), self.cell(tuple(size - 1 for size in self.values.shape))]
        cells = ends + [self.cell(stray.element) for stray in self.strays]
        rows, columns = zip(*cells, (0, max(self.fold - 1, 0)), strict=True)
        return range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1)

    def frame(self, panel: Panel) -> None:
        inside = {self.cell(element) for element in np.ndindex(self.values.shape)}
        panel.keep(inside)
        panel.warn([self.cell(stray.element) for stray in self.strays])
        if self.fold:
            rows = self.extent()[0]
            panel.axes.set_yticks(rows, [f"{row * self.fold} +" for row in rows])


def _lay_out(views: dict[str, _View], caption: str, trace: Trace) -> tuple[Picture, list[Panel]]:
    strays = [stray for view in views.values() for stray in view.strays]
    if strays:
        caption += "\nHatched: out of bounds."
    for stray in strays[:1]:
        caption += f" For example,\n{stray.message}."
    if trace.out_of_bounds and not strays:
        caption += f"\nNot drawn: {trace.out_of_bounds[0].message}."
    for problem in [p for p in trace.problems if p.kind in ("barrier", "warp")][:1]:
        caption += f"\nProblem: {problem.message}."
    figure, made = panels({title: view.extent() for title, view in views.items()}, caption)
    for panel, view in zip(made, views.values(), strict=True):
        view.frame(panel)
    return figure, made


def _on_plane(problems: list[Problem], name: str, array: np.ndarray, plane: Any) -> list[Problem]:
    own = [p for p in problems if p.array == name and len(p.element) == array.ndim]
    return [problem for problem in own if problem.element[:-2] == plane]


def draw_thread(trace: Trace | Verdict | None, thread: Any, block: Any = 0) -> Picture:
    """Draw the arrays that one thread touched, with what it read and what it wrote."""
    if (trace := launch_in(trace)) is None:
        return nothing_to_draw()
    actor = as_place("block", block, trace.grid), as_place("thread", thread, trace.block)
    events = [event for event in trace.select(block=block, thread=thread) if event.array]
    strays = [stray for stray in trace.out_of_bounds if stray.threads[0] == actor]
    arrays, views = trace.shared.get(actor[0], {}) | trace.arrays, {}
    accesses: list[Any] = [*events, *strays]
    for name, plane in dict.fromkeys((one.array, one.element[:-2]) for one in accesses):
        if name in arrays and len(plane) == max(arrays[name].ndim - 2, 0):
            own = [event for event in events if (event.array, event.element[:-2]) == (name, plane)]
            problems = _on_plane(strays, name, arrays[name], plane)
            if _has_plane(arrays[name], plane):
                views[_title(name, plane)] = _View(arrays[name][plane], own, problems)
    if not views and strays:
        return note(f"Out of bounds: {strays[0].message}.")
    if not views:
        raise ValueError(f"draw_thread: {who(*actor)} touched no element.")
    caption = f"What {who(*actor)} read (shaded) and wrote (outlined). Values are the final ones."
    figure, made = _lay_out(views, caption, trace)
    for panel, view in zip(made, views.values(), strict=True):
        written = [view.cell(event.element) for event in view.events if event.kind != "read"]
        panel.fill({view.cell(event.element): [READ] for event in view.events})
        panel.fill({cell: [WRITTEN] for cell in written})
        panel.outline(written)
        for element, value in np.ndenumerate(view.values):
            panel.write_number(view.cell(element), value)
    return figure


def draw_touches(
    trace: Trace | Verdict | None, *arrays: str, by: str = "thread", plane: Any = ()
) -> Picture:
    """Draw who touched each element of some arrays, or of all, with races and stray accesses.

    Parameters
    ----------
    by : {"thread", "warp", "block", "turn"}
        What to label an element with. Threads, warps and blocks each get one number, counted
        through the whole grid, so in a 1d launch a thread's label is its ``cuda.grid(1)``. "turn"
        counts the elements of that array which the thread had touched before.
    plane : int or tuple
        Of an array with more than two axes, which plane to draw; missing indices are 0. By
        default, the first that has a problem, or that the blamed block touched. A shared array is
        drawn for that block, or else the first, once for each phase between barriers.
    """
    blamed = blamed_block(trace)
    if (trace := launch_in(trace)) is None:
        return nothing_to_draw()
    if by not in ("thread", "warp", "block", "turn"):
        raise ValueError(
            f'draw_touches: by must be "thread", "warp", "block" or "turn", not {by!r}.'
        )
    turns: dict[Any, dict[Any, int]] = defaultdict(dict)

    def owner(name: str, element: tuple[int, ...], block: Triple, thread: Triple) -> int:
        if by == "turn":
            earlier = turns[name, block, thread]
            return earlier.setdefault(element, len(earlier))
        return _owner(trace, by, block, thread)

    touched: list[Any] = [*trace.events, *trace.out_of_bounds]
    drawable = {*trace.arrays, *(name for own in trace.shared.values() for name in own)}
    names = [name for name in dict.fromkeys(one.array for one in touched) if name in drawable]
    views: dict[str, _View] = {}
    for name in arrays or names or trace.arrays:
        views |= _views_of(trace, name, plane, blamed)
    owners: list[dict[tuple[int, int], set[int]]] = []
    for view in views.values():
        owners.append(defaultdict(set))
        accesses = [(e.array, e.element, e.block, e.thread) for e in view.events]
        for access in accesses + [(p.array, p.element, *p.threads[0]) for p in view.strays]:
            owners[-1][view.cell(access[1])].add(owner(*access))

    ranked = sorted({one for cells in owners for ones in cells.values() for one in ones})
    colours = {one: tint(COLOURS[rank % len(COLOURS)]) for rank, one in enumerate(ranked)}
    labels = [_label(sorted(ones)) for cells in owners for ones in cells.values()]
    if by == "turn":
        caption = "Each element shows how many others its thread had touched before it."
    else:
        caption = f"Each element shows the {by}s that touched it."
        if counts := [label for label in labels if label.endswith("\u00d7")]:
            caption += f" {counts[0]} stands for {counts[0][:-1]} different {by}s."
        if ranked:
            caption += _explain_numbers(trace, by, ranked[-1])
    kinds = Counter(problem.kind for view in views.values() for problem in view.problems)
    if outlined := [counted(kinds[kind], noun) for kind, noun in _OUTLINED.items() if kinds[kind]]:
        caption += f"\nOutlined: {', '.join(outlined)}."
    figure, made = _lay_out(views, caption, trace)
    for panel, view, cells in zip(made, views.values(), owners, strict=True):
        inside = {view.cell(event.element) for event in view.events}
        panel.fill({cell: [colours[one] for one in sorted(cells[cell])] for cell in sorted(inside)})
        faulty = {view.cell(p.element) for p in view.problems if p.kind in _OUTLINED}
        panel.divide(cell for cell in sorted(inside - faulty) if len(cells[cell]) > 1)
        panel.outline(sorted(faulty))
        for cell, ones in cells.items():
            panel.write(cell, _label(sorted(ones)))
    return figure


_OUTLINED = {"race": "race", "unwritten": "early read", "negative index": "negative index"}


def _views_of(trace: Trace, name: str, plane: Any, blamed: Triple | None) -> dict[str, _View]:
    events = trace.select(name)
    problems = [problem for problem in trace.problems if problem.array == name]
    array, where = trace.arrays.get(name), ""
    if array is None:
        homes = [block for block, own in sorted(trace.shared.items()) if name in own]
        home = blamed if blamed and blamed in homes else homes[0]
        array, where = trace.shared[home][name], f" of block {short(home)}"
        events = [event for event in events if event.block == home]
        problems = [problem for problem in problems if problem.threads[0][0] == home]
    if plane == ():
        planes = [p.element[:-2] for p in problems if _has_plane(array, p.element[:-2])]
        planes += [event.element[:-2] for event in events if event.block == blamed]
        plane = planes[0] if planes else ()
    leading = (*as_tuple(plane), *[0] * array.ndim)[: max(array.ndim - 2, 0)]
    events = [event for event in events if event.element[:-2] == leading]
    problems = _on_plane(problems, name, array, leading)

    phases = sorted({event.barriers for event in events}) if where else []
    views = {}
    for phase in phases[:_MOST_PHASES] if len(phases) > 1 else [None]:
        own = [event for event in events if phase in (None, event.barriers)]
        verbs = " and ".join(v for k, v in _PAST.items() if any(e.kind == k for e in own))
        when = "" if phase is None else f" after barrier {phase}" if phase else " before barrier 1"
        shown = problems
        if phase is not None:  # a problem goes with the phases in which its last thread is involved
            seen = {(event.element, event.thread) for event in own}
            shown = [p for p in problems if (p.element, p.threads[-1][1]) in seen]
            shown += [p for p in problems if p.kind == "out of bounds" and phase == phases[0]]
        title = f"{_title(name, leading)}{where}\n{verbs or 'untouched'}{when}"
        views[title] = _View(array[leading], own, shown)
    return views


def _has_plane(array: np.ndarray, plane: tuple[int, ...]) -> bool:
    return all(0 <= at < size for at, size in zip(plane, array.shape, strict=False))


def _title(name: str, plane: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, plane))}]" if plane else name


def _owner(trace: Trace, by: str, block: Triple, thread: Triple) -> int:
    """Number a thread, warp or block through the whole grid, with x running fastest."""
    if by == "block":
        return number(block, trace.grid)
    size = WARP if by == "warp" else 1
    per_block = math.ceil(math.prod(trace.block) / size)
    return number(block, trace.grid) * per_block + number(thread, trace.block) // size


def _explain_numbers(trace: Trace, by: str, example: int) -> str:
    """Say how to read a label, unless it is the same number that the messages use."""
    threads, blocks = places(trace.block), places(trace.grid)
    if by == "block":
        meaning = f"block {short(blocks[example])}"
    elif by == "warp":
        block, warp = divmod(example, math.ceil(len(threads) / WARP))
        meaning = f"warp {warp}"
    else:
        block, thread = divmod(example, len(threads))
        meaning = f"thread {short(threads[thread])}"
    if by != "block" and len(blocks) > 1:
        meaning += f" of block {short(blocks[block])}"
    if meaning.removesuffix(" of block 0") == f"{by} {example}":
        return ""
    order = "block by block" if by != "block" and len(blocks) > 1 else "row by row"
    return f"\n{by.capitalize()}s are numbered {order}, so {example} is {meaning}."


def _label(owners: list[int]) -> str:
    """List up to four numbers on two lines. More become a range, or else a count."""
    first, count = owners[0], len(owners)
    if count > 2 and owners == list(range(first, first + count)):
        return f"{first}-{owners[-1]}"
    if count > 4:
        return f"{count}\u00d7"
    names = list(map(str, owners))
    if count == 2:  # side by side, "1 5" would read as 15
        return "\n".join(names)
    return "\n".join(", ".join(pair) for pair in (names[:2], names[2:]) if pair)
