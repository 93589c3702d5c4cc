"""Every CUDA solution of the course is right on a real GPU. This needs no Jupyter."""

import json

import numpy as np
import pytest
from numba import cuda
from solutions import answer
from time_lessons import run_experiments

from numba_pool import learn
from numba_pool.learn import _gpu
from numba_pool.learn._exercises import COURSE

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]
IN_CUDA = [name for name, exercise in COURSE.items() if exercise.kind in ("cuda", "host")]


def results(solution, trial):
    arguments = trial.fresh()
    if trial.launch is None:
        return {"result": solution(*arguments.values())}
    there = {n: cuda.to_device(a) for n, a in arguments.items() if isinstance(a, np.ndarray)}
    solution[trial.launch](*(arguments | there).values())
    return {name: there[name].copy_to_host() for name in trial.expected}


@pytest.mark.parametrize("name", IN_CUDA)
def test_cuda_solution(name):
    solution, tolerance = answer(name), COURSE[name].tolerance
    for trial in COURSE[name].trials:
        for output, found in results(solution, trial).items():
            expected = trial.expected[output]
            assert found.shape == expected.shape
            np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=trial.title)
    verdict = learn.check(name, solution)
    assert verdict and f"on the {learn.gpu_name()}" in verdict.message, verdict.message


@pytest.mark.slow
def test_the_lessons_experiments_run_and_measure_what_is_saved():
    pytest.importorskip("matplotlib")
    saved = json.loads(_gpu.SAVED_RESULTS.read_text(encoding="utf-8"))["results"]
    measured = run_experiments()
    assert measured.keys() == saved.keys()
    assert all(value > 0 for results in measured.values() for value in results.values())
