"""A user's own function of a window, on all the CPU's cores.

The twin finds and copies each window from scratch, and keeps to one thread so that exceptions get
out. This widens a row's lines once, and hands the function views of them. `threads` brings an
exception back to the caller.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ..._engine.arrays.dtypes import compare_type
from ..._engine.devices.cache import keep_off_disk
from ..._engine.elementwise import like, where
from ..._engine.finishing import is_left_out, writer
from ..._engine.problem import KernelProblem
from ..._engine.reduction import FUNCTIONS, compiled_function, window_type
from ..axes import bounds_table
from ..rows import Kernel
from .simd import inlined, short_loop, vector_of
from .simd_memory import held, load_edge, on_stack, put
from .threads import runner
from .tiles import (
    DEPTH,
    HEIGHT,
    INNER,
    SHEETS,
    WIDTH,
    axes_of,
    lay_out,
    lines_each,
    list_columns,
    list_rows,
    locate,
    record_of,
    tile_shape,
)

SCRATCH = 2**14  # elements, unless one window needs more
LANES = 16


def _viewer(dtype: np.dtype, rank: int) -> Any:
    @intrinsic
    def view(typing: Any, source: Any, start: Any, shape: Any, strides: Any) -> Any:
        """Make a read-only array at ``source[start]``, with the last `rank` of three axes."""
        kind = types.Array(numba.from_dtype(dtype), rank, "A", readonly=True)

        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            whole = context.make_array(source)(context, builder, given[0])
            window, axes = context.make_array(kind)(context, builder), range(3 - rank, 3)
            sizes, steps = ([builder.extract_value(each, n) for n in axes] for each in given[2:4])
            first = builder.gep(whole.data, [given[1]])
            populate_array(window, first, sizes, steps, whole.itemsize, None)
            return window._getvalue()

        return kind(source, types.int64, shape, strides), emit

    return view


@inlined
def _picked(scratch: Any, first: int, shape: Any, steps: Any, picked: Any, to: int) -> Any:
    """Count a window's picked taps, and those that are there. With a footprint, copy them `to`."""
    count = there = tap = 0
    for depth in range(shape[0]):
        for row in range(shape[1]):
            for column in range(shape[2]):
                short_loop()
                if not len(picked) or picked[tap]:
                    value = scratch[first + depth * steps[0] + row * steps[1] + column * steps[2]]
                    scratch[to + count * (len(picked) > 0)] = value
                    count, there = count + 1, there + (value == value)
                tap += 1
    return count, there


@functools.lru_cache(FUNCTIONS)
def _kernel(function: Any, view_as: Any, scan: Any, element: Any, target: Any, how: Any) -> Any:
    (skips, masked, shuns), real = how, compare_type(view_as[0])
    view, written, _size = _viewer(*view_as), writer(target, shuns), view_as[0].itemsize
    slow, middle, fast = scan

    @njit
    def function_along_rows(
        task: int,
        input: np.ndarray,
        mask: np.ndarray,
        words: np.ndarray,
        output: np.ndarray,
        vacant: np.ndarray,
        table: np.ndarray,
        layout: np.ndarray,
        record: np.ndarray,
        picked: np.ndarray,
    ) -> None:
        """`scan` lists the axes in the window's order, which is also that of `picked`."""
        tile, numbers = locate(task, on_stack(layout)), held(record)
        sheets, depth, height, width = tile[SHEETS], tile[DEPTH], tile[HEIGHT], tile[WIDTH]
        inner, own, channels = tile[INNER].size, tile[INNER].first, tile[INNER].extent
        rows, (leftmost, span, lefts, widths) = (
            list_rows(tile, table),
            list_columns(width, table, 1),
        )
        pieces, length = (1, span * inner) if channels == inner else (span, channels)
        pitch, most = span * channels, min(height.kernel, height.size)
        spare = min(depth.kernel, depth.size) * most * pitch + LANES
        scratch, fill = np.empty(spare + len(picked) + 1, real), output.dtype.type(numbers.fill)
        apart = most * pitch, pitch, width.dilation * channels
        steps, elements = (apart[slow], apart[middle], apart[fast]), vector_of(element(0), LANES)
        strides = steps[0] * _size, steps[1] * _size, (1 if len(picked) else steps[2]) * _size

        for sheet in range(sheets.first, sheets.first + sheets.extent):
            for row in rows:
                for line in range(row.deep * row.high):
                    slab, down = divmod(line, row.high)
                    point = sheet * sheets.pitch + row.source + leftmost
                    point += (
                        slab * depth.dilation * depth.pitch + down * height.dilation * height.pitch
                    )
                    for piece in range(pieces):
                        first, to = (point + piece) * inner + own, (slab * most + down) * pitch
                        for at in range(0, length, LANES):
                            short_loop()
                            value = load_edge(input, first + at, elements, True)
                            wide = like(value, vector_of(real(0), LANES))
                            if skips:
                                wide = where(is_left_out(value, numbers), math.nan, wide)
                            if masked:
                                hidden = load_edge(mask, first + at, elements, True)
                                wide = where(hidden != 0, math.nan, wide)
                            put(scratch, to + piece * channels + at, wide)

                target = (sheet * sheets.out_pitch + row.target) * inner + own
                for column in range(width.extent):
                    taps = row.deep, row.high, widths[column]
                    for channel in range(channels):
                        first, there = lefts[column] * channels + channel, 0
                        shape = taps[slow], taps[middle], taps[fast]
                        if len(picked) or numbers.least:
                            count, there = _picked(scratch, first, shape, steps, picked, spare)
                            first, shape = (spare, (1, 1, count)) if len(picked) else (first, shape)
                        result, missing = fill, there < numbers.least
                        if not missing:
                            outcome = function(view(scratch, first, shape, strides), words)
                            missing = skips and outcome != outcome
                            result = fill if missing else written(outcome, fill, numbers)
                        output[target + column * inner + channel] = result
                        if masked:
                            vacant[target + column * inner + channel] = missing

    keep_off_disk(function_along_rows)
    return function_along_rows


def plan(problem: KernelProblem) -> Kernel:
    axes, windows, reduction = axes_of(problem), problem.windows, problem.reduction
    skips, footprint = problem.masked or reduction.marks, problem.footprint
    function = compiled_function(reduction, windows, problem.source, problem.masked)
    view_as = window_type(problem.source, skips, False), windows.rank if footprint is None else 1
    how = skips, problem.masked, reduction.marks
    kernel = _kernel(
        function, view_as, problem.scan, compare_type(problem.source), problem.target, how
    )
    row = max(SCRATCH // lines_each(axes), LANES)
    channels = max(row // min(windows.kernel[2] * axes[WIDTH].dilation, axes[WIDTH].size), 1)
    extents = tile_shape(problem, axes, row, 1)
    extents[INNER] = min(extents[INNER], max(channels, LANES))
    tasks, layout = lay_out(problem, axes, extents)
    picked = np.empty(0, bool) if footprint is None else footprint.transpose(problem.scan).ravel()
    constants = bounds_table(windows), layout, record_of(problem), picked
    takes = "input", "mask", "words", "output", "vacant"
    return runner(problem, kernel, tasks, *constants, takes=takes)
