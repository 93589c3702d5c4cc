"""`reduce_windows` and `moving` in plain NumPy, one window at a time.

It imports nothing from the package.
"""

import math
from fractions import Fraction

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


def _correlation(values, other):
    if np.ptp(values) == 0 or np.ptp(other) == 0:
        return math.nan
    return np.corrcoef(values, other)[0, 1]


def _named(reducer, values, second, q, ddof):
    """`second` holds the weights, or the other array's elements, or is None."""
    if reducer in ("median", "quantile"):
        return _quantile(values, 0.5 if q is None else q)
    if reducer == "cov":
        return ((values - values.mean()) * (second - second.mean())).sum() / (values.size - ddof)
    if reducer == "corr":
        return _correlation(values, second)
    if second is not None:
        if reducer != "mean" and (second < 0).any():
            return math.nan
        if second.sum() == 0:
            return None
        mean = (values * second).sum() / second.sum()
        variance = (second * (values - mean) ** 2).sum() / second.sum()
        return {"mean": mean, "var": variance, "std": np.sqrt(variance)}[reducer]
    if reducer in ("var", "std"):
        return getattr(np, reducer)(values, ddof=ddof)
    return _mode(values) if reducer == "mode" else getattr(np, reducer)(values)


def _result_type(reducer, dtype, weighted):
    if reducer in ("count", "argmax", "argmin"):
        return np.dtype(np.int64)
    if _is_float(dtype) or reducer in ("max", "min", "mode"):
        return dtype
    exact = reducer == "sum" and not weighted
    return np.zeros(1, dtype).sum().dtype if exact else np.dtype(np.float64)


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


def _statistic(reducer, values, hidden, second, marks, skipna, min_count, q, ddof, args):
    """Give one window's result, or None if it is missing. `marks` says that it has a way to."""
    is_nan = (values != values) | (second != second)
    valid = np.count_nonzero(~hidden & ~is_nan)
    if reducer == "count":
        return valid
    if valid < (min_count or 0):
        return None
    if callable(reducer):
        result = reducer(np.where(hidden, math.nan, values) if marks else values, *args)
        return None if marks and result != result else result
    kept = ~hidden & ~(is_nan & skipna)
    values, second = values[kept], None if second is None else second[kept]
    if reducer == "sum":
        total = (values if second is None else values * second).sum()
        return None if marks and min_count is None and not values.size else total
    if (valid if min_count else values.size) <= ddof:
        return None
    if reducer in ("argmax", "argmin"):
        return np.flatnonzero(kept)[getattr(np, reducer)(values)]
    if is_nan[kept].any() and not (reducer == "mean" and second is not None):
        cancels = reducer in ("var", "std") and second is not None and not (second < 0).any()
        return None if cancels and second.sum() == 0 else math.nan
    return _named(reducer, values, second, q, ddof)


def _reduce_each(
    array,
    reducer,
    shape,
    window_at,
    *,
    weights=None,
    other=None,
    skipna=False,
    nodata=None,
    min_count=None,
    keep_missing=False,
    q=None,
    ddof=0,
    args=(),
    dtype=None,
    holes=False,
    weights_taps=False,
):
    """``window_at(position, data, mask, is_weight)`` gives a window's values, which of them are
    hidden, and the weight of each tap. Those weights count only if the call `weights_taps`."""
    data, mask, masked = np.asarray(array), np.ma.getmaskarray(array), np.ma.isMaskedArray(array)
    source = both = data.dtype if data.dtype.isnative else data.dtype.newbyteorder()
    if other is not None:
        mask, masked = mask | np.ma.getmaskarray(other), masked or np.ma.isMaskedArray(other)
        other = np.broadcast_to(np.asarray(other), data.shape)
        both = np.result_type(source, other.dtype)
    weighted = weights is not None or weights_taps
    if weighted:
        weights = np.ma.filled(1 if weights is None else weights, 0)
        weights = np.broadcast_to(weights, data.shape).astype(np.float64)
    dtype = _result_type(reducer, both, weighted) if dtype is None else np.dtype(dtype)
    marker = {"count": None, "argmax": -1, "argmin": -1}.get(reducer, nodata)
    if reducer in ("var", "std", "cov", "corr") and _is_float(dtype):
        marker = None
    rules = masked or holes or nodata is not None, skipna or nodata != nodata, min_count, q, ddof
    result, missing = np.empty(shape, dtype), np.zeros(shape, bool)
    for position in np.ndindex(shape):
        values, hidden, tap_weights = window_at(position, data, mask, False)
        second = None
        if other is not None:
            second = window_at(position, other, mask, False)[0].astype(np.float64)
            hidden = hidden | (second == nodata)
        elif weighted:
            second = window_at(position, weights, mask, True)[0]
            second = second * tap_weights if weights_taps else second
            hidden = hidden | (second == 0)
        if nodata is not None:
            hidden = hidden | (values == source.type(nodata))
        if _is_float(source):
            values = values.astype(np.float64)
        elif source.kind == "b":
            values = (values != 0).astype(np.int64)
        elif callable(reducer) and source != np.uint64:
            values = values.astype(np.int64)
        with np.errstate(all="ignore"):
            values = values if second is None else values.astype(np.float64)
            value = _statistic(reducer, values, hidden, second, *rules, args)
            if keep_missing:
                own = data[position]
                is_nodata = nodata is not None and own == source.type(nodata)
                value = None if mask[position] or own != own or is_nodata else value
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


def areas(length, width, count):
    """Give the elements under each of `count` windows of one `width`, and how much of each."""
    spans = [(index * width, min((index + 1) * width, length)) for index in range(count)]
    taps = [range(math.floor(start), math.ceil(stop)) for start, stop in spans]
    parts = [
        [float(min(stop, tap + 1) - max(start, tap)) for tap in each]
        for (start, stop), each in zip(spans, taps, strict=True)
    ]
    return taps, parts


def _widths(lengths, size, output_size, ceil_mode):
    """Give the width and number of windows along each axis, if they lie end to end."""
    if output_size is not None:
        counts = np.broadcast_to(np.array(output_size, object), len(lengths))
        counts = [n if m is None else m for n, m in zip(lengths, counts, strict=True)]
        return [(Fraction(n, m or 1), m) for n, m in zip(lengths, counts, strict=True)]
    if size is None or all(each == int(each) for each in np.ravel(size)):
        return None
    widths = [Fraction(each).limit_denominator(999) for each in np.broadcast_to(size, len(lengths))]
    rounded = math.ceil if ceil_mode else math.floor
    return [(width, rounded(n / width)) for n, width in zip(lengths, widths, strict=True)]


def reduce_windows(array, reducer, size=None, *, axis=None, **arguments):
    names = {"stride", "padding", "dilation", "ceil_mode", "output_size", "edges"} & set(arguments)
    placement, axes = {name: arguments.pop(name) for name in names}, _axes(axis, array.ndim)
    lengths = [array.shape[each] for each in axes]
    taps = [np.arange(length)[:, None] for length in array.shape]
    parts = [np.ones((length, 1)) for length in array.shape]
    widths = _widths(lengths, size, placement.get("output_size"), placement.get("ceil_mode"))
    if widths is None:
        for each, along in zip(axes, windows(lengths, size, **placement), strict=True):
            taps[each], parts[each] = along, [np.ones(len(one)) for one in along]
    else:
        for each, length, (width, count) in zip(axes, lengths, widths, strict=True):
            taps[each], parts[each] = areas(length, width, count)
    others = tuple(set(range(array.ndim)) - set(axes))

    def window_at(position, data, mask, is_weight):
        box = np.ix_(*(each[index] for each, index in zip(taps, position, strict=True)))
        area = math.prod(
            np.ix_(*(each[index] for each, index in zip(parts, position, strict=True)))
        )
        return data[box].squeeze(others), mask[box].squeeze(others), area.squeeze(others)

    by_area = reducer in ("sum", "mean") and any(w.denominator > 1 for w, _ in widths or ())
    shape = tuple(map(len, taps))
    return _reduce_each(array, reducer, shape, window_at, weights_taps=by_area, **arguments)


def _source(index, length, border):
    """Find the element that a place along an axis is a copy of."""
    while border in ("reflect", "mirror") and length > 1 and not 0 <= index < length:
        gap = int(border == "reflect")
        index = -index - gap if index < 0 else 2 * (length - 1) + gap - index
    return index % length if border == "wrap" else min(max(index, 0), length - 1)


def moving(
    array,
    reducer,
    size=None,
    *,
    axis=None,
    align=None,
    border=None,
    cval=None,
    footprint=None,
    **rest,
):
    axes = _axes(axis, array.ndim)
    spread = (size if footprint is None else np.shape(footprint)), align, border or "omit"
    spread = [np.broadcast_to(np.array(each, object), len(axes)) for each in spread]
    along = dict(zip(axes, zip(*spread, strict=True), strict=True))
    along = [along.get(each, (1, None, None)) for each in range(array.ndim)]
    others = tuple(set(range(array.ndim)) - set(axes))

    def window_at(position, data, mask, is_weight):
        taps, beyond = [], {"omit": False, "constant": False}
        for axis, (length, at) in enumerate(zip(data.shape, position, strict=True)):
            size, align, border = along[axis]
            named = {"trailing": size - 1, "center": size // 2, None: size // 2}
            places = np.arange(size) + at - named.get(align, align)
            taps.append([_source(place, length, border) for place in places.tolist()])
            if border in beyond:
                outside = (places < 0) | (places >= length)
                beyond[border] = beyond[border] | outside.reshape(-1, *[1] * (data.ndim - axis - 1))
        box = np.ix_(*taps)
        constant = np.array(1 if is_weight else cval or 0).astype(data.dtype)
        values = np.where(beyond["constant"], constant, data[box])
        hidden = np.where(beyond["constant"], False, mask[box]) | beyond["omit"]
        values, hidden = values.squeeze(others), hidden.squeeze(others)
        if footprint is None:
            return values, hidden, 1
        order, picked = np.argsort(np.argsort(axes)), np.asarray(footprint, bool)
        tap_weights = np.asarray(footprint, float)[picked]
        return values.transpose(order)[picked], hidden.transpose(order)[picked], tap_weights

    holes = callable(reducer) and "omit" in spread[2]
    rest |= {
        "holes": holes,
        "weights_taps": not np.isin(1 if footprint is None else footprint, (0, 1)).all(),
    }
    return _reduce_each(array, reducer, array.shape, window_at, **rest)
