"""Add operators as docs/architecture.md says: copy a module, change its kernels, list it."""

import shutil

import pytest
from backends import ROOT, run_python

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A copy of the package with `half_pool` and `adaptive_half_pool`: half of an average."""
    folder = tmp_path_factory.mktemp("site")
    package = folder / "numba_pool"
    shutil.copytree(ROOT / "numba_pool", package, ignore=shutil.ignore_patterns("*.tmp*"))
    for prefix in "", "adaptive_":
        source = (package / f"{prefix}avg_pool.py").read_text(encoding="utf-8")
        # The copy goes on naming the tuned family, as a hasty one would.
        changed = source.replace("avg_pool", "half_pool")
        changed = changed.replace("window_sum(", "0.5 * window_sum(")
        changed = changed.replace("np.float64(source[position])", "0.5 * source[position]")
        (package / f"{prefix}half_pool.py").write_text(changed, encoding="utf-8")
    listing = (package / "__init__.py").read_text(encoding="utf-8")
    listing = listing.replace('"lp_pool",', '"half_pool", "adaptive_half_pool", "lp_pool",')
    (package / "__init__.py").write_text(listing, encoding="utf-8")
    return folder


def test_its_own_kernels_run_at_every_size_on_both_devices(site):
    script = """
        import numpy as np
        import numba_pool
        from backends import CPU, CPU_TUNED, CUDA, CUDA_TUNED

        assert "half_pool3d_backward" in numba_pool.__all__
        for backend in CPU, CPU_TUNED, CUDA, CUDA_TUNED:
            for side in (4,) if backend.simulated else (4, 64, 1024):
                x = np.random.default_rng(0).random((2, side, side))
                means = x.reshape(2, side // 2, 2, side // 2, 2).mean(axis=(2, 4))
                assert np.allclose(backend.half_pool2d(x, 2), means / 2)
                (launch,) = backend.explain("half_pool2d", x, 2)
                assert launch.kernel == f"half_pool_{backend.device}", launch
                assert "no tuned kernels" in launch.reason
                gradient = backend.half_pool2d_backward(means, x.shape, 2)
                assert np.allclose(gradient, np.kron(means, np.full((2, 2), 1 / 8)))
    """
    run_python(script, path=[site])


def test_dask_splits_it_by_its_windows(site):
    pytest.importorskip("dask.array")
    script = """
        import dask.array as da
        import numpy as np
        import numba_pool, oracle

        x = np.random.default_rng(0).random((2, 40, 40))
        lazy = da.from_array(x, (1, 10, 10))
        for name, arguments, blocks in [
            ("half_pool2d", (3, 2, 1), (2, 4, 4)),
            # Its twins work their windows out, so only whole periods of them can be cut off.
            ("adaptive_half_pool2d", ((6, 7),), (2, 2, 1)),
        ]:
            result = getattr(numba_pool, name)(lazy, *arguments)
            assert result.numblocks == blocks, result.numblocks
            expected = getattr(oracle, name.replace("half", "avg"))(x, *arguments) / 2
            assert np.allclose(result.compute(), expected)
    """
    run_python(script, path=[site])
