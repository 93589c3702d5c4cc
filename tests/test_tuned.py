"""Tuned kernels against reference ones, on both sides of every condition that picks a kernel."""

import functools
import importlib
import re

import numba
import numpy as np
import pytest
from backends import CPU_REFERENCE, CPU_TUNED, CUDA_TUNED, SIMULATED
from hypothesis import given, settings
from hypothesis import strategies as st

import numba_pool
from numba_pool._core import memo


@pytest.fixture
def limits(monkeypatch):
    """Set thresholds, named as `module__CONSTANT`, so that small arrays fall on their far side."""

    def change(**values):
        for key, value in values.items():
            module, name = key.split("__")
            package = "numba_pool" if module == "launch" else "numba_pool.tuned"
            module = module.replace("_", ".", 1)
            monkeypatch.setattr(importlib.import_module(f"{package}.{module}"), name, value)
        memo.forget()

    yield change
    memo.forget()


def awkward(shape, seed, dtype=np.float32, finite=False):
    """Few distinct values, so that ties are common, with both zeros, infinities and NaN."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-3, 4, shape).astype(dtype)
    if np.dtype(dtype).kind == "f":
        specials = [-0.0] if finite else [-0.0, -np.inf, np.inf, np.nan][: 1 + seed % 4]
        places = rng.random(shape) < 0.04
        x[places] = rng.choice(specials, places.sum())
        if not finite and seed % 5 == 0:
            x[x < 2] = -np.inf
    return x


def assert_same_bits(ours, reference):
    np.testing.assert_array_equal(ours, reference, strict=True)
    if ours.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(ours), np.signbit(reference))


def assert_close(ours, reference):
    tolerance = 4 * np.finfo(reference.dtype).eps
    scale = np.nanmax(np.abs(reference[np.isfinite(reference)]), initial=1.0)
    assert (ours.shape, ours.dtype) == (reference.shape, reference.dtype)
    np.testing.assert_allclose(ours, reference, tolerance, tolerance * scale)


def compare(backend, name, check, *args, **kwargs):
    """Check one call against the CPU's reference kernel. Give the result and the kernels' names."""
    reference = CPU_REFERENCE.run(name, *args, **kwargs)
    function, args, kwargs = backend._bind(name, args, kwargs)
    results = []
    with backend.active():
        launches = numba_pool.explain(lambda: results.append(function(*args, **kwargs)))
    ours = backend.download(results[0])
    for pair in zip(ours, reference, strict=True) if type(ours) is tuple else [(ours, reference)]:
        check(*pair)
    return reference, " ".join(launch.kernel for launch in launches)


def exercise(backend, family, shape, window, seed=0, dtype=np.float32, channels_last=False):
    """Run an operator forward and backward, and name every kernel that ran."""
    rank = len(shape) - 2
    name, options = f"{family}_pool{rank}d", {"channels_last": channels_last}
    if channels_last:
        shape = (shape[0], *shape[2:], shape[1])
    run = functools.partial(compare, backend, **options)
    x = awkward(shape, seed, dtype, finite="max" not in family)
    if "max" in family:
        more = {"rng": seed} if family == "fractional_max" else {}
        (y, indices), names = run(name, assert_same_bits, x, *window, return_indices=True, **more)
        if seed % 2:
            names += run(name, assert_same_bits, x, *window, **more)[1]
        shared = {"fractional_max": window[:1], "adaptive_max": ()}.get(family, window)
        arguments = indices, shape, *shared
    else:
        y, names = run(name, assert_close, x, *window)
        arguments = (
            (x, *window) if family == "lp" else (shape, *window * (family != "adaptive_avg"))
        )
    if np.dtype(dtype).kind != "f":
        return names
    gradient = awkward(y.shape, seed + 1, dtype, finite=True)
    return f"{names} {run(f'{name}_backward', assert_close, gradient, *arguments)[1]}"


EDGES = [[1, 2, 5, 9], [0, 3, 4, 11, 12, 13, 14, 20, 27, 28, 30]]
LAST, BYTES = {"channels_last": True}, {"dtype": np.uint8}
TURNED_MAX = "max_across_channels[registers=4, turned"
TURNED_SUM = "add_across_channels[registers=4, turned"
HALF_LAST = LAST | {"dtype": np.float16}

CPU_CHOICES = [
    ("(0,), phases=(0,), stride=1", "max", (2, 3, 9, 30), (2, 1), {}),
    ("padded=True, phases=(0, 1), stride=2", "max", (2, 3, 9, 30), (3, 2, 1), {}),
    ("stride=2, width=2", "max", (1, 2, 5, 150), (2,), {"dtype": np.uint8}),
    ("stride=3, width=3", "max", (2, 3, 10, 61), (3, 3, 1, 1, True), {}),
    ("stride=8, width=8", "max", (2, 3, 150), (8,), {}),
    ("columns_first", "max", (2, 3, 150), (9,), {}),
    ("(0,), phases=(0,), with_indices", "max", (2, 3, 13, 61), (6, 5), {}),
    ("columns_first", "max", (2, 3, 15, 71), (7, 6), {}),
    ("(0,), phases=(0,), with_indices", "max", (2, 3, 9, 30), (2, 2, 0, 2), {}),
    ("columns_first", "max", (2, 3, 9, 30), (2, 2, 1, 2), {}),
    ("columns_first", "adaptive_max", (2, 3, 9, 30), ((4, 47),), {}),
    ("columns_first", "region_max", (2, 3, 9, 30), (EDGES, True), {}),
    ("phases=(0,), width=2", "fractional_max", (2, 3, 9, 30), (2, (6, 21)), {}),
    ("phases=(0,), width=2", "fractional_max", (1, 2, 5, 9, 30), (2, (3, 6, 29)), {}),
    ("padded=True, phases=(0,), stride=1", "max", (1, 2, 20, 30), (4, 1, 2), {}),
    ("max_along_runs", "max", (2, 3, 150), (10, 7, 4), {}),
    ("max_along_runs", "adaptive_max", (2, 3, 7, 7), (1,), {}),
    ("max_along_runs", "adaptive_max", (1, 2, 5, 19, 200), ((2, 2, 3),), {}),
    ("max_along_runs", "region_max", (2, 3, 90), ([1, 2, 5, 60, 90], True), {"dtype": np.uint8}),
    ("columns_first", "max", (1, 2, 14, 126), ((7, 63),), {}),
    ("columns_first", "max", (2, 3, 150), (10, 7, 0, 2), {}),
    ("max_by_doubling", "max", (1, 2, 20, 30), (5, 1, 2), {}),
    ("max_by_doubling", "max", (1, 2, 9, 20, 30), ((5, 7, 9), 2, (2, 6, 8), (1, 2, 2)), {}),
    ("max_by_doubling", "max", (2, 3, 20, 30), (7, 1, "same"), LAST),
    ("max_by_doubling", "max", (1, 2, 6, 7), (2**31 - 1, 1, "same"), {}),
    ("max_by_doubling", "max", (1, 2, 6, 7), (41, 1, 40), {}),
    ("columns_first", "max", (1, 2, 6, 7), (401, 9, 400), {}),
    ("max_by_doubling", "fractional_max", (1, 2, 40, 50), (9, (25, 31)), {}),
    ("doubling[per_channel", "fractional_max", (2, 11, 40, 50), (9, (25, 31)), LAST),
    ("doubling[per_channel", "fractional_max", (1, 3, 12, 14, 20), (5, (7, 8, 15)), LAST),
    ("doubling[per_channel", "fractional_max", (2, 11, 9, 10), (2, (5, 7)), LAST),
    ("max_across_channels[registers=1", "max", (2, 3, 7, 30), (3, 2, 1), LAST),
    ("max_across_channels[registers=1", "max", (2, 15, 7, 9), (3, 2, 1), LAST),
    ("max_across_channels[registers=1", "max", (1, 3, 7, 90), (3, 4, 1), LAST),
    ("max_across_channels[registers=2", "max", (2, 16, 7, 31), (3, 2, 1, 2), LAST),
    ("max_across_channels[registers=2", "max", (1, 31, 7, 9), (3, 2, 1), LAST),
    ("max_across_channels[registers=4, with", "region_max", (1, 32, 9, 30), (EDGES, True), LAST),
    ("max_across_channels[registers=4, with", "max", (1, 33, 12, 13), ((5, 7), 1, (2, 3)), LAST),
    ("max_by_doubling", "max", (1, 33, 12, 13), ((5, 9), 1, (2, 4)), LAST),
    ("max_across_channels[registers=4, with", "adaptive_max", (1, 100, 9, 9), (1,), LAST),
    ("max_across_channels[registers=4, with", "adaptive_max", (2, 70, 1, 1), (1,), {}),
    ("slide_along_rows[channels=(0, 1, 2),", "max", (2, 3, 7, 31), (3, 2, 1), LAST),
    ("slide_along_rows[channels=(0, 1, 2),", "max", (2, 3, 5, 91), (2,), LAST | BYTES),
    ("13, 14), padded", "max", (1, 15, 3, 16), (3, 1, 1), LAST),
    ("slide_along_rows", "max", (3, 5, 9, 30), (3, 2, 1), {}),
    ("max_across_channels[registers=2, turned", "max", (4, 4, 9, 30), (3, 2, 1), {}),
    (TURNED_MAX, "max", (3, 11, 8, 30), (2,), {}),
    ("slide_along_rows", "max", (3, 11, 8, 32), (2,), {}),
    (TURNED_MAX, "adaptive_max", (3, 11, 8, 100), ((3, 7),), {}),
    (TURNED_MAX, "adaptive_max", (1, 32, 64, 128), ((3, 7),), {}),
    ("columns_first", "adaptive_max", (1, 32, 65, 128), ((3, 7),), {}),
    (TURNED_MAX, "adaptive_max", (11, 3, 1, 1), (1,), {}),
    (TURNED_MAX, "max", (1, 33, 9, 30), (3, 2, 1), {"dtype": np.float16}),
    ("add_across_channels[registers=2]", "avg", (2, 16, 7, 33), (3, 2, 1), LAST),
    ("rows_then_columns[channels=(0,)]", "avg", (2, 15, 7, 9), (3, 2, 1), LAST),
    ("rows_then_columns[channels=(0,)]", "avg", (2, 3, 7, 30), (3, 2, 1), LAST),
    ("columns[channels=(0, 1, 2), few=3", "avg", (2, 3, 7, 31), (3, 2, 1, True, False), LAST),
    ("add_across_channels[registers=4]", "avg", (1, 100, 49, 16), ((49, 15),), LAST),
    ("add_across_channels[registers=4]", "avg", (1, 100, 50, 16), ((50, 15),), LAST),
    ("stream", "avg", (1, 100, 5, 17), ((5, 16),), LAST),
    ("stream", "adaptive_avg", (2, 32, 7, 9), (1,), LAST),
    ("stream", "adaptive_avg", (2, 33, 4, 7, 50), ((2, 2, 3),), HALF_LAST),
    ("stream", "avg", (1, 40, 5, 50), ((3, 17), (3, 16), (1, 8), True, False), LAST),
    ("stream", "avg", (1, 40, 5, 50), ((3, 17), (3, 16), (1, 8), True, True, 5), LAST),
    ("stream", "region_avg", (1, 33, 9, 60), ([[1, 4, 8], [1, 2, 30, 58]], True), LAST),
    ("add_across_channels[registers=4]", "adaptive_avg", (2, 70, 1, 1), (1,), {}),
    ("add_across_channels[registers=4, uneven", "region_avg", (1, 33, 9, 30), (EDGES, True), LAST),
    (TURNED_SUM, "adaptive_avg", (2, 17, 7, 7), (7,), {}),
    (TURNED_SUM, "avg", (1, 32, 3, 70), ((1, 7),), {}),
    ("rows_then_columns", "avg", (1, 32, 3, 70), ((1, 8),), {}),
    (TURNED_SUM, "avg", (1, 32, 3, 24), ((1, 8),), {}),
    ("few=1, stride=1", "avg", (2, 3, 9, 30), (3, 1, 1), {}),
    ("few=1, stride=2, uneven", "avg", (2, 3, 9, 30), (3, 2, 1, True, False), {}),
    ("columns[channels=(0,), few=1]", "avg", (2, 3, 9, 30), (3, 3, 1, False, True, 5), {}),
    ("columns[channels=(0,), few=1]", "avg", (1, 2, 3, 3), (7, 1, 3), {}),
    ("few=1, uneven", "adaptive_avg", (1, 2, 150, 100), (3,), {}),
    ("few=1, uneven", "region_avg", (2, 3, 9, 30), (EDGES, True), {}),
    ("columns[channels=(0,), uneven", "adaptive_avg", (2, 11, 9, 30), ((4, 7),), LAST),
    ("add_along_runs[uneven", "adaptive_avg", (1, 2, 150, 200), (3,), {}),
    ("add_along_runs ", "avg", (2, 3, 150), (21, 20, 4), {}),
    ("spread_along_runs[uneven", "adaptive_avg", (2, 1, 2048), (3,), {}),
    ("spread_along_runs ", "avg", (2, 1, 2048), (4, 5, 2), {}),
    ("rows_then_columns[backward", "avg", (2, 1, 2047), (4, 5, 2), {}),
    ("sum_by_doubling ", "avg", (1, 2, 20, 30), ((8, 8), 1, 4), {}),
    ("sum_by_doubling ", "avg", (1, 1, 9, 11, 20), ((5, 7, 11), (1, 2, 1), 3, True, True, 4), {}),
    ("sum_by_doubling[uneven", "avg", (2, 3, 20, 30), (13, (1, 2), 6, True, False), LAST),
    ("few=1, stride=2, terms=1", "lp", (2, 3, 9, 30), (2, 3, 2), {}),
    ("few=1, stride=2]", "lp", (2, 3, 9, 31), (1, 3, 2), {}),
    ("few=1, terms=2", "lp", (2, 3, 9, 31), (4, 3, 3, True), {}),
    ("few=1, terms=3", "lp", (2, 3, 9, 31), (10, 3, 3, True), {}),
    ("spread_along_runs[terms=1", "lp", (2, 1, 2048), (2, 100), {}),
    ("sum_by_doubling[terms=1", "lp", (1, 2, 60, 70), (2, 15, 1), {}),
    ("doubling[by_magnitude", "lp", (2, 3, 9, 30), (np.inf, 3, 2, True), {}),
    ("doubling[by_magnitude", "lp", (2, 3, 9, 30), (-np.inf, 7, 1), LAST),
    ("doubling[by_magnitude", "lp", (2, 3, 9, 30), (np.inf, 2), {"dtype": np.int8}),
    ("planes[registers=2] tuned.fill_whole", "adaptive_avg", (5, 7, 1, 2), (1,), {}),
    ("planes[registers=2] tuned.fill_whole", "adaptive_avg", (5, 7, 15, 17), (1,), {}),
    ("planes[registers=4] tuned.fill_whole", "adaptive_avg", (1, 3, 16, 16), (1,), {}),
    ("planes[registers=4] tuned.fill_whole", "avg", (1, 3, 50, 51), ((50, 51),), {}),
    ("scatter_in_cache[add=True, halves", "max", (2, 3, 9, 30), (3, 2, 1), {"dtype": np.float16}),
]


SMALL_TASKS = {"cpu_threads__PARALLEL_WORK": 0, "cpu_tiles__LEAST_TASK": 16}
SMALL_TASKS |= {"cpu_tiles__GOOD_TASK": 16}


def label(choice):
    return f"{choice[1]}-{'x'.join(map(str, choice[2]))}-{choice[0].strip()}"


@pytest.mark.parametrize("choice", CPU_CHOICES, ids=label)
@pytest.mark.parametrize("tiled", [False, True], ids=["whole", "in-tiles"])
def test_each_cpu_kernel(choice, tiled, limits):
    kernel, family, shape, window, options = choice
    if tiled:
        limits(**SMALL_TASKS, cpu_tiles__ROW=16, cpu_runs__ROW=32, cpu_channels__CACHED=0)
        limits(cpu_doubling__SCRATCH=64, cpu_scatter__SCRATCH=100)
    without_indices_too = "doubling" in kernel or "runs" in kernel
    for seed in (0, 1, 3, 5) if without_indices_too else (0, 2, 6, 10):
        assert kernel in exercise(CPU_TUNED, family, shape, window, seed, **options) + " "


@pytest.mark.parametrize(
    ("streamed", "channels", "dtype", "window"),
    [
        (True, 32, "f4", (16,)),
        (False, 31, "f4", (16,)),
        (False, 32, "f4", (15,)),
        (False, 32, "f4", (16, 16, 0, 2)),
        (True, 33, "f2", (17, 10, 8, 1, True)),
        (False, 33, "f2", (17, 9, 8, 1, True)),
        (True, 201, "f4", (21,)),
        (True, 128, "u1", (50,)),
        (False, 127, "u1", (50,)),
    ],
)
def test_wide_windows_stream_past_their_maxima(streamed, channels, dtype, window, limits):
    limits(cpu_streams__MOST_CHANNELS=64)
    run = functools.partial(compare, CPU_TUNED, "max_pool1d", assert_same_bits, channels_last=True)
    for seed in 0, 1, 3, 4:
        x = awkward((2, 100, channels), seed, dtype)
        x[(x > 0) & (seed == 4)] = 0  # so that zeros of both signs tie
        assert ("stream_wide_windows" in run(x, *window)[1]) == streamed


def test_a_window_too_long_for_scratch_is_left_to_the_reference(limits):
    limits(cpu_tiles__LONGEST_ROW=6)
    assert "max_pool_cpu" in exercise(CPU_TUNED, "max", (1, 2, 30), (7, 6))
    assert "tuned.slide_along_rows" in exercise(CPU_TUNED, "max", (1, 2, 30), (6, 5))


@pytest.mark.parametrize("stride", [1, 2])
def test_doubling_keeps_a_bad_value_inside_its_windows(stride):
    x = awkward((160, 170), 0, finite=True)
    x[5, 5], x[30, 30], x[30, 35], x[50, 60] = np.nan, np.inf, -np.inf, 1e30
    check = functools.partial(np.testing.assert_allclose, rtol=1e-6)
    y, names = compare(CPU_TUNED, "avg_pool2d", check, x, 31, stride, 15, divisor_override=1)
    assert "sum_by_doubling" in names
    assert (np.abs(y) < 1000).any() and np.isnan(y).any() and np.isinf(y).any()


@pytest.mark.parametrize("channels_last", [False, True])
def test_doubling_sums_dilated_windows_that_are_mostly_padding(channels_last):
    x, options = awkward((11, 12, 13), 0, finite=True), {"dilation": (2, 1)}
    window = (201, 2**31 - 1), 1, "same", False, False
    run = functools.partial(compare, CPU_TUNED, channels_last=channels_last, **options)
    y, names = run("avg_pool2d", assert_close, x, *window)
    assert "sum_by_doubling" in names
    gradient = awkward(y.shape, 1, finite=True)
    assert (
        "sum_by_doubling" in run("avg_pool2d_backward", assert_close, gradient, x.shape, *window)[1]
    )


@pytest.mark.parametrize("power", [np.inf, -np.inf])
def test_an_infinite_power_meets_nan_zeros_and_ties_of_sign(power):
    for seed in range(4):
        x = awkward((2, 9, 30), seed)
        y, names = compare(CPU_TUNED, "lp_pool2d", np.testing.assert_array_equal, x, power, 3, 1)
        assert "by_magnitude" in names
        assert not np.signbit(CPU_TUNED.lp_pool2d(x, power, 3, 1)[y == 0]).any()
        gradient = awkward(y.shape, seed, finite=True)
        compare(
            CPU_TUNED, "lp_pool2d_backward", np.testing.assert_array_equal, gradient, x, power, 3, 1
        )


CUDA_CHOICES = [
    ("max_across_sheets[pack=1, team=1, together=4", "max", (3, 3, 4, 5), (3, 2, 1), {}),
    ("max_across_sheets[pack=1, team=1, together=1", "max", (1, 3, 4, 5), (3, 2, 1), {}),
    ("max_across_sheets[interleaved", "max", (5, 2, 4, 5), (2, 1, 1, 2), LAST),
    ("fractional_rank=2, interleaved", "fractional_max", (5, 2, 4, 5), (2, (2, 3)), LAST),
    ("fractional_rank=3", "fractional_max", (3, 3, 3, 4, 5), (2, (2, 2, 3)), {}),
    ("team=1,", "max", (1, 5, 2, 22), ((2, 11),), {}),
    ("max_across_sheets[pack=1, team=4, together=4", "max", (1, 5, 2, 24), ((2, 12),), {}),
    ("max_across_sheets[pack=1, team=32", "adaptive_max", (1, 1, 16, 33), (1,), {}),
    (
        "sum_across_sheets[at_once=1, pack=1, team=8, together=4",
        "adaptive_avg",
        (2, 3, 4, 5),
        (1,),
        {},
    ),
    ("at_once=6, pack=1, team=8, together=4", "adaptive_avg", (2, 3, 7, 7), (1,), {}),
    ("at_once=6, pack=1, team=1, together=2", "avg", (1, 5, 2, 15), ((2, 7),), {}),
    ("divide_gradient", "adaptive_avg", (6, 3, 4, 5), ((3, 7),), {}),
    ("uneven", "avg", (3, 3, 4, 5), (3, 2, 1, False, False), {}),
    ("uneven", "avg", (1, 2, 4, 3, 5), ((3, 3, 2), (1, 3, 2), (1, 0, 1), True, False), {}),
    ("divide_gradient[lp", "lp", (6, 3, 4, 5), (2, 2, 1), {}),
    ("gather_backward[by_index=True, lp", "lp", (3, 3, 4, 5), (-np.inf, 2, 1), {}),
    ("gather_backward[by_index=True", "max", (1, 2, 5, 6), (2, 1), {}),
    ("scatter_by_colour", "max", (1, 2, 17, 9), (3, 2, 1), {}),
    ("scatter_by_colour", "max", (1, 1, 7, 9, 5), (2, 1), {"dtype": np.float16}),
    ("scatter_by_colour", "fractional_max", (1, 2, 7, 8, 5), (2, (4, 5, 3)), {}),
    ("scatter_by_colour", "adaptive_max", (1, 2, 17, 9), ((5, 4),), {}),
    ("scatter_by_colour", "region_max", (1, 1, 9, 30), (EDGES, True), {}),
    ("gather_backward", "max", (1, 1, 11, 9), (3, 1), {}),
    ("gather_backward", "max", (1, 1, 11, 9), (2, 2, 0, 2), {}),
    ("gather_backward", "fractional_max", (1, 1, 11, 9), (2, (10, 8)), {}),
    ("gather_backward", "max", (1, 2, 11, 9), (2,), LAST),
    ("max_across_sheets[interleaved=True, pack=1,", "max", (2, 3, 4, 5), (3, 2, 1), LAST),
    ("max_across_sheets[interleaved=True, pack=2,", "max", (5, 4, 4, 5), (3, 2, 1), LAST),
    ("pack=2, team=4, together=1", "adaptive_max", (1, 2, 4, 5), (1,), LAST),
    ("sum_across_sheets[at_once=1, interleaved=True, pack=4", "avg", (4, 8, 4, 5), (3, 2, 1), LAST),
    ("pack=8, together=2, uneven", "avg", (3, 16, 3, 4), (3, 1, 1, False, False), HALF_LAST),
    ("at_once=6, interleaved=True, pack=2, team=8", "adaptive_avg", (1, 2, 7, 9), (1,), HALF_LAST),
    ("at_once=6, interleaved=True, pack=1, team=1", "adaptive_avg", (3, 3, 7, 9), (1,), LAST),
    ("lp=True, pack=2", "lp", (2, 6, 4, 5), (2, 2, 1), LAST),
]


@pytest.mark.parametrize("choice", CUDA_CHOICES, ids=label)
@pytest.mark.parametrize("narrow", [True, False], ids=["32-bit", "64-bit"])
def test_each_cuda_kernel(choice, narrow, limits):
    kernel, family, shape, window, options = choice
    limits(cuda_grid__FULL_GPU=8, cuda_reduce__TEAM_THREADS=8, cuda_colours__LEAST_PLANE=64)
    if not narrow:
        limits(cuda_grid__NARROW_LIMIT=0, cuda_grid__LEAP=1)
        kernel = kernel.replace("scatter_by_colour", "gather_backward")
    assert kernel in exercise(CUDA_TUNED, family, shape, window, 2, **options)


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)
@pytest.mark.parametrize("family", ["adaptive_max", "adaptive_avg"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("width", "stages"), [(5, 1), (7, 2)])
def test_a_large_plane_is_pooled_in_stages(backend, family, channels_last, width, stages, limits):
    limits(stages__RUN=4, stages__LEAST_RUNS=4, stages__LEAST_SHEET=1)
    pooling = r"max_across|sum_across|max_along|columns_first|across_channels|average_whole"
    pooling += r"|rows_then_columns(?!\[backward)|slide_along"
    for seed in 2, 7:
        names = exercise(backend, family, (1, 2, 3, width), (1,), seed, np.float32, channels_last)
        calls = 2 if family == "adaptive_max" and seed % 2 else 1
        assert len(re.findall(pooling, names)) == stages * calls


@pytest.mark.parametrize("name", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
@pytest.mark.parametrize("shape", [(700, 701, 1), (400, 401, 3)], ids=str)
def test_global_pooling_of_one_image_uses_every_thread(name, shape):
    x = awkward(shape, 0, finite=True)
    compare(CPU_TUNED, name, assert_close, x, 1, channels_last=True)
    first, _ = CPU_TUNED.explain(name, x, 1, channels_last=True)
    assert f"CPU, {numba.get_num_threads()} thread" in str(first)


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


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("scattered", [False, True], ids=["nearby", "anywhere"])
@pytest.mark.parametrize(("planes", "size"), [(7, 20), (2, 50), (2, 130), (1, 700)])
def test_unpool_with_repeated_indices(backend, channels_last, scattered, planes, size, limits):
    limits(cuda_unpool__TILE=512, cuda_unpool__EACH=7, **SMALL_TASKS)
    rng = np.random.default_rng(size)
    shape = (size // 2, planes) if channels_last else (planes, size // 2)
    indices = rng.integers(0, size, shape)
    if not scattered:
        indices.sort(axis=int(not channels_last))
    values = rng.random(shape, np.float32)
    run = functools.partial(compare, backend, channels_last=channels_last)
    unpooled, names = run("max_unpool1d", assert_same_bits, values, indices, output_size=size)
    assert "tuned." in names
    if backend is CUDA_TUNED:
        assert ("find_reach" in names) == (size * (planes if channels_last else 1) > 128)
    assert "tuned.take" in run("max_unpool1d_backward", assert_same_bits, unpooled, indices)[1]


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)
@pytest.mark.parametrize("power", [30, -30])
def test_a_steep_lp_power_does_not_overflow(backend, power):
    x = np.float32([100, 200, 255, 250])
    y, _ = compare(backend, "lp_pool1d", assert_close, x, power, 2)
    gradient, _ = compare(backend, "lp_pool1d_backward", assert_close, y, x, power, 2)
    assert np.isfinite(gradient).all() and ((y > 99) & (y < 270)).all()


@st.composite
def calls(draw, longest, channels=(1, 2, 3, 4, 5, 8), widest=14):
    """Draw an operator, a shape and windows, with sizes that straddle vectors, tiles and blocks."""
    rank = draw(st.integers(1, 3))
    sizes = [draw(st.integers(2, longest // rank**2 + 3)) for _ in range(rank - 1)]
    sizes.append(draw(st.integers(2, longest)))
    family = draw(st.sampled_from(["max", "avg", "fractional_max", "adaptive_max", "adaptive_avg"]))
    kernel = tuple(draw(st.integers(1, min(size, widest))) for size in sizes)
    if family.startswith("adaptive"):
        window = (tuple(draw(st.integers(1, size + 3)) for size in sizes),)
    elif family == "fractional_max":
        counts = (draw(st.integers(1, n - k + 1)) for n, k in zip(sizes, kernel, strict=True))
        window = kernel, tuple(counts)
    else:
        stride = tuple(draw(st.integers(1, k + 1)) for k in kernel)
        window = kernel, stride, [(draw(st.integers(0, k - 1)), k // 2) for k in kernel]
    shape = draw(st.integers(1, 3)), draw(st.sampled_from(channels)), *sizes
    return family, shape, window, draw(st.integers(0, 99)), np.float32, draw(st.booleans())


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(calls(70))
def test_any_cpu_call(call):
    assert "tuned." in exercise(CPU_TUNED, *call)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(calls(20, channels=(32, 33, 48, 63, 64, 70)))
def test_any_cpu_call_with_many_channels(call):
    assert "tuned." in exercise(CPU_TUNED, *call)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(calls(70, channels=(31, 32, 33, 70), widest=40))
def test_any_cpu_call_with_wide_windows_and_interleaved_channels(call):
    assert "tuned." in exercise(CPU_TUNED, *call[:-1], channels_last=True)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("family", ["avg", "adaptive_avg"])
def test_sums_do_not_depend_on_where_tasks_are_cut(family, channels_last, limits):
    shape, window = (1, 70, 9, 11), (3, 1, 1, False, False) if family == "avg" else (1,)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x = np.ascontiguousarray(np.moveaxis(x, 1, -1)) if channels_last else x

    def both_ways():
        run = functools.partial(CPU_TUNED.run, channels_last=channels_last)
        y = run(f"{family}_pool2d", x, *window)
        return y, run(f"{family}_pool2d_backward", y, x.shape, *window * (family == "avg"))

    whole = both_ways()
    limits(**SMALL_TASKS, cpu_channels__THREADS=64, cpu_streams__THREADS=64)
    for pair in zip(both_ways(), whole, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("reach", [(0, 30000), (0, 100), (20000, 20100)], ids=str)
def test_a_scatter_zeroes_everything_once_in_any_order(channels_last, parts, reach, limits):
    limits(**SMALL_TASKS, cpu_scatter__THREADS=parts)
    rng, shape = np.random.default_rng(0), (50, 2) if channels_last else (1, 50)
    indices, values = rng.integers(*reach, shape), rng.random(shape, np.float32)
    expected = np.zeros((30000, 2) if channels_last else (1, 30000), np.float32)
    for place in np.ndindex(shape):
        at = (indices[place], place[1]) if channels_last else (0, indices[place])
        expected[at] = values[place]
    out = np.full_like(expected, np.nan)
    with numba_pool.use_kernels("tuned"):
        options = {"output_size": 30000, "channels_last": channels_last, "out": out}
        numba_pool.max_unpool1d(values, indices, **options)
    assert_same_bits(out, expected)


@settings(max_examples=6 if SIMULATED else 150, deadline=None, derandomize=True, database=None)
@given(calls(6 if SIMULATED else 150))
def test_any_cuda_call(call):
    assert "tuned." in exercise(CUDA_TUNED, *call)


@settings(max_examples=4 if SIMULATED else 60, deadline=None, derandomize=True, database=None)
@given(
    sheets=st.integers(8, 24 if SIMULATED else 700),
    width=st.integers(3, 5 if SIMULATED else 90),
    wave=st.sampled_from([8, 50, 1000]),
    family=st.sampled_from(["max", "avg"]),
    channels_last=st.booleans(),
)
def test_any_number_of_waves_and_rounds_on_cuda(sheets, width, wave, family, channels_last):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numba_pool.tuned.cuda.grid.FULL_GPU", wave)
        memo.forget()
        call = family, (sheets, 2, width), (3, 2, 1), 2
        names = exercise(CUDA_TUNED, *call, channels_last=channels_last)
    memo.forget()
    assert "across_sheets" in names and "gather_backward" in names


LARGE = [
    ("max", (13, 21, 61, 67), (3, 2, 1)),
    ("fractional_max", (3, 7, 23, 41, 43), (2, (16, 29, 30))),
    ("adaptive_avg", (13, 21, 61, 67), (9,)),
]


@pytest.mark.parametrize("call", LARGE, ids=lambda call: call[0])
def test_large_cpu_calls_use_every_thread(call):
    assert "tuned." in exercise(CPU_TUNED, *call, seed=2)


@pytest.mark.gpu
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        *LARGE,
        ("adaptive_max", (67, 61, 13, 50), ((2, 3),)),
        ("adaptive_max", (2, 3, 501, 499), (1,)),
        ("adaptive_avg", (2, 3, 501, 499), (1,)),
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


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_survives_vectors_and_every_rounding_is_right(dtype):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else np.float16
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        neighbours = ((wide[:-1] + wide[1:]) / 2).astype(dtype)  # ties, nearly all
        doubled = (wide[:-1] + wide[1:]).astype(dtype)  # with overflows
        results = {
            "kept": (CPU_TUNED.max_pool1d(every, 1), every),
            "ties": (CPU_TUNED.avg_pool1d(every, 2, 1), neighbours),
            "sums": (CPU_TUNED.avg_pool1d(every, 2, 1, divisor_override=1), doubled),
        }
        for name, (ours, expected) in results.items():
            np.testing.assert_array_equal(ours.astype("f4"), expected.astype("f4"), name)


def test_a_remembered_call_still_checks_what_differs():
    x = awkward((2, 10, 19), 1)
    expected = CPU_REFERENCE.max_pool2d(x, (2, 2))
    unaligned = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1)
    unaligned[...] = x
    with numba_pool.use_kernels("tuned"):
        results = [
            numba_pool.max_pool2d(array, (2, 2)) for array in (x, x, unaligned, x.astype(">f4"))
        ]
        with pytest.raises(TypeError, match="kernel_size"):
            numba_pool.max_pool2d(x, (2, 2.0))
        out = np.empty_like(expected)
        assert numba_pool.max_pool2d(x, (2, 2), out=out) is out
    assert not np.shares_memory(results[0], results[1])
    for result in [*results, out]:
        assert_same_bits(result, expected)
