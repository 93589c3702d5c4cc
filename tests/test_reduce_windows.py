"""`reduce_windows` against its oracle, on every backend.

Each reducer and pair of types is a kernel to compile, so these tests draw on a few `KINDS`.
"""

import itertools
import math
import tracemalloc

import numba
import numpy as np
import pytest
import reduce_oracle
from backends import BACKENDS, CPU, CPU_REFERENCE, CPU_TUNED, CUDA, CUDA_TUNED, run_python
from cases import BFLOAT16, assert_same
from hypothesis import assume
from hypothesis import strategies as st
from layouts import HOST_LAYOUTS, LAYOUTS
from test_properties import check_drawn

import numba_pool
from numba_pool import explain, reduce_windows

nan, inf = math.nan, math.inf


def weighted(window):
    """Tells the axes of its window apart, and their ends."""
    total = 0.0
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            total += window[row, column] * (3.0 * row + column + 1)
    return total


KINDS = [
    ("max", "float32", None),
    ("min", "int8", None),
    ("sum", "int64", None),
    ("mean", "float32", None),
    ("mean", "uint8", "uint8"),
    ("median", "float16", None),
    ("mode", "uint64", None),
    (weighted, "float32", None),
]


def reduced(backend, array, *args, **kwargs):
    with backend.active():
        result = reduce_windows(backend.place({"input": array})["input"], *args, **kwargs)
    return result if np.ma.isMaskedArray(result) else backend.download(result)


def assert_agrees(result, expected):
    assert np.ma.isMaskedArray(result) == np.ma.isMaskedArray(expected)
    np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    assert_same(np.ma.filled(result, 0), np.ma.filled(expected, 0), exact=False)


def check(backend, array, *args, **kwargs):
    result = reduced(backend, array, *args, **kwargs)
    assert_agrees(result, reduce_oracle.reduce_windows(array, *args, **kwargs))
    return result


def stored_in(order, array):
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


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


def draw_call(draw, reducer, dtype, longest, masks):
    """Draw an array in some memory order, and arguments that fit it."""
    named = isinstance(reducer, str)
    rank = draw(st.integers(1, 3)) if named else 2
    ndim = rank + draw(st.integers(0, 3))
    axes = draw(st.permutations(range(ndim)))[:rank]
    sizes = [draw(st.integers(1, round(longest ** (1 / rank)))) for _ in axes]
    shape = [sizes[axes.index(a)] if a in axes else draw(st.integers(1, 2)) for a in range(ndim)]

    def each(low, high):
        return [draw(st.integers(low, high or size + 1)) for size in sizes]

    kind = draw(st.sampled_from(["size", "size", "size", "output_size", "edges"]))
    if kind == "size":
        arguments = {"size": each(1, None), "stride": each(1, 3), "ceil_mode": draw(st.booleans())}
        pairs = list(zip(each(0, 2), each(0, 2), strict=True))
        arguments["padding"] = draw(st.sampled_from([0, "same", pairs]))
        arguments["dilation"] = draw(st.sampled_from([1, 1, each(1, 3)]))
    elif kind == "output_size":
        arguments = {kind: [draw(st.none() | st.integers(1, 5)) for _ in axes]}
    else:
        cuts = [st.sets(st.integers(0, size), min_size=2, max_size=5).map(sorted) for size in sizes]
        arguments = {kind: [draw(st.none() | each) for each in cuts]}
    try:
        reduce_oracle._windows(sizes, **arguments)
    except ValueError:
        assume(False)

    seed, order = draw(st.integers(0, 99)), draw(st.permutations(range(ndim)))
    array = stored_in(order, values(shape, dtype, seed, draw(st.sampled_from([0, 0.02, 0.4]))))
    if named:
        arguments |= {"skipna": draw(st.booleans()), "nodata": draw(st.sampled_from([None, 1]))}
        if masks and draw(st.booleans()):
            array = np.ma.MaskedArray(array, values(shape, "int8", seed + 1) < 3)
    return array, arguments | {"axis": [axis - ndim * (axis % 2) for axis in axes]}


@pytest.mark.parametrize(("reducer", "dtype", "target"), KINDS)
def test_drawn_calls(backend, reducer, dtype, target):
    def test(draw):
        longest = 12 if backend.simulated else 100
        array, arguments = draw_call(draw, reducer, dtype, longest, backend.device == "cpu")
        result = check(backend, array, reducer, dtype=target, **arguments)
        kept = [a for a in range(array.ndim) if min(array.shape[a], result.shape[a]) > 1]
        orders = [sorted(kept, key=each.strides.__getitem__) for each in (result, array)]
        assert orders[0] == orders[1]

    check_drawn(backend, 50, test)


@pytest.mark.parametrize(
    ("backend", "reducer", "dtype", "kernel"),
    [
        (CPU_REFERENCE, "mean", "float32", "reduce_windows_cpu"),
        (CPU_TUNED, "mean", "float32", "tuned.fold_rows"),
        (CPU_TUNED, "mode", "uint64", "tuned.sort_across_lanes"),
        (CPU, weighted, "float32", "tuned.function_along_rows"),
        (CUDA, "mean", "float32", "tuned.fold_together"),
        (CUDA, weighted, "float32", "tuned.function_of_offsets"),
        (CUDA, "mode", "uint64", "reduce_windows_cuda"),
    ],
    ids=lambda value: value.__name__ if value is weighted else str(value),
)
def test_which_kernel_runs(backend, reducer, dtype, kernel):
    (launch,) = explain(reduced, backend, values((4, 6), dtype), reducer, 2)
    assert launch.kernel.partition("[")[0] == kernel
    assert launch.reason


# Shapes at which the CPU's fold takes another way, or has many tiles.
LARGE = {
    "sliding row": ((9000,), {"size": 333, "stride": 1, "padding": "same"}),
    "sliding with a stride": ((3, 9000), {"size": 700, "axis": 1, "stride": 7, "ceil_mode": True}),
    "sliding dilated": ((700, 3), {"size": 41, "axis": 0, "stride": 1, "dilation": 3}),
    "sliding rows": ((150, 40), {"size": (9, 21), "stride": (1, 5), "padding": "same"}),
    "sliding slabs": ((30, 20, 9), {"size": (13, 10, 3), "stride": (2, 1, 1), "padding": 1}),
    "wide": ((5, 7001), {"size": (2, 2000), "ceil_mode": True}),
    "wide with channels": ((5000, 3), {"edges": [[3, 4, 2100, 4999]], "axis": 0}),
    "grouped": ((40, 2100), {"size": (20, 100)}),
    "long inner": ((40, 600), {"size": 9, "axis": 0, "stride": 8}),
    "whole planes": ((300, 7, 9), {"output_size": 1, "axis": (1, 2)}),
    "few large planes": ((2, 520, 520), {"output_size": 1, "axis": (1, 2)}),
    "mostly padding": ((5, 6), {"size": 2**20, "stride": 2**19, "padding": 2**20 - 3}),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize(
    "backend", [CPU_TUNED, pytest.param(CUDA_TUNED, marks=pytest.mark.gpu)], ids=str
)
def test_large_windows(backend, name):
    shape, arguments = LARGE[name]
    check(backend, values(shape, "float32", specials=0), "mean", **arguments)
    check(backend, values(shape, "float32", specials=0.01), "max", skipna=True, **arguments)


def test_a_plain_pooling_of_short_rows_goes_to_the_pooling_kernels():
    array = values((600, 10, 12), "float32")
    (launch,) = explain(reduce_windows, array, "max", (1, 2, 2))
    assert "plain pooling" in launch.reason
    assert_same(reduce_windows(array, "max", (1, 2, 2)), numba_pool.max_pool2d(array, 2))
    with np.errstate(invalid="ignore"):
        expected = array.reshape(600, 5, 2, 4, 3).sum((2, 4))
    assert_same(reduce_windows(array, "sum", (1, 2, 3)), expected)


@pytest.mark.parametrize("skipna", [False, True])
def test_a_team_of_gpu_threads_shares_a_wide_window(skipna):
    array = values((2, 50), "float32", specials=0.03)
    for reducer in "max", "mean":
        check(CUDA_TUNED, array, reducer, (2, 20), ceil_mode=True, skipna=skipna)
    (launch,) = explain(reduced, CUDA_TUNED, array, "max", (2, 20))
    assert "team=8" in launch.kernel


@pytest.mark.parametrize(("size", "order"), [(2, (0, 1, 2)), (2, (1, 0, 2)), (3, (2, 0, 1))])
def test_a_photo_is_picked_by_shuffles(size, order):
    photo = stored_in(order, np.random.default_rng(0).integers(0, 256, (66, 3006, 3), np.uint8))
    blocks = photo.reshape(66 // size, size, -1, size, 3)
    arguments = {"axis": (0, 1), "dtype": "uint8"}
    expected = np.rint(blocks.mean((1, 3))).astype(np.uint8)
    assert_same(reduce_windows(photo, "mean", size, **arguments), expected)
    assert f"stride={size}" in explain(reduce_windows, photo, "mean", size, **arguments)[0].kernel


@pytest.mark.parametrize(("reducer", "dtype"), [("max", "float16"), ("sum", "uint8")])
@pytest.mark.parametrize(
    ("shape", "size", "stride", "direct"),
    [
        ((1, 300_007, 1), 10, 10, True),
        ((70, 1003, 1), 37, 41, True),
        ((1, 30_005, 3), 5, 5, True),
        ((70, 1003, 1), 37, 36, False),
        ((9, 103, 131), 10, 10, False),
    ],
)
def test_blocks_along_one_axis(reducer, dtype, shape, size, stride, direct):
    array, arguments = values(shape, dtype, specials=0.01), {"axis": 1, "stride": stride}
    windows = np.lib.stride_tricks.sliding_window_view(array, size, 1)[:, ::stride]
    expected = getattr(windows, reducer)(-1)
    assert_same(reduce_windows(array, reducer, size, **arguments), expected)
    (launch,) = explain(reduce_windows, array, reducer, size, **arguments)
    assert ("direct=True" in launch.kernel) == direct


@pytest.mark.parametrize("size", [33, 1000, 20_000])
def test_a_large_median_and_mode(size):
    generator = np.random.default_rng(size)
    check(CPU, generator.standard_normal(41_000).astype("float16"), "median", size)
    check(CPU, generator.integers(0, 50, 41_000, "uint64") + 2**63, "mode", size)


def test_a_long_float32_mean_does_not_drift():
    array = np.random.default_rng(0).random(2**22, np.float32) + 1000
    for arguments in {"size": 2**22}, {"size": 2**22 - 9, "stride": 1}, {"size": 2**20}:
        mean = reduce_windows(array, "mean", **arguments, skipna=True)[0]
        assert mean == pytest.approx(array[: arguments["size"]].mean(dtype=float), rel=1e-6)


def test_scratch_does_not_grow_with_the_array():
    array = np.asfortranarray(values((4096, 4096), "uint8"))
    for arguments in {"size": 5}, {"size": 9, "stride": 1, "padding": "same"}:
        reduce_windows(array, "mean", **arguments, dtype="uint8")
        tracemalloc.start()
        result = reduce_windows(array, "mean", **arguments, dtype="uint8")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - result.nbytes < 2**20 * numba.get_num_threads()


def test_any_storage_gives_the_result_of_a_clean_copy(backend):
    array = values((2, 5, 6), "float32")
    expected = reduce_oracle.reduce_windows(array, "max", (2, 3), axis=(2, 1))
    for layout in (HOST_LAYOUTS if backend.device == "cpu" else LAYOUTS).values():
        assert_agrees(reduced(backend, layout(array), "max", (2, 3), axis=(2, 1)), expected)
    check(backend, np.broadcast_to(array[0, 0], array.shape), "max", 2)


def test_seven_axes_of_which_every_other_is_pooled(backend):
    array = values((2, 3, 2, 2, 2, 4, 2), "float32")
    check(backend, array, "mean", (1, 2, 1, 2, 1, 3, 1), skipna=True)


def test_regions(backend):
    array = values((5, 2, 7), "float32")
    for reducer in "mean", weighted:
        check(backend, array, reducer, axis=(2, 0), edges=[[1, 2, 6], None])


def test_axes_that_are_left_as_they_are(backend):
    array = values((2, 4, 4, 3), "float32")
    check(backend, array, "max", (1, 2, 2, 1))
    check(backend, array, "max", 1)
    check(backend, array, "max", 1, axis=(1, 2), stride=2)
    check(backend, array, "max", output_size=(2, 2, None, 3))
    assert reduced(backend, array[:0], "max", (1, 2, 2, 1)).shape == (0, 2, 2, 3)
    assert reduced(backend, array, "max", axis=1, output_size=0).shape == (2, 0, 4, 3)


def test_out_is_filled_and_returned(device):
    array = values((4, 6), "float32")
    out = device.upload(np.zeros((3, 4), np.float32).T[::2])
    assert reduce_windows(device.upload(array), "max", 2, out=out) is out
    assert_agrees(device.download(out), reduce_oracle.reduce_windows(array, "max", 2))


@pytest.mark.parametrize("backend", BACKENDS[1:], ids=str)
@pytest.mark.parametrize(
    ("dtype", "given", "reducer", "arguments", "expected"),
    [
        ("float32", [1, nan, nan, nan], "mean", {}, [nan, nan]),
        ("float32", [1, nan, nan, nan], np.nanmean, {}, [1, nan]),
        ("float32", [1, nan, nan, nan], "mean", {"nodata": nan}, [1, nan]),
        ("float32", [1, nan, nan, nan], np.nansum, {}, [1, 0]),
        ("float32", [-inf, nan, nan, nan], np.nanmax, {}, [-inf, nan]),
        ("float32", [0.1, 3, 0.1, 0.1, nan, 1], np.mean, {"nodata": 0.1}, [3, 0.1, nan]),
        ("int64", [2**63 - 1, 1, 2**62, 1], np.sum, {}, [-(2**63), 2**62 + 1]),
        ("uint8", [0, 1, 1, 2, 254, 255], "mean", {"dtype": "uint8"}, [0, 2, 254]),
        ("uint64", [2**64 - 1, 2**64 - 2] * 2, "mode", {}, [2**64 - 2] * 2),
        ("uint64", [2**64 - 1, 5, *[2**64 - 1] * 2], "mode", {"nodata": 2**64 - 1}, [5, 2**64 - 1]),
    ],
)
def test_known_answers(backend, dtype, given, reducer, arguments, expected):
    result = reduced(backend, np.array(given, dtype), reducer, 2, **arguments)
    assert_same(result, np.array(expected, dtype))


@pytest.mark.parametrize("backend", BACKENDS[1:], ids=str)
@pytest.mark.parametrize(
    ("reducer", "dtype", "target"),
    [
        ("sum", "bool", None),
        ("sum", "int64", "uint8"),
        ("median", "int8", None),
        ("mean", BFLOAT16, None),
        ("min", "float64", "int64"),
    ],
)
def test_other_types(backend, reducer, dtype, target):
    array = values((4, 18), dtype, specials=0.2)
    array = array * 255 if array.dtype == np.float64 else array
    if array.dtype == bool:  # as Pillow stores them
        array = (array.view(np.uint8) * np.uint8(255)).view(bool)
    check(backend, array, reducer, (2, 3), dtype=target, nodata=target and 3)


@pytest.mark.parametrize(
    "target", ["int8", "uint32", "int64", "uint64", "bool", "float16", BFLOAT16], ids=str
)
@pytest.mark.parametrize("backend", [CPU_REFERENCE, CUDA], ids=str)
def test_conversion_rounds_once_and_saturates(backend, target):
    ties = [0.5, 1.5, 2.5, 126.5, 127.5, 2049, 2051, 257, 259, 2**-25, 3 * 2**-25, 65519.9, 65520]
    large = [2.0**31, 2.0**32 - 0.5, 2.0**52 + 1, 2.0**63, 2.0**64, 1e39, inf, 1e-320, nan]
    array = np.array([sign * number for number in ties + large for sign in (1, -1)])
    check(backend, array, "max", 1, dtype=target, nodata=1)
    if target == "float16":  # by way of float32 this would be a tie
        assert reduced(backend, np.array([2049 + 2**-30]), "max", 1, dtype=target) == 2050


def test_a_masked_array_gives_a_masked_array():
    array = np.ma.MaskedArray(np.int8([5, 1, 7, 7, 2, 3]), [0, 1, 1, 1, 0, 0], fill_value=-9)
    result = reduce_windows(array, "min", 2)
    assert (result.tolist(), result.fill_value) == ([5, None, 2], -9)
    assert reduce_windows(np.ma.MaskedArray(array.data), "min", 2, nodata=7).tolist() == [
        1,
        None,
        2,
    ]
    out = np.ma.MaskedArray(np.zeros(3, np.int8), [1, 0, 1])
    assert reduce_windows(array, "min", 2, out=out) is out
    assert out.tolist() == [5, None, 2]


def test_a_picture_keeps_its_bands():
    image = pytest.importorskip("PIL.Image")
    photo = values((16, 18, 3), "uint8")
    expected = reduce_oracle.reduce_windows(photo, "mean", 2, axis=(0, 1), dtype="uint8")
    assert_same(reduce_windows(image.fromarray(photo), "mean", 2, dtype="uint8"), expected)
    with pytest.warns(UserWarning, match=r"colours.*axis=\(0, 1\)") as caught:
        reduce_windows(photo, "mean", 2, dtype="uint8")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_tensor_gives_a_tensor(place):
    torch = pytest.importorskip("torch")
    array = values((6, 4), "float32")
    result = reduce_windows(torch.tensor(array, device=place).T, "max", 2, dtype=torch.float32)
    assert (result.device.type, result.stride()) == (place, (1, 2))
    assert_agrees(result.cpu().numpy(), reduce_oracle.reduce_windows(array.T, "max", 2))


@pytest.mark.gpu
def test_a_cupy_array_gives_a_cupy_array():
    cupy = pytest.importorskip("cupy")
    array = np.asfortranarray(values((600, 700), "float32"))
    for reducer in "mean", "median", weighted:
        result = reduce_windows(cupy.asarray(array), reducer, (3, 2))
        assert result.flags.f_contiguous
        assert_agrees(result.get(), reduce_windows(array, reducer, (3, 2)))


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    cupy = pytest.importorskip("cupy")
    array = cupy.zeros((2**16, 2**15 + 2), np.int8)
    array[-1, -1] = -7
    for arguments in {}, {"padding": 1}:
        result = reduce_windows(array, "min", 2, **arguments)
        assert (int(result[-1, -1]), int(result.sum())) == (-7, -7)


def test_the_window_that_a_function_gets(device):
    def sizes(window):
        return window.shape[0] * 100 + window.shape[1] * 10 + window.shape[2] + window[0, 0, 0]

    array = np.asfortranarray(np.full((3, 2, 5, 2), 0.25, np.float16))
    result = reduced(device, array, sizes, (1, 3, 2), axis=(3, 2, 0), ceil_mode=True, dtype="f4")
    assert result[:, 0, :, 0].tolist() == [[231.25, 221.25], [131.25, 121.25]]


def test_a_function_keeps_64_bits_and_writes_nan_as_0(device):
    def last(window):
        return window[-1]

    labels = np.array([0, 2**63 - 2, 0, -(2**62) - 1])
    assert_same(reduced(device, labels, last, 2, dtype="int64"), labels[1::2])
    array = np.float32([[nan, 0, 0, 1e9]])
    assert reduced(device, array, weighted, (1, 2), dtype="uint8").tolist() == [[0, 255]]


def test_any_other_numpy_function_is_a_function_of_the_window():
    array = np.arange(12.0) ** 2
    assert_same(reduce_windows(array, np.std, 3), array.reshape(4, 3).std(1), exact=False)


def test_an_exception_reaches_the_caller_and_leaves_out_untouched():
    def picky(window):
        if window[0] < 0:
            raise ArithmeticError("negative")
        return window[int(window[0])]

    array, out = np.zeros(2**19), np.full(2**18, 7.0)
    for choice, (bad, error) in itertools.product(
        ["auto", "reference"], [(-1, ArithmeticError), (2, IndexError)]
    ):
        array[-2] = bad
        with numba_pool.use_kernels(choice), pytest.raises(error):
            reduce_windows(array, picky, 2, out=out)
    assert (out == 7).all()


def test_a_function_is_compiled_once_in_each_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        """if True:
        import os, numba, numpy as np
        from numba.core import event
        from numba_pool import reduce_windows

        SCALE = int(os.environ["SCALE"])

        @numba.njit
        def scaled(window):
            return SCALE * window[0, 0]

        first = reduce_windows(np.ones((2, 2)), scaled, 2)
        with event.install_recorder("numba:compile") as compiles:
            later = reduce_windows(np.ones((9, 3, 8)).T, scaled, 3, axis=(0, 2), padding=1)
        print(first.max(), later.max(), len(compiles.buffer))
        """
    )
    assert run_python(script, SCALE=2).split() == ["2.0", "2.0", "0"]
    assert run_python(script, SCALE=3).split() == ["3.0", "3.0", "0"]
