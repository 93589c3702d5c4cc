"""`argmax` and `argmin`: any fold kernel finds each winner, and a last pass numbers it.

Windows that overlap share their states, so a state cannot know where in a window its element lies.
It carries a position that grows steadily across the array instead. Taking away the position of a
window's first tap leaves the number that the caller wants::

    positions     0   1   2   3   4
    values        3   9   1   4   7
                      '-------'          the winner is at 1, the window starts at 1: 0
                          '-------'      the winner is at 4, the window starts at 2: 2
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .._engine.arrays.dtypes import INT64
from .._engine.arrays.rounding import converter, stored
from .._engine.arrays.transfer import upload
from .._engine.arrays.views import View, packed
from .._engine.axes import PADDING, STRIDED, Axes, Axis, count_taps, window
from .._engine.devices.cuda import Kernel as CudaKernel
from .._engine.devices.cuda import cuda
from .._engine.problem import KernelProblem
from .._engine.run import Kernel
from ..intervals import Triple
from .cpu.threads import runner
from .cuda.boxes import Interior, find_interior_corner, list_interiors
from .cuda.dimensions import dense_dimensions, index_type_for, list_dimensions
from .cuda.indexing import IndexType
from .cuda.launching import launch_threads

REASON = "each position is then counted from its own window's first tap"
TASK = 2**13  # results that a thread of the CPU numbers at a time


class Layout(NamedTuple):
    """The pooled axes in the order of memory, and how positions and results run along them."""

    axes: Axes
    scan: Triple  # the same axes in the caller's order
    steps: Triple  # from one element's position to the next
    origin: int
    pitches: Triple  # from one result to the next, in memory
    # Whether a difference of positions counts taps. It does unless windows have gaps, or their
    # rows are cut short.
    counts_taps: int


@register_jitable
def pixels_per_task(channels: int) -> int:
    return max(TASK // channels, 1)


@register_jitable
def window_index(point: int, layout: Layout, axis: int) -> int:
    windows = layout.axes[axis].windows
    return point // layout.pitches[axis] % windows if windows > 1 else 0


@register_jitable
def first_position(index: int, axis: int, layout: Layout, table: np.ndarray) -> int:
    """Give what one axis adds to the position of a window's first tap."""
    return window(index, layout.axes[axis], table)[0] * layout.steps[axis]


@register_jitable
def alike_windows(index: int, axis: Axis, table: np.ndarray) -> int:
    """Count the windows, from this one on, that are whole and evenly spaced. Give at least 1."""
    if axis.kind == STRIDED and axis.border != PADDING:
        return axis.windows - index
    if axis.kind != STRIDED or count_taps(index, axis, table) < axis.kernel:
        return 1
    room = axis.size - window(index, axis, table)[1]
    return min(max(room // axis.stride + 1, 1), axis.windows - index)


@register_jitable
def taps_before(distance: int, taps: Triple, layout: Layout) -> int:
    """Count the taps before one whose position is `distance` from the first's, in a cut window."""
    number = 0
    dilations = layout.axes[0].dilation, layout.axes[1].dilation, layout.axes[2].dilation
    for axis in layout.scan:
        if taps[axis] > 1:  # dividing is slow, and seldom needed along all three axes
            offset, distance = divmod(distance, layout.steps[axis])
            number = number * taps[axis] + offset // dilations[axis]
    return number


@functools.cache
def _twins(convert: Callable[..., int], integer: IndexType) -> tuple[Kernel, CudaKernel]:
    """`winners` holds each window's winning position, or -1. It may be `output` itself.

    With a footprint, `picked` counts the taps that it picks before each tap of the box.
    """

    @njit(_nrt=False)  # counting references to the tables would take most of the time
    def number_winners_cpu(
        task: int,
        winners: np.ndarray,
        output: np.ndarray,
        table: np.ndarray,
        picked: np.ndarray,
        layout: Layout,
        full: int,
    ) -> None:
        """In a window of `full` taps, a difference of positions always counts taps."""
        (depth, height, width), zero = layout.axes, output.dtype.type(0)
        inner = layout.pitches[2]
        per_task, step = pixels_per_task(inner), width.stride * layout.steps[2]
        pixel, stop = task * per_task, min((task + 1) * per_task, len(output) // inner)
        x = pixel % width.windows
        while pixel < stop:
            z, y = window_index(pixel * inner, layout, 0), window_index(pixel * inner, layout, 1)
            corner = layout.origin + first_position(z, 0, layout, table)
            corner += first_position(y, 1, layout, table)
            slabs, rows = count_taps(z, depth, table), count_taps(y, height, table)
            while x < width.windows and pixel < stop:
                first = corner + first_position(x, 2, layout, table)
                taps = slabs, rows, count_taps(x, width, table)
                counts_taps = layout.counts_taps or slabs * rows * taps[2] == full
                run = min(alike_windows(x, width, table), stop - pixel)
                channel = 0
                for point in range(np.uint64(pixel * inner), np.uint64((pixel + run) * inner)):
                    number = winners[point]
                    if number >= 0:
                        number -= first
                        number = number if counts_taps else taps_before(number, taps, layout)
                        number = picked[np.uint64(number)] if len(picked) else number
                    output[point] = convert(number, zero)
                    channel += 1
                    if channel == inner:
                        channel, first = 0, first + step
                pixel, x = pixel + run, x + run
            x = 0

    @cuda.jit
    def number_winners_cuda(
        winners: np.ndarray,
        output: np.ndarray,
        table: np.ndarray,
        picked: np.ndarray,
        layout: Layout,
        interiors: tuple[Interior, ...],
    ) -> None:
        """In an interior window, a difference of positions counts the taps of the whole box."""
        point = cuda.grid(1)
        if point >= len(output):
            return
        winner, (corner, is_interior) = (
            winners[point],
            find_interior_corner(integer(point), interiors),
        )
        number = winner - layout.origin - corner
        if winner >= 0 and not is_interior:
            taps, number = (0, 0, 0), winner - layout.origin
            for axis in range(3):
                along = window_index(point, layout, axis)
                taps = taps[1], taps[2], count_taps(along, layout.axes[axis], table)
                number -= first_position(along, axis, layout, table)
            if not layout.counts_taps:
                number = taps_before(number, taps, layout)
        if winner < 0:
            number = -1
        elif len(picked):
            number = picked[number]
        output[point] = convert(number, output.dtype.type(0))

    return number_winners_cpu, number_winners_cuda


def _interiors(problem: KernelProblem) -> tuple[Interior, ...]:
    """Describe the whole windows without dilation, with their corners given as positions."""
    steps = [dimension.position_step for dimension in list_dimensions(problem)]
    dense = zip(dense_dimensions(problem.seven_axes()[0]), steps, strict=True)
    interiors = list_interiors([dimension._replace(step=step) for dimension, step in dense])
    if problem.windows.each("dilation") == (1, 1, 1):
        return interiors
    return tuple(interior._replace(windows=0) for interior in interiors)


def for_winners(problem: KernelProblem) -> KernelProblem:
    """Give the problem of the first pass, whose result is the winners' positions."""
    return replace(problem, arrays=problem.arrays | {"output": INT64})


def numbering(find_winners: Kernel, problem: KernelProblem) -> Kernel:
    """Add the last pass to the kernel for the first."""
    assert problem.asked is not None  # whose "omit" borders have not been turned into padding
    windows = problem.asked.transposed(np.argsort(problem.scan).tolist())
    (axes, table), (slow, fast), out_shape = windows.for_kernels(), problem.gaps, windows.out_shape
    row = out_shape[2] * problem.inner * fast
    pitches = row * out_shape[1] * slow, row, problem.inner
    whole = windows.fewest_elements([axis.overhangs for axis in axes]) == math.prod(windows.kernel)
    in_one_row = math.prod(windows.kernel) == max(windows.kernel)
    solid = windows.each("dilation") == (1, 1, 1)
    counts_taps = int(solid and (whole or in_one_row))
    steps, origin = problem.position_steps, problem.position_origin
    layout = Layout(axes, problem.scan, steps, origin, pitches, counts_taps)
    footprint = problem.asked.footprint
    picked = np.empty(0, INT64) if footprint is None else footprint.cumsum(dtype=INT64) - 1

    target, at = stored(problem.target), list(problem.arrays).index("output")
    on_cpu, on_gpu = _twins(converter(problem.target), index_type_for(list_dimensions(problem)))
    size = problem.planes * math.prod(out_shape)
    prepared = launch_threads(on_gpu, size, layout, _interiors(problem))
    prepared = replace(prepared, flat=False, reason=REASON)
    tasks = math.ceil(size / problem.inner / pixels_per_task(problem.inner))
    full = math.prod(windows.kernel) if solid else -1
    in_tasks = runner(problem, on_cpu, tasks, table, picked, layout, full)

    def run(*views: View) -> None:
        output, place = views[at].flat().view(target), views[0].place
        winners = output if target == INT64 else place.scratch(packed((size,), INT64))
        find_winners(*views[:at], winners, *views[at + 1 :])
        if problem.on_gpu:
            prepared(winners, output, upload(place, table), upload(place, picked))
        else:
            in_tasks(winners, output)

    return run
