"""A program: the passes that a thread runs on each tile, and the scratch memory between them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...._engine.arrays.dtypes import BITS, INT64
from ...._engine.arrays.rounding import stored
from ...._engine.problem import KernelProblem
from ...steps import Steps
from ..threads import CACHE_LINE, SCRATCH, Call, Operand, in_parallel, launcher
from . import buffers
from .buffers import Kind, Merge, Pass, Reader, Results, States, Writer
from .tiles import Cut, Varying, pitches_of, round_up

SPARE = 64  # elements after each block, which a loop may run over into


@dataclass(eq=False)
class Buffer:
    """Flat arrays of one length that hold one `Kind` of thing. A dtype of None is an absent one."""

    kind: Kind
    dtypes: list[np.dtype | None]
    length: int = 0
    operands: list[Operand] = field(default_factory=list)

    def place(self, array: int, offset: int) -> int:
        """Lay the arrays one after another in a launch's `array`, and give where they end."""
        for dtype in self.dtypes:
            length = 0 if dtype is None else self.length
            self.operands.append(Operand(array, stored(dtype or INT64), (length,), offset))
            # The spare line keeps arrays from lying a power of two apart, which upsets the cache.
            offset += round_up(length * (dtype or INT64).itemsize, CACHE_LINE) + CACHE_LINE
        return offset

    def argument(self) -> object:
        """Give the buffer in the form that a pass takes."""
        if self.kind is Kind.STATES:
            *parts, counts, positions = self.operands
            return States(tuple(parts), counts, positions)  # type: ignore[arg-type]
        if self.kind is Kind.RESULTS:
            return Results(*self.operands)  # type: ignore[arg-type]
        return self.operands[0]


class Bits(NamedTuple):
    """One array of a buffer, for a pass that moves its elements without looking at them."""

    buffer: Buffer
    number: int

    def argument(self) -> Operand:
        operand = self.buffer.operands[self.number]
        return operand._replace(dtype=BITS[operand.dtype.itemsize])


class Block(NamedTuple):
    """The four axes of a tile, somewhere in a buffer.

    Attributes
    ----------
    start, pitches
        The index of its first element, and the distance between neighbours along each axis.
    shape, extents
        How many elements there is room for along each axis, and how many of them a tile uses.
    position
        For values: the position of the first one.
    """

    buffer: Buffer
    start: Varying
    pitches: tuple[int, ...]
    shape: tuple[int, ...]
    extents: tuple[Varying, ...]
    position: Varying = 0

    def resized(self, axis: int, size: int, extent: Varying) -> "Block":
        """Give the same block with room for `size` elements along an axis, and `extent` in use."""
        shape, extents = list(self.shape), list(self.extents)
        shape[axis], extents[axis] = size, extent
        return self._replace(shape=tuple(shape), extents=tuple(extents))

    def shortened(self, axis: int, by: int) -> "Block":
        """Give the same block with fewer elements in use along an axis."""
        return self.resized(axis, self.shape[axis], self.extents[axis] - by)

    @property
    def reach(self) -> Varying:
        """The number of elements from the first to the last that a tile uses, inclusive."""
        steps = zip(self.extents, self.pitches, strict=True)
        return 1 + sum((extent - 1) * pitch for extent, pitch in steps)


def states_buffer(steps: Steps, length: int = 0) -> Buffer:
    needs = steps.needs
    integers = [needs.integer if kept else None for kept in (needs.counted, needs.positioned)]
    return Buffer(Kind.STATES, [needs.working] * len(steps.empty[0]) + integers, length)


def call_buffer(problem: KernelProblem, kind: Kind) -> Buffer:
    """Describe the call's own input, or its own results."""
    names = ["input"] if kind is Kind.VALUES else ["output", "indices", "output_mask"]
    plane = problem.windows.shape if kind is Kind.VALUES else problem.windows.out_shape
    length = problem.planes * math.prod(plane)
    operands = [call_operand(problem, name, length) for name in names]
    return Buffer(kind, [problem.arrays.get(name) for name in names], length, operands)


def call_operand(problem: KernelProblem, name: str, length: int) -> Operand:
    """Give one of the call's arrays, or an empty one if the call lacks it."""
    (number,) = problem.find(name)
    if number is None:
        return Operand(0, INT64, (0,))
    return Operand(number, stored(problem.arrays[name]), (length,))


def second_operand(problem: KernelProblem) -> Operand:
    """Give the weights or `other`, which hold fewer elements than the input if they broadcast."""
    length = 1 + sum((each.length - 1) * each.step for each in problem.broadcast)
    return call_operand(problem, "second", length)


class Program:
    """Each pass's module adds its calls here.

    `cuts` are those of a tile's four axes, and `others` those of the array's remaining axes. A tile
    that is turned sideways has its rows cut into so many `stretches`. `merge` is the one for taps
    that are taken in the order of memory.
    """

    def __init__(
        self,
        problem: KernelProblem,
        steps: Steps,
        merge: Merge,
        cuts: list[Cut],
        others: list[Cut],
        stretches: int,
    ) -> None:
        self.problem, self.steps, self.merge, self.numbers = problem, steps, merge, problem.numbers
        self.cuts, self.others, self.stretches = cuts, others, stretches
        self.calls: list[Call] = []
        self.scratch = {Kind.STATES: states_buffer(steps)}
        for kind in Kind.VALUES, Kind.RESULTS:
            self.scratch[kind] = Buffer(kind, call_buffer(problem, kind).dtypes)

    def add(self, kernel: Pass, *arguments: object) -> None:
        self.calls.append(Call(kernel, arguments))

    def source_block(self, buffer: Buffer) -> Block:
        """Give the part of an array that each tile reads."""
        cuts, every = self.cuts, (*self.cuts, *self.others)
        position = sum(cut.origin * cut.dimension.position_step for cut in cuts)
        return Block(
            buffer=buffer,
            start=sum(cut.origin * cut.dimension.pitch for cut in every),
            pitches=tuple(cut.dimension.pitch for cut in cuts),
            shape=tuple(cut.room for cut in cuts),
            extents=tuple(cut.span for cut in cuts),
            position=self.problem.position_origin + position,
        )

    def target_block(self, buffer: Buffer) -> Block:
        """Give the part of an array that each tile writes."""
        cuts, every = self.cuts, (*self.cuts, *self.others)
        return Block(
            buffer=buffer,
            start=sum(cut.first * cut.dimension.out_pitch for cut in every),
            pitches=tuple(cut.dimension.out_pitch for cut in cuts),
            shape=tuple(min(cut.extent, cut.axis.windows) for cut in cuts),
            extents=tuple(cut.used for cut in cuts),
        )

    def merge_of_taps(self, source: Block, all_present: bool) -> Merge:
        """Give the merge for a pass that reads `source`. It is quicker if no tap can be empty."""
        are_elements = source.buffer.kind is Kind.VALUES and not self.steps.needs.skips
        if all_present and are_elements and self.merge is self.steps.merge:
            return self.steps.merge_nonempty
        return self.merge

    def reader(self, block: Block) -> Reader:
        if block.buffer.kind is Kind.STATES:
            return buffers.state_reader(self.steps)
        return buffers.value_reader(self.steps, self.problem.source)

    def writer(self, block: Block) -> Writer:
        if block.buffer.kind is Kind.STATES:
            return buffers.state_writer(self.steps)
        problem, masked = self.problem, "output_mask" in self.problem.arrays
        return buffers.result_writer(self.steps, problem.target, problem.with_indices, masked)

    def allocate(self, like: Block, beside: Iterable[Block], kind: Kind = Kind.STATES) -> Block:
        """Make a block in scratch, shaped `like` another. It may overwrite all but those `beside`.

        Taking the first gap that fits keeps the passes within as little cache as possible.
        """
        buffer, size, start = self.scratch[kind], math.prod(like.shape) + SPARE, 0
        kept = [(each.start, math.prod(each.shape)) for each in beside if each.buffer is buffer]
        for other, length in sorted(kept):
            if start + size > other:
                start = max(start, round_up(other + length, SPARE) + SPARE)
        buffer.length = max(buffer.length, start + size)
        return Block(buffer, start, pitches_of(like.shape), like.shape, like.extents)

    def allocate_row(self, length: int, beside: Iterable[Block], kind: Kind = Kind.STATES) -> Block:
        shape = 1, 1, 1, length
        return self.allocate(Block(self.scratch[kind], 0, shape, shape, shape), beside, kind)

    def launcher(self, memory: int) -> Callable[..., int]:
        """Give the function that runs the program, on as many threads as fit in `memory`."""
        size = 0
        for buffer in self.scratch.values():
            size = buffer.place(SCRATCH, size)
        calls = [Call(kernel, tuple(map(_placed, given))) for kernel, given in self.calls]
        grid = [1] * 7
        for cut in *self.cuts, *self.others:
            grid[cut.dimension.number] *= cut.tiles
        return launcher(calls, tuple(grid), in_parallel(self.problem), size, max(memory // size, 1))


def _placed(argument: object) -> object:
    return argument.argument() if isinstance(argument, Buffer | Bits) else argument
