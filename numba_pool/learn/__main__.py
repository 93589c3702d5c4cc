"""``python -m numba_pool.learn``: copy the lessons out, or grade notebooks."""

import argparse
import contextlib
import csv
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from . import _lessons, _reports, _submissions
from ._events import counted
from ._grading import exercises_of, mark
from ._reports import Report

_WARNING = "This runs the code in each notebook, which can do whatever you can. It is no sandbox."


def main(argv: Sequence[str]) -> int:
    """Run the command and return its exit status."""
    options = _parser().parse_args(argv)
    try:
        return options.run(options)
    except (OSError, ValueError) as error:
        print(f"numba_pool.learn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m numba_pool.learn", description="The course.")
    commands = parser.add_subparsers(required=True, metavar="{copy,grade}")
    copy = commands.add_parser("copy", help="write the lessons to a folder, overwriting nothing")
    copy.add_argument("folder", type=Path)
    copy.add_argument("--solutions", action="store_true", help="write their solutions too")
    copy.set_defaults(run=_copy)

    grade = commands.add_parser("grade", help="run notebooks, and count the exercises that pass")
    grade.description = _WARNING
    grade.add_argument("notebooks", nargs="+", type=Path, help="files, or folders to search")
    total = grade.add_mutually_exclusive_group()
    total.add_argument(
        "--lesson", type=int, metavar="N", help="default: the lesson that each notebook began as"
    )
    total.add_argument(
        "--exercises",
        nargs="+",
        metavar="ITEM",
        help="after the notebooks: names of the course's exercises, and .py files with yours",
    )
    grade.add_argument("--csv", type=Path, metavar="FILE", help="a new file for the marks")
    grade.add_argument(
        "--feedback",
        type=Path,
        metavar="FOLDER",
        help="a new folder, with a text file for each notebook that says what failed and why",
    )
    grade.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for each cell; default: 60"
    )
    grade.set_defaults(run=_grade)
    return parser


def _copy(options: argparse.Namespace) -> int:
    written, kept = _lessons.copy(options.folder, options.solutions)
    for path in kept:
        print(f"Kept {path}, which was there already.")
    print(f"Wrote {counted(len(written), 'file')} to {options.folder}.")
    if missing := _missing("matplotlib", "jupyterlab"):
        print(f"To run them, install the extra numba-pool[course], which has {missing}.")
    else:
        print(f'Open them with: jupyter lab "{options.folder}"')
    return 0


def _grade(options: argparse.Namespace) -> int:
    if missing := _missing("matplotlib", "IPython"):
        raise ValueError(f"grading needs {missing}: install the extra numba-pool[course]")
    if not 0 < options.timeout <= 86_400:
        raise ValueError("--timeout must be above 0 seconds, and at most a day")
    numbered = dict(enumerate(_lessons.lessons(), start=1))
    if options.lesson not in (None, *numbered):
        raise ValueError(f"--lesson must be from 1 to {len(numbered)}")
    feedback = options.feedback
    if feedback and feedback.exists() and (not feedback.is_dir() or any(feedback.iterdir())):
        raise ValueError(f"--feedback must be a new or empty folder, and {feedback} is neither")

    lesson, listed = numbered.get(options.lesson, ""), list(exercises_of(options.exercises or ()))
    submissions, passed_over = _submissions.find(options.notebooks)
    reports = [_assignment(submission, lesson, listed) for submission in submissions]
    columns = list(dict.fromkeys(name for report in reports for name in report.exercises))
    with contextlib.ExitStack() as stack:
        if feedback:
            feedback.mkdir(parents=True, exist_ok=True)
        if options.csv:  # The byte order mark tells Excel that the file is UTF-8.
            file = options.csv.open("x", 1, "utf-8-sig", "backslashreplace", newline="")
            table = csv.writer(stack.enter_context(file))
            table.writerow(_reports.csv_header(columns))
        print(_WARNING, file=sys.stderr)
        for report in reports:
            if not report.error:
                _run(report, options)
            print(_reports.summary(report), flush=True)
            if options.csv:
                table.writerow(_reports.csv_row(report, columns))
            if feedback:
                _reports.write_feedback(report, feedback)
    for path, reason in passed_over:
        print(_reports.printable(f"Passed over {path}: {reason}."), file=sys.stderr)
    return 1 if any(report.error for report in reports) else 0


def _assignment(submission: _submissions.Submission, lesson: str, listed: list[str]) -> Report:
    """Decide which exercises a notebook is graded on. The CSV's header needs them all first."""
    report = Report(submission, lesson, listed)
    try:
        if submission.path.is_dir():
            raise ValueError("it is a folder with no notebook in it")
        if not listed:
            report.lesson = lesson or _lessons.recognise(_lessons.read(submission.path))
            report.exercises = _lessons.lessons()[report.lesson].exercises
    except (OSError, ValueError) as error:
        report.error = str(error)
    return report


def _run(report: Report, options: argparse.Namespace) -> None:
    """Run a notebook, and fill in its report."""
    path, listed = report.submission.path, options.exercises or report.exercises
    try:
        report.marks = mark(_lessons.read(path).code, path.parent, listed, options.timeout)
    except (OSError, ValueError) as error:
        report.error = str(error)


def _missing(*modules: str) -> str:
    return " and ".join(name for name in modules if not importlib.util.find_spec(name))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
