"""Forward pooling on a GPU: the maximum, or the sum, of any kind of window.

Both kernels follow `grid`. Their innermost loop runs over sheets, so one compiled kernel
serves windows of every size: the cost of looping over the taps is shared by `together` loads.

Channels-last threads take their channels in `packs`.

Where windows are wide, one thread each would put a warp's loads far apart. A *team* of threads then
shares a window, takes its columns in turn, and merges its findings in shared memory.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._backend.cuda import cuda
from ..._backend.dtypes import (
    FLOAT64,
    adding_type,
    compare_type,
    decoder,
    encoded_type,
    encoder,
    lowest_value,
)
from ..._backend.views import NOTHING, View
from ..._core.operator import Problem
from ...intervals import fractional_start
from ..axes import FRACTIONAL, Axes, box_taps, common_count, describe, is_steep, shapes
from ..rows import Kernel
from .grid import (
    BLOCK,
    TABLE,
    Variant,
    Walk,
    divide,
    locate,
    pinned,
    plan_walk,
    points,
    take_together,
    window_runs,
    wire,
)
from .packs import load_pack, pack_size, store_pack, zero_pack

TOGETHER = 4  # sheets whose loads a thread has in flight; twice as many for a lone average
ROUNDS = 4  # of those for each thread, at most
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers
AT_ONCE = 6  # taps of a wide window whose loads are in flight too
TEAM_THREADS = 2**18  # up to which channels-last teams make up the numbers
LEAST_SHARE = 4  # columns for each thread of a channels-last team
SEGMENT = 64  # bytes that neighbouring channels-last threads should read together
TEAM_WIDTH = 12  # columns in a window, from which a team shares it
_ROW = BLOCK + 1  # of shared memory. The spare slot puts each member's row in other banks.


def _team_size(problem: Problem, axes: Axes, pack: int) -> int:
    columns = min(axes[2].kernel, axes[2].size)
    apart = axes[2].size // axes[2].windows  # neighbouring windows
    if axes[2].kind == FRACTIONAL or axes[2].dilation > 1:
        return 1
    if problem.interleaved:  # threads are side by side already, and a team only makes up numbers
        targets = problem.batches * problem.channels // pack * points(problem.windows)[1]
        abreast = min(max(SEGMENT // (pack * problem.dtypes[0].itemsize), 1), problem.inner // pack)
        wanted = min(columns // LEAST_SHARE, TEAM_THREADS // targets, BLOCK // abreast)
    elif min(columns, apart) >= TEAM_WIDTH:
        # Small teams keep the merge short. Very wide windows are few, and need more threads each.
        wanted = max(min(columns // 2, 8), min(columns // 16, BLOCK), TOGETHER)
    else:
        return 1
    return 2 ** int(math.log2(max(wanted, 1)))


@cuda.jit(device=True)
def _team_place(team: int, interleaved: bool) -> tuple[int, int, int]:
    """Give the number of a thread's team, its lane in it, and the threads from mate to mate.

    Mates are neighbours if their columns are, and channels-last teams are interleaved instead.
    """
    if team == 1 or not interleaved:
        return cuda.grid(1) // team, cuda.threadIdx.x % team, 1
    teams = cuda.blockDim.x // team
    lane, place = divide(cuda.threadIdx.x, teams, np.uint32)
    return cuda.blockIdx.x * teams + place, lane, teams


def _is_wide(axes: Axes, team: int) -> bool:
    """Tell whether each thread has many columns to read."""
    return min(axes[2].kernel, axes[2].size) // team > 4


def _plan_walk(
    problem: Problem, axes: Axes, team: int, pack: int, most: int
) -> tuple[Variant, Kernel]:
    """A thread has registers for the `most` elements, and for the places of half as many sheets."""
    if team > 1:
        together = 1 if problem.interleaved else TOGETHER
    else:
        # A lone thread in a wide window comes back to each cache line several times. Fewer sheets
        # at once leave the line there until it does.
        together = min(TOGETHER // 2 if _is_wide(axes, team) else most // 2, max(most // pack, 1))
    return plan_walk(problem, axes, points(problem.windows), together, team, ROUNDS, pack)


@register_jitable
def _corner(position: Any, samples: Any, plane: int, rank: int, axes: Axes) -> int:
    """Find a window's first point. A plane's samples are in PyTorch's order."""
    first = np.int64(plane) * rank
    depth, height, width = axes
    sample = samples[first + (2 if rank == 3 else 0)]
    point = fractional_start(position[2], sample, width.size, width.windows, width.kernel)
    if rank > 1:
        sample = samples[first + 1]
        row = fractional_start(position[1], sample, height.size, height.windows, height.kernel)
        point += row * width.size
    if rank > 2:
        slab = fractional_start(
            position[0], samples[first], depth.size, depth.windows, depth.kernel
        )
        point += slab * (height.size * width.size)
    return point


@register_jitable
def beats(value: Any, index: int, best: Any, winner: int) -> bool:
    """The rule of max pooling, for two candidates that may come in either order."""
    if value != value:
        return best == best or index > winner
    return value > best or (value == best and index < winner)


@functools.cache
def _max_kernel(
    variant: Variant,
    team: int,
    fractional_rank: int,
    real: Any,
    decode: Any,
    encode: Any,
    encoded: Any,
) -> Any:
    together, offset, interleaved, pack = variant
    _parts, _slots = tuple(range(pack)), together * pack * _ROW
    lowest = lowest_value(np.dtype(real))

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def max_across_sheets(
        input: np.ndarray,
        table: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        axes: Axes,
        walk: Walk,
        with_indices: int,
    ) -> None:
        own, lane, gap = _team_place(team, interleaved)
        inner = walk.inner if interleaved else 1
        spot = locate(own, walk, shapes(axes)[1], interleaved, offset)
        slabs, rows, columns = window_runs(spot.position, axes, table, offset)
        first_tap = offset(slabs.start + rows.start + columns.start)

        corner = cuda.local.array(together, offset)
        best = cuda.local.array((together, pack), real)
        winner = cuda.local.array((together, pack), offset)
        stored = cuda.local.array(pack, encoded)
        # With teams, every thread must reach every barrier, even if it has nothing left to do.
        for turn in range(0, walk.turns if team > 1 else spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            base = offset(spot.source + first * walk.source_leap)
            for member in range(together):
                corner[member] = 0
                for part in range(pack):
                    best[member, part], winner[member, part] = lowest, first_tap
                if fractional_rank:
                    plane = offset(spot.plane + (first + member) * walk.leap * inner)
                    corner[member] = _corner(spot.position, samples, plane, fractional_rank, axes)

            slab = slabs.start
            while slab < slabs.stop:
                row = offset(slab + rows.start)
                while row < offset(slab + rows.stop):
                    tap = offset(row + columns.start + lane)
                    while tap < offset(row + columns.stop):
                        for member in range(together):
                            point = offset(corner[member] + tap)
                            source = base + member * walk.source_leap + point * inner
                            loaded = load_pack(input, pinned(offset(source)), _parts)
                            for part in range(pack):
                                value, at = decode(loaded[part]), (member, part)
                                # `|` and not `or`: selects, where a branch would split the warp.
                                takes = (value > best[at]) | (value != value)
                                best[at] = value if takes else best[at]
                                winner[at] = tap if takes else winner[at]
                        tap = offset(tap + team * columns.step)
                    row = offset(row + rows.step)
                slab = offset(slab + slabs.step)

            if team > 1:
                bests = cuda.shared.array(_slots, real)
                winners = cuda.shared.array(_slots, offset)
                cuda.syncthreads()
                for member in range(together):
                    for part in range(pack):
                        slot = (member * pack + part) * _ROW + cuda.threadIdx.x
                        bests[slot], winners[slot] = best[member, part], winner[member, part]
                cuda.syncthreads()
                # From here on, lane m looks after member m.
                if lane < together:
                    leader = lane * pack * _ROW + cuda.threadIdx.x - lane * gap
                    for part in range(pack):
                        best[0, part], winner[0, part] = (
                            bests[leader + part * _ROW],
                            winners[leader + part * _ROW],
                        )
                    for mate in range(1, team):
                        for part in range(pack):
                            slot = np.uint32(leader + part * _ROW + mate * gap)
                            if beats(bests[slot], winners[slot], best[0, part], winner[0, part]):
                                best[0, part], winner[0, part] = bests[slot], winners[slot]

            for member in range(1 if team > 1 else together):
                target = pinned(offset(spot.target + (first + lane + member) * walk.target_leap))
                if repeats <= member + lane < together:
                    for part in range(pack):
                        stored[part] = encode(best[member, part])
                        winner[member, part] = corner[member] + winner[member, part]
                    store_pack(output, target, stored, _parts)
                    if with_indices:
                        store_pack(indices, target, winner[member], _parts)

    return max_across_sheets


def plan_max(problem: Problem, coding: tuple[Any, Any, Any] | None = None) -> Kernel:
    """`coding` is the type to compare in, and how to get values into it and out again."""
    dtype, axes = problem.dtypes[0], describe(problem.windows)
    rank = problem.windows.rank if axes[2].kind == FRACTIONAL else 0
    pack = 1 if rank else pack_size(problem)  # each channel has fractional windows of its own
    team = _team_size(problem, axes, pack)
    real, decode, encode = coding or (compare_type(dtype), decoder(dtype), encoder(dtype))
    variant, prepare = _plan_walk(problem, axes, team, pack, 2 * TOGETHER)
    encoded = encoded_type(problem.dtypes[1], real)
    kernel = _max_kernel(variant, team, rank, real, decode, encode, encoded)
    launch = prepare(kernel, int(problem.with_indices))
    return wire(launch, problem.windows, *((0, None, 1, 2, 3) if rank else (0, TABLE, None, 1, 2)))


@register_jitable
def raised(value: Any, power: Any) -> Any:
    """Give ``value ** power``, without the slow general routine for the usual powers."""
    if power == 2:
        return value * value
    return value if power == 1 else value**power


@functools.cache
def _sum_kernel(
    variant: Variant,
    team: int,
    at_once: int,
    lp: bool,
    real: Any,
    source: np.dtype,
    target: np.dtype,
) -> Any:
    together, offset, interleaved, pack = variant
    _parts, _slots = tuple(range(pack)), together * pack * _ROW
    decode, encode, encoded = decoder(source), encoder(target), encoded_type(target, real)

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def sum_across_sheets(
        input: np.ndarray,
        table: np.ndarray,
        output: np.ndarray,
        axes: Axes,
        walk: Walk,
        divisor: float,
        power: float,
    ) -> None:
        """An average divides by `divisor` unless that is 0. For Lp it is a whole window's taps."""
        own, lane, gap = _team_place(team, interleaved)
        inner = walk.inner if interleaved else 1
        spot = locate(own, walk, shapes(axes)[1], interleaved, offset)
        slabs, rows, columns = window_runs(spot.position, axes, table, offset)
        count = real(divisor)
        if lp or not divisor:
            count = real(box_taps(spot.position, axes, table) / (divisor if lp else 1))

        total = cuda.local.array((together, pack), real)
        stored, zeros = cuda.local.array(pack, encoded), zero_pack(input, _parts)
        for turn in range(0, walk.turns if team > 1 else spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            base = offset(spot.source + first * walk.source_leap)
            for member in range(together):
                for part in range(pack):
                    total[member, part] = 0

            slab = slabs.start
            while slab < slabs.stop:
                row = offset(slab + rows.start)
                while row < offset(slab + rows.stop):
                    tap = offset(row + columns.start + lane)
                    while tap < offset(row + columns.stop):
                        # Several taps at once, since each round of this loop waits for its loads.
                        for _ in range(at_once):
                            inside = tap < offset(row + columns.stop)
                            for member in range(together):
                                at = pinned(offset(base + member * walk.source_leap + tap * inner))
                                loaded = load_pack(input, at, _parts) if inside else zeros
                                for part in range(pack):
                                    value = real(decode(loaded[part]))
                                    total[member, part] += (
                                        raised(value, real(power)) if lp else value
                                    )
                            tap = offset(tap + team * columns.step)
                    row = offset(row + rows.step)
                slab = offset(slab + slabs.step)

            if team > 1:
                totals = cuda.shared.array(_slots, real)
                cuda.syncthreads()
                for member in range(together):
                    for part in range(pack):
                        totals[(member * pack + part) * _ROW + cuda.threadIdx.x] = total[
                            member, part
                        ]
                cuda.syncthreads()
                if lane < together:
                    leader = lane * pack * _ROW + cuda.threadIdx.x - lane * gap
                    for part in range(pack):
                        total[0, part] = 0
                    for mate in range(team):
                        for part in range(pack):
                            total[0, part] += totals[np.uint32(leader + part * _ROW + mate * gap)]

            for member in range(1 if team > 1 else together):
                place = pinned(offset(spot.target + (first + lane + member) * walk.target_leap))
                if repeats <= member + lane < together:
                    for part in range(pack):
                        mean = total[member, part] / count
                        if lp:
                            mean = math.sqrt(mean) if power == 2 else raised(mean, real(1 / power))
                        stored[part] = encode(mean)
                    store_pack(output, place, stored, _parts)

    return sum_across_sheets


def _plan_sum(problem: Problem, axes: Axes, divisor: float, power: float) -> Kernel:
    source, target = problem.dtypes
    pack = pack_size(problem)
    team = _team_size(problem, axes, pack)
    terms = math.prod(min(axis.kernel, axis.size) for axis in axes) // team
    real: Any = (FLOAT64 if is_steep(power) else adding_type(problem.dtypes, terms)).type
    variant, prepare = _plan_walk(problem, axes, team, pack, (2 if power else 4) * TOGETHER)
    plain = not power and axes[2].dilation == 1
    at_once = AT_ONCE if plain and _is_wide(axes, team) else 1
    kernel = _sum_kernel(variant, team, at_once, bool(power), real, source, target)
    return wire(prepare(kernel, divisor, power), problem.windows, 0, TABLE, 1)


def plan_average(problem: Problem) -> Kernel:
    count_padding, divisor = problem.averaging
    axes = describe(problem.windows, count_padding)
    return _plan_sum(problem, axes, divisor or common_count(axes), 0.0)


@functools.cache
def _magnitudes(source: np.dtype, target: np.dtype, largest: bool) -> tuple[Any, Any, Any]:
    real: Any = adding_type([source]).type
    decode, encode = decoder(source), encoder(target)

    @register_jitable
    def signed_magnitude(stored: Any) -> Any:
        magnitude = abs(real(decode(stored)))
        return magnitude if largest else -magnitude

    @register_jitable
    def magnitude(value: Any) -> Any:
        return encode(abs(value))

    return real, signed_magnitude, magnitude


def plan_lp(problem: Problem) -> Kernel:
    """For an infinite power, the function can also be given an array for the winners' indices."""
    (power,) = problem.options
    if not math.isinf(power):
        whole = float(math.prod(problem.windows.kernel))
        return _plan_sum(problem, describe(problem.windows), whole, power)
    pick = plan_max(problem, _magnitudes(*problem.dtypes, power > 0))

    def run(input: View, output: View, indices: View = NOTHING) -> None:
        pick(input, output, indices)

    return run
