"""Run the lessons: all of them, or those named.

python notebooks/run.py             as plain scripts, which needs no Jupyter
python notebooks/run.py --refresh   in Jupyter kernels, saving the new outputs in place
"""

import argparse
import ast
import base64
import json
import linecache
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
LESSONS = sorted(FOLDER.glob("[0-9]*.ipynb"))
README_PICTURE = FOLDER.parent / "docs" / "images" / "course.png"  # of the cell tagged "readme"


def run_cells(lesson):
    """Run a lesson's code in this process, showing each cell's last value as Jupyter would."""
    names = {"__name__": "__main__"}
    for number, cell in enumerate(json.loads(lesson.read_text(encoding="utf-8"))["cells"], 1):
        if cell["cell_type"] != "code":
            continue
        text, name = "".join(cell["source"]), f"<{lesson.name}, cell {number}>"
        linecache.cache[name] = len(text), None, text.splitlines(True), name  # for tracebacks
        tree = ast.parse(text, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), names)
        value = last and eval(compile(ast.Expression(last.value), name, "eval"), names)
        if hasattr(value, "_repr_png_"):
            print(f"[a picture of {len(value._repr_png_()):,} bytes]")
        elif value is not None:
            print(repr(value))


def run_as_script(lesson):
    """Run a lesson in a new interpreter, from its folder."""
    code = "import pathlib, run, sys; run.run_cells(pathlib.Path(sys.argv[1]))"
    command = [sys.executable, "-c", code, str(lesson)]
    subprocess.run(command, cwd=FOLDER, env=_environment(), check=True)


def run_in_jupyter(lesson):
    """Run a lesson in a clean kernel, and give the notebook with its new outputs."""
    import nbclient
    import nbformat

    notebook = nbformat.read(lesson, as_version=4)
    client = nbclient.NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(FOLDER)}},
    )
    return client.execute(env=_environment())


def refresh(lesson):
    import nbformat

    notebook = run_in_jupyter(lesson)
    notebook.metadata["language_info"] = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if "text/markdown" in data:
                del data["text/plain"]  # the same text again
            if "readme" in cell.metadata.get("tags", ()) and "image/png" in data:
                README_PICTURE.write_bytes(base64.b64decode(data["image/png"]))
    nbformat.write(notebook, lesson)


def _environment():
    """Let a lesson import the package from a checkout in which it is not installed."""
    paths = [str(FOLDER.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def main():
    parser = argparse.ArgumentParser(description="Run the course's lessons.")
    parser.add_argument("lessons", nargs="*", type=Path, default=LESSONS, help="default: all")
    parser.add_argument("--refresh", action="store_true", help="use Jupyter, and save the outputs")
    options, failed = parser.parse_args(), []
    for lesson in options.lessons:
        if not lesson.is_file():
            parser.error(f"there is no lesson {lesson}")
    for lesson in options.lessons:
        start = time.perf_counter()
        try:
            (refresh if options.refresh else run_as_script)(lesson.resolve())
        except subprocess.CalledProcessError:
            failed.append(lesson.name)
        print(f"==== {lesson.name}: {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
