"""Checking a reducer's arguments against a call's arrays and windows, to give a `Reduction`."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine import checks as check
from .._engine.arrays.dtypes import BFLOAT16, BOOL, FLOAT32, FLOATS, HALVES, describe, widest
from .._engine.arrays.rounding import converter, stored
from .._engine.axes import ADAPTIVE, CONSTANT, OMIT
from .._engine.errors import Refusal, show
from .._engine.reduction import Numbers, Reduction, Scalar
from .._engine.windows import Windows
from ..reducers import CORRELATION, FoldReducer, Missing, Reducer, WindowFunction
from .placement import Placed
from .reducer_arguments import Statistic, with_article


def read_reduction(
    reducer: Reducer,
    given: Statistic,
    dtypes: Mapping[str, np.dtype],
    windows: Windows,
    placed: Placed,
    on_gpu: bool,
) -> tuple[Reduction, np.dtype]:
    """Give the reduction and the result's type. `dtypes` are those of the inputs, by name."""
    second = next((name for name in ("weights", "other") if name in dtypes), "")
    masked = "mask" in dtypes
    reducer, by_area = _with_second(reducer, given, second, windows)
    target = _result_type(reducer, given, dtypes)
    skipna = check.flag("skipna", given.skipna)
    keep_missing = check.flag("keep_missing", given.keep_missing)
    if isinstance(reducer, WindowFunction) and skipna:
        hint = "It is given every element of its window, so leave NaN out inside it."
        raise Refusal(ValueError, "skipna cannot be used with a function of your own", hint)
    if reducer.missing is Missing.NEVER and (given.min_count is not None or keep_missing):
        unused = "keep_missing" if keep_missing else "min_count"
        raise Refusal(TypeError, f"a {given.reducer} is never missing, so it takes no {unused}")

    parameter = _parameter(reducer, given)
    nodata = None if given.nodata is None else _number("nodata", given.nodata)
    marker = _marker(reducer, nodata, target)
    can_mark = masked or marker is not None  # whether a missing window can differ from a NaN
    least = _least(reducer, given, parameter, can_mark)
    min_count = 0 if given.min_count is None else _min_count(given.min_count, windows, placed)
    least = max(least, min_count)
    has_windows, borders_count = 0 not in windows.out_shape, [a.border > OMIT for a in windows.axes]
    falls_short = least > 0 and has_windows and least > windows.fewest_elements(borders_count)

    has_floats = any(dtype in FLOATS for dtype in dtypes.values())
    skips_nan = skipna or nodata != nodata or reducer.missing is Missing.NEVER
    if _is_own_fold(reducer):
        may_get_nan = has_floats and not skips_nan
        reducer = reducer.compiled(second == "other", may_get_nan, on_gpu)  # type: ignore[attr-defined]
    reduction = Reduction(
        reducer,
        Numbers(
            parameter=parameter,
            least=least,
            skips_nan=int(skips_nan and has_floats),
            # A NaN makes its window NaN anyway, so only another mark calls for counting them.
            counts_nan=int(not (min_count and can_mark and has_floats)),
            **_input_numbers(nodata, placed, dtypes, windows),
            **_output_numbers(reducer, marker, target),
        ),
        falls_short=falls_short,
        has_nodata=nodata is not None,
        second=second,
        by_area=by_area,
    )
    if target not in FLOATS:
        _check_integer_result(reduction, given, dtypes, target, windows, marker)
    return reduction, target


def _is_own_fold(reducer: Reducer) -> bool:
    return isinstance(reducer, FoldReducer) and reducer.keyword == "args"


def _with_second(
    reducer: Reducer, given: Statistic, second: str, windows: Windows
) -> tuple[Reducer, bool]:
    """Check `weights`, `other` and a weighted footprint. Give the record that takes them.

    Also tell whether taps are weighted by the area that their window covers.
    """
    called = with_article(given.reducer)
    weighted = reducer.weighted if isinstance(reducer, FoldReducer) else None
    needs_other = isinstance(reducer, FoldReducer) and reducer.takes_pairs
    if second == "weights" and weighted is None:
        hint = 'Only "sum", "mean", "var" and "std" can weight their elements.'
        raise Refusal(TypeError, f"{called} has no use for weights", hint)
    if needs_other and second != "other":
        raise Refusal(TypeError, f"{called} needs other, the second array of each pair")
    if second == "other" and not (needs_other or _is_own_fold(reducer)):
        hint = 'It is for "cov", "corr" and a Fold of your own.'
        raise Refusal(TypeError, f"{called} has no use for other", hint)
    if second == "weights" and reducer.keyword == "ddof" and _parameter(reducer, given):
        hint = "The squared distances are divided by the sum of the weights."
        raise Refusal(TypeError, f"{called} with weights takes no ddof", hint)

    weights_taps = weighted is not None and weighted.additive
    has_tap_weights = windows.footprint is not None and windows.footprint.dtype != BOOL
    if has_tap_weights and not weights_taps:
        hint = 'Only "sum" and "mean" take a footprint of weights.'
        problem = f"the footprint of {called} must hold bools, or only 0 and 1"
        raise Refusal(TypeError, problem, hint)
    by_area = weights_taps and any(axis.kind == ADAPTIVE for axis in windows.axes)
    if weighted is not None and (second or has_tap_weights or by_area):
        return weighted, by_area
    return reducer, False


def _result_type(reducer: Reducer, given: Statistic, dtypes: Mapping[str, np.dtype]) -> np.dtype:
    if given.dtype is not None:
        return BFLOAT16 if given.dtype == "bfloat16" else np.dtype(given.dtype)
    both = {dtypes["input"], dtypes.get("other", dtypes["input"])}
    if len(both) > 1:
        both = {np.result_type(*[FLOAT32 if dtype == BFLOAT16 else dtype for dtype in both])}
    return reducer.result_type(both.pop())


def _parameter(reducer: Reducer, given: Statistic) -> float:
    if reducer.keyword not in ("q", "ddof"):
        return given.args[0] if given.args else 0.0
    if (value := getattr(given, reducer.keyword)) is None and reducer.keyword == "q":
        raise Refusal(TypeError, f"a {given.reducer} needs q, a number from 0 to 1")
    number = check.real(reducer.keyword, value)
    if not 0 <= number <= (1 if reducer.keyword == "q" else check.MAX_SIZE // 2):
        allowed = "from 0 to 1" if reducer.keyword == "q" else "finite, and 0 or more"
        raise Refusal(ValueError, f"{reducer.keyword} must be {allowed}, not {show(value)}")
    return number


def _marker(reducer: Reducer, nodata: int | float | None, target: np.dtype) -> int | float | None:
    """Give the number that a missing window is written as, or None if that is NaN."""
    if reducer.missing is Missing.MINUS_ONE:
        return -1
    return nodata if writes_nodata(reducer, target in FLOATS) else None


def writes_nodata(reducer: Reducer, gives_floats: bool) -> bool:
    """Tell whether a missing window is written as `nodata`, in a call that has one."""
    if reducer.missing is Missing.NAN:
        return not gives_floats
    return reducer.missing not in (Missing.NEVER, Missing.MINUS_ONE)


def _least(reducer: Reducer, given: Statistic, parameter: float, can_mark: bool) -> int:
    """Count the elements that a reducer needs, whatever `min_count` says."""
    if isinstance(reducer, WindowFunction) or reducer.missing is Missing.NEVER:
        return 0
    if reducer.missing is Missing.NODATA_OR_ZERO:
        return 1 if can_mark and given.min_count is None else 0
    return int(parameter) + 1 if reducer.keyword == "ddof" else 1


def _min_count(given: Any, windows: Windows, placed: Placed) -> int:
    wanted = check.integer("min_count", given, 0, check.MAX_SIZE)
    if wanted > placed.elements:
        problem = f"min_count {wanted} is more than a window's {placed.elements} elements"
        raise Refusal(ValueError, problem)
    return min(wanted, windows.most_taps + 1)


def _input_numbers(
    nodata: int | float | None, placed: Placed, dtypes: Mapping[str, np.dtype], windows: Windows
) -> dict[str, Scalar]:
    """Give `nodata` and `cval` as elements of the inputs."""
    source, other, fields = dtypes["input"], dtypes.get("other"), {}
    if nodata is not None:
        fields["nodata"] = _scalar(_cast(nodata, source, "the input's"))
        fields["skips_nodata"] = int(nodata == nodata)
        if other is not None:
            with contextlib.suppress(Refusal):  # then no element of `other` can be nodata
                fields["second_nodata"] = float(_cast(nodata, other, "other's"))
    if any(axis.border == CONSTANT for axis in windows.axes):
        cval = _number("cval", placed.cval)
        fields["cval"] = _scalar(_cast(cval, source, "the input's", "cval"))
        if other is not None:
            fields["second_cval"] = float(_cast(cval, other, "other's", "cval"))
    return fields


def _output_numbers(
    reducer: Reducer, marker: int | float | None, target: np.dtype
) -> dict[str, Scalar]:
    """Give what a missing window is stored as, and what is stored in place of a valid `nodata`."""
    fill = _as_stored(math.nan if marker is None else marker, target)
    if marker is None or reducer.missing is Missing.MINUS_ONE:
        return {"fill": fill}
    held = _cast(marker, target, "the result's")
    if held != held:
        return {"fill": fill}
    below, above = (_as_stored(each, target) for each in _neighbours(held, target))
    exact = fill
    if reducer.avoids_nodata and target in FLOATS:
        exact = below if held > 0 else above  # floats lie at least as close on the side of zero
    return {"fill": fill, "avoided": float(held), "below": below, "above": above, "exact": exact}


def _neighbours(held: Any, target: np.dtype) -> tuple[Any, Any]:
    """Give the nearest other value on each side of one that `target` holds."""
    if target not in FLOATS:
        (low, high), whole = _limits(target), int(held)
        near = whole - 1 if whole > low else low + 1, whole + 1 if whole < high else high - 1
        return widest(target).type(near[0]), widest(target).type(near[1])
    kind = FLOAT32 if target == BFLOAT16 else target
    if held == 0:  # a denormal would read as zero on a processor that flushes them
        smallest = float(np.finfo(kind).smallest_normal)
        return -smallest, smallest
    with np.errstate(over="ignore", under="ignore"):
        ends = np.nextafter(kind.type(held), np.array([-np.inf, np.inf], kind))
    if target == BFLOAT16:  # the upper half of a float32
        bits = ends.view(np.uint32)
        bits = np.where(bits & 0xFFFF == 1, bits + 0xFFFF, bits & 0xFFFF0000)
        ends = bits.astype(np.uint32).view(np.float32)
    return float(ends[0]), float(ends[1])


def _check_integer_result(
    reduction: Reduction,
    given: Statistic,
    dtypes: Mapping[str, np.dtype],
    target: np.dtype,
    windows: Windows,
    marker: int | float | None,
) -> None:
    """Refuse a call that may have a missing window, or a NaN, and nothing to write for it."""
    reducer, masked, called = reduction.reducer, "mask" in dtypes, with_article(given.reducer)
    floats = [dtype for dtype in dtypes.values() if dtype in FLOATS]
    if reducer.missing is Missing.MINUS_ONE:
        may_miss = reduction.skips or reduction.falls_short or (given.keep_missing and floats)
        if target.kind != "i" and may_miss and not masked:
            problem = f"dtype {describe(target)} cannot hold -1, which marks a missing position"
            raise Refusal(ValueError, problem, "Pass a signed dtype.")
        return
    own = isinstance(reducer, WindowFunction)
    if marker is not None or reducer.missing is Missing.NEVER or (own and masked):
        return
    omits = own and any(axis.border == OMIT for axis in windows.axes)
    footprint = np.ones(1) if windows.footprint is None else windows.footprint
    may_cancel = reduction.second == "weights" or (footprint < 0).any()
    if floats and (not own or given.min_count or given.keep_missing):
        problem = f"which {called} of {describe(floats[0])} may be"
    elif reducer == CORRELATION:
        problem = "which the correlation of a constant window is"
    elif _is_own_fold(reducer):
        problem = "which a Fold may give"
    elif may_cancel and getattr(reducer, "is_undefined", None) and not masked:
        problem = "which a window whose weights add up to 0 would be"
    elif (reduction.falls_short or omits) and not masked:
        problem = "which a window with too few elements would be"
    else:
        return
    hint = "Pass nodata, which is written in its place, or a float dtype."
    raise Refusal(ValueError, f"dtype {describe(target)} has no NaN, {problem}", hint)


def _as_stored(value: Any, target: np.dtype) -> Scalar:
    with np.errstate(under="ignore", over="ignore"):
        return _scalar(converter(target)(value, stored(target).type(0)))


def _number(name: str, value: Any) -> int | float:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return int(value) if isinstance(value, numbers.Integral) else check.real(name, value)


def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _cast(value: int | float, dtype: np.dtype, whose: str, name: str = "nodata") -> Any:
    """Give a number as `dtype` holds it. A float may be rounded, but not to zero or infinity."""
    if dtype in FLOATS:
        number = check.real(name, value)
        with np.errstate(over="ignore", under="ignore"):
            cast = converter(dtype)(number, stored(dtype).type(0))
        if dtype == BFLOAT16:
            cast = np.uint32(int(cast) << 16).view(np.float32)
        cast = np.float64(cast.view(dtype) if dtype in HALVES - {BFLOAT16} else cast)
        if (math.isinf(cast), cast == 0) == (math.isinf(number), number == 0):
            return cast
    elif _limits(dtype)[0] <= value <= _limits(dtype)[1] and value == int(value):
        return widest(dtype).type(value)
    problem = f"{name} {show(value)} does not fit {whose} type, {describe(dtype)}"
    raise Refusal(ValueError, problem)


def _scalar(number: Any) -> Scalar:
    return number.astype(np.float64 if number.dtype.kind == "f" else np.int64).item()
