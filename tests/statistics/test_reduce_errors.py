"""Bad input to `reduce_windows` and `moving`: the message names the cause, and `out` stays."""

import math
import re

import numpy as np
import pytest
from backends import CUDA
from reduce_checks import both_functions

from numba_pool import moving, reduce_windows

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


# Each row has the error, words of its message, and what makes a good call bad.
OF_BOTH = [
    (ValueError, "one of 'max', 'min'.*not 'average'", {"reducer": "average"}),
    (TypeError, "reducer must be a function.*not 2", {"reducer": 2}),
    (TypeError, "reducer must be a function", {"reducer": ["max"]}),
    (TypeError, "complex64", {"array": ARRAY.astype("complex64")}),
    (ValueError, "no axis to pool", {"array": np.float32(1), "axis": None}),
    (ValueError, "no axis to pool", {"axis": ()}),
    (ValueError, r"axis 3 is out of bounds \(array has shape \(4, 6, 3\)", {"axis": (0, 3)}),
    (ValueError, "names an axis twice", {"axis": (0, -3)}),
    (ValueError, "axis 3 is out of bounds", {"axis": range(4)}),
    (TypeError, "axis takes whole numbers, not 'lat'", {"axis": "lat"}),
    (ValueError, "at most 3 axes", {"array": np.ones((2,) * 4), "axis": None}),
    (
        ValueError,
        "at most 3 axes",
        {"array": np.ones((2,) * 4), "axis": None, "size": (1, 2, 2, 1), "reducer": first},
    ),
    (TypeError, "size takes whole numbers, not '2'", {"size": "2"}),
    (ValueError, "size must be at least 1", {"size": 0}),
    (ValueError, "size must be one value or one for each of the 2", {"size": (2, 2, 2)}),
    (TypeError, "only xarray's arrays", {"size": {"x": 2}}),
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
    (TypeError, "a max has no use for q", {"q": 0.5}),
    (TypeError, "a median has no use for q", {"reducer": "median", "q": 0.5}),
    (TypeError, "a mean has no use for ddof", {"reducer": np.mean, "ddof": 1}),
    (TypeError, "a max has no use for args", {"args": (1,)}),
    (TypeError, "of your own has no use for ddof", {"reducer": first, "ddof": 1}),
    (TypeError, "a quantile needs q", {"reducer": "quantile"}),
    (ValueError, "q must be from 0 to 1, not 90", {"reducer": "quantile", "q": 90}),
    (ValueError, "q must be from 0 to 1, not nan", {"reducer": "quantile", "q": math.nan}),
    (TypeError, "q takes real numbers", {"reducer": "quantile", "q": [0.1, 0.9]}),
    (ValueError, "ddof must be finite, and 0 or more", {"reducer": "var", "ddof": -1}),
    (TypeError, "a count is never missing", {"reducer": "count", "min_count": 1}),
    (ValueError, "min_count 5 is more than a window's 4 elements", {"min_count": 5}),
    (ValueError, "min_count must be at least 0", {"min_count": -1}),
    (TypeError, "min_count takes whole numbers", {"min_count": 0.5}),
    (
        ValueError,
        r"int8 has no NaN.*too few(.|\n)*nodata.*dtype",
        {"array": BYTES, "reducer": "var", "ddof": 4, "dtype": "int8"},
    ),
    (ValueError, "skipna cannot be used with a function", {"reducer": first, "skipna": True}),
    (TypeError, "args must be a tuple", {"reducer": first, "args": 2}),
    (TypeError, "must return a number", {"reducer": lambda window: window[0]}),
    (TypeError, r"window\[0, 0\] = 1(.|\n)*readonly", {"reducer": writes}),
    (TypeError, r"return total \+ window.no_such_thing\nUnknown attribute", {"reducer": unknown}),
    (TypeError, "missing a required argument", {"reducer": lambda window, axis: 0}),
    (TypeError, "the reducer fft does not compile", {"reducer": np.fft.fft}),
    (ValueError, r"out must have shape \(\d, 6, 3\)", {"array": np.ones((9, 6, 3)), "axis": 0}),
    (ValueError, "out must have dtype float64", {"dtype": float}),
]
OF_REDUCE_WINDOWS = [
    (ValueError, "axis 1 has length 0", {"array": ARRAY[:, :0]}),
    (ValueError, "one of size, output_size and edges, not none", {"size": None}),
    (ValueError, "not size and output_size", {"output_size": 2}),
    (ValueError, r"size must be below 2\*\*31", {"size": 2**62}),
    (ValueError, r": size 7 does not fit axis 1 \(array has shape", {"size": (2, 7)}),
    (ValueError, r"axis 2(.|\n)*colours", {"size": 4, "axis": None}),
    (ValueError, "stride 2 is ambiguous", {"size": (3, 3, 1), "axis": None, "stride": 2}),
    (ValueError, "padding 1 is ambiguous", {"size": (3, 3, 1), "axis": None, "padding": 1}),
    (ValueError, "no real element", {"padding": 2}),
    (ValueError, "stride 2 goes with size", {"size": None, "output_size": 2, "stride": 2}),
    (ValueError, "edges must hold a sequence, or None", {"size": None, "edges": [0, 2, 4]}),
    (ValueError, "strictly increasing", {"size": None, "edges": [[0, 2], [3, 1]]}),
    (ValueError, "edges .* does not fit axis 0", {"size": None, "edges": [[0, 5], None]}),
    (ValueError, "more than a window's 4", {"size": None, "output_size": (2, 3), "min_count": 5}),
]
CONSTANT, PHOTO = {"border": "constant"}, np.ones((16, 16, 3), np.float32)
OF_MOVING = [
    (ValueError, "one of size and footprint, not neither", {"size": None}),
    (ValueError, "one of size and footprint, not both", {"footprint": np.eye(2)}),
    (ValueError, "footprint picks no element", {"size": None, "footprint": np.zeros((2, 2))}),
    (ValueError, "footprint picks no element", {"size": None, "footprint": np.ones((2, 0))}),
    (TypeError, "only 0 and 1", {"size": None, "footprint": [[1, 2]]}),
    (ValueError, "finite numbers", {"size": None, "footprint": [[1, math.nan]]}),
    (TypeError, "footprint must be an array of", {"size": None, "footprint": "disk"}),
    (ValueError, r"footprint has shape \(3,\).*2 pooled", {"size": None, "footprint": [1, 0, 1]}),
    (ValueError, "more than a window's 2", {"size": None, "footprint": np.eye(2), "min_count": 3}),
    (ValueError, "align must be one of 'center', 'trailing', .*not 'left'", {"align": "left"}),
    (TypeError, "align must be one of .*not True", {"align": True}),
    (ValueError, "border must be one of 'reflect', .*'omit', not 'edge'", {"border": "edge"}),
    (ValueError, "border must be one value or one for each", {"border": ["wrap"] * 3}),
    (TypeError, "only xarray's arrays", {"border": {"x": "wrap"}}),
    (ValueError, "needs a border.*'reflect'.*'omit'", {"reducer": first, "border": None}),
    (ValueError, "needs a border", {"reducer": first, "border": ("wrap", None)}),
    (ValueError, "cval -1 does not fit .* uint8", CONSTANT | {"array": BYTES, "cval": -1}),
    (ValueError, "cval 0.5 does not fit", CONSTANT | {"array": BYTES, "cval": 0.5}),
    (ValueError, "cval nan does not fit", CONSTANT | {"array": BYTES, "cval": math.nan}),
    (ValueError, r"cval 1e\+39 does not fit", CONSTANT | {"cval": 1e39}),
    (TypeError, "cval takes real numbers", CONSTANT | {"cval": "black"}),
    (ValueError, r"8 times its size and 1 GiB(.|\n)*omit", {"size": 10**9}),
    (ValueError, "8 times its size", {"size": 10**30, "reducer": first, "border": "omit"}),
    (ValueError, r"like a photo(.|\n)*axis=\(0, 1\)", {"array": PHOTO, "axis": None}),
    (
        ValueError,
        r"uint8 has no NaN(.|\n)*nodata.*dtype",
        {"array": BYTES, "border": "omit", "min_count": 2},
    ),
    (
        ValueError,
        r"uint8 has no NaN(.|\n)*nodata.*dtype",
        {"array": BYTES, "border": "omit", "size": None, "footprint": [[1, 0]]},
    ),
    (
        ValueError,
        r"uint8 has no NaN(.|\n)*nodata.*dtype",
        {"array": BYTES, "border": "omit", "reducer": first, "dtype": "uint8"},
    ),
]
REFUSALS = [
    pytest.param(function, *row, id=f"{function.__name__}-{row[1]}")
    for function, own in ((reduce_windows, OF_REDUCE_WINDOWS), (moving, OF_MOVING))
    for row in OF_BOTH + own
]


@pytest.mark.parametrize(("function", "error", "words", "changes"), REFUSALS)
def test_refusal(device, function, error, words, changes):
    arguments = {"array": ARRAY, "reducer": "max", "size": 2, "axis": (0, 1)}
    arguments |= ({"border": "wrap"} if function is moving else {}) | changes
    if arguments["array"].ndim:
        arguments["array"] = device.upload(arguments["array"])
    out = np.full(ARRAY.shape if function is moving else (2, 3, 3), 7, "f4")
    out = device.upload(out) if arguments["array"].ndim else out
    with pytest.raises(error) as caught:
        function(**arguments, out=out)
    message = str(caught.value)
    assert caught.type is error
    assert message.startswith(f"{function.__name__}: ")
    assert re.search(words, message), message
    assert len(message.splitlines()) <= 6
    assert ((out if isinstance(out, np.ndarray) else device.download(out)) == 7).all()


@both_functions
def test_masks_are_not_lost(function):
    with pytest.raises(TypeError, match="out must be a masked array"):
        function(np.ma.MaskedArray(ARRAY), "max", 1, out=ARRAY.copy())


def test_out_cannot_overlap_the_array():
    with pytest.raises(ValueError, match="out overlaps array"):
        reduce_windows(ARRAY, "max", 1, out=ARRAY)
    with pytest.raises(ValueError, match="out overlaps array"):
        moving(ARRAY, "max", 3, border="wrap", out=ARRAY)


def test_a_result_too_large_to_allocate():
    with pytest.raises(MemoryError, match="does not fit in memory"):
        reduce_windows(ARRAY, "max", output_size=2**20)


def test_a_footprint_stays_on_the_host():
    with pytest.raises(ValueError, match=r"footprint is on .*GPU.*, and must be on the host"):
        moving(CUDA.upload(ARRAY), "max", footprint=CUDA.upload(BYTES))
