"""Loading and storing the vectors of `simd`, converted from and to an array's type."""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from . import simd_halves
from .simd import INDEX, LANE, Vector, fence, shuffle, to_vector

SQUARE = 16  # elements along a side, for which `transpose_square` stays in registers
MOST_ITEMS = 8


def _number_type(dtype: Any) -> Any:
    """Give the type that an array's elements are computed in. 16-bit floats come as records."""
    if isinstance(dtype, types.Record):
        return types.float32
    return types.uint8 if dtype == types.boolean else dtype


def _stored_type(context: Any, array: Any, lanes: int) -> Any:
    half = isinstance(array.dtype, types.Record)
    return ir.VectorType(ir.IntType(16) if half else context.get_data_type(array.dtype), lanes)


def _decode(context: Any, builder: Any, stored: Any, array: Any, like: Vector) -> Any:
    if isinstance(array.dtype, types.Record):
        stored = simd_halves.widen(builder, stored, *array.dtype.fields)
    elif array.dtype == types.boolean:  # any byte but 0 is True, and Pillow uses 255
        stored = builder.zext(builder.icmp_unsigned("!=", stored, stored.type(None)), stored.type)
    return to_vector(context, builder, stored, Vector(_number_type(array.dtype), like.lanes), like)


def _encode(context: Any, builder: Any, value: Any, kind: Vector, array: Any) -> Any:
    value = to_vector(context, builder, value, kind, Vector(_number_type(array.dtype), kind.lanes))
    if isinstance(array.dtype, types.Record):
        return simd_halves.narrow(builder, value, *array.dtype.fields)
    return value


def _address(builder: Any, data: Any, at: Any, stored: Any) -> Any:
    return builder.gep(builder.bitcast(data, stored.element.as_pointer()), [at])


def _stack_room(builder: Any, kind: Any) -> Any:
    """Numba's own helper would zero it, in every round of the loop that this is inlined into."""
    with builder.goto_entry_block():
        return builder.alloca(kind)


def _edge_copier(module: Any) -> Any:
    """Define ``copy(spare, data, first, length, size)``, in bytes, for loads at an array's end.

    It fills `spare` from ``data[first:first + length]``, with zeros where that is outside `size`.
    """
    byte = ir.IntType(8)
    kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer()] * 2 + [INDEX] * 3)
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


def emit_load(context: Any, builder: Any, kind: Any, values: Any, lanes: int) -> Any:
    """Read stored elements. `values` are the array, the place, a vector, and whether to guard."""
    array, at = context.make_array(kind)(context, builder, values[0]), values[1]
    stored = _stored_type(context, kind, lanes)
    direct = builder.bitcast(_address(builder, array.data, at, stored), stored.as_pointer())
    room = builder.sub(array.nitems, INDEX(lanes - 1))
    room = builder.select(builder.icmp_signed(">", room, INDEX(0)), room, INDEX(0))
    if len(values) == 3:
        _check_bounds(context, builder, at, room)
        return builder.load(direct, align=1)
    with builder.if_then(builder.not_(values[3])):
        _check_bounds(context, builder, at, room)
    plainly = builder.or_(builder.not_(values[3]), builder.icmp_unsigned("<", at, room))
    spare = _stack_room(builder, stored)
    with builder.if_else(plainly, likely=True) as (inside, outside):
        with inside:
            plain = builder.load(direct, align=1), builder.block
        with outside:
            copy, size = (
                _edge_copier(builder.module),
                INDEX(context.get_abi_sizeof(stored.element)),
            )
            pointers = [
                builder.bitcast(pointer, copy.args[0].type) for pointer in (spare, array.data)
            ]
            builder.call(
                copy, pointers + [builder.mul(n, size) for n in (at, INDEX(lanes), array.nitems)]
            )
            copied = builder.load(spare), builder.block
    value = builder.phi(stored)
    value.add_incoming(*plain)
    value.add_incoming(*copied)
    return value


def emit_put(context: Any, builder: Any, kind: Any, array: Any, at: Any, stored: Any) -> None:
    target = context.make_array(kind)(context, builder, array)
    for lane in 0, stored.type.count - 1:
        _check_bounds(context, builder, builder.add(at, INDEX(lane)), target.nitems)
    pointer = _address(builder, target.data, at, stored.type)
    builder.store(stored, builder.bitcast(pointer, stored.type.as_pointer()), align=1)


def _check_bounds(context: Any, builder: Any, at: Any, size: Any) -> None:
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, at, size)


@intrinsic
def load(typing: Any, array: Any, at: Any, like: Any) -> Any:
    """Read ``array[at:at + len(like)]``, which must all exist, as the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = emit_load(context, builder, array, arguments, like.lanes)
        return _decode(context, builder, stored, array, like)

    return like(array, types.int64, like), emit


@intrinsic
def load_edge(typing: Any, array: Any, at: Any, like: Any, guard: Any) -> Any:
    """Like `load`, but if `guard` is set, lanes may lie outside the array, and read as 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = emit_load(context, builder, array, arguments, like.lanes)
        return _decode(context, builder, stored, array, like)

    return like(array, types.int64, like, types.boolean), emit


def emit_gather(context: Any, builder: Any, kind: Any, values: Any, like: Vector) -> Any:
    """`values` are the array, a place in it, and each lane's offset from there."""
    source = context.make_array(kind)(context, builder, values[0])
    stored = _stored_type(context, kind, like.lanes)
    first, vector = _address(builder, source.data, values[1], stored), stored(None)
    for lane in map(LANE, range(like.lanes)):
        offset = builder.zext(builder.extract_element(values[2], lane), INDEX)
        _check_bounds(context, builder, builder.add(values[1], offset), source.nitems)
        element = builder.load(builder.gep(first, [offset]), align=1)
        vector = builder.insert_element(vector, element, lane)
    return _decode(context, builder, vector, kind, like)


@intrinsic
def gather(typing: Any, array: Any, at: Any, offsets: Any, like: Any) -> Any:
    """Read ``array[at + offset]`` for each lane's offset, which must all be inside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_gather(context, builder, array, arguments, like)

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
        vector = builder.insert_element(stored(None), element, LANE(0))
        return builder.extract_element(_decode(context, builder, vector, array, single), LANE(0))

    return single.dtype(array, types.int64), emit


def emit_store(context: Any, builder: Any, kind: Any, values: Any, vector: Vector) -> None:
    """`values` are the array, the place, the place to stop at, and the vector."""
    target, (at, stop) = context.make_array(kind)(context, builder, values[0]), values[1:3]
    value = _encode(context, builder, values[3], vector, kind)
    pointer, room = _address(builder, target.data, at, value.type), builder.sub(stop, at)
    _check_bounds(context, builder, at, target.nitems)
    _check_bounds(context, builder, builder.sub(stop, INDEX(1)), target.nitems)
    spare = _stack_room(builder, value.type)
    fits = builder.icmp_signed(">=", room, INDEX(vector.lanes))
    with builder.if_else(fits, likely=True) as (whole, part):
        with whole:
            builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)
        with part:
            builder.store(value, spare)
            size = context.get_abi_sizeof(value.type.element)
            cgutils.raw_memcpy(builder, pointer, spare, room, size)


@intrinsic
def store(typing: Any, array: Any, at: Any, stop: Any, vector: Any) -> Any:
    """Write a vector, converted, at ``array[at:]``, leaving out lanes from `stop` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit_store(context, builder, array, arguments, vector)

    return types.none(array, types.int64, types.int64, vector), emit


@intrinsic
def put(typing: Any, scratch: Any, at: Any, vector: Any) -> Any:
    """Write a whole vector into an array of its own type, which must have room for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fence(builder)  # or an update in place becomes a masked store, which is slow on AMD
        emit_put(context, builder, scratch, *arguments)

    return (
        (types.none(scratch, types.int64, vector), emit) if scratch.dtype == vector.dtype else None
    )


@intrinsic(prefer_literal=True)
def transpose_square(
    typing: Any, target: Any, to: Any, source: Any, at: Any, pitches: Any, side: Any
) -> Any:
    """Copy a square from ``source[at:]`` to ``target[to:]``, transposed. Both have one type.

    `pitches` say how far apart its rows are in each, or else are two arrays that list where they
    start. `side` is a constant power of two.
    """
    lanes = side.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def starts(first: Any, which: int) -> list[Any]:
            pitch = builder.extract_value(arguments[4], which)
            if pitches.dtype == types.int64:
                return [builder.add(first, builder.mul(pitch, INDEX(n))) for n in range(lanes)]
            listed = context.make_array(pitches.dtype)(context, builder, pitch).data
            places = [builder.gep(listed, [INDEX(n)]) for n in range(lanes)]
            return [builder.add(first, builder.load(place)) for place in places]

        places = [(arguments[2], start, None) for start in starts(arguments[3], 1)]
        rows = [emit_load(context, builder, source, place, lanes) for place in places]
        # Each round swaps one bit of the row's number with the same bit of the lane's.
        for bit in [1 << place for place in range(lanes.bit_length() - 1)]:
            low = [n - bit + lanes if n & bit else n for n in range(lanes)]
            rows = [
                shuffle(builder, rows[n & ~bit], [m + (n & bit) for m in low], rows[n | bit])
                for n in range(lanes)
            ]
        for start, value in zip(starts(arguments[1], 0), rows, strict=True):
            emit_put(context, builder, target, arguments[0], start, value)

    return types.none(target, types.int64, source, types.int64, pitches, side), emit


@intrinsic
def copy_within(typing: Any, array: Any, to: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements from one place in an array to another that does not overlap it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        for at in arguments[1:3]:
            for end in at, builder.sub(builder.add(at, arguments[3]), INDEX(1)):
                _check_bounds(context, builder, end, whole.nitems)
        ends = [builder.gep(whole.data, [at]) for at in arguments[1:3]]
        size = context.get_abi_sizeof(whole.data.type.pointee)
        cgutils.raw_memcpy(builder, *ends, arguments[3], size)

    return types.none(array, types.int64, types.int64, types.int64), emit


def exchanger(count: int, pairs: Sequence[tuple[int, int]], kept: range) -> Any:
    """Give ``exchange(source, at, table, listed, scratch, like)``, a network as straight code.

    It loads `count` vectors, from `at` plus each offset in ``table[listed:]``, and puts each of the
    `pairs` of them in order. Those that are `kept` go to `scratch`, which has room for them all.
    """

    @intrinsic
    def exchange(
        typing: Any, source: Any, at: Any, table: Any, listed: Any, scratch: Any, like: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            offsets, wires = context.make_array(table)(context, builder, given[2]).data, []
            for wire in range(count):
                offset = builder.load(builder.gep(offsets, [builder.add(given[3], INDEX(wire))]))
                place = given[0], builder.add(given[1], offset), None
                stored = emit_load(context, builder, source, place, like.lanes)
                wires.append(_decode(context, builder, stored, source, like))
            less = context.get_function(operator.lt, Vector(types.boolean, like.lanes)(like, like))
            for one, other in pairs:  # with a comparison each, both become single instructions
                low, high = wires[one], wires[other]
                wires[one] = builder.select(less(builder, (high, low)), high, low)
                wires[other] = builder.select(less(builder, (low, high)), high, low)
            for wire in kept:
                emit_put(context, builder, scratch, given[4], INDEX(wire * like.lanes), wires[wire])

        return types.none(source, types.int64, table, types.int64, scratch, like), emit

    return exchange


def _prefetching(nearness: int) -> Any:
    @intrinsic
    def prefetch(typing: Any, array: Any, at: Any) -> Any:
        """Start fetching ``array[at]`` into cache. It does no harm if there is no such element."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
            kind = ir.FunctionType(ir.VoidType(), [address.type, LANE, LANE, LANE])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, LANE(0), LANE(nearness), LANE(1)])  # data to read

        return types.none(array, types.int64), emit

    return prefetch


prefetch = _prefetching(3)  # into the fastest cache
prefetch_far = _prefetching(2)  # into the second, for what is needed much later


@intrinsic
def typed_like(typing: Any, scratch: Any, example: Any) -> Any:
    """See an array of bytes as one of the type of `example`. This compiles sooner than `view`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_array(scratch)(context, builder, arguments[0])
        array = context.make_array(example)(context, builder)
        size = INDEX(context.get_abi_sizeof(array.data.type.pointee))
        data, count = builder.bitcast(given.data, array.data.type), builder.udiv(given.nitems, size)
        populate_array(array, data, [count], [size], size, given.meminfo)
        return impl_ret_borrowed(context, builder, example, array._getvalue())

    return example(scratch, example), emit


@intrinsic
def on_stack(typing: Any, array: Any) -> Any:
    """Copy an array of up to `MOST_ITEMS` to the caller's stack, which outlasts every use of it.

    A record points into its array but does not keep it, so one from the heap could be freed early.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        copy = context.make_array(array)(context, builder, arguments[0])
        room = cgutils.alloca_once(builder, copy.data.type.pointee, MOST_ITEMS)
        cgutils.raw_memcpy(builder, room, copy.data, copy.nitems, copy.itemsize)
        copy.data, copy.meminfo = room, copy.meminfo.type(None)
        return copy._getvalue()

    return array(array), emit


@intrinsic
def held(typing: Any, records: Any) -> Any:
    """Copy ``records[0]`` to the caller's stack, so that its fields can stay in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(records)(context, builder, arguments[0]).data
        copy = cgutils.alloca_once(builder, first.type.pointee)
        cgutils.raw_memcpy(builder, copy, first, INDEX(1), records.dtype.size)
        return copy

    return records.dtype(records), emit
