"""A user's own function of a window, on all the CPU's cores.

The twin finds each window from scratch, and keeps to one thread so that exceptions get out. This
finds a row's windows once for all rows, and `threads` brings an exception back to the caller.
"""

import functools
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ..._backend.cache import keep_off_disk
from ..._core.operator import Problem
from ..._reduce.functions import compiled
from ..._reduce.rounding import converter
from ..axes import bounds_table
from ..folds import seven_axes
from ..rows import Kernel
from .lattice import list_row, peel, plain_tiles, taps_of, tile_of
from .simd import short_loop
from .threads import runner

ROW = 1024  # results


@intrinsic(prefer_literal=True)
def _window(typing: Any, source: Any, start: Any, shape: Any, strides: Any, rank: Any) -> Any:
    """Make a read-only array at ``source[start]``, with the last `rank` of three axes."""
    kind = types.Array(source.dtype, rank.literal_value, "A", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        whole = context.make_array(source)(context, builder, given[0])
        window, axes = context.make_array(kind)(context, builder), range(3 - kind.ndim, 3)
        sizes, steps = ([builder.extract_value(each, n) for n in axes] for each in given[2:4])
        first = builder.gep(whole.data, [given[1]])
        populate_array(window, first, sizes, steps, whole.itemsize, None)
        return window._getvalue()

    return kind(source, types.int64, shape, strides, rank), emit


@functools.cache
def _kernel(reducer: Any, rank: int, convert: Any) -> Any:
    @njit
    def function_along_rows(
        task: int,
        source: np.ndarray,
        target: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        depth: int,
        height: int,
        width: int,
    ) -> None:
        """`depth`, `height` and `width` say where the window's axes are among the seven."""
        tile, rows, _ = tile_of(task, layout)
        lefts, widths = list_row(tile, table, 0)
        taps, blank = np.empty(7, np.int64), target.dtype.type(0)
        strides = (
            tile[depth].pitch * tile[depth].dilation * source.itemsize,
            tile[height].pitch * tile[height].dilation * source.itemsize,
            tile[width].pitch * tile[width].dilation * source.itemsize,
        )
        for row in range(rows):
            line, to, rest = 0, tile[5].first * tile[5].out_pitch + tile[6].first, row
            for place in range(4, -1, -1):
                short_loop()
                axis = tile[place]
                rest, slot = peel(rest, axis.slots)
                start, taps[place] = taps_of(slot, axis, table)
                line, to = line + start * axis.pitch, to + (axis.first + slot) * axis.out_pitch
            for place in range(len(lefts)):
                taps[5] = widths[place]
                shape = taps[depth], taps[height], taps[width]
                window = _window(source, line + lefts[place], shape, strides, rank)
                target[np.uint64(to + place)] = convert(reducer(window), blank)

    keep_off_disk(function_along_rows)
    return function_along_rows


def plan(problem: Problem) -> Kernel:
    reduction, rank = problem.options[0], problem.windows.rank
    reducer = compiled(reduction.reducer.function, reduction.source, rank, False)
    kernel = _kernel(reducer, rank, converter(reduction.target))
    tasks, layout = plain_tiles(seven_axes(problem), ROW)
    places = [2 * axis + 1 for axis in problem.scan]
    run = runner(problem, kernel, tasks, bounds_table(problem.windows), layout, *places)
    return lambda input, mask, output, vacant: run(input, output)
