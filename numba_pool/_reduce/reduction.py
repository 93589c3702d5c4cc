"""What is made of each window: the reducer, the values that it leaves out, and the result type."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backend.dtypes import BFLOAT16, BOOL, FLOAT64, FLOATS, INT64, POOLABLE, describe, internal
from .._backend.errors import Refusal, show
from .._backend.views import Shape
from .._core import checks as check
from .._core.operator import Operator
from .rounding import converter, stored

# A number as kernels are passed it: a float64, or the bits of any integer in an int64.
Word = np.float64 | np.int64


@dataclass(frozen=True)
class Reducer:
    """A `function` from an array to a number. A user's own has no `name`."""

    name: str
    function: Callable[[Any], Any]
    operator: Operator


@dataclass(frozen=True)
class Reduction:
    reducer: Reducer
    source: np.dtype
    target: np.dtype
    skipna: bool
    nodata: Word | None  # as an element of the input
    masked: bool
    fill: Word  # as it is stored in the result, for a window with nothing left

    @property
    def skips(self) -> bool:
        """Whether any element may be left out."""
        return self.skipna or self.masked or self.nodata is not None

    @property
    def missing(self) -> tuple[int, int, Word]:
        """For a kernel: whether to skip NaN, whether to skip `nodata`, and `nodata`."""
        nodata = _word(widest(self.source).type(0)) if self.nodata is None else self.nodata
        return int(self.skipna), int(self.nodata is not None), nodata


class Points(NamedTuple):
    """Where the twins find each result: on four axes that are not pooled, and three that are."""

    shape: Shape
    steps: Shape


def widest(dtype: np.dtype) -> np.dtype:
    """Give the 64-bit type that holds every value of `dtype`."""
    return FLOAT64 if dtype in FLOATS else np.dtype(np.uint64) if dtype.kind == "u" else INT64


def total_type(dtype: np.dtype) -> np.dtype:
    """Give the type of ``np.sum``."""
    return dtype if dtype in FLOATS else widest(dtype)


def read_dtype(dtype: Any) -> np.dtype | None:
    """Take a NumPy or PyTorch type, or the name of one."""
    if dtype is None:
        return None
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        ours = BFLOAT16 if str(dtype) == "bfloat16" else internal(np.dtype(dtype).newbyteorder("="))
    except (TypeError, ValueError, SyntaxError):
        ours = None
    if ours not in POOLABLE:
        problem = f"dtype must be a type of floats, integers or bools, not {show(dtype)}"
        raise Refusal(TypeError, problem)
    return ours


def read_reduction(
    reducer: Reducer, source: np.dtype, masked: bool, skipna: Any, nodata: Any, dtype: Any
) -> Reduction:
    skipna = check.flag("skipna", skipna)
    target = reducer.operator.result_type(source) if dtype is None else dtype
    if not reducer.name:
        hint = "It is given every element of its window, so leave values out inside it."
        if masked:
            raise Refusal(TypeError, "a function of your own cannot take a masked array", hint)
        if skipna or nodata is not None:
            given = "skipna" if skipna else "nodata"
            raise Refusal(ValueError, f"{given} cannot be used with a function of your own", hint)

    if nodata is None:
        if reducer.name and source in FLOATS and target not in FLOATS:
            problem = f"dtype {describe(target)} has no NaN, which a {reducer.name} of"
            hint = "Pass nodata, which is written in its place."
            raise Refusal(ValueError, f"{problem} {describe(source)} may be", hint)
        skipped, empty = None, math.nan if target in FLOATS and reducer.name != "sum" else 0
    else:
        empty = _number(nodata)
        skipped = _word(_cast(empty, source, "the input's"))
        _cast(empty, target, "the result's")
        if empty != empty:
            skipna, skipped = True, None
    fill = _word(converter(target)(empty, stored(target).type(0)))
    return Reduction(reducer, source, target, skipna and source in FLOATS, skipped, masked, fill)


def _number(nodata: Any) -> int | float:
    if getattr(nodata, "ndim", None) == 0:
        nodata = nodata.item()
    return int(nodata) if isinstance(nodata, numbers.Integral) else check.real("nodata", nodata)


def _cast(nodata: int | float, dtype: np.dtype, whose: str) -> Any:
    """A float type may round `nodata`, but not to zero or infinity."""
    if dtype in FLOATS:
        number = check.real("nodata", nodata)
        with np.errstate(over="ignore", under="ignore"):
            cast = converter(dtype)(number, stored(dtype).type(0))
        if dtype == BFLOAT16:
            cast = np.uint32(int(cast) << 16).view(np.float32)
        cast = np.float64(cast.view(dtype) if cast.dtype.kind == "u" else cast)
        if (math.isinf(cast), cast == 0) == (math.isinf(number), number == 0):
            return cast
    else:
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if low <= nodata <= high and nodata == int(nodata):
            return widest(dtype).type(nodata)
    problem = f"nodata {show(nodata)} does not fit {whose} type, {describe(dtype)}"
    raise Refusal(ValueError, problem)


def _word(number: Any) -> Word:
    return number.astype(np.float64 if number.dtype.kind == "f" else np.int64)
