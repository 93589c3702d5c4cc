"""Short vectors for CPU kernels: a few *lanes* of numbers that one instruction works on.

LLVM vectorises plain loops by itself, but only long ones, and a row of a feature map is short. With
this type a kernel says what it wants. Vectors take ``+ - * / // ** & |``, comparisons and ``len``,
and a scalar on the right goes to every lane. LLVM picks the instructions, for any processor.

You need only the docstrings here to read the kernels.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, register_model

from ..._backend.dtypes import lowest_value
from . import simd_halves

SQUARE = 16  # elements along a side, for which `transpose_square` stays in registers

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _number_type(dtype: Any) -> Any:
    """Give the type that an array's elements are computed in. 16-bit floats come as records."""
    if isinstance(dtype, types.Record):
        return types.float32
    return types.uint8 if dtype == types.boolean else dtype


def _stored_type(context: Any, array: Any, lanes: int) -> Any:
    half = isinstance(array.dtype, types.Record)
    return ir.VectorType(ir.IntType(16) if half else context.get_data_type(array.dtype), lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes)
    return builder.shuffle_vector(vector, second or vector, order)


def _to_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """Convert a scalar, or a vector with as many lanes, to the type `wanted`."""
    target = context.get_value_type(wanted)
    if not isinstance(kind, Vector):
        value = context.cast(builder, value, kind, wanted.dtype)
        return _shuffle(
            builder, builder.insert_element(target(None), value, _LANE(0)), [0] * target.count
        )
    old, new = kind.dtype, wanted.dtype
    if old == new:
        return value
    if isinstance(old, types.Float):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, target)
    if isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, target)
    return (builder.sext if old.signed else builder.zext)(value, target)


def _decode(context: Any, builder: Any, stored: Any, array: Any, like: Vector) -> Any:
    if isinstance(array.dtype, types.Record):
        stored = simd_halves.widen(builder, stored, *array.dtype.fields)
    elif array.dtype == types.boolean:  # any byte but 0 is True, and Pillow uses 255
        stored = builder.zext(builder.icmp_unsigned("!=", stored, stored.type(None)), stored.type)
    return _to_vector(context, builder, stored, Vector(_number_type(array.dtype), like.lanes), like)


def _encode(context: Any, builder: Any, value: Any, kind: Vector, array: Any) -> Any:
    value = _to_vector(context, builder, value, kind, Vector(_number_type(array.dtype), kind.lanes))
    if isinstance(array.dtype, types.Record):
        return simd_halves.narrow(builder, value, *array.dtype.fields)
    return value


def _address(builder: Any, data: Any, at: Any, stored: Any) -> Any:
    return builder.gep(builder.bitcast(data, stored.element.as_pointer()), [at])


def _edge_copier(module: Any) -> Any:
    """Define ``copy(spare, data, first, length, size)``, in bytes, for loads at an array's end.

    It fills `spare` from ``data[first:first + length]``, with zeros where that is outside `size`.
    """
    byte = ir.IntType(8)
    kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer()] * 2 + [_INDEX] * 3)
    function = cgutils.get_or_insert_function(module, kind, "numba_pool_copy_edge")
    if not function.blocks:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder, (spare, data, first, length, size) = (
            ir.IRBuilder(function.append_basic_block()),
            function.args,
        )
        with cgutils.for_range(builder, length) as loop:
            source, target = builder.add(first, loop.index), builder.gep(spare, [loop.index])
            builder.store(byte(0), target)
            with builder.if_then(builder.icmp_unsigned("<", source, size)):
                builder.store(builder.load(builder.gep(data, [source])), target)
        builder.ret_void()
    return function


def _load(context: Any, builder: Any, kind: Any, values: Any, lanes: int) -> Any:
    """Read stored elements. `values` are the array, the place, a vector, and whether to guard."""
    array, at = context.make_array(kind)(context, builder, values[0]), values[1]
    stored = _stored_type(context, kind, lanes)
    direct = builder.bitcast(_address(builder, array.data, at, stored), stored.as_pointer())
    room = builder.sub(array.nitems, _INDEX(lanes - 1))
    room = builder.select(builder.icmp_signed(">", room, _INDEX(0)), room, _INDEX(0))
    if len(values) == 3:
        _check_bounds(context, builder, at, room)
        return builder.load(direct, align=1)
    with builder.if_then(builder.not_(values[3])):
        _check_bounds(context, builder, at, room)
    plainly = builder.or_(builder.not_(values[3]), builder.icmp_unsigned("<", at, room))
    spare = cgutils.alloca_once(builder, stored)
    with builder.if_else(plainly, likely=True) as (inside, outside):
        with inside:
            plain = builder.load(direct, align=1), builder.block
        with outside:
            copy, size = (
                _edge_copier(builder.module),
                _INDEX(context.get_abi_sizeof(stored.element)),
            )
            pointers = [
                builder.bitcast(pointer, copy.args[0].type) for pointer in (spare, array.data)
            ]
            builder.call(
                copy, pointers + [builder.mul(n, size) for n in (at, _INDEX(lanes), array.nitems)]
            )
            copied = builder.load(spare), builder.block
    value = builder.phi(stored)
    value.add_incoming(*plain)
    value.add_incoming(*copied)
    return value


def _put(context: Any, builder: Any, kind: Any, array: Any, at: Any, stored: Any) -> None:
    target = context.make_array(kind)(context, builder, array)
    for lane in 0, stored.type.count - 1:
        _check_bounds(context, builder, builder.add(at, _INDEX(lane)), target.nitems)
    pointer = _address(builder, target.data, at, stored.type)
    builder.store(stored, builder.bitcast(pointer, stored.type.as_pointer()), align=1)


def _fence(builder: Any) -> None:
    """Emit no instruction, as an operation that LLVM may neither move nor copy."""
    nothing = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
    nothing.attributes.add("convergent")
    nothing.attributes.add("nounwind")


def _check_bounds(context: Any, builder: Any, at: Any, size: Any) -> None:
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, at, size)


def register_lanes(dtype: Any) -> int:
    """Count the lanes that `lowest` gives for each register."""
    return max(32 // np.dtype(dtype).itemsize, 8)


@intrinsic(prefer_literal=True)
def lowest(typing: Any, array: Any, registers: Any) -> Any:
    """Make a vector for comparing an array's elements, full of the value that loses to all.

    It spans a constant number of 32-byte `registers`. More of them share a loop's overhead.
    """
    number = _number_type(array.dtype)
    vector = Vector(number, register_lanes(number.name) * registers.literal_value)
    value = lowest_value(np.dtype(number.name)).item()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(vector)([value] * vector.lanes)

    return vector(array, registers), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, array: Any, registers: Any = None) -> Any:
    """Make a vector of zeros, for adding up an array's elements: 8 lanes for each register."""
    vector = Vector(_number_type(array.dtype), 8 * getattr(registers, "literal_value", 1))
    signature = vector(array, registers or types.none)
    return signature, lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def vector_of(typing: Any, value: Any, lanes: Any) -> Any:
    """Make a vector with `value`, in its own type, in a constant number of `lanes`."""
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _to_vector(context, builder, arguments[0], vector.dtype, vector)

    return vector(vector.dtype, lanes), emit


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """Make the int32 vector 0, 1, 2, ... with as many lanes as `like`."""
    lanes = ir.VectorType(_LANE, like.lanes)(list(range(like.lanes)))
    return Vector(types.int32, like.lanes)(like), lambda *_: lanes


@intrinsic
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Make a vector of the type of `like`, with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _to_vector(context, builder, arguments[0], value, like)

    return like(value, like), emit


@intrinsic
def load(typing: Any, array: Any, at: Any, like: Any) -> Any:
    """Read ``array[at:at + len(like)]``, which must all exist, as the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = _load(context, builder, array, arguments, like.lanes)
        return _decode(context, builder, stored, array, like)

    return like(array, types.int64, like), emit


@intrinsic
def load_edge(typing: Any, array: Any, at: Any, like: Any, guard: Any) -> Any:
    """Like `load`, but if `guard` is set, lanes may lie outside the array, and read as 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = _load(context, builder, array, arguments, like.lanes)
        return _decode(context, builder, stored, array, like)

    return like(array, types.int64, like, types.boolean), emit


@intrinsic
def load_phases(
    typing: Any, array: Any, at: Any, like: Any, guard: Any, phases: Any, channels: Any = None
) -> Any:
    """Like `load_edge`, but read n times as far, and give the vectors ``[0::n], [1::n], ...``.

    n is the length of the tuple `phases`, because that is known when a kernel is compiled. With
    a tuple of `channels`, so many elements stay together, and lanes that are left over are junk.
    """
    step, inner = len(phases), getattr(channels, "count", 1)
    vectors, lanes = types.UniTuple(like, step), step * like.lanes
    firsts = [lane // inner * step * inner + lane % inner for lane in range(like.lanes)]
    picks = [[(first + phase * inner) % lanes for first in firsts] for phase in range(step)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = _load(context, builder, array, arguments, lanes)
        parts = [_shuffle(builder, whole, pick) for pick in picks]
        decoded = [_decode(context, builder, part, array, like) for part in parts]
        return context.make_tuple(builder, vectors, decoded)

    return vectors(array, types.int64, like, types.boolean, phases, channels or types.none), emit


@intrinsic
def gather(typing: Any, array: Any, at: Any, offsets: Any, like: Any) -> Any:
    """Read ``array[at + offset]`` for each lane's offset, which must all be inside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        stored = _stored_type(context, array, like.lanes)
        first, vector = _address(builder, source.data, arguments[1], stored), stored(None)
        for lane in map(_LANE, range(like.lanes)):
            offset = builder.zext(builder.extract_element(arguments[2], lane), _INDEX)
            _check_bounds(context, builder, builder.add(arguments[1], offset), source.nitems)
            element = builder.load(builder.gep(first, [offset]), align=1)
            vector = builder.insert_element(vector, element, lane)
        return _decode(context, builder, vector, array, like)

    return like(array, types.int64, offsets, like), emit


@intrinsic
def read(typing: Any, array: Any, at: Any) -> Any:
    """Read ``array[at]``, even from an array of 16-bit floats."""
    single = Vector(_number_type(array.dtype), 1)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        stored = _stored_type(context, array, 1)
        _check_bounds(context, builder, arguments[1], source.nitems)
        element = builder.load(_address(builder, source.data, arguments[1], stored), align=1)
        vector = builder.insert_element(stored(None), element, _LANE(0))
        return builder.extract_element(_decode(context, builder, vector, array, single), _LANE(0))

    return single.dtype(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, stop: Any, vector: Any) -> Any:
    """Write a vector, converted, at ``array[at:]``, leaving out lanes from `stop` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = context.make_array(array)(context, builder, arguments[0])
        value = _encode(context, builder, arguments[3], vector, array)
        pointer = _address(builder, target.data, arguments[1], value.type)
        room = builder.sub(arguments[2], arguments[1])
        _check_bounds(context, builder, arguments[1], target.nitems)
        _check_bounds(context, builder, builder.sub(arguments[2], _INDEX(1)), target.nitems)
        fits = builder.icmp_signed(">=", room, _INDEX(vector.lanes))
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:
                builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)
            with part:
                numbers = Vector(types.int32, vector.lanes)
                limit = _to_vector(context, builder, room, types.int64, numbers)
                mask = builder.icmp_signed("<", limit.type(list(range(vector.lanes))), limit)
                given = value, builder.bitcast(pointer, value.type.as_pointer()), _LANE(1), mask
                kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
                name = f"llvm.masked.store.v{vector.lanes}{value.type.element.intrinsic_name}.p0"
                builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

    return types.none(array, types.int64, types.int64, vector), emit


@intrinsic
def write(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector's first lane, converted, at ``array[at]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, single = _shuffle(builder, arguments[2], [0]), Vector(vector.dtype, 1)
        stored = _encode(context, builder, first, single, array)
        _put(context, builder, array, arguments[0], arguments[1], stored)

    return types.none(array, types.int64, vector), emit


@intrinsic
def put(typing: Any, scratch: Any, at: Any, vector: Any) -> Any:
    """Write a whole vector into an array of its own type, which must have room for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _fence(builder)  # or an update in place becomes a masked store, which is slow on AMD
        _put(context, builder, scratch, *arguments)

    return (
        (types.none(scratch, types.int64, vector), emit) if scratch.dtype == vector.dtype else None
    )


@intrinsic(prefer_literal=True)
def transpose_square(
    typing: Any, target: Any, to: Any, source: Any, at: Any, pitches: Any, side: Any
) -> Any:
    """Copy a square from ``source[at:]`` to ``target[to:]``, transposed and converted.

    `pitches` say how far apart its rows are in each, or else are two arrays that list where they
    start. `side` is a constant power of two.
    """
    lanes = side.literal_value
    row = Vector(_number_type(source.dtype), lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def starts(first: Any, which: int) -> list[Any]:
            pitch = builder.extract_value(arguments[4], which)
            if pitches.dtype == types.int64:
                return [builder.add(first, builder.mul(pitch, _INDEX(n))) for n in range(lanes)]
            listed = context.make_array(pitches.dtype)(context, builder, pitch).data
            places = [builder.gep(listed, [_INDEX(n)]) for n in range(lanes)]
            return [builder.add(first, builder.load(place)) for place in places]

        rows = []
        for start in starts(arguments[3], 1):
            stored = _load(context, builder, source, (arguments[2], start, None), lanes)
            rows.append(_decode(context, builder, stored, source, row))
        # Each round swaps one bit of the row's number with the same bit of the lane's.
        for bit in [1 << place for place in range(lanes.bit_length() - 1)]:
            low = [n - bit + lanes if n & bit else n for n in range(lanes)]
            rows = [
                _shuffle(builder, rows[n & ~bit], [m + (n & bit) for m in low], rows[n | bit])
                for n in range(lanes)
            ]
        for start, value in zip(starts(arguments[1], 0), rows, strict=True):
            value = _encode(context, builder, value, row, target)
            _put(context, builder, target, arguments[0], start, value)

    return types.none(target, types.int64, source, types.int64, pitches, side), emit


@intrinsic
def copy_within(typing: Any, array: Any, to: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements from one place in an array to another that does not overlap it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        for at in arguments[1:3]:
            for end in at, builder.sub(builder.add(at, arguments[3]), _INDEX(1)):
                _check_bounds(context, builder, end, whole.nitems)
        ends = [builder.gep(whole.data, [at]) for at in arguments[1:3]]
        size = context.get_abi_sizeof(whole.data.type.pointee)
        cgutils.raw_memcpy(builder, *ends, arguments[3], size)

    return types.none(array, types.int64, types.int64, types.int64), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Pick lane by lane. `chosen` may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _to_vector(context, builder, arguments[1], chosen, otherwise)
        return builder.select(arguments[0], first, arguments[2])

    return otherwise(mask, chosen, otherwise), emit


def _merge_lanes(builder: Any, value: Any, merge: Any) -> Any:
    """Merge each lane with its neighbour, then with the one 2 away, then 4, until all agree."""
    lanes = value.type.count
    for bit in range(lanes.bit_length() - 1):
        value = merge(value, _shuffle(builder, value, [lane ^ (1 << bit) for lane in range(lanes)]))
    return value


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Give a vector of floats with the sum of all lanes in each."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _merge_lanes(builder, arguments[0], builder.fadd)

    return vector(vector), emit


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """Give a vector with the highest of all lanes in each. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def higher(left: Any, right: Any) -> Any:
            return builder.select(_compare(builder, ">", vector, left, right), left, right)

        return _merge_lanes(builder, arguments[0], higher)

    return vector(vector), emit


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(mask.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], bits), bits(0))

    return types.boolean(mask), emit


def _prefetching(nearness: int) -> Any:
    @intrinsic
    def prefetch(typing: Any, array: Any, at: Any) -> Any:
        """Start fetching ``array[at]`` into cache. It does no harm if there is no such element."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
            kind = ir.FunctionType(ir.VoidType(), [address.type, _LANE, _LANE, _LANE])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, _LANE(0), _LANE(nearness), _LANE(1)])  # data to read

        return types.none(array, types.int64), emit

    return prefetch


prefetch = _prefetching(3)  # into the fastest cache
prefetch_far = _prefetching(2)  # into the second, for what is needed much later


@intrinsic
def short_loop(typing: Any) -> Any:
    """Mark the enclosing loop as short, so that LLVM neither unrolls nor vectorises it.

    Either would cost more in preparation than a loop of two or three rounds takes.
    """
    return types.none(), lambda context, builder, *_: _fence(builder)


def _call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call_llvm(builder, "sqrt", *values)


# For each operator, its comparison, or its instructions for floats and for integers.
_OPERATORS: dict[Any, Any] = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", None),
    operator.floordiv: (None, "sdiv"),
    operator.pow: ("pow", None),
    operator.and_: (None, "and_"),
    operator.or_: (None, "or_"),
    operator.lt: "<",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _compare(builder: Any, how: str, kind: Vector, left: Any, right: Any) -> Any:
    if isinstance(kind.dtype, types.Float):  # NaN fails every comparison but !=
        return (builder.fcmp_unordered if how == "!=" else builder.fcmp_ordered)(how, left, right)
    return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(how, left, right)


def _define(function: Any, how: Any) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            left = arguments[0]
            if isinstance(left, Vector):
                result = Vector(types.boolean, left.lanes) if isinstance(how, str) else left
                return result(*arguments)
            return None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, Vector, types.Boolean)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, left = signature.args[0], arguments[0]
        right = _to_vector(context, builder, arguments[1], signature.args[1], kind)
        if isinstance(how, str):
            return _compare(builder, how, kind, left, right)
        if how[0] == "pow":
            return _call_llvm(builder, "pow", left, right)
        return getattr(builder, how[not isinstance(kind.dtype, types.Float)])(left, right)


for _function, _how in _OPERATORS.items():
    _define(_function, _how)


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.int64(*arguments) if isinstance(arguments[0], Vector) else None


@lower_builtin(len, Vector)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _INDEX(signature.args[0].lanes)
