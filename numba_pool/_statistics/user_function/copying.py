"""Copying a function with all that it reads, so that no later change can reach the copy.

A copy is made of plain functions. One that Numba had decorated keeps its options in `jit_options`.
"""

import functools
import inspect
import keyword
import types
from typing import Any

import numpy as np
from numba.np.ufunc.dufunc import DUFunc

from ..._engine.arrays.dtypes import native
from ..._engine.devices import reads
from ..._engine.errors import Refusal, show

_COPY = "a copy of "  # starts a module's name, or it would be pickled as an import


class Copy:
    """`root` is the copy of a callable, and the other attributes say what it is made of.

    `vectorize` makes what is to stand for a function that was under ``@vectorize``.
    """

    def __init__(self, root: Any, vectorize: Any = None) -> None:
        self._vectorize = vectorize
        self.functions: list[tuple[Any, Any]] = []  # with what stands for each, helpers first
        self.dispatchers: list[Any] = []  # what Numba has made of those, once it is asked to
        self.modules: dict[types.ModuleType, types.ModuleType] = {}
        self.attributes: set[str] = set()
        self._done: dict[int, tuple[Any, Any]] = {}
        self.root = self._copy(root)
        # A module can be handed from one function to another, so the names in all of them count.
        while missing := [
            (copy, name, value)
            for module, copy in self.modules.items()
            for name, value in reads.attributes_of(module, self.attributes - {*vars(copy)}).items()
        ]:
            for copy, name, value in missing:
                vars(copy)[name] = self._copy(value)

    def _copy(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = value, self._make(value)  # while it lives, no other has its id
        return self._done[id(value)][1]

    def _make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            array = value.astype(native(value.dtype), order="C")
            array.flags.writeable = False
            return array
        if isinstance(value, np.void):
            return value.copy()
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self._copy, value))
        if type(value) in (tuple, list):
            return type(value)(map(self._copy, value))
        if type(value) is dict:
            return {key: self._copy(item) for key, item in value.items()}
        if isinstance(value, types.ModuleType):
            if reads.is_fixed(value):
                return value
            name = _COPY + value.__name__.removeprefix(_COPY)
            return self.modules.setdefault(value, types.ModuleType(name))
        if isinstance(value, functools.partial):
            return self._function(value, _spelled_out(value), {})
        if isinstance(value, DUFunc):
            built = value._dispatcher.overloads.values() if value._frozen else ()
            signatures = [(each.signature.return_type, *each.signature.args) for each in built]
            options = {"signatures": signatures, "ufunc": True}
            return self._function(value, value._dispatcher.py_func, options)
        function = getattr(value, "py_func", value)
        if not inspect.isfunction(function) or reads.is_fixed(function):
            return value
        if function is not value:
            return self._function(value, function, _options_of(value))
        if reads.is_overloaded(value):  # Numba knows it by its identity, and never reads its code
            return value
        return self._function(value, value, getattr(value, "jit_options", {}))

    def _function(self, value: Any, function: Any, options: dict[str, Any]) -> Any:
        code, defaults = _without_keyword_only(function)
        cells = {name: types.CellType() for name in code.co_freevars}
        # Numba imports a function's module, which another process may not have.
        names = {"__name__": __name__, "__builtins__": __builtins__}
        copy: Any = types.FunctionType(code, names, None, None, tuple(cells.values()))
        copy.jit_options = options
        stand_in = self._vectorize(copy) if self._vectorize and "ufunc" in options else copy
        self._done[id(value)] = value, stand_in  # before its helpers, which may call it
        self.attributes.update(reads.read_code(code).attributes)
        names.update(self._copy(reads.globals_of(function)))
        for name, item in reads.closure_of(function).items():
            cells[name].cell_contents = self._copy(item)
        copy.__defaults__ = self._copy(defaults) or None
        if code.co_kwonlyargcount:
            copy.__kwdefaults__ = self._copy(function.__kwdefaults__)
        self.functions.append((copy, stand_in))
        return stand_in


def _options_of(dispatcher: Any) -> dict[str, Any]:
    """Give those of a decorator's options that can change a result."""
    theirs = getattr(dispatcher, "targetoptions", {})
    return {
        "error_model": theirs.get("error_model", "python"),
        "fastmath": theirs.get("fastmath") or False,
        "locals": dict(getattr(dispatcher, "locals", {})),
        "signatures": reads.signatures_of(dispatcher),
    }


def _without_keyword_only(function: Any) -> tuple[types.CodeType, tuple[Any, ...]]:
    """Give code and defaults with ordinary parameters only. Numba cannot pass any others."""
    code, defaults = function.__code__, function.__defaults__ or ()
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        return code, defaults
    count = code.co_argcount + code.co_kwonlyargcount
    more = map((function.__kwdefaults__ or {}).get, code.co_varnames[code.co_argcount : count])
    return code.replace(co_argcount=count, co_kwonlyargcount=0), (*defaults, *more)


def _spelled_out(partial: Any) -> Any:
    """Write the function that a `functools.partial` amounts to. Numba has no ``**keywords``."""
    values = {f"_bound_{place}": value for place, value in enumerate(partial.args)}
    parameters, passed = [], list(values)
    try:
        signature = inspect.signature(partial)
    except ValueError:  # a compiled function may have none
        signature = inspect.signature(lambda *rest: None)
    own = inspect.isfunction(function := getattr(partial.func, "py_func", partial.func))
    keywords = dict(partial.keywords)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            parameters.append(f"*{name}")
            passed.append(f"*{name}")
            break
        optional = parameter.default is not parameter.empty
        # Numba's version of a NumPy function lacks most of the optional parameters.
        if parameter.kind is parameter.VAR_KEYWORD or (
            optional and (not own or reads.is_fixed(function))
        ):
            continue
        by_name = parameter.kind is parameter.KEYWORD_ONLY
        if optional or by_name:
            values[f"_{name}"] = keywords.pop(name, parameter.default if optional else None)
        parameters.append(f"{name}=_{name}" if optional or by_name else name)
        passed.append(f"{name}={name}" if by_name else name)
    for place, (name, value) in enumerate(keywords.items()):
        if not name.isidentifier() or keyword.iskeyword(name):
            raise Refusal(TypeError, f"a partial's keyword must be a name, not {show(name)}")
        values[f"_keyword_{place}"] = value
        passed.append(f"{name}=_keyword_{place}")
    return caller(partial.func, parameters, passed, values)


def caller(function: Any, parameters: list[str], passed: list[str], values: dict[str, Any]) -> Any:
    """Make ``lambda parameters: function(passed)``, whose globals are `values`."""
    source = f"lambda {', '.join(parameters)}: _function({', '.join(passed)})"
    # Numba caches only a function that has a file.
    code = compile(source, __file__, "eval")
    return eval(code, {"__name__": __name__, "_function": function, **values})
