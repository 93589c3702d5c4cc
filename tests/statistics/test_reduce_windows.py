"""`reduce_windows` against its oracle, on every backend."""

import statistics
import sys
import tracemalloc
from fractions import Fraction

import numba
import numpy as np
import pytest
from backends import CPU, CPU_REFERENCE, CPU_TUNED, CUDA, CUDA_TUNED, run_python
from cases import BFLOAT16, assert_same
from drawing import check_drawn
from layouts import HOST_LAYOUTS, LAYOUTS
from reduce_checks import (
    assert_agrees,
    assert_stored_alike,
    both_functions,
    check,
    draw_shrinking,
    expected_of,
    inf,
    kernels,
    nan,
    run,
    stored_in,
    values,
    weighted,
    with_kinds,
)

import numba_pool
from numba_pool import moving, reduce_windows

GPU_TUNED = pytest.param(CUDA_TUNED, marks=pytest.mark.gpu)
HOLES = {"skipna": True, "nodata": 1}  # with which a float32 mean shares the builds of `MEAN`


@with_kinds
@pytest.mark.slow
def test_drawn_calls(backend, kind):
    def test(draw):
        array, arguments = draw_shrinking(draw, kind, 10 if backend.simulated else 100)
        assert_stored_alike(check(backend, reduce_windows, array, **arguments), array)

    check_drawn(backend, 40, test)


@pytest.mark.parametrize(
    ("backend", "reducer", "kernel"),
    [
        (CPU_REFERENCE, "mean", "any_reducer_cpu"),
        (CPU_TUNED, "mean", "tuned."),
        (CPU_TUNED, "median", "tuned."),
        (CPU, weighted, "tuned."),
        (CUDA, "mean", "tuned."),
        (CUDA, weighted, "tuned."),
    ],
    ids=lambda value: value.__name__ if value is weighted else str(value),
)
def test_which_kernel_runs(backend, reducer, kernel):
    array, args = values((4, 6), "float32"), (3.0,) * (reducer is weighted)
    names = kernels(backend, reduce_windows, array, reducer, 2, nodata=1, args=args)
    assert names and all(name.startswith(kernel) for name in names)


# Shapes at which the CPU's fold takes another way, or has many tiles.
LARGE = {
    "sliding row": ((5000,), {"size": 333, "stride": 1, "padding": "same"}),
    "sliding with a stride": ((3, 5000), {"size": 700, "axis": 1, "stride": 7}),
    "sliding dilated": ((700, 3), {"size": 41, "axis": 0, "stride": 1, "dilation": 3}),
    "sliding rows": ((150, 40), {"size": (9, 21), "stride": (1, 5), "padding": "same"}),
    "sliding slabs": ((30, 20, 9), {"size": (13, 10, 3), "stride": (2, 1, 1)}),
    "wide": ((5, 7001), {"size": (2, 2000), "ceil_mode": True}),
    "blocks of a row": ((7, 1003), {"size": 37, "axis": 1, "stride": 41}),
    "whole planes": ((30, 17, 19), {"output_size": 1, "axis": (1, 2)}),
    "few large planes": ((2, 520, 520), {"output_size": 1, "axis": (1, 2)}),
    "adaptive": ((40, 210), {"output_size": (7, 50)}),
    "long inner": ((400, 600), {"size": 90, "axis": 0, "stride": 80}),
    "channels": ((9, 8, 67), {"size": (3, 2), "axis": (0, 1)}),
    "small planes": ((300, 7, 9), {"output_size": 2, "axis": (1, 2)}),
    "mostly padding": ((5, 6), {"size": 2**20, "stride": 2**19, "padding": 2**20 - 3}),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("backend", [CPU_TUNED, GPU_TUNED], ids=str)
@pytest.mark.slow
def test_large_windows(backend, name):
    shape, arguments = LARGE[name]
    array = np.where(values(shape, "int8", 1) == 0, nan, values(shape, "float32", specials=0))
    check(backend, reduce_windows, array, "mean", **arguments, **HOLES)
    first, *_ = kernels(backend, reduce_windows, array, "mean", **arguments, **HOLES)
    assert first.startswith("tuned.")


def test_pooling_and_reduce_windows_reach_the_same_kernel(device):
    array = values((2, 4, 6) if device.simulated else (40, 10, 12), "float32")
    assert_same(run(device, reduce_windows, array, "max", (1, 2, 2)), device.max_pool2d(array, 2))
    theirs = kernels(device, numba_pool.max_pool2d, array, 2)
    assert kernels(device, reduce_windows, array, "max", (1, 2, 2)) == theirs


@pytest.mark.parametrize("skipna", [False, True])
def test_gpu_threads_share_a_wide_window(skipna):
    array = values((2, 50), "float32", specials=0.03)
    for reducer in "max", "mean":
        check(CUDA_TUNED, reduce_windows, array, reducer, (2, 20), ceil_mode=True, skipna=skipna)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)], ids=str)
def test_a_photo_is_halved_where_it_lies_on_the_cpu(order):
    photo = stored_in(order, np.random.default_rng(0).integers(0, 256, (66, 3006, 3), np.uint8))
    expected = np.rint(photo.reshape(33, 2, -1, 2, 3).mean((1, 3))).astype(np.uint8)
    call = reduce_windows, photo, "mean", 2
    assert_same(run(CPU, *call, axis=(0, 1), dtype="uint8"), expected)
    (only,) = kernels(CPU, *call, axis=(0, 1), dtype="uint8")  # so no copy comes first
    assert only.startswith("tuned.")


@pytest.mark.parametrize("size", [33, 1000, 20_000])
def test_a_large_median_and_mode_on_the_cpu(size):
    generator = np.random.default_rng(size)
    array = generator.standard_normal(41_000, np.float32)
    check(CPU, reduce_windows, array, "median", size, nodata=array[7])
    labels = generator.integers(0, 50, 41_000, "uint64") + 2**63
    check(CPU, reduce_windows, labels, "mode", size, nodata=2**63)


def test_a_long_float32_mean_does_not_drift_on_the_cpu():
    array = np.random.default_rng(0).random(2**22, np.float32) + 1000
    for arguments in {"size": 2**22}, {"size": 2**22 - 9, "stride": 1}, {"size": 2**20}:
        mean = reduce_windows(array, "mean", **arguments, **HOLES)[0]
        assert mean == pytest.approx(array[: arguments["size"]].mean(dtype=float), rel=1e-6)


@pytest.mark.parametrize(("dtype", "ratio"), [("float32", 1e5), ("float64", 1e7)])
@pytest.mark.slow
def test_a_variance_against_exact_arithmetic(backend, dtype, ratio):
    """Far from zero, beside a spike, an infinity and a NaN, and on a plateau."""
    size, length = (3, 27) if backend.simulated else (24, 216)
    noise = np.random.default_rng(0).standard_normal(length)
    array = (0.37 * (ratio + 3 * noise)).astype(dtype)
    array[[size, 3 * size, 5 * size]], array[7 * size : 8 * size + 1] = (1e15, inf, nan), 0.1
    reducer, power = ("var", 1) if dtype == "float32" else ("std", 2)
    result = run(backend, reduce_windows, array, reducer, size, stride=1, ddof=1)
    assert result.dtype == dtype
    windows = np.lib.stride_tricks.sliding_window_view(array, size)
    for window, ours in zip(windows, result.tolist(), strict=True):
        if np.isfinite(window).all():
            exact = statistics.variance(map(Fraction, window.tolist()))
            assert ours >= 0 and abs(Fraction(ours) ** power - exact) <= exact / 10**5
        else:
            assert ours != ours


def test_scratch_does_not_grow_with_the_array_on_the_cpu():
    array = np.ones((2048, 2048), np.float32, order="F")
    for function, size in (reduce_windows, 2), (moving, 9):
        function(array, "mean", size, **HOLES)
        tracemalloc.start()
        result = function(array, "mean", size, **HOLES)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - result.nbytes < 2**20 * numba.get_num_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
@pytest.mark.slow
def test_a_median_without_memory_for_its_scratch_on_the_cpu():
    """Under ever looser limits, a call raises MemoryError until it gives the right result."""
    script = """
        import resource
        import numpy as np
        from numba_pool import reduce_windows

        array = np.repeat(np.float32([2, 3]), 5_000_000)
        array[::3] = 9
        reduce_windows(array, "median", 5_000_000, nodata=1)
        for megabytes in range(5, 1000, 10):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6, -1))
            try:
                print(*reduce_windows(array, "median", 5_000_000, nodata=1))
                break
            except MemoryError:
                print("refused")
    """
    *refusals, result = run_python(script, NUMBA_NUM_THREADS=2, MALLOC_ARENA_MAX=1).splitlines()
    assert (set(refusals), result) == ({"refused"}, "2.0 3.0")


@pytest.mark.slow
def test_any_storage_gives_the_result_of_a_clean_copy(backend):
    array, arguments = values((2, 5, 6), "float32"), {"axis": (2, 1)} | HOLES
    expected = expected_of(reduce_windows, array, "mean", (2, 3), **arguments)
    for layout in (HOST_LAYOUTS if backend.device == "cpu" else LAYOUTS).values():
        result = run(backend, reduce_windows, layout(array), "mean", (2, 3), **arguments)
        assert_agrees(result, expected)
    check(backend, reduce_windows, np.broadcast_to(array[0, 0], array.shape), "mean", 2, **HOLES)


def test_seven_axes_of_which_every_other_is_pooled(backend):
    array = values((2, 3, 2, 2, 2, 4, 2), "float32")
    check(backend, reduce_windows, array, "mean", (1, 2, 1, 2, 1, 3, 1), **HOLES)


def test_regions(backend):
    array, arguments = values((5, 2, 7), "float32"), {"axis": (2, 0), "edges": [[1, 2, 6], None]}
    check(backend, reduce_windows, array, "mean", **arguments, **HOLES)
    check(backend, reduce_windows, array, weighted, **arguments, nodata=1, args=(3.0,))


def test_axes_that_are_left_as_they_are(backend):
    array = values((2, 4, 4, 3), "float32")
    for placement in [
        {"size": (1, 2, 2, 1)},
        {"size": 1},
        {"size": 1, "axis": (1, 2), "stride": 2},
        {"output_size": (2, 2, None, 3)},
    ]:
        check(backend, reduce_windows, array, "mean", **placement, **HOLES)
    assert run(backend, reduce_windows, array[:0], "max", (1, 2, 2, 1)).shape == (0, 2, 2, 3)
    assert run(backend, reduce_windows, array, "max", axis=1, output_size=0).shape == (2, 0, 4, 3)


def test_out_is_filled_and_returned(device):
    array = values((4, 6), "float32")
    out = device.upload(np.zeros((3, 4), np.float32).T[::2])
    assert reduce_windows(device.upload(array), "max", 2, out=out) is out
    assert_agrees(device.download(out), expected_of(reduce_windows, array, "max", 2))


TOP, HUGE, ODD = 2**64 - 1, np.finfo("f8").max, 2**53 + 1
# Type, elements, reducer, arguments and results. Windows are pairs unless a size is given.
KNOWN = [
    ("float32", [1, nan, nan, nan], "mean", {"nodata": 5}, [nan, nan]),
    ("float32", [1, nan, nan, nan], np.nanmean, {"nodata": 5}, [1, 5]),
    ("float32", [1, nan, 2, 4], "mean", {"nodata": 5, "min_count": 2}, [5, 3]),
    ("float32", [0.1, 3, 0.1, 0.1, nan, 1], np.mean, {"nodata": 0.1}, [3, 0.1, nan]),
    ("float32", [1, nan, nan, nan], "max", {"nodata": nan}, [1, nan]),
    ("float32", [-inf, nan, nan, nan], np.nanmax, {}, [-inf, nan]),
    ("float32", [1, nan, nan, nan], np.nansum, {}, [1, 0]),
    ("float32", [1, nan, 2, 4], np.nansum, {"min_count": 2}, [nan, 6]),
    ("float64", [2, 2, 0, 0, 0, 5, 1, 3], np.std, {"nodata": 0}, [0, nan, 0, 1]),
    ("float64", [2, nan, inf, inf, 1, 2], np.nanstd, {"ddof": 1.5}, [nan, nan, 1]),
    ("float64", [HUGE, HUGE, HUGE, HUGE / 2, -HUGE, HUGE], "median", {}, [HUGE, HUGE * 0.75, 0]),
    ("float64", [1, inf, -inf, 1, inf, inf, 4, 8], "quantile", {"q": 0.25}, [inf, -inf, inf, 5]),
    ("float64", [1, inf, -inf, 1], "quantile", {"q": 0}, [1, -inf]),
    ("int64", [2**63 - 1, 1, 2**62, 1], np.sum, {}, [-(2**63), 2**62 + 1]),
    ("int64", [ODD + 2, 0, ODD], "median", {"size": 3, "dtype": "int64"}, [ODD]),
    (
        "int64",
        [ODD + 4, ODD, 2**63 - 1, 2**63 - 3],
        "median",
        {"dtype": "i8"},
        [ODD + 2, 2**63 - 2],
    ),
    ("uint64", [TOP, TOP - 1, TOP, 5, 5, 5], "mode", {"nodata": 5}, [TOP - 1, TOP, 5]),
    ("uint64", [TOP, 5, TOP, TOP], "mode", {"nodata": TOP}, [5, TOP]),
    # Rounding and saturation keep off nodata, but an exact result does not.
    ("int16", [-1, 2, 1, -1], "mean", {"size": 4, "nodata": 0, "dtype": "int16"}, [1]),
    (
        "int16",
        [0, 0, -2, 1, -1, 1, 1, 2, 2, 3],
        "mean",
        {"nodata": 0, "dtype": "i2"},
        [0, -1, 0, 2, 2],
    ),
    ("uint8", [200, 100, 255, 255, 254, 1], "sum", {"nodata": 255, "dtype": "u1"}, [254, 255, 255]),
]


@pytest.mark.parametrize("backend", [CPU_REFERENCE, CUDA], ids=str)
@pytest.mark.parametrize(("dtype", "given", "reducer", "arguments", "expected"), KNOWN)
@pytest.mark.slow
def test_known_answers(backend, dtype, given, reducer, arguments, expected):
    array = np.array(given, dtype)
    result = run(backend, reduce_windows, array, reducer, **{"size": 2} | arguments)
    assert_same(result, np.array(expected, dtype))


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA], ids=str)
@pytest.mark.parametrize(
    ("reducer", "dtype", "target"),
    [
        ("count", "bool", None),
        ("sum", "int64", "uint8"),
        ("median", "int8", "int8"),
        ("mean", BFLOAT16, None),
        ("min", "float64", "int64"),
    ],
)
@pytest.mark.slow
def test_other_types(backend, reducer, dtype, target):
    array = values((4, 18), dtype, specials=0.2)
    array = array * 255 if array.dtype == np.float64 else array
    if array.dtype == bool:  # as Pillow stores them
        array = (array.view(np.uint8) * np.uint8(255)).view(bool)
    nodata = 1 if reducer == "count" else target and 3
    check(backend, reduce_windows, array, reducer, (2, 2), dtype=target, nodata=nodata)


@pytest.mark.parametrize(
    ("backend", "target"),
    [(CPU_REFERENCE, target) for target in ("int8", "uint64", "float16")]
    + [(CUDA, target) for target in ("int8", "uint32", "int64", "bool", "float16", BFLOAT16)],
    ids=str,
)
@pytest.mark.slow
def test_conversion_rounds_once_and_saturates(backend, target):
    ties = [0.5, 1.5, 2.5, 126.5, 127.5, 2049, 2051, 257, 259, 2**-25, 3 * 2**-25, 65519.9, 65520]
    large = [2.0**31, 2.0**32 - 0.5, 2.0**52 + 1, 2.0**63, 2.0**64, 1e39, inf, 1e-320, nan]
    array = np.array([sign * number for number in ties + large for sign in (1, -1)])
    nodata = 0 if target == "bool" else 2
    check(backend, reduce_windows, array, "max", 1, dtype=target, nodata=nodata)
    if target == "float16":  # by way of float32 these would be a tie, and nodata
        array = np.array([2049 + 2**-30, 2 + 2**-30])
        result = run(backend, reduce_windows, array, "max", 1, dtype=target, nodata=2)
        assert result.tolist() == [2050, 2 + 2**-9]


def test_new_numbers_compile_nothing_on_the_cpu():
    array = np.ma.masked_equal(values((9,), "float64"), 1)

    def sweep(number):
        reduce_windows(array, "quantile", 3, q=number / 2, min_count=number)
        reduce_windows(array.data, "std", 3, ddof=number, min_count=number)

    sweep(1)
    with numba.core.event.install_recorder("numba:compile") as compiles:
        sweep(0), sweep(2)
    assert not compiles.buffer


def test_a_masked_array_gives_a_masked_array():
    array = np.ma.MaskedArray(np.int8([5, 1, 7, 7, 2, 3]), [0, 1, 1, 1, 0, 0], fill_value=-9)
    result = reduce_windows(array, "min", 2)
    assert (result.tolist(), result.fill_value) == ([5, None, 2], -9)
    unmasked = np.ma.MaskedArray(array.data)
    assert reduce_windows(unmasked, "min", 2, nodata=7).tolist() == [1, None, 2]
    out = np.ma.MaskedArray(np.zeros(3, np.int8), [1, 0, 1])
    assert reduce_windows(array, "min", 2, out=out) is out
    assert out.tolist() == [5, None, 2]


@pytest.mark.parametrize(
    "part", ["whole[1]", "whole.T[:, 1]", "whole.reshape(6)[3:]", "row.view()"]
)
def test_out_may_be_part_of_a_masked_array(part):
    array = np.ma.MaskedArray(np.int8([5, 1, 7, 7, 2, 3]), [0, 1, 1, 1, 0, 0])
    whole = np.ma.MaskedArray(np.zeros((2, 3), np.int8), [[1, 0, 1]] * 2, copy=True)
    reduce_windows(array, "min", 2, out=eval(part, {"whole": whole, "row": whole[1]}))
    assert whole.tolist() == [[None, 0, None], [5, None, 2]]


def test_a_masked_array_in_tuned_kernels_on_the_cpu():
    array = np.ma.MaskedArray(values((40, 50), "int8"), values((40, 50), "int8", 1) < 4)
    check(CPU_TUNED, reduce_windows, array, "min", (3, 2), min_count=2)
    check(CPU_TUNED, moving, array, "min", 9, border="wrap", min_count=25)


@both_functions
def test_out_may_share_the_mask_of_the_array(function):
    x = np.ma.masked_equal(np.int8([5, -1, 7, -1, 3]), -1)
    same = {"stride": 1, "padding": "same"} if function is reduce_windows else {"border": "mirror"}
    out = -x
    assert np.shares_memory(out.mask, x.mask)
    assert function(x, "min", 3, **same, out=out).tolist() == [5, 5, 7, 3, 3]
    with pytest.raises(ValueError, match="out overlaps mask"):
        function(x, "min", 3, **same, out=(-x)[:])
    function(np.ma.MaskedArray(x.data), "min", 3, **same, out=-x)  # nor need x be an argument
    assert x.tolist() == [5, None, 7, None, 3]


def test_a_picture_keeps_its_bands():
    image = pytest.importorskip("PIL.Image")
    photo, arguments = values((16, 18, 3), "uint8"), {"dtype": "uint8", "nodata": 0}
    for function in reduce_windows, moving:
        expected = expected_of(function, photo, "sum", 2, axis=(0, 1), **arguments)
        assert_same(function(image.fromarray(photo), "sum", 2, **arguments), expected)


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_a_palette_image_has_a_mode_and_no_other_statistic(mode):
    indices = np.uint8([[0, 2, 2, 2], [2, 2, 0, 1]])
    picture = pytest.importorskip("PIL.Image").fromarray(indices)
    picture.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255])
    picture = picture.convert(mode)
    for call in [
        lambda: reduce_windows(picture, "mean", 2),
        lambda: moving(picture, "median", 3),
        lambda: numba_pool.avg_pool2d(picture, 2),
        lambda: numba_pool.max_pool2d([picture, picture], 2),
    ]:
        with pytest.raises(TypeError, match=r'palette(.|\n)*convert\("RGB"\).*np.asarray'):
            call()
    for function in reduce_windows, moving:
        expected = expected_of(function, np.asarray(picture), "mode", 2, axis=(0, 1))
        assert_same(function(picture, "mode", 2), expected)


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_tensor_gives_a_tensor(place):
    torch = pytest.importorskip("torch")
    array = values((6, 4), "float32")
    tensor = torch.tensor(array, device=place).T
    for function, more in (reduce_windows, {}), (moving, {"border": ("wrap", "constant")}):
        result = function(tensor, "max", 2, dtype=torch.float32, **more)
        assert (result.device.type, result.stride(0)) == (place, 1)
        assert_agrees(result.cpu().numpy(), expected_of(function, array.T, "max", 2, **more))
    halves = torch.tensor([1.5, 2, 3], dtype=torch.bfloat16, device=place)
    result = moving(halves, "max", 2, border="constant", cval=1.75)
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [1.75, 2, 3])


@pytest.mark.gpu
def test_a_cupy_array_gives_a_cupy_array():
    cupy = pytest.importorskip("cupy")
    array = np.asfortranarray(values((600, 700), "float32"))
    for function, more in (reduce_windows, {}), (moving, {"border": ("reflect", "omit")}):
        for reducer in "mean", "median", weighted:
            arguments = more | {"nodata": 1, "args": (3.0,) * (reducer is weighted)}
            result = function(cupy.asarray(array), reducer, (3, 2), **arguments)
            assert result.flags.f_contiguous
            assert_agrees(result.get(), function(array, reducer, (3, 2), **arguments))


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    cupy = pytest.importorskip("cupy")
    array = cupy.zeros((2**16, 2**15 + 2), np.int8)
    array[-1, -1] = -7
    for arguments in {}, {"padding": 1}:
        result = reduce_windows(array, "min", 2, **arguments)
        assert (int(result[-1, -1]), int(result.sum())) == (-7, -7)
    result = moving(array, "min", 2, border="wrap")
    assert (int(result[0, 0]), int(result[-1, -1]), int(result.sum())) == (-7, -7, -28)
