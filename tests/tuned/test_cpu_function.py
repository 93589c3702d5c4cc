"""The CPU's tuned kernel for a user's function of a window."""

import numpy as np
import pytest
from reduce_checks import assert_agrees, expected_of, in_order, stored_in, values, weighted

from numba_pool import explain, moving, reduce_windows, use_kernels

CROSS = np.array([[0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0]], bool)


@pytest.mark.parametrize(
    ("function", "shape", "windows"),
    [
        (reduce_windows, (1, 1), {"size": 1}),
        (reduce_windows, (150, 170), {"size": (4, 5), "ceil_mode": True}),
        (reduce_windows, (14, 15), {"size": 3, "stride": (1, 2), "padding": 2, "dilation": (2, 3)}),
        (reduce_windows, (9, 11), {"size": 10**6, "stride": 4, "padding": "same"}),
        (reduce_windows, (23, 5), {"output_size": (4, 7)}),
        (reduce_windows, (9, 30), {"edges": [[0, 2, 9], [1, 4, 5, 17, 30]]}),
        (reduce_windows, (2, 6, 3, 7, 20), {"size": 2, "axis": (1, 3), "min_count": 3}),
        (moving, (7, 9), {"size": (3, 4), "border": "omit", "min_count": 7}),
        (moving, (3, 9), {"size": (8, 3), "border": ("mirror", "constant"), "cval": 3}),
        (moving, (7, 9), {"footprint": CROSS, "border": ("omit", "wrap"), "min_count": 5}),
        (moving, (7, 2, 9), {"footprint": CROSS, "border": "nearest", "axis": (2, 0)}),
    ],
)
@pytest.mark.parametrize("reverses_axes", [False, True])
def test_the_function_gets_each_window(function, shape, windows, reverses_axes):
    array = stored_in(range(len(shape))[:: -1 if reverses_axes else 1], values(shape, "float32"))
    arguments = array, in_order if "footprint" in windows else weighted
    options, results = windows | {"args": (3.0,), "nodata": 1}, []

    with use_kernels("tuned"):
        launches = explain(lambda: results.append(function(*arguments, **options)))

    assert "tuned.function_of_each_window" in launches[-1].kernel
    assert_agrees(results[0], expected_of(function, *arguments, **options))


def refuse_negatives(window):
    if window[0] < 0:
        raise ValueError("a negative element")
    return window[0]


def test_an_exception_in_any_tile_reaches_the_caller():
    signal = np.ones(1_000_000, np.float32)
    assert reduce_windows(signal, refuse_negatives, 2).all()
    for position in 0, 600_000, len(signal) - 2:
        with pytest.raises(ValueError, match="a negative element"):
            reduce_windows(
                np.where(np.arange(len(signal)) == position, -1, signal), refuse_negatives, 2
            )
