"""A function of the user's own, from the call of `reduce_windows` or `moving` to its result."""

import functools
import gc
import itertools
import pickle
import statistics
import weakref

import numba
import numpy as np
import pytest
from backends import CPU, CUDA, CUDA_REFERENCE, CUDA_TUNED, run_python
from cases import assert_same
from numba.core import event
from reduce_checks import check, nan, run, values, weighted

import numba_pool
from numba_pool import moving, reduce_windows

pytestmark = pytest.mark.slow

limit = 0


def is_over(value):
    return value > limit


def above(window):
    count = 0
    for value in window:
        count += is_over(value)
    return count


def change(window):
    return window[-1] - window[0]


def test_a_call_reads_values_as_they_are_then(device, monkeypatch):
    counts = []
    for value in 0, 2, 0:
        monkeypatch.setitem(globals(), "limit", value)
        counts += run(device, reduce_windows, np.arange(6.0), above, 6).tolist()
    assert counts == [5, 3, 5]


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_so_does_a_lazy_call_on_the_cpu(scheduler, monkeypatch):
    da, results = pytest.importorskip("dask.array"), []
    for value in 0, 2:
        monkeypatch.setitem(globals(), "limit", value)
        results.append(reduce_windows(da.arange(6.0, chunks=3), above, 6))
    monkeypatch.setitem(globals(), "limit", 9)
    assert da.concatenate(results).compute(scheduler=scheduler, num_workers=1).tolist() == [5, 3]


def test_a_lazy_call_keeps_its_args_as_they_were():
    da, table = pytest.importorskip("dask.array"), np.array([2.0, 3.0])
    call = functools.partial(moving, da.arange(4.0, chunks=2), dot, 2, border="wrap")
    first = call(args=(table, 0.0))
    table[:] = 1
    both = pickle.loads(pickle.dumps(da.stack([first, call(args=(table, 0.0))])))
    assert both.compute(scheduler="synchronous").tolist() == [[6, 3, 8, 13], [3, 1, 3, 5]]


def dot(window, weights, offset):
    return window[0] * weights[0] + window[1] * weights[1] + offset


def test_args_go_to_the_device_and_new_ones_compile_nothing(device):
    array = np.arange(4.0)
    check(device, moving, array, dot, 2, border="mirror", args=(np.array([2.0, 3.0]), 0.5))
    there = device.upload(np.array([9.0, 1.0, 1.0]))
    assert run(device, reduce_windows, array, dot, 2, args=(there, 0.0)).tolist() == [1, 21]
    with event.install_recorder("numba:compile") as compiles:
        check(device, moving, array, dot, 2, border="mirror", args=(np.arange(3.0), -4.0))
    assert not compiles.buffer


def test_a_partial(device):
    bound = functools.partial(dot, weights=np.array([1.0, -1.0]), offset=2)
    assert run(device, reduce_windows, np.arange(4.0) ** 2, bound, 2).tolist() == [1, -3]


def test_the_same_lambda_compiles_once_and_keeps_no_array_alive():
    def call(table):
        return reduce_windows(np.arange(2.0), lambda window: table[int(window[0])], 1).tolist()

    assert call(np.array([4.0, 5.0])) == [4, 5]
    table = np.array([4.0, 5.0])
    with event.install_recorder("numba:compile") as compiles:
        assert call(table) == [4, 5]
    assert not compiles.buffer
    gone = weakref.ref(table)
    del table
    gc.collect()
    assert gone() is None


def test_builds_are_freed_when_others_take_their_place_on_the_cpu(monkeypatch):
    from numba_pool._engine import memo
    from numba_pool._statistics.user_function import frozen
    from numba_pool.tuned.cpu import function

    monkeypatch.setattr(memo, "FUNCTIONS", 1)  # the plans that are kept hold builds too
    for module, name in (frozen, "_build"), (function, "_kernel"):
        cached = getattr(module, name)
        assert cached.cache_parameters()["maxsize"] <= 64
        monkeypatch.setattr(module, name, functools.lru_cache(1)(cached.__wrapped__))

    def scaled(table):
        return lambda window: table[0] * window[0]

    builds = []
    for scale in 2.0, 3.0:
        reducer = scaled(np.array([scale]))
        assert reduce_windows(np.ones(1), reducer, 1) == scale
        builds.append(weakref.ref(frozen.freeze(reducer, ())[0].compiled(np.float64, 1, False)))
    gc.collect()
    assert [each() is None for each in builds] == [True, False]


def test_the_storage_type_does_not_leak_into_the_arithmetic(device):
    result = run(device, reduce_windows, np.uint8([10, 9, 8, 7]), change, 4)
    assert_same(result, np.float64([-3]))


def test_floats_arrive_as_float64_on_the_cpu():
    flat = np.full((256, 256), 288.15, np.float32)
    for reducer in np.std, lambda window: np.std(window):
        result = reduce_windows(flat, reducer, 256)
        assert result.dtype == np.float32 and abs(result) < 1e-4


def test_the_window_that_a_function_gets(device):
    def sizes(window):
        return window.shape[0] * 100 + window.shape[1] * 10 + window.shape[2] + window[0, 0, 0]

    array = np.asfortranarray(np.full((3, 2, 5, 2), 0.25, np.float16))
    arguments = {"size": (1, 3, 2), "axis": (3, 2, 0), "dtype": "f4"}
    result = run(device, reduce_windows, array, sizes, **arguments, ceil_mode=True)
    assert result[:, 0, :, 0].tolist() == [[231.25, 221.25], [131.25, 121.25]]
    assert (run(device, moving, array, sizes, **arguments, border="nearest") == 231.25).all()


def test_a_function_keeps_64_bits(device):
    labels = np.array([1, 2**63 - 2, 0, -(2**62) - 1])
    result = run(device, reduce_windows, labels, change, 2, dtype="int64")
    assert_same(result, labels[1::2] - labels[::2])


def test_without_nodata_nan_is_written_to_integers_as_0(device):
    array = np.array([nan, 0, 0, 1e9])
    assert run(device, reduce_windows, array, change, 2, dtype="uint8").tolist() == [0, 255]


def test_missing_integers_arrive_as_nan_and_a_nan_result_is_missing(device):
    array, arguments = np.int16([5, 7, -1, 4, 3]), {"size": 2, "border": "omit"}
    assert_same(run(device, moving, array, change, **arguments), np.array([nan, 2, -8, 5, -1]))
    result = run(device, moving, array, change, **arguments, nodata=-1, dtype="int16")
    assert_same(result, np.int16([-1, 2, -1, -1, -1]))


@pytest.mark.parametrize("choice", ["auto", "reference"])
def test_a_masked_array_on_the_cpu(choice):
    array = np.ma.masked_equal(np.int16([5, 7, -1, 4, 3]), -1)
    with numba_pool.use_kernels(choice):
        result = moving(array, change, 2, border="omit", dtype="int16")
    assert (result.tolist(), result.fill_value) == ([None, 2, None, None, -1], -1)


def picky(window):
    if window[0] < 0:
        raise ArithmeticError("negative")
    return window[int(window[0])]


def test_an_exception_reaches_the_caller_and_leaves_out_untouched_on_the_cpu():
    array, out = np.zeros(2**19), np.full(2**18, 7.0)
    for choice, (bad, error) in itertools.product(
        ["auto", "reference"], [(-1, ArithmeticError), (2, IndexError)]
    ):
        array[-2] = bad
        with numba_pool.use_kernels(choice), pytest.raises(error):
            reduce_windows(array, picky, 2, out=out)
    assert (out == 7).all()
    short = reduce_windows(np.array([-1, nan, 1, 5]), picky, 2, min_count=2)
    assert_same(short, np.array([nan, 5]))  # the first window is missing without a call


def third(window, table):
    return table[int(window[2])]


@pytest.mark.parametrize("backend", [CUDA_REFERENCE, CUDA_TUNED], ids=str)
@pytest.mark.parametrize(
    "array", [[0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 2], [0, 0, -3, 0, 0, 0]], ids=["short", "2", "-3"]
)
def test_an_index_out_of_bounds_raises_on_a_gpu_and_leaves_out_untouched(backend, array):
    out = backend.upload(np.float32([7, 7]))
    arguments = {"ceil_mode": True, "args": ([5.0, 6.0],)}
    with pytest.raises(IndexError, match="out of bounds"):
        run(backend, reduce_windows, np.float32(array), third, 3, out=out, **arguments)
    assert backend.download(out).tolist() == [7, 7]
    inside = np.float32([0, 0, 1, 0, 0, -2])
    assert run(backend, reduce_windows, inside, third, 3, **arguments).tolist() == [6, 5]


def deviation(window):
    total = squares = window[0] - window[0]
    for value in window:
        total, squares = total + value, squares + value * value
    return (squares / len(window) - (total / len(window)) ** 2) ** 0.5


def test_floats_arrive_as_float64(backend):
    pressures = np.float32(101_325 + np.random.default_rng(0).normal(size=16))
    result = run(backend, reduce_windows, pressures, deviation, 8)
    np.testing.assert_allclose(result, pressures.reshape(2, 8).std(axis=1, dtype="f8"), 1e-4)


@pytest.mark.parametrize("backend", [CPU, pytest.param(CUDA, marks=pytest.mark.gpu)], ids=str)
def test_a_function_on_many_tiles(backend):
    array = values((3, 2100), "float32")
    check(backend, moving, array, weighted, (2, 3), border="omit", nodata=1, args=(3.0,))


def test_one_build_serves_any_windows():
    # The passes that read a tile hold no user's code, and another function has them built.
    reduce_windows(np.arange(12.0).reshape(6, 2), above, 3, axis=0, padding=1)
    compiled = numba.njit(change)
    assert reduce_windows(np.arange(4.0), compiled, 2).tolist() == [1, 1]
    with event.install_recorder("numba:compile") as compiles:
        later = reduce_windows(np.arange(12.0).reshape(6, 2), compiled, 3, axis=0, padding=1)
    assert later.tolist() == [[2, 2], [4, 4]] and not compiles.buffer


SCRIPT = """
    import numpy as np
    from numba.core import event
    from numba_pool import Fold, reduce_windows
    from numba_pool._engine.devices import cache

    cache.USERS_BUILDS = {most}
    scale, x = {scale}, np.arange(4.0)
    total = Fold((0,), lambda v, p: (v,), lambda a, b: (a[0] + b[0],), lambda s, n, p: s[0])
    with event.install_recorder("numba:compile") as compiles:
        result = reduce_windows(x, {reducer}, 2)
    print(result.tolist(), bool(compiles.buffer))
"""


@pytest.mark.slow
def test_a_second_run_compiles_nothing_unless_the_function_changed_or_reads_an_array(tmp_path):
    def script(reducer, scale=2.0, most=64):
        text = SCRIPT.format(reducer=reducer, scale=scale, most=most)
        return run_python(text, NUMBA_CACHE_DIR=tmp_path).strip()

    def stored():
        return sorted(tmp_path.rglob("*_of_user_*.nbi"))

    function = "lambda window: window[1] * scale"
    assert [script(function), script(function)] == ["[2.0, 6.0] True", "[2.0, 6.0] False"]
    assert [script("total"), script("total")] == ["[1.0, 5.0] True", "[1.0, 5.0] False"]
    before = stored()
    assert script("lambda window: window[1] * scale[0]", "np.ones(1)") == "[1.0, 3.0] True"
    assert stored() == before
    assert script(function, scale=3.0, most=1) == "[3.0, 9.0] True"
    assert len(stored()) < len(before)


class Scorer:
    def __call__(self, window):
        return window[0]


def drawing(generator):
    return lambda window: window[generator.integers(2)]


@pytest.mark.parametrize(
    ("reducer", "message"),
    [
        (Scorer(), "must be a plain function, not an instance of Scorer"),
        (Scorer().__call__, "must be a plain function, not the method Scorer.__call__"),
        (Scorer, "not the class Scorer"),
        (np.add.reduce, "not the method ufunc.reduce"),
        (statistics.median, "not statistics.median, which Numba lacks"),
        (np.percentile, 'Use "quantile"'),
        (drawing(np.random.default_rng(0)), "It reads generator, a random generator.* in args"),
    ],
)
def test_a_callable_that_cannot_be_compiled_is_told_what_is_needed(reducer, message):
    with pytest.raises(TypeError, match=f"(?s){message}") as caught:
        reduce_windows(np.arange(4.0), reducer, 2)
    assert "'_function" not in str(caught.value) and "0x" not in str(caught.value)


def test_so_is_a_function_of_a_library():
    stats = pytest.importorskip("scipy.stats")
    with pytest.raises(TypeError, match=r"cannot compile the functions of scipy\. Write a plain"):
        reduce_windows(np.arange(4.0), stats.skew, 2)
