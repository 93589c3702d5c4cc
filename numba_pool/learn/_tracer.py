"""``trace(kernel)[grid, block](*arguments)``: a launch that needs no GPU."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..intervals import Triple
from ._machine import KernelError, Machine, Mode, TooLong
from ._memory import Memory
from ._rebinding import python_function
from ._trace import Trace, as_tuple

MAX_THREADS = 100_000
_CUDA_LIMITS = {"grid": (2**31 - 1, 65_535, 65_535), "block": (1024, 1024, 64)}
_FORALL_BLOCK = 128
_ORDERS = "forward", "backward", "lockstep"
_SNAPSHOT_SIZE = 2**20  # a larger array is too large to draw, and is not copied


def trace(kernel: Any, order: str = "forward") -> Any:
    """Prepare to run a kernel's own Python code, one thread at a time, recording all it does.

    Launch the result as you would the kernel. The arrays are changed in place, and the launch
    returns a `Trace`.

    Parameters
    ----------
    kernel : function under ``@cuda.jit``
    order : {"forward", "backward", "lockstep"}
        Run each thread as far as it can go, from the first or from the last; or let a block's
        threads take turns after every access, which makes races do harm.

    Examples
    --------
    >>> from numba import cuda
    >>> @cuda.jit
    ... def double(array):
    ...     array[cuda.grid(1)] *= 2
    >>> trace(double)[1, 4](np.ones(3))
    double, grid (1, 1, 1), block (4, 1, 1)
    4 threads (0 idle): 3 reads, 3 writes, 0 atomics
    out of bounds: thread 3 of block 0 reads array[3], but array has shape (3,) (line 3)
    out of bounds: thread 3 of block 0 writes array[3], but array has shape (3,) (line 3)
    """
    function = python_function(kernel)
    if function is None:
        raise TypeError(
            f"trace: kernel must be a function under @cuda.jit, not {type(kernel).__name__}.\n"
            "The brackets come afterwards: trace(kernel)[grid, block](*arguments)."
        )
    if order not in _ORDERS:
        raise ValueError(f"trace: order must be one of {_ORDERS}, not {order!r}.")
    return Launcher(function, Mode(order))


class Launcher:
    def __init__(self, function: Callable[..., Any], mode: Mode) -> None:
        self._function, self._mode = function, mode
        self.unfinished: Trace | None = None  # of the last launch that failed, as far as it got
        self.turns = 0  # of all the loops of the last launch that ended

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(
            "trace: a launch needs a grid and a block: trace(kernel)[grid, block](*arguments).\n"
            "For one of the package's functions, use trace_call(function, *arguments)."
        )

    def __getitem__(self, configuration: Any) -> Callable[..., Trace]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise TypeError(f"trace: launch with [grid, block], not [{configuration!r}].")
        grid, block = launch_sizes(*configuration[:2])
        shared_bytes = configuration[3] if len(configuration) == 4 else 0
        return functools.partial(self._launch, grid, block, shared_bytes)

    def forall(
        self, ntasks: int, tpb: int = 0, stream: int = 0, sharedmem: int = 0
    ) -> Callable[..., Trace]:
        """Launch at least `ntasks` threads, in blocks of `tpb`, as Numba's `forall` does."""
        return self[(*forall_sizes(ntasks, tpb), stream, sharedmem)]

    def _launch(self, grid: Triple, block: Triple, shared_bytes: int, *arguments: Any) -> Trace:
        function = self._function
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments)
        except TypeError as mismatch:
            names = ", ".join(signature.parameters)
            raise TypeError(f"trace: {function.__name__} takes ({names}): {mismatch}.") from None
        names_in_order = function.__code__.co_varnames[: function.__code__.co_argcount]
        memories: list[Memory] = []
        prepared = [
            _prepare(names_in_order[n] if n < len(names_in_order) else f"argument_{n}", a, memories)
            for n, a in enumerate(arguments)
        ]
        machine = Machine(grid, block, shared_bytes, self._mode)
        try:
            machine.run(function, prepared)
        except (KernelError, TooLong):
            self.unfinished = _record(function, machine, memories)
            raise
        self.turns = machine.turns
        return _record(function, machine, memories)


def _record(function: Callable[..., Any], machine: Machine, memories: list[Memory]) -> Trace:
    arrays = {
        m.name: m.shaped.copy() if m.shaped.size <= _SNAPSHOT_SIZE else m.shaped for m in memories
    }
    shared = {
        place: {memory.name: memory.data for memory in own.values() if memory.name}
        for place, own in machine.shared.items()
    }
    starts = {memory.name: memory.allocation() for memory in memories}
    sizes = machine.grid, machine.block
    return Trace(function, *sizes, machine.events, arrays, shared, starts, machine.faults)


def _prepare(name: str, argument: Any, memories: list[Memory]) -> Any:
    if isinstance(argument, np.ndarray) and not np.ma.isMaskedArray(argument):
        if argument.dtype.kind not in "biufc":
            raise TypeError(f"trace: {name} must hold numbers, not {argument.dtype}.")
        argument = Memory(name, np.asarray(argument))
    if isinstance(argument, Memory):
        argument.name = name
        memories.append(argument)
    elif not _is_plain(argument):
        raise TypeError(
            f"trace: {name} must be a NumPy array, a number or a tuple of numbers, "
            f"not {type(argument).__name__}."
        )
    return argument


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | complex | np.generic)


def forall_sizes(tasks: int, threads_per_block: int) -> tuple[int, int]:
    """Give the grid and block of ``kernel.forall``. A GPU picks its own default block size."""
    block = threads_per_block or _FORALL_BLOCK
    return (tasks + block - 1) // block, block


def launch_sizes(grid: Any, block: Any) -> tuple[Triple, Triple]:
    """Give both in full, unless a GPU or the tracer would refuse them."""
    grid, block = _sizes("grid", grid), _sizes("block", block)
    if math.prod(block) > 1024:
        raise ValueError(f"trace: block {block} has more than CUDA's limit of 1,024 threads.")
    threads = math.prod(grid) * math.prod(block)
    if threads > MAX_THREADS:
        raise ValueError(
            f"trace: grid {grid} of block {block} is {threads:,} threads, and the tracer's "
            f"limit is {MAX_THREADS:,}. Use smaller arrays."
        )
    return grid, block


def _sizes(name: str, value: Any) -> Triple:
    sizes = as_tuple(value)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, int | np.integer) for n in sizes):
        raise TypeError(f"trace: {name} must be an int or up to three ints, not {value!r}.")
    x, y, z = whole = (*map(int, sizes), 1, 1)[:3]
    for axis, size, limit in zip("xyz", whole, _CUDA_LIMITS[name], strict=True):
        if not 1 <= size <= limit:
            raise ValueError(
                f"trace: a GPU would refuse {name} {whole}: its {axis} must be from 1 to {limit:,}."
            )
    return x, y, z
