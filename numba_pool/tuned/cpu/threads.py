"""Running the tasks of a tuned CPU kernel on Numba's threads.

A tuned kernel is ``kernel(task, *arguments)``: serial code for one task, whose arguments are flat
arrays, ints and floats. Wrapping each in its own `prange` would have Numba optimise it five times
over, which takes ten seconds. So one `prange` serves many, and calls them by address. It is given
its arrays as addresses too, so a call needs no NumPy array for a tensor.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ..._engine.arrays.dtypes import BOOL, FLOAT16
from ..._engine.arrays.rounding import stored
from ..._engine.arrays.views import NOTHING, View
from ..._engine.devices import cpu
from ..._engine.problem import KernelProblem

PARALLEL_WORK = 2**17  # elements, below which waking threads takes longer than they save

_FLOAT16_RECORD = np.dtype([("float16", np.uint16)])  # Numba has no float16, but `simd` reads this
_ABSENT = NOTHING.view(BOOL)
_WORD = ir.IntType(64)
_EACH = 3  # words for an argument: an array's address, length and item size, or a number's bits
_KINDS = {"a": types.uint8[::1], "i": types.int64, "f": types.float64}


def in_parallel(problem: KernelProblem) -> bool:
    """An element that is read again, by another window, counts half."""
    each = max(math.prod(problem.windows.shape), problem.windows.reads // 2)
    return problem.planes * each >= PARALLEL_WORK


def runner(
    problem: KernelProblem, kernel: Any, tasks: int, *constants: Any, takes: Sequence[str] = ()
) -> Callable[..., int]:
    """Give a function that runs every task on its views, flattened, and then the `constants`.

    It returns the sum of what the tasks return. The views' types and sizes must not change. A
    kernel that `takes` some arrays by name gets an empty one for any that the call lacks, and its
    output as the type that it is stored in.
    """
    parallel, places = tasks > 1 and in_parallel(problem), problem.find(*takes)
    pick = operator.itemgetter(*[-1 if at is None else at for at in places]) if takes else None
    bound: Any = None

    def run(*views: View) -> int:
        nonlocal bound
        views = pick((*views, _ABSENT)) if pick else views
        if bound is None:  # planning compiles nothing
            named = zip(takes or [""] * len(views), views, strict=True)
            seen = [v.view(stored(v.dtype)) if name == "output" else v for name, v in named]
            bound = _bind(kernel, (*seen, *constants))
        addresses = tuple([view.pointer for view in views])
        return cpu.run(bound[0], (bound[1], addresses, 0, tasks), parallel, kernel)

    return run


def _bind(kernel: Any, arguments: tuple[Any, ...]) -> tuple[Any, np.ndarray]:
    """Compile a kernel. Give the loop that can call it, and the words that spell that call."""
    signature, kinds, words = [types.int64], "", []
    for argument in arguments:
        if isinstance(argument, View | np.ndarray):
            dtype = _FLOAT16_RECORD if argument.dtype == FLOAT16 else argument.dtype
            kinds += "a"
            signature.append(types.Array(numba.from_dtype(dtype), 1, "C"))
            address = 0 if isinstance(argument, View) else argument.ctypes.data
            words += [address, argument.size, dtype.itemsize]
        else:
            kinds += "f" if isinstance(argument, float) else "i"
            signature.append(_KINDS[kinds[-1]])
            packed = struct.pack("d" if kinds[-1] == "f" else "q", argument)
            words += [*struct.unpack("q", packed), 0, 0]
    return _loop(kinds), np.array([*words, cpu.address_of(kernel, tuple(signature))], np.int64)


@functools.cache
def _loop(kinds: str) -> Any:
    """Make the loop for kernels that take these kinds of argument: arrays, ints and floats."""

    @intrinsic
    def call(typing: Any, task: Any, words: Any, raising: Any) -> Any:
        """Give what the kernel returns. If it raises, raise too, or else give -1."""

        def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
            data = context.make_array(words)(context, builder, given[1]).data

            def word(place: int) -> Any:
                return builder.load(builder.gep(data, [_WORD(place)]))

            taken, values = [types.int64, *map(_KINDS.get, kinds)], [given[0]]
            for place, kind in enumerate(taken[1:]):
                value, length, size = (word(_EACH * place + part) for part in range(_EACH))
                if isinstance(kind, types.Array):  # all flat arrays are passed in the same way
                    array = context.make_array(kind)(context, builder)
                    first = builder.inttoptr(value, array.data.type)
                    populate_array(array, first, [length], [size], size, None)
                    values.append(array._getvalue())
                else:
                    values.append(builder.bitcast(value, context.get_value_type(kind)))
            convention = context.call_conv
            pointer = convention.get_function_type(types.int64, taken).as_pointer()
            kernel = builder.inttoptr(word(_EACH * len(kinds)), pointer)
            # A kernel that returns None leaves a result of 0.
            status, result = convention.call_function(builder, kernel, types.int64, taken, values)
            with builder.if_then(builder.and_(status.is_error, given[2]), likely=False):
                convention.return_status_propagate(builder, status)
            return builder.select(status.is_error, _WORD(-1), result)

        return types.int64(types.int64, words, types.boolean), emit

    @njit(parallel=True)
    def share_out(template: np.ndarray, addresses: tuple[int, ...], start: int, stop: int) -> int:
        words = np.empty(len(template), np.int64)
        for place in range(len(words)):
            words[place] = template[place]
        for place in range(len(addresses)):
            words[_EACH * place] = addresses[place]
        total = failures = 0
        for task in prange(start, stop):
            result = call(task, words, False)
            total += result
            failures += result < 0
        if failures:  # an exception cannot leave a parallel loop, so meet it again here
            total = 0
            for task in range(start, stop):
                total += call(task, words, True)
        return total

    return share_out
