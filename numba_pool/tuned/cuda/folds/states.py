"""State buffers: where a fold's states are kept, in registers, shared memory or global memory.

A buffer is a pair of arrays. The first holds the parts of each state. The second holds its count
and its position, if the call needs either.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from ...._engine.arrays.views import View, packed
from ...._engine.devices.cuda import cuda
from ...steps import Needs, Parts, State, Steps
from ..indexing import int64, item

Buffer = tuple[np.ndarray, np.ndarray]


class Buffers(NamedTuple):
    """How a fold's states are kept: ``put(buffer, slot, state)`` and ``get(buffer, slot)``."""

    needs: Needs
    empty: State
    parts: int  # in each state
    integers: int
    get: Callable[[Buffer, int], State]
    put: Callable[[Buffer, int, State], None]

    @property
    def state_bytes(self) -> int:
        needs = self.needs
        return self.parts * needs.working.itemsize + self.integers * needs.integer.itemsize

    def in_registers(self, slots: int) -> Callable[[], Buffer]:
        """Give a device function that makes a thread's own buffer, full of empty states."""
        part_type, integer_type = self.needs.working.type, self.needs.integer.type
        parts, integers, put, empty = slots * self.parts, slots * 2, self.put, self.empty

        @cuda.jit(device=True, inline="always")  # or the arrays would not outlive the call
        def new_buffer() -> Buffer:
            buffer = cuda.local.array(parts, part_type), cuda.local.array(integers, integer_type)
            for slot in range(slots):
                put(buffer, slot, empty)
            return buffer

        return new_buffer

    def in_shared_memory(self, slots: int) -> Callable[[], Buffer]:
        """Give a device function that declares a block's buffer. A kernel can have one."""
        part_type, integer_type = self.needs.working.type, self.needs.integer.type
        parts, integers = slots * self.parts, slots * self.integers or 1

        @cuda.jit(device=True, inline="always")
        def shared_buffer() -> Buffer:
            # The simulator tells shared arrays apart by their lines.
            shared_parts = cuda.shared.array(parts, part_type)
            return shared_parts, cuda.shared.array(integers, integer_type)

        return shared_buffer

    def in_global_memory(self, slots: int) -> Callable[[View], tuple[View, View]]:
        """Give a function that makes a buffer on the device of another array."""
        parts = packed((slots * self.parts,), self.needs.working)
        integers = packed((slots * self.integers,), self.needs.integer)

        def allocate(beside: View) -> tuple[View, View]:
            first = beside.place.scratch(parts)
            # Without integers, the second array is never touched.
            return first, beside.place.scratch(integers) if integers.size else first

        return allocate


@functools.cache
def buffers_for(steps: Steps) -> Buffers:
    (start, no_count, no_position), needs = steps.empty, steps.needs
    counted, positioned = needs.counted, needs.positioned
    parts, integers = len(start), [counted, positioned].count(True)

    @register_jitable
    def get(buffer: Buffer, slot: int) -> State:
        slot, count, position = int64(slot), no_count, no_position
        if counted:
            count = buffer[1][slot * integers]
        if positioned:
            position = buffer[1][slot * integers + integers - 1]
        return _load_parts(buffer[0], slot * parts, start), count, position

    @register_jitable
    def put(buffer: Buffer, slot: int, state: State) -> None:
        slot = int64(slot)
        for part in range(parts):
            buffer[0][slot * parts + part] = item(state[0], part)
        if counted:
            buffer[1][slot * integers] = state[1]
        if positioned:
            buffer[1][slot * integers + integers - 1] = state[2]

    return Buffers(needs, steps.empty, parts, integers, get, put)


def _load_parts(array: np.ndarray, first: int, example: Parts) -> Parts:
    return tuple(array[first + part] for part in range(len(example)))


@overload(_load_parts, strict=False)
def _compile_load_parts(array, first, example):  # type: ignore[no-untyped-def]
    """A compiled loop cannot build a tuple, so recurse on its two halves."""
    if len(example) == 1:
        return lambda array, first, example: (array[first],)
    half = len(example) // 2
    return lambda array, first, example: (
        _load_parts(array, first, example[:half]) + _load_parts(array, first + half, example[half:])
    )
