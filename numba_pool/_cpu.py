"""Run a CPU kernel safely: from any thread, after a fork, with or without a usable cache."""

import functools
import hashlib
import os
import sys
import threading
import types
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from ._control import record, settings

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
                record(shown or kernel, None, None, numba.get_num_threads())
            return call(kernel, True, arguments)
        finally:
            _pool.release()
    record(shown or kernel, None, None)
    return call(kernel, False, arguments)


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


_builds: dict[tuple[Any, bool, str], Any] = {}


def compiled(kernel: Any, arguments: tuple[Any, ...], tag: str) -> Any:
    """Run a kernel serially, and give Numba's record of the machine code that ran."""
    call(kernel, False, arguments, tag)
    dispatcher, signature = _builds[kernel, False, tag], tuple(map(numba.typeof, arguments))
    with global_compiler_lock:  # another thread may have had to replace the build
        dispatcher.compile(signature)
        return dispatcher.overloads[signature]


def call(kernel: Any, parallel: bool, arguments: tuple[Any, ...], tag: str = "") -> Any:
    """Call a kernel's code, compiled at the first need or loaded from Numba's cache.

    Calls with another `tag` get machine code of another name.
    """
    key = kernel, parallel, tag
    if key not in _builds:
        _builds.setdefault(key, _build(*key, cache=True))  # another thread may be here
    try:
        return _builds[key](*arguments)
    except MemoryError:
        raise
    except Exception:
        # A damaged cache file or a full disk can raise nearly anything, before the kernel starts.
        # An error with another cause comes back from the last attempt.
        pass
    try:
        _builds[key].recompile()  # empties the cache index, so that the next process is spared
        return _builds[key](*arguments)
    except Exception:
        _builds[key] = _build(*key, cache=False)
    return _builds[key](*arguments)


def _build(kernel: Any, parallel: bool, tag: str, cache: bool) -> Any:
    function = getattr(kernel, "py_func", kernel)  # NUMBA_DISABLE_JIT leaves a bare function
    # Numba's cache key ignores `parallel` and edits to helpers in other files. Its file name
    # comes from __qualname__, so both go there. So does the name of the machine code, and variants
    # of one closure that were cached by different processes would take each other's place.
    twin = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, None, function.__closure__
    )
    mode = "parallel" if parallel else "serial"
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = hashlib.sha256(f"{_fingerprint(function.__module__)}{constants}{tag}".encode())
    twin.__qualname__ = f"{function.__name__}_{mode}_{variant.hexdigest()[:12]}"
    try:
        built = numba.njit(twin, parallel=parallel, cache=cache, nogil=True, error_model="numpy")
    except RuntimeError:  # no folder will take the cache
        return numba.njit(twin, parallel=parallel, nogil=True, error_model="numpy")
    if hasattr(getattr(built, "_cache", None), "_cache_file"):
        built._cache._cache_file = _LabelledFiles(built._cache._cache_file)
    return built


class _LabelledFiles:
    """Numba's cache files for one kernel, each of which says what it was compiled for.

    Numba only numbers them. Two processes that save at the same moment take the same number, and
    from then on one dtype or memory order would run the other's machine code.
    """

    def __init__(self, files: Any) -> None:
        self.files = files

    def __getattr__(self, name: str) -> Any:
        return getattr(self.files, name)

    def save(self, key: Any, data: Any) -> None:
        self.files.save(key, ((numba.__version__, key), data))

    def load(self, key: Any) -> Any:
        found = self.files.load(key)
        return found[1] if found and found[0] == (numba.__version__, key) else None


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash the source of a kernel module, and of each module that it takes functions from."""
    names, pending = set(), [module]
    while pending:
        name = pending.pop()
        names.add(name)
        for value in vars(sys.modules[name]).values():
            home = getattr(value, "__module__", None)
            if isinstance(home, str) and home.startswith("numba_pool.") and home not in names:
                pending.append(home)
    digest = hashlib.sha256()
    for name in sorted(names):
        path = Path(sys.modules[name].__file__ or "")
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()
