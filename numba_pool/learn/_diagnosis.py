"""Find what is wrong with one call of an answer, and choose the hint from the evidence.

A built-in hint says what the evidence shows. If the exercise has a hint of its own for that kind of
mistake, it follows the built-in one, and is never dropped.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ._cases import Exercise, Run
from ._events import Event, Problem, by_thread, spell, who
from ._trials import UNWRITTEN, Mistake, Trial

_WAIT = (
    "A thread can read what another wrote only if both have waited in between. "
    "||Put cuda.syncthreads() between writing shared memory and reading what others wrote.||"
)
_SLOTS = "Each block has its own shared array: count from cuda.threadIdx, not from cuda.grid."
_IN_PLACE = (
    "One thread overwrites an element that another thread also uses. Let one thread do both, or "
    "put a barrier between them. A barrier orders only the threads of one block."
)
_WHOLE_NUMBER = "In Python, / always gives a float. To divide and round down, use //."
_HINTS = {
    "barrier": (
        "Every thread of a block must reach the same cuda.syncthreads(): keep it out of any `if`, "
        "and let no thread return before it."
    ),
    "race": "All iterations of a prange share an array made before it. Make it in the loop.",
    "warp": (
        "Every lane in the mask must make the same call, the spare ones too: keep it out of any "
        "`if`, and give a lane that has no element a value that does no harm."
    ),
}


def refuse_problems(run: Run) -> None:
    """Refuse what would be wrong on any data. A negative index may be meant, so it waits."""
    # A barrier that some threads miss is the cause of the early reads that come before it.
    for problem in sorted(run.trace.problems, key=lambda problem: problem.kind != "barrier"):
        if problem.kind != "negative index":
            raise Mistake(repr(problem), _hint_for(problem, run), problem.threads[0][0])
    for name in run.inputs:
        for event in run.events(name, "write", "atomic"):
            raise Mistake(f"{name} was changed: {event}", _read_only(name))
    for name in run.trial.rubbish:
        written = set()
        for event in run.events(name, "read", "write", "atomic"):
            if event.kind != "write" and event.element not in written:
                raise Mistake(
                    f"{who(event.block, event.thread)} uses what {spell(name, event.element)} held "
                    "before the launch",
                    f"{name} starts uninitialised. Work in a variable, and then write it once.",
                )
            written.add(event.element)


def _hint_for(problem: Problem, run: Run) -> str:
    exercise, is_global = run.exercise, problem.array in run.trace.arrays
    if "with a mask" in problem.message:
        return "The mask has a bit for each lane that takes part. For all 32 it is 0xFFFFFFFF."
    if not problem.array:
        return _joined(_HINTS[problem.kind], exercise.race if problem.kind == "race" else "")
    if is_global and problem.kind == "race":
        if problem.array in [run.names[name] for name in run.inputs]:
            return _joined(_read_only(problem.array), exercise.race)
        built_in = f"Give each element one thread that writes it. {exercise.who}"
        if problem.array in [run.names[name] for name in run.trial.in_place]:
            built_in = _IN_PLACE
        return _joined(run.trial.hint, exercise.race) or built_in
    if is_global:
        strays = [stray.threads[0] for stray in run.trace.out_of_bounds]
        # A thread with no output may still have to load its part of a tile.
        loads = run.trace.shared and problem.array in [run.names[name] for name in run.inputs]
        if run.trial.busy and not loads and all(_is_spare(*thread, run) for thread in strays):
            return _joined(_guard_hint(run), exercise.edge)
        return _edge_hint(exercise)
    if problem.kind == "out of bounds":
        slots = exercise.slots or _joined(_SLOTS, exercise.edge)
        return f"Is {problem.array} long enough, and the index right? {slots}"
    if problem.kind == "unwritten" and not _is_initialised(problem, run):
        slots = exercise.slots or _SLOTS
        return f"Shared memory starts uninitialised: write every slot that is read. {slots}"
    return _joined(_shared_race_hint(problem), exercise.race)


def _is_initialised(problem: Problem, run: Run) -> bool:
    """Tell whether any thread writes a shared slot without reading it first, as ``+=`` does."""
    events = run.trace.select(problem.array, element=problem.element, block=problem.threads[0][0])
    return any(own[0].kind == "write" for own in by_thread(events).values())


def _joined(*hints: str) -> str:
    return " ".join(hint for hint in hints if hint)


def _shared_race_hint(problem: Problem) -> str:
    if problem.kind == "unwritten":
        return _WAIT
    if "reads" not in problem.message:
        return f"Between two barriers, only one thread may write each element of {problem.array}."
    return (
        f"{_WAIT} No thread may read a slot that is changing, either. "
        "||So read into a variable, wait again, and only then overwrite it.||"
    )


def _is_spare(block: Any, thread: Any, run: Run) -> bool:
    axes = zip(block, run.trace.block, thread, run.trial.busy, strict=False)
    return any(b * size + t >= busy for b, size, t, busy in axes)


def _guard_hint(run: Run) -> str:
    """Name the array that has an element for each thread with work. It need not be an output."""
    count = math.prod(run.trial.busy)
    names = [
        name for name in (*run.trial.expected, *run.inputs) if run.arguments[name].size == count
    ]
    limit = f"the shape of {run.names[names[0]]}" if names else "how many threads have work"
    return f"That is a spare thread. Before it touches an array, compare its position with {limit}."


def _edge_hint(exercise: Exercise) -> str:
    return exercise.edge or f"Check how the index is worked out. {exercise.what} {exercise.who}"


def _read_only(name: str) -> str:
    return f"Only read {name}: the caller still needs it."


def refuse_unfair_writes(run: Run) -> None:
    """Hold each thread to its share: if one does all, the result is right and of no use."""
    trial, hint = run.trial, run.exercise.who
    for name in trial.expected:
        atomics, writes = run.events(name, "atomic"), run.events(name, "write")
        if atomics and not trial.atomics:
            raise Mistake(
                f"{atomics[0]}, but this needs no atomics",
                f"Work in a variable, and then write it once. {hint}",
            )
        _hold_to(trial.writes, writes, "writes", f"elements of {name}", hint)
        _hold_to(trial.atomics, atomics, "adds to", f"elements of {name}", hint)
        if name in trial.in_place:
            continue  # threads may overwrite each other's results, if a barrier orders them
        writers = defaultdict(set)
        for event in writes:
            writers[event.element].add((event.block, event.thread))
        for element, threads in writers.items():
            if len(threads) > 1:
                first, second, *_ = sorted(threads)
                if trial.hint or run.exercise.race:
                    hint = _joined(trial.hint, run.exercise.race)
                elif first[1] == second[1]:
                    hint = f"Blocks repeat each other unless the index uses cuda.blockIdx. {hint}"
                raise Mistake(
                    f"{who(*first)} and {who(*second)} both write {spell(name, element)}", hint
                )


def refuse_unfair_reads(run: Run) -> None:
    names = *run.inputs, *run.trial.in_place
    reads = [event for name in names for event in run.events(name, "read")]
    if run.trial.reads is not None:
        _hold_to(run.trial.reads, reads, "reads", "elements of global memory", run.exercise.who)


def refuse_searches(trial: Trial, turns: int) -> None:
    """A search through all the windows reads no more than a formula does, but its loops show."""
    name, result = next(iter(trial.expected.items()))
    if trial.turns is not None and turns > trial.turns * result.size:
        raise Mistake(
            f"the result is right, but the loops take {math.ceil(turns / result.size)} iterations "
            f"for each element of {name}, and the goal is at most {trial.turns}",
            "Do not search: that takes longer for each element as the array grows. Work out where "
            "the loop should start and stop.",
        )


def _hold_to(share: int, events: list[Event], verb: str, things: str, hint: str) -> None:
    for thread, own in by_thread(events).items():
        if (count := len({event.address for event in own})) > share:
            limit = f"its share is at most {share}"
            raise Mistake(f"{who(*thread)} {verb} {count} {things}, and {limit}", hint, thread[0])


def compare(
    exercise: Exercise, trial: Trial, found: dict[str, Any], run: Run | None = None
) -> None:
    for name, given in trial.arguments.items():
        is_input = isinstance(given, np.ndarray) and name not in trial.expected
        if is_input and not np.array_equal(given, found[name], equal_nan=True):
            raise Mistake(f"{name} was changed", _read_only(name))
    for name, expected in trial.expected.items():
        actual, whole = found[name], expected.dtype.kind != "f"
        kinds = expected.dtype.kind + ("iu" if whole else "iuf")
        if actual.shape != expected.shape or actual.dtype.kind not in kinds:
            wanted = f"{'integers' if whole else 'numbers'} of shape {expected.shape}"
            problem = f"{name} is {actual.dtype} of shape {actual.shape}, not {wanted}"
            is_fraction = whole and actual.dtype.kind == "f"
            raise Mistake(problem, _joined(_WHOLE_NUMBER if is_fraction else "", exercise.what))
        wrong = actual != expected if whole else _differ(actual, expected, exercise.tolerance)
        if not wrong.any():
            continue
        for negative in run.trace.problems if run else ():  # only negative indices are left
            hint = f"Numba counts a negative index from the far end. {_edge_hint(exercise)}"
            raise Mistake(repr(negative), hint, negative.threads[0][0])
        element = tuple(map(int, np.argwhere(wrong)[0]))
        what = f"is {actual[element]:.7g}"
        hint = _joined(_symptom(actual, expected), exercise.what)
        writes = _writes(run, name, element) if run else []
        if not writes if run else actual[element] == UNWRITTEN:
            what, hint = "was never written", _unwritten_hint(exercise, trial, name, run)
        text = f"{spell(name, element) if element else name} {what}"
        text += f", and should be {expected[element]:.7g}"
        if wrong.size > 1:
            text += f"; {np.count_nonzero(wrong)} of {wrong.size} elements differ"
        if run and writes:
            raise Mistake(text + _story(run, writes[-1]), trial.hint or hint, writes[-1].block)
        raise Mistake(text, trial.hint or hint)


def _differ(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    scale = min(float(abs(expected[np.isfinite(expected)]).max(initial=0)), 1)
    return ~np.isclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)


def _unwritten_hint(exercise: Exercise, trial: Trial, name: str, run: Run | None) -> str:
    hint = exercise.who
    if name not in trial.rubbish:  # perhaps the data decides which elements are written
        hint = f"{exercise.what} {hint}"
    if run and not run.events(name, "write", "atomic"):
        return f"No line that assigns to {name}[...] is reached. {hint}"
    if run and trial.busy and not all(_is_spare(*thread, run) for thread in run.trace.idle):
        return f"Some threads do nothing, though they are not spare: check the guard. {hint}"
    return hint


def _writes(run: Run, name: str, element: tuple[int, ...]) -> list[Event]:
    return [event for event in run.events(name, "write", "atomic") if event.element == element]


def _symptom(actual: np.ndarray, expected: np.ndarray) -> str:
    """Recognise the mistakes that leave the same mark on every element."""
    if expected.dtype.kind != "f" or not np.isfinite(expected).all() or np.isinf(actual).any():
        return ""
    if np.isnan(actual).any():
        return "NaN comes from 0 / 0, or from a slot never filled: a local array is one thread's."
    if actual.any() and any((actual == whole(expected)).all() for whole in (np.floor, np.trunc)):
        return "The fractions are lost. Look for //, int() or an array of integers."
    ratios = actual[expected != 0] / expected[expected != 0]
    if np.unique(expected).size > 1 and ratios.all() and np.allclose(ratios, ratios[0], 1e-5):
        return f"Every result is {ratios[0]:.4g} times what it should be. Check what you divide by."
    return ""


def _story(run: Run, last: Event) -> str:
    """Say who wrote an element, and from what."""
    sources: dict[str, None] = {}
    for event in run.trace.select(block=last.block, thread=last.thread):
        if event is last:
            break
        if event.kind == "read":
            sources[spell(event.array, event.element)] = None
        elif event.array == last.array and event.element != last.element:
            sources.clear()  # those were for another output
    after = f", having read {', '.join(sources)}" if 0 < len(sources) <= 9 else ""
    return f"\n{who(last.block, last.thread)} wrote it{after}"
