"""The one rule for every wrapper: what a fill value, a packing or a unit does to a call."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._engine.arrays import metadata
from ..._engine.arrays.libraries import Array
from ..._engine.arrays.metadata import Attributes, Wrapped, unit_of
from ..._engine.call import is_lazy
from ..._engine.errors import Refusal
from ...reducers import NAMED
from ..call import Call
from ..reducer_arguments import name_of, with_article
from ..reduction import writes_nodata
from .holders import Bare, has_mask, masks_for, take_off, with_unit, without_unit

Nodata = float | np.number | None

# What a reducer's result has in common with its input. Nothing is known of the user's own.
SELECTS = {"max", "min", "mode"}
KEEPS_RANGE = SELECTS | {"mean", "median", "quantile"}
KEEPS_UNIT = KEEPS_RANGE | {"sum", "std"}
POSITIONS = {"argmax", "argmin"}
HAS_NO_UNIT = POSITIONS | {"count", "corr"}

# Attributes of the CF conventions and of GDAL, by what they describe.
_THESE_VALUES = re.compile(r"actual_(range|min|max)|STATISTICS_.*|_Unsigned")
_CATEGORIES = re.compile(r"flag_(values|masks|meanings)")
_RANGE = re.compile(r"valid_(range|min|max)|scale_factor|add_offset|scales|offsets|calendar")
_UNIT = re.compile(r"(GRIB_)?units?|units_metadata|standard_name")


class Reduced(NamedTuple):
    values: Wrapped  # with their unit and their holder, or else the caller's `out`
    attributes: dict[Hashable, Any]  # those that describe the result, or for `out` its fill value
    nodata: Nodata  # what a missing window was written as, unless that is NaN or a mask


def reduce(first: Bare, call: Call) -> Reduced:
    """Do a call, and honour what the wrappers of its arrays said."""
    reducer = name_of(call.statistic.reducer)[0]
    seconds = {name: take_off(name, array) for name, array in call.seconds.items()}
    if not (first.attributes or seconds or call.out is not None or first.quantity is not None):
        result = call.on(first.values)  # nothing was said, which is usual and should be quick
        nodata = _written_nodata(reducer, call, result)
        return Reduced(first.put_back(result, None, call.moves), {}, nodata)

    _check_packing(first, seconds, reducer, call)
    quantity, out = _result_quantity(first, seconds, reducer), call.out
    result, call = _without_fill_values(first, seconds, call._replace(out=_bare_out(out, quantity)))
    nodata = _written_nodata(reducer, call, result)
    fills = _fill_attributes(first.attributes, nodata, metadata.element_type(result))
    if out is not None:
        return Reduced(out, fills, nodata)
    attributes = _surviving(first.attributes, seconds, reducer) | fills
    return Reduced(first.put_back(result, quantity, call.moves), attributes, nodata)


# ---- Fill values and packing


def _without_fill_values(first: Bare, seconds: dict[str, Bare], call: Call) -> tuple[Array, Call]:
    """Do the call with each array's fill values left out. Also give the call that this took."""
    values, inputs = first.values, {name: each.values for name, each in seconds.items()}
    if "weights" in seconds and (fills := _fills("weights", seconds["weights"])):
        inputs["weights"] = _replaced(inputs["weights"], fills, 0)
    call = call.changed(**inputs)
    if call.statistic.nodata is not None:
        return call.on(values), call

    fills = _fills(call.called, first)
    other_fills = _fills("other", seconds["other"]) if "other" in seconds else []
    one_nodata_serves = "other" not in seconds or (other_fills == fills and len(fills) < 2)
    if one_nodata_serves:
        if fills:
            values, call = _replaced(values, fills[1:], fills[0]), call.changed(nodata=fills[0])
        return call.on(values), call

    # `nodata` applies to both arrays, but the fill value of one may be a valid number in the other.
    masked = call.changed(other=_masked(inputs["other"], other_fills))
    result = masked.on(_masked(values, fills))
    keeps_mask = has_mask(values) or has_mask(inputs["other"]) or result.dtype.kind != "f"
    return result if keeps_mask else masks_for(result).getdata(result), call


def _fills(name: str, array: Bare) -> list[int | float]:
    return metadata.fill_values(name, array.attributes, metadata.element_type(array.values))


def _replaced(values: Array, fills: list[int | float], replacement: int | float) -> Array:
    where = masks_for(values).where if has_mask(values) else np.where  # which would drop the mask
    for fill in fills:
        values = where(values == fill, replacement, values)
    return values


def _masked(values: Array, fills: list[int | float]) -> Array:
    if not (is_lazy(values) or isinstance(values, np.ndarray)) and fills:
        hint = "Give both the same fill value, and pass it as nodata."
        raise Refusal(ValueError, "on a GPU, array and other cannot differ in fill value", hint)
    for fill in fills:
        values = masks_for(values).masked_where(values == fill, values)
    return values


def _written_nodata(reducer: str | None, call: Call, result: Array) -> Nodata:
    nodata = call.statistic.nodata
    if nodata is None or reducer not in NAMED:
        return nodata
    gives_floats = metadata.element_type(result).kind not in "biu"
    return nodata if writes_nodata(NAMED[reducer], gives_floats) else None


def _check_packing(first: Bare, seconds: dict[str, Bare], reducer: str | None, call: Call) -> None:
    """Packed numbers can be reduced as they are if unpacking the result gives the same."""
    for name, second in seconds.items():
        metadata.check_unpacked(name, second.attributes, second.values)
    if packing := metadata.packing(first.attributes, metadata.element_type(first.values)):
        scales = np.hstack([first.attributes.get(key, 1) for key in ("scale_factor", "scales")])
        keeps_order = "_Unsigned" not in packing and scales.dtype.kind in "iuf" and scales.min() > 0
        stays_packed = reducer in KEEPS_RANGE and call.out is None  # `out` gets no packing
        if not (keeps_order and (stays_packed or reducer in POSITIONS | {"count"})):
            metadata.check_unpacked(call.called, first.attributes, first.values)


# ---- Units


def _result_quantity(first: Bare, seconds: dict[str, Bare], reducer: str | None) -> Wrapped:
    """Give a quantity with the result's unit, by asking its library what NumPy's would be."""
    second = seconds.get("weights" if reducer == "sum" else "other", Bare(None))
    units = [str(unit_of(each.quantity)) for each in (first, second) if each.quantity is not None]
    if not units or reducer in HAS_NO_UNIT:
        return None
    if reducer is None:
        problem = f"an input has the unit {units[0]!r}, and that of your own reducer is not known"
        raise Refusal(TypeError, problem, "Pass the bare numbers, and give the result its unit.")
    if reducer not in ("sum", "std", "var", "cov"):
        return first.quantity
    row, second_row = (with_unit(np.ones((1, 2)), each.quantity) for each in (first, second))
    try:
        if reducer == "cov":
            return np.std(row, axis=1) * np.std(second_row, axis=1)
        return getattr(np, reducer)(row if second.quantity is None else row * second_row, axis=1)
    except Exception as error:  # each library has its own
        problem = f"{with_article(reducer)} has no unit for {' and '.join(units)}"
        raise Refusal(TypeError, problem, str(error)) from None


def _bare_out(out: Wrapped, quantity: Wrapped) -> Array:
    if (unit := unit_of(out)) is None:
        return out
    if quantity is None or unit != unit_of(quantity):
        wanted = "none" if quantity is None else repr(str(unit_of(quantity)))
        raise Refusal(TypeError, f"out has the unit {str(unit)!r}, but the result has {wanted}")
    return without_unit(out).values


# ---- Attributes


def _surviving(
    attributes: Attributes, seconds: dict[str, Bare], reducer: str | None
) -> dict[Hashable, Any]:
    """Drop the attributes that no longer describe the values, and those that name a fill value."""
    stale = [_THESE_VALUES]
    if reducer not in SELECTS:
        stale.append(_CATEGORIES)
    if reducer not in KEEPS_RANGE:
        stale.append(_RANGE)
        are_dates = " since " in str(attributes.get("units"))
        weights = seconds.get("weights", Bare(None))
        scaled = reducer == "sum" and str(weights.attributes.get("units", 1)) not in ("1", "")
        if reducer not in KEEPS_UNIT or are_dates or scaled:
            stale.append(_UNIT)
    return {
        key: value
        for key, value in attributes.items()
        if key not in metadata.FILL_ATTRIBUTES and not any(p.fullmatch(str(key)) for p in stale)
    }


def _fill_attributes(
    attributes: Attributes, nodata: Nodata, dtype: np.dtype
) -> dict[Hashable, Any]:
    """Make the input's fill attributes name what marks a missing window in the result."""
    keys = [key for key in metadata.FILL_ATTRIBUTES if key in attributes and key != "nodatavals"]
    if nodata is not None and (nodata == nodata or dtype.kind == "f"):
        return {key: dtype.type(nodata) for key in keys}
    are_nan = [key for key in keys if str(attributes[key]) == "nan" and dtype.kind == "f"]
    return {key: dtype.type(np.nan) for key in are_nan}
