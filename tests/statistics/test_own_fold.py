"""A `Fold` of the user's own takes all that a named reducer does, on every backend."""

import inspect
import math
import pickle

import numpy as np
import pytest
from backends import CPU, CUDA
from cases import assert_same
from numba.core import event
from numpy.lib.stride_tricks import sliding_window_view
from reduce_checks import kernels, nan, run

from numba_pool import Fold, moving, reduce_windows

factor = 1.0


def merge_peaks(earlier, later):
    if earlier[0] < later[0]:
        earlier, later = later, earlier
    if later[1] == 0:
        return earlier
    return earlier[0], earlier[1] + later[1] * math.exp(later[0] - earlier[0])


LOG_SUM_EXP = Fold(
    (-math.inf, 0),
    lambda value, sharpness: (value * sharpness, 1),
    merge_peaks,
    lambda state, count, sharpness: (state[0] + math.log(state[1])) / sharpness,
)
LAST = Fold(
    (0.0, 0.0),
    lambda value, parameter: (1.0, value),
    lambda earlier, later: later if later[0] else earlier,
    lambda state, count, parameter: state[1] * factor,
)
DOT = Fold(
    (0.0,),
    lambda pair, parameter: (pair[0] * pair[1],),
    lambda earlier, later: (earlier[0] + later[0],),
    lambda state, count, parameter: 1 / state[0],
)
ON_BOTH = pytest.mark.parametrize(
    "device", [CPU, pytest.param(CUDA, marks=pytest.mark.gpu)], ids=str
)


def test_its_signature_has_only_the_four_fields():
    assert list(inspect.signature(Fold).parameters) == ["start", "lift", "merge", "finish"]


def test_it_takes_a_parameter_borders_and_missing_values(backend):
    x = np.array([1, 800, nan, -9, 2, 3, -9, -9, -9])
    arguments = {"border": "wrap", "nodata": -9, "args": (2,)}
    result = run(backend, moving, x, LOG_SUM_EXP, 3, **arguments, min_count=2)
    both = np.logaddexp(4, 6) / 2
    assert_same(result, np.array([800, nan, -9, -9, both, both, -9, -9, -9]), exact=False)


def test_a_new_parameter_compiles_nothing():
    x = np.arange(6.0)
    moving(x, LOG_SUM_EXP, 3, border="wrap", nodata=-9, args=(2,))
    with event.install_recorder("numba:compile") as compiles:
        result = moving(x, LOG_SUM_EXP, 3, border="wrap", nodata=-9, args=(500,))
    assert not compiles.buffer
    np.testing.assert_allclose(result, [5, 2, 3, 4, 5, 5])


@ON_BOTH
def test_it_may_use_math_on_a_large_array_and_runs_tuned(device):
    x = np.random.default_rng(0).standard_normal(100_000)
    call = device, moving, x, LOG_SUM_EXP, 101
    arguments = {"border": "wrap", "nodata": -9, "args": (1,)}
    windows = sliding_window_view(np.pad(x, 50, "wrap"), 101)
    np.testing.assert_allclose(run(*call, **arguments), np.log(np.exp(windows).sum(1)))
    assert all(name.startswith("tuned.") for name in kernels(*call, **arguments))


@ON_BOTH
def test_along_one_axis_it_is_merged_in_order(device):
    x = np.arange(100_000.0)
    for size in 2, 100, 5_000, 100_000:
        assert_same(run(device, reduce_windows, x, LAST, size), x[size - 1 :: size])
    for size in 3, 100, 5_000:
        assert_same(run(device, moving, x, LAST, size, align="trailing"), x)
    columns = x.reshape(-1, 20)
    assert_same(run(device, reduce_windows, columns, LAST, 50, axis=0), columns[49::50])


def test_a_nan_makes_its_window_nan_whatever_the_fold_does(device):
    assert_same(run(device, reduce_windows, np.array([nan, 1, 2, 3]), LAST, 2), np.array([nan, 3]))


def test_with_other_it_gets_pairs_and_an_error_of_arithmetic_is_inf(device):
    x, other = np.int16([1, 2, 3, 4]), np.int16([2, 1, 4, -3])
    result = run(device, reduce_windows, x, DOT, 2, other=other)
    assert_same(result, np.array([0.25, np.inf]))


@pytest.mark.slow
def test_it_reads_its_globals_as_they_are_at_the_call(monkeypatch):
    da = pytest.importorskip("dask.array")
    x, lazy = np.arange(4.0), []
    for value in 1.0, 10.0:
        monkeypatch.setitem(globals(), "factor", value)
        assert reduce_windows(x, LAST, 2).tolist() == [value, 3 * value]
        lazy.append(reduce_windows(da.from_array(x, 2), LAST, 2))
    monkeypatch.setitem(globals(), "factor", 0.0)
    both = pickle.loads(pickle.dumps(da.concatenate(lazy)))
    assert both.compute(scheduler="synchronous").tolist() == [1, 3, 10, 30]


def changed(**fields):
    return Fold(**vars(LAST) | fields)


@pytest.mark.parametrize(
    ("fold", "arguments", "error", "message"),
    [
        (changed(start=0.0), {}, TypeError, r"start must be a tuple.*start=\(0.0,\)"),
        (changed(start=()), {}, ValueError, "start must hold from 1 to 32 numbers"),
        (changed(lift=None), {}, TypeError, "Fold's lift must be a plain function, not None"),
        (changed(lift=lambda value: (1, 2)), {}, TypeError, r"called with \(value, parameter\)"),
        (changed(lift=lambda v, p: (v,)), {}, TypeError, "lift must return a tuple of 2 numbers"),
        (changed(merge=lambda a, b: a[0]), {}, TypeError, "merge must return a tuple of 2"),
        (changed(finish=lambda s, n, p: s), {}, TypeError, "finish must return a number"),
        (changed(lift=lambda v, p: v.nothing), {}, TypeError, "lift does not compile.*v.nothing"),
        (LAST, {"args": (1, 2)}, TypeError, "args of a Fold must hold one number"),
        (LAST, {"args": ("a",)}, TypeError, r"args\[0\] takes real numbers"),
        (LAST, {"ddof": 1}, TypeError, "a Fold has no use for ddof"),
        (LAST, {"weights": 2.0}, TypeError, "a Fold has no use for weights"),
        (LAST, {"dtype": "uint8"}, ValueError, "uint8 has no NaN"),
    ],
)
def test_what_is_refused(fold, arguments, error, message):
    with pytest.raises(error, match=f"(?s)^reduce_windows: .*{message}"):
        reduce_windows(np.arange(4.0), fold, 2, **arguments)
