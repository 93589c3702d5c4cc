from numba import cuda

from numba_pool.learn import check


@cuda.jit
def average_backward(grad_output, grad_input, size, stride):
    position = cuda.grid(1)
    if position < grad_input.size:
        first = max((position - size) // stride + 1, 0)
        stop = min(position // stride + 1, grad_output.size)
        total = 0.0
        for window in range(first, stop):  # empty for an element in no window
            total += grad_output[window]
        grad_input[position] = total / size


if __name__ == "__main__":
    print(check("gather", average_backward))
