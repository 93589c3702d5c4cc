"""A fold, made ready for the CPU's vectors: how a kernel reads, merges and writes its states.

The kernels know no more of a reducer than these steps. What is particular to a call is in them too.
Where elements may be missing, a state gets one more part, which counts those that are there. Where
indices are wanted, or a kernel takes taps out of order and ties must not show that, the extra part
is the *place* of the winner in its plane.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._engine.arrays.dtypes import FLOATS, compare_type
from ..._engine.arrays.rounding import stored
from ..._engine.elementwise import like, where
from ..._engine.finishing import is_left_out, is_uncounted, writer
from ..._engine.problem import KernelProblem
from ..._engine.reduction import counting_type, start_of
from ...reducers import Demand, Fold, State
from ..axes import common_count
from .simd import inlined, vector_of
from .simd_memory import load_edge, store
from .simd_states import select, state_of, store_state
from .tiles import axes_of

LEAST_SIZE = 2**14  # elements, below which a build for just these windows is not worth compiling
REGISTER = 32  # bytes
NOWHERE = np.int32(2**31 - 1)  # the place of no value, after all others
LARGEST_PLANE = 2**31 - 2**20  # points, for places to fit an int32


class Steps(NamedTuple):
    """`numbers` is the call's `Numbers`. `second` is the array of indices, or the result's mask.

    Attributes
    ----------
    begin
        ``begin(none, place)`` gives the state of no values, for a window that starts at `place`.
    read
        ``read(input, mask, at, guard, place, none, numbers)`` loads elements, as `load_edge` does,
        and lifts them to a state like `none`.
    merge, merge_any_order
        Take two states. For the first, the values of one must all precede the other's.
    write
        ``write(output, second, at, stop, state, count, numbers)`` finishes a state and stores it.
    """

    start: State  # of numbers, which `state_of` turns into the vectors `none`
    element: Any  # the type that an element is loaded as
    counting: Any  # and that of a count
    placed: bool
    begin: Callable[..., State]
    read: Callable[..., State]
    merge: Callable[[State, State], State]
    merge_any_order: Callable[[State, State], State]
    write: Callable[..., None]

    @property
    def size(self) -> int:
        """The bytes in one state."""
        return sum(part.itemsize for part in self.start)

    def lanes(self, registers: int = 0) -> int:
        """Count the lanes that fill so many registers with each part, or fewer if it has many.

        By default, leave registers for several states at once.
        """
        registers = registers or (4 if len(self.start) == 1 else 2)
        widest = max(part.itemsize for part in self.start)
        return max(REGISTER * min(registers, 4 if len(self.start) <= 2 else 2) // widest, 8)


def is_placed(problem: KernelProblem, in_order: bool = True) -> bool:
    """Tell whether states need a place, in a kernel that does or does not keep taps `in_order`."""
    whole = problem.part_of or problem
    ties_show = whole.reduction.ordered and whole.source in FLOATS
    return whole.with_indices or (ties_show and not (in_order and whole is problem))


def steps_for(problem: KernelProblem, depth: int, in_order: bool = True) -> Steps | None:
    """Give the steps for a kernel in which a value passes through `depth` merges in a row."""
    whole, placed = problem.part_of or problem, is_placed(problem, in_order)
    windows, reduction = whole.windows, whole.reduction
    if placed and math.prod(windows.shape) > LARGEST_PLANE:
        return None
    taps = math.prod(map(min, windows.kernel, windows.shape))
    depth = depth if whole is problem else taps
    demand = Demand(whole.source, whole.target, taps, depth, reduction.numbers.parameter)
    working = whole.reducer.working_type(demand)
    types: Any = compare_type(whole.source), working, counting_type(working, demand).type
    needs_count = reduction.falls_short or whole.reducer.needs_count
    counted = whole.skips or (needs_count and whole.footprint is not None)
    kind = _Kind(
        counted, whole.masked, placed, whole.with_indices, counted or reduction.falls_short
    )
    target = whole.target if whole is problem else None
    return _steps(whole.reducer, *types, target, kind, 0 if counted else _known_count(problem))


def _known_count(problem: KernelProblem) -> float:
    """Give every window's count if it is 1 or 4, or else 0. Those need no division."""
    reduction, fold = problem.reduction, problem.reducer
    count = (reduction.divisor or common_count(axes_of(problem))) / reduction.unit
    size = problem.planes * max(map(math.prod, (problem.windows.shape, problem.windows.out_shape)))
    divides = fold.needs_count and size >= LEAST_SIZE
    return count if divides and count in (1, 4) else 0


class _Kind(NamedTuple):
    counted: bool
    masked: bool
    placed: bool
    with_indices: bool
    misses: bool  # whether a window may be missing


def finishing(problem: KernelProblem) -> Steps:
    """Give the steps that take up the states which a first stage has left."""
    first: Any = steps_for(problem, 0)
    whole: Any = problem.part_of
    counted, working = whole.skips, first.start[0].dtype
    misses = counted or whole.reduction.falls_short
    kind = _Kind(counted, whole.masked, first.placed, whole.with_indices, misses)
    return _steps(whole.reducer, first.element, working, first.counting, whole.target, kind)


@functools.cache
def _steps(
    fold: Fold,
    element: Any,
    working: np.dtype,
    counting: Any,
    target: np.dtype | None,
    kind: _Kind,
    known: float = 0,
) -> Steps:
    """Without a `target`, states are written as they are."""
    counted, masked, placed, with_indices, misses = kind
    lift, merge_parts, finish, beats = fold.lift, fold.merge, fold.finish, fold.beats
    own = start_of(fold, working)
    start, parts = (*own, *[counting(0)] * counted, *[NOWHERE] * placed), len(own)
    keeps_states, mixes_floats = target is None, beats is None and np.dtype(element).kind == "f"
    written, kept = (
        (None, None) if target is None else (writer(target, counted), stored(target).type)
    )

    @inlined
    def begin(none: State, place: Any) -> State:
        if placed:  # where the values are all as low as can be, the first of them wins
            return state_of((*own, place), start, none)
        return none

    @inlined
    def read(
        input: Any, mask: Any, at: int, guard: bool, place: Any, none: Any, numbers: Any
    ) -> State:
        value = load_edge(input, at, vector_of(element(0), none), guard)
        state = lift(like(value, none[0]), counting(numbers.parameter))
        if placed:
            return state_of((*state, place), start, none)
        if counted:
            there = where(is_uncounted(value, numbers), 0, vector_of(counting(1), none))
            absent = is_left_out(value, numbers)
            if masked:
                absent = absent | (load_edge(mask, at, value, guard) != 0)
            return select(absent, none, state_of((*state, there), start, none))
        return state_of(state, start, none)

    @inlined
    def merge(earlier: State, later: State) -> State:
        if placed:
            return select(beats(later[:parts], earlier[:parts]), later, earlier)  # type: ignore[misc]
        count = earlier[-1] + later[-1]
        return (*merge_parts(earlier[:parts], later[:parts]), count)

    @inlined
    def merge_by_place(one: State, other: State) -> State:
        wins = beats(other[:parts], one[:parts])  # type: ignore[misc]
        holds = beats(one[:parts], other[:parts]) == 0  # type: ignore[misc]
        return select(where(other[-1] > one[-1], wins, holds), other, one)

    @inlined
    def write(
        output: Any, second: Any, at: int, stop: int, state: State, count: Any, numbers: Any
    ) -> None:
        if keeps_states:
            store_state(output, at, stop, state)
            return
        if counted:
            count = state[-1]
        if known:
            count = like(known, count)
        fill = vector_of(kept(numbers.fill), count)  # type: ignore[misc]
        result = finish(state[:parts], count, counting(numbers.parameter))
        if mixes_floats:  # which of two NaNs comes through would depend on the lane
            result = where(result != result, math.nan, result)
        result = written(result, fill, numbers)  # type: ignore[misc]
        if misses:
            result = where(count < numbers.least, fill, result)
        store(output, at, stop, result)
        if masked:
            store(second, at, stop, count < numbers.least)
        if with_indices:
            store(second, at, stop, state[-1])

    in_order = merge if counted or placed else merge_parts
    merges = in_order, merge_by_place if placed else in_order
    return Steps(start, element, counting, placed, begin, read, *merges, write)
