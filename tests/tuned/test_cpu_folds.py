"""The CPU's passes for folds, against the reference kernels.

Windows that are too long for those are checked against running sums of whole numbers, which are
exact.
"""

import math
import re
import tracemalloc

import ml_dtypes
import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from reduce_checks import DRAW, KINDS, PAIRED_KINDS, assert_agrees
from tuned_checks import assert_close, assert_same_bits, awkward

import numba_pool as pool
from numba_pool import Fold, explain, moving, reduce_windows, use_kernels
from numba_pool._engine import memo
from numba_pool._engine.devices import cpu
from numba_pool.tuned.cpu.intrinsics import HAS_F16C

DISK = np.hypot(*np.mgrid[-9:10, -9:10]) <= 9
INDICES, LAST = {"return_indices": True}, {"channels_last": True}
drawing = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def run_tuned(function, *args, **kwargs):
    """Give a call's result, and the passes of each of its launches."""
    results = []
    with use_kernels("tuned"):
        launches = explain(lambda: results.append(function(*args, **kwargs)))
    return results[0], [set(re.findall(r"tuned\.(\w+)", launch.kernel)) for launch in launches]


def compare(check, function, *args, **kwargs):
    """Check a call against the reference kernel, and name the passes that ran."""
    with use_kernels("reference"):
        expected = function(*args, **kwargs)
    result, launches = run_tuned(function, *args, **kwargs)
    pairs = zip(result, expected, strict=True) if type(result) is tuple else [(result, expected)]
    for ours, theirs in pairs:
        check(ours, theirs)
    return set().union(*launches)


# Each is large enough for several tiles, of which the last is smaller.
MAXIMA = [
    ("across", pool.max_pool2d, (2, 61, 67, 19), (3, 2, 1), LAST),
    ("across", pool.max_pool3d, (1, 7, 30, 41, 19), (3, 2, 1), LAST | {"dilation": (1, 2, 1)}),
    ("transpose", pool.max_pool2d, (3, 37, 45, 31), (3, 2, 1), {"ceil_mode": True}),
    ("along", pool.max_pool2d, (3, 300, 210), (2,), {}),
    ("shifted", pool.max_pool1d, (2, 40_001), (6, 1, 3), {}),
    ("slide", pool.max_pool2d, (2, 150, 90), ((13, 6), 1, (6, 2)), {}),
    ("reduce", pool.adaptive_max_pool1d, (3, 30_011), (71,), {}),
    ("reduce", pool.adaptive_max_pool1d, (3, 30_011), (2011,), {}),
    ("reduce", pool.adaptive_max_pool2d, (2, 401, 403), (1,), {}),
    ("across", pool.max_pool2d, (2, 300, 400), ((130, 140), 17, 9), {}),
    ("slide", pool.max_pool1d, (1, 20_100), (20_000, 1), {}),
    ("fold_then_pick", pool.fractional_max_pool2d, (5, 71, 1700), (2, (50, 1201)), {"rng": 1}),
    ("fold_then_pick", pool.fractional_max_pool2d, (3, 60, 1500), (7, (9, 1100)), {"rng": 3}),
    ("fold_then_pick", pool.fractional_max_pool3d, (5, 9, 20, 31), (3, (4, 9, 20)), {"rng": 2}),
]


@pytest.mark.parametrize("options", [INDICES, pytest.param({}, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize(("name", "function", "shape", "window", "more"), MAXIMA)
def test_maxima_have_the_reference_bits(name, function, shape, window, more, options):
    for seed in 0, 3, 5:
        x = awkward(shape, seed)
        assert name in compare(assert_same_bits, function, x, *window, **more, **options)


@pytest.mark.parametrize("shape", [(2, 80, 140), (40, 9, 11)])
def test_of_two_zeros_the_first_in_row_major_order_wins(shape):
    x = np.random.default_rng(0).choice(np.float32([-1, -1, -0.0, 0.0]), shape)
    compare(assert_same_bits, pool.max_pool2d, x, 2)


AVERAGES = [
    ("across", pool.avg_pool2d, (2, 61, 67, 19), (3, 2, 1), LAST | {"count_include_pad": False}),
    ("across", pool.avg_pool2d, (1, 9, 11, 2100), (3, 2, 1), LAST | {"divisor_override": 5}),
    ("reduce", pool.adaptive_avg_pool1d, (1, 50_021), (7001,), {}),
    ("across", pool.adaptive_avg_pool1d, (1, 50_021), (21_001,), {}),
    ("transpose", pool.avg_pool2d, (3, 37, 45, 31), (3, 2, 1), {"ceil_mode": True}),
    ("transpose", pool.adaptive_avg_pool2d, (2, 301, 523), ((100, 177),), {}),
    ("along", pool.avg_pool2d, (1, 300, 210, 3), (2,), LAST),
    ("reduce", pool.adaptive_avg_pool2d, (700, 7, 7), (1,), {}),
    ("reduce", pool.avg_pool1d, (3, 30_011), (300,), {"ceil_mode": True}),
    ("across", pool.avg_pool2d, (2, 300, 400), ((130, 140), 17, 9), {"count_include_pad": False}),
    ("slide", pool.avg_pool2d, (2, 150, 90), ((17, 20), (2, 1), (6, 2)), {}),
]


@pytest.mark.parametrize(("name", "function", "shape", "window", "more"), AVERAGES)
def test_averages_agree(name, function, shape, window, more):
    assert name in compare(assert_close, function, awkward(shape, 1, finite=True), *window, **more)


@pytest.mark.parametrize("border", ["omit", "reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize(
    ("name", "shape", "window"),
    [
        ("slide", (70, 1100), {"size": (9, 5)}),
        ("shifted", (5, 7), {"size": (3, 18)}),
        ("shifted", (41, 1100), {"footprint": DISK[::2, 4:]}),
    ],
)
def test_borders_are_read_in_place(name, shape, window, border):
    x, options = awkward(shape, 3), {"border": border, "cval": 2, "skipna": True, "nodata": 1}
    assert name in compare(assert_agrees, moving, x, "mean", **window, **options)


@pytest.mark.parametrize("windows", [{"output_size": 3001}, {"size": 70.3, "ceil_mode": True}])
def test_a_signal_shrinks_by_any_ratio(windows):
    signal = awkward((40_003,), 1, finite=True)
    assert compare(assert_agrees, reduce_windows, signal, "mean", **windows)


RADII = np.sqrt(sum(axis**2 for axis in np.ogrid[-4:5, -12:13, -12:13]))


@pytest.mark.parametrize(
    "footprint",
    [
        RADII[4] <= 12,
        (RADII[4] <= 12) & (RADII[4] > 7),
        RADII[4, 9:16] <= 12,
        np.tri(23, 9, dtype=bool)[::-1],
        np.eye(6, dtype=bool),
        np.pad(np.ones((21, 2), bool), ((3, 1), (0, 4))),
        np.random.default_rng(0).random((13, 14)) < 0.7,
        RADII[:, 7:18, 7:18] <= 4.5,
    ],
    ids=["disk", "ring", "band", "wedge", "diagonal", "padded", "scattered", "ball"],
)
def test_a_footprint_takes_each_of_its_taps_once(footprint):
    shape = (70, 301) if footprint.ndim == 2 else (12, 40, 50)
    x = np.random.default_rng(1).integers(-1000, 1000, shape, np.int32)
    assert compare(assert_same_bits, moving, x, "sum", footprint=footprint, border="wrap")


def test_weights_that_broadcast_and_taps_that_are_weighted():
    x = awkward((3, 90, 210), 1, finite=True)
    weights = np.random.default_rng(0).integers(0, 3, (3, 1, 210)).astype(np.float32)
    options = {"weights": weights, "axis": (1, 2)}
    footprint = np.resize([0.5, 0, 2, 3], (4, 5))
    assert "weighted" in compare(assert_agrees, moving, x, "mean", footprint=footprint, **options)
    for shrinking in {"size": 2.5, "ceil_mode": True}, {"output_size": (37, 91)}:
        assert "across" in compare(assert_agrees, reduce_windows, x, "mean", **shrinking, **options)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((40_003,), {"size": 7}),
        ((40_003,), {"size": 9}),
        ((40_003,), {"size": 23, "ceil_mode": True}),
        ((40_003,), {"size": 5, "stride": 7, "dilation": 3}),
        ((3, 20_003), {"size": 100, "axis": 1}),
        ((7, 61, 95), {"size": 18, "stride": 11, "axis": 2}),
        ((900, 40, 3), {"size": 12, "axis": 1}),
        ((2, 5, 6), {"size": 5, "axis": 1}),
        ((17,), {"size": 12, "stride": 1}),
        ((301, 403), {"size": 13}),
    ],
    ids=str,
)
def test_blocks_of_middling_length(shape, window):
    assert compare(assert_agrees, reduce_windows, awkward(shape, 1, finite=True), "std", **window)


def _draw_and_compare(data, kind, longest):
    function = data.draw(st.sampled_from(list(DRAW)))
    array, arguments = DRAW[function](data.draw, kind, longest)
    try:
        with use_kernels("reference"):
            function(array, **arguments)
    except ValueError:
        assume(False)
    assert compare(assert_agrees, function, array, **arguments)


@settings(drawing, max_examples=15)
@given(st.data())
def test_drawn_means(data):
    _draw_and_compare(data, KINDS[0], 20_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [kind for kind in KINDS + PAIRED_KINDS if kind.reducer in ("min", "sum", "corr", "argmax")],
    ids=str,
)
@settings(drawing, max_examples=12)
@given(st.data())
def test_drawn_calls_of_other_kinds(kind, data):
    _draw_and_compare(data, kind, 20_000)


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        *(pytest.param(t, marks=pytest.mark.slow) for t in (ml_dtypes.bfloat16, bool, np.int64)),
    ],
)
def test_other_types(dtype):
    x = awkward((2, 40, 150), 1, finite=True).astype(dtype)
    compare(np.testing.assert_array_equal, pool.max_pool2d, x, 2)
    compare(np.testing.assert_array_equal, pool.avg_pool2d, x, 2)


def window_sums(x, size, stride=1):
    """Add up the windows that lie within an array of whole numbers, along its first axes."""
    x = x.astype(np.int64)
    for axis, taps in enumerate(size):
        totals = np.insert(x.cumsum(axis), 0, 0, axis).swapaxes(0, axis)
        x = (totals[taps:] - totals[:-taps])[::stride].swapaxes(0, axis)
    return x


def whole_numbers(shape):
    return np.random.default_rng(0).integers(0, 100, shape).astype(np.float64)


@pytest.mark.parametrize(
    ("shape", "size", "stride", "launches"),
    [
        ((300_007,), (2001,), 1, 1),
        ((300_007,), (70_001,), 1, 2),
        ((300_007,), (70_001,), 3, 2),
        ((90_001, 3), (20_001,), 1, 2),
        ((1100, 900), (501, 450), 1, 2),
        ((900, 1100), (450, 501), 1, 2),
        ((1100, 900), (500, 400), 150, 2),
        ((1_000_003,), (400_000,), 300_000, 2),
    ],
)
def test_windows_of_any_length(shape, size, stride, launches):
    x, axes = whole_numbers(shape), tuple(range(len(size)))
    result, ran = run_tuned(reduce_windows, x, "sum", size, stride=stride, axis=axes)
    np.testing.assert_array_equal(result, window_sums(x, size, stride))
    assert len(ran) >= launches


@pytest.mark.parametrize(("border", "mode"), [("reflect", "symmetric"), ("omit", "constant")])
@pytest.mark.parametrize(("shape", "size"), [((100_003,), (50_001,)), ((700, 500), (601, 301))])
def test_long_windows_at_the_borders(shape, size, border, mode):
    x, pads = whole_numbers(shape), [(taps // 2, taps // 2) for taps in size]
    totals, counts = (window_sums(np.pad(each, pads, mode), size) for each in (x, np.ones(shape)))
    result, _ = run_tuned(moving, x, "mean", size, border=border)
    np.testing.assert_allclose(result, totals / counts, rtol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("size", [3000, 200_000, 1_000_000])
def test_a_long_deviation_needs_little_memory(size):
    x = whole_numbers(1_000_000).astype(np.float32)
    out = moving(x, "std", size, align="trailing")
    memo.forget()  # so that the plan's tables count too
    tracemalloc.start()
    moving(x, "std", size, align="trailing", out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * x.nbytes
    np.testing.assert_allclose(out[-1], x[-size:].std(dtype=np.float64), rtol=1e-6)


def test_results_do_not_depend_on_the_threads():
    x = np.random.default_rng(0).normal(size=(700, 500))
    calls = (moving, x, "mean", (601, 301)), (reduce_windows, x.ravel(), "sum", x.size)
    expected, threads = [run_tuned(*call)[0] for call in calls], numba.get_num_threads()
    try:
        numba.set_num_threads(1)
        for call, on_all in zip(calls, expected, strict=True):
            assert_same_bits(run_tuned(*call)[0], on_all)
    finally:
        numba.set_num_threads(threads)


@pytest.mark.parametrize("size", [2, 8, 32, 128])
def test_a_mean_of_huge_values_is_finite(size):
    x = np.full((128, 128), 9.97e36, np.float32)
    np.testing.assert_allclose(run_tuned(reduce_windows, x, "mean", size)[0], x[0, 0], rtol=1e-6)
    row = np.full(4 * size, 1.75 * 2.0**127, np.float32)  # its multiples need no rounding
    assert run_tuned(reduce_windows, row, "mean", 4 * size)[0] == row[0]


@pytest.mark.parametrize("size", [2, 8, 32, 128])
def test_a_sum_in_vector_lanes_rounds_little(size):
    """Only optimised code has the lanes. One chain of additions would round more."""
    row = np.full(4 * size, 3e38, np.float32)
    np.testing.assert_allclose(
        run_tuned(reduce_windows, row, "mean", 4 * size)[0], row[0], rtol=1e-6
    )


@pytest.mark.parametrize("value", [1e10, 1e-12])
def test_a_norm_neither_overflows_nor_vanishes(value):
    result, _ = run_tuned(pool.lp_pool1d, np.full(8192, value, np.float32), 4, 2)
    np.testing.assert_allclose(result, value * 2**0.25, rtol=1e-6)


# The state is a count, and the first and the last of the values' logarithms.
GROWTH = Fold(
    start=(0.0, 0.0, 0.0),
    lift=lambda value, parameter: (1.0, math.log(value), math.log(value)),
    merge=lambda a, b: (a[0] + b[0], a[1] if a[0] else b[1], b[2] if b[0] else a[2]),
    finish=lambda state, count, parameter: state[2] - state[1],
)


@pytest.mark.parametrize(
    ("size", "stride"), [(100, 100), (7, 1), (300, 1), (30_000, 1), (140_000, 9000)]
)
def test_a_fold_that_is_not_commutative_is_merged_in_order(size, stride):
    x = whole_numbers(200_000) + 1
    result, launches = run_tuned(reduce_windows, x, GROWTH, size, stride=stride)
    np.testing.assert_allclose(result, np.log(x[size - 1 :] / x[: 1 - size])[::stride], atol=1e-14)
    assert all(launches)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.uint8, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(2, 150, 3, 70), (3, 41, 67, 5)])
def test_an_array_in_another_order_is_transposed_in_tiles(shape, dtype):
    x = np.asfortranarray(awkward(shape, 1, finite=True).astype(dtype))
    ran = compare(assert_same_bits, pool.fractional_max_pool2d, x, 2, (2, 3), rng=0, **INDICES)
    assert "transpose_in_tiles" in ran


@pytest.mark.skipif(not HAS_F16C, reason="the instructions are those of x86 with AVX2 or AVX-512")
@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="checked loops are not vectorised")
def test_every_pass_is_vectorised(monkeypatch):
    builds, address_of = set(), cpu.address_of
    monkeypatch.setattr(cpu, "address_of", lambda *build: builds.add(build) or address_of(*build))
    memo.forget()
    x = np.ones((2, 80, 140), np.float32)
    run_tuned(pool.avg_pool2d, x, (17, 20), 1, 6)
    run_tuned(pool.avg_pool2d, x, 2)
    run_tuned(pool.adaptive_avg_pool2d, x[:, :7, :7].copy(), 1)
    run_tuned(pool.max_pool2d, x[..., :19].copy(), 3, 2, 1, **INDICES, **LAST)
    run_tuned(pool.fractional_max_pool2d, x, 2, 50, **INDICES)
    run_tuned(moving, x[0], "mean", footprint=np.array([[0.5, 2.0]]))

    names = set()
    for kernel, signature in builds:
        fresh = numba.njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True)(kernel.py_func)
        fresh.compile(signature)  # a build from the disk cache has no listing
        names.add(name := kernel.__name__)
        assert re.search(
            r"\tv(add|mul|div|max|cmp\w+|cvtps2)p[sd]\t.*%[yz]mm", fresh.inspect_asm(signature)
        ), name
        # A test for overlapping arrays would send the loops that work in place down a scalar path.
        assert "vector.memcheck" not in fresh.inspect_llvm(signature), name
    assert names == {
        "load",
        "across",
        "along",
        "shifted",
        "weighted",
        "slide",
        "reduce",
        "fold_then_pick",
    }
