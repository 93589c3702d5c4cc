"""The argument ``out=``: what it must be for a call to fill it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import Refusal
from .dtypes import describe, native
from .libraries import Described, Found, adopt, view_of
from .protocols import DLPackOnly
from .views import Spec


def _names(count: int) -> list[str]:
    return ["out"] if count == 1 else [f"out[{place}]" for place in range(count)]


def adopted(out: Any, inputs: dict[str, Found]) -> dict[str, Found]:
    """Find `out`, or each of a pair, and refuse one that could not be filled safely."""
    is_pair = isinstance(out, tuple | list) and len(out) == 2 and all(map(_is_array, out))
    parts, found = out if is_pair else [out], dict[str, Found]()
    for name, array in zip(_names(len(parts)), parts, strict=True):
        if not _is_array(array):  # only a converted copy would be filled
            hint = "It is filled in place, which a list or a lazy array cannot be."
            problem = f"{name} must be an array, or with indices a pair, not {type(array).__name__}"
            raise Refusal(TypeError, problem, hint)
        target = adopt(name, array if _is_known(array) else DLPackOnly(array))
        if target[0].read_only or (isinstance(target[2], np.ndarray) and not target[2].flags["W"]):
            raise Refusal(ValueError, f"{name} is read-only")
        for other, source in (inputs | found).items():
            if source[0].gpu is target[0].gpu and _overlap(source, target):
                raise Refusal(ValueError, f"{name} overlaps {other} in memory")
        found[name] = target[0], target[1], array, target[3]
    return found


def checked(descriptions: Sequence[Described], results: Sequence[Spec]) -> list[Spec]:
    """Refuse arrays that do not fit the results."""
    if len(descriptions) != len(results):
        problem = "out must be (values, indices) with return_indices=True, and else one array"
        raise Refusal(TypeError, problem)
    specs = [description.spec for description in descriptions]
    for name, spec, result in zip(_names(len(specs)), specs, results, strict=True):
        if spec.shape != result.shape:
            raise Refusal(ValueError, f"{name} must have shape {result.shape}, not {spec.shape}")
        if native(spec.dtype) != result.dtype:
            problem = f"{name} must have dtype {describe(result.dtype)}, not {describe(spec.dtype)}"
            raise Refusal(ValueError, problem)
        if _repeats_itself(spec):
            raise Refusal(ValueError, f"{name} is a broadcast view, whose elements overlap")
    return specs


def _is_array(out: Any) -> bool:
    return _is_known(out) or hasattr(out, "__dlpack__")


def _is_known(out: Any) -> bool:
    marks = ("data_ptr", "__cuda_ndarray__", "__cuda_array_interface__")
    return isinstance(out, np.ndarray) or any(hasattr(out, mark) for mark in marks)


def _repeats_itself(spec: Spec) -> bool:
    """Tell whether some axis steps by less than the axes inside it reach."""
    reach = spec.dtype.itemsize
    for stride, size in sorted(zip(map(abs, spec.strides), spec.shape, strict=True)):
        if size > 1:
            if stride < reach:
                return spec.size > 0
            reach += stride * (size - 1)
    return False


def _overlap(first: Found, second: Found) -> bool:
    try:
        return np.shares_memory(view_of(first).numpy(), view_of(second).numpy(), max_work=10_000)  # type: ignore[call-arg, arg-type]
    except np.exceptions.TooHardError:
        return True
