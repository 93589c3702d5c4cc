"""Run the package on a chosen device with a chosen kind of kernel, NumPy in and NumPy out.

`backend.max_pool2d(x, 2)` uploads `x` with its strides, makes the call and downloads the result.
"""

import contextlib
import ctypes
import dataclasses
import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import BFLOAT16, ONE_EACH, TYPICAL

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
ROOT = Path(__file__).resolve().parents[2]

_ON_DEVICE = ("input", "indices", "grad_output", "out")


def cuda():
    from numba_pool._engine.devices.cuda import numba_cuda

    return numba_cuda()


def _extent(array):
    """Return the array's first byte, counted from its first element, and its length in bytes."""
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.dtype.itemsize


def _describe(address, shape, strides, dtype, owner):
    interface = {
        "shape": shape,
        "strides": strides,
        "typestr": np.dtype(dtype).str,
        "data": (address, False),
        "version": 3,
    }
    return cuda().from_cuda_array_interface(interface, owner=owner)


def to_device(array):
    """Return a device array with the same strides: `cuda.to_device` takes only dense ones."""
    if array.size == 0:
        return cuda().device_array(array.shape, array.dtype)
    first, length = _extent(array)
    # Keep the misalignment of a slice too: it matters to a kernel with vector loads.
    lead = (array.ctypes.data + first) % 16
    raw = np.zeros(lead + length, np.uint8)
    ctypes.memmove(raw.ctypes.data + lead, array.ctypes.data + first, length)
    if SIMULATED:
        from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

        return FakeCUDAArray(np.ndarray(array.shape, array.dtype, raw, lead - first, array.strides))
    base = cuda().to_device(raw)
    address = base.__cuda_array_interface__["data"][0] + lead - first
    return _describe(address, array.shape, array.strides, array.dtype, base)


def to_host(array):
    """Return a device array's values as a NumPy array in the same memory order."""
    if not hasattr(array, "copy_to_host"):
        import pytorch_peer

        assert array.is_cuda
        return pytorch_peer.to_numpy(array)
    if SIMULATED:
        return array.copy_to_host()
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    cuda().synchronize()
    first, length = _extent(array)
    address = array.__cuda_array_interface__["data"][0] + first
    raw = _describe(address, (length,), (1,), np.uint8, array).copy_to_host()
    return np.ndarray(array.shape, array.dtype, raw, -first, array.strides)


def _to_tensor(array):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("bfloat16 on a real GPU needs PyTorch with CUDA")
    import pytorch_peer

    # A tensor cannot have negative strides; this copy keeps the order of the axes.
    return pytorch_peer.to_tensor(array.copy(order="K"), "cuda")


def _each(function, value):
    return tuple(map(function, value)) if isinstance(value, tuple) else function(value)


@dataclasses.dataclass(frozen=True)
class Backend:
    device: str
    kernels: str

    def __str__(self):
        return f"{self.device}-{self.kernels}"

    @property
    def simulated(self):
        return self.device == "cuda" and SIMULATED

    def upload(self, value):
        """Put an array, or a tuple of them, on this backend's device."""
        return value if self.device == "cpu" else _each(to_device, value)

    def download(self, value):
        if self.device == "cuda":
            return _each(to_host, value)
        assert all(type(part) is np.ndarray for part in _parts(value))
        return value

    def place(self, arguments):
        """Return the named arguments with their NumPy arrays on this backend's device."""
        arrays = {
            name: value
            for name, value in arguments.items()
            if name in _ON_DEVICE and all(isinstance(part, np.ndarray) for part in _parts(value))
        }
        upload = self.upload
        dtypes = [part.dtype for value in arrays.values() for part in _parts(value)]
        if self.device == "cuda" and not SIMULATED and BFLOAT16 in dtypes:
            # The CUDA array interface has no name for bfloat16, so these calls take tensors.
            upload = functools.partial(_each, _to_tensor)
        return arguments | {name: upload(value) for name, value in arrays.items()}

    @contextlib.contextmanager
    def active(self):
        """Choose the kernels, and spare the simulator the idle threads of full-sized blocks."""
        import numba_pool.launch

        with pytest.MonkeyPatch.context() as patch, numba_pool.use_kernels(self.kernels):
            if self.simulated:
                patch.setattr(numba_pool.launch, "GRID_STRIDE_BLOCK", 16)
                patch.setattr(numba_pool.launch, "TILE_BLOCK", (3, 2, 1))
            yield

    def _bind(self, name, args, kwargs):
        import numba_pool

        function = getattr(numba_pool, name)
        names = list(inspect.signature(function).parameters)[: len(args)]
        placed = self.place(dict(zip(names, args, strict=True)) | kwargs)
        return function, [placed.pop(name) for name in names], placed

    def run(self, name, *args, **kwargs):
        function, args, kwargs = self._bind(name, args, kwargs)
        with self.active():
            return self.download(function(*args, **kwargs))

    def explain(self, name, *args, **kwargs):
        import numba_pool

        function, args, kwargs = self._bind(name, args, kwargs)
        with self.active():
            return numba_pool.explain(function, *args, **kwargs)

    def __getattr__(self, name):
        if "pool" not in name:
            raise AttributeError(name)
        return functools.partial(self.run, name)


def _parts(value):
    return value if isinstance(value, tuple) else (value,)


BACKENDS = [
    Backend(device, kernels) for device in ("cpu", "cuda") for kernels in ("reference", "tuned")
]
CPU_REFERENCE, CPU_TUNED, CUDA_REFERENCE, CUDA_TUNED = BACKENDS
DEVICES = [Backend("cpu", "auto"), Backend("cuda", "auto")]
CPU, CUDA = DEVICES


def with_typical_cases(backends):
    """Parametrize over `backend` and every operator: in every rank, but in one if simulated."""
    pairs = [
        (each, case) for each in backends for case in (ONE_EACH if each.simulated else TYPICAL)
    ]
    return pytest.mark.parametrize(("backend", "case"), pairs, ids=str)


def run_python(script, *, path=(ROOT,), cwd=None, **environment):
    """Run a script in a new interpreter and return what it printed. `None` unsets a variable."""
    search = os.pathsep.join(map(str, [*path, ROOT / "tests" / "helpers"]))
    merged = os.environ | {"PYTHONPATH": search} | environment
    command = [str(script)] if isinstance(script, Path) else ["-c", inspect.cleandoc(script)]
    finished = subprocess.run(
        [sys.executable, *command],
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=cwd or path[0],
        capture_output=True,
        text=True,
        timeout=600,  # only so that a hang fails
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
