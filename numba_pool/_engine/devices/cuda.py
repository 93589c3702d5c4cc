"""``cuda`` for the operators: `numba.cuda`, imported only when a kernel is first launched.

Importing the real module takes up to a second, which someone pooling on the CPU should not pay.
In your own script, write ``from numba import cuda`` instead.
"""

import contextlib
import functools
import importlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import config

from .cache import cached_jit
from .signals import uninterrupted


@functools.cache
@uninterrupted()
def numba_cuda() -> Any:
    """Import `numba.cuda`, in working order."""
    cuda = importlib.import_module("numba.cuda")
    if drives_gpus(cuda) and not hasattr(np, "row_stack"):
        # numba-cuda 0.30 registers np.row_stack, which NumPy 2.5 removed, and so fails every
        # compile. Lend it the name for the length of that import.
        vars(np)["row_stack"] = np.vstack
        try:
            importlib.import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(np)["row_stack"]
    return cuda


def drives_gpus(module: Any) -> bool:
    """Tell NVIDIA's numba-cuda from the simulator, and from the module built into Numba."""
    return getattr(module, "implementation", "") == "NVIDIA" and not config.ENABLE_CUDASIM


@contextlib.contextmanager
def checking_bounds() -> Iterator[None]:
    """Make the device functions that are compiled in a block raise for an index out of bounds.

    numba-cuda has the code for these checks, but no option that turns it on.
    """
    context = importlib.import_module("numba.cuda.target").CUDATargetContext
    with importlib.import_module("numba.cuda.core.compiler_lock").global_compiler_lock:
        usual, context.enable_boundscheck = context.enable_boundscheck, True
        try:
            yield
        finally:
            context.enable_boundscheck = usual


class _RunningKernel:
    """The simulator's `cuda` for the kernel that is running now."""

    def __getattr__(self, name: str) -> Any:
        kernel = importlib.import_module("numba.cuda.simulator.kernel")
        return getattr(kernel._get_kernel_context(), name)


class Kernel:
    """A function under ``@cuda.jit`` that has not been handed to Numba yet."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.py_func = function
        self.options = options
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    @functools.cached_property
    def dispatcher(self) -> Any:
        """What the real ``@cuda.jit`` makes of the function."""
        real = numba_cuda()
        if config.ENABLE_CUDASIM and self.options.get("device"):
            # The simulator swaps a device function's `cuda` in and out at every call, and its
            # threads race to do so.
            return rebind(self.py_func, _RunningKernel(), lambda helper: helper.dispatcher)
        function = rebind(self.py_func, real, lambda helper: helper.dispatcher)
        if not drives_gpus(real) or self.options.get("device"):
            return real.jit(**({} if config.ENABLE_CUDASIM else self.options))(function)
        jit = functools.partial(real.jit, **self.options)
        version = importlib.import_module("numba_cuda").__version__
        return cached_jit(jit, function, self.py_func, f"{self.options} {version}")

    def __getitem__(self, configuration: Any) -> Any:
        return self.dispatcher[configuration]


def rebind(function: Any, module: Any, convert: Callable[[Kernel], Any]) -> Any:
    """Copy `function` so that its `cuda` is `module`, and its device functions are converted."""

    def replace(value: Any) -> Any:
        if value is cuda:
            return module
        return convert(value) if isinstance(value, Kernel) else value

    names = dict(function.__globals__)
    names.update(
        {name: replace(names[name]) for name in function.__code__.co_names if name in names}
    )
    cells = tuple(types.CellType(replace(c.cell_contents)) for c in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, names, function.__name__, None, cells)
    copy.__qualname__ = function.__qualname__
    return copy


class _LazyCuda(types.ModuleType):
    def jit(self, function: Callable[..., Any] | None = None, **options: Any) -> Any:
        if function is None:
            return functools.partial(self.jit, **options)
        return Kernel(function, options)


cuda: Any = _LazyCuda("numba.cuda")
