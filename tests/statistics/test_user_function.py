"""A user's function is taken as it is at the call: its code, all that it reads, and its `args`."""

import collections
import enum
import functools
import gc
import math
import pickle
import types
import weakref

import numba
import numpy as np
import pytest
from backends import CUDA, ROOT, run_python
from numba.core import event
from numba.extending import overload, register_jitable

from numba_pool._engine.arrays.libraries import HOST, adopt, view_of
from numba_pool._engine.devices import cpu
from numba_pool._engine.devices.cuda import cuda
from numba_pool._engine.devices.gpu import Prepared
from numba_pool._engine.errors import Refusal
from numba_pool._statistics.user_function import freeze, frozen

pytestmark = pytest.mark.slow

WINDOW = np.arange(6.0)
LIMIT = 0
Pair = collections.namedtuple("Pair", "scale table")


def run(taken, window=WINDOW):
    function, arguments = taken
    words = arguments.pack(HOST)
    return function.compiled(window.dtype, window.ndim, False)(window, words.numpy())


def run_on_gpu(taken, flat):
    function = taken[0].compiled(WINDOW.dtype, 1, True)

    @cuda.jit
    def whole(window, words, result):
        result[0] = function(window, words)

    @cuda.jit
    def bare(window, words, result):
        values = cuda.local.array(6, np.float64)
        for place in range(6):
            values[place] = window[place]
        result[0] = function(values, words)

    result = CUDA.upload(np.zeros(1))
    window, target = view_of(adopt("", CUDA.upload(WINDOW))), view_of(adopt("", result))
    words = taken[1].pack(window.place)
    Prepared(bare if flat else whole, (1, 1, 1), (1, 1, 1), (), flat)(window, words, target)
    return CUDA.download(result)[0]


def refusal(function, args=()):
    with pytest.raises(Refusal) as caught:
        run(freeze(function, args))
    return caught.value.error("f")


def above(window):
    return sum([value > LIMIT for value in window])


def test_a_loop_over_a_global(monkeypatch):
    taken = []
    for limit in 0, 2, 4:
        monkeypatch.setitem(globals(), "LIMIT", limit)
        taken.append(freeze(above, ()))
    assert [run(each) for each in taken] == [5, 3, 1]


def reader_of_everything():
    """Give a function in which each way to read a value is worth a digit, and ways to add 1."""
    settings, table, cell = types.ModuleType("settings"), np.zeros(3, ">f8")[::2], 0
    settings.inner, settings.handed = types.ModuleType("inner"), 0
    settings.inner.value, settings.inner.settings = 0, settings
    pair, values = Pair(1, np.zeros(1)), dict.fromkeys(["plain", "jit", "jitable", "ufunc"], 0)
    exec("\n".join(f"def from_{name}(x): return x * {name}" for name in values), values)
    plain, jit = values["from_plain"], numba.njit("i8(i8)")(values["from_jit"])
    jitable, ufunc = register_jitable(values["from_jitable"]), numba.vectorize(values["from_ufunc"])
    bound = np.zeros(1)
    partial = functools.partial(lambda first, x, *, more: first + x * more[0], 0, more=bound)

    def handed(module, depth):
        return module.handed if depth == 0 else handed(module, depth - 1)

    def function(window, default=0, *, keyword=0):
        digits = [cell, table[1], pair.table[0], default, keyword, settings.inner.value]
        digits += [handed(settings, 2), plain(1), jit(1.5), jitable(1), ufunc(1), partial(1)]
        total = 0.0
        for digit in digits:
            total = 10 * total + digit
        return total

    def set_cell():
        nonlocal cell
        cell = 1

    return function, [
        set_cell,
        lambda: table.fill(1),
        lambda: pair.table.fill(1),
        lambda: setattr(function, "__defaults__", (1,)),
        lambda: function.__kwdefaults__.update(keyword=1),
        lambda: setattr(settings.inner, "value", 1),
        lambda: setattr(settings, "handed", 1),
        *(functools.partial(values.update, {n: 1}) for n in ("plain", "jit", "jitable", "ufunc")),
        lambda: bound.fill(1),
    ]


def test_every_value_that_a_function_reads_counts_and_is_kept():
    function, changes = reader_of_everything()
    taken = [freeze(function, ())]
    assert taken[0][0] == freeze(reader_of_everything()[0], ())[0]
    for change in changes:
        change()
        taken.append(freeze(function, ()))
    assert len({each for each, _ in taken}) == len(changes) + 1
    assert run(taken[0]) == 0
    assert run(pickle.loads(pickle.dumps(taken[-1]))) == 111_111_111_111


def test_equal_values_of_different_types_or_signs_differ():
    class Level(enum.IntEnum):
        ONE = 1

    values = [1, 1.0, True, np.float32(1), np.ones(()), np.ones(1), (1,), Level.ONE, 0.0, -0.0]
    values += [np.ones(2000), np.r_[np.ones(1000), 2, np.ones(999)], math.sin, np.sin, math.cos]
    assert len({freeze(lambda w, value=value: value, ())[0] for value in values}) == len(values)


def test_an_attribute_is_not_taken_for_the_global_of_its_name():
    names = {"size": 1}
    function = eval("lambda window: window.size", names)
    before = freeze(function, ())[0]
    names["size"] = 2
    assert freeze(function, ())[0] == before


def scaled(window, scale, table):
    return scale * window[1] + table[len(table) - 1]


def test_the_same_code_and_kinds_compile_once():
    assert run(freeze(scaled, (2.0, np.ones(2)))) == 3
    copy = types.FunctionType(scaled.__code__, {})
    with event.install_recorder("numba:compile") as compiles:
        assert run(freeze(copy, [0.5, np.arange(9.0)[::-2]]), np.arange(12.0)[::2]) == 1
        assert run(freeze(scaled, (1.0, np.arange(3, dtype=">f8")))) == 3
        assert run(freeze(scaled, (1.0, np.frombuffer(b"\0" * 17, "f8", offset=1)))) == 1
    assert not compiles.buffer


def test_builds_and_their_arrays_are_freed(monkeypatch):
    monkeypatch.setattr(frozen, "_build", functools.lru_cache(1)(frozen._build.__wrapped__))
    module, table = types.ModuleType("module"), np.ones(3)
    module.table = 2 * table
    taken = freeze(lambda w, more=3 * table: table[0] + module.table[0] + more[0], ())[0]

    def kernel_of(function):
        @numba.njit
        def kernel(window, words):
            return function(window, words)

        return kernel

    entry = taken.compiled(WINDOW.dtype, 1, False)
    kernel, copy = kernel_of(entry), entry.py_func.__globals__["_function"]
    assert cpu.run(kernel, (WINDOW, np.zeros(0, np.int64)), False) == 6
    held = [cell.cell_contents for cell in copy.__closure__]
    watched = [weakref.ref(each) for each in (kernel, held[0].table, held[1], *copy.__defaults__)]
    del taken, entry, kernel, copy, held
    run(freeze(np.ptp, ()))
    for _ in range(4):  # one dispatcher's end frees the next
        gc.collect()
    assert [each() is None for each in watched] == [True] * 4


def every_kind(window, flag, count, huge, narrow, halves, cube, point, empty):
    exact = int(huge == np.uint64(2**64 - 1))
    return (
        flag + exact + window[count] + narrow + halves[1] + cube[1, 0, 2] + point[()] + len(empty)
    )


def every_kind_of_argument(upload=lambda array: array):
    cube = np.arange(24, dtype=">i2").reshape(2, 3, 4)[:, ::-1]
    arrays = upload(np.float16([0, 0.25])), cube, np.array(100), upload(np.zeros(0, bool))
    return True, np.int8(-1), 2**64 - 1, np.float32(0.5), *arrays


def test_every_kind_of_argument():
    assert run(freeze(every_kind, every_kind_of_argument())) == 129.75


@pytest.mark.parametrize("flat", [False, True])
def test_every_kind_of_argument_on_a_gpu(flat):
    assert run_on_gpu(freeze(every_kind, every_kind_of_argument(CUDA.upload)), flat) == 129.75


def test_partials_and_numpys_functions():
    assert run(freeze(np.ptp, ())) == 5
    assert run(freeze(functools.partial(scaled, table=np.ones(2)), (2.0,))) == 3
    assert run(freeze(functools.partial(np.searchsorted, v=2.0, side="right"), ())) == 3


def test_an_overload_of_the_users_is_used():
    def stub(value):
        raise NotImplementedError

    overload(stub)(lambda value: lambda value: value + 1)
    assert run(freeze(lambda window: stub(window[2]), ())) == 3


def test_helpers_are_bounds_checked_and_divide_as_they_did():
    def ratio(window, place):
        return 1 / window[place]

    jitted = numba.njit(ratio)
    assert run(freeze(lambda window, place: ratio(window, place), (0,))) == np.inf
    with pytest.raises(IndexError):
        run(freeze(lambda window, place: ratio(window, place), (6,)))
    with pytest.raises(ZeroDivisionError):
        run(freeze(jitted, (0,)))


def test_kept_arguments_are_a_snapshot_with_a_token():
    tokenize = pytest.importorskip("dask.base").tokenize
    table = np.ones(2)
    function, arguments = freeze(scaled, (2.0, table))
    assert arguments.arrays["args[1]"][1] == table.ctypes.data
    kept = arguments.kept()
    table[1] = 5
    copies = pickle.loads(pickle.dumps((function, kept)))
    assert (run(copies), run((function, kept)), run((function, arguments))) == (3, 3, 7)
    assert tokenize(*copies) == tokenize(function, kept) != tokenize(function, arguments.kept())
    assert tokenize(function) != tokenize(freeze(scaled, (2, table))[0])


def test_another_process_without_the_compiler(tmp_path):
    function, changes = reader_of_everything()
    changes[1](), changes[-2]()
    taken = freeze(function, ()), freeze(every_kind, every_kind_of_argument())
    (tmp_path / "taken").write_bytes(pickle.dumps(taken))
    script = f"""
        import pathlib, pickle, sys
        sys.path.append({str(ROOT / "tests" / "statistics")!r})
        from test_user_function import freeze, reader_of_everything, run

        print(*map(run, pickle.loads(pathlib.Path({str(tmp_path / "taken")!r}).read_bytes())))
        print(freeze(lambda window: window[0] in {{"a", "b", "c"}}, ())[0].code.key)
    """
    first, second = (run_python(script, NUMBA_DISABLE_JIT=1, PYTHONHASHSEED=n) for n in (1, 2))
    assert first.split()[:2] == ["10000000010.0", "129.75"]
    assert first == second


def unknown(value):
    return value.no_such_thing


def writes(window, table):
    table[0] = 1
    return 0


@pytest.mark.parametrize(
    ("function", "args", "words"),
    [
        (scaled, 2.0, "args must be a tuple"),
        (scaled, WINDOW, "args must be a tuple"),
        (scaled, (1, "a"), "args[1] must be a real number or an array, not 'a'"),
        (scaled, (1j, WINDOW), "args[0] must be a real number"),
        (scaled, (2**64, WINDOW), "args[0] does not fit in 64 bits"),
        (scaled, (1, np.ma.masked_equal(WINDOW, 1)), "args[1] is a masked array"),
        (scaled, (1,), "missing a required argument: 'table'"),
        (lambda window, *, scale=1: 0, (1,), "too many positional arguments"),
        (lambda window: window, (), "must return a number"),
        (lambda window: unknown(window), (), "return value.no_such_thing\nUnknown attribute"),
        (writes, (WINDOW,), "table[0] = 1"),
        (np.fft.fft, (), "the reducer fft does not compile for a 1d window of float64"),
    ],
)
def test_refusal(function, args, words):
    message = str(refusal(function, args))
    assert words in message
    assert len(message.splitlines()) <= 6


def test_an_argument_on_a_gpu_is_refused_for_windows_on_the_host():
    error = refusal(scaled, (1.0, CUDA.upload(WINDOW)))
    assert isinstance(error, ValueError)
    assert "but the windows are on the CPU" in str(error)


@pytest.mark.slow
def test_a_function_can_use_an_arrays_methods_when_nothing_is_compiled():
    script = "from numba_pool import *; print(reduce_windows([1.0, 2], lambda w: w.sum(), 2))"
    assert run_python(script, NUMBA_DISABLE_JIT=1).strip() == "[3.]"
