"""`moving`: a window at every element, so that the result has the input's shape.

With size 4, the window at ``c`` is::

    . . . a b c d e . .
          '---|-'           align="center"
        '-----|             align="trailing"

What lies at the dots is the *border*. With "omit" they are the padding of pooling, which never
counts. Any other border is a copy of the array with more around it, where every window is whole.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._engine import checks as check
from .._engine.arrays.libraries import Array, Description, adopt
from .._engine.arrays.views import Shape, Spec
from .._engine.checks import Size
from .._engine.errors import SHAPE, Refusal, show
from .._engine.public import is_lazy
from .._engine.request import looks_like_photo
from . import borders
from .call import call
from .placement import (
    COLOURS,
    Border,
    Placed,
    at_every_element,
    check_columns,
    read_axes,
)
from .reducer_arguments import Statistic, is_own
from .wrappers import frames, labelled

NAME = "moving"
ALIGNMENTS = "center", "trailing"

Choice = str | Sequence[str | None] | Mapping[Any, str | None] | None  # for all axes, or for each


def moving(
    array: Array,
    reducer: str | Callable[..., Any],
    size: Size | Mapping[Any, Any] | None = None,
    *,
    axis: Hashable | Sequence[Hashable] | None = None,
    align: Choice = None,
    border: Choice = None,
    cval: float | np.number = 0,
    footprint: Any = None,
    skipna: bool = False,
    nodata: float | np.number | None = None,
    min_count: int | None = None,
    q: float | None = None,
    ddof: float = 0,
    args: Sequence[Any] = (),
    dtype: Any = None,
    out: Any = None,
) -> Array:
    """Replace each element of an array with a statistic of the window around it.

    Parameters
    ----------
    array : array
        As for `reduce_windows`, or a pandas Series or DataFrame.
    reducer : str or function
        As for `reduce_windows`. A function always gets a whole window.
    size : int or tuple
        The window's length along each axis. It may be even, or longer than the axis.
    axis : int or tuple, optional
        The axes that windows move along, at most three. By default all, and for pandas 0. With
        xarray it takes names too, and `size`, `align` and `border` take dicts by name.
    align : str or tuple, optional
        With "center", the default, the window at ``i`` starts at ``i - size // 2``. With
        "trailing" it ends at ``i``. A Series or DataFrame must say which.
    border : str or tuple, optional
        What lies before ``a b c d``: nothing for "omit", ``c b a`` for "reflect", ``d c b`` for
        "mirror", ``a a a`` for "nearest", ``b c d`` for "wrap", or `cval` for "constant". It is
        "omit" by default, but a function of your own must say which.
    cval : number
        The element of a "constant" border.
    footprint : array of bools, optional
        In place of `size`: the elements of a window that count. It is not flipped.
    skipna, nodata, min_count, q, ddof, args, dtype, out
        As for `reduce_windows`.

    Returns
    -------
    array
        Of the input's shape, kind, device, axis order and labels.

    Examples
    --------
    >>> moving([1, 9, 2, 3, 8], "median", 3, border="nearest")
    array([1., 2., 3., 3., 8.])
    >>> moving([1, 9, 2, 3, 8], "sum", 2, align="trailing")
    array([ 1, 10, 11,  5, 11])
    >>> moving([1, 9, 2, 3, 8], "max", footprint=[1, 0, 1], border="wrap")
    array([9, 2, 9, 8, 3])
    """
    arguments = {"size": size, "axis": axis, "align": align, "border": border}
    arguments |= {"cval": cval, "footprint": footprint}
    statistic = Statistic(reducer, skipna, nodata, min_count, q, ddof, args, dtype)
    try:
        if frames.is_table(array):
            return frames.moved(array, _plain, arguments, statistic, out)
        if labelled.is_dataset(array):
            return _dataset(array, arguments, statistic, out)
        if labelled.is_array(array):
            target = labelled.target(out, array.dims, array.coords)
            data = _plain(array.data, _by_number(array, arguments), statistic, target)
            return labelled.rebuilt(array, data, array.coords) if out is None else out
        return _plain(array, arguments, statistic, out)
    except Refusal as refusal:
        raise refusal.error(NAME, *labelled.subject(array)) from None


def _plain(
    array: Array, arguments: dict[str, Any], statistic: Statistic, out: Any, called: str = "array"
) -> Array:
    result = call(NAME, array, _place, arguments, statistic, out, called)
    # Chunks that are shorter than a window have shared a task.
    return result.rechunk(array.chunks) if is_lazy(array) else result


def _place(description: Description, arguments: dict[str, Any], own: bool) -> Placed:
    """Put a window at every element. `own` says that the reducer is the user's function."""
    spec = Spec(*description[0])
    if any(isinstance(value, Mapping) for value in arguments.values()):
        hint = "For other arrays, pass axis and a tuple."
        raise Refusal(TypeError, "only xarray's arrays take a dict of dimensions", hint)
    check_columns(description, arguments["axis"], arguments["size"])
    axes = read_axes(arguments["axis"], len(spec.shape), description[2])
    sizes, footprint = _window(arguments["size"], arguments["footprint"], len(axes))
    if arguments["axis"] is None and not description[2] and looks_like_photo(spec):
        _check_colours(arguments["size"])
    aligns = _choices("align", arguments["align"], len(axes), ALIGNMENTS, "center")
    kinds = _choices(
        "border", arguments["border"], len(axes), borders.KINDS, None if own else "omit"
    )

    elements = math.prod(sizes) if footprint is None else int(footprint.sum())
    if not own and elements == math.prod(sizes):
        footprint = None  # it picks the whole box, for which there are faster kernels
    along, copied = {}, {}
    for axis, size, align, kind in zip(axes, sizes, aligns, kinds, strict=True):
        length, before = spec.shape[axis], size // 2 if align == "center" else size - 1
        after, padded = size - 1 - before, not spec.size or (kind == "omit" and not own)
        if padded and footprint is None:  # to reach further than across the axis adds nothing
            before, after = (min(reach, max(length - 1, 0)) for reach in (before, after))
        if not padded and (before or after or kind == "omit"):
            copied[axis] = Border(kind, before, after)
        if before or after or (own and footprint is None):
            along[axis] = at_every_element(length, before, after, padded)
    if footprint is None:  # else a function gets its window in the order of the footprint's axes
        along = dict(sorted(along.items()))
    along = along or {axes[-1]: at_every_element(spec.shape[axes[-1]], 0, 0, True)}
    return Placed(along, footprint, elements=elements, borders=copied, cval=arguments["cval"])


def _window(size: Any, footprint: Any, count: int) -> tuple[Shape, np.ndarray | None]:
    """Give the window's length along each of `count` axes, and its footprint if it has one."""
    if (size is None) == (footprint is None):
        given = "neither" if size is None else "both"
        raise Refusal(ValueError, f"give one of size and footprint, not {given}")
    if footprint is None:
        return check.sizes("size", size, count, limit=math.inf), None  # type: ignore[arg-type]
    place, _, found, _ = adopt("footprint", footprint)
    if place.gpu is not None:
        raise Refusal(ValueError, f"footprint is on {place.gpu.name}, and must be on the host")
    values = np.asarray(found)
    if values.ndim != count:
        problem = f"footprint has shape {values.shape}, but needs an axis for each of the {count}"
        raise Refusal(ValueError, f"{problem} pooled axes", "Name the ones to pool with axis.")
    if ((values != 0) & (values != 1)).any():
        hint = "For weights, pass them in args to a function of your own."
        raise Refusal(ValueError, "footprint must hold bools, or only 0 and 1", hint)
    if not values.any():
        raise Refusal(ValueError, "footprint picks no element")
    return values.shape, values != 0


def _check_colours(size: Any) -> None:
    if size is not None and not (check.is_sequence(size) and len(size) > 1):
        problem = f"size {show(size)} is ambiguous: array of {SHAPE} looks like a photo"
        hint = f"{COLOURS} If not, name them all."
        raise Refusal(ValueError, f"{problem}, whose colours would be mixed", hint)


def _choices(name: str, given: Any, count: int, allowed: Sequence[str], default: Any) -> list[str]:
    chosen = [default if each is None else each for each in check.per_axis(name, given, count)]
    for each in chosen:
        if not (isinstance(each, str) and each in allowed):
            choices = f"one of {', '.join(map(repr, allowed))}"
            if each is None:
                problem = f"a function of your own needs a {name} for each axis: {choices}"
                raise Refusal(ValueError, problem, 'With "omit", places outside arrive as NaN.')
            kind = ValueError if isinstance(each, str) else TypeError
            raise Refusal(kind, f"{name} must be {choices}, not {show(each)}")
    return chosen


def _by_number(labels: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn the names of xarray's dimensions into numbers, wherever the arguments have them."""
    dims, footprint = tuple(labels.dims), arguments["footprint"]
    named = labelled.is_array(footprint) and set(footprint.dims) <= set(dims)
    if named and arguments["axis"] is None:
        arguments = arguments | {"axis": footprint.dims}
    arguments = labelled.by_number(labels, arguments)
    pooled = [dims[axis] for axis in read_axes(arguments["axis"], len(dims), False)]
    if named:
        if set(footprint.dims) != set(pooled):
            problem = f"footprint has the dimensions {footprint.dims}, but axis is {tuple(pooled)}"
            raise Refusal(ValueError, problem)
        arguments["footprint"] = footprint.transpose(*pooled).values
    for key in "align", "border":
        if isinstance(given := arguments[key], Mapping):
            by_axis = {labelled.number(dims, name): value for name, value in given.items()}
            arguments[key] = [by_axis.get(dims.index(dim)) for dim in pooled]
    return arguments


def _dataset(dataset: Any, arguments: dict[str, Any], statistic: Statistic, out: Any) -> Any:
    arguments = _by_number(dataset, arguments)
    dims = [tuple(dataset.dims)[axis] for axis in np.atleast_1d(arguments["axis"])]
    keys = [key for key in ("size", "align", "border") if arguments[key] is not None]
    spread = {key: check.per_axis(key, arguments[key], len(dims)) for key in keys}

    def move(variable: Any, called: str) -> Array:
        has = [place for place, dim in enumerate(dims) if dim in variable.dims]
        its = {key: [values[place] for place in has] for key, values in spread.items()}
        its["axis"] = [variable.dims.index(dims[place]) for place in has]
        return _plain(variable.data, arguments | its, statistic, None, called)

    needs_all = is_own(statistic) or arguments["footprint"] is not None
    return dataset.assign(labelled.reduced_variables(dataset, dims, needs_all, move, out))
