"""The arguments that `reduce_windows` and `moving` share, and the reducer that they name."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine import checks as check
from .._engine.arrays.dtypes import BFLOAT16, POOLABLE, describe, internal
from .._engine.arrays.libraries import Array
from .._engine.errors import Refusal, show
from ..reducers import NAMED, Fold, Reducer, WindowFunction

# NumPy's functions that stand for a name, and whether they skip NaN.
_IN_NUMPY = "max", "min", "sum", "mean", "median", "var", "std", "quantile", "argmax", "argmin"
_NUMPY = {getattr(np, name): (name, False) for name in _IN_NUMPY}
_NUMPY |= {getattr(np, f"nan{name}"): (name, True) for name in _IN_NUMPY}
_NUMPY |= {np.amax: ("max", False), np.amin: ("min", False)}
# NumPy takes longer to name a type than a small call takes to run.
_DTYPE_NAMES = {key: each.name for each in POOLABLE - {BFLOAT16} for key in (each, each.type)}
_UNSET: dict[str, Any] = {"q": None, "ddof": 0, "args": ()}


class Statistic(NamedTuple):
    """The arguments that both functions take, as the caller gave them."""

    reducer: Any  # a name, a function or a `Fold`, until `resolved` makes it a name
    skipna: bool = False
    nodata: float | np.number | None = None
    min_count: int | None = None
    q: float | None = None
    ddof: float = 0
    args: Sequence[Any] = ()
    dtype: Any = None  # a type of NumPy or PyTorch, or the name of one
    weights: Array = None
    other: Array = None
    keep_missing: bool = False


def resolved(given: Statistic) -> tuple[Reducer, Statistic, Any]:
    """Find the reducer's record. Give its arguments in plain form, and a function's `args` too."""
    name, skips_nan = name_of(given.reducer)
    skipna = check.flag("skipna", given.skipna) or skips_nan
    values, args = None, tuple[float, ...]()
    if name is not None and name in NAMED:
        reducer = NAMED[name]
    elif isinstance(given.reducer, Fold):
        from .user_function import freeze_fold

        reducer, name = freeze_fold(given.reducer), "Fold"
        args = _fold_args(given.args)
    elif callable(given.reducer):
        from .user_function import freeze  # not at the top, where every call would pay for it

        function, values = freeze(given.reducer, given.args)
        reducer, name = WindowFunction(function, keyword="args"), "function of your own"
    else:
        problem = f"reducer must be a function, a Fold or one of {', '.join(map(repr, NAMED))}"
        kind = TypeError if name is None else ValueError
        raise Refusal(kind, f"{problem}, not {show(given.reducer)}")
    for keyword, unset in _UNSET.items():
        value = getattr(given, keyword)
        is_unset = value is unset or (isinstance(value, type(unset)) and value == unset)
        if keyword != reducer.keyword and not is_unset:
            raise Refusal(TypeError, f"{with_article(name)} has no use for {keyword}")
    plain = given._replace(reducer=name, skipna=skipna, args=args, dtype=dtype_name(given.dtype))
    return reducer, plain, values


def name_of(reducer: object) -> tuple[str | None, bool]:
    """Give a reducer's name, or None for the user's own, and whether it implies `skipna`."""
    if isinstance(reducer, str):
        return reducer, False
    if callable(reducer) and isinstance(reducer, Hashable) and reducer in _NUMPY:
        return _NUMPY[reducer]
    return None, False


def _fold_args(args: Any) -> tuple[float, ...]:
    if not isinstance(args, tuple | list) or len(args) > 1:
        problem = f"the args of a Fold must hold one number, its parameter, not {show(args)}"
        raise Refusal(TypeError, problem, "Write args=(value,).")
    return tuple(check.real("args[0]", value) for value in args)


def with_article(name: str) -> str:
    return f"an {name}" if name.startswith("a") else f"a {name}"


def dtype_name(dtype: Any) -> str | None:
    """Take a NumPy or PyTorch type, or the name of one, and give its name."""
    if dtype is None:
        return None
    if isinstance(dtype, type | np.dtype) and (name := _DTYPE_NAMES.get(dtype)):
        return name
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
