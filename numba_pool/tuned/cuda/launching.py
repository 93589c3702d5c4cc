"""Preparing the launch of a tuned kernel, and handing it the arrays of a call.

A tuned kernel gets each array as a bare pointer, which it indexes like a 1d array.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..._engine.arrays.dtypes import BITS, FLOAT16
from ..._engine.arrays.transfer import upload
from ..._engine.arrays.views import View
from ..._engine.devices.cuda import Kernel as CudaKernel
from ..._engine.devices.gpu import Prepared
from ..._engine.run import Kernel
from ...launch import blocks_for

BLOCK = 256  # threads
WARP = 32
SHARED_BYTES = 32_768  # for a block, so that several fit on a multiprocessor
FULL_GPU = 132 * 1024  # the threads that an H100 runs at once with these kernels


def launch_threads(kernel: CudaKernel, threads: int, *scalars: object) -> Prepared:
    """Prepare a launch of at least so many threads. The kernel must leave spare ones idle."""
    return launch_blocks(kernel, blocks_for(threads, BLOCK), min(threads, BLOCK), *scalars)


def launch_blocks(kernel: CudaKernel, blocks: int, threads: int, *scalars: object) -> Prepared:
    return Prepared(kernel, (blocks, 1, 1), (threads, 1, 1), scalars, flat=True)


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
