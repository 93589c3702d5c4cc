"""The three kinds of array that passes read and write, and the functions that do so.

    VALUES    the input's elements    reading one lifts it
    STATES    partial results         each part of a state has an array of its own
    RESULTS   the call's outputs      writing one finishes it

A pass is given a reader and a writer, so one loop nest serves as a first, middle or last pass.
"""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import register_jitable

from ...._engine.reduction import Numbers
from ....reducers import Number
from ...steps import State, Steps
from ..intrinsics import VECTOR_BYTES, loader, prefetch, storer, vector_range
from ..threads import CACHE_LINE

AHEAD = 4096  # bytes, by which prefetching leads

# Passes allocate nothing, and reference counts in a loop would keep it from being vectorised.
pass_kernel = functools.partial(njit, _nrt=False)

Pass = Callable[..., None]
Merge = Callable[[State, State], State]
Reader = Callable[..., State]  # read(source, at, position, present, numbers)
Writer = Callable[..., None]  # write(target, at, state, count, numbers)


class Kind(enum.Enum):
    VALUES = enum.auto()
    STATES = enum.auto()
    RESULTS = enum.auto()


class States(NamedTuple):
    """An array of states. Those of its arrays that the fold does not need are empty."""

    parts: tuple[np.ndarray, ...]
    counts: np.ndarray
    positions: np.ndarray


class Results(NamedTuple):
    output: np.ndarray
    indices: np.ndarray
    mask: np.ndarray


@register_jitable
def prefetch_ahead(array: np.ndarray, at: int, length: int) -> None:
    """Ask for elements that lie some way ahead. The processor does not, if loops are short."""
    for line in range((length * array.itemsize + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(array, at, AHEAD + line * CACHE_LINE)


def vector_width(steps: Steps) -> int:
    """Give the number of states that a loop takes at once. Those of float64 fill two vectors."""
    return VECTOR_BYTES // min(steps.needs.working.itemsize, 4)


def row_range(steps: Steps, length: int) -> Callable[[int], range]:
    """Choose the `range` for rows of some length, which may leave a part of a vector over."""
    width = vector_width(steps)
    if length % width == 0 or length <= 2 or length > 64 * width:
        return vector_range(width)
    is_short = length < 4 * width
    # A mask for many narrow elements costs more than the smaller vector that LLVM would end with.
    return vector_range(width, masked=True) if width <= 16 or is_short else vector_range()


@functools.cache
def state_access(steps: Steps) -> tuple[Callable[..., State], Callable[..., None]]:
    """Give ``get(states, at)`` and ``put(states, at, state)``."""
    start, no_count, nowhere = steps.empty
    counted, positioned = steps.needs.counted, steps.needs.positioned

    @register_jitable
    def get(states: States, at: np.uint64) -> State:
        parts = start
        for part in range(len(start)):
            parts = tuple_setitem(parts, part, states.parts[part][at])
        count = states.counts[at] if counted else no_count
        return parts, count, states.positions[at] if positioned else nowhere

    @register_jitable
    def put(states: States, at: np.uint64, state: State) -> None:
        parts, count, position = state
        for part in range(len(parts)):
            states.parts[part][at] = parts[part]
        if counted:
            states.counts[at] = count
        if positioned:
            states.positions[at] = position

    return get, put


@functools.cache
def value_reader(steps: Steps, dtype: np.dtype) -> Reader:
    lift, to_number = steps.lift, loader(dtype)

    @register_jitable
    def read(
        values: np.ndarray, at: np.uint64, position: int, present: bool, numbers: Numbers
    ) -> State:
        return lift(to_number(values[at]), 1.0, position, present, numbers)

    return read


@functools.cache
def state_reader(steps: Steps) -> Reader:
    empty, (get, _) = steps.empty, state_access(steps)

    @register_jitable
    def read(
        states: States, at: np.uint64, position: int, present: bool, numbers: Numbers
    ) -> State:
        state = get(states, at)
        return state if present else empty

    return read


@functools.cache
def state_writer(steps: Steps) -> Writer:
    _, put = state_access(steps)

    @register_jitable
    def write(states: States, at: np.uint64, state: State, count: Number, numbers: Numbers) -> None:
        put(states, at, state)

    return write


@functools.cache
def result_writer(steps: Steps, dtype: np.dtype, with_indices: bool, masked: bool) -> Writer:
    """The steps may finish in float32 when `dtype` is a 16-bit float. This then rounds to that."""
    finish, to_element = steps.finish, storer(dtype)
    rounds = steps.needs.target != dtype

    @register_jitable
    def write(
        results: Results, at: np.uint64, state: State, count: Number, numbers: Numbers
    ) -> None:
        result, missing = finish(state, count, numbers)
        results.output[at] = to_element(result) if rounds else result
        if with_indices:
            results.indices[at] = state[2]
        if masked:
            results.mask[at] = missing

    return write
