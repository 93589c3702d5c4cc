"""A user's `Fold`, frozen as it is at the call, and compiled into a record that kernels take."""

import functools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from ..._engine.devices.signals import uninterrupted
from ..._engine.errors import Refusal, show
from ...reducers import Fold, FoldReducer, Number, State
from .compiling import compile_entry, is_real_gpu
from .copying import Copy
from .explaining import explain_failure
from .frozen import KEPT, Frozen, check_function, freeze_all

MOST_PARTS = 32
_STEPS = {
    "lift": ("value, parameter", 2),
    "merge": ("earlier, later", 2),
    "finish": ("state, count, parameter", 3),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnFold(FoldReducer):
    """`frozen` holds the user's three functions and `start`. Kernels get `compiled` instead."""

    frozen: Frozen
    recipe: tuple[bool, ...] = ()  # the arguments of `compiled`, if it made this

    def compiled(self, takes_pairs: bool, may_get_nan: bool, on_gpu: bool) -> "OwnFold":
        """Give the record whose functions a kernel can call."""
        with uninterrupted(), global_compiler_lock:
            return _build(self.frozen, takes_pairs, may_get_nan, on_gpu)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnFold) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash((self.frozen, self.recipe))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.frozen, self.recipe)

    def __dask_tokenize__(self) -> str:
        return repr((self.frozen, self.recipe))


def freeze_fold(fold: Fold) -> OwnFold:
    start = fold.start
    if not isinstance(start, tuple | list) or not all(isinstance(n, numbers.Real) for n in start):
        problem = f"a Fold's start must be a tuple of numbers, not {show(start)}"
        raise Refusal(TypeError, problem, "For one number, write start=(0.0,).")
    if not 1 <= len(start) <= MOST_PARTS:
        problem = f"a Fold's start must hold from 1 to {MOST_PARTS} numbers, not {len(start)}"
        raise Refusal(ValueError, problem)
    for step, (given, count) in _STEPS.items():
        check_function(f"Fold's {step}", getattr(fold, step), f"({given})", count)
    root = tuple(map(float, start)), fold.lift, fold.merge, fold.finish
    return _restore(freeze_all("Fold", root), ())


def _restore(frozen: Frozen, recipe: tuple[bool, ...]) -> OwnFold:
    fold = OwnFold(*frozen.function, keyword="args", frozen=frozen)
    return fold.compiled(*recipe) if recipe else fold


@functools.lru_cache(KEPT)
def _build(frozen: Frozen, takes_pairs: bool, may_get_nan: bool, on_gpu: bool) -> OwnFold:
    real_gpu = is_real_gpu(on_gpu)
    copy = Copy(frozen.function, None if real_gpu else numba.vectorize)
    start, *own = copy.root
    entries = _entries(own, len(start), takes_pairs, may_get_nan)
    state = types.UniTuple(types.float64, len(start) + (1 if may_get_nan else 0))
    value = types.UniTuple(types.float64, 2) if takes_pairs else types.float64
    signatures = (
        state(value, types.float64),
        state(state, state),
        types.float64(state, types.float64, types.float64),
    )
    compiled = []
    for step, entry, function, signature in zip(_STEPS, entries, own, signatures, strict=True):
        code = frozen.variant(step, takes_pairs, may_get_nan)
        try:
            if not numba.config.DISABLE_JIT:
                entry = compile_entry(entry, copy, [signature], code, real_gpu, forceinline=True)
        except Exception as error:  # Numba's errors have no common base
            _check_result(step, function, len(start))
            hint = explain_failure(error, copy, on_gpu)
            raise Refusal(TypeError, f"the Fold's {step} does not compile", hint) from None
        compiled.append(entry)
    return OwnFold(
        (*start, 0.0) if may_get_nan else start,
        *compiled,
        keyword="args",
        commutative=False,
        takes_pairs=takes_pairs,
        frozen=frozen,
        recipe=(takes_pairs, may_get_nan, on_gpu),
    )


def _entries(
    own: list[Any], parts: int, takes_pairs: bool, may_get_nan: bool
) -> tuple[Callable[..., Any], ...]:
    """Wrap the user's three functions.

    A NaN that is not skipped makes its window NaN, whatever the functions would make of it. So the
    state may get one more part, which counts the NaNs that it has met.
    """
    own_lift, own_merge, own_finish = own

    def lift(value: Number, parameter: float) -> State:
        state = own_lift(value, parameter)
        if not may_get_nan:
            return state
        first, second = value if takes_pairs else (value, value)
        flag = (1.0 if math.isnan(first) or math.isnan(second) else 0.0,)
        return state + flag

    def merge(earlier: State, later: State) -> State:
        if not may_get_nan:
            return own_merge(earlier, later)
        flag = (earlier[-1] + later[-1],)
        return own_merge(earlier[:parts], later[:parts]) + flag

    def finish(state: State, count: float, parameter: float) -> float:
        result = own_finish(state[:parts], count, parameter)
        return math.nan if may_get_nan and state[-1] != 0 else result

    return lift, merge, finish


def _check_result(step: str, function: Any, parts: int) -> None:
    """Refuse a function that did compile, but gives the wrong kind of result."""
    dispatcher = getattr(getattr(function, "_numba_type_", None), "dispatcher", None)
    for signature in getattr(dispatcher, "nopython_signatures", ()):
        result = types.unliteral(signature.return_type)
        wanted = "a number" if step == "finish" else f"a tuple of {parts} numbers, like start"
        raise Refusal(TypeError, f"the Fold's {step} must return {wanted}, not {result}")
