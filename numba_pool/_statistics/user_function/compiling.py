"""Compiling a frozen function for one kind of window, and saying briefly why that failed."""

import inspect
import linecache
import os
import re
import traceback
import weakref
from typing import Any

import numba
import numpy as np
from numba import types

from ..._engine.devices.cuda import checking_bounds, drives_gpus, numba_cuda
from ..._engine.errors import Refusal
from .arguments import Kind, load_argument, read_argument
from .copying import Copy, caller

_ON_GPU = "On a GPU it has indexing, .shape, loops and math, but not NumPy's functions."
_ON_CPU = "Numba compiles it and the functions that it calls, and knows only a part of Python."
_WORDS = types.Array(types.int64, 1, "A", readonly=True)


def build(
    name: str, function: Any, kinds: tuple[Kind, ...], dtype: np.dtype, rank: int, on_gpu: bool
) -> Any:
    """Give ``entry(window, words)``, which calls `function` with the `args` that are in `words`."""
    if numba.config.DISABLE_JIT:
        return _in_python(function, kinds)
    real_gpu = on_gpu and drives_gpus(numba_cuda())
    copy = Copy(function, None if real_gpu else numba.vectorize)  # one for each build
    if inspect.isfunction(copy.root) and copy.root is not function:
        vars(copy.root)["jit_options"] = function.jit_options | {"signatures": []}  # we give those
    window = types.Array(numba.from_dtype(dtype), rank, "A", readonly=True)
    entry = _entry(copy.root, kinds, load_argument)
    try:
        if real_gpu:
            with checking_bounds():
                helpers = [_hand_to_numba(each, other, True) for each, other in copy.functions]
                entry = numba_cuda().jit(device=True)(entry)
                entry.compile_device((window, _WORDS))
                entry.compile_device((window, types.CPointer(types.int64)))
        else:
            helpers = [_hand_to_numba(each, other, False) for each, other in copy.functions]
            entry = numba.njit(error_model="numpy", boundscheck=True)(entry)
            entry.compile((window, _WORDS))
    except Exception as error:  # Numba's errors have no common base
        problem = f"the reducer {name} does not compile for a {rank}d window of {window.dtype}"
        hint = f"{_account(error, copy.functions)}\n{_ON_GPU if on_gpu else _ON_CPU}"
        raise Refusal(TypeError, problem, hint) from None
    entry.helpers = helpers  # a function that held its own dispatcher would never be freed
    entry.disable_compile()  # so any other window is converted to this one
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
        passed.append(f"read(words, {at}, kind_{place})")
        at += kind.words
    # A default that is left out becomes part of a type, which Numba keeps for ever.
    if inspect.isfunction(function) and hasattr(function, "jit_options"):
        defaults, count = function.__defaults__ or (), function.__code__.co_argcount
        for place in range(len(passed), count):
            values[f"default_{place}"] = defaults[place - count]
            passed.append(f"default_{place}")
    return caller(function, ["window", "words"], passed, values)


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


def _account(error: Exception, functions: list[Any]) -> str:
    """Quote the user's line that failed, and Numba's reason."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip("> ") for line in text.splitlines() if line.strip()]
    told = [line for line in lines if not line.startswith(("Failed in", "- "))] or [repr(error)]
    reason = " ".join(told[: 1 + told[0].endswith(":")])
    reason = re.sub(r"Function\(<(?:built-in )?function (\S+?)(?: at \w+)?>\)", r"\1", reason)[:300]
    codes = [each.__code__ for each, _ in functions if "_function" not in each.__globals__]
    if not codes:
        return reason
    # numba-cuda names no line in its message, but the step that failed knows where it was.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    steps = [frame.f_locals.get("constraint") for frame in reversed(frames)]
    places = [(file, int(line)) for file, line in re.findall(r'"([^"\n]*)", line (\d+)', text)]
    places += [
        (step.loc.filename, step.loc.line) for step in steps if step and hasattr(step, "loc")
    ]
    own = {
        (os.path.basename(code.co_filename), line): code.co_filename
        for code in codes
        for _, _, line in code.co_lines()
    }
    found = [(own.get((os.path.basename(file), line)), line) for file, line in places]
    file, line = next(
        ((file, line) for file, line in found if file),
        (codes[-1].co_filename, codes[-1].co_firstlineno),
    )
    return f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}\n{reason}"
