"""Weights, areas, pairs and positions, beside the tools that people use for them today."""

import numpy as np
import pytest
from reduce_checks import nan

from numba_pool import moving, reduce_windows

pytestmark = pytest.mark.slow

GENERATOR = np.random.default_rng(0)
IMAGE, SIGNAL, OTHER = GENERATOR.random((45, 70)), *GENERATOR.standard_normal((2, 300))
HOLED = np.where(GENERATOR.random(IMAGE.shape) < 0.2, nan, IMAGE)


@pytest.mark.parametrize("shape", [(18, 28), (7, 33), (44, 69)], ids=str)
def test_an_area_mean_is_that_of_opencv(shape):
    cv2 = pytest.importorskip("cv2")
    theirs = cv2.resize(IMAGE, shape[::-1], interpolation=cv2.INTER_AREA)
    # OpenCV keeps its weights in float32.
    np.testing.assert_allclose(reduce_windows(IMAGE, "mean", output_size=shape), theirs, atol=1e-6)


@pytest.mark.parametrize("border", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("origin", [0, -1, 1])
def test_a_weighted_footprint_is_scipys_correlate(border, origin):
    ndimage = pytest.importorskip("scipy.ndimage")
    kernel = np.random.default_rng(1).standard_normal((4, 5))
    theirs = ndimage.correlate(IMAGE, kernel, mode=border, cval=3, origin=origin)
    align = 4 // 2 + origin, 5 // 2 + origin
    ours = moving(IMAGE, "sum", footprint=kernel, border=border, cval=3, align=align)
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_an_opening_with_an_even_window_is_scipys():
    ndimage = pytest.importorskip("scipy.ndimage")
    eroded = moving(IMAGE, "min", 4, border="reflect")
    opened = moving(eroded, "max", 4, border="reflect", align=1)
    np.testing.assert_array_equal(opened, ndimage.grey_opening(IMAGE, 4))


def test_a_gaussian_mean_that_skips_nan_is_astropys_convolve():
    convolution = pytest.importorskip("astropy.convolution")
    kernel = convolution.Gaussian2DKernel(1.0)
    for keep in False, True:
        theirs = convolution.convolve(HOLED, kernel, boundary="wrap", preserve_nan=keep)
        arguments = {"border": "wrap", "skipna": True, "keep_missing": keep}
        np.testing.assert_allclose(
            moving(HOLED, "mean", footprint=kernel.array, **arguments), theirs
        )


@pytest.mark.parametrize(("reducer", "arguments"), [("cov", {"ddof": 1}), ("corr", {})])
def test_a_rolling_covariance_and_correlation_are_those_of_pandas(reducer, arguments):
    pandas = pytest.importorskip("pandas")
    x, y = SIGNAL.copy(), OTHER.copy()
    x[::7], y[::11] = nan, nan
    theirs = getattr(pandas.Series(x).rolling(20, min_periods=10), reducer)(pandas.Series(y))
    arguments = arguments | {"align": "trailing", "skipna": True, "min_count": 10}
    np.testing.assert_allclose(moving(x, reducer, 20, other=y, **arguments), theirs, atol=1e-12)


def test_a_spike_does_not_spoil_later_correlations():
    spiked = SIGNAL.copy()
    spiked[5] = 1e150
    clean, ours = (moving(x, "corr", 20, other=OTHER, align="trailing") for x in (SIGNAL, spiked))
    np.testing.assert_allclose(ours[25:], clean[25:], atol=1e-14)


def test_a_rolling_argmax_is_bottlenecks_counted_from_the_other_end():
    bottleneck = pytest.importorskip("bottleneck")
    ours = moving(SIGNAL, "argmax", 20, align="trailing")
    np.testing.assert_array_equal(19 - ours, bottleneck.move_argmax(SIGNAL, 20, min_count=1))
