"""Give a kernel's own code other globals, so that it meets the stand-ins. Nothing is patched."""

import builtins
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import numba

from .._backend import cuda as _cuda
from ._stand_ins import Cuda, Range, parallel_range

_LIBRARIES = "numpy", "numba", "math", "cmath", "operator"  # these never touch `cuda`
_BY_NAME = (
    *("threadIdx", "blockIdx", "blockDim", "gridDim", "grid", "gridsize", "shared", "local"),
    *("atomic", "syncthreads", "syncthreads_count", "syncthreads_and", "syncthreads_or", "selp"),
)


def python_function(value: Any) -> Any:
    """Find the function under any kind of ``@cuda.jit`` or ``@njit``; None if there is none."""
    function = value if inspect.isfunction(value) else getattr(value, "py_func", None)
    return function if inspect.isfunction(function) else None


def rebound(kernel: Callable[..., Any], machine: Any) -> Callable[..., Any]:
    """Wrap the code of `kernel`, and of all that it calls, around `machine`."""
    real, cuda = _cuda.numba_cuda(), Cuda(machine)
    done: dict[int, Any] = {
        id(vars(real)[name]): getattr(cuda, name) for name in _BY_NAME if name in vars(real)
    }
    done |= {id(real): cuda, id(_cuda.cuda): cuda}
    done[id(numba.prange)] = functools.partial(parallel_range, machine)
    own_builtins = vars(builtins) | {"range": functools.partial(Range, machine)}

    def convert(value: Any) -> Any:
        if id(value) in done:
            return done[id(value)]
        if isinstance(value, types.ModuleType):
            plain = value.__name__.partition(".")[0] in _LIBRARIES and value is not numba
            return value if plain else _Module(value, convert)
        function = python_function(value)
        if function is None or (function.__module__ or "").partition(".")[0] in _LIBRARIES:
            return value

        names: dict[str, Any] = {"__builtins__": own_builtins, "__name__": function.__module__}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        done[id(value)] = copy  # before its callees, one of which may be itself
        for name in set(_global_names(function.__code__)) & function.__globals__.keys():
            names[name] = convert(function.__globals__[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = convert(original.cell_contents)
        return copy

    return convert(kernel)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


class _Module:
    """A module through which a kernel reaches helpers, as in ``intervals.ravel(...)``."""

    def __init__(self, module: types.ModuleType, convert: Callable[[Any], Any]) -> None:
        self._find = lambda name: convert(getattr(module, name))

    def __getattr__(self, name: str) -> Any:
        return self._find(name)
