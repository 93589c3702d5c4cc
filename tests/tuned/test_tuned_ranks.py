"""The CPU's tuned kernels for ranks and modes, on both sides of every condition that picks one."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tuned_checks import SMALL_TASKS, assert_same_bits, awkward

from numba_pool import explain, moving, reduce_windows, use_kernels
from numba_pool.tuned.cpu import selection
from numba_pool.tuned.exchanges import exchanges

REGISTERS, NETWORK = "sort_in_registers", "sort_across_lanes"
RANKED, SELECTION = "slide_through_ranks", "select_by_digits"

RING = np.hypot(*np.mgrid[-5:6, -5:6]).round() == 5
DISK = np.hypot(*np.mgrid[-4:5, -6:5]) <= 4.5
SCATTERED = np.random.default_rng(0).random((4, 5, 6)) < 0.5
NINE = np.arange(35).reshape(5, 7) % 4 == 1
BLOCKS = {"stride": None}


def tuned(kernel, function, *args, **kwargs):
    results = []
    with use_kernels("tuned"):
        launches = explain(lambda: results.append(function(*args, **kwargs)))
    assert kernel in launches[-1].kernel
    return results[0]


def assert_as_the_twin(kernel, array, reducer, windows, **options):
    """Windows that are placed by more than a size or a footprint go to `reduce_windows`."""
    function = reduce_windows if {"stride", "output_size", "edges"} & set(windows) else moving
    with use_kernels("reference"):
        expected = function(array, reducer, **windows, **options)
    ours = tuned(kernel, function, array, reducer, **windows, **options)
    assert_same_bits(np.asarray(ours), np.asarray(expected))
    np.testing.assert_array_equal(np.ma.getmaskarray(ours), np.ma.getmaskarray(expected))


def patchy(shape, seed):
    """Awkward values among distinct ones, and a mask. The first half has nothing missing."""
    rng = np.random.default_rng(seed)
    noise, later = rng.standard_normal(shape, np.float32), np.indices(shape)[0] >= shape[0] // 2
    values = np.where(later & (rng.random(shape) < 0.6), awkward(shape, 3), noise)
    return np.ma.array(values, mask=later & (rng.random(shape) < 0.1))


@pytest.fixture(autouse=True)
def small_arrays_count(limits):
    limits(cpu_unrolled__LEAST_RESULTS=100)


@pytest.fixture(params=["whole", "in-tiles"])
def tiling(request, limits):
    """No result may depend on how the work is cut, which the number of threads changes."""
    if request.param == "in-tiles":
        limits(**SMALL_TASKS, cpu_tiles__THREADS=5, cpu_unrolled__ROW=20, cpu_network__ROW=1)
        limits(cpu_ranked__LEAST_PATCH=1, cpu_ranked__CACHED_PATCH=1)


# Those in registers have nine taps where they can, since each number of taps is a build.
CHOICES = [
    (REGISTERS, (14, 45), {"size": 3}),
    (REGISTERS, (150,), {"size": 9, "align": "trailing"}),
    (REGISTERS, (14, 45), {"size": 3, "border": "reflect"}),
    (REGISTERS, (12, 15, 3), {"size": 3, "axis": (0, 1)}),
    (REGISTERS, (8, 3, 20), {"size": 3, "axis": (0, 2)}),
    (REGISTERS, (14, 45), {"footprint": NINE}),
    (REGISTERS, (14, 45), {"size": 3, "stride": (2, 1), "dilation": 2, "padding": 1}),
    (REGISTERS, (9, 170), {"size": 9, "axis": 0} | BLOCKS),
    (REGISTERS, (14, 8), {"size": 3}),
    (NETWORK, (11, 9), {"size": 3}),
    (NETWORK, (20, 7), {"size": 3}),
    (NETWORK, (14, 45), {"size": 3, "stride": (1, 2)}),
    (REGISTERS, (20, 45), {"size": 7}),
    (RANKED, (20, 45), {"size": (5, 10)}),
    (RANKED, (5000,), {"size": 101, "align": "trailing"}),
    (RANKED, (70, 80), {"size": (31, 3), "border": "wrap"}),
    (RANKED, (9, 11, 13), {"size": (3, 4, 5)}),
    (RANKED, (2, 20, 2, 21, 3), {"size": 8, "axis": (1, 3)}),
    (RANKED, (9, 13), {"size": 10**9}),
    (RANKED, (30, 33), {"footprint": DISK}),
    (RANKED, (30, 7), {"footprint": RING}),
    (RANKED, (3, 2), {"footprint": RING}),
    (RANKED, (9, 11, 13), {"footprint": SCATTERED}),
    (RANKED, (40, 50), {"size": (9, 12), "stride": (2, 3), "padding": "same"}),
    (RANKED, (20, 300), {"size": (2, 60), "stride": (3, 2)}),
    (NETWORK, (40, 50), {"size": (9, 9), "stride": (3, 3), "padding": "same"}),
    (NETWORK, (40, 50), {"size": 8, "stride": 1, "dilation": 2}),
    (NETWORK, (6, 12, 37), {"size": 2} | BLOCKS),
    (NETWORK, (40, 9), {"size": 9, "axis": 1} | BLOCKS),
    (NETWORK, (12, 14, 70), {"size": 3, "axis": (0, 1)} | BLOCKS),
    (NETWORK, (23, 50), {"output_size": (4, 19)}),
    (NETWORK, (9, 30), {"edges": [[0, 2, 9], [1, 4, 5, 17, 30]]}),
    (SELECTION, (400,), {"edges": [*range(100), 400]}),
    (NETWORK, (3, 1100), {"size": 511, "axis": 1} | BLOCKS),
    (SELECTION, (3, 1100), {"size": 512, "axis": 1} | BLOCKS),
    (SELECTION, (50, 60, 3), {"size": 24, "axis": (0, 1), "stride": 20, "padding": 4}),
    (SELECTION, (1100, 15), {"size": 512, "axis": 0} | BLOCKS),
    (NETWORK, (1100, 16), {"size": 512, "axis": 0} | BLOCKS),
    (SELECTION, (2**14 + 1, 16), {"size": 2**14 + 1, "axis": 0} | BLOCKS),
]


@pytest.mark.parametrize(("kernel", "shape", "windows"), CHOICES)
def test_each_kernel_gives_the_twins_quantiles(kernel, shape, windows, tiling):
    for seed, q in enumerate([0.5, 0, 1, 0.37]):
        array = patchy(shape, seed)
        assert_as_the_twin(kernel, array, "quantile", windows, q=q, nodata=2, skipna=True)


EACH_KERNEL = [
    (REGISTERS, {"size": 3}),
    (NETWORK, {"size": 3} | BLOCKS),
    (RANKED, {"size": (2, 30)}),
    (SELECTION, {"size": (6, 90)} | BLOCKS),
]


@pytest.mark.parametrize(("kernel", "windows"), EACH_KERNEL)
def test_a_nan_spoils_its_windows_and_is_not_there(kernel, windows):
    size = np.prod(np.broadcast_to(windows["size"], 2))
    for least in 1, size * 3 // 4, size:
        options = {"q": 0.6, "nodata": 2, "min_count": least}
        assert_as_the_twin(kernel, patchy((24, 90), 0), "quantile", windows, **options)


@pytest.mark.parametrize(("kernel", "windows"), EACH_KERNEL)
def test_a_zero_has_no_sign(kernel, windows):
    zeros = np.ma.array(np.float32([-0.0, -0.0, 0.0])[np.arange(12 * 90).reshape(12, 90) % 7 % 3])
    function = reduce_windows if "stride" in windows else moving
    ours = tuned(kernel, function, zeros, "quantile", **windows, q=0.1, nodata=2, skipna=True)
    assert_same_bits(ours.data, np.zeros_like(ours.data))


@pytest.mark.parametrize(("kernel", "windows"), [*EACH_KERNEL[:2], (NETWORK, {"size": (5, 10)})])
def test_modes(kernel, windows, tiling):
    assert_as_the_twin(kernel, awkward((24, 90), 3), "mode", windows, nodata=2)


@pytest.mark.parametrize(
    ("kernel", "dtype", "size", "target"),
    [
        (REGISTERS, np.float32, (3, 3), np.float32),
        (REGISTERS, np.uint8, (5, 5), np.uint8),
        (REGISTERS, np.float16, (2, 2), np.float16),
        (RANKED, np.float64, (8, 9), np.float64),
        (RANKED, np.int8, (8, 9), np.float64),
    ],
)
def test_moving_medians_are_numpys(kernel, dtype, size, target):
    rng = np.random.default_rng(0)
    image = rng.integers(-128, 128, (30, 150)).astype(dtype)
    if image.dtype.kind == "f":
        image[rng.random(image.shape) < 0.002] = np.nan
        image[rng.random(image.shape) < 0.3] = -np.inf
    padding = [(k // 2, (k - 1) // 2) for k in size]
    windows = sliding_window_view(np.pad(np.float64(image), padding, constant_values=np.nan), size)
    spoilt = sliding_window_view(np.pad(image != image, padding), size).any((2, 3))
    expected = np.where(spoilt, np.nan, np.nanmedian(windows, (2, 3))) + 0.0
    expected = expected.round() if target is np.uint8 else expected

    ours = tuned(kernel, moving, image, "median", size, dtype=target)

    assert_same_bits(ours, expected.astype(target))


@pytest.mark.parametrize(("kernel", "size"), [(SELECTION, 4), (RANKED, 60)])
def test_64_bit_integers_stay_exact(kernel, size):
    rng = np.random.default_rng(0)
    signal = rng.choice([-(2**63), 2**62, 2**63 - 50], 300) + rng.integers(50, size=300)
    rows = np.sort(sliding_window_view(signal, size))[:, size // 2 - 1 : size // 2 + 1].tolist()
    halves = [divmod(sum(row), 2) for row in rows]

    ours = tuned(kernel, reduce_windows, signal, "median", size, stride=1, dtype=np.int64)

    assert ours.tolist() == [half + (odd & half) for half, odd in halves]


def test_selection_narrows_down_any_spread():
    rng, count = np.random.default_rng(0), 100_000
    steps = np.arange(count)
    for values in steps, steps % 2, steps // (count - 1), 2 ** (steps % 63), rng.permutation(steps):
        signal = values * 2 - 2 * (values == 2**62)
        ours = tuned(SELECTION, reduce_windows, signal, "median", count, dtype=np.int64)
        assert ours.tolist() == [
            sum(np.sort(signal)[count // 2 - 1 : count // 2 + 1].tolist()) // 2
        ]


def test_scratch_that_cannot_be_had_is_a_memory_error(monkeypatch, limits):
    limits(**SMALL_TASKS)
    monkeypatch.setattr(selection, "most_taps", lambda axis: 2**8)  # for each of seven axes
    with pytest.raises(MemoryError), use_kernels("tuned"):
        reduce_windows(np.arange(6000), "median", 600, dtype=np.int64)


@pytest.mark.parametrize("count", [*range(1, 18), 25, 49, 100, 1025])
def test_the_network_sorts(count):
    """A network that sorts all rows of 0 and 1 sorts anything. Longer ones get a sample."""
    rows = np.arange(2**count) >> np.arange(count)[:, None] & 1 if count < 18 else None
    if rows is None:
        rows = np.random.default_rng(0).integers(count, size=(count, 300))
    expected = np.sort(rows, axis=0)
    for pair in exchanges(count):
        rows[pair] = np.sort(rows[pair], axis=0)
    np.testing.assert_array_equal(rows, expected)
