"""The backward pass of a sum, a mean, a variance or a correlation, a row of elements at a time.

As in the reference kernel, an element gathers from the windows that cover it. But the elements of a
row share those rows of windows, so they are found only once. If windows move one element at a time,
then each tap pairs a run of elements with a run of windows, and that loop is vectorised::

    elements     a   b   c   d   e
    tap 0        0   1   2                the window that has each element as this tap
    tap 1            0   1   2
    tap 2                0   1   2

All of this is done in float64.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, adding_type
from ...._engine.axes import (
    STRIDED,
    Axis,
    border_copy,
    border_places,
    cover,
    coverage,
    source_index,
    window,
)
from ...._engine.broadcasting import Broadcast, broadcast_offset
from ...._engine.finishing import is_left_out, is_second_left_out, passed_back
from ...._engine.problem import DEPTH, HEIGHT, INNER, OUTER, WIDTH, KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ..folds.program import call_operand, second_operand
from ..folds.tiles import pitches_of
from ..intrinsics import loader, simd_range, storer
from ..threads import SCRATCH, Operand
from .ranges import in_ranges

TILE_SIZE = 1024  # elements of a row that a task takes

PerAxis = tuple[int, ...]  # a number for each of the call's seven axes


class Layout(NamedTuple):
    """The call's seven axes, and how its arrays and its tasks lie along them.

    Attributes
    ----------
    solid_width
        The windows along a row, with the gaps of any dilation filled.
    extents
        The shape of the largest tile.
    """

    axes: tuple[Axis, ...]
    solid_width: Axis
    table: np.ndarray
    footprint: np.ndarray
    extents: PerAxis
    pitches: PerAxis
    out_pitches: PerAxis
    broadcast: tuple[Broadcast, ...]


class Tile(NamedTuple):
    """A task's columns of one row, or its channels of one column. The arrays are scratch."""

    corner: PerAxis
    columns: int
    channels: int
    values: np.ndarray
    partners: np.ndarray
    sums: np.ndarray


class WindowRow(NamedTuple):
    """A row of windows that covers a tile. `weights` is the footprint's row, if there is one."""

    pooled: tuple[np.ndarray, ...]  # `grad_output` and the terms
    start: int
    area: float
    weights: np.ndarray


inlined = register_jitable(forceinline=True)


@functools.cache
def _row_adder(
    slope: Callable[..., float], gradient: np.dtype, moving: bool, interleaved: bool, by_area: bool
) -> Callable[..., None]:
    """Make the function that adds what one row of windows passes to a tile."""
    load = loader(gradient)

    @inlined
    def add_run(tile: Tile, to: int, row: WindowRow, at: int, length: int, weight: float) -> None:
        grad_output, scale, term_1, term_2, term_3 = row.pooled
        for i in simd_range(length):
            here, there = uint64(to) + i, uint64(row.start + at) + i
            terms = scale[there], term_1[there], term_2[there], term_3[there]
            share = slope(terms, tile.values[here], tile.partners[here], 0)
            tile.sums[here] += passed_back(load(grad_output[there]), weight, terms[0], share)

    @inlined
    def tap_by_tap(
        tile: Tile, first: int, stop: int, shift: int, row: WindowRow, layout: Layout
    ) -> None:
        """Add to the positions from `first` to `stop`. Adding `shift` gives the tile's columns."""
        width, inner = layout.axes[WIDTH], layout.axes[INNER].size
        for tap in range(width.kernel):
            weight = row.weights[tap] if len(row.weights) else 1.0
            offset = tap * width.dilation - width.before
            low, high = max(first - offset, 0), min(stop - offset, width.windows)
            if weight != 0 and low < high:
                length = (high - low - 1) * inner + tile.channels
                add_run(tile, (low + offset + shift) * inner, row, low * inner, length, weight)

    @inlined
    def window_by_window(
        tile: Tile, first: int, stop: int, shift: int, row: WindowRow, layout: Layout
    ) -> None:
        """Do the same for windows of any kind."""
        width, solid, table = layout.axes[WIDTH], layout.solid_width, layout.table
        inner, channels = (layout.axes[INNER].size, tile.channels) if interleaved else (1, 1)
        for number in range(cover(first, solid, table)[0], cover(stop - 1, solid, table)[1]):
            x, end = window(number, width, table)
            if x < first:
                x = first + (x - first) % width.dilation
            while x < min(end, stop):
                weight = row.area * coverage(number, x, width) if by_area else 1.0
                add_run(tile, (x + shift) * inner, row, number * inner, channels, weight)
                x += width.dilation

    add_positions = tap_by_tap if moving else window_by_window

    @inlined
    def add_row(tile: Tile, row: WindowRow, layout: Layout) -> None:
        """An element also gathers for its copies in the border."""
        width, first = layout.axes[WIDTH], tile.corner[WIDTH]
        stop = first + tile.columns
        add_positions(tile, first, stop, -first, row, layout)
        outermost = first if first < width.size - stop else stop - 1
        for place in border_places(outermost, width):
            position = border_copy(place, outermost, width)[0]
            column = source_index(position, width.size, width.border)
            if place != 0 and first <= column < stop:
                add_positions(tile, position, position + 1, column - first - position, row, layout)

    return add_row


@register_jitable
def _covering(place: int, index: int, axis: Axis, table: np.ndarray) -> tuple[int, range]:
    """Give the position of one of an element's `border_places`, and the windows that read it."""
    position, is_copy = border_copy(place, index, axis)
    first, stop = cover(position, axis, table) if is_copy else (0, 0)
    return position, range(first, stop, axis.period)


@inlined
def _corner_of(task: int, layout: Layout) -> PerAxis:
    corner = layout.extents
    for axis in range(INNER, -1, -1):
        index, size, extent = 0, layout.axes[axis].size, layout.extents[axis]
        if size > extent:
            task, index = divmod(task, (size - 1) // extent + 1)
        corner = tuple_setitem(corner, axis, index * extent)
    return corner


@functools.cache
def _kernel(
    add_row: Callable[..., None], second_kind: str, source: np.dtype, second_type: np.dtype
) -> Kernel:
    load, load_second, store = loader(source), loader(second_type), storer(source)
    has_second, is_weight = bool(second_kind), second_kind == "weights"
    real = adding_type([source]).type

    @inlined
    def read_partners(tile: Tile, second: np.ndarray, broadcast: tuple[Broadcast, ...]) -> None:
        corner, row_offset, i = tile.corner, 0, uint64(0)
        for axis in range(WIDTH):
            row_offset += broadcast_offset(corner[axis], broadcast[axis])
        for column in range(corner[WIDTH], corner[WIDTH] + tile.columns):
            offset = row_offset + broadcast_offset(column, broadcast[WIDTH])
            for channel in range(corner[INNER], corner[INNER] + tile.channels):
                there = offset + broadcast_offset(channel, broadcast[INNER])
                tile.partners[i], i = load_second(second[there]), i + uint64(1)

    @inlined
    def gather(tile: Tile, pooled: tuple[np.ndarray, ...], layout: Layout) -> None:
        corner, pitches, footprint = tile.corner, layout.out_pitches, layout.footprint
        depth, height, plane = layout.axes[DEPTH], layout.axes[HEIGHT], 0
        for axis in range(OUTER, INNER + 1, 2):
            plane += corner[axis] * pitches[axis]
        for in_depth in border_places(corner[DEPTH], depth):
            z, slabs = _covering(in_depth, corner[DEPTH], depth, layout.table)
            for in_height in border_places(corner[HEIGHT], height):
                y, rows = _covering(in_height, corner[HEIGHT], height, layout.table)
                for slab in slabs:
                    for row in rows:
                        start = plane + slab * pitches[DEPTH] + row * pitches[HEIGHT]
                        area = coverage(slab, z, depth) * coverage(row, y, height)
                        tap = z - slab + depth.before, y - row + height.before
                        weights = footprint[tap if footprint.size else (0, 0)]
                        add_row(tile, WindowRow(pooled, start, area, weights), layout)

    @njit(_nrt=False)
    def gather_slopes(
        start: int,
        stop: int,
        input: np.ndarray,
        second: np.ndarray,
        pooled: tuple[np.ndarray, ...],
        grad_input: np.ndarray,
        scratch: np.ndarray,
        layout: Layout,
        numbers: Numbers,
    ) -> None:
        values, partners, sums = scratch[0], scratch[1], scratch[2]
        for task in range(start, stop):
            corner, at = _corner_of(task, layout), 0
            for axis in range(INNER + 1):
                at += corner[axis] * layout.pitches[axis]
            columns = min(layout.extents[WIDTH], layout.axes[WIDTH].size - corner[WIDTH])
            channels = min(layout.extents[INNER], layout.axes[INNER].size - corner[INNER])
            tile = Tile(corner, columns, channels, values, partners, sums)

            for i in simd_range(columns * channels):
                values[i], partners[i], sums[i] = load(input[uint64(at) + i]), 1, 0
            if has_second:
                read_partners(tile, second, layout.broadcast)
            gather(tile, pooled, layout)
            for i in simd_range(columns * channels):
                total, is_missing = sums[i], is_left_out(values[i], numbers)
                if has_second:
                    is_missing |= is_second_left_out(partners[i], is_weight, numbers)
                    total = total * partners[i] if is_weight and total != 0 else total
                grad_input[uint64(at) + i] = store(real(0 if is_missing else total))

    return gather_slopes


def _layout(problem: KernelProblem) -> Layout:
    axes, table = problem.seven_axes()
    width, channels = axes[WIDTH], min(problem.inner, TILE_SIZE)
    footprint = np.empty((1, 1, 0)) if problem.footprint is None else problem.footprint
    return Layout(
        axes=tuple(axes),
        solid_width=width._replace(kernel=width.span, dilation=1),
        table=table,
        footprint=footprint.astype(FLOAT64, "C"),
        extents=(1, 1, 1, 1, 1, min(TILE_SIZE // channels, width.size), channels),
        pitches=pitches_of([axis.size for axis in axes]),
        out_pitches=pitches_of([axis.windows for axis in axes]),
        broadcast=problem.broadcast,
    )


def plan(problem: KernelProblem) -> Kernel:
    layout, arrays, reduction = _layout(problem), problem.arrays, problem.reduction
    moving = layout.axes[WIDTH].kind == STRIDED and layout.axes[WIDTH].stride == 1
    has_areas = reduction.by_area
    constants = arrays["grad_output"], moving and not has_areas, problem.interleaved, has_areas
    add_row = _row_adder(problem.reducer.slope, *constants)
    kernel = _kernel(add_row, reduction.second, problem.source, arrays.get("second", FLOAT64))

    elements, windows = problem.element_count, problem.window_count
    operands = (
        call_operand(problem, "input", elements),
        second_operand(problem),
        tuple(call_operand(problem, name, windows) for name in ("grad_output", *problem.terms)),
        call_operand(problem, "output", elements),
        Operand(SCRATCH, FLOAT64, (3, TILE_SIZE)),
    )
    tiles = zip(layout.axes, layout.extents, strict=True)
    tasks = math.prod(math.ceil(axis.size / extent) for axis, extent in tiles)
    scratch = 3 * TILE_SIZE * FLOAT64.itemsize
    return in_ranges(problem, kernel, tasks, *operands, layout, problem.numbers, scratch=scratch)
