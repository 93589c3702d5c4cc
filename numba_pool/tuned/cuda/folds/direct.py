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

from ...._engine.arrays.dtypes import like
from ...._engine.axes import coverage
from ...._engine.broadcasting import broadcast_offset
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import INNER, OUTER, WIDTH, KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ...steps import needs_of
from ..across_images import exists, later_image, lay_out_across, readable_image
from ..counts import Counts, plan_counts, window_count
from ..dimensions import POOLED, Dimension, flattened, index_type_for, is_even, list_dimensions
from ..indexing import Index, IndexType, index_along
from ..launching import BLOCK, launch_threads, power_of_two_below
from ..layout import Layout, find_result, find_window
from ..taps import Tap, as_element, find_plane, only_if
from ..vectors import channels_per_thread
from . import fractional, strips
from .access import Access, Stage

FEW_IMAGES = 4  # along an axis, below which striding over them gains little
ROUNDS = 4  # of the loop over images, at most
MANY_TAPS = 64  # in a window, from which finding it is too small a part to need several rounds
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers
NARROW = 4  # columns in a window. A wider one has the loads of a whole row in flight.
COLUMNS_AT_ONCE = 6


@functools.cache
def _kernel(
    access: Access,
    integer: IndexType,
    together: int,
    columns_at_once: int,
    find_shift: Callable[..., Triple],
) -> CudaKernel:
    accumulate, write, move, vector = access.accumulate, access.write, access.move, access.vector
    has_cval, new_states = access.has_cval, access.buffers.in_registers(together * vector)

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
        plane = find_plane(thread, layout, False)
        slabs = find_window(thread, depth, table)
        rows = find_window(thread, height, table)
        columns = find_window(thread, width, table)
        window, result = (slabs.own, rows.own, columns.own), find_result(thread, layout)
        count = window_count(result, counts, table)

        # The images that are taken together are the members of a round.
        shifts = cuda.local.array((together, 3), integer)
        image = index_along(thread, images.digit)
        while exists(image, images):
            for member in range(together):
                own_image = readable_image(image, member, images)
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
                            tap = move(row, width, x)
                            tap = only_if(tap if has_cval else as_element(tap), present)
                            weight = area * coverage(columns.own, x, width.axis)
                            for member in range(together):
                                own = shifted(tap, shifts, member)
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
def image_shift(
    image: Index, images: Dimension, plane: Tap, layout: Layout, window: Triple, second: np.ndarray
) -> Triple:
    """Tell how far a window's offset, second offset and position are from those in image 0."""
    return image * images.step, broadcast_offset(image, images.second), 0


@register_jitable
def window_shift(
    image: Index, images: Dimension, plane: Tap, layout: Layout, window: Triple, second: np.ndarray
) -> Triple:
    """Do `image_shift` for images that lie along a pooled axis, where positions differ too."""
    return image * images.step, broadcast_offset(image, images.second), image * images.position_step


@register_jitable
def shifted(tap: Tap, shifts: np.ndarray, member: int) -> Tap:
    return Tap(
        like(tap.offset + shifts[member, 0], tap.kind),
        like(tap.second + shifts[member, 1], tap.kind),
        like(tap.position + shifts[member, 2], tap.kind),
        tap.kind,
    )


def _find_images(problem: KernelProblem) -> int | None:
    """Choose the slowest of the seven axes that can serve as images."""
    for number, dimension in enumerate(list_dimensions(problem)[:INNER]):
        if is_even(dimension.axis) and dimension.axis.windows >= FEW_IMAGES:
            return number
    return None


def _has_images_or_vectors(problem: KernelProblem) -> bool:
    return _find_images(problem) is not None or channels_per_thread(problem) > 1


def _is_light(stage: Stage) -> bool:
    """Tell whether a tap takes so few registers that a thread can load a row of them at once."""
    problem = stage.problem
    is_plain = not (problem.numbers.parameter or fractional.applies(problem))
    return is_plain and stage.buffers.parts == 1


def _stage(problem: KernelProblem) -> Stage:
    return Stage(problem, needs_of(problem, problem.windows.most_taps))


def applies(problem: KernelProblem) -> bool:
    """A single image without vectors suits this kernel only if its windows are narrow boxes."""
    *rows, columns = (axis.most_taps for axis in problem.windows.axes)
    has_short_rows = columns <= NARROW and max(rows) > 1
    return _has_images_or_vectors(problem) or (has_short_rows and _is_light(_stage(problem)))


def has_tiny_windows(problem: KernelProblem) -> bool:
    """Up to 3 x 3, reading every tap is quicker than sharing parts, unless borders slow it down."""
    kernel = problem.windows.kernel
    is_tiny = max(kernel) <= 3 and math.prod(kernel) <= 9
    prefers_strips = problem.has_border and not problem.interleaved and strips.applies(problem)
    return is_tiny and _has_images_or_vectors(problem) and not prefers_strips


def plan(problem: KernelProblem) -> Kernel:
    stage = _stage(problem)
    rank = problem.windows.rank if fractional.applies(problem) else 0
    most_states = stage.states_per_thread
    vector = min(channels_per_thread(problem), most_states)
    dimensions, along = flattened(list_dimensions(problem, vector)), _find_images(problem) or OUTER
    find_shift = window_shift if along in POOLED else image_shift
    if rank:
        dimensions, along = fractional.with_samples(dimensions, rank), OUTER
        find_shift = fractional.shift_finder(rank)

    width, image_count = dimensions[WIDTH].axis, dimensions[along].axis.windows
    together, columns_at_once = most_states // 2, 1
    by_rows = _is_light(stage) and width.dilation == 1
    if width.most_taps > NARROW:
        # A thread comes back to each cache line several times. With few images, it is still there.
        together = 2 if stage.buffers.parts == 1 else 1
        columns_at_once = COLUMNS_AT_ONCE if by_rows else 1
    elif by_rows and not _has_images_or_vectors(problem):
        columns_at_once = max(width.most_taps, 1)
    together = power_of_two_below(min(together, most_states // vector, image_count))
    rounds = ROUNDS if problem.windows.most_taps < MANY_TAPS else 1

    layout, images = lay_out_across(dimensions, together, rounds, along)
    layout = layout._replace(position_origin=problem.position_origin)
    access = stage.access(vector)
    integer = index_type_for(dimensions)
    kernel = _kernel(access, integer, together, columns_at_once, find_shift)
    scalars = layout, images, plan_counts(problem, vector), problem.numbers
    launch = launch_threads(kernel, layout.threads, *scalars)
    return stage.wire(launch, problem.windows.for_kernels()[1])
