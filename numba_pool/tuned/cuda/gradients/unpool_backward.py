"""The gradient of unpooling: each source takes the gradient at the index that it was sent to.

That is two loads, of which the second must wait for the first. So threads stride `across_images`,
and keep the loads of several images in flight.
"""

import functools
import math

import numpy as np

from ...._engine.axes import STRIDED, Axis, unpooled_axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ..across_images import exists, later_image, lay_out_across, readable_image
from ..indexing import IndexType, index_along, narrow, power_of_two_below
from ..launching import launch_threads
from ..layout import Dimension, Layout, dense_dimensions, find_result, index_type_for, target_offset

TOGETHER = 8  # images
ROUNDS = 8  # of the loop over images, at most


@functools.cache
def _kernel(integer: IndexType, together: int, dtype: np.dtype) -> CudaKernel:
    bits = dtype.type

    @cuda.jit
    def take_across_images(
        grad_output: np.ndarray,
        indices: np.ndarray,
        grad_input: np.ndarray,
        layout: Layout,
        images: Dimension,
    ) -> None:
        thread, plane = integer(cuda.grid(1)), layout.pooled[0]
        if thread >= layout.threads:
            return
        channel = target_offset(thread, layout.planes)
        result = find_result(thread, layout)
        taken, image = cuda.local.array(together, bits), index_along(thread, images.digit)
        while exists(image, images):
            for member in range(together):
                own_image = readable_image(image, member, images)
                index = indices[narrow(integer(result + own_image * images.target_step))]
                is_valid = (index >= 0) & (index < plane.axis.size)
                offset = own_image * images.step + (index if is_valid else 0) * plane.step + channel
                gradient = grad_output[narrow(integer(offset))]
                taken[member] = gradient if is_valid else bits(0)
            for member in range(together):
                if exists(image, images):
                    grad_input[narrow(integer(result + image * images.target_step))] = taken[member]
                image = later_image(image, 1, images)

    return take_across_images


def plan(problem: KernelProblem) -> Kernel:
    plane = Axis(STRIDED, math.prod(problem.windows.shape), math.prod(problem.windows.out_shape), 1)
    dimensions = dense_dimensions(
        [unpooled_axis(problem.outer), plane, unpooled_axis(problem.inner)]
    )
    shape = [dimension.axis.windows for dimension in dimensions]
    together = min(TOGETHER, power_of_two_below(problem.outer))
    layout, images = lay_out_across(dimensions, [1], shape, 0, together, ROUNDS)
    kernel = _kernel(index_type_for(dimensions), together, problem.source)
    return launch_threads(kernel, layout.threads, layout, images)
