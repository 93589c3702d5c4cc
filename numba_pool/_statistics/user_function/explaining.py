"""Saying in a few lines why a user's function does not compile, and what would."""

import linecache
import os
import re
import sysconfig
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from ..._engine.devices import reads
from .copying import Copy

_ON_GPU = "On a GPU it has indexing, .shape, loops and math, but not NumPy's functions."
_ON_CPU = "Numba compiles it and the functions that it calls, and knows only a part of Python."
PLAIN_FUNCTION = "Write a plain function of the window, with loops, math and NumPy."
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
_RANDOM = np.random.Generator, np.random.RandomState, np.random.BitGenerator


def explain_failure(error: Exception, copy: Copy, on_gpu: bool) -> str:
    """Name the cause if it is a common one. Otherwise quote the line, and Numba's reason."""
    functions = [each for each, _ in copy.functions if "_function" not in each.__globals__]
    for function in functions:
        for name, value in (reads.globals_of(function) | reads.closure_of(function)).items():
            if isinstance(value, _RANDOM):
                advice = "Draw the numbers first, and pass them as an array in args."
                return f"It reads {name}, a random generator, which a kernel cannot use. {advice}"
    # Helpers come first in the list, so the last such function is the one that the user called.
    if libraries := list(filter(None, map(_library_of, functions))):
        return f"Numba cannot compile the functions of {libraries[-1]}. {PLAIN_FUNCTION}"
    return f"{_quote(error, functions)}\n{_ON_GPU if on_gpu else _ON_CPU}"


def _library_of(function: Any) -> str:
    """Name the installed package that a plain function is from, unless that package is calling."""
    path = Path(function.__code__.co_filename)
    for root in filter(path.is_relative_to, _LIBRARIES):
        package = Path(root, path.relative_to(root).parts[0])
        callers = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
        if not (function.jit_options or any(each.is_relative_to(package) for each in callers)):
            return package.stem
    return ""


def _quote(error: Exception, functions: list[Any]) -> str:
    """Quote the user's line that failed, and Numba's reason."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip("> ") for line in text.splitlines() if line.strip()]
    told = [line for line in lines if not line.startswith(("Failed in", "- "))] or [repr(error)]
    reason = " ".join(told[: 1 + told[0].endswith(":")])
    reason = re.sub(r"Function\(<(?:built-in )?function (\S+?)(?: at \w+)?>\)", r"\1", reason)[:300]
    codes = [each.__code__ for each in functions]
    if not codes:
        return reason
    # numba-cuda names no line in its message, but the step that failed knows where it was.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    steps = [frame.f_locals.get("constraint") for frame in reversed(frames)]
    found_at = [(file, int(line)) for file, line in re.findall(r'"([^"\n]*)", line (\d+)', text)]
    found_at += [
        (step.loc.filename, step.loc.line) for step in steps if step and hasattr(step, "loc")
    ]
    own = {
        (os.path.basename(code.co_filename), line): code.co_filename
        for code in codes
        for _, _, line in code.co_lines()
    }
    found = [(own.get((os.path.basename(file), line)), line) for file, line in found_at]
    file, line = next(
        ((file, line) for file, line in found if file),
        (codes[-1].co_filename, codes[-1].co_firstlineno),
    )
    return f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}\n{reason}"
