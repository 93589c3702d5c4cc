"""The CPU's tuned kernels for ranks and modes."""

import re

import numba
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from reduce_checks import stored_in, values

from numba_pool import explain, moving, reduce_windows, use_kernels
from numba_pool._engine.devices import cpu
from numba_pool.tuned.exchanges import exchanges

DISK = np.hypot(*np.mgrid[-8:9, -10:9]) <= 8.5
RING = np.hypot(*np.mgrid[-3:4, -3:4]).round() == 3
SCATTERED = np.random.default_rng(0).random((5, 6, 7)) < 0.8
BLOCKS = {"stride": None}

# Shapes, and windows on them. Together they reach every layout of a tile, and span several tiles.
SMALL = [
    ((1,), {"size": 1}),
    ((14, 45), {"size": 3}),
    ((70, 700), {"size": (3, 2), "border": ("reflect", "omit")}),
    ((40, 600), {"size": 3}),
    ((30, 200, 3), {"size": 3, "axis": (0, 1), "border": "reflect"}),
    ((40_000,), {"size": 6, "align": "trailing"}),
    ((3, 2), {"size": (5, 4), "border": ("mirror", "wrap")}),
    ((12, 15, 3), {"size": 3, "axis": (0, 1), "border": "constant", "cval": 3}),
    ((8, 3, 20), {"size": 3, "axis": (0, 2), "border": "nearest"}),
    ((2, 4, 2, 5, 2, 6, 2), {"size": 2, "axis": (1, 3, 5)}),
    ((9, 300), {"size": 5, "axis": 0}),
    ((14, 45), {"footprint": RING}),
    ((1, 45), {"footprint": RING}),
    ((14, 45), {"size": 3, "stride": (2, 1), "dilation": 2, "padding": 1}),
    ((30, 200, 2), {"size": (2, 3, 1), "stride": 1, "dilation": (3, 40, 1), "padding": "same"}),
    ((14, 45), {"size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ((14, 200), {"size": 2, "stride": (5, 70)}),
    ((6, 12, 37), {"size": 2} | BLOCKS),
    ((400, 9), {"size": 9, "axis": 1} | BLOCKS),
    ((12, 14, 70), {"size": 3, "axis": (0, 1)} | BLOCKS),
    ((23, 50), {"output_size": (4, 19)}),
    ((5, 4, 3), {"output_size": (7, 3), "axis": (0, 1)}),
    ((9, 30), {"edges": [[0, 2, 9], [1, 4, 5, 17, 30]]}),
]
LARGE = [
    ((5000,), {"size": 201, "align": "trailing"}),
    ((70, 40), {"size": (31, 8), "border": "wrap"}),
    ((8, 300), {"size": (12, 17), "border": ("constant", "omit"), "cval": 1}),
    ((9, 11, 13), {"size": (5, 6, 7)}),
    ((2, 20, 2, 21, 3), {"size": 16, "axis": (1, 3)}),
    ((19, 23), {"size": 10**9}),
    ((19, 23), {"size": 10**6, "stride": 1, "padding": "same"}),
    ((30, 33), {"footprint": DISK}),
    ((3, 2), {"footprint": DISK, "border": "reflect"}),
    ((9, 11, 13), {"footprint": SCATTERED}),
    ((60, 70), {"size": (19, 22), "stride": (2, 3), "padding": "same"}),
    ((40, 60), {"size": 15, "stride": (1, 2), "dilation": (2, 3), "padding": "same"}),
    ((8, 900), {"size": (2, 300), "stride": (3, 2)}),
]
SEPARATE = [
    ((3, 6100), {"size": 3000, "axis": 1, "ceil_mode": True} | BLOCKS),
    ((130, 150, 3), {"size": 60, "axis": (0, 1), "stride": 50, "padding": 4}),
    ((5000,), {"size": 2100, "stride": 3000, "dilation": 2, "padding": 900}),
    ((4000,), {"edges": [*range(100), 4000]}),
    ((100, 130), {"output_size": (2, 1)}),
]


def call(array, reducer, windows, **options):
    """Windows that are placed by more than a size or a footprint go to `reduce_windows`."""
    function = reduce_windows if {"stride", "output_size", "edges"} & set(windows) else moving
    return function(array, reducer, **windows, **options)


def run_tuned(array, reducer, windows, **options):
    """Give a call's result, and the names of the tuned kernels that made it."""
    results = []
    with use_kernels("tuned"):
        launches = explain(lambda: results.append(call(array, reducer, windows, **options)))
    return results[0], {
        name for each in launches for name in re.findall(r"tuned\.(\w+)", each.kernel)
    }


def assert_identical(result, expected):
    np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    result, expected = np.ma.filled(result, 0), np.ma.filled(expected, 0)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(result[result == 0]), False)


def compare_with_reference(array, reducer, windows, **options):
    with use_kernels("reference"):
        expected = call(array, reducer, windows, **options)
    result, kernels = run_tuned(array, reducer, windows, **options)
    assert "write_results" in kernels
    assert_identical(result, expected)
    return kernels


def with_holes(shape, seed):
    """Give ties, NaN, infinities, both zeros and a mask, but holes only near the end."""
    rng = np.random.default_rng(seed)
    later = np.indices(shape)[0] >= shape[0] * 0.9
    awkward = values(shape, "float32", seed, specials=0.02) * rng.choice(np.float32([1, -1]), shape)
    noise = rng.standard_normal(shape, np.float32)
    array = np.where(later | (rng.random(shape) < 0.3) & np.isfinite(awkward), awkward, noise)
    return np.ma.array(array, mask=later & (rng.random(shape) < 0.3))


@pytest.mark.parametrize(
    ("reducer", "cases", "kernel"),
    [
        ("quantile", SMALL, "sorting_network"),
        ("quantile", LARGE, "sliding_rank_set"),
        ("quantile", SEPARATE, "radix_selection"),
        ("mode", SMALL, "sorting_network"),
        ("mode", LARGE, "sliding_histogram"),
        ("mode", SEPARATE, "counted_mode"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_floats_with_holes_agree_with_the_reference(reducer, cases, kernel):
    ran = set()
    for seed, (shape, windows) in enumerate(cases):
        array = with_holes(shape, seed)
        variants = [
            (array, 0.37, {"nodata": 2, "skipna": True}),
            (array, 1, {"nodata": 4}),
            (array.round(), 0.5, {"nodata": 1, "min_count": min(array.size, 3)}),  # few values
        ]
        # The reference kernel is slow on large windows, so they take the variants in turns.
        for data, q, options in [variants[seed % 3]] if cases is LARGE else variants:
            options |= {"q": q} if reducer == "quantile" else {}
            ran |= compare_with_reference(data, reducer, windows, **options)
    assert kernel in ran


@pytest.mark.parametrize(
    ("cases", "kernel"), [(SMALL, "unrolled_network"), (LARGE, "column_histograms")], ids=["", ""]
)
def test_medians_of_bytes_agree_with_the_reference(cases, kernel):
    ran = set()
    for seed, (shape, windows) in enumerate(cases):
        noise = np.random.default_rng(seed).integers(-128, 128, shape, np.int8)
        array = np.where(noise % 2, noise, values(shape, "int8", seed, specials=0.5))
        ran |= compare_with_reference(np.asarray(array, order="CF"[seed % 2]), "median", windows)
    assert kernel in ran


@pytest.mark.parametrize("size", [7, 8, 9, 24, 25, pytest.param(48, marks=pytest.mark.slow)])
def test_filling_a_window_up_does_not_move_its_median(size):
    signal = np.random.default_rng(size).integers(-128, 128, 500, np.int8)
    result, kernels = run_tuned(signal, "median", {"size": size, "stride": 1})
    assert kernels & {"unrolled_network", "unrolled_network_with_holes"}
    assert_identical(result, np.median(sliding_window_view(signal, size), axis=1))


def test_a_mode_that_leaves_at_every_move_is_found_again():
    ramp = np.ma.array(np.arange(10, 3000, dtype=np.float32), mask=False)
    result, kernels = run_tuned(ramp, "mode", {"size": 700, "stride": 1}, nodata=2)
    assert "sliding_histogram" in kernels
    assert_identical(result, ramp[:-699])  # all tie, so the smallest wins


@pytest.mark.parametrize("reducer", ["median", "mode"])
@pytest.mark.parametrize(
    ("dtype", "labels"),
    [
        ("int8", [-128, -1, 0, 127]),
        ("int64", range(-40, 900)),
        ("int64", [-(2**63), 7, 2**40, 2**63 - 1]),
        ("int64", range(0, 2**40, 2**27)),
    ],
    ids=["bytes", "close together", "a few far apart", "many far apart"],
)
def test_large_blocks_of_labels_agree_with_the_reference(reducer, dtype, labels):
    generator = np.random.default_rng(0)
    data = generator.choice(np.array(labels, dtype), (5, 12_000))
    mask = generator.random(data.shape) < np.array([[0], [0], [0.3], [0.999], [1]])
    windows = {"size": 3000, "axis": 1} | BLOCKS
    kernels = compare_with_reference(np.ma.array(data, mask=mask), reducer, windows, dtype=dtype)
    assert kernels & {"radix_selection", "counted_mode"}


def test_small_medians_of_long_rows_are_stored_at_once():
    image = np.random.default_rng(0).integers(-128, 128, (70, 603), np.int8)
    result, kernels = run_tuned(image, "median", {"size": 3, "stride": 1})
    assert "unrolled_network" in kernels
    assert_identical(result, np.median(sliding_window_view(image, (3, 3)), axis=(2, 3)))


@pytest.mark.parametrize("size", [(3, 3), (2, 4)])
def test_the_unrolled_network_leaves_holes_out(size):
    array = with_holes((300, 70), 0)
    for options in {"skipna": True}, {}, {"min_count": 7}:
        with use_kernels("reference"):
            expected = moving(array, "quantile", size, q=0.5, nodata=2, **options)
        result, kernels = run_tuned(array, "median", {"size": size}, nodata=2, **options)
        assert "unrolled_network_with_holes" in kernels
        assert_identical(result, expected)


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="bounds checks stop vectorising")
def test_the_passes_of_small_windows_are_vectorised(monkeypatch):
    signatures, address_of = {}, cpu.address_of

    def note(kernel, signature):
        signatures[kernel.__name__] = kernel, signature
        return address_of(kernel, signature)

    monkeypatch.setattr(cpu, "address_of", note)
    array = with_holes((21, 203), 0)  # a shape that no other test has planned
    run_tuned(array, "median", {"size": 3}, nodata=2)
    run_tuned(array, "quantile", {"size": 3}, nodata=2, q=0.3)
    run_tuned(np.zeros((5, 601), np.float32), "median", {"size": 3})

    minimum = r"@llvm\.umin\.v\d+i32"
    for name, instruction in {
        "read_tile": r"load <\d+ x float>",
        "sorting_network": minimum,
        "unrolled_network": minimum,
        "unrolled_network_with_holes": minimum,
        "write_results": r"fmul <\d+ x double>",
    }.items():
        kernel, signature = signatures[name]
        compiled = numba.njit(signature, _nrt=False, error_model="numpy", no_cpython_wrapper=True)
        assert re.search(instruction, compiled(kernel.py_func).inspect_llvm(signature)), name


@pytest.mark.parametrize("windows", [{"size": 3}, {"size": (12, 17)}, {"size": (20, 150)} | BLOCKS])
def test_a_nan_does_not_count_towards_min_count(windows):
    array, taps = with_holes((20, 300), 0), np.prod(np.broadcast_to(windows["size"], 2))
    for least in taps * 9 // 10, taps:
        compare_with_reference(array, "quantile", windows, q=0.6, nodata=2, min_count=least)


@pytest.mark.slow
def test_the_middle_of_two_narrow_integers_rounds_to_even():
    signal = np.random.default_rng(0).integers(2**16, size=5000, dtype=np.uint16)
    result, _ = run_tuned(signal, "median", {"size": 2, "stride": 1}, dtype=np.uint16)
    assert_identical(result, np.median(sliding_window_view(signal, 2), axis=1).round().astype("u2"))


def test_the_middle_of_two_float32s_is_rounded_once():
    limits, generator = np.finfo(np.float32), np.random.default_rng(0)
    extremes = [0, limits.smallest_subnormal, 3 * limits.smallest_subnormal, limits.max, np.inf]
    any_floats = generator.integers(0x7F800000, size=20, dtype=np.uint32).view(np.float32)
    sizes = np.concatenate([np.float32(extremes), any_floats])
    signal = generator.choice(np.concatenate([sizes, -sizes]), 30_000)
    with use_kernels("reference"):
        expected = reduce_windows(signal, "median", 2)
    result = reduce_windows(signal, "median", 2)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(
        np.signbit(result[result == 0]), np.signbit(expected[result == 0])
    )


@pytest.mark.slow
def test_a_box_of_bytes_may_hold_more_than_65535():
    image = np.random.default_rng(0).integers(-128, 128, (600, 590), np.int8)
    image[:300] = 7
    result, kernels = run_tuned(image, "median", {"size": 261, "border": "nearest"})
    assert "column_histograms" in kernels
    windows = sliding_window_view(np.pad(image, 130, "edge"), (261, 261))
    assert_identical(result[::50, ::70], np.median(windows[::50, ::70], axis=(2, 3)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "size", "stride"),
    [("sorting_network", 4, 4), ("sliding_rank_set", 300, 1), ("radix_selection", 3000, 3000)],
)
def test_64_bit_integers_keep_every_bit(kernel, size, stride):
    rng = np.random.default_rng(0)
    signal = rng.choice([-(2**63), 2**62, 2**63 - 50], 6000) + rng.integers(50, size=6000)
    middles = np.sort(sliding_window_view(signal, size)[::stride])[:, size // 2 - 1 : size // 2 + 1]
    halves = [divmod(sum(pair), 2) for pair in middles.tolist()]

    result, kernels = run_tuned(signal, "median", {"size": size, "stride": stride}, dtype=np.int64)

    assert kernel in kernels
    assert result.tolist() == [half + (odd & half) for half, odd in halves]  # a tie goes to even


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reducer", "dtype"),
    [("median", "float16"), ("median", "float64"), ("mode", "bool"), ("mode", "uint16")],
)
def test_other_types_in_other_axis_orders(reducer, dtype):
    for seed, (shape, windows) in enumerate([*SMALL[16:], *LARGE[:5], *SEPARATE]):
        rng = np.random.default_rng(seed)
        array = values(shape, "float32" if dtype == "bool" else dtype, seed, specials=0.001)
        if dtype == "float64":
            array = array + rng.standard_normal(shape)
        array = stored_in(rng.permutation(len(shape)), array.astype(dtype))
        compare_with_reference(array, reducer, windows)


@pytest.mark.parametrize("count", [*range(1, 18), 25, 49, 100, 1025])
def test_the_network_sorts(count):
    """A network that sorts all columns of 0 and 1 sorts anything. Longer ones get a sample."""
    if count < 18:
        rows = np.arange(2**count) >> np.arange(count)[:, None] & 1
    else:
        rows = np.random.default_rng(0).integers(count, size=(count, 300))
    expected = np.sort(rows, axis=0)
    for pair in exchanges(count):
        rows[pair] = np.sort(rows[pair], axis=0)
    np.testing.assert_array_equal(rows, expected)
