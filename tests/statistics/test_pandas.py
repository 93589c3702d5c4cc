"""`moving` on pandas' `Series` and `DataFrame`, and what the other functions make of those."""

import datetime

import numpy as np
import pytest
from cases import assert_same
from reduce_checks import nan

import numba_pool
from numba_pool import moving, reduce_windows

pandas = pytest.importorskip("pandas")
NA, TRAILING = pandas.NA, {"align": "trailing"}


@pytest.fixture
def prices():
    numbers = np.random.default_rng(0).standard_normal((30, 3)).cumsum(0)
    numbers[[4, 5, 17], [0, 0, 2]] = nan
    days = pandas.date_range("2001-01-01", periods=30, name="day")
    return pandas.DataFrame(numbers, days, pandas.Index(["a", "b", "a"], name="stock"))


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(("size", "least"), [(4, 4), (5, 2), (50, 3)])
def test_moving_agrees_with_rolling(prices, size, least, center):
    arguments = {"align": "center" if center else "trailing", "skipna": True, "min_count": least}
    for reducer, more in ("mean", {}), ("std", {"ddof": 1}), ("quantile", {"q": 0.3}):
        expected = getattr(prices.rolling(size, least, center), reducer)(**more)
        result = moving(prices, reducer, size, **arguments, **more)
        pandas.testing.assert_frame_equal(result, expected, rtol=1e-9)
        result = moving(prices["b"], reducer, size, **arguments, **more)
        pandas.testing.assert_series_equal(result, expected["b"], rtol=1e-9)


def test_other_axes(prices):
    for axis in 1, "columns":
        result = moving(prices, "mean", 2, axis=axis, **TRAILING, min_count=2)
        pandas.testing.assert_frame_equal(result, prices.T.rolling(2).mean().T)
    result = moving(prices, "mean", (3, 2), axis=(0, 1), align="center", border="wrap")
    assert_same(result.to_numpy(), moving(prices.to_numpy(), "mean", (3, 2), border="wrap"))
    mixed = pandas.DataFrame({"a": [1, 2], "b": pandas.array([0.5, NA])})
    assert moving(mixed, "mean", 2, axis=1, **TRAILING)["b"].tolist() == [0.75, NA]


@pytest.mark.slow
def test_each_column_keeps_its_type():
    frame = pandas.DataFrame(
        {
            "large": [2**60 + 1, 1, 2],
            "single": np.float32([1, 2, 3]),
            7: [1, 2, 3],
            "counts": pandas.array([2**60 + 1, 2, NA], "Int64"),
            "shares": pandas.array([NA, 2, 3], "Float32"),
        },
        index=[5, 5, 1],
    )
    frame.attrs["source"] = "a survey"
    result = moving(frame, "sum", 2, **TRAILING)
    assert result.dtypes.equals(frame.dtypes) and result.index.equals(frame.index)
    assert result.attrs == frame.attrs
    assert [column.tolist() for _, column in result.items()] == [
        [2**60 + 1, 2**60 + 2, 3],
        [1, 3, 5],
        [1, 3, 5],
        [2**60 + 1, 2**60 + 3, NA],
        [NA, NA, 5],
    ]
    for empty in frame[:0], frame[[]]:
        pandas.testing.assert_frame_equal(moving(empty, "sum", 2, **TRAILING), empty)


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
@pytest.mark.parametrize(
    ("reducer", "arguments"),
    [
        ("sum", {}),
        ("sum", {"border": "constant", "cval": 5}),
        (np.nansum, {}),
        (np.nansum, {"min_count": 2}),
        pytest.param("sum", {"weights": np.array([1.0, 2, 0, 1, 1, 1])}, marks=pytest.mark.slow),
        ("sum", {"skipna": True, "keep_missing": True}),
        ("count", {}),
    ],
)
def test_na_counts_as_nan(dtype, reducer, arguments):
    if "pyarrow" in dtype:
        pytest.importorskip("pyarrow")
    series = pandas.Series([1, 4, None, None, 2, 3], dtype=dtype)
    result = moving(series, reducer, 2, **TRAILING, **arguments)
    expected = moving(series.to_numpy(float, na_value=nan), reducer, 2, **TRAILING, **arguments)
    assert result.name is None and (result.dtype == dtype or "weights" in arguments)
    assert_same(
        result.to_numpy(expected.dtype, na_value=nan if reducer != "count" else -1), expected
    )


def test_out_takes_the_values(prices):
    out = np.zeros(prices.shape)
    assert moving(prices, "mean", 3, **TRAILING, out=out) is out
    assert_same(out, moving(prices, "mean", 3, **TRAILING).to_numpy())


@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (ValueError, 'DataFrame needs align="trailing" or align="center"', {"align": None}),
        (TypeError, r"'7D'(.|\n)*pandas' own rolling\('7D'\)", {"size": "7D"}),
        (TypeError, "pandas' own rolling", {"size": datetime.timedelta(7)}),
        (TypeError, "pandas' own rolling", {"size": pandas.offsets.Day(7)}),
        (
            TypeError,
            "column 'new' must hold floats, .* not datetime64",
            {"new": np.datetime64(0, "s")},
        ),
        (TypeError, "column 'new' must hold", {"new": "text"}),
        (TypeError, "column 'new' must hold", {"new": pandas.Categorical([1] * 30)}),
        (
            ValueError,
            r"int64 has no NaN.*column 'new'",
            {"new": 1, "reducer": "sum", "min_count": 3},
        ),
        (TypeError, "out can be used only if", {"new": 1, "out": np.zeros((30, 4))}),
        (ValueError, "axis 2 is out of bounds", {"axis": 2}),
    ],
)
def test_refusal(prices, error, words, changes):
    arguments = {"reducer": "mean", "size": 3} | TRAILING | changes
    frame = prices.assign(new=arguments.pop("new", 0.0))
    with pytest.raises(error, match=f"(?s)^moving: .*{words}"):
        moving(frame, **arguments)


def test_a_series_is_refused_likewise():
    with pytest.raises(TypeError, match="the Series must hold floats"):
        moving(pandas.Series(["a", "b"]), "max", 2, **TRAILING)
    with pytest.raises(ValueError, match="a Series needs align"):
        moving(pandas.Series([1.0, 2.0]), "max", 2)


def test_columns_are_not_pooled_together_unasked(prices):
    for placement in {"size": 2, "stride": 1}, {"size": 7}, {"size": (2, 2)}, {"output_size": 1}:
        with pytest.raises(ValueError, match=r"DataFrame needs an axis(.|\n)*axis=0"):
            reduce_windows(prices, "mean", **placement)
    with pytest.raises(ValueError, match=r"DataFrame(.|\n)*channels_last=True"):
        numba_pool.avg_pool1d(prices, 2)
    expected = prices.to_numpy().reshape(15, 2, 3).mean(1)
    for result in [
        reduce_windows(prices, "mean", 2, axis=0),
        reduce_windows(prices, "mean", (2, 1)),
        reduce_windows(prices, "mean", output_size=(15, None)),
        numba_pool.avg_pool1d(prices, 2, channels_last=True),
    ]:
        assert_same(result, expected, exact=False)


def test_a_sparse_column_keeps_its_holes():
    sparse = pandas.Series([1, None, 3, 5]).astype(pandas.SparseDtype("int64", nan))
    expected = sparse.rolling(2, min_periods=1).mean()
    pandas.testing.assert_series_equal(moving(sparse, np.nanmean, 2, **TRAILING), expected)
    around_na = pandas.Series([1, NA, 3, 5]).astype(pandas.SparseDtype("int64", NA))
    both = pandas.DataFrame({"a": sparse, "b": sparse, "c": around_na})
    assert reduce_windows(both, np.nanmean, 2, axis=0).tolist() == [[1, 1, 1], [4, 4, 4]]
    assert_same(numba_pool.avg_pool1d(both, 2, channels_last=True)[0], np.full(3, nan))


def test_a_result_shares_no_labels_with_its_input(prices):
    for table in prices, prices["b"], prices.astype("Float64"):
        result = moving(table, "mean", 2, **TRAILING)
        for labels in result.axes:
            labels.name = "changed"
        assert "changed" not in [labels.name for labels in table.axes]


def test_attributes_follow_the_same_rule_as_xarrays(prices):
    prices.attrs = {"units": "EUR", "source": "a market"}
    assert moving(prices, "var", 2, **TRAILING).attrs == {"source": "a market"}


@pytest.mark.parametrize("dtype", ["float64", "Float64"])
@pytest.mark.parametrize("reducer", ["cov", "corr"])
def test_pairs_agree_with_rolling(prices, reducer, dtype):
    prices = prices.set_axis(["a", "b", "c"], axis=1)
    arguments = TRAILING | {"min_count": 5} | ({"ddof": 1} if reducer == "cov" else {})
    for table, other in (prices, prices.b**2), (prices, prices**2), (prices.a, prices.c):
        result = moving(table.astype(dtype), reducer, 5, other=other.astype(dtype), **arguments)
        expected = getattr(table.rolling(5), reducer)(other)
        np.testing.assert_allclose(result.to_numpy(float, na_value=nan), expected, rtol=1e-7)


def test_a_series_weights_the_rows_of_a_frame(prices):
    square, weights = prices[:3], prices["b"][:3].abs()  # by position it would weight the columns
    expected = square.mul(weights, axis=0).rolling(2, 1).sum()
    pandas.testing.assert_frame_equal(
        moving(square, "sum", 2, weights=weights, **TRAILING), expected
    )
    assert_same(
        reduce_windows(square, "sum", 2, axis=0, weights=weights), expected[1:2].values, False
    )
    result = moving(square.T, "sum", 2, axis=1, weights=weights, **TRAILING)
    pandas.testing.assert_frame_equal(result, expected.T)


def test_labels_that_differ_are_refused(prices):
    for table, other, axis in [
        (prices["b"], prices["b"][::-1], "index"),
        (prices, prices["b"].shift(1, "D"), "index"),
        (prices, prices.set_axis(["a", "b", "c"], axis=1), "columns"),
    ]:
        with pytest.raises(ValueError, match=f"labels of other differ from the {axis}"):
            moving(table, "corr", 3, other=other, **TRAILING)
        with pytest.raises(ValueError, match=f"labels of weights differ from the {axis}"):
            reduce_windows(table, "mean", 3, axis=0, weights=other)


@pytest.mark.parametrize("dtype", ["float64", "Float64", "Int64"])
@pytest.mark.slow
def test_a_missing_position_is_na_where_the_column_has_na(dtype):
    result = moving(pandas.Series([3, None, None, 4, 1], dtype=dtype), np.nanargmax, 2, **TRAILING)
    assert result.dtype == ("int64" if dtype == "float64" else "Int64")
    assert result.tolist() == [1, 0, -1 if dtype == "float64" else NA, 1, 0]


def test_groups_are_transformed_apart(prices):
    groups = prices.set_axis(["a", "b", "c"], axis=1).groupby(np.arange(30) % 4)
    for grouped in groups, groups["a"]:
        result = grouped.transform(moving, "mean", 3, skipna=True, **TRAILING)
        expected = grouped.transform(lambda group: group.rolling(3, 1).mean())
        assert result.index.equals(prices.index)
        np.testing.assert_allclose(result, expected, rtol=1e-9)


def test_a_position_among_nullable_integers_compares_every_bit():
    series = pandas.Series([2**60, 2**60 + 1, None, None], dtype="Int64")
    assert moving(series, "argmax", 2, align="trailing").tolist() == [1, 1, 1, 0]
