"""Going through the keys of a large window, which several threads share.

A thread takes every so-manyth tap, so neighbouring threads read neighbouring elements. It loads a
*bundle* of taps before it looks at any of them, so that those loads are in flight together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ....intervals import Triple
from ...sort_keys import Keys
from ..boxes import Box, Boxes, find_element_at, find_nth_tap, unravel
from ..indexing import Index
from ..taps import only_if
from .ordering import Order, keys_for, order_for

BUNDLE = 4  # taps


class Window(NamedTuple):
    input: np.ndarray
    box: Box
    boxes: Boxes
    table: np.ndarray


class Reading(NamedTuple):
    """How a call's windows are read. They are `plain` if they have no border and no footprint."""

    order: Order
    keys: Keys
    plain: bool

    @classmethod
    def of(cls, problem: KernelProblem) -> "Reading":
        plain = problem.footprint is None and not problem.has_border
        return cls(order_for(problem), keys_for(problem.source), plain)


class Visited(NamedTuple):
    """What a thread has seen: the last result of `visit`, and so many valid taps and NaNs."""

    result: Index
    valid: Index
    nans: Index


@register_jitable
def _advance(index: Triple, step: Triple, shape: Triple) -> Triple:
    """Add to an index as if its parts were digits. That is much quicker than dividing again."""
    slab, row, column = index[0] + step[0], index[1] + step[1], like(index[2] + step[2], index[2])
    wraps = column >= shape[2]
    row, column = like(row + 1 if wraps else row, column), column - shape[2] if wraps else column
    wraps = row >= shape[1]
    slab, row = slab + 1 if wraps else slab, row - shape[1] if wraps else row
    return like(slab, index[0]), like(row, index[1]), like(column, index[2])


def key_visitor(reading: Reading, visit: Callable[..., Index]) -> Callable[..., Visited]:
    """Give ``visit_keys(window, (first, stop, step), given, numbers)``, for taps in that range.

    For each valid tap, it does ``result = visit(result, key, given)``, starting from 0.
    """
    read, to_key, plain = reading.order.read, reading.keys.to_key, reading.plain
    value_of = reading.order.dtype.type

    @cuda.jit(device=True)
    def visit_keys(window: Window, share: Triple, given: tuple, numbers: Numbers) -> Visited:
        input, box, boxes, table = window
        result = valid = nans = zero = like(0, box.taps)
        number, stop, step = like(share[0], zero), like(share[1], zero), like(share[2], zero)
        if number >= stop:
            return Visited(result, valid, nans)
        index, index_step = unravel(number, box.shape), unravel(step, box.shape)
        values, are_valid = cuda.local.array(BUNDLE, value_of), cuda.local.array(BUNDLE, np.bool_)
        while number < stop:
            for slot in range(BUNDLE):
                if plain:
                    tap = find_element_at(index, box, boxes.layout)
                else:
                    tap = find_nth_tap(number if number < stop else zero, box, boxes, table)
                tap = only_if(tap, number < stop)
                values[slot], are_valid[slot], is_nan = read(input, tap.offset, tap.kind, numbers)
                nans = like(nans + like(is_nan, zero), zero)
                number, index = like(number + step, zero), _advance(index, index_step, box.shape)
            for slot in range(BUNDLE):
                if are_valid[slot]:
                    result = like(visit(result, to_key(values[slot]), given), zero)
                    valid = like(valid + 1, zero)
        return Visited(result, valid, nans)

    return visit_keys
