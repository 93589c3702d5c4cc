"""What the tuned kernels of both devices have in common."""

import functools

import numpy as np
import pytest
from backends import CPU_TUNED, CUDA_TUNED
from tuned_checks import (
    assert_close,
    assert_same_bits,
    compare,
)


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("scattered", [False, True], ids=["nearby", "anywhere"])
@pytest.mark.parametrize(("planes", "size"), [(7, 20), (2, 50), (2, 130), (1, 700)])
def test_unpool_with_repeated_indices(backend, channels_last, scattered, planes, size):
    rng = np.random.default_rng(size)
    shape = (size // 2, planes) if channels_last else (planes, size // 2)
    indices = rng.integers(0, size, shape)
    if not scattered:
        indices.sort(axis=int(not channels_last))
    values = rng.random(shape, np.float32)
    run = functools.partial(compare, backend, channels_last=channels_last)
    unpooled, names = run("max_unpool1d", assert_same_bits, values, indices, output_size=size)
    assert "tuned." in names
    assert "tuned.take" in run("max_unpool1d_backward", assert_same_bits, unpooled, indices)[1]


@pytest.mark.parametrize("backend", [CPU_TUNED, CUDA_TUNED], ids=str)
@pytest.mark.parametrize("power", [30, -30])
def test_a_steep_lp_power_does_not_overflow(backend, power):
    x = np.float32([100, 200, 255, 250])
    y, _ = compare(backend, "lp_pool1d", assert_close, x, power, 2)
    gradient, _ = compare(backend, "lp_pool1d_backward", assert_close, y, x, power, 2)
    assert np.isfinite(gradient).all() and ((y > 99) & (y < 270)).all()
