"""Compiling a user's functions into something that a kernel can call, on either device."""

import contextlib
import functools
import inspect
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from ..._engine.devices.cache import cached_jit
from ..._engine.devices.cuda import checking_bounds, drives_gpus, numba_cuda
from ..._engine.devices.reads import UsersCode
from ..._engine.errors import Refusal
from .arguments import Kind, load_argument, read_argument
from .copying import Copy, caller
from .explaining import explain_failure

_PACKED_ARGS = types.Array(types.int64, 1, "A", readonly=True)


def is_real_gpu(on_gpu: bool) -> bool:
    return on_gpu and drives_gpus(numba_cuda())


def compile_entry(
    entry: Callable[..., Any],
    copy: Copy,
    signatures: Sequence[Any],
    code: UsersCode,
    real_gpu: bool,
    **options: bool,
) -> Any:
    """Compile `entry`, which calls the functions in `copy`, for `signatures` and no others.

    `options` are for the CPU's compiler.
    """
    copy.dispatchers = copy.dispatchers or [_hand_to_numba(*f, real_gpu) for f in copy.functions]
    if real_gpu:
        compiled = numba_cuda().jit(device=True)(entry)
        for signature in signatures:
            compiled.compile_device(*numba.core.sigutils.normalize_signature(signature))
    else:
        jit = functools.partial(numba.njit, error_model="numpy", boundscheck=True, **options)
        compiled = cached_jit(jit, entry, code, "")
        compiled.compile(signatures[0])
    # A function that held its own dispatcher would never be freed, so the entry holds them all.
    compiled.helpers, compiled.users_code = copy.dispatchers, code
    compiled.disable_compile()  # so any other argument is converted to these types
    return compiled


def build(
    name: str,
    function: Any,
    kinds: tuple[Kind, ...],
    code: UsersCode,
    window: types.Array,
    on_gpu: bool,
) -> Any:
    """Give ``entry(window, packed_args)``, which unpacks the `args` and calls `function`."""
    if numba.config.DISABLE_JIT:
        return _in_python(function, kinds)
    real_gpu = is_real_gpu(on_gpu)
    copy = Copy(function, None if real_gpu else numba.vectorize)  # one for each build
    if inspect.isfunction(copy.root) and copy.root is not function:
        vars(copy.root)["jit_options"] = function.jit_options | {"signatures": []}  # we give those
    signatures = [(window, _PACKED_ARGS), (window, types.CPointer(types.int64))]
    try:
        entry = _entry(copy.root, kinds, load_argument)
        with checking_bounds() if real_gpu else contextlib.nullcontext():
            entry = compile_entry(entry, copy, signatures, code, real_gpu)
    except Exception as error:  # Numba's errors have no common base
        problem = (
            f"the reducer {name} does not compile for a {window.ndim}d window of {window.dtype}"
        )
        raise Refusal(TypeError, problem, explain_failure(error, copy, on_gpu)) from None
    result = types.unliteral(entry.nopython_signatures[0].return_type)
    if not re.fullmatch(r"bool|u?int\d+|float(32|64)", str(result)):
        raise Refusal(TypeError, f"the reducer {name} must return a number, not {result}")
    for module in copy.modules.values():  # Numba never lets go of a module that it has seen
        weakref.finalize(entry, vars(module).clear)
    return _in_python(function, kinds) if on_gpu and not real_gpu else entry


def _in_python(function: Any, kinds: tuple[Kind, ...]) -> Any:
    return _entry(Copy(function, np.vectorize).root, kinds, read_argument)


def _entry(function: Any, kinds: tuple[Kind, ...], read: Any) -> Any:
    values, passed, at = {"read": read}, ["window"], 0
    for place, kind in enumerate(kinds):
        values[f"kind_{place}"] = kind.numba_type
        passed.append(f"read(packed_args, {at}, kind_{place})")
        at += kind.words
    # A default that is left out becomes part of a type, which Numba keeps for ever.
    if inspect.isfunction(function) and hasattr(function, "jit_options"):
        defaults, count = function.__defaults__ or (), function.__code__.co_argcount
        for place in range(len(passed), count):
            values[f"default_{place}"] = defaults[place - count]
            passed.append(f"default_{place}")
    return caller(function, ["window", "packed_args"], passed, values)


def _hand_to_numba(function: Any, stand_in: Any, real_gpu: bool) -> Any:
    """Let compiled code call a plain function. `register_jitable` would keep it for ever."""
    options = {"error_model": "numpy", **function.jit_options}  # as NumPy's scalars divide by zero
    signatures = [result(*taken) for result, *taken in options.pop("signatures", ())]
    if stand_in is not function:
        jitted, declare = stand_in, stand_in.add
    else:
        if real_gpu:
            jit = numba_cuda().jit(device=True, fastmath=bool(options.get("fastmath")))
        else:
            jit = numba.njit(boundscheck=True, no_cpython_wrapper=True, **options)
        jitted = jit(function)
        function._numba_type_, declare = jitted._numba_type_, jitted.compile
    for signature in signatures:
        if real_gpu:
            jitted.compile_device(signature.args, signature.return_type)
        else:
            declare(signature)
    if signatures:
        jitted.disable_compile()
    return jitted
