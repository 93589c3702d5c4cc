"""The CPU's tuned kernels, on both sides of every condition that picks one."""

import functools
import tracemalloc

import numba
import numpy as np
import pytest
from backends import CPU_REFERENCE, CPU_TUNED
from hypothesis import given, settings
from tuned_checks import (
    BYTES,
    EDGES,
    HALF_LAST,
    LARGE,
    LAST,
    SMALL_TASKS,
    assert_close,
    assert_same_bits,
    awkward,
    calls,
    compare,
    exercise,
    label,
)

import numba_pool

NARROW, CHANNELS, TURNED = "fold_narrow_windows", "fold_across_channels", "fold_turned_planes"
LINES, RUNS, SLIDING, PICK = (
    "fold_lines_first",
    "fold_along_runs",
    "fold_by_sliding",
    "fold_then_pick",
)
HALF = {"dtype": np.float16}

CHOICES = [
    (NARROW, "max", (2, 3, 9, 30), (3, 1, 1), {}),
    (NARROW, "max", (2, 3, 9, 30), (3, 2, 1), {}),
    (NARROW, "max", (1, 2, 5, 150), (2,), BYTES),
    (NARROW, "max", (2, 3, 10, 61), (3, 3, 1, 1, True), {}),
    (NARROW, "max", (2, 3, 150), (8, 3), {}),
    (LINES, "max", (2, 3, 150), (9, 3), {}),
    (LINES, "max", (2, 3, 9, 30), (2, 1, 1, 2), {}),
    (LINES, "max", (2, 3, 9, 30), (2, 2, 0, 2), {}),
    (NARROW, "max", (1, 2, 17, 30), ((16, 2), (1, 2)), {}),
    (SLIDING, "max", (1, 2, 90, 30), ((17, 2), (1, 2)), {}),
    (LINES, "max", (1, 2, 40, 30), ((17, 2), (9, 2)), {}),
    (NARROW, "max", (2, 3, 7, 31), (3, 2, 1), LAST),
    (NARROW, "max", (3, 10, 9, 30), (3, 2, 1), {}),
    (NARROW, "max", (3, 11, 8, 32), (2,), {}),
    (LINES, "adaptive_max", (2, 3, 9, 30), ((4, 47),), {}),
    (LINES, "region_max", (2, 3, 9, 30), (EDGES, True), {}),
    (LINES, "max", (1, 2, 14, 126), ((7, 63),), {}),
    (LINES, "max", (2, 3, 150), (10, 7, 0, 2), {}),
    (LINES, "max", (1, 2, 6, 7), (401, 9, 400), {}),
    (LINES, "adaptive_max", (1, 32, 65, 128), ((3, 7),), {}),
    (PICK, "fractional_max", (2, 3, 9, 30), (2, (6, 21)), {}),
    (PICK, "fractional_max", (1, 2, 5, 9, 30), (2, (3, 6, 29)), {}),
    (PICK, "fractional_max", (1, 2, 40, 50), (9, (25, 31)), {}),
    (PICK, "fractional_max", (2, 11, 9, 10), (2, (5, 1)), LAST),
    (RUNS, "max", (2, 3, 150), (10, 7, 4), {}),
    (RUNS, "adaptive_max", (2, 30, 7, 7), (1,), {}),
    (RUNS, "adaptive_max", (1, 2, 5, 19, 200), ((2, 2, 3),), {}),
    (RUNS, "region_max", (2, 3, 90), ([1, 2, 5, 60, 90], True), BYTES),
    (SLIDING, "max", (1, 2, 20, 30), (4, 1, 2), {}),
    (SLIDING, "max", (1, 2, 9, 20, 30), ((5, 7, 9), 2, (2, 6, 8), (1, 2, 2)), {}),
    (SLIDING, "max", (2, 3, 20, 30), (7, 1, "same"), LAST),
    (SLIDING, "max", (1, 2, 6, 7), (2**31 - 1, 1, "same"), {}),
    (SLIDING, "max", (1, 2, 6, 7), (41, 1, 40), {}),
    (SLIDING, "max", (1, 1, 400), (150, 3, 70), {}),
    (SLIDING, "max", (1, 130, 12, 13), ((5, 9), 1, (2, 4)), LAST),
    (CHANNELS, "max", (1, 33, 12, 13), ((5, 7), 1, (2, 3)), LAST),
    (CHANNELS, "max", (2, 3, 7, 30), (3, 2, 1), LAST),
    (CHANNELS, "max", (2, 15, 7, 9), (3, 2, 1), LAST),
    (CHANNELS, "max", (2, 31, 7, 31), (3, 2, 1, 2), LAST),
    (CHANNELS, "region_max", (1, 32, 9, 30), (EDGES, True), LAST),
    (CHANNELS, "adaptive_max", (1, 100, 9, 19), (1,), LAST),
    (CHANNELS, "adaptive_max", (2, 70, 1, 1), (1,), {}),
    (TURNED, "max", (4, 8, 9, 30), (3, 2, 1), {}),
    (TURNED, "max", (3, 11, 8, 30), (2,), {}),
    (TURNED, "adaptive_max", (1, 32, 64, 128), ((3, 7),), {}),
    (TURNED, "max", (1, 33, 9, 30), (3, 2, 1), HALF),
    (CHANNELS, "avg", (2, 16, 7, 33), (3, 2, 1), LAST),
    (LINES, "avg", (2, 7, 7, 9), (3, 2, 1), LAST),
    (NARROW, "avg", (2, 3, 7, 31), (3, 2, 1, True, False), LAST),
    (CHANNELS, "avg", (1, 100, 49, 16), ((49, 15),), LAST),
    (CHANNELS, "avg", (1, 100, 50, 16), ((50, 15),), LAST),
    (CHANNELS, "avg", (1, 63, 5, 17), ((5, 16),), LAST),
    (LINES, "avg", (1, 100, 5, 17), ((5, 16),), LAST),
    (LINES, "avg", (1, 70, 5, 50), ((3, 17), (3, 16), (1, 8), True, False), LAST),
    (LINES, "avg", (1, 70, 5, 50), ((3, 17), (3, 16), (1, 8), True, True, 5), LAST),
    (CHANNELS, "adaptive_avg", (2, 33, 4, 7, 50), ((2, 2, 3),), HALF_LAST),
    (CHANNELS, "adaptive_avg", (2, 70, 1, 1), (1,), {}),
    (CHANNELS, "region_avg", (1, 33, 9, 30), (EDGES, True), LAST),
    (CHANNELS, "adaptive_avg", (2, 11, 9, 30), ((4, 7),), LAST),
    (TURNED, "adaptive_avg", (2, 17, 7, 7), (7,), {}),
    (TURNED, "adaptive_avg", (1, 32, 3, 70), ((2, 13),), {}),
    (LINES, "adaptive_avg", (1, 32, 3, 140), ((2, 11),), {}),
    (NARROW, "avg", (2, 3, 9, 30), (3, 1, 1), {}),
    (NARROW, "avg", (2, 3, 9, 30), (3, 2, 1, True, False), {}),
    (NARROW, "avg", (2, 3, 9, 30), (3, 2, 1, False, True, 5), {}),
    (LINES, "adaptive_avg", (1, 2, 150, 100), (3,), {}),
    (LINES, "region_avg", (2, 3, 9, 30), (EDGES, True), {}),
    (RUNS, "adaptive_avg", (1, 2, 150, 200), (3,), {}),
    (RUNS, "avg", (2, 3, 150), (21, 20, 4), {}),
    (RUNS, "avg", (2, 3, 20), (21, 20, "same", False, False), {}),
    (RUNS, "avg", (2, 3, 1300), (640,), {}),
    (RUNS, "avg", (2, 3, 9, 7), ((3, 7), (2, 7), (1, 0)), {}),
    (f"{RUNS} tuned.fill_whole", "adaptive_avg", (5, 7, 15, 17), (1,), {}),
    (NARROW, "adaptive_avg", (5, 5, 1, 2), (1,), {}),
    (f"{SLIDING} tuned.{SLIDING}", "avg", (1, 2, 20, 30), ((8, 8), 1, 4), {}),
    (SLIDING, "avg", (1, 1, 9, 11, 20), ((5, 7, 11), (1, 2, 1), 3, True, True, 4), {}),
    ("divide_by_counts", "avg", (2, 3, 20, 30), (13, (1, 2), 6, True, False), LAST),
    (NARROW, "lp", (2, 3, 9, 30), (2, 3, 2), {}),
    (NARROW, "lp", (2, 3, 9, 31), (1, 3, 2, True), {}),
    (NARROW, "lp", (2, 3, 9, 31), (4, 3, 2, True), {}),
    (NARROW, "lp", (2, 3, 9, 31), (10, 3, 2, True), {}),
    ("times_slopes", "lp", (2, 1, 2048), (2, 100), {}),
    (SLIDING, "lp", (1, 2, 60, 70), (2, 15, 1), {}),
    (NARROW, "lp", (2, 3, 9, 30), (np.inf, 3, 2, True), {}),
    (LINES, "lp", (2, 3, 9, 30), (-np.inf, 9, 7), {"dtype": np.int8}),
]


@pytest.mark.parametrize("choice", CHOICES, ids=label)
@pytest.mark.parametrize("tiled", [False, True], ids=["whole", "in-tiles"])
def test_each_cpu_kernel(choice, tiled, limits):
    kernel, family, shape, window, options = choice
    limits(cpu_narrow__LEAST_SIZE=0)
    if tiled:
        limits(**SMALL_TASKS, cpu_narrow__ROW=16, cpu_lines__ROW=16, cpu_runs__ROW=32)
        limits(cpu_channels__CACHED=0, cpu_channels__ROW=32, cpu_fractional__ROW=16)
        limits(cpu_sliding__TASK=1, cpu_sliding__LEAST_ROW=16, cpu_sliding__ROW=16)
        limits(cpu_sliding__WINDOWS=1, cpu_scatter__SCRATCH=100, cpu_tiles__MOST_ROWS=3)
    without_indices_too = kernel in (SLIDING, RUNS, LINES) and not options
    for seed in (0, 1, 3, 5) if without_indices_too else (0, 2, 6, 10):
        assert kernel in exercise(CPU_TUNED, family, shape, window, seed, **options)


@pytest.mark.parametrize(
    ("kernel", "channels", "width"), [(LINES, 64, 16), (CHANNELS, 63, 16), (CHANNELS, 64, 15)]
)
def test_wide_windows_stream_past_their_maxima(kernel, channels, width):
    run = functools.partial(compare, CPU_TUNED, "max_pool2d", assert_same_bits, channels_last=True)
    for seed in 0, 1, 3, 4:
        x = awkward((2, 5, 50, channels), seed)
        x[(x > 0) & (seed == 4)] = 0  # so that zeros of both signs tie
        assert kernel in run(x, (2, width))[1]


@pytest.mark.parametrize(("height", "kernel"), [(127, LINES), (128, NARROW)])
def test_only_a_large_array_gets_a_kernel_for_its_windows(height, kernel):
    assert kernel in exercise(CPU_TUNED, "max", (1, 1, height, 128), (2,))


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_count_of_four_or_one_is_compiled_in(channels_last):
    assert "tuned." in exercise(CPU_TUNED, "avg", (1, 32, 24, 24), (2,), 0, "f4", channels_last)


def test_a_window_too_long_for_scratch_is_left_to_the_reference(limits):
    limits(cpu_lines__LONGEST_ROW=8)
    assert "max_pool_cpu" in exercise(CPU_TUNED, "max", (1, 2, 30), (9, 6))
    assert LINES in exercise(CPU_TUNED, "max", (1, 2, 30), (8, 9))


@pytest.mark.parametrize("stride", [1, 2])
def test_sliding_keeps_a_bad_value_inside_its_windows(stride):
    x = awkward((160, 170), 0, finite=True)
    x[5, 5], x[30, 30], x[30, 35], x[50, 60] = np.nan, np.inf, -np.inf, 1e30
    check = functools.partial(np.testing.assert_allclose, rtol=1e-6)
    y, names = compare(CPU_TUNED, "avg_pool2d", check, x, 31, stride, 15, divisor_override=1)
    assert SLIDING in names
    assert (np.abs(y) < 1000).any() and np.isnan(y).any() and np.isinf(y).any()


@pytest.mark.parametrize("channels_last", [False, True])
def test_sliding_sums_dilated_windows_that_are_mostly_padding(channels_last):
    x, options = awkward((11, 12, 13), 0, finite=True), {"dilation": (2, 1)}
    window = (201, 2**31 - 1), 1, "same", False, False
    run = functools.partial(compare, CPU_TUNED, channels_last=channels_last, **options)
    y, names = run("avg_pool2d", assert_close, x, *window)
    assert SLIDING in names
    gradient = awkward(y.shape, 1, finite=True)
    assert SLIDING in run("avg_pool2d_backward", assert_close, gradient, x.shape, *window)[1]


@pytest.mark.parametrize("power", [np.inf, -np.inf])
def test_an_infinite_power_meets_nan_zeros_and_ties_of_sign(power):
    for seed in range(4):
        x = awkward((2, 9, 30), seed)
        y, names = compare(CPU_TUNED, "lp_pool2d", np.testing.assert_array_equal, x, power, 3, 1)
        assert LINES in names
        assert not np.signbit(CPU_TUNED.lp_pool2d(x, power, 3, 1)[y == 0]).any()
        gradient = awkward(y.shape, seed, finite=True)
        compare(
            CPU_TUNED, "lp_pool2d_backward", np.testing.assert_array_equal, gradient, x, power, 3, 1
        )


@pytest.mark.parametrize("name", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
@pytest.mark.parametrize("shape", [(700, 701, 1), (400, 401, 3)], ids=str)
def test_global_pooling_of_one_image_uses_every_thread(name, shape):
    x = awkward(shape, 0, finite=True)
    compare(CPU_TUNED, name, assert_close, x, 1, channels_last=True)
    first, _ = CPU_TUNED.explain(name, x, 1, channels_last=True)
    assert f"CPU, {numba.get_num_threads()} thread" in str(first)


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
    limits(**SMALL_TASKS, cpu_tiles__THREADS=64)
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


@pytest.mark.parametrize("call", LARGE, ids=lambda call: call[0])
def test_large_cpu_calls_use_every_thread(call):
    assert "tuned." in exercise(CPU_TUNED, *call, seed=2)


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


def against_the_twin(kernel, array, function, *arguments, **options):
    results = []
    for choice in "tuned", "reference":
        with numba_pool.use_kernels(choice):
            launches = numba_pool.explain(
                lambda: results.append(function(array, *arguments, **options))
            )
        assert (kernel in str(launches)) == (choice == "tuned")
    assert_close(*results)


@pytest.mark.parametrize("scratch", [0, 3000], ids=["all-swept", "rows-slide"])
@pytest.mark.parametrize(
    ("shape", "windows"),
    [
        ((300,), {"size": 250, "padding": (200, 30)}),
        ((2, 21, 45), {"size": (15, 11), "axis": (1, 2), "padding": "same"}),
        ((23, 19, 37), {"size": (9, 10**9), "axis": (0, 1), "padding": "same"}),
        (
            (20, 2, 17, 18),
            {"size": (19, 9, 8), "axis": (0, 2, 3), "stride": (3, 1, 2), "padding": 7},
        ),
    ],
)
def test_windows_too_long_for_a_tile_are_swept(shape, windows, scratch, limits):
    limits(**SMALL_TASKS, cpu_long_windows__MOST_SCRATCH=scratch * (len(shape) > 1))
    for seed, skipna in (1, False), (3, True):
        x, options = awkward(shape, seed, finite=not skipna), {"stride": 1} | windows
        x[np.isinf(x)] = 0
        against_the_twin(
            "sweep_segments", x, numba_pool.reduce_windows, "mean", **options, skipna=skipna
        )


def test_swept_maxima_keep_the_row_major_rule(limits):
    limits(cpu_long_windows__MOST_SCRATCH=0)
    x = np.minimum(awkward((2, 30, 40), 3), 0)
    assert "sweep_segments" in compare(CPU_TUNED, "max_pool2d", assert_same_bits, x, 5, 1, 2)[1]


@pytest.mark.parametrize("size", [51, 10**9])
def test_a_moving_fold_takes_at_most_three_arrays_of_its_state(size):
    x = np.ones((120,) * 3)
    numba_pool.moving(x, "mean", size)
    tracemalloc.start()
    result = numba_pool.moving(x, "mean", size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes <= 3 * x.nbytes
    assert (result == 1).all()


@pytest.mark.parametrize(
    ("shape", "axis", "extent"),
    [
        ((400,), 0, (7,)),
        ((30, 200), 0, (5,)),
        ((2, 19, 250), (1, 2), (5, 4)),
        ((6, 2, 5, 7, 3), (0, 2, 3), (3, 13, 4)),
    ],
)
def test_a_fold_over_a_footprint(shape, axis, extent, limits):
    limits(**SMALL_TASKS, cpu_footprints__SCRATCH=100, cpu_footprints__LONG_INNER=5)
    footprint = np.random.default_rng(0).random(extent) < 0.5
    options, x = {"axis": axis, "footprint": footprint}, awkward(shape, 3)
    against_the_twin("fold_runs_of_taps", x, numba_pool.moving, "mean", **options, skipna=True)
    footprint[tuple(size // 2 for size in extent)] = True  # so that no window is empty
    against_the_twin("fold_runs_of_taps", x, numba_pool.moving, "max", **options)
