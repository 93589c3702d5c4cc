"""Every lesson runs from a clean start, and is saved small, with its outputs."""

import importlib.util
import json
import re
import subprocess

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
    else:
        runner.run_as_script(lesson)


@each_lesson
def test_lesson_is_saved_ready_to_read(lesson):
    code = [cell for cell in cells(lesson) if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell["outputs"]]
    pictures = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(pictures)
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|tmp|usr|work|Users)/| at 0x", json.dumps(outputs))
    assert lesson.stat().st_size < 150_000


@each_lesson
def test_links_lead_somewhere(lesson):
    prose = "".join("".join(c["source"]) for c in cells(lesson) if c["cell_type"] == "markdown")
    targets = re.findall(r"\]\((?!https:)([^) ]+)\)", prose)
    assert f"solutions/{lesson.stem}.py" in targets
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


@pytest.fixture
def ladder(monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("ladder")


@pytest.mark.parametrize("shape", [(5, 9, 13), (1, 1, 1), (2, 4, 66)])
def test_the_cuda_rungs_are_right_at_ragged_sizes(ladder, shape):
    assert len(ladder.trace_cuda(shape)) == 5


def test_a_wrong_rung_is_not_timed(ladder, monkeypatch):
    monkeypatch.setattr(ladder, "shipped", lambda *arguments: None)
    with pytest.raises(AssertionError, match=r"reference .shipped.' is wrong"):
        ladder.measure_cpu((1, 4, 4))


def test_recorded_timings_name_their_card(ladder, monkeypatch, tmp_path):
    monkeypatch.setattr(ladder.learn, "gpu_name", lambda: None)
    monkeypatch.setattr(ladder, "RECORDED", tmp_path / "timings.json")
    assert ladder.gpu_timings() is None
    input = np.zeros((1, 2, 2), np.float32)
    report = ladder._report("Some card", input, [input[:, 0]], {"copy": 4.0, "rung": 6.0}, {})
    ladder.RECORDED.write_text(json.dumps(report))
    [axes] = ladder.draw(ladder.gpu_timings()).axes
    assert axes.get_title("left").startswith("Some card (recorded)")
    assert axes.texts[0].get_text() == "6 ms, 2.0 \u00d7 floor"


def test_the_recorded_timings_are_of_these_rungs(ladder):
    if ladder.RECORDED.exists():
        recorded = json.loads(ladder.RECORDED.read_text(encoding="utf-8"))
        assert list(recorded["rungs_ms"]) == ladder.in_order(ladder.ladder_cuda.RUNGS)
    lesson = (FOLDER / "07_ladder.ipynb").read_text(encoding="utf-8")
    says_none = lesson.count("has no GPU measurements") == 2  # in the code, and in its output
    assert says_none != ladder.RECORDED.exists(), "Refresh lesson 7."
