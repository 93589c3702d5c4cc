"""`reduce_windows` in plain NumPy, one window at a time. It imports nothing from the package."""

import math

import numpy as np
import oracle


def _is_float(dtype):
    return dtype.kind not in "iub"


def _mode(values):
    labels, counts = np.unique(values, return_counts=True)
    return labels[np.argmax(counts)]


_NAMED = {"max": np.max, "min": np.min, "sum": np.sum, "mean": np.mean, "median": np.median}
_NAMED["mode"] = _mode


def _result_type(reducer, dtype):
    if _is_float(dtype) or reducer in ("max", "min", "mode"):
        return dtype
    return np.zeros(1, dtype).sum().dtype if reducer == "sum" else np.dtype(np.float64)


def _converted(value, dtype, nodata):
    if _is_float(dtype):
        return value
    if value != value:
        return nodata or 0
    if dtype.kind == "b":
        return value != 0
    return round(min(max(np.asarray(value).item(), np.iinfo(dtype).min), np.iinfo(dtype).max))


def _windows(shape, size=None, output_size=None, edges=None, **spacing):
    rank = len(shape)
    if size is not None:
        return next(oracle._strided(rank, shape, size, **spacing))
    if output_size is not None:
        return oracle._adaptive(rank, shape, output_size)
    edges = [range(n + 1) if cuts is None else cuts for n, cuts in zip(shape, edges, strict=True)]
    return oracle._regions(rank, shape, edges, False)


def reduce_windows(
    array, reducer, size=None, *, axis=None, skipna=False, nodata=None, dtype=None, **placement
):
    data, hidden = np.asarray(array), np.ma.getmaskarray(array)
    source = data.dtype if data.dtype.isnative else data.dtype.newbyteorder()
    dtype = _result_type(reducer, source) if dtype is None else np.dtype(dtype)
    axes = [each % data.ndim for each in np.atleast_1d(range(data.ndim) if axis is None else axis)]
    pooled = _windows([data.shape[each] for each in axes], size, **placement)
    taps = [[[index] for index in range(length)] for length in data.shape]
    for each, windows in zip(axes, pooled, strict=True):
        taps[each] = windows

    if nodata is not None:
        hidden = hidden | (data == source.type(nodata))
    if skipna or nodata != nodata:
        hidden = hidden | (data != data)
    if _is_float(source):
        data = data.astype(np.float64 if isinstance(reducer, str) else np.result_type("f4", source))
    nothing = nodata if nodata is not None else 0 if reducer == "sum" else math.nan
    result = np.empty(tuple(map(len, taps)), dtype)
    empty = np.zeros(result.shape, bool)
    for position in np.ndindex(result.shape):
        box = np.ix_(*(each[index] for each, index in zip(taps, position, strict=True)))
        values = data[box][~hidden[box]]
        empty[position] = values.size == 0
        with np.errstate(all="ignore"):
            if not isinstance(reducer, str):
                value = reducer(data[box].squeeze(tuple(set(range(data.ndim)) - set(axes))))
            elif empty[position]:
                value = nothing
            else:
                value = math.nan if (values != values).any() else _NAMED[reducer](values)
            result[position] = _converted(value, dtype, nodata)
    return np.ma.MaskedArray(result, empty) if np.ma.isMaskedArray(array) else result
