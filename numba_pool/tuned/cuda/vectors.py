"""Vector loads and stores, which move several neighbouring channels in one instruction.

A load of 16 bytes costs a GPU as few instructions as one of 2, and a thread finds its window once
for all the channels that it gets. Offsets then count vectors, and not elements.

`channels` is ``tuple(range(vector))``, because the compiler knows the length of a tuple. The two
Python functions say what happens, and run in the simulator. The rest is for a real GPU.
"""

import math
from collections.abc import Iterable

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from ..._engine.arrays.views import ALIGNMENT
from ..._engine.problem import KernelProblem
from ...reducers import Number

LONGEST = 8  # channels in a vector, each of which takes a register or two
_INT32 = ir.IntType(32)


def vector_length(problem: KernelProblem, dtypes: Iterable[np.dtype]) -> int:
    """Give the most channels that divide their number, and fit one load of each of these types."""
    fitting = min(ALIGNMENT // max(dtype.itemsize for dtype in dtypes), LONGEST)
    return math.gcd(problem.inner, fitting) if problem.aligned else 1


def channels_per_thread(problem: KernelProblem) -> int:
    """Channels can share a tap only if they have no weights or fractional windows of their own."""
    if "second" in problem.arrays or "samples" in problem.arrays:
        return 1
    return vector_length(problem, problem.arrays.values())


def load_vector(array: np.ndarray, offset: int, channels: tuple[int, ...]) -> tuple[Number, ...]:
    return tuple(array[int(offset) * len(channels) + channel] for channel in channels)


def store_vector(
    array: np.ndarray, offset: int, values: np.ndarray, channels: tuple[int, ...]
) -> None:
    for channel in channels:
        array[int(offset) * len(channels) + channel] = values[channel]


def _locate(context, builder, signature, arguments, count):  # type: ignore[no-untyped-def]
    """Give a pointer to a vector, its size in bytes, and each channel's word and shift in it.

    It is loaded as whole words, since the compiler would split a vector of 16-bit numbers.
    """
    bits = signature.args[0].dtype.bitwidth
    word = ir.IntType(min(max(bits, 32), bits * count))
    words = ir.VectorType(word, count * bits // word.width)
    offset = context.cast(builder, arguments[1], signature.args[1], types.int64)
    pointer = builder.gep(builder.bitcast(arguments[0], words.as_pointer()), [offset])
    fields = [divmod(channel * bits, word.width) for channel in range(count)]
    return pointer, count * bits // 8, [(_INT32(index), word(shift)) for index, shift in fields]


@intrinsic
def _load(typing_context, array, offset, channels):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        pointer, size, fields = _locate(context, builder, signature, arguments, len(channels))
        words, values = builder.load(pointer, align=size), []
        for index, shift in fields:
            bits = builder.lshr(builder.extract_element(words, index), shift)
            bits = builder.trunc(bits, ir.IntType(array.dtype.bitwidth))
            values.append(builder.bitcast(bits, context.get_value_type(array.dtype)))
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(array.dtype, len(channels))(array, offset, channels), emit


@intrinsic
def _store(typing_context, array, offset, values, channels):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        pointer, size, fields = _locate(context, builder, signature, arguments, len(channels))
        first = context.make_array(values)(context, builder, arguments[2]).data
        words = pointer.type.pointee(None)
        for channel, (index, shift) in enumerate(fields):
            value = builder.load(builder.gep(first, [_INT32(channel)]))
            value = context.cast(builder, value, values.dtype, array.dtype)
            bits = builder.bitcast(value, ir.IntType(array.dtype.bitwidth))
            bits = builder.shl(builder.zext(bits, shift.type), shift)
            word = builder.or_(builder.extract_element(words, index), bits)
            words = builder.insert_element(words, word, index)
        builder.store(words, pointer, align=size)

    return types.none(array, offset, values, channels), emit


@overload(load_vector, strict=False)
def _compile_load_vector(array, offset, channels):  # type: ignore[no-untyped-def]
    if len(channels) == 1:
        return lambda array, offset, channels: (array[offset],)
    return lambda array, offset, channels: _load(array, offset, channels)


@overload(store_vector, strict=False)
def _compile_store_vector(array, offset, values, channels):  # type: ignore[no-untyped-def]
    def store_one(array, offset, values, channels):  # type: ignore[no-untyped-def]
        array[offset] = values[0]

    if len(channels) == 1:
        return store_one
    return lambda array, offset, values, channels: _store(array, offset, values, channels)
