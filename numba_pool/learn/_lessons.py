"""The lessons that come with the package: copy them out, and tell which one a notebook is."""

import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

# A wheel has the repository's notebooks/ here. A checkout has only the original.
_PACKED = Path(__file__).with_name("lessons")
FOLDER = _PACKED if _PACKED.is_dir() else Path(__file__).parents[2] / "notebooks"


class Notebook(NamedTuple):
    code: list[str]  # of each cell that has any
    prose: str

    @property
    def exercises(self) -> list[str]:
        """The names that its calls of `check` spell out."""
        names = re.findall(r"""\bcheck\(\s*["'](\w+)["']""", "\n".join(self.code))
        return list(dict.fromkeys(names))


def read(path: Path) -> Notebook:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        texts = [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not a notebook, which is JSON in UTF-8 ({error})") from None
    except (KeyError, TypeError):
        raise ValueError("it has no list of cells, as a notebook of format 4 has") from None
    prose = "\n".join(text for kind, text in texts if kind == "markdown")
    return Notebook([text for kind, text in texts if kind == "code"], prose)


@functools.cache
def lessons() -> dict[str, Notebook]:
    return {path.stem: read(path) for path in sorted(FOLDER.glob("*.ipynb"))}


def recognise(notebook: Notebook) -> str:
    """Name the lesson that a notebook began as. Its title, or any one exercise, is enough."""

    def likeness(name: str) -> int:
        lesson = lessons()[name]
        has_title = lesson.prose.splitlines()[0] in notebook.prose.splitlines()
        return has_title + len(set(lesson.exercises) & set(notebook.exercises))

    best = max(lessons(), key=likeness)
    if not likeness(best):
        raise ValueError("it is like none of the lessons: give --lesson or --exercises")
    return best


def copy(folder: Path, solutions: bool) -> tuple[list[Path], list[Path]]:
    """Write the files that `folder` lacks. Give those, and the ones that were there already."""
    written, kept = [], []
    patterns = ["README.md", "*.ipynb", *["solutions/*.ipynb"] * solutions]
    for source in (path for pattern in patterns for path in sorted(FOLDER.glob(pattern))):
        target = folder / source.relative_to(FOLDER)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("xb") as file:
                file.write(source.read_bytes())
            written.append(target)
        except FileExistsError:
            kept.append(target)
    return written, kept
