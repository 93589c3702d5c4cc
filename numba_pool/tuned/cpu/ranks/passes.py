"""Putting together the passes that each task runs on its tile, and the scratch that they share."""

import math
from collections.abc import Callable

import numpy as np

from ...._engine.arrays.dtypes import BOOL, FLOATS
from ...._engine.arrays.rounding import stored
from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from ....reducers import Number
from ..threads import CACHE_LINE, SCRATCH, Call, Operand, PerTask, in_parallel, launcher
from . import tiling
from .tiles import TOTALS_RECORD, Tile, locate_tile, tile_reader
from .tiling import AXIS_RECORD, TileAxis


class TilePasses:
    """The passes of a call, of which the first finds the tile.

    Parameters
    ----------
    taps
        The coordinates in a window's box of the taps whose offsets the passes need.
    by_slot
        Whether a tile has a result for every slot, and not just for those where windows start.
    splits_edges
        As for `tiling.for_kernels`.
    """

    def __init__(
        self,
        problem: KernelProblem,
        axes: list[TileAxis],
        taps: np.ndarray | None = None,
        by_slot: bool = False,
        splits_edges: bool = False,
    ) -> None:
        self.problem, self.numbers, self.scratch_bytes = problem, problem.numbers, 0
        self.axes, self.by_slot = axes, by_slot
        self.planned, self.table = tiling.for_kernels(problem, axes, splits_edges)
        self.tasks = math.prod(self.planned["parts"].tolist())
        self.slots, windows = tiling.count_slots(axes), math.prod(axis.extent for axis in axes)
        self.results = self.slots if by_slot else windows
        has_gaps = any(axis.has_gaps for axis in axes)
        self.may_have_holes = has_gaps or problem.skips or problem.source in FLOATS

        taps = np.empty((0, len(axes))) if taps is None else taps
        distances = taps * [axis.windows.dilation // axis.step for axis in axes]
        rows = math.prod(axis.extent for axis in axes[:-2])
        self.tile = Tile(
            axes=self.scratch(AXIS_RECORD, len(axes)),
            totals=self.scratch(TOTALS_RECORD, 1),
            flags=self.scratch(np.uint8, self.slots),
            input_rows=self.scratch(np.int64, tiling.count_slots(axes[:-2])),
            output_rows=self.scratch(np.uint64, rows),
            result_rows=self.scratch(np.uint64, rows),
            starts=self.scratch(np.uint64, 0 if by_slot else windows),
            offsets=self.scratch(np.uint64, len(taps)),
        )
        self.calls: list[Call] = []
        task, distances = np.arange(self.tasks).view(PerTask), distances.astype(np.int64, "C")
        self.add(locate_tile, task, self.planned, self.table, distances, self.tile)

    def scratch(self, dtype: np.dtype | type, *shape: int) -> np.ndarray:
        """Reserve an array in each thread's scratch. Kernels get it as a plain array."""
        operand = Operand(SCRATCH, np.dtype(dtype), shape, self.scratch_bytes)
        size = math.prod(shape) * operand.dtype.itemsize
        self.scratch_bytes += -(-size // CACHE_LINE) * CACHE_LINE
        return operand  # type: ignore[return-value]

    def array(self, name: str) -> Operand:
        """Stand for one of the call's arrays, which is empty if the call lacks it."""
        (number,), windows = self.problem.find(name), self.problem.windows
        if number is None:
            return Operand(0, stored(BOOL), (0,))
        plane = windows.out_shape if name.startswith("output") else windows.shape
        size = self.problem.planes * math.prod(plane)
        return Operand(number, stored(self.problem.arrays[name]), (size,))

    def add(self, kernel: Callable[..., None], *arguments: object) -> None:
        self.calls.append(Call(kernel, arguments))

    def read(
        self, convert: Callable[[Number], Number], values: np.ndarray, sets_flags: bool = True
    ) -> None:
        """Add the pass that reads the tile into `values`."""
        problem, (along, bands) = self.problem, self.axes[-2:]
        contiguous = bands.slots > 1 or along.step * along.input_pitch == 1
        read_tile = tile_reader(
            problem.source, problem.masked, contiguous, sets_flags, convert, values.dtype
        )
        inputs = self.array("input"), self.array("mask")
        self.add(read_tile, *inputs, self.table, self.numbers, self.tile, values)

    def launcher(self) -> Kernel:
        return launcher(self.calls, (self.tasks,), in_parallel(self.problem), self.scratch_bytes)
