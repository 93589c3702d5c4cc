"""Any rank of large windows, by radix select: a block finds the value one digit at a time.

Each value has a *key*, an unsigned integer that sorts as the value does. The block counts the keys'
first digits in a histogram, which shows the first digit of the key that it wants. It then counts
the second digits of the keys that start with that one, and so on. Nothing is moved or sorted::

    keys            52  17  58  55  90  13      wanted: rank 3, counting from 0
    first digits    1: two   5: three   9: one  it is rank 1 of those that start with 5
    second digits   2: one   5: one     8: one  so it is 55

A median may lie between two values, so the search follows a `low` key and the `high` one after it.
If windows are too few to fill the GPU, several blocks share each. Blocks cannot wait for each
other, so each digit then takes a launch, and the histograms are added up in global memory.
"""

import functools

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.arrays.views import packed
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....reducers import Number, Rank
from ..boxes import Box, Boxes, describe_boxes, find_box, find_nth_tap
from ..dimensions import index_type_for, list_dimensions
from ..indexing import Index, IndexType, uint32
from ..launching import BLOCK, blocks_per_window, in_steps, with_scratch
from .ordering import Keys, Order, keys_for, order_for

DIGIT_BITS = 4
RADIX = 2**DIGIT_BITS
# A histogram has bins for the keys that start as `low` does, then for those that start as `high`
# does, and then a count of NaNs.
NANS = 2 * RADIX
BINS = NANS + 1


@register_jitable
def _find_bin(histogram: np.ndarray, rank: Index) -> tuple[int, Index]:
    """Find the bin that holds a rank, and the rank within that bin."""
    bin = uint32(0)
    while bin < NANS - 1 and rank >= histogram[bin]:
        bin, rank = uint32(bin + 1), like(rank - histogram[bin], rank)
    return bin, rank


@functools.cache
def _kernel(reducer: Rank, order: Order, keys: Keys, integer: IndexType) -> CudaKernel:
    read, write, position_of = order.read, order.write, reducer.position
    key, to_key, to_value = keys.dtype.type, keys.to_key, keys.to_value
    digits = keys.bits // DIGIT_BITS

    @cuda.jit(device=True)
    def count_digits(
        histogram: np.ndarray,
        digit: int,
        prefixes: tuple[Number, Number],
        window: tuple[np.ndarray, Box, Boxes, np.ndarray],
        numbers: Numbers,
    ) -> None:
        """Count one digit of the keys whose earlier digits are one of the two `prefixes`."""
        (low, high), (input, box, boxes, table) = prefixes, window
        shift = key((digits - 1 - digit) * DIGIT_BITS)
        number = integer(cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x)
        while number < box.taps:
            tap = find_nth_tap(number, box, boxes, table)
            value, is_valid, is_nan = read(input, tap.offset, tap.kind, numbers)
            leading = key(to_key(value) >> shift)
            prefix, bin = key(leading >> key(DIGIT_BITS)), uint32(leading & key(RADIX - 1))
            if is_valid & ((prefix == low) | (prefix == high)):
                cuda.atomic.add(histogram, bin if prefix == low else uint32(RADIX + bin), 1)
            if is_nan:
                cuda.atomic.add(histogram, NANS, 1)
            number = integer(number + cuda.gridDim.y * cuda.blockDim.x)

    @cuda.jit(launch_bounds=BLOCK)
    def radix_select(
        input: np.ndarray,
        table: np.ndarray,
        totals: np.ndarray,
        output: np.ndarray,
        boxes: Boxes,
        counted: int,
        numbers: Numbers,
    ) -> None:
        """Earlier launches have put the histograms of `counted` digits in `totals`."""
        histograms = cuda.shared.array((digits, BINS), integer)
        own_bins = range(cuda.threadIdx.x, BINS, cuda.blockDim.x)
        for point in range(cuda.blockIdx.x, boxes.layout.threads, cuda.gridDim.x):
            window = input, find_box(integer(point), boxes, table), boxes, table
            for digit in range(digits):
                for bin in own_bins:
                    histograms[digit, bin] = totals[point, digit, bin] if digit < counted else 0
            cuda.syncthreads()

            low, high, valid, rank, fraction = key(0), key(0), integer(0), integer(0), 0.0
            for digit in range(digits):
                histogram = histograms[digit]
                if digit >= counted:
                    count_digits(histogram, digit, (low, high), window, numbers)
                    cuda.syncthreads()
                    if cuda.gridDim.y > 1:
                        for bin in own_bins:
                            cuda.atomic.add(totals, (point, digit, bin), histogram[bin])
                        return
                if digit == 0:
                    for bin in range(RADIX):
                        valid = integer(valid + histogram[bin])
                    position = position_of(valid, numbers.parameter)
                    rank, fraction = integer(position), position - integer(position)
                high_bin, _ = _find_bin(histogram, integer(rank + 1) if fraction > 0 else rank)
                low_bin, rank = _find_bin(histogram, rank)
                high = key(key(RADIX) * (low if high_bin < RADIX else high) + key(high_bin % RADIX))
                low = key(key(RADIX) * low + key(low_bin % RADIX))

            if cuda.threadIdx.x == 0:
                has_nan = histograms[0, NANS] > 0
                ends = to_value(low), to_value(high)
                output[point] = write(ends[0], ends[1], fraction, valid, has_nan, numbers)
            cuda.syncthreads()

    return radix_select


def plan(problem: KernelProblem) -> Kernel:
    (boxes, table), keys = describe_boxes(problem), keys_for(problem.source)
    integer = index_type_for(list_dimensions(problem))
    kernel = _kernel(problem.reducer, order_for(problem), keys, integer)
    (blocks, parts, _), block = blocks_per_window(problem)

    def prepare(parts: int, counted: int) -> Prepared:
        return Prepared(kernel, (blocks, parts, 1), block, (boxes, counted, problem.numbers), False)

    if parts == 1:
        return with_scratch(prepare(1, 0), table, packed((0, 0, 0), np.dtype(integer)))
    digits = keys.bits // DIGIT_BITS
    launches = [*(prepare(parts, digit) for digit in range(digits)), prepare(1, digits)]
    return with_scratch(
        in_steps(launches), table, packed((blocks, digits, BINS), np.dtype(integer))
    )
