"""Reading the array of a library that we do not know, by whichever protocol it offers.

On a GPU these are DLPack and the CUDA Array Interface; on the host, NumPy's own and DLPack.
"""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..devices.gpu import dlpack_view
from ..errors import Refusal
from . import columns, metadata
from .views import Shape, packed

# DLPack's numbers for kinds of memory.
_ON_HOST = {1, 3}  # ordinary, and pinned by CUDA
_ON_CUDA = {2, 13}  # ordinary, and managed
_LEGACY_STREAM = 1  # CUDA's default stream, as both protocols spell it
_MOST_AXES = 64  # that NumPy allows
_NUMPY_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__"
_MASKLESS = int, float, complex, str, bytes, range, np.generic
_USUAL = {bool, int, float, np.ndarray}


class Loan(NamedTuple):
    """An array on a GPU, as its library describes it. Strides are in bytes."""

    pointer: int
    shape: Shape
    strides: Shape
    dtype: np.dtype
    stream: int  # whose work so far must end before the array is used, or 0 for none
    read_only: bool
    keeper: object = None  # the memory is valid while this lives


class DLPackOnly:
    """Hides an array's other protocols, which may give a copy."""

    def __init__(self, array: Any) -> None:
        self.array, self.versioned = array, False

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        self.versioned = "dltensor_versioned" in repr(capsule)
        return capsule


def on_gpu(name: str, array: Any) -> Loan | None:
    """Describe an array if it is on a CUDA device."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None and interface.get("mask") is not None:
        raise _masked(name)
    # Before version 3 the interface could not say when its data is ready, which DLPack can.
    if (interface is None or interface.get("version", 0) < 3) and _memory_kind(array) in _ON_CUDA:
        offer = DLPackOnly(array)
        try:
            view = dlpack_view(offer, _LEGACY_STREAM)
            shape, dtype = tuple(view.shape), view.dtype
        except (BufferError, NotImplementedError, TypeError) as error:
            raise _unreadable(name, error) from None
        strides = tuple([step * dtype.itemsize for step in view.strides or ()])
        # Nor could DLPack, before it had versions, say that an array may be written.
        read_only = view.readonly or (interface["data"][1] if interface else not offer.versioned)
        strides = strides or packed(shape, dtype).strides
        return Loan(view.ptr, shape, strides, dtype, _LEGACY_STREAM, read_only, view)
    if interface is None:
        return None
    pointer, read_only = interface["data"]
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    strides = tuple(map(int, interface.get("strides") or packed(shape, dtype).strides))
    return Loan(pointer or 0, shape, strides, dtype, interface.get("stream") or 0, read_only)


def on_host(name: str, array: Any) -> np.ndarray:
    """Convert as `np.asarray` does, but drop no mask or other metadata, and know DLPack too."""
    if isinstance(array, np.ma.MaskedArray):
        raise _masked(name)
    try:
        return np.asarray(_unmasked(name, array, _MOST_AXES))
    except (TypeError, ValueError) as error:
        problem = f"{name} is not an array: {str(error).rstrip('.')}"
        raise Refusal(TypeError if isinstance(error, TypeError) else ValueError, problem) from None


def _unmasked(name: str, value: Any, axes: int) -> Any:
    """Give an array, or nested lists of arrays and numbers, in which no element is masked."""
    if isinstance(value, _MASKLESS):
        return value
    if type(value) not in (list, tuple):
        _check_mask(name, value)
        metadata.check_bare(name, value)
        if metadata.is_labelled(value):
            return _unmasked(name, value.data, axes)
        if columns.has_columns(value):
            return columns.as_array(value)
    if _is_read_by_item(value):
        if not axes:
            raise ValueError("its sequences are nested too deeply")
        kinds = set(map(type, value)) - _USUAL
        if not kinds or all(issubclass(kind, _MASKLESS) for kind in kinds):
            return value
        return [_unmasked(name, item, axes - 1) for item in value]
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.clone()  # a tensor that NumPy has seen can never be resized again
    array = np.asanyarray(value)  # a netCDF variable, for one, turns into a masked array
    _check_mask(name, array)
    if array.dtype == object and not array.ndim and hasattr(value, "__dlpack__"):
        return _from_dlpack(name, value)
    # NumPy keeps what has the interface as the base of its array, and ignores this entry.
    if array.base is value and getattr(value, "__array_interface__", {}).get("mask") is not None:
        raise _masked(name)
    return np.asarray(array)


def _check_mask(name: str, value: Any) -> None:
    mask = np.ma.getmask(value)
    if isinstance(mask, np.ndarray | np.bool_ | bool) and np.count_nonzero(mask):
        raise _masked(name)


def _is_read_by_item(value: Any) -> bool:
    """Tell whether NumPy takes a value for a sequence, for want of a way to read it whole."""
    if type(value) in (list, tuple):
        return True
    if isinstance(value, Mapping) or any(hasattr(value, mark) for mark in _NUMPY_PROTOCOLS):
        return False
    with contextlib.suppress(TypeError):
        memoryview(value)
        return False
    with contextlib.suppress(TypeError):
        return len(value) >= 0 and hasattr(value, "__getitem__")
    return False


def _from_dlpack(name: str, array: Any) -> np.ndarray:
    if (kind := _memory_kind(array)) is not None and kind not in _ON_HOST:
        problem = f"{name} is on DLPack's device type {int(kind)}, and must be on the CPU or CUDA"
        raise Refusal(ValueError, problem)
    try:
        return np.from_dlpack(DLPackOnly(array))  # NumPy 1 looks for the method on the type
    except (BufferError, RuntimeError) as error:
        raise _unreadable(name, error) from None


def _memory_kind(array: Any) -> int | None:
    try:
        return array.__dlpack_device__()[0]
    except (AttributeError, BufferError, TypeError, ValueError):  # it has no one device to name
        return None


def _masked(name: str) -> Refusal:
    hint = (
        "reduce_windows and moving leave out the masked elements of an np.ma array. Elsewhere, say "
        "what they count as, with np.ma.masked_array(data, mask).filled(value)."
    )
    return Refusal(TypeError, f"{name} is a masked array, whose mask would be lost", hint)


def _unreadable(name: str, error: Exception) -> Refusal:
    return Refusal(TypeError, f"{name} cannot be read through DLPack: {str(error).rstrip('.')}")
