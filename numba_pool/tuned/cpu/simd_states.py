"""A fold's states in `simd`'s vectors: a tuple with a vector for each part, and a window in a lane.

In memory, states are an array of bytes, with all their first parts, then all their second, ...
Each function takes a state `like` those that it reads, to learn their types from.
"""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .simd import INDEX, Vector, fence, lanes_of, shuffle, to_vector
from .simd_memory import emit_gather, emit_load, emit_put, emit_store


def _parts(builder: Any, state: Any, kind: Any) -> list[Any]:
    return [builder.extract_value(state, part) for part in range(len(kind))]


def _planes(context: Any, builder: Any, kind: Any, scratch: Any, like: Any) -> Iterator[Any]:
    """Yield the type of each part's array in `scratch`, that array, and the part's own type."""
    whole = context.make_array(kind)(context, builder, scratch)
    sizes = [part.dtype.bitwidth // 8 for part in like]
    count = builder.udiv(whole.nitems, INDEX(sum(sizes)))
    for place, part in enumerate(like):
        plane = types.Array(part.dtype, 1, "C")
        array, size = context.make_array(plane)(context, builder), INDEX(sizes[place])
        first = builder.gep(whole.data, [builder.mul(count, INDEX(sum(sizes[:place])))])
        populate_array(array, builder.bitcast(first, array.data.type), [count], [size], size, None)
        yield plane, array._getvalue(), part


@intrinsic(prefer_literal=True)
def state_of(typing: Any, parts: Any, examples: Any, lanes: Any) -> Any:
    """Make a state of numbers or vectors, in the types of some `examples`, with so many `lanes`."""
    state = types.Tuple([Vector(types.unliteral(each), lanes_of(lanes)) for each in examples])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(_parts(builder, arguments[0], parts), parts, state, strict=True)
        return context.make_tuple(builder, state, [to_vector(context, builder, *p) for p in given])

    return state(parts, examples, lanes), emit


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Do `where` for each part."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(*(_parts(builder, state, chosen) for state in arguments[1:]), strict=True)
        return context.make_tuple(
            builder, chosen, [builder.select(arguments[0], *p) for p in pairs]
        )

    return chosen(mask, chosen, chosen), emit


@intrinsic
def swapped(typing: Any, state: Any, bit: Any) -> Any:
    """Give each lane the state of the one whose number differs in this `bit`."""
    lanes = range(lanes_of(state))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = results = _parts(builder, arguments[0], state)
        for each in range(lanes[-1].bit_length()):  # of which LLVM keeps one, once it unrolls
            is_it = builder.icmp_signed("==", arguments[1], INDEX(each))
            moved = [shuffle(builder, part, [n ^ 1 << each for n in lanes]) for part in parts]
            results = [builder.select(is_it, *pair) for pair in zip(moved, results, strict=True)]
        return context.make_tuple(builder, state, results)

    return state(state, types.int64), emit


@intrinsic
def dealt(typing: Any, state: Any, phases: Any, channels: Any) -> Any:
    """Deal the lanes out to n states, each an n-th as long: ``[0::n], [1::n], ...``.

    n is the length of the tuple `phases`, because that is known when a kernel is compiled. As many
    lanes stay together as there are `channels`, and any that are left over are junk.
    """
    step, inner, lanes = len(phases), len(channels), lanes_of(state)
    short = types.Tuple([Vector(part.dtype, lanes // step) for part in state])
    firsts = [lane // inner * step * inner + lane % inner for lane in range(lanes // step)]
    picks = [[(first + phase * inner) % lanes for first in firsts] for phase in range(step)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = _parts(builder, arguments[0], state)
        hands = [[shuffle(builder, part, pick) for part in parts] for pick in picks]
        states = [context.make_tuple(builder, short, hand) for hand in hands]
        return context.make_tuple(builder, signature.return_type, states)

    return types.UniTuple(short, step)(state, phases, channels), emit


@intrinsic
def load_state(typing: Any, scratch: Any, at: Any, like: Any) -> Any:
    """Read the states from place `at` on, which must all exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [
            emit_load(context, builder, plane, (array, arguments[1], None), part.lanes)
            for plane, array, part in _planes(context, builder, scratch, arguments[0], like)
        ]
        return context.make_tuple(builder, like, parts)

    return like(scratch, types.int64, like), emit


@intrinsic
def gather_state(typing: Any, scratch: Any, places: Any, like: Any) -> Any:
    """Read the state at each lane's place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [
            emit_gather(context, builder, plane, (array, INDEX(0), arguments[1]), part)
            for plane, array, part in _planes(context, builder, scratch, arguments[0], like)
        ]
        return context.make_tuple(builder, like, parts)

    return like(scratch, places, like), emit


@intrinsic
def put_state(typing: Any, scratch: Any, at: Any, state: Any) -> Any:
    """Write all the lanes from place `at` on. There must be room for them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fence(builder)  # or an update in place becomes a masked store, which is slow on AMD
        planes = _planes(context, builder, scratch, arguments[0], state)
        for (plane, array, _), part in zip(
            planes, _parts(builder, arguments[2], state), strict=True
        ):
            emit_put(context, builder, plane, array, arguments[1], part)

    return types.none(scratch, types.int64, state), emit


@intrinsic
def store_state(typing: Any, states: Any, at: Any, stop: Any, state: Any) -> Any:
    """Write the lanes from place `at` up to `stop`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes = _planes(context, builder, states, arguments[0], state)
        for (plane, array, kind), part in zip(
            planes, _parts(builder, arguments[3], state), strict=True
        ):
            emit_store(context, builder, plane, (array, *arguments[1:3], part), kind)

    return types.none(states, types.int64, types.int64, state), emit
