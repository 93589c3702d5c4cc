"""What is made of each window: the reducer, the values that it leaves out, and the result type."""

import math
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._engine import checks as check
from .._engine.arrays.dtypes import (
    BFLOAT16,
    BOOL,
    FLOATS,
    HALVES,
    POOLABLE,
    describe,
    internal,
    widest,
)
from .._engine.arrays.rounding import converter, stored
from .._engine.errors import Refusal, show
from .._engine.reduction import Numbers, Reduction, Word
from .._engine.windows import Footprint, Windows, fewest_taps
from ..reducers import NAMED, Blank, Reducer, Whole
from .placement import Placed

# NumPy's functions that stand for a name, and whether they skip NaN.
_NUMPY = {
    getattr(np, prefix + name): (name, prefix == "nan")
    for name in ("max", "min", "sum", "mean", "median", "var", "std", "quantile")
    for prefix in ("", "nan", "a")[: 3 if name in ("max", "min") else 2]
}
_UNSET: dict[str, Any] = {"q": None, "ddof": 0, "args": ()}


class Statistic(NamedTuple):
    """The arguments that both functions take, as the caller gave them."""

    reducer: Any
    skipna: Any = False
    nodata: Any = None
    min_count: Any = None
    q: Any = None
    ddof: Any = 0
    args: Any = ()
    dtype: Any = None


def resolved(given: Statistic) -> tuple[Reducer, Statistic, Any]:
    """Find the reducer's record. Give its arguments in plain form, and a function's `args` too."""
    name, skipna, values = given.reducer, given.skipna, None
    if callable(name) and isinstance(name, Hashable) and name in _NUMPY:
        name, skips_nan = _NUMPY[name]
        skipna = check.flag("skipna", skipna) or skips_nan
    if isinstance(name, str) and name in NAMED:
        reducer = NAMED[name]
    elif callable(name):
        from .user_function import freeze  # not at the top, where every call would pay for it

        function, values = freeze(name, given.args)
        reducer, name = Whole(function), "function of your own"
    else:
        problem = f"reducer must be a function or one of {', '.join(map(repr, NAMED))}"
        kind = ValueError if isinstance(name, str) else TypeError
        raise Refusal(kind, f"{problem}, not {show(name)}")
    for keyword, unset in _UNSET.items():
        value = getattr(given, keyword)
        is_unset = value is unset or (isinstance(value, type(unset)) and value == unset)
        if keyword != reducer.keyword and not is_unset:
            raise Refusal(TypeError, f"a {name} has no use for {keyword}")
    return (
        reducer,
        given._replace(reducer=name, skipna=skipna, args=(), dtype=_dtype(given)),
        values,
    )


def is_own(given: Statistic) -> bool:
    """Tell whether the reducer is the user's own function."""
    return isinstance(resolved(given)[0], Whole)


def _dtype(given: Statistic) -> str | None:
    """Take a NumPy or PyTorch type, or the name of one, and give its name."""
    if (dtype := given.dtype) is None:
        return None
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        ours = BFLOAT16 if str(dtype) == "bfloat16" else internal(np.dtype(dtype).newbyteorder("="))
    except (TypeError, ValueError, SyntaxError):
        ours = None
    if ours is None or ours not in POOLABLE:
        problem = f"dtype must be a type of floats, integers or bools, not {show(dtype)}"
        raise Refusal(TypeError, problem)
    return describe(ours)


def read_reduction(
    reducer: Reducer,
    given: Statistic,
    source: np.dtype,
    masked: bool,
    windows: Windows,
    placed: Placed,
) -> tuple[Reduction, np.dtype]:
    """Check what `resolved` gave against an array and its windows. Give the result's type too."""
    target = reducer.result_type(source)
    if given.dtype is not None:
        target = BFLOAT16 if given.dtype == "bfloat16" else np.dtype(given.dtype)
    own, skipna = isinstance(reducer, Whole), check.flag("skipna", given.skipna)
    if own and skipna:
        hint = "It is given every element of its window, so leave NaN out inside it."
        raise Refusal(ValueError, "skipna cannot be used with a function of your own", hint)
    parameter = _parameter(reducer, given)
    nodata = None if given.nodata is None else _number("nodata", given.nodata)
    skipped = 0 if nodata is None else _word(_cast(nodata, source, "the input's"))

    # What a missing window is written as, if the caller has given it a value.
    marker = None if reducer.blank is Blank.NEVER else nodata
    if reducer.blank is Blank.NAN and target in FLOATS:
        marker = None
    least = _least(reducer, given, parameter, marks=masked or marker is not None)
    if given.min_count is not None:
        least = max(least, _min_count(given.min_count, windows, placed))
    falls_short = least > 0 and 0 not in windows.out_shape and least > fewest_taps(windows)
    if marker is None and target not in FLOATS and reducer.blank is not Blank.NEVER:
        holes = any(border.kind == "omit" for border in placed.borders.values())
        if not (own and masked):  # where a function's NaN is masked
            _check_no_nan(given, source, target, own, (falls_short or holes) and not masked)

    blank = math.nan if marker is None else marker
    if marker is not None:
        _cast(marker, target, "the result's")
    with np.errstate(under="ignore"):
        fill = _word(converter(target)(blank, stored(target).type(0)))
    skips_nan = skipna or nodata != nodata or reducer.blank is Blank.NEVER
    # A NaN makes its window NaN anyway, so only another mark of a missing window calls for a count.
    uncounted = given.min_count is not None and (masked or marker is not None)
    return Reduction(
        reducer,
        Numbers(
            parameter=parameter,
            least=least,
            skips_nan=int(skips_nan and source in FLOATS),
            counts_nan=int(not (uncounted and source in FLOATS)),
            skips_nodata=int(nodata is not None and nodata == nodata),
            nodata=skipped,
            fill=fill,
            **({} if blank != blank else _neighbours(blank, target)),
        ),
        falls_short=falls_short,
        marks=nodata is not None,
    ), target


def _parameter(reducer: Reducer, given: Statistic) -> float:
    if reducer.keyword not in ("q", "ddof"):
        return 0.0
    if (value := getattr(given, reducer.keyword)) is None and reducer.keyword == "q":
        raise Refusal(TypeError, f"a {given.reducer} needs q, a number from 0 to 1")
    number = check.real(reducer.keyword, value)
    if not 0 <= number <= (1 if reducer.keyword == "q" else check.MAX_SIZE // 2):
        allowed = "from 0 to 1" if reducer.keyword == "q" else "finite, and 0 or more"
        raise Refusal(ValueError, f"{reducer.keyword} must be {allowed}, not {show(value)}")
    return number


def _least(reducer: Reducer, given: Statistic, parameter: float, marks: bool) -> int:
    """Count the elements that a reducer needs. `marks` says that it has a mask or a `nodata`."""
    if reducer.blank is Blank.NEVER and given.min_count is not None:
        raise Refusal(TypeError, f"a {given.reducer} is never missing, so it takes no min_count")
    if isinstance(reducer, Whole) or reducer.blank is Blank.NEVER:
        return 0
    if reducer.blank is Blank.NODATA_OR_ZERO:
        return int(marks and given.min_count is None)
    return int(parameter) + 1 if reducer.keyword == "ddof" else 1


def _min_count(given: Any, windows: Windows, placed: Placed) -> int:
    wanted, most = check.integer("min_count", given, 0, check.MAX_SIZE), _size(windows)
    if wanted > (size := placed.elements or most):
        raise Refusal(ValueError, f"min_count {wanted} is more than a window's {size} elements")
    return min(wanted, most + 1)


def _size(windows: Any) -> int:
    if isinstance(windows, Footprint):
        return int(windows.picked.sum())
    if not hasattr(windows, "bounds") or 0 in windows.out_shape:
        return math.prod(windows.kernel)
    lengths = np.split(np.diff(windows.bounds()), np.cumsum(windows.out_shape[:2]))
    return math.prod(int(each.max()) for each in lengths)


def _check_no_nan(
    given: Statistic, source: np.dtype, target: np.dtype, own: bool, falls_short: bool
) -> None:
    """Refuse a call that may have a missing window, or a NaN, and nothing to write for it."""
    hint = "Pass nodata, which is written in its place, or a float dtype."
    if source in FLOATS and (not own or given.min_count):
        problem = f"which a {given.reducer} of {describe(source)} may be"
    elif falls_short:
        problem = "which a window with too few elements would be"
    else:
        return
    raise Refusal(ValueError, f"dtype {describe(target)} has no NaN, {problem}", hint)


def _neighbours(nodata: int | float, target: np.dtype) -> dict[str, Any]:
    """Give `nodata` as the result's type holds it, and the nearest other value on each side."""
    held = _cast(nodata, target, "the result's")
    if target not in FLOATS:
        low, high = _limits(target)
        near = [
            int(held) - 1 if held > low else low + 1,
            int(held) + 1 if held < high else high - 1,
        ]
        below, above = (_word(widest(target).type(each)) for each in near)
    elif target == BFLOAT16:  # the upper half of a float32
        ends = np.nextafter(np.float32(held), np.array([-np.inf, np.inf], "f4")).view(np.uint32)
        ends = np.where(ends & 0xFFFF == 1, ends + 0xFFFF, ends & 0xFFFF0000)
        below, above = ends.astype(np.uint32).view(np.float32).tolist()
    else:
        with np.errstate(over="ignore", under="ignore"):
            ends = np.nextafter(target.type(held), np.array([-np.inf, np.inf], target))
        below, above = ends.tolist()
    return {"shunned": float(held), "below": below, "above": above}


def _number(name: str, value: Any) -> int | float:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return int(value) if isinstance(value, numbers.Integral) else check.real(name, value)


def element(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    """Give the argument `name` as an element of an input of `dtype`."""
    held = _cast(_number(name, value), dtype, "the input's", name)
    with np.errstate(under="ignore"):
        return np.array(converter(dtype)(held, stored(dtype).type(0))).view(dtype)


def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _cast(value: int | float, dtype: np.dtype, whose: str, name: str = "nodata") -> Any:
    """A float type may round a value, but not to zero or infinity."""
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


def _word(number: Any) -> Word:
    return number.astype(np.float64 if number.dtype.kind == "f" else np.int64).item()
