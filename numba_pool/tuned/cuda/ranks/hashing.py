"""The mode of large windows: a block counts its window's values in a hash table.

A value's key is hashed to a slot. A thread claims that slot with an atomic compare-and-swap, moves
on to the next if another key has it (linear probing), and adds 1 to the slot's count. The block
then scans the table for the largest count, and for the smallest key that has it. So the cost grows
only as the window does, where a sort's would grow faster.

The table is in shared memory if it fits. If windows are too few to fill the GPU, several blocks
share each: they count parts of it in shared memory, and add those to one table in global memory.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.views import packed
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....launch import blocks_for
from ....reducers import Number
from ..boxes import Boxes, describe_boxes, find_box
from ..dimensions import index_type_for, list_dimensions
from ..indexing import Index, IndexType
from ..launching import BLOCK, LARGEST_BLOCK, SCRATCH, blocks_per_window, in_steps, with_scratch
from .visiting import Reading, Visited, Window, key_visitor

MOST_SHARED_BYTES = 48 * 1024  # that a block may have
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing
# A key of 0 marks an empty slot, so the real key 0 has a slot of its own. The next three hold the
# count of NaNs, the count of valid taps, and the winner's count with the complement of its key.
ZERO, NANS, VALID, WINNER, FIRST_HASHED = range(5)


class HashTable(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray


@register_jitable
def _slots_for(distinct: int) -> int:
    """Give the size of a table in which a third of the slots stay empty."""
    return FIRST_HASHED + distinct + distinct // 2 + 1


@cuda.jit(device=True)
def _clear(slots: HashTable) -> None:
    cuda.syncthreads()
    for slot in range(cuda.threadIdx.x, len(slots.keys), cuda.blockDim.x):
        slots.keys[np.uint64(slot)] = slots.counts[np.uint64(slot)] = 0
    cuda.syncthreads()


@cuda.jit(device=True)
def _claim_slot(keys: np.ndarray, key: Number) -> np.uint64:
    """Find the slot of a key. The first thread to bring that key takes an empty one."""
    if key == 0:
        return np.uint64(ZERO)
    mixed = np.uint64(key) * GOLDEN >> np.uint64(32)
    slot = np.uint64(FIRST_HASHED) + (mixed * np.uint64(len(keys) - FIRST_HASHED) >> np.uint64(32))
    while True:
        found = cuda.atomic.cas(keys, slot, type(key)(0), key)
        if found == 0 or found == key:
            return slot
        slot += np.uint64(1)
        slot = slot if slot < np.uint64(len(keys)) else np.uint64(FIRST_HASHED)


@cuda.jit(device=True)
def _count_key(unused: Index, key: Number, slots: HashTable) -> Index:
    cuda.atomic.add(slots.counts, _claim_slot(slots.keys, key), 1)
    return unused


@cuda.jit(device=True)
def _hand_in(slots: HashTable, own: Visited) -> None:
    """Add what one thread has seen to the counts of the whole window, and wait for the others."""
    cuda.atomic.add(slots.counts, VALID, own.valid)
    cuda.atomic.add(slots.counts, NANS, own.nans)
    cuda.syncthreads()


@cuda.jit(device=True)
def _add_table(total: HashTable, own: HashTable) -> None:
    """Add a block's own table to the one that it shares with other blocks."""
    for slot in range(cuda.threadIdx.x, len(own.keys), cuda.blockDim.x):
        if own.counts[slot]:
            same = np.uint64(slot)
            if slot >= FIRST_HASHED:
                same = _claim_slot(total.keys, own.keys[slot])
            cuda.atomic.add(total.counts, same, own.counts[slot])


@cuda.jit(device=True)
def _find_most(slots: HashTable, thread: int, threads: int) -> None:
    most = slots.counts[ZERO] if thread == 0 else slots.counts.dtype.type(0)
    for slot in range(FIRST_HASHED + thread, len(slots.keys), threads):
        most = max(most, slots.counts[np.uint64(slot)])
    if most:
        cuda.atomic.max(slots.counts, WINNER, most)


@cuda.jit(device=True)
def _find_winner(slots: HashTable, thread: int, threads: int) -> None:
    """The smallest key has the largest complement, and a maximum can start from an empty slot."""
    most, zero = slots.counts[WINNER], slots.keys[ZERO]
    best = ~zero if slots.counts[ZERO] == most else zero
    for slot in range(FIRST_HASHED + thread, len(slots.keys), threads):
        if slots.counts[np.uint64(slot)] == most:
            best = max(best, ~slots.keys[np.uint64(slot)])
    if best:
        cuda.atomic.max(slots.keys, WINNER, best)


@functools.cache
def _steps(reading: Reading) -> tuple[Callable[..., Visited], Callable[..., Number]]:
    write, key, to_value = reading.order.write, reading.keys.dtype.type, reading.keys.to_value

    @register_jitable
    def write_winner(slots: HashTable, numbers: Numbers) -> Number:
        mode = to_value(key(~slots.keys[WINNER]))
        return write(mode, mode, 0.0, slots.counts[VALID], slots.counts[NANS] > 0, numbers)

    return key_visitor(reading, _count_key), write_winner


@functools.cache
def _block_kernel(reading: Reading, shared_slots: int, integer: IndexType) -> CudaKernel:
    """Without `shared_slots`, each block has its table in a row of global memory."""
    (count_keys, write_winner), key = _steps(reading), reading.keys.dtype.type
    _possible = 2 ** min(reading.keys.bits, 62)  # keys

    @cuda.jit(launch_bounds=LARGEST_BLOCK)
    def count_in_hash_table(
        input: np.ndarray,
        table: np.ndarray,
        all_keys: np.ndarray,
        all_counts: np.ndarray,
        output: np.ndarray,
        boxes: Boxes,
        numbers: Numbers,
    ) -> None:
        if shared_slots:
            own_keys = cuda.shared.array(shared_slots, key)
            own_counts = cuda.shared.array(shared_slots, integer)
        else:
            own_keys, own_counts = all_keys[cuda.blockIdx.x], all_counts[cuda.blockIdx.x]
        for point in range(cuda.blockIdx.x, boxes.layout.threads, cuda.gridDim.x):
            box = find_box(integer(point), boxes, table)
            size = _slots_for(min(box.taps, _possible))
            slots = HashTable(own_keys[:size], own_counts[:size])
            _clear(slots)
            window = Window(input, box, boxes, table)
            share = cuda.threadIdx.x, box.taps, cuda.blockDim.x
            _hand_in(slots, count_keys(window, share, slots, numbers))
            _find_most(slots, cuda.threadIdx.x, cuda.blockDim.x)
            cuda.syncthreads()
            _find_winner(slots, cuda.threadIdx.x, cuda.blockDim.x)
            cuda.syncthreads()
            if cuda.threadIdx.x == 0:
                output[point] = write_winner(slots, numbers)

    return count_in_hash_table


@functools.cache
def _grid_kernel(reading: Reading, integer: IndexType) -> CudaKernel:
    (count_keys, write_winner), key = _steps(reading), reading.keys.dtype.type
    part = 4 * BLOCK  # taps
    size = _slots_for(min(part, 2**reading.keys.bits))

    @cuda.jit(launch_bounds=BLOCK)
    def merge_hash_tables(
        input: np.ndarray,
        table: np.ndarray,
        all_keys: np.ndarray,
        all_counts: np.ndarray,
        output: np.ndarray,
        boxes: Boxes,
        step: int,
        numbers: Numbers,
    ) -> None:
        """Blocks cannot wait for each other, so each of four steps takes a launch."""
        own_keys = cuda.shared.array(size, key)
        own = HashTable(own_keys, cuda.shared.array(size, np.int32))
        point, threads = cuda.blockIdx.x, cuda.gridDim.y * cuda.blockDim.x
        thread = cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        total = HashTable(all_keys[point], all_counts[point])
        if step == 0:
            window = Window(input, find_box(integer(point), boxes, table), boxes, table)
            for start in range(cuda.blockIdx.y * part, window.box.taps, cuda.gridDim.y * part):
                _clear(own)
                share = start + cuda.threadIdx.x, min(start + part, window.box.taps), BLOCK
                _hand_in(own, count_keys(window, share, own, numbers))
                _add_table(total, own)
        elif step == 1:
            _find_most(total, thread, threads)
        elif step == 2:
            _find_winner(total, thread, threads)
        elif thread == 0:
            output[point] = write_winner(total, numbers)

    return merge_hash_tables


def plan(problem: KernelProblem) -> Kernel:
    (boxes, table), numbers = describe_boxes(problem), problem.numbers
    reading, integer = Reading.of(problem), index_type_for(list_dimensions(problem))
    dtypes = reading.keys.dtype, np.dtype(integer)
    (blocks, parts, _), block = blocks_per_window(problem)
    slots = _slots_for(min(problem.windows.most_taps, 2**reading.keys.bits))
    # So many tables in global memory have no more slots than the input calls for.
    most_tables = max(SCRATCH, 2 * problem.element_count) // slots

    if parts > 1 and blocks <= most_tables:
        kernel, grid = _grid_kernel(reading, integer), (blocks, parts, 1)
        scalars = [(boxes, step, numbers) for step in range(4)]
        steps = [Prepared(kernel, grid, block, each, flat=False) for each in scalars]
        scratch = [packed((blocks, slots), dtype) for dtype in dtypes]
        return with_scratch(in_steps(steps), table, *scratch)

    shared_slots, tables = 1 << (slots - 1).bit_length(), 0  # rounded up, to compile fewer kernels
    if shared_slots * sum(dtype.itemsize for dtype in dtypes) > MOST_SHARED_BYTES:
        shared_slots = 0
        blocks = tables = min(blocks, blocks_for(SCRATCH, slots))
    kernel = _block_kernel(reading, shared_slots, integer)
    launch = Prepared(kernel, (blocks, 1, 1), block, (boxes, numbers), flat=False)
    return with_scratch(launch, table, *(packed((tables, slots), dtype) for dtype in dtypes))
