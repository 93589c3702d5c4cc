"""A Dask array gives, lazily, what the whole array would, however it is chunked."""

import pickle
import warnings

import numpy as np
import oracle
import pytest
from backends import run_python, to_device
from cases import BFLOAT16, CASES, DIRECTIONS, ONE_EACH, assert_same, call, typical
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import numba_pool as pool
from numba_pool import launch, use_kernels
from numba_pool._engine.devices import cpu
from numba_pool._engine.placing import fractional
from numba_pool.intervals import fractional_start

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.usefixtures("reference_kernels")

ARRAYS = ("input", "grad_output", "indices")
IMAGE = np.random.default_rng(0).integers(0, 9, (3, 24, 32)).astype(np.float32)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def compute(result):
    """Compute lazy results, and check that every chunk is what its array declares."""
    if isinstance(result, tuple):
        return tuple(map(compute, result))
    assert isinstance(result, da.Array)
    blocks = np.empty(result.numblocks, object)
    chunks = dask.get(dict(result.dask), [(result.name, *key) for key in np.ndindex(blocks.shape)])
    for key, chunk in zip(np.ndindex(blocks.shape), chunks, strict=True):
        declared = tuple(sizes[i] for sizes, i in zip(result.chunks, key, strict=True))
        assert (chunk.shape, chunk.dtype) == (declared, result.dtype)
        blocks[key] = chunk
    return np.block(blocks.tolist())


def unevenly(array, seed):
    """Cut each axis in up to two random places. A chunk may be empty."""
    generator = np.random.default_rng(seed)
    cuts = [np.sort(generator.integers(0, size + 1, 1 + (size > 3))) for size in array.shape]
    chunks = [np.diff([0, *at, size]).tolist() for at, size in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, tuple(map(tuple, chunks)))


def chunked(arguments, split=unevenly):
    return arguments | {
        name: split(arguments[name], seed) for seed, name in enumerate(ARRAYS) if name in arguments
    }


def watched(array, chunks):
    """Give a Dask array, and the list to which it adds the position of each chunk that is read."""
    reads = []

    def read(chunk, block_id=None):
        reads.append(block_id)
        return chunk

    source = da.from_array(array, chunks)
    return source.map_blocks(read, meta=source._meta, name=f"watched-{id(reads)}"), reads


# ---- Values


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_case_in_uneven_chunks(case, direction):
    name, arguments = case.call(direction)
    assert_same(compute(call(pool, name, chunked(arguments))), call(pool, name, arguments))


@pytest.mark.parametrize("case", [case for case in CASES if np.prod(case.shape) < 500], ids=str)
@pytest.mark.slow
def test_chunks_of_one_element(case):
    def split(array, _):
        return da.from_array(array, (*case.planes, *(1,) * case.rank))

    name, arguments = case.call("forward")
    assert_same(compute(call(pool, name, chunked(arguments, split))), call(pool, name, arguments))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_channels_last(case, direction):
    name, arguments = case.call(direction)
    expected = call(pool, name, arguments)
    for key in arguments.keys() & ARRAYS:
        arguments[key] = np.ascontiguousarray(np.moveaxis(arguments[key], 1, -1))
    if "input_shape" in arguments:
        arguments["input_shape"] = (case.shape[0], *case.shape[2:], case.shape[1])
    result = compute(call(pool, name, chunked(arguments) | {"channels_last": True}))
    if isinstance(result, tuple):
        assert_same(tuple(np.moveaxis(part, -1, 1) for part in result), expected)
    else:
        assert_same(np.moveaxis(result, -1, 1), expected)


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        ("max_pool", BFLOAT16),
        ("max_unpool", BFLOAT16),
        ("avg_pool", np.uint8),
        ("fractional_max_pool", np.float64),
    ],
)
def test_dtypes(operator, dtype):
    case = typical(operator, 2)
    name, arguments = case.call("forward", dtype)
    expected = call(oracle, name, arguments)
    assert_same(compute(call(pool, name, chunked(arguments))), expected, case.exact)


def test_big_endian_chunks():
    x = da.from_array(IMAGE.astype(">f4"), (3, 8, 16))
    for stride in (2, 1):  # a task reads one chunk, or several
        assert_same(compute(pool.max_pool2d(x, 2, stride)), oracle.max_pool2d(IMAGE, 2, stride))


def test_tuned_kernels():
    name, arguments = typical("max_pool", 2).call("forward")
    with use_kernels("tuned"):
        result = call(pool, name, chunked(arguments))
    assert_same(compute(result), call(oracle, name, arguments))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    chunks=st.lists(st.integers(0, 9), min_size=1, max_size=7).map(tuple),
    kernel=st.integers(1, 6),
    stride=st.integers(1, 7),
    padding=st.just("same") | st.tuples(st.integers(0, 5), st.integers(0, 5)),
    dilation=st.integers(1, 4),
    ceil_mode=st.booleans(),
    count_padding=st.booleans(),
)
@pytest.mark.slow
def test_any_strided_windows(chunks, kernel, stride, padding, dilation, ceil_mode, count_padding):
    x = IMAGE[0].ravel()[: sum(chunks)]

    def both(x):
        return (
            *pool.max_pool1d(x, kernel, stride, padding, dilation, ceil_mode, True),
            pool.avg_pool1d(
                x, kernel, stride, padding, ceil_mode, count_padding, dilation=dilation
            ),
        )

    try:
        expected = both(x)
    except ValueError:
        assume(False)
    assert_same(compute(both(da.from_array(x, (chunks,)))), expected)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(size=st.integers(1, 90), count=st.integers(1, 120), chunk=st.integers(1, 30))
def test_any_adaptive_windows(size, count, chunk):
    x = IMAGE.ravel()[:size]
    result = pool.adaptive_max_pool1d(da.from_array(x, chunk), count, True)
    assert_same(compute(result), pool.adaptive_max_pool1d(x, count, True))


@pytest.mark.parametrize("chunks", [-1, (1, -1, -1), (3, 5, 7), (2, 24, 3)], ids=str)
def test_one_seed_gives_the_same_windows_in_any_chunks(chunks):
    arguments = {"kernel_size": (2, 3), "output_ratio": 0.7, "return_indices": True, "rng": 5}
    result = pool.fractional_max_pool2d(da.from_array(IMAGE, chunks), **arguments)
    assert_same(compute(result), pool.fractional_max_pool2d(IMAGE, **arguments))


@pytest.mark.parametrize("size", [50, 1072, 2**24 + 3, 2**26 + 5, 10**10])
@pytest.mark.parametrize("count", [2, 7, 49])
def test_a_task_reads_its_fractional_windows_wherever_float32_puts_them(size, count):
    from numba_pool._engine.dask.splitting import split_pooled

    windows = fractional((size,), 2, count, None)
    for outputs, inputs in split_pooled(
        windows.axes[2], (size // 25,) * 24 + (size // 25 + size % 25,)
    ):
        for sample in np.float32([0, 2**-24, 0.3, 0.5, 0.75, 1 - 2**-24]):
            starts = [fractional_start(index, sample, size, count, 2) for index in outputs]
            assert inputs.start <= min(starts) and max(starts) + 2 <= inputs.stop


def test_a_plane_far_beyond_memory():
    side = 2**20
    x = da.zeros((side, side), dtype=np.float32, chunks=((side - 64, 64),) * 2)
    corner = pool.max_pool2d(x, 2, return_indices=True)[1].blocks[-1, -1]
    starts = np.arange(side - 64, side, 2)
    assert_same(corner.compute(), starts[:, None] * side + starts)


def test_empty_results():
    x = da.from_array(IMAGE, 8)
    assert_same(
        compute(pool.max_pool2d(x[:0], 2, return_indices=True)),
        pool.max_pool2d(IMAGE[:0], 2, return_indices=True),
    )
    nothing = pool.adaptive_avg_pool2d(x, (0, 3))
    assert_same(compute(nothing), np.empty((3, 0, 3), np.float32))
    assert_same(compute(pool.adaptive_avg_pool2d_backward(nothing, x.shape)), np.zeros_like(IMAGE))


@pytest.mark.parametrize("by_keyword", [0, 1, 2])
@pytest.mark.parametrize("lazy", [0, 1])
@pytest.mark.parametrize("name", ["max_unpool2d", "max_pool2d_backward", "lp_pool2d_backward"])
def test_either_array_alone_makes_the_call_lazy(name, lazy, by_keyword):
    direction = "backward" if name.endswith("backward") else "forward"
    _, arguments = typical(name.partition("2d")[0], 2).call(direction)
    expected = call(pool, name, arguments)
    names = [key for key in ("grad_output", "input", "indices") if key in arguments]
    arguments[names[lazy]] = unevenly(arguments[names[lazy]], 0)
    leading = [arguments.pop(key) for key in names[: 2 - by_keyword]]
    assert_same(compute(getattr(pool, name)(*leading, **arguments)), expected)


def test_what_changes_after_the_call_does_not_count():
    values, indices = pool.max_pool2d(IMAGE, 2, return_indices=True)
    samples, edges = np.float32([0.9, 0.2]), np.array([0, 5, 20])

    def calls(x, values):
        return (
            pool.max_unpool2d(values, indices, 2),
            pool.fractional_max_pool2d(x, 2, 9, random_samples=samples),
            pool.region_max_pool1d(x, edges),
        )

    expected, lazy = calls(IMAGE, values), calls(da.from_array(IMAGE, 8), da.from_array(values, 8))
    indices[:], samples[:], edges[1] = 0, 0, 1
    assert_same(compute(lazy), expected)


# ---- The graph


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_a_call_computes_nothing_and_its_tasks_pickle(case, direction):
    def refuse(*_, **__):
        raise AssertionError("computed")

    name, arguments = case.call(direction)
    with dask.config.set(scheduler=refuse):
        lazy = chunked(arguments)
        assert pool.explain(call, pool, name, lazy) == []
        result = call(pool, name, lazy)
    assert_same(compute(pickle.loads(pickle.dumps(result))), call(pool, name, arguments))


@pytest.mark.parametrize(
    ("function", "needed"),
    [
        (lambda x: pool.max_pool2d(x, 2), {(1, 1)}),
        (lambda x: pool.max_pool2d(x, 3, 2, 1), {(0, 0), (0, 1), (1, 0), (1, 1)}),
        (lambda x: pool.avg_pool2d(x, (1, 3), 1), {(1, 1), (1, 2)}),
        (lambda x: pool.lp_pool2d(x, 2, 2, (8, 16)), {(1, 2)}),
        (lambda x: pool.adaptive_avg_pool2d(x, (6, 8)), {(1, 1)}),
        (lambda x: pool.adaptive_max_pool2d(x, (6, 7)), {(1, 1), (1, 2)}),
        (lambda x: pool.region_max_pool2d(x, ([1, 9, 12], [0, 17, 20, 30])), {(1, 2), (1, 3)}),
        (lambda x: pool.fractional_max_pool2d(x, 2, (6, 11)), {(1, 1), (1, 2)}),
    ],
)
def test_a_task_reads_only_the_chunks_under_its_windows(function, needed):
    x, reads = watched(IMAGE[0], 8)
    function(x).blocks[1, 1].compute()
    assert sorted(reads) == sorted(needed)


def test_even_chunks_stay_even():
    x = da.zeros((256, 256), chunks=64)
    assert pool.max_pool2d(x, 3, 2, 1).chunks == ((32,) * 4,) * 2
    assert pool.avg_pool2d(x, 5, 1, "same").chunks == x.chunks
    assert pool.avg_pool2d(x, 3, 1).chunks == ((64, 64, 64, 62),) * 2


def test_a_task_that_needs_whole_planes_takes_fewer():
    x = da.from_array(IMAGE, (3, 4, 4))
    with dask.config.set({"array.chunk-size": 2 * IMAGE[0].nbytes}):
        means = pool.adaptive_avg_pool2d(x, 1)
        gradient = pool.avg_pool2d_backward(x, (3, 48, 64), 2)
        assert pool.max_pool2d(x, 2).chunks[0] == (3,)
    assert (means.chunks[0], gradient.chunks[0]) == ((2, 1), (1, 1, 1))
    assert_same(compute(means), pool.adaptive_avg_pool2d(IMAGE, 1))
    assert_same(compute(gradient), pool.avg_pool2d_backward(IMAGE, (3, 48, 64), 2))


def test_values_and_indices_are_computed_once():
    x, reads = watched(IMAGE, (3, 12, 16))
    launches = pool.explain(dask.compute, *pool.max_pool2d(x, 3, 1, return_indices=True))
    assert len(launches) == len(reads) == 4


def test_equal_calls_share_their_keys_and_others_share_none():
    x, small = da.from_array(IMAGE, 8), da.from_array(IMAGE[:, :12, :16], 8)
    indices = np.zeros(small.shape, np.int64)

    def with_tuned_kernels():
        with use_kernels("tuned"):
            return pool.max_pool2d(x, 2)

    def with_small_chunks():
        with dask.config.set({"array.chunk-size": 1}):
            return pool.adaptive_avg_pool2d(x, 1)

    calls = [
        with_tuned_kernels,
        with_small_chunks,
        lambda: pool.adaptive_avg_pool2d(x, 1),
        lambda: pool.max_pool2d(x, 2),
        lambda: pool.max_pool2d(x, 2, 1),
        lambda: pool.max_pool2d(x, 2, channels_last=True),
        lambda: pool.max_pool2d(x, 2, return_indices=True)[1],
        lambda: pool.max_pool2d(small, 2),
        lambda: pool.max_pool1d(x, 2),
        lambda: pool.avg_pool2d(x, 2),
        lambda: pool.avg_pool2d(x, 2, divisor_override=3),
        lambda: pool.lp_pool2d(x, 2, 2),
        lambda: pool.lp_pool2d(x, 3, 2),
        lambda: pool.fractional_max_pool2d(x, 2, 9, rng=0),
        lambda: pool.fractional_max_pool2d(x, 2, 9, rng=1),
        lambda: pool.region_max_pool1d(x, [0, 3, 9, 15]),
        lambda: pool.region_max_pool1d(x, [0, 4, 9, 15]),
        lambda: pool.max_unpool2d(small, indices, 2),
        lambda: pool.max_unpool2d(small, indices + 1, 2),
        lambda: pool.max_unpool2d(small, indices, 2, check_indices=False),
    ]
    seen = set()
    for make in calls:
        first, second = ({key for key in make().dask if "pool" in key[0]} for _ in range(2))
        assert first and first == second and not first & seen
        seen |= first
    unseeded = [pool.fractional_max_pool2d(x, 2, 9).name for _ in range(2)]
    assert unseeded[0] != unseeded[1]


@pytest.mark.parametrize(("choice", "later"), [("reference", "tuned"), ("tuned", "reference")])
def test_the_choice_of_kernels_is_captured_at_the_call(choice, later):
    name, arguments = typical("max_pool", 2).call("forward")
    with use_kernels(choice):
        expected = [launch.kernel for launch in pool.explain(call, pool, name, arguments)]
        result = call(pool, name, chunked(arguments, lambda x, _: da.from_array(x, -1)))
    with use_kernels(later):
        assert [launch.kernel for launch in pool.explain(dask.compute, result)] == expected


def test_a_task_stays_on_one_core(monkeypatch):
    builds, build = [], cpu._build
    monkeypatch.setattr(launch, "PARALLEL_SIZE", 1)
    monkeypatch.setattr(cpu, "_build", lambda kernel, on: builds.append(on) or build(kernel, False))
    pool.max_pool2d(IMAGE, 2)
    pool.max_pool2d(da.from_array(IMAGE, (1, -1, -1)), 2).compute(scheduler="threads")
    assert builds == [True, False, False, False]


# ---- Errors


@pytest.mark.parametrize(
    "function",
    [
        lambda x: pool.max_pool2d(x, 50),
        lambda x: pool.max_pool2d(x, 2.5),
        lambda x: pool.max_pool2d(x),
        lambda x: pool.max_pool2d(x, 2, size=3),
        lambda x: pool.max_pool3d(x[0], 2),
        lambda x: pool.max_pool2d(x[:, :0], 1),
        lambda x: pool.max_pool2d(x.astype(np.complex64), 2),
        lambda x: pool.avg_pool2d(x, 2, divisor_override=0),
        lambda x: pool.fractional_max_pool2d(x, 2, 5, random_samples=[0.5, 1.0]),
        lambda x: pool.max_unpool2d(x, x, 2),
        lambda x: pool.max_unpool2d(x, x[1:].astype(int), 2),
        lambda x: pool.avg_pool2d_backward(x, (3, 5, 5), 2),
        lambda x: pool.avg_pool2d_backward(x.astype(int), x.shape, 1),
    ],
)
def test_bad_arguments_are_refused_at_the_call_in_the_usual_words(function):
    with pytest.raises((TypeError, ValueError)) as usual:
        function(IMAGE)
    with pytest.raises(usual.type) as lazy:
        function(da.from_array(IMAGE, 8))
    assert str(lazy.value).split(" (input has")[0] == str(usual.value).split(" (input has")[0]


def test_out_is_refused():
    x = da.from_array(IMAGE, 8)
    with pytest.raises(TypeError, match="max_pool2d: out cannot be used with a Dask array"):
        pool.max_pool2d(x, 1, out=np.empty_like(IMAGE))
    with pytest.raises(TypeError, match=r"(?s)max_pool2d: out must be an array.* lazy array"):
        pool.max_pool2d(IMAGE, 1, out=x)


def test_unknown_chunk_sizes_are_refused():
    x = da.from_array(IMAGE.ravel(), 500)
    with pytest.raises(ValueError, match=r"unknown size.\nCall input.compute_chunk_sizes"):
        pool.max_pool1d(x[x > 3], 2)


@pytest.mark.skipif(not hasattr(da, "array_expr_enabled"), reason="needs a newer Dask")
@pytest.mark.slow
def test_query_planning():
    script = """
        import dask, numpy as np, numba_pool as pool

        dask.config.set({"array.query-planning": True})
        import dask.array as da

        x = np.random.default_rng(0).random((3, 9, 10))
        lazy = (da.from_array(x, (2, 4, 3)) + 1).rechunk((1, 5, 4))[:, 1:]
        assert hasattr(lazy, "expr")

        def chain(x):
            values, indices = pool.max_pool2d(x, 3, 2, 1, return_indices=True)
            back = pool.max_pool2d_backward(values * 2, indices, x.shape, 3, 2, 1)
            return values, indices, pool.avg_pool2d(back, 2)[1:] + 1, pool.max_pool2d(x[:0], 2)

        for actual, expected in zip(dask.compute(*chain(lazy)), chain((x + 1)[:, 1:])):
            print(actual.dtype == expected.dtype and np.array_equal(actual, expected))
    """
    assert run_python(script).split() == ["True"] * 4


def test_masked_chunks_are_refused_as_soon_as_they_show():
    x = da.from_array(IMAGE, 8)
    with pytest.raises(TypeError, match="max_pool2d: input is a masked array"):
        pool.max_pool2d(da.ma.masked_less(x, 2), 3)
    undeclared = pool.max_pool2d(x.map_blocks(np.ma.masked_less, 2, meta=x._meta), 3)
    with pytest.raises(TypeError, match="max_pool2d: input is a masked array"):
        undeclared.compute()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda chunk: chunk[:, 1:], ValueError, r"turned out float32 \(3, 7, 8\)"),
        (lambda chunk: chunk * 1j, TypeError, "not complex64"),
        (lambda chunk: chunk.astype(np.float64), ValueError, "float32 .* turned out float64"),
        (
            lambda chunk: chunk.tolist(),
            TypeError,
            "must be NumPy or CuPy arrays, not builtins.list",
        ),
    ],
)
def test_a_chunk_that_is_not_as_declared_is_refused(change, error, message):
    x = da.from_array(IMAGE, 8)
    with pytest.raises(error, match=f"max_pool2d: .*{message}"):
        pool.max_pool2d(x.map_blocks(change, meta=x._meta), 2).compute()


def test_a_device_array_cannot_join_a_dask_array():
    with pytest.raises(ValueError, match=r"indices is on a GPU, but input is on the CPU"):
        pool.max_unpool1d(da.ones(2), to_device(np.array([0, 3])), 2)


def test_a_stray_index_is_found_by_compute():
    values, indices = da.from_array(np.float32([1, 2]), 1), da.from_array(np.int32([1, 4]), 1)
    result = pool.max_unpool1d(values, indices, 2)
    with pytest.raises(IndexError, match=r"(?s)max_unpool1d: indices holds 4.*output_size"):
        result.compute()
    unchecked = pool.max_unpool1d(values, indices, 2, check_indices=False)
    assert_same(compute(unchecked), np.float32([0, 1, 0, 0]))


def test_the_photo_warning_comes_once_and_points_at_the_caller():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = pool.max_pool2d(da.zeros((2, 32, 32, 3), dtype=np.float32, chunks=16), 2)
        result.compute()
    assert [warning.filename for warning in caught if "photo" in str(warning.message)] == [__file__]
