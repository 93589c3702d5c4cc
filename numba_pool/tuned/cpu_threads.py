"""Running the tasks of a tuned CPU kernel on Numba's threads.

A tuned kernel is ``kernel(task, *arguments)``: serial code for one task, whose arguments are flat
arrays, ints and floats. Wrapping each in its own `prange` would have Numba optimise it five times
over, which takes ten seconds. So there is one `prange` for all, and it calls them by address.
"""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .. import _cpu, launch
from .._control import record
from .._dtypes import FLOAT16, HALVES
from .._problem import Problem

_FLOAT16_RECORD = np.dtype([("float16", np.uint16)])
_WORD = ir.IntType(64)


def runner(problem: Problem, kernel: Any, tasks: int, *constants: Any) -> Callable[..., int]:
    """Give a function that runs every task on its arrays, flattened, and then the `constants`.

    It returns the sum of what the tasks return.
    """
    interleaved, windows = problem.interleaved, problem.windows
    work = problem.batches * problem.channels * max(math.prod(windows.shape), windows.reads // 4)
    as_they_are = not interleaved and FLOAT16 not in problem.dtypes  # small calls feel the rest
    # Numba names a record by a counter, so in the cache the two 16-bit floats could look alike.
    tag = " ".join(str(dtype) for dtype in problem.dtypes if dtype in HALVES)
    addresses: list[int] = []

    def run(*arrays: np.ndarray) -> int:
        if as_they_are:
            arguments = (*map(np.ndarray.ravel, arrays), *constants)
        else:
            arguments = (*[_flat(array, interleaved) for array in arrays], *constants)
        if tasks > 1 and work >= launch.PARALLEL_SIZE:
            if not addresses:
                addresses[:] = _addresses(kernel, arguments, tag)
            words = np.array([addresses[1], *_words(arguments)], np.int64)
            total, failures = _cpu.run(_share_out, (addresses[0], words, tasks), True, kernel)
            if not failures:
                return total
            # An exception cannot leave a parallel loop. Meet it again here.
        record(kernel, None, None)
        total = 0
        for task in range(tasks):
            total += _cpu.call(kernel, False, (task, *arguments), tag) or 0
        return total

    return run


def _flat(array: np.ndarray, interleaved: bool) -> np.ndarray:
    """See an array as its memory. Numba has no float16, so that becomes a record for `simd`."""
    if interleaved and array.ndim == 5:
        array = array.transpose(0, 2, 3, 4, 1)
    return array.ravel().view(_FLOAT16_RECORD) if array.dtype == FLOAT16 else array.ravel()


def _words(arguments: tuple[Any, ...]) -> list[int]:
    """Spell each argument as two int64: an array's address and length, or a number's bits."""
    words: list[int] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            words += argument.ctypes.data, argument.size
        else:
            code = "d" if isinstance(argument, float) else "q"
            words += *struct.unpack("q", struct.pack(code, argument)), 0
    return words


def _addresses(kernel: Any, arguments: tuple[Any, ...], tag: str) -> tuple[int, int]:
    """Give the address of a function that calls a kernel of this signature, and the kernel's."""
    compiled = _cpu.compiled(kernel, (0, *arguments), tag)  # a task may be done twice
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _caller(compiled.signature, compiled.library).address, address


@functools.cache
def _caller(signature: Any, keep_alive: Any) -> Any:
    """Compile ``caller(task, words)``, which gives what the kernel returns, or -1 if it raised."""

    @intrinsic
    def call_kernel(typing: Any, task: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
            def word(place: int) -> Any:
                return builder.load(builder.gep(given[1], [_WORD(place)]))

            values = [given[0]]
            for place, kind in enumerate(signature.args[1:]):
                value, length = word(2 * place + 1), word(2 * place + 2)
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder)
                    size = _WORD(context.get_abi_sizeof(array.data.type.pointee))
                    data = builder.inttoptr(value, array.data.type)
                    populate_array(array, data, [length], [size], size, None)
                    values.append(array._getvalue())
                else:
                    values.append(builder.bitcast(value, context.get_value_type(kind)))
            convention, kinds = context.call_conv, (signature.return_type, signature.args)
            kernel = builder.inttoptr(word(0), convention.get_function_type(*kinds).as_pointer())
            status, result = convention.call_function(builder, kernel, *kinds, values)
            result = _WORD(0) if signature.return_type == types.none else result
            return builder.select(status.is_error, _WORD(-1), result)

        return types.int64(task, words), emit

    return numba.cfunc("int64(int64, CPointer(int64))")(
        lambda task, words: call_kernel(task, words)
    )


@intrinsic
def _call_address(typing: Any, address: Any, task: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        data = context.make_array(words)(context, builder, given[2]).data
        kind = ir.FunctionType(_WORD, [_WORD, data.type])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), [given[1], data])

    return types.int64(types.int64, types.int64, words), emit


@njit(parallel=True)
def _share_out(caller: int, words: np.ndarray, tasks: int) -> tuple[int, int]:
    total = failures = 0
    for task in prange(tasks):
        result = _call_address(caller, task, words)
        total += result
        failures += result < 0
    return total, failures
