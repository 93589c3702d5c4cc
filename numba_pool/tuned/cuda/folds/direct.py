"""Any fold of small windows: a thread reads every tap of its window, in image after image.

This is the kernel for the pooling in a network, and for blocks of a few elements. It is the
reference kernel's loop over a box, made faster in two ways. Threads stride `across_images`, so
they find a window once and keep several loads in flight. And where channels lie side by side, a
thread takes several of them with each of its `vectors`.

The innermost loop runs over images, so one compiled kernel serves windows of every size.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.axes import FRACTIONAL, coverage
from ...._engine.broadcasting import Broadcast, broadcast_offset
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import INNER, OUTER, KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple, fractional_corner
from ...steps import needs_of
from ..across_images import exists, later_image, lay_out_across, readable_image
from ..counts import Counts, plan_counts, window_count
from ..indexing import Index, IndexType, index_along, power_of_two_below
from ..launching import BLOCK, launch_threads
from ..layout import (
    POOLED,
    Dimension,
    Layout,
    Span,
    Tap,
    find_plane,
    find_result,
    find_window,
    flattened,
    index_type_for,
    is_even,
    list_dimensions,
    only_if,
    origin,
    shifted,
)
from . import strips
from .access import Access, Stage
from .registers import channels_per_thread, states_per_thread

FEW_IMAGES = 4  # along an axis, below which striding over them gains little
ROUNDS = 4  # of the loop over images, at most
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers
NARROW = 4  # columns in a window. A wider one has the loads of a whole row in flight.
COLUMNS_AT_ONCE = 6
WIDE_TOGETHER = 2
ROW_LOADS = 16


@functools.cache
def _kernel(
    access: Access, integer: IndexType, together: int, columns_at_once: int, fractional_rank: int
) -> CudaKernel:
    accumulate, write, move, vector = access.accumulate, access.write, access.move, access.vector
    new_states = access.buffers.in_registers(together * vector)
    find_shift = _fractional_shift(fractional_rank) if fractional_rank else _image_shift

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def fold_across_images(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: Layout,
        images: Dimension,
        counts: Counts,
        numbers: Numbers,
    ) -> None:
        source, target, thread = (input, second), (output, indices), integer(cuda.grid(1))
        if thread >= layout.threads:
            return
        depth, height, width = layout.pooled
        plane = find_plane(origin(thread, layout), thread, layout.planes, False)
        slabs = find_window(thread, depth, table)
        rows = find_window(thread, height, table)
        columns = find_window(thread, width, table)
        result = find_result(thread, layout)
        count = window_count(result, counts, table)

        shifts = cuda.local.array((together, 3), integer)
        image = index_along(thread, images.digit)
        while exists(image, images):
            for member in range(together):
                own_image, window = readable_image(image, member, images), (slabs, rows, columns)
                shift = find_shift(own_image, images, plane, layout, window, second)
                shifts[member, 0], shifts[member, 1], shifts[member, 2] = shift

            states, z = new_states(), slabs.start
            while z < slabs.stop:
                slab, y = move(plane, depth, z), rows.start
                thickness = coverage(slabs.own, z, depth.axis)
                while y < rows.stop:
                    row, x = move(slab, height, y), columns.start
                    area = thickness * coverage(rows.own, y, height.axis)
                    while x < columns.stop:
                        for column in range(columns_at_once):
                            present = (column == 0) | (x < columns.stop)
                            tap = only_if(move(row, width, x), present)
                            weight = area * coverage(columns.own, x, width.axis)
                            for member in range(together):
                                own = shifted(
                                    tap, shifts[member, 0], shifts[member, 1], shifts[member, 2]
                                )
                                accumulate(states, member * vector, source, own, weight, numbers)
                            x = integer(x + width.axis.dilation)
                    y = integer(y + height.axis.dilation)
                z = integer(z + depth.axis.dilation)

            for member in range(together):
                if exists(image, images):
                    offset = integer(result + image * images.target_step)
                    write(target, offset, states, member * vector, count, numbers)
                image = later_image(image, 1, images)

    return fold_across_images


@register_jitable
def _image_shift(
    image: Index,
    images: Dimension,
    plane: Tap,
    layout: Layout,
    window: tuple[Span, ...],
    second: np.ndarray,
) -> Triple:
    """Tell how far a window's offset, second offset and position are from those in image 0."""
    return image * images.step, broadcast_offset(image, images.second), 0


@functools.cache
def _fractional_shift(rank: int) -> Callable[..., Triple]:
    """Fractional windows start where their plane's samples say. Those are the second input."""

    @register_jitable
    def find_shift(
        image: Index,
        images: Dimension,
        plane: Tap,
        layout: Layout,
        window: tuple[Span, ...],
        samples: np.ndarray,
    ) -> Triple:
        first = plane.second + image * images.second.step
        own = samples[first], samples[first + min(1, rank - 1)], samples[first + 2 * (rank // 3)]
        depth, height, width = layout.pooled
        front, top, left = fractional_corner(
            (window[0].own, window[1].own, window[2].own),
            own,
            (depth.axis.size, height.axis.size, width.axis.size),
            (depth.axis.windows, height.axis.windows, width.axis.windows),
            (depth.axis.kernel, height.axis.kernel, width.axis.kernel),
        )
        position = left + (top * height.position_step if rank > 1 else 0)
        position += front * depth.position_step if rank > 2 else 0
        return image * images.step + position * width.step, 0, position

    return find_shift


def is_fractional(problem: KernelProblem) -> bool:
    return problem.windows.axes[2].kind == FRACTIONAL


def _find_images(problem: KernelProblem) -> int | None:
    """Choose the slowest of the seven axes that can serve as images."""
    carries_position = problem.with_indices or problem.reducer.gives_position
    for number, dimension in enumerate(list_dimensions(problem)[:INNER]):
        shifts_position = carries_position and number in POOLED
        if is_even(dimension.axis) and dimension.axis.windows >= FEW_IMAGES and not shifts_position:
            return number
    return None


def applies(problem: KernelProblem) -> bool:
    """There must be images to stride over, or vectors to load."""
    return _find_images(problem) is not None or channels_per_thread(problem) > 1


def has_tiny_windows(problem: KernelProblem) -> bool:
    """Up to 3 x 3, reading every tap is quicker than sharing parts, unless borders slow it down."""
    kernel = problem.windows.kernel
    is_tiny = max(kernel) <= 3 and math.prod(kernel) <= 9
    return is_tiny and applies(problem) and not (problem.has_border and strips.applies(problem))


def plan(problem: KernelProblem) -> Kernel:
    stage = Stage(problem, needs_of(problem, problem.windows.most_taps))
    rank = problem.windows.rank if is_fractional(problem) else 0
    most_states = states_per_thread(stage)
    vector = min(channels_per_thread(problem), most_states)
    dimensions, along = flattened(list_dimensions(problem, vector)), _find_images(problem) or OUTER
    if rank:
        along = OUTER
        for number, step in (OUTER, problem.inner * rank), (INNER, rank):
            length = dimensions[number].axis.size
            dimensions[number] = dimensions[number]._replace(second=Broadcast(1, length, step))

    # A thread comes back to each cache line of a wide window several times. With fewer images at
    # once, the line is still there.
    width = dimensions[POOLED[2]].axis
    is_wide = width.most_taps > NARROW
    together = (
        WIDE_TOGETHER
        if is_wide
        else min(most_states // 2, power_of_two_below(ROW_LOADS // min(width.stride, NARROW)))
    )
    together = max(min(together, most_states // vector), 1)
    shape = [dimension.axis.windows for dimension in dimensions]
    together = min(together, power_of_two_below(shape[along]))
    is_light = stage.buffers.parts == 1 and not (problem.numbers.parameter or rank)
    columns_at_once = COLUMNS_AT_ONCE if is_wide and is_light and width.dilation == 1 else 1

    layout, images = lay_out_across(dimensions, POOLED, shape, along, together, ROUNDS)
    layout = layout._replace(position_origin=problem.position_origin)
    access = stage.access(vector)
    integer = index_type_for(dimensions)
    kernel = _kernel(access, integer, together, columns_at_once, rank)
    scalars = layout, images, plan_counts(problem, vector), problem.numbers
    launch = launch_threads(kernel, layout.threads, *scalars)
    return stage.wire(launch, problem.windows.for_kernels()[1])
