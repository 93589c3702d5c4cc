"""Find the notebooks that a class has handed in, whatever their files are called."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import _lessons

# Jupyter, Python and macOS leave these behind. Nobody hands them in, so they are not reported.
_LITTER = ".ipynb_checkpoints", "__pycache__", "__MACOSX", ".DS_Store"
_MACOS_PREFIX = "._"


class Submission(NamedTuple):
    path: Path
    name: Path  # its path inside the folder that was searched, which often names the student


class PassedOver(NamedTuple):
    path: Path
    reason: str


def find(paths: list[Path]) -> tuple[list[Submission], list[PassedOver]]:
    """List the files to grade, and everything else that the folders among `paths` hold.

    A folder without a notebook counts as a submission, so that it is reported as not graded.
    """
    submissions, passed_over = [], []
    for path in paths:
        entries = list(_search(path)) if path.is_dir() else []
        passed_over += [entry for entry in entries if isinstance(entry, PassedOver)]
        found = [Submission(e, e.relative_to(path)) for e in entries if isinstance(e, Path)]
        submissions += found or [Submission(path, Path(path.resolve().name or "notebook"))]
    return submissions, passed_over


def _search(folder: Path) -> Iterator[Path | PassedOver]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        yield PassedOver(folder, f"it cannot be read ({error.strerror})")
        return
    for entry in entries:
        if entry.name in _LITTER or entry.name.startswith(_MACOS_PREFIX):
            continue
        try:
            if entry.name.startswith("."):
                yield PassedOver(entry, "it is hidden")
            elif entry.is_dir() and entry.is_symlink():
                yield PassedOver(entry, "it is a link to a folder")
            elif entry.is_dir():
                yield from _search(entry)
            elif entry.is_file() and _is_meant_as_notebook(entry):
                yield entry
            else:
                yield PassedOver(entry, "it is not a notebook")
        except OSError as error:
            yield PassedOver(entry, f"it cannot be read ({error.strerror})")


def _is_meant_as_notebook(file: Path) -> bool:
    """Go by the name or by the contents. A damaged notebook still needs a row of its own."""
    if ".ipynb" in file.name.lower():
        return True
    with file.open("rb") as opened:
        if b"{" not in opened.read(256):  # saves reading the whole of a video or a data set
            return False
    try:
        _lessons.read(file)
    except ValueError:
        return False
    return True
