"""A call is planned once, by its arguments alone, and leaves nothing behind."""

import gc
import tracemalloc

import numpy as np
import pytest
from backends import run_python
from cases import DIRECTIONS, ONE_EACH, assert_same, call

import numba_pool
from numba_pool import explain, launch, max_pool1d, max_pool2d, use_kernels
from numba_pool._engine import call as engine
from numba_pool._engine import memo


def test_the_thousandth_call_gets_the_kernel_of_the_first():
    memo.forget()
    x = np.zeros((3, 8, 8), np.float32)
    first, *later = (explain(max_pool2d, x, 2) for _ in range(1000))
    assert all(launches == first for launches in later)
    assert first[0].kernel.startswith("tuned.")


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_every_call_is_planned_once_and_says_why(backend, case, direction, monkeypatch):
    name, arguments = case.call(direction)
    launches = backend.explain(name, **arguments)
    assert all(each.reason and each.reason in str(each) for each in launches)
    assert ("reference" in launches[-1].reason) == (backend.kernels == "reference")
    monkeypatch.setattr(engine, "plan", None)
    if not backend.simulated:
        assert backend.explain(name, **arguments) == launches


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"kernel_size": 1}, {"kernel_size": True}),
        ({"kernel_size": (2,)}, {"kernel_size": (2.0,)}),
        ({"kernel_size": np.int32(1)}, {"kernel_size": np.int32(1).view(np.float32)}),
        ({"kernel_size": np.int32([1])}, {"kernel_size": np.int32([1]).tobytes()}),
        ({"kernel_size": 1, "ceil_mode": 1}, {"kernel_size": 1, "ceil_mode": 1.0}),
    ],
    ids=str,
)
def test_a_plan_is_not_lent_to_arguments_that_only_look_equal(good, bad):
    max_pool1d(np.ones(4), **good)
    with pytest.raises(TypeError):
        max_pool1d(np.ones(4), **bad)


@pytest.mark.parametrize("kind", [list, np.array])
def test_edges_that_change_in_place_get_a_new_plan(kind):
    x, edges = np.arange(6.0), kind([0, 2, 6])
    assert numba_pool.region_max_pool1d(x, edges).tolist() == [1, 5]
    edges[1] = 4
    assert numba_pool.region_max_pool1d(x, edges).tolist() == [3, 5]
    assert numba_pool.region_max_pool1d(x, kind([0, 2, 6])).tolist() == [1, 5]


@pytest.mark.parametrize("size", [4, 2**23], ids=["small", "32 MiB"])
def test_results_own_their_memory(size):
    for result in max_pool1d(np.zeros(size, np.float32), 1, return_indices=True):
        assert result.flags.owndata and result.base is None


@pytest.mark.parametrize(("size", "calls"), [(3_000, 1000), (100_000, 100)])
@pytest.mark.slow
def test_fresh_edges_leave_little_behind(size, calls):
    x = np.zeros(size, np.float32)

    def pool(seed):
        edges = numba_pool.fractional_edges(size, size * 4 // 5, pseudorandom=False, rng=seed)
        numba_pool.region_max_pool1d(x, edges)

    pool(0)
    tracemalloc.start()
    try:
        for seed in range(calls):
            pool(seed)
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 2**24


def test_the_number_of_plans_is_bounded(monkeypatch):
    monkeypatch.setattr(memo, "MOST_PLANS", 10)
    for size in range(1, 40):
        max_pool1d(np.zeros(size), 1)
        assert len(memo._plans) <= 10


def test_a_kernel_that_raises_runs_once():
    def faulty(array):
        array[0] += 1
        raise ZeroDivisionError

    runs = np.zeros(1)
    with pytest.raises(ZeroDivisionError):
        launch.run_cpu(faulty, runs)
    assert runs[0] == 1


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_arrays_may_be_passed_by_name_or_by_position(case, direction):
    name, arguments = case.call(direction)
    first = "input" if direction == "forward" else "grad_output"
    others = {key: value for key, value in arguments.items() if key != first}
    with use_kernels("reference"):
        assert_same(
            getattr(numba_pool, name)(arguments[first], **others), call(numba_pool, name, arguments)
        )


CUDA_CALLS = """
    import numpy as np
    import numba_pool
    from backends import CUDA_REFERENCE, CUDA_TUNED, cuda

    cuda()
    from numba.cuda import dispatcher

    compiles, compile_kernel = [], dispatcher._Kernel.__init__
    dispatcher._Kernel.__init__ = lambda *a, **k: compiles.append(1) or compile_kernel(*a, **k)
    for dtype in np.float16, np.float32:
        x = np.array([1, -4, 3, 2], dtype)
        assert CUDA_TUNED.avg_pool1d(x, 2).tolist() == [-1.5, 2.5]
        assert CUDA_TUNED.lp_pool1d(x, np.inf, 2).tolist() == [4, 3]
    assert CUDA_TUNED.lp_pool1d(x, -np.inf, 2).tolist() == [1, 2]
    assert CUDA_REFERENCE.max_pool1d(x, 2).tolist() == [1, 3]
    print(len(compiles))
"""


@pytest.mark.gpu
def test_a_second_process_compiles_no_cuda_kernel_unless_its_file_is_damaged(tmp_path):
    # Two reducers in two types, and the twin. The sign of an infinite power is no new build.
    assert int(run_python(CUDA_CALLS, NUMBA_CACHE_DIR=tmp_path)) == 5
    assert int(run_python(CUDA_CALLS, NUMBA_CACHE_DIR=tmp_path)) == 0
    (file,) = tmp_path.rglob("*max_pool_cuda*.nbc")
    content = file.read_bytes()
    file.write_bytes(content[:2000] + bytes(len(content) - 4000) + content[-2000:])
    assert int(run_python(CUDA_CALLS, NUMBA_CACHE_DIR=tmp_path)) == 1
