"""The package against PyTorch itself: its CPU kernels and, given a GPU, its CUDA kernels."""

import dataclasses

import numpy as np
import pytest
from backends import BACKENDS, DEVICES
from cases import BFLOAT16, CASES, FLOATS, ONE_EACH, assert_same, typical

torch = pytest.importorskip("torch")

import pytorch_peer  # noqa: E402

pytestmark = pytest.mark.slow

IN_PYTORCH = [case for case in CASES if case.in_pytorch]


def resized(operator, shape, **arguments):
    case = typical(operator, len(shape) - 2)
    return dataclasses.replace(case, shape=shape, arguments=arguments, label="large")


# Large enough for several threads, bands and blocks, with no size a multiple of anything.
LARGE = [
    resized("fractional_max_pool", (3, 5, 131, 157), kernel_size=2, output_size=(93, 111), rng=0),
    resized("fractional_max_pool", (2, 3, 31, 37, 53), kernel_size=2, output_ratio=0.7, rng=0),
    resized("max_pool", (3, 5, 131, 157), kernel_size=3, stride=2, padding=1),
    resized("max_pool", (2, 3, 31, 37, 53), kernel_size=2),
    resized("max_unpool", (3, 5, 131, 157), kernel_size=2, output_size=(263, 314)),
    resized("adaptive_avg_pool", (3, 5, 131, 157), output_size=(13, 37)),
    resized("adaptive_max_pool", (3, 5, 131, 157), output_size=(13, 37)),
    resized("avg_pool", (3, 5, 131, 157), kernel_size=2),
    resized("lp_pool", (3, 5, 131, 157), norm_type=2, kernel_size=2),
]


def compare(backend, case, dtype):
    # PyTorch's CPU kernels work in 16 bits where we do not, so it gets the same values widened.
    wide = np.float32 if dtype in (np.float16, BFLOAT16) else dtype

    def narrowed(result):
        if isinstance(result, tuple):
            return result[0].astype(dtype), result[1]
        return result.astype(dtype)

    x = case.input(dtype)
    finite = case.input(dtype, special=case.operator != "lp_pool")
    arguments = case.backward_arguments(finite)
    result = case.forward(backend, x)
    gradient = backend.run(f"{case.name}_backward", **arguments)
    for place in pytorch_peer.DEVICES:
        expected = pytorch_peer.forward(case, x.astype(wide), place)
        assert_same(result, narrowed(expected), case.exact)
        grad_output = arguments["grad_output"].astype(wide)
        expected = pytorch_peer.backward(case, finite.astype(wide), grad_output, place)
        assert_same(gradient, narrowed(expected), exact=False)


# The simulator is slow, and has been through the whole table against the oracle.
PAIRS = [(b, case) for b in BACKENDS for case in IN_PYTORCH if not b.simulated or case in ONE_EACH]


@pytest.mark.parametrize(("backend", "case"), PAIRS, ids=str)
def test_float32(backend, case):
    compare(backend, case, np.float32)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("case", [case for case in ONE_EACH if case.in_pytorch], ids=str)
def test_other_floats(backend, case, dtype):
    case = case.with_planes(2)
    compare(backend, case, dtype)


@pytest.mark.parametrize("backend", [b for b in BACKENDS + DEVICES if not b.simulated], ids=str)
@pytest.mark.parametrize("case", LARGE, ids=str)
def test_large_input(backend, case):
    x = case.input()
    expected = pytorch_peer.forward(case, x)
    assert_same(case.forward(backend, x), expected, case.exact)

    x = case.input(special=False)
    result = pytorch_peer.forward(case, x)
    arguments = case.backward_arguments(x, result)
    expected = pytorch_peer.backward(case, x, arguments["grad_output"])
    assert_same(backend.run(f"{case.name}_backward", **arguments), expected, exact=False)
