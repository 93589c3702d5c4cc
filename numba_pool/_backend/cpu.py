"""Run a CPU kernel safely: from any thread, after a fork, with or without a usable cache."""

import functools
import os
import sys
import threading
import types
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from .cache import cached_jit
from .settings import record, settings

# Numba's `workqueue` layer aborts if two threads enter it, so one call at a time gets the thread
# pool. The others run serially, which costs little: the cores are taken anyway.
_pool = threading.Lock()
_started = threading.local()


def _close_pool() -> None:
    """Keep a forked child off the thread pool: GNU OpenMP would kill or hang it."""
    global _pool
    global_compiler_lock.release()
    _pool = threading.Lock()
    _pool.acquire()


if hasattr(os, "register_at_fork"):
    # Forking in the middle of another thread's compile would leave the lock taken for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_close_pool,
    )


def run(kernel: Any, arguments: tuple[Any, ...], parallel: bool, shown: Any = None) -> Any:
    """Run the code of an ``@njit(parallel=True)`` kernel, on all cores if asked and possible.

    `explain` is told of `shown` instead, if that is the kernel that does the work.
    """
    if parallel and not settings.serial and _pool.acquire(blocking=False):
        try:
            _start_threads()
            if settings.launches is not None:
                record(shown or kernel, None, None, threads=numba.get_num_threads())
            return _build(kernel, True)(*arguments)
        finally:
            _pool.release()
    if settings.launches is not None:
        record(shown or kernel, None, None)
    return _build(kernel, False)(*arguments)


def _start_threads() -> None:
    """Start Numba's threads, and undo what that does to PyTorch's OpenMP thread count."""
    if hasattr(_started, "done"):
        return
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    numba.get_num_threads()
    if torch and torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    _started.done = True


@functools.cache
def _build(kernel: Any, parallel: bool, tag: str = "") -> Any:
    """Give a dispatcher for a kernel's code, which compiles it or loads it at the first need."""
    if numba.config.DISABLE_JIT:
        return kernel
    function = getattr(kernel, "py_func", kernel)
    twin = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, None, function.__closure__
    )
    jit = functools.partial(numba.njit, parallel=parallel, nogil=True, error_model="numpy")
    return cached_jit(jit, twin, function, f"{parallel} {numba.config.BOUNDSCHECK} {tag}")


@functools.cache
def address_of(kernel: Any, signature: tuple[Any, ...]) -> int:
    """Compile a kernel for these types, and give the address of its machine code."""
    # The code is looked up by name, and in a name Numba spells a record type as a mere counter.
    with global_compiler_lock:
        dispatcher = _build(kernel, False, repr(signature))
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
