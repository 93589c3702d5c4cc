"""The reference twins of the backward pass of `reduce_windows` and `moving`.

Each element *gathers* its gradient: it visits the windows that cover it, and adds up each one's
gradient times its slope there (see `slopes`). No two threads write to one place, so there are no
atomics, and every run gives the same bits. A border can hold copies of an element, and the element
gathers for those too. With size 3 and border="reflect"::

    position     -1   0   1   2   3
    element       a | a   b   c | c       a gathers from window 0 at position -1,
    window 0      '-------'               and from windows 0 and 1 at position 0
    window 1          '-------'

Arrays reach a kernel as ``(batch, channels, depth, height, width)``.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable

from .. import launch
from .._engine.arrays.dtypes import FLOAT64
from .._engine.arrays.views import NOTHING
from .._engine.axes import Axes, border_copy, border_places, cover
from .._engine.broadcasting import Broadcast
from .._engine.devices.cuda import Kernel as CudaKernel
from .._engine.devices.cuda import cuda
from .._engine.finishing import passed_back
from .._engine.operator import TERMS, Family, Operator
from .._engine.rank_search import Scan, Step, searches, source_finder
from .._engine.reduction import Numbers, Reduction
from .._engine.run import Kernel
from .._engine.windows import Windows
from ..intervals import Triple, ravel, unravel
from ..launch import Buffer, thread_point
from ..reducers import Reducer
from .one_window import Window, area_inside, extent, find_tap, footprint_weight, inlined, tap_reader
from .reference import NO_BROADCAST, Records, for_locate, locate
from .slopes import Derivative

Arrays = tuple[np.ndarray, ...]
Twins = tuple[Kernel, CudaKernel]


@register_jitable
def place_of(tap: Triple, axes: Axes) -> int:
    """Give each position in a plane and its border a number of its own."""
    height = axes[1].before + axes[1].size + axes[1].after
    width = axes[2].before + axes[2].size + axes[2].after
    return ravel(tap, (0, height, width))


def element_work(slope: Callable[..., float], second: str, by_area: bool) -> Callable[..., float]:
    read_tap, is_weighted = tap_reader(FLOAT64, second), second == "weights"

    @register_jitable
    def gather(
        plane: Window, table: np.ndarray, pooled: Arrays, tap: Triple, value: float, partner: float
    ) -> float:
        """Add up what the windows that cover one position pass back to it."""
        grad_output, scale, term_1, term_2, term_3 = pooled
        axes, total, place = plane.axes, 0.0, place_of(tap, plane.axes)
        front, back = cover(tap[0], axes[0], table)
        top, bottom = cover(tap[1], axes[1], table)
        left, right = cover(tap[2], axes[2], table)
        for depth in range(front, back, axes[0].period):
            for row in range(top, bottom, axes[1].period):
                for column in range(left, right, axes[2].period):
                    point = depth, row, column
                    terms = scale[point], term_1[point], term_2[point], term_3[point]
                    weight = footprint_weight(plane.footprint, axes, point, tap)
                    if by_area:
                        weight *= area_inside(axes, point, tap)
                    share = slope(terms, value, partner, place)
                    total += passed_back(grad_output[point], weight, terms[0], share)
        return total

    @inlined()
    def element_gradient(
        plane: Window, table: np.ndarray, pooled: Arrays, element: Triple, numbers: Numbers
    ) -> float:
        """`plane` is any window of the element's plane, and `pooled` has a value for each."""
        value, partner, counts = read_tap(plane, element, numbers)
        if not counts:
            return 0.0
        axes, total = plane.axes, 0.0
        for in_depth in border_places(element[0], axes[0]):
            depth, is_copy = border_copy(in_depth, element[0], axes[0])
            if not is_copy:
                continue
            for in_height in border_places(element[1], axes[1]):
                row, is_copy = border_copy(in_height, element[1], axes[1])
                if not is_copy:
                    continue
                for in_width in border_places(element[2], axes[2]):
                    column, is_copy = border_copy(in_width, element[2], axes[2])
                    if is_copy:
                        total += gather(plane, table, pooled, (depth, row, column), value, partner)
        return total * partner if is_weighted and total != 0 else total

    return element_gradient


@functools.cache
def gather_twins(slope: Callable[..., float], second: str, by_area: bool) -> Twins:
    element_gradient = element_work(slope, second, by_area)

    @njit(parallel=True)
    def statistic_backward_cpu(
        input: np.ndarray,
        second: np.ndarray,
        mask: np.ndarray,
        table: np.ndarray,
        footprint: np.ndarray,
        grad_output: np.ndarray,
        scale: np.ndarray,
        term_1: np.ndarray,
        term_2: np.ndarray,
        term_3: np.ndarray,
        grad_input: np.ndarray,
        axes: Records,
        broadcast: Records,
        numbers: Numbers,
    ) -> None:
        """A thread takes whole planes."""
        # A prange loop cannot take in a tuple of tuples, so these enter it in parts.
        depth, height, width = axes
        planes, depths, rows, columns = broadcast
        for number in prange(input.shape[0] * input.shape[1]):
            at, plane = locate(
                np.int64(number) * grad_output[0, 0].size,
                (input, second, mask, table, footprint),
                (depth, height, width),
                (planes, depths, rows, columns),
            )
            pooled = grad_output[at], scale[at], term_1[at], term_2[at], term_3[at]
            target = grad_input[at]
            for element in np.ndindex(target.shape):
                target[element] = element_gradient(plane, table, pooled, element, numbers)

    @cuda.jit
    def statistic_backward_cuda(
        input: np.ndarray,
        second: np.ndarray,
        mask: np.ndarray,
        table: np.ndarray,
        footprint: np.ndarray,
        grad_output: np.ndarray,
        scale: np.ndarray,
        term_1: np.ndarray,
        term_2: np.ndarray,
        term_3: np.ndarray,
        grad_input: np.ndarray,
        axes: Records,
        broadcast: Records,
        numbers: Numbers,
        first_block: Triple,
    ) -> None:
        """A thread takes one element."""
        batch, channel, point = thread_point(first_block)
        first_window = (batch * input.shape[1] + channel) * grad_output[0, 0].size
        at, plane = locate(first_window, (input, second, mask, table, footprint), axes, broadcast)
        pooled = grad_output[at], scale[at], term_1[at], term_2[at], term_3[at]
        target = grad_input[at]
        if point < target.size:
            element = unravel(point, target.shape)
            target[element] = element_gradient(plane, table, pooled, element, numbers)

    return statistic_backward_cpu, statistic_backward_cuda


def _launch_gather(
    input: Buffer,
    second: Buffer,
    grad_output: Buffer,
    scale: Buffer,
    term_1: Buffer,
    term_2: Buffer,
    term_3: Buffer,
    grad_input: Buffer,
    windows: Windows,
    reduction: Reduction,
    derivative: Derivative,
    broadcast: tuple[Broadcast, ...] = NO_BROADCAST,
) -> None:
    if not grad_output.size:
        launch.fill_zero(grad_input)
        return
    terms = [term if term.size else scale for term in (scale, term_1, term_2, term_3)]
    arrays, records = for_locate(input, second, NOTHING, windows, broadcast)
    numbers = reduction.typed_numbers(input.dtype, grad_input.dtype, 1)
    twins = gather_twins(derivative.slope, reduction.second, reduction.by_area)
    arguments = *arrays, grad_output, *terms, grad_input, *records, numbers
    launch.run_twins(*twins, grad_input.shape, *arguments)


# ---- A rank has no fold to give its terms, so these twins find them first.

_read_tap = tap_reader(FLOAT64, "")


def _scanner(step: Step) -> Scan:
    @register_jitable
    def scan(state: tuple, target: float, window: Window, numbers: Numbers) -> tuple:
        depths, rows, columns = extent(window)
        for number in range(depths * rows * columns - 1, -1, -1):
            tap, weight = find_tap(window, number)
            value, _, counts = _read_tap(window, tap, numbers)
            state = step(state, target, number, value, counts and weight != 0)
        return state

    return scan


_find_sources = source_finder(*searches(_scanner))


@inlined()
def store_rank_terms(
    point: int, arrays: Arrays, pooled: Arrays, axes: Records, broadcast: Records, numbers: Numbers
) -> None:
    """Store the share of a window's gradient that its lower source gets, and the places of both."""
    result, low_shares, low_places, high_places = pooled
    plane, window = locate(point, arrays, axes, broadcast)
    at = plane + window.point
    low, high, fraction = _find_sources(window, np.float64(result[at]), numbers)
    low_shares[at] = 1 - fraction if low >= 0 else 0.0
    low_places[at] = place_of(find_tap(window, max(low, 0))[0], window.axes)
    high_places[at] = place_of(find_tap(window, max(high, 0))[0], window.axes)


@njit(parallel=True)
def rank_terms_cpu(
    input: np.ndarray,
    second: np.ndarray,
    mask: np.ndarray,
    table: np.ndarray,
    footprint: np.ndarray,
    result: np.ndarray,
    share: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    axes: Records,
    broadcast: Records,
    numbers: Numbers,
) -> None:
    """A thread takes a run of windows."""
    depth, height, width = axes
    planes, depths, rows, columns = broadcast
    for point in prange(result.size):
        arrays, pooled = (input, second, mask, table, footprint), (result, share, low, high)
        store_rank_terms(
            np.int64(point),
            arrays,
            pooled,
            (depth, height, width),
            (planes, depths, rows, columns),
            numbers,
        )


@cuda.jit
def rank_terms_cuda(
    input: np.ndarray,
    second: np.ndarray,
    mask: np.ndarray,
    table: np.ndarray,
    footprint: np.ndarray,
    result: np.ndarray,
    share: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    axes: Records,
    broadcast: Records,
    numbers: Numbers,
    first_block: Triple,
) -> None:
    """A thread takes one window."""
    batch, channel, point = thread_point(first_block)
    if point < result[0, 0].size:
        point += (batch * input.shape[1] + channel) * result[0, 0].size
        arrays, pooled = (input, second, mask, table, footprint), (result, share, low, high)
        store_rank_terms(point, arrays, pooled, axes, broadcast, numbers)


def _launch_rank(
    input: Buffer,
    grad_output: Buffer,
    result: Buffer,
    grad_input: Buffer,
    windows: Windows,
    reduction: Reduction,
    derivative: Derivative,
) -> None:
    share, low, high = (launch.scratch(input, result.shape, FLOAT64) for _ in range(3))
    arrays, records = for_locate(input, NOTHING, NOTHING, windows, NO_BROADCAST)
    if result.size:
        numbers = reduction.typed_numbers(input.dtype, grad_input.dtype, 1)
        arguments = *arrays, result, share, low, high, *records, numbers
        launch.run_twins(rank_terms_cpu, rank_terms_cuda, result.shape, *arguments)
    terms = share, low, high, share
    _launch_gather(input, NOTHING, grad_output, *terms, grad_input, windows, reduction, derivative)


def _as_given(windows: Windows, reduction: Reduction, derivative: Derivative) -> Reduction:
    return reduction


@dataclass(frozen=True)
class Differentiated(Reducer):
    """A fold, as a tuned backward kernel sees it."""

    slope: Callable[..., float]


def _with_slope(windows: Windows, reduction: Reduction, derivative: Derivative) -> Reduction:
    return replace(reduction, reducer=Differentiated(derivative.slope))


FOLD_BACKWARD = Operator(
    _launch_gather,
    spreads=True,
    takes=("input", "second", "grad_output", *TERMS, "output"),
    tuned=Family.FOLD_BACKWARD,
    reduction=_with_slope,
)
RANK_BACKWARD = Operator(
    _launch_rank, spreads=True, tuned=Family.RANK_BACKWARD, reduction=_as_given
)
