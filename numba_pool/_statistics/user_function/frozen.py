"""A user's function as a value: equal to another if its code and all that it reads are."""

import functools
import inspect
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from ..._engine.devices.reads import Reading, is_fixed
from ..._engine.devices.signals import uninterrupted
from ..._engine.errors import Refusal, show
from .arguments import Arguments, Kind
from .compiling import build
from .copying import Copy

KEPT = 32  # builds


@dataclass(frozen=True)
class Frozen:
    """A copy of a function that nothing else can reach, and the kinds of its `args`."""

    name: str
    digest: str
    kinds: tuple[Kind, ...]
    function: Any = field(compare=False, repr=False)

    def compiled(self, dtype: np.dtype, rank: int, on_gpu: bool) -> Any:
        """Give what a kernel calls as ``function(window, words)``, for one kind of window."""
        with uninterrupted(), global_compiler_lock:
            return _build(self, np.dtype(dtype), rank, on_gpu)

    def __reduce__(self) -> tuple[Any, ...]:
        # Python's own pickle knows a function only by its name.
        return _unpickle, (self.name, self.digest, self.kinds, dumps(self.function))

    def __dask_tokenize__(self) -> str:
        return repr(self)


def _unpickle(name: str, digest: str, kinds: tuple[Kind, ...], function: bytes) -> Frozen:
    return Frozen(name, digest, kinds, pickle.loads(function))


@functools.lru_cache(KEPT)
def _build(frozen: Frozen, dtype: np.dtype, rank: int, on_gpu: bool) -> Any:
    return build(frozen.name, frozen.function, frozen.kinds, dtype, rank, on_gpu)


def freeze(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Frozen, Arguments]:
    """Take a function that is to be called as ``function(window, *args)``, as it is now."""
    if not callable(function):
        raise Refusal(TypeError, f"reducer must be a function, not {show(function)}")
    arguments, inner = Arguments(args), function
    while isinstance(inner, functools.partial):
        inner = inner.func
    name = getattr(inner, "__name__", type(inner).__name__)
    if inspect.isfunction(plain := getattr(inner, "py_func", inner)) and not is_fixed(plain):
        _check_call(name, plain if inner is function else function, len(args))
    copy = Copy(function)
    # What has no spelling is compiled, or is refused by Numba. The copy keeps its id from reuse.
    reading = Reading(copy.root, lambda value: f"{type(value)} {id(value)}", copy.attributes)
    return Frozen(name, reading.digest, arguments.kinds, copy.root), arguments


def _check_call(name: str, function: Any, count: int) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=not inspect.isfunction(function))
        signature.bind(*range(1 + count))
    except (TypeError, ValueError) as error:
        problem = f"the reducer {name} cannot be called with a window and {count} args: {error}"
        raise Refusal(TypeError, problem) from None
