"""`reduce_windows`: any reducer, along any axes, over the windows of the pooling operators."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine.arrays.libraries import Array
from .._engine.checks import OutputSize, Padding, Size
from .._engine.placing import Edges
from ..reducers import Fold
from .call import Call
from .placement import place_windows
from .reducer_arguments import Statistic
from .wrappers import apply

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
    """Shrink an array, by reducing each of its windows to one number.

    Place the windows with exactly one of `size`, `output_size` and `edges`. An argument that places
    windows takes one value for all the pooled axes, or one for each. With xarray it also takes a
    dict by dimension name.

    Parameters
    ----------
    array : array
        Floats, integers or bools, on the CPU or a GPU. It may be masked or lazy, have a unit, or be
        xarray's DataArray, Dataset or DataTree.
    reducer : str, function or Fold
        One of "max", "min", "sum", "mean", "var", "std", "median", "quantile", "mode", "count",
        "argmax", "argmin", "cov" and "corr". A NumPy function such as ``np.mean`` stands for its
        name, and ``np.nanmean`` also sets `skipna`. Any other function is compiled by Numba, and
        is called as ``function(window, *args)``.
    size : number or tuple, optional
        The window's length along each axis. With a fraction such as 2.5, a sum or a mean weights
        each element by how much of it the window covers.
    axis : int or tuple, optional
        The axes to pool, at most three. By default, all of them. With xarray it takes names too.
    stride : int or tuple, optional
        The step between windows. By default it is `size`, so that they lie end to end.
    padding : int, tuple, "valid" or "same"
        How far windows may hang over the ends, as in `max_pool2d`. It never counts as an element.
    dilation : int or tuple
        The step between the elements of one window.
    ceil_mode : bool, optional
        Keep the elements that do not fill a last window, as a shorter one. By default they are
        dropped, but with xarray you must say which you want.
    output_size : int or tuple, optional
        Cut each axis into this many windows of equal width, which weight elements as a fractional
        `size` does. None leaves an axis as it is.
    edges : one sequence of ints per axis, optional
        Window ``i`` is ``edges[i]:edges[i + 1]``. None leaves an axis as it is.
    weights : array, optional
        A weight for each element, for "sum", "mean", "var" and "std". It broadcasts to `array`.
        An element whose weight is 0 is left out.
    other : array, optional
        The second array of "cov", "corr" or a `Fold`. It broadcasts to `array`.
    skipna : bool
        Leave NaN out. Otherwise a NaN makes its window's result NaN, unlike in pandas and xarray.
    nodata : number, optional
        Leave this value out, and write it for a window with nothing left. By default it is the
        fill value that the array's attributes declare, if any.
    min_count : int, optional
        A window with fewer valid elements than this is missing: masked, `nodata` or NaN.
    q : float, optional
        Which quantile "quantile" takes, from 0 to 1.
    ddof : float
        "var", "std" and "cov" divide by the number of elements minus this.
    args : tuple
        More arguments for your function, or the one parameter of a `Fold`.
    dtype : dtype, optional
        The result's type. For an integer type, results are rounded, with ties to even, and are
        clipped to its range.
    out : array, optional
        Where to put the result. It must not overlap the input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device.

    See Also
    --------
    moving : Keeps the array's shape, with a window at every element.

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
