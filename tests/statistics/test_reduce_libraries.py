"""`reduce_windows` and `moving` on Dask's arrays, and beside the tools that they stand in for."""

import pickle

import numpy as np
import pytest
from backends import CPU
from cases import assert_same
from drawing import check_drawn
from hypothesis import strategies as st
from reduce_checks import (
    DRAW,
    MASKED,
    MEAN,
    MEDIAN,
    WEIGHTED,
    assert_agrees,
    both_functions,
    expected_of,
    values,
    weighted,
)

from numba_pool import moving, reduce_windows

pytestmark = pytest.mark.slow

FIELD = values((6, 9, 12), "float32", specials=0)


@pytest.fixture
def da():
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        yield pytest.importorskip("dask.array")


@both_functions
@pytest.mark.parametrize("kind", [MEAN, MEDIAN, MASKED, WEIGHTED], ids=str)
def test_any_chunks_give_the_result_of_the_whole(da, kind, function):
    def test(draw):
        array, arguments = DRAW[function](draw, kind, 40)
        cuts = [sorted(draw(st.lists(st.integers(0, size), max_size=2))) for size in array.shape]
        chunks = [np.diff([0, *at, size]) for at, size in zip(cuts, array.shape, strict=True)]
        lazy = da.from_array(array, tuple(tuple(each.tolist()) for each in chunks), asarray=False)
        result, expected = function(lazy, **arguments), expected_of(function, array, **arguments)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert function is reduce_windows or result.chunks == lazy.chunks
        assert_agrees(result.compute(), expected)

    check_drawn(CPU, 20, test)


def test_a_lazy_call_computes_nothing_and_refuses_at_once(da):
    def unread(block):
        raise AssertionError

    lazy = da.zeros((10**5, 10**5), chunks=10**4).map_blocks(unread, meta=np.empty((0, 0)))
    assert reduce_windows(lazy, "median", 4).chunks == ((2500,) * 10,) * 2
    for border in "omit", "reflect":
        result = moving(lazy, "median", 4, border=border)
        assert result.chunks == lazy.chunks and result.name.startswith("moving")  # not rechunked
    assert moving(lazy, "mean", 10**12).chunks == lazy.chunks
    with pytest.raises(ValueError, match="8 times its size"):
        moving(lazy, "mean", 10**6, border="wrap")
    with pytest.raises(TypeError, match="does not compile"):
        reduce_windows(lazy, lambda window: window.nothing, 4)
    with pytest.raises(TypeError, match="out cannot be used"):
        reduce_windows(lazy, "max", 4, out=FIELD)


def test_lazy_results_are_told_apart_and_can_be_sent(da):
    lazy, own = da.from_array(FIELD, 4), {"nodata": 1, "args": (3.0,)}
    calls = [("max", {}), (weighted, own), (weighted, own | {"args": (2.0,)}), ("mean", {})]
    calls += [("max", {"nodata": 5}), ("max", {"min_count": 2}), ("max", {"stride": 1})]
    calls += [("quantile", {"q": 0.1}), ("quantile", {"q": 0.2}), ("var", {}), ("std", {})]
    results = [reduce_windows(lazy, reducer, 2, axis=(1, 2), **rest) for reducer, rest in calls]
    for rest in [
        {"footprint": [1, 0]},
        {"footprint": [0, 1]},
        {"size": 3},
        {"size": 3, "align": "trailing"},
        {"size": 3, "border": "reflect"},
        {"size": 3, "border": "mirror"},
        {"size": 3, "border": "constant"},
        {"size": 3, "border": "constant", "cval": 9},
    ]:
        results.append(moving(lazy, "max", axis=0, **rest))
    assert len({result.name for result in results}) == len(results)
    for result in *results[:2], results[-1]:
        assert_same(pickle.loads(pickle.dumps(result)).compute(), result.compute())


def test_a_lazy_masked_array_keeps_its_fill_value(da):
    array = np.ma.masked_equal(np.int8([5, -9, -9, -9, 2, 3, 4, 1]), -9)
    for lazy in (
        da.from_array(array, 3, asarray=False),
        da.ma.masked_equal(da.asarray(array.data), -9),
    ):
        for function, more in [
            (reduce_windows, {}),
            (moving, {}),
            (moving, {"border": "constant"}),
            (moving, {"border": "wrap"}),
        ]:
            result = function(lazy, "min", 2, **more).compute()
            assert_agrees(result, expected_of(function, array, "min", 2, **more))
            assert result.fill_value == -9


def test_chunks_that_are_masked_without_saying_so(da):
    array = np.ma.masked_equal(np.int8([5, -9, -9, -9, 2, 3, 4, -9]), -9)
    lazy = da.from_array(array.data, 3).map_blocks(np.ma.masked_equal, -9, meta=array.data[:0])
    for border in "constant", "wrap":
        result = moving(lazy, "min", 2, border=border).compute()
        assert_agrees(result, expected_of(moving, array, "min", 2, border=border))


def test_against_scikit_image():
    measure = pytest.importorskip("skimage.measure")
    for function in np.max, np.mean, np.median:
        expected = measure.block_reduce(FIELD, (2, 3, 4), function)
        assert_same(reduce_windows(FIELD, function, (2, 3, 4), nodata=-1), expected, exact=False)


def test_against_scipy():
    ndimage, stats = pytest.importorskip("scipy.ndimage"), pytest.importorskip("scipy.stats")
    result = reduce_windows(FIELD, "max", (3, 5, 3), stride=1, padding="same")
    assert_same(result, ndimage.maximum_filter(FIELD, (3, 5, 3), mode="nearest"))
    result = reduce_windows(FIELD, "median", 3, stride=1, nodata=-1)
    assert_same(result, ndimage.median_filter(FIELD, 3)[1:-1, 1:-1, 1:-1])
    labels = FIELD.astype(np.uint64)
    expected = stats.mode(labels.reshape(6, 9, 2, 6), axis=-1).mode
    assert_same(reduce_windows(labels, "mode", 6, axis=-1, nodata=9), expected)
