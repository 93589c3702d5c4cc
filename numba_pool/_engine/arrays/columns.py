"""The series and tables of pandas, Polars and Arrow: taken apart into columns, and put together."""

import contextlib
import re
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import Refusal
from .metadata import Wrapped, classes_of, is_a


class Column(NamedTuple):
    values: np.ndarray
    nulls: np.ndarray | None = None  # which values are NA, if the column's type has NA

    def with_nan(self) -> np.ndarray:
        """Give the values with NaN for NA, which turns integers into floats if there is one."""
        if self.nulls is None or not self.nulls.any():
            return self.values
        return np.where(self.nulls, np.nan, self.values)


class _Library(NamedTuple):
    """How one library's tables are read and made. A series counts as a table of one column."""

    split: Callable[[Wrapped], list[tuple[Hashable, Wrapped]]]  # into named series
    read: Callable[[Wrapped], Column | None]  # a series, or None if it is not of numbers
    build: Callable[[Wrapped, Sequence[Column]], Wrapped]  # a table labelled like the one given


def has_columns(value: object) -> bool:
    """Tell whether a value is a series or a table."""
    return not _SERIES.isdisjoint(classes_of(value)) or is_table(value)


def is_table(value: object) -> bool:
    return not _TABLES.isdisjoint(classes_of(value))


def _library_of(table: Wrapped) -> _Library:
    name = next(name for name in classes_of(table) if name in _SERIES or name in _TABLES)
    return _LIBRARIES[name.partition(".")[0]]


def labels_of(table: Wrapped) -> list[Wrapped]:
    """Give the labels along each axis of a table or a DataArray, or a range if it has none."""
    if is_a(table, "pandas.NDFrame"):
        return table.axes
    if is_a(table, "xarray.DataArray"):
        return [table.indexes.get(dim, range(size)) for dim, size in table.sizes.items()]
    if not is_table(table):
        return [range(len(table))]
    return [range(len(table)), getattr(table, "column_names", None) or table.columns]


def read_columns(table: Wrapped, decode: bool = False) -> list[tuple[str, Column]]:
    """Read each column, with what a message calls it, and refuse one that is not of numbers.

    With `decode`, a column of any other type counts too if NumPy reads it as numbers.
    """
    library, columns = _library_of(table), []
    for name, series in library.split(table):
        called = f"the {type(series).__name__}" if name in (None, "") else f"column {name!r}"
        column = library.read(series)
        if column is None and decode:
            column = _decoded(series, is_alone=not is_table(table))
        if column is None:
            dtype = series.dtype if hasattr(series, "dtype") else series.type
            problem = f"{called} must hold floats, integers or bools, not {dtype}"
            hint = "Select the columns of numbers first." if is_table(table) else ""
            raise Refusal(TypeError, problem, hint)
        columns.append((called, column))
    return columns


def _decoded(series: Wrapped, is_alone: bool) -> Column | None:
    """Let NumPy read categories, say, or Polars' rows of a fixed length if they are no column."""
    with contextlib.suppress(Exception):  # each library has its own for a type that NumPy lacks
        values = np.asarray(series)
        if values.dtype.kind in "biuf" and (values.ndim == 1 or is_alone):
            return Column(values)
    return None


def with_columns(table: Wrapped, columns: Sequence[Column]) -> Wrapped:
    """Make a series or a table with the labels of `table`."""
    return _library_of(table).build(table, columns)


def as_array(table: Wrapped) -> np.ndarray:
    """Read a series as one axis and a table as two, with NaN for NA."""
    if is_uniform(table):
        return table.to_numpy()
    columns = [column.with_nan() for _, column in read_columns(table, decode=True)]
    if not is_table(table):
        return columns[0]
    return np.stack(columns).T if columns else np.empty((len(table), 0))


def is_uniform(table: Wrapped) -> bool:
    """Tell whether a table is pandas', with one of NumPy's types of number for all its columns."""
    if not is_a(table, "pandas.NDFrame"):
        return False
    dtypes = {table.dtype} if table.ndim == 1 else set(table.dtypes.tolist())
    return len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes)


# ---- pandas


def _split_pandas(table: Wrapped) -> list[tuple[Hashable, Wrapped]]:
    return [(table.name, table)] if table.ndim == 1 else list(table.items())


def _read_pandas(series: Wrapped) -> Column | None:
    dtype = series.dtype
    if dtype.kind not in "biuf":
        return None
    if getattr(dtype, "na_value", None) is sys.modules["pandas"].NA:
        stored = dtype.numpy_dtype
        return Column(series.to_numpy(stored, na_value=stored.type(0)), series.isna().to_numpy())
    if hasattr(dtype, "subtype") and series.hasnans:  # sparse, whose subtype may have no NaN
        values = series.fillna(dtype.subtype.type(0)).to_numpy(dtype.subtype)
        return Column(Column(values, np.asarray(series.isna())).with_nan())
    return Column(series.to_numpy(getattr(dtype, "subtype", None)))


def _build_pandas(table: Wrapped, columns: Sequence[Column]) -> Wrapped:
    pandas, arrays = sys.modules["pandas"], []
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    for (values, nulls), dtype in zip(columns, dtypes, strict=True):
        array = values
        if nulls is not None and isinstance(dtype, pandas.ArrowDtype):
            array = pandas.arrays.ArrowExtensionArray(_arrow_array(Column(values, nulls)))
        elif nulls is not None:
            kinds = {"f": pandas.arrays.FloatingArray, "b": pandas.arrays.BooleanArray}
            array = kinds.get(values.dtype.kind, pandas.arrays.IntegerArray)(values, nulls)
        arrays.append(array)
    return labelled_like(table, arrays[0] if table.ndim == 1 else dict(enumerate(arrays)))


def labelled_like(table: Wrapped, values: object) -> Wrapped:
    """Make a Series or DataFrame with copies of a table's labels, so that renaming one is safe."""
    pandas = sys.modules["pandas"]
    if table.ndim == 1:
        return pandas.Series(values, table.index.view(), name=table.name, copy=False)
    result = pandas.DataFrame(values, table.index.view(), copy=False)
    result.columns = table.columns.view()
    return result


# ---- Polars


def _split_polars(table: Wrapped) -> list[tuple[Hashable, Wrapped]]:
    return [(each.name, each) for each in (table.get_columns() if is_table(table) else [table])]


def _read_polars(series: Wrapped) -> Column | None:
    if not re.fullmatch(r"(Float|U?Int)(8|16|32|64)|Boolean", str(series.dtype)):
        return None
    if not series.null_count():
        return Column(series.to_numpy(), np.zeros(len(series), bool))
    return Column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())


def _build_polars(table: Wrapped, columns: Sequence[Column]) -> Wrapped:
    polars, built = sys.modules["polars"], []
    for (name, _), (values, nulls) in zip(_split_polars(table), columns, strict=True):
        series = polars.Series(name, values)
        if nulls is not None and nulls.any():
            series = series.scatter(np.flatnonzero(nulls), None)
        built.append(series)
    return polars.DataFrame(built) if is_table(table) else built[0]


# ---- Arrow


def _split_arrow(table: Wrapped) -> list[tuple[Hashable, Wrapped]]:
    if is_table(table):
        return list(zip(table.schema.names, table.columns, strict=True))
    return [(None, table)]


def _read_arrow(series: Wrapped) -> Column | None:
    kind, types = series.type, sys.modules["pyarrow"].types
    if not (types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)):
        return None
    zero = np.zeros(1, kind.to_pandas_dtype())[0]
    return Column(np.asarray(series.fill_null(zero)), np.asarray(series.is_null()))


def _arrow_array(column: Column) -> Wrapped:
    return sys.modules["pyarrow"].array(column.values, mask=column.nulls)


def _build_arrow(table: Wrapped, columns: Sequence[Column]) -> Wrapped:
    arrays = [_arrow_array(column) for column in columns]
    if is_table(table):
        return type(table).from_arrays(arrays, table.schema.names)
    is_chunked = is_a(table, "pyarrow.ChunkedArray")
    return sys.modules["pyarrow"].chunked_array(arrays) if is_chunked else arrays[0]


_SERIES = {"pandas.Series", "polars.Series", "pyarrow.Array", "pyarrow.ChunkedArray"}
_TABLES = {"pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"}
_LIBRARIES = {
    "pandas": _Library(_split_pandas, _read_pandas, _build_pandas),
    "polars": _Library(_split_polars, _read_polars, _build_polars),
    "pyarrow": _Library(_split_arrow, _read_arrow, _build_arrow),
}
