import numpy as np
from numba import cuda

from numba_pool.learn import check

BLOCK, WIDEST = 16, 16
TILE = BLOCK + WIDEST - 1


@cuda.jit
def channels_last_max(input, output):
    thread = cuda.grid(1)
    if thread < output.size:
        _, width, channels = output.shape
        # The axis that runs fastest in memory must run fastest through the threads.
        channel = thread % channels
        column = thread // channels % width
        row = thread // channels // width
        best = input[2 * row, 2 * column, channel]
        for tap in range(1, 4):
            value = input[2 * row + tap // 2, 2 * column + tap % 2, channel]
            if value > best or value != value:
                best = value
        output[row, column, channel] = best


@cuda.jit
def moving_average(input, output, size):
    tile = cuda.shared.array(TILE, np.float32)
    thread, first = cuda.threadIdx.x, cuda.blockIdx.x * BLOCK
    for slot in range(thread, min(BLOCK + size - 1, input.size - first), BLOCK):
        tile[slot] = input[first + slot]
    cuda.syncthreads()  # outside the guard: threads with no output load and wait too

    if first + thread < output.size:
        total = 0.0
        for tap in range(size):
            total += tile[thread + tap]
        output[first + thread] = total / size


if __name__ == "__main__":
    print(check("coalesce", channels_last_max))
    print(check("shared_tile", moving_average))
