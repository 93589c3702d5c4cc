"""Run a reader's answer on an exercise's cases, and explain the first thing that is wrong."""

import builtins
import functools
import inspect
import re
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.cuda import numba_cuda
from ._cases import Case, Exercise, Mistake, Run
from ._diagnosis import compare, refuse_problems, refuse_unfair_reads, refuse_unfair_writes
from ._events import counted
from ._gpu import gpu_name
from ._machine import KernelError, Mode, TooLong
from ._memory import WholeArray
from ._rebinding import Rebinding, python_function
from ._rules import RULES, first_breach
from ._scheduler import Stop
from ._trace import Trace
from ._tracer import Launcher
from ._watchdog import watching

LIMIT = 50_000  # of events, and of turns of loops, in one case

_ENDLESS = "Does every loop end? The condition of a `while` must change on every turn."
_INTEGERS = (
    "An index or a range needs integers. Divide with //, not /, and put int() around math.floor "
    "and math.ceil, which give floats on a GPU."
)
_ROW = "That is a row or a slice, not one number: give the array an index for each of its axes. "
_PLACES = (
    "cuda.threadIdx, blockIdx, blockDim and gridDim need .x, .y or .z. cuda.grid(1) and "
    "cuda.gridsize(1) are calls, and cuda.laneid is a number."
)
_ERROR_HINTS = {  # by a pattern in the error's text; the first that matches
    "cannot return": RULES["return"],
    "follow NumPy|TracedArray": _ROW + RULES["library"],
    "cannot follow": "Loop over the elements. " + RULES["library"],
    "the float|as an integer|indices must be integers": _INTEGERS,
    "not defined": "Check the spelling, and run the cell that defines or imports that name.",
    "has no cuda": "Check the spelling, capitals too: cuda.threadIdx, cuda.syncthreads.",
    "local variable": "Is this line outside the `if` that sets the variable? Check its indent.",
    "too many for": "Give an array one index for each of its axes.",
    "unpack|'tuple'": "cuda.grid(n) gives n numbers, and a shape has one for each axis.",
    r"'_Index'|'Dim3'|grid(size)?\(\)|'method'|'int' object is not callable": _PLACES,
    r"_array\(\)": "Give a shape and a type, as in cuda.shared.array(8, np.float32).",
    "[ _]atomic": "Give the array and the index apart: cuda.atomic.add(array, index, value).",
    r"_shuffle\(\)|cuda.shfl": "A shuffle takes a mask, a value and a distance, in that order.",
    r"_vote\(\)": "A vote takes a mask and a condition, in that order.",
    "bitwise_|for [&|]": "& and | bind more tightly than a comparison: write (a > b) | (a != a).",
}


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true if the answer passed, and prints as its message."""

    passed: bool
    message: str
    trace: Trace | None = None  # of the launch that failed, or else of the first, if there was one

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message


def judge(exercise: Exercise, answer: Any) -> Verdict:
    """Stop at the first case that fails. A CUDA kernel that passes then meets the GPU, if any."""
    cases, where = list(exercise.cases()), ""
    runners = [{"function": _run_function, "cpu": _run_cpu, "cuda": _run_cuda}[exercise.kind]]
    if (function := python_function(answer)) and not _takes(function, exercise, cases[0]):
        own = ", ".join(inspect.signature(function).parameters)
        hint = f"It is called with ({', '.join(cases[0].arguments)})."
        return _refusal("The parameters do not fit.", Mistake(f"the answer takes ({own})", hint))
    if exercise.kind == "cuda":
        if breach := first_breach(answer):
            return _refusal(
                "It breaks a rule of CUDA Python.", Mistake(breach.deed, RULES[breach.rule])
            )
        where = ", in the tracer"
        if gpu_name():
            runners, where = [*runners, _run_on_gpu], f"{where} and on the {gpu_name()}"
    shown = None
    for runner in runners:
        for count, case in enumerate(cases, start=1):
            traces: list[Trace] = []
            try:
                runner(exercise, case, answer, traces)
            except Mistake as mistake:
                title = f"Case {count} of {len(cases)}: {case.title}\n  given  {case.describe()}"
                return _refusal(title, mistake, *traces)
            shown = shown or next(iter(traces), None)
    return Verdict(True, f"Passed all {counted(len(cases), 'case')}{where}.", shown)


def _takes(function: Any, exercise: Exercise, case: Case) -> bool:
    if exercise.kind == "cuda":  # a launch fills in no defaults
        return len(inspect.signature(function).parameters) == len(case.arguments)
    try:
        inspect.signature(function).bind(*case.arguments)
    except TypeError:
        return False
    return True


def _refusal(title: str, mistake: Mistake, trace: Trace | None = None) -> Verdict:
    problem = mistake.problem.replace("\n", "\n         ")
    return Verdict(False, f"Not yet. {title}\n  wrong  {problem}\n  hint   {mistake.hint}", trace)


def _run_function(exercise: Exercise, case: Case, answer: Any, traces: list[Trace]) -> None:
    """Judge a plain function by what it returns."""
    interpreted = _interpreted(answer)

    def call(*arguments: Any) -> np.ndarray:
        result = _attempt(exercise, case, interpreted, *arguments)
        if result is None:
            raise Mistake("the function returned None", "Return the result.")
        return _attempt(exercise, case, np.asarray, result)

    if case.expected:
        arguments = case.fresh()
        compare(exercise, case, arguments | {"result": call(*arguments.values())})
    for goal in exercise.goals:
        goal(case, call)
    if python_function(answer) not in (answer, None):  # it is known to end, but may not compile
        _attempt(exercise, case, answer, *case.fresh().values())


def _run_cuda(exercise: Exercise, case: Case, answer: Any, traces: list[Trace]) -> None:
    launcher = Launcher(python_function(answer), Mode(limit=LIMIT, as_compiled=True))
    arguments = case.fresh()
    try:
        traces.append(_attempt(exercise, case, launcher[case.launch], *arguments.values()))
    except Mistake:
        if launcher.unfinished:  # a stray read, say, may be why it went on to fail
            traces.append(launcher.unfinished)
            if launcher.unfinished.out_of_bounds:
                refuse_problems(Run(exercise, case, launcher.unfinished))
        raise
    run = Run(exercise, case, traces[0])
    refuse_problems(run)
    try:
        refuse_unfair_writes(run)
    except Mistake:
        if run.trace.problems:  # negative indices, which explain more
            compare(exercise, case, arguments, run)
        raise
    compare(exercise, case, arguments, run)
    for goal in refuse_unfair_reads, *exercise.goals:
        try:
            goal(run)
        except Mistake as missed:
            raise Mistake(f"the result is right, but {missed.problem}", missed.hint) from None


def _run_cpu(exercise: Exercise, case: Case, answer: Any, traces: list[Trace]) -> None:
    """Judge an ``@njit`` kernel. Compiled code that overruns an array can crash, so it is last."""
    launcher = Launcher(python_function(answer), Mode(limit=LIMIT, array=WholeArray))
    run = None
    try:
        traces.append(launcher[1, 1](*case.fresh().values()))
    except (KernelError, TooLong):  # perhaps by something that only the tracer lacks
        _attempt(exercise, case, _interpreted(answer), *case.fresh().values())
    else:
        run = Run(exercise, case, traces[0])
        refuse_problems(run)
    arguments = case.fresh()
    _attempt(exercise, case, answer, *arguments.values())
    compare(exercise, case, arguments, run)


def _run_on_gpu(exercise: Exercise, case: Case, answer: Any, traces: list[Trace]) -> None:
    cuda, arguments = numba_cuda(), case.fresh()
    kernel = _as_kernel(answer)
    placed = {n: cuda.to_device(a) for n, a in arguments.items() if isinstance(a, np.ndarray)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # the cases are small on purpose
        _attempt(exercise, case, kernel[case.launch], *(arguments | placed).values())
    compare(exercise, case, arguments | {name: a.copy_to_host() for name, a in placed.items()})


@functools.lru_cache(maxsize=1)
def _as_kernel(answer: Any) -> Any:
    return numba_cuda().jit(answer) if answer is python_function(answer) else answer


def _interpreted(answer: Any) -> Callable[..., Any]:
    """Run an answer as Python, compiled helpers too, where a loop that never ends can be cut."""
    code = Rebinding(answer)

    def call(*arguments: Any) -> Any:
        turns = iter(range(LIMIT))

        def turn() -> None:
            if next(turns, None) is None:
                raise Stop

        try:
            with watching(code.builtins, turn):
                return code.function(*arguments)
        except Stop:
            raise TooLong from None

    return call


def _attempt(exercise: Exercise, case: Case, function: Any, *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except TooLong:
        hint = f"{_ENDLESS} If so, there is too much work. {exercise.who}"
        problem = f"it was stopped after {LIMIT:,} steps"
        raise Mistake(problem, hint if exercise.kind == "cuda" else _ENDLESS) from None
    except Exception as error:
        text = str(error) if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"
        hints = [hint for pattern, hint in _ERROR_HINTS.items() if re.search(pattern, text)]
        if type(error).__module__.startswith(("numba.", "numba_cuda")):
            hints = ["It runs as Python, but Numba cannot compile it. Read the first lines above."]
        problem = text.strip() + _last_line(error.__cause__ or error)
        raise Mistake(problem, next(iter(hints), case.hint or exercise.what)) from None


def _last_line(error: BaseException) -> str:
    """Say where the reader's code was. Its rebound copies are known by their own builtins."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_builtins is not vars(builtins):
            return f"\non line {line}, in {frame.f_code.co_name}"
    return ""
