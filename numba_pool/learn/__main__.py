"""``python -m numba_pool.learn``: copy the lessons out, or grade notebooks."""

import argparse
import contextlib
import csv
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import _lessons
from ._events import counted
from ._grading import exercises_of, mark

_WARNING = "This runs the code in each notebook, which can do whatever you can. It is no sandbox."
_COLUMNS = "notebook", "lesson", "passed", "total", "not passed", "notes"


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
    lesson, own = numbered.get(options.lesson, ""), list(exercises_of(options.exercises or ()))
    paths, status = list(_notebooks(options.notebooks)), 0
    with contextlib.ExitStack() as stack:
        table = None
        if options.csv:  # The mark of the byte order tells Excel that it is UTF-8.
            file = options.csv.open("x", 1, "utf-8-sig", "backslashreplace", newline="")
            table = csv.writer(stack.enter_context(file))
            table.writerow(_COLUMNS)
        print(_WARNING, file=sys.stderr)
        for path in paths:
            try:
                line, *row = _grade_one(path, lesson, own, options)
            except (OSError, ValueError) as error:
                line, status = f"not graded: {error}", 1
                row = [lesson, "", "", "", line]
            print(_printable(f"{path}: {line}"), flush=True)
            if table:
                table.writerow(map(_as_text, [str(path), *row]))
    return status


def _grade_one(path: Path, lesson: str, own: list[str], options: argparse.Namespace) -> list[str]:
    """Give the line to print, and then the CSV's columns from the second on."""
    if path.is_dir():
        raise ValueError("it is a folder with no notebook in it")
    notebook, names = _lessons.read(path), own
    if not own:
        lesson = lesson or _lessons.recognise(notebook)
        names = _lessons.lessons()[lesson].exercises
    marks = mark(notebook.code, path.parent, options.exercises or names, options.timeout)
    failed = ", ".join(name for name in names if name not in marks.passed)
    notes = "; ".join(f"code cell {cell} {note}" for cell, note in sorted(marks.notes.items()))
    score = f"{len(marks.passed)} of {len(names)}" + (f" in {lesson}" if lesson else "")
    line = "; ".join(filter(None, [score, failed and f"not passed: {failed}", notes]))
    return [line, lesson, str(len(marks.passed)), str(len(names)), failed, notes]


def _notebooks(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        # Jupyter and macOS leave hidden copies, which nobody has handed in.
        inside = (p for p in sorted(path.rglob("*")) if p.suffix.lower() == ".ipynb")
        found = [p for p in inside if not any(n[0] == "." for n in p.relative_to(path).parts)]
        yield from found or [path]


def _missing(*modules: str) -> str:
    return " and ".join(name for name in modules if not importlib.util.find_spec(name))


def _printable(text: str) -> str:
    """Keep a student's words, in a file's name or an error, from steering the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking them for a formula."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + _printable(cell)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
