"""The tracer gives a GPU's results, and reports what a GPU would let pass."""

import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from backends import CPU_REFERENCE, CUDA_REFERENCE, SIMULATED, run_python
from cases import DIRECTIONS, ONE_EACH, assert_same, typical
from compile_ptx import kernels_in_source
from numba import cuda
from numba.extending import register_jitable

import numba_pool as pool
from numba_pool import intervals
from numba_pool._engine.arrays import libraries as _arrays
from numba_pool.adaptive_avg_pool import make_adaptive_avg_pool_backward_cuda
from numba_pool.learn import KernelError, _machine, explain_cuda, source, trace, trace_call

# Unpooling has other kernels in 3d than in 1d and 2d.
CASES = list(dict.fromkeys([*ONE_EACH, typical("max_unpool", 2), typical("max_unpool", 3)]))
COMPILED = CPU_REFERENCE if SIMULATED else CUDA_REFERENCE


def traced(choice, name, arguments):
    with pool.use_kernels(choice):
        return trace_call(getattr(pool, name), **arguments)


@pytest.mark.slow  # it compiles a kernel for every operator
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_results_equal_the_compiled_kernels(case, direction):
    name, arguments = case.call(direction)
    expected = COMPILED.run(name, **arguments)
    for choice in "reference", "tuned":
        result, traces = traced(choice, name, arguments)
        assert_same(result, expected, case.exact and direction == "forward")
        assert [problem for launch in traces for problem in launch.problems] == []
        assert (".tuned." in traces[-1].kernel.__module__) == (choice == "tuned")


def test_those_cases_reach_every_reference_kernel_of_the_operators():
    reached = set()
    for name, arguments in (case.call(direction) for case in CASES for direction in DIRECTIONS):
        with pool.use_kernels("reference"):
            launches = explain_cuda(getattr(pool, name), **arguments)
        reached |= {launch.kernel.partition("[")[0] for launch in launches}
    # The operators are the package's top-level modules. The next tests trace the statistics.
    modules = [path.read_text(encoding="utf-8") for path in Path(pool.__file__).parent.glob("*.py")]
    operators = {n for n in kernels_in_source() if any(f"def {n}(" in text for text in modules)}
    assert "max_pool_cuda" in operators and operators <= reached


@pytest.mark.parametrize("choice", ["reference", "tuned"])
def test_a_statistics_extra_inputs_and_last_passes_are_traced(choice):
    row = np.array([4, np.nan, 6, 2], np.float32)
    x, y = np.array([[1, 3, 8, 2], [2, 6, 1, 4]], np.float32)
    for function, arguments, expected in [
        (
            "moving",
            {"array": row, "reducer": "max", "size": 3, "skipna": True, "keep_missing": True},
            [4, np.nan, 6, 6],
        ),
        ("reduce_windows", {"array": x, "reducer": "argmax", "size": 2}, [1, 0]),
        (
            "reduce_windows",
            {"array": x, "reducer": "cov", "size": 2, "other": y},
            [2, -4.5],
        ),
    ]:
        result, traces = traced(choice, function, arguments)
        np.testing.assert_array_equal(result, expected)
        assert traces and not any(launch.problems for launch in traces)


@pytest.mark.parametrize("choice", ["reference", "tuned"])
def test_reduce_windows_is_traced_too(choice):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    result, [launch] = traced(choice, "reduce_windows", {"array": x, "reducer": "min", "size": 2})
    assert_same(result, x[::2, ::2])
    assert (".tuned." in launch.kernel.__module__) == (choice == "tuned") and not launch.problems


@pytest.mark.parametrize("dtype", [np.float16, ">f4", np.uint8])
def test_a_call_on_an_awkward_array(dtype):
    x = (np.arange(2 * 9 * 7) * 37 % 101).astype(dtype).reshape(2, 9, 7)[:, ::-2, 1:]
    expected = x[:, :4].reshape(2, 2, 2, 3, 2).max(axis=(2, 4))
    out = np.zeros(expected.shape, x.dtype)
    result, traces = trace_call(pool.max_pool2d, x, 2, out=out)
    assert result is out
    np.testing.assert_array_equal(out, expected)
    assert traces[0].kernel.__name__ == "copy_cuda"
    assert not any(launch.problems for launch in traces)


def test_a_flat_launch_is_reported_in_the_arrays_own_axes():
    x = np.arange(2 * 4 * 3, dtype=np.float32).reshape(2, 4, 3)
    _, [launch] = trace_call(pool.max_pool2d, x, 2, channels_last=True)
    reads = launch.select("input", "read")
    assert len({event.element for event in reads}) == x.size
    for event in reads:
        _, channel, _, row, column = event.element
        assert event.value == x[row, column, channel]


@pytest.mark.parametrize(("channels", "width"), [(32, 16), (2, 8), (1, 4)])
def test_a_pack_of_channels_is_one_request(channels, width):
    x = np.ones((1, 64 // channels, channels), np.float32)
    _, [launch] = trace_call(pool.avg_pool2d, x, 1, channels_last=True)
    assert {request.itemsize for request in launch.sectors().requests} == {width}
    assert launch.sectors().used == 1


def test_a_call_is_traced_without_touching_the_simulator():
    before = _arrays.Simulated.gpu, dict(vars(intervals))
    trace_call(pool.max_pool1d, [1.0, 2.0], 2)
    assert before == (_arrays.Simulated.gpu, vars(intervals))


def test_a_call_is_refused_as_on_a_gpu():
    with pytest.raises(IndexError, match="indices holds 9"):
        trace_call(pool.max_unpool1d, [1.0], [9], 2)
    with pytest.raises(TypeError, match="max_pool1d: input is a masked array"):
        trace_call(pool.max_pool1d, np.ma.masked_array([1.0, 2.0]), 2)
    with pytest.raises(TypeError, match="must be a pooling function"):
        trace_call(np.max, [1.0])
    with pytest.raises(TypeError, match="out must be a writable NumPy array"):
        trace_call(pool.max_pool1d, [1.0, 2.0], 2, out=np.broadcast_to(0.0, 1))


def test_explain_cuda_takes_a_call_too_large_to_trace():
    x = np.zeros((70_000, 1, 4), np.float32)
    with pool.use_kernels("reference"):
        assert [launch.grid[2] for launch in explain_cuda(pool.max_pool1d, x, 2)] == [65_535, 4465]
        with pytest.raises(ValueError, match="limit is 100,000"):
            trace_call(pool.max_pool1d, x, 2)


@pytest.mark.parametrize("order", ["forward", "backward", "lockstep"])
@pytest.mark.parametrize(
    ("atomic", "size", "raced"), [(False, 5, [1, 3]), (False, 6, []), (True, 5, [])]
)
def test_the_plain_adaptive_backward_races_where_windows_overlap(atomic, size, raced, order):
    gradient, result = np.ones((1, 1, 1, 1, 3)), np.zeros((1, 1, 1, 1, size))
    kernel = make_adaptive_avg_pool_backward_cuda(atomic)
    launch = trace(kernel, order)[1, (4, 2)](gradient, result, (0, 0, 0))
    assert sorted(race.element[-1] for race in launch.races) == raced
    for race in launch.races:
        left = race.element[-1] // 2
        assert {thread[0] for _, thread in race.threads} == {left, left + 1}
        assert f"grad_input[0, 0, 0, 0, {race.element[-1]}]" in race.message
        assert f"thread {left} of block 0" in race.message
    assert np.isclose(result.sum(), 3) or (raced and order == "lockstep")


@cuda.jit
def count(total):
    total[0] += 1


def test_lockstep_loses_updates():
    totals = {order: np.zeros(1) for order in ("forward", "lockstep")}
    for order, total in totals.items():
        assert len(trace(count, order)[2, 4](total).races) == 1
    assert (totals["forward"], totals["lockstep"]) == (8, 2)


def run(kernel, grid, block, *arguments):
    return trace(cuda.jit(kernel))[grid, block](*arguments)


def kinds(launch):
    return {problem.kind for problem in launch.problems}


def test_what_is_a_race():
    def same_value(a):
        a[0] = 1

    def own_value(a):
        a[0] = cuda.grid(1)

    def atomics(a):
        cuda.atomic.max(a, 0, cuda.grid(1))

    def atomic_and_read(a):
        cuda.atomic.add(a, 0, 1)
        a[1 + cuda.grid(1)] = a[0]

    def across_blocks(a):
        a[cuda.blockIdx.x] = 1
        cuda.syncthreads()
        a[2 + cuda.blockIdx.x] = a[1 - cuda.blockIdx.x]

    kernels = same_value, own_value, atomics, atomic_and_read, across_blocks
    assert [len(run(kernel, 2, 1, np.zeros(4)).races) for kernel in kernels] == [0, 1, 0, 1, 2]


def test_a_problem_names_its_lines():
    def kernel(array):
        array[cuda.threadIdx.x] = 1
        array[2] = array[1 - cuda.threadIdx.x]

    first = kernel.__code__.co_firstlineno
    launch = trace(kernel)[1, 2](np.zeros(2))
    assert launch.races[0].message.endswith(f"(lines {first + 1} and {first + 2})")
    assert launch.out_of_bounds[0].message.endswith(f"(line {first + 2})")


def test_forall_launches_enough_threads():
    launch = trace(count).forall(70, tpb=32)(np.zeros(1))
    assert (launch.grid, launch.block) == ((3, 1, 1), (32, 1, 1))
    assert 130 <= trace(count).forall(130)(np.zeros(1)).threads < 2 * 130


def test_a_race_through_two_names_for_one_array():
    def shift(source, target):
        target[cuda.grid(1)] = source[cuda.grid(1) + 1]

    array = np.arange(4.0)
    assert not run(shift, 1, 3, array, array.copy()).races
    assert len(run(shift, 1, 3, array, array).races) == 2


def make_reverse(wait):
    def reverse(array):
        thread = cuda.threadIdx.x
        doubled = array[cuda.grid(1)] * 2
        array[cuda.grid(1)] = doubled  # before the first barrier, and must happen only once
        tile = cuda.shared.array(4, numba.float32)
        tile[thread] = doubled
        if wait:
            cuda.syncthreads()
        array[cuda.grid(1)] = tile[3 - thread]

    return reverse


def test_shared_memory_and_barriers():
    array = np.arange(8, dtype=np.float32)
    launch = run(make_reverse(True), 2, 4, array)
    assert array.tolist() == [6, 4, 2, 0, 14, 12, 10, 8]
    assert not launch.problems
    assert launch.shared[1, 0, 0]["tile"].tolist() == [8, 10, 12, 14]
    story = [(event.kind, event.array) for event in launch.select(block=1, thread=2)]
    assert story[2:5] == [("write", "tile"), ("barrier", ""), ("read", "tile")]
    assert kinds(run(make_reverse(False), 2, 4, array)) == {"race", "unwritten"}


def test_dynamic_shared_memory_and_votes():
    def kernel(result):
        thread = cuda.threadIdx.x
        scratch = cuda.shared.array(0, np.int32)
        scratch[thread] = thread
        result[thread, 0] = cuda.syncthreads_count(thread > 0)
        result[thread, 1] = cuda.syncthreads_or(thread == 2)
        result[thread, 2] = cuda.syncthreads_and(thread == 2)
        result[thread, 3] = scratch[len(scratch) - 1]

    result = np.zeros((3, 4), int)
    assert not trace(kernel)[1, 3, 0, 12](result).problems
    assert result.tolist() == [[2, 1, 0, 2]] * 3


def test_a_barrier_that_some_threads_miss():
    def kernel(array):
        if cuda.grid(1) < array.size:
            cuda.syncthreads()

    assert not run(kernel, 2, 3, np.zeros(3)).problems  # a whole block may leave
    [problem] = run(kernel, 1, 4, np.zeros(3)).problems
    assert "which thread 3 of block 0 does not reach" in problem.message


def test_out_of_bounds_is_named_and_harmless():
    def kernel(array):
        row = array[cuda.threadIdx.y]  # harmless by itself
        if cuda.threadIdx.y < 2:
            row[cuda.threadIdx.x] = 1

    whole = np.zeros((2, 4))
    launch = run(kernel, 1, (4, 3), whole[:, :3])
    assert whole.tolist() == [[1, 1, 1, 0]] * 2
    assert [problem.element for problem in launch.out_of_bounds] == [(0, 3), (1, 3)]
    assert "thread (3, 1) of block 0 writes array[1, 3], but array has shape (2, 3)" in repr(launch)
    assert [thread for _, thread in launch.idle] == [(x, 2, 0) for x in range(4)]


def test_slices_and_negative_indices_work_as_in_numba():
    def kernel(source, target):
        target[1:3] = source[::-2]
        target[0] = source[-1]
        for value in source[1:3]:
            target[3] += value
        source[:2][2] = 0

    target = np.zeros(4)
    launch = run(kernel, 1, 1, np.array([1.0, 2, 4, 8]), target)
    assert target.tolist() == [8, 8, 2, 6]
    assert [problem.kind for problem in launch.problems] == ["negative index", "out of bounds"]


def test_flat_indices_and_sums():
    def kernel(source, target):
        target.flat[cuda.grid(1)] = source.flat[cuda.grid(1)] + source[1].sum() + sum(source.flat)

    source, target = np.arange(12.0).reshape(2, 3, 2), np.zeros((4, 3))
    launch = run(kernel, 1, 13, source, target)
    np.testing.assert_array_equal(target.ravel(), source.ravel() + 51 + 66)
    assert [problem.element for problem in launch.problems] == [(2, 0, 0), (4, 0)]


@pytest.mark.parametrize(
    ("start", "step", "sectors", "used"),
    [(0, 1, 4, 1), (1, 1, 5, 0.8), (0, 2, 8, 0.5), (0, 8, 32, 0.125), (0, 0, 1, 0.125)],
)
def test_sectors(start, step, sectors, used):
    def kernel(array):
        array[cuda.grid(1) * step]

    counted = run(kernel, 1, 64, np.zeros(600, np.float32)[start:]).sectors()
    assert counted.per_warp == {((0, 0, 0), 0): sectors, ((0, 0, 0), 1): sectors}
    assert (counted.total, counted.used) == (2 * sectors, used)


def test_a_warp_takes_each_turn_of_a_loop_together():
    def kernel(array):
        for row in range(40):  # long enough for Python to specialise the code
            if row or cuda.threadIdx.x:
                array[row, cuda.threadIdx.x]

    requests = run(kernel, 1, 32, np.zeros((40, 32), np.float32)).sectors().requests
    assert sorted(len(request.offsets) for request in requests) == [31] + [32] * 39
    assert {len(request.sectors) for request in requests} == {4}


@register_jitable
def successor(value):
    return value + 1


@cuda.jit(device=True)
def own_number():
    return successor(numba.cuda.grid(1))


def test_helpers_of_every_kind_are_followed():
    @cuda.jit(device=True)
    def store(array, value):
        array[cuda.threadIdx.x] = value

    tenfold = numba.njit(lambda value: 10 * value)

    def kernel(array):
        scratch = cuda.local.array(1, np.int64)
        scratch[0] = tenfold(own_number())
        store(array, scratch[0] + intervals.volume((range(1), range(2), range(3))))

    array = np.zeros(2)
    assert len(run(kernel, 1, 2, array).events) == 2
    assert array.tolist() == [16, 26]


@pytest.mark.slow
def test_it_needs_no_simulator():
    script = """
        import numpy as np
        from numba import cuda
        from numba.cuda import threadIdx
        from numba_pool import learn

        @cuda.jit(device=True)
        def place():
            return cuda.blockIdx.x * 2 + threadIdx.x

        @cuda.jit
        def kernel(array):
            array[place()] = place()

        array = np.zeros(4, int)
        learn.trace(kernel)[2, 2](array)
        print(array)
    """
    assert run_python(script, NUMBA_ENABLE_CUDASIM=None) == "[0 1 2 3]\n"


@pytest.mark.parametrize("order", ["forward", "lockstep"])
def test_a_failed_launch_names_the_thread_and_changes_nothing(order):
    def kernel(array):
        array[cuda.grid(1)] = 1
        array[cuda.grid(1) / 2 if cuda.grid(1) == 3 else cuda.grid(1)] = 2

    array, before = np.zeros(4), set(threading.enumerate())
    with pytest.raises(KernelError, match=r"thread 1 of block 1.* divide with //"):
        trace(kernel, order)[2, 2](array)
    assert not array.any()
    for worker in set(threading.enumerate()) - before:
        worker.join(60)
        assert not worker.is_alive()


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_TURNS"])
def test_an_endless_kernel_is_stopped(monkeypatch, limit):
    def kernel(array):
        for _ in range(10**18):
            array[0] += 1

    monkeypatch.setattr(_machine, limit, 100)
    array = np.zeros(1)
    with pytest.raises(ValueError, match="limit of 100 "):
        run(kernel, 1, 1, array)
    assert not array.any()


def test_an_endless_while_that_touches_nothing_is_stopped(monkeypatch):
    def kernel():
        while cuda.grid(1) == 1:
            pass

    monkeypatch.setattr(_machine, "MAX_TURNS", 100)
    before = sys.gettrace()
    with pytest.raises(ValueError, match="limit of 100 loop iterations"):
        run(kernel, 1, 2)
    assert sys.gettrace() is before


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: trace(count)[2**30, 1024], ValueError, "limit is 100,000"),
        (lambda: trace(count)[(1, 65_536), 1], ValueError, "y must be from 1 to 65,535"),
        (lambda: trace(count)[1, (32, 33)], ValueError, "1,024 threads"),
        (lambda: trace(count)[0, 1], ValueError, "x must be from 1"),
        (lambda: trace(count)[2.0, 1], TypeError, "grid must be an int"),
        (lambda: trace(count)[4], TypeError, r"\[grid, block\]"),
        (lambda: trace(count)(np.zeros(1)), TypeError, "needs a grid and a block"),
        (lambda: trace(count)[1, 1](), TypeError, r"count takes \(total\)"),
        (lambda: trace(count)[1, 1]([0.0]), TypeError, "total must be a NumPy array"),
        (lambda: trace(count)[1, 1](np.broadcast_to(0.0, 1)), KernelError, "read-only"),
        (lambda: trace(count, "random"), ValueError, "order must be"),
        (lambda: trace(3), TypeError, "kernel must be a function"),
        (lambda: trace(lambda a: a.max())[1, 1](np.ones(2)), KernelError, "cannot follow a.max"),
        (lambda: trace(lambda: cuda.cg.this_grid())[1, 1](), KernelError, "no cuda.cg"),
        (lambda: trace(count)[1, 1](np.ones(1)).select("sum"), ValueError, "has no array 'sum'"),
        (lambda: trace(count)[1, 1](np.ones(1)).select(thread=1), ValueError, "no thread 1"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_source_shows_the_code_that_ran():
    launch = trace(count)[1, 1](np.zeros(1))
    assert source(launch) == source(count) == "@cuda.jit\ndef count(total):\n    total[0] += 1"
    assert source(count, body_only=True) == "# count\ntotal[0] += 1"
