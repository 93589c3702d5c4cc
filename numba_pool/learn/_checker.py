"""Run a reader's answer on an exercise's cases, and explain the first thing that is wrong."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.cuda import numba_cuda
from ._events import Problem, counted, spell, who
from ._gpu import gpu_name
from ._machine import KernelError
from ._rebinding import python_function
from ._trace import Trace
from ._tracer import trace

UNWRITTEN = -12345  # what an output holds before the launch

_HINTS = {
    "out of bounds": (
        "Nothing stops a thread at the end of an array. Does every thread, the spare ones too, "
        "compare its position with the right shape before it touches memory?"
    ),
    "negative index": "Numba counts a negative index from the far end, as NumPy does. Clamp it.",
    "race": (
        "Give each element a single thread that writes it. "
        "In shared memory, put cuda.syncthreads() between the writes and the reads."
    ),
    "unwritten": (
        "Shared memory starts as rubbish. Fill every element that will be read, and call "
        "cuda.syncthreads() before any thread reads what another one wrote."
    ),
    "barrier": "Every thread of a block must reach the same cuda.syncthreads(): move it out.",
}


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true if the answer passed, and prints as its message."""

    passed: bool
    message: str
    trace: Trace | None = None  # of the launch that failed, to draw

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Case:
    """One call of an answer. `expected` names the arrays that it must fill, or "result"."""

    title: str
    hint: str
    arguments: dict[str, Any]
    expected: dict[str, np.ndarray]
    launch: tuple[Any, Any] | None = None  # the grid and block, for a CUDA kernel
    tolerance: float = 0.0
    rule: Callable[[Any], None] | None = None  # of the trace, or of the list of results
    draws: int = 1  # how often to call a function whose result is random

    def fresh(self) -> dict[str, Any]:
        return {n: a.copy() if isinstance(a, np.ndarray) else a for n, a in self.arguments.items()}

    def describe(self) -> str:
        parts = [f"{name} {_brief(value)}" for name, value in self.arguments.items()]
        for position, name in enumerate(self.arguments):
            if name in self.expected:
                parts[position] = f"{name} of shape {self.expected[name].shape}"
        launch = f"; grid {self.launch[0]}, block {self.launch[1]}" if self.launch else ""
        return ", ".join(parts) + launch


class Mistake(Exception):
    """What is wrong with an answer, and a hint if there is a better one than the case's."""

    def __init__(self, problem: str, hint: str = "") -> None:
        self.problem, self.hint = problem, hint
        self.trace: Trace | None = None


def judge(cases: Iterable[Case], answer: Any, run: Callable[[Case, Any], None]) -> Verdict:
    """Stop at the first case that fails. A CUDA kernel that passes then meets the GPU, if any."""
    listed = list(cases)
    runs, where = [run], ""
    if run is run_cuda:
        where = ", in the tracer"
        if gpu_name():
            runs, where = [run, _run_on_gpu], f"{where} and on the {gpu_name()}"
    for one_run in runs:
        for count, case in enumerate(listed, start=1):
            try:
                one_run(case, answer)
            except Mistake as mistake:
                lines = [
                    f"Not yet. Case {count} of {len(listed)}: {case.title}",
                    f"  given  {case.describe()}",
                    f"  wrong  {mistake.problem}",
                    f"  hint   {mistake.hint or case.hint}",
                ]
                return Verdict(False, "\n".join(lines), mistake.trace)
    return Verdict(True, f"Passed all {counted(len(listed), 'case')}{where}.")


def run_function(case: Case, answer: Any) -> None:
    """Judge a plain function by what it returns."""
    arguments = case.fresh()
    results = [_attempt(answer, *arguments.values()) for _ in range(case.draws)]
    if results[0] is None:
        raise Mistake("the function returned None", "Return the result.")
    arrays = [_attempt(np.asarray, result) for result in results]
    if case.rule:
        case.rule(arrays)
    _compare(case, arguments | {"result": arrays[0]})


def run_cuda(case: Case, answer: Any) -> None:
    arguments = case.fresh()
    launch = _attempt(trace(answer)[case.launch], *arguments.values())
    try:
        _refuse(launch.problems)
        _compare(case, arguments, launch)
        if case.rule:
            case.rule(launch)
    except Mistake as mistake:
        mistake.trace = launch
        raise


def run_cpu(case: Case, answer: Any) -> None:
    """Judge an ``@njit`` kernel. Compiled code that overruns an array can crash, so it is last."""
    function, arguments = python_function(answer), case.fresh()
    try:
        launch = trace(answer)[1, 1](*arguments.values())
    except (KernelError, TypeError, ValueError):  # perhaps whole-array NumPy, which @njit allows
        _attempt(function, *case.fresh().values())
    else:
        _refuse(launch.problems, "Two turns of a prange loop may not write the same element.")
    arguments = case.fresh()
    _attempt(answer, *arguments.values())
    _compare(case, arguments)


def _run_on_gpu(case: Case, answer: Any) -> None:
    cuda, arguments = numba_cuda(), case.fresh()
    kernel = cuda.jit(answer) if answer is python_function(answer) else answer
    placed = {n: cuda.to_device(a) for n, a in arguments.items() if isinstance(a, np.ndarray)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # the cases are small on purpose
        _attempt(kernel[case.launch], *(arguments | placed).values())
    _compare(case, arguments | {name: array.copy_to_host() for name, array in placed.items()})


def _attempt(function: Any, *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except Exception as error:
        text = str(error) if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"
        raise Mistake(text.replace("\n", "\n         ")) from None


def _refuse(problems: list[Problem], race_hint: str = "") -> None:
    if problems:
        kind = problems[0].kind
        raise Mistake(repr(problems[0]), (kind == "race" and race_hint) or _HINTS[kind])


def _compare(case: Case, found: dict[str, Any], launch: Trace | None = None) -> None:
    for name, given in case.arguments.items():
        is_input = isinstance(given, np.ndarray) and name not in case.expected
        if is_input and not np.array_equal(given, found[name], equal_nan=True):
            raise Mistake(f"{name} was changed", f"Only read {name}: the caller still needs it.")
    for name, expected in case.expected.items():
        actual = found[name]
        if actual.shape != expected.shape or actual.dtype.kind not in "biuf":
            wanted = f"numbers of shape {expected.shape}"
            raise Mistake(f"{name} is {actual.dtype} of shape {actual.shape}, not {wanted}")
        close = np.isclose(actual, expected, case.tolerance, case.tolerance, equal_nan=True)
        if close.all():
            continue
        element = tuple(map(int, np.argwhere(~close)[0]))
        what = f"is {actual[element]:.7g}"
        if actual[element] == UNWRITTEN:
            what = "was never written"
        problem = f"{spell(name, element)} {what}, and should be {expected[element]:.7g}"
        if launch is not None:
            own_name = list(launch.arrays)[[n for n in found if np.ndim(found[n])].index(name)]
            writes = [e for e in launch.select(own_name, element=element) if e.kind != "read"]
            if writes:
                problem += f" ({who(writes[-1].block, writes[-1].thread)} wrote it)"
        raise Mistake(f"{problem}; {np.count_nonzero(~close)} of {close.size} elements differ")


def _brief(value: Any) -> str:
    if isinstance(value, np.random.Generator):
        return "a NumPy Generator"
    if not isinstance(value, np.ndarray):
        return f"= {value}"
    if value.size > 16:
        return f"of shape {value.shape}"
    text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return "= " + " ".join(text.split())
