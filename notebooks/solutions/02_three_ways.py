from numba import cuda

from numba_pool.learn import check


@cuda.jit
def first_kernel(input, output, size, stride):
    index = cuda.grid(1)
    if index < output.size:  # the last block has threads to spare
        start = index * stride
        best = input[start]  # not 0, which would beat a window of negative numbers
        for tap in range(1, size):
            value = input[start + tap]
            if value > best or value != value:
                best = value
        output[index] = best


if __name__ == "__main__":
    print(check("first_kernel", first_kernel))
