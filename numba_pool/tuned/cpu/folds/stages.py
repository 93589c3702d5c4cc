"""Planning a fold. Most take one launch, but windows that no tile can hold take several *stages*.

Huge windows that lie far apart are cut into pieces. One stage folds each piece to a state, which
also keeps every thread busy, and the next folds the windows from those::

    windows   '-----------------------'-----------------------'
    pieces    '-------'-------'-------'-------'-------'-------'

Long windows that overlap are taken in blocks, as in `slide`. The middles of the blocks are huge
windows that lie far apart, so earlier stages fold those. What is stored between stages is a small
fraction of the input.
"""

import math

import numpy as np

from ...._engine.arrays.dtypes import BITS, FLOAT32, HALVES
from ...._engine.arrays.views import View, packed
from ...._engine.axes import ADAPTIVE, PADDING, STRIDED, Axis, listed_axis, unpooled_axis
from ...._engine.problem import DEPTH, HEIGHT, INNER, WIDTH, KernelProblem
from ...._engine.run import Kernel
from ...steps import Steps, needs_of, steps_for
from ..intrinsics import SQUARE
from . import footprints, methods, passes
from .buffers import Kind
from .long_windows import Middles
from .methods import Method
from .passes import Stage
from .program import Buffer, call_buffer, states_buffer
from .tiles import Dimension, advance, folds, pitches_of, round_up, span_of
from .tiling import FEW_LANES

POOLED = DEPTH, HEIGHT, WIDTH
HUGE = 2**17  # elements in a window, from which it is cut into pieces
PIECE = 2**13  # elements
LONG = 2**18  # numbers in a tile, from which its longest windows are taken in blocks


def plan(problem: KernelProblem) -> Kernel:
    axes, position_steps = _joined_axes(problem)
    planner = _Stages(problem, _steps(problem, axes), position_steps)
    planner.add(axes, axes, call_buffer(problem, Kind.VALUES), call_buffer(problem, Kind.RESULTS))
    launches, stored = planner.launches, packed((planner.stored_bytes,), BITS[1])
    if len(launches) == 1:
        return launches[0]

    def run(*views: View) -> None:
        states = views[0].place.scratch(stored)
        for launch in launches:
            launch(*views, states)

    return run


def _joined_axes(problem: KernelProblem) -> tuple[list[Axis], list[int]]:
    """Give the seven axes and their steps of position. Neighbours that are folded whole are one."""
    axes, steps = problem.seven_axes()[0], [0] * 7
    axes[DEPTH::2] = problem.windows.axes  # with the bounds of listed windows as arrays
    steps[DEPTH::2] = problem.position_steps
    if problem.reduction.second or problem.footprint is not None:
        return axes, steps
    for number in HEIGHT, DEPTH:
        slower, width = axes[number], axes[WIDTH]
        adjacent = axes[number + 1].size == 1 and steps[number] == steps[WIDTH] * width.size
        if not (adjacent and slower.is_whole and width.is_whole) or slower.after + width.after:
            break
        size = slower.size * width.size
        axes[number], axes[WIDTH] = unpooled_axis(1), Axis(STRIDED, size, 1, size, size)
    return axes, steps


def _steps(problem: KernelProblem, axes: list[Axis]) -> Steps:
    """Fit the fold to the call. Its types depend on how the passes will merge the taps."""
    reduction, long = problem.reduction, _long_axis(problem, axes)
    chosen = [Method.ACROSS] * len(axes)
    if long is None and problem.inner < methods.LONG_ROW and folds(axes[WIDTH]):
        chosen[WIDTH] = methods.along_row(problem, axes[WIDTH], problem.inner, any_order=True)
    depth = sum(map(methods.merges_in_a_row, chosen, axes))
    if problem.footprint is not None:
        depth = footprints.merges_in_a_row(problem.footprint)
    needs = needs_of(problem, depth, in_order=long is None and Method.REDUCE not in chosen)

    counts_taps = reduction.unit == 1 and not (reduction.divisor or reduction.count_padding)
    if long is not None and counts_taps and axes[long].before + axes[long].after > 0:
        needs = needs._replace(counted=True)  # or a table of counts would be as long as a window
    if needs.counted and not needs.positioned and problem.windows.most_taps < 2**15:
        needs = needs._replace(integer=np.dtype(np.int16))  # so that counts take less cache
    is_plain_result = not (needs.may_miss or needs.avoids_nodata)
    if needs.target in HALVES and needs.working == FLOAT32 and is_plain_result:
        needs = needs._replace(target=FLOAT32)  # which `result_writer` rounds to 16 bits sooner
    return steps_for(problem.reducer, needs)


def _long_axis(problem: KernelProblem, axes: list[Axis]) -> int | None:
    """Find the axis whose overlapping windows are too long for a tile, if there is one."""
    crowded = [number for number in POOLED if _is_long(axes[number])]
    if not crowded or problem.footprint is not None:
        return None
    # The smallest tile that is worth its halo has as many windows as overlap one another.
    tile = math.prod(
        span_of(axis, min(axis.windows, math.ceil(axis.span / advance(axis))))
        for axis in axes
        if folds(axis)
    )
    is_signal = crowded == [WIDTH] and problem.inner < methods.LONG_ROW
    lanes = min(problem.inner, FEW_LANES) * (SQUARE if is_signal else 1)
    if tile * lanes * len(problem.reducer.start) <= LONG:
        return None
    return max(crowded, key=lambda number: axes[number].kernel)


def _is_long(axis: Axis) -> bool:
    is_long = axis.kernel > max(32, 4 * axis.stride**2)
    return is_long and axis.dilation == 1 and methods.is_crowded(axis)


def _shares_pieces(axis: Axis) -> bool:
    """Tell whether windows overlap a lot, but lie so far apart that few pieces make up each."""
    return methods.is_crowded(axis) and axis.stride >= 16 and axis.kernel <= 2 * axis.stride**2


class _Stages:
    """The launches of one call, and the size of the states that they pass on to one another."""

    def __init__(self, problem: KernelProblem, steps: Steps, position_steps: list[int]) -> None:
        self.problem, self.steps, self.position_steps = problem, steps, position_steps
        self.launches: list[Kernel] = []
        self.stored_bytes = 0

    def add(self, axes: list[Axis], asked: list[Axis], source: Buffer, target: Buffer) -> None:
        """Fold these windows, in as many stages as that takes."""
        if (long := _long_axis(self.problem, axes)) is not None:
            self.launch(axes, asked, source, target, self.add_middles(axes, source, long))
        elif self.problem.footprint is None and (split := _split(axes, asked)):
            first, first_asked, second = split
            pieces = self.store(first)
            self.launch(first, first_asked, source, pieces)
            self.add(second, asked, pieces, target)
        else:
            self.launch(axes, asked, source, target)

    def add_middles(self, axes: list[Axis], source: Buffer, number: int) -> Middles:
        """Add the stages that fold the middles of the long windows along one axis."""
        axis = axes[number]
        # Longer blocks have fewer middles to fold, but need larger tiles.
        alone = sum(map(folds, axes)) == 1
        block = min(math.isqrt(axis.kernel) * (4 if alone else 2), axis.kernel // 2)
        block = round_up(block, axis.stride)
        blocks = -(-((axis.windows - 1) * axis.stride + 1) // block)
        middles = list(map(_each_position, axes))
        middles[number] = axis._replace(
            windows=blocks, kernel=axis.kernel - block, stride=block, before=axis.before - block
        )
        states = self.store(middles)
        self.add(middles, middles, source, states)
        shape = [each.windows for each in middles]
        return Middles(number, block, states, shape, pitches_of(shape))

    def store(self, axes: list[Axis]) -> Buffer:
        """Make room for a state for each window, in an array that follows the call's own."""
        states = states_buffer(self.steps, math.prod(axis.windows for axis in axes))
        self.stored_bytes = states.place(len(self.problem.arrays), self.stored_bytes)
        return states

    def launch(
        self,
        axes: list[Axis],
        asked: list[Axis],
        source: Buffer,
        target: Buffer,
        middles: Middles | None = None,
    ) -> None:
        problem, steps = self.problem, self.steps
        pitches = pitches_of([axis.size for axis in axes])
        out_pitches = pitches_of([axis.windows for axis in axes])
        position_steps = self.position_steps
        described = range(7), axes, asked, pitches, out_pitches, position_steps, problem.broadcast
        # Positions settle ties when the passes do not meet the taps in the caller's order.
        spanned = [position_steps[number] for number in POOLED if asked[number].kernel > 1]
        is_row_major = spanned == sorted(spanned, reverse=True)
        is_only_stage = target.kind is Kind.RESULTS and not self.launches
        in_order = is_row_major and is_only_stage and problem.footprint is None
        merge = steps.merge if in_order else steps.merge_any_order
        stage = Stage(list(map(Dimension, *described)), source, target, merge, middles)
        self.launches.append(passes.plan(problem, steps, stage))


def _each_position(axis: Axis) -> Axis:
    """Give a window for each position that the windows read, leaving those to a later stage."""
    return axis.each_position() if methods.has_whole_windows(axis) else unpooled_axis(axis.size)


def _over_positions(axis: Axis) -> Axis:
    """Give an axis's windows over the results of `_each_position`."""
    if not methods.has_whole_windows(axis):
        return axis
    return axis._replace(size=axis.extent, before=0, after=0, border=PADDING)


def _split(axes: list[Axis], asked: list[Axis]) -> tuple[list[Axis], list[Axis], list[Axis]] | None:
    """Give the axes of a stage that folds pieces, as folded and as asked for, and of the next.

    The pieces follow the order of memory, so the taps are still merged in that order.
    """
    size = min(axes[INNER].size, PIECE // 64)  # elements in a piece so far
    is_huge = size * math.prod(axis.most_taps for axis in axes) >= HUGE
    if not (is_huge or any(map(_shares_pieces, axes))):
        return None
    first, first_asked, second, shrinking = list(axes), list(asked), list(axes), 1.0
    for number in reversed(POOLED):
        axis = axes[number]
        is_large = size * axis.most_taps > 2 * PIECE or _shares_pieces(axis)
        if size >= PIECE:
            first[number] = first_asked[number] = _each_position(axis)
            second[number] = _over_positions(axis)
        elif is_large and axis.dilation == 1 and advance(axis) >= 4:
            first[number], second[number] = _pieces(axis, asked[number], max(PIECE // size, 4))
            first_asked[number], size = first[number], PIECE
        else:
            second[number], size = unpooled_axis(axis.windows), size * axis.most_taps
        shrinking *= axis.size / first[number].windows
    left_to_do = any(map(folds, second))
    return (first, first_asked, second) if shrinking >= 2 and left_to_do else None


def _pieces(axis: Axis, asked: Axis, length: int) -> tuple[Axis, Axis]:
    """Cut an axis into pieces of at most `length`. Give those, and its windows as runs of them."""
    bounds = axis.list_bounds()
    edges = [bounds.ravel(), np.arange(bounds[0, 0], bounds[-1, 1], length)]
    if asked.kind == ADAPTIVE:  # a window's outermost elements may have weights of their own
        edges += bounds[:, 0] + 1, bounds[:, 1] - 1
    cuts = np.unique(np.concatenate(edges))
    pieces = listed_axis(axis.size, np.stack([cuts[:-1], cuts[1:]], axis=1))
    windows = listed_axis(len(cuts) - 1, np.searchsorted(cuts, bounds))
    return pieces._replace(border=axis.border), windows
