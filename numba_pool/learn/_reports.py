"""Write a notebook's marks: as a line for the terminal, a row of a CSV, and a file of feedback."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

from ._grading import NOT_CHECKED, PASSED, Marks
from ._submissions import Submission

_COLUMNS = "notebook", "lesson", "passed", "total", "not passed", "notes"
_NEVER_CHECKED = "No call of learn.check for this exercise ran when the notebook was graded."


@dataclass
class Report:
    """What one submission is graded on, and how it did."""

    submission: Submission
    lesson: str  # empty if the teacher listed the exercises
    exercises: list[str]
    marks: Marks = field(default_factory=Marks)
    error: str = ""  # why it could not be graded

    @property
    def not_passed(self) -> list[str]:
        return [name for name in self.exercises if self.marks.status(name) != PASSED]

    @property
    def notes(self) -> list[str]:
        return [f"code cell {cell} {note}" for cell, note in sorted(self.marks.notes.items())]

    @property
    def score(self) -> str:
        if self.error:
            return f"not graded: {self.error}"
        score = f"{len(self.marks.passed)} of {len(self.exercises)}"
        return f"{score} in {self.lesson}" if self.lesson else score


def summary(report: Report) -> str:
    """Give the line that the terminal shows for one notebook."""
    parts = [report.score]
    if report.not_passed and not report.error:
        parts.append(f"not passed: {', '.join(report.not_passed)}")
    return printable(f"{report.submission.path}: {'; '.join(parts + report.notes)}")


def csv_header(exercises: list[str]) -> list[str]:
    return [_as_text(name) for name in (*_COLUMNS, *exercises)]


def csv_row(report: Report, exercises: list[str]) -> list[str]:
    """Give a notebook's row. It is blank under an exercise that the notebook was not graded on."""
    cells = [str(report.submission.path), report.lesson]
    if report.error:
        cells += ["", "", "", report.score, *[""] * len(exercises)]
    else:
        cells += [str(len(report.marks.passed)), str(len(report.exercises))]
        cells += [", ".join(report.not_passed), "; ".join(report.notes)]
        cells += [report.marks.status(n) if n in report.exercises else "" for n in exercises]
    return [_as_text(cell) for cell in cells]


def write_feedback(report: Report, folder: Path) -> None:
    """Write the text file to hand back. It names no other student and no folder of the teacher."""
    name = report.submission.name
    lines = [f"{name.name}: {report.score.replace(str(report.submission.path), name.name)}"]
    for exercise in [] if report.error else report.exercises:
        status = report.marks.status(exercise)
        lines += ["", f"{exercise}: {status}"]
        if status != PASSED:
            reason = _NEVER_CHECKED if status == NOT_CHECKED else report.marks.failed[exercise]
            lines += [f"    {line}" for line in reason.splitlines()]
    if report.notes:
        lines += ["", "While the notebook ran:", *(f"    {note}" for note in report.notes)]

    (folder / name.parent).mkdir(parents=True, exist_ok=True)
    for copy in itertools.count(1):  # two students may hand in files of the same name
        suffix = ".txt" if copy == 1 else f"-{copy}.txt"
        target = folder / name.parent / (name.stem + suffix)
        if not target.exists():
            break
    with target.open("x", encoding="utf-8") as file:
        file.writelines(f"{printable(line)}\n" for line in lines)


def printable(text: str) -> str:
    """Escape control characters, so that a student's text cannot send commands to a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    looks_like_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(cell)}" if looks_like_formula else printable(cell)
