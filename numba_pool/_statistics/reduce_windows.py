"""`reduce_windows`: any reducer, along any axes, over the windows of the pooling operators."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine.arrays.libraries import Array
from .._engine.checks import OutputSize, Padding, Size
from .._engine.placing import Edges
from ..reducers import Fold
from .placement import place_windows
from .reducer_arguments import Statistic
from .wrappers import Call, apply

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
        Floats, integers or bools, on either device. It may be masked or lazy, have a unit, or be
        xarray's DataArray, Dataset or DataTree.
    reducer : str, function or Fold
        "max", "min", "sum", "mean", "var", "std", "median", "quantile", "mode", "count", "argmax",
        "argmin", "cov" or "corr". NumPy's function of such a name stands for it, and its nan form
        also sets `skipna`. Any other function is given one window, and is compiled by Numba.
    size, stride, padding, dilation, ceil_mode
        Evenly spaced windows, as in `max_pool2d`. Padding never counts. A `size` such as 2.5
        places windows end to end, and a sum or a mean then weights elements by area. With xarray,
        blocks that leave a remainder need `ceil_mode` to be True or False.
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
        Leave this value out, and write it for a window with nothing left. By default it is the
        fill value that the array's attributes declare, if any.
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
    arguments = {
        "size": size,
        "axis": axis,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
        "output_size": output_size,
        "edges": edges,
    }
    statistic = Statistic(reducer, skipna, nodata, min_count, q, ddof, args, dtype, weights, other)
    return apply(array, Call(NAME, place_windows, arguments, statistic, out))
