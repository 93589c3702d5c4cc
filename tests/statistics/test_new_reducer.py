"""A new fold is one record and its name. With no other edit it is right, and tuned, everywhere."""

import math

import numpy as np
import pytest
from backends import CPU, CUDA
from cases import assert_same
from numba.extending import register_jitable
from reduce_checks import kernels, run

from numba_pool import moving, reduce_windows, reducers
from numba_pool._engine.elementwise import where


@register_jitable
def both_ends(value, parameter):
    return value, value


@register_jitable
def outer_ends(earlier, later):
    """A NaN stays in the upper end, and so reaches the result."""
    low = where(later[0] < earlier[0], later[0], earlier[0])
    return low, where((later[1] > earlier[1]) | (later[1] != later[1]), later[1], earlier[1])


@register_jitable
def distance(state, count, parameter):
    return state[1] - state[0]


RANGE = reducers.Fold((math.inf, -math.inf), both_ends, outer_ends, distance)


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(reducers.NAMED, "range", RANGE)


def data(shape):
    array = np.random.default_rng(0).standard_normal(shape, np.float32)
    array[(1,) * len(shape)] = np.nan
    return array


def ranges(array, size, axis, stride=None):
    windows = np.lib.stride_tricks.sliding_window_view(array, size, axis)
    steps = dict(zip(axis, size if stride is None else [stride] * len(axis), strict=True))
    windows = windows[tuple(slice(None, None, steps.get(each)) for each in range(array.ndim))]
    return np.ptp(windows, tuple(range(-len(axis), 0)))


# The shape of a toy and of a large array, the size of each one's windows, their axes and stride.
WINDOWS = {
    "blocks": ((2, 4, 6), (3, 200, 300), (2, 2), (2, 2), (1, 2), None),
    "sliding": ((2, 9), (3, 5000), (4,), (50,), (1,), 1),
    "global": ((2, 3, 4), (3, 520, 520), (3, 4), (520, 520), (1, 2), None),
    "channels-last": ((4, 4, 3), (30, 40, 64), (2, 3), (2, 3), (0, 1), None),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_at_toy_size(device, name):
    shape, _, size, _, axis, stride = WINDOWS[name]
    call = reduce_windows, data(shape), "range", size
    result = run(device, *call, axis=axis, stride=stride)
    assert_same(result, ranges(data(shape), size, axis, stride))
    kernel, *_ = kernels(device, *call, axis=axis, stride=stride)
    assert kernel.startswith("any_reducer_cpu" if device == CPU else "tuned.")


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=pytest.mark.gpu)], ids=str)
def test_large(device, name):
    _, shape, _, size, axis, stride = WINDOWS[name]
    call = reduce_windows, data(shape), "range", size
    result = run(device, *call, axis=axis, stride=stride)
    assert_same(result, ranges(data(shape), size, axis, stride))
    assert all(k.startswith("tuned.") for k in kernels(device, *call, axis=axis, stride=stride))


def test_it_moves_and_leaves_out_what_is_missing(device):
    array = np.float32([1, np.nan, 4, 9, np.nan, np.nan])
    result = run(device, moving, array, "range", 3, border="wrap", skipna=True, min_count=2)
    assert_same(result, np.float32([np.nan, 3, 5, 5, np.nan, np.nan]))


def test_in_dask_on_the_cpu():
    da = pytest.importorskip("dask.array")
    array = data((3, 200, 300))
    lazy = reduce_windows(da.from_array(array, (3, 101, 151)), "range", 2, axis=(1, 2))
    assert_same(lazy.compute(), ranges(array, (2, 2), (1, 2)))
    names = kernels(CPU, lambda _: lazy.compute(scheduler="synchronous"), array)
    assert len(names) == 4 and all(name.startswith("tuned.") for name in names)
