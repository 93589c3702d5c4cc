"""A GPU's tuned kernels for the pooling operators: tiny calls, and large ones on a real GPU."""

import numpy as np
import pytest
from backends import CPU_REFERENCE, CUDA_TUNED, SIMULATED
from hypothesis import given, settings
from tuned_checks import (
    EDGES,
    HALF_LAST,
    LARGE,
    LAST,
    assert_close,
    assert_same_bits,
    awkward,
    calls,
    compare,
    exercise,
    label,
)

import numba_pool

DIRECT, GROUPS = "fold_across_images", "fold_in_groups"
GATHER, COLOURS = "gather_backward", "scatter_by_colour"
HUGE = 2**30  # a stride that calls for 64-bit indices, as a huge array does
CUDA_CHOICES = [
    # A thread to a window, in several images at once. The last thread has fewer than the others.
    (DIRECT, "max", (3, 3, 4, 5), (3, 2, 1), {}),
    (DIRECT, "max", (1, 5, 4, 5), (3, (HUGE, 2), 1), {}),
    (DIRECT, "fractional_max", (5, 2, 4, 5), (2, (2, 3)), LAST),
    (DIRECT, "fractional_max", (1, 3, 3, 4, 5), (2, (2, 2, 3)), {}),
    (DIRECT, "avg", (1, 5, 1, 15), ((1, 7),), {}),
    # One image, whose rows of windows serve as images.
    (DIRECT, "avg", (1, 1, 11, 5), ((3, 2), 2), {}),
    # Channels one at a time, and in vectors of 2, 4 and 8.
    (DIRECT, "max", (4, 3, 4, 5), (3, 2, 1), LAST),
    (DIRECT, "max", (5, 2, 4, 5), (2, 1, 1, 2), LAST),
    (DIRECT, "lp", (2, 6, 4, 5), (2, 2, 1), LAST),
    (DIRECT, "avg", (3, 8, 4, 5), (3, 2, 1), LAST),
    (DIRECT, "avg", (3, 16, 3, 4), (3, 1, 1, False, False), HALF_LAST),
    # Too few images, so a thread loads a whole row of its window at once.
    (DIRECT, "max", (1, 3, 4, 5), (3, 2, 1), {}),
    (DIRECT, "adaptive_avg", (1, 1, 7, 8), ((3, 5),), {}),
    # Groups of one thread, of neighbouring threads, and of interleaved ones.
    (GROUPS, "lp", (1, 1, 4, 4), (3, 2, 1), {}),
    (GROUPS, "avg", (1, 2, 4, 3, 5), ((3, 3, 2), (1, 3, 2), (1, 0, 1), True, False), {}),
    (GROUPS, "lp", (1, 1, 3, 37), (3, (2, 17), None, True), {}),
    (GROUPS, "max", (1, 2, 2, 24), ((2, 12), (HUGE, 12)), {}),
    (GROUPS, "adaptive_max", (1, 1, 9, 33), ((2, 1),), {}),
    (GROUPS, "adaptive_avg", (1, 5, 7, 7), (1,), {}),
    (GROUPS, "adaptive_max", (1, 8, 4, 5), (1,), LAST),
    (GROUPS, "adaptive_avg", (1, 16, 3, 9), (1,), HALF_LAST),
    ("divide_gradient", "adaptive_avg", (3, 3, 4, 5), ((3, 7),), {}),
    ("divide_gradient", "lp", (3, 3, 4, 5), (2.5, 2, 1), {}),
    (GATHER, "avg", (3, 3, 4, 5), (3, 2, 1, False, False), {}),
    (GATHER, "lp", (3, 3, 4, 5), (-np.inf, 2, 1), {}),
    (GATHER, "max", (1, 1, 11, 9), (3, 1), {}),
    (GATHER, "fractional_max", (1, 1, 11, 9), (2, (10, 8)), {}),
    (GATHER, "max", (1, 1, 11, 9), (2, 2, 0, 2), {}),
]


@pytest.mark.parametrize("choice", CUDA_CHOICES, ids=label)
def test_each_cuda_kernel(choice):
    kernel, family, shape, window, options = choice
    seed = 2 + CUDA_CHOICES.index(choice) % 2  # an odd seed asks for a maximum without indices too
    assert kernel in exercise(CUDA_TUNED, family, shape, window, seed, **options)


@pytest.mark.parametrize(
    ("family", "shape", "window", "dtype"),
    [
        ("max", (2, 3, 700), ((2, 3), (1, 2), 1), np.float32),
        pytest.param("max", (1, 9, 30, 40), (3, 2, 1), np.float16, marks=pytest.mark.slow),
        pytest.param("region_max", (1, 70, 30), (EDGES, True), np.float32, marks=pytest.mark.slow),
    ],
)
def test_the_gradient_of_a_large_plane_is_scattered_by_colour(family, shape, window, dtype):
    name = f"{family}_pool{len(shape) - 1}d"
    values, indices = CPU_REFERENCE.run(
        name, awkward(shape, 2, dtype), *window, return_indices=True
    )
    arguments = awkward(values.shape, 3, dtype, finite=True), indices, shape, *window
    _, names = compare(
        CUDA_TUNED, f"{name}_backward", assert_close, *arguments, check_indices=False
    )
    assert COLOURS in names


@pytest.mark.parametrize("value", [1e10, 1e-12])
def test_powers_that_leave_the_range_of_float32(value):
    x = np.full(8192 if not SIMULATED else 16, value, np.float32)
    norms = CUDA_TUNED.lp_pool1d(x, 4, 2)
    np.testing.assert_allclose(norms, value * 2**0.25, 1e-6)
    gradient = CUDA_TUNED.lp_pool1d_backward(np.ones_like(norms), x, 4, 2)
    np.testing.assert_allclose(gradient, 2**-0.75, 1e-6)


@pytest.mark.parametrize("shape", [(8, 4, 6), (1, 4, 6)])
def test_pooling_and_reduce_windows_reach_the_same_kernel(shape):
    x = CUDA_TUNED.upload(awkward(shape, 0))
    (pooling,) = numba_pool.explain(numba_pool.max_pool2d, x, 2)
    (reducing,) = numba_pool.explain(numba_pool.reduce_windows, x, "max", 2, axis=(1, 2))
    assert pooling == reducing


@pytest.mark.parametrize(
    ("name", "window", "stray"),
    [
        ("max", (2, 1, 0, 2), 1),
        ("max", (3, 1), 3),
        ("adaptive_max", (), 3),
        ("fractional_max", (2,), 5),
    ],
)
def test_a_gather_refuses_an_index_that_it_would_not_find(name, window, stray):
    gradient, indices = np.ones(4, np.float32), np.array([stray, 1, 4, 5])
    with pytest.raises(IndexError, match=f"holds {stray}, which is outside that output's window"):
        CUDA_TUNED.run(f"{name}_pool1d_backward", gradient, indices, (6,), *window)


@settings(max_examples=6 if SIMULATED else 150, deadline=None, derandomize=True, database=None)
@given(calls(6 if SIMULATED else 150))
def test_any_cuda_call(call):
    assert "tuned." in exercise(CUDA_TUNED, *call)


@pytest.mark.gpu
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        *LARGE,
        ("adaptive_max", (67, 61, 13, 50), ((2, 3),)),
        ("adaptive_max", (2, 3, 501, 499), (1,)),
        ("adaptive_avg", (2, 3, 501, 499), (1,)),
        # Threads go round their loop over images several times.
        ("max", (131, 24, 45, 47), (3, 1, 1)),
        ("avg", (131, 24, 45, 47), (3, 1, 1, False, False)),
        ("lp", (131, 24, 45, 47), (2, 2)),
        ("adaptive_max", (3, 2, 171, 93), ((51, 40),)),
        ("max", (3, 5, 61, 67), (13, 1, 6)),
        ("max", (1, 2, 21, 33, 47), (7, 1, 3)),
    ],
    ids=str,
)
def test_large_cuda_calls(call, channels_last):
    assert "tuned." in exercise(CUDA_TUNED, *call, seed=2, channels_last=channels_last)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 40, 70, 70), (1, 4, 300, 300)])
def test_unpooling_large_volumes(shape):
    x = awkward(shape, 2, finite=True)
    values, indices = numba_pool.max_pool3d(x, 3, 2, 1, return_indices=True)
    values = np.random.default_rng(0).random(values.shape, np.float32)
    _, names = compare(
        CUDA_TUNED, "max_unpool3d", assert_same_bits, values, indices, output_size=shape
    )
    assert "find_reach" in names


@pytest.mark.parametrize(
    ("size", "channels"), [(15_000, 1), pytest.param(25_000, 3, marks=pytest.mark.slow)]
)
def test_unpooling_an_image_of_several_tiles(size, channels):
    """The indices repeat. In the larger image, they also land many tiles apart."""
    rng = np.random.default_rng(0)
    indices = rng.choice(rng.integers(0, size, 40), (60, channels))
    values = rng.random(indices.shape, np.float32)
    arguments = {"output_size": size, "channels_last": True, "check_indices": False}
    _, names = compare(CUDA_TUNED, "max_unpool1d", assert_same_bits, values, indices, **arguments)
    assert "find_reach" in names
