"""What a function reads: its code and its values as they are loaded now, and those of its helpers.

Numba builds all of that into machine code, so a build is right only while all of it is the same.
"""

import contextlib
import dis
import enum
import functools
import hashlib
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

# Words, among which each function or class that is named stands for itself.
Spelling = list[Any]

_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes, range, slice}
_PLAIN |= {types.GenericAlias, types.UnionType}
_REGISTRIES = "numba.core.typing.templates", "numba.cuda.typing.templates"
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Code(NamedTuple):
    """A code object and those inside it, apart from where they stand in which file."""

    digest: str
    globals: tuple[str, ...]
    attributes: tuple[str, ...]


@functools.lru_cache(2048)
def read_code(code: types.CodeType) -> Code:
    inner = [read_code(value) for value in code.co_consts if isinstance(value, types.CodeType)]
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    names = {name for step, name in steps if step in ("LOAD_GLOBAL", "LOAD_NAME")}
    attributes = {name for step, name in steps if step in ("LOAD_ATTR", "LOAD_METHOD")}
    constants = [
        sorted(map(repr, value)) if isinstance(value, frozenset) else value
        for value in code.co_consts
        if not isinstance(value, types.CodeType)
    ]
    parts = (
        (code.co_name, code.co_argcount, code.co_kwonlyargcount, code.co_flags),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_code, getattr(code, "co_exceptiontable", b""), constants, inner),
    )
    return Code(
        digest(repr(parts).encode()),
        tuple(sorted(names.union(*(each.globals for each in inner)))),
        tuple(sorted(attributes.union(*(each.attributes for each in inner)))),
    )


def digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()


def globals_of(function: Any) -> dict[str, Any]:
    names = read_code(function.__code__).globals
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def closure_of(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return values


def attributes_of(module: types.ModuleType, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names if hasattr(module, name)}


def is_fixed(value: Any) -> bool:
    """Tell whether a module, function or class is part of Python, NumPy or Numba."""
    if isinstance(value, types.FunctionType):  # its __module__ may be that of one which it wraps
        home = value.__globals__.get("__name__")
    else:
        home = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    package = str(home).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in ("numpy", "numba", "numba_cuda", "llvmlite")
    # A user's own module may have taken the name.
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return not path.endswith(".py") or path.startswith(_STANDARD_LIBRARY)


class Overload(NamedTuple):
    """What `@overload` or its like has registered to stand for a function."""

    function: Any
    implementation: Any  # under `register_jitable` it is Numba's, and gives the function itself
    options: Any


def is_overloaded(function: Any) -> bool:
    return any(not is_fixed(each.implementation) for each in _overloads().get(id(function), ()))


def _overloads() -> dict[int, list[Overload]]:
    modules = [sys.modules.get(name) for name in _REGISTRIES]
    registries = [module.builtin_registry for module in modules if module]
    return _index_overloads(*[(registry, len(registry.globals)) for registry in registries])


@functools.lru_cache(1)
def _index_overloads(*registries: tuple[Any, int]) -> dict[int, list[Overload]]:
    """A registry only grows, so its length tells whether it has changed."""
    index: dict[int, list[Overload]] = {}
    for registry, _ in registries:
        for function, kind in registry.globals:
            for template in getattr(kind, "templates", ()):
                # Numba wraps a template that was written by hand in a subclass.
                implementation = getattr(template, "_overload_func", template.__base__)
                inline = getattr(getattr(template, "_inline", None), "value", None)
                options = getattr(template, "_jit_options", None), inline
                entry = Overload(function, implementation, options)
                index.setdefault(id(function), []).append(entry)
    return index


class UsersCode(NamedTuple):
    """A compiled function of the user's own carries this, as its attribute `users_code`.

    `key` stands for all that went into it. It is not `storable` if it reads an array, which may be
    large or private, or a value that another process could not recognise.
    """

    key: str
    storable: bool


class Reading:
    """All that is reached from `root`. `unknown` is given any value that has no spelling here.

    Of a module, the `attributes` count, or else those that the function which reads it names.
    """

    def __init__(
        self, root: Any, unknown: Callable[[Any], str], attributes: Iterable[str] = ()
    ) -> None:
        self.unknown, self.attributes = unknown, sorted(attributes)
        self.users_code: list[UsersCode] = []
        self.has_array = False
        self._open: set[tuple[Any, str]] = set()
        self.parts: dict[Any, Spelling] = {}  # each function and class
        numbers: dict[Any, int] = {}
        words, pending = [], [list(self._spell(root, ()))]
        for spelling in pending:
            for word in spelling:
                if not isinstance(word, str) and word not in numbers:
                    numbers[word], self.parts[word] = len(numbers), self.spell_part(word)
                    pending.append([*self.parts[word], *self._spell(_extensions_of(word), ())])
                words.append(word if isinstance(word, str) else numbers[word])
        self.digest = digest(repr(words).encode())

    def spell_part(self, part: Any) -> Spelling:
        """Spell a function or a class as it is now."""
        if isinstance(part, type):
            return [part.__module__, part.__qualname__, *self._spell(_members_of(part), ())]
        code, options = read_code(part.__code__), getattr(part, "jit_options", None)
        values = globals_of(part), closure_of(part), part.__defaults__, part.__kwdefaults__, options
        return [code.digest, *self._spell(values, code.attributes)]

    def _spell(self, value: Any, attributes: tuple[str, ...]) -> Iterator[Any]:
        kind = type(value)
        inside: Any = None
        if kind in _PLAIN or isinstance(value, np.dtype):
            yield repr(value)
        elif isinstance(value, UsersCode):
            self.users_code.append(value)
            yield value.key
        elif callable(value) and "users_code" in getattr(value, "__dict__", ()):
            inside = value.users_code
        elif isinstance(value, tuple | list):
            yield f"{kind.__name__} of {len(value)}"
            for item in (*value, kind) if hasattr(kind, "_fields") else value:
                yield from self._spell(item, attributes)
        elif isinstance(value, dict):
            inside = [item for pair in value.items() for item in pair]
        elif isinstance(value, set | frozenset):
            inside = sorted(value, key=repr)
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.has_array |= isinstance(value, np.ndarray | np.void)
            content = np.asarray(value).ravel().view(np.uint8)
            yield f"{kind.__name__} {value.dtype!r} {value.shape} {digest(content)}"
        elif isinstance(value, enum.Enum):
            inside = kind, value.name, value.value
        elif isinstance(value, types.ModuleType):
            yield f"module {value.__name__}"
            if not is_fixed(value):
                for name, item in attributes_of(value, self.attributes or attributes).items():
                    if (value, name) not in self._open:  # modules may import each other
                        self._open.add((value, name))
                        yield from (name, *self._spell(item, attributes))
                        self._open.remove((value, name))
        elif isinstance(value, types.FunctionType | type):
            yield f"{value.__module__}.{value.__qualname__}" if is_fixed(value) else value
        elif isinstance(value, numba.types.Type) or kind.__module__.startswith("llvmlite.ir"):
            inside = kind, str(value)
        elif isinstance(function := getattr(value, "py_func", None), types.FunctionType):
            options = getattr(value, "targetoptions", None) or getattr(value, "options", None)
            inside = function, options, getattr(value, "locals", None), signatures_of(value)
        elif kind.__name__ in ("_Intrinsic", "_lru_cache_wrapper"):
            inside = value.__wrapped__, getattr(value, "_prefer_literal", None)
        elif kind.__module__ == "typing" or isinstance(value, np.ufunc):
            yield repr(value)
        elif isinstance(value, types.MethodType) and is_fixed(value.__func__):
            inside = value.__func__
        elif (full_name := _name_in_library(value)) is not None:
            yield full_name
        else:
            yield self.unknown(value)
        if inside is not None:
            yield kind.__name__
            yield from self._spell(inside, attributes)


def signatures_of(dispatcher: Any) -> list[tuple[Any, ...]]:
    """List the result and argument types of a function that was declared with its signatures."""
    declared = () if getattr(dispatcher, "_can_compile", True) else dispatcher.nopython_signatures
    return [(signature.return_type, *signature.args) for signature in declared]


def _name_in_library(value: Any) -> str | None:
    """Name a function that is not written in Python, if a module holds it under that name."""
    name = getattr(value, "__name__", None)
    if not (callable(value) and isinstance(name, str)):
        return None
    owner = type(getattr(value, "__self__", None))
    for home in getattr(value, "__module__", None), owner.__module__:
        if getattr(sys.modules.get(home or ""), name, None) is value and (
            isinstance(value, types.BuiltinFunctionType) or is_fixed(sys.modules[home or ""])
        ):
            return f"{home}.{name}"
    return None


def _members_of(kind: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind.__bases__, {name: member.value for name, member in kind.__members__.items()}
    if hasattr(kind, "_fields"):  # compiled code cannot call a named tuple's methods
        return kind._fields, getattr(kind, "_field_defaults", None)
    members = {
        name: getattr(member, "fget", None) or getattr(member, "__func__", member)
        for name, member in vars(kind).items()
    }
    return kind.__bases__, {
        name: member
        for name, member in members.items()
        if not name.startswith("_") or isinstance(member, types.FunctionType)
    }


def _extensions_of(part: Any) -> list[Any]:
    """List what Numba uses along with a function or class, although no code names it."""
    if not (isinstance(part, type) and issubclass(part, numba.types.Type)):
        return [each[1:] for each in _overloads().get(id(part), ())]
    # A new type brings a layout and operators, which are found by type. So all of its module
    # counts, and so does whatever its package has added to a library's functions.
    package = part.__module__.partition(".")[0]
    names = (
        {} if package == "__main__" else getattr(sys.modules.get(part.__module__), "__dict__", {})
    )
    own = [
        value
        for name, value in names.items()
        if not name.startswith("__")
        and (not callable(value) or getattr(value, "__module__", None) == part.__module__)
    ]
    return own + [
        each[1:]
        for listed in _overloads().values()
        for each in listed
        if str(each.implementation.__module__).partition(".")[0] == package
        and (not isinstance(each.function, types.FunctionType) or is_fixed(each.function))
    ]
