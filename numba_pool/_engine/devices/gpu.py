"""Device memory and kernel launches, on a real GPU or in Numba's simulator.

Everything that is specific to numba-cuda or the CUDA driver is in this file.
"""

import ctypes
import functools
import importlib
import operator
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from ...intervals import Triple
from ..arrays.dtypes import BITS, BOOL, stored_as
from ..arrays.views import NOTHING, View
from ..settings import record, settings
from .cache import kept_on_kernel
from .cuda import Kernel, drives_gpus, numba_cuda
from .signals import uninterrupted

Start = Callable[..., None]  # queues a launch, given a stream and the addresses of its arrays

_address_of = operator.attrgetter("pointer")


@dataclass(frozen=True, eq=False)
class Prepared:
    """A launch that lacks only its arrays, which come first among the kernel's arguments.

    Only their addresses may change. `scalars` are ints, floats and tuples of ints. A
    `flat` kernel gets each array as a bare pointer, which it indexes like a 1d array.
    """

    kernel: Kernel
    grid: Triple
    block: Triple
    scalars: tuple[Any, ...]
    flat: bool
    reason: str = ""  # for `explain`, if it is not that of the whole call
    # Which of a call's arrays each of the kernel's is, with None for one that it will not touch.
    wiring: tuple[int | None, ...] = ()
    bound: dict[int, Start] = field(default_factory=dict, init=False)  # for each GPU

    def __call__(self, *arrays: View) -> None:
        if settings.launches is not None:
            record(self.kernel, self.grid, self.block, self.reason)
        place = arrays[0].place
        place.gpu.launch(self, arrays, place.stream)

    def wired(self, arrays: tuple[View, ...]) -> list[View]:
        """Give the kernel's arrays, from a call's, with the types that they are stored as."""
        picked = [NOTHING if place is None else arrays[place] for place in self.wiring]
        return [array.view(stored_as(array.dtype)) for array in picked or arrays]


class SimulatedGpu:
    """Numba's simulator, in which device memory is host memory."""

    name = "the simulated GPU"
    _lock = threading.Lock()  # the simulator keeps the running kernel in global variables

    def launch(self, launch: Prepared, arrays: tuple[View, ...], stream: int) -> None:
        views = launch.wired(arrays)
        fakes = [self.wrap((view.flat() if launch.flat else view).numpy()) for view in views]
        with self._lock:
            launch.kernel[launch.grid, launch.block](*fakes, *launch.scalars)

    def wrap(self, array: np.ndarray) -> Any:
        return numba_cuda().cudadrv.devicearray.FakeCUDAArray(array)

    def upload(self, source: np.ndarray, target: View) -> None:
        target.numpy()[...] = source

    def download(self, source: View, target: np.ndarray) -> None:
        target[...] = source.numpy()

    def zero(self, target: View) -> None:
        target.numpy()[...] = 0

    def capturing(self, stream: int) -> bool:
        return False

    def wait(self, stream: int) -> None:
        """A simulated kernel has ended when its launch returns."""


class RealGpu:
    """One GPU. Launches go straight to the driver: Numba's own take several times as long.

    `upload`, `download` and `zero` take arrays without gaps, and work on the array's stream.
    """

    def __init__(self, index: int) -> None:
        self.index, self.name = index, f"GPU {index}"
        self.driver = driver = _driver()
        self.context = _ok(driver.cuDevicePrimaryCtxRetain(_ok(driver.cuDeviceGet(index))))
        self._captured: list[np.ndarray] = []

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this GPU the thread's current one for the length of a block."""
        _ok(self.driver.cuCtxPushCurrent(self.context))
        try:
            yield
        finally:
            _ok(self.driver.cuCtxPopCurrent())

    def launch(self, launch: Prepared, arrays: tuple[View, ...], stream: int) -> None:
        if (start := launch.bound.get(self.index)) is None:
            with self.current():
                function = _load(launch.kernel, signature(launch, arrays), self.index)
            start = launch.bound[self.index] = _starter(self, function, launch, arrays)
        start(stream, *map(_address_of, arrays))

    def upload(self, source: np.ndarray, target: View) -> None:
        driver, stream = self.driver, target.place.stream
        source = source.copy()
        with self.current():
            if _ok(driver.cuStreamIsCapturing(stream)):
                self._captured.append(source)  # a CUDA graph reads it again at every replay
            _ok(driver.cuMemcpyHtoDAsync(target.pointer, source.ctypes.data, source.nbytes, stream))

    def download(self, source: View, target: np.ndarray) -> None:
        driver, stream = self.driver, source.place.stream
        with self.current():
            if _ok(driver.cuStreamIsCapturing(stream)):
                raise RuntimeError(
                    "numba_pool cannot read from the GPU while a CUDA graph is being captured. "
                    "Pass check_indices=False, and keep edges on the host."
                )
            _ok(driver.cuMemcpyDtoHAsync(target.ctypes.data, source.pointer, target.nbytes, stream))
            _ok(driver.cuStreamSynchronize(stream))

    def zero(self, target: View) -> None:
        count = target.size * target.dtype.itemsize
        with self.current():
            _ok(self.driver.cuMemsetD8Async(target.pointer, 0, count, target.place.stream))

    def capturing(self, stream: int) -> bool:
        """Tell whether the stream's work is going into a CUDA graph, to be run later."""
        with self.current():
            return bool(_ok(self.driver.cuStreamIsCapturing(stream)))

    def wait(self, stream: int) -> None:
        """Return when the work that is running on a stream has ended."""
        if not self.capturing(stream):
            with self.current():
                _ok(self.driver.cuStreamSynchronize(stream))


real_gpu = functools.cache(RealGpu)


def gpu_holding(pointer: int) -> RealGpu:
    """Find the GPU that an address belongs to. An empty array, at 0, is on the current one."""
    if not pointer:
        return real_gpu(int(numba_cuda().get_current_device().id))
    driver = _driver()
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return real_gpu(int(_ok(driver.cuPointerGetAttribute(attribute, pointer))))


def dlpack_view(array: Any, stream: int) -> Any:
    """Have an array's library describe it, and make it ready for the work on `stream`."""
    _driver()
    check_cuda_core(importlib.import_module("cuda.core").__version__)
    from cuda.core.utils import StridedMemoryView

    return StridedMemoryView.from_dlpack(array, stream)


def check_cuda_core(version: str) -> None:
    """numba-cuda accepts versions of cuda-core that ignore the offset of a DLPack array."""
    if tuple(map(int, version.split(".")[:2])) < (1, 2):
        raise ImportError(
            f"numba_pool needs cuda-core 1.2 or later to read an array through DLPack, since "
            f"{version} misreads its offset: pip install 'cuda-core>=1.2'."
        )


@functools.cache
def _driver() -> Any:
    if not drives_gpus(numba_cuda()):
        raise ImportError(
            "numba_pool needs numba-cuda to pool an array on a GPU: install the extra cu12 or "
            "cu13, and leave NUMBA_ENABLE_CUDASIM unset. cu13 needs a driver for CUDA 13 and a GPU "
            "of compute capability 7.5 or more."
        )
    from cuda.bindings import driver

    _ok(driver.cuInit(0))
    return driver


@functools.cache
def _bare(name: bytes) -> Any:
    """Give a function of the driver. Its bindings take as long to convert arguments as it runs."""
    address = _ok(_driver().cuGetProcAddress(name, 12000, 0)[:2])
    return ctypes.CFUNCTYPE(ctypes.c_int)(int(address))


def _ok(result: tuple[Any, ...]) -> Any:
    """Unpack a driver call's ``(status, value)``."""
    if result[0]:
        raise RuntimeError(f"numba_pool: the CUDA driver reported {result[0].name}")
    return result[-1]


def signature(launch: Prepared, arrays: tuple[View, ...]) -> tuple[Any, ...]:
    """Give the Numba types of a launch's arguments. Each is made of 8-byte words."""
    from numba.cuda import types
    from numba.cuda.np.numpy_support import from_dtype

    def of_array(array: View) -> Any:
        if not launch.flat:
            return types.Array(from_dtype(array.dtype), len(array.shape), "A")
        # Numba cannot store through a pointer to bool.
        return types.CPointer(from_dtype(BITS[1] if array.dtype == BOOL else array.dtype))

    def of_scalar(value: Any) -> Any:
        if isinstance(value, tuple):
            return types.BaseTuple.from_types([of_scalar(item) for item in value], type(value))
        return types.float64 if isinstance(value, float) else types.int64

    return *map(of_array, launch.wired(arrays)), *map(of_scalar, launch.scalars)


@kept_on_kernel
@uninterrupted()
@global_compiler_lock  # numba-cuda fails if two threads load one kernel at once
def _load(kernel: Kernel, types: tuple[Any, ...], gpu_index: int) -> int:
    """Compile a kernel for the current GPU, and give the driver's handle to it."""
    compiled = kernel.dispatcher.compile(types)
    # numba-cuda's handle serves every GPU, so the driver would look this up at each launch.
    driver, handle = _driver(), int(compiled.library.get_cufunc().handle)
    return int(_ok(driver.cuKernelGetFunction(driver.CUkernel(handle))))


def _scalar_words(value: Any) -> list[int]:
    if isinstance(value, tuple):
        return [word for item in value for word in _scalar_words(item)]
    return [struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value]


def _starter(gpu: RealGpu, function: int, launch: Prepared, arrays: tuple[View, ...]) -> Start:
    """Lay a compiled kernel's launch out as the driver takes it, in one block of 8-byte words.

    First come the driver's CUlaunchConfig, whose fifth word is the stream, and the arrays'
    addresses. `fill` writes those. The kernel's other parameters follow, and never change.
    """
    words = [*struct.unpack("7q", struct.pack("6I32x", *launch.grid, *launch.block))]
    words += [0] * len(arrays)
    parameters: list[int] = []  # the word that holds each

    def add(*constants: int) -> None:
        parameters.extend(range(len(words), len(words) + len(constants)))
        words.extend(constants)

    for place, array in zip(launch.wiring or range(len(arrays)), launch.wired(arrays), strict=True):
        # Numba's arrays start with two words that a GPU does not use.
        add(*() if launch.flat else (0, 0, array.size, array.dtype.itemsize))
        parameters.append(6 if place is None else 7 + place)  # word 6 is always 0
        add(*() if launch.flat else (*array.shape, *array.spec.strides))
    add(*_scalar_words(launch.scalars))

    block, lock = (ctypes.c_int64 * len(words))(*words), threading.Lock()
    fill = struct.Struct(f"Q16x{len(arrays)}Q").pack_into
    places = [ctypes.addressof(block) + 8 * word for word in parameters]
    arguments = block, ctypes.c_void_p(function), (ctypes.c_void_p * len(places))(*places), None
    queue, find_context = _bare(b"cuLaunchKernelEx"), _bare(b"cuCtxGetCurrent")
    ours, found = int(gpu.context), (ctypes.c_void_p * 1)()

    def start(stream: int, *addresses: int) -> None:
        with lock:
            if not find_context(found) and found[0] == ours:
                fill(block, 32, stream, *addresses)
                if status := queue(*arguments):
                    _ok((gpu.driver.CUresult(status),))
                return
        with gpu.current():
            start(stream, *addresses)

    return start
