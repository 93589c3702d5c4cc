"""Choosing the method that folds each pooled axis. This is plain Python, and compiles nothing."""

import enum
import math
from typing import NamedTuple

from ...._engine.arrays.dtypes import FLOATS
from ...._engine.axes import ADAPTIVE, PADDING, STRIDED, Axis
from ...._engine.problem import KernelProblem
from ..intrinsics import SQUARE
from . import along
from .across import MOST_TAPS
from .tiles import LANES, WIDTH, folds

LONG_ROW = 8  # elements, from which it pays to fold across rows
CROWDED = 6  # windows that share an element, beyond which it pays to share their parts too
# The taps up to which `shifted` beats a transpose and `slide`, for states of 1, 2 or more parts.
LONGEST_RUNS = 1024, 16, 7
WIDE_SUM, WIDE = 32, 128  # taps, from which a window is worth a loop of its own
PARTIAL_SUMS = 32  # that LLVM keeps in `reduce`
LONGEST_PERIOD = 512  # elements


class Method(enum.Enum):
    NONE = enum.auto()
    ACROSS = enum.auto()
    ALONG = enum.auto()
    SHIFTED = enum.auto()
    SLIDE = enum.auto()
    REDUCE = enum.auto()
    FOOTPRINT = enum.auto()  # which folds all the levels together


class Route(NamedTuple):
    """How a tile is folded.

    Attributes
    ----------
    methods
        One for each level.
    sideways
        The tile is transposed while its last level is folded.
    rows_first
        Each row of a window is folded before the rows are merged, so that ties go to the first tap
        in row-major order. The other order is faster, since it shrinks the tile with long rows.
    long
        The level whose windows are too long for a tile, if there is one.
    side_by_side
        The tile's lanes are planes, so it is transposed before the first pass and after the last.
    lane_each
        In the tile that is turned sideways, each window has a lane to itself.
    """

    methods: list[Method]
    sideways: bool
    rows_first: bool
    long: int | None
    side_by_side: bool = False
    lane_each: bool = False

    @property
    def keeps_halo(self) -> bool:
        """Whether some pass folds the window at every position of a tile in scratch."""
        return not {Method.SLIDE, Method.SHIFTED, Method.FOOTPRINT}.isdisjoint(self.methods)


def choose(problem: KernelProblem, axes: list[Axis], positioned: bool, long: int | None) -> Route:
    """`axes` are a tile's four. The fold's states are `positioned` if they carry a position."""
    rows_first = positioned or (problem.reduction.ordered and problem.source in FLOATS)
    if problem.footprint is not None:
        return Route([Method.FOOTPRINT] * LANES, False, rows_first, long)
    methods = []
    for level, axis in enumerate(axes[:LANES]):
        row = math.prod(each.windows if rows_first else each.size for each in axes[level + 1 :])
        methods.append(Method.SLIDE if level == long else across_rows(axis, row))

    bands, sideways = axes[LANES].size, False
    if bands < LONG_ROW and methods[WIDTH] is not Method.NONE:
        if long != WIDTH:
            methods[WIDTH] = along_row(problem, axes[WIDTH], bands, positioned or not rows_first)
        rows = math.prod(each.size if rows_first else each.windows for each in axes[:WIDTH])
        fills_lanes = rows >= SQUARE // 2 or period(axes[WIDTH]) is not None
        sideways = methods[WIDTH] is Method.SLIDE or (
            methods[WIDTH] is Method.ACROSS and fills_lanes
        )
    lane_each = sideways and methods[WIDTH] is Method.ACROSS and _fills_a_square(axes[WIDTH])
    return Route(methods, sideways, rows_first, long, lane_each=lane_each)


def across_rows(axis: Axis, row: int) -> Method:
    """Choose for an axis along which `row` neighbouring elements share each window."""
    if not folds(axis):
        return Method.NONE
    is_short = row < (2 * SQUARE if is_crowded(axis) else SQUARE)
    if is_short and has_whole_windows(axis) and axis.stride == 1:
        return Method.SHIFTED
    if is_crowded(axis):
        return Method.SLIDE if axis.dilation == 1 else Method.SHIFTED
    return Method.ACROSS


def along_row(problem: KernelProblem, axis: Axis, bands: int, any_order: bool) -> Method:
    """Choose for the last axis, when it has few lanes. Its taps may be merged in `any_order`."""
    fold = problem.reducer
    parts = len(fold.start) + (1 if fold.gives_position or problem.with_indices else 0)
    longest = LONGEST_RUNS[min(parts, len(LONGEST_RUNS)) - 1]
    if has_whole_windows(axis) and axis.stride == 1 and axis.kernel <= longest:
        return Method.SHIFTED
    if is_crowded(axis):
        return Method.SLIDE if axis.dilation == 1 else Method.SHIFTED
    if along.applies(axis, bands) and axis.windows >= SQUARE:
        return Method.ALONG
    is_wide = axis.most_taps >= (WIDE_SUM if fold.additive else WIDE)
    rows = problem.planes * math.prod(problem.windows.shape[:-1])
    cannot_transpose = rows < SQUARE // 2 and period(axis) is None and axis.most_taps > MOST_TAPS
    is_plain_run = bands == 1 and axis.dilation == 1
    if (is_wide or cannot_transpose) and is_plain_run and fold.commutative and any_order:
        return Method.REDUCE
    return Method.ACROSS


def merges_in_a_row(method: Method, axis: Axis) -> int:
    """Bound the merges along an axis that one value of a sum passes through, and so its error."""
    if method is Method.SHIFTED:
        return min(axis.most_taps, 2 * axis.kernel.bit_length())
    if method is Method.REDUCE:
        return axis.most_taps // PARTIAL_SUMS + PARTIAL_SUMS // 2
    if method is Method.ACROSS and axis.most_taps > 2 * MOST_TAPS and not is_crowded(axis):
        return axis.most_taps // MOST_TAPS + MOST_TAPS  # within its turn, and then once a turn
    return axis.most_taps if folds(axis) else 0


def _fills_a_square(axis: Axis) -> bool:
    """Tell whether each window is long enough, and shares little enough, to become a lane."""
    return has_whole_windows(axis) and SQUARE // 2 <= axis.span <= 2 * axis.stride <= 4 * axis.span


def is_crowded(axis: Axis) -> bool:
    return has_whole_windows(axis) and axis.most_taps > CROWDED * axis.stride


def has_whole_windows(axis: Axis) -> bool:
    """Tell whether windows are evenly spaced, with so little padding that a tile may hold it."""
    return axis.kind == STRIDED and (axis.border != PADDING or axis.span <= 4 * axis.size)


def period(axis: Axis) -> int | None:
    """Give the number of windows after which they repeat, if a row can be cut up at those."""
    if axis.kind == ADAPTIVE:
        repeats = axis.denominator * SQUARE <= axis.windows and axis.stride <= LONGEST_PERIOD
        return axis.denominator if repeats else None
    return 1 if has_whole_windows(axis) else None
