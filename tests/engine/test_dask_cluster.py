"""Pool a Zarr volume into another, on worker processes that the test starts.

With NUMBA_POOL_TEST_HUGE=1 it also pools a volume several times the size of the workers' memory.
"""

import os
import tempfile

import numpy as np
import pytest

import numba_pool

pytestmark = pytest.mark.slow

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")

WORKERS, WORKER_BYTES = 2, 600 * 2**20
GEOMETRY = {"kernel_size": 3, "stride": 2, "padding": 1}
HUGE = pytest.mark.skipif(
    os.environ.get("NUMBA_POOL_TEST_HUGE") != "1", reason="set NUMBA_POOL_TEST_HUGE=1"
)


def check_slab(volume, values, indices, first, stop):
    """Compare the output slices from `first` to `stop` with pooling their input in memory."""
    top = max(2 * first - 1, 0)
    geometry = GEOMETRY | {"padding": ((int(first == 0), 0), 1, 1)}
    expected = numba_pool.max_pool3d(volume[top : 2 * stop], **geometry, return_indices=True)
    np.testing.assert_array_equal(values[first:stop], expected[0])
    offset = top * volume.shape[1] * volume.shape[2]
    np.testing.assert_array_equal(indices[first:stop], expected[1] + offset)


@pytest.mark.parametrize(
    ("shape", "chunk"),
    [((48, 40, 56), 16), pytest.param((6144, 512, 512), 128, marks=HUGE)],
    ids=["small", "huge"],
)
def test_a_zarr_volume_on_a_cluster(shape, chunk):
    # Not tmp_path, which pytest keeps.
    with tempfile.TemporaryDirectory() as folder:

        def create(name, step, dtype):
            sizes = {"shape": tuple(size // step for size in shape), "chunks": (chunk // step,) * 3}
            return zarr.open_array(os.path.join(folder, name), mode="w", dtype=dtype, **sizes)

        volume, generator = create("volume", 1, "f4"), np.random.default_rng(0)
        for top in range(0, shape[0], chunk):
            # Few enough values for ties, and for the volume to compress.
            volume[top : top + chunk] = generator.integers(0, 200, (chunk, *shape[1:]), np.uint8)
        stores = [create("values", 2, "f4"), create("indices", 2, "i8")]

        with (
            dask.config.set({"distributed.scheduler.allowed-failures": 0}),
            distributed.LocalCluster(
                n_workers=WORKERS,
                threads_per_worker=1,
                memory_limit=WORKER_BYTES,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                local_directory=folder,
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            workers = client.run(os.getpid)
            results = numba_pool.max_pool3d(da.from_zarr(volume), **GEOMETRY, return_indices=True)
            assert results[0].chunksize == stores[0].chunks  # so no two tasks write to one file
            da.store(list(results), stores, lock=False)
            assert client.run(os.getpid) == workers  # none was restarted for its memory

        for first in range(0, shape[0] // 2, chunk // 2):
            check_slab(volume, *stores, first, first + chunk // 2)
