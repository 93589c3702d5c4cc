"""Putting the passes of one stage together: fetch a tile, fold each level, and finish."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._engine.axes import ADAPTIVE, Axis
from ...._engine.problem import OUTER, KernelProblem
from ...steps import Steps
from . import along, methods, shifted, sideways, tiling
from .across import MOST_TAPS, across, every_stride, is_large_input
from .buffers import Kind, Merge, vector_width
from .footprints import fold_footprint
from .load import fetch
from .long_windows import Middles, fold_long
from .methods import Method, Route
from .program import Block, Buffer, Program, states_buffer
from .reduce import reduce
from .slide import slide
from .tiles import DEPTH, HEIGHT, LANES, WIDTH, Cut, Dimension, advance, folds, round_up

SMALL_WINDOW = 9  # taps, up to which `across` folds two levels at once
TINY_WINDOW = 4  # the same, for windows that share their rows
MANY_PLANES = 12
SMALL_PLANE = 2**12  # elements that a tile would need of each plane
SHORT_ROW = 48  # elements
# The bytes of scratch that all threads may have, however small the input. Long windows get less.
SCRATCH, LONG_SCRATCH = 2**28, 2**23


class Stage(NamedTuple):
    """One launch, which folds the windows of seven axes from one buffer into another."""

    dimensions: list[Dimension]
    source: Buffer
    target: Buffer
    merge: Merge
    middles: Middles | None = None


def plan(problem: KernelProblem, steps: Steps, stage: Stage) -> Callable[..., int]:
    program, route = _cut_into_tiles(problem, steps, stage)
    source, target = program.source_block(stage.source), program.target_block(stage.target)
    source = _in_whole_vectors(program, route, source)
    levels = [level for level in range(LANES) if route.methods[level] is not Method.NONE]
    levels.sort(reverse=route.rows_first)

    if route.side_by_side:
        inputs, values = sideways.planes_as_lanes(program, source)
        outputs, results = sideways.planes_as_lanes(program, target)
        sideways.transpose(program, inputs, values)
        _fold_levels(program, route, levels, values.block, results.block)
        sideways.transpose(program, results, outputs)
    elif stage.middles and (long := route.long) is not None:
        block = fold_long(program, source, stage.middles, long, route.sideways and long == WIDTH)
        _fold_levels(program, route, [level for level in levels if level != long], block, target)
    elif problem.footprint is not None:
        picked = problem.footprint.reshape([cut.axis.kernel for cut in program.cuts[:LANES]])
        block = fold_footprint(program, fetch(program, source), picked)
        for level in levels:
            block = every_stride(program, block, level, program.cuts[level])
        across(program, block, {}, target)
    else:
        in_place = _reads_in_place(program, route, levels, source)
        _fold_levels(program, route, levels, source if in_place else fetch(program, source), target)
    input_bytes = problem.element_count * problem.source.itemsize
    return program.launcher(max(2 * input_bytes, LONG_SCRATCH if stage.middles else SCRATCH))


def _cut_into_tiles(problem: KernelProblem, steps: Steps, stage: Stage) -> tuple[Program, Route]:
    """Choose a route and the tiles that suit it. Give a program for them that has no passes yet."""
    dimensions, others = tiling.tile_axes(stage.dimensions)
    axes, middles = [each.axis for each in dimensions], stage.middles
    long = [each.number for each in dimensions].index(middles.number) if middles else None
    route = methods.choose(problem, axes, steps.needs.positioned, long)
    state_bytes = sum(dtype.itemsize for dtype in states_buffer(steps).dtypes if dtype is not None)

    if _suits_side_by_side(problem, stage, axes, route):
        # The planes change places with the lanes, which had one element.
        planes, spare = stage.dimensions[OUTER], dimensions[LANES]
        dimensions = [spare if each is planes else each for each in dimensions[:LANES]] + [planes]
        axes, others = [each.axis for each in dimensions], []
        chosen = [Method.ACROSS if folds(axis) else Method.NONE for axis in axes[:LANES]]
        route = route._replace(methods=chosen, sideways=False, side_by_side=True, lane_each=False)
        extents, stretches = tiling.for_planes(axes, state_bytes), 1
    elif middles and long is not None:
        windows = middles.block // axes[long].stride
        extents, stretches = tiling.for_blocks(axes, route, state_bytes, long, windows)
    else:
        # Stretches run over the end of an adaptive axis, and only `load` can pad that.
        may_stretch = stage.source.kind is Kind.VALUES or axes[WIDTH].kind != ADAPTIVE
        extents, stretches = tiling.for_route(axes, route, state_bytes, may_stretch)

    # Only the passes that take their windows from a table can cut them short.
    padded = [method not in (Method.ACROSS, Method.REDUCE) for method in route.methods]
    padded[WIDTH] |= stretches > 1
    if middles:  # they were folded for every position, and the tile must have the same
        padded = list(map(methods.has_whole_windows, axes[:LANES]))
    cuts = list(map(Cut, dimensions, extents, [*padded, False]))
    other_cuts = [Cut(each, 1) for each in others if each.axis.windows > 1]
    return Program(problem, steps, stage.merge, cuts, other_cuts, stretches), route


def _is_plain(problem: KernelProblem) -> bool:
    """Tell whether lifting an element takes nothing but that element."""
    return not (problem.reduction.second or problem.masked or problem.footprint is not None)


def _suits_side_by_side(
    problem: KernelProblem, stage: Stage, axes: list[Axis], route: Route
) -> bool:
    """Tell whether there are many small planes that need no `load`, and have no better pass."""
    is_whole_call = (stage.source.kind, stage.target.kind) == (Kind.VALUES, Kind.RESULTS)
    are_many = problem.planes == problem.outer >= MANY_PLANES
    if not (is_whole_call and are_many and _is_plain(problem)) or problem.has_border:
        return False
    rows = axes[DEPTH].span * axes[HEIGHT].size if folds(axes[DEPTH]) else axes[HEIGHT].span
    method = route.methods[WIDTH]
    is_short = method in (Method.ALONG, Method.SHIFTED) and axes[WIDTH].size < SHORT_ROW
    suits = (method is Method.ACROSS or is_short) and not any(map(methods.is_crowded, axes))
    return suits and rows * axes[WIDTH].size <= SMALL_PLANE


def _in_whole_vectors(program: Program, route: Route, source: Block) -> Block:
    """Lengthen the rows that a tile has in scratch, so that each starts where a vector does."""
    width, columns, bands = vector_width(program.steps), source.shape[WIDTH], source.shape[LANES]
    if not route.keeps_halo or columns * bands <= 4 * width:
        return source
    columns = round_up(columns, width // math.gcd(width, bands))
    return source.resized(WIDTH, columns, source.extents[WIDTH])


def _reads_in_place(program: Program, route: Route, levels: list[int], source: Block) -> bool:
    """Tell whether the first pass can read the source itself, without a `fetch`."""
    if any(cut.sticks_out for cut in program.cuts):
        return False
    if source.buffer.kind is Kind.VALUES and not _is_plain(program.problem):
        return False
    if not levels:  # the one pass only finishes
        return not program.steps.needs.positioned
    first = levels[0]
    if first == WIDTH and route.sideways:
        return route.lane_each and sideways.can_transpose_values(program, source)
    if first != WIDTH and program.steps.needs.positioned:  # they would vary along a row
        return False
    has_gaps = source.pitches[WIDTH] != source.shape[LANES]
    if has_gaps and route.methods[WIDTH] in (Method.ALONG, Method.REDUCE):
        return False
    return route.methods[first] in (Method.ACROSS, Method.ALONG, Method.REDUCE)


def _fold_levels(
    program: Program, route: Route, levels: list[int], block: Block, target: Block
) -> None:
    """Fold these levels in turn. The last pass writes the target, or else one more follows it."""
    cuts, by_area = program.cuts, program.problem.reduction.by_area
    while levels:
        taken = levels[:2] if _at_once(program, route, levels[:2], block) else levels[:1]
        levels, level = levels[len(taken) :], max(taken)
        method, cut, last = route.methods[level], cuts[level], None if levels else target
        if level == WIDTH and route.sideways:
            block = _fold_sideways(program, method, block)
        elif method is Method.ACROSS:
            tables = {each: cuts[each].table(by_area) for each in taken}
            block = across(program, block, tables, last)
        elif method is Method.ALONG:
            block = along.along(program, block, HEIGHT in taken, last)
        elif method is Method.REDUCE:
            block = reduce(program, block)
        elif method is Method.SHIFTED:
            block = every_stride(program, shifted.moving(program, block, level), level, cut)
        else:
            block = every_stride(program, slide(program, block, level, cut.axis.kernel), level, cut)
    if block is not target:
        across(program, block, {}, target)


def _at_once(program: Program, route: Route, levels: list[int], source: Block) -> bool:
    """Tell whether one pass should fold two levels. That repeats merges, so they must be cheap."""
    is_last_two = set(levels) == {HEIGHT, WIDTH}
    if not is_last_two or route.sideways or route.methods[HEIGHT] is not Method.ACROSS:
        return False
    rows, columns = program.cuts[HEIGHT].axis, program.cuts[WIDTH].axis
    if len(program.steps.empty[0]) > 1 or program.problem.reduction.by_area:
        return False
    taps = rows.most_taps, columns.most_taps
    if route.methods[WIDTH] is Method.ALONG:
        return along.takes_rows(rows) and math.prod(taps) <= SMALL_WINDOW
    # Two passes fold a row only once, however many windows share it. That saves less time if a
    # merge is just an addition, or if the loop has to wait for memory anyway.
    is_cheap = program.problem.reducer.additive or is_large_input(source)
    shares_rows = rows.most_taps >= advance(rows) * (2 if is_cheap else 1.5)
    most = TINY_WINDOW if shares_rows else SMALL_WINDOW
    is_small = max(taps) <= MOST_TAPS and math.prod(taps) <= most
    return route.methods[WIDTH] is Method.ACROSS and is_small


def _fold_sideways(program: Program, method: Method, block: Block) -> Block:
    stretch = program.cuts[WIDTH].stretch(program.stretches)
    step = round(stretch.extent * advance(stretch.axis))
    turned = sideways.rows_to_lanes(program, block, step, stretch.room)
    turned = turned.resized(WIDTH, stretch.room, stretch.span)
    if method is Method.SLIDE:
        turned = slide(program, turned, WIDTH, stretch.axis.kernel)
        turned = every_stride(program, turned, WIDTH, stretch)
    else:
        turned = across(program, turned, {WIDTH: stretch.table(program.problem.reduction.by_area)})
    return sideways.lanes_to_rows(program, turned, block)
