"""The arrays that a traced kernel is handed: they look like Numba's, and tell the tracer."""

import math
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ._events import spell
from ._warps import Undefined


class Memory:
    """One array: a kernel's argument, or a shared or local array.

    A flat kernel indexes `data`, which is 1d, but its accesses are reported in `shaped`.
    """

    def __init__(
        self, name: str, data: np.ndarray, space: str = "global", shaped: np.ndarray | None = None
    ) -> None:
        self.name, self.data, self.space = name, data, space
        self.pointer, self.flat = data.ctypes.data, shaped is not None
        self.shaped = data if shaped is None else shaped

    def element(self, index: tuple[int, ...]) -> tuple[int, ...]:
        if not self.flat:
            return index
        offset = index[0] * self.data.itemsize
        axes = zip(self.shaped.shape, self.shaped.strides, strict=True)
        return tuple([offset // stride % size if stride else 0 for size, stride in axes])

    def address(self, index: tuple[int, ...]) -> int:
        return self.pointer + sum(map(operator.mul, index, self.data.strides))

    def allocation(self) -> int:
        """Find where the allocation starts. On a GPU that is the start of a sector."""
        holder: Any = self.shaped
        start = self.pointer
        while holder is not None:
            if isinstance(holder, np.ndarray):
                start = min(start, holder.ctypes.data)
            holder = getattr(holder, "base", getattr(holder, "owner", None))
        return start


class TracedArray:
    """A view of a `Memory`. Each of the memory's axes is fixed at an int, or is still a range."""

    __slots__ = ("_axes", "_machine", "_memory", "_outside", "_wrapped", "shape")

    def __init__(
        self,
        machine: Any,
        memory: Memory,
        axes: tuple[Any, ...] | None = None,
        outside: bool = False,
        wrapped: bool = False,
    ) -> None:
        self._machine, self._memory = machine, memory
        self._axes = tuple(map(range, memory.data.shape)) if axes is None else axes
        # To take a row that does not exist is harmless until an element of it is touched.
        self._outside, self._wrapped = outside, wrapped
        self.shape = tuple([len(axis) for axis in self._axes if type(axis) is range])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._memory.data.dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        axes = zip(self._axes, self._memory.data.strides, strict=True)
        return tuple(axis.step * stride for axis, stride in axes if type(axis) is range)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    @property
    def flat(self) -> "_Flat":
        return _Flat(self)

    def sum(self, axis: Any = None, **options: Any) -> Any:
        if axis is not None:
            return np.asarray(self).sum(axis)
        return sum(self[index] for index in np.ndindex(self.shape))

    def mean(self, **options: Any) -> Any:
        total = self.sum(**options)
        return total / (self.size // np.size(total))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise NotImplementedError(
            f"The tracer cannot follow {self._memory.name}.{name}: index one element at a time."
        )

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise NotImplementedError(
            f"The tracer cannot follow NumPy through {self._memory.name}: "
            "index one element at a time."
        )

    def __getitem__(self, key: Any) -> Any:
        return self._read(key, sys._getframe(1))

    def _read(self, key: Any, frame: Any) -> Any:
        axes, whole, outside, wrapped = self._resolve(key)
        if not whole:
            return type(self)(self._machine, self._memory, axes, outside, wrapped)
        return self._machine.touch("read", self._memory, axes, outside, wrapped, frame)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._change("write", key, lambda old, new: new, value, sys._getframe(1))

    def _change(self, kind: str, key: Any, combine: Any, value: Any, frame: Any) -> Any:
        """Store ``combine(old, value)`` in an element, or in each of a slice, and give `old`."""
        axes, whole, outside, wrapped = self._resolve(key)
        if whole:
            if type(value) is Undefined and self._memory.space != "local":
                target = spell(self._memory.name, axes)
                self._machine.blame(f"stores an undefined value in {target}: {value.origin}")
            new = _cast(value, self.dtype)
            return self._machine.touch(
                kind, self._memory, axes, outside, wrapped, frame, lambda old: combine(old, new)
            )
        if kind == "atomic":
            raise TypeError(f"An atomic needs {self.ndim} indices into {self._memory.name}.")
        if self._machine.mode.as_compiled and isinstance(value, TracedArray | np.ndarray):
            raise TypeError("on a GPU, a slice cannot be given an array")
        view = TracedArray(self._machine, self._memory, axes, outside, wrapped)
        for index in range(len(view)):
            part = value[index] if isinstance(value, TracedArray | tuple | np.ndarray) else value
            view._change(kind, index, combine, part, frame)
        return None

    def _resolve(self, key: Any) -> tuple[tuple[Any, ...], bool, bool, bool]:
        """Apply an index. Give the new axes, whether they name one element, and what is amiss."""
        keys = key if type(key) is tuple else (key,)
        if len(keys) > len(self.shape):
            name = self._memory.name
            raise IndexError(f"{len(keys)} indices are too many for {name} of shape {self.shape}")
        axes, used, whole = [], 0, len(keys) == len(self.shape)
        outside, wrapped = self._outside, self._wrapped
        for axis in self._axes:
            if type(axis) is range and used < len(keys):
                index = keys[used]
                used += 1
                if type(index) is slice:
                    bounds = map(as_bound, (index.start, index.stop, index.step))
                    axis, whole = axis[slice(*bounds)], False
                else:
                    index = index if type(index) is int else self._whole_number(index)
                    if -len(axis) <= index < 0 and not self._memory.flat:
                        index, wrapped = index + len(axis), True
                    outside = outside or not 0 <= index < len(axis)
                    axis = axis.start + index * axis.step
            axes.append(axis)
        return tuple(axes), whole, outside, wrapped

    def _whole_number(self, index: Any) -> int:
        if isinstance(index, float | np.floating):
            name = self._memory.name
            raise TypeError(f"{name} is indexed with the float {index}: divide with //, not /")
        return operator.index(index)


class _Flat:
    """``array.flat``: the elements, counted row by row."""

    def __init__(self, array: TracedArray) -> None:
        self._array = array

    def _key(self, index: Any) -> tuple[int, ...]:
        key = [self._array._whole_number(index)]
        for size in self._array.shape[:0:-1]:
            key[:1] = divmod(key[0], size)
        return tuple(key)

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        return np.asarray(self._array).ravel()

    def __getitem__(self, index: Any) -> Any:
        return self._array._read(self._key(index), sys._getframe(1))

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array._change(
            "write", self._key(index), lambda old, new: new, value, sys._getframe(1)
        )


class WholeArray(TracedArray, NDArrayOperatorsMixin):
    """An array of an ``@njit`` kernel, which may hand it to NumPy. That reads every element."""

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        copy = np.array([self[index] for index in np.ndindex(self.shape)], self.dtype)
        copy.flags.writeable = False  # a write to it would go unseen
        return copy.reshape(self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (target,) = options.pop("out", (None,))
        plain = [np.asarray(a) if isinstance(a, WholeArray) else a for a in inputs]
        result = getattr(ufunc, method)(*plain, **options)
        if target is None:
            return result
        target[:] = np.broadcast_to(result, target.shape)
        return target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def fill(self, value: Any) -> None:
        self[:] = value


def as_bound(value: Any) -> Any:
    """Convert a bound of a range or a slice. Compiled code takes a float, and cuts it short."""
    return int(value) if isinstance(value, float | np.floating) else value


def _cast(value: Any, dtype: np.dtype) -> Any:
    """Convert as a store does in compiled code, where an integer wraps instead of raising."""
    if type(value) is dtype.type:
        return value
    if not isinstance(value, int | float | complex | np.generic):
        raise TypeError(f"An element must be given a number, not {type(value).__name__}")
    return np.asarray(value).astype(dtype)[()]
