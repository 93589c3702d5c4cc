"""Vectors of 16-bit floats to float32 and back, in LLVM's terms.

These use bit operations only: LLVM's own conversion crashes on a processor that lacks one.
"""

from typing import Any

from llvmlite import ir


def _types(lanes: int) -> tuple[Any, Any]:
    return ir.VectorType(ir.IntType(32), lanes), ir.VectorType(ir.FloatType(), lanes)


def _all(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


def widen(builder: Any, halves: Any, name: str) -> Any:
    words, floats = _types(halves.type.count)
    upper = builder.shl(builder.zext(halves, words), _all(words, 16))
    if name == "bfloat16":
        return builder.bitcast(upper, floats)
    # Line the fields up with float32's, and correct the exponent. A subnormal is given the leading
    # 1 that it lacks, which is then subtracted: no step meets a number that could be flushed.
    size = builder.lshr(builder.and_(upper, _all(words, 0x7FFF0000)), _all(words, 3))
    lifted = builder.bitcast(builder.add(size, _all(words, 113 << 23)), floats)
    subnormal = builder.bitcast(builder.fsub(lifted, _all(floats, 2.0**-14)), words)
    is_normal = builder.icmp_signed(">=", size, _all(words, 1 << 23))
    finite = builder.select(is_normal, builder.add(size, _all(words, 112 << 23)), subnormal)
    special = builder.icmp_signed(">=", size, _all(words, 0x0F800000))
    infinite = builder.or_(size, _all(words, 0x7F800000))
    bits = builder.select(special, infinite, finite)
    return builder.bitcast(builder.or_(bits, builder.and_(upper, _all(words, 1 << 31))), floats)


def shorten(builder: Any, doubles: Any) -> Any:
    """Round float64 to the float32 whose last bit is odd, which `narrow` then rounds as if once."""
    words, floats = _types(doubles.type.count)
    nearest = builder.fptrunc(doubles, floats)
    back, bits = builder.fpext(nearest, doubles.type), builder.bitcast(nearest, words)
    inexact = builder.fcmp_ordered("!=", back, doubles)
    positive = builder.fcmp_ordered(">", doubles, _all(doubles.type, 0.0))
    upwards = builder.fcmp_ordered(">", back, doubles)
    outwards = builder.and_(inexact, builder.icmp_unsigned("==", upwards, positive))
    cut = builder.sub(bits, builder.zext(outwards, words))
    return builder.bitcast(builder.or_(cut, builder.zext(inexact, words)), floats)


def narrow(builder: Any, values: Any, name: str) -> Any:
    """Round to nearest, ties to even."""
    words, floats = _types(values.type.count)
    bits = builder.bitcast(values, words)
    size = builder.and_(bits, _all(words, 0x7FFFFFFF))

    def shifted(number: Any, places: int) -> Any:
        return builder.lshr(number, _all(words, places))

    def rounded(number: Any, places: int) -> Any:
        odd = builder.and_(shifted(number, places), _all(words, 1))
        return shifted(
            builder.add(builder.add(number, odd), _all(words, (1 << places - 1) - 1)), places
        )

    def from_size(limit: int, large: Any, small: Any) -> Any:
        return builder.select(builder.icmp_signed(">=", size, _all(words, limit)), large, small)

    if name == "bfloat16":
        result, nan = rounded(size, 16), builder.or_(shifted(size, 16), _all(words, 0x40))
    else:
        # Adding 0.5 leaves a subnormal's bits, already rounded, at the bottom of the sum.
        half = _all(floats, 0.5)
        lifted = builder.bitcast(builder.fadd(builder.bitcast(size, floats), half), words)
        subnormal = builder.sub(lifted, builder.bitcast(half, words))
        normal = rounded(builder.sub(size, _all(words, 112 << 23)), 13)
        result = from_size(143 << 23, _all(words, 0x7C00), from_size(113 << 23, normal, subnormal))
        nan = builder.or_(builder.and_(shifted(size, 13), _all(words, 0x3FF)), _all(words, 0x7E00))
    sign = builder.and_(shifted(bits, 16), _all(words, 0x8000))
    result = builder.or_(from_size(0x7F800001, nan, result), sign)
    return builder.trunc(result, ir.VectorType(ir.IntType(16), words.count))
