"""xarray's arrays, datasets and trees: reduced one variable at a time, and labelled again."""

import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays import metadata
from ..._engine.arrays.metadata import Wrapped, classes_of, is_a
from ..._engine.axes import Axis
from ..._engine.errors import Refusal
from ...reducers import WindowFunction
from ..call import Call
from ..placement import Arguments
from ..reducer_arguments import resolved
from .coordinates import GRID_ATTRIBUTES, changed_dimensions, drop_stale_transform, held, relabelled
from .dimensions import Dimensions, by_number, matched, named_in, position, windows_by_name
from .holders import take_off
from .rule import reduce

Route = Callable[[Wrapped, Call], Wrapped]

_LINKS = "grid_mapping", "coordinates"  # the parts of an encoding that any result keeps
_CELL_BOUNDS = "bounds", "climatology"  # the attributes that name the edges of a variable's cells


def route_of(value: object) -> Route | None:
    """Give the function that reduces this kind of xarray object, or None if it is not one."""
    for kind in classes_of(value):
        if kind in _ROUTES:
            return _ROUTES[kind]
    return None


def _data_array(array: Wrapped, call: Call) -> Wrapped:
    call, out = call._replace(arguments=by_number(array, call.arguments)), call.out
    windows = {} if call.moves else windows_by_name(array, call.arguments)
    coords = relabelled(array, windows) if changed_dimensions(windows) else None
    if out is not None:
        target = _target(out, array.dims, array.coords if coords is None else coords)
        _, fills, _ = _reduced(array.variable, array, call._replace(out=target), windows)
        if metadata.is_labelled(out):  # or its missing windows would read as numbers
            out.attrs.update(fills)
        return out
    data, attributes, encoding = _reduced(array.variable, array, call, windows)
    if coords is None:
        result = array.copy(deep=False, data=data)
    else:
        result = sys.modules["xarray"].DataArray(data, coords, array.dims)
    result.name, result.attrs, result.encoding = array.name, attributes, encoding
    return result


def _variable(variable: Wrapped, call: Call) -> Wrapped:
    result = _data_array(sys.modules["xarray"].DataArray(variable), call)
    return result.variable if call.out is None else result


def _reduced(
    variable: Wrapped, owner: Wrapped, call: Call, windows: Mapping[Hashable, Axis]
) -> tuple[Wrapped, dict[Hashable, Any], dict[str, Any]]:
    """Reduce one variable of `owner`. Give the result's data, attributes and encoding."""
    for name, second in call.seconds.items():
        call = call.changed(**{name: matched(name, second, owner, variable, call.called)})
    bare = take_off(call.called, variable)
    data, attributes, _ = reduce(bare, call)
    if call.out is not None:
        return data, attributes, {}
    stale = list(GRID_ATTRIBUTES) if changed_dimensions(windows) else []
    # The rest of an encoding may pack values into a type that the result does not fit.
    encoding = {key: variable.encoding[key] for key in _LINKS if key in variable.encoding}
    stored = np.dtype(variable.encoding.get("dtype", float))
    if metadata.packing(variable.encoding, stored):  # then these describe the packed values
        stale += "valid_range", "valid_min", "valid_max"
    for key in stale:
        attributes.pop(key, None)
    return held(data, bare.values), attributes, encoding


def _target(out: Wrapped, dims: Dimensions, coords: Wrapped) -> Wrapped:
    """Give the array to fill for `out`, with its axes in the order of a result so labelled."""
    if not is_a(out, "xarray.DataArray"):
        return out
    metadata.check_unpacked("out", out.attrs, out)
    variable = out.variable if out.chunks else out.variable.load()  # else a copy would be filled
    if set(out.dims) == set(dims):
        variable = variable.transpose(*dims)
    elif any(dim in dims and dims.index(dim) != axis for axis, dim in enumerate(out.dims)):
        raise Refusal(ValueError, f"out has the dimensions {out.dims}, but the result {dims}")
    for dim in set(dims) & set(out.xindexes) & set(coords.xindexes):
        theirs, ours = out[dim].values, coords[dim].values
        comparable = theirs.shape == ours.shape and not np.array_equal(theirs, ours)
        if comparable and (theirs.argsort(kind="stable") != ours.argsort(kind="stable")).any():
            problem = f"out has its {dim!r} labels in another order than the result"
            raise Refusal(ValueError, problem)
    return variable.data


def _tree(tree: Wrapped, call: Call) -> Wrapped:
    dims = tuple({dim: None for node in tree.subtree for dim in node.dims})
    for name in named_in(call.arguments):
        position(dims, name)  # which refuses a name that no node has
    return tree.map_over_datasets(lambda node: _node(node, call))


def _node(node: Wrapped, call: Call) -> Wrapped:
    """Reduce a node of a tree along those of the named dimensions that it has."""
    named, dims = named_in(call.arguments), tuple(node.dims)
    if named and set(named).isdisjoint(dims):
        return node.copy()
    if not set(named) <= set(dims):
        call = call._replace(arguments=_only_along(call, named, dims, "a node"))
    return _dataset(node, call)


def _view(view: Wrapped, call: Call) -> Wrapped:
    """`map_over_datasets` also hands over nodes without arrays, which may lack the dimensions."""
    has_arrays = any(view.variables[name].ndim for name in view.data_vars)
    return _dataset(view, call) if has_arrays else _node(view, call)


def _dataset(dataset: Wrapped, call: Call) -> Wrapped:
    if call.out is not None:
        raise Refusal(TypeError, "out cannot be used with a Dataset", "Pass one of its variables.")
    call = call._replace(arguments=by_number(dataset, call.arguments))
    pooled = [tuple(dataset.dims)[axis] for axis in call.arguments["axis"]]
    windows = {} if call.moves else windows_by_name(dataset, call.arguments)
    changed, bounds = changed_dimensions(windows), _cell_bounds(dataset)
    shrunk = {dim for dim, axis in windows.items() if axis.changes}
    variables = {}
    for name in dataset.data_vars:
        variable = dataset.variables[name]
        if name not in bounds and not _is_text(variable) and set(pooled) & set(variable.dims):
            its_call = _for_variable(name, variable, pooled, call)
            variables[name] = variable.dims, *_reduced(variable, dataset, its_call, windows)
        elif shrunk.isdisjoint(variable.dims):
            variables[name] = variable

    stale = [name for name in bounds if name in dataset.coords and shrunk & {*dataset[name].dims}]
    coords = relabelled(dataset.drop_vars(stale), windows)
    result = sys.modules["xarray"].Dataset(variables, coords, dict(dataset.attrs))
    for variable in result.variables.values():
        for described in variable.attrs, variable.encoding:
            for key in _CELL_BOUNDS:
                if key in described and described[key] in bounds - result.variables.keys():
                    del described[key]
        drop_stale_transform(variable, dataset, changed)
    result.encoding = dict(dataset.encoding)
    return result


def _cell_bounds(dataset: Wrapped) -> set[Hashable]:
    described = [each.encoding | each.attrs for each in dataset.variables.values()]
    named = [facts[key] for facts in described for key in _CELL_BOUNDS if key in facts]
    return {name for name in named if isinstance(name, str)}


def _is_text(variable: Wrapped) -> bool:
    if variable.dtype.kind != "O" or str(variable.dtype) in ("category", "str", "string"):
        return variable.dtype.kind in "OSTU"
    if variable.chunks is not None or not variable.size:
        return False
    return isinstance(variable[(slice(1),) * variable.ndim].values.item(), str | bytes | None)


def _for_variable(name: Hashable, variable: Wrapped, pooled: Dimensions, call: Call) -> Call:
    """Narrow a call on a Dataset to one of its variables, which may lack some dimensions."""
    call = call._replace(called=f"variable {name!r}")
    if variable.dtype.kind in "mMO":
        problem = f"{call.called} must hold floats, integers or bools, not {variable.dtype}"
        hint = "Convert it to numbers, drop it with drop_vars, or make it a coordinate."
        raise Refusal(TypeError, problem, hint)
    for argument, second in call.seconds.items():
        if is_a(second, "xarray.Dataset"):
            if name not in second:
                raise Refusal(ValueError, f"{argument} has no {call.called}")
            call = call.changed(**{argument: second[name]})
    arguments = _only_along(call, pooled, variable.dims, call.called)
    axes = [variable.dims.index(dim) for dim in arguments["axis"]]
    return call._replace(arguments=arguments | {"axis": axes})


def _only_along(call: Call, pooled: Dimensions, dims: Dimensions, called: str) -> Arguments:
    """Keep the parts of the per-axis arguments that belong to those `pooled` that are in `dims`."""
    arguments, kept = dict(call.arguments), [dim for dim in pooled if dim in dims]
    if len(kept) < len(pooled):
        is_function = isinstance(resolved(call.statistic)[0], WindowFunction)
        if is_function or arguments.get("footprint") is not None:
            lacking = next(dim for dim in pooled if dim not in dims)
            hint = "A footprint, or a function of your own, needs all that are named."
            raise Refusal(ValueError, f"{called} lacks the dimension {lacking!r}", hint)
        for key, given in call.arguments.items():
            if isinstance(given, Mapping):
                arguments[key] = {dim: each for dim, each in given.items() if dim in dims}
            elif key != "axis" and check.is_sequence(given) and len(given) == len(pooled):
                arguments[key] = [given[pooled.index(dim)] for dim in kept]
        borders = arguments.get("border")
        if borders is not None and not any(check.listed(borders)):
            arguments["cval"] = None  # which was meant for a dimension that is lacking
    return arguments if arguments["axis"] is None else arguments | {"axis": kept}


_ROUTES: dict[str, Route] = {
    "xarray.DataArray": _data_array,
    "xarray.Variable": _variable,
    "xarray.Dataset": _dataset,
    "xarray.DatasetView": _view,
    "xarray.DataTree": _tree,
}
