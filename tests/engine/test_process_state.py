"""What the rest of a process does around a call: forks, threads and signals."""

import faulthandler
import inspect
import os
import signal

import pytest
from backends import run_python
from threading_layers import run_on_layer

pytestmark = pytest.mark.slow

can_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

LATE_IMPORT = """
    import multiprocessing, os, signal, sys
    import numpy as np

    def work(*_):
        signal.alarm(200)  # so that a hang fails
        import numba_pool

        x = np.random.default_rng(0).random((4, 16, 200, 200), np.float32)
        expected = x.reshape(4, 16, 100, 2, 100, 2).max((3, 5))
        for kernels in "auto", "reference":
            with numba_pool.use_kernels(kernels):
                assert np.array_equal(numba_pool.max_pool2d(x, 2), expected)
        print(numba_pool.explain(numba_pool.max_pool2d, x, 2)[0], flush=True)
        return 0

    def fork():
        if not (child := os.fork()):
            os._exit(work())
        assert os.waitpid(child, 0)[1] == 0
"""


def run_late_import(script):
    script = inspect.cleandoc(LATE_IMPORT) + "\n" + inspect.cleandoc(script)
    return run_python(script, NUMBA_NUM_THREADS=2).splitlines()


@can_fork
def test_a_forked_worker_is_the_first_to_import_after_pytorch_has_used_its_threads():
    pytest.importorskip("torch")
    script = """
        import torch

        torch.set_num_threads(2)
        torch.ones(2**22).exp()
        fork()
        list(torch.utils.data.DataLoader(
            [0], num_workers=1, collate_fn=work, multiprocessing_context="fork"
        ))
    """
    assert len(run_late_import(script)) == 2


@can_fork
def test_a_forked_child_is_the_first_to_import_after_numba_has_used_its_threads():
    script = """
        import numba

        numba.get_num_threads()
        fork()
        work()
    """
    assert "2 threads" in run_late_import(script)[1]  # the parent is no child


def test_the_users_parallel_code_runs_in_another_thread():
    script = """
        import threading, numba

        @numba.njit(parallel=True)
        def theirs(count):
            total = 0.0
            for step in numba.prange(count):
                total += np.sin(step)
            return total

        def keep_busy():
            while not stop.is_set():
                theirs(10**6)

        assert "3 threads" in check("reference") and "3 threads" in check("auto")
        theirs(1)
        stop = threading.Event()
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(20):
            check("reference")
            assert "3 threads" in check("auto")
        stop.set()
        print(numba.threading_layer())
    """
    assert run_on_layer("workqueue", script).strip() == "workqueue"


@can_fork
def test_the_call_after_an_interrupted_compile_works(tmp_path):
    """Each child is interrupted at another place in Numba's setting up of its tables."""
    script = """
        import os, signal, sys
        import numba_pool

        def interrupt_in(function, visits):
            def watch(frame, event, argument):
                nonlocal visits
                visits -= event == "call" and frame.f_code.co_name == function
                if not visits:
                    sys.setprofile(None)
                    signal.raise_signal(signal.SIGINT)

            sys.setprofile(watch)
            try:
                numba_pool.max_unpool1d_backward([5.0, 6.0, 7.0], [2, 0])
            except KeyboardInterrupt:
                assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
                print(numba_pool.max_unpool1d_backward([5.0, 6.0, 7.0], [2, 0]), flush=True)
                print(numba_pool.avg_pool1d([5.0, 6.0], 2), flush=True)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for place in ("insert_function", 3), ("exec_module", 12), ("append", 1):
            if not (child := os.fork()):
                interrupt_in(*place)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, place
    """
    assert run_python(script, NUMBA_CACHE_DIR=tmp_path).splitlines() == ["[7. 5.]", "[5.5]"] * 3


def test_a_signal_that_is_held_back_reaches_its_handler_afterwards():
    from numba_pool._engine.devices.signals import uninterrupted

    seen = []
    previous = signal.signal(signal.SIGTERM, lambda number, frame: seen.append(number))
    try:
        with pytest.raises(ZeroDivisionError), uninterrupted(), uninterrupted():
            signal.raise_signal(signal.SIGTERM)
            seen.append("the block goes on")
            raise ZeroDivisionError
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert seen == ["the block goes on", signal.SIGTERM, signal.SIGTERM]


@pytest.mark.skipif(not hasattr(faulthandler, "register"), reason="this system has no such handler")
def test_a_first_call_leaves_handlers_that_were_set_from_c():
    script = """
        import faulthandler, signal, sys
        import numba_pool
        from numba_pool._engine.devices.signals import uninterrupted

        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGALRM
        for number in numbers:
            signal.signal(number, lambda *_: print("Python", flush=True))
            faulthandler.register(number, sys.stdout, all_threads=False, chain=True)
        numba_pool.max_unpool1d_backward([5.0, 6.0, 7.0], [2, 0])
        for number in numbers:
            signal.raise_signal(number)
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            print("held", flush=True)
    """
    words = [line.split()[0] for line in run_python(script).splitlines() if line[0] != " "]
    assert words == ["Stack", "Python"] * 3 + ["Stack", "held", "Python"]
