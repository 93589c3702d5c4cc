"""The benchmark harness, untimed: its calls agree with PyTorch, and its verdicts are right."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("pytest_benchmark")
sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import measuring
import model_calls
import rendering
import report
from contenders import Contest
from workloads import CASES, OTHER_CPU_PEERS

pytestmark = pytest.mark.slow
EVERY_CASE = CASES["cpu"] + CASES["cuda"]


def test_the_table_is_whole_and_its_odd_sizes_are_odd():
    assert sum(not case.small for case in CASES["cuda"]) == 28
    assert all(len(set(map(str, cases))) == len(cases) for cases in CASES.values())
    assert all(size % 2 for case in EVERY_CASE for size in case.odd().shape)
    assert all(case.odd() != case for case in EVERY_CASE)


@pytest.mark.parametrize("case", [case for case in EVERY_CASE if not case.cupy], ids=str)
def test_every_contender_passes_its_check(case):
    """A GPU case runs here on CPU tensors."""
    for shrunk in case.shrunk(), case.shrunk().odd():
        contest = Contest(shrunk, "cpu")
        for name in "ours", "reference":
            assert measuring.checked_call(contest, name)
        for name in () if case.on_gpu else OTHER_CPU_PEERS:
            try:
                measuring.checked_call(contest, name)
            except ImportError:
                continue


@pytest.mark.parametrize("operator", ["max", "avg"])
@pytest.mark.parametrize("error", [np.nan, 0.001])
def test_one_wrong_element_fails_the_check(operator, error):
    contest = Contest(next(c for c in CASES["cpu"] if c.operator == operator).shrunk(), "cpu")
    result = contest.call("ours")()
    result[-1, -1, -1, -1] += error
    with pytest.raises(AssertionError, match="not PyTorch's"):
        contest.check("ours", result)


@pytest.mark.parametrize(
    ("on_gpu", "must", "seconds", "verdict"),
    [
        (False, 4, {"PyTorch": 4.1, "floor": 0.1}, True),
        (False, 4, {"PyTorch": 3.9, "floor": 0.76}, False),
        (False, 4, {"PyTorch": 0.91, "floor": 0.78}, True),
        (False, 4, {"PyTorch": 0.89, "floor": 0.78}, False),
        (False, "OpenCV", {"PyTorch": 99, "floor": 0.1, "OpenCV": 1.1}, True),
        (False, "OpenCV", {"PyTorch": 99, "floor": 0.1, "OpenCV": 0.9}, False),
        (False, "OpenCV", {"PyTorch": 99, "floor": 0.1}, None),
        (True, 1.5, {"PyTorch": 1.1, "floor": 0.7}, True),
        (True, 1.5, {"PyTorch": 1.1, "floor": 0.6}, False),
        (True, 1.5, {"PyTorch": 0.95, "floor": 0.9}, False),
        (True, 3, {"PyTorch": 0.34}, True),
        (True, 3, {"PyTorch": 0.33}, False),
    ],
)
def test_verdicts(on_gpu, must, seconds, verdict):
    row = {"must": must, "small": "floor" not in seconds}
    assert rendering.holds(row, {"ours": 1, **seconds}, on_gpu) is verdict


def test_saved_runs_are_printed_and_drawn_despite_a_failed_row(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    listed = {"seconds": {"ours": 0.001, "PyTorch": 0.005, "floor": 0.0008}}
    for device, cases in CASES.items():
        rows = [report.new_row(case) | {"listed": listed, "odd": listed} for case in cases]
        if device == "cpu":
            rows[0]["listed"] = {"error": "the process crashed"}
        run = {"device": device, "machine": "a machine", "command": "report.py", "rows": rows}
        (tmp_path / device).write_text(json.dumps(run))
    chart = tmp_path / "chart.png"

    status = report.main(["--from", *[str(tmp_path / d) for d in CASES], "--chart", str(chart)])

    printed = capsys.readouterr().out
    assert status == 1
    assert "**failed**; odd: yes" in printed and "the process crashed" in printed
    assert "| max 2d k2, uint8 | 4096x4096 | 1.00 | 5.00 | 0.800 | 5.00x | 1.25x |" in printed
    assert "28 cells at the listed sizes: 1.25x the floor (at most 1.3x: yes)" in printed
    assert chart.read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def made_up_times(monkeypatch):
    """Give the model calls, in turn, these speed-ups in place of measured ones."""

    def make_up(*ratios):
        ratios = itertools.cycle(ratios)
        monkeypatch.setattr(model_calls, "take_turns", lambda *_: [1e-6, next(ratios) * 1e-6])

    monkeypatch.setattr(measuring, "match_threads", lambda: None)
    return make_up


def test_model_calls_are_checked_and_summed_up(made_up_times, capsys):
    made_up_times(8, 0.5)

    status = model_calls.main(["-s", "cpu", "-k", "alexnet max"])

    printed = capsys.readouterr().out
    assert status == 0
    assert "| cpu-image-contiguous | 2.00x | 4.5x | 1.25x | 0.7x | **no** |" in printed
    assert "| cpu-training-channels-last | 2.00x | 1.4x | 1.25x | 0.8x | yes |" in printed
    assert printed.index("256x13x13, 3, 2, 0, 1, False, False) | 1.0 | 0.5 | 0.50x") < (
        printed.index("64x55x55")
    )


def test_a_wrong_gradient_fails_a_model_call(made_up_times, monkeypatch, capsys):
    def right_only_forward(input, size):
        return input.detach() + (input - input.detach()) * 1.001

    made_up_times(9)
    monkeypatch.setattr("numba_pool.torch.adaptive_avg_pool2d", right_only_forward)

    status = model_calls.main(["-s", "cpu.*contiguous", "-k", "4096x1x1"])

    printed = capsys.readouterr().out
    assert status == 1
    assert "| cpu-image-contiguous | 9.00x | 4.5x | 9.00x | 0.7x | yes |" in printed
    assert "| cpu-training-contiguous |  | 3x |  | 0.9x | **failed** |" in printed
