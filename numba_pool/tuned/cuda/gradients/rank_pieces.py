"""Finding the sources of ranks if the windows are too few to fill the GPU.

Each window is cut into *pieces*, and a thread searches a piece as `rank_sources` does a window.
Two records of what was found can be merged into one: the counts add up, and the nearer value wins.
So later launches merge the records of each window, many at a time, until one is left for its note.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.arrays.dtypes import FLOAT64, adding_type, decoder, like
from ...._engine.arrays.views import View, packed
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.problem import KernelProblem
from ...._engine.rank_search import NO_TAP, Side, source_finder
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ....launch import blocks_for
from ....reducers import Number
from ..boxes import NO_FOOTPRINT, Box, Boxes, find_box, unravel
from ..dimensions import Dimension, tap_mask
from ..indexing import Index, divide
from ..launching import FULL_GPU, launch_threads, wire
from ..layout import Layout
from .rank_sources import Reading, Window, describe_windows, searches_for, write_note

LEAST_TAPS = 32  # in a piece
MERGED = 32  # records that a thread merges
FIELDS = 8  # in a record. Each is kept as a float64, which holds any of them exactly.


class Record(NamedTuple):
    """What a search found: a count of valid `taps`, and the first `equal` to the result."""

    taps: float
    equal: float
    below: Side
    above: Side


@register_jitable
def _load(records: np.ndarray, number: int) -> Record:
    at = FIELDS * number
    below = Side(records[at + 2], records[at + 3], records[at + 4])
    above = Side(records[at + 5], records[at + 6], records[at + 7])
    return Record(records[at], records[at + 1], below, above)


@register_jitable
def _store(records: np.ndarray, number: int, record: Record) -> None:
    at = FIELDS * number
    records[at], records[at + 1] = record.taps, record.equal
    records[at + 2], records[at + 3], records[at + 4] = record.below
    records[at + 5], records[at + 6], records[at + 7] = record.above


@register_jitable
def _first(one: float, other: float) -> float:
    return max(one, other) if min(one, other) == NO_TAP else min(one, other)


@register_jitable
def _merge_sides(one: Side, other: Side, nearest: float) -> Side:
    one_tap = one.tap if one.value == nearest else NO_TAP
    other_tap = other.tap if other.value == nearest else NO_TAP
    return Side(one.taps + other.taps, nearest, _first(one_tap, other_tap))


@register_jitable
def _merge(one: Record, other: Record) -> Record:
    below = _merge_sides(one.below, other.below, max(one.below.value, other.below.value))
    above = _merge_sides(one.above, other.above, min(one.above.value, other.above.value))
    return Record(one.taps + other.taps, _first(one.equal, other.equal), below, above)


@register_jitable
def _recorded_equal(record: Record, result: Number, numbers: Numbers) -> tuple[float, float]:
    return record.taps, record.equal


@register_jitable
def _recorded_sides(record: Record, result: Number, numbers: Numbers) -> tuple[Side, Side]:
    return record.below, record.above


_recorded_sources = source_finder(_recorded_equal, _recorded_sides)


@register_jitable
def _cut(
    start: Index, taps: Index, index: int, length: int, along: Dimension
) -> tuple[Index, Index]:
    """Give the start and the taps of a piece along one axis. A short window has empty pieces."""
    skipped = min(index * length, taps)
    first = like(start + skipped * along.axis.dilation, start)
    return first, like(min(length, taps - skipped), taps)


@register_jitable
def _find_piece(box: Box, index: Triple, shape: Triple, pooled: tuple[Dimension, ...]) -> Box:
    front, slabs = _cut(box.corner[0], box.shape[0], index[0], shape[0], pooled[0])
    top, rows = _cut(box.corner[1], box.shape[1], index[1], shape[1], pooled[1])
    left, columns = _cut(box.corner[2], box.shape[2], index[2], shape[2], pooled[2])
    taps = like(slabs * rows * columns, slabs)
    return Box(box.plane, (front, top, left), (slabs, rows, columns), taps, box.inside)


@functools.cache
def _search_kernel(reading: Reading) -> CudaKernel:
    load, specialize, integer = decoder(reading.source), reading.specialize, reading.integer
    find_equal, find_sides = searches_for(reading)

    @cuda.jit
    def search_pieces(
        input: np.ndarray,
        result: np.ndarray,
        records: np.ndarray,
        table: np.ndarray,
        layout: Layout,
        shape: Triple,
        pieces: Triple,
        numbers: Numbers,
    ) -> None:
        """A window has so many `pieces` along each axis. Records go by piece, then by window."""
        thread, layout = cuda.grid(1), specialize(layout)
        piece, point = divide(integer(thread), layout.threads)
        if piece < pieces[0] * pieces[1] * pieces[2]:
            whole = find_box(point, Boxes(layout, NO_FOOTPRINT), table)
            box = _find_piece(whole, unravel(piece, pieces), shape, layout.pooled)
            # There is no footprint here, so any array will do in its place.
            window, wanted = Window(input, box, layout, table), load(result[point])
            taps, equal = find_equal(window, wanted, numbers)
            below, above = find_sides(window, wanted, numbers)
            _store(records, thread, Record(taps, equal, below, above))

    return search_pieces


@functools.cache
def _merge_kernel(source: np.dtype, gradient: np.dtype) -> CudaKernel:
    load, load_gradient, real = decoder(source), decoder(gradient), adding_type([source]).type

    @cuda.jit
    def merge_records(
        grad_output: np.ndarray,
        result: np.ndarray,
        sources: np.ndarray,
        shares: np.ndarray,
        records: np.ndarray,
        count: int,
        kept: int,
        windows: int,
        numbers: Numbers,
    ) -> None:
        """Merge `count` records into the first `kept`. Both are multiples of `windows`."""
        own = cuda.grid(1)
        if own >= kept:
            return
        record = _load(records, own)
        for other in range(own + kept, count, kept):
            record = _merge(record, _load(records, other))
        if kept > windows:
            _store(records, own, record)
        else:
            found = _recorded_sources(record, load(result[own]), numbers)
            write_note((sources, shares), own, found, real(load_gradient(grad_output[own])))

    return merge_records


def _piece_taps(problem: KernelProblem) -> int:
    return max(problem.window_count * tap_mask(problem).size // FULL_GPU, LEAST_TAPS)


def applies(problem: KernelProblem) -> bool:
    """A footprint has a window for each element, and so never too few."""
    return problem.footprint is None and tap_mask(problem).size > 2 * _piece_taps(problem)


def plan(problem: KernelProblem) -> Kernel:
    (layout, reading), numbers = describe_windows(problem), problem.numbers
    windows, room = layout.threads, _piece_taps(problem)
    shape: tuple[int, ...] = ()
    pieces: tuple[int, ...] = ()
    for taps in reversed(tap_mask(problem).shape):  # so that a piece's taps lie close together
        shape, room = (min(taps, room), *shape), max(room // taps, 1)
        pieces = blocks_for(taps, shape[0]), *pieces

    count = windows * math.prod(pieces)
    spec, names = packed((FIELDS * count,), FLOAT64), ("input", "result", "records")
    launch = launch_threads(_search_kernel(reading), count, layout, shape, pieces, numbers)
    search = wire(launch, names, *names, problem.seven_axes()[1])
    kernel, merges = _merge_kernel(problem.source, problem.arrays["grad_output"]), []
    while count > windows:
        kept = windows * blocks_for(count // windows, MERGED)
        merges.append(launch_threads(kernel, kept, count, kept, windows, numbers))
        count = kept

    def run(input: View, grad_output: View, result: View, sources: View, shares: View) -> None:
        records = input.place.scratch(spec)
        search(input, result, records)
        for merge in merges:
            merge(grad_output, result, sources, shares, records)

    return run
