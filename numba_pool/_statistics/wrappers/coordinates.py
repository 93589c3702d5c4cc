"""The coordinates of an xarray object that `reduce_windows` has pooled: a label for each window."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..._engine.arrays.libraries import Array
from ..._engine.axes import STRIDED, Axis
from ..placement import Along

# Applies a named reducer to values without labels, over the windows of some of their axes.
Reduce = Callable[[Array, str, Along], Array]


def relabelled(coords: Any, windows: dict[Hashable, Any], reduce: Reduce) -> Any:
    """Give the coordinates of the result, given the `windows` of each pooled dimension."""
    moved = {dim: each for dim, each in windows.items() if not _keeps_labels(each)}
    labels = coords.to_dataset()
    stale = {name for name, each in coords.items() if moved.keys() & each.dims}
    for name in stale & set(labels.xindexes):  # an index may span a dimension that stays, too
        stale |= set(labels.xindexes.get_all_coords(name))
    result = labels.drop_vars(stale)
    for name in filter(stale.__contains__, coords):
        old = labels.variables[name].to_base_variable()
        along = {axis: moved[dim] for axis, dim in enumerate(old.dims) if dim in moved}
        if (values := _means(old, along, reduce) if along else old.data) is not None:
            result.coords[name] = type(old)(old.dims, values, dict(old.attrs), dict(old.encoding))
    return result.coords


def _keeps_labels(axis: Axis) -> bool:
    return not axis.changes or (
        axis.kind == STRIDED and axis.stride == 1 and axis.size == axis.windows
    )


def _means(coordinate: Any, along: Along, reduce: Reduce) -> Array | None:
    """Average numbers and times, and give None for anything else."""
    kind = coordinate.dtype.kind
    if not isinstance(coordinate.dtype, np.dtype):  # one of pandas's types
        if kind in "biuf":
            return _mean_numbers(coordinate.data.to_numpy(float, na_value=np.nan), along, reduce)
        if kind != "M":
            return None
        times = coordinate.to_index()
        means = _mean_times(times.tz_convert(None).values, along, reduce)
        return type(times)(means, tz="UTC").tz_convert(times.tz)
    if kind in "biuf":
        return _mean_numbers(coordinate.data, along, reduce)
    if kind == "c":
        real, imaginary = coordinate.data.real, coordinate.data.imag
        return _mean_numbers(real, along, reduce) + 1j * _mean_numbers(imaginary, along, reduce)
    values = coordinate.values
    if kind in "mM":
        return _mean_times(values, along, reduce)
    if kind == "O" and values.size and hasattr(values.flat[0], "timetuple"):  # as of cftime
        distances = (values - values.min()).astype("timedelta64[us]")
        return values.min() + _mean_times(distances, along, reduce).astype(object)
    return None


def _mean_numbers(labels: Array, along: Along, reduce: Reduce) -> Array:
    """An average within rounding of its window's middle label is that label, so that they align."""
    dtype = np.dtype(labels.dtype.name if labels.dtype.kind == "f" else float)
    middles = labels = labels.astype(float)
    means, sizes = reduce(labels, "mean", along), abs(labels)
    if not labels.size:
        return means.astype(dtype)
    for axis, windows in along.items():
        middles = middles[(slice(None),) * axis + (_middles(windows),)]
    # Labels made as start + i * step are rounded like the largest of them, even those near zero.
    taps = math.prod(each.most_taps for each in along.values())
    rounding = 4 * float(np.finfo(dtype).eps) + taps * 2.0**-52
    rounding *= np.where(sizes < np.inf, sizes, 0).max()
    with np.errstate(invalid="ignore"):
        near = abs(means - middles) <= np.minimum(rounding, reduce(sizes, "mean", along) / 2**10)
    return np.where(near, middles, means).astype(dtype)


def _middles(axis: Axis) -> np.ndarray:
    """Find the middle element of each window of one axis."""
    starts, stops = axis.list_bounds().T
    return starts + (stops - starts - 1) // axis.dilation // 2 * axis.dilation


def _mean_times(times: np.ndarray, along: Along, reduce: Reduce) -> np.ndarray:
    """Add up the halves of each time apart: 64 bits hold neither their sums nor their distances."""
    there = ~np.isnat(times)
    ticks = np.where(there, times.astype(np.int64), 0)
    parts = ticks >> 32, ticks & (2**32 - 1), there.astype(np.int64)
    high, low, count = (reduce(part, "sum", along) for part in parts)
    whole, rest = np.divmod(high, np.maximum(count, 1))
    means = (whole << 32) + ((rest << 32) + low) // np.maximum(count, 1)
    return np.where(count > 0, means, np.iinfo(np.int64).min).astype(times.dtype.name)
