"""Run a CPU kernel safely: from any thread, after a fork, with or without a usable cache."""

import functools
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from ..settings import record, settings
from .cache import for_any_strides, kept_on_kernel, safe_jit
from .signals import uninterrupted

_FORKED_WITHOUT_EXEC = 0x40  # among the flags that Linux keeps for a process

# One call at a time gets the cores. The others run serially, which costs little: the cores are
# taken anyway. A forked child never gets them, since GNU OpenMP would kill or hang it.
_cores = threading.Lock()
_started = threading.local()
_spare_threads = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "numba_pool")  # none start yet


def _forked_with_openmp() -> bool:
    """Tell whether this process began as a fork, and may have inherited GNU OpenMP's state."""
    if sys.platform != "linux" or not os.path.exists("/proc/self/stat"):
        return False
    flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    workers = sys.modules.get("multiprocessing")  # it knows too, and some sandboxes show no flags
    forked = flags & _FORKED_WITHOUT_EXEC or (
        workers and workers.parent_process() and workers.get_start_method(True) != "spawn"
    )
    return bool(forked) and b"libgomp" in Path("/proc/self/maps").read_bytes()


def _after_fork() -> None:
    global _cores
    global_compiler_lock.release()
    _cores = threading.Lock()
    _cores.acquire()


if _forked_with_openmp():
    _cores.acquire()
if hasattr(os, "register_at_fork"):
    # Forking in the middle of another thread's compile would leave the lock taken for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_after_fork,
    )


def run(kernel: Any, arguments: tuple[Any, ...], parallel: bool, task: Any = None) -> Any:
    """Run the code of an ``@njit(parallel=True)`` kernel, on all cores if asked and possible.

    With a `task`, the kernel only calls that for a range of numbers, whose start and stop are its
    last two arguments, and adds up the results. A task may be a tuple of kernels that run in turn.
    """
    if parallel and settings.most_threads > 1 and _cores.acquire(blocking=False):
        try:
            return _run_on_cores(kernel, arguments, task)
        finally:
            _cores.release()
    if settings.launches is not None:
        record(task or kernel, None, None)
    return _build(kernel, False)(*arguments)


def _run_on_cores(kernel: Any, arguments: tuple[Any, ...], task: Any) -> Any:
    if not hasattr(_started, "layer"):
        _start_threads()
    # This layer aborts the process if two threads enter it, and any other thread may be about to.
    if _started.layer == "workqueue" and len(sys._current_frames()) > 1:
        return _run_on_spare_threads(kernel, arguments, task)
    most = settings.most_threads
    if settings.launches is not None:
        record(task or kernel, None, None, threads=min(most, numba.get_num_threads()))
    if most >= numba.config.NUMBA_NUM_THREADS or most >= (usual := numba.get_num_threads()):
        return _build(kernel, True)(*arguments)
    try:
        numba.set_num_threads(most)
        return _build(kernel, True)(*arguments)
    finally:
        numba.set_num_threads(usual)


def _run_on_spare_threads(kernel: Any, arguments: tuple[Any, ...], task: Any) -> Any:
    """Share a range of tasks among Python's threads. Any other kernel cannot be shared."""
    # Once the main thread has ended, an executor takes no more work.
    shared = task is not None and threading.main_thread().is_alive()
    threads = min(settings.most_threads, numba.get_num_threads()) if shared else 1
    record(task or kernel, None, None, threads=threads)
    serial = _build(kernel, False)
    if threads == 1:
        return serial(*arguments)
    *common, start, stop = arguments
    own, *others = pairwise(start + (stop - start) * part // threads for part in range(threads + 1))
    with uninterrupted():  # the caller frees the arrays as soon as we leave
        futures = []
        try:
            for part in others:
                futures.append(_spare_threads.submit(serial, *common, *part))
            return serial(*common, *own) + sum(future.result() for future in futures)
        finally:
            wait(futures)


@uninterrupted()
def _start_threads() -> None:
    """Start Numba's threads, and undo what that does to PyTorch's OpenMP thread count."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    numba.get_num_threads()
    if torch and torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    _started.layer = numba.threading_layer()


@kept_on_kernel
@uninterrupted()
def _build(kernel: Any, parallel: bool, tag: str = "") -> Any:
    """Give a dispatcher for a kernel's code, which compiles it or loads it at the first need."""
    if numba.config.DISABLE_JIT:
        return kernel
    function = getattr(kernel, "py_func", kernel)
    twin = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, None, function.__closure__
    )
    # Each way of calling it is more code to compile. One with a `tag` is called by its address.
    ways = {"no_cfunc_wrapper": True, "no_cpython_wrapper": bool(tag)}
    # A kernel that allocates nothing may ask to go without reference counts, as with any `njit`.
    ways["_nrt"] = getattr(kernel, "targetoptions", {}).get("_nrt", True)
    jit = functools.partial(numba.njit, parallel=parallel, nogil=True, error_model="numpy", **ways)
    label = f"{parallel} {ways['_nrt']} {tag}"
    dispatcher = safe_jit(jit, twin, function, label)
    return dispatcher if tag else for_any_strides(dispatcher)


@kept_on_kernel
def address_of(kernel: Any, signature: tuple[Any, ...]) -> int:
    """Compile a kernel for these types, and give the address of its machine code."""
    # The code is looked up by name, and in a name Numba spells a record type as a mere counter.
    with global_compiler_lock:
        dispatcher = _build(kernel, False, repr(signature))
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
