"""Compiled kernels on disk, for both devices. All use of Numba's private cache is in this file.

As it comes, that cache can run the wrong code without a word. It misses edits to helpers in other
files, ignores options such as `parallel`, and tells files and symbols apart by counters, which two
processes can cross. So a build is named after all that went into it, and its file says what it is.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

from .signals import uninterrupted


def safe_jit(jit: Callable[..., Any], function: Any, original: Any, tag: str) -> Any:
    """Do `cached_jit`, and see that no compile is cut short."""
    dispatcher = cached_jit(jit, function, original, tag)
    # A call with new types comes through this method too.
    dispatcher.compile = uninterrupted()(dispatcher.compile)
    return dispatcher


def cached_jit(jit: Callable[..., Any], function: Any, original: Any, tag: str) -> Any:
    """Decorate `function`, a private copy of `original`. `tag` tells its builds apart."""
    if hasattr(original, "off_disk"):
        return jit(function)
    recipe = "".join(_ingredients(original, set())) + tag
    # The cache's file names come from this, and so does the name of the machine code.
    function.__qualname__ = f"{function.__name__}_{_digest(recipe.encode())[:16]}"
    try:
        dispatcher = jit(function, cache=True)
    except RuntimeError:  # no folder will take the cache
        return jit(function)
    dispatcher._cache._cache_file = _SealedFiles(dispatcher._cache._cache_file)
    return dispatcher


def keep_off_disk(*kernels: Any) -> None:
    """Mark kernels that hold a user's code. No name could account for the globals it reads."""
    for kernel in kernels:
        getattr(kernel, "py_func", kernel).off_disk = True


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _ingredients(value: Any, seen: set[Any]) -> Iterator[str]:
    """Spell out a kernel: the source of each helper that it reaches, and each of its constants."""
    value = inspect.unwrap(getattr(value, "py_func", value))
    if isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen)
    elif isinstance(value, type):
        yield f"{value!r} {_source_of(value.__module__)},"
    elif isinstance(value, types.FunctionType):
        yield f"{value.__module__}.{value.__name__} {_source_of(value.__module__)},"
        if value in seen or not _source_of(value.__module__):
            return
        seen.add(value)
        names = sorted(_names_in(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        for module in [
            item for item in used if inspect.ismodule(item) and _source_of(item.__name__)
        ]:
            used += [vars(module)[name] for name in names if name in vars(module)]
        yield from _ingredients(
            (*used, *(cell.cell_contents for cell in value.__closure__ or ())), seen
        )
    elif not inspect.ismodule(value) and " at 0x" not in repr(value):
        yield f"{value!r},"


def _names_in(code: types.CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))


@functools.cache
def _source_of(module: str | None) -> str:
    """Hash a module's file, unless it is a library's, whose version stands for that."""
    library = (module or "").partition(".")[0]
    if library in ("numba", "numpy", "llvmlite") or library in sys.stdlib_module_names:
        return ""
    path = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    return _digest(path.read_bytes()) if path.is_file() else "?"


class _SealedFiles:
    """Numba's files for one build. One that is damaged, or is another's, counts as missing."""

    def __init__(self, files: Any) -> None:
        self.files = files

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self.files.flush()

    def save(self, key: Any, data: Any) -> None:
        label, content = self._label(key), dumps(data)
        with contextlib.suppress(OSError):  # a full disk only costs the next process a compile
            self.files.save(label, (_digest(label.encode() + content), content))

    def load(self, key: Any) -> Any:
        label = self._label(key)
        try:
            seal, content = self.files.load(label) or ("", b"")
            intact = seal == _digest(label.encode() + content)
        except Exception:  # unpickling a damaged file can raise anything
            self.flush()
            return None
        return pickle.loads(content) if intact else None

    def _label(self, key: Any) -> str:
        """Keep the signature and the processor. The rest of the key differs between processes."""
        return repr((self.files._index_name, numba.__version__, *key[:2]))
