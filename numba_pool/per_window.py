"""The work for one window that several operators share.

A `register_jitable` function runs as Python, inside a CPU kernel, and as a CUDA device function.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from ._engine.devices.cuda import cuda
from .intervals import Box, Triple, ravel


@register_jitable
def listed_box(position: Triple, bounds: np.ndarray, out_shape: Triple) -> Box:
    """Look a box up in `bounds`, which lists the windows of depth, then height, then width."""
    depth = position[0]
    row = out_shape[0] + position[1]
    column = out_shape[0] + out_shape[1] + position[2]
    return (
        range(bounds[depth, 0], bounds[depth, 1]),
        range(bounds[row, 0], bounds[row, 1]),
        range(bounds[column, 0], bounds[column, 1]),
    )


@register_jitable
def window_max(plane: np.ndarray, box: Box) -> tuple[Any, int]:
    """Give the largest element of a box, and its index in the flattened plane."""
    depths, rows, columns = box
    # Starting from the first element, not from -inf, suits integers too.
    winner = depths.start, rows.start, columns.start
    best = plane[winner]
    for depth in depths:
        for row in rows:
            for column in columns:
                value = plane[depth, row, column]
                if value > best or value != value:  # only NaN differs from itself
                    best, winner = value, (depth, row, column)
    return best, ravel(winner, plane.shape)


@register_jitable
def window_max_from(plane: np.ndarray, corner: Triple, kernel: Triple) -> tuple[Any, int]:
    """Give the largest element of the window at `corner`, and its index in the flattened plane.

    The loops count from zero, so the compiler can unroll any whose length it knows.
    """
    best, winner = plane[corner], corner
    for depth in range(kernel[0]):
        for row in range(kernel[1]):
            for column in range(kernel[2]):
                tap = corner[0] + depth, corner[1] + row, corner[2] + column
                value = plane[tap]
                if value > best or value != value:  # only NaN differs from itself
                    best, winner = value, tap
    return best, ravel(winner, plane.shape)


@register_jitable
def window_sum(plane: np.ndarray, box: Box) -> float:
    """Add up a box in float64, in which integers do not wrap and long sums do not drift."""
    total = np.float64(0)
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                total += np.float64(plane[depth, row, column])
    return total


@register_jitable
def spread(plane: np.ndarray, box: Box, share: float) -> None:
    """Add `share` to every element of a box, which no other thread may be touching."""
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                plane[depth, row, column] += share


@cuda.jit(device=True)
def spread_atomically(plane: np.ndarray, box: Box, share: float) -> None:
    """Add `share` to every element of a box, whoever else is adding to them."""
    for depth in box[0]:
        for row in box[1]:
            for column in box[2]:
                cuda.atomic.add(plane, (depth, row, column), share)
