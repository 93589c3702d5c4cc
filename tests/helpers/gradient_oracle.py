"""`reduce_windows` and `moving` as plain indexing in PyTorch, for its autograd to differentiate.

It imports nothing from the package. Import it after `importorskip("torch")`.
"""

import math

import numpy as np
import reduce_oracle
import torch

PLACING = {"size", "axis", "stride", "padding", "dilation", "ceil_mode", "output_size", "edges"}
PLACING |= {"align", "border", "footprint"}
CVAL = -1


def _list_windows(function, shape, placing):
    """Give the result's shape, and the numbers of each window's elements. NaN stands for none."""
    windows = []

    def note(window):
        windows.append(window.ravel())
        return 0.0

    if function == "moving":
        placing = placing | {"cval": CVAL}
        if placing.get("footprint") is not None:
            placing["footprint"] = np.asarray(placing["footprint"]) != 0
    numbers = np.arange(math.prod(shape), dtype=float).reshape(shape)
    return getattr(reduce_oracle, function)(numbers, note, **placing).shape, windows


def _tap_weights(function, reducer, shape, position, placing):
    if placing.get("footprint") is not None:
        footprint = np.asarray(placing["footprint"], float)
        return footprint[footprint != 0]
    if function == "moving" or reducer not in ("sum", "mean"):
        return 1.0
    axes = reduce_oracle._axes(placing.get("axis"), len(shape))
    lengths, given = [shape[axis] for axis in axes], map(placing.get, ("size", "output_size"))
    widths = reduce_oracle._widths(lengths, *given, placing.get("ceil_mode"))
    if widths is None:
        return 1.0
    each = sorted(zip(axes, widths, strict=True))
    parts = [reduce_oracle.areas(shape[axis], *width)[1][position[axis]] for axis, width in each]
    return math.prod(np.ix_(*parts)).ravel()


def _quantile(x, q):
    def first_equal_to(value):
        return x[(x == value).nonzero()[0, 0]]

    if x.isnan().any():
        return x[x.isnan().nonzero()[0, 0]]
    ordered, position = x.detach().sort().values, (len(x) - 1) * q
    low, high = (first_equal_to(ordered[to(position)]) for to in (math.floor, math.ceil))
    return low if position % 1 == 0 else low * (1 - position % 1) + high * (position % 1)


def _statistic(reducer, x, y, weight, q, ddof):
    """Give None for a window that has no result."""
    quantiles = {"min": 0, "median": 0.5, "max": 1, "quantile": q}
    if reducer == "sum":
        return (weight * x).sum()
    if len(x) <= ddof or weight.sum() == 0:
        return None
    if reducer in quantiles:
        return _quantile(x, quantiles[reducer])
    mean = (weight * x).sum() / weight.sum()
    variance = (weight * (x - mean) ** 2).sum() / (weight.sum() - ddof)
    if reducer == "std":
        return variance.sqrt() if not (x == x[0]).all() else x.new_zeros(())
    if reducer == "cov":
        return ((x - mean) * (y - y.mean())).sum() / (len(x) - ddof)
    if reducer == "corr":
        constant = (x == x[0]).all() or (y == y[0]).all()
        return None if constant else torch.corrcoef(torch.stack([x, y]))[0, 1]
    return {"mean": mean, "var": variance}[reducer]


def statistic(function, array, reducer, **arguments):
    """Do what the function of that name does, in float64 and on the CPU."""
    placing = {name: value for name, value in arguments.items() if name in PLACING}
    shape, windows = _list_windows(function, tuple(array.shape), placing)
    cval, results = arguments.get("cval") or 0, []

    def flat(tensor, in_border):
        tensor = torch.ones(()) if tensor is None else tensor.cpu()
        elements = tensor.double().expand(array.shape).flatten()
        return torch.cat([elements, elements.new_tensor([in_border])])

    xs, ys = flat(array, cval), flat(arguments.get("other"), cval)
    weights = flat(arguments.get("weights"), 1)
    for position, window in zip(np.ndindex(shape), windows, strict=True):
        there = ~np.isnan(window)
        taps = torch.from_numpy(window[there].astype(np.int64))
        factors = _tap_weights(function, reducer, array.shape, position, placing) * there
        x, y, weight = xs[taps], ys[taps], weights[taps] * torch.from_numpy(factors[there])
        counts = weight != 0
        if arguments.get("skipna"):
            counts &= ~(x.isnan() | y.isnan() | weight.isnan())
        options = arguments.get("q"), arguments.get("ddof", 0)
        result = _statistic(reducer, x[counts], y[counts], weight[counts], *options)
        is_hole = arguments.get("keep_missing") and array[position].isnan()
        if result is None or is_hole or counts.sum() < (arguments.get("min_count") or 0):
            result = xs.new_tensor(math.nan)
        results.append(result)
    return torch.stack(results).reshape(shape)
