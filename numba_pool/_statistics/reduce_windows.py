"""`reduce_windows`: any reducer, along any axes, over the windows of the pooling operators."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine.arrays.libraries import Array
from .._engine.checks import OutputSize, Padding, Size
from .._engine.errors import Refusal
from .._engine.placing import Edges
from ..reducers import Fold
from .call import call
from .placement import Along, Placement, as_placed, place_windows, read_axes
from .reducer_arguments import Statistic, is_own
from .wrappers import labelled
from .wrappers.coordinates import relabelled

NAME = "reduce_windows"


def reduce_windows(
    array: Array,
    reducer: str | Fold | Callable[..., Any],
    size: Size | float | Sequence[float] | Mapping[Any, Any] | None = None,
    *,
    axis: Hashable | Sequence[Hashable] | None = None,
    stride: Size | Mapping[Any, Any] | None = None,
    padding: Padding | Mapping[Any, Any] = 0,
    dilation: Size | Mapping[Any, Any] = 1,
    ceil_mode: bool | None = None,
    output_size: OutputSize | Mapping[Any, Any] = None,
    edges: Edges | Mapping[Any, Any] | None = None,
    weights: Array = None,
    other: Array = None,
    skipna: bool = False,
    nodata: float | np.number | None = None,
    min_count: int | None = None,
    q: float | None = None,
    ddof: float = 0,
    args: Sequence[Any] = (),
    dtype: Any = None,
    out: Any = None,
) -> Array:
    """Reduce each window of an array to one number.

    Parameters
    ----------
    array : array
        Floats, integers or bools, on either device. It may be masked or lazy, or xarray's
        DataArray or Dataset.
    reducer : str, function or Fold
        "max", "min", "sum", "mean", "var", "std", "median", "quantile", "mode", "count", "argmax",
        "argmin", "cov" or "corr". NumPy's function of such a name stands for it, and its nan form
        also sets `skipna`. Any other function is given one window, and is compiled by Numba.
    size, stride, padding, dilation, ceil_mode
        Evenly spaced windows, as in `max_pool2d`. Padding never counts. A `size` such as 2.5
        places windows end to end, and a sum or a mean then weights elements by area.
    axis : int or tuple, optional
        The axes to pool, at most three, in the order of the other arguments. By default, all.
        With xarray it takes names too, or dicts by name for the other arguments.
    output_size : int or tuple, optional
        In place of `size`: cut each axis into this many windows of equal width. A sum or a mean
        weights each element by how much of it a window covers. None keeps an axis.
    edges : one sequence of ints per axis, optional
        In place of `size`: the regions between these. None keeps an axis.
    weights : array, optional
        A weight for each element, for "sum", "mean", "var" and "std". It broadcasts to `array`.
        An element whose weight is 0 is left out.
    other : array, optional
        The second array of "cov" and "corr", or of a `Fold`. It broadcasts to `array`.
    skipna : bool
        Leave NaN out. Otherwise it makes its window NaN, which is not xarray's default.
    nodata : number, optional
        Leave this value out, and write it for a window with nothing left.
    min_count : int, optional
        A window with fewer elements than this is missing: masked, `nodata` or NaN.
    q, ddof, args
        For "quantile"; for "var" and "std"; and for ``function(window, *args)``.
    dtype : dtype, optional
        Convert each result. An integer is rounded, ties to even, and saturates.
    out : array, optional
        Where to put the result. May not overlap the input.

    Returns
    -------
    array
        Of the input's kind, device and axis order.

    Examples
    --------
    >>> reduce_windows([[1, 1, 5, 6], [2, 1, 6, 7]], "mode", 2)
    array([[1, 6]])
    >>> reduce_windows([1.0, np.nan, 3.0, 5.0, 8.0], "mean", 2, ceil_mode=True, skipna=True)
    array([1., 4., 8.])
    >>> reduce_windows([1, 4, 9, 16], lambda window: window[-1] - window[0], 2, stride=1)
    array([3., 5., 7.])
    """
    arguments = {"size": size, "axis": axis, "stride": stride, "padding": padding}
    arguments |= {"dilation": dilation, "ceil_mode": ceil_mode, "output_size": output_size}
    arguments |= {"edges": edges}
    statistic = Statistic(reducer, skipna, nodata, min_count, q, ddof, args, dtype, weights, other)
    try:
        if labelled.is_dataset(array):
            return _dataset(array, arguments, statistic, out)
        if labelled.is_array(array):
            return _data_array(array, arguments, statistic, out)
        return call(NAME, array, place_windows, arguments, statistic, out)
    except Refusal as refusal:
        raise refusal.error(NAME, *labelled.subject(array)) from None


def _data_array(array: Any, arguments: dict[str, Any], statistic: Statistic, out: Any) -> Any:
    arguments = labelled.by_number(array, arguments)
    coords = relabelled(array.coords, _by_name(array, arguments), _reduce_labels)
    target = labelled.target(out, array.dims, coords)
    data = call(NAME, array.data, place_windows, arguments, statistic, target)
    return labelled.rebuilt(array, data, coords) if out is None else out


def _dataset(dataset: Any, arguments: dict[str, Any], statistic: Statistic, out: Any) -> Any:
    windows = _by_name(dataset, labelled.by_number(dataset, arguments))

    def reduce(variable: Any, called: str) -> Array:
        along = {axis: windows[dim] for axis, dim in enumerate(variable.dims) if dim in windows}
        return call(NAME, variable.data, as_placed, {"along": along}, statistic, None, called)

    reduced = labelled.reduced_variables(dataset, list(windows), is_own(statistic), reduce, out)
    pooled, bounds = {dim for dim in windows if windows[dim].changes}, labelled.bounds(dataset)
    others = dataset.data_vars.keys() - reduced.keys()
    others |= dataset.coords.keys() & bounds.values()
    kept = dataset.drop_vars([name for name in others if pooled & set(dataset[name].dims)])
    variables = {name: reduced.get(name, kept.variables[name]) for name in kept.data_vars}
    coords = relabelled(kept.coords, windows, _reduce_labels)
    result = type(dataset)(variables, coords, dict(dataset.attrs))
    for name in result.variables.keys() & bounds:
        if bounds[name] not in result.variables:
            result.variables[name].attrs.pop("bounds", None)
            result.variables[name].encoding.pop("bounds", None)
    return result


def _by_name(labels: Any, arguments: dict[str, Any]) -> dict[Hashable, Any]:
    """Give the windows of each pooled dimension."""
    given, dims = dict(arguments), tuple(labels.dims)
    axes = read_axes(given.pop("axis"), len(dims), False)
    along = Placement(**given).along(tuple(labels.sizes[dim] for dim in dims), axes)
    return {dims[axis]: windows for axis, windows in along.items()}


def _reduce_labels(labels: Array, reducer: str, along: Along) -> Array:
    result = call(NAME, labels, as_placed, {"along": along}, Statistic(reducer, True), None)
    return labelled.held(result, labels)
