"""Compile the course's CUDA solutions to PTX, and confirm how `check` judges types.

Run it as a script, with numba-cuda installed. It needs no GPU.
"""

import dataclasses
import re
import sys
from types import SimpleNamespace

import numba
import numpy as np
from numba import cuda
from solutions import SOLUTIONS, answer
from test_learn_rules import BADLY_TYPED, WELL_TYPED, guard

from numba_pool import learn
from numba_pool.learn._exercises import COURSE


def compile_ptx(function, *arguments):
    return cuda.compile_ptx(function, tuple(map(numba.typeof, arguments)), cc=(9, 0))


def compile_solutions():
    """Compile each kernel that a solution launches, for the arguments that it is given."""
    compiled = set()

    def compiles(run):
        if run.trace.kernel.__name__ not in compiled:
            compile_ptx(run.trace.kernel, *run.arguments.values())
            compiled.add(run.trace.kernel.__name__)

    for name, exercise in COURSE.items():
        if exercise.kind in ("cuda", "host"):
            cases = exercise.cases[: 1 if exercise.kind == "cuda" else 2]
            verdict = learn.check(
                dataclasses.replace(exercise, cases=cases, goals=[compiles]), answer(name)
            )
            assert verdict, verdict.message
    code = "".join(code for _, code in SOLUTIONS.values())
    assert compiled == set(re.findall(r"@cuda.jit\ndef (\w+)", code))
    print(f"Compiled the {len(compiled)} CUDA kernels of the solutions to PTX.")


def confirm_verdicts():
    row = np.zeros(1, np.float32)
    for lines in WELL_TYPED:
        compile_ptx(guard(lines).py_func, row, row)
    for lines, _ in BADLY_TYPED:
        try:
            compile_ptx(guard(lines).py_func, row, row)
        except Exception as error:
            assert type(error).__name__ in ("TypingError", "NumbaRuntimeError"), error
        else:
            sys.exit(f"`check` refuses this, and it compiles:\n{lines}")


if __name__ == "__main__":
    # Compiling a device function asks for the current GPU, only to read its version.
    current = SimpleNamespace(compute_capability=(9, 0))
    sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: current
    compile_solutions()
    confirm_verdicts()
