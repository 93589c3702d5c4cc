"""Bad input to `reduce_windows`: a message that names the cause, and `out` untouched."""

import math
import re

import numpy as np
import pytest
from backends import CUDA

from numba_pool import reduce_windows

ARRAY = np.ones((4, 6, 3), np.float32)
BYTES = ARRAY.astype(np.uint8)


def first(window):
    return window[0, 0]


def writes(window):
    window[0, 0] = 1
    return 0


def unknown(window):
    total = window[0, 0]
    return total + window.no_such_thing


REFUSALS = [
    (ValueError, "one of 'max', 'min'.*not 'average'", {"reducer": "average"}),
    (TypeError, "reducer must be a function.*not 2", {"reducer": 2}),
    (TypeError, "reducer must be a function", {"reducer": ["max"]}),
    (TypeError, "complex64", {"array": ARRAY.astype("complex64")}),
    (ValueError, "no axis to pool", {"array": np.float32(1), "axis": None}),
    (ValueError, "no axis to pool", {"axis": ()}),
    (ValueError, r"axis 3 is out of bounds for shape \(4, 6, 3\)", {"axis": (0, 3)}),
    (ValueError, "names an axis twice", {"axis": (0, -3)}),
    (ValueError, "axis 3 is out of bounds", {"axis": range(4)}),
    (TypeError, "axis takes whole numbers, not 'lat'", {"axis": "lat"}),
    (ValueError, "axis 1 of .* has length 0", {"array": ARRAY[:, :0]}),
    (ValueError, "at most 3 axes", {"array": np.ones((2,) * 4), "axis": None}),
    (
        ValueError,
        "at most 3 axes",
        {"array": np.ones((2,) * 4), "axis": None, "size": (1, 2, 2, 1), "reducer": first},
    ),
    (ValueError, "one of size, output_size and edges, not none", {"size": None}),
    (ValueError, "not size and output_size", {"output_size": 2}),
    (TypeError, "size takes whole numbers, not 2.5", {"size": 2.5}),
    (ValueError, "size must be at least 1", {"size": 0}),
    (ValueError, r"size must be below 2\*\*31", {"size": 2**62}),
    (ValueError, "size must be one value or one for each of the 2", {"size": (2, 2, 2)}),
    (ValueError, r": size \(7,\) does not fit axis 1 of shape", {"size": (2, 7)}),
    (ValueError, r"axis 2(.|\n)*colours", {"size": 4, "axis": None}),
    (TypeError, "only an xarray.DataArray", {"size": {"x": 2}}),
    (ValueError, "stride 2 is ambiguous", {"size": (3, 3, 1), "axis": None, "stride": 2}),
    (ValueError, "padding 1 is ambiguous", {"size": (3, 3, 1), "axis": None, "padding": 1}),
    (ValueError, "no real element", {"padding": 2}),
    (ValueError, "stride 2 goes with size", {"size": None, "output_size": 2, "stride": 2}),
    (ValueError, "edges must hold a sequence, or None", {"size": None, "edges": [0, 2, 4]}),
    (ValueError, "strictly increasing", {"size": None, "edges": [[0, 2], [3, 1]]}),
    (ValueError, "edges .* does not fit axis 0", {"size": None, "edges": [[0, 5], None]}),
    (TypeError, "skipna must be True or False", {"skipna": "yes"}),
    (TypeError, "nodata takes real numbers", {"nodata": "none"}),
    (ValueError, "nodata -1 does not fit the input's type, uint8", {"array": BYTES, "nodata": -1}),
    (ValueError, "nodata 0.5 does not fit the input's", {"array": BYTES, "nodata": 0.5}),
    (ValueError, "nodata nan does not fit the input's", {"array": BYTES, "nodata": math.nan}),
    (ValueError, "does not fit the input's type, float32", {"nodata": 1e39}),
    (ValueError, "does not fit the result's type, float16", {"nodata": 1e6, "dtype": "float16"}),
    (ValueError, "does not fit the result's type, uint8", {"nodata": -9999, "dtype": "uint8"}),
    (ValueError, "nodata nan does not fit the result's", {"nodata": math.nan, "dtype": "int8"}),
    (ValueError, r"uint8 has no NaN(.|\n)*nodata", {"dtype": "uint8"}),
    (TypeError, "dtype must be .*not 'complex64'", {"dtype": "complex64"}),
    (TypeError, "dtype must be .*not 'pixel'", {"dtype": "pixel"}),
    (ValueError, "skipna cannot be used with a function", {"reducer": first, "skipna": True}),
    (ValueError, "nodata cannot be used with a function", {"reducer": first, "nodata": 0}),
    (TypeError, "must return a number", {"reducer": lambda window: window[0]}),
    (TypeError, r"window\[0, 0\] = 1(.|\n)*readonly", {"reducer": writes}),
    (TypeError, r"return total \+ window.no_such_thing\nUnknown attribute", {"reducer": unknown}),
    (TypeError, "missing a required argument", {"reducer": lambda window, axis: 0}),
    (TypeError, "the reducer fft does not compile", {"reducer": np.fft.fft}),
    (ValueError, r"out must have shape \(4, 6, 3\)", {"size": 1}),
    (ValueError, "out must have dtype float64", {"dtype": float}),
]


@pytest.mark.parametrize(("error", "words", "changes"), REFUSALS, ids=[r[1] for r in REFUSALS])
def test_refusal(device, error, words, changes):
    arguments = {"array": ARRAY, "reducer": "max", "size": 2, "axis": (0, 1)} | changes
    if arguments["array"].ndim:
        arguments["array"] = device.upload(arguments["array"])
    out = (device.upload if arguments["array"].ndim else np.array)(np.full((2, 3, 3), 7, "f4"))
    with pytest.raises(error) as caught:
        reduce_windows(**arguments, out=out)
    message = str(caught.value)
    assert caught.type is error
    assert message.startswith("reduce_windows: ")
    assert re.search(words, message), message
    assert len(message.splitlines()) <= 6
    assert ((out if isinstance(out, np.ndarray) else device.download(out)) == 7).all()


def test_masks_are_not_lost():
    masked = np.ma.MaskedArray(ARRAY)
    with pytest.raises(TypeError, match="cannot take a masked array"):
        reduce_windows(masked, first, 2, axis=(0, 1))
    with pytest.raises(TypeError, match="out must be a masked array"):
        reduce_windows(masked, "max", 1, out=ARRAY.copy())


def test_out_cannot_overlap_the_array():
    with pytest.raises(ValueError, match="out overlaps array"):
        reduce_windows(ARRAY, "max", 1, out=ARRAY)


def test_a_result_too_large_to_allocate():
    with pytest.raises(MemoryError, match="does not fit in memory"):
        reduce_windows(ARRAY, "max", output_size=2**20)


def test_a_gpu_refuses_to_sort_a_huge_window():
    with pytest.raises(ValueError, match="at most 65536 elements, not 65537"):
        reduce_windows(CUDA.upload(np.zeros(2**16 + 1, np.uint8)), "median", 2**16 + 1)
