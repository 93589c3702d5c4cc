"""The count that each window is finished with, such as the divisor of a mean.

Unless the states count their own elements, that depends only on where the window is. It is then a
product of one factor for each axis, so a few small tables give it for a whole tile.
"""

import math
from typing import NamedTuple

import numpy as np

from .buffers import Kind
from .program import Block, Program
from .tiles import LANES, Varying


class Factors(NamedTuple):
    """The factors along one axis: a row for each distinct tile, and which row each tile has."""

    rows: np.ndarray
    which: Varying = 0

    def times(self, faster: "Factors") -> "Factors":
        """Join this axis with the next, along which all tiles are alike."""
        return Factors(
            np.multiply.outer(self.rows, faster.rows[0]).reshape(len(self.rows), -1), self.which
        )

    def flat(self, dtype: np.dtype) -> tuple[np.ndarray, Varying]:
        """Give the table as a pass takes it, and where each tile's row begins."""
        return self.rows.astype(dtype).ravel(), self.which * self.rows.shape[1]


def count_factors(program: Program, target: Block) -> list[Factors]:
    problem, reduction = program.problem, program.problem.reduction
    factors = [Factors(np.ones((1, size))) for size in target.shape]
    if target.buffer.kind is not Kind.RESULTS or program.steps.needs.counted:
        return factors
    common = 1.0
    if reduction.divisor or problem.footprint is not None:
        common = reduction.divisor or problem.windows.most_taps
    else:
        for level, cut in enumerate(program.cuts[:LANES]):
            taps, which = cut.count_taps(reduction.count_padding)
            # Dividing each axis by its own share of the unit leaves a whole window exactly 1.
            share = 1 if reduction.unit == 1 else cut.dimension.asked.kernel
            factors[level] = Factors(taps[:, : target.shape[level]] / share, which)
            common *= share
    factors[LANES] = Factors(factors[LANES].rows * (common / reduction.unit))
    return factors


def common_count(program: Program, target: Block) -> float | None:
    """Give the count of every window, if they all have the same."""
    tables = [factors.rows for factors in count_factors(program, target)]
    if any(table.min() != table.max() for table in tables):
        return None
    return float(math.prod(table[0, 0] for table in tables))
