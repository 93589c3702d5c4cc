"""Loading and storing several channels at once.

A GPU spends the same few instructions on a load of 16 bytes as on one of 2, and finds a window
once for all the channels that it gets. So where channels lie side by side, a thread takes a *pack*
of them, and kernels count in packs where they would count in elements.

`parts` is ``tuple(range(pack))``, because the length of a tuple is known to the compiler.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from ..._engine.arrays.views import ALIGNMENT
from ..._engine.problem import KernelProblem

MOST = 8  # elements in a pack, each of which takes a register or two
_LANE = ir.IntType(32)


def pack_size(problem: KernelProblem) -> int:
    """Give the most channels that divide their number and fit one load from each array."""
    pack = min(ALIGNMENT // max(dtype.itemsize for dtype in problem.arrays.values()), MOST)
    return int(np.gcd(problem.inner, pack)) if problem.aligned else 1


def load_pack(array: Any, at: int, parts: tuple[int, ...]) -> Any:
    return tuple(array[int(at) * len(parts) + part] for part in parts)


def zero_pack(array: Any, parts: tuple[int, ...]) -> Any:
    return (0,) * len(parts)


def store_pack(array: Any, at: int, values: Any, parts: tuple[int, ...]) -> None:
    for part in parts:
        array[int(at) * len(parts) + part] = values[part]


def _address(context: Any, builder: Any, signature: Any, given: Any, count: int) -> tuple[Any, ...]:
    """Give a pointer to a pack, its bytes, and each element's word and its place in that.

    The pack is a vector of whole words, since the compiler would split a vector of 16-bit numbers.
    """
    bits = signature.args[0].dtype.bitwidth
    word = ir.IntType(min(max(bits, 32), bits * count))
    kind = ir.VectorType(word, count * bits // word.width)
    at = context.cast(builder, given[1], signature.args[1], types.int64)
    places = [divmod(part * bits, word.width) for part in range(count)]
    address = builder.gep(builder.bitcast(given[0], kind.as_pointer()), [at])
    return address, count * bits // 8, [(_LANE(number), word(shift)) for number, shift in places]


@intrinsic
def _load(typing: Any, array: Any, at: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, size, places = _address(context, builder, signature, given, len(parts))
        pack, values = builder.load(address, align=size), []
        for word, shift in places:
            bits = builder.lshr(builder.extract_element(pack, word), shift)
            bits = builder.trunc(bits, ir.IntType(array.dtype.bitwidth))
            values.append(builder.bitcast(bits, context.get_value_type(array.dtype)))
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(array.dtype, len(parts))(array, at, parts), emit


@intrinsic
def _store(typing: Any, array: Any, at: Any, values: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, size, places = _address(context, builder, signature, given, len(parts))
        first = context.make_array(values)(context, builder, given[2]).data
        pack = address.type.pointee(None)
        for part, (word, shift) in enumerate(places):
            value = builder.load(builder.gep(first, [_LANE(part)]))
            value = context.cast(builder, value, values.dtype, array.dtype)
            bits = builder.zext(
                builder.bitcast(value, ir.IntType(array.dtype.bitwidth)), shift.type
            )
            bits = builder.or_(builder.extract_element(pack, word), builder.shl(bits, shift))
            pack = builder.insert_element(pack, bits, word)
        builder.store(pack, address, align=size)

    return types.none(array, at, values, parts), emit


@intrinsic
def _zeros(typing: Any, array: Any, parts: Any) -> Any:
    pack = types.UniTuple(array.dtype, len(parts))
    return pack(array, parts), lambda context, *_: context.get_value_type(pack)(None)


@overload(zero_pack)
def _zero_pack(array, parts):  # type: ignore[no-untyped-def]
    return lambda array, parts: _zeros(array, parts)


@overload(load_pack)
def _load_pack(array, at, parts):  # type: ignore[no-untyped-def]
    if len(parts) == 1:
        return lambda array, at, parts: (array[at],)
    return lambda array, at, parts: _load(array, at, parts)


@overload(store_pack)
def _store_pack(array, at, values, parts):  # type: ignore[no-untyped-def]
    def store_one(array, at, values, parts):  # type: ignore[no-untyped-def]
        array[at] = values[0]

    return (
        store_one
        if len(parts) == 1
        else lambda array, at, values, parts: _store(array, at, values, parts)
    )
