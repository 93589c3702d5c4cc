"""The CUDA rungs of lesson 7: max pooling with 3 x 3 windows, stride 2 and padding 1.

Each kernel is the one before it plus one idea. The grid's x counts an output plane's points, and
its y the planes.
"""

import numpy as np
from ladder_cpu import better, clamp
from numba import cuda

BLOCK = 128
TOGETHER = 4


@cuda.jit
def fixed_window(input, output, indices):
    _, height, width = input.shape
    point, plane = cuda.grid(1), cuda.blockIdx.y
    if point < output.shape[1] * output.shape[2]:
        out_row, out_column = point // output.shape[2], point % output.shape[2]
        top, left = clamp(2 * out_row - 1, height), clamp(2 * out_column - 1, width)
        best, winner = input[plane, top, left], top * width + left
        for down in range(-1, 2):
            row = clamp(2 * out_row + down, height)
            for across in range(-1, 2):
                column = clamp(2 * out_column + across, width)
                value = input[plane, row, column]
                best, winner = better(value, row * width + column, best, winner)
        output[plane, out_row, out_column] = best
        indices[plane, out_row, out_column] = winner


@cuda.jit(device=True)
def window_taps(point, height, width):
    """Give where a window's three rows start in the flat plane, and its three columns."""
    out_width = np.uint32((width + 1) >> 1)
    row = 2 * np.int32(np.uint32(point) // out_width)
    column = 2 * np.int32(np.uint32(point) % out_width)
    rows = max(row - 1, 0) * width, row * width, min(row + 1, height - 1) * width
    return rows, (max(column - 1, 0), column, min(column + 1, width - 1))


@cuda.jit
def flat_offsets(input, output, indices, planes, height, width, points):
    point, plane = cuda.grid(1), cuda.blockIdx.y
    if point < points:
        rows, columns = window_taps(point, height, width)
        base = plane * height * width
        winner = np.uint32(rows[0] + columns[0])
        best = input[np.uint32(base + winner)]
        for down in range(3):
            for across in range(3):
                index = np.uint32(rows[down] + columns[across])
                best, winner = better(input[np.uint32(base + index)], index, best, winner)
        output[np.uint32(plane * points + point)] = best
        indices[np.uint32(plane * points + point)] = winner


@cuda.jit
def several_planes(input, output, indices, planes, height, width, points):
    point, first_plane = cuda.grid(1), cuda.blockIdx.y * TOGETHER
    if point < points:
        rows, columns = window_taps(point, height, width)  # once, for all four planes
        best = cuda.local.array(TOGETHER, np.float32)
        winner = cuda.local.array(TOGETHER, np.uint32)
        for member in range(TOGETHER):  # all the loads come before any store
            base = min(first_plane + member, planes - 1) * height * width
            where = np.uint32(rows[0] + columns[0])
            value = input[np.uint32(base + where)]
            for down in range(3):
                for across in range(3):
                    index = np.uint32(rows[down] + columns[across])
                    value, where = better(input[np.uint32(base + index)], index, value, where)
            best[member], winner[member] = value, where
        for member in range(TOGETHER):
            if first_plane + member < planes:
                target = np.uint32((first_plane + member) * points + point)
                output[target], indices[target] = best[member], winner[member]


RUNGS = {
    "a fixed window": fixed_window,
    "flat 32-bit offsets": flat_offsets,
    "four planes a thread": several_planes,
}


def launch_of(kernel, input, output, indices):
    """Give a rung's grid, block and arguments, for arrays of shape (planes, height, width)."""
    planes, height, width = input.shape
    points = output.shape[1] * output.shape[2]
    each = TOGETHER if kernel is several_planes else 1
    grid = (points + BLOCK - 1) // BLOCK, (planes + each - 1) // each
    if kernel is fixed_window:
        return grid, BLOCK, (input, output, indices)
    flat = input.ravel(), output.ravel(), indices.ravel()
    return grid, BLOCK, (*flat, *map(np.int32, (planes, height, width, points)))
