"""An array without gaps, in any axis order, is pooled where it lies or is transposed in tiles."""

import itertools

import numpy as np
import oracle
import pytest
from backends import CPU_TUNED, CUDA_TUNED
from cases import assert_same

from numba_pool import explain

pytestmark = pytest.mark.slow

TUNED = pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)


def stored_in(order, x):
    return np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))


def orders(backend, ndim):
    """The simulator takes every fifth, from Fortran's on."""
    return list(itertools.permutations(range(ndim)))[:: -5 if backend.simulated else -1]


def run(backend, name, *arguments, **options):
    results = []
    launches = explain(lambda: results.append(backend.run(name, *arguments, **options)))
    return results[0], [launch.kernel for launch in launches]


def tied(shape, dtype):
    """No positive numbers, so that zeros of both signs win, and NaNs that differ in their sign."""
    choices = [0.0, -0.0, -1.0, np.nan, -np.nan]
    odds = [0.2, 0.2, 0.5, 0.05, 0.05]
    return np.random.default_rng(0).choice(choices, shape, p=odds).astype(dtype)


@TUNED
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool3d", ((2, 2, 3), 2, (0, 1, 1), (1, 2, 1))),
        ("max_pool2d", ((3, 2),)),
        ("adaptive_max_pool2d", ((2, 3),)),
        ("region_max_pool2d", ([[0, 2, 5], [1, 2, 7]],)),
        ("region_max_pool2d", ([[0, 2, 4], [1, 2, 6]], True)),
    ],
)
def test_maxima_keep_the_row_major_rule_to_the_bit(backend, name, arguments):
    x = tied((2, 4, 5, 7), np.float32)
    _, indices = getattr(oracle, name)(x, *arguments, return_indices=True)
    planes = x.reshape(*x.shape[: -int(name[-2])], -1)
    expected = np.take_along_axis(planes, indices.reshape(*planes.shape[:-1], -1), -1)
    for order in orders(backend, 4):
        result = backend.run(name, stored_in(order, x), *arguments)
        assert result.tobytes() == expected.tobytes(), order


@TUNED
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_sign_of_a_zero_in_fortran_order(backend, dtype):
    x = np.nan_to_num(tied((6, 8), dtype), nan=-2)
    result, kernels = run(backend, "max_pool2d", np.asfortranarray(x), 2)
    assert "transpose_in_tiles" in kernels[0]  # walked where it lies, the wrong zero could win
    assert result.tobytes() == oracle.max_pool2d(x, 2).tobytes()


@TUNED
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("avg_pool3d", ((1, 2, 3), (1, 2, 2), (0, 1, 1), True, False)),
        ("avg_pool2d", ((3, 2), None, (1, 0), True)),
        ("adaptive_avg_pool2d", ((2, 3),)),
        ("lp_pool1d", (2, 3)),
    ],
)
@pytest.mark.parametrize("shape", [(2, 4, 5, 7), (3, 1, 5, 7)], ids=str)
def test_sums(backend, name, arguments, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    expected = getattr(oracle, name)(x, *arguments)
    for order in orders(backend, 4)[:: 1 + backend.simulated]:
        assert_same(backend.run(name, stored_in(order, x), *arguments), expected, exact=False)


@TUNED
@pytest.mark.parametrize("return_indices", [False, True])
@pytest.mark.parametrize(("rank", "shape"), [(1, (2, 3, 2, 13)), (2, (2, 3, 7, 9))], ids=str)
def test_each_plane_keeps_its_own_samples(backend, rank, shape, return_indices):
    """The result is so much smaller that the input would rather be pooled where it lies."""
    rng, name = np.random.default_rng(0), f"fractional_max_pool{rank}d"
    x, samples = rng.random(shape, np.float32), rng.random((*shape[:-rank], rank), np.float32)
    options = {"output_size": 4, "random_samples": samples, "return_indices": return_indices}
    expected = getattr(oracle, name)(x, 2, **options)
    for order in orders(backend, 4) + [(1, 0, 2, 3)] * backend.simulated:
        assert_same(backend.run(name, stored_in(order, x), 2, **options), expected)


@TUNED
def test_the_smaller_of_the_input_and_the_result_is_transposed(backend):
    x = np.asfortranarray(np.random.default_rng(0).integers(99, size=(4, 6, 8), dtype=np.uint8))
    for stride, transposed in (2, -1), (1, 0):
        result, kernels = run(backend, "max_pool3d", x, 2, stride)
        assert len(kernels) == 2 and "transpose_in_tiles" in kernels[transposed]
        assert result.flags.c_contiguous
        assert_same(result, oracle.max_pool3d(x, 2, stride))


@TUNED
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_transposing_tiles_of_every_shape(backend, dtype):
    shapes = [(3, 2, 9, 5)]
    if not backend.simulated:
        shapes += [(2, 650, 401), (2, 17, 3, 70), (2, 3, 4, 5, 67)]
    for shape in shapes:
        x = np.random.default_rng(0).integers(256, size=shape).astype(dtype)
        for order in orders(backend, len(shape))[:: 7 if len(shape) == 5 else 1]:
            out = stored_in(order[::-1], np.zeros_like(x))
            assert_same(backend.max_pool1d(stored_in(order, x), 1, out=out), x)
