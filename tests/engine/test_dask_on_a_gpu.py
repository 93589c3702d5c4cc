"""A Dask array of CuPy chunks gives another, with the values that the CPU gives."""

import numpy as np
import pytest
from cases import DIRECTIONS, ONE_EACH, assert_same, call
from reduce_checks import values, weighted

import numba_pool
from numba_pool import Fold, moving, reduce_windows

pytestmark = pytest.mark.gpu
cupy = pytest.importorskip("cupy")
da = pytest.importorskip("dask.array")

IMAGE = values((3, 40, 50), "float32")
SECOND = 1 + values((40, 1), "float32", 1, specials=0)
TOTAL = Fold((0,), lambda v, p: (v,), lambda a, b: (a[0] + b[0],), lambda state, n, p: state[0])


def lazily(array, chunks):
    return da.from_array(cupy.asarray(array), chunks, asarray=False)


def computed(result):
    if isinstance(result, tuple):
        return tuple(map(computed, result))
    assert isinstance(result._meta, cupy.ndarray)
    array = result.compute()
    assert isinstance(array, cupy.ndarray) and array.dtype == result.dtype
    return array.get()


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_every_pooling_function(case, direction):
    name, arguments = case.call(direction)
    arrays = arguments.keys() & {"input", "grad_output", "indices"}
    lazy = arguments | {key: lazily(arguments[key], 3) for key in arrays}
    result = computed(call(numba_pool, name, lazy))
    assert_same(result, call(numba_pool, name, arguments), exact=False)


@pytest.mark.parametrize(
    ("function", "reducer", "arguments"),
    [
        (reduce_windows, "mean", {"size": 2.5, "skipna": True}),
        (reduce_windows, "mean", {"size": 4, "weights": SECOND}),
        (reduce_windows, "argmax", {"size": 3, "ceil_mode": True}),
        (reduce_windows, TOTAL, {"size": 2}),
        (moving, "median", {"size": 3, "border": "wrap", "skipna": True, "keep_missing": True}),
        (moving, "cov", {"size": 5, "border": "reflect", "other": SECOND}),
        (moving, weighted, {"size": 2, "border": "omit", "args": (3.0,)}),
    ],
)
def test_statistics(function, reducer, arguments):
    expected = function(IMAGE, reducer, axis=(1, 2), **arguments)
    for place in np.asarray, cupy.asarray, lambda array: lazily(array, 16):
        second = {key: place(SECOND) for key in arguments.keys() & {"weights", "other"}}
        result = function(lazily(IMAGE, (2, 17, 13)), reducer, axis=(1, 2), **arguments | second)
        assert_same(computed(result), expected, exact=False)


def test_an_empty_result_stays_on_the_gpu():
    assert computed(reduce_windows(lazily(IMAGE, 8)[:0], "max", 2, axis=(1, 2))).shape == (
        0,
        20,
        25,
    )


def test_chunks_on_the_host_cannot_take_weights_from_a_gpu():
    with pytest.raises(ValueError, match="weights is on a GPU, but array is on the CPU"):
        reduce_windows(da.from_array(IMAGE, 8), "mean", 2, axis=(1, 2), weights=cupy.ones(50))
