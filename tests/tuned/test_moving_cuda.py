"""A GPU's kernels for overlapping windows, against its twins.

Each call is tiny in the simulator, with the kernels' limits shrunk, and large on a real GPU.
"""

import weakref

import numpy as np
import pytest
from backends import CUDA_REFERENCE, CUDA_TUNED
from hypothesis import given, settings
from hypothesis import strategies as st
from tuned_checks import assert_same_bits, awkward

import numba_pool
from numba_pool import moving, reduce_windows
from numba_pool._engine.arrays.libraries import Place
from numba_pool._engine.devices.gpu import Prepared

STRIPS, SLIDING, FOOTPRINT = "fold_strip", "slide_segments", "fold_footprint"
NETWORK, RANKING = "sort_in_registers", "slide_through_ranks"
TINY = {
    "cuda_strips__ROWS": 4,
    "cuda_strips__WARP": 4,
    "cuda_strips__BLOCK": 16,
    "cuda_sliding__SEGMENT": 4,
    "cuda_sliding__MANY": 3,
    "cuda_network__MOST_BYTES": 48,
    "cuda_ranked__TILE": 64,
    "cuda_ranked__SCRATCH": 256,
    "cuda_ranked__LEAST_OVERLAP": 2,
    "cuda_rims__BLOCK": 4,
    "stages__RUN": 4,
}
SKIP, NODATA = {"skipna": True}, {"nodata": 2, "min_count": 3}
RING = np.array([[0, 1, 1, 1, 0], [1, 0, 0, 1, 1], [1, 1, 0, 0, 1], [1, 1, 1, 1, 0]])
DISK = np.hypot(*np.ogrid[-7:8, -7:8]) <= 7


def strided(size, stride, padding):
    return {"size": size, "stride": stride, "padding": padding}


# The kernel, the type, the reducer and its arguments, and then a tiny call and a large one.
# fmt: off
CALLS = [
    (STRIPS, "f4", "max", {}, ((2, 5, 19), {"size": (3, 3), "axis": (1, 2)}),
        ((3, 301, 703), {"size": (3, 3), "axis": (1, 2)})),
    (STRIPS, "f4", "mean", SKIP, ((7, 13), {"size": (5, 6)}), ((301, 703), {"size": (31, 101)})),
    (STRIPS, "u1", "mean", {"dtype": "uint8"}, ((5, 7, 2), {"size": (4, 3), "axis": (0, 1)}),
        ((301, 203, 3), {"size": (7, 12), "axis": (0, 1)})),
    (STRIPS, "f4", "std", {"ddof": 1}, ((6, 9), {"size": 3, "align": "trailing"}),
        ((301, 703), {"size": 15, "align": "trailing"})),
    (STRIPS, "i8", "min", NODATA, ((4, 9), {"size": (2, 5), "border": "wrap"}),
        ((301, 90), {"size": (2, 5), "border": "wrap"})),
    (SLIDING, "f4", "max", {}, ((41,), {"size": 38}), ((100_003,), {"size": 1001})),
    (SLIDING, "f4", "mean", {}, ((4, 2, 3, 6), {"size": (3, 3, 4), "axis": (0, 2, 3)}),
        ((31, 2, 45, 57), {"size": (9, 3, 12), "axis": (0, 2, 3)})),
    (SLIDING, "f8", "var", SKIP, ((27, 4), {"size": 21, "axis": 0}),
        ((1003, 37), {"size": 252, "axis": 0})),
    (SLIDING, "u8", "sum", NODATA, ((3, 17), {"size": (10**9, 10**9), "align": "trailing"}),
        ((30, 170), {"size": (10**9, 10**9), "align": "trailing"})),
    (SLIDING, "f2", "mean", {"min_count": 9}, ((2, 30), strided((1, 13), (1, 2), (0, 6))),
        ((7, 9000), strided((1, 700), (1, 7), (0, 695)))),
    (FOOTPRINT, "f4", "mean", SKIP, ((6, 7), {"footprint": RING}),
        ((301, 203), {"footprint": DISK})),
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
    ("merge_runs", "f4", "mean", SKIP, ((7, 9), {"output_size": 1}),
        ((701, 903), {"output_size": 1})),
    ("merge_runs", "i2", "var", {"dtype": "f4"}, ((7, 9, 2), {"output_size": 1, "axis": (0, 1)}),
        ((301, 203, 2), {"output_size": 1, "axis": (0, 1)})),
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
    if kernel == "merge_runs" and x.dtype.kind == "f":
        x[np.isinf(x)] = 1
    expected, _ = run_on(CUDA_REFERENCE, function, x, reducer, **windows, **options)
    result, name = run_on(CUDA_TUNED, function, x, reducer, **windows, **options)
    assert kernel in name
    if reducer in ("max", "min", "median") or expected.dtype.kind != "f":
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        tolerance = 16 * np.finfo(expected.dtype).eps if dtype != "f2" else 2**-10
        np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize(
    ("kernel", "small", "large"),
    [(STRIPS, (1, 6, 7), (5, 97, 301)), (SLIDING, (1, 4, 5, 5), (2, 21, 33, 47))],
)
def test_pooling_slides_too_and_keeps_its_ties_and_divisors(kernel, small, large, tiny, limits):
    limits(**TINY if tiny else {})
    shape, size = (small, 4) if tiny else (large, 7)
    maximum, average = (getattr(numba_pool, f"{n}_pool{len(shape) - 1}d") for n in ("max", "avg"))
    x = awkward(shape, 0).clip(None, 0)  # so most maxima are one zero or the other
    x[np.random.default_rng(0).random(shape) < 0.3] = -0.0
    x.flat[[0, 1]] = np.nan, -np.nan
    for function, more in (maximum, ()), (average, (False, True)), (average, (False, False)):
        expected, _ = run_on(CUDA_REFERENCE, function, x, size, 1, 2, *more)
        result, name = run_on(CUDA_TUNED, function, x, size, 1, 2, *more)
        assert (SLIDING if function is maximum else kernel) in name
        if function is maximum:
            assert_same_bits(result, expected)
        else:
            np.testing.assert_allclose(result, expected, 1e-6)


@pytest.mark.parametrize("size", [5, 51, 10**9])
@pytest.mark.parametrize("shape", [(100_000,), (300, 400), (90, 90, 90), (200, 200, 5)], ids=str)
def test_a_moving_fold_holds_at_most_three_arrays_of_states(shape, size, monkeypatch):
    allocate, changes = Place.scratch, [0]

    def scratch(place, spec):
        view, size = allocate(place, spec), spec.size * spec.dtype.itemsize
        changes.append(size)
        weakref.finalize(view.owner, changes.append, -size)
        return view

    monkeypatch.setattr(Place, "scratch", scratch)
    monkeypatch.setattr(Prepared, "__call__", lambda *_: None)  # no kernel allocates
    x = np.zeros(shape)
    moving(CUDA_TUNED.upload(x), "mean", size)
    peak = np.cumsum(changes).max()
    assert (len(shape) == 3) * x.nbytes <= peak <= 3 * x.nbytes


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
    reducer, skips = draw(st.sampled_from(["max", "mean", "median"])), draw(st.booleans())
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
