"""The few things that a plain Numba loop cannot say, each written in LLVM's own terms.

An *intrinsic* is a function that emits LLVM instructions where it is called. None of these changes
a result: each has a plain meaning, which its docstring gives, and only reaches it sooner.
"""

# mypy: allow-untyped-defs

import operator
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from ..._engine.arrays.dtypes import FLOAT16, encoder
from ..._engine.arrays.rounding import reader, to_float16
from ...reducers import Number
from ..exchanges import exchanges

_INT32 = ir.IntType(32)
# Which instructions the processor that Numba compiles for has.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_F16C, HAS_AVX512 = "+f16c" in _FEATURES, "+avx512bw" in _FEATURES


# ---- 16-bit floats, which Numba lacks. Kernels get them as uint16, and compute in float32.


@intrinsic
def _widen_float16(typing, bits):
    def emit(context, builder, signature, arguments):
        return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), emit


@intrinsic
def _narrow_to_float16(typing, value):
    def emit(context, builder, signature, arguments):
        return builder.bitcast(builder.fptrunc(arguments[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), emit


@register_jitable
def _round_to_float16(value: Number) -> np.uint16:
    return to_float16(np.float32(value), 0)


def loader(dtype: np.dtype) -> Callable[[Number], Number]:
    """Give ``load(element)``, which turns an element of a kernel's array into a number.

    A 16-bit float becomes a float32, and a bool becomes 0 or 1. Other types stay as they are.
    """
    # Without the F16C instructions, LLVM would call a routine that Numba does not link.
    return _widen_float16 if dtype == FLOAT16 and HAS_F16C else reader(dtype)


def storer(dtype: np.dtype) -> Callable[[Number], Number]:
    """Give ``store(number)``, which rounds a float32 to a 16-bit float. Other types stay."""
    if dtype == FLOAT16:
        return _narrow_to_float16 if HAS_F16C else _round_to_float16
    return encoder(dtype)


# ---- Loops


@intrinsic
def simd_range(typing, length):
    """Give ``range(length)`` for an innermost loop whose iterations do not depend on one another.

    This is OpenMP's ``#pragma omp simd``. LLVM still vectorises the loop by itself, but need not
    check first that the arrays are apart, and makes one copy of the loop's body instead of five.
    The index is a uint64, which spares Numba's test for a negative one.
    """
    return _annotated_range(masked=False)


@intrinsic
def masked_simd_range(typing, length):
    """The same for short rows. With AVX-512, the last vector is masked, so no scalar loop follows.

    Working out the mask costs every vector a few instructions.
    """
    return _annotated_range(masked=HAS_AVX512)


def _annotated_range(masked: bool):
    def emit(context, builder, signature, arguments):
        _annotate_next_loop(builder, masked)
        return context.get_function(range, signature)(builder, arguments)

    return types.unsigned_range_state64_type(types.uint64), emit


def _annotate_next_loop(builder: ir.IRBuilder, masked: bool) -> None:
    """Wait for Numba to close the loop by jumping back, and attach LLVM's hints to that jump."""
    module, blocks = builder.module, builder.function.blocks
    earlier = {block for block in blocks if block.is_terminated} | {builder.block}

    def branch(target: ir.Block) -> ir.Instruction:
        jump = ir.IRBuilder.branch(builder, target)
        if target.is_terminated and target is not jump.parent:
            del builder.branch
            accesses = _Distinct(module)
            for block in set(blocks) - earlier:
                for step in block.instructions:
                    if isinstance(step, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                        step.set_metadata("llvm.access.group", accesses)
            hints = [
                ["llvm.loop.parallel_accesses", accesses],
                ["llvm.loop.interleave.count", _INT32(1)],
                ["llvm.loop.unroll.disable"],
                ["llvm.loop.vectorize.predicate.enable", ir.IntType(1)(masked)],
            ]
            loop = _Distinct(module)
            loop.operands = loop, *map(module.add_metadata, hints)
            jump.set_metadata("llvm.loop", loop)
        return jump

    builder.branch = branch


class _Distinct(ir.MDValue):
    """A node of metadata that LLVM must not merge with others that read the same."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __init__(self, module: ir.Module) -> None:
        super().__init__(module, [], name=str(len(module.metadata)))

    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)


# ---- Sorting


@intrinsic
def take(typing, array, start, offsets):
    """Give ``tuple(array[start + offset] for offset in offsets)``."""
    result = types.UniTuple(array.dtype, len(offsets))

    def emit(context, builder, signature, arguments):
        get = context.get_function(operator.getitem, array.dtype(array, start))
        indices = [builder.add(arguments[1], n) for n in unpack_tuple(builder, arguments[2])]
        return context.make_tuple(
            builder, result, [get(builder, (arguments[0], i)) for i in indices]
        )

    return result(array, start, offsets), emit


@intrinsic
def sorted_tuple(typing, keys):
    """Give ``tuple(sorted(keys))`` for unsigned integers, by a sorting network without a loop."""

    def emit(context, builder, signature, arguments):
        values = unpack_tuple(builder, arguments[0])
        for low, high in exchanges(len(values)).tolist():
            one, other = values[low], values[high]
            in_order = builder.icmp_unsigned("<", one, other)
            values[low] = builder.select(in_order, one, other)
            values[high] = builder.select(in_order, other, one)
        return context.make_tuple(builder, keys, values)

    return keys(keys), emit


@intrinsic
def count_bits(typing, word):
    """Give ``word.bit_count()`` for a uint64."""
    return types.int64(types.uint64), lambda context, builder, _, given: builder.ctpop(given[0])
