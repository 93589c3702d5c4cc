"""Ranks and modes of any windows on the CPU, by a sorting network with a window in each lane.

Each tap is gathered into scratch, a lane at a time, and the pairs to exchange are read from a
list. So one build serves windows of every size and placing. `lanewise` says how a network works.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from ..._engine.elementwise import where
from ..._engine.problem import KernelProblem
from ..._engine.windows import Regions
from ..axes import bounds_table, most_taps
from ..exchanges import exchanges
from ..rows import Kernel
from .lanewise import Lanewise, fits_lanes, lanewise_for
from .simd import short_loop, vector_of
from .simd_memory import gather, held, load, on_stack, prefetch, put
from .tiles import (
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    joined,
    list_lines,
    list_rows,
    locate,
    look_ahead,
    room_for_lines,
    sources,
    tile_shape,
    tiled,
)

LANES = 16
MOST_TAPS = 2**14  # in a window, beyond which scratch outgrows the cache
ROW = 2**12  # taps along the width, of all the windows in a tile's row


@functools.cache
def _kernel(lanewise: Lanewise) -> Any:
    highest, masked, admit, pick, _, _, write = lanewise
    element = type(highest)

    @njit
    def sort_across_lanes(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        listed: int,
    ) -> None:
        """After so many `listed` bounds, `table` has a window's size, a look ahead, and pairs."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, width, lines = tile[SHEETS], tile[WIDTH], room_for_lines(tile)
        inner, own, channels = tile[INNER].size, tile[INNER].first, tile[INNER].extent
        taps, ahead, rows = table[listed], table[listed + 1], list_rows(tile, table)
        wanted = width.extent * channels
        widest = min(width.kernel, (width.size - 1) // width.dilation + 1)
        last, none = vector_of(highest, LANES), vector_of(np.int32(0), LANES)
        fill = vector_of(output.dtype.type(numbers.fill), LANES)
        room, offsets = wanted + LANES, vector_of(np.int64(0), LANES)

        # Where each tap of each window is. One that a window lacks stands on its last.
        places, sizes = np.empty(widest * room, np.int64), np.empty(room, np.int64)
        for at in range(room):
            column, channel = divmod(min(at, wanted - 1), channels)
            left, sizes[at] = sources(width.first + column, width, table)
            for tap in range(widest):
                short_loop()
                point = left + min(tap, sizes[at] - 1) * width.dilation
                places[tap * room + at] = point * inner + own + channel
        values = np.empty(taps * LANES, element)

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                source = sheet * sheets.pitch + row.source
                target = (sheet * sheets.out_pitch + row.target) * inner + own
                count = list_lines(lines, row, tile)
                for at in range(0, wanted, LANES):
                    widths, there, spoilt, slot = load(sizes, at, none), none, last, 0
                    for line in range(count):
                        first = (source + lines[np.uint64(line)]) * inner
                        for tap in range(widest):
                            short_loop()
                            prefetch(input, first + places[np.uint64(at)] + ahead + tap * LANES)
                            each, absent = tap * room + at, widths <= tap
                            value = gather(input, first, load(places, each, offsets), last)
                            if masked:
                                short_loop()  # keeps the two loads of places apart, and so scalar
                                hidden = gather(mask, first, load(places, each, offsets), none)
                                absent = absent | (hidden != 0)
                            there, spoilt = admit(
                                values, slot, value, absent, there, spoilt, numbers
                            )
                            slot += 1
                    for place in range(slot, taps):
                        put(values, place * LANES, last)

                    for pair in range(listed + 2, len(table), 2):
                        one, other = table[np.uint64(pair)], table[np.uint64(pair + 1)]
                        low, high = load(values, one, last), load(values, other, last)
                        put(values, one, where(high < low, high, low))
                        put(values, other, where(high < low, low, high))

                    result = pick(values, taps, there, spoilt, fill, numbers)
                    missing = there < min(numbers.least, taps + 1)
                    write(output, vacant, target + at, target + wanted, result, missing, fill)

    return sort_across_lanes


def applies(problem: KernelProblem) -> bool:
    """Every window costs as much as the largest."""
    windows, taps = problem.windows, math.prod(map(most_taps, axes_of(problem)))
    alike = not isinstance(windows, Regions) or windows.reads <= 16 * math.prod(windows.shape)
    return alike and taps <= MOST_TAPS and fits_lanes(problem)


def plan(problem: KernelProblem) -> Kernel:
    axes, bounds = joined(axes_of(problem), across_sheets=True), bounds_table(problem.windows)
    taps, inner = math.prod(map(most_taps, axes)), axes[INNER].size
    table = np.concatenate([bounds, [taps, look_ahead(axes)], LANES * exchanges(taps).ravel()])
    # A row's results must lie side by side, so a tile with a part of the inner axis is one column.
    results = max(ROW // most_taps(axes[WIDTH]) // LANES, 1) * LANES
    extents = tile_shape(problem, axes, 2**62, 4 * LANES)
    extents[INNER] = min(extents[INNER], inner, results)
    extents[WIDTH] = min(extents[WIDTH], results // inner if extents[INNER] == inner else 1)
    return tiled(problem, _kernel(lanewise_for(problem)), axes, extents, len(bounds), table)
