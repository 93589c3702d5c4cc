"""Any fold of windows that overlap a lot, on a GPU: van Herk's segments, one axis after another.

Cut the axis into segments. Every window that starts in a segment is a *suffix* of it, then a *core*
that they all have, then a *prefix* of what follows. Here a segment is 4 long, and a window 9::

    elements    a b c d e f g h i j k l
    window 0    a b c d|e f g h i|
    window 1      b c d|e f g h i|j
    window 2        c d|e f g h i|j k
    window 3          d|e f g h i|j k l

A thread takes one segment. It folds the core once, scans backwards for the suffixes and forwards
for the prefixes, and merges the two. That is three merges for each window, and no subtraction.

Van Herk's segments are as long as the window, so that there is no core. These are short, so that
the suffixes stay in registers, and there are threads enough for any window. A long core is mostly
whole segments, and folding their totals is the same problem again, at a fraction of the size.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import BITS
from ..._engine.arrays.views import NOTHING, View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...launch import blocks_for
from ..rows import Kernel
from .axes import STRIDED, WHOLE, Axis, seven_axes, span, unpooled
from .grid import BLOCK, divide, offset_type, pinned
from .steps import Shelf, Steps, Tallied, steps_for, storing

SEGMENT = 8
MANY = 8  # whole segments in a core, from which their totals are worth two more launches
LONGEST_STRIDE = 32  # along an axis with windows, since one thread folds that many elements
LEAST_OVERLAP = 3  # windows over an element, along each axis on average


class Line(NamedTuple):
    """The elements along an axis, at one index of all the others."""

    shelf: Shelf
    start: Any
    pitch: Any
    size: Any


def reader(steps: Steps, lifts: bool, offset: Any) -> Any:
    """Give ``read(line, at, numbers)``, for a line of elements that it `lifts`, or of states."""
    none, lift, get = steps.none, steps.lift, steps.get
    signed = np.int32 if offset is np.uint32 else np.int64

    @register_jitable
    def read(line: Line, at: int, numbers: Numbers) -> Tallied:
        inside = (signed(at) >= 0) & (signed(at) < signed(line.size))
        place = pinned(offset(line.start + (at if inside else 0) * line.pitch))
        if lifts:
            return lift(line.shelf[0][place], 0, inside, numbers)
        state = get(line.shelf, place)
        return state if inside else none

    return read


def scanner(steps: Steps, read: Any, length: int) -> Any:
    """Give the work for one segment, of `length` elements."""
    none, merge, get, put = steps.none, steps.merge, steps.get, steps.put

    @register_jitable
    def scan(windows: Shelf, line: Line, first: int, kernel: int, known: Any, numbers: Any) -> None:
        """Fold the windows from `first` on. `known` is the core's start, and its length."""
        state, done = known
        at = length + done
        while at < kernel:  # Numba's `range` takes as many instructions as the rest
            state, at = merge(state, read(line, first + at, numbers)), at + 1
        for window in range(length - 1, -1, -1):
            state = merge(read(line, first + window, numbers), state)
            put(windows, window, state)
        prefix = none
        for window in range(1, length):
            prefix = merge(prefix, read(line, first + kernel + window - 1, numbers))
            put(windows, window, merge(get(windows, window), prefix))

    return scan


@register_jitable
def counted_taps(window: int, axis: Axis) -> int:
    """Do `axes.taps` for a strided axis without dilation."""
    start = window * axis.stride - axis.counted_before
    return min(start + axis.counted_kernel, axis.counted_size) - max(start, 0)


@functools.cache
def _kernel(steps: Steps, length: int, lifts: bool, finishes: bool, offset: Any) -> Any:
    _none, working, tally, _own = steps.none, steps.working, steps.tally, length * steps.parts
    get, put, result = steps.get, steps.put, steps.result
    scan = scanner(steps, reader(steps, lifts, offset), length)

    @cuda.jit(launch_bounds=BLOCK)
    def slide_segments(
        source: np.ndarray,
        source_tallies: np.ndarray,
        cores: np.ndarray,
        core_tallies: np.ndarray,
        target: np.ndarray,
        target_tallies: np.ndarray,
        shape: tuple[int, int, int],
        axis: Axis,
        done: int,
        faster: tuple[Axis, ...],
        divisor: float,
        unit: float,
        numbers: Numbers,
    ) -> None:
        """Threads have a `shape` of (outer, segments, inner). `cores` holds `done` of each core."""
        thread, (outers, segments, inner) = cuda.grid(1), shape
        rest, column = divide(thread, inner, offset)
        outer, segment = divide(rest, segments, offset)
        if outer >= outers:
            return
        line = Line((source, source_tallies), outer * axis.size * inner + column, inner, axis.size)
        core = get((cores, core_tallies), thread) if done else _none
        windows = cuda.local.array(_own, working), cuda.local.array(length, tally)
        first = segment * length
        scan(windows, line, first * axis.stride - axis.before, axis.kernel, (core, done), numbers)

        area, rest = 1 / unit, column  # for a mean: the taps along the axes that are done
        for place in range(len(faster)):
            rest, index = divide(rest, faster[place].windows, offset)
            area *= counted_taps(index, faster[place])
        for window in range(length):
            if first + window < axis.windows:
                at = pinned(offset((outer * axis.windows + first + window) * inner + column))
                if finishes:
                    count = divisor or area * counted_taps(first + window, axis)
                    target[at] = result(get(windows, window), count, numbers)
                else:
                    put((target, target_tallies), at, get(windows, window))

    return slide_segments


# From a shelf of states, or the input and nothing, to another shelf, or the result and nothing.
Pass = Callable[[Shelf, Shelf], None]


def _new_shelf(steps: Steps, beside: View, slots: int) -> Shelf:
    return steps.shelf_in(beside.place.scratch(packed((slots * steps.size,), BITS[1])), slots)


def _plan_pass(
    problem: KernelProblem, steps: Steps, axes: list[Axis], place: int, lifts: bool, finishes: bool
) -> Pass:
    """Fold along ``axes[place]``, in an array whose faster axes are folded already."""
    axis, slower, faster = axes[place], axes[:place], axes[place + 1 :]
    outer, inner = math.prod(a.size for a in slower), math.prod(a.windows for a in faster)
    # Along the fastest axis, neighbouring threads are a segment apart, so there it is shorter.
    longest = SEGMENT // 2 if inner == problem.inner < SEGMENT else SEGMENT
    # With a stride, a thread takes one window, and a segment is the way to the next.
    length = min(axis.kernel, longest) if axis.stride == 1 else 1
    segments, leap = blocks_for(axis.windows, length), length * axis.stride
    whole = (axis.kernel - length) // leap  # segments in a core
    whole *= whole >= MANY

    threads, reduction = outer * segments * inner, problem.reduction
    offset = offset_type(outer * (max(axis.size, span(axis)) + leap + SEGMENT) * inner + BLOCK)
    counted = (*reversed(faster), *[unpooled(1)] * 5)[:5]
    scalars: Any = (outer, segments, inner), axis, whole * leap, counted
    scalars += reduction.divisor / reduction.unit, reduction.unit, problem.numbers
    grid, block = (blocks_for(threads, BLOCK), 1, 1), (min(threads, BLOCK), 1, 1)
    launch = Prepared(_kernel(steps, length, lifts, finishes, offset), grid, block, scalars, True)
    if not whole:
        # Any states will do for the cores, which are not read. But they must have the right type.
        unread = steps.shelf_in(NOTHING, 0)
        return lambda source, target: launch(*source, *unread, *target)

    count = segments + whole - 1
    each_segment = Axis(STRIDED, axis.size, count, leap, leap, axis.before - length)
    each_core = Axis(STRIDED, count, segments, whole)
    total = _plan_pass(problem, steps, [*slower, each_segment, *faster], place, lifts, False)
    slide = _plan_pass(problem, steps, [*slower, each_core, *faster], place, False, False)

    def run(source: Shelf, target: Shelf) -> None:
        totals = _new_shelf(steps, source[0], outer * count * inner)
        cores = _new_shelf(steps, source[0], threads)
        total(source, totals)
        slide(totals, cores)
        launch(*source, *cores, *target)

    return run


def is_pooled(axis: Axis) -> bool:
    taps, lead = max(axis.kernel, axis.counted_kernel), axis.before
    return (taps, lead, axis.stride, axis.windows) != (1, 0, 1, axis.size)


def _axes(problem: KernelProblem) -> tuple[list[Axis], list[int]]:
    """List all axes, and those that need a pass: the fastest first, for ties in row-major order."""
    axes = [axis if is_pooled(axis) else unpooled(axis.size) for axis in seven_axes(problem)]
    return axes, [place for place in (5, 3, 1) if is_pooled(axes[place])]


def applies(problem: KernelProblem) -> bool:
    axes, places = _axes(problem)
    plain = all(axis.kind in (STRIDED, WHOLE) and axis.dilation == 1 for axis in axes)
    short = max(axis.stride for axis in axes) <= LONGEST_STRIDE
    overlap = math.prod(min(axis.kernel / axis.stride, axis.windows) for axis in axes)
    crowded = len(places) > 0 and overlap >= LEAST_OVERLAP ** len(places)
    return plain and short and crowded and not problem.with_indices


def plan(problem: KernelProblem) -> Kernel:
    axes, places = _axes(problem)
    # The totals keep every chain of merges short, however long the window.
    steps = steps_for(problem, max(min(a.kernel, MANY * max(a.stride, SEGMENT)) for a in axes))
    passes = [
        _plan_pass(problem, steps, axes, place, place == places[0], place == places[-1])
        for place in places
    ]
    sizes = [
        math.prod(a.size for a in axes[:place]) * math.prod(a.windows for a in axes[place:])
        for place in places
    ]

    def run(input: View, output: View) -> None:
        source = input, NOTHING
        for fold_axis, size in zip(passes[:-1], sizes, strict=False):
            target = _new_shelf(steps, input, size)
            fold_axis(source, target)
            source = target
        passes[-1](source, (output, NOTHING))

    return storing(run, problem, steps.made)
