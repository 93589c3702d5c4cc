"""`use_kernels` and `explain`."""

import threading

import numpy as np
import pytest
from backends import BACKENDS, CUDA
from cases import DIRECTIONS, ONE_EACH, assert_same, typical

from numba_pool import explain, max_pool1d, use_kernels

SMALL = typical("fractional_max_pool", 2).input()


def runs_tuned():
    """Whether a call on a GPU, where the default is always tuned, gets a tuned kernel now."""
    launches = explain(max_pool1d, CUDA.upload(np.float32([1, 4, 3, 2])), 2)
    return any(launch.kernel.startswith("tuned.") for launch in launches)


def test_choices_nest():
    assert runs_tuned()
    with use_kernels("reference"):
        assert not runs_tuned()
        for choice in ("tuned", "auto"):
            with use_kernels(choice):
                assert runs_tuned()
            assert not runs_tuned()
    assert runs_tuned()


def test_an_exception_restores_the_choice():
    with pytest.raises(KeyError), use_kernels("reference"):
        raise KeyError
    assert runs_tuned()


def in_another_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    (result,) = results
    return result


def test_the_choice_belongs_to_one_thread():
    with use_kernels("reference"):
        assert in_another_thread(runs_tuned)
        assert not runs_tuned()


@pytest.mark.parametrize(("choice", "error"), [("fast", ValueError), (None, TypeError)])
def test_an_unknown_choice(choice, error):
    with pytest.raises(error, match=rf"^use_kernels: .*reference.*{choice}"), use_kernels(choice):
        pass


@pytest.mark.parametrize("backend", [b for b in BACKENDS if b.kernels == "reference"], ids=str)
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_the_reference_choice_launches_no_tuned_kernel(backend, case, direction):
    name, arguments = case.call(direction)
    launches = backend.explain(name, **arguments)
    assert launches
    assert not [launch for launch in launches if launch.kernel.startswith("tuned.")]


def test_a_launch_describes_itself_in_one_line(backend):
    for launch in backend.explain("fractional_max_pool2d", SMALL, (2, 3), (5, 4)):
        line = str(launch)
        assert launch.kernel in line
        assert "\n" not in line
        for dimensions in (launch.grid, launch.block):
            if backend.device == "cpu":
                assert dimensions is None
            else:
                assert [type(size) for size in dimensions] == [int, int, int]
                assert str(dimensions) in line


def test_explain_really_makes_the_call():
    out = np.zeros(2, np.float32)
    explain(max_pool1d, np.float32([1, 4, 3, 2]), kernel_size=2, out=out)
    assert_same(out, np.float32([4, 3]))


def pool_once():
    return max_pool1d(np.float32([1, 4, 3, 2]), 2)


def test_explain_lists_the_launches_of_any_function_and_nests():
    once, inner = explain(pool_once), []
    assert once
    assert explain(lambda: (pool_once(), inner.extend(explain(pool_once)))) == once * 2
    assert inner == once


def test_explain_lists_nothing_else(backend):
    assert backend.explain("max_pool1d", np.zeros((0, 4), np.float32), 2) == []
    assert explain(in_another_thread, pool_once) == []


def test_explain_stops_recording_when_it_returns_or_raises():
    launches = explain(pool_once)
    count = len(launches)
    with pytest.raises(ValueError, match=r"^max_pool1d: "):
        explain(max_pool1d, [1.0], 0)
    pool_once()
    assert len(launches) == len(explain(pool_once)) == count


def test_explain_of_a_result_instead_of_a_function():
    with pytest.raises(TypeError, match=r"^explain: function"):
        explain(pool_once())
