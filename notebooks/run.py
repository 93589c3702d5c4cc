"""Run the lessons: all of them, or those named.

python notebooks/run.py             as plain scripts, which needs no Jupyter
python notebooks/run.py --refresh   in Jupyter kernels, saving the new outputs in place
python notebooks/run.py --record    on a GPU, saving the timings that readers without one are shown

Each runs in an empty folder, as a notebook does that has been copied alone.
"""

import argparse
import ast
import base64
import json
import linecache
import os
import pprint
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
LESSONS = sorted(FOLDER.glob("[0-9]*.ipynb"))
README_PICTURE = FOLDER.parent / "docs" / "images" / "course.png"  # of the cell tagged "readme"


def tagged(cell, tag):
    return tag in cell.get("metadata", {}).get("tags", ())


def run_cells(lesson, tag=None):
    """Run a lesson's code in this process, showing each cell's last value as Jupyter would."""
    lesson, names = Path(lesson), {"__name__": "__main__"}
    for number, cell in enumerate(json.loads(lesson.read_text(encoding="utf-8"))["cells"], 1):
        if cell["cell_type"] != "code" or (tag and not tagged(cell, tag)):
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
    return names


def record(lesson):
    """Run the cells tagged "timed", and put what they measure in the one tagged "recorded"."""
    notebook = json.loads(lesson.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        if tagged(cell, "recorded"):
            names = run_cells(lesson, "timed")
            if not names["learn"].gpu_name():
                sys.exit("There is no GPU to time: that needs an NVIDIA card and numba-cuda.")
            reports = pprint.pformat(names["measure_gpu"](), sort_dicts=False)
            text = f"# fmt: off\nRECORDED = (\n{textwrap.indent(reports, '    ')}\n)"
            print(text)
            cell["source"] = text.splitlines(True)
            lesson.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")


def run_as_script(lesson):
    """Run a lesson in a new interpreter."""
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['run_cells'](sys.argv[2])"
    command = [sys.executable, "-c", code, str(FOLDER / "run.py"), str(lesson)]
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run(command, cwd=empty, env=_environment(), check=True)


def run_in_jupyter(lesson):
    """Run a lesson in a clean kernel, and give the notebook with its new outputs."""
    import nbclient
    import nbformat

    notebook = nbformat.read(lesson, as_version=4)
    with tempfile.TemporaryDirectory() as empty:
        client = nbclient.NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": empty}},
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
            if tagged(cell, "readme") and "image/png" in data:
                README_PICTURE.write_bytes(base64.b64decode(data["image/png"]))
    nbformat.write(notebook, lesson)


def _environment():
    """Let a lesson import the package from a checkout in which it is not installed."""
    paths = [str(FOLDER.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def main():
    parser = argparse.ArgumentParser(description="Run the course's lessons.")
    parser.add_argument("lessons", nargs="*", type=Path, default=LESSONS, help="default: all")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--refresh", action="store_true", help="use Jupyter, and save the outputs")
    how.add_argument("--record", action="store_true", help="time a GPU, and save the timings")
    options, failed = parser.parse_args(), []
    for lesson in options.lessons:
        if not lesson.is_file():
            parser.error(f"there is no lesson {lesson}")
    run = refresh if options.refresh else record if options.record else run_as_script
    for lesson in options.lessons:
        start = time.perf_counter()
        try:
            run(lesson.resolve())
        except subprocess.CalledProcessError:
            failed.append(lesson.name)
        print(f"==== {lesson.name}: {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
