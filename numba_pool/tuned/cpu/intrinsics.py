"""The few things that a plain Numba loop cannot say, each written in LLVM's own terms.

An *intrinsic* is a function that emits LLVM instructions where it is called. None of these changes
a result: each has a plain meaning, which its docstring gives, and only reaches it sooner.
"""

# mypy: allow-untyped-defs

import functools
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
VECTOR_BYTES = 64 if HAS_AVX512 else 32

Hints = tuple[tuple[str, int | None], ...]  # each of LLVM's names for a hint, with its value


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


@functools.cache
def vector_range(width: int = 0, masked: bool = False) -> Callable[[int], range]:
    """Give a `range` for an innermost loop whose iterations do not depend on one another.

    This is OpenMP's ``#pragma omp simd``. LLVM still vectorises the loop by itself, but need not
    check first that the arrays are apart, and makes one copy of the loop's body instead of five.
    The index is a uint64, which spares Numba's test for a negative one.

    `width` is the number of iterations in a vector. Left to itself, LLVM goes by the widest type in
    the loop. If the loop is `masked`, and the processor has AVX-512, no scalar loop follows for the
    last few iterations. That suits short rows, but costs every vector a few instructions.
    """
    hints = {
        "parallel_accesses": None,
        "interleave.count": 1,
        "unroll.disable": None,
        "vectorize.width": width,
        "vectorize.predicate.enable": int(masked and HAS_AVX512),
    }
    return _hinted_range(types.uint64, tuple(hints.items()))


def _hinted_range(index: types.Integer, hints: Hints) -> Callable[[int], range]:
    @intrinsic
    def hinted_range(typing, length):
        def emit(context, builder, signature, arguments):
            _hint_next_loop(builder, hints)
            return context.get_function(range, signature)(builder, arguments)

        return types.RangeType(index)(index), emit

    return hinted_range


simd_range, masked_simd_range = vector_range(), vector_range(masked=True)
# This is ``#pragma unroll``. LLVM only vectorises an innermost loop, so any inside that must go.
unrolled_range = _hinted_range(types.int64, (("unroll.full", None),))


def _hint_next_loop(builder: ir.IRBuilder, hints: Hints) -> None:
    """Watch Numba emit the loop. LLVM's hints belong on the jump back to its first block."""
    module, blocks, branch = builder.module, builder.function.blocks, builder.branch
    earlier = {block for block in blocks if block.is_terminated} | {builder.block}
    to_come = set(blocks) - earlier
    entered: list[ir.Block] = []
    loop, accesses = _Distinct(module), _Distinct(module)
    loop.operands = (loop,)
    for name, number in hints:
        values = [] if number is None else [_INT32(number)]
        values = [accesses] if name == "parallel_accesses" else values
        loop.operands += (module.add_metadata([f"llvm.loop.{name}", *values]),)

    def watching_branch(target: ir.Block) -> ir.Instruction:
        if not entered and target in to_come:
            entered.append(target)
            return branch(target)
        if target not in entered:
            return branch(target)
        if "parallel_accesses" in dict(hints):
            builder.call(_do_nothing(module), [])
            for step in (step for block in set(blocks) - earlier for step in block.instructions):
                if isinstance(step, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                    step.set_metadata("llvm.access.group", accesses)
        jump = branch(target)
        jump.set_metadata("llvm.loop", loop)
        return jump

    builder.branch = watching_branch


def _do_nothing(module: ir.Module) -> ir.Function:
    """LLVM would drop a block that only jumps, and the hints with it. A call keeps it for now."""
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), []), module.get_unique_name("noop")
    )
    function.linkage = "internal"
    ir.IRBuilder(function.append_basic_block()).ret_void()
    return function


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
        values = [get(builder, (arguments[0], index)) for index in indices]
        return context.make_tuple(builder, result, values)

    return result(array, start, offsets), emit


@intrinsic
def sorted_tuple(typing, keys):
    """Give ``tuple(sorted(keys))`` for unsigned integers, by a sorting network without a loop."""

    def emit(context, builder, signature, arguments):
        values = unpack_tuple(builder, arguments[0])
        kind = values[0].type
        smaller, larger = (
            builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind, kind]))
            for name in ("llvm.umin", "llvm.umax")
        )
        for low, high in exchanges(len(values)).tolist():
            pair = values[low], values[high]
            values[low], values[high] = builder.call(smaller, pair), builder.call(larger, pair)
        return context.make_tuple(builder, keys, values)

    return keys(keys), emit


@intrinsic
def count_bits(typing, word):
    """Give ``word.bit_count()`` for a uint64."""
    return types.int64(types.uint64), lambda context, builder, _, given: builder.ctpop(given[0])


# ---- Memory


@intrinsic
def prefetch(typing, array, index, ahead):
    """Start to load the memory some bytes `ahead` of an element. It may be out of bounds."""

    def emit(context, builder, signature, arguments):
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        pointer = builder.gep(pointer, [arguments[2]])
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        to_read, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [pointer, to_read, keep_close, as_data])

    return types.void(array, types.int64, types.int64), emit


SQUARE = 16  # the side of the largest square that is transposed in registers


@intrinsic(prefer_literal=True)
def transpose_square(typing, reading, writing, side):
    """Transpose a square whose `side` is a constant power of two.

    Each of the first two arguments is ``(array, start, offsets, first)``, and says that row ``n``
    of the square begins at ``array[start + offsets[first + n]]``.
    """
    if not isinstance(side, types.IntegerLiteral):
        return None
    size, half = side.literal_value, side.literal_value // 2

    def emit(context, builder, signature, arguments):
        vector = ir.VectorType(context.get_data_type(reading[0].dtype), size)

        def row_pointer(which: int, row: int) -> ir.Value:
            array, start, offsets, first = unpack_tuple(builder, arguments[which])
            kinds = signature.args[which]
            offsets = context.make_array(kinds[2])(context, builder, offsets).data
            offset = builder.load(builder.gep(offsets, [builder.add(first, first.type(row))]))
            data = context.make_array(kinds[0])(context, builder, array).data
            element = builder.gep(data, [builder.add(start, offset)])
            return builder.bitcast(element, vector.as_pointer())

        rows = [builder.load(row_pointer(0, row), align=1) for row in range(size)]
        # Interleave each row of the upper half with one of the lower half, log2(side) times over.
        lanes = [[start + n // 2 + n % 2 * size for n in range(size)] for start in (0, half)]
        masks = [ir.VectorType(_INT32, size)(each) for each in lanes]
        for _ in range(size.bit_length() - 1):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for row in range(size):
            builder.store(rows[row], row_pointer(1, row), align=1)

    return types.void(reading, writing, side), emit
