"""xarray's `DataArray` and `Dataset`: names for axes going in, and labelled results coming out."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays.dtypes import external
from ..._engine.arrays.libraries import Array
from ..._engine.arrays.transfer import to_numpy
from ..._engine.errors import Refusal, show

# The arguments whose dicts say which dimensions are pooled, and what leaves one as it is.
_AS_IT_IS = {"size": 1, "output_size": None, "edges": None, "stride": None}
_AS_IT_IS |= {"padding": 0, "dilation": 1}


def is_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def is_dataset(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), "Dataset", ()))


def subject(value: Any) -> tuple[str, Any]:
    """Say what an error message calls a function's first argument, and its shape."""
    if is_dataset(value):
        return "the Dataset", dict(value.sizes)
    shape = getattr(value, "shape", None)
    return "array", shape and tuple(shape)


def number(dims: Sequence[Hashable], name: Hashable) -> int:
    if name not in dims:
        raise Refusal(ValueError, f"{name!r} is not among the dimensions {show(dims)}")
    return dims.index(name)


def by_number(labelled: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn the names of dimensions into their places in ``labelled.dims``, and dicts into lists."""
    dims, axis = tuple(labelled.dims), arguments["axis"]
    dicts = {key: arguments[key] for key in _AS_IT_IS if isinstance(arguments.get(key), Mapping)}
    if dicts and axis is not None:
        problem = f"give axis or a dict for {next(iter(dicts))}, not both"
        raise Refusal(ValueError, problem, "The keys of the dict are the axes.")
    if not dicts:
        names = list(axis) if check.is_sequence(axis) else [axis]
        if is_dataset(labelled) and not all(isinstance(name, str) for name in names):
            hint = 'Name them, as in size={"time": 3} or axis="time".'
            raise Refusal(ValueError, "the dimensions of a Dataset have no order", hint)
        axes = [number(dims, name) if isinstance(name, str) else name for name in names]
        return arguments | {"axis": axes if check.is_sequence(axis) else axes[0]}

    names = list({name: 0 for each in dicts.values() for name in each})
    changed = arguments | {"axis": [number(dims, name) for name in names]}
    for key, given in dicts.items():
        defaults: Any = [_AS_IT_IS[key]] * len(names)
        if key == "stride":
            defaults = check.per_axis("size", changed["size"], len(names))
        changed[key] = [given.get(*pair) for pair in zip(names, defaults, strict=True)]
    return changed


def target(out: Any, dims: Sequence[Hashable], coords: Any) -> Any:
    """Give the array to fill for `out`, with its axes in the order of a result so labelled."""
    if not is_array(out):
        return out
    variable = out.variable if out.chunks else out.variable.load()  # else a copy would be filled
    if set(out.dims) == set(dims):
        variable = variable.transpose(*dims)
    elif any(dim in dims and dims.index(dim) != axis for axis, dim in enumerate(out.dims)):
        raise Refusal(ValueError, f"out has the dimensions {out.dims}, but the result {dims}")
    for dim in set(dims) & set(out.xindexes) & set(coords.xindexes):
        theirs, ours = out[dim].values, coords[dim].values
        comparable = theirs.shape == ours.shape and not np.array_equal(theirs, ours)
        if comparable and (theirs.argsort(kind="stable") != ours.argsort(kind="stable")).any():
            raise Refusal(
                ValueError, f"out has its {dim!r} labels in another order than the result"
            )
    return variable.data


def held(data: Array, source: Array) -> Array:
    """Turn the Numba array that a GPU makes of, say, JAX's into one that xarray can hold."""
    if not hasattr(data, "__cuda_ndarray__"):
        return data
    host = to_numpy("array", data)
    host = host.view(external(host.dtype))
    if not hasattr(source, "__array_namespace__"):
        return host
    return source.__array_namespace__().asarray(host, device=source.device)


def rebuilt(array: Any, data: Array, coords: Any) -> Any:
    """Label `data`, made of `array`, whose encoding may pack values into too narrow a type."""
    return type(array)(held(data, array.data), coords, array.dims, array.name, dict(array.attrs))


def bounds(dataset: Any) -> dict[Hashable, Hashable]:
    """Find the variables that name another as the bounds of their cells."""
    described = {name: each.encoding | each.attrs for name, each in dataset.variables.items()}
    return {name: facts["bounds"] for name, facts in described.items() if "bounds" in facts}


def reduced_variables(
    dataset: Any,
    dims: Sequence[Hashable],
    needs_all: bool,
    reduce: Callable[[Any, str], Array],
    out: Any,
) -> dict[Hashable, Any]:
    """Apply ``reduce(variable, what to call it)`` to the variables of numbers along `dims`."""
    if out is not None:
        raise Refusal(TypeError, "out cannot be used with a Dataset", "Pass one of its variables.")
    cells, chosen = list(bounds(dataset).values()), {}
    for name in dataset.data_vars:
        variable, called = dataset.variables[name], f"variable {name!r}"
        numbers = variable.dtype.kind in "biufc" or variable.dtype.name == "bfloat16"
        lacking = [dim for dim in dims if dim not in variable.dims]
        if numbers and name not in cells and len(lacking) < len(dims):
            if lacking and needs_all:
                problem = f"{called} lacks the dimension {lacking[0]!r}"
                hint = "A footprint, or a function of your own, needs all that are named."
                raise Refusal(ValueError, problem, hint)
            chosen[name] = variable, called
    return {
        name: (each.dims, held(reduce(each, called), each.data), dict(each.attrs))
        for name, (each, called) in chosen.items()
    }
