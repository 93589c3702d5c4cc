"""What a wrapper says about its numbers is honoured, or the call is refused by name."""

import numpy as np
import pytest
from cases import assert_same
from pytest import importorskip
from reduce_checks import both_functions, nan

import numba_pool
from numba_pool import moving, reduce_windows

NUMBERS = np.array([1.0, 2, 4, 8])
TRAILING, SLOW = {"align": "trailing"}, pytest.mark.slow


# ---- Units


def astropy_quantity(values, unit):
    return importorskip("astropy.units").Quantity(values, unit)


def pint_quantity(values, unit):
    return importorskip("pint").get_application_registry().Quantity(values, unit)


def unyt_quantity(values, unit):
    return importorskip("unyt").unyt_array(values, unit)


quantities = pytest.mark.parametrize("quantity", [astropy_quantity, pint_quantity, unyt_quantity])


def parts(quantity):
    unit = quantity.unit if hasattr(quantity, "unit") else quantity.units
    return type(quantity), unit, np.asarray(getattr(quantity, "magnitude", quantity)).tolist()


@quantities
def test_a_reducer_gives_the_unit_that_numpys_would(quantity):
    lengths = quantity(NUMBERS, "m")
    for reducer in np.sum, np.mean, np.max, np.var, np.std:
        expected = reducer(lengths.reshape(2, 2), axis=1)
        assert parts(reduce_windows(lengths, reducer, 2)) == parts(expected)
    assert parts(moving(lengths, "sum", 2)) == parts(quantity([1.0, 3, 6, 12], "m"))
    assert_same(reduce_windows(lengths, "count", 2), np.array([2, 2]))


@quantities
def test_a_unit_that_cannot_be_kept_is_refused(quantity):
    lengths = quantity(NUMBERS, "m")
    for call in (
        lambda: numba_pool.avg_pool1d(lengths, 2),
        lambda: reduce_windows(lengths, lambda window: window[0], 2),
        lambda: reduce_windows([lengths, lengths], "mean", 2),
        lambda: reduce_windows(NUMBERS, "mean", 2, out=lengths[:2].copy()),
        lambda: reduce_windows(lengths, "var", 2, out=lengths[:2].copy()),
    ):
        with pytest.raises(TypeError, match=r"has the unit '(m|meter)'"):
            call()
    out = quantity(np.zeros(2), "m")
    assert reduce_windows(lengths, "sum", 2, out=out) is out
    assert parts(out) == parts(quantity([3.0, 12], "m"))


def test_units_with_rules_of_their_own():
    celsius = pint_quantity(NUMBERS, "degC")
    assert reduce_windows(celsius, "mean", 2).units == celsius.units
    assert reduce_windows(celsius, "std", 2).units == np.std(celsius).units != celsius.units
    with pytest.raises(TypeError, match=r"a sum has no unit .*degree_Celsius"):
        reduce_windows(celsius, "sum", 2)
    west = importorskip("astropy.coordinates").Longitude(-NUMBERS, "deg", wrap_angle="180d")
    result = reduce_windows(west, "mean", 2)
    assert (result.wrap_angle, result.degree.tolist()) == (west.wrap_angle, [-1.5, -6])


@both_functions
def test_pint_around_dask_stays_lazy(function):
    xarray, da = importorskip("xarray"), importorskip("dask.array")
    lazy = pint_quantity(da.from_array(NUMBERS, 2), "m")
    labelled = xarray.DataArray(lazy, {"at": ("x", pint_quantity(NUMBERS, "s"))}, "x")
    result = function(labelled, "var", 2)
    for data in function(lazy, "var", 2), result.data:
        assert isinstance(data.magnitude, da.Array) and data.units == lazy.units**2
        assert_same(data.magnitude.compute(), function(NUMBERS, "var", 2))
    assert str(result["at"].data.units) == "second"


def test_an_unknown_holder_of_a_unit_is_refused():
    class Measured:
        units = "furlong"

        def __array__(self, dtype=None, copy=None):
            return NUMBERS

    with pytest.raises(TypeError, match="array has the unit 'furlong'"):
        reduce_windows(Measured(), "mean", 2)


# ---- astropy's holders of masks


def test_astropys_holders_keep_their_mask_and_unit():
    nddata, table = importorskip("astropy.nddata"), importorskip("astropy.table")
    masked = importorskip("astropy.utils.masked").Masked
    mask, flux = np.array([False, True, True, True]), astropy_quantity(NUMBERS, "Jy")
    for holder in (
        masked(flux, mask),
        table.MaskedColumn(NUMBERS, "flux", mask, unit="Jy"),
        nddata.CCDData(NUMBERS, mask=mask, unit="Jy", meta={"object": "M31"}),
        nddata.NDData(flux, mask=mask),
    ):
        result = reduce_windows(holder, "var", 2)
        assert type(result) is type(holder) and result.unit == flux.unit**2
        assert result.mask.tolist() == [False, True] and np.asarray(result.data)[0] == 0
        assert getattr(result, "meta", None) == getattr(holder, "meta", None)
        with pytest.raises(TypeError, match=r"masked array(.|\n)*np.ma.masked_array\(data, mask"):
            numba_pool.avg_pool1d(holder, 2)
    result = reduce_windows(np.ma.MaskedArray(flux, mask), "var", 2)
    assert result.data.unit == flux.unit**2 and result.mask.tolist() == [False, True]
    column = reduce_windows(table.Column(NUMBERS, "flux", unit="Jy"), "sum", 2)
    assert (column.name, column.unit, column.tolist()) == ("flux", "Jy", [3, 12])


def test_an_images_sky_coordinates_stay_only_with_its_grid():
    wcs = importorskip("astropy.wcs").WCS(naxis=1)
    image = importorskip("astropy.nddata").CCDData(NUMBERS, unit="adu", wcs=wcs)
    assert moving(image, "mean", 2).wcs is not None
    assert reduce_windows(image, "mean", 2).wcs is None


# ---- Fill values and packing

RASTER = np.array([[-9999, 200, -9999, -9999], [200, 200, -9999, -9999]], np.int16)


def raster(values=RASTER, **attributes):
    return importorskip("xarray").DataArray(values, dims=("y", "x"), attrs=attributes)


@pytest.mark.parametrize("key", ["_FillValue", "missing_value", "nodata"])
def test_a_fill_value_is_left_out(key):
    array = raster(**{key: np.int16(-9999)})
    for result in (
        reduce_windows(array, "mean", 2),
        reduce_windows(array.variable, "mean", 2),
        reduce_windows(array.to_dataset(name="height"), "mean", {"y": 2, "x": 2}).height,
    ):
        assert result.values.tolist() == [[200, -9999]]
        assert result.attrs == {key: -9999} and result.attrs[key].dtype == result.dtype
    assert moving(array, "mean", 2).values.tolist()[0] == [-9999, 200, 200, -9999]
    with pytest.raises(ValueError, match=r"fill value -9999(.|\n)*reduce_windows"):
        numba_pool.avg_pool2d(array, 2)


def test_which_fill_values_count():
    two = raster(np.int16([[-1, 200], [-2, -9999]]), _FillValue=-9999, missing_value=[-1, "-2"])
    assert reduce_windows(two, "mean", 2).item() == 200
    overruled = reduce_windows(raster(_FillValue=-9999), "mean", 2, nodata=200)
    assert overruled.values.tolist() == [[-9999, -9999]] and overruled.attrs == {"_FillValue": 200}
    holed = raster(np.array([[nan, 1], [1, 1]]), _FillValue=nan)
    assert np.isnan(reduce_windows(holed, "mean", 2).item())
    for harmless in holed, raster(_FillValue=1e20), raster(scale_factor=1.0, add_offset=0.0):
        assert_same(numba_pool.avg_pool2d(harmless, 2), numba_pool.avg_pool2d(harmless.data, 2))
    with pytest.raises(ValueError, match="_FillValue 'none', which is not a number"):
        reduce_windows(raster(_FillValue="none"), "mean", 2)


def test_the_fill_value_of_any_array_with_attributes():
    stored = importorskip("zarr").array(RASTER)
    table = importorskip("pandas").DataFrame(RASTER)
    for array in stored, table:
        array.attrs["_FillValue"] = -9999
        assert reduce_windows(array, "mean", 2, axis=(0, 1)).tolist() == [[200, -9999]]
    assert moving(table, "mean", 2, **TRAILING)[0].tolist() == [-9999, 200]


@pytest.mark.parametrize(("fill", "expected"), [(-9999.0, [200, -9999]), (nan, [-2349.75, -9999])])
@pytest.mark.slow
def test_the_fill_value_that_xarray_writes_to_zarr(tmp_path, fill, expected):
    zarr, heights = importorskip("zarr"), raster(RASTER.astype(float), _FillValue=fill)
    heights.to_dataset(name="a").to_zarr(tmp_path / "a.zarr", consolidated=False)
    stored = zarr.open_array(tmp_path / "a.zarr" / "a")
    assert reduce_windows(stored, "mean", 2).tolist() == [expected]


def test_packed_values_are_averaged_as_they_are_or_refused():
    xarray = importorskip("xarray")
    packed = raster(np.array([[0.0, 100], [0, 100]]), scale_factor=0.01, add_offset=273.15)
    decoded = xarray.decode_cf(reduce_windows(packed, "mean", 2).to_dataset(name="heat"))
    assert decoded.heat.item() == pytest.approx(273.65)
    assert reduce_windows(packed, "count", 2).attrs == {}
    for call in (
        lambda: reduce_windows(packed, "std", 2),
        lambda: moving(packed, "sum", 2),
        lambda: reduce_windows(raster(scale_factor=-1), "max", 2),
        lambda: reduce_windows(raster(_Unsigned="true"), "max", 2),
        lambda: numba_pool.avg_pool2d(packed, 2),
    ):
        with pytest.raises(ValueError, match=r"is packed with (.|\n)*Decode it first"):
            call()


@pytest.mark.parametrize(
    ("reducer", "kept"),
    [
        pytest.param("max", "units standard_name valid_range flag_values _FillValue", marks=SLOW),
        ("mean", "units standard_name valid_range _FillValue"),
        pytest.param("sum", "units standard_name _FillValue", marks=SLOW),
        ("std", "units standard_name"),
        ("var", ""),
        ("count", ""),
        pytest.param("argmax", "", marks=SLOW),
    ],
)
def test_an_attribute_that_no_longer_describes_the_result_is_dropped(reducer, kept):
    attributes = {"units": "m", "standard_name": "height", "valid_range": [0, 900], "source": "GPS"}
    attributes |= {"flag_values": [200], "actual_range": [200, 200], "STATISTICS_MEAN": 200}
    array = raster(RASTER.astype(float), **attributes, _FillValue=-9999)
    assert set(reduce_windows(array, reducer, 2).attrs) == {"source", *kept.split()}
    assert len(array.attrs) == len(attributes) + 1


def test_attributes_that_depend_on_more_than_the_reducer():
    dates = raster(RASTER.astype(float), units="days since 2000-01-01", calendar="noleap")
    assert moving(dates, "mean", 2).attrs == dates.attrs and moving(dates, "std", 2).attrs == {}
    decoded = raster(RASTER.astype(float), valid_range=[0, 32767])  # which is in packed units
    decoded.encoding["scale_factor"] = 0.01
    assert moving(decoded, "mean", 2).attrs == {}


def test_a_raster_keeps_its_place_on_the_map(tmp_path):
    rioxarray, affine = importorskip("rioxarray"), importorskip("affine")
    heights = raster(np.tile(RASTER, (2, 1)), _FillValue=-9999)
    heights = heights.assign_coords(y=35.0 - 10 * np.arange(4), x=5.0 + 10 * np.arange(4))
    heights.rio.write_crs(32633).rio.to_raster(tmp_path / "heights.tif")
    with rioxarray.open_rasterio(tmp_path / "heights.tif") as opened:
        result = reduce_windows(opened, "mean", {"y": 2, "x": 2})
        assert opened.rio.resolution() == (10, -10)
    assert result.values.tolist() == [[[200, -9999]] * 2]
    assert (result.rio.nodata, result.rio.crs.to_epsg()) == (-9999, 32633)
    assert result.rio.transform() == affine.Affine(20, 0, 0, 0, -20, 40)


# ---- Pictures


@pytest.mark.parametrize(("mode", "weighted"), [("RGBA", "RGBa"), ("LA", "La")])
def test_hidden_colours_are_not_mixed_in(mode, weighted):
    pillow = importorskip("PIL.Image")
    pixels = np.zeros((2, 2, len(mode)), np.uint8)
    pixels[0] = 255
    image = pillow.fromarray(pixels)
    for function in (
        reduce_windows,
        moving,
        lambda image, _, size: numba_pool.avg_pool2d(image, size),
    ):
        with pytest.raises(TypeError, match=rf'transparent(.|\n)*convert\("{weighted}"\)'):
            function(image, "mean", 2)
    half = reduce_windows(image.convert(weighted), "mean", 2, dtype="uint8")
    result = pillow.frombytes(weighted, (1, 1), half.tobytes()).convert(mode)
    assert result.getpixel((0, 0)) == image.reduce(2).getpixel((0, 0))


def test_a_transparent_colour_is_refused_too():
    image = importorskip("PIL.Image").fromarray(np.uint8([[0, 9], [9, 9]]))
    image.info["transparency"] = 0
    with pytest.raises(TypeError, match=r'convert\("RGBA"\).convert\("RGBa"\)'):
        reduce_windows(image, "mean", 2)
    labels = importorskip("PIL.Image").frombytes("PA", (2, 1), bytes([1, 255, 2, 0]))
    with pytest.raises(TypeError, match=r'convert\("RGBA"\).convert\("RGBa"\)'):
        reduce_windows(labels, "mode", 1)


@both_functions
@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 32, 32), "1, 2"), ((4, 16, 20), "1, 2"), ((32, 32, 3), "0, 1")]
)
def test_one_number_does_not_pool_the_bands_of_a_photo(function, shape, axis):
    photo = np.ones(shape)
    with pytest.raises(ValueError, match=rf"looks like a photo(.|\n)*axis=\({axis}\)"):
        function(photo, "mean", 2)
    with pytest.raises(ValueError, match="looks like a photo"):
        reduce_windows(photo, "mean", output_size=2)
    assert_same(function(photo, "mean", (2, 2, 2)), function(photo, "mean", 2, axis=(0, 1, 2)))


@both_functions
def test_nor_those_that_xarray_names(function):
    xarray = importorskip("xarray")
    with pytest.raises(ValueError, match="looks like a photo"):
        function(xarray.DataArray(np.ones((3, 32, 32))), "mean", 2)
    with pytest.raises(ValueError, match=r"mix the dimension 'band'(.|\n)*axis=\('y', 'x'\)"):
        function(xarray.DataArray(np.ones((6, 4, 4)), dims=("band", "y", "x")), "mean", 2)


# ---- Values that are still to be computed


def deferred(name):
    pandas, polars = importorskip("pandas"), importorskip("polars")
    frame = pandas.DataFrame({"a": NUMBERS}, pandas.date_range("2001", periods=4))
    names = {"frame": frame, "pl": polars, "array": importorskip("xarray").DataArray(frame.a)}
    if "dd." in name:
        names["dd"] = importorskip("dask.dataframe")
    return eval(name, names)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("dd.from_pandas(frame.a, 2)", "to_dask_array"),
        ("dd.from_pandas(frame, 2)", "to_dask_array"),
        ("dd.from_pandas(frame, 2).groupby('a')", "to_dask_array"),
        ("dd.from_pandas(frame, 2).rolling(2)", "to_dask_array"),
        ("dd.from_pandas(frame, 2).to_delayed()[0]", "from_delayed"),
        ("pl.col('a')", "map_batches"),
        ("pl.LazyFrame({'a': [1.0]})", "collect"),
        ("pl.DataFrame({'a': [1.0]}).group_by('a')", "over"),
        ("frame.groupby('a')", "transform"),
        ("frame.a.groupby([0, 0, 1, 1])", "transform"),
        ("frame.rolling(2)", "itself"),
        ("frame.ewm(2)", "itself"),
        ("frame.resample('2D')", "itself"),
        ("array.groupby('dim_0.month')", "map"),
        ("array.resample(dim_0='2D')", "map"),
        ("array.rolling(dim_0=2)", "itself"),
        ("array.coarsen(dim_0=2)", "itself"),
    ],
)
def test_an_object_without_values_is_refused_by_name(source, advice):
    value = deferred(source)
    for call in (
        lambda: moving(value, "mean", 2, **TRAILING),
        lambda: reduce_windows(value, "mean", 2, axis=0),
        lambda: numba_pool.avg_pool1d(value, 2),
    ):
        with pytest.raises(TypeError, match=rf"is a \w+ {type(value).__name__}(.|\n)*{advice}"):
            call()


def test_a_pooling_function_does_not_compute_a_lazy_data_array():
    importorskip("dask.array")
    with pytest.raises(TypeError, match=r"lazy DataArray(.|\n)*its .data"):
        numba_pool.avg_pool2d(raster().chunk(), 2)


# ---- Wrapped weights, and a wrapped second array


@quantities
def test_the_units_of_two_arrays_combine(quantity):
    lengths, times = quantity(NUMBERS, "m"), quantity(NUMBERS[::-1], "s")
    product = parts(lengths * times)[1]
    assert parts(reduce_windows(lengths, "sum", 2, weights=times))[1:] == (product, [16, 16])
    assert parts(reduce_windows(NUMBERS, "sum", 2, weights=times)) == parts(quantity([16, 16], "s"))
    assert parts(reduce_windows(lengths, "mean", 2, weights=times))[1] == parts(lengths)[1]
    assert type(reduce_windows(NUMBERS, "mean", 2, weights=times)) is np.ndarray
    assert parts(reduce_windows(lengths, "cov", 2, other=times))[1:] == (product, [-1, -1])
    assert_same(reduce_windows(lengths, "corr", 2, other=times), -np.ones(2), exact=False)
    assert_same(reduce_windows(lengths, "argmax", 2), np.array([1, 1]))


@pytest.mark.slow
def test_a_fold_of_your_own_takes_a_fill_value_and_refuses_a_unit():
    total = numba_pool.Fold(
        start=(0.0,),
        lift=lambda value, parameter: (value,),
        merge=lambda earlier, later: (earlier[0] + later[0],),
        finish=lambda state, count, parameter: state[0],
    )
    result = reduce_windows(raster(_FillValue=-9999, units="m"), total, 2)
    assert (result.values.tolist(), result.attrs) == ([[600, -9999]], {"_FillValue": -9999})
    with pytest.raises(TypeError, match="has the unit 'm'"):
        reduce_windows(astropy_quantity(NUMBERS, "m"), total, 2)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.slow
def test_each_array_has_a_fill_value_of_its_own(lazy):
    first = raster(np.array([[-1.0, 0, 2, 4, 7, 1]]), _FillValue=-1, units="m")
    second = raster(np.array([[5.0, -1, 0, 3, 4, 1]]), _FillValue=0, units="s")
    if lazy:
        importorskip("dask.array")
        first, second = first.chunk(), second.chunk()
    result = reduce_windows(first, "cov", (1, 6), other=second)
    assert (result.chunks is not None, result.attrs) == (lazy, {})
    assert type(result.compute().data) is np.ndarray
    expected = np.cov([0, 4, 7, 1], [-1, 3, 4, 1], ddof=0)[0, 1]
    assert result.values.item() == pytest.approx(expected)
    weights = raster(np.array([[1.0, 1, 9, 1, 9, 1]]), _FillValue=9, units="m2")
    result = reduce_windows(first, "sum", (1, 6), weights=weights)
    assert (result.values.item(), result.attrs) == (5, {"_FillValue": -1})
    with pytest.raises(ValueError, match="weights is packed with add_offset"):
        reduce_windows(first, "mean", (1, 6), weights=weights.assign_attrs(add_offset=1))


# ---- Messages


def test_edges_are_quoted_where_they_go_wrong():
    with pytest.raises(ValueError, match=r"increasing .* but 40 follows 49 at position 50"):
        reduce_windows(np.ones(99), "mean", edges=[*range(50), 40, *range(60, 99)])
    with pytest.raises(ValueError, match="which reaches 120, does not fit"):
        reduce_windows(np.ones(99), "mean", edges=[*range(50), 120])


@pytest.mark.slow
def test_a_memory_error_names_the_call():
    endless = np.broadcast_to(0.0, 2**50)
    with pytest.raises(MemoryError, match=r"^reduce_windows: .*memory"):
        reduce_windows(endless, "median", output_size=1)
    with pytest.raises(MemoryError, match=r"^moving: .*memory .*array has shape \(4,\)"):
        moving(NUMBERS, lambda window: np.ones(2**55)[int(window[0])], 2, border="wrap")


# ---- Other ways to store the same numbers


def test_coded_numbers_are_read_as_numpy_reads_them():
    pandas, polars, arrow = map(importorskip, ("pandas", "polars", "pyarrow"))
    numbers, means = [1.0, 3, 8, None], np.array([2, nan])
    categories = pandas.Series(numbers, dtype="category")
    for coded in categories, categories.array, arrow.array(numbers).dictionary_encode():
        assert_same(reduce_windows(coded, "mean", 2), means)
    assert_same(reduce_windows(categories.to_frame(), "mean", 2, axis=0), means[:, None])
    assert_same(numba_pool.avg_pool1d(categories, 2), means)
    rows = polars.Series([[1.0, 3], [8, 2]], dtype=polars.Array(polars.Float64, 2))
    assert_same(reduce_windows(rows, "mean", 2, axis=1), np.array([[2.0], [5]]))
    with pytest.raises(TypeError, match="must hold floats, integers or bools, not category"):
        reduce_windows(pandas.Series(list("aabb"), dtype="category"), "mode", 2)


def test_a_polars_series_fills_out():
    series, out = importorskip("polars").Series([1.0, 3, 5, None]), np.zeros(4)
    assert moving(series, "mean", 2, out=out, **TRAILING) is out
    assert_same(out, np.array([1, 2, 4, nan]))


def test_a_labelled_out_is_told_what_marks_its_missing_windows():
    xarray = importorskip("xarray")
    raster = xarray.DataArray([-9.0, -9, 4, 8], attrs={"_FillValue": -9.0})
    out = xarray.DataArray(np.zeros(2), attrs={"title": "mine"})
    reduce_windows(raster, "mean", 2, out=out)
    assert out.values.tolist() == [-9, 6]
    assert out.attrs == {"title": "mine", "_FillValue": -9}


def test_a_second_fill_value_does_not_remove_a_mask():
    column = importorskip("pandas").Series([1, None, -8, 4], dtype="Int64")
    column.attrs = {"_FillValue": -9, "missing_value": -8}
    sums = moving(column, "sum", 1, skipna=True, **TRAILING)
    assert sums.isna().tolist() == [False, True, True, False]


def test_unsigned_is_a_packing_only_if_the_type_says_otherwise():
    xarray, stored = importorskip("xarray"), np.array([255, 2, 3, 4], np.uint8)
    raster = xarray.DataArray(stored, attrs={"_Unsigned": "true", "_FillValue": -1})
    maxima = reduce_windows(raster, "max", 2)
    assert (maxima.values.tolist(), maxima.attrs) == ([2, 4], {"_FillValue": 255})
    with pytest.raises(ValueError, match="packed with _Unsigned"):
        reduce_windows(raster.assign_attrs(_Unsigned="false"), "max", 2)


def test_a_variable_may_lack_the_only_dimension_that_has_a_border():
    variables = {"grid": (("y", "x"), [NUMBERS]), "row": ("x", NUMBERS)}
    dataset, arguments = importorskip("xarray").Dataset(variables), {"border": {"y": "constant"}}
    sums = moving(dataset, "sum", {"y": 2, "x": 1}, cval=10, **arguments)
    assert sums["grid"].values.tolist() == [[11, 12, 14, 18]]
    assert sums["row"].values.tolist() == [1, 2, 4, 8]


def test_out_neither_loses_a_packing_nor_adds_one():
    plain = importorskip("xarray").DataArray(NUMBERS)
    packed, out = plain.assign_attrs(scale_factor=0.01), plain[:2].copy()
    with pytest.raises(ValueError, match="array is packed with scale_factor"):
        reduce_windows(packed, "mean", 2, out=out)
    with pytest.raises(ValueError, match="out is packed with scale_factor"):
        reduce_windows(plain, "mean", 2, out=out.assign_attrs(scale_factor=0.01))
    assert out.values.tolist() == [1, 2]
