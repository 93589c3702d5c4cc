"""Any rank of small windows on a GPU: a thread sorts its window with a network, in registers.

A network is a fixed list of pairs to put in order, so it needs no branch, and no index that is
found at run time. If the rank is fixed too, as a whole window's median is, the compiler drops every
minimum and maximum that does not lead to it.
"""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from ..._engine.devices.cuda import cuda
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...intervals import Triple
from ...launch import blocks_for
from ..exchanges import exchanges
from ..rows import Kernel
from .grid import pinned
from .launching import storing_bits
from .ordering import Order, order_for
from .taps import (
    Frame,
    count_taps,
    distance,
    find_corner,
    find_window,
    is_on_array,
    is_strided,
    list_taps,
)

THREADS = 128
MOST_BYTES = 81 * 4  # of keys in a window, for which a thread has registers


def unrolled(step: Any, indices: tuple[int, ...], given: Any) -> None:
    """Call ``step(index, given)`` for each of ``range(len(indices))``.

    The compiler would not unroll so long a loop, and then the keys could not stay in registers.
    """
    for index in range(len(indices)):
        step(index, given)


@intrinsic
def _call_each(typing: Any, step: Any, indices: Any, given: Any) -> Any:
    call = typing.resolve_function_type(step, (types.int64, given), {})

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        compiled = context.get_function(step, call)
        for index in range(len(indices)):
            compiled(builder, (context.get_constant(types.int64, index), arguments[2]))

    return types.none(step, indices, given), emit


@overload(unrolled, strict=False)
def _unrolled(step, indices, given):  # type: ignore[no-untyped-def]
    return lambda step, indices, given: _call_each(step, indices, given)


@functools.cache
def _kernel(order: Order, outline: tuple[Triple, ...], fixed: bool, offset: Any) -> Any:
    """The position is `fixed` if it depends on nothing but the count."""
    key, _highest, _, read, position_of, result = order
    taps, count, pairs = np.array(outline), len(outline), exchanges(len(outline))
    _each_tap, _each_pair = (0,) * count, (0,) * len(pairs)

    @register_jitable
    def load(tap: int, given: Any) -> None:
        keys, found, input, start, corner, frame, numbers, whole = given
        inside = whole or is_on_array(taps[tap], corner, frame)
        at = start + distance(taps[tap], frame) if inside else 0
        value, there, spoils = read(input[pinned(offset(at))], numbers)
        keys[tap] = value if inside else _highest
        found[0] += there & inside
        found[1] |= spoils & inside

    @register_jitable
    def exchange(pair: int, keys: np.ndarray) -> None:
        one, other = pairs[pair, 0], pairs[pair, 1]
        keys[one], keys[other] = min(keys[one], keys[other]), max(keys[one], keys[other])

    @register_jitable
    def pick(place: int, given: Any) -> None:
        keys, floor, two = given
        two[0] = keys[place] if floor >= np.int32(place) else two[0]
        two[1] = keys[place] if floor >= np.int32(place - 1) else two[1]

    @register_jitable
    def at_rank(keys: Any, two: Any, there: int, spoilt: bool, numbers: Numbers) -> Any:
        position = position_of(there, numbers.parameter)
        unrolled(exchange, _each_pair, keys)
        unrolled(pick, _each_tap, (keys, np.int32(position), two))
        return result(two[0], two[1], position, there, spoilt, numbers)

    @cuda.jit(launch_bounds=THREADS)
    def sort_in_registers(
        input: np.ndarray, output: np.ndarray, frame: Frame, numbers: Numbers
    ) -> None:
        point, found = cuda.grid(1), cuda.local.array(2, np.int32)  # there, and whether spoilt
        keys, two = cuda.local.array(count, key), cuda.local.array(2, key)
        if point >= frame.points:
            return
        start, whole = find_window(point, frame, offset)
        found[0] = found[1] = two[0] = two[1] = 0
        if whole:
            unrolled(load, _each_tap, (keys, found, input, start, (0, 0, 0), frame, numbers, True))
            if fixed and found[0] == count:
                output[point] = at_rank(keys, two, count, found[1] != 0, numbers)
                return
        else:
            corner = find_corner(point, frame, offset)
            unrolled(load, _each_tap, (keys, found, input, start, corner, frame, numbers, False))
        output[point] = at_rank(keys, two, np.int64(found[0]), found[1] != 0, numbers)

    return sort_in_registers


def applies(problem: KernelProblem) -> bool:
    size = max(problem.source.itemsize, 4)
    return is_strided(problem) and 0 < count_taps(problem) * size <= MOST_BYTES


def plan(problem: KernelProblem) -> Kernel:
    (taps, frame, offset), order = list_taps(problem), order_for(problem)
    kernel = _kernel(order, tuple(map(tuple, taps.tolist())), not problem.reducer.keyword, offset)
    grid, block = (blocks_for(frame.points, THREADS), 1, 1), (min(frame.points, THREADS), 1, 1)
    scalars = frame, problem.numbers
    return storing_bits(Prepared(kernel, grid, block, scalars, True), problem.target)
