"""An `xarray.DataArray`: its names for axes going in, and its coordinates coming out."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._backend.arrays import Array
from .._backend.errors import Refusal, show
from .._core import checks as check
from .._core.windows import Strided
from .placement import Along, changes

Average = Callable[[Array, list[int]], Array]

# The arguments that leave every axis as it is.
AS_IT_IS = {"size": 1, "stride": None, "padding": 0, "dilation": 1, "ceil_mode": False}
AS_IT_IS |= {"output_size": None, "edges": None, "axis": None}
_PER_AXIS = "size", "output_size", "edges", "stride", "padding", "dilation"


def is_labelled(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("xarray"), "DataArray", ()))


def by_number(dims: Sequence[Hashable], arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn names of dimensions into numbers, and dicts into tuples."""

    def number(name: Any) -> Any:
        if not isinstance(name, str):
            return name
        if name not in dims:
            raise Refusal(ValueError, f"{name!r} is not among the dimensions {show(dims)}")
        return dims.index(name)

    dicts = {key: arguments[key] for key in _PER_AXIS if isinstance(arguments[key], Mapping)}
    axis, names = arguments["axis"], list({name: 0 for each in dicts.values() for name in each})
    if dicts and axis is not None:
        problem = f"give axis or a dict for {next(iter(dicts))}, not both"
        raise Refusal(ValueError, problem, "The keys of the dict are the axes.")
    if not dicts:
        axis = [number(each) for each in axis] if check.is_sequence(axis) else number(axis)
        return arguments | {"axis": axis}

    axes = [dims.index(name) if name in dims else number(str(name)) for name in names]
    changed = arguments | {"axis": axes}
    for key, given in dicts.items():
        defaults: Any = [AS_IT_IS[key]] * len(names)
        if key == "stride":
            defaults = check.per_axis("size", changed["size"], len(names))
        changed[key] = [given.get(*pair) for pair in zip(names, defaults, strict=True)]
    return changed


def moved(along: Along) -> Along:
    """Keep the axes whose coordinates change."""

    def stays(windows: Any) -> bool:
        steady = isinstance(windows, Strided) and windows.stride[2] == 1
        return not changes(windows) or (steady and windows.plane == windows.pooled)

    return {axis: windows for axis, windows in along.items() if not stays(windows)}


def rebuilt(array: Any, data: Array, windows: Along, average: Average) -> Any:
    """Label `data`, which `windows` made of `array`."""
    changed = {array.dims[axis] for axis in windows}
    stale = {name: each for name, each in array.coords.items() if changed & set(each.dims)}
    kept = array.drop_vars(list(stale)).coords
    result = type(array)(data, kept, array.dims, array.name, dict(array.attrs))
    for name, coordinate in stale.items():
        axes = [array.dims.index(dim) for dim in coordinate.dims]
        if (means := _means(coordinate.variable, axes, average)) is not None:
            result.coords[name] = coordinate.dims, means, dict(coordinate.attrs)
    return result


def _means(coordinate: Any, axes: list[int], average: Average) -> Array | None:
    """Average numbers and times, and give None for anything else."""
    kind = coordinate.dtype.kind
    if not isinstance(coordinate.dtype, np.dtype):  # one of pandas's types
        if kind in "biuf":
            return average(coordinate.data.to_numpy(float, na_value=np.nan), axes)
        if kind != "M":
            return None
        times = coordinate.to_index()
        means = _mean_times(times.tz_convert(None).values, axes, average)
        return type(times)(means, tz="UTC").tz_convert(times.tz)
    if kind in "biuf":
        return average(coordinate.data, axes)
    if kind == "c":
        return average(coordinate.data.real, axes) + 1j * average(coordinate.data.imag, axes)
    values = coordinate.values
    if kind in "mM":
        return _mean_times(values, axes, average)
    if kind == "O" and values.size and hasattr(values.flat[0], "timetuple"):  # as of cftime
        distances = (values - values.min()).astype("timedelta64[us]")
        return values.min() + _mean_times(distances, axes, average).astype(object)
    return None


def _mean_times(times: np.ndarray, axes: list[int], average: Average) -> np.ndarray:
    """Average the distances from the earliest, which float64 holds far more exactly."""
    first = np.fmin.reduce(times, axis=None) if times.size else np.zeros((), times.dtype)
    distances = times - first
    return first + average(distances / np.ones((), distances.dtype), axes).astype(distances.dtype)
