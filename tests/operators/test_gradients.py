"""Each backward against its own forward, with no oracle in between."""

import math

import numpy as np
import pytest
from backends import BACKENDS, CUDA_REFERENCE, DEVICES, with_typical_cases
from cases import CASES, MAXIMA, ONE_EACH, TYPICAL, assert_same, call, typical

pytestmark = pytest.mark.slow


def distinct(case):
    """Return positive values so far apart that a small step changes no window's winner."""
    size = math.prod(case.shape)
    return (np.random.default_rng(0).permutation(size).reshape(case.shape) + size) / size


def values(result):
    return result[0] if isinstance(result, tuple) else result


def forward_and_backward(backend, case, x):
    result = case.forward(backend, x)
    arguments = case.backward_arguments(x, result)
    gradient = call(backend, f"{case.name}_backward", arguments)
    return values(result), arguments["grad_output"], gradient


NORMS = [case for case in CASES if case.operator == "lp_pool" and case not in TYPICAL]


@pytest.mark.parametrize("case", TYPICAL + NORMS, ids=str)
def test_finite_differences(backend, case):
    case = case.with_planes()
    x, step = distinct(case), 1e-6
    _, grad_output, gradient = forward_and_backward(backend, case, x)
    if backend.simulated:  # too slow to move each element on its own
        moves = np.random.default_rng(1).normal(size=(1, *x.shape))
    else:
        moves = np.eye(x.size).reshape(x.size, *x.shape)
    for move in moves:
        above, below = (values(case.forward(backend, x + sign * step * move)) for sign in (1, -1))
        slope = np.sum((above - below) * grad_output) / (2 * step)
        assert np.sum(gradient * move) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@with_typical_cases(BACKENDS)
def test_the_backward_is_the_adjoint(backend, case):
    # Every operator scales with its input, so Euler's identity holds for the nonlinear ones too.
    x = distinct(case) - 1.5
    result, grad_output, gradient = forward_and_backward(backend, case, x)
    assert np.sum(result * grad_output) == pytest.approx(np.sum(x * gradient), abs=1e-10)


@pytest.mark.parametrize("norm_type", [0.5, 1, 2, 3, np.inf, -np.inf])
def test_a_zero_window_and_an_unread_element_pass_no_lp_gradient(backend, norm_type):
    x = np.array([0, 0, np.nan, 0, 0, np.inf, np.nan], np.float32)
    gradient = backend.lp_pool1d_backward(np.ones(2, np.float32), x, norm_type, 2, 3)
    np.testing.assert_array_equal(gradient, np.zeros(7))


@pytest.mark.parametrize("norm_type", [1, 3])
def test_powers_that_cancel_pass_no_lp_gradient(backend, norm_type):
    x = np.array([2, -2], np.float32)
    gradient = backend.lp_pool1d_backward(np.ones(1, np.float32), x, norm_type, 2)
    np.testing.assert_array_equal(gradient, [0, 0])


def test_the_unpool_gradient_reaches_every_repeat_of_an_index(backend):
    gradient = backend.max_unpool1d_backward(np.float32([5, 6, 7, 8]), np.array([1, 1, 2]))
    assert_same(gradient, np.float32([6, 6, 7]))


@pytest.mark.parametrize("case", [case for case in TYPICAL if case.operator in MAXIMA], ids=str)
def test_an_index_outside_its_window_is_added_or_refused_but_never_dropped(backend, case):
    name, arguments = case.call("backward")
    arguments["grad_output"] = np.ones_like(arguments["grad_output"])
    arguments["indices"] = np.zeros_like(arguments["indices"])
    expected = np.zeros(case.shape, np.float32)
    expected[(..., *[0] * case.rank)] = math.prod(arguments["indices"].shape[-case.rank :])
    try:
        gradient = call(backend, name, arguments)
    except IndexError as error:
        assert name in str(error)
    else:
        assert_same(gradient, expected)


REPEATABLE = [b for b in BACKENDS + DEVICES if b != CUDA_REFERENCE and not b.simulated]


@pytest.mark.parametrize("backend", REPEATABLE, ids=str)
@pytest.mark.parametrize("case", [*ONE_EACH, typical("max_pool", 2)], ids=str)
def test_gradients_have_the_same_bits_every_run(backend, case):
    case = case.with_planes(40, 7)
    name, arguments = case.call("backward")
    noise = np.random.default_rng(0).normal(size=arguments["grad_output"].shape)
    arguments["grad_output"] = noise.astype(np.float32)
    assert len({call(backend, name, arguments).tobytes() for _ in range(5)}) == 1
