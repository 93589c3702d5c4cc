"""A GPU's kernels for ranks, modes and users' functions, against the reference kernels.

Calls are tiny in the simulator. Larger ones, with many tiles and blocks, need a real GPU.
"""

import sys

import numpy as np
import pytest
from backends import CPU_REFERENCE, CUDA_REFERENCE, CUDA_TUNED, SIMULATED
from reduce_checks import in_order, run, stored_in, weighted

from numba_pool import explain, moving, reduce_windows

NETWORK, OVERLAPPING = "sort_in_registers", "slide_through_ranks"
BISECT, SELECT = "bisect_keys", "radix_select"
HASH, MERGE, FUNCTION = "count_in_hash_table", "merge_hash_tables", "function_of_views"
SKIP, NODATA, SLOPE = {"skipna": True}, {"nodata": 2, "min_count": 3}, {"args": (3.0,)}
RING = np.array([[0, 1, 1, 1, 0], [1, 0, 0, 1, 1], [1, 1, 0, 0, 1], [1, 1, 1, 1, 0]])
DISK = np.hypot(*np.ogrid[-7:8, -7:8]) <= 7
COMB = np.arange(64) % 7 != 3


def strided(size, stride, padding=0, dilation=1):
    return {"size": size, "stride": stride, "padding": padding, "dilation": dilation}


def bordered(size, border, **more):
    return {"size" if np.ndim(size) < 2 else "footprint": size, "border": border} | more


# The kernel, the input's type and shape, the reducer, and the other arguments.
# fmt: off
TINY = [
    (NETWORK, "f4", (5, 6), "median", {"size": 3, "border": "omit"}),
    (NETWORK, "f4", (3, 4, 5), "quantile", bordered((2, 2, 3), "reflect", q=0.3, **SKIP)),
    (NETWORK, "u8", (4, 5), "median", bordered((2, 3), "constant", cval=2, dtype="u8", **NODATA)),
    (NETWORK, "u1", (3, 9), "median", bordered(RING[:3], ("wrap", "omit"), dtype="uint8")),
    (NETWORK, "f2", (7, 9), "median", strided(2, 2, 1, dilation=2) | SKIP),
    (NETWORK, "i2", (7, 2, 9), "mode", {"output_size": (3, 4), "axis": (0, 2), "nodata": 2}),
    (NETWORK, "f8", (4, 9), "mode", {"edges": [[0, 1, 4], [0, 2, 3, 9]]} | SKIP),
    (NETWORK, "i2", (2, 3), "median", bordered((1, 9), "mirror")),
    (NETWORK, "?", (3, 4), "mode", {"size": 1}),
    (OVERLAPPING, "f8", (30,), "median", bordered(52, "mirror", **SKIP)),
    (OVERLAPPING, "i8", (40,), "quantile", {"footprint": COMB, "border": "omit", "q": 1} | NODATA),
    (OVERLAPPING, "f8", (246,), "median", strided(51, 3, 0, dilation=2)),
    (OVERLAPPING, "f8", (30,), "mode", bordered(52, "mirror", **SKIP)),
    (OVERLAPPING, "i8", (40,), "mode", {"footprint": COMB, "border": "omit"} | NODATA),
    (BISECT, "f4", (11, 23), "median", {"size": (11, 10), "ceil_mode": True} | SKIP),
    (BISECT, "f4", (2, 110), "quantile", {"size": 110, "axis": 1, "q": 0.7}),
    (BISECT, "i1", (1, 3), "median", bordered(DISK, "nearest", **NODATA)),
    (BISECT, "i8", (70,), "median", {"edges": [0, 2, 70], "dtype": "int64"}),
    (BISECT, "u1", (5, 3, 7, 2), "median", {"size": (5, 3, 6), "axis": (0, 1, 2)}),
    (SELECT, "u1", (127, 131), "quantile", {"output_size": 1, "q": 0.4}),
    (HASH, "f4", (11, 23), "mode", {"size": (11, 10), "ceil_mode": True} | SKIP),
    (HASH, "f2", (2, 110), "mode", {"size": 110, "axis": 1}),
    (HASH, "i1", (1, 3), "mode", bordered(DISK, "constant", cval=-1, **NODATA)),
    (HASH, "u8", (2800,), "mode", {"edges": [0, 2, 2800]}),
    (MERGE, "i2", (91, 92), "mode", {"output_size": 1, "nodata": 2}),
    (FUNCTION, "f4", (5, 6), weighted, bordered((2, 3), ("omit", "wrap"), **NODATA, **SLOPE)),
    (FUNCTION, "i2", (7, 2, 5), weighted, strided(3, 2, 1, dilation=2) | {"axis": (0, 2)} | SLOPE),
    (FUNCTION, "f8", (4, 5), in_order, bordered(RING, "constant", cval=7, **SLOPE)),
]
LARGE = [
    (NETWORK, "f4", (301, 203), "median", {"size": 9, "border": "omit"}),
    (NETWORK, "f4", (31, 45, 57), "quantile", bordered((2, 3, 4), "reflect", q=0.3, **SKIP)),
    (NETWORK, "f8", (301, 203, 3), "median", bordered(7, "nearest", axis=(0, 1), **NODATA)),
    (NETWORK, "u1", (301, 203), "mode", {"size": 7, "border": "omit"}),
    (OVERLAPPING, "f4", (301, 203), "median", {"size": 15, "border": "omit"}),
    (OVERLAPPING, "f4", (301, 203), "median", strided((13, 17), (1, 2), 9, dilation=(3, 2))),
    (OVERLAPPING, "f8", (3, 10_003), "median", bordered(252, "wrap", axis=1, **SKIP)),
    (OVERLAPPING, "i8", (301, 203), "quantile", bordered(DISK, "omit", q=0.8, **NODATA)),
    (OVERLAPPING, "f8", (21, 25, 27, 2), "median", strided((5, 7, 6, 1), 1) | SKIP),
    (OVERLAPPING, "u1", (401, 403), "median", strided((51, 45), (2, 1), 20)),
    (OVERLAPPING, "u1", (301, 203), "mode", {"size": 15, "border": "omit"}),
    (OVERLAPPING, "f4", (301, 203), "mode", strided((13, 17), (1, 2), 9, dilation=(3, 2))),
    (OVERLAPPING, "f8", (3, 10_003), "mode", bordered(252, "wrap", axis=1, **SKIP)),
    (OVERLAPPING, "i1", (101, 103), "mode", bordered(DISK, "constant", cval=-1, **NODATA)),
    (OVERLAPPING, "f4", (401, 403), "mode", strided((51, 45), (2, 1), 20) | SKIP),
    (BISECT, "f4", (1030, 1003), "median", {"size": 11, "ceil_mode": True}),
    (BISECT, "f4", (1030, 1003), "median", {"size": 50, "ceil_mode": True} | SKIP),
    (BISECT, "f2", (1030, 1003), "quantile", {"size": 128, "q": 0.3} | SKIP),
    (BISECT, "i8", (365, 31, 33), "median", {"size": 365, "axis": 0, "dtype": "int64"}),
    (BISECT, "i2", (41, 45, 57), "median", strided((5, 7, 9), (4, 5, 6), 3, 2) | NODATA),
    (SELECT, "f8", (1530, 1503), "median", {"size": 100, "ceil_mode": True} | SKIP),
    (SELECT, "i2", (3, 2), "median", bordered((131, 141), ("wrap", "constant"), **NODATA)),
    (SELECT, "f4", (1030, 1003), "median", {"size": 256, "ceil_mode": True} | SKIP),
    (SELECT, "f4", (1030, 1003), "quantile", {"size": (1030, 150), "q": 0.7}),
    (SELECT, "u1", (1030, 1003), "quantile", {"output_size": 1, "q": 0.4}),
    (HASH, "f8", (1530, 1503), "mode", {"size": 100, "ceil_mode": True}),
    (HASH, "i1", (2, 3), "mode", bordered(DISK, "constant", cval=-1, **NODATA)),
    (HASH, "f4", (1030, 1003), "mode", {"size": 50, "ceil_mode": True} | SKIP),
    (HASH, "u8", (1030, 1003), "mode", {"size": 70}),
    (MERGE, "i2", (1030, 1003), "mode", {"output_size": 1, "nodata": 2}),
    (MERGE, "f8", (1030, 1003), "mode", {"size": (1030, 150)}),
    (FUNCTION, "f4", (701, 903), weighted, bordered((9, 7), ("omit", "wrap"), **NODATA, **SLOPE)),
    (FUNCTION, "i2", (701, 903), weighted, {"output_size": (300, 7)} | SLOPE),
    (FUNCTION, "f8", (301, 203), in_order, bordered(DISK, "constant", cval=7, **SLOPE)),
]
# fmt: on


def label(call):
    kernel, dtype, shape, reducer, _ = call
    return "-".join([kernel, getattr(reducer, "__name__", reducer), dtype, *map(str, shape)])


@pytest.fixture(autouse=True)
def quick_barriers():
    """The simulator polls its threads at a barrier, and holds the GIL for 5 ms at a time."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4 if SIMULATED else usual)
    yield
    sys.setswitchinterval(usual)


def ties_and_extremes(shape, dtype, skips):
    """A NaN that is not skipped makes every window over it NaN, so then there is only one."""
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x += rng.integers(0, 99, shape) / 64 * (rng.random(shape) < 0.5)
        x[rng.random(shape) < 0.05] = -0.0
        x[rng.random(shape) < 0.3 * skips] = np.nan
        x.flat[np.array([1, 2, -1]) % x.size] = np.inf, -np.inf, np.nan
    elif x.itemsize == 8:  # which no float holds
        x[rng.random(shape) < 0.4] += np.iinfo(dtype).max - 8
    return x


def check(kernel, x, reducer, arguments):
    function, results = moving if "border" in arguments else reduce_windows, []
    launches = explain(lambda: results.append(run(CUDA_TUNED, function, x, reducer, **arguments)))
    assert any(kernel in launch.kernel for launch in launches)
    has_huge_windows = not SIMULATED and x.size > 1000 * results[0].size  # too much for one thread
    reference = CPU_REFERENCE if has_huge_windows else CUDA_REFERENCE
    expected = run(reference, function, x, reducer, **arguments)
    if reducer in ("median", "mode"):
        np.testing.assert_array_equal(results[0], expected, strict=True)
    else:  # a GPU fuses the multiplications and additions
        tolerance = 4 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(results[0], expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize(
    "call", [*TINY, *(pytest.param(call, marks=pytest.mark.gpu) for call in LARGE)], ids=label
)
def test_each_kernel_agrees_with_the_reference(call):
    kernel, dtype, shape, reducer, arguments = call
    check(kernel, ties_and_extremes(shape, dtype, "skipna" in arguments), reducer, arguments)


@pytest.mark.parametrize(("reducer", "size"), [(weighted, (2, 3)), (in_order, RING)])
def test_a_function_gets_its_window_in_the_callers_order(reducer, size):
    x = stored_in((1, 0), ties_and_extremes((4, 5), "f8", False))
    check(FUNCTION, x, reducer, bordered(size, "mirror", **SLOPE))


@pytest.mark.parametrize(
    ("kernel", "reducer", "length"),
    [
        (NETWORK, "median", 6),
        (NETWORK, "mode", 6),
        (BISECT, "median", 102),
        (HASH, "mode", 102),
        pytest.param(SELECT, "median", 20_002, marks=pytest.mark.gpu),
    ],
)
def test_windows_of_extremes_and_of_nothing(kernel, reducer, length):
    """The two middle values differ in their first digit, and tie for the mode."""
    rows = [[-np.inf, np.inf], [-1e-40, 3e38], [np.inf, np.nan], [np.nan, np.nan]]
    x = np.tile(np.float32(rows), length // 2)
    check(kernel, x, reducer, {"size": length, "axis": 1} | SKIP)


@pytest.mark.parametrize("length", [70, pytest.param(9001, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("apart", [1, 30, 60])
def test_moving_modes_of_values_that_each_come_twice(apart, length):
    """There are more of them than a histogram has bins, and some windows hold no pair."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(length * apart).reshape(length, 1, apart).repeat(2, axis=1)
    x = pairs.ravel()[:length].astype(np.float64)
    check(OVERLAPPING, x, "mode", bordered(52, "omit"))


@pytest.mark.gpu
def test_a_moving_mode_with_more_ties_than_16_bits_count():
    x = (np.arange(300_000) // 100_000).astype(np.uint8)
    results = []
    launches = explain(lambda: results.append(run(CUDA_TUNED, moving, x, "mode", 70_001)))
    assert OVERLAPPING in launches[-1].kernel
    np.testing.assert_array_equal(results[0], x)


@pytest.mark.gpu
@pytest.mark.parametrize(("kernel", "reducer"), [(SELECT, "median"), (MERGE, "mode")])
def test_one_window_of_millions_of_different_values(kernel, reducer):
    x = np.random.default_rng(0).permutation(2**21).astype(np.int32) - 2**20
    x[:2] = x[2]
    expected = np.median(x) if reducer == "median" else x[2]
    assert run(CUDA_TUNED, reduce_windows, x, reducer, x.size).tolist() == [expected]
    launches = explain(run, CUDA_TUNED, reduce_windows, x, reducer, x.size)
    assert kernel in launches[-1].kernel
