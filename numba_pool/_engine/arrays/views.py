"""An array as the package sees it, on any device: an address, and what is stored there."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from .dtypes import BFLOAT16, INT64

Shape = tuple[int, ...]
ALIGNMENT = 16  # bytes in the widest load


@dataclass(frozen=True)
class Spec:
    """An array apart from its contents. Strides are in bytes, as in NumPy."""

    shape: Shape
    strides: Shape
    dtype: np.dtype
    misalignment: int = 0  # its address, modulo `ALIGNMENT`

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def steps(self) -> Shape:
        """The strides, in elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.strides)

    @cached_property
    def flat(self) -> "Spec":
        """The memory of an array without gaps."""
        return packed((self.size,), self.dtype)

    @property
    def order(self) -> Shape:
        """The axes, from the slowest in memory to the fastest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    @property
    def regular(self) -> bool:
        """Whether kernels can use it as it is: aligned, and in this machine's byte order."""
        used = [stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1]
        aligned = math.gcd(self.misalignment, *used) % self.dtype.itemsize == 0
        return aligned and self.dtype.isnative

    def stored_like(self, other: "Spec") -> bool:
        """Tell whether each element lies where it does in `other`, and in the same form."""
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        same = all(size == 1 or ours == theirs for size, ours, theirs in axes)
        return same and self.regular and self.dtype == other.dtype


def packed(shape: Shape, dtype: np.dtype, order: Shape | None = None) -> Spec:
    """Describe an array without gaps whose axes are stored in `order`, slowest first."""
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return Spec(shape, tuple(strides), dtype)


@dataclass(slots=True, eq=False)
class View:
    spec: Spec
    place: Any  # says where work on it is queued
    pointer: int
    owner: object  # keeps the memory alive

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    @property
    def size(self) -> int:
        return self.spec.size

    def seen_as(self, spec: Spec, offset: int = 0) -> "View":
        return View(spec, self.place, self.pointer + offset, self.owner)

    def view(self, dtype: np.dtype) -> "View":
        return self if dtype is self.dtype else self.seen_as(replace(self.spec, dtype=dtype))

    def flat(self) -> "View":
        """See an array without gaps as its memory."""
        return self.seen_as(self.spec.flat)

    def numpy(self, read_only: bool = False) -> np.ndarray:
        """Make a NumPy array over the same addresses. Those of a real GPU must not be read."""
        interface = {
            "version": 3,
            "data": (self.pointer or ALIGNMENT, read_only),
            "shape": self.shape,
            "strides": self.spec.strides,
            "typestr": self.dtype.str,
        }
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))
        return array.view(BFLOAT16) if self.dtype == BFLOAT16 else array


NOTHING = View(packed((0,) * 5, INT64), None, 0, None)  # for an array that a kernel will not touch
