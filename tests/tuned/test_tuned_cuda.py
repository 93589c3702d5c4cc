"""A GPU's tuned kernels, on both sides of every condition that picks one."""

import numpy as np
import pytest
from backends import CUDA_TUNED, SIMULATED
from hypothesis import given, settings
from hypothesis import strategies as st
from tuned_checks import (
    EDGES,
    HALF_LAST,
    LARGE,
    LAST,
    assert_same_bits,
    awkward,
    calls,
    compare,
    exercise,
    label,
)

import numba_pool
from numba_pool._engine import memo

SHEETS, GATHER, COLOURS = "fold_across_sheets", "gather_backward", "scatter_by_colour"
CUDA_CHOICES = [
    # A thread to a window, in several sheets at once or in one.
    (SHEETS, "max", (3, 3, 4, 5), (3, 2, 1), {}),
    (SHEETS, "max", (1, 3, 4, 5), (3, 2, 1), {}),
    (SHEETS, "fractional_max", (5, 2, 4, 5), (2, (2, 3)), LAST),
    (SHEETS, "fractional_max", (3, 3, 3, 4, 5), (2, (2, 2, 3)), {}),
    # Wide windows, just too narrow for a team and then with one.
    (SHEETS, "max", (1, 5, 2, 22), ((2, 11),), {}),
    (SHEETS, "avg", (1, 5, 2, 15), ((2, 7),), {}),
    (SHEETS, "max", (1, 5, 2, 24), ((2, 12),), {}),
    (SHEETS, "adaptive_max", (1, 1, 16, 33), (1,), {}),
    (SHEETS, "adaptive_avg", (2, 3, 4, 5), (1,), {}),
    (SHEETS, "adaptive_avg", (1, 5, 7, 7), (1,), {}),
    # Channels one at a time, in packs of 2, 4 and 8, and with teams.
    (SHEETS, "max", (2, 3, 4, 5), (3, 2, 1), LAST),
    (SHEETS, "max", (5, 2, 4, 5), (2, 1, 1, 2), LAST),
    (SHEETS, "lp", (2, 6, 4, 5), (2, 2, 1), LAST),
    (SHEETS, "avg", (4, 8, 4, 5), (3, 2, 1), LAST),
    (SHEETS, "avg", (3, 16, 3, 4), (3, 1, 1, False, False), HALF_LAST),
    (SHEETS, "adaptive_max", (1, 2, 4, 5), (1,), LAST),
    (SHEETS, "adaptive_avg", (1, 2, 7, 9), (1,), HALF_LAST),
    (SHEETS, "adaptive_avg", (4, 3, 3, 9), (1,), LAST),
    # Too few sheets, with a divisor that varies.
    ("fold_together", "avg", (1, 2, 4, 3, 5), ((3, 3, 2), (1, 3, 2), (1, 0, 1), True, False), {}),
    ("fold_together", "lp", (1, 1, 3, 37), (3, (2, 17), None, True), {}),
    ("merge_runs", "adaptive_max", (1, 1, 20, 33), (1,), {}),
    ("divide_gradient", "adaptive_avg", (6, 3, 4, 5), ((3, 7),), {}),
    ("divide_gradient", "lp", (6, 3, 4, 5), (2, 2, 1), {}),
    (GATHER, "avg", (3, 3, 4, 5), (3, 2, 1, False, False), {}),
    (GATHER, "lp", (3, 3, 4, 5), (-np.inf, 2, 1), {}),
    (COLOURS, "max", (1, 2, 17, 9), (3, 2, 1), {}),
    (COLOURS, "max", (1, 1, 7, 9, 5), (2, 1), {"dtype": np.float16}),
    (COLOURS, "fractional_max", (1, 2, 7, 8, 5), (2, (4, 5, 3)), {}),
    (COLOURS, "adaptive_max", (1, 2, 17, 9), ((5, 4),), {}),
    (COLOURS, "region_max", (1, 1, 9, 30), (EDGES, True), {}),
    # What `colours` leaves: small planes, much overlap, dilation and channels-last.
    (GATHER, "max", (1, 2, 5, 6), (2, 1), {}),
    (GATHER, "max", (1, 1, 11, 9), (3, 1), {}),
    (GATHER, "fractional_max", (1, 1, 11, 9), (2, (10, 8)), {}),
    (GATHER, "max", (1, 1, 11, 9), (2, 2, 0, 2), {}),
    (GATHER, "max", (1, 2, 11, 9), (2,), LAST),
]


@pytest.mark.parametrize("choice", CUDA_CHOICES, ids=label)
def test_each_cuda_kernel(choice, limits):
    """Every third call gets the 64-bit offsets of a huge array, if its kernel has such."""
    (kernel, family, shape, window, options), turn = choice, CUDA_CHOICES.index(choice)
    limits(cuda_grid__FULL_GPU=8, cuda_sheets__TEAM_THREADS=8, cuda_colours__LEAST_PLANE=64)
    limits(stages__RUN=70)
    if turn % 3 == 0 and kernel != COLOURS:
        limits(cuda_grid__NARROW_LIMIT=0, cuda_grid__LEAP=1)
    # An odd seed asks for a maximum without indices too.
    assert kernel in exercise(CUDA_TUNED, family, shape, window, 2 + turn % 2, **options)


@pytest.mark.parametrize("shape", [(8, 4, 6), (1, 4, 6)])
def test_pooling_and_reduce_windows_reach_the_same_kernel(shape):
    x = CUDA_TUNED.upload(awkward(shape, 0))
    (pooling,) = numba_pool.explain(numba_pool.max_pool2d, x, 2)
    (reducing,) = numba_pool.explain(numba_pool.reduce_windows, x, "max", 2, axis=(1, 2))
    assert pooling == reducing


@pytest.mark.parametrize(
    ("name", "window", "stray"),
    [
        ("max", (2, 1, 0, 2), 1),
        ("max", (3, 1), 3),
        ("adaptive_max", (), 3),
        ("fractional_max", (2,), 5),
    ],
)
def test_a_gather_refuses_an_index_that_it_would_not_find(name, window, stray):
    gradient, indices = np.ones(4, np.float32), np.array([stray, 1, 4, 5])
    with pytest.raises(IndexError, match=f"holds {stray}, which is outside that output's window"):
        CUDA_TUNED.run(f"{name}_pool1d_backward", gradient, indices, (6,), *window)


@settings(max_examples=6 if SIMULATED else 150, deadline=None, derandomize=True, database=None)
@given(calls(6 if SIMULATED else 150))
def test_any_cuda_call(call):
    assert "tuned." in exercise(CUDA_TUNED, *call)


@settings(max_examples=4 if SIMULATED else 60, deadline=None, derandomize=True, database=None)
@given(
    sheets=st.integers(8, 24 if SIMULATED else 700),
    width=st.integers(3, 5 if SIMULATED else 90),
    wave=st.sampled_from([8, 50, 1000]),
    family=st.sampled_from(["max", "avg"]),
    channels_last=st.booleans(),
)
def test_any_number_of_waves_and_rounds_on_cuda(sheets, width, wave, family, channels_last):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numba_pool.tuned.cuda.grid.FULL_GPU", wave)
        memo.forget()
        call = family, (sheets, 2, width), (3, 2, 1), 2
        names = exercise(CUDA_TUNED, *call, channels_last=channels_last)
    memo.forget()
    assert "across_sheets" in names and "gather_backward" in names


@pytest.mark.gpu
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        *LARGE,
        ("adaptive_max", (67, 61, 13, 50), ((2, 3),)),
        ("adaptive_max", (2, 3, 501, 499), (1,)),
        ("adaptive_avg", (2, 3, 501, 499), (1,)),
    ],
    ids=str,
)
def test_large_cuda_calls(call, channels_last):
    assert "tuned." in exercise(CUDA_TUNED, *call, seed=2, channels_last=channels_last)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 40, 70, 70), (1, 4, 300, 300)])
def test_unpooling_large_volumes(shape):
    x = awkward(shape, 2, finite=True)
    values, indices = numba_pool.max_pool3d(x, 3, 2, 1, return_indices=True)
    values = np.random.default_rng(0).random(values.shape, np.float32)
    _, names = compare(
        CUDA_TUNED, "max_unpool3d", assert_same_bits, values, indices, output_size=shape
    )
    assert "find_reach" in names
