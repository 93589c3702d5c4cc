"""A GPU's kernels for overlapping windows, against its twins.

Each call is tiny in the simulator, with the kernels' limits shrunk, and large on a real GPU.
"""

import numpy as np
import pytest
from backends import CUDA_REFERENCE, CUDA_TUNED
from hypothesis import given, settings
from hypothesis import strategies as st

import numba_pool
from numba_pool import moving, reduce_windows

NETWORK, RANKING = "sort_in_registers", "slide_through_ranks"
TINY = {
    "cuda_network__MOST_BYTES": 48,
    "cuda_ranked__TILE": 64,
    "cuda_ranked__SCRATCH": 256,
    "cuda_ranked__LEAST_OVERLAP": 2,
    "cuda_rims__BLOCK": 4,
}
SKIP, NODATA = {"skipna": True}, {"nodata": 2, "min_count": 3}
RING = np.array([[0, 1, 1, 1, 0], [1, 0, 0, 1, 1], [1, 1, 0, 0, 1], [1, 1, 1, 1, 0]])
DISK = np.hypot(*np.ogrid[-7:8, -7:8]) <= 7


def strided(size, stride, padding):
    return {"size": size, "stride": stride, "padding": padding}


# The kernel, the type, the reducer and its arguments, and then a tiny call and a large one.
# fmt: off
CALLS = [
    (NETWORK, "f4", "median", {}, ((5, 6), {"size": 3}), ((301, 203), {"size": 9})),
    (NETWORK, "f4", "quantile", SKIP | {"q": 0.3}, ((3, 4, 5), {"size": (2, 2, 3)}),
        ((31, 45, 57), {"size": (2, 3, 4)})),
    (NETWORK, "u8", "median", NODATA | {"dtype": "uint64"}, ((4, 5), {"size": (2, 3)}),
        ((301, 203), {"size": (5, 6)})),
    (NETWORK, "u1", "median", {"dtype": "uint8"}, ((3, 9), {"footprint": RING[:3]}),
        ((301, 203), {"footprint": RING})),
    (NETWORK, "f2", "median", SKIP, ((7, 9), strided(2, 2, 1) | {"dilation": 2}),
        ((301, 203), strided(4, 3, 2) | {"dilation": 2})),
    (RANKING, "f4", "median", {}, ((9, 7), {"size": 4}), ((301, 203), {"size": 15})),
    (RANKING, "f4", "quantile", SKIP | {"q": 0.9}, ((2, 60), {"size": 14, "axis": 1}),
        ((3, 10_003), {"size": 252, "axis": 1})),
    (RANKING, "i8", "median", NODATA | {"dtype": "int64"}, ((7, 8), {"footprint": RING}),
        ((301, 203), {"footprint": DISK})),
    (RANKING, "f8", "median", SKIP, ((2, 4, 4, 2), {"size": (2, 3, 4), "axis": (0, 1, 2)}),
        ((21, 25, 27, 2), {"size": (5, 7, 6), "axis": (0, 1, 2)})),
    (RANKING, "u1", "median", {}, ((14, 13), strided(5, (2, 1), 2)),
        ((301, 403), strided((51, 45), (3, 2), 20))),
]
# fmt: on
SIZES = [pytest.param(True, id="tiny"), pytest.param(False, id="large", marks=pytest.mark.gpu)]


def ties_and_extremes(shape, dtype, skips):
    """A NaN that is not skipped would spoil every large window, so then there are few."""
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x += rng.integers(0, 99, shape) / 64 * (rng.random(shape) < 0.5)
        x[rng.random(shape) < 0.3 * skips] = np.nan
        x.flat[np.array([1, 2, -1]) % x.size] = np.inf, -np.inf, np.nan
    elif x.itemsize == 8:  # which no float holds
        x[rng.random(shape) < 0.4] += np.iinfo(dtype).max - 8
    return x


def run_on(backend, function, x, *args, **kwargs):
    results, placed = [], backend.upload(x)
    with backend.active():
        launches = numba_pool.explain(lambda: results.append(function(placed, *args, **kwargs)))
    return backend.download(results[0]), launches[-1].kernel


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize("call", CALLS, ids=lambda call: "-".join(call[:3]))
def test_each_kernel_gives_the_result_of_the_twins(call, tiny, limits):
    kernel, dtype, reducer, options, *sizes = call
    shape, windows = sizes[not tiny]
    limits(**TINY if tiny else {})
    if any(call is each for each in CALLS[1::3]):  # the offsets of a huge array
        limits(cuda_grid__NARROW_LIMIT=0)
    function = reduce_windows if {"stride", "output_size"} & set(windows) else moving
    x = ties_and_extremes(shape, dtype, "skipna" in options)
    expected, _ = run_on(CUDA_REFERENCE, function, x, reducer, **windows, **options)
    result, name = run_on(CUDA_TUNED, function, x, reducer, **windows, **options)
    assert kernel in name
    if reducer in ("max", "min", "median") or expected.dtype.kind != "f":
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        tolerance = 16 * np.finfo(expected.dtype).eps if dtype != "f2" else 2**-10
        np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)


@st.composite
def drawn_calls(draw):
    """Draw windows on any of up to four axes, which are stored in any order."""
    rank = draw(st.integers(1, 4))
    shape = [draw(st.integers(1, (40, 11, 6, 4)[rank - 1])) for _ in range(rank)]
    axes = draw(st.lists(st.sampled_from(range(rank)), min_size=1, max_size=3, unique=True))
    size = [draw(st.integers(1, shape[axis] + 3)) for axis in axes]
    function, windows = moving, {"size": size, "align": draw(st.sampled_from([None, "trailing"]))}
    if (kind := draw(st.sampled_from(["box", "footprint", "strided"]))) == "footprint":
        picked = np.random.default_rng(draw(st.integers(0, 99))).random(size) < 0.6
        picked.flat[0] = True
        windows = {"footprint": picked}
    elif kind == "strided":
        strides = [draw(st.integers(1, 3)) for _ in axes]
        function, windows = reduce_windows, strided(size, strides, [(k - 1, k // 2) for k in size])
    reducer, skips = draw(st.sampled_from(["median"])), draw(st.booleans())
    order = draw(st.permutations(range(rank)))
    x = ties_and_extremes([shape[axis] for axis in order], "f8", skips).transpose(np.argsort(order))
    return function, x, reducer, windows | {"axis": axes, "skipna": skips}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(call=drawn_calls())
def check_drawn_calls(call):
    function, x, reducer, arguments = call
    expected, _ = run_on(CUDA_REFERENCE, function, x, reducer, **arguments)
    result, _ = run_on(CUDA_TUNED, function, x, reducer, **arguments)
    np.testing.assert_allclose(result, expected, 1e-13, 1e-13, strict=True)


def test_any_windows_on_any_axes(limits):
    limits(**TINY)
    check_drawn_calls()
