"""The names of xarray's dimensions in a call's arguments, and what those dimensions ask of it."""

import datetime
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays.columns import has_columns, labels_of
from ..._engine.arrays.metadata import Wrapped, is_a, is_labelled
from ..._engine.axes import ADAPTIVE, STRIDED, Axis
from ..._engine.errors import Refusal, show
from ..placement import Arguments, Placement, check_photo, one_size_for_all, read_axes
from .holders import Bare, take_off

Dimensions = Sequence[Hashable]

# The arguments whose dicts say which dimensions are pooled, and what leaves one as it is.
_AS_IT_IS = {"size": 1, "output_size": None, "edges": None, "stride": None}
_AS_IT_IS |= {"padding": 0, "dilation": 1}
ALIGN_LABELS = "Align them first, or pass to_numpy() to match them by position."
_BANDS = "band", "bands", "channel", "channels", "rgb"


def position(dims: Dimensions, name: Hashable) -> int:
    if name not in dims:
        raise Refusal(ValueError, f"{name!r} is not among the dimensions {show(dims)}")
    return dims.index(name)


def named_in(arguments: Arguments) -> list[Hashable]:
    """List the dimensions that the arguments choose by name."""
    names = [key for each in _AS_IT_IS if _is_dict(arguments.get(each)) for key in arguments[each]]
    axis, footprint = arguments["axis"], arguments.get("footprint", ())
    names += [name for name in check.listed(axis) if isinstance(name, str)]
    return list(dict.fromkeys(names or (footprint.dims if is_labelled(footprint) else ())))


def by_number(labelled: Wrapped, arguments: Arguments) -> Arguments:
    """Turn the names of dimensions into their positions in ``labelled.dims``, and dicts into lists.

    The result's "axis" is always a tuple.
    """
    dims, axis, footprint = tuple(labelled.dims), arguments["axis"], arguments.get("footprint", ())
    dicts = {key: arguments[key] for key in _AS_IT_IS if _is_dict(arguments.get(key))}
    if dicts and axis is not None:
        problem = f"give axis or a dict for {next(iter(dicts))}, not both"
        raise Refusal(ValueError, problem, "The keys of the dict are the axes.")
    if is_labelled(footprint) and not set(footprint.dims) <= set(dims):
        problem = f"footprint has the dimensions {footprint.dims}, but the array has {dims}"
        raise Refusal(ValueError, problem, "Rename them, or pass footprint.values and axis.")
    if dicts or (axis is None and is_labelled(footprint)):
        axis = [position(dims, name) for name in named_in(arguments)]
    elif is_a(labelled, "xarray.Dataset") and not all(
        isinstance(a, str) for a in check.listed(axis)
    ):
        hint = 'Name them, as in size={"time": 3} or axis="time".'
        raise Refusal(ValueError, "the dimensions of a Dataset have no order", hint)
    elif axis is None:
        _check_bands(labelled, arguments)
    else:
        axis = [
            position(dims, name) if isinstance(name, str) else name for name in check.listed(axis)
        ]

    changed = arguments | {"axis": read_axes(axis, len(dims))}
    pooled = [dims[each] for each in changed["axis"]]
    for key, given in dicts.items():
        defaults: Any = [_AS_IT_IS[key]] * len(pooled)
        if key == "stride":
            defaults = check.per_axis("size", changed["size"], len(pooled))
        changed[key] = [given.get(*pair) for pair in zip(pooled, defaults, strict=True)]
    for key in "align", "border":  # whose dicts choose no axes
        if _is_dict(given := arguments.get(key, ())):
            by_axis = {position(dims, name): value for name, value in given.items()}
            changed[key] = [by_axis.get(each) for each in changed["axis"]]
    if is_labelled(footprint):
        if set(footprint.dims) != set(pooled):
            problem = f"footprint has the dimensions {footprint.dims}, but axis is {tuple(pooled)}"
            raise Refusal(ValueError, problem)
        changed["footprint"] = footprint.transpose(*pooled).values
    if "align" in changed:
        _check_time_order(labelled, pooled, changed)
    return changed


def _is_dict(value: object) -> bool:
    """Rule out the usual values first, since asking about `Mapping` is slow."""
    return value is not None and not isinstance(value, int | str) and isinstance(value, Mapping)


def _check_bands(array: Wrapped, arguments: Arguments) -> None:
    """Refuse one number for all dimensions, if one of them holds bands."""
    check_photo(array.shape, arguments)
    bands = [dim for dim in array.dims if dim in _BANDS and array.sizes[dim] > 1]
    if bands and array.ndim > 1 and (size := one_size_for_all(arguments)):
        others = tuple(dim for dim in array.dims if dim not in bands)
        hint = f"To keep it, pass axis={others}. If you mean it, name every dimension."
        raise Refusal(ValueError, f"{size} would mix the dimension {bands[0]!r}", hint)


def _check_time_order(labelled: Wrapped, pooled: Dimensions, arguments: Arguments) -> None:
    """Refuse a window that would look into the future without having been asked to."""
    aligns = check.per_axis("align", arguments["align"], len(pooled))
    if None not in aligns:
        return
    size = arguments["size"]
    sizes = np.shape(arguments["footprint"]) if size is None else size
    if check.is_sequence(sizes) and len(sizes) not in (1, len(pooled)):
        return  # which is refused for its own fault
    sizes = check.per_axis("size", sizes, len(pooled))
    for dim, align, length in zip(pooled, aligns, sizes, strict=True):
        if align is None and length != 1 and holds_times(labelled, dim):
            raise needs_align(f"the dimension {dim!r} holds times, and")


def needs_align(subject: str) -> Refusal:
    hint = 'The default of rolling is "trailing": "center" looks ahead.'
    return Refusal(ValueError, f'{subject} needs align="trailing" or align="center"', hint)


def holds_times(labelled: Wrapped, dim: Hashable) -> bool:
    """Tell whether a dimension is indexed by dates, periods or durations, in any calendar."""
    for name, labels in labelled.coords.variables.items():
        if labels.dims != (dim,) or not (name == dim or name in labelled.xindexes):
            continue
        attributes, dtype = labels.attrs, getattr(labels.dtype, "subtype", labels.dtype)
        is_encoded = " since " in str(attributes.get("units")) or attributes.get("axis") == "T"
        if is_encoded or attributes.get("standard_name") == "time" or dtype.kind in "mM":
            return True
        if dtype.kind == "O" and labels.size and _is_time(labels[:1].values[0]):
            return True
    return False


def _is_time(label: object) -> bool:
    is_standard = isinstance(label, datetime.date | datetime.time | datetime.timedelta)
    return is_standard or is_a(label, "cftime.datetime") or is_a(label, "pandas.Period")


def windows_by_name(labelled: Wrapped, arguments: Arguments) -> dict[Hashable, Axis]:
    """Place the windows of `reduce_windows`, whose arguments `by_number` has read."""
    dims, along = tuple(labelled.dims), Placement(**arguments).along(tuple(labelled.sizes.values()))
    windows = {dims[number]: axis for number, axis in along.items()}
    if arguments["ceil_mode"] is not None or arguments["size"] is None:
        return windows
    for dim, axis in windows.items():
        are_blocks = axis.kind == ADAPTIVE or (axis.kind == STRIDED and axis.stride == axis.span)
        if are_blocks and axis.windows * axis.stride < (axis.before + axis.size) * axis.denominator:
            problem = f"the blocks leave a remainder of the {axis.size} elements along {dim!r}"
            hint = "Pass ceil_mode=True to keep it as a last, shorter block, or False to drop it."
            raise Refusal(ValueError, problem, hint)
    return windows


def matched(name: str, second: Wrapped, owner: Wrapped, variable: Wrapped, called: str) -> Bare:
    """Give `weights` or `other` the axes of a `variable` of `owner`, if their labels agree.

    An array without labels broadcasts by position.
    """
    bare = take_off(name, second)
    if has_columns(second):  # whose axes are matched by their names if they have ours
        labels = labels_of(second)
        dims = [getattr(each, "name", None) for each in labels]
        dims = dims if set(dims) <= set(variable.dims) else list(variable.dims[-len(labels) :])
        pairs = zip(dims, labels, strict=False)
        indexes = {dim: each for dim, each in pairs if is_a(each, "pandas.Index")}
    elif is_labelled(second):
        dims, indexes = list(second.dims), getattr(second, "indexes", {})
    elif is_a(owner, "xarray.Dataset") and np.ndim(bare.values):
        problem = f"{name} needs named dimensions, since those of a Dataset have no order"
        raise Refusal(TypeError, problem, "Pass a DataArray.")
    else:
        return bare

    for dim in dims:
        if dim not in variable.dims:
            raise Refusal(ValueError, f"{name} has the dimension {dim!r}, which {called} lacks")
        if dim in indexes and dim in owner.indexes and not owner.indexes[dim].equals(indexes[dim]):
            problem = f"the {dim!r} labels of {name} differ from those of {called}"
            raise Refusal(ValueError, problem, ALIGN_LABELS)
    if len(dims) < bare.values.ndim:
        return bare  # which does not broadcast, and is refused for that
    spread = sys.modules["xarray"].Variable(dims, bare.values).set_dims(variable.dims)
    return bare._replace(values=spread.data)
