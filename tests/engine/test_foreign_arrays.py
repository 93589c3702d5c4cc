"""PyTorch tensors and CuPy arrays in the package's own functions: kind, device, stream, copies."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from backends import run_python
from cases import BFLOAT16, DIRECTIONS, ONE_EACH, TYPICAL, assert_same, call, typical

import numba_pool

pytestmark = pytest.mark.slow

ARRAYS = ("input", "indices", "grad_output")
BUSY_CYCLES = 400_000_000  # a fifth of a second or so
MAX, AVERAGE, UNPOOL = (typical(name, 2) for name in ("max_pool", "avg_pool", "max_unpool"))
on_gpu = pytest.mark.gpu


class Tensors:
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device
        import pytorch_peer

        self.peer, self.permute = pytorch_peer, self.torch.movedim

    def upload(self, array):
        return self.peer.to_tensor(np.ascontiguousarray(array), self.device)

    def download(self, tensor):
        assert type(tensor) is self.torch.Tensor
        assert tensor.device == self.torch.empty(0, device=self.device).device
        return self.peer.to_numpy(tensor)

    def wait(self):
        self.torch.cuda.synchronize()

    def side_stream(self):
        return self.torch.cuda.Stream()

    def keep_busy(self):
        self.torch.cuda._sleep(BUSY_CYCLES)

    def is_busy(self, stream):
        return not stream.query()

    def capture(self, work):
        with self.torch.cuda.graph(graph := self.torch.cuda.CUDAGraph()):
            result = work()
        return result, graph.replay

    def bytes_allocated(self, work):
        if self.device == "cuda":
            self.torch.cuda.reset_peak_memory_stats()
            before = self.torch.cuda.memory_allocated()
            work()
            return self.torch.cuda.max_memory_allocated() - before
        with self.torch.autograd.profiler.profile(profile_memory=True) as profile:
            tracemalloc.start()  # sees NumPy's memory, and the profiler sees PyTorch's
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return peak + sum(max(event.cpu_memory_usage, 0) for event in profile.function_events)


class CuPyArrays:
    SPIN = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;);
    }"""

    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.permute = self.cupy.moveaxis

    def upload(self, array):
        return self.cupy.asarray(np.ascontiguousarray(array))

    def download(self, array):
        assert type(array) is self.cupy.ndarray
        assert array.device == self.cupy.cuda.Device()
        return array.get()

    def wait(self):
        self.cupy.cuda.Device().synchronize()

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def keep_busy(self):
        self.cupy.RawKernel(self.SPIN, "spin")((1,), (1,), (np.int64(BUSY_CYCLES),))

    def is_busy(self, stream):
        return not stream.done

    def capture(self, work):
        # A pool of its own keeps the graph's scratch memory from being handed out again.
        self.pool = self.cupy.cuda.MemoryPool()
        with self.side_stream() as stream, self.cupy.cuda.using_allocator(self.pool.malloc):
            stream.begin_capture()
            try:
                result = work()
            finally:
                graph = stream.end_capture()
        return result, graph.launch

    def bytes_allocated(self, work):
        pool = self.cupy.cuda.MemoryPool()
        with self.cupy.cuda.using_allocator(pool.malloc):
            work()
        return pool.total_bytes()


GPU_KINDS = [pytest.param("cuda", marks=on_gpu), pytest.param("cupy", marks=on_gpu)]
only_gpus = pytest.mark.parametrize("kind", GPU_KINDS, indirect=True)
only_tensors = pytest.mark.parametrize("kind", ["cpu", GPU_KINDS[0]], indirect=True)
both_ways = pytest.mark.parametrize("direction", DIRECTIONS)


@pytest.fixture(params=["cpu", *GPU_KINDS])
def kind(request):
    return CuPyArrays() if request.param == "cupy" else Tensors(request.param)


def each(function, result):
    return tuple(map(function, result)) if isinstance(result, tuple) else function(result)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


class Job:
    """One call, with its arguments on the host and the oracle's answer."""

    def __init__(self, case, direction="forward", dtype=np.float32):
        self.name, self.arguments = case.call(direction, dtype)
        self.expected = call(oracle, self.name, self.arguments)
        self.exact = case.exact and direction == "forward"

    def arrays(self, upload):
        return {name: upload(self.arguments[name]) for name in ARRAYS if name in self.arguments}

    def run(self, arrays, **extra):
        return call(numba_pool, self.name, self.arguments | arrays | extra)

    def run_without_waiting(self, arrays):
        return self.run(arrays, **{"check_indices": False} if "indices" in arrays else {})

    def check(self, kind, result):
        assert_same(each(kind.download, result), self.expected, self.exact)


def interleaved(kind, array, rank):
    return kind.permute(kind.upload(np.moveaxis(array, -rank - 1, -1)), -1, -rank - 1)


def with_gaps(kind, array):
    """Every other element, from the second on, so that the address is off its alignment too."""
    return kind.upload(np.repeat(array, 2, -1))[..., 1::2]


@pytest.mark.parametrize("case", TYPICAL, ids=str)
def test_every_function_returns_the_kind_it_was_given(case, kind):
    for direction in DIRECTIONS:
        job = Job(case, direction)
        job.check(kind, job.run(job.arrays(kind.upload)))


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_strided_arrays_and_out(case, kind):
    for direction in DIRECTIONS:
        job = Job(case, direction)
        arrays = job.arrays(lambda array: with_gaps(kind, array))
        job.check(kind, job.run(arrays))
        for upload in (kind.upload, lambda array: with_gaps(kind, array)):
            out = each(upload, each(np.ones_like, job.expected))
            returned = job.run(arrays, out=out)
            assert list(map(id, parts(returned))) == list(map(id, parts(out)))
            job.check(kind, out)


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_channels_last_arrays_stay_so(case, kind):
    for direction in DIRECTIONS:
        job = Job(case, direction)
        result = job.run(job.arrays(lambda array: interleaved(kind, array, case.rank)))
        job.check(kind, result)
        for part in parts(result):
            steps = part.stride() if hasattr(part, "stride") else part.strides
            assert steps[-case.rank - 1] == min(steps) < steps[-1]


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("cpu", np.float16),
        ("cpu", BFLOAT16),
        pytest.param("cuda", np.float16, marks=on_gpu),
        pytest.param("cuda", BFLOAT16, marks=on_gpu),
        pytest.param("cupy", np.float16, marks=on_gpu),
    ],
    indirect=["kind"],
    ids=lambda value: value if isinstance(value, str) else np.dtype(value).name,
)
@pytest.mark.parametrize("case", [MAX, AVERAGE, UNPOOL, typical("fractional_max_pool", 2)], ids=str)
def test_16_bit_floats(case, kind, dtype):
    for direction in DIRECTIONS:
        job = Job(case, direction, dtype)
        job.check(kind, job.run(job.arrays(kind.upload)))


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_integers_and_bools(kind, dtype):
    job = Job(MAX, "forward", dtype)
    job.check(kind, job.run(job.arrays(kind.upload)))


@both_ways
def test_an_empty_batch(kind, direction):
    job = Job(MAX.with_planes(0, 3), direction)
    job.check(kind, job.run(job.arrays(kind.upload)))


@pytest.mark.parametrize("order", ["contiguous", "channels-last"])
def test_nothing_is_copied(kind, order):
    def upload(shape):
        array = np.ones(shape, np.float32)
        return kind.upload(array) if order == "contiguous" else interleaved(kind, array, 2)

    x, out, size = upload((2, 3, 1800, 2000)), upload((2, 3, 900, 1000)), 2 * 3 * 900 * 1000 * 4
    numba_pool.avg_pool2d(x, 2, out=out)  # compiles
    assert kind.bytes_allocated(lambda: numba_pool.avg_pool2d(x, 2, out=out)) < size / 4
    assert size <= kind.bytes_allocated(lambda: numba_pool.avg_pool2d(x, 2)) < 1.25 * size


def test_a_fresh_thread(kind):
    for direction in DIRECTIONS:
        job = Job(MAX, direction)
        arrays = job.arrays(kind.upload)
        with ThreadPoolExecutor(1) as thread:
            job.check(kind, thread.submit(job.run, arrays).result())


@only_gpus
@pytest.mark.parametrize(
    ("case", "direction"),
    [
        (MAX, "forward"),
        (MAX, "backward"),
        (UNPOOL, "forward"),
        (typical("fractional_max_pool", 2), "forward"),
        (typical("region_avg_pool", 2), "backward"),
    ],
    ids=str,
)
def test_work_keeps_its_place_in_a_side_stream(case, direction, kind):
    """The input is written after a long kernel. A launch on any other stream would read zeros."""
    job, stream = Job(case, direction), kind.side_stream()
    sources = job.arrays(kind.upload)
    arrays = job.arrays(lambda array: kind.upload(np.zeros_like(array)))
    kind.wait()
    with stream:
        # Loading a kernel or allocating memory can wait for the device, so do both once before.
        for name, source in sources.items():
            kind.upload(job.arguments[name])[...] = source
        job.run_without_waiting(arrays)
        kind.wait()

        kind.keep_busy()
        for name, source in sources.items():
            arrays[name][...] = source
        assert kind.is_busy(stream)
        result = job.run_without_waiting(arrays)
    kind.wait()
    job.check(kind, result)


@only_gpus
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_a_cuda_graph_replays_on_new_data(case, kind):
    """Fractional samples and region edges are on the host here, and must outlive the capture."""
    for direction in DIRECTIONS:
        job = Job(case, direction)
        arrays = job.arrays(lambda array: kind.upload(np.zeros_like(array)))
        job.run_without_waiting(arrays)  # compiles
        kind.wait()
        result, replay = kind.capture(lambda job=job, a=arrays: job.run_without_waiting(a))
        replay()
        kind.wait()
        gc.collect()
        litter = [np.full(size, 255, np.uint8) for size in range(8, 512, 8) for _ in range(8)]
        for name, source in job.arrays(kind.upload).items():
            arrays[name][...] = source
        replay()
        kind.wait()
        del litter
        job.check(kind, result)


@only_gpus
def test_a_cuda_graph_reads_device_samples_at_each_replay(kind):
    x = np.random.default_rng(0).random((2, 3, 17, 19), np.float32)
    on_device, samples = kind.upload(x), kind.upload(np.zeros((2, 3, 2), np.float32))

    def pool(library, x, samples):
        return library.fractional_max_pool2d(x, 2, (11, 12), None, True, samples)

    pool(numba_pool, on_device, samples)
    kind.wait()
    result, replay = kind.capture(lambda: pool(numba_pool, on_device, samples))
    for seed in (1, 2):
        drawn = np.random.default_rng(seed).random((2, 3, 2), np.float32)
        samples[...] = kind.upload(drawn)
        replay()
        kind.wait()
        assert_same(each(kind.download, result), pool(oracle, x, drawn))


@only_gpus
def test_checking_indices_during_a_capture_is_refused_with_the_fix(kind):
    job = Job(UNPOOL)
    arrays = job.arrays(kind.upload)
    job.run(arrays)
    with pytest.raises(RuntimeError, match="check_indices=False"):
        kind.capture(lambda: job.run(arrays))
    job.check(kind, job.run(arrays))


def test_a_bad_index_is_refused_and_out_is_untouched(kind):
    values, out = kind.upload(np.ones(2, np.float32)), kind.upload(np.full(4, 7, np.float32))
    with pytest.raises(IndexError, match="indices holds 4"):
        numba_pool.max_unpool1d(values, kind.upload(np.array([0, 4])), 2, out=out)
    assert kind.download(out).tolist() == [7] * 4


@only_gpus
def test_mixed_devices_are_refused(kind):
    job = Job(UNPOOL)
    arrays = job.arrays(kind.upload)
    with pytest.raises(ValueError, match="indices is on the CPU, but input is on GPU"):
        job.run({"input": arrays["input"]})
    with pytest.raises(ValueError, match=r"indices is on GPU \d+, but input is on the CPU"):
        job.run({"indices": arrays["indices"]})
    with pytest.raises(ValueError, match="out is on the CPU"):
        job.run(arrays, out=np.empty_like(job.expected))


@on_gpu
def test_the_first_array_decides_the_kind():
    job, tensors, cupy_arrays = Job(UNPOOL), Tensors("cuda"), CuPyArrays()
    for first, second in [(tensors, cupy_arrays), (cupy_arrays, tensors)]:
        arrays = job.arrays(first.upload) | {"indices": second.upload(job.arguments["indices"])}
        job.check(first, job.run(arrays))


def test_a_tensor_without_memory_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="indices is on meta"):
        numba_pool.max_unpool1d(torch.ones(2), torch.zeros(2, dtype=torch.int64, device="meta"), 2)


@only_tensors
@both_ways
def test_a_tensor_that_requires_grad_is_refused_while_grad_is_enabled(kind, direction):
    job = Job(AVERAGE, direction)
    arrays = job.arrays(lambda array: kind.upload(array).requires_grad_())
    with pytest.raises(TypeError, match=r"requires grad(.|\n)*numba_pool\.torch"):
        job.run(arrays)
    for mode in (kind.torch.no_grad, kind.torch.inference_mode):
        with mode():
            job.check(kind, job.run(arrays))


@only_tensors
def test_autograd_notices_a_write_to_out(kind):
    weights, out = kind.upload(np.ones(2)).requires_grad_(), kind.upload(np.ones(2))
    loss = (weights * out).sum()
    numba_pool.max_pool1d(kind.upload(np.arange(4.0)), 2, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@only_tensors
def test_a_tangent_is_not_dropped_in_silence(kind):
    forward_ad, x = kind.torch.autograd.forward_ad, kind.upload(np.arange(4.0))
    with forward_ad.dual_level(), pytest.raises(TypeError, match=r"numba_pool\.torch"):
        numba_pool.max_pool1d(forward_ad.make_dual(x, x), 2)


def test_pytorchs_thread_count_is_left_alone():
    pytest.importorskip("torch")
    script = """
        import threading, torch, numba_pool

        def pool():
            with numba_pool.use_kernels("reference"):
                print(numba_pool.explain(numba_pool.max_pool2d, torch.ones(8, 8, 128, 128), 2))
            print(torch.get_num_threads())

        torch.set_num_threads(3)
        pool()
        (thread := threading.Thread(target=pool)).start()
        thread.join()
    """
    lines = run_python(script, NUMBA_NUM_THREADS=2).splitlines()
    assert [line.split(":")[0] for line in lines] == [
        "[max_pool_cpu on the CPU, 2 threads",
        "3",
    ] * 2
