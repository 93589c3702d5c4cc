"""Every lesson runs alone in an empty folder, and is saved small, with its outputs."""

import importlib.util
import json
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from backends import ROOT

FOLDER = ROOT / "notebooks"
_spec = importlib.util.spec_from_file_location("run_lessons", FOLDER / "run.py")
runner = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(runner)

HAS_JUPYTER = all(map(importlib.util.find_spec, ["nbclient", "ipykernel"]))
each_lesson = pytest.mark.parametrize("lesson", runner.LESSONS, ids=lambda path: path.stem)


def cells(lesson):
    return json.loads(lesson.read_text(encoding="utf-8"))["cells"]


@each_lesson
def test_lesson_runs(lesson, monkeypatch):
    pytest.importorskip("matplotlib")
    if "sklearn" in lesson.read_text(encoding="utf-8") and not importlib.util.find_spec("sklearn"):
        pytest.skip("needs scikit-learn")
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM")  # a reader sets nothing
    if HAS_JUPYTER:
        notebook = runner.run_in_jupyter(lesson)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        assert any("image/png" in output.get("data", ()) for output in outputs)
        for cell in notebook.cells:
            if runner.tagged(cell, "solution"):
                assert cell.outputs[0].data["text/plain"].startswith("Passed")
    else:
        runner.run_as_script(lesson)


@each_lesson
def test_lesson_is_saved_ready_to_read(lesson):
    code = [cell for cell in cells(lesson) if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell["outputs"]]
    pictures = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(pictures)
    assert "pip install" in "".join(cells(lesson)[0]["source"])
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|tmp|usr|work|Users)/| at 0x", json.dumps(outputs))
    assert lesson.stat().st_size < 150_000


@each_lesson
def test_links_lead_somewhere(lesson):
    prose = "".join("".join(c["source"]) for c in cells(lesson) if c["cell_type"] == "markdown")
    targets = re.findall(r"\]\((?!https:)([^) ]+)\)", re.sub("`[^`]*`", "", prose))
    assert targets or lesson == runner.LESSONS[-1]
    assert f"({lesson.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")
    assert [target for target in targets if not (FOLDER / target).is_file()] == []


def test_running_as_a_script_shows_values_and_fails_on_an_error(tmp_path, capfd):
    sources = ["x = 6\n", "x * 7"], ["1 / 0"]
    lesson = tmp_path / "lesson.ipynb"
    lesson.write_text(json.dumps({"cells": [{"cell_type": "code", "source": s} for s in sources]}))
    with pytest.raises(subprocess.CalledProcessError):
        runner.run_as_script(lesson)
    printed, errors = capfd.readouterr()
    assert printed.split() == ["42"]
    assert "lesson.ipynb, cell 2" in errors


@pytest.fixture(scope="module")
def ladder():
    pytest.importorskip("matplotlib")
    return SimpleNamespace(**runner.run_cells(FOLDER / "07_ladder.ipynb", "timed"))


@pytest.mark.parametrize("shape", [(5, 9, 13), (1, 1, 1), (2, 4, 66)])
def test_the_cuda_rungs_are_right_at_ragged_sizes(ladder, shape):
    input = ladder.make_input(shape)
    for name, kernel in ladder.CUDA_RUNGS.items():
        results = ladder.blank_results(input)
        with pytest.raises(AssertionError, match="is wrong"):
            ladder.insist(name, results, ladder.right_answer(input))
        grid, block, arguments = ladder.launch_of(kernel, input, *results)
        assert not ladder.learn.trace(kernel)[grid, block](*arguments).problems
        ladder.insist(name, results, ladder.right_answer(input))


@pytest.mark.parametrize("name", ["07_ladder.ipynb", "09_reductions.ipynb"])
def test_the_recorded_timings_are_of_the_lessons_rungs(name):
    names = runner.run_cells(FOLDER / name, "recorded")
    timed = "".join("".join(c["source"]) for c in cells(FOLDER / name) if runner.tagged(c, "timed"))
    rungs = set(re.findall(r'"((?:\d\.|tuned) [^"]+)":', timed))
    for title, times, _ in names["RECORDED"]:
        assert title.startswith("NVIDIA")
        assert set(times) == rungs


@pytest.mark.parametrize(("planes", "side", "team"), [(2**15, 56, 128), (2**21, 7, 8)])
def test_lesson_9_names_the_teams_that_the_package_picks(ladder, planes, side, team):
    images = np.zeros((planes, side, side), np.float32)  # never touched, so never in memory
    [launch] = ladder.learn.explain_cuda(ladder.pool.adaptive_avg_pool2d, images, 1)
    assert f"team={team}, together=4" in repr(launch)


def test_recording_rewrites_only_its_cell(tmp_path):
    timed = [
        "from types import SimpleNamespace\n",
        "learn = SimpleNamespace(gpu_name=lambda: 'A card')\n",
        "measure_gpu = lambda: [('A card', {'b': 2.0, 'a': 3.0}, 1.0)]",
    ]
    sources = {"timed": timed, "other": ["1 / 0"], "recorded": ["RECORDED = None"]}
    listed = [
        {"cell_type": "code", "metadata": {"tags": [tag]}, "source": source}
        for tag, source in sources.items()
    ]
    lesson = tmp_path / "lesson.ipynb"
    lesson.write_text(json.dumps({"cells": listed}))
    runner.record(lesson)
    assert cells(lesson)[:2] == listed[:2]
    [(title, times, floor)] = runner.run_cells(lesson, "recorded")["RECORDED"]
    assert (title, list(times.items()), floor) == ("A card", [("b", 2.0), ("a", 3.0)], 1.0)
