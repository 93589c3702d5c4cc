"""`moving`: a window at every element, so that the result has the input's shape.

With size 4, the window at ``c`` is::

    . . . a b c d e . .
          '---|-'           align="center"
        '-----|             align="trailing"

What lies at the dots is the *border*: a rule that maps each position there to an element of the
array, to a constant, or to nothing. Kernels apply that rule as they read, so nothing is copied.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine import checks as check
from .._engine.arrays.dtypes import convert_on_host
from .._engine.arrays.libraries import Array, Described, adopt
from .._engine.arrays.transfer import to_numpy
from .._engine.arrays.views import Shape
from .._engine.axes import (
    CONSTANT,
    MIRROR,
    NEAREST,
    OMIT,
    PADDING,
    REFLECT,
    WRAP,
    strided_axis,
    unpooled_axis,
)
from .._engine.checks import Size
from .._engine.errors import Refusal, show
from ..reducers import Fold, FoldReducer, Reducer, WindowFunction
from .call import Call
from .placement import Along, Arguments, Placed, pooled_axes
from .reducer_arguments import Statistic
from .wrappers import apply

NAME = "moving"
BORDERS = {"reflect": REFLECT, "mirror": MIRROR, "nearest": NEAREST, "wrap": WRAP}
BORDERS |= {"constant": CONSTANT, "omit": OMIT}
_BORDER_NAMES = ", ".join(map(repr, BORDERS))
# An array with the borders that its windows read may pass one of these limits, but not both.
MOST_GROWTH, MOST_BYTES = 8, 2**30

Choice = str | Sequence[str | None] | Mapping[Any, str | None] | None  # for all axes, or for each
Align = str | int | Sequence[str | int | None] | Mapping[Any, str | int | None] | None


def moving(
    array: Array,
    reducer: str | Fold | Callable[..., Any],
    size: Size | Mapping[Any, Any] | None = None,
    *,
    axis: Hashable | Sequence[Hashable] | None = None,
    align: Align = None,
    border: Choice = None,
    cval: float | np.number | None = None,
    footprint: Any = None,
    weights: Array = None,
    other: Array = None,
    skipna: bool = False,
    nodata: float | np.number | None = None,
    min_count: int | None = None,
    keep_missing: bool = False,
    q: float | None = None,
    ddof: float = 0,
    args: Sequence[Any] = (),
    dtype: Any = None,
    out: Any = None,
) -> Array:
    """Replace each element of an array with a statistic of the window around it.

    Give either `size` or `footprint`. Each of `size`, `align` and `border` takes one value for all
    the pooled axes, or one for each. With xarray they also take dicts by dimension name.

    Parameters
    ----------
    array : array
        Anything that `reduce_windows` takes, or a series or table of pandas, Polars or Arrow.
    reducer : str, function or Fold
        One of "max", "min", "sum", "mean", "var", "std", "median", "quantile", "mode", "count",
        "argmax", "argmin", "cov" and "corr". Or your own, as for `reduce_windows`.
    size : int or tuple, optional
        The window's length along each axis. It may be even, or longer than the axis.
    axis : int or tuple, optional
        The axes that windows move along, at most three. By default all of them, or for a table
        axis 0. With xarray it takes names too.
    align : str, int or tuple, optional
        With "center", the default, the window at ``i`` starts at ``i - size // 2``. With
        "trailing" it ends at ``i``. With an integer ``n`` it starts at ``i - n``, so 0 looks only
        ahead. It is required for a series, a table, or an xarray dimension of times.
    border : str or tuple, optional
        What lies before ``a b c d``: nothing for "omit", ``c b a`` for "reflect", ``d c b`` for
        "mirror", ``a a a`` for "nearest", ``b c d`` for "wrap", or `cval` for "constant". The
        default is "omit". It is required with a function of your own.
    cval : number, optional
        The value of a "constant" border. The default is 0.
    footprint : array, optional
        Bools that pick the elements of a window that count. For "sum" and "mean" it may hold
        weights instead. It is not flipped.
    weights, other : array, optional
        A weight for each element, or the second array of a pair. See `reduce_windows`.
    skipna : bool
        Leave NaN out. Otherwise a NaN makes its window's result NaN, unlike in pandas and xarray.
    nodata : number, optional
        Leave this value out, and write it for a window with nothing left.
    min_count : int, optional
        A window with fewer valid elements than this is missing: masked, `nodata` or NaN.
    keep_missing : bool
        Make the result missing wherever the input is, so that the filter does not fill holes.
    q, ddof, args, dtype, out
        As for `reduce_windows`.

    Returns
    -------
    array
        The same kind of array as the input, with the same shape, device and labels.

    See Also
    --------
    reduce_windows : Shrinks the array, with one result for each window.

    Examples
    --------
    >>> moving([1, 9, 2, 3, 8], "median", 3, border="nearest")
    array([1., 2., 3., 3., 8.])
    >>> moving([1, 9, 2, 3, 8], "sum", 2, align="trailing")
    array([ 1, 10, 11,  5, 11])
    >>> moving([1, 9, 2, 3, 8], "max", footprint=[1, 0, 1], border="wrap")
    array([9, 2, 9, 8, 3])
    """
    arguments = {
        "size": size,
        "axis": axis,
        "align": align,
        "border": border,
        "cval": cval,
        "footprint": footprint,
    }
    statistic = Statistic(
        reducer, skipna, nodata, min_count, q, ddof, args, dtype, weights, other, keep_missing
    )
    return apply(array, Call(NAME, place_moving, arguments, statistic, out))


def place_moving(array: Described, arguments: Arguments, reducer: Reducer) -> Placed:
    """Put a window at every element."""
    shape, own = array.spec.shape, isinstance(reducer, WindowFunction)
    axes = pooled_axes(array, arguments)
    sizes, footprint = _window(arguments["size"], arguments["footprint"], len(axes))
    befores = list(map(_reach_back, check.per_axis("align", arguments["align"], len(axes)), sizes))
    borders = _borders(arguments["border"], arguments["cval"], len(axes), own)

    # A function and a position both depend on the whole window, with what is omitted from it.
    stays_whole = own or (isinstance(reducer, FoldReducer) and reducer.gives_position)
    elements = math.prod(sizes) if footprint is None else int(np.count_nonzero(footprint))
    if footprint is not None and footprint.dtype == bool and footprint.all() and not stays_whole:
        footprint = None  # it picks the whole box, for which there are faster kernels
    along: Along = {}
    for axis, size, before, border in zip(axes, sizes, befores, borders, strict=True):
        length, after = shape[axis], size - 1 - before
        if not array.spec.size or (border == OMIT and not stays_whole):
            border = PADDING
            if footprint is None:  # to reach further than across the axis adds nothing
                before, after = (min(reach, max(length - 1, 0)) for reach in (before, after))
        if before or after or (own and (footprint is None or border == OMIT)):
            along[axis] = strided_axis(
                length, length, before + 1 + after, 1, before, after, 1, border
            )
    _check_reach(array, along)
    if footprint is None:  # else a function gets its window in the order of the footprint's axes
        along = dict(sorted(along.items()))
    along = along or {axes[-1]: unpooled_axis(shape[axes[-1]])}
    return Placed(along, elements, footprint, 0 if arguments["cval"] is None else arguments["cval"])


def _window(size: Any, footprint: Any, count: int) -> tuple[Shape, np.ndarray | None]:
    """Give the window's length along each of `count` axes, and its footprint if it has one."""
    if (size is None) == (footprint is None):
        given = "neither" if size is None else "both"
        raise Refusal(ValueError, f"give one of size and footprint, not {given}")
    if footprint is None:
        return check.sizes("size", size, count, limit=math.inf), None  # type: ignore[arg-type]
    if gpu := adopt("footprint", footprint)[0].gpu:
        raise Refusal(ValueError, f"footprint is on {gpu.name}, and must be on the host")
    values = to_numpy("footprint", footprint)
    weights = np.empty(values.shape)
    convert_on_host(values, weights)
    if weights.ndim != count:
        problem = f"footprint has shape {weights.shape}, but needs an axis for each of the {count}"
        raise Refusal(ValueError, f"{problem} pooled axes", "Name the ones to pool with axis.")
    if not np.isfinite(weights).all():
        raise Refusal(ValueError, "footprint must hold finite numbers", "A 0 leaves a tap out.")
    if not weights.any():
        raise Refusal(ValueError, "footprint picks no element")
    return weights.shape, weights != 0 if np.isin(weights, (0, 1)).all() else weights


def _reach_back(align: Any, size: int) -> int:
    """Count the elements of a window that come before the one which it belongs to."""
    if align is None or (isinstance(align, str) and align in ("center", "trailing")):
        return size - 1 if align == "trailing" else size // 2
    is_number = isinstance(align, int | np.integer) and not isinstance(align, bool)
    if is_number and 0 <= align < size:
        return int(align)
    choices = f"one of 'center', 'trailing', or a whole number from 0 to {size - 1}"
    kind = ValueError if is_number or isinstance(align, str) else TypeError
    raise Refusal(kind, f"align must be {choices}, not {show(align)}")


def _borders(given: Any, cval: Any, count: int, own: bool) -> list[int]:
    """Read the border along each of `count` axes. `own` is True for a user's function."""
    names = check.per_axis("border", given, count)
    for name in names:
        if name is None and own:
            problem = f"a function of your own needs a border for each axis: one of {_BORDER_NAMES}"
            raise Refusal(ValueError, problem, 'With "omit", positions outside arrive as NaN.')
        check_border(name)
    if cval is not None and all(name is None for name in names):
        hint = 'Pass border="constant" to put it around the array.'
        raise Refusal(ValueError, "cval has no effect without a border", hint)
    return [BORDERS[name or "omit"] for name in names]


def check_border(name: Any) -> None:
    if name is not None and not (isinstance(name, str) and name in BORDERS):
        kind = ValueError if isinstance(name, str) else TypeError
        raise Refusal(kind, f"border must be one of {_BORDER_NAMES}, not {show(name)}")


def _check_reach(array: Described, along: Along) -> None:
    """Refuse windows that would spend nearly all of a very long time on their borders."""
    shape = list(array.spec.shape)
    for number, axis in along.items():
        shape[number] += axis.before + axis.after if axis.overhangs else 0
    limit = max(MOST_GROWTH * array.spec.size, MOST_BYTES // array.spec.dtype.itemsize)
    if math.prod(shape) > limit:
        problem = f"with its borders the array would pass both {MOST_GROWTH} times its size"
        hint = 'Use a smaller size. With border="omit", only positions and functions have a limit.'
        raise Refusal(ValueError, f"{problem} and 1 GiB", hint)
