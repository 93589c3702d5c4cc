"""Ranks and modes of small moving windows on the CPU, by a sorting network in registers.

Where each window starts one element after the last, a tap of a whole vector of them is one plain
load. The network for their number of taps is compiled as straight code, in the input's own type.
So an exchange is a minimum and a maximum, and LLVM drops those that the wanted ranks do not need:
184 are left for a median of 25, and they serve 8 windows of float32 or 32 of bytes.

That is for whole windows. A vector with a border or a missing element in it takes the steps of
`lanewise`, around a network that keeps every rank which a shorter window could want.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.elementwise import like
from ..._engine.finishing import is_left_out
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...reducers import Rank
from ..axes import STRIDED, WHOLE, Axis, picked_taps
from ..exchanges import exchanges
from ..rows import Kernel
from .lanewise import Lanewise, fits_lanes, lanewise_for
from .simd import any_lane, inlined, lane_numbers, vector_of
from .simd_memory import exchanger, held, load, load_edge, on_stack
from .steps import REGISTER
from .tiles import DEPTH, HEIGHT, INNER, UNIT, WIDTH, axes_of, locate, tile_shape, tiled

MOST_TAPS = 49
LEAST_RESULTS = 2**14  # for which a build of its own for each number of taps is worth the wait
LEAST_ROW = 8  # results
ROW = 2**14  # and the most, in a tile


def _ranks(reducer: Any, taps: int) -> tuple[range, range]:
    """Give the ranks that a whole window may need, and those that any may."""
    if not isinstance(reducer, Rank) or reducer.keyword:
        return range(taps), range(taps)
    position = reducer.position(taps, 0.0)
    return range(int(position), math.ceil(position) + 1), range(min(int(position) + 2, taps))


@inlined
def _row_at(row: int, tile: np.ndarray) -> tuple[int, int, int, int, bool]:
    """Give where a tile's row starts in the input and the result, and along depth and height.

    The last item tells whether its windows have all their lines.
    """
    source, target, front, top, is_inner = 0, tile[WIDTH].first, 0, 0, True
    for place in range(WIDTH - 1, -1, -1):
        axis, index = tile[place], 0
        if axis.extent > 1:
            row, index = divmod(row, axis.extent)
        start = (axis.first + index) * axis.stride - axis.before
        source += start * axis.pitch
        target += (axis.first + index) * axis.out_pitch
        is_inner &= 0 <= start < axis.size - (axis.kernel - 1) * axis.dilation
        front, top = start if place == DEPTH else front, start if place == HEIGHT else top
    return source, target, front, top, is_inner


@functools.cache
def _kernel(lanewise: Lanewise, reducer: Any, taps: int, flags: tuple[int, int, int]) -> Any:
    highest, masked, admit, pick, as_it_is, between, write = lanewise
    element, counting = type(highest), np.dtype(f"i{highest.itemsize}").type
    _lanes, _is_rank = REGISTER // highest.itemsize, isinstance(reducer, Rank)
    _position: Any = reducer.position if _is_rank else None
    _may_lack = masked or bool(flags[2]) or highest == math.inf
    pairs = tuple(map(tuple, exchanges(taps).tolist()))
    sort_whole, sort_any = (exchanger(taps, pairs, kept) for kept in _ranks(reducer, taps))

    @njit
    def sort_in_registers(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        setting: int,
    ) -> None:
        """`table` has each tap's offset in the input, in scratch, and along each pooled axis."""
        tile, given = locate(task, on_stack(layout)), held(record)
        # Tests that are switched at run time would cost more than the sorting.
        near = given.shunned, given.below, given.above
        numbers = Numbers(given.parameter, given.least, *flags, given.nodata, given.fill, *near)
        depth, height, width = tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        last, none = vector_of(highest, _lanes), vector_of(counting(0), _lanes)
        fill = vector_of(output.dtype.type(numbers.fill), none)
        lanes = like(lane_numbers(none), none)
        values, least = np.empty(taps * _lanes, element), min(numbers.least, taps + 1)
        wanted, leftmost, size = width.extent, width.first - width.before, width.size
        rows = tile[0].extent * depth.extent * tile[2].extent * height.extent * tile[4].extent
        reach = (width.kernel - 1) * width.dilation + _lanes

        for row in range(rows):
            source, target, front, top, is_inner = _row_at(row, tile)
            source, is_inner = source + leftmost, is_inner and least <= taps
            for start in range(0, wanted, _lanes):
                # The last vector steps back over finished results rather than hang over.
                at = min(start, max(wanted - _lanes, 0))
                first, left = source + at, leftmost + at
                is_whole = is_inside = is_inner and 0 <= left <= size - reach
                if _is_rank and _may_lack and is_inside:
                    lacks = none != 0
                    for tap in range(taps):
                        value = load(input, first + table[tap], last)
                        lacks = lacks | (value != value) | is_left_out(value, numbers)
                        if masked:
                            lacks = lacks | (load(mask, first + table[tap], none) != 0)
                    is_whole = not any_lane(lacks)

                if _is_rank and is_whole:
                    sort_whole(input, first, table, 0, values, last)
                    exact = _position(taps, numbers.parameter)
                    rank = np.int64(exact)
                    low = load(values, rank * _lanes, last)
                    result = as_it_is(low, fill, numbers)
                    if exact > rank:
                        high = load(values, (rank + 1) * _lanes, last)
                        result = between(low, high, vector_of(exact - rank, last), fill, numbers)
                    write(output, vacant, target + at, target + wanted, result, none != 0, fill)
                    continue

                there, spoilt = none, last
                for tap in range(taps if is_inside else 0):
                    value, absent = load(input, first + table[tap], last), none != 0
                    if masked:
                        absent = load(mask, first + table[tap], none) != 0
                    there, spoilt = admit(values, tap, value, absent, there, spoilt, numbers)
                for tap in range(0 if is_inside else taps):
                    slab, line = front + table[2 * taps + tap], top + table[3 * taps + tap]
                    on_row = 0 <= slab < depth.size and 0 <= line < height.size
                    column = left + table[4 * taps + tap]
                    absent = lanes < min(max(-column, 0), _lanes)
                    absent = absent | (lanes >= min(max(size - column, 0), _lanes * on_row))
                    if masked:
                        absent = absent | (load_edge(mask, first + table[tap], none, True) != 0)
                    value = load_edge(input, first + table[tap], last, True)
                    there, spoilt = admit(values, tap, value, absent, there, spoilt, numbers)
                sort_any(values, 0, table, taps, values, last)
                result = pick(values, taps, there, spoilt, fill, numbers)
                write(output, vacant, target + at, target + wanted, result, there < least, fill)

    return sort_in_registers


def _flat_rows(problem: KernelProblem) -> list[Axis]:
    """See the inner axis as a part of the width, along which a window's taps are then far apart."""
    *outer, width, inner = axes_of(problem)
    scaled = {
        name: getattr(width, name) * inner.size
        for name in ("size", "windows", "before", "dilation")
    }
    return [*outer, width._replace(**scaled), UNIT]


def applies(problem: KernelProblem) -> bool:
    axes = axes_of(problem)
    width, inner = axes[WIDTH], axes[INNER].size
    if any(axis.kind not in (STRIDED, WHOLE) for axis in axes) or not fits_lanes(problem):
        return False
    moves = (width.stride == 1 or width.windows == 1) and width.windows * inner >= LEAST_ROW
    picked, results = picked_taps(problem, axes), math.prod(axis.windows for axis in axes)
    taps = picked.size if problem.footprint is None else picked.sum()
    return moves and 0 < taps <= MOST_TAPS and results >= LEAST_RESULTS


def plan(problem: KernelProblem) -> Kernel:
    axes = _flat_rows(problem)
    pooled, taps = axes[DEPTH:INNER:2], np.argwhere(picked_taps(problem, axes_of(problem)))
    along = taps * [axis.dilation for axis in pooled]
    pitches = [math.prod(a.size for a in axes[place + 1 :]) for place in (DEPTH, HEIGHT, WIDTH)]
    lanewise, numbers = lanewise_for(problem), problem.numbers
    slots = np.arange(len(taps)) * (REGISTER // lanewise.highest.itemsize)
    table = np.concatenate([along @ pitches, slots, *along.T])
    flags = numbers.skips_nan, numbers.counts_nan, numbers.skips_nodata
    kernel = _kernel(lanewise, problem.reducer, len(taps), flags)
    return tiled(problem, kernel, axes, tile_shape(problem, axes, ROW), 0, table)
