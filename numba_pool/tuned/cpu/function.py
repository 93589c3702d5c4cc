"""A user's own function of a window, on all the CPU's cores.

The reference kernel finds and copies each window by itself, and keeps to one thread so that
exceptions get out. This reads a tile once, in the type that the function gets, and hands it views
of that. `threads` brings an exception back to the caller.
"""

import functools
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numba.np.arrayobj import reshape_unchecked  # `as_strided`, but without reference counts

from ..._engine.axes import window
from ..._engine.finishing import writer
from ..._engine.problem import DEPTH, HEIGHT, INNER, WIDTH, KernelProblem
from ..._engine.reduction import FUNCTIONS, Numbers, compiled_function, has_holes, window_type
from ..._engine.run import Kernel
from ...intervals import Triple
from ...reducers import Number
from .folds.program import call_operand
from .ranks import tiling
from .ranks.passes import TilePasses
from .ranks.tiles import VALID, Tile
from .ranks.tiling import ONE_BAND

TILE_SLOTS, MOST_SLOTS = 2**14, 2**17  # the second only limits the number of channels
CHANNELS = 16  # in a tile, so that it uses the whole of each cache line that it reads


@register_jitable
def _unchanged(value: Number) -> Number:
    return value


@njit(_nrt=False)
def locate_windows(tile: Tile, table: np.ndarray, spans: np.ndarray) -> None:
    """List each window's offset in the tile and its length, along depth, height and width."""
    for number in range(3):
        axis = tile.axes[number - 4]
        for index in range(axis.count):
            start, stop = window(axis.first + index * axis.period, axis, table)
            slot, length = start - axis.start, stop - start
            if axis.step > 1:
                slot, length = slot // axis.step, (length - 1) // axis.step + 1
            spans[number, index, 0], spans[number, index, 1] = slot * axis.pitch, length


@register_jitable(_nrt=False)
def _count_valid(tile: Tile, start: int, shape: Triple) -> int:
    count = 0
    for slab in range(shape[0]):
        for row in range(shape[1]):
            first = start + slab * tile.axes[-4].pitch + row * tile.axes[-3].pitch
            for column in range(shape[2]):
                count += 1 if tile.flags[np.uint64(first + column)] == VALID else 0
    return count


@functools.lru_cache(FUNCTIONS)
def _kernel(
    function: Callable[..., Number],
    written: Callable[..., Number],
    scan: Triple,
    rank: int,
    has_footprint: bool,
    holes: bool,
) -> Callable[..., None]:
    """`scan` lists depth, height and width in the order in which the function sees them."""
    slow, middle, fast = scan
    spare_axes = 3 - rank

    @njit(_nrt=False)
    def function_of_each_window(
        tile: Tile,
        values: np.ndarray,
        spans: np.ndarray,
        offsets: np.ndarray,
        picked: np.ndarray,
        packed_args: np.ndarray,
        numbers: Numbers,
        output: np.ndarray,
        output_mask: np.ndarray,
    ) -> None:
        depth, height, width = tile.axes[-4], tile.axes[-3], tile.axes[-2]
        size, fill, least = values.itemsize, output.dtype.type(numbers.fill), numbers.least
        steps, output_step = (depth.pitch * size, height.pitch * size, size), width.output_step
        strides = steps[slow], steps[middle], steps[fast]
        must_count = least > 0 and tile.totals[0].has_holes
        for row in range(tile.totals[0].output_rows):
            plane, line = divmod(row, depth.count * height.count)
            slab, line = divmod(line, height.count)
            first = plane * depth.slots * depth.pitch + spans[0, slab, 0] + spans[1, line, 0]
            deep, high, first_output = spans[0, slab, 1], spans[1, line, 1], tile.output_rows[row]
            for column in range(width.count):
                start = np.uint64(first + spans[2, column, 0])
                if has_footprint:  # then the window is the picked taps in one row
                    valid = 0
                    for tap in range(len(picked)):
                        picked[tap] = values[start + offsets[tap]]
                        valid += 1 if picked[tap] == picked[tap] else 0
                    view = picked
                else:
                    box = deep, high, spans[2, column, 1]
                    valid = box[0] * box[1] * box[2]
                    if must_count:
                        valid = _count_valid(tile, np.int64(start), box)
                    shape = (box[slow], box[middle], box[fast])[spare_axes:]
                    view = reshape_unchecked(values[start:], shape, strides[spare_axes:])

                result, is_missing = fill, valid < least
                if not is_missing:
                    outcome = function(view, packed_args)
                    is_missing = holes and outcome != outcome
                    result = fill if is_missing else written(outcome, fill, numbers)
                there = first_output + np.uint64(column * output_step)
                output[there] = result
                if len(output_mask):
                    output_mask[there] = is_missing

    return function_of_each_window


def _lay_out(problem: KernelProblem) -> list[tiling.TileAxis]:
    """Put depth, height and width last. A window is then a box in a plane of the tile."""
    seven = tiling.seven_tile_axes(problem)
    pooled = tiling.with_reach([seven[DEPTH], seven[HEIGHT], seven[WIDTH]], 2)
    channels = min(CHANNELS, MOST_SLOTS // tiling.count_slots(pooled))
    seven[INNER] = seven[INNER].holding(channels)
    planes = [axis for axis in seven[::2] if axis.windows.size > 1]
    return tiling.grown([*planes, *pooled, ONE_BAND], TILE_SLOTS)


def plan(problem: KernelProblem) -> Kernel:
    reduction, windows, axes = problem.reduction, problem.windows, _lay_out(problem)
    holes, footprint = has_holes(reduction, windows, problem.masked), problem.footprint
    taps = np.zeros((0 if footprint is None else windows.most_taps, len(axes)), np.int64)
    if footprint is not None:
        taps[:, np.subtract(problem.scan, 4)] = np.argwhere(footprint.transpose(problem.scan))
    passes = TilePasses(problem, axes, by_slot=True)  # `spans` stands in for `starts`
    dtype = window_type(problem.source, holes)
    values, picked = passes.scratch(dtype, passes.slots), passes.scratch(dtype, len(taps))
    spans = passes.scratch(np.int64, 3, max(axis.extent for axis in axes), 2)
    passes.read(_unchanged, values)
    passes.add(locate_windows, passes.tile, passes.table, spans)

    function = compiled_function(reduction, windows, problem.source, problem.masked)
    written = writer(problem.target, reduction.avoids_nodata)
    kernel = _kernel(function, written, problem.scan, windows.rank, footprint is not None, holes)
    packed_length = sum(kind.words for kind in problem.reducer.function.kinds)
    packed_args = call_operand(problem, "packed_args", packed_length)
    outputs = passes.array("output"), passes.array("output_mask")
    offsets = passes.offsets(taps)
    passes.add(
        kernel, passes.tile, values, spans, offsets, picked, packed_args, passes.numbers, *outputs
    )
    return passes.launcher()
