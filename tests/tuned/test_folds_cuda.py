"""A GPU's fold kernels, through `reduce_windows` and `moving`.

Each call has a tiny form, which is checked against the oracle, and a large one for a real GPU,
which is checked against the reference kernel.
"""

import weakref

import numpy as np
import oracle
import pytest
import reduce_oracle
from backends import CUDA_REFERENCE, CUDA_TUNED, SIMULATED
from cases import call
from hypothesis import given, settings
from hypothesis import strategies as st
from tuned_checks import assert_close, assert_same_bits, awkward, compare

import numba_pool
from numba_pool import Fold, moving, reduce_windows
from numba_pool._engine.arrays.libraries import Place
from numba_pool._engine.devices.gpu import Prepared

DIRECT, GROUPS, FOOTPRINT = "fold_across_images", "fold_in_groups", "fold_footprint"
STRIPS, SLIDING = "fold_strip", "slide_segments"
SKIP, NODATA = {"skipna": True}, {"nodata": 2, "min_count": 3}
RING = np.array([[0, 1, 1, 1, 0], [1, 0, 0, 1, 1], [1, 1, 0, 0, 1], [1, 1, 1, 1, 0]])
HUGE = 2**30  # a stride or a window that calls for 64-bit indices, as a huge array does
LAST_VALUE = Fold(
    start=(0.0, 0.0),
    lift=lambda value, parameter: (value, 1.0),
    merge=lambda earlier, later: later if later[1] else earlier,
    finish=lambda state, count, parameter: state[0],
)


def disk(radius):
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius


DISK, NOTCH = disk(7), np.pad(disk(1), ((3, 9), (5, 7)))


def strided(size, stride, padding=0, **more):
    return {"size": size, "stride": stride, "padding": padding, **more}


def box(size, **more):
    return {"size": size, **more}


# The kernel, the type, the reducer and its arguments, and then a tiny call and a large one. For
# `weights` and `other`, the table gives the axes along which they vary. "order" is that of memory.
# fmt: off
CALLS = [
    (DIRECT, "f4", "max", {"border": ("reflect", "constant"), "cval": 3, "axis": (1, 2)},
        ((5, 3, 4), box(3)), ((3701, 7, 23), box(3))),
    (DIRECT, "f4", "mean", SKIP | {"weights": (0,)},
        ((19, 6), strided(2, 2)), ((901, 703), strided(3, 2))),
    (DIRECT, "i2", "cov", {"other": (0, 2, 3), "axis": (1, 3)},
        ((5, 4, 2, 4), strided(2, 2)), ((37, 40, 5, 301), strided(2, 2))),
    (DIRECT, "f4", "sum", {"axis": (1, 2)},
        ((4, 5, 7), {"output_size": (2, 3)}), ((9, 301, 703), {"output_size": (120, 281)})),
    (DIRECT, "f4", "argmax", SKIP | {"axis": (1, 2), "order": (0, 2, 1)},
        ((4, 4, 6), strided(2, 2, 1)), ((9, 301, 203), strided(3, 2, 1))),
    (DIRECT, "f4", "argmin", NODATA, ((19, 6), strided(2, 2)), ((901, 703), strided(3, 2))),
    (DIRECT, "f4", "min", {"border": "mirror", "axis": (0, 1, 2)},
        ((3, 3, 3), box(2)), ((3, 3, 203), box(2))),
    (DIRECT, "f4", "mean", SKIP, ((7, 9), strided(3, 2, 1)), ((1901, 1703), strided(4, 3, 2))),
    (GROUPS, "f4", "mean", SKIP | {"weights": (1,), "ceil_mode": True},
        ((6, 8), {"size": 2.5}), ((301, 703), {"size": 2.5})),
    (GROUPS, "f8", "corr", {"other": (0, 1)},
        ((3, 26), strided((3, 13), (3, 13))), ((301, 703), strided(50, 50))),
    (GROUPS, "u1", "argmin", {"order": (1, 0)},
        ((25, 4), {"output_size": (2, 1)}), ((701, 903), {"output_size": (2, 1)})),
    (GROUPS, "f4", "std", {"border": "mirror", "axis": (0, 1, 2)},
        ((3, 3, 3), box(2)), ((3, 3, 203), box(2))),
    (GROUPS, "i2", "var", {"dtype": "f4", "axis": (0, 1)},
        ((7, 9, 2), {"output_size": 1}), ((901, 703, 2), {"output_size": 1})),
    (GROUPS, "f4", "count", SKIP,
        ((9, 40), {"edges": [[0, 1, 9], [2, 3, 39]]}),
        ((901, 703), {"edges": [[0, 1, 900], [2, 3, 9, 700]]})),
    (STRIPS, "f4", "max", {}, ((17, 19), box(3)), ((301, 703), box(3))),
    (STRIPS, "f4", "mean", SKIP, ((8, 12), box((18, 6))), ((301, 703), box((31, 101)))),
    (STRIPS, "u1", "mean", {"dtype": "uint8", "axis": (0, 1)},
        ((8, 7, 2), box((4, 3))), ((301, 203, 3), box((7, 12)))),
    (STRIPS, "f4", "std", {"weights": (0,), "align": "trailing", "border": ("wrap", "omit")},
        ((12, 14), box(3)), ((301, 703), box(15))),
    (STRIPS, "i8", "argmin", NODATA | {"border": "constant", "cval": -8},
        ((9, 12), box((2, 5))), ((301, 90), box((2, 5)))),
    (SLIDING, "f4", "max", {}, ((61,), box(38)), ((100_003,), box(1001))),
    (SLIDING, "f4", "argmax", SKIP | {"border": "reflect"},
        ((45,), box(41)), ((100_003,), box(1001))),
    (SLIDING, "f4", "mean", {"axis": (0, 2, 3)},
        ((4, 2, 3, 6), box((3, 3, 4))), ((31, 2, 45, 57), box((9, 3, 12)))),
    (SLIDING, "f4", "argmax", {"border": ("constant", "omit"), "cval": 8, "order": (1, 0)},
        ((5, 6), box((3, 4))), ((301, 203), box((75, 140)))),
    (SLIDING, "f8", "corr", SKIP | {"axis": 0, "other": (0,), "border": "nearest"},
        ((27, 2), box(9)), ((1003, 37), box(252))),
    (SLIDING, "u8", "sum", NODATA | {"align": "trailing"},
        ((3, 17), box((10**9, 10**9))), ((30, 170), box((10**9, 10**9)))),
    (SLIDING, "f2", "mean", {"min_count": 9},
        ((2, 50), strided((1, 19), (HUGE, 2), (0, 6))),
        ((7, 9000), strided((1, 700), (1, 7), (0, 695)))),
    (SLIDING, "f4", "argmax", {},
        ((90,), strided(31, 10, 4)), ((1301, 1703), strided((200, 256), (32, 64), 9))),
    (SLIDING, "f4", "mean", {"dilation": 3},
        ((150,), strided(38, 1, 20)), ((100_003,), strided(1001, 1, 700))),
    (SLIDING, "i4", "min", {"dilation": (2, 6)},
        ((9, 160), strided((3, 20), (2, 4), 2)), ((301, 903), strided((40, 90), (2, 4), 30))),
    (STRIPS, "f4", "mean", SKIP | {"border": ("wrap", "omit")},
        ((9, 7), {"footprint": DISK}), ((301, 703), {"footprint": disk(50)})),
    (STRIPS, "u1", "argmax", {"axis": (0, 1), "border": "mirror"},
        ((9, 8, 2), {"footprint": DISK & ~NOTCH}), ((101, 203, 3), {"footprint": DISK & ~NOTCH})),
    (FOOTPRINT, "f4", "mean", SKIP,
        ((11, 7), {"footprint": RING}), ((301, 203), {"footprint": RING})),
    (FOOTPRINT, "f8", "var", {"border": "reflect"},
        ((3, 9, 4), {"footprint": RING.reshape(2, 2, 5)}),
        ((31, 45, 57), {"footprint": np.stack([RING] * 3)})),
    (FOOTPRINT, "f4", "sum", {"weights": (1,), "border": ("mirror", "constant"), "cval": 2},
        ((6, 7), {"footprint": RING * np.arange(-1.5, 3)}),
        ((301, 203), {"footprint": DISK * np.arange(-1.5, 13)})),
    (FOOTPRINT, "u1", "argmax", {"order": (1, 0)},
        ((6, 7), {"footprint": RING}), ((301, 203), {"footprint": RING})),
]
# fmt: on
SIZES = [pytest.param(True, id="tiny"), pytest.param(False, id="large", marks=pytest.mark.gpu)]


def ties_and_extremes(shape, dtype, skips):
    """A NaN that is not skipped would reach every large window, so then there are few."""
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x += rng.integers(0, 99, shape) / 64 * (rng.random(shape) < 0.5)
        x[rng.random(shape) < 0.3 * skips] = np.nan
        x.flat[np.array([0, 1, -1]) % x.size] = np.inf, -np.inf, np.nan
    elif x.itemsize == 8:  # which no float holds
        x[rng.random(shape) < 0.4] += np.iinfo(dtype).max - 8
    return x


def run_on(backend, function, x, *args, **kwargs):
    """Give a call's result, and the names of its kernels."""
    results, placed = [], backend.upload(x)
    with backend.active():
        launches = numba_pool.explain(lambda: results.append(function(placed, *args, **kwargs)))
    return backend.download(results[0]), [launch.kernel for launch in launches]


def assert_agrees(result, expected):
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(result, expected, strict=True)
    tolerance = 2**-10 if expected.dtype == np.float16 else 16 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize("call", CALLS, ids=lambda call: "-".join(call[:3]))
def test_each_kernel(call, tiny):
    kernel, dtype, reducer, options, small, large = call
    shape, windows = small if tiny else large
    arguments = windows | options
    shrinks = {"stride", "output_size", "edges", "ceil_mode"} & set(arguments)
    function = reduce_windows if shrinks else moving
    x = ties_and_extremes(shape, dtype, "skipna" in options)
    order = arguments.pop("order", range(x.ndim))
    x = x.transpose(order).copy().transpose(np.argsort(order))
    for name in {"weights", "other"} & set(arguments):
        lengths = [size if axis in arguments[name] else 1 for axis, size in enumerate(shape)]
        arguments[name] = np.random.default_rng(1).integers(0, 9, lengths).astype("f4")

    if tiny and np.max(windows.get("size", 0)) < 10**9:
        expected = getattr(reduce_oracle, function.__name__)(x, reducer, **arguments)
    else:
        expected, _ = run_on(CUDA_REFERENCE, function, x, reducer, **arguments)
    result, names = run_on(CUDA_TUNED, function, x, reducer, **arguments)
    assert any(kernel in name for name in names)
    assert_agrees(result, expected)


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize(
    ("kernel", "small", "large"),
    [(STRIPS, (1, 9, 13), (5, 97, 301)), (SLIDING, (1, 4, 5, 5), (2, 21, 33, 47))],
)
def test_pooling_shares_parts_too_and_keeps_its_ties_and_divisors(kernel, small, large, tiny):
    shape = small if tiny else large
    rank, window = len(shape) - 1, (5, 1, 2) if tiny else (7, 1, 2)
    x = awkward(shape, 0).clip(None, 0)  # so most maxima are one zero or the other
    x[np.random.default_rng(0).random(shape) < 0.3] = -0.0
    x.flat[[0, 1]] = np.nan, -np.nan
    maximum = CUDA_TUNED, f"max_pool{rank}d", assert_same_bits, x, *window
    assert SLIDING in compare(*maximum)[1]
    assert "tuned." in compare(*maximum, return_indices=True)[1]
    for count_padding in True, False:
        average = f"avg_pool{rank}d", assert_close, x, *window, False, count_padding
        assert kernel in compare(CUDA_TUNED, *average)[1]


@pytest.mark.parametrize("tiny", SIZES)
def test_a_huge_window_is_folded_in_pieces(tiny):
    x = -np.ones((1, 16_400) if tiny else (3, 9_000_001), np.float32)
    x[:, [9001, 9002, 16_300]] = -0.0, 0.0, 0.0
    _, names = compare(
        CUDA_TUNED, "adaptive_max_pool1d", assert_same_bits, x, 1, return_indices=True
    )
    assert names.count(GROUPS) == 2


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize(("size", "stride"), [(3, 3), (100, 100), (0, 1), (45, 1), (45, 4)])
def test_a_fold_that_is_not_commutative_is_merged_in_order(size, stride, tiny):
    x = np.arange(200.0 if tiny else 1_000_000.0)
    size = size or len(x)
    result, names = run_on(CUDA_TUNED, reduce_windows, x, LAST_VALUE, size, stride=stride)
    assert all(name.startswith("tuned.") for name in names)
    np.testing.assert_array_equal(result, x[size - 1 :: stride])


@pytest.mark.parametrize("window", [strided(10, 10), strided(40, 1), strided(300, 300)], ids=str)
def test_a_fold_whose_states_are_too_large_for_a_whole_block(window):
    """A state holds a total, and 31 spare numbers."""
    spare = (0.0,) * 31
    total = Fold(
        start=(0.0, *spare),
        lift=lambda value, parameter: (value, *spare),
        merge=lambda earlier, later: (earlier[0] + later[0], *spare),
        finish=lambda state, count, parameter: state[0],
    )
    x = np.arange(300.0)
    result, _ = run_on(CUDA_TUNED, reduce_windows, x, total, **window)
    assert_agrees(result, reduce_oracle.reduce_windows(x, "sum", **window))


@pytest.mark.parametrize("tiny", SIZES)
@pytest.mark.parametrize("window", [strided(2, 2), strided(8, 8), strided(4, 1)], ids=str)
def test_the_mean_of_finite_float32_is_finite(window, tiny):
    x = np.full((16, 16) if tiny else (1024, 1024), 3e38, np.float32)
    result, _ = run_on(CUDA_TUNED, reduce_windows, x, "mean", **window)
    np.testing.assert_allclose(result, 3e38, 1e-6)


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
    assert (x.nbytes if len(shape) == 3 else 0) <= peak <= 3 * x.nbytes


@st.composite
def drawn_calls(draw):
    """Draw windows on any of up to four axes, which are stored in any order."""
    rank = draw(st.integers(1, 4))
    shape = [draw(st.integers(1, (60, 14, 6, 4)[rank - 1])) for _ in range(rank)]
    axes = draw(st.lists(st.sampled_from(range(rank)), min_size=1, max_size=3, unique=True))
    size = [draw(st.integers(1, shape[axis] + 3)) for axis in axes]
    borders = st.sampled_from(["omit", "reflect", "wrap", "constant"])
    function, windows = moving, {"border": [draw(borders) for _ in axes], "cval": 3}
    kind = draw(st.sampled_from(["box", "footprint", "strided"]))
    if kind == "box":
        windows |= {"size": size, "align": draw(st.sampled_from([None, "trailing"]))}
    elif kind == "footprint":
        windows["footprint"] = np.random.default_rng(draw(st.integers(0, 99))).random(size) < 0.6
        windows["footprint"].flat[0] = True
    else:
        strides = [draw(st.integers(1, 3)) for _ in axes]
        function, windows = reduce_windows, strided(size, strides, [(k - 1, k // 2) for k in size])
    reducer, skips = draw(st.sampled_from(["argmax", "mean"])), draw(st.booleans())
    order = draw(st.permutations(range(rank)))
    x = ties_and_extremes([shape[axis] for axis in order], "f8", skips).transpose(np.argsort(order))
    return function, x, reducer, windows | {"axis": axes, "skipna": skips}


@settings(max_examples=20 if SIMULATED else 40, deadline=None, derandomize=True, database=None)
@given(call=drawn_calls())
def test_any_windows_on_any_axes(call):
    function, x, reducer, arguments = call
    result, names = run_on(CUDA_TUNED, function, x, reducer, **arguments)
    assert any(name.startswith("tuned.") for name in names)
    assert_agrees(result, getattr(reduce_oracle, function.__name__)(x, reducer, **arguments))


@pytest.mark.parametrize("divisor", [None, 5])
@pytest.mark.parametrize("count_padding", [False, True])
@pytest.mark.parametrize(
    ("rank", "kernel", "stride", "padding"), [(1, 2, 1, 1), (1, 8, 2, 3), (2, 4, 1, (2, 1))]
)
def test_dilated_averages_divide_by_what_was_asked(
    rank, kernel, stride, padding, count_padding, divisor
):
    name = f"avg_pool{rank}d"
    arguments = {
        "input": np.random.default_rng(0).random((1, 1, 9, 24)[-rank - 1 :]),
        "kernel_size": kernel,
        "stride": stride,
        "padding": padding,
        "dilation": 2,
        "ceil_mode": True,
        "count_include_pad": count_padding,
        "divisor_override": divisor,
    }
    assert_close(call(CUDA_TUNED, name, arguments), call(oracle, name, arguments))
