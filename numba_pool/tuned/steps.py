"""A fold, fitted to one call: the steps that the tuned fold kernels of both devices use.

The kernels know no more of a reducer than these steps. So missing values, weights, a second array,
positions and the result's type are each handled here, once.

A kernel's state is ``(parts, count, position)``. The parts are the fold's own state. The count is
that of the valid elements, and the position is that of the element which wins. Most calls need
neither of those two. They are then constant, and the compiler drops them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from .._engine.arrays.dtypes import BFLOAT16, FLOAT32, FLOAT64, FLOATS, like
from .._engine.arrays.rounding import stored
from .._engine.finishing import is_left_out, is_second_left_out, is_uncounted, writer
from .._engine.problem import KernelProblem
from .._engine.reduction import Numbers, start_of
from ..reducers import FoldReducer, Number, Workload

Parts = tuple[Number, ...]
State = tuple[Parts, Number, Number]


class Needs(NamedTuple):
    """What one call asks of its fold. Calls with the same needs share their compiled kernels.

    Attributes
    ----------
    working, counting, integer
        The types of the parts; of the count and parameter that the fold is given; and of the
        state's count and position.
    second
        "weights", "other", or "" if there is no second input.
    skips
        An element's value or weight can leave it out.
    counted, positioned
        The state keeps a count, or a position.
    may_miss
        A window may be missing.
    scaled
        Values are scaled down while they are added up, so that a float32 mean cannot overflow.
    """

    working: np.dtype
    counting: np.dtype
    integer: np.dtype
    target: np.dtype
    second: str
    skips: bool
    counted: bool
    positioned: bool
    may_miss: bool
    avoids_nodata: bool
    scaled: bool


class Steps(NamedTuple):
    """The steps of one fold. `numbers` is the call's `Numbers`.

    Attributes
    ----------
    empty
        The state of no elements.
    lift
        ``lift(value, second, position, present, numbers)`` gives the state of one element, which is
        `empty` unless it is `present`. `second` is the element of the second input, or 1.
    merge
        ``merge(earlier, later)``. The elements of the first state must precede the other's.
    merge_any_order
        The same for states in either order. It is only for a fold that is commutative.
    merge_nonempty
        The same as `merge`, but quicker, for two states that are known to hold elements.
    weigh
        ``weigh(state, factor)`` multiplies the weights of a state's elements. It is only for a fold
        that is additive.
    finish
        ``finish(state, taps, numbers)`` gives what to store, and whether the window is missing.
        `taps` is the window's count, and is ignored if the state keeps its own.
    """

    needs: Needs
    empty: State
    lift: Callable[[Number, Number, Number, bool, Numbers], State]
    merge: Callable[[State, State], State]
    merge_any_order: Callable[[State, State], State]
    merge_nonempty: Callable[[State, State], State]
    weigh: Callable[[State, Number], State]
    finish: Callable[[State, Number, Numbers], tuple[Number, bool]]


def needs_of(problem: KernelProblem, depth: int, in_order: bool = True) -> Needs:
    """Work out the needs of a kernel in which a value passes through `depth` merges in a row.

    If the kernel does not merge taps `in_order`, ties may have to be settled by position.
    """
    fold, reduction, taps = problem.reducer, problem.reduction, problem.windows.most_taps
    workload = Workload(problem.source, problem.target, taps, depth)
    working = fold.working_type(workload)
    ties_show = reduction.ordered and problem.source in FLOATS and not in_order
    # Under padding, the count of a footprint's taps is not a product of one count for each axis.
    padded = any(axis.before + axis.after and not axis.overhangs for axis in problem.windows.axes)
    is_own_fold = not fold.commutative  # which may do anything with its count
    uses_count = fold.is_mean or is_own_fold or reduction.falls_short
    counted = problem.skips or (problem.footprint is not None and padded and uses_count)
    axes = zip(problem.windows.axes, problem.position_steps, strict=True)
    last = problem.position_origin + sum((axis.size + axis.after) * step for axis, step in axes)
    return Needs(
        working=working,
        counting=counting_type(working, workload),
        integer=np.dtype(np.int32 if max(last, taps) < 2**31 - 2**20 else np.int64),
        target=problem.target,
        second=reduction.second,
        skips=reduction.skips,
        counted=counted,
        positioned=problem.with_indices or fold.gives_position or ties_show,
        may_miss=counted or reduction.falls_short,
        avoids_nodata=reduction.avoids_nodata,
        scaled=fold.is_mean and working == FLOAT32 and problem.source in (FLOAT32, BFLOAT16),
    )


def counting_type(working: np.dtype, workload: Workload) -> np.dtype:
    """Choose the float that a fold's count and parameter come in."""
    if working.kind == "f":
        return FLOAT32 if working == FLOAT32 and workload.taps <= 2**24 else FLOAT64
    # Below this, float32 cannot round a quotient of integers onto a tie or across one.
    small = workload.taps << 8 * workload.source.itemsize <= 2**22
    narrow_result = workload.target.kind in "iu" or workload.target == FLOAT32
    return FLOAT32 if small and narrow_result else FLOAT64


@functools.cache
def steps_for(fold: FoldReducer, needs: Needs) -> Steps:
    real, counting, integer = needs.working.type, needs.counting.type, needs.integer.type
    skips, counted, positioned = needs.skips, needs.counted, needs.positioned
    may_miss, scaled = needs.may_miss, needs.scaled
    has_second, is_weight = bool(needs.second), needs.second == "weights"
    lift_value, merge_parts, finish_parts = fold.lift, fold.merge, fold.finish
    beats, is_undefined = fold.beats, fold.is_undefined
    takes_pairs, gives_position = fold.takes_pairs, fold.gives_position
    written, kept = writer(needs.target, needs.avoids_nodata), stored(needs.target).type
    start = start_of(fold, needs.working)
    nowhere = integer(np.iinfo(integer).max if positioned else 0)  # after every real position

    @register_jitable
    def lift(
        value: Number, second: Number, position: Number, present: bool, numbers: Numbers
    ) -> State:
        valid = present
        if skips:
            present = present & (not is_left_out(value, numbers))
            valid = not is_uncounted(value, numbers)
            if has_second:
                present = present & (not is_second_left_out(second, is_weight, numbers))
                valid = valid & (not is_uncounted(second, numbers))
            valid = valid & present
        if takes_pairs:
            parts = lift_value((real(value), real(second)), counting(numbers.parameter))
        elif scaled:
            parts = lift_value(real(value) * real(numbers.scale), counting(numbers.parameter))
        else:
            parts = lift_value(real(value), counting(numbers.parameter))
        return (
            each_like(parts, start) if present else start,
            integer(1 if counted & valid else 0),
            integer(position) if positioned & present else nowhere,
        )

    @register_jitable
    def merge(earlier: State, later: State) -> State:
        count = integer(earlier[1] + later[1])
        if positioned:
            wins = beats(later[0], earlier[0]) | (earlier[2] == nowhere)  # type: ignore[misc]
            return (later[0] if wins else earlier[0]), count, (later[2] if wins else earlier[2])
        return each_like(merge_parts(earlier[0], later[0]), start), count, nowhere

    @register_jitable
    def merge_winners(earlier: State, later: State) -> State:
        wins = beats(later[0], earlier[0])  # type: ignore[misc]
        count = integer(earlier[1] + later[1])
        return (later[0] if wins else earlier[0]), count, (later[2] if wins else earlier[2])

    @register_jitable
    def merge_by_position(one: State, other: State) -> State:
        is_later = other[2] > one[2]
        wins = beats(other[0], one[0]) if is_later else not beats(one[0], other[0])  # type: ignore[misc]
        count = integer(one[1] + other[1])
        return (other[0] if wins else one[0]), count, (other[2] if wins else one[2])

    @register_jitable
    def weigh(state: State, factor: Number) -> State:
        return each_times(state[0], real(factor)), state[1], state[2]

    @register_jitable
    def finish(state: State, taps: Number, numbers: Numbers) -> tuple[Number, bool]:
        count, fill = counting(state[1]) if counted else counting(taps), kept(numbers.fill)
        missing = may_miss & (count < counting(numbers.least))
        if gives_position:
            return kept(-1 if missing else state[2]), missing
        if is_undefined is not None:
            missing = missing | is_undefined(state[0])
        if scaled:
            count = count * counting(numbers.scale)
        result = finish_parts(state[0], count, counting(numbers.parameter))
        return (fill if missing else written(result, fill, numbers)), missing

    merges = (merge, merge_by_position, merge_winners) if positioned else (merge, merge, merge)
    return Steps(needs, (start, integer(0), nowhere), lift, *merges, weigh, finish)


# A compiled loop cannot build a tuple, so each of these calls itself on both halves. Going part by
# part would pass Python's limit on recursion, for the largest states.


def each_like(parts: Parts, start: Parts) -> Parts:
    """Undo Numba's widening of integers, so that a state keeps its type from merge to merge."""
    return tuple(map(like, parts, start))


def each_times(parts: Parts, factor: Number) -> Parts:
    return tuple(part * factor for part in parts)


@overload(each_like, strict=False)
def _compile_each_like(parts, start):  # type: ignore[no-untyped-def]
    if len(parts) == 1:
        return lambda parts, start: (like(parts[0], start[0]),)
    half = len(parts) // 2
    return lambda parts, start: (
        each_like(parts[:half], start[:half]) + each_like(parts[half:], start[half:])
    )


@overload(each_times, strict=False)
def _compile_each_times(parts, factor):  # type: ignore[no-untyped-def]
    if len(parts) == 1:
        return lambda parts, factor: (parts[0] * factor,)
    half = len(parts) // 2
    return lambda parts, factor: each_times(parts[:half], factor) + each_times(parts[half:], factor)
