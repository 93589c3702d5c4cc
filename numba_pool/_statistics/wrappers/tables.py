"""The series and tables of pandas, Polars and Arrow. Each column is reduced in its own type."""

import datetime
from typing import Any

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays import metadata
from ..._engine.arrays.columns import (
    Column,
    Library,
    as_array,
    is_table,
    is_uniform,
    labelled_like,
    labels_of,
    library_of,
    read_columns,
)
from ..._engine.arrays.masks import is_masked
from ..._engine.arrays.metadata import Wrapped, is_a
from ..._engine.call import is_lazy
from ..._engine.errors import Refusal, show
from ..placement import check_columns, read_axes
from ..reducer_arguments import name_of
from .holders import Bare, take_off
from .rule import POSITIONS, SELECTS, Call, Reduced, reduce

_AXES = {"index": 0, "rows": 0, "columns": 1}


def reduce_table(table: Wrapped, library: Library, call: Call) -> Wrapped:
    """`moving` gives a table like the input. `reduce_windows` has no labels to give."""
    attributes, has_columns = metadata.attributes_of(table), is_table(table)
    metadata.check_unpacked(call.called, attributes)
    if call.moves:
        call = call._replace(arguments=_moving_arguments(table, call.arguments))
    elif has_columns:
        check_columns(*map(call.arguments.get, ("axis", "size", "output_size", "edges")))
    call = call.changed(**{name: _matched(name, table, call) for name in call.seconds})
    if not call.moves:
        return reduce(Bare(as_array(table, library), None, attributes), call).values

    if is_uniform(table):
        reduced = _reduce_plain(table.to_numpy(), attributes, call)
        if call.out is not None:
            return call.out
        result, attributes = labelled_like(table, reduced.values), reduced.attributes
    elif call.out is not None:
        raise Refusal(TypeError, "out can be used only if all columns have one type of NumPy's")
    else:
        columns, attributes = _move_columns(read_columns(table, library), table, call)
        result = library.build(table, columns)
    if attributes:
        result.attrs = attributes
    return result


def _moving_arguments(table: Wrapped, arguments: dict[str, Any]) -> dict[str, Any]:
    """Refuse what a user of `rolling` may mean otherwise, and give the axes as numbers."""
    size, axis, align = arguments["size"], arguments["axis"], arguments["align"]
    is_span = isinstance(size, str | datetime.timedelta | np.timedelta64)
    if is_span or is_a(size, "pandas.BaseOffset"):
        hint = f"For a span of time, use pandas' own rolling({show(size)}), or Polars' rolling."
        raise Refusal(TypeError, f"size counts rows, and cannot be {show(size)}", hint)
    axes: tuple[int, ...] = (0,)
    if axis is not None:
        names = axis if check.is_sequence(axis) else [axis]
        numbers = [_AXES.get(name, name) if isinstance(name, str) else name for name in names]
        axes = read_axes(numbers, 2 if is_table(table) else 1, False)
    if None in check.per_axis("align", align, len(axes)):
        problem = f'a {type(table).__name__} needs align="trailing" or align="center"'
        hint = 'The default of rolling is "trailing": "center" looks ahead.'
        raise Refusal(ValueError, problem, hint)
    return arguments | {"axis": axes}


def _matched(name: str, table: Wrapped, call: Call) -> Bare:
    """Check the labels of `weights` or `other`. A series is matched with a table's rows."""
    given = call.seconds[name]
    second = take_off(name, given)
    if second.quantity is not None or is_lazy(second.values):
        problem = f"{name} is lazy or has a unit, which a {type(table).__name__} cannot hold"
        raise Refusal(TypeError, problem, "Pass its bare numbers.")
    if not (library_of(given) or is_a(given, "xarray.DataArray")):
        return second
    ours, theirs = labels_of(table), labels_of(given)
    if len(theirs) == 1 < len(ours):
        along_columns = call.arguments["axis"] in (1, -1, (1,))
        if _agree(ours[1], theirs[0]) and (along_columns or not _agree(ours[0], theirs[0])):
            return second
        second = second._replace(values=second.values[:, None])
    for axis, our_labels, their_labels in zip(("index", "columns"), ours, theirs, strict=False):
        if not _agree(our_labels, their_labels):
            problem = f"the labels of {name} differ from the {axis} of the {type(table).__name__}"
            hint = "Align them first, or pass to_numpy() to match them by position."
            raise Refusal(ValueError, problem, hint)
    return second


def _agree(ours: Wrapped, theirs: Wrapped) -> bool:
    """Compare two of `labels_of`. An axis without labels agrees with any of its length."""
    if isinstance(ours, range) or isinstance(theirs, range):
        return len(ours) == len(theirs)
    if hasattr(ours, "equals") and hasattr(theirs, "equals"):
        return ours.equals(theirs)
    return list(ours) == list(theirs)


def _move_columns(
    columns: list[tuple[str, Column]], table: Wrapped, call: Call
) -> tuple[list[Column], metadata.Attributes]:
    """Give the result's columns and its attributes."""
    attributes = metadata.attributes_of(table)
    if not columns:
        return [], dict(attributes)
    if 1 in call.arguments["axis"]:  # the windows span columns, which are brought to one type
        block = _stacked([column for _, column in columns])
        (values, nulls), kept = _move(block, attributes, call)
        each = range(len(columns))
        return [Column(values[:, n], None if nulls is None else nulls[:, n]) for n in each], kept
    results = []
    for position, (called, column) in enumerate(columns):
        its_call = call._replace(called=called)
        for name, second in call.seconds.items() if is_table(table) else ():
            its_values = _one_column(name, second.values, position, table.shape)
            its_call = its_call.changed(**{name: second._replace(values=its_values)})
        result, kept = _move(column, attributes, its_call)
        results.append(result)
    return results, kept


def _stacked(columns: list[Column]) -> Column:
    values = np.stack([column.values for column in columns]).T
    if all(column.nulls is None for column in columns):
        return Column(values)
    none = np.zeros(len(values), bool)
    return Column(values, np.stack([none if c.nulls is None else c.nulls for c in columns]).T)


def _one_column(name: str, values: Wrapped, position: int, shape: tuple[int, int]) -> np.ndarray:
    values = np.atleast_2d(values)
    if values.ndim > 2 or values.shape[1] not in (1, shape[1]):
        problem = f"{name} has shape {values.shape}, which does not broadcast to the table"
        raise Refusal(ValueError, problem, "For one value in each row, pass x[:, None].")
    return values[:, position if values.shape[1] > 1 else 0]


def _reduce_plain(values: np.ndarray, attributes: metadata.Attributes, call: Call) -> Reduced:
    reduced = reduce(Bare(values, None, attributes), call)
    if is_masked(reduced.values) and reduced.values.dtype.kind == "f":  # as `other` was
        return reduced._replace(values=reduced.values.filled(np.nan))
    return reduced


def _move(
    column: Column, attributes: metadata.Attributes, call: Call
) -> tuple[Column, metadata.Attributes]:
    """Move along a column. NA counts as NaN, and a missing result is NA."""
    if column.nulls is None:
        reduced = _reduce_plain(column.values, attributes, call)
        return Column(reduced.values), reduced.attributes
    given = call.statistic
    reducer, skips_nan = name_of(given.reducer)
    skips_nulls = given.skipna or skips_nan or not column.nulls.any()

    # Floats cannot hold every integer. So integer results come from the integers, with NA masked.
    is_exact = reducer in SELECTS | POSITIONS | {"sum"}
    is_exact |= given.dtype is not None and reducer not in POSITIONS | {"count"}
    if is_exact and column.values.dtype.kind != "f":
        if reducer == "sum" and given.min_count is None and given.nodata is None:
            call = call.changed(min_count=0)  # the sum of nothing but NaN is 0
        reduced = reduce(
            Bare(np.ma.MaskedArray(column.values, column.nulls), None, attributes), call
        )
        values, nulls = reduced.values.data, np.ma.getmaskarray(reduced.values)
        if not skips_nulls:
            as_floats = _reduce_plain(column.with_nan(), attributes, call.changed(dtype=None))
            nulls = nulls | np.isnan(as_floats.values)
            if reducer in POSITIONS:  # in a window that holds an NA, the first one wins
                maxima = _reduce_plain(
                    column.with_nan(), {}, call.changed(reducer="max", dtype=None)
                )
                values = np.where(np.isnan(maxima.values), as_floats.values, values)
                nulls = as_floats.values == -1
        return Column(values, nulls | (values != values)), reduced.attributes

    values, kept, nodata = _reduce_plain(column.with_nan(), attributes, call)
    nulls = values == -1 if reducer in POSITIONS else values != values
    if not (given.skipna or skips_nan) and np.isnan(column.values).any():
        # Polars and Arrow tell NaN from null, so what an actual NaN causes stays NaN.
        without_nulls = _reduce_plain(column.values, attributes, call.changed(min_count=None))
        nulls &= ~np.isnan(without_nulls.values)
    return Column(values, nulls if nodata is None else nulls | (values == nodata)), kept
