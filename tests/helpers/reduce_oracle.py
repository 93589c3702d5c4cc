"""`reduce_windows` and `moving` in plain NumPy, one window at a time.

It imports nothing from the package.
"""

import math

import numpy as np
import oracle


def _is_float(dtype):
    return dtype.kind not in "iub"


def _mode(values):
    labels, counts = np.unique(values, return_counts=True)
    return labels[np.argmax(counts)]


def _quantile(values, q):
    low, high = (np.quantile(values, q, method=method) for method in ("lower", "higher"))
    if low == high:
        return low
    return low + high if np.isinf([low, high]).any() else np.quantile(values.astype(float), q)


def _named(reducer, values, q, ddof):
    if reducer in ("median", "quantile"):
        return _quantile(values, 0.5 if q is None else q)
    if reducer in ("var", "std"):
        return getattr(np, reducer)(values, ddof=ddof)
    return _mode(values) if reducer == "mode" else getattr(np, reducer)(values)


def _result_type(reducer, dtype):
    if reducer == "count":
        return np.dtype(np.int64)
    if _is_float(dtype) or reducer in ("max", "min", "mode"):
        return dtype
    return np.zeros(1, dtype).sum().dtype if reducer == "sum" else np.dtype(np.float64)


def _converted(value, dtype, nodata):
    """Round and saturate, but not onto `nodata`."""
    if _is_float(dtype):
        return value
    if value != value:
        return nodata or 0
    if dtype.kind == "b":
        return value != 0
    exact, low, high = np.asarray(value).item(), np.iinfo(dtype).min, np.iinfo(dtype).max
    rounded = round(min(max(exact, low), high))
    if rounded != nodata or exact == nodata:
        return rounded
    return nodata - 1 if nodata == high or (exact < nodata and nodata != low) else nodata + 1


def _statistic(reducer, values, hidden, marks, skipna, min_count, q, ddof, args):
    """Give one window's result, or None if it is missing. `marks` says that it has a way to."""
    there = np.count_nonzero(~hidden & (values == values))
    if reducer == "count":
        return there
    if there < (min_count or 0):
        return None
    if callable(reducer):
        result = reducer(np.where(hidden, math.nan, values) if marks else values, *args)
        return None if marks and result != result else result
    values = values[~hidden & ((values == values) | (not skipna))]
    if reducer == "sum":
        return None if marks and min_count is None and not values.size else values.sum()
    if (values.size if min_count is None else there) <= ddof:
        return None
    return math.nan if (values != values).any() else _named(reducer, values, q, ddof)


def _reduce_each(
    array,
    reducer,
    shape,
    window_at,
    *,
    skipna=False,
    nodata=None,
    min_count=None,
    q=None,
    ddof=0,
    args=(),
    dtype=None,
    holes=False,
):
    """``window_at(position, data, mask)`` gives a window's values, and which are hidden."""
    data, mask, masked = np.asarray(array), np.ma.getmaskarray(array), np.ma.isMaskedArray(array)
    source = data.dtype if data.dtype.isnative else data.dtype.newbyteorder()
    dtype = _result_type(reducer, source) if dtype is None else np.dtype(dtype)
    marker = None if reducer == "count" else nodata
    if reducer in ("var", "std") and _is_float(dtype):
        marker = None
    rules = masked or holes or nodata is not None, skipna or nodata != nodata, min_count, q, ddof
    result, missing = np.empty(shape, dtype), np.zeros(shape, bool)
    for position in np.ndindex(shape):
        values, hidden = window_at(position, data, mask)
        if nodata is not None:
            hidden = hidden | (values == source.type(nodata))
        if _is_float(source):
            values = values.astype(np.float64)
        elif source.kind == "b":
            values = (values != 0).astype(np.int64)
        elif callable(reducer) and source != np.uint64:
            values = values.astype(np.int64)
        with np.errstate(all="ignore"):
            value = _statistic(reducer, values, hidden, *rules, args)
            if value is None:
                missing[position], value = True, math.nan if marker is None else marker
            result[position] = _converted(value, dtype, marker)
    return np.ma.MaskedArray(result, missing) if masked else result


def _axes(axis, ndim):
    return [each % ndim for each in np.atleast_1d(range(ndim) if axis is None else axis)]


def windows(shape, size=None, output_size=None, edges=None, **spacing):
    rank = len(shape)
    if size is not None:
        return next(oracle._strided(rank, shape, size, **spacing))
    if output_size is not None:
        return oracle._adaptive(rank, shape, output_size)
    edges = [range(n + 1) if cuts is None else cuts for n, cuts in zip(shape, edges, strict=True)]
    return oracle._regions(rank, shape, edges, False)


def reduce_windows(array, reducer, size=None, *, axis=None, **arguments):
    names = {"stride", "padding", "dilation", "ceil_mode", "output_size", "edges"} & set(arguments)
    placement, axes = {name: arguments.pop(name) for name in names}, _axes(axis, array.ndim)
    pooled = windows([array.shape[each] for each in axes], size, **placement)
    taps = [np.arange(length)[:, None] for length in array.shape]
    for each, along in zip(axes, pooled, strict=True):
        taps[each] = along
    others = tuple(set(range(array.ndim)) - set(axes))

    def window_at(position, data, mask):
        box = np.ix_(*(each[index] for each, index in zip(taps, position, strict=True)))
        return data[box].squeeze(others), mask[box].squeeze(others)

    return _reduce_each(array, reducer, tuple(map(len, taps)), window_at, **arguments)


def _source(index, length, border):
    """Find the element that a place along an axis is a copy of."""
    while border in ("reflect", "mirror") and length > 1 and not 0 <= index < length:
        gap = int(border == "reflect")
        index = -index - gap if index < 0 else 2 * (length - 1) + gap - index
    return index % length if border == "wrap" else min(max(index, 0), length - 1)


def moving(
    array, reducer, size=None, *, axis=None, align=None, border=None, cval=0, footprint=None, **rest
):
    axes = _axes(axis, array.ndim)
    spread = (size if footprint is None else np.shape(footprint)), align, border or "omit"
    spread = [np.broadcast_to(np.array(each, object), len(axes)) for each in spread]
    along = dict(zip(axes, zip(*spread, strict=True), strict=True))
    along = [along.get(each, (1, None, None)) for each in range(array.ndim)]
    others = tuple(set(range(array.ndim)) - set(axes))

    def window_at(position, data, mask):
        taps, beyond = [], {"omit": False, "constant": False}
        for axis, (length, at) in enumerate(zip(data.shape, position, strict=True)):
            size, align, border = along[axis]
            places = np.arange(size) + at - (size - 1 if align == "trailing" else size // 2)
            taps.append([_source(place, length, border) for place in places.tolist()])
            if border in beyond:
                outside = (places < 0) | (places >= length)
                beyond[border] = beyond[border] | outside.reshape(-1, *[1] * (data.ndim - axis - 1))
        box = np.ix_(*taps)
        values = np.where(beyond["constant"], np.array(cval).astype(data.dtype), data[box])
        hidden = np.where(beyond["constant"], False, mask[box]) | beyond["omit"]
        values, hidden = values.squeeze(others), hidden.squeeze(others)
        if footprint is None:
            return values, hidden
        order, picked = np.argsort(np.argsort(axes)), np.asarray(footprint, bool)
        return values.transpose(order)[picked], hidden.transpose(order)[picked]

    holes = callable(reducer) and "omit" in spread[2]
    return _reduce_each(array, reducer, array.shape, window_at, holes=holes, **rest)
