"""A rank or the mode of small windows: a thread sorts its window with a sorting network.

A network is a fixed list of pairs to put in order. It needs no branch and no index that is found at
run time, so the whole window stays in registers. For a median, the compiler also drops every
minimum and maximum that does not lead to the middle.

A missing value must not move the middle. So missing values take turns to sort last and first::

    window      7   -   2   -   5          sorted    -inf   2   5   7   inf
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import highest_value, like, lowest_value
from ...._engine.axes import NEAREST
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ....launch import blocks_for
from ....reducers import Number, Rank, Reducer, middle
from ...exchanges import exchanges
from ..boxes import (
    Box,
    Boxes,
    Interior,
    find_box,
    find_interior_corner,
    keeping_windows_whole,
    list_interiors,
)
from ..dimensions import POOLED, Dimension, index_type_for, list_dimensions, tap_mask
from ..indexing import Index, IndexType, int32, is_within, item
from ..launching import launch_blocks, storing_bits, wire
from ..layout import lay_out
from ..taps import ELEMENT, Move, Tap, border_move, only_if
from .ordering import Order, order_for, value_type

THREADS = 128
MOST_TAPS = {4: 81, 8: 49}  # for which a thread has registers, by the bytes in a value

Given = TypeVar("Given")
DeviceFunction = Callable[..., None]


class Loaded(NamedTuple):
    """A window's values. The other two are arrays of one number, so that each step can set them."""

    values: np.ndarray
    missing: np.ndarray
    has_nan: np.ndarray


def _unrolled(step: Callable[[int, Given], None], count: int, longest: int) -> DeviceFunction:
    """Give ``run(first, given)``, which calls ``step(number, given)`` from `first` up to `count`.

    An array stays in registers only if all loops over it are unrolled, and the compiler unrolls
    only short ones. So one loop of at most `longest` steps is doubled until it is long enough.
    """
    doublings = max(blocks_for(count, longest) - 1, 0).bit_length()
    length = blocks_for(count, 2**doublings)

    @cuda.jit(device=True, forceinline=True)
    def run(first: int, given: Given) -> None:
        for number in range(length):
            if first + number < count:
                step(first + number, given)

    for done in range(doublings):
        run = _twice(run, length * 2**done)
    return run


def _twice(run: DeviceFunction, length: int) -> DeviceFunction:
    @cuda.jit(device=True, forceinline=True)
    def both_halves(first: int, given: Given) -> None:
        run(first, given)
        run(first + length, given)

    return both_halves


def _sorter(count: int) -> DeviceFunction:
    pairs = exchanges(count)

    @register_jitable
    def exchange(pair: int, values: np.ndarray) -> None:
        one, other = values[pairs[pair, 0]], values[pairs[pair, 1]]
        values[pairs[pair, 0]], values[pairs[pair, 1]] = min(one, other), max(one, other)

    return _unrolled(exchange, len(pairs), longest=64)


def _finisher(reducer: Reducer, order: Order, count: int) -> Callable[..., Number]:
    """Give the function that finds the result among the `valid` sorted values from `first` on."""
    write = order.write

    @register_jitable
    def write_mode(
        values: np.ndarray, first: Index, valid: Index, has_nan: bool, numbers: Numbers
    ) -> Number:
        best, most, repeats = values[0], int32(0), int32(0)
        for slot in range(count):
            continues = slot > 0 and values[slot] == values[max(slot - 1, 0)]
            repeats = repeats if continues else int32(0)
            if is_within(int32(slot - first), valid):
                repeats = int32(repeats + 1)
            if repeats > most:  # so the first of equally long runs wins, which is the smallest
                best, most = values[slot], repeats
        return write(best, best, 0.0, valid, has_nan, numbers)

    if not isinstance(reducer, Rank):
        return write_mode
    position_of = reducer.position
    is_median = position_of is middle
    start, stop = (max(count // 2 - 1, 0), count // 2 + 1) if is_median else (0, count)

    @register_jitable
    def write_rank(
        values: np.ndarray, first: Index, valid: Index, has_nan: bool, numbers: Numbers
    ) -> Number:
        position = position_of(valid, numbers.parameter)
        rank = int32(position)
        wanted, low, high = int32(first + rank), values[start], values[start]
        for slot in range(start, stop):  # values[wanted] would move the array out of registers
            low = values[slot] if int32(slot) <= wanted else low
            high = values[slot] if int32(slot - 1) <= wanted else high
        return write(low, high, position - rank, valid, has_nan, numbers)

    return write_rank


def _loaders(order: Order, taps: np.ndarray, move: Move) -> tuple[DeviceFunction, DeviceFunction]:
    """Give the functions that load an interior window, and any other."""
    count, read = len(taps), order.read
    lowest, highest = lowest_value(order.dtype), highest_value(order.dtype)

    @register_jitable
    def keep(loaded: Loaded, number: int, tap: tuple[Number, bool, bool]) -> None:
        value, is_valid, is_nan = tap
        if not is_valid:
            value = lowest if loaded.missing[0] & 1 else highest
            loaded.missing[0] += 1
        loaded.values[number] = value
        loaded.has_nan[0] |= is_nan

    @register_jitable
    def load_interior(
        number: int, given: tuple[Loaded, np.ndarray, Index, Triple, Numbers]
    ) -> None:
        loaded, input, corner, steps, numbers = given
        distance = taps[number, 0] * steps[0] + taps[number, 1] * steps[1]
        offset = like(corner + distance + taps[number, 2] * steps[2], corner)
        keep(loaded, number, read(input, offset, ELEMENT, numbers))

    @register_jitable
    def move_along(tap: Tap, along: int, index: int, box: Box, dimension: Dimension) -> Tap:
        position = like(item(box.corner, along) + index * dimension.axis.dilation, tap.kind)
        in_window = like(index, tap.kind) < item(box.shape, along)  # which may be a short one
        return only_if(move(tap, dimension, position), in_window)

    @register_jitable
    def load_any(
        number: int, given: tuple[Loaded, np.ndarray, Box, tuple[Dimension, ...], Numbers]
    ) -> None:
        loaded, input, box, (depth, height, width), numbers = given
        tap = move_along(box.plane, 0, taps[number, 0], box, depth)
        tap = move_along(tap, 1, taps[number, 1], box, height)
        tap = move_along(tap, 2, taps[number, 2], box, width)
        keep(loaded, number, read(input, tap.offset, tap.kind, numbers))

    return _unrolled(load_interior, count, longest=28), _unrolled(load_any, count, longest=14)


@functools.cache
def _kernel(
    reducer: Reducer, order: Order, taps: tuple[Triple, ...], move: Move, integer: IndexType
) -> CudaKernel:
    """`taps` has each tap's index along depth, height and width, in the largest window."""
    count, value_of = len(taps), order.dtype.type
    load_interior, load_any = _loaders(order, np.array(taps, np.int32), move)
    sort, finish = _sorter(count), _finisher(reducer, order, count)

    # Link-time optimisation would only compile this long kernel twice more.
    @cuda.jit(launch_bounds=THREADS, lto=False)
    def sort_in_registers(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        boxes: Boxes,
        interiors: tuple[Interior, ...],
        steps: Triple,
        numbers: Numbers,
    ) -> None:
        """`steps` are the distances between neighbouring taps in the input."""
        point = integer(cuda.grid(1))
        if point >= integer(boxes.layout.threads):
            return
        values = cuda.local.array(count, value_of)
        loaded = Loaded(values, cuda.local.array(1, np.int32), cuda.local.array(1, np.bool_))
        loaded.missing[0], loaded.has_nan[0] = 0, False
        corner, is_interior = find_interior_corner(point, interiors)
        if is_interior:
            load_interior(0, (loaded, input, corner, steps, numbers))
        else:
            load_any(
                0, (loaded, input, find_box(point, boxes, table), boxes.layout.pooled, numbers)
            )
        sort(0, values)
        missing, has_nan = loaded.missing[0], loaded.has_nan[0]
        if missing:
            first, valid = int32(missing >> 1), int32(count - missing)
            output[point] = finish(values, first, valid, has_nan, numbers)
        else:  # the same with constants, so that the compiler works out where a median lies
            output[point] = finish(values, int32(0), int32(count), has_nan, numbers)

    return sort_in_registers


def applies(problem: KernelProblem) -> bool:
    taps = tap_mask(problem)
    count = taps.size if problem.footprint is None else int(taps.sum())
    return 0 < count <= MOST_TAPS[value_type(problem.source).itemsize]


def plan(problem: KernelProblem) -> Kernel:
    dimensions = keeping_windows_whole(list_dimensions(problem))
    taps = tuple(map(tuple, np.argwhere(tap_mask(problem)).tolist()))
    move = border_move(axis for axis in problem.windows.axes if axis.border > NEAREST)
    kernel = _kernel(problem.reducer, order_for(problem), taps, move, index_type_for(dimensions))
    layout = lay_out(dimensions, POOLED)
    steps = tuple(dimension.axis.dilation * dimension.step for dimension in layout.pooled)
    scalars = Boxes(layout), list_interiors(dimensions), steps, problem.numbers
    blocks, threads = blocks_for(layout.threads, THREADS), min(layout.threads, THREADS)
    launch = launch_blocks(kernel, blocks, threads, *scalars)
    run = wire(launch, problem.arrays, "input", problem.seven_axes()[1], "output")
    return storing_bits(run, problem.target)
