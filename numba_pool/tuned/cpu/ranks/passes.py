"""Putting together the passes that each task runs on its tile, and the scratch that they share."""

import math
from collections.abc import Callable

import numpy as np

from ...._engine.arrays.dtypes import FLOATS
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number
from ..folds.program import call_operand
from ..threads import CACHE_LINE, SCRATCH, Call, Operand, PerTask, in_parallel, launcher
from . import tiling
from .tiles import TOTALS_RECORD, Tile, find_offsets, locate_tile, tile_reader
from .tiling import AXIS_RECORD, TileAxis


class TilePasses:
    """The passes of a call, of which the first finds the tile.

    With `by_slot`, a tile has a result for every slot, and not just for those where windows start.
    """

    def __init__(self, problem: KernelProblem, axes: list[TileAxis], by_slot: bool = False) -> None:
        self.problem, self.numbers, self.scratch_bytes = problem, problem.numbers, 0
        self.axes, self.by_slot = axes, by_slot
        planned, self.table = tiling.for_kernels(problem, axes)
        self.tasks = math.prod(planned["parts"].tolist())
        self.slots, windows = tiling.count_slots(axes), math.prod(axis.extent for axis in axes)
        self.results = self.slots if by_slot else windows
        has_gaps = any(axis.has_gaps for axis in axes)
        self.may_have_holes = has_gaps or problem.skips or problem.source in FLOATS

        rows = math.prod(axis.extent for axis in axes[:-2])
        self.tile = Tile(
            axes=self.scratch(AXIS_RECORD, len(axes)),
            totals=self.scratch(TOTALS_RECORD, 1),
            flags=self.scratch(np.uint8, self.slots),
            input_rows=self.scratch(np.int64, tiling.count_slots(axes[:-2])),
            output_rows=self.scratch(np.uint64, rows),
            result_rows=self.scratch(np.uint64, rows),
            starts=self.scratch(np.uint64, 0 if by_slot else windows),
        )
        self.calls: list[Call] = []
        self.add(locate_tile, np.arange(self.tasks).view(PerTask), planned, self.table, self.tile)

    def scratch(self, dtype: np.dtype | type, *shape: int) -> np.ndarray:
        """Reserve an array in each thread's scratch. Kernels get it as a plain array."""
        operand = Operand(SCRATCH, np.dtype(dtype), shape, self.scratch_bytes)
        size = math.prod(shape) * operand.dtype.itemsize
        self.scratch_bytes += -(-size // CACHE_LINE) * CACHE_LINE
        return operand  # type: ignore[return-value]

    def array(self, name: str) -> Operand:
        """Stand for one of the call's arrays, which is empty if the call lacks it."""
        windows = self.problem.windows
        plane = windows.out_shape if name.startswith("output") else windows.shape
        return call_operand(self.problem, name, self.problem.planes * math.prod(plane))

    def add(self, kernel: Callable[..., None], *arguments: object) -> None:
        self.calls.append(Call(kernel, arguments))

    def offsets(self, taps: np.ndarray) -> np.ndarray:
        """Add the pass that finds the offsets of these taps, given by their indices in a window."""
        distances = taps * [axis.windows.dilation // axis.step for axis in self.axes]
        offsets = self.scratch(np.uint64, len(taps))
        self.add(find_offsets, self.tile, distances.astype(np.int64, "C"), offsets)
        return offsets

    def read(self, convert: Callable[[Number], Number], values: np.ndarray) -> None:
        """Add the pass that reads the tile into `values`."""
        problem, (along, bands) = self.problem, self.axes[-2:]
        contiguous = bands.slots > 1 or along.step * along.input_pitch == 1
        read_tile = tile_reader(
            problem.source, problem.masked, problem.skips, contiguous, convert, values.dtype
        )
        inputs = self.array("input"), self.array("mask")
        self.add(read_tile, *inputs, self.table, self.numbers, self.tile, values)

    def launcher(self) -> Kernel:
        return launcher(self.calls, (self.tasks,), in_parallel(self.problem), self.scratch_bytes)
