"""The CPU rungs of lesson 7: max pooling with 3 x 3 windows, stride 2 and padding 1.

Each kernel is the one before it plus one idea. Arrays are (planes, height, width).
"""

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable


@njit(parallel=True)
def plain_loops(input, output, indices, size=3, stride=2, padding=1):
    planes, height, width = input.shape
    for plane in prange(planes):
        for out_row in range(output.shape[1]):
            for out_column in range(output.shape[2]):
                top, left = stride * out_row - padding, stride * out_column - padding
                bottom, right = min(top + size, height), min(left + size, width)
                top, left = max(top, 0), max(left, 0)
                best, winner = input[plane, top, left], top * width + left
                for row in range(top, bottom):
                    for column in range(left, right):
                        value = input[plane, row, column]
                        if value > best or value != value:
                            best, winner = value, row * width + column
                output[plane, out_row, out_column] = best
                indices[plane, out_row, out_column] = winner


@register_jitable
def clamp(position, size):
    return min(max(position, 0), size - 1)


@njit(parallel=True)
def fixed_window(input, output, indices):
    planes, height, width = input.shape
    for plane in prange(planes):
        for out_row in range(output.shape[1]):
            for out_column in range(output.shape[2]):
                top, left = clamp(2 * out_row - 1, height), clamp(2 * out_column - 1, width)
                best, winner = input[plane, top, left], top * width + left
                for down in range(-1, 2):
                    row = clamp(2 * out_row + down, height)
                    for across in range(-1, 2):
                        column = clamp(2 * out_column + across, width)
                        value = input[plane, row, column]
                        if value > best or value != value:
                            best, winner = value, row * width + column
                output[plane, out_row, out_column] = best
                indices[plane, out_row, out_column] = winner


@register_jitable
def better(value, index, best, winner):
    takes = (value > best) | (value != value)  # `|` evaluates both sides, where `or` would jump
    return (value if takes else best), (index if takes else winner)


@register_jitable
def nine_taps(input, plane, rows, columns):
    width = input.shape[2]
    best = input[plane, rows[0], np.uint64(columns[0])]
    winner = np.int32(rows[0] * width + columns[0])
    for down in range(3):
        for across in range(3):
            value = input[plane, rows[down], np.uint64(columns[across])]
            index = np.int32(rows[down] * width + columns[across])
            best, winner = better(value, index, best, winner)
    return best, winner


@njit(parallel=True)
def vector_loop(input, output, indices):
    planes, height, width = input.shape
    last = output.shape[2] - 1
    for plane in prange(planes):
        for out_row in range(output.shape[1]):
            rows = clamp(2 * out_row - 1, height), 2 * out_row, clamp(2 * out_row + 1, height)
            for step in range(last - 1):  # every tap is inside: nothing to clamp
                columns = 2 * step + 1, 2 * step + 2, 2 * step + 3
                at = plane, out_row, np.uint64(step + 1)
                output[at], indices[at] = nine_taps(input, plane, rows, columns)
            for end in 0, last:
                columns = clamp(2 * end - 1, width), 2 * end, clamp(2 * end + 1, width)
                at = plane, out_row, np.uint64(end)
                output[at], indices[at] = nine_taps(input, plane, rows, columns)


RUNGS = {
    "plain loops": plain_loops,
    "a fixed window": fixed_window,
    "a loop that vectorises": vector_loop,
}


@njit(parallel=True)
def copy(source, target):
    for index in prange(source.size):
        target[index] = source[index]
