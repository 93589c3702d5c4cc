"""How a fold kernel reads its source and writes its target, so that no kernel has to say.

A call may take several launches. The first reads elements, which it lifts to states. The last
finishes its states, and writes results. In between, both source and target are state buffers.
Either way each is a pair of arrays::

    source     (input, second input)   or a state buffer
    target     (output, indices)       or a state buffer

Borders, 16-bit floats, the second input and vector loads are all dealt with here.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, decoder, encoder, like
from ...._engine.arrays.rounding import stored
from ...._engine.arrays.views import View
from ...._engine.axes import CONSTANT, CVAL
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number
from ...steps import Needs, State, Steps, steps_for
from ..dimensions import Dimension
from ..indexing import Index, int64, is_within, item, narrow
from ..launching import power_of_two_below, storing_bits, wire
from ..taps import ELEMENT, Move, Tap, border_move, move_inside, only_if, safe_offset
from ..vectors import load_vector, store_vector
from .states import Buffer, Buffers, buffers_for

STATE_BYTES = 96  # that a thread has registers for
MOST_STATES = 8

Pair = tuple[np.ndarray, np.ndarray]


class Line(NamedTuple):
    """The taps along one axis, at one position of all the others. Tap 0 is at `start`."""

    source: Pair
    plane: Tap
    dimension: Dimension
    start: Index


class Access(NamedTuple):
    """The device functions with which one launch reaches its arrays.

    Attributes
    ----------
    vector
        The channels that `accumulate` and `write` take at once, from as many slots in a row.
    move
        The quickest of the moves in `taps` that can follow this launch's borders.
    merge
        The fold's merge, for states in the order in which the kernel visits taps.
    read
        ``read(source, tap, numbers)`` gives the state of one tap.
    accumulate
        ``accumulate(states, slot, source, tap, area, numbers)`` merges a tap into a state. `area`
        is its weight, if the call weights taps by area.
    write
        ``write(target, offset, states, slot, count, numbers)`` stores a state or its result.
    """

    steps: Steps
    buffers: Buffers
    vector: int
    has_cval: bool
    move: Move
    merge: Callable[[State, State], State]
    read: Callable[[Pair, Tap, Numbers], State]
    accumulate: Callable[[Buffer, int, Pair, Tap, float, Numbers], None]
    write: Callable[[Pair, Index, Buffer, int, float, Numbers], None]

    @property
    def has_border(self) -> bool:
        return self.move is not move_inside


@functools.cache
def line_reader(access: Access, follows_border: bool) -> Callable[[Line, int, Numbers], State]:
    """Give ``read_tap(line, number, numbers)``. A tap in the padding gives the empty state."""
    read, move = access.read, access.move if follows_border else move_inside

    @register_jitable
    def read_tap(line: Line, number: int, numbers: Numbers) -> State:
        axis = line.dimension.axis
        position = like(line.start + number * axis.dilation, line.start)
        tap = move(line.plane, line.dimension, position)
        present = follows_border | is_within(position, axis.size)
        return read(line.source, only_if(tap, present), numbers)

    return read_tap


@dataclass(frozen=True)
class Stage:
    """One launch of a call. It is `first` if it reads elements, and `last` if it writes results."""

    problem: KernelProblem
    needs: Needs
    first: bool = True
    last: bool = True

    @property
    def steps(self) -> Steps:
        needs = self.needs
        if self._rounds_in_hardware:
            needs = needs._replace(target=needs.counting)
        return steps_for(self.problem.reducer, needs)

    @property
    def buffers(self) -> Buffers:
        return buffers_for(self.steps)

    @property
    def states_per_thread(self) -> int:
        """A bare sum or maximum needs no registers for arithmetic, and so gets twice as many."""
        buffers, problem = self.buffers, self.problem
        most = min(power_of_two_below(STATE_BYTES // buffers.state_bytes), MOST_STATES)
        is_bare = (buffers.parts, buffers.integers) == (1, 0) and not problem.numbers.parameter
        return 2 * most if is_bare and len(problem.arrays) == 2 else most

    @property
    def _rounds_in_hardware(self) -> bool:
        """A GPU rounds to a 16-bit float in an instruction or two, where `writer` takes thirty."""
        needs = self.needs
        plain = needs.working.kind == "f" and not (needs.may_miss or needs.avoids_nodata)
        from_float32 = needs.working == needs.counting == FLOAT32  # or it would round twice
        return plain and (needs.target == FLOAT16 or (needs.target == BFLOAT16 and from_float32))

    @property
    def sources(self) -> list[str]:
        names = list(self.problem.arrays)
        return names[: names.index("output")] if self.first else ["input", "second"]

    def access(self, vector: int = 1, in_order: bool = True) -> Access:
        """`in_order` says that the kernel visits a window's taps in the order of memory."""
        problem, steps = self.problem, self.steps
        bordered = [axis for axis in problem.windows.axes if axis.overhangs and self.first]
        has_cval = any(axis.border == CONSTANT for axis in bordered)
        move = border_move(bordered) if bordered else move_inside
        merge = steps.merge if in_order and problem.scan == (0, 1, 2) else steps.merge_any_order
        if self.first:
            by_area = problem.reduction.by_area
            dtypes = problem.source, problem.arrays.get("second", FLOAT64)
            reading = _element_reader(steps, merge, *dtypes, vector, has_cval, by_area)
        else:
            reading = _state_reader(steps)
        if self.last:
            encode = encoder(problem.target if self._rounds_in_hardware else FLOAT64)
            write = _result_writer(steps, encode, vector, problem.with_indices)
        else:
            write = _state_writer(steps, vector)
        return Access(steps, self.buffers, vector, has_cval, move, merge, *reading, write)

    def wire(self, launch: Prepared, *more: str | np.ndarray) -> Kernel:
        """Wire a kernel whose arrays are the source, the target, and then `more`.

        What comes back takes the source, any of `more` that are names, and the target.
        """
        has_pair = self.problem.with_indices or not self.last
        targets = ["output", "indices"] if has_pair else ["output"]
        given = [*self.sources, *(name for name in more if isinstance(name, str)), *targets]
        second = "samples" if "samples" in given else "second"
        kernel = wire(launch, given, "input", second, "output", "indices", *more)
        if self.last and not self._rounds_in_hardware:
            return storing_bits(kernel, self.problem.target)
        return kernel

    def chain(self, earlier: Kernel, slots: int, later: Kernel) -> Kernel:
        """Run this stage as two kernels, with a buffer of so many states between them."""
        allocate, sources = self.buffers.in_global_memory(slots), len(self.sources)

        def run(*arrays: View) -> None:
            states = allocate(arrays[0])
            earlier(*arrays[:sources], *states)
            later(*states, *arrays[sources:])

        return run


@functools.cache
def _element_reader(
    steps: Steps,
    merge: Callable[[State, State], State],
    source_type: np.dtype,
    second_type: np.dtype,
    vector: int,
    has_cval: bool,
    by_area: bool,
) -> tuple[Callable[..., State], Callable[..., None]]:
    lift, weigh, has_second = steps.lift, steps.weigh, bool(steps.needs.second)
    decode, decode_second = decoder(source_type), decoder(second_type)
    get, put = buffers_for(steps).get, buffers_for(steps).put
    channels = tuple(range(vector))

    @register_jitable
    def lift_tap(element: Number, source: Pair, tap: Tap, numbers: Numbers) -> State:
        value, second, present = decode(element), np.float64(1), tap.kind == ELEMENT
        if has_second:
            second = np.float64(decode_second(source[1][safe_offset(tap.second, tap.kind)]))
        if has_cval:
            is_cval = tap.kind == CVAL
            value = like(numbers.cval, value) if is_cval else value
            second = np.float64(numbers.second_cval) if is_cval & has_second else second
            present |= is_cval
        return lift(value, second, tap.position, present, numbers)

    @register_jitable
    def read(source: Pair, tap: Tap, numbers: Numbers) -> State:
        return lift_tap(source[0][safe_offset(tap.offset, tap.kind)], source, tap, numbers)

    @register_jitable
    def accumulate(
        states: Buffer, slot: int, source: Pair, tap: Tap, area: float, numbers: Numbers
    ) -> None:
        elements = load_vector(source[0], safe_offset(tap.offset, tap.kind), channels)
        for channel in range(vector):
            state = lift_tap(item(elements, channel), source, tap, numbers)
            if by_area:
                state = weigh(state, area)
            put(states, slot + channel, merge(get(states, slot + channel), state))

    return read, accumulate


@functools.cache
def _state_reader(steps: Steps) -> tuple[Callable[..., State], Callable[..., None]]:
    empty, merge = steps.empty, steps.merge_any_order
    get, put = buffers_for(steps).get, buffers_for(steps).put

    @register_jitable
    def read(source: Buffer, tap: Tap, numbers: Numbers) -> State:
        state = get(source, safe_offset(tap.offset, tap.kind))
        return state if tap.kind == ELEMENT else empty

    @register_jitable
    def accumulate(
        states: Buffer, slot: int, source: Buffer, tap: Tap, area: float, numbers: Numbers
    ) -> None:
        put(states, slot, merge(get(states, slot), read(source, tap, numbers)))

    return read, accumulate


@functools.cache
def _result_writer(
    steps: Steps, encode: Callable[[Number], Number], vector: int, with_indices: bool
) -> Callable[..., None]:
    finish, get, channels = steps.finish, buffers_for(steps).get, tuple(range(vector))
    index_type = steps.needs.integer.type
    result_type = type(encode(stored(steps.needs.target).type(0)))

    @cuda.jit(device=True)
    def write(
        target: Pair, offset: Index, states: Buffer, slot: int, count: float, numbers: Numbers
    ) -> None:
        results = cuda.local.array(vector, result_type)
        indices = cuda.local.array(vector, index_type)
        for channel in range(vector):
            state = get(states, slot + channel)
            results[channel] = encode(finish(state, count, numbers)[0])
            indices[channel] = state[2]
        store_vector(target[0], narrow(offset), results, channels)
        if with_indices:
            store_vector(target[1], narrow(offset), indices, channels)

    return write


@functools.cache
def _state_writer(steps: Steps, vector: int) -> Callable[..., None]:
    get, put = buffers_for(steps).get, buffers_for(steps).put

    @register_jitable
    def write(
        target: Buffer, offset: Index, states: Buffer, slot: int, count: float, numbers: Numbers
    ) -> None:
        for channel in range(vector):
            put(target, int64(narrow(offset)) * vector + channel, get(states, slot + channel))

    return write
