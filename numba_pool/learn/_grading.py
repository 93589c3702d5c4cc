"""Run a notebook in a process of its own, and see which of a list of exercises it passes."""

import multiprocessing
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from .. import learn
from ._cases import Exercise
from ._checker import Verdict
from ._exercises import COURSE, check

_MOST_LOST = 3  # cells that may hang or crash before the rest of their notebook is given up
PASSED, FAILED, NOT_CHECKED = "passed", "failed", "not checked"
_UNFINISHED = "learn.check was called, but it raised an error or did not finish."


@dataclass
class Marks:
    """What happened when one notebook ran."""

    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # the last message, by exercise
    notes: dict[int, str] = field(default_factory=dict)  # what went wrong, by code cell from 1

    def status(self, exercise: str) -> str:
        """An exercise is passed if any check of it passed, whatever the other checks said."""
        if exercise in self.passed:
            return PASSED
        return FAILED if exercise in self.failed else NOT_CHECKED


def exercises_of(listed: Sequence[str]) -> dict[str, Exercise]:
    """Look up a teacher's list, of the course's exercises and of Python files that make more."""
    exercises: dict[str, Exercise] = {}
    for item in listed:
        if item in COURSE:
            found = [COURSE[item]]
        elif not item.lower().endswith(".py"):
            raise ValueError(f"{item!r} is neither one of the course's exercises nor a .py file")
        else:
            sys.path.insert(0, str(Path(item).resolve().parent))  # for it, and for the notebook
            found = [value for value in runpy.run_path(item).values() if type(value) is Exercise]
        if not found:
            raise ValueError(f"{item} has no global variable that is a learn.Exercise")
        for exercise in found:
            if exercises.setdefault(exercise.name, exercise) is not exercise:
                raise ValueError(f"two of the exercises are called {exercise.name!r}")
            _ = exercise.trials  # a fault in the teacher's code must not cost a student marks
    return exercises


def mark(cells: list[str], home: Path, listed: Sequence[str], timeout: float) -> Marks:
    """Run a notebook's code. If a cell hangs or ends the process, start again without that one."""
    marks, left = Marks(), dict(enumerate(cells, start=1))
    for _ in range(_MOST_LOST):
        if (lost := _run_in_process(left, home, listed, timeout, marks)) is None:
            return marks
        del left[lost]
    marks.notes[lost or 0] += ", and no later cell was run"
    return marks


def _run_in_process(
    cells: dict[int, str], home: Path, listed: Sequence[str], timeout: float, marks: Marks
) -> int | None:
    """Add what one process reports to `marks`. Give the cell that it did not get past, if any."""
    context = multiprocessing.get_context("spawn")
    reports, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty, reports:
        process = context.Process(target=_run_cells, args=(cells, home, listed, empty, sender))
        process.start()
        sender.close()
        cell, deadline = 0, 0.0
        try:
            while not cell or reports.poll(max(deadline - time.monotonic(), 0)):
                match reports.recv():
                    case "starts", cell:
                        deadline = time.monotonic() + timeout
                    case "passes", name:
                        marks.passed.add(name)
                    case "fails", name, message:
                        marks.failed[name] = message
                    case "raises", error:  # a cell's first error is the likely cause of the rest
                        marks.notes.setdefault(cell, f"raised {error}")
                    case _:
                        return None
            marks.notes[cell] = f"was stopped after {timeout:g} s"
        except EOFError:
            if not cell:
                raise ValueError("the process that was to run it did not start") from None
            marks.notes[cell] = "crashed Python"
        finally:
            process.kill()
            process.join()
    return cell


def _run_cells(
    cells: dict[int, str], home: Path, listed: Sequence[str], empty: str, sender: Connection
) -> None:
    """Run the cells with their output hidden, and with a `learn.check` that reports verdicts."""
    import matplotlib

    from ._shell import start_shell

    wanted = exercises_of(listed)

    def reporting_check(
        exercise: str | Exercise, answer: Callable[..., object], *, spoilers: bool = False
    ) -> Verdict:
        """Judge by the teacher's exercise of that name, whatever the notebook has made of it."""
        name = exercise.name if isinstance(exercise, Exercise) else exercise
        if name not in wanted:
            return check(exercise, answer, spoilers=spoilers)
        sender.send(("fails", name, _UNFINISHED))  # this stands unless a verdict follows
        verdict = check(wanted[name], answer)  # without spoilers, since it goes in the feedback
        if verdict:
            del wanted[name]  # once is enough
            sender.send(("passes", name))
        else:
            sender.send(("fails", name, verdict.message))
        return verdict

    def report(error: BaseException | None) -> None:
        if error is not None:
            sender.send(("raises", f"{type(error).__name__}: {error}".splitlines()[0][:100]))

    learn.check = reporting_check
    matplotlib.use("agg")
    sys.path.append(str(home.resolve()))
    os.chdir(empty)
    shell = start_shell(empty, lambda: report(sys.exc_info()[1]))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for number, code in cells.items():
        sender.send(("starts", number))
        result = shell.run_cell(code, store_history=True)
        report(result.error_before_exec or result.error_in_exec)
    sender.send(("ends",))
