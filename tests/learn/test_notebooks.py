"""The lessons come with the package, run when copied out, and are saved ready to read."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from backends import ROOT
from solutions import ATTEMPTS, CHECK, FOLDER, SOLUTIONS, cells

from numba_pool.learn import _lessons

LESSONS = sorted(FOLDER.glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def text_of(path, kind):
    return "\n".join("".join(c["source"]) for c in cells(path) if c["cell_type"] == kind)


def exercises_in(lesson):
    return [name for name, _ in CHECK.findall(text_of(lesson, "code"))]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_a_wheel(folder):
    """Build from a copy, so as to leave nothing in the checkout, and install without a network."""
    source = folder / "source"
    for name in "numba_pool", "notebooks":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    shutil.rmtree(source)
    return folder / "site"


def test_installed_lessons_score_nothing_untouched_and_their_solutions_everything(tmp_path):
    pytest.importorskip("IPython")
    pytest.importorskip("setuptools", "77")
    site, course = install_a_wheel(tmp_path), tmp_path / "course"
    environment = os.environ | {"PYTHONPATH": str(site)}
    del environment["NUMBA_ENABLE_CUDASIM"]  # a reader sets nothing
    outside = {"cwd": tmp_path, "env": environment}

    plain_install = """if True:
        import runpy, sys
        sys.modules.update(dict.fromkeys(["matplotlib", "PIL", "IPython", "jupyterlab"]))
        from numba_pool import learn
        print(learn.__file__, learn.check("window_count", lambda a, b, c, d: 0).passed)
        try:
            learn.draw_grid
        except ModuleNotFoundError as error:
            print(error)
        runpy.run_module("numba_pool.learn", run_name="__main__")
    """
    said = python("-c", plain_install, "copy", course, "--solutions", **outside)
    assert said.startswith(f"{site / 'numba_pool' / 'learn' / '__init__.py'} False")
    assert re.search(r"draw_grid needs .*\[plot\].*\nWrote 25 files.*\n.*\[course\]", said)
    for path in FOLDER / "README.md", *LESSONS, *FOLDER.glob("solutions/*.ipynb"):
        assert (course / path.relative_to(FOLDER)).read_bytes() == path.read_bytes()

    # One notebook of them all spares eleven processes. Ruff sees that each has its own imports.
    every = [cell for path in sorted(course.glob("solutions/*.ipynb")) for cell in cells(path)]
    (tmp_path / "all.ipynb").write_text(json.dumps({"cells": every}))
    shutil.rmtree(course / "solutions")
    grade = "-m", "numba_pool.learn", "grade", "--timeout", 600
    python(*grade, "course", "--csv", "marks.csv", **outside)
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        marks = [(r["lesson"], r["passed"], r["total"], r["notes"]) for r in csv.DictReader(file)]
    assert marks == [(path.stem, "0", str(len(exercises_in(path))), "") for path in LESSONS]
    said = python(*grade, "all.ipynb", "--exercises", *ATTEMPTS, **outside)
    assert said == f"all.ipynb: {len(ATTEMPTS)} of {len(ATTEMPTS)}\n"


@each_lesson
def test_a_lessons_solutions_are_graded_as_that_lesson(lesson):
    solutions = _lessons.read(FOLDER / "solutions" / lesson.name)
    assert _lessons.recognise(solutions) == lesson.stem
    assert solutions.exercises == exercises_in(lesson)


@each_lesson
def test_lesson_is_saved_ready_to_read(lesson):
    code = [cell for cell in cells(lesson) if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    for cell in code:
        if CHECK.search("".join(cell["source"])):
            assert "Not yet" in json.dumps(cell["outputs"][0])
    outputs = [output for cell in code for output in cell["outputs"]]
    pictures = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(pictures)
    assert "pip install" in "".join(cells(lesson)[0]["source"])
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|tmp|usr|work|Users)/| at 0x", json.dumps(outputs))
    assert lesson.stat().st_size < 150_000


@each_lesson
def test_links_lead_somewhere(lesson):
    assert f"({lesson.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")
    for path in lesson, FOLDER / "solutions" / lesson.name:
        prose = re.sub("`[^`]*`", "", text_of(path, "markdown"))
        links = re.findall(r"\]\((?!https:)([^)# ]+)#?([^) ]*)\)", prose)
        assert links
        for target, anchor in links:
            page = (path.parent / target).read_text(encoding="utf-8")
            assert not anchor or f"# {anchor}\n" in page.lower().replace(" ", "-").replace(
                "#-", "# "
            )


def test_the_readmes_count_the_exercises():
    assert f"with {len(SOLUTIONS)} exercises" in (ROOT / "README.md").read_text(encoding="utf-8")
    table = (FOLDER / "README.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"\((\w+\.ipynb)\).* (\d+) \|", table))
    assert listed == {p.name: str(len(exercises_in(p))) for p in LESSONS}
    assert sum(map(int, listed.values())) == len(ATTEMPTS)
