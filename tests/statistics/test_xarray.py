"""`reduce_windows` and `moving` on xarray's `DataArray` and `Dataset`."""

from types import SimpleNamespace

import numpy as np
import pytest
from backends import CUDA, SIMULATED
from cases import assert_same
from reduce_checks import both_functions, expected_of, values

import numba_pool
from numba_pool import moving, reduce_windows

xarray, pandas = pytest.importorskip("xarray"), pytest.importorskip("pandas")

FIELD = values((6, 9, 12), "float64", specials=0)


@pytest.fixture
def climate():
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


@pytest.fixture
def dataset(climate):
    variables = {
        "sst": climate,
        "height": (("lon", "lat"), FIELD[0].T, {"units": "m"}),
        "index": ("time", np.arange(6.0)),
        "lat_edges": (("lat", "side"), np.arange(18.0).reshape(9, 2)),
        "sea": ("lat", list("ABCDEFGHI")),
        "crs": 4326,
    }
    dataset = xarray.Dataset(variables, attrs={"title": "a model"})
    dataset.lat.attrs["bounds"] = "lat_edges"
    return dataset


def line(labels):
    return xarray.DataArray(np.ones(len(labels)), {"x": labels})


def test_a_data_array_is_coarsened_as_xarray_does(climate):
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
    days = pandas.date_range("2001-01-01", periods=4, tz="Asia/Tokyo")
    coordinates = {
        "time": days,
        "calendar": ("time", days.tz_localize(None).to_pydatetime()),
        "count": ("time", pandas.array([1, 2, None, 4], "Int64")),
        "kind": ("time", pandas.Categorical(list("aabb"))),
        "lag": ("time", np.array([-3, "NaT", "NaT", "NaT"], "m8[s]")),
        "month": ("time", pandas.period_range("2001-01", periods=4, freq="M")),
        "phase": ("time", [1j, 3j, 2, 4]),
    }
    result = reduce_windows(xarray.DataArray(np.ones(4), coordinates, "time"), "mean", 2)
    assert list(result.indexes["time"]) == list(days[::2] + pandas.Timedelta(hours=12))
    assert result["count"].values.tolist() == [1.5, 4]
    assert list(map(str, result.month.values)) == ["2001-01", "2001-03"]
    assert result.phase.values.tolist() == [2j, 3]
    np.testing.assert_array_equal(result.lag.values, np.array([-3, "NaT"], "m8[s]"))
    assert set(result.coords) == set(coordinates) - {"kind"}


@pytest.mark.parametrize("size", [2, 3, 352])
def test_times_that_span_centuries_are_averaged_exactly(size):
    years = np.arange("1849", "2201", dtype="M8[Y]").astype("M8[ns]") + np.timedelta64(1, "ns")
    ticks = years.astype(np.int64).tolist()
    expected = [sum(ticks[at : at + size]) // size for at in range(0, 353 - size, size)]
    result = reduce_windows(line(years), "mean", size, ceil_mode=False)
    assert result.x.values.astype(np.int64).tolist() == expected


@pytest.mark.parametrize("size", [3, 31])
@pytest.mark.parametrize(
    "labels",
    [np.arange(1000) * 0.1, np.linspace(-50, 49.9, 1000), np.arange(1000, dtype="f4") / 10 - 50],
    ids=["from zero", "across zero", "float32"],
)
def test_an_average_within_rounding_of_the_middle_label_is_that_label(labels, size):
    array = line(labels)
    result = reduce_windows(array, "mean", {"x": size}, stride=1)
    assert (array - result).size == 1001 - size and result.x.dtype == labels.dtype


def test_any_other_average_is_not():
    labels = 10.0 ** np.arange(-30, 6)
    result = reduce_windows(line(labels), "mean", 3).x.values
    np.testing.assert_allclose(result, labels.reshape(-1, 3).mean(1), rtol=1e-12)
    for placement in {"size": 3, "padding": 1, "dilation": 2}, {"edges": [[0, 3, 4, 8]]}:
        result = reduce_windows(line(np.arange(9.0)), "mean", **placement).x.values
        assert_same(result, expected_of(reduce_windows, np.arange(9.0), "mean", **placement))


def test_coordinates_keep_their_encoding(climate):
    climate.time.encoding = {"units": "hours since 2001-01-01", "dtype": "float64"}
    climate.area.encoding, climate.encoding = {"zlib": True}, {"dtype": "int8"}
    for result in reduce_windows(climate, "mean", 3), moving(climate, "mean", 3, align=1):
        assert result.time.encoding == climate.time.encoding
        assert (result.area.encoding, result.encoding) == ({"zlib": True}, {})


def test_an_index_that_spans_two_dimensions():
    class Grid(xarray.Index):
        @classmethod
        def from_variables(cls, variables, *, options):
            return cls()

    plain = xarray.DataArray(FIELD[0], {"y": np.arange(9.0), "x": np.arange(12.0)})
    array = plain.drop_indexes(["x", "y"]).set_xindex(["x", "y"], Grid)
    xarray.testing.assert_identical(
        reduce_windows(array, "mean", {"x": 2}), reduce_windows(plain, "mean", {"x": 2})
    )
    assert isinstance(moving(array, "mean", {"x": 2}).xindexes["y"], Grid)


@both_functions
def test_a_lazy_array_stays_lazy(dataset, function):
    da = pytest.importorskip("dask.array")
    for whole in dataset, dataset.sst:
        result = function(whole.chunk(lat=4), "mean", {"lat": 3})
        assert isinstance((result.sst if whole is dataset else result).data, da.Array)
        assert isinstance(result.area.data, da.Array)
        assert result.compute().identical(function(whole, "mean", {"lat": 3}))


@both_functions
def test_wrong_dimensions_are_named(climate, function):
    with pytest.raises(ValueError, match=r"'depth' is not among .*'time', 'lat', 'lon'"):
        function(climate, "max", {"depth": 2})
    with pytest.raises(ValueError, match="axis or a dict for size, not both"):
        function(climate, "max", {"lat": 2}, axis="lon")


@both_functions
def test_out_is_filled_by_name(function):
    array = xarray.DataArray(FIELD[0, :6, :6], {"y": np.arange(6), "x": np.arange(6)})
    expected = function(array, "mean", 2)
    out = xarray.zeros_like(expected).transpose("x", "y").copy()
    assert function(array, "mean", 2, out=out) is out
    assert out.transpose("y", "x").identical(expected)
    blank = xarray.zeros_like(expected)
    for bad, words in [
        (blank.rename(y="x", x="z"), r"dimensions \('x', 'z'\), but the result \('y', 'x'\)"),
        (blank[::-1], "'y' labels in another order"),
    ]:
        with pytest.raises(ValueError, match=words):
            function(array, "mean", 2, out=bad)
    for call in (
        lambda: function(array.values, "mean", 2, out=blank),
        lambda: numba_pool.avg_pool2d(array, 2, out=blank),
    ):
        with pytest.raises(TypeError, match=r"out must be an array.*not DataArray"):
            call()
    assert not blank.any()


@pytest.mark.parametrize("center", [False, True])
def test_moving_agrees_with_rolling(climate, center):
    sizes, align = {"lon": 4, "time": 3}, "center" if center else "trailing"
    rolling = climate.rolling(sizes, center=center, min_periods=5)
    for reducer in "mean", "std":
        result = moving(climate, reducer, sizes, align=align, skipna=True, min_count=5)
        xarray.testing.assert_allclose(result, getattr(rolling, reducer)())
        assert (result.name, result.attrs) == ("sst", {"units": "K"})
        assert result.coords.identical(climate.coords)


def test_moving_takes_its_arguments_by_name(climate):
    by_axis = {"axis": (2, 0), "border": ("wrap", "omit"), "align": ("center", "trailing")}
    by_name = {"border": {"lon": "wrap", "lat": "mirror"}, "align": {"time": "trailing"}}
    footprint = xarray.DataArray([[1, 1, 0], [0, 1, 1]], dims=("lon", "time"))
    box = expected_of(moving, climate.values, "mean", (2, 3), **by_axis)
    shaped = expected_of(moving, climate.values, "mean", footprint=footprint.values, **by_axis)
    for window, expected in [
        ({"size": {"lon": 2, "time": 3}}, box),
        ({"size": (3, 2), "axis": ("time", "lon")}, box),
        ({"footprint": footprint.values, "axis": ("lon", "time")}, shaped),
        ({"footprint": footprint, "axis": ("time", "lon")}, shaped),
        ({"footprint": footprint}, shaped),
    ]:
        assert_same(moving(climate, "mean", **window, **by_name).values, expected, exact=False)
    with pytest.raises(ValueError, match="'long' is not among"):
        moving(climate, "mean", 3, border={"long": "wrap"})
    with pytest.raises(ValueError, match="footprint has the dimensions"):
        moving(climate, "mean", footprint=footprint, axis=("lat", "lon"))
    with pytest.raises(ValueError, match=r"footprint has the dimensions \('lon', 't'\), but"):
        moving(climate[:, 0], "mean", footprint=footprint.rename(time="t"), align="center")


def test_a_dataset_shrinks(dataset):
    sizes, before = {"lat": 3, "lon": 4}, dataset.copy(deep=True)
    expected = dataset.drop_vars(["zone", "sea", "lat_edges"]).coarsen(sizes).mean()
    for given in dataset, dataset.set_coords("lat_edges"):
        result = reduce_windows(given, np.nanmean, sizes)
        xarray.testing.assert_allclose(result, expected)
        assert list(result) == ["sst", "height", "index", "crs"]
        assert (result.attrs, result.height.attrs) == (dataset.attrs, {"units": "m"})
        assert result.lat.attrs == {"units": "degrees"}  # and no bounds, which are gone
    kept = reduce_windows(dataset, "mean", 2, axis="time")
    assert kept.drop_dims("time").identical(dataset.drop_dims("time"))
    assert dataset.identical(before)


def test_a_dataset_moves(dataset):
    arguments = {"border": {"lon": "wrap"}, "skipna": True, "align": "center"}
    result = moving(dataset, "mean", {"time": 2, "lat": 2, "lon": 3}, **arguments)
    assert list(result) == list(dataset)
    assert result.sst.identical(moving(dataset.sst, "mean", (2, 2, 3), **arguments))
    assert result.height.identical(moving(dataset.height, "mean", (3, 2), **arguments))
    assert result["index"].values.tolist() == [0, 0.5, 1.5, 2.5, 3.5, 4.5]
    moved = ["sst", "height", "index"]
    assert result.drop_vars(moved).identical(dataset.drop_vars(moved))
    shaped = moving(dataset, "mean", footprint=[[1, 0, 1]], axis=("lat", "lon"))
    assert shaped.height.identical(moving(dataset.height, "mean", footprint=[[1], [0], [1]]))


@both_functions
def test_what_a_dataset_refuses(dataset, function):
    dataset = dataset.drop_vars("time")
    sizes, own = {"time": 2, "lon": 2}, {"border": "wrap"} if function is moving else {}
    with pytest.raises(ValueError, match="variable 'height' lacks the dimension 'time'"):
        function(dataset, lambda window: window[0, 0], sizes, **own)
    with pytest.raises(ValueError, match="variable 'height' lacks"):
        moving(dataset, "mean", footprint=np.eye(2), axis=list(sizes))
    for axis in None, 0:
        with pytest.raises(ValueError, match="dimensions of a Dataset have no order"):
            function(dataset, "mean", 2, axis=axis)
    with pytest.raises(TypeError, match="out cannot be used with a Dataset"):
        function(dataset, "mean", sizes, out=dataset)
    with pytest.raises(TypeError, match=r"variable 'wave' must be .* not complex128"):
        function(dataset.assign(wave=dataset.sst * 1j), "mean", sizes)
    with pytest.raises(ValueError, match=r"nodata -1 does not fit .*variable 'land'"):
        function(xarray.Dataset({"land": dataset.sst > 1}), "mean", sizes, nodata=-1)


def calendar(name):
    days = pandas.date_range("2001-01-01", periods=4)
    if name == "360_day":
        pytest.importorskip("cftime")
        return xarray.date_range("2001-01-01", periods=4, calendar=name)
    return {
        "dates": days,
        "time zone": days.tz_localize("Asia/Tokyo"),
        "periods": days.to_period("D"),
        "durations": days - days[0],
        "objects": days.date,
        "undecoded": ("x", np.arange(4), {"units": "days since 2001-01-01"}),
    }[name]


@pytest.mark.parametrize(
    "name", ["dates", "time zone", "periods", "durations", "objects", "undecoded", "360_day"]
)
def test_a_window_along_times_needs_align(name):
    array = xarray.DataArray(np.eye(4), {"x": calendar(name)}, ("x", "y"))
    for whole in array, array.to_dataset(name="a"):
        for window in {"size": {"x": 3}}, {"footprint": [1, 0, 1], "axis": "x"}:
            with pytest.raises(ValueError, match="'x' holds times, and needs align"):
                moving(whole, "mean", **window)
    with pytest.raises(ValueError, match="needs align"):
        moving(array, "mean", 3, align={"y": "center"})
    assert moving(array, "mean", (1, 3)).identical(moving(array, "mean", {"y": 3}))
    assert moving(array, "mean", {"x": 2}, align="trailing")[:, 1].values.tolist() == [
        0,
        0.5,
        0.5,
        0,
    ]


def test_a_variable_with_na_counts_it_as_nan():
    dataset = xarray.Dataset({"sold": ("x", pandas.array([1, None, 2, 3]))})
    assert reduce_windows(dataset, np.nanmean, {"x": 2}).sold.values.tolist() == [1, 2.5]


def test_blocks_that_leave_a_remainder_need_ceil_mode():
    month = line(np.arange(30))
    for whole, size in (month, 7), (month.to_dataset(name="rain"), 7), (month, 4.5):
        with pytest.raises(ValueError, match=r"remainder .* 'x'(.|\n)*ceil_mode=True"):
            reduce_windows(whole, "mean", {"x": size})
    for ceil_mode, expected in (True, [7, 7, 7, 7, 2]), (False, [7, 7, 7, 7]):
        assert reduce_windows(month, "sum", 7, ceil_mode=ceil_mode).values.tolist() == expected
    for covering in {"size": 7, "padding": (0, 5)}, {"size": 7, "stride": 1}, {"output_size": 7}:
        assert reduce_windows(month, "mean", **covering).values == pytest.approx(1)


def test_pooled_labels_are_saved_as_they_are(tmp_path):
    pytest.importorskip("netCDF4")
    days = pandas.date_range("2001-01-01", periods=4)
    labels = {"x": np.arange(2000, 2004), "day": ("x", days), "depth": ("x", [0.0, 0.1, 0.2, 0.3])}
    packed = {"depth": {"dtype": "int8", "scale_factor": 0.1, "_FillValue": -1}}
    xarray.Dataset({"a": ("x", np.ones(4))}, labels).to_netcdf(tmp_path / "a.nc", encoding=packed)
    result = reduce_windows(xarray.load_dataset(tmp_path / "a.nc"), "mean", {"x": 2})
    result.to_netcdf(tmp_path / "b.nc")
    saved = xarray.load_dataset(tmp_path / "b.nc")
    assert saved.x.values.tolist() == [2000.5, 2002.5] and saved.identical(result)
    assert saved.day.encoding["units"].startswith("days since 2001-01-01")


@both_functions
@pytest.mark.parametrize("name", ["durations", "dates", "periods", "360_day"])
def test_a_variable_of_times_is_refused_by_name(function, name):
    dataset = xarray.Dataset({"a": ("x", np.ones(4)), "lag": ("x", calendar(name))})
    with pytest.raises(TypeError, match=r"variable 'lag' must hold(.|\n)*drop_vars"):
        function(dataset, "mean", {"x": 2})


@both_functions
def test_a_tree_is_reduced_node_by_node(function):
    leaf = xarray.Dataset({"a": (("y", "x"), np.eye(4))}, {"x": np.arange(4.0)})
    tree, sizes = xarray.DataTree.from_dict({"a": leaf, "a/b": leaf * 2}), {"x": 2, "y": 2}
    expected = function(leaf, "mean", sizes)
    assert function(tree["a"].dataset, "mean", sizes).identical(expected)
    for result in tree.map_over_datasets(function, "mean", sizes), function(tree, "mean", sizes):
        assert result["a/b"].to_dataset().identical(expected * 2)
    tree["row"] = leaf.isel(y=0)
    row = function(tree, "mean", sizes)["row"].to_dataset()
    assert row.identical(function(leaf.isel(y=0), "mean", {"x": 2}))
    for whole in tree, tree["a"].dataset:
        with pytest.raises(ValueError, match="'z' is not among"):
            function(whole, "mean", {"z": 2})


@both_functions
def test_a_result_shares_no_metadata_with_its_input(dataset, function):
    before = dataset.copy(deep=True)
    for whole in dataset, dataset.sst:
        result = function(whole, "mean", {"lon": 2})
        for part in result, result.lat, result.lon, result.level:
            part.attrs["new"] = part.encoding["new"] = 1
    assert dataset.identical(before) and not dataset.lat.encoding


def test_weights_are_matched_by_name(climate, dataset):
    weights, sizes = (1 + climate.area).reset_coords(drop=True), {"lat": 3, "lon": 4}
    field = climate.reset_coords(drop=True)
    total = weights.where(field.notnull()).coarsen(sizes).sum()
    expected = (field * weights).coarsen(sizes).sum() / total
    result = reduce_windows(field, "mean", sizes, weights=weights, skipna=True)
    xarray.testing.assert_allclose(result, expected)
    both = dataset[["sst", "height"]]
    for given in weights, xarray.Dataset({"height": weights, "sst": weights.T}):
        reduced = reduce_windows(both, "mean", sizes, weights=given, skipna=True)
        xarray.testing.assert_allclose(reduced.sst.reset_coords(drop=True), result)
        assert reduced.height.identical(reduce_windows(both.height, "mean", sizes, weights=weights))
    by_latitude = moving(field, "mean", sizes, weights=field.lat.values[:, None])
    for given in field.lat, field.lat.variable, field.lat.to_series():
        assert moving(field, "mean", sizes, weights=given).identical(by_latitude)


def test_a_second_array_is_matched_by_name(climate):
    other = (climate**2).transpose("lon", "time", "lat")
    result = moving(climate, "corr", {"lon": 4}, other=other, align="trailing", min_count=4)
    first, second = (each.rolling(lon=4).construct("window") for each in (climate, other))
    expected = xarray.corr(first, second, "window").where(first.notnull().all("window"))
    xarray.testing.assert_allclose(result, expected)
    assert result.attrs == {}


@both_functions
@pytest.mark.parametrize(("name", "reducer"), [("weights", "mean"), ("other", "cov")])
def test_labels_that_differ_are_refused(climate, dataset, function, name, reducer):
    lat = climate.lat.reset_coords(drop=True)
    for whole, given, words in [
        (climate, lat[::-1], f"'lat' labels of {name} differ"),
        (climate, lat[::-1].to_series(), f"'lat' labels of {name} differ"),
        (dataset[["sst"]], lat.assign_coords(lat=lat + 1), "differ from those of variable 'sst'"),
        (climate, lat.rename(lat="y"), f"{name} has the dimension 'y', which array lacks"),
        (dataset[["height"]], climate, "'time', which variable 'height' lacks"),
        (dataset[["sst"]], dataset[["height"]], f"{name} has no variable 'sst'"),
        (dataset[["sst"]], np.ones(12), f"{name} needs named dimensions"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            function(whole, reducer, {"lat": 3}, **{name: given})


@pytest.mark.parametrize(
    ("window", "width", "count"),
    [({"size": 2.5}, 2.5, 4), ({"output_size": 3}, 10 / 3, 3), ({"output_size": 25}, 0.4, 25)],
)
def test_an_even_grid_stays_even_under_area_windows(window, width, count):
    start, hour = np.datetime64("2001-01-01", "ns"), np.timedelta64(3600 * 10**9, "ns")
    array = line(100.0 - 3 * np.arange(10)).assign_coords(time=("x", start + np.arange(10) * hour))
    centres = (np.arange(count) + 0.5) * width - 0.5
    for reducer in "mean", "max":
        result = reduce_windows(array, reducer, **window)
        np.testing.assert_allclose(result.x, 100 - 3 * centres, rtol=1e-14)
        assert (result.time.values == start + np.rint(centres * 3600).astype("m8[s]")).all()


def test_an_uneven_grid_is_interpolated_at_the_centres(climate):
    result = reduce_windows(climate, "mean", {"lat": 2.5, "lon": 4}, ceil_mode=True)
    centres = [0.75, 3.25, 5.75, 7.75]  # the last window is cut short
    np.testing.assert_allclose(result.lat, np.interp(centres, np.arange(9), climate.lat))
    np.testing.assert_allclose(result.area, 9 * np.array([[1.5], [5.5], [9.5]]) + centres)


class Immutable:
    """Offers what JAX's array on a GPU does: the array API's namespace, and its memory."""

    device = "gpu"

    def __init__(self, host, device):
        assert device == self.device
        self.array = CUDA.upload(np.ascontiguousarray(host))
        self.shape, self.dtype, self.ndim = host.shape, host.dtype, host.ndim
        if SIMULATED:
            self.__cuda_ndarray__, self._ary = True, self.array._ary
        else:
            interface = self.array.__cuda_array_interface__
            self.__cuda_array_interface__ = interface | {"data": (interface["data"][0], True)}

    def __array_namespace__(self):
        return SimpleNamespace(asarray=Immutable)


@both_functions
def test_a_data_array_of_another_librarys_gpu_array(function):
    host = xarray.DataArray(FIELD[0, :2, :4], {"y": [0, 1], "x": np.arange(4.0)})
    result = function(host.copy(data=Immutable(host.values, "gpu")), "mean", 2)
    assert isinstance(result.data, Immutable)
    expected = function(host, "mean", 2)
    assert result.copy(data=CUDA.download(result.data.array)).identical(expected)


@pytest.mark.gpu
@both_functions
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_a_data_array_stays_on_its_gpu(function, library):
    host = xarray.DataArray(FIELD[0, :8].astype("f4"), {"y": np.arange(8), "x": np.arange(12.0)})
    data = pytest.importorskip(library).asarray(host.values)
    if not hasattr(data, "__cuda_array_interface__"):
        pytest.skip(f"needs {library} with CUDA")
    result = function(host.copy(data=data), "max", 2)
    assert (type(result.data), result.data.device) == (type(data), data.device)
    assert result.as_numpy().identical(function(host, "max", 2))


@pytest.mark.gpu
def test_fill_values_and_weights_on_a_gpu():
    cupy = pytest.importorskip("cupy")
    attributes = {"_FillValue": -1.0, "missing_value": -2.0}
    host = xarray.DataArray([[-1.0, 1], [-2, 4]], {"y": [1.0, 2]}, ("y", "x"), attrs=attributes)
    array = host.copy(data=cupy.asarray(host.values))
    assert reduce_windows(array, "mean", 2, weights=host.y).data.get().tolist() == [[3]]
    with pytest.raises(ValueError, match="cannot differ in fill value"):
        reduce_windows(array, "cov", 2, other=array.assign_attrs(_FillValue=4.0))
