"""A user's own function of a window: compiling it, and saying briefly why that failed."""

import functools
import inspect
import linecache
import re
import traceback
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from .._backend.cuda import drives_gpus, numba_cuda
from .._backend.dtypes import FLOAT32, HALVES
from .._backend.errors import Refusal
from .._backend.signals import uninterrupted

_ON_GPU = "On a GPU it has indexing, .shape, loops and math, but not NumPy's functions."
_ON_CPU = "It is compiled by Numba, and any function that it calls must be one that Numba knows."


@functools.cache
def jitted(function: Callable[[Any], Any]) -> Any:
    """Give a function's one dispatcher for the CPU. Pickling keeps that one, in each process."""
    # Dividing by zero does what it does when the function is called as it is.
    theirs = getattr(function, "targetoptions", {"error_model": "numpy"})
    options = {name: theirs[name] for name in ("error_model", "fastmath") if name in theirs}
    plain = getattr(function, "py_func", function)
    if not inspect.isfunction(plain) or str(plain.__module__).partition(".")[0] == "numpy":
        plain = _calling(plain)
    return numba.njit(boundscheck=True, **options)(plain)


def _calling(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(window: np.ndarray) -> Any:
        return function(window)

    call.__name__ = getattr(function, "__name__", type(function).__name__)
    return call


@functools.cache
@uninterrupted()
def compiled(function: Any, dtype: np.dtype, rank: int, on_gpu: bool) -> Any:
    """Compile what `jitted` gave for one kind of window, and give what a kernel is to call."""
    if numba.config.DISABLE_JIT:
        return function
    element = numba.from_dtype(FLOAT32 if dtype in HALVES else dtype)
    window, plain = types.Array(element, rank, "A", readonly=True), function.py_func
    real_gpu = on_gpu and drives_gpus(numba_cuda())
    try:
        inspect.signature(plain).bind(window)
        if real_gpu:
            function = numba_cuda().jit(device=True)(plain)
        # Typing a call compiles the function, and fills in any defaults that it has.
        function.get_call_template((window,), {})
    except Exception as error:  # Numba's errors have no common base
        name, hint = plain.__name__, _ON_GPU if on_gpu else _ON_CPU
        problem = f"the reducer {name} does not compile for a {rank}d window of {element}"
        raise Refusal(TypeError, problem, f"{_account(error, plain)}\n{hint}") from None
    result = next(s.return_type for s in function.nopython_signatures if s.args[0] == window)
    if not re.fullmatch(r"bool|u?int\d+|float(32|64)", str(types.unliteral(result))):
        raise Refusal(TypeError, f"the reducer {plain.__name__} must return a number, not {result}")
    return plain if on_gpu and not real_gpu else function  # the simulator runs Python


def _account(error: Exception, plain: Any) -> str:
    """Quote the line that failed, and Numba's reason."""
    text, code = re.sub(r"\x1b\[[0-9;]*m", "", str(error)), plain.__code__
    lines = [line.strip("> ") for line in text.splitlines() if line.strip()]
    told = [line for line in lines if not line.startswith(("Failed in", "- "))] or [repr(error)]
    reason = " ".join(told[: 1 + told[0].endswith(":")])
    reason = re.sub(r"Function\(<(?:built-in )?function (\S+?)(?: at \w+)?>\)", r"\1", reason)[:300]
    if plain.__module__ == __name__:
        return reason
    # numba-cuda names no line in its message, but the step that failed knows where it was.
    steps = [
        frame.f_locals.get("constraint") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    numbers = [int(number) for number in re.findall(r'", line (\d+)', text)]
    numbers += [step.loc.line for step in steps if step and hasattr(step, "loc")]
    own = {line for _, _, line in code.co_lines()}
    number = next((number for number in numbers if number in own), code.co_firstlineno)
    source = linecache.getline(code.co_filename, number, plain.__globals__).strip()
    return f"{code.co_filename}, line {number}:\n    {source}\n{reason}"
