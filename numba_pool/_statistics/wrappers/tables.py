"""The series and tables of pandas, Polars and Arrow. Each column is reduced in its own type."""

import datetime

import numpy as np

from ..._engine import checks as check
from ..._engine.arrays import columns, metadata
from ..._engine.arrays.columns import Column, is_table, labels_of
from ..._engine.arrays.masks import is_masked
from ..._engine.arrays.metadata import Attributes, Wrapped, is_a
from ..._engine.call import is_lazy
from ..._engine.errors import Refusal, show
from ..call import Call
from ..placement import Arguments, check_columns, read_axes
from ..reducer_arguments import name_of
from .dimensions import ALIGN_LABELS, needs_align
from .holders import Bare, take_off
from .rule import POSITIONS, SELECTS, Reduced, reduce

_AXES = {"index": 0, "rows": 0, "columns": 1}


def reduce_table(table: Wrapped, call: Call) -> Wrapped:
    """`moving` gives a table like the input. `reduce_windows` has no labels to give."""
    attributes = metadata.attributes_of(table)
    metadata.check_unpacked(call.called, attributes, table)
    if call.moves:
        call = call._replace(arguments=_moving_arguments(table, call.arguments))
    elif is_table(table) and call.arguments["axis"] is None:
        check_columns(call.arguments)
    call = call.changed(**{name: _matched(name, table, call) for name in call.seconds})
    if call.moves and call.out is None:
        return _moved(table, attributes, call)
    if call.moves and is_a(table, "pandas.NDFrame") and not columns.is_uniform(table):
        raise Refusal(TypeError, "out can be used only if all columns have one type of NumPy's")
    return reduce(Bare(columns.as_array(table), None, attributes), call).values


def _moved(table: Wrapped, attributes: Attributes, call: Call) -> Wrapped:
    if columns.is_uniform(table):
        values, attributes, _ = _reduce_plain(table.to_numpy(), attributes, call)
        result = columns.labelled_like(table, values)
    else:
        moved, attributes = _move_columns(table, attributes, call)
        result = columns.with_columns(table, moved)
    if attributes:
        result.attrs = attributes
    return result


def _moving_arguments(table: Wrapped, arguments: Arguments) -> Arguments:
    """Refuse what a user of `rolling` may mean otherwise, and give the axes as numbers."""
    size, axis, align = arguments["size"], arguments["axis"], arguments["align"]
    is_span = isinstance(size, str | datetime.timedelta | np.timedelta64)
    if is_span or is_a(size, "pandas.BaseOffset"):
        hint = f"For a span of time, use pandas' own rolling({show(size)}), or Polars' rolling."
        raise Refusal(TypeError, f"size counts rows, and cannot be {show(size)}", hint)
    axes: tuple[int, ...] = (0,)
    if axis is not None:
        names = check.listed(axis)
        numbers = [_AXES.get(name, name) if isinstance(name, str) else name for name in names]
        axes = read_axes(numbers, 2 if is_table(table) else 1)
    if None in check.per_axis("align", align, len(axes)):
        raise needs_align(f"a {type(table).__name__}")
    return arguments | {"axis": axes}


def _matched(name: str, table: Wrapped, call: Call) -> Bare:
    """Check the labels of `weights` or `other`. A series is matched with a table's rows."""
    given = call.seconds[name]
    second = take_off(name, given)
    if second.quantity is not None or is_lazy(second.values):
        problem = f"{name} is lazy or has a unit, which a {type(table).__name__} cannot hold"
        raise Refusal(TypeError, problem, "Pass its bare numbers.")
    if not (columns.has_columns(given) or is_a(given, "xarray.DataArray")):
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
            raise Refusal(ValueError, problem, ALIGN_LABELS)
    return second


def _agree(ours: Wrapped, theirs: Wrapped) -> bool:
    """Compare two of `labels_of`. An axis without labels agrees with any of its length."""
    if isinstance(ours, range) or isinstance(theirs, range):
        return len(ours) == len(theirs)
    if hasattr(ours, "equals") and hasattr(theirs, "equals"):
        return ours.equals(theirs)
    return list(ours) == list(theirs)


def _move_columns(
    table: Wrapped, attributes: Attributes, call: Call
) -> tuple[list[Column], Attributes]:
    """Give the result's columns and its attributes."""
    inputs = columns.read_columns(table)
    if not inputs:
        return [], dict(attributes)
    if 1 in call.arguments["axis"]:  # the windows span columns, which are brought to one type
        block = _stacked([column for _, column in inputs])
        (values, nulls), kept = _move(block, attributes, call)
        each = range(len(inputs))
        return [Column(values[:, n], None if nulls is None else nulls[:, n]) for n in each], kept
    results = []
    for position, (called, column) in enumerate(inputs):
        its_call = call._replace(called=called)
        for name, second in call.seconds.items() if is_table(table) else ():
            its_values = _one_column(name, second.values, position, table.shape)
            its_call = its_call.changed(**{name: second._replace(values=its_values)})
        result, kept = _move(column, attributes, its_call)
        results.append(result)
    return results, kept


def _stacked(inputs: list[Column]) -> Column:
    values = np.stack([column.values for column in inputs]).T
    if all(column.nulls is None for column in inputs):
        return Column(values)
    none = np.zeros(len(values), bool)
    return Column(values, np.stack([none if c.nulls is None else c.nulls for c in inputs]).T)


def _one_column(name: str, values: Wrapped, position: int, shape: tuple[int, int]) -> np.ndarray:
    values = np.atleast_2d(values)
    if values.ndim > 2 or values.shape[1] not in (1, shape[1]):
        problem = f"{name} has shape {values.shape}, which does not broadcast to the table"
        raise Refusal(ValueError, problem, "For one value in each row, pass x[:, None].")
    return values[:, position if values.shape[1] > 1 else 0]


def _reduce_plain(values: np.ndarray, attributes: Attributes, call: Call) -> Reduced:
    reduced = reduce(Bare(values, None, attributes), call)
    if is_masked(reduced.values) and reduced.values.dtype.kind == "f":  # as `other` was
        return reduced._replace(values=reduced.values.filled(np.nan))
    return reduced


def _move(column: Column, attributes: Attributes, call: Call) -> tuple[Column, Attributes]:
    """Move along a column. NA counts as NaN, and a missing result is NA."""
    if column.nulls is None:
        reduced = _reduce_plain(column.values, attributes, call)
        return Column(reduced.values), reduced.attributes
    reducer, skips_nan = name_of(call.statistic.reducer)
    if reducer is not None:
        skipna = check.flag("skipna", call.statistic.skipna) or skips_nan
        call = call.changed(reducer=reducer, skipna=skipna)
    needs_integers = reducer in SELECTS | POSITIONS | {"sum"}
    needs_integers |= call.statistic.dtype is not None and reducer != "count"
    if needs_integers and column.values.dtype.kind != "f":  # floats cannot hold every integer
        return _move_integers(column, attributes, call)
    return _move_floats(column, attributes, call)


def _move_floats(column: Column, attributes: Attributes, call: Call) -> tuple[Column, Attributes]:
    """Put NaN in place of NA, and afterwards NA in place of NaN."""
    values, kept, nodata = _reduce_plain(column.with_nan(), attributes, call)
    nulls = values == -1 if name_of(call.statistic.reducer)[0] in POSITIONS else values != values
    if not call.statistic.skipna and np.isnan(column.values).any():
        # Polars and Arrow tell NaN from null, so what an actual NaN causes stays NaN.
        without_nulls = _reduce_plain(column.values, attributes, call.changed(min_count=None))
        nulls &= ~np.isnan(without_nulls.values)
    return Column(values, nulls if nodata is None else nulls | (values == nodata)), kept


def _move_integers(column: Column, attributes: Attributes, call: Call) -> tuple[Column, Attributes]:
    """Mask NA, which leaves it out. Without `skipna`, floats then show which windows held one."""
    given, reducer = call.statistic, name_of(call.statistic.reducer)[0]
    described = call.called, attributes, column.values.dtype
    has_nodata = given.nodata is not None or metadata.fill_values(*described)
    if reducer == "sum" and given.min_count is None and not has_nodata:
        call = call.changed(min_count=0)  # the sum of nothing but NaN is 0
    assert column.nulls is not None
    masked = np.ma.MaskedArray(column.values, column.nulls)
    result, kept, _ = reduce(Bare(masked, None, attributes), call)
    values, nulls = result.data, np.ma.getmaskarray(result)
    if not given.skipna and masked.mask.any():
        floats, call = column.with_nan(), call.changed(dtype=None)
        of_floats = _reduce_plain(floats, attributes, call).values
        if reducer in POSITIONS:  # in a window that holds an NA, the first one wins
            holds_null = np.isnan(_reduce_plain(floats, {}, call.changed(reducer="max")).values)
            values = np.where(holds_null, of_floats, values).astype(values.dtype)
            nulls = of_floats == -1
        else:
            nulls = nulls | np.isnan(of_floats)
    return Column(values, nulls | (values != values)), kept
