"""Integer arithmetic at the width that a GPU is fast at.

A GPU has 32-bit registers, and divides in software. Numba does all integer arithmetic in 64 bits,
but if each result is cast back to int32, the compiler drops the upper halves. So a kernel is
compiled for an `index_type`, and the helpers here keep the type of the number that they are given.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from ..._engine.arrays.dtypes import like

Index = Any  # an int32 or an int64, whichever the kernel was compiled for
ScalarType = Any  # a NumPy scalar type, which a kernel calls to cast a number
IndexType = ScalarType
Item = TypeVar("Item")

int32: IndexType = np.int32
int64: IndexType = np.int64
uint32: IndexType = np.uint32  # indexing shared memory with it spares the test for a negative index


def index_type(largest: int) -> IndexType:
    """Choose the type for numbers up to `largest`, leaving room for a block's spare threads."""
    return np.int32 if largest < 2**31 - 2**20 else np.int64


@register_jitable
def divide(number: Index, divisor: Index) -> tuple[Index, Index]:
    """Do `divmod` for numbers that are not negative. Unsigned division is the cheaper kind."""
    if isinstance(number, np.int32):
        quotient = like(np.uint32(number) // np.uint32(divisor), number)
    else:
        quotient = like(np.uint64(number) // np.uint64(divisor), number)
    return quotient, like(number - quotient * divisor, number)


@register_jitable
def is_within(index: Index, size: int) -> bool:
    """Do ``0 <= index < size`` in one comparison. Read as unsigned, a negative number is huge."""
    if isinstance(index, np.int32):
        return uint32(index) < uint32(size)
    return bool(np.uint64(index) < np.uint64(size))


class Divisor(NamedTuple):
    """A divisor that is known before the launch, with its reciprocal.

    For numbers below 2**31, dividing by it is exactly the same as multiplying and then shifting
    (Granlund and Montgomery). That takes two instructions, where a division takes twenty.
    """

    value: int
    multiplier: int
    shift: int

    @classmethod
    def of(cls, value: int) -> "Divisor":
        shift = 31 + (value - 1).bit_length()
        return cls(value, -(-(1 << shift) // value), shift)


@register_jitable
def divide_by_constant(number: Index, divisor: Divisor) -> tuple[Index, Index]:
    if not isinstance(number, np.int32):
        return divide(number, divisor.value)
    product = np.uint64(np.uint32(number)) * np.uint64(np.uint32(divisor.multiplier))
    quotient = like(product >> np.uint64(divisor.shift), number)
    return quotient, like(number - quotient * divisor.value, number)


class Digit(NamedTuple):
    """One axis of a row-major numbering. Its index is ``number // weight % base``."""

    weight: Divisor
    base: Divisor

    @classmethod
    def of(cls, weight: int, base: int) -> "Digit":
        return cls(Divisor.of(weight), Divisor.of(base))


@register_jitable
def index_along(number: Index, digit: Digit) -> Index:
    """Find a thread's or an element's index along one axis, from its number.

    >>> int(index_along(np.int32(4721), Digit.of(100, 10)))
    7
    """
    return divide_by_constant(divide_by_constant(number, digit.weight)[0], digit.base)[1]


def narrow(offset: Index) -> Index:
    """Return an offset unchanged, but keep an int32 in one register until it indexes an array.

    Otherwise the compiler merges the cast to 32 bits with the widening for the address, and takes
    seven instructions instead of one. It cannot see through the inline assembly here.
    """
    return offset


@intrinsic
def _move_32_bits(typing_context, offset):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(32)])
        return builder.asm(kind, "mov.b32 $0, $1;", "=r,r", arguments, side_effect=False)

    return offset(offset), emit


@overload(narrow)
def _compile_narrow(offset):  # type: ignore[no-untyped-def]
    if offset in (types.int32, types.uint32):
        return lambda offset: _move_32_bits(offset)
    return lambda offset: offset


def item(values: tuple[Item, ...], index: int) -> Item:
    """Give ``values[index]``, in a loop that the compiler is meant to unroll.

    Numba checks a tuple's index, and the compiler does not unroll a loop that may end by raising.
    The loop's local arrays would then lie in memory, and not in registers.
    """
    return values[index]


@intrinsic
def _select(typing_context, values, index):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        given, wanted = arguments
        found = builder.extract_value(given, 0)
        for number in range(1, len(values)):
            is_wanted = builder.icmp_signed("==", wanted, wanted.type(number))
            found = builder.select(is_wanted, builder.extract_value(given, number), found)
        return found

    return values.dtype(values, index), emit


@overload(item, strict=False)
def _compile_item(values, index):  # type: ignore[no-untyped-def]
    return lambda values, index: _select(values, index)
