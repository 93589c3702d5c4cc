"""Other libraries' arrays on the host: masks, DLPack, and arguments too large to copy."""

import collections
import tracemalloc

import numpy as np
import pytest
from cases import DIRECTIONS, ONE_EACH, assert_same, call

import numba_pool as pool
from numba_pool._engine.devices.gpu import check_cuda_core

ARRAYS = ("input", "indices", "grad_output")


class DLPack:
    def __init__(self, array, device=None):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = (lambda: device) if device else array.__dlpack_device__


class Variable:
    """Becomes a masked array when it is read, as a netCDF variable does."""

    def __init__(self, data, mask):
        self.array = np.ma.masked_array(data, mask)

    def __array__(self, dtype=None, copy=None):
        return self.array


class Interface:
    def __init__(self, data, mask):
        self.data = data
        self.__array_interface__ = data.__array_interface__ | {"mask": mask if mask.any() else None}


def astropy_masked(data, mask):
    return pytest.importorskip("astropy.utils.masked").Masked(data, mask=mask)


def astropy_image(data, mask):
    nddata = pytest.importorskip("astropy.nddata")
    return nddata.NDDataArray(data, mask=mask if mask.any() else None)


def rows(data, mask):
    return list(np.ma.masked_array(data, mask))


def elements(data, mask):
    return [tuple(row) for row in rows(data, mask)]


def queue_of_variables(data, mask):
    return collections.deque(map(Variable, data, mask))


@pytest.mark.parametrize(
    "holder",
    [astropy_masked, astropy_image, rows, elements, Variable, queue_of_variables, Interface],
)
@pytest.mark.slow
def test_an_array_is_refused_if_an_element_is_masked(holder):
    values, indices = np.array([[1.0, -999], [3, 4]]), np.array([[0, 2], [1, 3]])
    samples, edges = np.array([[0.5], [0.5]]), np.array([[0, 2], [0, 1]])
    for name, array, function in [
        ("input", values, lambda x: pool.avg_pool1d(x, 2)),
        ("grad_output", values, lambda x: pool.avg_pool1d_backward(x, (2, 4), 2)),
        ("indices", indices, lambda x: pool.max_unpool1d(values, x, 2)),
        (
            "random_samples",
            samples,
            lambda x: pool.fractional_max_pool1d(values, 1, 2, random_samples=x),
        ),
        ("edges", edges, lambda x: pool.region_max_pool2d(values, x)),
    ]:
        if name == "edges" and holder not in (astropy_masked, astropy_image, elements):
            continue  # the others do not pass for edges even with nothing masked
        mask = np.zeros(array.shape, bool)
        assert_same(function(holder(array, mask)), function(array))
        mask[-1, -1] = True
        with pytest.raises(TypeError, match=f"{name} is a masked array"):
            function(holder(array, mask))


def test_a_masked_out_and_a_masked_chunk_are_refused():
    masked = astropy_masked(np.zeros(2), [False, True])
    with pytest.raises(TypeError, match="out is a masked array"):
        pool.avg_pool1d(np.ones(4), 2, out=masked)
    lazy = pytest.importorskip("dask.array").zeros(2)
    with pytest.raises(TypeError, match="input is a masked array"):
        pool.avg_pool1d(lazy.map_blocks(lambda _: masked, meta=np.zeros(0)), 2).compute()


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
@pytest.mark.slow
def test_an_array_that_offers_only_dlpack(case):
    for direction in DIRECTIONS:
        name, arguments = case.call(direction)
        offered = {
            key: DLPack(np.repeat(value, 2, -1)[..., 1::2])
            for key, value in arguments.items()
            if key in ARRAYS
        }
        assert_same(call(pool, name, arguments | offered), call(pool, name, arguments))


def test_edges_and_samples_that_offer_only_dlpack():
    x, edges, samples = np.arange(6.0), np.array([0, 2, 6]), np.array([0.9])
    for given in DLPack(edges), [DLPack(edges)]:
        assert pool.region_max_pool1d(x, given).tolist() == [1, 5]
    result = pool.fractional_max_pool1d(x, 2, 4, random_samples=DLPack(samples))
    assert_same(result, pool.fractional_max_pool1d(x, 2, 4, random_samples=samples))


def test_dlpack_out_is_filled_only_if_it_may_be_written():
    out = np.zeros(2)
    offered = DLPack(out)
    if np.from_dlpack(out).flags.writeable:  # before 2.2, NumPy takes all as read-only
        assert pool.max_pool1d([1.0, 2, 3, 4], 2, out=offered) is offered
        assert out.tolist() == [2, 4]
        out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        pool.max_pool1d([5.0, 6, 7, 8], 2, out=offered)
    assert out.max() < 5


def test_numpys_own_protocols_come_before_dlpack():
    class Both(DLPack):
        def __array__(self, dtype=None, copy=None):
            return np.array([7.0, 8.0])

    for device in (1, 0), (8, 0):
        assert pool.max_pool1d(Both(np.zeros(2), device), 2).tolist() == [8]


def test_what_dlpack_cannot_bring_is_refused_by_its_cause():
    with pytest.raises(ValueError, match="input is on DLPack's device type 8"):
        pool.max_pool1d(DLPack(np.zeros(2), (8, 0)), 2)
    with pytest.raises(TypeError, match="input cannot be read through DLPack"):
        pool.max_pool1d(DLPack(np.zeros(2, "M8[s]")), 2)


def test_what_only_looks_like_a_sequence_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="input is not an array"):
        pool.max_pool1d(endless, 1)
    with pytest.raises(TypeError, match="input must be an array of floats"):
        pool.max_pool1d(pytest.importorskip("scipy.sparse").eye(2, format="csr"), 1)


def test_a_gpu_interface_with_a_mask_is_refused_before_any_driver_is_needed():
    class Masked:
        __cuda_array_interface__ = np.zeros(2).__array_interface__ | {"mask": np.ones(2, bool)}

    with pytest.raises(TypeError, match="input is a masked array"):
        pool.max_pool1d(Masked(), 2)


@pytest.mark.parametrize("version", ["0.5.1", "1.1.9"])
def test_a_cuda_core_that_misreads_dlpack_is_refused(version):
    with pytest.raises(ImportError, match=f"cuda-core 1.2 or later.*{version}"):
        check_cuda_core(version)
    for later in "1.2.0", "1.10.1.dev3", "2.0":
        check_cuda_core(later)


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("name", ["region_max_pool", "region_avg_pool"])
def test_none_keeps_an_axis_of_edges(name, overlapping, backend):
    x = np.random.default_rng(0).random((2, 3, 7), np.float32)
    arguments = {"overlapping": overlapping}
    expected = backend.run(f"{name}1d", x, [0, 2, 7], **arguments)
    assert_same(backend.run(f"{name}3d", x, [None, None, [0, 2, 7]], **arguments), expected, False)
    assert_same(backend.run(f"{name}1d", x, [None], **arguments), x)

    arrays = [expected]
    if name == "region_max_pool":
        arrays += [backend.run(f"{name}1d", x, [0, 2, 7], return_indices=True, **arguments)[1]]
    gradient = backend.run(f"{name}1d_backward", *arrays, x.shape, [0, 2, 7], **arguments)
    arrays[1:] = [indices + 7 * np.arange(3)[:, None] for indices in arrays[1:]]
    actual = backend.run(f"{name}2d_backward", *arrays, x.shape, [None, [0, 2, 7]], **arguments)
    assert_same(actual, gradient, False)


def test_none_keeps_an_axis_that_dask_has_cut():
    x, edges = np.random.default_rng(0).random((6, 7)), [None, [0, 2, 5, 7]]
    lazy = pytest.importorskip("dask.array").from_array(x, 2)
    expected = pool.region_max_pool2d(x, edges, True)
    assert_same(pool.region_max_pool2d(lazy, edges, True).compute(), expected)


MANY = 2_000_000


@pytest.mark.parametrize(
    "make",
    [
        lambda: range(10**8),
        lambda: np.broadcast_to(np.int8(0), 10**8),
        lambda: np.append(np.arange(MANY, dtype=np.int32), 0),
        lambda: [0] * MANY,
    ],
    ids=["range", "broadcast", "wrong at the end", "list"],
)
def test_long_invalid_edges_are_refused_without_large_copies(make):
    x, edges = np.broadcast_to(np.float32(0), (MANY, MANY)), make()
    if isinstance(edges, range):
        x = x[:9, :9]
    valid = np.arange(len(x) + 1, dtype=np.int32)
    tracemalloc.start()
    try:
        for function, given in (
            (pool.region_max_pool1d, edges),
            (pool.region_avg_pool2d, [valid, edges]),
        ):
            with pytest.raises(ValueError, match="edges"):
                function(x, given)
        assert tracemalloc.get_traced_memory()[1] < 3 * MANY
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [2**16 + extra for extra in range(4)])
def test_edges_are_checked_across_the_pieces_that_are_read(count):
    x, edges = np.arange(count, dtype=np.float32), np.arange(count + 1)
    assert_same(pool.region_max_pool1d(x, edges), x)
    for place in range(2**16 - 1, count + 1):
        with pytest.raises(ValueError, match="strictly increasing"):
            pool.region_max_pool1d(x, np.where(edges == place, place - 1, edges))


@pytest.mark.parametrize("dtype", ["f2", ">f4"])
@pytest.mark.slow
def test_a_memory_error_quotes_the_callers_shape(dtype):
    x = np.broadcast_to(np.zeros((), dtype), (3, 2**25, 2**25))
    with pytest.raises(MemoryError, match=r"array of shape \(3, 33554432, 33554432\) does not"):
        pool.max_pool2d(x, 1, 2**24)
