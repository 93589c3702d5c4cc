"""GPU arrays of libraries that the package does not know, and CUDA graphs.

JAX is the real library. Small objects stand for Paddle and for the others, around CuPy's memory.
"""

import gc
import os

import numpy as np
import pytest
from backends import cuda, to_host
from cases import BFLOAT16, DIRECTIONS, ONE_EACH, assert_same, call

import numba_pool as pool

pytestmark = pytest.mark.gpu
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

ARRAYS = ("input", "indices", "grad_output")
X = np.random.default_rng(0).random((2, 3, 8, 12), np.float32)
SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;);
}"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp():
    jnp = pytest.importorskip("jax.numpy")
    if jnp.zeros(1).device.platform != "gpu":
        pytest.skip("needs JAX with CUDA")
    return jnp


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Interface:
    """Offers the CUDA Array Interface. Its own `strides` count elements, as Paddle's do."""

    def __init__(self, array, **changes):
        self.array, self.strides = array, [step // array.itemsize for step in array.strides]
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class DLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def keep_busy(cupy):
    cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(400_000_000),))


def each(function, result):
    return tuple(map(function, result)) if isinstance(result, tuple) else function(result)


def placed(arguments, upload):
    return arguments | {name: upload(arguments[name]) for name in ARRAYS if name in arguments}


@pytest.mark.parametrize("offer", [Interface, DLPack])
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_only_the_protocol_is_read(case, offer, cupy):
    def with_gaps(array):
        return offer(cupy.asarray(np.repeat(array, 2, -1))[..., 1::2])

    for direction in DIRECTIONS:
        name, arguments = case.call(direction)
        expected, exact = call(pool, name, arguments), case.exact and direction == "forward"
        for upload in with_gaps, lambda array: offer(cupy.asarray(array)):
            assert_same(each(to_host, call(pool, name, placed(arguments, upload))), expected, exact)
        out = each(cupy.asarray, each(np.ones_like, expected))
        call(pool, name, placed(arguments, with_gaps) | {"out": each(offer, out)})
        assert_same(each(cupy.asnumpy, out), expected, exact)


@pytest.mark.parametrize("offer", [Interface, DLPack])
def test_samples_edges_and_empty_arrays_by_protocol(offer, cupy):
    x, samples, edges = cupy.asarray(X), np.full((2, 3, 2), 0.7, "f4"), np.array([0, 3, 8])
    result = pool.fractional_max_pool2d(x, 2, 5, random_samples=offer(cupy.asarray(samples)))
    assert_same(result.get(), pool.fractional_max_pool2d(X, 2, 5, random_samples=samples))
    result = pool.region_max_pool2d(x, [offer(cupy.asarray(edges)), None])
    assert_same(result.get(), pool.region_max_pool2d(X, [edges, None]))
    assert pool.max_pool2d(offer(x[:0]), 2).shape == (0, 3, 4, 6)


def test_a_read_only_interface_is_read_but_not_written(cupy):
    x, out = cupy.asarray(X), cupy.zeros((2, 3, 4, 6), "f4")
    result = pool.max_pool2d(Interface(x, data=(x.data.ptr, True)), 2)
    assert_same(to_host(result), pool.max_pool2d(X, 2))
    with pytest.raises(ValueError, match="out is read-only"):
        pool.max_pool2d(x, 2, out=Interface(out, data=(out.data.ptr, True)))
    assert not out.any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("offer", [lambda array: array, DLPack], ids=["itself", "dlpack"])
def test_a_jax_array_is_not_written(jnp, dtype, offer):
    out = jnp.zeros((2, 3, 4, 6), dtype)
    with pytest.raises(ValueError, match="out is read-only"):
        pool.max_pool2d(jnp.asarray(X, dtype), 2, out=offer(out))
    assert not out.any()


def test_an_interface_with_a_mask_is_refused(cupy):
    x = cupy.asarray(X)
    with pytest.raises(TypeError, match="input is a masked array"):
        pool.max_pool2d(Interface(x, mask=x > 0.5), 2)


def test_jax_bfloat16_stays_on_the_device(jnp):
    result = pool.max_pool2d(jnp.asarray(X, "bfloat16"), 2)
    assert hasattr(result, "__cuda_array_interface__")
    assert_same(result.copy_to_host(), pool.max_pool2d(X.astype(BFLOAT16), 2))
    assert_same(to_host(pool.max_pool2d(result, 2)), pool.max_pool2d(X.astype(BFLOAT16), 4))


def test_a_jax_temporary_is_ready_and_outlives_the_kernel(jnp, cupy):
    x, square = jnp.zeros((16, 16, 256, 256)), jnp.ones((8192, 8192))
    pool.max_pool2d(x + 1, 2), x - 7, square @ square  # compiles
    for step in range(1, 6):
        keep_busy(cupy)  # delays the pooling, but not JAX
        result = pool.max_pool2d(x + step, 2)
        (x - 7).block_until_ready()
        assert (to_host(result) == step).all()
        result = pool.max_pool2d(x + (square @ square)[0, 0] * step, 2)  # delays JAX
        assert (to_host(result) == 8192 * step).all()


@pytest.mark.parametrize("name", ["input", "indices", "random_samples"])
def test_an_argument_and_its_stream_are_not_needed_after_the_call(name, cupy):
    class Fleeting(Interface):
        """Is written late, on a stream of its own, and is overwritten when it is dropped."""

        def __init__(self, source):
            self.stream = cupy.cuda.Stream(non_blocking=True)
            array = cupy.zeros_like(source)
            cupy.cuda.Device().synchronize()
            with self.stream:
                keep_busy(cupy)
                array[...] = source
                super().__init__(array)

        def __del__(self):
            with cupy.cuda.Stream(non_blocking=True) as other:
                self.array.fill(0)
                other.synchronize()

    if name == "indices":
        function, fixed = pool.max_unpool1d, {"output_size": 4, "check_indices": False}
        arrays = {"input": np.array([5.0, 6.0]), "indices": np.array([3, 1])}
    else:
        function, fixed = pool.fractional_max_pool2d, {"kernel_size": 2, "output_size": 5}
        arrays = {"input": X, "random_samples": np.full((2, 3, 2), 0.9, "f4")}
    expected, arrays = function(**arrays, **fixed), {k: cupy.asarray(v) for k, v in arrays.items()}
    function(**arrays | {name: Fleeting(arrays[name])}, **fixed)  # loading a kernel waits

    arrays[name] = Fleeting(arrays[name])
    keep_busy(cupy), keep_busy(cupy)
    result = function(**arrays, **fixed)
    del arrays
    gc.collect()
    assert_same(result.copy_to_host() if name == "input" else result.get(), expected)


def test_drawing_windows_during_a_capture_is_refused_with_the_fix(torch):
    x = torch.tensor(X, device="cuda")
    expected = pool.fractional_max_pool2d(x, 2, 5, rng=3)
    for rng in None, np.random.default_rng(3):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            seeded = pool.fractional_max_pool2d(x, 2, 5, rng=3)  # the same at every call anyway
            with pytest.raises(RuntimeError, match="Pass random_samples that are on the GPU"):
                pool.fractional_max_pool2d(x, 2, 5, rng=rng)
        graph.replay()
        assert torch.equal(seeded, expected)


def test_a_fractional_layer_gets_new_windows_at_each_replay(torch):
    import numba_pool.torch as ours

    x, layer = torch.rand(4, 8, 30, 30, device="cuda"), ours.FractionalMaxPool2d(2, 19)
    layer(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = layer(x)
    graph.replay()
    first = result.clone()
    graph.replay()
    assert not torch.equal(result, first)


@pytest.mark.parametrize("kind", ["list", "array", "cpu", "cuda", "samples"])
def test_host_arguments_under_reduce_overhead(kind, torch):
    import numba_pool.torch as ours

    def model(x, given):
        if kind == "samples":
            return ours.fractional_max_pool2d(x * 2, 2, 5, _random_samples=given) + 1
        maxima = ours.region_max_pool2d(x * 2, given, True)
        return maxima + ours.region_avg_pool2d(x + 1, given)

    torch._dynamo.reset()
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for step in range(5):  # the third call is the first replay
        x = torch.rand(2, 3, 8, 12, device="cuda", requires_grad=True)
        given = [pool.fractional_edges(size, 5, rng=step) for size in (8, 12)]
        if kind == "list":
            given = [[0, 3, 8], None]
        elif kind == "samples":
            given = torch.rand(2, 3, 2)
        elif kind != "array":
            given = [torch.tensor(axis, device=kind) for axis in given]
        actual, expected = compiled(x, given), model(x, given)
        torch.testing.assert_close(actual, expected)
        gradients = [torch.autograd.grad(y.square().sum(), x) for y in (actual, expected)]
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("kind", ["managed_array", "mapped_array"])
def test_slices_of_numbas_arrays_in_shared_memory(kind):
    whole = getattr(cuda(), kind)(X.shape, X.dtype)
    whole[...] = X
    for pick in lambda a: a, lambda a: a[1], lambda a: a[1:][0, ::-1, 2:, 1::2]:
        result = pool.max_pool2d(pick(whole), 2)
        assert not isinstance(result, np.ndarray)
        assert_same(to_host(result), pool.max_pool2d(pick(X), 2))
    # NumPy gives a copy the same class, although it is in ordinary memory.
    result = pool.max_pool2d(whole.copy(), 2)
    assert type(result) is np.ndarray
    assert_same(result, pool.max_pool2d(X, 2))

    out = getattr(cuda(), kind)((2, 3, 4, 6), X.dtype)
    out[...] = 0
    pool.max_pool2d(whole[0], 2, out=out[1])
    cuda().synchronize()
    assert_same(np.asarray(out), np.stack([np.zeros((3, 4, 6), X.dtype), pool.max_pool2d(X[0], 2)]))
