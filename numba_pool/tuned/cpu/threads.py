"""Running the tasks of tuned CPU kernels on Numba's threads.

A tuned kernel is serial code for one task. Wrapping each in its own `prange` would have Numba
optimise it five times over, so one `prange` serves them all, and calls them by address. That also
lets a task run several kernels in a row, each of which is compiled once, whatever its neighbours::

    for task in prange(tasks):
        for kernel, arguments in calls:
            kernel(*arguments)

At the level of machine code, the arguments are a list of 64-bit *words*. The list is made once for
a plan. A call then only fills in the addresses of its arrays, and each task its own numbers.
"""

# mypy: allow-untyped-defs

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from ..._engine.arrays.dtypes import BOOL
from ..._engine.arrays.rounding import stored
from ..._engine.arrays.views import Shape, View
from ..._engine.devices import cpu
from ..._engine.problem import KernelProblem
from ..._engine.settings import settings

PARALLEL_WORK = 2**17  # elements, below which waking threads takes longer than they save
CACHE_LINE = 64  # bytes
MOST_ARRAYS = 8  # in one launch
SCRATCH = -1  # in place of an array's number: the memory that each thread has to itself

_NO_ARRAY = -2
_FAILED = -(2**48)  # so far below 0 that what other threads return cannot make up for it
_NO_ADDRESSES = (0,) * MOST_ARRAYS
_WORD = ir.IntType(64)
_ENTRY = types.int64, [types.int64]  # every kernel is entered with the address of its words


class Operand(NamedTuple):
    """An array argument whose address is only known at the launch. `offset` is in bytes."""

    array: int  # its number among the launch's arrays, or SCRATCH
    dtype: np.dtype
    shape: Shape
    offset: int = 0


class PerTask(np.ndarray):
    """An integer argument that differs by task. It broadcasts to the grid of tasks."""


class Call(NamedTuple):
    """A kernel's arguments are numbers, arrays, the two classes above, and tuples of all those."""

    kernel: Callable[..., int | None]
    arguments: tuple[object, ...]


def in_parallel(problem: KernelProblem) -> bool:
    """An element that is read again, by another window, counts half."""
    each = max(math.prod(problem.windows.shape), problem.windows.reads // 2)
    return problem.planes * each >= PARALLEL_WORK


def runner(
    problem: KernelProblem,
    kernel: Callable[..., int | None],
    tasks: int,
    *constants: object,
    takes: Sequence[str] = (),
) -> Callable[..., int]:
    """Give a function of some views that runs ``kernel(task, *arrays, *constants)`` for each task.

    The arrays are flat, and of the type that they are `stored` in, so a bool or a 16-bit float is
    an unsigned integer. Their types and sizes must not change. A kernel that `takes` some of the
    problem's arrays by name gets an empty one for any that the call lacks.
    """
    launch = None

    def run(*views: View) -> int:
        nonlocal launch
        if launch is None:
            given = [Operand(n, stored(view.dtype), (view.size,)) for n, view in enumerate(views)]
            absent = Operand(0, stored(BOOL), (0,))
            named = [absent if number is None else given[number] for number in problem.find(*takes)]
            arguments = np.arange(tasks).view(PerTask), *(named or given), *constants
            launch = launcher([Call(kernel, arguments)], (tasks,), in_parallel(problem))
        return launch(*views)

    return run


def launcher(
    calls: Sequence[Call], grid: Shape, parallel: bool, scratch: int = 0, most_threads: int = 2**16
) -> Callable[..., int]:
    """Give a function of some views that makes the `calls` for each task of a `grid`.

    It returns the sum of what the kernels return. Each thread gets `scratch` bytes.
    """
    kernels, tasks = tuple(call.kernel for call in calls), math.prod(grid)
    most_threads = min(most_threads, tasks, numba.config.NUMBA_NUM_THREADS) if parallel else 1
    scratch = -(-scratch // CACHE_LINE) * CACHE_LINE
    program: tuple[np.ndarray, ...] = ()

    def run(*views: View) -> int:
        nonlocal program
        program = program or _assemble(calls, grid)  # not sooner, since planning compiles nothing
        addresses: Shape = ()
        for view in views:
            addresses += (view.pointer,)
        addresses += _NO_ADDRESSES[len(views) :]
        threads = min(most_threads, settings.most_threads) if most_threads > 1 else 1
        arguments = *program, addresses, scratch, False, threads, 0, threads
        total: int = cpu.run(run_tasks, arguments, threads > 1, kernels)
        if total < 0:  # an exception cannot leave a parallel loop, so meet it again on one thread
            alone = *program, addresses, scratch, True, 1, 0, 1
            total = cpu.run(run_tasks, alone, False, kernels)
        return total

    return run


@njit(parallel=True)
def run_tasks(
    template: np.ndarray,
    pointers: np.ndarray,
    per_task: np.ndarray,
    addresses: tuple[int, ...],
    scratch: int,
    raising: bool,
    shares: int,
    first: int,
    stop: int,
) -> int:
    """Cut the tasks into equal `shares`, one for each thread, and run those from `first` on."""
    # A thread's words, and then its scratch. In the loop, a failure to allocate would be lost.
    memory = np.empty((stop - first, len(template) + (scratch + 2 * CACHE_LINE) // 8), np.int64)
    tasks, total = len(per_task) - 1, 0
    for share in prange(first, stop):
        own, words = (share * tasks // shares, (share + 1) * tasks // shares), memory[share - first]
        total += _run_share(template, pointers, per_task, addresses, words, own, raising)
    return total


@register_jitable(_nrt=False)
def _run_share(
    template: np.ndarray,
    pointers: np.ndarray,
    per_task: np.ndarray,
    addresses: tuple[int, ...],
    words: np.ndarray,
    tasks: tuple[int, int],
    raising: bool,
) -> int:
    """`_assemble` describes the three tables."""
    start = np.int64(words.ctypes.data)
    scratch = (start + 8 * len(template) + CACHE_LINE) & -CACHE_LINE
    for word in range(len(template)):
        words[word] = template[word]
    for row in range(len(pointers)):
        word, array = pointers[row, 0], pointers[row, 1]
        words[word] += scratch if array == SCRATCH else addresses[array]
    total = 0
    for task in range(tasks[0], tasks[1]):
        for column in range(per_task.shape[1]):
            words[per_task[-1, column]] = per_task[task, column]
        call = 0
        while call < len(template):
            result = _enter(words[call + 1], start + 8 * (call + 2), raising)
            if result < 0:
                return result
            total += result
            call += words[call]
    return total


@intrinsic
def _enter(typing, entry, words, raising):
    """Give what the function at `entry` returns. If it raises, raise too, or give `_FAILED`."""

    def emit(context, builder, signature, arguments):
        entry, words, raising = arguments
        convention = context.call_conv
        function = builder.inttoptr(entry, convention.get_function_type(*_ENTRY).as_pointer())
        status, result = convention.call_function(builder, function, *_ENTRY, [words])
        with builder.if_then(builder.and_(status.is_error, raising), likely=False):
            convention.return_status_propagate(builder, status)
        return builder.select(status.is_error, _WORD(_FAILED), result)  # None counts as 0

    return types.int64(types.int64, types.int64, types.boolean), emit


class _Word(NamedTuple):
    value: int | float | PerTask
    array: int = _NO_ARRAY  # whose address is added to the value


def _assemble(calls: Sequence[Call], grid: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compile the kernels, and give the three tables from which a thread makes its words.

    The first holds every word. A call's words are their own number, the address of its entry, that
    of its kernel, and its arguments. The second lists the words that point into an array, each with
    that array's number. The third has a row of values for each task, and a last row that says which
    words they are for.
    """
    words: list[_Word] = []
    for kernel, arguments in calls:
        own: list[_Word] = []
        signature = tuple(_spell(argument, own) for argument in arguments)
        entry = _entry(tuple(isinstance(word.value, float) for word in own))
        words += map(_Word, (len(own) + 3, entry, cpu.address_of(kernel, signature)))
        words += own

    varying = [number for number, word in enumerate(words) if isinstance(word.value, PerTask)]
    per_task = np.empty((math.prod(grid) + 1, len(varying)), np.int64)
    for column, number in enumerate(varying):
        per_task[:-1, column].reshape(grid)[...] = words[number].value
        per_task[-1, column], words[number] = number, _Word(0)
    kinds = "".join("d" if isinstance(word.value, float) else "q" for word in words)
    template = np.frombuffer(bytearray(struct.pack(kinds, *(word.value for word in words))), "i8")
    pointers = [(n, word.array) for n, word in enumerate(words) if word.array != _NO_ARRAY]
    return template, np.array(pointers, np.int64).reshape(-1, 2), per_task


def _spell(argument: object, words: list[_Word]) -> types.Type:
    """Add the words in which Numba passes an argument, and give its type."""
    if isinstance(argument, PerTask):
        words.append(_Word(argument if argument.size > 1 else argument.item()))
        return types.int64
    if isinstance(argument, Operand | np.ndarray):
        if isinstance(argument, Operand):
            data = _Word(argument.offset, argument.array)
        else:
            assert argument.flags.c_contiguous
            data = _Word(argument.ctypes.data)
        shape, itemsize = argument.shape, argument.dtype.itemsize
        strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        owners = 0, 0  # none, so no references are counted
        words += map(_Word, (*owners, math.prod(shape), itemsize))
        words += data, *map(_Word, (*shape, *strides))
        return _array_type(argument.dtype, len(shape))
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types(
            [_spell(part, words) for part in argument], type(argument)
        )
    if isinstance(argument, float | np.floating):
        words.append(_Word(float(argument)))
        return types.float64
    words.append(_Word(operator.index(argument)))  # type: ignore[arg-type]
    return types.int64


@functools.cache
def _array_type(dtype: np.dtype, rank: int) -> types.Array:
    """Numba takes long to translate a record type, and each new plan asks for the same ones."""
    return types.Array(numba.from_dtype(dtype), rank, "C")


@functools.cache
@global_compiler_lock
def _entry(are_floats: tuple[bool, ...]) -> int:
    """Make the machine code that loads a kernel's address and arguments, and calls it."""
    context = cpu_target.target_context
    module = context.create_module("entry")
    name = "enter_" + "".join("f" if is_float else "i" for is_float in are_floats)
    function = ir.Function(module, context.call_conv.get_function_type(*_ENTRY), name)
    builder = ir.IRBuilder(function.append_basic_block())
    *for_results, words = function.args

    def load(number: int, kind: ir.Type) -> ir.Value:
        return builder.load(
            builder.inttoptr(builder.add(words, _WORD(8 * number)), kind.as_pointer())
        )

    arguments = list(for_results)
    for number, is_float in enumerate(are_floats, start=1):
        arguments.append(load(number, ir.DoubleType() if is_float else _WORD))
    kernel_type = ir.FunctionType(function.ftype.return_type, [each.type for each in arguments])
    builder.ret(builder.call(load(0, kernel_type.as_pointer()), arguments))
    library = context.codegen().create_library(name)
    library.add_ir_module(module)
    return library.get_pointer_to_function(name)
