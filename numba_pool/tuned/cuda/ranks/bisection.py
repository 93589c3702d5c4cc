"""Any rank of middling windows: a few threads keep a window in registers, and bisect its keys.

Each value has a *key*, an unsigned integer that sorts as the value does. The wanted key is found
one bit at a time, from the top. The threads count the keys up to the middle of the range that is
left, and that count shows which half has it::

    keys         5  1  6  2  7          wanted: rank 2, counting from 0
    up to 3      two of them            too few, so it is in 4 to 7
    up to 5      three                  enough, so it is 4 or 5
    up to 4      two                    too few, so it is 5

That is many rounds, but a round costs only a comparison for each key, and the window is read once.
A window's threads are its *lanes*, and lie along x. A block has several windows along y.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ....reducers import Number, Rank
from ..boxes import Boxes, describe_boxes, find_box
from ..dimensions import index_type_for, list_dimensions
from ..indexing import Index, IndexType, int32, int64, uint32
from ..launching import with_scratch
from .ordering import keys_for
from .visiting import Reading, Window, key_visitor

LANE_BYTES = 128  # of keys, which a thread has registers for
MOST_LANES = 512
MOST_WINDOWS, THREADS = 32, 128  # in a block, unless one window needs more threads


@register_jitable
def _append(length: Index, key: Number, given: tuple[np.ndarray]) -> Index:
    given[0][uint32(length)] = key
    return length + 1


@cuda.jit(device=True)
def _add_up_lanes(totals: np.ndarray, slot: int, number: Index) -> Index:
    """Give the sum of `number` over a window's lanes. Each sum needs a new slot that holds 0."""
    cuda.atomic.add(totals, uint32(slot), int32(number))
    cuda.syncthreads()
    return totals[uint32(slot)]


def _key_counter(held: int) -> Callable[[np.ndarray, Number], Index]:
    @register_jitable
    def count_up_to(keys: np.ndarray, limit: Number) -> Index:
        count = int32(0)
        for slot in range(held):
            count = int32(count + int32(keys[slot] <= limit))
        return count

    return count_up_to


@functools.cache
def _kernel(reducer: Rank, reading: Reading, held: int, integer: IndexType) -> CudaKernel:
    write, position_of, bits = reading.order.write, reducer.position, reading.keys.bits
    key, to_value = reading.keys.dtype.type, reading.keys.to_value
    load_keys, count_up_to = key_visitor(reading, _append), _key_counter(held)
    _last_key, _sums = key(np.iinfo(key).max), bits + 3  # one for each bit, and three more

    @cuda.jit(launch_bounds=MOST_LANES)
    def bisect_keys(
        input: np.ndarray, table: np.ndarray, output: np.ndarray, boxes: Boxes, numbers: Numbers
    ) -> None:
        all_totals = cuda.shared.array((MOST_WINDOWS, _sums), np.int32)
        next_keys = cuda.shared.array(MOST_WINDOWS, key)
        lane, lanes, group = cuda.threadIdx.x, cuda.blockDim.x, uint32(cuda.threadIdx.y)
        totals = all_totals[group]
        for slot in range(lane, _sums, lanes):
            totals[slot] = 0
        if lane == 0:
            next_keys[group] = _last_key
        cuda.syncthreads()

        # A spare group repeats the last window, since it must reach the barriers.
        point = int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
        box = find_box(integer(min(point, boxes.layout.threads - 1)), boxes, table)
        # An array that is indexed at run time lies in memory, so the keys are copied out of it.
        loaded, keys = cuda.local.array(held, key), cuda.local.array(held, key)
        own = load_keys(
            Window(input, box, boxes, table), (lane, box.taps, lanes), (loaded,), numbers
        )
        for slot in range(held):
            keys[slot] = loaded[slot] if int32(slot) < own.valid else _last_key
        valid = _add_up_lanes(totals, bits, own.valid)
        has_nan = _add_up_lanes(totals, bits + 1, own.nans) > 0
        position = position_of(valid, numbers.parameter)

        low, rank, bit = key(0), int32(position), int32(bits - 1)
        while bit >= 0:
            half = key(key(1) << key(bit))
            if _add_up_lanes(totals, bit, count_up_to(keys, key(low + half - key(1)))) <= rank:
                low = key(low + half)
            bit = int32(bit - 1)

        # A median may lie between two values. The next is either a tie, or the least larger key.
        larger = _last_key
        for slot in range(held):
            larger = min(larger, keys[slot]) if keys[slot] > low else larger
        cuda.atomic.min(next_keys, group, larger)
        ties = _add_up_lanes(totals, bits + 2, count_up_to(keys, low)) > rank + 1
        if lane == 0 and point < boxes.layout.threads:
            ends = to_value(low), to_value(low if ties else next_keys[group])
            output[point] = write(ends[0], ends[1], position - rank, valid, has_nan, numbers)

    return bisect_keys


def _share(problem: KernelProblem) -> tuple[int, int]:
    """Give the keys that a lane holds, and the lanes that the largest window then needs."""
    held = LANE_BYTES // keys_for(problem.source).dtype.itemsize
    return held, max(blocks_for(problem.windows.most_taps, held), 1)


def applies(problem: KernelProblem) -> bool:
    return _share(problem)[1] <= MOST_LANES


def plan(problem: KernelProblem) -> Kernel:
    (boxes, table), (held, lanes) = describe_boxes(problem), _share(problem)
    integer = index_type_for(list_dimensions(problem))
    kernel = _kernel(problem.reducer, Reading.of(problem), held, integer)
    groups = min(max(THREADS // lanes, 1), MOST_WINDOWS, boxes.layout.threads)
    grid, block = (blocks_for(boxes.layout.threads, groups), 1, 1), (lanes, groups, 1)
    return with_scratch(Prepared(kernel, grid, block, (boxes, problem.numbers), flat=True), table)
