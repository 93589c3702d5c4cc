"""Any fold of wide windows, or of few: a group of threads shares each window.

With one thread for each wide window, the loads of a warp would lie far apart. So the *lanes* of a
group take the window's columns in turn. They then merge their states in a tree, in shared memory::

    column    0 1 2 3 4 5 6 7 8 9
    lane      a b c d a b c d a b       a+c  b+d       a+b

To keep loads in flight, a lane takes a *bundle* of taps at once, evenly spaced along the window's
slowest axis. Bundles are numbered in row-major order, so lanes run on from one row to the next.

A group is at most a block. If windows are too few to fill the GPU even so, each is cut into
*pieces* with a group each, and a second launch folds the pieces' states.

Lanes and bundles do not merge in order, so a fold that is not commutative gets only pieces.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...._engine.axes import covered_parts, strided_axis, unpooled_axis
from ...._engine.devices.cuda import Kernel as CudaKernel
from ...._engine.devices.cuda import cuda
from ...._engine.devices.gpu import Prepared
from ...._engine.problem import KernelProblem
from ...._engine.reduction import Numbers
from ...._engine.run import Kernel
from ....intervals import Triple
from ....launch import blocks_for
from ...steps import needs_of
from ..counts import Counts, plan_counts, window_count
from ..dimensions import (
    UNUSED,
    Dimension,
    dense_dimensions,
    flattened,
    index_type_for,
    list_dimensions,
    pooled_among,
)
from ..indexing import (
    Divisor,
    Index,
    IndexType,
    divide,
    divide_by_constant,
    int32,
    int64,
    item,
    uint32,
)
from ..launching import BLOCK, FULL_GPU, SECTOR_BYTES, SHARED_BYTES, WARP, power_of_two_below
from ..layout import Layout, find_window, lay_out
from ..taps import find_plane, only_if
from ..vectors import channels_per_thread
from .access import Access, Pair, Stage
from .states import Buffer, Buffers

WIDE_BYTES = 48  # in a row of a window, from which one thread each would read too far apart
LEAST_TAPS = 12  # in a window that is worth sharing
LARGEST_BUNDLE = 8
PIECE = 32  # taps for each lane, at least
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers


class Pieces(NamedTuple):
    """Groups are numbered by piece and then by window. A piece has so many `bundles`."""

    groups: int
    windows: Divisor
    bundles: int


@functools.cache
def _kernel(
    access: Access, integer: IndexType, rank: int, bundle: int, interleaved: bool
) -> CudaKernel:
    """Lanes are neighbouring threads, unless groups are `interleaved` to read their channels."""
    new_states, write = access.buffers.in_registers(access.vector), access.write
    fold_bundles, merge_lanes = _bundle_folder(access, integer, rank, bundle), _lane_merger(access)

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def fold_in_groups(
        input: np.ndarray,
        second: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        layout: Layout,
        pieces: Pieces,
        counts: Counts,
        numbers: Numbers,
    ) -> None:
        if interleaved:
            lane, lanes, lane_gap = cuda.threadIdx.y, cuda.blockDim.y, cuda.blockDim.x
            group = integer(int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x)
        else:
            lane, lanes, lane_gap = cuda.threadIdx.x, cuda.blockDim.x, 1
            group = integer(int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y)
        piece, result = divide_by_constant(group, pieces.windows)
        first, stop = integer(piece * pieces.bundles + lane), integer((piece + 1) * pieces.bundles)

        states = new_states()
        fold_bundles(states, (input, second), table, layout, result, (first, stop, lanes), numbers)
        merge_lanes(states, lane, lanes, lane_gap)
        if lane == 0 and group < pieces.groups:  # spare groups stay only for the barriers
            write((output, indices), group, states, 0, window_count(group, counts, table), numbers)

    return fold_in_groups


def _bundle_folder(
    access: Access, integer: IndexType, rank: int, bundle: int
) -> Callable[..., None]:
    accumulate, move = access.accumulate, access.move

    @cuda.jit(device=True)
    def fold_bundles(
        states: Buffer,
        source: Pair,
        table: np.ndarray,
        layout: Layout,
        result: Index,
        share: Triple,
        numbers: Numbers,
    ) -> None:
        """Fold those bundles of one result's window whose numbers are in ``range(*share)``."""
        plane = find_plane(result, layout, False)
        windows, starts = cuda.local.array(rank, integer), cuda.local.array(rank, integer)
        lengths, columns, part_area = cuda.local.array(rank, integer), integer(1), 1.0
        for axis in range(rank):
            dimension = item(layout.pooled, axis)
            windows[axis], starts[axis], stop = find_window(result, dimension, table)
            lengths[axis] = _count_steps(starts[axis], stop, dimension.axis.dilation)
            columns = integer(columns * lengths[axis]) if axis else columns
            part_area /= dimension.axis.denominator
        slowest, spacing = layout.pooled[0], divide(integer(lengths[0] + bundle - 1), bundle)[0]

        number, end = share[0], min(share[1], integer(spacing * columns))
        while number < end:
            column, area, row = plane, part_area, number
            for axis in range(rank - 1, 0, -1):  # find the bundle's column, and its first row
                dimension = item(layout.pooled, axis)
                row, step = divide(row, lengths[axis])
                position = integer(starts[axis] + step * dimension.axis.dilation)
                column = move(column, dimension, position)
                area *= covered_parts(windows[axis], position, dimension.axis)
            for _ in range(bundle):
                position = integer(starts[0] + row * slowest.axis.dilation)
                tap = only_if(move(column, slowest, position), row < lengths[0])
                weight = area * covered_parts(windows[0], position, slowest.axis)
                accumulate(states, 0, source, tap, weight, numbers)
                row = integer(row + spacing)
            number = integer(number + share[2])

    return fold_bundles


@register_jitable
def _count_steps(start: Index, stop: Index, dilation: int) -> Index:
    if dilation == 1 or stop <= start:
        return max(stop - start, 0)
    return divide(stop - start + dilation - 1, dilation)[0]


def _lane_merger(access: Access) -> Callable[..., None]:
    merge, get, put = access.steps.merge_any_order, access.buffers.get, access.buffers.put
    vector, threads = access.vector, _block_threads(access.buffers)
    shared_buffer = access.buffers.in_shared_memory(threads * vector)

    @cuda.jit(device=True)
    def merge_lanes(states: Buffer, lane: int, lanes: int, lane_gap: int) -> None:
        """Leave lane 0 with its group's states. At each step half the lanes hand theirs over."""
        shared = shared_buffer()
        thread = uint32(cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x)
        half = int32(lanes >> 1)
        while half:
            if half <= lane < int32(2 * half):
                for channel in range(vector):
                    put(shared, uint32(channel * threads + thread), get(states, channel))
            cuda.syncthreads()
            if lane < half:
                for channel in range(vector):
                    other = get(shared, uint32(channel * threads + thread + half * lane_gap))
                    put(states, channel, merge(get(states, channel), other))
            half = int32(half >> 1)

    return merge_lanes


def _block_threads(buffers: Buffers) -> int:
    """A block has fewer threads than usual if their states would not fit in shared memory."""
    return min(BLOCK, power_of_two_below(SHARED_BYTES // buffers.state_bytes))


class Sharing(NamedTuple):
    """How the largest window is shared out. It has so many `bundles`, each of `bundle` taps."""

    bundle: int
    bundles: int
    lanes: int
    pieces: int
    interleaved: bool


def _share(stage: Stage, dimensions: Sequence[Dimension], vector: int) -> Sharing:
    """Choose enough lanes for loads to coalesce, and enough lanes and pieces to fill the GPU."""
    pooled = [dimensions[number] for number in pooled_among(dimensions)] or [UNUSED]
    results = math.prod(dimension.axis.windows for dimension in dimensions)
    rows, *across = (dimension.axis.most_taps for dimension in pooled)
    taps, fastest = rows * math.prod(across), pooled[-1]
    itemsize = vector * stage.problem.source.itemsize if stage.first else stage.buffers.state_bytes
    interleaved = fastest.step * itemsize >= SECTOR_BYTES

    lanes = min(taps // 4, 2 * FULL_GPU // results)  # enough to fill the GPU
    apart = min(fastest.axis.most_taps, fastest.axis.size // fastest.axis.windows)
    if interleaved:  # leave room in a block for neighbouring channels
        lanes = min(lanes, BLOCK // min(2 * SECTOR_BYTES // itemsize or 1, fastest.step))
    elif apart * fastest.step * itemsize >= WIDE_BYTES:
        # More lanes coalesce better, but each needs taps enough to pay for finding its window.
        lanes = max(4, min(taps // 12, 8), min(taps // 32, WARP), lanes // 4)
    # A bundle takes the registers of so many states, and should not be mostly empty.
    well_filled = 4 if 8 < rows <= 12 else 2 * rows - 1
    bundle = power_of_two_below(min(stage.states_per_thread // vector, LARGEST_BUNDLE, well_filled))
    if not stage.problem.reducer.commutative:
        lanes = bundle = 1
    bundles = blocks_for(rows, bundle) * math.prod(across)
    lanes = power_of_two_below(min(lanes, 2 * bundles - 1, _block_threads(stage.buffers)))
    pieces = 1
    if results * lanes < FULL_GPU:
        pieces = max(min(taps // (lanes * PIECE), 8 * FULL_GPU // (results * lanes)), 1)
    return Sharing(bundle, bundles, lanes, pieces, interleaved)


def _choose(problem: KernelProblem) -> tuple[list[Dimension], int, Sharing]:
    heaviest = Stage(problem, needs_of(problem, problem.windows.most_taps, in_order=False))
    vector = min(channels_per_thread(problem), heaviest.states_per_thread)
    dimensions = flattened(list_dimensions(problem, vector))
    return dimensions, vector, _share(heaviest, dimensions, vector)


def has_wide_windows(problem: KernelProblem) -> bool:
    """Windows are wide if a thread for each would read far apart, or leave the GPU nearly idle."""
    sharing = _choose(problem)[2]
    return problem.windows.most_taps >= LEAST_TAPS and sharing.lanes * sharing.pieces > 1


def plan(problem: KernelProblem) -> Kernel:
    dimensions, vector, sharing = _choose(problem)
    needs = needs_of(problem, problem.windows.most_taps // sharing.lanes, in_order=False)
    return _plan_stage(Stage(problem, needs), dimensions, vector, sharing)


def _plan_stage(stage: Stage, dimensions: list[Dimension], vector: int, sharing: Sharing) -> Kernel:
    if sharing.pieces == 1:
        return _plan_launch(stage, dimensions, vector, sharing)
    results, pieces = vector * math.prod(d.axis.windows for d in dimensions), sharing.pieces
    states = dense_dimensions([strided_axis(pieces, 1, pieces, pieces), unpooled_axis(results)])
    earlier, later = replace(stage, last=False), replace(stage, first=False)
    fold_pieces = _plan_launch(earlier, dimensions, vector, sharing)
    merge_pieces = _plan_stage(later, states, 1, _share(later, states, 1))
    return stage.chain(fold_pieces, pieces * results, merge_pieces)


def _plan_launch(
    stage: Stage, dimensions: list[Dimension], vector: int, sharing: Sharing
) -> Kernel:
    problem, lanes = stage.problem, sharing.lanes
    layout = lay_out(dimensions, pooled_among(dimensions), None, problem.position_origin)
    bundles = blocks_for(sharing.bundles, sharing.pieces * lanes) * lanes
    pieces = Pieces(layout.threads * sharing.pieces, Divisor.of(layout.threads), bundles)

    integer = index_type_for(dimensions, 2 * max(sharing.bundles, pieces.groups))
    access = stage.access(vector, in_order=False)
    kernel = _kernel(access, integer, len(layout.pooled), sharing.bundle, sharing.interleaved)
    groups = min(_block_threads(stage.buffers) // lanes, pieces.groups)
    block = (groups, lanes, 1) if sharing.interleaved else (lanes, groups, 1)
    scalars = layout, pieces, plan_counts(problem, vector), problem.numbers
    launch = Prepared(kernel, (blocks_for(pieces.groups, groups), 1, 1), block, scalars, flat=True)
    return stage.wire(launch, problem.windows.for_kernels()[1])
