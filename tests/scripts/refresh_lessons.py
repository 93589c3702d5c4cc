"""Run the lessons in Jupyter, and save their new outputs and the README's picture.

python tests/scripts/refresh_lessons.py [NOTEBOOK...]

It needs the extra `course`. Each runs in an empty folder, as one does that has been copied alone.
"""

import base64
import os
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).resolve().parents[2]
README_PICTURE = ROOT / "docs" / "images" / "course.png"  # of the cell tagged "readme"


def run_in_jupyter(notebook: nbformat.NotebookNode, environment: dict[str, str]) -> None:
    """Run a notebook in a new Jupyter kernel, and replace its outputs."""
    with tempfile.TemporaryDirectory() as empty:
        client = nbclient.NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": empty}},
        )
        client.execute(env=environment)


def refresh(lesson: str | Path) -> None:
    notebook = nbformat.read(lesson, as_version=4)
    run_in_jupyter(notebook, os.environ | {"PYTHONPATH": str(ROOT)})
    notebook.metadata["language_info"] = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if "text/markdown" in data:
                del data["text/plain"]  # the same text again
            if "readme" in cell.metadata.get("tags", ()) and "image/png" in data:
                README_PICTURE.write_bytes(base64.b64decode(data["image/png"]))
    nbformat.write(notebook, lesson)


if __name__ == "__main__":
    for lesson in sys.argv[1:] or sorted((ROOT / "notebooks").glob("*.ipynb")):
        print(lesson, flush=True)
        refresh(lesson)
