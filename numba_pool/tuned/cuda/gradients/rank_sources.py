"""Finding the elements that a rank was made from, and noting them for its backward kernel.

The search is that of the reference kernels, and a thread takes one window. It moves along one axis
at a time, and follows the border only if its window reaches one. A tap is known by its position.

A window's *note* is a pair of positions, and the gradient that each of them gets.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import adding_type, decoder, like
from ...._engine.axes import CVAL, NEAREST, NO_ELEMENT, STRIDED
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.rank_search import Scan, Step, searches, source_finder
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number
from ..boxes import NO_FOOTPRINT, Box, Boxes, find_box, keeping_windows_whole
from ..dimensions import POOLED, index_type_for, is_even, list_dimensions, tap_mask
from ..indexing import Index, IndexType
from ..launching import launch_threads, wire
from ..layout import Layout, lay_out
from ..taps import Move, border_move, move_inside, safe_offset
from .specializing import specializer

# The arrays of a launch that takes notes.
NOTING = "input", "grad_output", "result", "sources", "shares"


class Window(NamedTuple):
    input: np.ndarray
    box: Box
    layout: Layout
    footprint: np.ndarray


class Reading(NamedTuple):
    """What a search is compiled for. `move` is for the windows that are not inside the array."""

    source: np.dtype
    skips: bool
    has_footprint: bool
    move: Move
    specialize: Callable[[Layout], Layout]
    integer: IndexType


def describe_windows(problem: KernelProblem) -> tuple[Layout, Reading]:
    dimensions, move = keeping_windows_whole(list_dimensions(problem)), move_inside
    if any(each.axis.kind == STRIDED and not is_even(each.axis) for each in dimensions):
        move = border_move(axis for axis in problem.windows.axes if axis.border > NEAREST)
    has_footprint = problem.footprint is not None
    layout = lay_out(dimensions, POOLED, None, problem.position_origin)
    specialize, integer = specializer(layout), index_type_for(dimensions)
    return layout, Reading(problem.source, problem.skips, has_footprint, move, specialize, integer)


def _box_scanner(reading: Reading, move: Move, step: Step) -> Scan:
    load, skips, has_footprint = decoder(reading.source), reading.skips, reading.has_footprint
    integer = reading.integer

    @register_jitable
    def scan_box(state: tuple, target: Number, window: Window, numbers: Numbers) -> tuple:
        (depth, height, width), (front, top, left) = window.layout.pooled, window.box.corner
        (slabs, rows, columns), number = window.box.shape, window.box.taps
        z = slabs
        while z > 0:
            z, y = integer(z - 1), rows
            slab = move(window.box.plane, depth, integer(front + z * depth.axis.dilation))
            while y > 0:
                y, x = integer(y - 1), columns
                row = move(slab, height, integer(top + y * height.axis.dilation))
                while x > 0:
                    x, number = integer(x - 1), integer(number - 1)
                    tap = move(row, width, integer(left + x * width.axis.dilation))
                    value = load(window.input[safe_offset(tap.offset, tap.kind)])
                    value = like(numbers.cval, value) if tap.kind == CVAL else value
                    counts = (tap.kind != NO_ELEMENT) & (value == value if skips else True)
                    if has_footprint:
                        counts &= window.footprint[np.uint32(number)] != 0
                    state = step(state, target, tap.position, value, counts)
        return state

    return scan_box


def searches_for(reading: Reading) -> tuple[Callable[..., tuple], Callable[..., tuple]]:
    def scanner(step: Step) -> Scan:
        scan_inside = _box_scanner(reading, move_inside, step)
        if reading.move is move_inside:
            return scan_inside
        scan_edge = _box_scanner(reading, reading.move, step)

        @register_jitable
        def scan(state: tuple, target: Number, window: Window, numbers: Numbers) -> tuple:
            if window.box.inside:
                return scan_inside(state, target, window, numbers)
            return scan_edge(state, target, window, numbers)

        return scan

    return searches(scanner, reading.integer)


@register_jitable
def write_note(
    notes: tuple[np.ndarray, np.ndarray], point: Index, found: tuple, gradient: Number
) -> None:
    (sources, shares), (low, high, fraction), slot = notes, found, 2 * np.int64(point)
    sources[slot], shares[slot] = low, gradient * like(1 - fraction, gradient)
    sources[slot + 1], shares[slot + 1] = high, gradient * like(fraction, gradient)


@functools.cache
def _kernel(reading: Reading, gradient: np.dtype) -> CudaKernel:
    load, load_gradient = decoder(reading.source), decoder(gradient)
    real, integer = adding_type([reading.source]).type, reading.integer
    find_sources, specialize = source_finder(*searches_for(reading)), reading.specialize

    @cuda.jit
    def note_sources(
        input: np.ndarray,
        grad_output: np.ndarray,
        result: np.ndarray,
        sources: np.ndarray,
        shares: np.ndarray,
        table: np.ndarray,
        footprint: np.ndarray,
        layout: Layout,
        numbers: Numbers,
    ) -> None:
        point, layout = integer(cuda.grid(1)), specialize(layout)
        if point < layout.threads:
            window = Window(
                input, find_box(point, Boxes(layout, NO_FOOTPRINT), table), layout, footprint
            )
            found = find_sources(window, load(result[point]), numbers)
            write_note((sources, shares), point, found, real(load_gradient(grad_output[point])))

    return note_sources


def plan(problem: KernelProblem) -> Kernel:
    layout, reading = describe_windows(problem)
    footprint = tap_mask(problem) != 0 if reading.has_footprint else np.empty(0, bool)
    kernel = _kernel(reading, problem.arrays["grad_output"])
    launch = launch_threads(kernel, layout.threads, layout, problem.numbers)
    return wire(launch, NOTING, *NOTING, problem.seven_axes()[1], footprint.view(np.uint8))
