"""More planes than a grid has blocks, and more elements than 32 bits can count."""

import os

import numpy as np
import oracle
import pytest
from backends import BACKENDS, CUDA_REFERENCE
from cases import DIRECTIONS, TYPICAL, assert_same, call

from numba_pool import explain, launch

pytestmark = pytest.mark.slow

COMPILED = pytest.mark.parametrize("backend", [b for b in BACKENDS if not b.simulated], ids=str)


def tiled(value, planes):
    """Repeat the seven planes of an array, or of a pair, over leading axes of this shape."""
    if isinstance(value, tuple):
        return tuple(tiled(part, planes) for part in value)
    return np.resize(value, (*planes, *value.shape[1:]))


@COMPILED
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", TYPICAL, ids=str)
def test_66000_images_or_channels(backend, case, direction):
    # Seven does not divide 65,535, so a second slice that starts again from plane 0 shows.
    case = case.with_planes(7)
    name, few = case.call(direction)
    if "rng" in few:
        few["random_samples"] = np.random.default_rng(few.pop("rng")).random((7, case.rank))
    expected = call(oracle, name, few)
    # Both grid axes in 2d; the other ranks, which share its kernels, take one each.
    for planes in [(66_000, 1)] * (case.rank > 1) + [(1, 66_000)] * (case.rank < 3):
        arrays = {"input", "grad_output", "indices", "random_samples"} & set(few)
        many = few | {argument: tiled(few[argument], planes) for argument in arrays}
        if "input_shape" in many:
            many["input_shape"] = (*planes, *case.shape[1:])
        result = call(backend, name, many)
        if isinstance(result, tuple):
            result, indices = result
            assert np.array_equal(indices, tiled(expected[1], planes))
        values = expected[0] if isinstance(expected, tuple) else expected
        # The first planes are right, and the rest repeat them.
        first = result.reshape(-1, *values.shape[1:])[:7]
        assert_same(first, values, case.exact and direction == "forward")
        if backend == CUDA_REFERENCE and direction == "backward":  # atomics come in any order
            assert_same(result, tiled(values, planes), exact=False)
        else:
            assert np.array_equal(result.view(np.int32), tiled(first, planes).view(np.int32))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", TYPICAL, ids=str)
def test_more_planes_than_a_shrunken_grid(monkeypatch, case, direction):
    monkeypatch.setattr(launch, "MAX_GRID", (2**31 - 1, 2, 2))
    case = case.with_planes(*[(3, 1), (3, 3), (1, 3)][case.rank - 1])
    name, arguments = case.call(direction)
    expected = call(oracle, name, arguments)
    results = []
    launches = explain(lambda: results.append(call(CUDA_REFERENCE, name, arguments)))
    assert_same(results[0], expected, exact=False)
    assert max(size for each in launches for size in each.grid[1:]) <= 2


huge = pytest.mark.skipif(
    os.environ.get("NUMBA_POOL_TEST_HUGE") != "1",
    reason="needs about 9 GB of memory: set NUMBA_POOL_TEST_HUGE=1",
)
ROWS, COLUMNS = 2**15 + 2, 2**16  # the last two rows lie past element 2**31


@pytest.fixture
def plane():
    x = np.zeros((ROWS, COLUMNS), np.uint8)
    x[0, 1], x[-1, -1] = 100, 200
    return x


# Two windows: the first two rows, and the last two. Everything else is for the offsets to cross.
LAST = ROWS * COLUMNS - 1
ENDS = {"kernel_size": (2, COLUMNS), "stride": (ROWS - 2, 1)}


@huge
@COMPILED
def test_maxima_in_a_plane_of_more_than_2_to_the_31_elements(backend, plane):
    x = backend.upload(plane)

    def pool(name, **arguments):
        values, indices = backend.run(name, x, **arguments, return_indices=True)
        assert (values.dtype, values.sum(dtype=int)) == (np.uint8, 300), name
        assert (values[0, 0], values[-1, -1]) == (100, 200), name
        assert (indices[0, 0], indices[-1, -1]) == (1, LAST), name

    pool("max_pool2d", **ENDS)
    pool("max_pool2d", kernel_size=(10, 64), ceil_mode=True)
    pool("adaptive_max_pool2d", output_size=(331, 1024))
    pool("region_max_pool2d", edges=[[0, 2, ROWS - 2, ROWS], np.arange(0, COLUMNS + 1, 64)])
    pool("fractional_max_pool2d", kernel_size=2, output_size=(9, 9), random_samples=[0, 0])
    result = backend.max_pool2d(x, 2)
    assert (result[0, 0], result[-1, -1], np.count_nonzero(result)) == (100, 200, 2)


@huge
@COMPILED
def test_sums_in_a_plane_of_more_than_2_to_the_31_elements(backend, plane):
    x = backend.upload(plane)
    assert_same(backend.avg_pool2d(x, **ENDS, divisor_override=1), np.float64([[100], [200]]))
    assert_same(backend.lp_pool2d(x, 1, **ENDS), np.float64([[100], [200]]), exact=False)
    means = backend.adaptive_avg_pool2d(x, (ROWS // 2, 4))
    assert (means[0, 0], means[-1, -1], np.count_nonzero(means)) == (100 / 2**15, 200 / 2**15, 2)
    means = backend.region_avg_pool2d(x, [[ROWS - 2, ROWS], [COLUMNS - 2, COLUMNS]])
    assert_same(means, np.float64([[50]]))


@huge
@COMPILED
def test_more_than_2_to_the_31_elements_in_one_axis_or_in_many_planes(backend, plane):
    line = backend.upload(plane.reshape(-1))
    values, indices = backend.max_pool1d(line, 2**16, return_indices=True)
    assert (values[-1], indices[-1], np.count_nonzero(values)) == (200, LAST, 2)
    values, indices = backend.max_pool1d(line.reshape(ROWS, COLUMNS), 64, return_indices=True)
    assert (values[-1, -1], indices[-1, -1], np.count_nonzero(values)) == (200, COLUMNS - 1, 2)


@huge
@COMPILED
def test_unpooling_into_more_than_2_to_the_31_elements(backend):
    indices = np.array([[1], [LAST]])
    result = backend.max_unpool2d(np.uint8([[100], [200]]), indices, output_size=(ROWS, COLUMNS))
    assert (result[0, 1], result[-1, -1], np.count_nonzero(result)) == (100, 200, 2)


@huge
@COMPILED
def test_gradients_of_more_than_2_to_the_31_elements(backend):
    grad_output, indices, shape = np.float32([[3], [5]]), np.array([[1], [LAST]]), (ROWS, COLUMNS)
    gradient = backend.max_pool2d_backward(grad_output, indices, shape, **ENDS)
    assert (gradient[0, 1], gradient[-1, -1], np.count_nonzero(gradient)) == (3, 5, 2)
    assert_same(backend.max_unpool2d_backward(gradient, indices), grad_output)
    del gradient
    gradient = backend.avg_pool2d_backward(grad_output, shape, **ENDS, divisor_override=1)
    assert (gradient[0, 1], gradient[-1, -1], np.count_nonzero(gradient)) == (3, 5, 4 * COLUMNS)
