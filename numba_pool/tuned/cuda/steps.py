"""A fold, made ready for a GPU thread: how a kernel lifts, merges, keeps and writes its states.

The kernels know no more of a reducer than these steps. A state here is ``(parts, tally)``. The
parts are the fold's own. The *tally* counts the elements that are there, if some may be missing.
Or it is the *place* of the winner, if indices are wanted or ties must not show the order of merges.
Otherwise nothing reads it, and the compiler drops it.

States are kept on a *shelf*: an array of parts and one of tallies, in any kind of memory.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from ..._engine.arrays.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, decoder, encoder, like
from ..._engine.arrays.rounding import stored
from ..._engine.arrays.views import View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.finishing import is_left_out, is_uncounted, writer
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers, start_of
from ...reducers import FoldReducer, Workload
from ..rows import Kernel
from ..steps import counting_type
from .grid import BLOCK, offset_type

Tallied = tuple[tuple[Any, ...], Any]
Shelf = tuple[Any, Any]


class Steps(NamedTuple):
    """`numbers` is the call's `Numbers`.

    Attributes
    ----------
    lift
        ``lift(element, place, present, numbers)`` gives `none` for an element that is not present.
    merge, merge_any_order
        Take two states. For the first, the values of one must all precede the other's.
    get, put
        ``get(shelf, slot)`` and ``put(shelf, slot, state)``.
    result
        ``result(state, count, numbers)`` gives what to store, as a number of the type `made`.
    """

    none: Tallied  # the state of no values
    parts: int
    working: Any  # the type of each part
    tally: Any
    counted: bool
    placed: bool
    made: Any
    lift: Callable[..., Tallied]
    merge: Callable[[Tallied, Tallied], Tallied]
    merge_any_order: Callable[[Tallied, Tallied], Tallied]
    get: Callable[[Shelf, Any], Tallied]
    put: Callable[[Shelf, Any, Tallied], None]
    result: Callable[..., Any]

    @property
    def tallied(self) -> bool:
        return self.counted or self.placed

    @property
    def size(self) -> int:
        """The bytes in one state."""
        return self.parts * self.working().itemsize + self.tallied * self.tally().itemsize

    def tallies(self, slots: int) -> int:
        """Give the length of a shelf's second array, which may not be empty."""
        return slots if self.tallied else 1

    def shelf_in(self, room: View, slots: int) -> tuple[View, View]:
        """Lay a shelf out in ``slots * size`` bytes, its wider numbers first."""
        parts = packed((slots * self.parts,), np.dtype(self.working))
        tallies = packed((slots * self.tallied,), np.dtype(self.tally))
        if parts.dtype.itemsize >= tallies.dtype.itemsize:
            return room.seen_as(parts), room.seen_as(tallies, parts.size * parts.dtype.itemsize)
        return room.seen_as(parts, tallies.size * tallies.dtype.itemsize), room.seen_as(tallies)


class _Needs(NamedTuple):
    skips: bool
    counted: bool
    placed: bool
    misses: bool  # whether a window may be missing
    shuns: bool


def steps_for(problem: KernelProblem, depth: int, in_order: bool = True) -> Steps:
    """Give the steps for a kernel in which a value passes through `depth` merges in a row."""
    whole = problem.part_of or problem
    windows, reduction, numbers = whole.windows, whole.reduction, whole.reduction.numbers
    taps = math.prod(map(min, windows.kernel, windows.shape))
    depth, in_order = (depth, in_order) if whole is problem else (taps, False)
    demand = Workload(whole.source, whole.target, taps, depth)
    working = whole.reducer.working_type(demand)
    tally = offset_type(whole.planes * math.prod(windows.shape))
    counted = whole.skips or whole.footprint is not None
    placed = whole.with_indices or (reduction.ordered and whole.source in FLOATS and not in_order)
    shuns = numbers.avoided == numbers.avoided
    needs = _Needs(whole.skips, counted, placed, counted or reduction.falls_short, shuns)
    types: Any = whole.source, working, counting_type(working, demand).type, tally, whole.target
    return _steps(whole.reducer, *types, needs)


@functools.cache
def _steps(
    fold: FoldReducer,
    source: np.dtype,
    working: np.dtype,
    counting: Any,
    tally: Any,
    target: np.dtype,
    needs: _Needs,
) -> Steps:
    skips, counted, placed, misses, shuns = needs
    lift_value, merge_parts, finish = fold.lift, fold.merge, fold.finish
    start, real, decode = start_of(fold, working), working.type, decoder(source)
    beats: Any = fold.beats
    parts, tallied = len(start), counted or placed
    written, kept = writer(target, shuns), stored(target).type
    # A GPU rounds to a 16-bit float in an instruction or two, where `written` takes thirty.
    direct = target == FLOAT16 or (target == BFLOAT16 and working == counting == FLOAT32)
    direct = direct and working.kind == "f" and not (misses or shuns)
    made, encode = counting if direct and target == FLOAT16 else kept, encoder(target)

    @register_jitable
    def lift(element: Any, place: Any, present: bool, numbers: Numbers) -> Tallied:
        value, there = decode(element), tally(present if counted else place)
        if skips:
            present = present & (not is_left_out(value, numbers))
            there = tally(present & (not is_uncounted(value, numbers)))
        lifted = _each_like(lift_value(real(value), counting(numbers.parameter)), start)
        return (lifted if present else start), there

    @register_jitable
    def merge(earlier: Tallied, later: Tallied) -> Tallied:
        if placed:
            return later if beats(later[0], earlier[0]) else earlier
        merged = _each_like(merge_parts(earlier[0], later[0]), start)
        return merged, tally(earlier[1] + later[1]) if counted else earlier[1]

    @register_jitable
    def merge_by_place(one: Tallied, other: Tallied) -> Tallied:
        wins, holds = beats(other[0], one[0]), not beats(one[0], other[0])
        return other if (wins if other[1] > one[1] else holds) else one

    @register_jitable
    def get(shelf: Shelf, slot: int) -> Tallied:
        found = _parts_at(shelf[0], slot * parts, start)
        return found, shelf[1][slot] if tallied else tally(0)

    @register_jitable
    def put(shelf: Shelf, slot: int, state: Tallied) -> None:
        _set_parts(shelf[0], slot * parts, state[0])
        if tallied:
            shelf[1][slot] = state[1]

    @register_jitable
    def result(state: Tallied, count: Any, numbers: Numbers) -> Any:
        if misses:  # noqa: SIM102 (apart, so that other calls compile no more of it)
            if (state[1] if counted else count) < numbers.least:
                return kept(numbers.fill)
        taps = counting(state[1] if counted else count)
        value = finish(state[0], taps, counting(numbers.parameter))
        if direct:
            return made(encode(value))
        return written(value, kept(numbers.fill), numbers)

    types = parts, real, tally, counted, placed, made
    merges = merge, merge_by_place if placed else merge
    return Steps((start, tally(0)), *types, lift, *merges, get, put, result)


def storing(kernel: Kernel, problem: KernelProblem, made: Any) -> Kernel:
    """Hand a kernel its float16 result as bits, if those are what it has `made`."""
    if problem.target != FLOAT16 or made is not np.uint16:
        return kernel
    return lambda *views: kernel(*views[:-1], views[-1].view(np.dtype(made)))


@functools.cache
def team_merger(steps: Steps) -> Any:
    """Give ``merge_team(state, team)``, which every thread of a block must call.

    Each `team` of neighbouring threads, a power of two of them, gets the merge of their states.
    """
    merge, get, put = steps.merge_any_order, steps.get, steps.put
    working, tally, _parts, _tallies = steps.working, steps.tally, BLOCK * steps.parts, BLOCK

    @cuda.jit(device=True)
    def merge_team(state: Tallied, team: int) -> Tallied:
        # The simulator tells shared arrays apart by their lines.
        shared = cuda.shared.array(_parts, working)
        shelf = shared, cuda.shared.array(_tallies, tally)
        mine, half = cuda.threadIdx.x, team // 2
        while half:
            put(shelf, mine, state)
            cuda.syncthreads()
            state, half = merge(state, get(shelf, mine ^ half)), half // 2
            cuda.syncthreads()
        return state

    return merge_team


# A compiled loop cannot build a tuple, so each of these takes the first part and calls itself.


def _each_like(parts: Any, start: Any) -> Any:
    """Undo Numba's widening of integers, so that a state keeps its type from merge to merge."""
    return tuple(map(like, parts, start))


def _parts_at(array: Any, at: int, start: Any) -> Any:
    return tuple(array[at + part] for part in range(len(start)))


def _set_parts(array: Any, at: int, parts: Any) -> None:
    for part, value in enumerate(parts):
        array[at + part] = value


@overload(_each_like, strict=False)
def _compile_each_like(parts, start):  # type: ignore[no-untyped-def]
    if len(parts) == 1:
        return lambda parts, start: (like(parts[0], start[0]),)
    return lambda parts, start: (like(parts[0], start[0]), *_each_like(parts[1:], start[1:]))


@overload(_parts_at, strict=False)
def _compile_parts_at(array, at, start):  # type: ignore[no-untyped-def]
    if len(start) == 1:
        return lambda array, at, start: (array[at],)
    return lambda array, at, start: (array[at], *_parts_at(array, at + 1, start[1:]))


@overload(_set_parts, strict=False)
def _compile_set_parts(array, at, parts):  # type: ignore[no-untyped-def]
    more = len(parts) > 1

    def set_parts(array, at, parts):  # type: ignore[no-untyped-def]
        array[at] = parts[0]
        if more:
            _set_parts(array, at + 1, parts[1:])

    return set_parts
