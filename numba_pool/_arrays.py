"""Arrays in and out: whose they are, where they live, and how to make another like them.

Inside the package an array is a *view*: a NumPy array on the host, a `DeviceView` on a GPU.
PyTorch and CuPy are touched only when the caller has handed over one of their arrays.
"""

import functools
import math
import sys
from typing import Any

import numpy as np

from . import _spare
from ._checks import Refusal
from ._cuda import numba_cuda
from ._device import DeviceView, SimulatedGpu, gpu_holding, real_gpu
from ._dtypes import BFLOAT16, POOLABLE, describe, external, internal
from ._layout import Shape, packed_strides, plane_strides
from ._transfer import copy

Array = Any  # what a caller passes or gets back
View = Any


class Place:
    """One library's arrays on one device. This base class is NumPy's."""

    gpu: Any = None
    stream = 0

    def empty(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        """Allocate an array for the caller, and give the package's view of it too."""
        try:
            if math.prod(shape) * dtype.itemsize < 2**62:
                return self._allocate(shape, strides, dtype)
        except (MemoryError, ValueError):
            pass
        except Exception as error:
            if "out of memory" not in str(error).lower().replace("_", " "):
                raise
        problem = f"a {describe(dtype)} array of shape {shape} does not fit in memory"
        raise Refusal(MemoryError, problem)

    def scratch(self, shape: Shape, dtype: np.dtype, interleaved: bool = False) -> View:
        """Allocate a view without gaps, for the package's own use."""
        strides = plane_strides(shape, dtype.itemsize, interleaved and len(shape) == 5)
        stored = np.dtype(np.int16) if dtype == BFLOAT16 else dtype
        return self.empty(shape, strides, stored)[1].view(dtype)

    def written(self, array: Array) -> None:
        """Tell the library that one of its arrays was changed behind its back."""

    def _allocate(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        view = _spare.empty(shape, strides, dtype)
        return (view.view(external(dtype)) if dtype is BFLOAT16 else view), view


HOST = Place()


class _Torch(Place):
    def __init__(self, device: Any) -> None:
        self.torch, self.device = sys.modules["torch"], device
        if device.type == "cuda":
            self.gpu = real_gpu(device.index)
            # torch.cuda.current_stream() alone costs as much as a launch.
            self.stream = self.torch._C._cuda_getCurrentRawStream(device.index)

    def written(self, array: Array) -> None:
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)

    def _allocate(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        torch, torch_dtype = self.torch, _torch_dtypes()[1][dtype]
        steps = _in_elements(strides, dtype.itemsize)
        if self.gpu is not None:
            tensor = torch.empty_strided(shape, steps, dtype=torch_dtype, device=self.device)
            return tensor, DeviceView(tensor.data_ptr(), shape, strides, dtype, self, tensor)
        # NumPy asks for huge pages and PyTorch does not, which shows on a large result.
        view = _spare.empty(shape, strides, dtype)
        if not view.size:
            return torch.empty_strided(shape, steps, dtype=torch_dtype, device=self.device), view
        if dtype is BFLOAT16:
            return torch.from_numpy(view.view(np.int16)).view(torch_dtype), view
        return torch.from_numpy(view), view


class _CuPy(Place):
    def __init__(self, device: Any) -> None:
        self.cupy, self.device = sys.modules["cupy"], device
        self.gpu = real_gpu(device.id)
        self.stream = self.cupy.cuda.get_current_stream(device.id).ptr

    def _allocate(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        with self.device:
            memory = self.cupy.cuda.alloc(math.prod(shape) * dtype.itemsize)
            array = self.cupy.ndarray(shape, external(dtype), memory, strides)
        return array, DeviceView(memory.ptr, shape, strides, dtype, self, array)


class _Numba(Place):
    def __init__(self, array: Array, interface: dict[str, Any]) -> None:
        self.gpu, self.stream = gpu_holding(interface["data"][0]), interface.get("stream") or 0
        self.array = array

    def _allocate(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        cuda = numba_cuda()
        with self.gpu.current():
            if hasattr(self.array, "__cuda_ndarray__"):
                stream = self.array.stream
            else:
                stream = self.stream and cuda.external_stream(self.stream)
            array = cuda.devicearray.DeviceNDArray(shape, strides, external(dtype), stream)
        pointer = array.__cuda_array_interface__["data"][0]
        return array, DeviceView(pointer, shape, strides, dtype, self, array)


class _Simulated(Place):
    gpu = SimulatedGpu()

    def _allocate(self, shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[Array, View]:
        array, _ = super()._allocate(shape, strides, dtype)
        view = DeviceView(array.ctypes.data, shape, strides, dtype, self, array)
        return self.gpu.wrap(array), view


def adopt(name: str, array: Array) -> tuple[Place, View]:
    """Find where the argument `name` lives, and view it without a copy."""
    if type(array) is np.ndarray and array.dtype in POOLABLE:
        return HOST, array
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _adopt_tensor(name, array, torch)

    cupy = sys.modules.get("cupy")
    place: Place
    if cupy is not None and isinstance(array, cupy.ndarray):
        place, pointer, strides = _CuPy(array.device), array.data.ptr, array.strides
        shape, dtype = array.shape, array.dtype
    elif (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        place, pointer = _Numba(array, interface), interface["data"][0]
        shape = tuple(interface["shape"])
        dtype = np.dtype(
            array.dtype if hasattr(array, "__cuda_ndarray__") else interface["typestr"]
        )
        strides = getattr(array, "strides", None) or interface.get("strides")
        strides = tuple(strides or packed_strides(shape, dtype.itemsize))
    elif hasattr(array, "__cuda_ndarray__"):
        host = array._ary
        # The tracer's arrays bring a place of their own.
        place, pointer = getattr(array, "_place", None) or _Simulated(), host.ctypes.data
        shape, strides, dtype = host.shape, host.strides, host.dtype
    else:
        host = _as_ndarray(name, array)
        return HOST, host.view(_poolable(name, host.dtype))
    return place, DeviceView(pointer, shape, strides, _poolable(name, dtype), place, array)


def _as_ndarray(name: str, array: Array) -> np.ndarray:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(array, masked.MaskedArray):
        hint = "Say what masked elements should count as, with .filled(value)."
        raise Refusal(TypeError, f"{name} is a masked array, whose mask would be lost", hint)
    try:
        return np.asarray(array)
    except (TypeError, ValueError) as error:
        problem = f"{name} is not an array: {str(error).rstrip('.')}"
        raise Refusal(TypeError if isinstance(error, TypeError) else ValueError, problem) from None


def _poolable(name: str, dtype: np.dtype) -> np.dtype:
    if dtype in POOLABLE:
        return dtype
    native = internal(dtype if dtype.isnative else dtype.newbyteorder("="))
    if native not in POOLABLE or (native is BFLOAT16 and not dtype.isnative):
        raise _wrong_dtype(name, dtype)
    return native if dtype.isnative else dtype


def _wrong_dtype(name: str, dtype: object) -> Refusal:
    return Refusal(TypeError, f"{name} must be an array of floats, integers or bools, not {dtype}")


def _adopt_tensor(name: str, tensor: Any, torch: Any) -> tuple[Place, View]:
    if tensor.requires_grad and torch.is_grad_enabled():
        hint = "Use numba_pool.torch, which supports autograd, or pass tensor.detach()."
        raise Refusal(TypeError, f"{name} requires grad, and its gradient would be lost", hint)
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        hint = "Use numba_pool.torch, which supports forward mode."
        raise Refusal(TypeError, f"{name} has a tangent, which would be lost", hint)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Refusal(TypeError, f"{name} must be a dense tensor, not a sparse or nested one")
    dtype = _torch_dtypes()[0].get(tensor.dtype)
    if dtype is None:
        raise _wrong_dtype(name, tensor.dtype)
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    if tensor.is_cuda:
        place = _Torch(tensor.device)
        strides = _in_bytes(tensor.stride(), dtype.itemsize)
        return place, DeviceView(
            tensor.data_ptr(), tuple(tensor.shape), strides, dtype, place, tensor
        )
    if not tensor.is_cpu:
        raise Refusal(ValueError, f"{name} is on {tensor.device}, and must be on the CPU or CUDA")
    if dtype is BFLOAT16:
        return _Torch(tensor.device), tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return _Torch(tensor.device), tensor.detach().numpy()


@functools.cache
def _torch_dtypes() -> tuple[dict[Any, np.dtype], dict[np.dtype, Any]]:
    """Map PyTorch's dtypes to ours, and back."""
    torch = sys.modules["torch"]
    ours = {getattr(torch, describe(d)): d for d in POOLABLE if hasattr(torch, describe(d))}
    return ours, {dtype: theirs for theirs, dtype in ours.items()}


@functools.lru_cache(maxsize=1024)
def _in_bytes(steps: Shape, itemsize: int) -> Shape:
    return tuple(step * itemsize for step in steps)


@functools.lru_cache(maxsize=1024)
def _in_elements(strides: Shape, itemsize: int) -> Shape:
    return tuple(stride // itemsize for stride in strides)


def to_numpy(name: str, array: Array) -> np.ndarray:
    """Read a small argument on the host, wherever it lives."""
    place, view = adopt(name, array)
    if place.gpu is None:
        return view
    packed, host = place.scratch(view.shape, view.dtype), np.empty(view.shape, view.dtype)
    if host.size:
        copy(view, packed)
        place.gpu.download(packed, host)
    return host


def beside(neighbour: View, table: np.ndarray) -> View:
    """Put a small NumPy array on the device that `neighbour` is on."""
    if isinstance(neighbour, np.ndarray):
        return table
    view = neighbour.place.scratch(table.shape, table.dtype)
    if table.size:
        neighbour.place.gpu.upload(table, view)
    return view
