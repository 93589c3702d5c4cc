"""pandas' `Series` and `DataFrame`, for `moving`: columns go in by type, and keep their labels."""

import datetime
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays.libraries import Array
from ..._engine.errors import Refusal, show
from ...reducers import Missing, WindowFunction
from ..placement import read_axes
from ..reducer_arguments import Statistic, resolved

# Does the call on an array without labels, given its arguments, `out`, and what to call the array.
Move = Callable[[Array, dict[str, Any], Statistic, Any, str], Array]

_AXES = {"index": 0, "rows": 0, "columns": 1}


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(value, (getattr(pandas, "Series", ()), getattr(pandas, "DataFrame", ())))


def moved(table: Any, move: Move, arguments: dict[str, Any], given: Statistic, out: Any) -> Any:
    pandas, arguments = sys.modules["pandas"], _read(table, arguments)
    groups = _columns_by_type(table, mixed=1 in arguments["axis"])
    if out is not None and (len(groups) != 1 or any(nullable for _, nullable in groups)):
        raise Refusal(TypeError, "out can be used only if all columns have one type of NumPy's")
    parts = [pandas.DataFrame(index=range(len(table)))]
    for (dtype, nullable), places in groups.items():
        columns = table.iloc[:, places] if len(groups) > 1 else table
        called = "array" if table.ndim == 1 else f"the group with column {columns.columns[0]!r}"
        if nullable:
            values, missing = _move_nullable(columns, dtype, move, arguments, given, called)
            each = zip(places, np.atleast_2d(values.T), np.atleast_2d(missing.T), strict=True)
            parts.append(pandas.DataFrame({n: _nullable(v, m, nullable) for n, v, m in each}))
            continue
        values = move(columns.to_numpy(dtype), arguments, given, out, called)
        if out is not None:
            return out
        parts.append(pandas.DataFrame(values, columns=places, copy=False))
    result = pandas.concat(parts, axis=1).sort_index(axis=1)
    if table.ndim == 1:
        result = result[0]
        result.name = table.name
    else:
        result.columns = table.columns
    result.index, result.attrs = table.index, dict(table.attrs)
    return result


def _read(table: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Refuse what a user of `rolling` may mean otherwise, and give the axes as numbers."""
    size, axis = arguments["size"], 0 if arguments["axis"] is None else arguments["axis"]
    spans = str, datetime.timedelta, np.timedelta64, sys.modules["pandas"].offsets.BaseOffset
    if isinstance(size, spans):
        hint = f"For a span of time, use pandas' own rolling({show(size)})."
        raise Refusal(TypeError, f"size counts rows, and cannot be {show(size)}", hint)
    names: Any = axis if check.is_sequence(axis) else [axis]
    numbers = [_AXES.get(name, name) if isinstance(name, str) else name for name in names]
    axes = read_axes(numbers, table.ndim, False)
    if None in check.per_axis("align", arguments["align"], len(axes)):
        problem = f'a {type(table).__name__} needs align="trailing" or align="center"'
        raise Refusal(ValueError, problem, 'pandas\' default is "trailing": "center" looks ahead.')
    return arguments | {"axis": axes}


def _columns_by_type(table: Any, mixed: bool) -> dict[tuple[np.dtype, str], list[int]]:
    """List the columns of each NumPy type and kind of NA. Columns that are `mixed` share one."""
    pandas, groups = sys.modules["pandas"], dict[tuple[np.dtype, str], list[int]]()
    columns = table.dtypes.items() if table.ndim > 1 else [(table.name, table.dtype)]
    for place, (name, dtype) in enumerate(columns):
        if dtype.kind not in "biuf":
            called = f"column {name!r}" if table.ndim > 1 or name is not None else "the Series"
            problem = f"{called} must hold floats, integers or bools, not {dtype}"
            hint = 'Choose the others with select_dtypes("number").' * (table.ndim > 1)
            raise Refusal(TypeError, problem, hint)
        nullable = "masked" if getattr(dtype, "na_value", None) is pandas.NA else ""
        nullable = "arrow" if isinstance(dtype, pandas.ArrowDtype) else nullable
        stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))  # or is sparse
        groups.setdefault((stored, nullable), []).append(place)
    if mixed and groups:
        dtypes, kinds = zip(*groups, strict=True)
        return {(np.result_type(*dtypes), max(kinds)): list(range(table.shape[1]))}
    return groups


def _move_nullable(
    columns: Any, dtype: np.dtype, move: Move, arguments: Any, given: Statistic, called: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give the values, and which are NA. It counts as NaN, though integers keep every bit."""
    if dtype.kind == "f":
        values = move(columns.to_numpy(dtype, na_value=np.nan), arguments, given, None, called)
        return values, values != values
    (reducer, plain, _), absent = resolved(given), columns.isna().to_numpy()
    if reducer.missing is Missing.NODATA_OR_ZERO and given.min_count is given.nodata is None:
        given = given._replace(min_count=0)  # the sum of nothing but NaN is 0
    masked = np.ma.MaskedArray(columns.to_numpy(dtype, na_value=dtype.type(0)), absent)
    result = move(masked, arguments, given, None, called)
    missing = np.ma.getmaskarray(result)
    skips = plain.skipna or reducer.missing is Missing.NEVER or isinstance(reducer, WindowFunction)
    if absent.any() and not skips:
        missing = missing | move(absent, arguments | {"cval": None}, Statistic("max"), None, called)
    return result.data, missing


def _nullable(values: np.ndarray, missing: np.ndarray, kind: str) -> Any:
    column = sys.modules["pandas"].array(values)
    column[missing] = None
    return column.astype(f"{values.dtype}[pyarrow]") if kind == "arrow" else column
