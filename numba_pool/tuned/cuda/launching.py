"""Preparing the launch of a tuned kernel, and handing it the arrays of a call.

Most tuned kernels get each array as a bare pointer, which they index like a 1d array. `wire` hands
those over. The kernels that also need scratch arrays with a shape use `with_scratch` instead.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..._engine.arrays.dtypes import BITS, FLOAT16
from ..._engine.arrays.rounding import stored
from ..._engine.arrays.transfer import upload
from ..._engine.arrays.views import Spec, View
from ..._engine.devices.cuda import Kernel as CudaKernel
from ..._engine.devices.gpu import Prepared
from ..._engine.problem import KernelProblem
from ..._engine.run import Kernel
from ...intervals import Triple
from ...launch import MAX_GRID, blocks_for

BLOCK = 256  # threads
LARGEST_BLOCK = 1024
WARP = 32
SHARED_BYTES = 32_768  # for a block, so that several fit on a multiprocessor
FULL_GPU = 132 * 1024  # the threads that an H100 runs at once with these kernels
SECTOR_BYTES = 32  # what a GPU's memory moves at a time
SECTOR = SECTOR_BYTES // 4  # the same in elements of float32
TAPS_PER_THREAD = 16  # below which a thread's fixed costs outweigh its counting
SCRATCH = 2**24  # elements in all the blocks' arrays in global memory, unless one needs more


def power_of_two_below(number: int) -> int:
    """Give the largest power of two that is at most `number`, or else 1."""
    return 1 << max(number, 1).bit_length() - 1


def launch_threads(kernel: CudaKernel, threads: int, *scalars: object) -> Prepared:
    """Prepare a launch of at least so many threads. The kernel must leave spare ones idle."""
    return launch_blocks(kernel, blocks_for(threads, BLOCK), min(threads, BLOCK), *scalars)


def launch_blocks(kernel: CudaKernel, blocks: int, threads: int, *scalars: object) -> Prepared:
    return Prepared(kernel, (blocks, 1, 1), (threads, 1, 1), scalars, flat=True)


def blocks_per_window(problem: KernelProblem) -> tuple[Triple, Triple]:
    """Give a grid and a block for large windows. Windows lie along x, and their blocks along y."""
    windows = problem.window_count
    wanted = blocks_for(problem.windows.most_taps, TAPS_PER_THREAD)  # threads for a window
    threads, parts = min(blocks_for(wanted, WARP) * WARP, LARGEST_BLOCK), 1
    if windows * threads < FULL_GPU:
        threads = min(threads, BLOCK)
        parts = max(min(wanted, FULL_GPU // windows) // threads, 1)
    return (min(windows, MAX_GRID[0]), parts, 1), (threads, 1, 1)


def wire(launch: Prepared, given: Iterable[str], *wanted: str | np.ndarray) -> Kernel:
    """Make a function that takes the arrays named in `given`, and passes on those in `wanted`.

    A wanted array is either a name or a small NumPy array, which is uploaded at each call. For a
    name that is not given, or an empty array, the kernel gets a pointer that it must not use.
    """
    names = list(given)
    tables: list[np.ndarray] = []
    wiring: list[int | None] = []
    for array in wanted:
        if isinstance(array, str):
            wiring.append(names.index(array) if array in names else None)
        elif array.size:
            wiring.append(len(names) + len(tables))
            tables.append(np.ascontiguousarray(array))
        else:
            wiring.append(None)
    wired = replace(launch, wiring=tuple(wiring))

    def with_tables(*arrays: View) -> None:
        wired(*arrays, *(upload(arrays[0].place, table) for table in tables))

    return with_tables if tables else wired


def storing_bits(kernel: Kernel, target: np.dtype) -> Kernel:
    """Adapt a kernel that stores what `finishing.writer` gives, which for float16 is the bits."""
    if target != FLOAT16:
        return kernel
    return lambda *arrays: kernel(*arrays[:-1], arrays[-1].view(BITS[2]))


def with_scratch(launch: Callable[..., None], table: np.ndarray, *scratch: Spec) -> Kernel:
    """Make a kernel that calls ``launch(*inputs, table, *scratch, output)``, on 1d arrays."""

    def run(input: View, *others: View) -> None:
        place, output = input.place, others[-1]
        # An empty array is never read, so any address will do for it.
        room = [place.scratch(spec) if spec.size else input.seen_as(spec) for spec in scratch]
        results = output.flat().view(stored(output.dtype))
        launch(input.flat(), *others[:-1], upload(place, table), *room, results)

    return run


def in_steps(launches: Sequence[Prepared]) -> Callable[..., None]:
    """Give a launch for `with_scratch` that zeroes the scratch, and then makes each of these."""

    def run(input: View, table: View, *others: View) -> None:
        for scratch in others[:-1]:
            input.place.gpu.zero(scratch)
        for launch in launches:
            launch(input, table, *others)

    return run
