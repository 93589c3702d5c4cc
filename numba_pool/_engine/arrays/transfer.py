"""Copies: to other strides, byte orders and element types, and of small tables between devices."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..devices.cuda import cuda
from ..devices.gpu import Prepared
from .dtypes import BITS, BOOL, convert_on_host, decoder, encoder, native, stored_as
from .libraries import Array, Place, adopt, view_of
from .views import Shape, Spec, View, packed

Copy = Callable[[View, View], None]
BLOCK, EACH = 256, 4  # threads, and elements for each


def plan_copy(source: Spec, target: Spec, on_gpu: bool) -> Copy:
    """Give a function that copies one array into another of its shape, converting the elements."""
    if not (on_gpu and source.size):
        return lambda source, target: convert_on_host(source.numpy(), target.numpy())
    same_type, read, write = native(source.dtype) == native(target.dtype), 0, 0
    if source.regular and target.regular:
        if same_type:
            source, target = (replace(s, dtype=BITS[s.dtype.itemsize]) for s in (source, target))
    elif same_type:
        (source, read), (target, write) = _as_bytes(source), _as_bytes(target)
    else:  # a GPU converts only aligned, native elements
        clean = packed(source.shape, native((target if source.regular else source).dtype))
        return _by_way_of(clean, plan_copy(source, clean, True), plan_copy(clean, target, True))

    axes = merged_axes(source, target) or [(1, 0, 0)]
    shape, source_steps, target_steps = zip(*axes, strict=True)
    source_span, source_start = _span(shape, source_steps, source.dtype)
    target_span, target_start = _span(shape, target_steps, target.dtype)
    read -= source_start * source.dtype.itemsize
    write -= target_start * target.dtype.itemsize
    count = np.uint32 if target.size < 2**31 else np.int64  # a GPU divides in software
    element: Any = (BITS[1] if source.dtype == BOOL else stored_as(source.dtype)).type
    kernel = _copy_kernel(decoder(source.dtype), encoder(target.dtype), count, element)
    threads = -(-target.size // EACH)
    grid, block = (-(-threads // BLOCK), 1, 1), (min(threads, BLOCK), 1, 1)
    scalars = target.size, shape, source_start, source_steps, target_start, target_steps
    launch = Prepared(kernel, grid, block, scalars, True, "the kernel takes another order or type")
    return lambda source, target: launch(
        source.seen_as(source_span, read), target.seen_as(target_span, write)
    )


def _by_way_of(spec: Spec, first: Copy, second: Copy) -> Copy:
    def copy(source: View, target: View) -> None:
        between = source.place.scratch(spec)
        first(source, between)
        second(between, target)

    return copy


def _as_bytes(spec: Spec) -> tuple[Spec, int]:
    """Add an axis that runs through each element's bytes in native order, and say where from."""
    size = spec.dtype.itemsize
    step, offset = (1, 0) if spec.dtype.isnative else (-1, size - 1)
    return Spec((*spec.shape, size), (*spec.strides, step), BITS[1]), offset


def merged_axes(source: Spec, target: Spec) -> list[tuple[int, int, int]]:
    """List each axis's size and its two steps, joining any that are neighbours on both sides.

    They are in the target's order, fastest first, so that a GPU's writes coalesce.
    """
    axes: list[tuple[int, int, int]] = []
    for axis in reversed(target.order):
        size, read, written = source.shape[axis], source.steps[axis], target.steps[axis]
        if axes and (read, written) == (axes[-1][0] * axes[-1][1], axes[-1][0] * axes[-1][2]):
            axes[-1] = axes[-1][0] * size, *axes[-1][1:]
        elif size > 1:
            axes.append((size, read, written))
    return axes


def _span(shape: Shape, steps: Shape, dtype: np.dtype) -> tuple[Spec, int]:
    """Give the memory that an array spans, and where in it the array starts."""
    reaches = [step * (size - 1) for size, step in zip(shape, steps, strict=True)]
    return packed((sum(map(abs, reaches)) + 1,), dtype), -sum(min(reach, 0) for reach in reaches)


@functools.cache
def _copy_kernel(decode: Any, encode: Any, count_type: Any, element: Any) -> Any:
    @cuda.jit
    def copy_cuda(
        source: np.ndarray,
        target: np.ndarray,
        count: int,
        shape: tuple[int, ...],
        source_start: int,
        source_steps: tuple[int, ...],
        target_start: int,
        target_steps: tuple[int, ...],
    ) -> None:
        """A thread reads all its elements before it writes any, so that their loads overlap."""
        first, gap = cuda.blockIdx.x * cuda.blockDim.x * EACH + cuda.threadIdx.x, cuda.blockDim.x
        held, writes = cuda.local.array(EACH, element), cuda.local.array(EACH, np.int64)
        for each in range(EACH):
            read, write, rest = source_start, target_start, min(first + each * gap, count - 1)
            for axis in range(len(shape)):
                slower: Any = 0
                if axis < len(shape) - 1:
                    slower = np.int64(count_type(rest) // count_type(shape[axis]))
                place, rest = rest - slower * shape[axis], slower
                read += place * source_steps[axis]
                write += place * target_steps[axis]
            held[each], writes[each] = source[read], write
        for each in range(EACH):
            if first + each * gap < count:
                target[writes[each]] = encode(decode(held[each]))

    return copy_cuda


def to_numpy(name: str, array: Array) -> np.ndarray:
    """Read a small argument on the host, wherever it lives."""
    view = view_of(adopt(name, array))
    if view.place.gpu is None:
        return view.numpy()
    dense = view.place.scratch(packed(view.shape, native(view.dtype)))
    host = np.empty(dense.shape, dense.dtype)
    if host.size:
        plan_copy(view.spec, dense.spec, True)(view, dense)
        view.place.gpu.download(dense, host)
    return host


def upload(place: Place, table: np.ndarray) -> View:
    """Put a small NumPy array, which is in C order, on the device of `place`."""
    spec = packed(table.shape, table.dtype)
    if place.gpu is None or not table.size:  # an empty one is never read, so any address will do
        return View(spec, place, table.ctypes.data, table)
    view = place.scratch(spec)
    place.gpu.upload(table, view)
    return view
