"""What the tests of `reduce_windows` and `moving` share: kinds of call, data, and the comparison.

A reducer, its types and its way to mark what is missing make a kernel to compile. So tests draw on
the few `KINDS`, which cover those in pairs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pytest
import reduce_oracle
from backends import BACKENDS, CPU_TUNED
from cases import assert_same
from hypothesis import assume
from hypothesis import strategies as st

from numba_pool import explain, moving, reduce_windows

nan, inf = math.nan, math.inf
BORDERS = "omit", "reflect", "mirror", "nearest", "wrap", "constant"


def weighted(window, slope):
    """Tells the axes of its window apart, and their ends."""
    total = 0.0
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            value = window[row, column]
            total += (value if value == value else -7.0) * (slope * row + column + 1)
    return total if window[0, 0] != 5 else math.nan


def in_order(window, slope):
    """The same for the window of a footprint."""
    total = 0.0
    for place in range(len(window)):
        value = window[place]
        total += (value if value == value else -7.0) * (slope * place + 1)
    return total


class Kind(NamedTuple):
    reducer: Any
    dtype: str
    missing: str = ""  # "nodata" or "mask"
    target: str | None = None
    second: str = ""  # "weights", "other", or "taps" for weights by area or in a footprint

    def __str__(self):
        name = getattr(self.reducer, "__name__", self.reducer)
        return "-".join(filter(None, (name, *self[1:])))


MEAN, MEDIAN = Kind("mean", "float32", "nodata"), Kind("median", "float32", "nodata")
MASKED, WEIGHTED = Kind("min", "int8", "mask"), Kind(weighted, "float32", "nodata")
KINDS = [
    MEAN,
    MEDIAN,
    MASKED,
    WEIGHTED,
    Kind("max", "float32"),
    Kind("sum", "int64"),
    Kind("sum", "uint8", "nodata", "uint8"),
    Kind("std", "float64"),
    Kind("count", "float16", "nodata"),
    Kind("quantile", "float64", "mask"),
    Kind("mode", "uint64", "nodata"),
]
# Kinds with a second input, weights for taps, or a position for a result.
PAIRED_KINDS = [
    Kind("mean", "float32", "nodata", second="weights"),
    Kind("sum", "int16", second="taps"),
    Kind("mean", "float64", "mask", second="taps"),
    Kind("std", "float64", second="weights"),
    Kind("cov", "int16", "nodata", second="other"),
    Kind("corr", "float64", "mask", second="other"),
    Kind("argmax", "float32", "nodata"),
    Kind("argmin", "uint8", "mask"),
]
# The CPU's tuned kernels are several for each kind, and know only a reducer's record.
with_kinds = pytest.mark.parametrize(
    ("backend", "kind"),
    [
        (backend, kind)
        for backend in BACKENDS
        for kind in ([MEAN, MEDIAN, WEIGHTED] if backend == CPU_TUNED else KINDS)
        if backend.device == "cpu" or kind.missing != "mask"
    ],
    ids=str,
)


def run(backend, function, array, *args, **kwargs):
    with backend.active():
        result = function(backend.place({"input": array})["input"], *args, **kwargs)
    return result if np.ma.isMaskedArray(result) else backend.download(result)


def kernels(backend, function, array, *args, **kwargs):
    """Name the kernels that a call launches."""
    launches = explain(run, backend, function, array, *args, **kwargs)
    assert all(launch.reason for launch in launches)
    return [launch.kernel.partition("[")[0] for launch in launches]


def assert_agrees(result, expected):
    assert np.ma.isMaskedArray(result) == np.ma.isMaskedArray(expected)
    np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    assert_same(np.ma.filled(result, 0), np.ma.filled(expected, 0), exact=False)


def expected_of(function, *args, **kwargs):
    return getattr(reduce_oracle, function.__name__)(*args, **kwargs)


def check(backend, function, array, *args, **kwargs):
    """Compare a call of `reduce_windows` or `moving` with the oracle's, and give its result."""
    result = run(backend, function, array, *args, **kwargs)
    assert_agrees(result, expected_of(function, array, *args, **kwargs))
    return result


def assert_stored_alike(result, array):
    kept = [a for a in range(array.ndim) if min(array.shape[a], result.shape[a]) > 1]
    ours, theirs = (sorted(kept, key=each.strides.__getitem__) for each in (result, array))
    assert ours == theirs


def stored_in(order, array):
    return array.transpose(order).copy().transpose(np.argsort(order).tolist())


def values(shape, dtype, seed=0, specials=0.1):
    """Few values, so that there are ties, and among them the type's extremes."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        rare = np.array([low, high, high - 1], dtype)
    else:
        rare = np.array([nan, nan, nan, inf, -inf]).astype(dtype)
    array = generator.integers(0, 6, shape).astype(dtype)
    return np.where(generator.random(shape) < specials, generator.choice(rare, shape), array)


def _draw_array(draw, kind, rank, longest):
    """Draw an array in some memory order, and the axes to pool."""
    ndim = rank + draw(st.integers(0, 2))
    axes = draw(st.permutations(range(ndim)))[:rank]
    most = round(longest ** (1 / rank))
    shape = [draw(st.integers(1, most if axis in axes else 2)) for axis in range(ndim)]
    seed, order = draw(st.integers(0, 99)), draw(st.permutations(range(ndim)))
    specials = draw(st.sampled_from([0.02, 0, 0.4]))
    array = stored_in(order, values(shape, kind.dtype, seed, specials))
    if kind.missing == "mask":
        array = np.ma.MaskedArray(array, values(shape, "int8", seed + 1) < 3)
    return array, [axis - ndim * (axis % 2) for axis in axes]


def _draw_statistic(draw, kind, elements):
    """Draw the arguments that both functions take, for windows of so many elements."""
    arguments = {"reducer": kind.reducer, "dtype": kind.target}
    if kind.missing == "nodata":
        arguments["nodata"] = draw(st.sampled_from([1, 0, 255]))
    if callable(kind.reducer):
        arguments["args"] = (draw(st.sampled_from([3.0, 0.5])),)
    else:
        arguments["skipna"] = draw(st.booleans())
    if kind.reducer == "quantile":
        arguments["q"] = draw(st.sampled_from([0.3, 0, 0.75, 1]))
    if kind.reducer in ("std", "cov") and kind.second != "weights":
        arguments["ddof"] = draw(st.integers(0, 2))
    if kind.reducer != "count" and (kind.missing or "float" in kind.dtype):
        arguments["min_count"] = draw(st.none() | st.integers(0, min(elements, 9)))
    return arguments


def _draw_second(draw, kind, shape):
    """Draw weights or `other`, in some memory order, and constant along some axes."""
    if kind.second not in ("weights", "other"):
        return {}
    shape = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.integers(0, 1)) :]
    second = values(shape, "float32", draw(st.integers(100, 199)), specials=0)
    if draw(st.booleans()):
        second = np.where(values(shape, "int8", 7, specials=0.1) < 0, np.float32(nan), second)
    return {kind.second: stored_in(draw(st.permutations(range(len(shape)))), second)}


def draw_shrinking(draw, kind, longest):
    """Draw an array, and arguments of `reduce_windows` that fit it."""
    rank = 2 if callable(kind.reducer) else draw(st.integers(1, 3))
    array, axes = _draw_array(draw, kind, rank, longest)
    sizes = [array.shape[axis] for axis in axes]

    def each(low, high):
        return [draw(st.integers(low, high or size + 1)) for size in sizes]

    ways = ["size", "size", "size", "output_size", "edges"]
    if kind.second == "taps":
        ways = ["output_size", "fraction"]
    elif kind.reducer in ("sum", "mean") and not kind.second:
        ways.remove("output_size")  # which weights by area, and so needs other kernels
    way = draw(st.sampled_from(ways))
    if way == "fraction":
        widths = [draw(st.sampled_from([2.5, 4 / 3, 0.75, 1])) for _ in axes]
        assume(max(widths) != min(widths) or widths[0] != 1)
        assume(all(width <= size for width, size in zip(widths, sizes, strict=True)))
        arguments = {"size": widths, "ceil_mode": draw(st.booleans()), "axis": axes}
        return array, arguments | _draw_statistic(draw, kind, 1)
    if way == "size":
        arguments = {"size": each(1, None), "stride": each(1, 3), "ceil_mode": draw(st.booleans())}
        pairs = list(zip(each(0, 2), each(0, 2), strict=True))
        arguments["padding"] = draw(st.sampled_from([0, "same", pairs]))
        arguments["dilation"] = draw(st.sampled_from([1, 1, each(1, 3)]))
    elif way == "output_size":
        arguments = {way: [draw(st.none() | st.integers(1, 5)) for _ in axes]}
    else:
        cuts = [st.sets(st.integers(0, size), min_size=2, max_size=5).map(sorted) for size in sizes]
        arguments = {way: [draw(st.none() | each) for each in cuts]}
    try:
        windows = reduce_oracle.windows(sizes, **arguments)
    except ValueError:
        assume(False)
    elements = math.prod(max(map(len, along)) for along in windows)
    arguments |= {"axis": axes} | _draw_second(draw, kind, array.shape)
    return array, arguments | _draw_statistic(draw, kind, elements)


def draw_moving(draw, kind, longest):
    """The same for `moving`, whose windows may be even, or many times as long as an axis."""
    shaped = kind.second == "taps" or draw(st.booleans())
    rank = 2 if callable(kind.reducer) and not shaped else draw(st.integers(1, 3))
    array, axes = _draw_array(draw, kind, rank, longest)
    sizes = [draw(st.integers(1, (11, 6, 3)[rank - 1])) for _ in axes]
    arguments = {"size": sizes, "axis": axes, "cval": draw(st.sampled_from([2, 0, 1]))}
    for name, choices in ("align", ["center", "trailing", 0]), ("border", BORDERS):
        one = st.sampled_from(choices)
        arguments[name] = draw(one | st.lists(one, min_size=rank, max_size=rank))
    picked = np.ones(sizes, bool)
    if shaped:
        picked = np.random.default_rng(draw(st.integers(0, 99))).random(sizes) < 0.6
        assume(picked.any())
        arguments |= {"size": None, "footprint": picked}
    if kind.second == "taps":
        arguments["footprint"] = picked * np.resize([0.5, 2, -1, 3.25], sizes)
    if kind in PAIRED_KINDS:
        arguments |= {"keep_missing": draw(st.booleans())} | _draw_second(draw, kind, array.shape)
    arguments |= _draw_statistic(draw, kind, picked.sum())
    return array, arguments | ({"reducer": in_order} if shaped and callable(kind.reducer) else {})


DRAW = {reduce_windows: draw_shrinking, moving: draw_moving}
both_functions = pytest.mark.parametrize("function", DRAW, ids=lambda each: each.__name__)
