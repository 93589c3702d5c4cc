"""Warp primitives and banks. On a GPU, the tracer's results must also equal the real ones."""

import math

import numpy as np
import pytest
from backends import SIMULATED
from numba import cuda

from numba_pool import learn

ALL = 0xFFFFFFFF
LANE = np.arange(64) % 32
WARP_START = np.arange(64) - LANE
pytestmark = pytest.mark.filterwarnings("ignore:.*Grid size")


def run(kernel, block, input, columns, dtype=np.int64):
    """Trace a kernel that fills a row of results for each thread. A GPU must give the same."""
    kernel, result = cuda.jit(kernel), np.zeros((len(input), columns), dtype)
    on_gpu = result.copy() if SIMULATED else cuda.to_device(result)
    for order in "backward", "lockstep", "forward":
        before = result.copy()
        assert learn.trace(kernel, order)[1, block](input, result).problems == []
        assert order == "backward" or np.array_equal(result, before, equal_nan=True)
    if not SIMULATED:
        kernel[1, block](cuda.to_device(input), on_gpu)
        np.testing.assert_array_equal(result, on_gpu.copy_to_host())
    return result.T


def signed(mask):
    return np.array(mask, np.uint64).astype(np.uint32).view(np.int32)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_shuffles(dtype):
    def kernel(input, result):
        thread = cuda.threadIdx.x
        value = input[thread]
        result[thread, 0] = cuda.shfl_sync(ALL, value, 5)
        result[thread, 1] = cuda.shfl_sync(-1, value, cuda.laneid * 3 - 7)  # wraps round
        result[thread, 2] = cuda.shfl_up_sync(ALL, value, 3)
        result[thread, 3] = cuda.shfl_down_sync(ALL, value, 4)
        result[thread, 4] = cuda.shfl_down_sync(ALL, value, 33)  # only five bits count
        result[thread, 5] = cuda.shfl_xor_sync(ALL, value, 9)

    input = (np.arange(64) * 1234567.25).astype(dtype)
    sources = [
        5,
        (LANE * 3 - 7) % 32,
        np.where(LANE < 3, LANE, LANE - 3),
        np.where(LANE > 27, LANE, LANE + 4),
        np.minimum(LANE + 1, 31),
        LANE ^ 9,
    ]
    expected = [input[WARP_START + source] for source in sources]
    np.testing.assert_array_equal(run(kernel, 64, input, 6, dtype), expected)


def test_votes():
    def kernel(input, result):
        thread = cuda.threadIdx.x
        yes = input[thread] > 0
        ballot = cuda.ballot_sync(ALL, yes)
        result[thread, 0] = cuda.all_sync(ALL, yes)
        result[thread, 1] = cuda.any_sync(ALL, input[thread])
        result[thread, 2] = cuda.eq_sync(ALL, yes)
        result[thread, 3] = ballot
        result[thread, 4] = cuda.popc(ballot)
        result[thread, 5] = cuda.ffs(ballot)
        result[thread, 6] = cuda.clz(ballot)
        result[thread, 7] = cuda.popc(ballot & cuda.lanemask_lt())

    input = np.zeros(128, np.int32)
    input[32:64], input[[66, 69]], input[[97, 127]] = 7, 1, 2
    *votes, ranks = run(kernel, 128, input, 8)
    ballots = signed([0, ALL, 0b100100, 2**31 + 2])
    counts = [0, 32, 2, 2], [0, 1, 3, 2], [32, 0, 26, 0]
    expected = [[0, 1, 0, 0], [0, 1, 1, 1], [1, 1, 0, 0], ballots, *counts]
    np.testing.assert_array_equal(votes, np.repeat(expected, 32, axis=1))
    yes = input.reshape(4, 32) > 0
    np.testing.assert_array_equal(ranks, (yes.cumsum(axis=1) - yes).ravel())


def test_matches():
    def kernel(input, result):
        thread = cuda.threadIdx.x
        result[thread, 0] = cuda.match_any_sync(-1, input[thread])
        mask, same = cuda.match_all_sync(-1, input[thread])
        result[thread, 1] = mask
        result[thread, 2] = same

    input = np.where(WARP_START, 9, LANE % 2).astype(np.int32)
    alike = signed(np.where(WARP_START, ALL, 0x55555555 << LANE % 2))
    expected = [alike, np.where(WARP_START, -1, 0), WARP_START > 0]
    np.testing.assert_array_equal(run(kernel, 64, input, 3), expected)


def test_masks_branches_and_a_ragged_warp_in_a_2d_block():
    def kernel(input, result):
        thread = cuda.threadIdx.y * 10 + cuda.threadIdx.x
        lane, value = cuda.laneid, input[thread]
        result[thread, 0] = lane
        if lane < 4:
            result[thread, 1] = cuda.shfl_xor_sync(0xF, value, 1)
        elif lane < 8:
            result[thread, 1] = cuda.ballot_sync(0xF0, lane & 1)
        if lane % 2:  # two places in the code meet in one shuffle
            result[thread, 2] = cuda.shfl_xor_sync(ALL, value, 1)
        else:
            result[thread, 2] = cuda.shfl_xor_sync(ALL, -value, 1)
        if lane >= 6:
            return
        result[thread, 3] = cuda.ballot_sync(ALL, True)  # those that have left are not awaited

    thread, lane = np.arange(40), LANE[:40]
    expected = [
        lane,
        np.select([lane < 4, lane < 8], [thread ^ 1, 0xA0]),
        np.where(lane % 2, -(thread ^ 1), thread ^ 1),
        np.where(lane < 6, 63, 0),
    ]
    np.testing.assert_array_equal(run(kernel, (10, 4), thread, 4), expected)


def test_syncwarp_orders_shared_memory():
    def kernel(input, result):
        tile = cuda.shared.array(64, np.int64)
        thread = cuda.threadIdx.x
        tile[thread] = input[thread]
        for distance in 16, 8, 4, 2, 1:
            cuda.syncwarp()
            other = tile[thread ^ distance]
            cuda.syncwarp(ALL)
            tile[thread] += other
        result[thread, 0] = tile[thread]

    assert run(kernel, 64, np.arange(64), 1).tolist() == [[496] * 32 + [1520] * 32]


def test_arithmetic_is_the_gpus_where_python_differs():
    def kernel(input, result):
        x = input[cuda.threadIdx.x]
        result[cuda.threadIdx.x, 0] = max(x, 1.0)
        result[cuda.threadIdx.x, 1] = min(x, 1.0)
        result[cuda.threadIdx.x, 2] = math.exp(1000 * x)
        result[cuda.threadIdx.x, 3] = math.log(x - 1)
        result[cuda.threadIdx.x, 4] = np.maximum(x, 1.0)

    nan, inf = np.nan, np.inf
    expected = [[1, 1, 1], [1, 1, 0], [nan, inf, 1], [nan, -inf, nan], [nan, 1, 1]]
    np.testing.assert_array_equal(run(kernel, 3, np.array([nan, 1, 0]), 5, np.float64), expected)


def problems(kernel, threads=32):
    return learn.trace(kernel)[1, threads](np.zeros(64, np.float32)).problems


@pytest.mark.parametrize(
    ("meet", "partner", "races"),
    [
        (lambda: cuda.syncwarp(), 1, 0),
        (lambda: cuda.syncwarp(), 32, 64),  # another warp
        (lambda: cuda.syncwarp(0xFFFF << (cuda.laneid & 16)), 1, 0),
        (lambda: cuda.syncwarp(0xFFFF << (cuda.laneid & 16)), 16, 64),  # another half
        (
            lambda: [cuda.syncwarp(3 << (cuda.laneid & 30)), sync_evens_or_odds()],
            3,
            0,
        ),  # by a chain
        (lambda: cuda.shfl_sync(ALL, 0, 0), 1, 64),
        (lambda: cuda.any_sync(ALL, True), 1, 64),
    ],
)
def test_only_syncwarp_orders_memory_and_only_for_its_lanes(meet, partner, races):
    def kernel(array):
        array[cuda.threadIdx.x] = 1
        meet()
        array[cuda.threadIdx.x ^ partner]

    assert [problem.kind for problem in problems(kernel, 64)] == ["race"] * races


def sync_evens_or_odds():
    cuda.syncwarp(0x55555555 << cuda.laneid % 2)


def test_misused_primitives_are_reported():
    def stuck(array):
        if cuda.laneid < 16:
            cuda.shfl_sync(ALL, 1, 0)
        cuda.syncthreads()

    def outside_its_mask(array):
        cuda.any_sync(0xFFFF, True)

    def stores_rubbish(array):
        other = cuda.shfl_down_sync(ALL, array[cuda.laneid], 4)
        array[32 + cuda.laneid] = max(array[cuda.laneid], np.float32(2) * other + 1)

    def drops_rubbish(array):
        total = array[cuda.laneid]
        for distance in 4, 2, 1:
            total += cuda.shfl_down_sync(0xFF, total, distance)
        if cuda.laneid == 0:
            array[32] = total

    [problem] = problems(stuck)
    assert "waits at cuda.shfl_sync" in problem.message
    assert "thread 16 of block 0 does not reach" in problem.message
    assert "leaves out its own lane, 16" in problems(outside_its_mask)[0].message
    assert [problem.threads[0][1][0] for problem in problems(stores_rubbish, 8)] == [4, 5, 6, 7]
    assert "read lane 8, which took no part" in problems(stores_rubbish, 8)[0].message
    assert problems(drops_rubbish, 8) == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cuda.shfl_sync(ALL, True, 0), "not bool"),
        (lambda: cuda.shfl_down_sync(ALL, 1, 16 / 2), "integer as its last argument"),
        (lambda: cuda.all_sync(ALL, 0.5), "integer as its condition"),
    ],
)
def test_what_the_compiler_would_refuse_is_explained(call, words):
    with pytest.raises(learn.KernelError, match=words):
        learn.trace(call)[1, 2]()


@pytest.mark.parametrize(
    ("dtype", "step", "conflicts"),
    [
        (np.float32, 1, 0),
        (np.float32, 0, 0),  # one word for all is a broadcast
        (np.float32, 2, 1),
        (np.float32, 3, 0),
        (np.float32, 32, 31),
        (np.float32, 33, 0),
        (np.uint8, 1, 0),
        (np.uint8, 8, 1),
        (np.float64, 1, 0),
        (np.float64, 2, 2),
    ],
)
def test_bank_conflicts(dtype, step, conflicts):
    def kernel(array):
        tile = cuda.shared.array(2112, dtype)
        tile[cuda.threadIdx.x * step] = array[0]

    launch = learn.trace(kernel)[3, 64](np.ones(1))
    assert len(launch.banks().requests) == 6
    assert launch.banks().conflicts == launch.banks("tile").conflicts == 6 * conflicts
    assert launch.banks("array").requests == []
