"""The CPU's tuned backward passes and unpooling, against the reference kernels."""

import functools
import tracemalloc

import numba
import numpy as np
import pytest
from backends import CPU_TUNED
from cases import BFLOAT16
from tuned_checks import assert_close, assert_same_bits, awkward, compare

import numba_pool

slow = pytest.mark.slow
both_layouts = pytest.mark.parametrize("channels_last", [False, True])
HALVES = [np.float16, BFLOAT16]


def laid_out(shape, channels_last):
    return (shape[0], *shape[2:], shape[1]) if channels_last else shape


def random_indices(shape, points, order):
    indices = np.random.default_rng(0).integers(0, points, shape)
    return np.sort(indices, axis=None).reshape(shape) if order == "rising" else indices


@both_layouts
@pytest.mark.parametrize("order", ["rising", "anywhere"])
@pytest.mark.parametrize(
    ("shape", "points"),
    [((1, 1, 1), 1), ((3, 5, 7), 9), ((1, 3, 1500), 50_000), ((1, 1, 9), 2**18)],
)
def test_unpooling_zeroes_everything_once_and_the_last_index_wins(
    shape, points, order, channels_last
):
    """The larger ones have fewer images than there are threads, so they are cut into parts."""
    run = functools.partial(compare, CPU_TUNED, channels_last=channels_last)
    values = awkward(laid_out(shape, channels_last), 3)
    indices = random_indices(values.shape, points, order)
    unpooled, names = run("max_unpool1d", assert_same_bits, values, indices, output_size=points)
    assert "tuned.scatter_in_cache" in names
    assert "tuned.take_flat" in run("max_unpool1d_backward", assert_same_bits, unpooled, indices)[1]


@both_layouts
@pytest.mark.parametrize("stray", [-1, 8, 2**62, -(2**63)])
def test_a_stray_index_is_refused_or_else_ignored(stray, channels_last):
    values, indices = np.ones((3, 3), np.float32), np.full((3, 3), 2)
    indices[2, 2] = stray
    calls = [
        ("max_unpool1d", (values, indices), {"output_size": 8}),
        (
            "max_unpool1d_backward",
            (np.ones((8, 3) if channels_last else (3, 8), "f4"), indices),
            {},
        ),
        ("max_pool1d_backward", (values, indices, (8, 3) if channels_last else (3, 8), 4, 2), {}),
    ]
    for name, args, options in calls:
        options["channels_last"] = channels_last
        with pytest.raises(IndexError, match=f"holds {stray}, outside a plane of 8"):
            CPU_TUNED.run(name, *args, **options)
        compare(CPU_TUNED, name, assert_same_bits, *args, check_indices=False, **options)


@both_layouts
@pytest.mark.parametrize("dtype", [np.float32, *(pytest.param(t, marks=slow) for t in HALVES)])
def test_a_maximum_adds_up_in_the_same_order_as_one_thread(dtype, channels_last):
    shape, rng = (
        laid_out((1, 2 if channels_last else 1, 150_000), channels_last),
        np.random.default_rng(0),
    )
    gradient = rng.random(laid_out((1, shape[-1] if channels_last else 1, 149_996), channels_last))
    starts = np.arange(149_996)[:, None] if channels_last else np.arange(149_996)
    args = gradient.astype(dtype), starts + rng.integers(0, 5, gradient.shape), shape, 5, 1
    _, names = compare(
        CPU_TUNED, "max_pool1d_backward", assert_same_bits, *args, channels_last=channels_last
    )
    assert "tuned.scatter_in_cache" in names


AVERAGES = [
    ("avg", (3, 2, 1), {}),
    ("avg", (3, 1, 1), {"count_include_pad": False}),
    ("avg", ((1, 2), (2, 3)), {"ceil_mode": True}),  # which leaves elements in no window
    pytest.param("avg", (2, 1, [(1, 0), (0, 1)]), {"dilation": (2, 3)}, marks=slow),
    pytest.param("avg", ((7, 9), (1, 2), "same"), {"divisor_override": -3}, marks=slow),
    pytest.param("adaptive_avg", ((4, 40),), {}, marks=slow),
    pytest.param("region_avg", ([[1, 2, 9], [3, 4, 11, 18]], True), {}, marks=slow),
]


@both_layouts
@pytest.mark.parametrize(("family", "window", "options"), AVERAGES)
def test_an_average_gathers_from_the_windows_that_cover_it(family, window, options, channels_last):
    shape, options = (
        laid_out((2, 3, 10, 21), channels_last),
        options | {"channels_last": channels_last},
    )
    with numba_pool.use_kernels("reference"):
        pooled = getattr(numba_pool, f"{family}_pool2d")(np.ones(shape, "f4"), *window, **options)
    args = (
        awkward(pooled.shape, 1, finite=True),
        shape,
        *(() if family == "adaptive_avg" else window),
    )
    _, names = compare(CPU_TUNED, f"{family}_pool2d_backward", assert_close, *args, **options)
    assert names.startswith("tuned.") and "backward_cpu" not in names


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=slow)])
def test_a_global_average_fills_its_planes(dtype):
    gradient = awkward((2, 3, 1, 1), 2, dtype)
    args = "adaptive_avg_pool2d_backward", assert_close, gradient, (2, 3, 7, 7)
    assert "tuned.fill_planes" in compare(CPU_TUNED, *args)[1]


@pytest.mark.parametrize(
    "power", [2, *(pytest.param(p, marks=slow) for p in (1, 3, 0.5, -2, np.inf, -np.inf))]
)
def test_lp_pooling_with_zeros_and_partial_windows(power):
    x = awkward((2, 3, 9, 12), 0, finite=True)
    x = np.abs(x) + 1 if power in (0.5, -2) else x
    x[0, 0] = 0  # a power below 1 has an infinite slope at 0, unless the whole window is zeros
    args = awkward((2, 3, 4, 6), 1, finite=True), x, power, 3, 2, True
    assert (
        "tuned.multiply_slopes" in compare(CPU_TUNED, "lp_pool2d_backward", assert_close, *args)[1]
    )


@pytest.mark.parametrize("length", [8, 8192])
@pytest.mark.parametrize("value", [1e30, 1e10, 1e-12, 1e-30])
@pytest.mark.parametrize("power", [2, pytest.param(4, marks=slow)])
def test_lp_pooling_is_right_near_overflow_and_underflow(power, value, length):
    x, gradient = np.full(length, value, np.float32), np.ones(length // 2, np.float32)
    found = CPU_TUNED.lp_pool1d_backward(gradient, x, power, 2)
    np.testing.assert_allclose(found, 2 ** (1 / power - 1), 1e-6)


@both_layouts
def test_windows_with_unequal_counts_are_divided_a_few_images_at_a_time(channels_last):
    images = 2 * numba.config.NUMBA_NUM_THREADS + 3
    shape = laid_out((images, 11, 120, 121), channels_last)
    args = awkward(shape, 1, finite=True), shape, 3, 1, 1
    options = {"count_include_pad": False, "channels_last": channels_last}
    _, names = compare(CPU_TUNED, "avg_pool2d_backward", assert_close, *args, **options)
    assert names.count("tuned.divide_by_counts") > 1


@pytest.mark.parametrize("block", [(1024, 2048), (128, 128), (1, 4096), (2048, 1)])
def test_the_gradient_of_large_windows_needs_little_memory(block):
    shape = 2048, 4096
    grad_output = np.random.default_rng(0).random(np.floor_divide(shape, block), np.float32)
    out = numba_pool.avg_pool2d_backward(grad_output, shape, block, divisor_override=1)
    tracemalloc.start()
    out = numba_pool.avg_pool2d_backward(grad_output, shape, block, divisor_override=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - out.nbytes < 3 * 2**20 * numba.get_num_threads()
    np.testing.assert_array_equal(out, grad_output.repeat(block[0], 0).repeat(block[1], 1))
