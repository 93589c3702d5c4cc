"""Threads, forks, caches and installs. Each needs an interpreter of its own."""

import os
import shutil

import pytest
from backends import ROOT, run_python
from threading_layers import LAYERS, run_on_layer

pytestmark = pytest.mark.slow

SMALL_CALL = """
    import numba_pool
    print(numba_pool.__file__)
    assert numba_pool.max_unpool1d_backward([5.0, 6.0, 7.0], [2, 0]).tolist() == [7, 5]
"""


@pytest.mark.parametrize("layer", LAYERS)
def test_several_threads_at_once(layer):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import numba

        # No call comes first, so the threads also meet in the compiler and at the pool's start.
        with ThreadPoolExecutor(6) as threads:
            reports = list(threads.map(check, ["reference", "auto"] * 30))
        assert any("3 threads" in report for report in reports)
        print(numba.threading_layer())
    """
    assert run_on_layer(layer, script).strip() == layer


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("layer", LAYERS)
def test_a_forked_child(layer):
    script = """
        import multiprocessing
        import threading

        def in_child():
            check("reference"), check("auto")

        def fork():
            child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
            child.start()
            child.join(240)
            assert child.exitcode == 0, child.exitcode

        assert "3 threads" in check("reference") and "3 threads" in check("auto")
        fork()

        # Again, while another thread is in the middle of its calls.
        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                check()
        busy = threading.Thread(target=keep_busy, daemon=True)
        busy.start()
        fork()
        stop.set()
        busy.join()
        print(check())
    """
    assert "3 threads" in run_on_layer(layer, script)


def test_the_bits_do_not_depend_on_the_thread_count():
    script = """
        import numba

        _, indices = numba_pool.max_pool2d(x, 3, 2, 1, return_indices=True)
        grad_output = x[:, :256, :256].copy()
        results = set()
        for threads in (1, 2, 3):
            numba.set_num_threads(threads)
            results.add((
                numba_pool.adaptive_avg_pool2d(x.reshape(1024, 1024), 1).tobytes(),
                numba_pool.max_pool2d_backward(grad_output, indices, x.shape, 3, 2, 1).tobytes(),
            ))
        print(len(results))
    """
    assert run_on_layer("workqueue", script).strip() == "1"


def test_pytorchs_thread_count_is_kept():
    pytest.importorskip("torch")
    script = """
        import torch

        torch.set_num_threads(2)
        assert "3 threads" in check("reference") and "3 threads" in check("auto")
        print(torch.get_num_threads())
    """
    assert run_on_layer("omp", script).strip() == "2"


@pytest.fixture
def install(tmp_path):
    """A folder with a copy of the package and no compiled files."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "numba_pool", tmp_path / "site" / "numba_pool", ignore=ignore)
    return tmp_path / "site"


def test_a_read_only_install_with_no_cache_folder(install, tmp_path):
    # A file where a folder should be stops root too, which permissions do not.
    for folder in [path for path in install.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"), blocked)
    assert str(install) in run_python(SMALL_CALL, path=[install], **homes)
    assert not list(tmp_path.rglob("*.nbi"))


def test_everything_is_right_without_the_tuned_kernels(tmp_path):
    # The kernels that are already compiled come along, to save time.
    shutil.copytree(
        ROOT / "numba_pool",
        tmp_path / "numba_pool",
        ignore=shutil.ignore_patterns("tuned", "*.tmp*"),
    )
    script = """
        import numba_pool
        from backends import CPU_TUNED, CUDA_TUNED
        from cases import DIRECTIONS, ONE_EACH

        print(numba_pool.__file__)
        for backend in (CPU_TUNED, CUDA_TUNED):
            for case in ONE_EACH:
                for direction in DIRECTIONS:
                    launches = numba_pool.explain(case.check, backend, direction)
                    assert launches and "tuned." not in str(launches)
    """
    assert str(tmp_path) in run_python(script, path=[tmp_path])
