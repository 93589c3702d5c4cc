"""The grids and blocks of the reference CUDA kernels are PyTorch's, as `explain` reports them."""

import numpy as np
import oracle
import pytest
from backends import CUDA_REFERENCE, SIMULATED
from cases import DIRECTIONS, Case, assert_same, call

import numba_pool
from numba_pool import explain, launch, use_kernels
from numba_pool._engine.devices.gpu import SimulatedGpu

# The first word of the name of each operator's kernel, which tells it from checks and copies.
KERNELS = {
    ("fractional_max_pool", "forward"): "fractional_max_pool_",
    ("fractional_max_pool", "backward"): "max_backward_",
    ("max_unpool", "forward"): "max_unpool_",
    ("max_unpool", "backward"): "max_unpool_backward_",
    ("adaptive_avg_pool", "forward"): "adaptive_avg_pool_",
    ("adaptive_avg_pool", "backward"): "adaptive_avg_pool_backward_",
}


def launches_of(case, direction, run_in_simulator=False):
    """Return the launches of the case's own kernel, at full block size."""
    name, arguments = case.call(direction)
    placed, results = CUDA_REFERENCE.place(arguments), []
    running = run_in_simulator or not SIMULATED
    with pytest.MonkeyPatch.context() as patch, use_kernels("reference"):
        if not running:  # thousands of simulated threads would take seconds
            patch.setattr(SimulatedGpu, "launch", lambda *arguments: None)
        launches = explain(lambda: results.append(call(numba_pool, name, placed)))
    if running:
        assert_same(CUDA_REFERENCE.download(results[0]), call(oracle, name, arguments), exact=False)
    return [each for each in launches if each.kernel.startswith(KERNELS[case.operator, direction])]


def geometry(case, direction):
    return [(each.grid, each.block) for each in launches_of(case, direction)]


def fractional(shape, output_size, kernel_size=2):
    arguments = {"kernel_size": kernel_size, "output_size": output_size, "rng": 0}
    return Case("fractional_max_pool", len(output_size), shape, arguments)


def unpool(shape, rank):
    return Case("max_unpool", rank, shape, {"output_size": shape[-rank:]})


def adaptive(shape, output_size):
    return Case("adaptive_avg_pool", len(output_size), shape, {"output_size": output_size})


TILE = (32, 8, 1)
PINNED = [
    (fractional((2, 3, 20), (11,)), (1, 3, 2), (11, 1, 1)),
    (fractional((2, 3, 9, 9), (5, 7)), (1, 3, 2), (35, 1, 1)),
    (fractional((2, 3, 12, 20), (8, 16)), (1, 3, 2), (128, 1, 1)),
    (fractional((2, 3, 5, 50), (3, 43)), (2, 3, 2), (128, 1, 1)),
    (fractional((3, 5, 50), (3, 43)), (2, 3, 1), (128, 1, 1)),
    (fractional((5, 50), (3, 43)), (2, 1, 1), (128, 1, 1)),
    (fractional((2, 2, 3, 9, 9), (5, 7)), (1, 3, 4), (35, 1, 1)),
    (fractional((2, 3, 8, 9, 10), (6, 7, 8)), (3, 3, 2), (128, 1, 1)),
    (fractional((3, 4, 5, 6), (2, 3, 4)), (1, 3, 1), (24, 1, 1)),
    (unpool((2, 3, 5), 1), (1, 1, 1), (1024, 1, 1)),
    (unpool((1025,), 1), (2, 1, 1), (1024, 1, 1)),
    (unpool((2, 2, 16, 16), 2), (1, 1, 1), (1024, 1, 1)),
    (unpool((2, 3, 19, 20), 2), (3, 1, 1), (1024, 1, 1)),
    (unpool((3, 19, 20), 2), (2, 1, 1), (1024, 1, 1)),
    (unpool((2, 3, 4, 17, 33), 3), (2, 3, 24), TILE),
    (unpool((3, 4, 8, 32), 3), (1, 1, 12), TILE),
    (unpool((4, 9, 5), 3), (1, 2, 4), TILE),
    (adaptive((2, 3, 9), (4,)), (6, 5, 1), TILE),
    (adaptive((2, 3, 7, 9), (3, 4)), (6, 5, 1), TILE),
    (adaptive((2, 3, 6, 8), (3, 4)), (6, 5, 1), TILE),
    (adaptive((3, 7, 9), (3, 4)), (3, 5, 1), TILE),
    (adaptive((7, 9), (3, 4)), (1, 16, 1), TILE),
    (adaptive((2, 17, 7, 9), (3, 4)), (34, 1, 1), TILE),
    (adaptive((2, 2, 8, 7, 9), (3, 4)), (32, 2, 1), TILE),
    (adaptive((2, 4, 5, 7, 9), (2, 3, 4)), (8, 4, 1), TILE),
    (adaptive((4, 5, 7, 9), (2, 3, 4)), (4, 4, 1), TILE),
]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("case", "grid", "block"), PINNED, ids=[f"{case}-{case.shape}" for case, _, _ in PINNED]
)
def test_grid_and_block(case, direction, grid, block):
    assert geometry(case, direction) == [(grid, block)]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    "case",
    [unpool((2, 9, 60), 2), unpool((1, 9, 33), 3), adaptive((19, 35), (17, 33))],
    ids=str,
)
def test_full_sized_blocks_give_the_right_result(case, direction):
    assert launches_of(case, direction, run_in_simulator=True)


def test_the_grid_limits_are_cudas():
    assert launch.MAX_GRID == (2**31 - 1, 65_535, 65_535)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_unpool_3d_is_launched_in_slices_of_65535(direction):
    grids = [grid for grid, _ in geometry(unpool((2, 3, 11_000, 1, 1), 3), direction)]
    assert grids == [(1, 1, 65_535), (1, 1, 465)]


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_slices_cover_a_shrunken_grid_once(monkeypatch, direction):
    monkeypatch.setattr(launch, "MAX_GRID", (2**31 - 1, 3, 2))
    launches = launches_of(fractional((3, 5, 4, 4), (2, 3)), direction, run_in_simulator=True)
    assert sorted(each.grid for each in launches) == [(1, 2, 1), (1, 2, 2), (1, 3, 1), (1, 3, 2)]


@pytest.mark.parametrize("width", range(1, 10))
def test_fractional_widths_from_2_to_7_are_unrolled(width):
    for case in (
        fractional((2, 5, 13), (2, 3), (3, width)),
        fractional((3, 3, 13), (2, 2, 3), (1, 2, width)),
    ):
        (only,) = launches_of(case, "forward", run_in_simulator=True)
        suffix = f"[unrolled_width={width}]" if 2 <= width <= 7 else ""
        assert only.kernel == f"fractional_max_pool_cuda{suffix}"


@pytest.mark.parametrize(
    ("shape", "output_size", "atomic"),
    [
        ((8,), (4,), False),
        ((9,), (4,), True),
        ((6, 8), (3, 4), False),
        ((7, 8), (3, 4), True),
        ((6, 9), (3, 4), True),
        ((3, 4), (6, 4), True),
        ((4, 6, 8), (1, 6, 2), False),
        ((5, 6, 8), (2, 6, 2), True),
    ],
)
def test_the_adaptive_backward_is_atomic_only_where_windows_overlap(shape, output_size, atomic):
    (only,) = launches_of(adaptive(shape, output_size), "backward")
    assert ("atomic" in only.kernel) == atomic


def test_adaptive_input_is_read_through_its_strides():
    x = np.random.default_rng(0).random((2, 3, 9, 14), dtype=np.float32)
    for view in (x[..., ::2, 1::3], x.swapaxes(2, 3), x[..., ::-1]):
        (only,) = CUDA_REFERENCE.explain("adaptive_avg_pool2d", view, 2)
        assert only.kernel == "adaptive_avg_pool_cuda"
        expected = oracle.adaptive_avg_pool2d(view, 2)
        assert_same(CUDA_REFERENCE.adaptive_avg_pool2d(view, 2), expected, exact=False)
