"""The launch that most tuned CUDA kernels share: a thread keeps its point and changes sheets.

Finding a thread's point and its window takes several divisions, which cost a GPU more than the
pooling does. But every sheet has the same windows. So a thread finds its window once, and then
pools it in one sheet after another. It takes several of these *turns* together, so that as many
loads are in flight at once. Neighbouring threads take neighbouring points, and so coalesce.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from ..._engine.arrays.transfer import upload
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.windows import Windows
from ...intervals import Triple
from ...launch import blocks_for
from ..rows import Kernel
from .axes import Axes, bounds_table, cover, window

BLOCK = 256
FULL_GPU = 132 * 1024  # threads in a *wave*: what an H100 runs at once with these kernels
LEAP = 4096  # elements. Smaller sheets lie side by side under the grid, to fill cache lines.
NARROW_LIMIT = 2**31  # elements, below which an offset fits one register
TABLE = -1


class Walk(NamedTuple):
    sheets: int
    inner: int
    source_size: int  # elements in a sheet that is read
    target_size: int  # and in one that is written
    leap: int  # sheets from one turn to the next
    source_leap: int  # the same, in elements
    target_leap: int
    turns: int  # for each thread, if the sheets last


class Variant(NamedTuple):
    """The constants that a kernel is compiled for."""

    together: int
    offset: Any  # the integer type of an element's place in an array
    interleaved: bool
    pack: int


def plan_walk(
    problem: KernelProblem,
    axes: Axes,
    points: tuple[int, int],
    together: int,
    team: int = 1,
    most_rounds: int = 8,
    pack: int = 1,
) -> tuple[Variant, Callable[..., Prepared]]:
    """Share out the target's elements, with a `team` of threads to each `pack` of them.

    `points` counts the elements in a plane of the source and of the target. A round is `together`
    turns. The function that comes back prepares the launch, given the kernel and its other scalars.
    """
    sheets, inner = problem.outer, problem.inner // pack
    sizes = points[0] * inner, points[1] * inner
    width = sizes[1] * team
    if sheets < together or sheets * width < FULL_GPU // 2:
        together = 1
    # Sheets of an odd size lie side by side too, as many as make a leap of whole 32-byte sectors.
    # Otherwise most warps would write half a sector at each end.
    whole = 8 // math.gcd(sizes[1], 8)
    leap = min(max(LEAP // max(sizes) // whole, 1) * whole, sheets // together)
    # A wave takes as long nearly empty as full, so give each thread the rounds that fill the last.
    waves = blocks_for(sheets * width, together * FULL_GPU * most_rounds)
    rounds = blocks_for(sheets * width, together * FULL_GPU * waves)
    turns = together * min(rounds, blocks_for(sheets, leap * together))
    walk = Walk(sheets, inner, *sizes, leap, leap * sizes[0], leap * sizes[1], turns)
    threads = blocks_for(sheets, leap * turns) * leap * width
    grid, block = (blocks_for(threads, BLOCK), 1, 1), (min(threads, BLOCK), 1, 1)
    offset = offset_type(max(sheets * max(sizes), threads))
    variant = Variant(together, offset, problem.interleaved, pack)
    return variant, lambda kernel, *rest: Prepared(kernel, grid, block, (axes, walk, *rest), True)


class Spot(NamedTuple):
    """What one thread looks after. The first three are for its first turn."""

    plane: int
    source: int  # where its plane starts
    target: int
    point: int
    position: Triple
    turns: int


class Sweep(NamedTuple):
    """A range along one axis, scaled to points of the flattened plane.

    Kernels step through one with `while`. A `for` has a known length, and the compiler would
    unroll it, spending so many registers that far fewer threads fit on the GPU.
    """

    start: Any
    stop: Any
    step: Any


@register_jitable
def locate(thread: int, walk: Walk, shape: Triple, interleaved: bool, offset: Any) -> Spot:
    """Find a thread's spot, in planes of `shape`."""
    sheet, element = divide(thread, walk.target_size, offset)
    if walk.leap > 1:
        band, neighbour = divide(sheet, walk.leap, offset)
        sheet = band * walk.leap * walk.turns + neighbour
        turns = divide(max(walk.sheets - sheet + walk.leap - 1, 0), walk.leap, offset)[0]
    else:
        sheet *= walk.turns
        turns = walk.sheets - sheet
    if turns <= 0:  # a spare thread may read, but must not write
        sheet = turns = 0
    point, channel = divide(element, walk.inner, offset) if interleaved else (element, 0)
    line, column = divide(point, shape[2], offset)
    depth, row = divide(line, shape[1], offset) if shape[0] > 1 else (0, line)
    plane, source = sheet * walk.inner + channel, sheet * walk.source_size + channel
    target = sheet * walk.target_size + element
    return Spot(plane, source, target, point, (depth, row, column), min(turns, walk.turns))


@register_jitable
def divide(number: int, divisor: int, offset: Any) -> tuple[Any, Any]:
    """Do `divmod` in the width of `offset`. A GPU divides in software, so narrower is faster."""
    quotient = np.int64(offset(number) // offset(divisor))
    return quotient, np.int64(offset(number - quotient * divisor))


@register_jitable
def take_together(turn: int, together: int, spot: Spot) -> tuple[Any, Any]:
    """Give the first of the turns to take together, and how many of them to leave unwritten.

    If too few are left, this steps back into sheets that are done, so that loads need no guard.
    """
    first = min(np.int32(turn), np.int32(spot.turns - together)) if spot.turns else np.int32(0)
    return first, pinned(np.uint32(turn - first if spot.turns else together))


@register_jitable
def _run(ends: tuple[int, int], step: int, size: int, pitch: int, offset: Any) -> Sweep:
    start = min(ends[0], size)  # these limits change no range, and keep sums within `offset`
    return Sweep(offset(start * pitch), offset(ends[1] * pitch), offset(min(step, size) * pitch))


@register_jitable
def window_runs(
    position: Triple, axes: Axes, table: Any, offset: Any
) -> tuple[Sweep, Sweep, Sweep]:
    """Give the points that an output reads."""
    depth, height, width = axes
    area = height.size * width.size
    return (
        _run(window(position[0], depth, table), depth.dilation, depth.size, area, offset),
        _run(window(position[1], height, table), height.dilation, height.size, width.size, offset),
        _run(window(position[2], width, table), width.dilation, width.size, 1, offset),
    )


@register_jitable
def cover_runs(position: Triple, axes: Axes, table: Any, offset: Any) -> tuple[Sweep, Sweep, Sweep]:
    """Give the outputs that read a point."""
    depth, height, width = axes
    area, line = height.windows * width.windows, width.windows
    return (
        _run(cover(position[0], depth, table), depth.period, depth.windows, area, offset),
        _run(cover(position[1], height, table), height.period, height.windows, line, offset),
        _run(cover(position[2], width, table), width.period, width.windows, 1, offset),
    )


def pinned(number: Any) -> Any:
    """Do nothing, in a way that keeps a uint32 in one register.

    The compiler rewrites "cut to 32 bits, then widen to index an array" as a 64-bit mask, which
    takes seven instructions to reach an address instead of one. It cannot see through this.
    """
    return number


@intrinsic
def _move_32_bits(context: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(32)])
        return builder.asm(kind, "mov.b32 $0, $1;", "=r,r", arguments, side_effect=False)

    return number(number), emit


@overload(pinned)
def _pinned(number):  # type: ignore[no-untyped-def]
    if number == types.uint32:
        return lambda number: _move_32_bits(number)
    return lambda number: number


def offset_type(elements: int) -> Any:
    """Numba does all integer arithmetic in 64 bits, but a cast lets the compiler drop half."""
    return np.uint32 if elements < NARROW_LIMIT else np.int64


def points(windows: Windows) -> tuple[int, int]:
    """Count a plane's elements before pooling, and after."""
    return math.prod(windows.shape), math.prod(windows.out_shape)


def wire(launch: Prepared, windows: Windows, *places: int | None) -> Kernel:
    """Say which of a call's arrays each of the kernel's is: a number, `TABLE` or None.

    `TABLE` is that of listed windows, and is put on the GPU only if there are such.
    """
    table = bounds_table(windows)
    own = 1 + max(place or 0 for place in places) if table.size else None
    wired = replace(launch, wiring=tuple(own if place == TABLE else place for place in places))
    return wired if own is None else lambda *arrays: wired(*arrays, upload(arrays[0].place, table))
