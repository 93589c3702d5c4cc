"""Weights, a second array, positions, `align` and `keep_missing`, against the oracle."""

import tracemalloc

import numpy as np
import pytest
import reduce_oracle
from backends import BACKENDS, CPU, CPU_REFERENCE, CUDA, to_device
from drawing import check_drawn
from reduce_checks import DRAW, PAIRED_KINDS, assert_agrees, both_functions, check, run, values

from numba_pool import moving, reduce_windows

nan = np.nan
EVERYWHERE = [
    (backend, kind)
    for backend in BACKENDS
    for kind in PAIRED_KINDS
    if backend.device == "cpu" or kind.missing != "mask"
]


@both_functions
@pytest.mark.parametrize(("backend", "kind"), EVERYWHERE, ids=str)
@pytest.mark.slow
def test_drawn_calls(backend, kind, function):
    def test(draw):
        array, arguments = DRAW[function](draw, kind, 12 if backend.simulated else 60)
        check(backend, function, array, **arguments)

    check_drawn(backend, 50, test)


@both_functions
@pytest.mark.parametrize("kind", PAIRED_KINDS, ids=str)
@pytest.mark.slow
def test_drawn_calls_in_chunks(kind, function):
    da = pytest.importorskip("dask.array")

    def test(draw):
        array, arguments = DRAW[function](draw, kind, 60)
        lazy = (
            {kind.second: da.from_array(arguments[kind.second], 2)}
            if kind.second in arguments
            else {}
        )
        for source, changes in (da.from_array(array, 4, asarray=False), {}), (array, lazy):
            with CPU_REFERENCE.active():
                result = function(source, **arguments | changes)
            result = result.compute(scheduler="sync") if hasattr(result, "dask") else result
            assert_agrees(result, getattr(reduce_oracle, function.__name__)(array, **arguments))

    check_drawn(CPU, 15, test)


# ---- Weights


def test_an_area_sum_conserves_the_total(device):
    population = np.ones((10, 10), np.int16)
    for arguments in {"size": 2.5}, {"output_size": 4}:
        result = run(device, reduce_windows, population, "sum", **arguments)
        np.testing.assert_array_equal(result, np.full((4, 4), 6.25), strict=True)


def test_whole_windows_keep_an_integer_sum_exact():
    large = np.array([2**62, 1, 2, 3])
    assert reduce_windows(large, "sum", output_size=2).tolist() == [2**62 + 1, 5]
    assert reduce_windows(large, "sum", 20 / 10).tolist() == [2**62 + 1, 5]


def test_a_fraction_treats_its_remainder_as_a_whole_size_does():
    ones = np.ones(11, np.int16)
    assert reduce_windows(ones, "sum", 2.5).tolist() == [2.5] * 4
    assert reduce_windows(ones, "sum", 2.5, ceil_mode=True).tolist() == [2.5] * 4 + [1]
    assert reduce_windows(ones[:10], "sum", 10 / 3).shape == (3,)


def test_weights_that_are_zero_nan_or_negative():
    x = np.array([1, nan, 3, 5, 7, 9, 2, 4])
    weights = np.float32([2, 0, nan, 1, 1, -1, 0, 0])
    np.testing.assert_array_equal(reduce_windows(x, "mean", 2, weights=weights), [1, nan, nan, nan])
    skipped = reduce_windows(x, "mean", 2, weights=weights, skipna=True, nodata=-9)
    np.testing.assert_array_equal(skipped, [1, 5, -9, -9])
    spread = reduce_windows(x, "std", 2, weights=np.float32([1, 0, 1, 3, 2, -1, 0, 0]))
    np.testing.assert_allclose(spread, [0, 0.75**0.5, nan, nan])


def test_a_masked_weight_leaves_its_element_out():
    weights = np.ma.array(np.float32([1, 3, 1, 3]), mask=[0, 1, 0, 0])
    result = reduce_windows(np.array([1.0, 2, 4, 8]), "mean", 2, weights=weights)
    assert type(result) is np.ndarray and result.tolist() == [1, 7]


@pytest.mark.parametrize("shape", [(64, 1), (5, 64, 64), (40, 1, 64, 64), (40, 1, 1, 64)], ids=str)
def test_broadcast_weights_are_not_expanded(shape):
    x, weights = values((40, 5, 64, 64), "float32", specials=0), 1 + values(shape, "float32", 1, 0)
    out = reduce_windows(x, "mean", 4, axis=(2, 3), weights=weights)
    tracemalloc.start()
    try:
        for given in weights, np.broadcast_to(weights, x.shape):
            reduce_windows(x, "mean", 4, axis=(2, 3), weights=given, out=out)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()
    blocks = [each.reshape(40, 5, 16, 4, 16, 4) for each in np.broadcast_arrays(x, weights)]
    np.testing.assert_allclose(out, np.average(blocks[0], (3, 5), blocks[1]), rtol=1e-6)


def test_weights_may_be_on_the_gpu_or_on_the_host():
    x, weights = np.float32([1, 2, 4, 8]), np.float32([3, 1, 0, 1])
    for given in weights, to_device(weights), weights.tolist():
        assert run(CUDA, reduce_windows, x, "mean", 2, weights=given).tolist() == [1.25, 8]
    with pytest.raises(ValueError, match=r"weights is on .*GPU.*, but array is on the CPU"):
        reduce_windows(x, "mean", 2, weights=to_device(weights))


# ---- Two arrays


def test_a_covariance_does_not_lose_a_small_spread_on_a_large_mean(device):
    generator = np.random.default_rng(0)
    x = generator.standard_normal(24)
    y = x + generator.standard_normal(24)
    for reducer, expected in ("cov", np.cov(x, y, ddof=0)), ("corr", np.corrcoef(x, y)):
        result = run(device, reduce_windows, x + 1e7, reducer, 24, other=y - 1e7)
        np.testing.assert_allclose(result, expected[0, 1], rtol=1e-7)


def test_a_correlation_stays_within_its_range_and_is_nan_where_constant(device):
    x = np.random.default_rng(0).random(30)
    x[:6] = 0.1
    result = run(device, moving, x, "corr", 5, other=-3 * x, align=0, min_count=5)
    assert np.isnan(result[:2]).all() and np.isnan(result[-4:]).all()
    assert (result[2:-4] >= -1).all() and (result[2:-4] < -1 + 1e-12).all()


def test_the_type_is_that_of_both_arrays_together():
    x = np.float32([1, 2, 4, 8])
    assert reduce_windows(x, "cov", 2, other=x).dtype == np.float32
    assert reduce_windows(x, "cov", 2, other=np.float64(x)).dtype == np.float64


# ---- Positions, `align` and `keep_missing`


def test_a_position_counts_the_border_but_never_points_at_it(device):
    x = np.float32([3, 9, 1, 4, 7])
    result = run(device, moving, x, np.argmax, 3, align="trailing", border="omit")
    np.testing.assert_array_equal(result, np.array([2, 2, 1, 0, 2]), strict=True)


def test_the_first_nan_wins_unless_it_is_skipped(device):
    x = np.float32([1, nan, nan, -np.inf, -np.inf, nan, nan, nan, nan])
    assert run(device, reduce_windows, x, "argmax", 3).tolist() == [1, 2, 0]
    assert run(device, reduce_windows, x, np.nanargmax, 3, nodata=7).tolist() == [0, 0, -1]


def test_an_integer_align_says_where_the_window_starts():
    x = np.arange(5)
    assert moving(x, "sum", 2, align=0).tolist() == [1, 3, 5, 7, 4]
    assert moving(x, "sum", 4, align=1).tolist() == [3, 6, 10, 9, 7]


def test_keep_missing_does_not_fill_holes(device):
    x = np.float32([1, nan, 3, -9, 5])
    result = run(device, moving, x, "mean", 3, skipna=True, nodata=-9, keep_missing=True)
    assert result.tolist() == [1, -9, 3, -9, 5]


# ---- `nodata`, `min_count` and `cval`


@pytest.mark.parametrize("reducer", ["sum", "mean", "median"])
def test_a_valid_float_result_never_reads_as_nodata(device, reducer):
    first = run(device, reduce_windows, np.float32([-2, 2, 5, 7]), reducer, 2, nodata=0)
    assert first[0] == np.finfo(np.float32).smallest_normal
    assert run(device, reduce_windows, first, "mean", 2, nodata=0) == first[1] / 2
    middle = run(device, reduce_windows, np.float32([-2, -6]), "mean", 2, nodata=-4)
    assert middle == np.nextafter(np.float32(-4), 0)


def test_float16_results_avoid_both_zeros_and_other_reducers_do_not():
    x = np.float16([-2, 2, -6e-8, -1e-7, 1e-5, 1e-5])
    result = reduce_windows(x, "mean", 2, nodata=0)
    assert result[0] == np.finfo(np.float16).smallest_normal and result[2] == x[-1]
    assert reduce_windows(np.int16([-2, 2]), "sum", 2, nodata=0) == 0
    assert reduce_windows(np.float32([3, 3]), "std", 2, nodata=0) == 0


def test_min_count_may_count_the_padding_of_a_short_axis():
    result = reduce_windows(np.ones((1, 8)), "mean", 3, stride=1, padding=1, min_count=5)
    assert result.shape == (1, 8) and np.isnan(result).all()


def test_a_min_count_of_zero_changes_no_nan(device):
    result = run(device, moving, np.float32([nan, nan, 1]), "mean", 2, nodata=-9, min_count=0)
    assert np.isnan(result).all()


X = np.ones((4, 6))


@pytest.mark.parametrize(
    ("function", "reducer", "arguments", "error", "message"),
    [
        (moving, "mean", {"size": 3, "cval": 100}, ValueError, 'Pass border="constant"'),
        (moving, "max", {"size": 3, "weights": X}, TypeError, "a max has no use for weights"),
        (moving, "std", {"size": 3, "weights": X, "ddof": 1}, TypeError, "takes no ddof"),
        (moving, "std", {"footprint": 2 * X}, TypeError, "footprint of a std must hold bools"),
        (moving, "sum", {"footprint": nan * X}, ValueError, "footprint must hold finite"),
        (moving, "cov", {"size": 3}, TypeError, "a cov needs other"),
        (moving, "corr", {"size": 3, "other": X, "ddof": 1}, TypeError, "no use for ddof"),
        (moving, "argmax", {"size": 3, "other": X}, TypeError, "an argmax has no use for other"),
        (moving, "cov", {"size": 3, "other": X, "weights": X}, TypeError, "not both"),
        (moving, "mean", {"size": 3, "weights": X[:, 0]}, ValueError, r"\(4,\), which does not"),
        (moving, "mean", {"size": 3, "weights": X[None]}, ValueError, "does not broadcast"),
        (moving, "mean", {"size": 3, "weights": 1j * X}, TypeError, "weights must be an array"),
        (moving, "mean", {"size": 3, "align": 3}, ValueError, "whole number from 0 to 2, not 3"),
        (moving, "mean", {"size": 3, "align": -1}, ValueError, "from 0 to 2, not -1"),
        (moving, "mean", {"size": 3, "align": True}, TypeError, "align must be"),
        (moving, "mean", {"size": 2.5}, TypeError, "size takes whole numbers"),
        (moving, "count", {"size": 3, "keep_missing": True}, TypeError, "takes no keep_missing"),
        (moving, "argmin", {"size": 3, "skipna": True, "dtype": "u1"}, ValueError, "hold -1"),
        (reduce_windows, "sum", {"size": 2.5, "stride": 2}, ValueError, "stride 2 goes with"),
        (reduce_windows, "sum", {"size": 2.5, "padding": 1}, ValueError, "padding 1 goes with"),
        (reduce_windows, "sum", {"size": 2.5, "dilation": 2}, ValueError, "dilation 2 goes with"),
        (reduce_windows, "sum", {"size": 4.5}, ValueError, "size 4.5 does not fit axis 0"),
        (reduce_windows, "sum", {"size": -0.5}, ValueError, "size must be above 0"),
        (reduce_windows, "sum", {"size": nan}, ValueError, "size must be above 0"),
    ],
)
def test_what_is_refused(function, reducer, arguments, error, message):
    with pytest.raises(error, match=f"(?s)^{function.__name__}: .*{message}"):
        function(X, reducer, **arguments)


def test_a_window_that_covers_part_of_a_lone_element(backend):
    result = check(backend, reduce_windows, np.array([[8, 4]], np.int16), "sum", (0.75, 2))
    assert result.tolist() == [[9.0]]
