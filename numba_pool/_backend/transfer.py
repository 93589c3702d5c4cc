"""Copies: to other strides, byte orders and element types, and of small tables between devices."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array, Place, adopt, view_of
from .cuda import cuda
from .device import Prepared
from .dtypes import BITS, convert_on_host, decoder, encoder, native
from .views import Shape, Spec, View, packed

Copy = Callable[[View, View], None]
BLOCK = 256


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

    # Walk in the order that the target is stored in, so that its writes coalesce.
    axes = target.order[::-1]
    shape = (*(target.shape[axis] for axis in axes), 1)
    (source_span, *reading), (target_span, *writing) = _span(source, axes), _span(target, axes)
    read -= reading[0] * source.dtype.itemsize
    write -= writing[0] * target.dtype.itemsize
    kernel = _copy_kernel(decoder(source.dtype), encoder(target.dtype))
    grid, block = (min(-(-target.size // BLOCK), 2**31 - 1), 1, 1), (min(target.size, BLOCK), 1, 1)
    reason = "the kernel takes another memory order or type"
    launch = Prepared(kernel, grid, block, (target.size, shape, *reading, *writing), True, reason)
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


def _span(spec: Spec, axes: Shape) -> tuple[Any, ...]:
    """Give the memory that an array spans, where in it the array starts, and its steps."""
    steps = [spec.steps[axis] for axis in axes]
    reaches = [step * (spec.shape[axis] - 1) for axis, step in zip(axes, steps, strict=True)]
    start = -sum(reach for reach in reaches if reach < 0)
    return packed((sum(map(abs, reaches)) + 1,), spec.dtype), start, (*steps, 0)


@functools.cache
def _copy_kernel(decode: Any, encode: Any) -> Any:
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
        for element in range(cuda.grid(1), count, cuda.gridsize(1)):
            read, write, rest = source_start, target_start, element
            for axis in range(len(shape)):
                read += rest % shape[axis] * source_steps[axis]
                write += rest % shape[axis] * target_steps[axis]
                rest //= shape[axis]
            target[write] = encode(decode(source[read]))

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
    if place.gpu is None:
        return View(spec, place, table.ctypes.data, table)
    view = place.scratch(spec)
    if table.size:
        place.gpu.upload(table, view)
    return view
