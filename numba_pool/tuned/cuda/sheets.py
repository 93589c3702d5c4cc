"""Any fold of any kind of window on a GPU, where there are several sheets or several channels.

The kernel follows `grid`. Its innermost loop runs over sheets, so one compiled kernel serves
windows of every size: the cost of looping over the taps is shared by `together` loads.

Channels-last threads take their channels in `packs`.

Where windows are wide, one thread each would put a warp's loads far apart. A *team* of threads then
shares a window, takes its columns in turn, and merges its findings in shared memory.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._engine.devices.cuda import cuda
from ..._engine.problem import KernelProblem
from ..._engine.reduction import Numbers
from ...intervals import fractional_start
from ..rows import Kernel
from .axes import FRACTIONAL, Axes, box_taps, common_count, describe, most_taps, shapes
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
from .steps import Steps, steps_for, storing

TOGETHER = 4  # sheets whose loads a thread has in flight; twice as many if its states are light
IN_HAND = 96  # bytes of states that a thread has registers for
ROUNDS = 4  # of those for each thread, at most
RESIDENT = 4  # blocks on a multiprocessor, which sets the compiler's budget of registers
AT_ONCE = 6  # taps of a wide window whose loads are in flight too
TEAM_THREADS = 2**18  # up to which teams make up the numbers
LEAST_SHARE = 4  # columns for each thread of a channels-last team
SEGMENT = 64  # bytes that neighbouring channels-last threads should read together
TEAM_WIDTH = 12  # columns in a window, from which a team shares it
_ROW = BLOCK + 1  # of shared memory. The spare slot puts each member's row in other banks.


def _team_size(problem: KernelProblem, axes: Axes, pack: int) -> int:
    columns = min(axes[2].kernel, axes[2].size)
    apart = axes[2].size // axes[2].windows  # neighbouring windows
    if axes[2].kind == FRACTIONAL or axes[2].dilation > 1:
        return 1
    if problem.interleaved:  # threads are side by side already, and a team only makes up numbers
        targets = problem.planes // pack * points(problem.windows)[1]
        abreast = min(max(SEGMENT // (pack * problem.source.itemsize), 1), problem.inner // pack)
        wanted = min(columns // LEAST_SHARE, TEAM_THREADS // targets, BLOCK // abreast)
    elif min(columns, apart) >= TEAM_WIDTH:
        # Small teams keep the merge short. Very wide windows are few, and need more threads each.
        targets = problem.planes * points(problem.windows)[1]
        most = min(max(TEAM_THREADS // targets, 32), BLOCK)
        wanted = max(min(columns // 2, 8), min(columns // 16, most), TOGETHER)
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


@functools.cache
def _kernel(
    steps: Steps, variant: Variant, team: int, at_once: int, fractional_rank: int, gives: str
) -> Any:
    together, offset, interleaved, pack = variant
    _none, working, tally, made = steps.none[0], steps.working, steps.tally, steps.made
    lift, merge, merge_any_order = steps.lift, steps.merge, steps.merge_any_order
    get, put, result = steps.get, steps.put, steps.result
    _parts, _held = tuple(range(pack)), together * pack
    _own, _shared, _tallies = _held * steps.parts, _held * steps.parts * _ROW, _held * _ROW
    keeps_states, with_indices, placed = gives == "states", gives == "indices", steps.placed

    @cuda.jit(device=True)
    def merge_mates(states: Any, lane: int, gap: int) -> None:
        """Leave lane m with the whole team's states for member m, in the slots of member 0."""
        shared = cuda.shared.array(_shared, working)
        shelf = shared, cuda.shared.array(_tallies, tally)
        cuda.syncthreads()
        for slot in range(_held):
            put(shelf, slot * _ROW + cuda.threadIdx.x, get(states, slot))
        cuda.syncthreads()
        if lane < together:
            leader = lane * pack * _ROW + cuda.threadIdx.x - lane * gap
            for part in range(pack):
                put(states, part, get(shelf, np.uint32(leader + part * _ROW)))
            for mate in range(1, team):
                for part in range(pack):
                    theirs = get(shelf, np.uint32(leader + part * _ROW + mate * gap))
                    put(states, part, merge_any_order(get(states, part), theirs))

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def fold_across_sheets(
        input: np.ndarray,
        table: np.ndarray,
        samples: np.ndarray,
        output: np.ndarray,
        indices: np.ndarray,
        axes: Axes,
        walk: Walk,
        count: float,
        unit: float,
        numbers: Numbers,
    ) -> None:
        """If `count` is 0, each window counts its own taps, in so many of `unit`."""
        own, lane, gap = _team_place(team, interleaved)
        inner = walk.inner if interleaved else 1
        spot = locate(own, walk, shapes(axes)[1], interleaved, offset)
        slabs, rows, columns = window_runs(spot.position, axes, table, offset)
        # Where the values are all as low as can be, the first of them wins.
        begin = _none, tally(slabs.start + rows.start + columns.start if placed else 0)
        count = count or box_taps(spot.position, axes, table) / unit

        states = cuda.local.array(_own, working), cuda.local.array(_held, tally)
        corner, zeros = cuda.local.array(together, offset), zero_pack(input, _parts)
        results, winners = cuda.local.array(pack, made), cuda.local.array(pack, offset)
        # With teams, every thread must reach every barrier, even if it has nothing left to do.
        for turn in range(0, walk.turns if team > 1 else spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            base = offset(spot.source + first * walk.source_leap)
            for member in range(together):
                corner[member] = 0
                for part in range(pack):
                    put(states, member * pack + part, begin)
                if fractional_rank:
                    plane = offset(spot.plane + (first + member) * walk.leap * inner)
                    corner[member] = _corner(spot.position, samples, plane, fractional_rank, axes)

            slab = slabs.start
            while slab < slabs.stop:
                row = offset(slab + rows.start)
                while row < offset(slab + rows.stop):
                    tap = offset(row + columns.start + lane)
                    while tap < offset(row + columns.stop):
                        # Several taps at once, since each round of this loop waits for its loads.
                        for _ in range(at_once):
                            inside = at_once == 1 or tap < offset(row + columns.stop)
                            for member in range(together):
                                point = offset(corner[member] + tap)
                                at = offset(base + member * walk.source_leap + point * inner)
                                loaded = load_pack(input, pinned(at), _parts) if inside else zeros
                                for part in range(pack):
                                    slot = member * pack + part
                                    lifted = lift(loaded[part], tap, inside, numbers)
                                    put(states, slot, merge(get(states, slot), lifted))
                            tap = offset(tap + team * columns.step)
                    row = offset(row + rows.step)
                slab = offset(slab + slabs.step)

            if team > 1:
                merge_mates(states, lane, gap)
            for member in range(1 if team > 1 else together):
                target = pinned(offset(spot.target + (first + lane + member) * walk.target_leap))
                if repeats <= member + lane < together:
                    for part in range(pack):
                        state = get(states, member * pack + part)
                        if keeps_states:
                            put((output, indices), np.int64(target) * pack + part, state)
                        else:
                            results[part] = result(state, count, numbers)
                            winners[part] = corner[member] + state[1]
                    if not keeps_states:
                        store_pack(output, target, results, _parts)
                    if with_indices:
                        store_pack(indices, target, winners, _parts)

    return fold_across_sheets


def applies(problem: KernelProblem) -> bool:
    """A lone planar sheet is left to `fold`, unless it needs what only this kernel has."""
    only_here = problem.with_indices or problem.part_of or "samples" in problem.arrays
    shares = problem.outer >= TOGETHER or pack_size(problem) > 1
    return problem.gaps == (1, 1) and bool(only_here or shares)


def has_small_windows(problem: KernelProblem) -> bool:
    """Up to 3 x 3, reading every tap is quicker than sharing parts."""
    kernel = problem.windows.kernel
    return max(kernel) <= 3 and math.prod(kernel) <= 9 and applies(problem)


def plan(problem: KernelProblem) -> Kernel:
    whole, reduction = problem.part_of or problem, problem.reduction
    axes = describe(problem.windows, reduction.count_padding)
    rank = problem.windows.rank if axes[2].kind == FRACTIONAL else 0
    pack = 1 if rank else pack_size(problem)  # each channel has fractional windows of its own
    team = _team_size(problem, axes, pack)
    steps = steps_for(problem, math.prod(map(most_taps, axes)) // team, in_order=team == 1)

    # A parameter, such as a power, means arithmetic that needs registers of its own.
    simple = steps.parts == 1 and not reduction.numbers.parameter
    most = min(2 ** int(math.log2(max(IN_HAND // steps.size, 1))), 2 * TOGETHER)
    most *= 2 if simple and not (steps.tallied or rank) else 1
    pack, wide = min(pack, most), min(axes[2].kernel, axes[2].size) // team > 4
    if team > 1:
        together = 1 if problem.interleaved else min(TOGETHER, most)
    else:
        # A lone thread in a wide window comes back to each cache line several times. Fewer sheets
        # at once leave the line there until it does.
        together = max(min(TOGETHER // 2 if wide else most // 2, most // pack), 1)
    at_once = AT_ONCE if wide and simple and axes[2].dilation == 1 and not rank else 1
    variant, prepare = plan_walk(
        problem, axes, points(problem.windows), together, team, ROUNDS, pack
    )

    gives = "states" if problem.part_of else "indices" if problem.with_indices else "values"
    kernel = _kernel(steps, variant, team, at_once, rank, gives)
    count = (reduction.divisor or common_count(axes)) / reduction.unit
    launch = prepare(kernel, count, reduction.unit, whole.numbers)
    if problem.part_of:
        slots = problem.planes * points(problem.windows)[1]
        run = wire(launch, problem.windows, 0, TABLE, None, 1, 2)
        return lambda input, states: run(input, *steps.shelf_in(states, slots))
    run = wire(launch, problem.windows, 0, TABLE, *problem.find("samples", "output", "indices"))
    return storing(run, problem, steps.made)
