"""What a function that moves data and launches kernels finds under the name `cuda`."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .._engine.devices.cuda import numba_cuda
from ._cases import Exercise, Run
from ._diagnosis import refuse_problems, refuse_unfair_writes
from ._machine import Mode
from ._rules import refuse_breaches
from ._trace import Trace
from ._tracer import Launcher, forall_sizes
from ._trials import Mistake, Trial, rubbish

MOST_LAUNCHES = 16
_THERE = "Leave the arithmetic to the kernels. The host only moves arrays and launches."


class Host:
    """`numba.cuda` outside a kernel. It traces and checks each launch, and notes each copy."""

    def __init__(
        self, exercise: Exercise, trial: Trial, mode: Mode, home: Any, traces: list[Trace]
    ) -> None:
        self._exercise, self._trial, self._mode, self._home = exercise, trial, mode, home
        self._traces = traces
        self.runs: list[Run] = []
        self.downloads: list[tuple[np.ndarray, np.ndarray]] = []  # from the GPU's, to the host's
        # The GPU's arrays that hold nothing yet, the host's own work, and a kernel's.
        self._unset: list[np.ndarray] = []
        self._smuggled: list[np.ndarray] = []
        self._written: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"The checker has no cuda.{name} outside a kernel.")

    def to_device(self, array: Any, stream: Any = 0) -> "_DeviceArray":
        data = np.array(array)
        given = map(np.ravel, self._trial.arguments.values())
        if data.any() and not any(np.array_equal(data.ravel(), a, equal_nan=True) for a in given):
            self._smuggled.append(data)
        return _DeviceArray(self, data)

    def device_array(self, shape: Any, dtype: Any = np.float64, stream: Any = 0) -> "_DeviceArray":
        self._unset.append(data := rubbish(shape, dtype))
        return _DeviceArray(self, data)

    def device_array_like(self, array: Any, stream: Any = 0) -> "_DeviceArray":
        return self.device_array(array.shape, array.dtype)

    def synchronize(self) -> None:
        pass

    def jit(self, function: Any = None, **options: Any) -> Any:
        """Decorate a kernel that the answer makes as it runs. It gets the real `cuda` back."""
        if function is None:
            return functools.partial(self.jit, **options)
        parts = function.__code__, self._home, None, function.__defaults__, function.__closure__
        return self.launchable(numba_cuda().jit(**options)(types.FunctionType(*parts)))

    def launchable(self, kernel: Any) -> "_Launchable":
        return _Launchable(kernel.py_func, functools.partial(self._launch, kernel))

    def _launch(self, kernel: Any, sizes: Any, *given: Any) -> None:
        if len(self.runs) == MOST_LAUNCHES:
            hint = "Let the grid do the looping: a launch takes microseconds, however small it is."
            raise Mistake(f"it makes more than {MOST_LAUNCHES} launches", hint)
        refuse_breaches(kernel)
        names = inspect.signature(kernel.py_func).parameters
        for name, value in zip(names, given, strict=False):
            if isinstance(value, np.ndarray):
                raise Mistake(
                    f"{kernel.py_func.__name__} is given a NumPy array as {name}",
                    "Numba would copy it to the GPU and back at every launch. Put it there first.",
                )
        plain = [value.data if isinstance(value, _DeviceArray) else value for value in given]
        self._traces.append(trace := Launcher(kernel.py_func, self._mode)[sizes](*plain))

        arguments = dict(zip(names, plain, strict=False))
        arrays = {name: arguments[name] for name in trace.arrays}
        changed = {event.array for event in trace.events if event.kind in ("write", "atomic")}
        unset = [name for name, array in arrays.items() if self._is_still(array, self._unset)]
        outputs = {name: array for name, array in arrays.items() if name in (*changed, *unset)}
        trial = dataclasses.replace(
            self._trial, arguments=arguments, expected=outputs, rubbish=tuple(unset)
        )
        self.runs.append(run := Run(self._exercise, trial, trace))
        refuse_problems(run)
        refuse_unfair_writes(run)
        for name in run.inputs:
            if self._is_still(arrays[name], self._smuggled):
                raise Mistake(f"{name} holds numbers that were worked out on the host", _THERE)
        self._written += [arrays[name] for name in changed & arrays.keys()]

    def _is_still(self, array: np.ndarray, kind: list[np.ndarray]) -> bool:
        return _among(array, kind) and not _among(array, self._written)

    def refuse_detours(self, result: Any) -> None:
        """The result must come from a kernel, and be all that comes back."""
        if isinstance(result, _DeviceArray):
            raise Mistake("the result is still on the GPU", "Copy it back to the host.")
        if len(self.downloads) > 1:
            raise Mistake(
                f"it copies from the GPU {len(self.downloads)} times",
                "A copy costs more than a kernel. Leave the arrays there until the end.",
            )
        if not any(
            _among(source, self._written)
            and (_among(result, [copy]) or np.array_equal(result, copy, equal_nan=True))
            for source, copy in self.downloads
        ):
            raise Mistake("the result is not a copy of what a kernel wrote", _THERE)


def _among(array: Any, others: list[np.ndarray]) -> bool:
    return any(np.shares_memory(array, other) for other in others)


@dataclasses.dataclass(frozen=True)
class _Launchable:
    py_func: Any
    launch: Callable[..., None]

    def __getitem__(self, sizes: Any) -> Callable[..., None]:
        return functools.partial(self.launch, sizes)

    def forall(
        self, ntasks: int, tpb: int = 0, stream: int = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        if ntasks == 0:  # Numba launches nothing
            return lambda *arguments: None
        return self[(*forall_sizes(ntasks, tpb), stream, sharedmem)]

    def __call__(self, *arguments: Any) -> None:
        hint = "A launch is written kernel[blocks, threads](arguments)."
        raise Mistake(f"{self.py_func.__name__} is called without a grid and a block", hint)


class _DeviceArray:
    """An array on the GPU, which the host can describe, view and copy, but not compute with."""

    def __init__(self, host: Host, data: np.ndarray) -> None:
        self._host, self.data = host, data
        self.shape, self.size, self.ndim, self.dtype = data.shape, data.size, data.ndim, data.dtype

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> Any:
        part = _DeviceArray(self._host, np.asarray(self.data[key]))
        return part if part.ndim else part.copy_to_host()[()]

    def reshape(self, *shape: Any) -> "_DeviceArray":
        return _DeviceArray(self._host, self.data.reshape(*shape))

    def ravel(self) -> "_DeviceArray":
        return self.reshape(-1)

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        copy = np.empty_like(self.data) if ary is None else ary
        np.copyto(copy, self.data, casting="no")
        self._host.downloads.append((self.data, copy))
        return copy
