"""Run a notebook in a process of its own, and see which of a list of exercises it passes."""

import multiprocessing
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import learn
from ._cases import Exercise
from ._exercises import COURSE, check

_MOST_LOST = 3  # cells that may hang or crash before the rest of their notebook is given up
# These lines prepare a student's machine, and should leave the teacher's alone.
_IDLE_MAGICS = "pip", "conda", "mamba", "micromamba", "uv", "matplotlib"


@dataclass
class Marks:
    passed: set[str] = field(default_factory=set)
    notes: dict[int, str] = field(default_factory=dict)  # what went wrong, by code cell from 1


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
        if (lost := _sit(left, home, listed, timeout, marks)) is None:
            return marks
        del left[lost]
    marks.notes[lost or 0] += ", and no later cell was run"
    return marks


def _sit(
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
                    case "raises", error:
                        marks.notes[cell] = f"raised {error}"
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
    cells: dict[int, str], home: Path, listed: Sequence[str], empty: str, sender: Any
) -> None:
    """Run cells as Jupyter would, but unseen, and with a `check` that reports."""
    import matplotlib
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    wanted = exercises_of(listed)

    def reporting_check(exercise: Any, answer: Any, **options: Any) -> Any:
        """Judge by the teacher's exercise of that name, whatever the notebook has made of it."""
        name = getattr(exercise, "name", exercise)
        verdict = check(wanted.get(name, exercise), answer, **options)
        if verdict and name in wanted:
            del wanted[name]  # once is enough
            sender.send(("passes", name))
        return verdict

    learn.check = reporting_check  # type: ignore[assignment]
    matplotlib.use("agg")
    sys.path.append(str(home.resolve()))
    os.chdir(empty)
    shell: Any = InteractiveShell.instance(
        config=Config(HistoryManager={"enabled": False}),
        ipython_dir=empty,
        ast_node_interactivity="none",
    )
    shell.system = lambda command: None
    for name in _IDLE_MAGICS:
        shell.register_magic_function(lambda line: None, magic_name=name)
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for number, code in cells.items():
        sender.send(("starts", number))
        result = shell.run_cell(code, store_history=True)
        if (error := result.error_before_exec or result.error_in_exec) is not None:
            sender.send(("raises", f"{type(error).__name__}: {error}".splitlines()[0][:100]))
    sender.send(("ends",))
