"""The lessons come with the package, run when copied out, and are saved ready to read."""

import csv
import itertools
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from backends import ROOT
from solutions import ATTEMPTS, CHECK, FOLDER, SOLUTIONS, cells

from numba_pool import learn
from numba_pool.learn import _gpu, _lessons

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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build a wheel from a copy of the checkout, and install it elsewhere without a network."""
    pytest.importorskip("setuptools", "77")
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    for name in "numba_pool", "notebooks":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    shutil.rmtree(source)
    return folder / "site"


def readers_environment(site):
    environment = os.environ | {"PYTHONPATH": str(site)}
    del environment["NUMBA_ENABLE_CUDASIM"]  # a reader sets nothing
    return environment


@pytest.mark.slow
@each_lesson
def test_an_installed_lesson_runs_in_jupyter(site, lesson):
    pytest.importorskip("ipykernel")
    pytest.importorskip("nbclient")
    import nbformat
    from refresh_lessons import run_in_jupyter

    notebook = nbformat.read(site / "numba_pool/learn/lessons" / lesson.name, as_version=4)
    saved_pictures = json.dumps(notebook).count('"image/png"')
    notebook.cells.append(nbformat.v4.new_code_cell("print(learn.__file__)"))
    run_in_jupyter(notebook, readers_environment(site))  # it raises if a cell does
    assert notebook.cells[-1].outputs[0].text.startswith(str(site))
    assert json.dumps(notebook).count('"image/png"') == saved_pictures


@pytest.mark.slow
def test_installed_lessons_score_nothing_untouched_and_their_solutions_everything(site, tmp_path):
    pytest.importorskip("IPython")
    course = tmp_path / "course"
    outside = {"cwd": tmp_path, "env": readers_environment(site)}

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
    assert re.search(r"draw_grid needs .*\[plot\].*\nWrote 29 files.*\n.*\[course\]", said)
    for path in FOLDER / "README.md", *LESSONS, *FOLDER.glob("solutions/*.ipynb"):
        assert (course / path.relative_to(FOLDER)).read_bytes() == path.read_bytes()

    # One notebook of them all spares a process for each. Ruff sees that each has its own imports.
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
    assert re.search(r"\*About \d+ minutes\.\*", "".join(cells(lesson)[0]["source"]))
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|tmp|usr|work|Users)/| at 0x", json.dumps(outputs))
    assert lesson.stat().st_size < 150_000


def test_links_lead_somewhere_in_a_copy_of_the_course(tmp_path):
    """A link into the rest of the repository would be dead for someone who has only the wheel."""
    _lessons.copy(tmp_path, solutions=True)
    contents = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert all(f"({lesson.name})" in contents for lesson in LESSONS)
    pages = {path: text_of(path, "markdown") for path in tmp_path.rglob("*.ipynb")}
    for path, text in (pages | {tmp_path / "README.md": contents}).items():
        links = re.findall(r"\]\((?!https:)([^) ]+)\)", re.sub("`[^`]*`", "", text))
        assert links
        for target in links:
            assert (path.parent / target).is_file(), f"{path.name} links to {target}"


def test_the_tuned_files_that_the_lessons_recommend_exist():
    prose = "\n".join(text_of(lesson, "markdown") for lesson in LESSONS)
    paths = re.findall(r"`(tuned/[\w/.]+)`", prose)
    assert paths and [path for path in paths if not (ROOT / "numba_pool" / path).exists()] == []


@each_lesson
def test_headings_skip_no_level(lesson):
    prose = re.sub("(?s)```.*?```", "", text_of(lesson, "markdown"))
    levels = [len(marks) for marks in re.findall(r"(?m)^(#+) ", prose)]
    assert levels[0] == 1 and levels.count(1) == 1
    assert all(after <= before + 1 for before, after in itertools.pairwise(levels))


def test_without_a_gpu_an_experiment_shows_saved_results_and_names_their_card(monkeypatch, capsys):
    monkeypatch.setattr(_gpu, "gpu_name", lambda: None)
    saved = json.loads(_gpu.SAVED_RESULTS.read_text(encoding="utf-8"))
    code = "\n".join(text_of(lesson, "code") for lesson in LESSONS)
    assert re.findall(r'gpu_results\("(.+?)"', code) == list(saved["results"])
    for name, results in saved["results"].items():
        assert learn.gpu_results(name, pytest.fail) == results
        assert re.match(f"No GPU here.*{saved['card']}", capsys.readouterr().out)
    with pytest.raises(ValueError, match="no GPU to run 'mine' on"):
        learn.gpu_results("mine", pytest.fail)


def test_with_a_gpu_an_experiment_is_run(monkeypatch, capsys):
    monkeypatch.setattr(_gpu, "gpu_name", lambda: "test card")
    assert learn.gpu_results("four versions", lambda: {"mine": 1.0}) == {"mine": 1.0}
    assert "Measured just now on your test card" in capsys.readouterr().out


def test_the_readmes_count_the_exercises():
    assert f"with {len(SOLUTIONS)} exercises" in (ROOT / "README.md").read_text(encoding="utf-8")
    table = (FOLDER / "README.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"\((\w+\.ipynb)\).* (\d+) \|", table))
    assert listed == {p.name: str(len(exercises_in(p))) for p in LESSONS}
    assert sum(map(int, listed.values())) == len(ATTEMPTS)
