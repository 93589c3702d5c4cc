"""Make a call of the package on a stand-in GPU, to see the launches that a real one would get."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._engine.arrays.libraries import Simulated, adopt
from .._engine.arrays.transfer import to_numpy
from .._engine.arrays.views import View
from .._engine.control import explain
from .._engine.devices.gpu import Prepared, SimulatedGpu
from .._engine.errors import Refusal
from .._engine.settings import Launch
from ._memory import Memory
from ._trace import Trace
from ._tracer import trace

_ON_DEVICE = "array", "input", "grad_output", "indices", "out"


def trace_call(function: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, list[Trace]]:
    """Call a pooling function as if its NumPy arrays were on a GPU, and trace every launch.

    `use_kernels` chooses between the reference and the tuned kernels, as it does on a GPU.

    Returns
    -------
    result, traces
        What the call returned, as NumPy arrays, and a `Trace` for each launch.

    Examples
    --------
    >>> from numba_pool import max_pool1d, use_kernels
    >>> with use_kernels("reference"):
    ...     result, [launch] = trace_call(max_pool1d, [1.0, 3.0, 2.0, 0.0], 2)
    >>> result, launch.kernel.__name__, launch.threads
    (array([3., 2.]), 'max_pool_cuda', 2)
    """
    gpu = _TracingGpu()
    return _call("trace_call", gpu, function, args, kwargs), gpu.traces


def explain_cuda(function: Any, /, *args: Any, **kwargs: Any) -> list[Launch]:
    """List the launches that a call would make on a GPU. No thread runs, so any size will do.

    Examples
    --------
    >>> from numba_pool import max_pool2d, use_kernels
    >>> with use_kernels("reference"):
    ...     explain_cuda(max_pool2d, np.zeros((8, 3, 224, 224)), 2)
    [max_pool_cuda on CUDA, grid (98, 3, 8), block (128, 1, 1):
     use_kernels("reference") asks for it]
    """
    return explain(_call, "explain_cuda", _IdleGpu(), function, args, kwargs)


class _OnDevice:
    """A NumPy array that the package takes for one on `place`'s GPU."""

    __cuda_ndarray__ = True

    def __init__(self, array: np.ndarray, place: Simulated) -> None:
        self._ary, self._place = array, place


class _StandIn(SimulatedGpu):
    name = "the tracer"

    def __init__(self) -> None:
        self.place = Simulated()
        self.place.gpu = self

    def wrap(self, array: np.ndarray) -> _OnDevice:
        return _OnDevice(array, self.place)


class _TracingGpu(_StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.traces: list[Trace] = []

    def launch(self, launch: Prepared, arrays: tuple[View, ...], stream: int) -> None:
        views = launch.wired(arrays)
        arguments = [_pointer(view) if launch.flat else view.numpy() for view in views]
        run = trace(launch.kernel)[launch.grid, launch.block]
        self.traces.append(run(*arguments, *launch.scalars))


class _IdleGpu(_StandIn):
    def launch(self, launch: Prepared, arrays: tuple[View, ...], stream: int) -> None:
        pass

    def zero(self, target: View) -> None:
        pass

    def download(self, source: View, target: np.ndarray) -> None:
        target[...] = 0  # all that a call reads back is whether a check found a stray index


def _pointer(view: View) -> Memory:
    return Memory("", view.flat().numpy(), shaped=view.numpy())


def _call(caller: str, gpu: _StandIn, function: Any, args: Any, kwargs: Any) -> Any:
    parameters = list(inspect.signature(function).parameters) if callable(function) else []
    home = getattr(function, "__module__", None) or ""
    if not home.startswith("numba_pool.") or "out" not in parameters:
        raise TypeError(
            f"{caller}: function must be a pooling function, such as numba_pool.max_pool2d.\n"
            "For a kernel of your own, use trace(kernel)[grid, block](*arguments)."
        )

    def upload(name: str, value: Any) -> Any:
        if name not in _ON_DEVICE or value is None:
            return value
        if name == "out":
            return _each(lambda array: gpu.wrap(_writable(caller, array)), value)
        try:
            place, _, host, _ = adopt(name, value)
        except Refusal as refusal:
            raise refusal.error(function.__name__) from None
        if place.gpu is not None:
            raise TypeError(f"{caller}: {name} must be on the CPU, not on {place.gpu.name}.")
        return gpu.wrap(host if isinstance(host, np.ndarray) else to_numpy(name, value))

    placed = [*map(upload, parameters, args), *args[len(parameters) :]]
    result = function(*placed, **{name: upload(name, value) for name, value in kwargs.items()})
    return _each(lambda array: array._ary, result)


def _writable(caller: str, array: Any) -> np.ndarray:
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        raise TypeError(f"{caller}: out must be a writable NumPy array, or a pair of them.")
    return array


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(function, value)) if isinstance(value, tuple | list) else function(value)
