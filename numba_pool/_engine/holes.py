"""`keep_missing`: a last pass, which makes the result missing wherever the input is."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .. import launch
from .arrays.dtypes import BOOL
from .arrays.rounding import reader, stored
from .arrays.transfer import merged_axes
from .arrays.views import NOTHING, Shape, View, packed
from .devices import cpu
from .devices.cuda import Kernel as CudaKernel
from .devices.cuda import cuda
from .devices.gpu import Prepared
from .finishing import is_left_out
from .reduction import Numbers
from .request import Request
from .run import Kernel

REASON = "keep_missing=True asks for it"


@register_jitable
def source_of(point: int, first: int, shape: Shape, steps: Shape) -> int:
    """Find the input's element under a result. The axes are listed from the fastest on."""
    for axis in range(len(shape) - 1):
        point, index = divmod(point, shape[axis])
        first += index * steps[axis]
    return first + point * steps[-1]


@functools.cache
def _twins(read: Callable[..., float]) -> tuple[Kernel, CudaKernel]:
    """The input can be larger than the result, since a Dask task also reads around its chunk."""

    @njit
    def keep_missing_cpu(
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        output_mask: np.ndarray,
        first: int,
        shape: Shape,
        steps: Shape,
        numbers: Numbers,
    ) -> None:
        fill, length = output.dtype.type(numbers.fill), shape[0]
        for row in range(0, len(output), length):
            source = source_of(row, first, shape, steps)
            for column in range(length):
                point, element = np.uint64(row + column), np.uint64(source + column * steps[0])
                value = read(input[element])
                missing = (value != value) | is_left_out(value, numbers)
                if len(mask):
                    missing |= mask[element]
                    output_mask[point] |= missing
                output[point] = fill if missing else output[point]

    @cuda.jit
    def keep_missing_cuda(
        input: np.ndarray,
        output: np.ndarray,
        points: int,
        first: int,
        shape: Shape,
        steps: Shape,
        numbers: Numbers,
    ) -> None:
        for point in range(cuda.grid(1), points, cuda.gridsize(1)):
            value = read(input[source_of(point, first, shape, steps)])
            if value != value or is_left_out(value, numbers):
                output[point] = numbers.fill

    return keep_missing_cpu, keep_missing_cuda


def keeping_missing(
    kernel: Kernel, request: Request, arrays: dict[str, np.dtype], order: Shape
) -> Kernel:
    """Add the pass to a kernel whose `arrays` have no gaps, and are stored in `order`."""
    first, job = request.first, request.job
    assert job.anchor is not None
    source = packed(first.shape, arrays["input"], order)
    target = packed(first.shape_with(job.windows.pooled), arrays["output"], order)
    skipped = np.subtract(job.anchor, job.windows.each("before"))[-first.rank :].tolist()
    start = sum(n * source.steps[axis] for n, axis in zip(skipped, first.pooled_axes, strict=True))
    axes = merged_axes(replace(source, shape=target.shape), target) or [(1, 1, 1)]
    shape, steps, _ = zip(*axes, strict=True)
    numbers = job.reduction.typed_numbers(source.dtype, target.dtype, 1)
    on_cpu, on_gpu = _twins(reader(source.dtype))
    scalars = start, shape, steps, numbers
    prepared = Prepared(
        on_gpu, *launch.grid_stride(target.size), (target.size, *scalars), True, REASON
    )

    def run(*views: View) -> None:
        kernel(*views)
        named = dict(zip(arrays, views, strict=True))
        input, output = (
            named[name].flat().view(stored(arrays[name])) for name in ("input", "output")
        )
        if request.on_gpu:
            prepared(input, output)
            return
        mask, output_mask = (
            named.get(name, NOTHING).flat().view(BOOL).numpy() for name in ("mask", "output_mask")
        )
        cpu.run(on_cpu, (input.numpy(), mask, output.numpy(), output_mask, *scalars), False)

    return run
