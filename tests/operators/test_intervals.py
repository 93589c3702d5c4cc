"""The window helpers give the oracle's windows, from Python and from anyone's own kernel."""

import itertools

import numba
import numpy as np
import oracle
import pytest
from backends import cuda, run_python

from numba_pool import intervals
from numba_pool.intervals import (
    adaptive_box,
    adaptive_window,
    fractional_corner,
    fractional_start,
    ravel,
    region_window,
    strided_box,
    strided_count,
    strided_window,
    unravel,
    volume,
)


def test_strided_windows_are_the_taps_that_miss_the_padding():
    geometries = itertools.product(range(1, 8), *[(1, 2, 3)] * 3, *[(0, 1, 3)] * 2, (False, True))
    for size, kernel, stride, dilation, before, after, ceil_mode in geometries:
        try:
            expected, _ = oracle._strided_axis(
                size, kernel, stride, (before, after), dilation, ceil_mode
            )
        except ValueError:
            continue
        count = strided_count(size, kernel, stride, before, after, dilation, ceil_mode)
        windows = [strided_window(i, size, kernel, stride, before, dilation) for i in range(count)]
        taps = [list(range(*window, dilation)) for window in windows]
        assert taps == [window.tolist() for window in expected]


def test_adaptive_windows():
    for size, count in itertools.product(range(1, 20), repeat=2):
        (expected,) = oracle._adaptive(1, (size,), count)
        windows = [adaptive_window(i, size, count) for i in range(count)]
        assert windows == [(window[0], window[-1] + 1) for window in expected]


@pytest.mark.parametrize(
    ("overlapping", "expected"), [(False, [(1, 2), (2, 5)]), (True, [(1, 3), (2, 5)])]
)
def test_region_windows(overlapping, expected):
    assert [region_window(i, (1, 2, 5), 5, overlapping) for i in range(2)] == expected


def test_ravel_and_unravel():
    shape = (2, 3, 5)
    for index, position in enumerate(np.ndindex(*shape)):
        assert (ravel(position, shape), unravel(index, shape)) == (index, position)


def test_the_samples_are_in_pytorchs_order():
    def corner(samples, depth):
        return fractional_corner(
            (depth // 9, 1, 1), samples, (depth, 9, 9), (depth // 3 or 1, 3, 3), (1, 2, 2)
        )

    low, high = 0.0, 0.2  # a step of 3.5 lands on 3 and on 4
    assert corner((low, high), 1) == (0, 4, 3)
    assert corner((low, high, low), 9) == (4, 4, 3)
    assert corner((low, low, high), 9) == (4, 3, 4)


def as_python(body, *arrays):
    body(*arrays)


def as_cpu_kernel(body, *arrays):
    numba.njit(body)(*arrays)


def as_cuda_kernel(body, *arrays):
    on_device = [cuda().to_device(array) for array in arrays]
    cuda().jit(body)[1, 1](*on_device)
    on_device[-1].copy_to_host(arrays[-1])


def fractional_starts(samples, geometry, starts):
    size, kernel = geometry[0], geometry[1]
    for row in range(starts.shape[0]):
        for i in range(starts.shape[1]):
            starts[row, i] = fractional_start(i, samples[row], size, starts.shape[1], kernel)


@pytest.mark.filterwarnings("ignore:Grid size")
@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("run", [as_python, as_cpu_kernel, as_cuda_kernel])
def test_fractional_starts_round_alike_everywhere(run, real):
    size, kernel, count = 5000, 2, 4093  # long enough for the two types to disagree
    samples = np.array([0, 0.3, 0.75, 1 - 2**-24], real)
    starts = np.zeros((len(samples), count), np.int64)
    run(fractional_starts, samples, np.array([size, kernel]), starts)
    expected = {
        kind: [oracle.fractional_starts(size, kernel, count, sample, kind) for sample in samples]
        for kind in (np.float32, np.float64)
    }
    assert expected[np.float32] != expected[np.float64]
    assert starts.tolist() == expected[real]


def test_a_start_that_rounding_pushes_past_the_end_is_clamped():
    size, count = 2**27 + 13, 2**27 + 12  # float32 rounds the index up to 2**27 + 16
    assert fractional_start(count - 2, np.float32(0.5), size, count, 2) == size - 2


def every_helper(samples, edges, results):
    shape, position = (4, 5, 9), (1, 2, 1)
    results[0] = ravel(unravel(77, shape), shape)
    results[1] = strided_count(9, 2, 2, 0, 0, 1, True)
    results[2], results[3] = strided_window(0, 9, 3, 2, 1, 2)
    results[4], results[5] = adaptive_window(1, 9, 4)
    results[6], results[7] = region_window(1, edges, 9, True)
    results[8] = ravel(fractional_corner(position, samples, shape, (2, 3, 3), (2, 2, 2)), shape)
    for column in strided_box(position, shape, (2, 2, 3), (1, 1, 2), (0, 0, 1), (1, 1, 2))[2]:
        results[9] += column
    for row in adaptive_box(position, shape, (2, 3, 4))[1]:
        results[10] += row
    results[11] = volume(strided_box(position, shape, (2, 2, 3), (1, 1, 2), (0, 0, 1), (1, 1, 2)))


@pytest.mark.filterwarnings("ignore:Grid size")
@pytest.mark.parametrize("run", [as_python, as_cpu_kernel, as_cuda_kernel])
def test_every_helper_can_be_called_from_a_kernel(run):
    results = np.zeros(12, np.int64)
    run(every_helper, np.float32([0, 0, 0.2]), np.array([0, 2, 5]), results)
    corner = (2 * 5 + 3) * 9 + 4
    assert results.tolist() == [77, 5, 1, 4, 2, 5, 2, 6, corner, 1 + 3 + 5, 3 + 4, 2 * 2 * 3]


def test_every_public_helper_is_documented_and_called_above():
    functions = {name for name in intervals.__all__ if name.islower()}
    assert functions == {*every_helper.__code__.co_names, "fractional_start"}
    assert all(getattr(intervals, name).__doc__ for name in functions)


def test_operators_take_their_windows_from_the_helpers():
    """With each window cut down to its first element, every operator's result must follow."""
    script = """
        import numpy as np
        import numba_pool as pool
        from backends import CPU_REFERENCE, CUDA_REFERENCE
        from numba_pool import intervals

        def first_only(helper):
            def cut(*arguments):
                start, _ = helper(*arguments)
                return start, start + 1
            return cut

        pool._engine.axes.adaptive_window = first_only(intervals.adaptive_window)
        pool._engine.placing.region_window = first_only(intervals.region_window)
        intervals.adaptive_window = first_only(intervals.adaptive_window)
        intervals.strided_window = first_only(intervals.strided_window)
        intervals.fractional_start = lambda *arguments: 0

        x, ones, edges = np.arange(1.0, 7.0), np.ones(3), [0, 2, 4, 6]
        for on in CPU_REFERENCE, CUDA_REFERENCE:
            firsts = [
                on.max_pool1d(x, 2), on.avg_pool1d(x, 2), on.lp_pool1d(x, np.inf, 2),
                on.adaptive_avg_pool1d(x, 3),
                on.region_max_pool1d(x, edges), on.region_avg_pool1d(x, edges),
            ]
            assert np.array_equal(firsts, [[1, 3, 5]] * 6), firsts
            assert on.adaptive_max_pool1d(x, 4).tolist() == [1, 2, 4, 5]
            spread = [
                on.avg_pool1d_backward(ones, (6,), 2), on.lp_pool1d_backward(ones, x, np.inf, 2),
                on.adaptive_avg_pool1d_backward(ones, (6,)),
                on.region_avg_pool1d_backward(ones, (6,), edges),
            ]
            assert np.array_equal(spread, [[1, 0] * 3] * 4), spread
            assert on.fractional_max_pool1d(x, 2, 3).tolist() == [2, 2, 2]
    """
    run_python(script, NUMBA_DISABLE_JIT=1, NUMBA_ENABLE_CUDASIM=1)
