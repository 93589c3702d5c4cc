"""`moving` on the series and tables of Polars and Arrow."""

import datetime

import numpy as np
import pytest
from cases import assert_same
from reduce_checks import nan

import numba_pool
from numba_pool import moving, reduce_windows

polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
assert_equal = pytest.importorskip("polars.testing").assert_frame_equal
TRAILING = {"align": "trailing"}


@pytest.fixture
def frame():
    prices, large = [1.0, 2, None, 100, 5, 6, 4], 2**60 + 1
    return polars.DataFrame({"price": prices, "sold": [large, 2, 3, 4, None, None, 7]})


@pytest.mark.parametrize("reducer", ["mean", "sum"])
def test_moving_agrees_with_rolling(frame, reducer):
    frame = frame if reducer == "sum" else frame[1:]
    rolling = getattr(polars.all(), f"rolling_{reducer}")
    assert_equal(moving(frame, reducer, 2, min_count=2, **TRAILING), frame.select(rolling(2)))
    result = moving(frame, reducer, 3, align="center", skipna=True, min_count=2)
    assert_equal(result, frame.select(rolling(3, min_samples=2, center=True)))
    result = moving(frame["price"], reducer, 2, min_count=2, **TRAILING)
    assert_equal(result.to_frame(), frame[["price"]].select(rolling(2)))


def test_nan_is_not_null():
    result = moving(polars.Series([1.0, nan, 3, 5, None]), "mean", 2, **TRAILING)
    assert result.is_nan().to_list() == [False, True, True, False, None]


def test_pairs_weights_and_positions(frame):
    frame = frame.with_columns(sold=polars.Series([3.0, 1, 2, 4, 9, 5, 7]))
    result = moving(frame["price"], "corr", 3, other=frame["sold"], min_count=3, **TRAILING)
    expected = frame.select(price=polars.rolling_corr("price", "sold", window_size=3))
    assert_equal(result.to_frame(), expected)
    result = moving(frame, "sum", 2, weights=frame["sold"], min_count=2, **TRAILING)
    assert_equal(result, frame.select((polars.all() * polars.col("sold")).rolling_sum(2)))
    result = moving(frame["price"], "argmax", 2, skipna=True, keep_missing=True, **TRAILING)
    assert result.to_list() == [1, 1, None, 1, 0, 1, 0]
    with pytest.raises(ValueError, match="labels of other differ from the columns"):
        moving(frame, "cov", 2, other=frame[["sold", "price"]], **TRAILING)


def test_the_calls_that_a_refusal_offers_work(frame):
    smooth = polars.col("price").map_batches(lambda series: moving(series, "sum", 2, **TRAILING))
    result = frame.with_columns(key=np.arange(7) // 4).select(smooth.over("key"))
    assert result["price"].to_list() == [1, 3, None, None, 5, 11, 10]


@pytest.mark.slow
def test_arrow_gives_arrow(frame):
    table, expected = frame.to_arrow(), moving(frame, "sum", 2, **TRAILING).to_arrow()
    for pick in (
        lambda table: table,
        lambda table: table.to_batches()[0],
        lambda table: table["sold"],
        lambda table: table["price"].chunk(0),
    ):
        assert moving(pick(table), "sum", 2, **TRAILING).equals(pick(expected))
    assert moving(arrow.array([True, None]), "sum", 1, **TRAILING).to_pylist() == [1, None]


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: frame.to_arrow()])
def test_what_is_refused(frame, convert):
    for table in convert(frame), convert(frame)["price"]:
        with pytest.raises(ValueError, match=f"a {type(table).__name__} needs align"):
            moving(table, "mean", 3)
    with pytest.raises(ValueError, match="DataFrame needs an axis"):
        reduce_windows(convert(frame), "mean", 2)
    dated = convert(frame.with_columns(day=datetime.date(2001, 1, 1)))
    for call in (
        lambda: moving(dated, "mean", 3, **TRAILING),
        lambda: reduce_windows(dated, "mean", 2, axis=0),
        lambda: numba_pool.avg_pool1d(dated, 2, channels_last=True),
    ):
        with pytest.raises(TypeError, match=r"column 'day' must hold floats, .* not [Dd]ate"):
            call()


def test_reduce_windows_gives_an_array_with_nan_for_null(frame):
    expected = np.array([[nan, 2.5], [52.5, nan], [5, nan]])
    assert_same(reduce_windows(frame[1:], "mean", 2, axis=0), expected)
