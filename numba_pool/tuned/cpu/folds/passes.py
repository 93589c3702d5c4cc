"""Putting the passes together, for one stage of a call."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...._engine.axes import ADAPTIVE, Axis
from ...._engine.problem import KernelProblem
from ...steps import Steps
from ..intrinsics import SQUARE
from ..threads import in_parallel
from . import choices, shifted, sideways
from .across import MOST_TAPS, across
from .along import along
from .buffers import Kind, Merge, vector_width
from .choices import LONG_ROW, WIDTH, Method
from .load import load
from .program import Block, Buffer, Program, changed, states_buffer
from .slide import slide, slide_around
from .stripes import stripes
from .tiles import LANES, Cut, Dimension, Table, Varying, evenly_spaced, folds, round_up

SMALL_WINDOW = 9  # taps, up to which two axes are folded at once
SIDE = 32
SMALL_PLANE = 300  # elements in a row, below which planes are laid side by side


class Middles(NamedTuple):
    """For windows that are too long for a tile: the states that each `block` of them shares."""

    number: int  # of the axis
    block: int  # positions
    buffer: Buffer
    pitches: tuple[int, ...]


class Stage(NamedTuple):
    """One launch, which folds the windows of seven axes from one buffer into another."""

    dimensions: list[Dimension]
    source: Buffer
    target: Buffer
    merge: Merge
    middles: Middles | None = None


def plan(problem: KernelProblem, steps: Steps, stage: Stage) -> Callable[..., int]:
    return _Planner(problem, steps, stage).program.launcher(in_parallel(problem))


def _tile_axes(dimensions: list[Dimension]) -> tuple[list[Dimension], list[Dimension]]:
    """Pick the four axes of a tile from the seven, and give the others too."""
    used = [
        each
        for each in dimensions
        if each.axis.windows > 1 or each.axis.size > 1 or folds(each.asked)
    ]
    pooled = [each for each in used if each.number % 2]
    lanes = used[-1] if used and used[-1] not in pooled else dimensions[-1]
    batches = [each for each in dimensions if each not in pooled and each is not lanes]
    batches.sort(key=lambda each: -each.axis.size)
    levels = pooled + batches[: LANES - len(pooled)]
    levels.sort(key=lambda each: (each in used, each.number))
    return [*levels, lanes], batches[LANES - len(pooled) :]


class _Planner:
    def __init__(self, problem: KernelProblem, steps: Steps, stage: Stage) -> None:
        self.problem, self.steps, self.stage = problem, steps, stage
        self.dimensions, others = _tile_axes(stage.dimensions)
        numbers = [each.number for each in self.dimensions]
        self.long = numbers.index(stage.middles.number) if stage.middles else None
        needs = steps.needs
        # Ties go to the first tap in row-major order, if each row of a window is folded first.
        self.rows_first = needs.positioned or (
            problem.reduction.ordered and needs.working.kind == "f"
        )
        self.plain = not (needs.second or problem.masked or problem.footprint is not None)

        self.choose_methods()
        self.side_by_side = self.suits_side_by_side()
        if self.side_by_side:
            planes = stage.dimensions[0]
            spare = self.dimensions[LANES]
            self.dimensions = [
                spare if each is planes else each for each in self.dimensions[:LANES]
            ]
            self.dimensions.append(planes)
            others = [each for each in others if each is not planes]
            self.choose_methods()
        others_cut = [Cut(each, 1) for each in others if each.axis.windows > 1]
        self.program = Program(problem, steps, stage.merge, self.cut_tiles(), others_cut)
        self.add_passes()

    @property
    def axes(self) -> list[Axis]:
        return [each.axis for each in self.dimensions]

    def choose_methods(self) -> None:
        axes, needs, fold = self.axes, self.steps.needs, self.problem.reducer
        self.methods, self.sideways = [], False
        for level, axis in enumerate(axes[:LANES]):
            row = math.prod(a.windows if self.rows_first else a.size for a in axes[level + 1 :])
            method = choices.across_rows(axis, row)
            if self.problem.footprint is not None:
                method = Method.SHIFTED
            elif level == self.long:
                method, self.sideways = Method.SLIDE, level == WIDTH and row < LONG_ROW
            elif level == WIDTH and row < LONG_ROW and method is not Method.NONE:
                rows = math.prod(a.size if self.rows_first else a.windows for a in axes[:WIDTH])
                any_order = fold.commutative and (needs.positioned or not self.rows_first)
                by_area = (
                    self.problem.reduction.by_area and self.dimensions[level].asked.kind == ADAPTIVE
                )
                parts = len(fold.start) + (1 if needs.positioned else 0)
                method, self.sideways = choices.along_row(
                    axis, row, rows, parts, any_order and not by_area
                )
            self.methods.append(method)

    def suits_side_by_side(self) -> bool:
        """Tell whether there are many small planes, each in one piece, that need no `load`."""
        problem, stage, axes = self.problem, self.stage, self.axes
        whole_call = (stage.source.kind, stage.target.kind) == (Kind.VALUES, Kind.RESULTS)
        many = problem.outer >= SQUARE // 2 and problem.planes == problem.outer
        if not (whole_call and many and self.plain and folds(axes[WIDTH])) or problem.has_border:
            return False
        crowded = any(map(choices.is_crowded, axes))
        rows = axes[1].size if axes[0].span > 1 else axes[1].span
        small = axes[WIDTH].size < SMALL_PLANE and axes[0].span * rows * axes[WIDTH].size <= 2**13
        blocks = self.methods[WIDTH] is Method.ALONG and axes[WIDTH].size >= 64
        return small and not blocks and not crowded and not stage.middles

    def cut_tiles(self) -> list[Cut]:
        axes = self.axes
        state_bytes = sum(
            dtype.itemsize for dtype in states_buffer(self.steps).dtypes if dtype is not None
        )
        lanes = min(axes[LANES].size, choices.MOST_LANES if max(a.span for a in axes) < 8 else 64)
        least = [1, 1, math.ceil(choices.LEAST_ROW / lanes / choices.advance(axes[WIDTH])), lanes]
        multiples = [1, 1, 1, SQUARE if self.side_by_side or lanes < axes[LANES].size else 1]
        if self.side_by_side:
            axes[LANES] = axes[LANES]._replace(windows=min(axes[LANES].size, SIDE))
            least[1:] = (
                axes[1].windows if folds(axes[0]) else 1,
                axes[WIDTH].windows,
                axes[LANES].windows,
            )
        if self.sideways:  # there must be rows enough to fill a vector
            least[1] = (
                SQUARE if not self.rows_first else math.ceil(SQUARE / choices.advance(axes[1]))
            )
            least[0] = -(-SQUARE // axes[1].windows)
        if self.long is not None and self.stage.middles:
            # A tile holds one block of long windows, and no more of their taps than that.
            block = self.stage.middles.block // axes[self.long].stride
            axes[self.long] = axes[self.long]._replace(kernel=1, windows=block)
            least[self.long] = block

        extents = choices.tile_shape(axes, least, state_bytes)
        self.stretches = 1
        rows = (
            choices.volume(axes[:WIDTH], extents)
            if self.rows_first or self.long == WIDTH
            else extents[0] * extents[1]
        )
        repeat = choices.period(axes[WIDTH]) if self.long != WIDTH else 1
        if (
            self.sideways
            and rows < SQUARE
            and repeat
            and (self.stage.source.kind is Kind.VALUES or axes[WIDTH].kind != ADAPTIVE)
        ):
            self.stretches = SQUARE // rows
            extents = choices.tile_shape(
                axes, [*extents[:WIDTH], 1, lanes], state_bytes * self.stretches
            )
            extents[WIDTH] = (
                max(extents[WIDTH], least[WIDTH] if self.long == WIDTH else 1) * self.stretches
            )
            multiples[WIDTH] = self.stretches * repeat

        cuts = []
        for level, dimension in enumerate(self.dimensions):
            method = self.methods[level] if level < LANES else Method.NONE
            extent, axis = extents[level], dimension.axis
            if level != self.long:
                if axis.kind == ADAPTIVE and axis.denominator <= extent < axis.windows:
                    multiples[level] = math.lcm(multiples[level], axis.denominator)
                extent = choices.evened(axis, extent, multiples[level])
            whole = method in (Method.SLIDE, Method.SHIFTED, Method.ALONG) or not folds(axis)
            whole = whole or (level == WIDTH and self.stretches > 1)
            whole = whole or (self.long is not None and choices.has_whole_windows(axis))
            cuts.append(Cut(dimension, extent, padded=whole))
        return cuts

    def add_passes(self) -> None:
        program, cuts, methods = self.program, self.program.cuts, self.methods
        source, target = self.source_block(), self.target_block()
        block, last_target = source, target
        if self.side_by_side:
            block, last_target = (
                sideways.planes_as_lanes(program, each) for each in (source, target)
            )
            sideways.copy_planes(program, source, block)

        levels = [level for level in range(LANES) if methods[level] is not Method.NONE]
        levels = [
            level for level in (levels[::-1] if self.rows_first else levels) if level != self.long
        ]
        if self.long is not None:
            block = self.fold_long(source, self.long)
        elif not self.reads_in_place(levels):
            block = self.fetch(source, [cut.origin for cut in cuts], source.extents, [])

        if (picked := self.problem.footprint) is not None:
            block = shifted.footprint(
                program, block, picked.reshape([a.kernel for a in self.axes[:LANES]])
            )
            for level in range(LANES):
                block = self.every_stride(block, level, cuts[level])
            levels = []
        while levels:
            tables = self.tables_at_once(levels)
            if tables:
                levels = [level for level in levels if level not in tables]
                block = across(program, block, tables, None if levels else last_target)
            else:
                block = self.fold_level(block, levels.pop(0))
        if block is not last_target:
            across(program, block, {}, last_target)
        if self.side_by_side:
            sideways.copy_planes(program, last_target, target)

    def reads_in_place(self, levels: list[int]) -> bool:
        """Tell whether the first pass can read the source itself."""
        if not self.plain and self.stage.source.kind is Kind.VALUES:
            return False
        if not levels or any(cut.sticks_out for cut in self.program.cuts):
            return False
        first = levels[0]
        if (first == WIDTH and self.sideways) or (self.steps.needs.positioned and first != WIDTH):
            return False
        if self.methods[first] is Method.ACROSS:
            return True
        dense = self.dimensions[WIDTH].pitch == self.program.cuts[LANES].extent
        return dense and self.methods[first] in (Method.ALONG, Method.STRIPES)

    def tables_at_once(self, levels: list[int]) -> dict[int, Table]:
        """Give the windows that the next pass folds, if that is `across`."""
        by_area, cuts = self.problem.reduction.by_area, self.program.cuts
        simple = [
            level
            for level in levels[:2]
            if self.methods[level] is Method.ACROSS and not (level == WIDTH and self.sideways)
        ]
        if levels[0] not in simple:
            return {}
        taps = [self.axes[level].most_taps for level in simple]
        small = math.prod(taps) <= SMALL_WINDOW and max(taps) <= MOST_TAPS
        together = small and WIDTH in simple and not by_area and len(self.steps.empty[0]) == 1
        return {level: cuts[level].table(by_area) for level in (simple if together else simple[:1])}

    def fold_level(self, block: Block, level: int) -> Block:
        program, method, cut = self.program, self.methods[level], self.program.cuts[level]
        if method is Method.ALONG:
            return along(program, block)
        if method is Method.STRIPES:
            return stripes(program, block)
        if method is Method.SHIFTED:
            return self.every_stride(shifted.moving(program, block, level), level, cut)
        if not (level == WIDTH and self.sideways):
            return self.every_stride(slide(program, block, level, cut.axis.kernel), level, cut)

        stretch = self.one_stretch(cut)
        step = round(stretch.extent * choices.advance(cut.axis))
        turned = sideways.rows_to_lanes(program, block, self.stretches, step, stretch.room)
        turned = turned._replace(extents=changed(turned.extents, WIDTH, stretch.span))
        if method is Method.SLIDE:
            turned = self.every_stride(
                slide(program, turned, level, cut.axis.kernel), level, stretch
            )
        else:
            turned = across(program, turned, {WIDTH: stretch.table(self.problem.reduction.by_area)})
        return sideways.lanes_to_rows(program, turned, block, self.stretches, cut.used)

    def one_stretch(self, cut: Cut) -> Cut:
        """Describe one of the stretches that a tile's rows are cut into. They are all alike."""
        if self.stretches == 1:
            return cut
        extent = cut.extent // self.stretches
        axis = cut.axis._replace(windows=extent)
        return Cut(cut.dimension._replace(axis=axis), extent, padded=True)

    def every_stride(self, block: Block, level: int, cut: Cut) -> Block:
        """Given the windows at every position, keep those that the call wants."""
        if cut.axis.stride == 1:
            return block
        return across(
            self.program, block, {level: evenly_spaced(cut.extent, cut.used, cut.axis.stride)}
        )

    def fold_long(self, source: Block, level: int) -> Block:
        """Fold windows that are too long for a tile, from their heads, middles and tails."""
        program, cuts, middles = self.program, self.program.cuts, self.stage.middles
        assert middles
        cut, origins = cuts[level], [cut.origin for cut in cuts]
        turns = level == WIDTH and self.sideways
        blocks = self.stretches if turns else 1
        parts: list[Block] = []
        for shift in 0, None, cut.axis.kernel:
            if shift is None:
                part = self.fetch_middles(level, blocks, parts)
            else:
                length = blocks * middles.block
                used = _clip(cut.origin + cut.span - (cut.origin + shift), length)
                shaped = source._replace(shape=changed(source.shape, level, length))
                shifted_origins = changed(origins, level, cut.origin + shift)
                part = self.fetch(
                    shaped, shifted_origins, changed(source.extents, level, used), parts
                )
            rows = part
            if turns:
                each = part.shape[WIDTH] // blocks
                part = sideways.rows_to_lanes(program, part, blocks, each, each, parts)
            parts.append(part)
        block = slide_around(program, parts[0], parts[1], parts[2], level)
        if not turns:
            return self.every_stride(
                block._replace(
                    extents=changed(block.extents, level, cut.span - cut.axis.kernel + 1)
                ),
                level,
                cut,
            )
        block = self.every_stride(block, level, self.one_stretch(cut))
        return sideways.lanes_to_rows(program, block, rows, blocks, cut.used)

    def fetch_middles(self, level: int, blocks: int, beside: list[Block]) -> Block:
        program, middles = self.program, self.stage.middles
        assert middles
        cuts, cut = program.cuts, program.cuts[level]
        first = cut.first * cut.axis.stride // middles.block
        total = -(-((cut.axis.windows - 1) * cut.axis.stride + 1) // middles.block)
        start = sum(
            (first if each is cut else each.origin + (each.axis.before if each.padded else 0))
            * middles.pitches[each.dimension.number]
            for each in (*cuts, *program.others)
        )
        pitches = tuple(middles.pitches[each.dimension.number] for each in cuts)
        shape = changed(self.source_block().shape, level, blocks)
        extents = changed([each.span for each in cuts], level, _clip(total - first, blocks))
        stored = Block(middles.buffer, start, pitches, shape, extents)
        return across(program, stored, {}, program.allocate(shape, extents, beside))

    def fetch(
        self,
        source: Block,
        origins: Sequence[Varying],
        extents: tuple[Varying, ...],
        beside: list[Block],
    ) -> Block:
        """Bring a box of the source into scratch, as states."""
        program = self.program
        target = program.allocate(source.shape, extents, beside)
        if source.buffer.kind is Kind.VALUES:
            load(program, origins, source, target)
        else:
            moved = zip(origins, program.cuts, source.pitches, strict=True)
            start = source.start + sum((new - cut.origin) * pitch for new, cut, pitch in moved)
            across(program, source._replace(start=start, extents=extents), {}, target)
        return target

    def source_block(self) -> Block:
        cuts = self.program.cuts
        every = *cuts, *self.program.others
        shape = [cut.room for cut in cuts]
        if self.methods[WIDTH] is Method.ALONG:
            shape[WIDTH] = round_up(shape[WIDTH], cuts[WIDTH].axis.stride)
        elif {Method.SLIDE, Method.SHIFTED} & set(self.methods):  # rows of whole vectors
            width = vector_width(self.steps)
            if shape[WIDTH] * shape[LANES] > 4 * width:
                shape[WIDTH] = round_up(shape[WIDTH], width // math.gcd(width, shape[LANES]))
        position = sum(cut.origin * cut.dimension.position_step for cut in cuts)
        return Block(
            buffer=self.stage.source,
            start=sum(cut.origin * cut.dimension.pitch for cut in every),
            pitches=tuple(cut.dimension.pitch for cut in cuts),
            shape=tuple(shape),
            extents=tuple(cut.span for cut in cuts),
            position=self.problem.position_origin + position,
        )

    def target_block(self) -> Block:
        cuts = self.program.cuts
        return Block(
            buffer=self.stage.target,
            start=sum(cut.first * cut.dimension.out_pitch for cut in (*cuts, *self.program.others)),
            pitches=tuple(cut.dimension.out_pitch for cut in cuts),
            shape=(
                *(min(cut.extent, cut.axis.windows) for cut in cuts[:LANES]),
                cuts[LANES].extent
                if self.side_by_side
                else min(cuts[LANES].extent, cuts[LANES].axis.windows),
            ),
            extents=tuple(cut.used for cut in cuts),
        )


def _clip(count: Varying, most: int) -> Varying:
    return min(max(count, 0), most) if isinstance(count, int) else count.clip(0, most)
