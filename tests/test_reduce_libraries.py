"""`reduce_windows` on Dask's and xarray's arrays, and beside the tools that it stands in for."""

import pickle

import numpy as np
import pytest
import reduce_oracle
from backends import CPU
from cases import assert_same
from hypothesis import strategies as st
from test_properties import check_drawn
from test_reduce_windows import assert_agrees, draw_call, values, weighted

from numba_pool import reduce_windows

FIELD = values((6, 9, 12), "float32", specials=0)


@pytest.fixture
def da():
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        yield pytest.importorskip("dask.array")


@pytest.fixture
def climate():
    xarray = pytest.importorskip("xarray")
    times = np.datetime64("2001-01-01", "ns") + np.arange(6) * np.timedelta64(25, "h")
    coordinates = {
        "time": times,
        "lat": ("lat", np.arange(9.0) ** 2, {"units": "degrees"}),
        "lon": np.arange(12),
        "area": (("lon", "lat"), np.arange(108.0).reshape(12, 9)),
        "zone": ("lat", list("abcdefghi")),
        "level": 850,
    }
    field = np.where(FIELD > 3, np.nan, FIELD)
    return xarray.DataArray(field, coordinates, ("time", "lat", "lon"), "sst", {"units": "K"})


@pytest.mark.parametrize(
    ("reducer", "dtype"), [("mean", "float32"), ("mode", "uint64"), (weighted, "float32")]
)
def test_any_chunks_give_the_result_of_the_whole(da, reducer, dtype):
    def test(draw):
        array, arguments = draw_call(draw, reducer, dtype, 60, masks=True)
        cuts = [sorted(draw(st.lists(st.integers(0, size), max_size=2))) for size in array.shape]
        chunks = [np.diff([0, *at, size]) for at, size in zip(cuts, array.shape, strict=True)]
        lazy = da.from_array(array, tuple(tuple(each.tolist()) for each in chunks), asarray=False)
        result = reduce_windows(lazy, reducer, **arguments)
        expected = reduce_oracle.reduce_windows(array, reducer, **arguments)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert_agrees(result.compute(), expected)

    check_drawn(CPU, 40, test)


def test_a_lazy_call_computes_nothing_and_refuses_at_once(da):
    def unread(block):
        raise AssertionError

    lazy = da.zeros((10**5, 10**5), chunks=10**4).map_blocks(unread, meta=np.empty((0, 0)))
    assert reduce_windows(lazy, "median", 4).chunks == ((2500,) * 10,) * 2
    with pytest.raises(TypeError, match="does not compile"):
        reduce_windows(lazy, lambda window: window.nothing, 4)
    with pytest.raises(TypeError, match="out cannot be used"):
        reduce_windows(lazy, "max", 4, out=FIELD)


def test_lazy_results_are_told_apart_and_can_be_sent(da):
    lazy = da.from_array(FIELD, 4)
    calls = [("max", {}), ("max", {"nodata": 5}), ("mean", {}), ("max", {"stride": 1})]
    calls += [(weighted, {}), (lambda window: window[0, 0], {})]
    results = [reduce_windows(lazy, reducer, 2, axis=(1, 2), **rest) for reducer, rest in calls]
    assert len({result.name for result in results}) == len(calls)
    for result in results[0], results[4]:
        assert_same(pickle.loads(pickle.dumps(result)).compute(), result.compute())


def test_a_data_array_is_coarsened_as_xarray_does(climate):
    xarray = pytest.importorskip("xarray")
    sizes = {"lon": 4, "time": 2, "lat": 3}
    expected = climate.drop_vars("zone").coarsen(sizes).mean()
    for result in (
        reduce_windows(climate, "mean", sizes, skipna=True),
        reduce_windows(climate, np.nanmean, (4, 2, 3), axis=("lon", 0, "lat")),
        reduce_windows(climate, np.nanmean, output_size={"time": 3, "lat": 3, "lon": 3}),
    ):
        xarray.testing.assert_allclose(result, expected)
        assert (result.name, result.attrs) == ("sst", {"units": "K"})
        assert result.lat.attrs == {"units": "degrees"}


def test_a_smoothed_dimension_keeps_its_coordinates(climate):
    smooth = reduce_windows(
        climate, "mean", {"lat": 3, "lon": 2}, stride={"lat": 1}, padding={"lat": "same"}
    )
    assert list(smooth.zone) == list(climate.zone)
    assert smooth.indexes["lat"].equals(climate.indexes["lat"])
    assert smooth.indexes["time"].equals(climate.indexes["time"])
    assert_same(smooth.area.values, climate.area.coarsen(lon=2).mean().values)


def test_other_kinds_of_coordinate():
    xarray, pandas = pytest.importorskip("xarray"), pytest.importorskip("pandas")
    days = pandas.date_range("2001-01-01", periods=4, tz="Asia/Tokyo")
    coordinates = {
        "time": days,
        "calendar": ("time", days.tz_localize(None).to_pydatetime()),
        "count": ("time", pandas.array([1, 2, None, 4], "Int64")),
        "kind": ("time", pandas.Categorical(list("aabb"))),
    }
    result = reduce_windows(xarray.DataArray(np.ones(4, "f4"), coordinates, "time"), "max", 2)
    assert list(result.indexes["time"]) == list(days[::2] + pandas.Timedelta(hours=12))
    assert result["count"].values.tolist() == [1.5, 4]
    assert set(result.coords) == {"time", "calendar", "count"}


def test_a_lazy_data_array_stays_lazy(da, climate):
    result = reduce_windows(climate.chunk(lat=4), "max", {"lat": 3})
    assert isinstance(result.data, da.Array)
    assert isinstance(result.area.data, da.Array)
    assert result.compute().identical(reduce_windows(climate, "max", {"lat": 3}))


def test_wrong_dimensions_are_named(climate):
    with pytest.raises(ValueError, match=r"'depth' is not among .*'time', 'lat', 'lon'"):
        reduce_windows(climate, "max", {"depth": 2})
    with pytest.raises(ValueError, match="axis or a dict for size, not both"):
        reduce_windows(climate, "max", {"lat": 2}, axis="lon")


def test_against_scikit_image():
    measure = pytest.importorskip("skimage.measure")
    for function in np.max, np.mean, np.median:
        expected = measure.block_reduce(FIELD, (2, 3, 4), function)
        assert_same(reduce_windows(FIELD, function, (2, 3, 4)), expected, exact=False)


def test_against_scipy():
    ndimage, stats = pytest.importorskip("scipy.ndimage"), pytest.importorskip("scipy.stats")
    result = reduce_windows(FIELD, "max", (3, 5, 3), stride=1, padding="same")
    assert_same(result, ndimage.maximum_filter(FIELD, (3, 5, 3), mode="nearest"))
    result = reduce_windows(FIELD, "median", 3, stride=1)
    assert_same(result, ndimage.median_filter(FIELD, 3)[1:-1, 1:-1, 1:-1])
    labels = FIELD.astype(np.uint64)
    expected = stats.mode(labels.reshape(6, 9, 2, 6), axis=-1).mode
    assert_same(reduce_windows(labels, "mode", 6, axis=-1), expected)
