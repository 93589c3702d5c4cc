"""Give a kernel's own code other globals, so that it meets the stand-ins. Nothing is patched."""

import builtins
import functools
import inspect
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from .._engine.devices import cuda as _cuda
from ..tuned.cuda.vectors import load_vector, store_vector
from ._arithmetic import EXTREMES, compiled_math
from ._stand_ins import Cuda, Range, compiled_sum, parallel_range
from ._watchdog import has_while

_LIBRARIES = "numpy", "numba", "math", "cmath", "operator"  # these never touch `cuda`


def python_function(value: Any) -> Any:
    """Find the function under any kind of ``@cuda.jit`` or ``@njit``; None if there is none."""
    function = value if inspect.isfunction(value) else getattr(value, "py_func", None)
    return function if inspect.isfunction(function) else None


class Rebinding:
    """Copies of a function and of all that it calls, which run as Python.

    With a machine they meet its `cuda` and `range`. Without one, only the function's own module
    and compiled helpers are followed, so it may use any library; a `host` is then its `cuda`, and
    launches its kernels.
    """

    def __init__(self, function: Any, machine: Any = None, host: Any = None) -> None:
        self.builtins, self.has_while, self._host = dict(vars(builtins)), False, host
        self._home = None if machine else getattr(python_function(function), "__globals__", {})
        numbers = compiled_math(float_rounding=bool(machine and machine.mode.as_compiled))
        self._done: dict[int, Any] = {id(math): numbers}
        self._done |= {id(f): getattr(numbers, n) for n, f in vars(math).items() if callable(f)}
        if machine or host:
            real, cuda = _cuda.numba_cuda(), host or Cuda(machine)
            # `laneid` changes from thread to thread, so it cannot be bound to a name.
            names = (set(dir(cuda)) & vars(real).keys()) - {"laneid"}
            self._done |= {id(vars(real)[n]): getattr(cuda, n) for n in names if n[0] != "_"}
            self._done |= {id(real): cuda, id(_cuda.cuda): cuda}
        if machine:
            self._done[id(numba.prange)] = functools.partial(parallel_range, machine)
            for access in load_vector, store_vector:  # loops in Python, one instruction on a GPU
                self._done[id(access)] = functools.partial(machine.in_one_step, access)
            self.builtins |= EXTREMES | {"range": functools.partial(Range, machine)}
            if machine.mode.as_compiled:
                self.builtins["sum"] = compiled_sum
        self.function = self._convert(function)

    def _convert(self, value: Any) -> Any:
        if id(value) in self._done:
            return self._done[id(value)]
        if isinstance(value, types.ModuleType):
            plain = value.__name__.partition(".")[0] in _LIBRARIES or self._home is not None
            return value if plain and value is not numba else _Module(value, self._convert)
        function = python_function(value)
        if function is None or (function.__module__ or "").partition(".")[0] in _LIBRARIES:
            return value
        if self._home is not None and function is value and value.__globals__ is not self._home:
            return value
        if self._host and function is not value and not isinstance(value, CPUDispatcher):
            return self._host.launchable(value)

        names: dict[str, Any] = {"__builtins__": self.builtins, "__name__": function.__module__}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        self._done[id(value)] = copy  # before its callees, one of which may be itself
        self.has_while |= has_while(function.__code__)
        for name in set(global_names(function.__code__)) & function.__globals__.keys():
            names[name] = self._convert(function.__globals__[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._convert(original.cell_contents)
        return copy


def global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)


class _Module:
    """A module through which a kernel reaches helpers, as in ``intervals.ravel(...)``."""

    def __init__(self, module: types.ModuleType, convert: Callable[[Any], Any]) -> None:
        self._find = lambda name: convert(getattr(module, name))

    def __getattr__(self, name: str) -> Any:
        return self._find(name)
