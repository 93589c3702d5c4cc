"""Copies between views on one device: for other strides, byte orders and element types."""

import functools
from typing import Any

import numpy as np

from . import launch
from ._cuda import cuda
from ._device import DeviceView, Prepared
from ._dtypes import BITS, as_bits, convert_on_host, decoder, encoder


def is_regular(view: Any) -> bool:
    """Tell whether kernels can use a view as it is: aligned, and in this machine's byte order."""
    if isinstance(view, np.ndarray):
        return view.dtype.isnative and view.flags.aligned
    address_bits = view.pointer
    for stride in view.strides:
        address_bits |= stride
    return view.dtype.isnative and address_bits % view.dtype.itemsize == 0


def copy(source: Any, target: Any) -> None:
    """Copy one view into another of the same shape, converting the elements.

    On a GPU, a view that is not regular can only be copied to or from its own element type.
    """
    if isinstance(source, np.ndarray):
        convert_on_host(source, target)
        return
    if not source.size:
        return
    if not (is_regular(source) and is_regular(target)):
        source, target = _as_bytes(source), _as_bytes(target)
    elif source.dtype == target.dtype:
        source, target = as_bits(source), as_bits(target)

    # Walk in the order that the target is stored in, so that its writes coalesce.
    axes = sorted(range(len(target.shape)), key=lambda axis: abs(target.strides[axis]))
    shape = (*(target.shape[axis] for axis in axes), 1)
    source_span, source_start, source_steps = _flatten(source, axes)
    target_span, target_start, target_steps = _flatten(target, axes)
    scalars = target.size, shape, source_start, source_steps, target_start, target_steps
    kernel = _copy_kernel(decoder(source.dtype), encoder(target.dtype))
    Prepared(kernel, *launch.grid_stride(target.size), scalars, flat=True)(source_span, target_span)


def _as_bytes(view: DeviceView) -> DeviceView:
    """Add an axis that runs through each element's bytes, in native order."""
    size = view.dtype.itemsize
    step, offset = (1, 0) if view.dtype.isnative else (-1, size - 1)
    return view.restride((*view.shape, size), (*view.strides, step), offset).view(BITS[1])


def _flatten(view: DeviceView, axes: list[int]) -> tuple[DeviceView, int, tuple[int, ...]]:
    """Give the memory that a view spans, where in it the view starts, and its steps."""
    size = view.dtype.itemsize
    steps = [view.strides[axis] // size for axis in axes]
    reaches = [step * (view.shape[axis] - 1) for axis, step in zip(axes, steps, strict=True)]
    start = -sum(reach for reach in reaches if reach < 0)
    span = view.restride((sum(map(abs, reaches)) + 1,), (size,), -start * size)
    return span, start, (*steps, 0)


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
