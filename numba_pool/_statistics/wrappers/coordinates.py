"""The coordinates of an xarray object that `reduce_windows` has pooled: a label for each window."""

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..._engine.arrays import metadata
from ..._engine.arrays.dtypes import external
from ..._engine.arrays.libraries import Array
from ..._engine.arrays.metadata import Wrapped
from ..._engine.arrays.transfer import to_numpy
from ..._engine.axes import ADAPTIVE, STRIDED, Axis
from ..call import Call
from ..placement import Along, as_placed
from ..reducer_arguments import Statistic
from .dimensions import holds_times
from .holders import with_unit, without_unit

# Attributes that describe a grid, and so are wrong for a coarser one.
GRID_ATTRIBUTES = "transform", "res", "resolution", "step", "actual_range"
_CHUNKING = "chunks", "chunksizes", "preferred_chunks", "shards", "original_shape"
_PACKING = "scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value"


def changed_dimensions(windows: Mapping[Hashable, Axis]) -> dict[Hashable, Axis]:
    """Pick the dimensions that need new labels. A smoothed one of the same length does not."""
    return {
        dim: axis
        for dim, axis in windows.items()
        if axis.changes and (axis.kind, axis.stride, axis.size) != (STRIDED, 1, axis.windows)
    }


def relabelled(labelled: Wrapped, windows: Mapping[Hashable, Axis]) -> Wrapped:
    """Give the coordinates of the result, given the `windows` of each pooled dimension."""
    xarray, changed = sys.modules["xarray"], changed_dimensions(windows)
    variables, old_indexes = labelled.coords.variables, labelled.xindexes
    stale = {name for name, each in variables.items() if changed.keys() & each.dims}
    for name in stale & old_indexes.keys():  # an index may span a dimension that stays, too
        stale |= set(old_indexes.get_all_coords(name))

    labels, indexes = {}, {name: each for name, each in old_indexes.items() if name not in stale}
    for name, old in variables.items():
        if name not in stale:
            labels[name] = old.copy(deep=False)
            drop_stale_transform(labels[name], labelled, changed)
            continue
        along = {axis: changed[dim] for axis, dim in enumerate(old.dims) if dim in changed}
        new = _coordinate(name, old.to_base_variable(), along)
        if new is not None and new.dims == (name,):
            indexes[name] = xarray.indexes.PandasIndex.from_variables({name: new}, options={})
            new = indexes[name].create_variables({name: new})[name]
        if new is not None:
            labels[name] = new
    return xarray.Coordinates(labels, indexes)


def drop_stale_transform(variable: Wrapped, labelled: Wrapped, changed: Iterable[Hashable]) -> None:
    """Drop GDAL's transform from cells to places if the map changed. The labels still give it."""
    in_space = (dim != "band" and not holds_times(labelled, dim) for dim in changed)
    if "GeoTransform" in variable.attrs and any(in_space):
        del variable.attrs["GeoTransform"]


def held(data: Array, source: Array) -> Array:
    """Turn the Numba array that a GPU makes of, say, JAX's into one that xarray can hold."""
    if not hasattr(data, "__cuda_ndarray__"):
        return data
    host = to_numpy("array", data)
    host = host.view(external(host.dtype))
    if not hasattr(source, "__array_namespace__"):
        return host
    return source.__array_namespace__().asarray(host, device=source.device)


def _coordinate(name: Hashable, old: Wrapped, along: Along) -> Wrapped:
    if not along:
        return old
    if (values := _labels(name, old, along)) is None:
        return None
    stale = {*GRID_ATTRIBUTES, "bounds", "climatology"}
    attributes = {key: value for key, value in old.attrs.items() if key not in stale}
    encoding = {key: each for key, each in old.encoding.items() if key not in {*stale, *_CHUNKING}}
    return type(old)(old.dims, values, attributes, _for_fractions(encoding))


def _for_fractions(encoding: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """An encoding that stores integers would round the new labels when they are saved."""
    is_finest = str(encoding.get("units")).startswith(("nanosec", "microsec"))  # as labels are
    if is_finest or np.dtype(encoding.get("dtype", float)).kind not in "biu":
        return encoding
    kept = {key: value for key, value in encoding.items() if key not in _PACKING}
    return kept | {"dtype": np.dtype(float)}


def _labels(name: Hashable, coordinate: Wrapped, along: Along) -> Array | None:
    """Give the windows' labels if these are numbers or times, and None for anything else."""
    kind = coordinate.dtype.kind
    if not isinstance(coordinate.dtype, np.dtype):  # one of pandas' types
        if kind in "biuf":
            return _numbers(coordinate.data.to_numpy(float, na_value=np.nan), along)
        if metadata.is_a(coordinate.dtype, "pandas.PeriodDtype"):
            periods = coordinate.to_index().array
            ordinals = _times(periods.asi8.view("m8[s]"), along).view(np.int64)  # in any unit
            return type(periods)(ordinals, dtype=periods.dtype)
        if kind != "M":
            return None
        times = coordinate.to_index()
        in_utc = _times(times.tz_convert(None).values, along)
        return type(times)(in_utc, tz="UTC").tz_convert(times.tz)
    if kind in "biufc":
        values, quantity, *_ = without_unit(coordinate.data)
        for fill in metadata.fill_values(f"coordinate {name!r}", coordinate.attrs, values.dtype):
            values = np.where(values == fill, np.nan, values)
        if kind != "c":
            return with_unit(_numbers(values, along), quantity)
        return with_unit(_numbers(values.real, along) + 1j * _numbers(values.imag, along), quantity)
    values = coordinate.values
    if kind in "mM":
        return _times(values, along)
    if kind == "O" and values.size and hasattr(values.flat[0], "timetuple"):  # as cftime's have
        distances = (values - values.min()).astype("timedelta64[us]")
        return values.min() + _times(distances, along).astype(object)
    return None


def _numbers(labels: Array, along: Along) -> Array:
    dtype = np.dtype(labels.dtype.name if labels.dtype.kind == "f" else float)
    return _centres(labels.astype(float), along, partial(_mean, dtype=dtype)).astype(dtype)


def _times(times: np.ndarray, along: Along) -> np.ndarray:
    return _centres(times, along, _mean_time)


def _centres(labels: Array, along: Along, mean: Callable[[Array, Along], Array]) -> Array:
    """Average the labels of windows that hold whole elements, and interpolate those of others."""
    whole = {number: axis for number, axis in along.items() if axis.kind != ADAPTIVE}
    for number in along.keys() - whole.keys():
        labels = _interpolated(labels, number, along[number])
    return mean(labels, whole) if whole else labels


def _interpolated(labels: Array, number: int, axis: Axis) -> Array:
    """Interpolate linearly at each window's centre, or extrapolate near the ends."""
    starts = np.arange(axis.windows) * axis.stride
    stops = np.minimum(starts + axis.stride, axis.size * axis.denominator)
    parts = 2 * axis.denominator  # of an element, in which the centres are whole numbers
    centres = starts + stops - axis.denominator
    below = np.clip(centres // parts, 0, max(axis.size - 2, 0))
    share = centres - below * parts
    above = np.where(share == 0, below, np.minimum(below + 1, axis.size - 1))
    low, high = (labels[(slice(None),) * number + (each,)] for each in (below, above))
    share = share.reshape(-1, *[1] * (labels.ndim - number - 1))
    if labels.dtype.kind == "f":
        return low + (high - low) * (share / parts)
    step = (high - low) // parts  # times are whole numbers, whose product with `share` may overflow
    return low + step * share + (high - low - step * parts) * share // parts


def _reduce(labels: Array, reducer: str, along: Along) -> Array:
    call = Call("reduce_windows", as_placed, {"along": along}, Statistic(reducer, skipna=True))
    return held(call.on(labels), labels)


def _mean(labels: Array, along: Along, dtype: np.dtype) -> Array:
    """An average within rounding of its window's middle label is that label, so that they align."""
    middles, means, sizes = labels, _reduce(labels, "mean", along), abs(labels)
    if not labels.size:
        return means
    for number, axis in along.items():
        middles = middles[(slice(None),) * number + (_middles(axis),)]
    # Labels made as start + i * step are rounded like the largest of them, even those near zero.
    taps = math.prod(each.most_taps for each in along.values())
    rounding = 4 * float(np.finfo(dtype).eps) + taps * 2.0**-52
    rounding *= np.where(sizes < np.inf, sizes, 0).max()
    with np.errstate(invalid="ignore"):
        near = abs(means - middles) <= np.minimum(rounding, _reduce(sizes, "mean", along) / 2**10)
    return np.where(near, middles, means)


def _middles(axis: Axis) -> np.ndarray:
    """Find the middle element of each window of one axis."""
    starts, stops = axis.list_bounds().T
    return starts + (stops - starts - 1) // axis.dilation // 2 * axis.dilation


def _mean_time(times: np.ndarray, along: Along) -> np.ndarray:
    """Add up the halves of each time apart: 64 bits hold neither their sums nor their distances."""
    valid = ~np.isnat(times)
    ticks = np.where(valid, times.astype(np.int64), 0)
    parts = ticks >> 32, ticks & (2**32 - 1), valid.astype(np.int64)
    high, low, count = (_reduce(part, "sum", along) for part in parts)
    whole, rest = np.divmod(high, np.maximum(count, 1))
    means = (whole << 32) + ((rest << 32) + low) // np.maximum(count, 1)
    return np.where(count > 0, means, np.iinfo(np.int64).min).astype(times.dtype.name)
