"""Short vectors for CPU kernels: a few *lanes* of numbers that one instruction works on.

LLVM vectorises plain loops by itself, but only long ones, and a row of a feature map is short. With
this type a kernel says what it wants. Vectors take arithmetic, comparisons, ``abs``, ``math.sqrt``,
``len`` and the steps of `elementwise`. A number beside a vector goes to every lane. LLVM picks the
instructions, for any processor.

`simd_memory` loads and stores them, and `simd_states` handles tuples of them. You need only the
docstrings in these three to read the kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, register_jitable, register_model

from ..._engine.arrays.rounding import to_bfloat16, to_float16
from ..._engine.elementwise import like, where, widened
from . import simd_halves

INDEX, LANE = ir.IntType(64), ir.IntType(32)

inlined = register_jitable(forceinline=True)  # for helpers in a kernel's inner loops


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(LANE, len(lanes)), lanes)
    return builder.shuffle_vector(vector, second or vector, order)


def to_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """Convert a scalar, or a vector with as many lanes, to the type `wanted`."""
    target = context.get_value_type(wanted)
    if not isinstance(kind, Vector):
        value = context.cast(builder, value, kind, wanted.dtype)
        first = builder.insert_element(target(None), value, LANE(0))
        return shuffle(builder, first, [0] * target.count)
    old, new = kind.dtype, wanted.dtype
    if old == new:
        return value
    signed = getattr(old, "signed", False)
    if isinstance(new, types.Float):
        if isinstance(old, types.Float):
            return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(
                value, target
            )
        return (builder.sitofp if signed else builder.uitofp)(value, target)
    if isinstance(old, types.Float):
        return (builder.fptosi if new.signed else builder.fptoui)(value, target)
    if target.element.width < value.type.element.width:
        return builder.trunc(value, target)
    return (builder.sext if signed else builder.zext)(value, target)


def fence(builder: Any) -> None:
    """Emit no instruction, as an operation that LLVM may neither move nor copy."""
    nothing = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
    nothing.attributes.add("convergent")
    nothing.attributes.add("nounwind")


def lanes_of(lanes: Any) -> int:
    """Count the lanes that a constant, a vector or a tuple of vectors stands for."""
    lanes = lanes[0] if isinstance(lanes, types.BaseTuple) else lanes
    return lanes.lanes if isinstance(lanes, Vector) else lanes.literal_value


@intrinsic(prefer_literal=True)
def vector_of(typing: Any, value: Any, lanes: Any) -> Any:
    """Make a vector with `value`, in its own type, in a constant number of `lanes`."""
    vector = Vector(types.unliteral(value), lanes_of(lanes))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return to_vector(context, builder, arguments[0], vector.dtype, vector)

    return vector(vector.dtype, lanes), emit


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """Make the int32 vector 0, 1, 2, ..."""
    count = lanes_of(lanes)
    numbers = ir.VectorType(LANE, count)(list(range(count)))
    return Vector(types.int32, count)(lanes), lambda *_: numbers


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(mask.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], bits), bits(0))

    return types.boolean(mask), emit


@intrinsic
def lane_bits(typing: Any, mask: Any) -> Any:
    """Pack 64 lanes of bools into an int64, the first in its lowest bit."""
    return types.int64(mask), lambda _, builder, __, given: builder.bitcast(given[0], INDEX)


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def bit_length(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(INDEX(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.uint64), emit


@intrinsic
def short_loop(typing: Any) -> Any:
    """Mark the enclosing loop as short, so that LLVM neither unrolls nor vectorises it.

    Either would cost more in preparation than a loop of two or three rounds takes. In a branch,
    this keeps LLVM from doing the branch's work whether or not it is taken.
    """
    return types.none(), lambda context, builder, *_: fence(builder)


def _define(function: Any, count: int, result: Any, emit: Callable[..., Any]) -> None:
    """Teach Numba a function of `count` arguments, the last vector among which sets the type.

    `result` gives the result's type from that one, and `emit` is as for an intrinsic.
    """

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            vectors = [each for each in arguments if isinstance(each, Vector)]
            if len(arguments) != count or not vectors:
                return None
            return result(vectors[-1])(*map(types.unliteral, arguments))

    for place in range(count):
        later = [[kind] * (count - 1 - place) for kind in (types.Number, types.Boolean)]
        for rest in later[: 1 + (place < count - 1)]:
            lower_builtin(function, *[types.Any] * place, Vector, *rest)(emit)


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, list[Any]]:
    kind = next(each for each in reversed(signature.args) if isinstance(each, Vector))
    given = zip(arguments, signature.args, strict=True)
    return kind.dtype, [to_vector(context, builder, value, each, kind) for value, each in given]


def _call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _arithmetic(for_floats: str, for_integers: str) -> Callable[..., Any]:
    """An instruction is the name of a method of the builder, or else of a function of LLVM's."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype, values = _operands(context, builder, signature, arguments)
        name = for_floats if isinstance(dtype, types.Float) else for_integers
        if hasattr(builder, name):
            return getattr(builder, name)(*values)
        return _call_llvm(builder, name, *values)

    return emit


def _comparison(how: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype, values = _operands(context, builder, signature, arguments)
        if isinstance(dtype, types.Float):  # NaN fails every comparison but !=
            return (builder.fcmp_unordered if how == "!=" else builder.fcmp_ordered)(how, *values)
        signed = getattr(dtype, "signed", False)
        return (builder.icmp_signed if signed else builder.icmp_unsigned)(how, *values)

    return emit


def _convert(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return to_vector(context, builder, arguments[0], signature.args[0], signature.return_type)


def _select(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    chosen = to_vector(context, builder, arguments[1], signature.args[1], signature.return_type)
    return builder.select(arguments[0], chosen, arguments[2])


def _narrowing(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, value = signature.args[0], arguments[0]
        if kind.dtype != types.float32:
            wide = to_vector(context, builder, value, kind, Vector(types.float64, kind.lanes))
            value = simd_halves.shorten(builder, wide)
        return simd_halves.narrow(builder, value, name)

    return emit


def _same(vector: Vector) -> Vector:
    return vector


for _function, _count, _instructions in (
    (operator.add, 2, ("fadd", "add")),
    (operator.sub, 2, ("fsub", "sub")),
    (operator.mul, 2, ("fmul", "mul")),
    (operator.truediv, 2, ("fdiv", "")),
    (operator.floordiv, 2, ("", "sdiv")),
    (operator.pow, 2, ("pow", "")),
    (operator.and_, 2, ("", "and_")),
    (operator.or_, 2, ("", "or_")),
    (operator.neg, 1, ("fneg", "neg")),
    (abs, 1, ("fabs", "")),
    (math.sqrt, 1, ("sqrt", "")),
):
    _define(_function, _count, _same, _arithmetic(*_instructions))
for _name, _how in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(
        getattr(operator, _name), 2, lambda v: Vector(types.boolean, v.lanes), _comparison(_how)
    )
_define(len, 1, lambda _: types.int64, lambda _, __, sig, ___: INDEX(sig.args[0].lanes))
_define(like, 2, _same, _convert)
_define(widened, 1, lambda vector: Vector(types.float64, vector.lanes), _convert)
_define(where, 3, _same, _select)
_define(to_float16, 2, _same, _narrowing("float16"))
_define(to_bfloat16, 2, _same, _narrowing("bfloat16"))
