"""Compiled kernels on disk, for both devices. All use of Numba's private cache is in this file.

As it comes, that cache can run the wrong code without a word. It misses edits to helpers in other
files, ignores options such as `parallel`, and tells files and symbols apart by counters, which two
processes can cross. So a build is named after all the code and values that went into it, as they
are loaded and not as they are on disk, and its file says what it is.
"""

import contextlib
import functools
import glob
import itertools
import os
import pickle
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import llvmlite
import numba
from numba.core.bytecode import FunctionIdentity
from numba.core.serialize import dumps

from ..errors import show
from .reads import Reading, Spelling, digest
from .signals import uninterrupted

# Numba compiles a helper once in a process, and misses a later change to it, as by a reload.
_as_first_read: weakref.WeakKeyDictionary[Any, Spelling] = weakref.WeakKeyDictionary()

# Numba's settings that change the code which it makes. Its own key has only the processor's.
_SETTINGS = (
    *("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "DISABLE_INTEL_SVML", "BOUNDSCHECK"),
    *("DEBUGINFO_DEFAULT", "EXTEND_VARIABLE_LIFETIMES", "ENABLE_PROFILING", "DEBUG_JIT"),
    *("DEBUG_NRT", "NRT_STATS", "LLVM_REFPRUNE_PASS", "LLVM_REFPRUNE_FLAGS"),
    *("CUDA_DEBUGINFO_DEFAULT", "FORCE_CUDA_CC"),
)
# There is no end to the builds that hold users' code, so a folder keeps only the latest few.
USERS_BUILDS, _USERS_MARK = 64, "_of_user_"


def _number_functions_apart() -> None:
    """Keep the names of this process's helpers apart from those in any build that it loads.

    Closures of one function differ only in a counter, and a build is linked to the first helper of
    a name that the process has seen. So a mean from the cache could call a maximum's steps.
    """
    FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(7), "big"))


_number_functions_apart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_functions_apart)


def safe_jit(jit: Callable[..., Any], function: Any, original: Any, tag: str) -> Any:
    """Do `cached_jit`, and see that no compile is cut short."""
    dispatcher = cached_jit(jit, function, original, tag)
    # A call with new types comes through this method too.
    dispatcher.compile = uninterrupted()(dispatcher.compile)
    return dispatcher


def for_any_strides(dispatcher: Any) -> Any:
    """Have one build serve all layouts of its arrays, where Numba would make one for each mix."""
    compile_exactly = dispatcher.compile

    def compile(given: tuple[Any, ...]) -> Any:
        general = tuple(k.copy(layout="A") if getattr(k, "ndim", 0) > 1 else k for k in given)
        entry = compile_exactly(general)
        if general != given:
            dispatcher._insert([kind._code for kind in given], entry, False)
        return entry

    dispatcher.compile = compile
    return dispatcher


def cached_jit(jit: Callable[..., Any], function: Any, original: Any, tag: str) -> Any:
    """Decorate `function`, a private copy of `original`. `tag` tells its builds apart."""
    reading = Reading(original, functools.partial(_refuse, original))
    if not all(code.storable for code in reading.users_code):
        return jit(function)
    for part, spelling in reading.parts.items():
        _as_first_read.setdefault(part, spelling)
    settings = [repr(getattr(numba.config, name, None)) for name in _SETTINGS]
    name = digest(repr((reading.digest, tag, settings, llvmlite.__version__)).encode())[:16]
    # The cache's file names come from this, and so does the name of the machine code.
    function.__qualname__ = function.__name__ + (_USERS_MARK if reading.users_code else "_") + name
    try:
        dispatcher = jit(function, cache=True)
    except RuntimeError:  # no folder will take the cache
        return jit(function)
    dispatcher._cache._cache_file = _SealedFiles(dispatcher._cache._cache_file, reading)
    if reading.users_code:  # Numba would warn of a build that holds an address
        dispatcher._cache._impl.check_cachable = _holds_no_address
    return dispatcher


def _holds_no_address(build: Any) -> bool:
    return not (
        getattr(build, "lifted", ()) or getattr(build.library, "has_dynamic_globals", False)
    )


def _drop_old_users_builds(folder: Path) -> None:
    indexes = sorted(folder.glob(f"*{_USERS_MARK}*.nbi"), key=lambda path: path.stat().st_mtime)
    for index in indexes[:-USERS_BUILDS]:
        for path in folder.glob(f"{glob.escape(index.stem)}.*"):
            path.unlink(missing_ok=True)


def kept_on_kernel(build: Callable[..., Any]) -> Callable[..., Any]:
    """Like `functools.cache`, but a result is kept by the first argument, and goes with it."""

    @functools.wraps(build)
    def find(kernel: Any, *arguments: Any) -> Any:
        try:
            return kernel.builds[build, arguments]
        except (AttributeError, KeyError):
            pass
        builds = vars(kernel).setdefault("builds", {})
        return builds.setdefault((build, arguments), build(kernel, *arguments))

    return find


def _refuse(kernel: Any, value: Any) -> NoReturn:
    raise TypeError(
        f"the kernel {kernel.__name__} reads {show(value)}, a {type(value).__name__}, and the "
        "cache could not tell if that changed. Use numbers, strings, arrays, enums, types, "
        "functions and tuples of them, such as a NamedTuple."
    )


class _SealedFiles:
    """Numba's files for one build. One that is damaged, or is another's, counts as missing."""

    def __init__(self, files: Any, reading: Reading) -> None:
        self.files, self.reading = files, reading

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self.files.flush()

    def save(self, key: Any, data: Any) -> None:
        reading = self.reading
        for part, spelling in reading.parts.items():
            if not _as_first_read[part] == spelling == reading.spell_part(part):
                return  # the build may not be what its name says
        label, content = self._label(key), dumps(data)
        with contextlib.suppress(OSError):  # a full disk only costs the next process a compile
            self.files.save(label, (digest(label.encode() + content), content))
            if reading.users_code:
                _drop_old_users_builds(Path(self.files._cache_path))

    def load(self, key: Any) -> Any:
        label = self._label(key)
        try:
            seal, content = self.files.load(label) or ("", b"")
            intact = seal == digest(label.encode() + content)
        except Exception:  # unpickling a damaged file can raise anything
            self.flush()
            return None
        return pickle.loads(content) if intact else None

    def _label(self, key: Any) -> str:
        """Keep the signature and the processor. The rest of the key differs between processes."""
        return repr((self.files._index_name, numba.__version__, *key[:2]))
