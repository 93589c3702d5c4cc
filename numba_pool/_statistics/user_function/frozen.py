"""A user's function as a value: equal to another if its code and all that it reads are."""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from ..._engine.devices.reads import Reading, UsersCode, is_fixed
from ..._engine.devices.signals import uninterrupted
from ..._engine.errors import Refusal, show
from .arguments import Arguments, Kind
from .compiling import build
from .copying import Copy
from .explaining import PLAIN_FUNCTION

KEPT = 32  # builds


@dataclass(frozen=True)
class Frozen:
    """A copy of a function that nothing else can reach, and the kinds of its `args`."""

    name: str
    code: UsersCode
    kinds: tuple[Kind, ...]
    function: Any = field(compare=False, repr=False)

    def compiled(self, dtype: np.dtype, rank: int, on_gpu: bool) -> Any:
        """Give what a kernel calls as ``function(window, packed_args)``, for one kind of window."""
        with uninterrupted(), global_compiler_lock:
            return _build(self, np.dtype(dtype), rank, on_gpu)

    def variant(self, *facts: object) -> UsersCode:
        """Name one build of the function, which also depends on these `facts`."""
        return self.code._replace(key=repr((self.code.key, *facts)))

    def __reduce__(self) -> tuple[Any, ...]:
        # Python's own pickle knows a function only by its name.
        return _unpickle, (self.name, self.code, self.kinds, dumps(self.function))

    def __dask_tokenize__(self) -> str:
        return repr(self)


def _unpickle(name: str, code: UsersCode, kinds: tuple[Kind, ...], function: bytes) -> Frozen:
    return Frozen(name, code, kinds, pickle.loads(function))


@functools.lru_cache(KEPT)
def _build(frozen: Frozen, dtype: np.dtype, rank: int, on_gpu: bool) -> Any:
    window = numba.types.Array(numba.from_dtype(dtype), rank, "A", readonly=True)
    code = frozen.variant(frozen.kinds, str(window))
    return build(frozen.name, frozen.function, frozen.kinds, code, window, on_gpu)


def freeze(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Frozen, Arguments]:
    """Take a function that is to be called as ``function(window, *args)``, as it is now."""
    arguments = Arguments(args)
    name = check_function("reducer", function, f"a window and {len(args)} args", 1 + len(args))
    return freeze_all(name, function, arguments.kinds), arguments


def freeze_all(name: str, root: Any, kinds: tuple[Kind, ...] = ()) -> Frozen:
    """Copy a function, or a tuple of them, with all that it reads."""
    copy, unknown = Copy(root), []

    def by_identity(value: object) -> str:
        """Numba compiles such a value or refuses it. The copy keeps its id from being reused."""
        unknown.append(value)
        return f"{type(value)} {id(value)}"

    reading = Reading(copy.root, by_identity, copy.attributes)
    code = UsersCode(reading.digest, storable=not (unknown or reading.has_array))
    return Frozen(name, code, kinds, copy.root)


def check_function(role: str, function: Any, given: str, count: int) -> str:
    """Refuse what Numba could not call with `count` arguments, or give the function's name."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    plain, name = getattr(inner, "py_func", inner), getattr(inner, "__name__", "")
    if count == 1 and (function is np.percentile or function is np.nanpercentile):
        hint = 'Use "quantile", with q from 0 to 1.'
        raise Refusal(TypeError, f"np.{name} needs a percentage, which a {role} is not given", hint)
    if kind := _not_a_function(plain):
        hint = f"{PLAIN_FUNCTION} Pass the values that it needs in args."
        raise Refusal(TypeError, f"{role} must be a plain function, not {kind}", hint)
    if inspect.isfunction(plain) and not is_fixed(plain):
        called = plain if inner is function else function
        try:
            signature = inspect.signature(called, follow_wrapped=not inspect.isfunction(called))
            signature.bind(*range(count))
        except (TypeError, ValueError) as error:
            problem = f"the {role} {name} cannot be called with {given}: {error}"
            raise Refusal(TypeError, problem) from None
    return name


def _not_a_function(value: Any) -> str:
    """Say what a callable is, if Numba cannot call it. Otherwise give an empty string."""
    if not callable(value):
        return show(value)
    owner = getattr(value, "__self__", None)
    if inspect.ismethod(value) or not (owner is None or inspect.ismodule(owner)):
        return f"the method {type(owner).__name__}.{value.__name__}"
    if inspect.isclass(value):
        return "" if value.__module__ in ("builtins", "numpy") else f"the class {value.__name__}"
    if inspect.isfunction(value):
        package = str(value.__module__).partition(".")[0]
        in_python = is_fixed(value) and package in sys.stdlib_module_names
        return f"{value.__module__}.{value.__name__}, which Numba lacks" if in_python else ""
    known = inspect.isbuiltin(value) or type(value).__module__.startswith(("numpy", "numba"))
    return "" if known else f"an instance of {type(value).__name__}"
