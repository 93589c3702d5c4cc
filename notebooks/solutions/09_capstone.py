import math

import numpy as np
from numba import cuda, njit, prange
from numba.extending import register_jitable

from numba_pool.learn import check


@register_jitable
def window_logsumexp(plane, top, left, size):
    largest = plane[top, left]
    for row in range(top, top + size):
        for column in range(left, left + size):
            value = plane[row, column]
            if value > largest or value != value:
                largest = value
    if math.isinf(largest):  # inf - inf would be NaN
        return np.float64(largest)
    total = 0.0
    for row in range(top, top + size):
        for column in range(left, left + size):
            total += math.exp(plane[row, column] - largest)  # at most 1: no overflow
    return largest + math.log(total)


@njit(parallel=True)
def logsumexp_cpu(input, output, size, stride):
    planes, height, width = output.shape
    for plane in prange(planes):
        for row in range(height):
            for column in range(width):
                top, left = row * stride, column * stride
                output[plane, row, column] = window_logsumexp(input[plane], top, left, size)


@cuda.jit
def logsumexp_cuda(input, output, size, stride):
    _, height, width = output.shape
    thread = cuda.grid(1)
    if thread < output.size:
        plane, row, column = thread // (height * width), thread // width % height, thread % width
        top, left = row * stride, column * stride
        output[plane, row, column] = window_logsumexp(input[plane], top, left, size)


@register_jitable
def covering(position, size, stride, windows):
    """Give the windows along an axis that hold `position`."""
    return range(max((position - size) // stride + 1, 0), min(position // stride + 1, windows))


@register_jitable
def element_gradient(gradients, outputs, value, row, column, size, stride):
    """Gather what the windows of one plane hand to the element at (row, column)."""
    total = 0.0
    for out_row in covering(row, size, stride, outputs.shape[0]):
        for out_column in covering(column, size, stride, outputs.shape[1]):
            weight = math.exp(value - outputs[out_row, out_column])
            total += gradients[out_row, out_column] * weight
    return total


@njit(parallel=True)
def logsumexp_backward_cpu(grad_output, input, output, grad_input, size, stride):
    planes, height, width = input.shape
    for plane in prange(planes):
        for row in range(height):
            for column in range(width):
                value = input[plane, row, column]
                grad_input[plane, row, column] = element_gradient(
                    grad_output[plane], output[plane], value, row, column, size, stride
                )


@cuda.jit
def logsumexp_backward_cuda(grad_output, input, output, grad_input, size, stride):
    _, height, width = input.shape
    thread = cuda.grid(1)
    if thread < input.size:
        plane, row, column = thread // (height * width), thread // width % height, thread % width
        value = input[plane, row, column]
        grad_input[plane, row, column] = element_gradient(
            grad_output[plane], output[plane], value, row, column, size, stride
        )


if __name__ == "__main__":
    print(check("logsumexp_cpu", logsumexp_cpu))
    print(check("logsumexp_cuda", logsumexp_cuda))
    print(check("logsumexp_backward_cpu", logsumexp_backward_cpu))
    print(check("logsumexp_backward_cuda", logsumexp_backward_cuda))
