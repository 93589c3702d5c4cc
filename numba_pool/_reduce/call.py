"""A call of `reduce_windows`: describe the arrays, get the plan, and run it."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.arrays import Array, Found, adopt
from .._backend.dtypes import BFLOAT16
from .._backend.errors import Refusal, show
from .._backend.settings import settings
from .._backend.views import Spec
from .._core import checks as check
from .._core import memo, outs
from .._core.operator import Operator
from .._core.ranks import check_one_device, is_lazy
from .._core.run import Plan
from . import labelled
from .functions import jitted
from .plan import NAME, Request, plan, read
from .reduction import Reducer, read_dtype
from .running import is_masked, run, run_request, split

# NumPy's functions that stand for a name, and whether they skip NaN.
_NUMPY = {
    getattr(np, prefix + name): (name, prefix == "nan")
    for name in ("max", "min", "sum", "mean", "median")
    for prefix in ("", "nan", "a")[: 3 if name in ("max", "min") else 2]
}


def call(
    named: Mapping[str, Reducer],
    own: Operator,
    array: Array,
    given: Any,
    arguments: dict[str, Any],
    dtype: Any,
    out: Any,
) -> Array:
    """`named` are the reducers that have a name, and `own` is the operator for any other."""
    shape = getattr(array, "shape", None)
    try:
        reducer, skips_nan = _reducer(named, own, given)
        if skips_nan:
            arguments["skipna"] = check.flag("skipna", arguments["skipna"]) or True
        dtype = read_dtype(dtype)
        if dtype is BFLOAT16 and "ml_dtypes" not in sys.modules and not hasattr(array, "data_ptr"):
            raise Refusal(TypeError, "dtype bfloat16 needs a tensor, or ml_dtypes to be imported")
        if not labelled.is_labelled(array):
            return _reduce(array, reducer, dtype, arguments, out)

        def average(values: Array, axes: list[int]) -> Array:
            """Average a coordinate that lies along some of the array's `axes`."""
            request = _request(values, named["mean"], None, labelled.AS_IT_IS)
            along = {place: windows[axis] for place, axis in enumerate(axes) if axis in windows}
            return _run_request(replace(request, along=along), values)

        arguments = labelled.by_number(array.dims, arguments)
        target = out.data if labelled.is_labelled(out) else out
        data = _reduce(array.data, reducer, dtype, arguments, target)
        windows = labelled.moved(_request(array.data, reducer, dtype, arguments).along)
        return labelled.rebuilt(array, data, windows, average) if out is None else out
    except Refusal as refusal:
        raise refusal.error(NAME, "array", shape and tuple(shape)) from None


def _reducer(named: Mapping[str, Reducer], own: Operator, given: Any) -> tuple[Reducer, bool]:
    if isinstance(given, str) and given in named:
        return named[given], False
    if not callable(given) or type(given).__hash__ is None:
        problem = f"reducer must be a function or one of {', '.join(map(repr, named))}"
        kind = ValueError if isinstance(given, str) else TypeError
        raise Refusal(kind, f"{problem}, not {show(given)}")
    if given in _NUMPY:
        return named[_NUMPY[given][0]], _NUMPY[given][1]
    return Reducer("", jitted(given), own), False


def _reduce(
    array: Array, reducer: Reducer, dtype: Any, arguments: dict[str, Any], out: Any
) -> Array:
    if is_lazy(array):
        if out is not None:
            hint = "Store the lazy result instead, with dask.array.store or to_zarr."
            raise Refusal(TypeError, "out cannot be used with a Dask array", hint)
        request = _request(array, reducer, dtype, arguments)
        _warn(request.warning)
        return _run_request(request, array)

    inputs, masked = split(array), is_masked(array)
    targets = [] if out is None else _targets(inputs, out, masked)
    descriptions = [found[3] for found in (*inputs.values(), *targets)]
    choice, first = settings.choice, inputs["array"]

    def make() -> Plan:
        try:
            request = read(first[3], masked, reducer, dtype, arguments)
            mask = Spec(*descriptions[1][0]) if masked else None
            return plan(request, choice, mask, descriptions[len(inputs) :])
        except Refusal as refusal:
            raise refusal.error(NAME, "array", first[3][0][0]) from None

    head = reducer, dtype, masked, choice, *descriptions
    planned = memo.recall(head, arguments) if arguments["edges"] is None else None
    planned = planned or memo.remember(head, arguments, make)
    _warn(planned.warning)
    return run(planned, array, inputs, out, targets)


def _warn(warning: str) -> None:
    if warning:
        warnings.warn(warning, stacklevel=5)


def _targets(inputs: dict[str, Found], out: Any, masked: bool) -> list[Found]:
    if masked and not is_masked(out):
        raise Refusal(TypeError, "out must be a masked array too, or the mask would be lost")
    targets = outs.adopted(out.data if masked else out, inputs)
    check_one_device(inputs | targets)
    return list(targets.values())


def _request(array: Array, reducer: Reducer, dtype: Any, arguments: dict[str, Any]) -> Request:
    if is_lazy(array):
        from .._dask.reduce import stand_in

        array = stand_in(array)
    description = adopt("array", array.data if is_masked(array) else array)[3]
    return read(description, is_masked(array), reducer, dtype, arguments)


def _run_request(request: Request, array: Array) -> Array:
    if is_lazy(array):
        from .._dask.reduce import reduce_lazily

        return reduce_lazily(request, array)
    return run_request(request, settings.choice, array)
