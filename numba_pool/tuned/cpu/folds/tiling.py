"""Choosing the shape of the tiles. It never depends on the threads, so neither does any result."""

import math
from collections.abc import Sequence

from ...._engine.axes import ADAPTIVE, STRIDED, Axis
from ..intrinsics import SQUARE
from .methods import Method, Route, has_whole_windows, period
from .tiles import DEPTH, HEIGHT, LANES, WIDTH, Dimension, advance, folds, round_up, span_of

TILE_BYTES = 2**16  # of states, when the windows ask for no more
HALO_BYTES = 2**18  # to which a tile grows so that neighbouring tiles repeat less work
LEAST_ROW = 2048  # elements. The processor only prefetches rows that are long enough.
MOST_LANES, FEW_LANES = 2048, 64
MOST_RESULTS = 4  # for one element along an axis. Beyond that, the results set the size of a tile.
MOST_TILES = 2**20  # along an axis whose results set the size of a tile
PLANES = 4 * SQUARE  # that lie side by side, or half as many if their rows are long
LONG_PLANE_ROW = 100  # elements


def tile_axes(dimensions: list[Dimension]) -> tuple[list[Dimension], list[Dimension]]:
    """Pick the four axes of a tile from the seven, and give the others too."""
    used = [
        each
        for each in dimensions
        if max(each.axis.size, each.axis.windows) > 1 or folds(each.asked)
    ]
    pooled = [each for each in used if each.number % 2]
    lanes = used[-1] if used and used[-1] not in pooled else dimensions[-1]
    batches = [each for each in dimensions if each not in pooled and each is not lanes]
    batches.sort(key=lambda each: -each.axis.size)
    spare = LANES - len(pooled)
    levels = sorted(pooled + batches[:spare], key=lambda each: (each in used, each.number))
    return [*levels, lanes], batches[spare:]


def for_planes(axes: list[Axis], state_bytes: int) -> list[int]:
    """Give the extents of a tile whose lanes are planes. It must take one piece of each."""
    planes = _evened(
        axes[LANES], PLANES if axes[WIDTH].size < LONG_PLANE_ROW else PLANES // 2, SQUARE
    )
    height = axes[HEIGHT].windows if folds(axes[DEPTH]) else 1
    least = 1, height, axes[WIDTH].windows
    extents = _extents(axes[:LANES], least, state_bytes * planes)
    return [*(_evened(axes[level], extents[level]) for level in range(LANES)), planes]


def for_route(
    axes: list[Axis], route: Route, state_bytes: int, may_stretch: bool
) -> tuple[list[int], int]:
    """Give the extents of a tile, and the number of stretches that its rows are cut into."""
    is_large = route.keeps_halo and max(axis.span for axis in axes) >= 8
    lanes = min(axes[LANES].size, FEW_LANES if is_large else MOST_LANES)
    least = [1, 1, math.ceil(LEAST_ROW / lanes / _pace(axes[WIDTH])), lanes]
    if route.sideways and not route.lane_each:  # there must be rows enough to fill a vector
        least[HEIGHT] = math.ceil(SQUARE / _pace(axes[HEIGHT])) if route.rows_first else SQUARE
        least[DEPTH] = math.ceil(SQUARE / axes[HEIGHT].windows)
    if route.lane_each:
        least[WIDTH] = max(least[WIDTH], SQUARE)
    is_solid = route.methods[HEIGHT] is Method.FOOTPRINT and axes[DEPTH].span > 1
    if route.methods[HEIGHT] is Method.SHIFTED or is_solid:  # all passes run over this halo too
        least[HEIGHT] = max(least[HEIGHT], 3 * axes[HEIGHT].span)
    if route.methods[WIDTH] is Method.FOOTPRINT:  # its many passes need a tile that stays in cache
        fitting = HALO_BYTES // (state_bytes * lanes * axes[DEPTH].span * axes[HEIGHT].span)
        least[WIDTH] = min(least[WIDTH], max(fitting, 4 * axes[WIDTH].span))
    if route.long is not None:  # see `for_blocks`
        least[route.long] = axes[route.long].windows
    extents = _extents(axes, least, state_bytes)

    multiples = [
        axis.denominator if axis.denominator <= extent else 1
        for axis, extent in zip(axes, extents, strict=True)
    ]
    multiples[LANES] = SQUARE
    rows = _volume(axes[:WIDTH], extents) if route.rows_first else extents[DEPTH] * extents[HEIGHT]
    stretches, repeat = 1, period(axes[WIDTH])
    if route.sideways and not route.lane_each and rows <= SQUARE // 2 and repeat and may_stretch:
        stretches = SQUARE // rows
        extents = _extents(axes, [*extents[:WIDTH], 1, lanes], state_bytes * stretches)
        extents[WIDTH], multiples[WIDTH] = extents[WIDTH] * stretches, repeat * stretches
    extents = list(map(_evened, axes, extents, multiples))
    extents[LANES] = min(extents[LANES], axes[LANES].size)
    return extents, extents[WIDTH] if route.lane_each else stretches


def for_blocks(
    axes: list[Axis], route: Route, state_bytes: int, long: int, block: int
) -> tuple[list[int], int]:
    """The same when each stretch takes one `block` of windows along the `long` level."""
    short = [*axes[:long], Axis(STRIDED, block, block, 1), *axes[long + 1 :]]
    if long == WIDTH and route.sideways:  # this level is folded first, so all rows are still there
        route = route._replace(rows_first=True)
    extents, stretches = for_route(short, route, state_bytes, axes[WIDTH].kind != ADAPTIVE)
    extents[long] = block * (stretches if long == WIDTH else 1)
    return extents, stretches


def _extents(axes: Sequence[Axis], least: Sequence[int], state_bytes: int) -> list[int]:
    """Give the number of windows in a tile along each of its axes, which is at `least` so many."""
    # Tiles overlap by a halo, which both of them read. The larger a tile, the less that matters.
    for ratio in 8, 4, 2, 1:
        halos = [math.ceil(ratio * (axis.span / _pace(axis) - 1)) for axis in axes]
        wanted = map(max, halos, least)
        extents = [min(extent, axis.windows) for extent, axis in zip(wanted, axes, strict=True)]
        if _volume(axes, extents) * state_bytes <= HALO_BYTES:
            break
    # Then fill the cache, in the order of memory.
    for level, axis in reversed(list(enumerate(axes))):
        others = _volume(axes, extents) // _reach(axis, extents[level])
        fitting = int((TILE_BYTES // state_bytes // others - axis.span) / _pace(axis)) + 1
        extents[level] = min(max(extents[level], fitting), axis.windows)
        if extents[level] < axis.windows:
            break
    return extents


def _pace(axis: Axis) -> float:
    """Give the room that one more window takes: its new elements, or its share for its result."""
    return max(advance(axis), _room_for_a_result(axis))


def _room_for_a_result(axis: Axis) -> float:
    """Tiles grow along a huge axis. Or listing them could fill memory before a call is refused."""
    return min(1 / MOST_RESULTS, MOST_TILES / axis.windows)


def _volume(axes: Sequence[Axis], extents: Sequence[int]) -> int:
    """Count the elements that a tile reads, or more if they give it very many results."""
    return math.prod(map(_reach, axes, extents))


def _reach(axis: Axis, windows: int) -> int:
    span = span_of(axis, windows)
    read = span if has_whole_windows(axis) else min(span, axis.size)
    return max(read, math.ceil(windows * _room_for_a_result(axis)), 1)


def _evened(axis: Axis, extent: int, multiple: int = 1) -> int:
    """Adjust a tile's extent so that the last tile is no sliver, and then to a `multiple`."""
    tiles = max(round(axis.windows / extent), 1)
    return round_up(math.ceil(axis.windows / tiles), multiple)
