"""Any rank of huge windows, by radix select: a block finds the value one digit at a time.

A window that is too large for `bisection` must be read again in each round, so a round here finds
a whole byte of the wanted key. The block counts the keys' first digits in a histogram, which shows
the first digit of the key that it wants. It then counts the second digits of the keys that start
with that one, and so on. Nothing is moved or sorted::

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
from ..boxes import Boxes, describe_boxes, find_box
from ..dimensions import index_type_for, list_dimensions
from ..indexing import Index, IndexType, uint32
from ..launching import LARGEST_BLOCK, blocks_per_window, in_steps, with_scratch
from .visiting import Reading, Window, key_visitor

DIGIT_BITS = 8
RADIX = 2**DIGIT_BITS
GROUP = 16  # bins
# A histogram has bins for the keys that start as `low` does, and then for those that start as
# `high` does. The total of each group of bins follows, and then the counts of valid taps and NaNs.
GROUPS = 2 * RADIX
VALID = GROUPS + GROUPS // GROUP
NANS, BINS = VALID + 1, VALID + 2


@cuda.jit(device=True)
def _count_digit(unused: Index, key: Number, given: tuple) -> Index:
    """Count one digit of a key, if its earlier digits are those of `low` or of `high`."""
    histogram, shift, low, high = given
    leading = like(key >> shift, key)
    prefix, digit = like(leading >> like(DIGIT_BITS, key), key), uint32(uint32(leading) % RADIX)
    if (prefix == low) | (prefix == high):
        bin = digit if prefix == low else uint32(RADIX + digit)
        cuda.atomic.add(histogram, bin, 1)
        cuda.atomic.add(histogram, uint32(GROUPS + bin // GROUP), 1)
    return unused


@register_jitable
def _skip_bins(histogram: np.ndarray, first: int, count: int, rank: Index) -> tuple[int, Index]:
    """Find which of some bins holds a rank, and the rank within that bin."""
    bin = total = skipped = like(0, rank)
    for number in range(count - 1):  # stopping early would make each load wait for the last
        total = like(total + histogram[uint32(first + number)], rank)
        if total <= rank:
            bin, skipped = like(bin + 1, rank), total
    return bin, like(rank - skipped, rank)


@register_jitable
def _find_bin(histogram: np.ndarray, rank: Index) -> tuple[int, Index]:
    """Find the group first, which spares going through all the bins."""
    group, rank = _skip_bins(histogram, GROUPS, GROUPS // GROUP, rank)
    bin, rank = _skip_bins(histogram, group * GROUP, GROUP, rank)
    return group * GROUP + bin, rank


@functools.cache
def _kernel(reducer: Rank, reading: Reading, integer: IndexType) -> CudaKernel:
    write, position_of = reading.order.write, reducer.position
    key, to_value = reading.keys.dtype.type, reading.keys.to_value
    digits, count_digits = reading.keys.bits // DIGIT_BITS, key_visitor(reading, _count_digit)

    @cuda.jit(launch_bounds=LARGEST_BLOCK)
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
        thread = cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        for point in range(cuda.blockIdx.x, boxes.layout.threads, cuda.gridDim.x):
            window = Window(input, find_box(integer(point), boxes, table), boxes, table)
            share = thread, window.box.taps, cuda.gridDim.y * cuda.blockDim.x
            for bin in own_bins:
                for digit in range(digits):
                    histograms[digit, bin] = totals[point, digit, bin] if digit < counted else 0
            cuda.syncthreads()

            low, high, rank, fraction = key(0), key(0), integer(0), 0.0
            for digit in range(digits):
                histogram = histograms[digit]
                if digit >= counted:
                    shift = key((digits - 1 - digit) * DIGIT_BITS)
                    own = count_digits(window, share, (histogram, shift, low, high), numbers)
                    cuda.atomic.add(histogram, VALID, own.valid)
                    cuda.atomic.add(histogram, NANS, own.nans)
                    cuda.syncthreads()
                    if cuda.gridDim.y > 1:
                        for bin in own_bins:
                            if histogram[bin]:
                                cuda.atomic.add(totals, (point, digit, bin), histogram[bin])
                        return
                if digit == 0:
                    position = position_of(histogram[VALID], numbers.parameter)
                    rank, fraction = integer(position), position - integer(position)
                high_bin, _ = _find_bin(histogram, integer(rank + 1) if fraction > 0 else rank)
                low_bin, rank = _find_bin(histogram, rank)
                high = key(key(RADIX) * (low if high_bin < RADIX else high) + key(high_bin % RADIX))
                low = key(key(RADIX) * low + key(low_bin % RADIX))

            if cuda.threadIdx.x == 0:
                valid, has_nan = histograms[0, VALID], histograms[0, NANS] > 0
                ends = to_value(low), to_value(high)
                output[point] = write(ends[0], ends[1], fraction, valid, has_nan, numbers)
            cuda.syncthreads()

    return radix_select


def plan(problem: KernelProblem) -> Kernel:
    (boxes, table), reading = describe_boxes(problem), Reading.of(problem)
    integer = index_type_for(list_dimensions(problem), 2 * problem.windows.most_taps)
    kernel = _kernel(problem.reducer, reading, integer)
    (blocks, parts, _), block = blocks_per_window(problem)

    def prepare(parts: int, counted: int) -> Prepared:
        return Prepared(kernel, (blocks, parts, 1), block, (boxes, counted, problem.numbers), False)

    if parts == 1:
        return with_scratch(prepare(1, 0), table, packed((0, 0, 0), np.dtype(integer)))
    digits = reading.keys.bits // DIGIT_BITS
    launches = [*(prepare(parts, digit) for digit in range(digits)), prepare(1, digits)]
    return with_scratch(
        in_steps(launches), table, packed((blocks, digits, BINS), np.dtype(integer))
    )
