"""Backward passes on a GPU, by gathering: each input element adds up the windows that cover it.

The reference kernels scatter from the windows instead, and so need a zeroed result and atomic adds,
whose order changes from run to run. Here every element is written once, by one thread, from terms
taken in row-major order. That is faster, and gives the same bits every time.

The kernels follow `grid`. For a maximum over large planes, `colours` is faster still.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._engine.arrays.dtypes import INT64, adding_type, decoder, encoded_type, encoder
from ..._engine.arrays.views import View, packed
from ..._engine.devices.cuda import cuda
from ..._engine.errors import Refusal
from ..._engine.indices import REASON, find_on_gpu
from ..._engine.operator import Family
from ..._engine.problem import KernelProblem
from ...reducers import Workload
from ...reducers import any_power as raised
from ..rows import Kernel, Planner
from .axes import (
    FRACTIONAL,
    STRIDED,
    WHOLE,
    Axes,
    Axis,
    box_taps,
    common_count,
    cover,
    describe,
    most_covers,
    shapes,
    window,
)
from .grid import (
    BLOCK,
    TABLE,
    Variant,
    Walk,
    cover_runs,
    divide,
    locate,
    pinned,
    plan_walk,
    points,
    take_together,
    wire,
)
from .packs import load_pack, pack_size, store_pack

TOGETHER = 8  # sheets whose loads a thread has in flight
IN_HAND = 16  # elements that it adds up at once, if it has packs
ROUNDS = 16  # of those for each thread, at most
INTERLEAVED_TURNS = 32  # at most. More cost up to 1.5x on large, overlapping windows.
RESIDENT = 4  # blocks on a multiprocessor. Saying so stops the compiler from hoarding registers.


@register_jitable
def lp_slope(value: Any, power: float) -> Any:
    """Give the factor of an Lp gradient that depends on the element alone."""
    real = type(value)
    if math.isinf(power):
        return real(1) if value > 0 else real(-1) if value < 0 else value
    return raised(value, real(power - 1))[0]


@register_jitable
def _taps(index: Any, axis: Axis) -> Any:
    """Do `axes.taps` for an axis that `_counts_cheaply`, in a few 32-bit instructions."""
    start = np.int32(index * axis.stride - axis.counted_before)
    stop = min(np.int32(start + axis.kernel), np.int32(axis.counted_size))
    return np.int32(stop - max(start, np.int32(0)))


def _counts_cheaply(axis: Axis) -> bool:
    fits = axis.before + axis.counted_size + axis.kernel < 2**31
    return axis.kind in (WHOLE, STRIDED) and axis.dilation == 1 and fits


@functools.cache
def _gather_kernel(
    variant: Variant,
    by_index: bool,
    uneven: bool,
    real: Any,
    source: np.dtype,
    target: np.dtype,
    decode_input: Any,
) -> Any:
    together, offset, interleaved, pack = variant
    _parts, lp = tuple(range(pack)), decode_input is not None
    decode, encode, encoded = decoder(source), encoder(target), encoded_type(target, real)

    @cuda.jit(launch_bounds=(BLOCK, RESIDENT))
    def gather_backward(
        grad_output: np.ndarray,
        indices: np.ndarray,
        table: np.ndarray,
        input: np.ndarray,
        grad_input: np.ndarray,
        axes: Axes,
        walk: Walk,
        scale: float,
        power: float,
    ) -> None:
        """With `by_index`, a window counts only if this element won it. Only Lp reads `input`.

        `uneven` windows are each divided by their own taps.
        """
        inner, factor = walk.inner if interleaved else 1, real(scale)
        spot = locate(cuda.grid(1), walk, shapes(axes)[0], interleaved, offset)
        slabs, rows, columns = cover_runs(spot.position, axes, table, offset)
        front = np.int32(cover(spot.position[0], axes[0], table)[0])
        top = np.int32(cover(spot.position[1], axes[1], table)[0])

        total = cuda.local.array((together, pack), real)
        stored = cuda.local.array(pack, encoded)
        for turn in range(0, spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            base = offset(spot.source + first * walk.source_leap)
            for member in range(together):
                for part in range(pack):
                    total[member, part] = 0

            slab, deep = slabs.start, front
            while slab < slabs.stop:
                row, down = offset(slab + rows.start), top
                while row < offset(slab + rows.stop):
                    point, weight = offset(row + columns.start), real(1)
                    while point < offset(row + columns.stop):
                        if uneven:
                            area = real(_taps(deep, axes[0])) * real(_taps(down, axes[1]))
                            weight = real(1) / (area * real(_taps(np.int32(point - row), axes[2])))
                        for member in range(together):
                            # Load the gradient whether or not it is needed: waiting for the
                            # index first would double the time spent on memory.
                            at = pinned(offset(base + member * walk.source_leap + point * inner))
                            terms = load_pack(grad_output, at, _parts)
                            if by_index:
                                winners = load_pack(indices, at, _parts)
                            for part in range(pack):
                                term = real(decode(terms[part]))
                                if by_index:
                                    won = winners[part] == type(winners[part])(spot.point)
                                    term = term if won else real(0)
                                total[member, part] += term * weight
                        point = offset(point + columns.step)
                    row, down = offset(row + rows.step), np.int32(down + 1)
                slab, deep = offset(slab + slabs.step), np.int32(deep + 1)

            for member in range(together):
                place = pinned(offset(spot.target + (first + member) * walk.target_leap))
                for part in range(pack):
                    gradient = total[member, part] * factor
                    if lp and gradient != 0:
                        gradient *= lp_slope(real(decode_input(input[place])), power)
                    stored[part] = encode(gradient)
                if member >= repeats:
                    store_pack(grad_input, place, stored, _parts)

    return gather_backward


def _plan_gather(
    problem: KernelProblem,
    axes: Axes,
    source: np.dtype,
    by_index: bool,
    scale: float = 1.0,
    uneven: bool = False,
) -> Kernel:
    lp, sizes = problem.family is Family.LP_BACKWARD, points(problem.windows)[::-1]
    pack = 1 if lp else pack_size(replace(problem, arrays=problem.arrays | {"shares": source}))
    most = TOGETHER // 2 if by_index and pack > 1 else TOGETHER  # indices take registers too
    together = min(most, max(IN_HAND // pack, 1))
    rounds = min(ROUNDS, INTERLEAVED_TURNS // together) if problem.interleaved else ROUNDS
    variant, prepare = plan_walk(problem, axes, sizes, together, 1, rounds, pack)
    real: Any = adding_type([source], math.prod(map(most_covers, axes))).type
    decode_input = decoder(problem.arrays["input"]) if lp else None
    kernel = _gather_kernel(variant, by_index, uneven, real, source, problem.target, decode_input)
    launch = prepare(kernel, scale, problem.reduction.numbers.parameter if lp else 0.0)
    places = 0, 1 if by_index else None, TABLE, 1 + by_index if lp else None, 1 + by_index + lp
    return wire(launch, problem.windows, *places)


@cuda.jit
def find_strays(
    indices: np.ndarray, table: np.ndarray, found: np.ndarray, axes: Axes, walk: Walk
) -> None:
    """Report, plus one, an index that lies outside its window, where no gather would look."""
    shape, out_shape = shapes(axes)
    spot = locate(cuda.grid(1), walk, out_shape, True, np.int64)
    position, narrow = spot.position, shape[0] * shape[1] * shape[2] < 2**32
    slices, rows = window(position[0], axes[0], table), window(position[1], axes[1], table)
    columns = window(position[2], axes[2], table)
    for turn in range(spot.turns):
        index = indices[spot.target + turn * walk.target_leap]
        line, column = divide(index, shape[2], np.uint32) if narrow else divmod(index, shape[2])
        depth, row = divide(line, shape[1], np.uint32) if narrow else divmod(line, shape[1])
        if not (
            _holds(position[0], slices, depth, axes[0], table)
            and _holds(position[1], rows, row, axes[1], table)
            and _holds(position[2], columns, column, axes[2], table)
        ):
            found[0] = index + 1


@register_jitable
def _holds(own: int, ends: tuple[int, int], place: int, axis: Axis, table: Any) -> bool:
    """Tell whether window `own`, with these `ends`, reads a place on its axis, or might."""
    if axis.kind == FRACTIONAL:
        first, stop = cover(place, axis, table)
        return first <= own < stop
    return ends[0] <= place < ends[1] and (
        axis.dilation == 1 or (place - ends[0]) % axis.dilation == 0
    )


def plan_max_backward(problem: KernelProblem) -> Kernel:
    return _plan_gather(problem, describe(problem.windows), problem.source, by_index=True)


def plan_in_windows(plan: Planner, problem: KernelProblem) -> Kernel:
    """Plan a maximum's backward pass that looks for each index only inside its window."""
    windows, spread = problem.windows, plan(problem)
    if problem.trusted:
        return spread
    search = plan_walk(problem, describe(windows), points(windows), 1, 1, 16)[1](find_strays)
    check = wire(replace(search, reason=REASON), windows, 0, TABLE, 1)

    def run(grad_output: View, indices: View, grad_input: View) -> None:
        if stray := find_on_gpu(check, indices):
            raise Refusal(
                IndexError,
                f"indices holds {stray - 1}, which is outside that output's window",
                'Pass the forward call\'s arguments. use_kernels("reference") takes any index.',
            )
        spread(grad_output, indices, grad_input)

    return run


@functools.cache
def _shares_kernel(variant: Variant, lp: bool, dtype: np.dtype, decode: Any) -> Any:
    real: Any = dtype.type
    together, offset, interleaved, _ = variant

    @cuda.jit
    def divide_gradient(
        grad_output: np.ndarray,
        table: np.ndarray,
        shares: np.ndarray,
        axes: Axes,
        walk: Walk,
        whole: float,
        power: float,
    ) -> None:
        """Work out, once for each window, what it hands to each of its elements.

        For Lp, `shares` starts as the windows' norms.
        """
        spot = locate(cuda.grid(1), walk, shapes(axes)[1], interleaved, offset)
        factor = real(whole) / real(box_taps(spot.position, axes, table))
        gradient = cuda.local.array(together, real)
        for turn in range(0, spot.turns, together):
            first, repeats = take_together(turn, together, spot)
            start = spot.target + first * walk.target_leap
            for member in range(together):
                gradient[member] = decode(grad_output[start + member * walk.target_leap])
            for member in range(together):
                if member >= repeats:
                    target, share = start + member * walk.target_leap, gradient[member] * factor
                    if lp:
                        norm = shares[target]
                        flat = norm == 0 or (power < 0 and math.isinf(norm))
                        share = real(0) if flat else share / raised(norm, real(power - 1))[0]
                    shares[target] = share

    return divide_gradient


def _plan_shares(
    problem: KernelProblem, axes: Axes, dtype: np.dtype, whole: float, power: float
) -> Any:
    pooled = points(problem.windows)[1]
    variant, prepare = plan_walk(problem, axes, (pooled, pooled), 2 * TOGETHER)
    kernel = _shares_kernel(variant, bool(power), dtype, decoder(problem.source))
    return wire(prepare(kernel, whole, power), problem.windows, 0, TABLE, 1)


def plan_average_backward(problem: KernelProblem) -> Kernel:
    divisor = problem.reduction.divisor
    axes = describe(problem.windows, problem.reduction.count_padding)
    if (count := divisor or common_count(axes)) or all(map(_counts_cheaply, axes)):
        return _plan_gather(problem, axes, problem.source, False, 1 / (count or 1), not count)

    dtype = adding_type([problem.source])
    divide = _plan_shares(problem, axes, dtype, 1.0, 0.0)
    gather = _plan_gather(problem, axes, dtype, by_index=False)
    each_window = packed((problem.planes * points(problem.windows)[1],), dtype)

    def run(grad_output: View, grad_input: View) -> None:
        shares = grad_output.place.scratch(each_window)
        divide(grad_output, shares)
        gather(shares, grad_input)

    return run


def plan_lp_backward(part: Planner, problem: KernelProblem) -> Kernel:
    """Pool again to learn each window's norm, or its winner, and then gather."""
    source, power = problem.arrays["input"], problem.reduction.numbers.parameter
    axes, picks = describe(problem.windows), problem.reducer.beats is not None
    dtype = problem.reducer.working_type(Workload(source, problem.source, 1, 1))
    dtype = dtype if dtype.kind == "f" else np.dtype(float)
    arrays = {"input": source, "output": dtype} | ({"indices": INT64} if picks else {})
    pool = part(replace(problem, family=Family.FORWARD, arrays=arrays))
    divide = _plan_shares(problem, axes, dtype, problem.reduction.unit, power)
    gather = _plan_gather(problem, axes, problem.source if picks else dtype, by_index=picks)

    def run(grad_output: View, input: View, grad_input: View) -> None:
        place, shape = grad_output.place, (grad_output.size,)
        norms = place.scratch(packed(shape, dtype))
        if picks:
            winners = place.scratch(packed(shape, INT64))
            pool(input, norms, winners)
            gather(grad_output, winners, input, grad_input)
        else:
            pool(input, norms)
            divide(grad_output, norms)
            gather(norms, input, grad_input)

    return run
