"""The element types that can be pooled, and how kernels read the 16-bit floats."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
INT64, BOOL = np.dtype(np.int64), np.dtype(bool)
# NumPy has no bfloat16 and ml_dtypes is optional, so inside the package this stands in for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

HALVES = frozenset({FLOAT16, BFLOAT16})
FLOATS = HALVES | {FLOAT32, FLOAT64}
INTEGERS = frozenset(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
POOLABLE: frozenset[Any] = FLOATS | INTEGERS | {BOOL}
# Unsigned integers by item size, for kernels that move elements without looking at them.
BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SHORT_SUM = 64  # additions in a row, beyond which float32 would start to drift


def internal(dtype: np.dtype) -> np.dtype:
    """Translate the dtype of a caller's array to the one used inside the package."""
    return BFLOAT16 if dtype not in POOLABLE and dtype.name == "bfloat16" else dtype


def external(dtype: np.dtype) -> np.dtype:
    """Undo `internal`. Only a caller who has imported ml_dtypes can be owed its bfloat16."""
    return np.dtype(sys.modules["ml_dtypes"].bfloat16) if dtype is BFLOAT16 else dtype


def native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def stored_as(dtype: np.dtype) -> np.dtype:
    """Give a type that NumPy and Numba know, with the same bits."""
    return BITS[2] if dtype == BFLOAT16 else dtype


def describe(dtype: np.dtype) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def sum_type(dtype: np.dtype) -> np.dtype:
    """Give the dtype of an average or a norm of `dtype` values."""
    return dtype if dtype in FLOATS else FLOAT64


def widest(dtype: np.dtype) -> np.dtype:
    """Give the 64-bit type that holds every value of `dtype`."""
    return FLOAT64 if dtype in FLOATS else np.dtype(np.uint64) if dtype.kind == "u" else INT64


def total_type(dtype: np.dtype) -> np.dtype:
    """Give the type of ``np.sum``."""
    return dtype if dtype in FLOATS else widest(dtype)


def adding_type(dtypes: Sequence[np.dtype], additions: int = 1) -> np.dtype:
    """Choose what tuned kernels add up in: float32 is faster, but drifts over many additions."""
    narrow = all(dtype == FLOAT32 or dtype in HALVES for dtype in dtypes)
    return FLOAT32 if narrow and additions <= SHORT_SUM else FLOAT64


def compare_type(dtype: np.dtype) -> Any:
    """Give the type in which tuned kernels compare elements of `dtype`."""
    return np.float32 if dtype in HALVES else np.uint8 if dtype == BOOL else dtype.type


def lowest_value(dtype: np.dtype) -> Any:
    """Give the value that never wins a maximum from an element before it."""
    return dtype.type(
        np.iinfo(dtype).min if dtype.kind == "i" else -np.inf if dtype.kind == "f" else 0
    )


def highest_value(dtype: np.dtype) -> Any:
    return dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)


@register_jitable
def like(value: Any, example: Any) -> Any:
    """Convert `value` to the type of `example`. Numba widens small integers, and this undoes that.

    >>> like(3, 0.5)
    3.0
    """
    return type(example)(value)


@register_jitable
def _unchanged(value: Any) -> Any:
    return value


@register_jitable
def _from_bool(byte: Any) -> Any:
    """Any byte but 0 is True, and Pillow uses 255."""
    return np.uint8(byte != 0)


@register_jitable
def _from_float16(value: Any) -> Any:
    return np.float32(value)


@register_jitable
def _from_bfloat16(bits: Any) -> Any:
    """A bfloat16 is the upper half of a float32."""
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@register_jitable
def _to_bfloat16(value: Any) -> Any:
    """Round to nearest, ties to even."""
    bits = np.int64(np.float32(value).view(np.uint32))
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.uint16((bits >> 16) | 0x40 if value != value else rounded)


def decoder(dtype: np.dtype) -> Any:
    """Give the device function that turns a stored element into a number to compute with."""
    special = {BOOL: _from_bool, FLOAT16: _from_float16, BFLOAT16: _from_bfloat16}
    return special.get(dtype, _unchanged)


def encoder(dtype: np.dtype) -> Any:
    """Give the device function that readies a number for storing."""
    return _to_bfloat16 if dtype == BFLOAT16 else _unchanged


def encoded_type(dtype: np.dtype, real: Any) -> Any:
    """Give the type of what `encoder` makes of a `real`."""
    return np.uint16 if dtype == BFLOAT16 else real


def convert_on_host(source: np.ndarray, target: np.ndarray) -> None:
    """Copy `source` into `target`, converting as NumPy would if it knew bfloat16."""
    if source.dtype == BFLOAT16 != target.dtype:
        source = (source.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif target.dtype == BFLOAT16 != source.dtype:
        bits = source.astype(np.float32, copy=False).view(np.uint32)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        source = np.where(np.isnan(source), (bits >> 16) | 0x40, rounded)
        target = target.view(np.uint16)
    with np.errstate(over="ignore", invalid="ignore"):  # a sum may round to float16's infinity
        np.copyto(target, source, casting="unsafe")
