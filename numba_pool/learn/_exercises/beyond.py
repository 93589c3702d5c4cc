"""Lesson 11: a convolution and a matrix product, in tiles."""

from collections.abc import Iterator

import numpy as np

from .._cases import Case, Exercise
from .data import ALL_BITS, ONE_EACH_2D, floats, shuffled, windows
from .goals import reads_once, x_along_rows

_BLOCK = 4, 4


def _convolution() -> Iterator[Case]:
    for title, image, hint in [
        ("one block", shuffled(6, 6), ""),
        ("several blocks, not square", shuffled(6, 14), ""),
        ("ragged on both sides", shuffled(9, 7), ""),
        ("an image that ends with a block", shuffled(8, 8), ""),
        ("fractions", shuffled(7, 6) / 7.3, ALL_BITS),
    ]:
        inputs = {"image": image, "weights": shuffled(3, 3)}
        yield Case(title, inputs, block=_BLOCK, hint=hint, reads=24)


def _convolved(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return floats((windows(image, 3, 1, 2) * weights.astype(np.float64)).sum(axis=(-2, -1)))


def _matrix_product() -> Iterator[Case]:
    for title, left, right, hint in [
        ("one tile", shuffled(4, 4), shuffled(4, 4)[::-1], ""),
        ("several tiles along the sum", shuffled(4, 12), shuffled(12, 4), ""),
        ("several blocks, not square", shuffled(4, 8), shuffled(8, 12), ""),
        ("ragged all round", shuffled(5, 7), shuffled(7, 6), ""),
        ("one row and one column", shuffled(1, 9), shuffled(9, 1), ""),
        ("fractions", shuffled(3, 6) / 7.3, shuffled(6, 2) / 1.7, ALL_BITS),
    ]:
        share = 2 * (len(right) // 4 + 1)
        yield Case(title, {"left": left, "right": right}, block=_BLOCK, hint=hint, reads=share)


_HALO = (
    "Which elements do a block's windows cover, and who loads each? ||The tile is 6 x 6, so step "
    "through it by 4 from threadIdx, along both axes. Load only as far as image goes.||"
)
_STEPS = (
    "At each step a block loads one tile of each matrix, an element of each for every thread. "
    "||At step s, thread (x, y) loads left[row, s + x] and right[s + y, column] into slot [y, x] "
    "of the tiles, or 0 where there is no such element.||"
)

EXERCISES = [
    Exercise(
        "convolution",
        _convolved,
        _convolution(),
        what="output[r, c] is the sum of image[r + i, c + j] * weights[i, j], for i and j below 3.",
        who=f"The threads share the loading. {ONE_EACH_2D}",
        edge=_HALO,
        slots=_HALO,
        goals=[
            x_along_rows,
            reads_once("Copy the block's patch of image to a shared array, halo and all.", "image"),
        ],
    ),
    Exercise(
        "matrix_product",
        lambda left, right: (left[:, :, None] * right).sum(axis=1),
        _matrix_product(),
        what=f"output[r, c] is the sum of left[r, k] * right[k, c] over every k. {_STEPS}",
        who=f"{ONE_EACH_2D} {_STEPS}",
        edge=f"Loading has guards of its own, one for each matrix. {_STEPS}",
        slots=_STEPS,
        goals=[x_along_rows, reads_once(_STEPS, "left", "right")],
    ),
]
