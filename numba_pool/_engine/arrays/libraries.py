"""Arrays in and out: whose they are, where they live, and how to make another like them.

PyTorch and CuPy are touched only when the caller has handed over one of their arrays.
"""

import ctypes
import functools
import mmap
import sys
from typing import Any, NamedTuple

import numpy as np

from ..devices.cuda import numba_cuda
from ..devices.gpu import SimulatedGpu, gpu_holding, real_gpu
from ..errors import Refusal
from . import protocols
from .dtypes import BFLOAT16, POOLABLE, describe, external, internal, native
from .metadata import is_a
from .views import ALIGNMENT, Shape, Spec, View

Array = Any  # what a caller passes or gets back
# The fields of `Described`, with those of its `Spec` spelled out. Every call makes one of these for
# each array and looks its plan up by it, so it is a bare tuple.
Description = tuple[Any, ...]
Found = tuple["Place", int, Any, Description]  # with the address, and what keeps it valid

USE_AUTOGRAD = "Use numba_pool.torch, which supports autograd, or pass tensor.detach()."
USE_FORWARD_MODE = "Use numba_pool.torch, which supports forward mode."
HUGE = 2**22  # bytes, from which NumPy asks Linux for huge pages
# NumPy's binary interface puts an array's address right after the header of its Python object.
# `array.ctypes.data` says the same, but takes a tenth of a small call's time.
_word_at, _DATA = ctypes.c_void_p.from_address, object.__basicsize__


class Described(NamedTuple):
    """All that a plan may know about an array."""

    spec: Spec
    on_gpu: bool
    # What the last axis is known to hold: a picture's "bands", or a table's "columns".
    last_axis: str = ""


def described(description: Description) -> Described:
    fields, on_gpu, last_axis = description
    return Described(Spec(*fields), on_gpu, last_axis)


class Place:
    """One library's arrays on one device. This base class is NumPy's."""

    gpu: Any = None
    read_only = False

    @property
    def stream(self) -> int:
        return 0

    def keeps(self, other: "Place") -> bool:
        """Tell whether an array of `other` can be dropped while work queued here still needs it.

        A library frees its memory in the order of its own streams, and knows of no others.
        """
        return type(other) is type(self)

    def empty(self, spec: Spec) -> tuple[Array, int]:
        """Allocate an array for the caller, and give its address too."""
        try:
            return self._allocate(spec)
        except (MemoryError, ValueError):
            pass
        except Exception as error:
            words = str(error).lower().replace("_", " ")
            if "out of memory" not in words and "allocate memory" not in words:
                raise
        raise too_large(spec)

    def scratch(self, spec: Spec) -> View:
        """Allocate an array for the package's own use."""
        # Its library may have no bfloat16.
        plain = Spec(spec.shape, spec.strides, np.dtype("i2")) if spec.dtype is BFLOAT16 else spec
        array, pointer = self.empty(plain)
        return View(spec, self, pointer, array)

    def written(self, array: Array) -> None:
        """Tell the library that one of its arrays was changed behind its back."""

    def _allocate(self, spec: Spec) -> tuple[Array, int]:
        dtype = external(spec.dtype) if spec.dtype is BFLOAT16 else spec.dtype
        array = np.ndarray(spec.shape, dtype, None, 0, spec.strides)
        return array, _word_at(id(array) + _DATA).value or 0


HOST = Place()


def too_large(spec: Spec) -> Refusal:
    problem = f"a {describe(spec.dtype)} array of shape {spec.shape} does not fit in memory"
    return Refusal(MemoryError, problem)


class _Torch(Place):
    """PyTorch's public ways to allocate, and to find the stream, each cost as much as a launch."""

    def __init__(self, device: Any) -> None:
        self.torch, self.index = sys.modules["torch"], device.index
        self.dtypes = {ours: theirs for theirs, ours in torch_dtypes().items()}
        self.make = getattr(self.torch._C._dynamo.guards, f"_empty_strided_{device.type}")
        if device.type == "cuda":
            self.gpu, self.current = real_gpu(device.index), self.torch._C._cuda_getDevice
            self.stream_of = self.torch._C._cuda_getCurrentRawStream

    @property
    def stream(self) -> int:
        return self.stream_of(self.index)

    def written(self, array: Array) -> None:
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)

    def _allocate(self, spec: Spec) -> tuple[Array, int]:
        if self.gpu is not None and self.current() != self.index:
            with self.torch.cuda.device(self.index):
                return self._allocate(spec)
        tensor = self.make(spec.shape, spec.steps, self.dtypes[spec.dtype])
        if self.gpu is None and (length := spec.size * spec.dtype.itemsize) >= HUGE:
            _ask_for_huge_pages(tensor.data_ptr(), length)
        return tensor, tensor.data_ptr()


_torch_place = functools.cache(_Torch)


def _ask_for_huge_pages(pointer: int, length: int) -> None:
    """PyTorch does not, and touching small pages for the first time takes longer than pooling."""
    if sys.platform == "linux":
        skipped = -pointer % mmap.PAGESIZE
        span = ctypes.c_void_p(pointer + skipped), ctypes.c_size_t(length - skipped)
        ctypes.pythonapi.madvise(*span, mmap.MADV_HUGEPAGE)


class _CuPy(Place):
    def __init__(self, device: Any) -> None:
        self.cupy, self.device = sys.modules["cupy"], device
        self.gpu = real_gpu(device.id)

    @property
    def stream(self) -> int:
        return self.cupy.cuda.get_current_stream(self.device.id).ptr

    def _allocate(self, spec: Spec) -> tuple[Array, int]:
        with self.device:
            memory = self.cupy.cuda.alloc(spec.size * spec.dtype.itemsize)
            array = self.cupy.ndarray(spec.shape, external(spec.dtype), memory, spec.strides)
        return array, memory.ptr


class _Numba(Place):
    def __init__(self, pointer: int, stream: Any) -> None:
        self.gpu, self.results_stream = gpu_holding(pointer), stream

    @property
    def stream(self) -> int:
        return int(self.results_stream)

    def _allocate(self, spec: Spec) -> tuple[Array, int]:
        with self.gpu.current():
            array = numba_cuda().devicearray.DeviceNDArray(
                spec.shape, spec.strides, external(spec.dtype), self.results_stream
            )
        return array, array.__cuda_array_interface__["data"][0]


class _Foreign(_Numba):
    """Any other library's GPU array. Its memory and its stream are ours only until we return.

    So a call waits for its work to end, and its results, which are Numba's, name no stream.
    """

    def __init__(self, loan: protocols.Loan) -> None:
        super().__init__(loan.pointer, 0)
        self.loan, self.read_only = loan, loan.read_only
        if loan.stream:  # the work may go to the stream of another argument
            self.gpu.wait(loan.stream)

    @property
    def stream(self) -> int:
        return self.loan.stream

    def keeps(self, other: Place) -> bool:
        return False


class Simulated(Place):
    gpu = SimulatedGpu()

    def _allocate(self, spec: Spec) -> tuple[Array, int]:
        array, pointer = super()._allocate(spec)
        return self.gpu.wrap(array), pointer


def adopt(name: str, array: Array) -> Found:
    """Find where the argument `name` lives, and describe it without a copy."""
    if type(array) is np.ndarray and array.dtype in POOLABLE:
        pointer = _word_at(id(array) + _DATA).value or 0
        spec = array.shape, array.strides, array.dtype, pointer % ALIGNMENT
        return HOST, pointer, array, (spec, False, "")

    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    place: Place
    last_axis = ""
    if torch is not None and isinstance(array, torch.Tensor):
        _check_tensor(name, array, torch)
        return adopt_tensor(name, array.resolve_neg() if array.is_neg() else array)
    if cupy is not None and isinstance(array, cupy.ndarray):
        place, pointer = _CuPy(array.device), array.data.ptr
        shape, strides, dtype = array.shape, array.strides, array.dtype
    elif hasattr(array, "__cuda_ndarray__") and hasattr(array, "gpu_data"):
        # Numba's own. Its interface misstates Fortran order, and has no name for bfloat16.
        pointer = array.__cuda_array_interface__["data"][0]
        place = _Numba(pointer, array.stream)
        shape, strides, dtype = tuple(array.shape), tuple(array.strides), array.dtype
    elif isinstance(array, np.ndarray) and hasattr(array, "__cuda_ndarray__"):
        # Made by NumPy from a managed or mapped array. A slice is in its memory; a copy is not.
        whole: Any = array
        while isinstance(whole, np.ndarray) and not hasattr(whole, "gpu_data"):
            whole = whole.base
        if not isinstance(whole, np.ndarray):
            return adopt(name, np.asarray(array))
        place, start, *_ = adopt(name, whole)
        pointer = start + array.ctypes.data - whole.ctypes.data
        shape, strides, dtype = array.shape, array.strides, array.dtype
    elif (loan := protocols.on_gpu(name, array)) is not None:
        place, (pointer, shape, strides, dtype, *_) = _Foreign(loan), loan
    else:
        if hasattr(array, "__cuda_ndarray__"):  # the tracer's arrays bring a place of their own
            place, array = getattr(array, "_place", None) or Simulated(), array._ary
        else:
            given, place, array = array, HOST, protocols.on_host(name, array)
            if is_a(given, "PIL.Image") and array.ndim == 3:
                last_axis = "bands"
            elif hasattr(type(given), "columns"):
                last_axis = "columns"
        pointer, shape, strides, dtype = array.ctypes.data, array.shape, array.strides, array.dtype
    spec = shape, strides, _poolable(name, dtype), pointer % ALIGNMENT
    return place, pointer, array, (spec, place.gpu is not None, last_axis)


def adopt_tensor(name: str, tensor: Any) -> Found:
    """Do `adopt` for a dense tensor whose gradient, if it has one, is the caller's business."""
    pointer = tensor.data_ptr()
    misalignment = pointer % ALIGNMENT if pointer else None
    place, description = _describe_tensor(
        name, tensor.shape, tensor.stride(), tensor.dtype, tensor.device, misalignment
    )
    return place, pointer, tensor, description


@functools.lru_cache(1024)
def _describe_tensor(
    name: str, shape: Shape, steps: Shape, kind: Any, device: Any, misalignment: int | None
) -> tuple[Place, Description]:
    dtype = torch_dtypes().get(kind)
    if dtype is None:
        raise wrong_dtype(name, kind)
    _check_device(name, device)
    if misalignment is None and all(shape):  # a fake tensor, or its storage was freed
        raise Refusal(ValueError, f"{name} is a tensor with no memory")
    place, strides = _torch_place(device), tuple(step * dtype.itemsize for step in steps)
    return place, ((tuple(shape), strides, dtype, misalignment or 0), place.gpu is not None, "")


def _check_device(name: str, device: Any) -> None:
    if device.type not in ("cpu", "cuda"):
        raise Refusal(ValueError, f"{name} is on {device}, and must be on the CPU or CUDA")


def view_of(found: Found) -> View:
    place, pointer, owner, description = found
    return View(Spec(*description[0]), place, pointer, owner)


def _poolable(name: str, dtype: np.dtype) -> np.dtype:
    if dtype in POOLABLE:
        return dtype
    ours = internal(native(dtype))
    if ours not in POOLABLE or (ours is BFLOAT16 and not dtype.isnative):
        raise wrong_dtype(name, dtype)
    return ours if dtype.isnative else dtype


def wrong_dtype(name: str, dtype: object) -> Refusal:
    return Refusal(TypeError, f"{name} must be an array of floats, integers or bools, not {dtype}")


def _check_tensor(name: str, tensor: Any, torch: Any) -> None:
    """Refuse a tensor that is more than its elements."""
    if tensor.requires_grad and torch.is_grad_enabled():
        problem = f"{name} requires grad, and its gradient would be lost"
        raise Refusal(TypeError, problem, USE_AUTOGRAD)
    forward_ad = torch.autograd.forward_ad
    in_forward_mode = forward_ad._current_level >= 0 and forward_ad._is_fwd_grad_enabled()
    if in_forward_mode and forward_ad.unpack_dual(tensor).tangent is not None:
        raise Refusal(TypeError, f"{name} has a tangent, which would be lost", USE_FORWARD_MODE)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Refusal(TypeError, f"{name} must be a dense tensor, not a sparse or nested one")
    _check_device(name, tensor.device)


@functools.cache
def torch_dtypes() -> dict[Any, np.dtype]:
    """Map PyTorch's dtypes to ours."""
    torch = sys.modules["torch"]
    return {getattr(torch, describe(d)): d for d in POOLABLE if hasattr(torch, describe(d))}
