"""Run a reader's answer on an exercise's cases, and explain the first thing that is wrong."""

import builtins
import functools
import inspect
import itertools
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine.devices.cuda import numba_cuda
from ..intervals import Triple
from ._cases import Exercise, Run
from ._diagnosis import (
    compare,
    refuse_problems,
    refuse_searches,
    refuse_unfair_reads,
    refuse_unfair_writes,
)
from ._error_hints import hint_for_error
from ._events import counted
from ._gpu import gpu_name
from ._host import Host
from ._machine import KernelError, Mode, TooLong
from ._memory import WholeArray
from ._rebinding import Rebinding, python_function
from ._rules import refuse_breaches
from ._scheduler import Stop
from ._trace import Trace
from ._tracer import Launcher
from ._trials import Mistake, Trial
from ._watchdog import watching

LIMIT = 50_000  # of events, and of loop iterations, in one case
_AS_ON_A_GPU = Mode(limit=LIMIT, as_compiled=True)

_MORE = "Give learn.check the argument spoilers=True, and the hint spells it out."
_ENDLESS = "Does every loop end? The condition of a `while` must change in every iteration."


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true if the answer passed, and prints as its message.

    Attributes
    ----------
    passed : bool
        Whether the answer passed every case.
    message : str
        The report, with a hint if the answer failed.
    trace : Trace or None
        The launch that failed, or else the first one. It is None if no kernel ran.
    block : tuple of three int, or None
        The block that the message blames, if any.
    """

    passed: bool
    message: str
    trace: Trace | None = None
    block: Triple | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message


def judge(exercise: Exercise, answer: Any, spoilers: bool) -> Verdict:
    """Stop at the first case that fails. CUDA code that passes then meets the GPU, if any."""
    trials, runners, where = exercise.trials, [_RUNNERS[exercise.kind]], ""
    if exercise.kind in ("cuda", "host"):
        where = ", in the tracer"
        if gpu_name():
            runners, where = [*runners, _run_on_gpu], f"{where} and on the {gpu_name()}"
    traces: list[Trace] = []
    shown = None
    try:
        title = "The parameters do not fit."
        if (function := python_function(answer)) and not _takes(function, exercise, trials[0]):
            own = ", ".join(inspect.signature(function).parameters)
            hint = f"It is called with ({', '.join(trials[0].arguments)})."
            raise Mistake(f"the answer takes ({own})", hint)
        title = "It breaks a rule of CUDA Python."
        if exercise.kind == "cuda":
            refuse_breaches(answer)
        for runner, (count, trial) in itertools.product(runners, enumerate(trials, start=1)):
            title = f"Case {count} of {len(trials)}: {trial.title}\n  given  {trial.describe()}"
            runner(exercise, trial, answer, traces := [])
            shown = shown or next(iter(traces), None)
    except Mistake as mistake:
        message = _refusal(title, mistake, spoilers)
        return Verdict(False, message, traces[-1] if traces else None, mistake.block)
    return Verdict(True, f"Passed all {counted(len(trials), 'case')}{where}.", shown)


def _takes(function: Any, exercise: Exercise, trial: Trial) -> bool:
    if exercise.kind == "cuda":  # a launch fills in no defaults
        return len(inspect.signature(function).parameters) == len(trial.arguments)
    try:
        inspect.signature(function).bind(*trial.arguments)
    except TypeError:
        return False
    return True


def _refusal(title: str, mistake: Mistake, spoilers: bool) -> str:
    parts = mistake.hint.split("||")  # every other one gives the answer away
    lines = {
        "wrong": mistake.problem.replace("\n", "\n         "),
        "hint": " ".join(" ".join(parts[:: 1 if spoilers else 2]).split()),
        "stuck": _MORE if parts[1:] and not spoilers else "",
    }
    return f"Not yet. {title}" + "".join(f"\n  {k:7}{text}" for k, text in lines.items() if text)


def _run_function(exercise: Exercise, trial: Trial, answer: Any, traces: list[Trace]) -> None:
    """Judge a plain function by what it returns."""
    interpreted = _interpreted(answer)

    def call(*arguments: Any) -> np.ndarray:
        return _attempt(
            exercise, trial, np.asarray, _result(exercise, trial, interpreted, *arguments)
        )

    if trial.expected:
        arguments = trial.fresh()
        compare(exercise, trial, arguments | {"result": call(*arguments.values())})
    for goal in exercise.goals:
        goal(call, *trial.fresh().values())
    if python_function(answer) not in (answer, None):  # it is known to end, but may not compile
        _attempt(exercise, trial, answer, *trial.fresh().values())


def _run_host(exercise: Exercise, trial: Trial, answer: Any, traces: list[Trace]) -> None:
    """Judge a function by its copies, its launches and its result."""
    host = Host(exercise, trial, _AS_ON_A_GPU, python_function(answer).__globals__, traces)
    arguments = trial.fresh()
    result = _result(exercise, trial, _interpreted(answer, host), *arguments.values())
    _attempt(exercise, trial, host.refuse_detours, result)
    compare(exercise, trial, arguments | {"result": np.asarray(result)})
    for run in host.runs:
        traces.append(run.trace)  # the last is drawn, if it misses a goal
        _meet_goals(run)


def _run_cuda(exercise: Exercise, trial: Trial, answer: Any, traces: list[Trace]) -> None:
    launcher, arguments = Launcher(python_function(answer), _AS_ON_A_GPU), trial.fresh()
    try:
        traces.append(_attempt(exercise, trial, launcher[trial.launch], *arguments.values()))
    except Mistake:
        if launcher.unfinished:  # a stray read, say, may be why it went on to fail
            traces.append(launcher.unfinished)
            if launcher.unfinished.out_of_bounds:
                refuse_problems(Run(exercise, trial, launcher.unfinished))
        raise
    run = Run(exercise, trial, traces[0])
    refuse_problems(run)
    try:
        refuse_unfair_writes(run)
    except Mistake:
        if run.trace.problems:  # negative indices, which explain more
            compare(exercise, trial, arguments, run)
        raise
    compare(exercise, trial, arguments, run)
    _meet_goals(run)
    refuse_searches(trial, launcher.turns)


def _meet_goals(run: Run) -> None:
    try:
        for goal in refuse_unfair_reads, *run.exercise.goals:
            goal(run)
    except Mistake as missed:
        missed.problem = f"the result is right, but {missed.problem}"
        raise


def _run_cpu(exercise: Exercise, trial: Trial, answer: Any, traces: list[Trace]) -> None:
    """Judge an ``@njit`` kernel. Compiled code that overruns an array can crash, so it is last."""
    launcher = Launcher(python_function(answer), Mode(limit=LIMIT, array=WholeArray))
    run = None
    try:
        traces.append(launcher[1, 1](*trial.fresh().values()))
    except (KernelError, TooLong):  # perhaps by something that only the tracer lacks
        _attempt(exercise, trial, _interpreted(answer), *trial.fresh().values())
    else:
        run = Run(exercise, trial, traces[0])
        refuse_problems(run)
    arguments = trial.fresh()
    _attempt(exercise, trial, answer, *arguments.values())
    compare(exercise, trial, arguments, run)
    refuse_searches(trial, launcher.turns)
    if run:
        _meet_goals(run)


_RUNNERS = {"function": _run_function, "host": _run_host, "cpu": _run_cpu, "cuda": _run_cuda}


def _run_on_gpu(exercise: Exercise, trial: Trial, answer: Any, traces: list[Trace]) -> None:
    cuda, arguments = numba_cuda(), trial.fresh()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # the cases are small on purpose
        if exercise.kind == "host":
            found = {"result": np.asarray(_result(exercise, trial, answer, *arguments.values()))}
        else:
            there = {n: cuda.to_device(a) for n, a in arguments.items() if type(a) is np.ndarray}
            launch = _as_kernel(answer)[trial.launch]
            _attempt(exercise, trial, launch, *(arguments | there).values())
            found = {name: array.copy_to_host() for name, array in there.items()}
    compare(exercise, trial, arguments | found)


@functools.lru_cache(maxsize=1)
def _as_kernel(answer: Any) -> Any:
    return numba_cuda().jit(answer) if answer is python_function(answer) else answer


def _interpreted(answer: Any, host: Host | None = None) -> Callable[..., Any]:
    """Run an answer as Python, compiled helpers too, where a loop that never ends can be cut."""
    code = Rebinding(answer, host=host)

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


def _result(exercise: Exercise, trial: Trial, function: Any, *arguments: Any) -> Any:
    if (result := _attempt(exercise, trial, function, *arguments)) is None:
        raise Mistake("the function returned None", "Return the result.")
    return result


def _attempt(exercise: Exercise, trial: Trial, function: Any, *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except Mistake:
        raise
    except TooLong:
        hint = f"{_ENDLESS} If so, there is too much work. {exercise.who}"
        problem = f"it was stopped after {LIMIT:,} steps"
        raise Mistake(problem, hint if exercise.kind in ("cuda", "host") else _ENDLESS) from None
    except Exception as error:
        text = str(error) if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"
        hint = hint_for_error(error, text) or trial.hint or exercise.what
        raise Mistake(text.strip() + _last_line(error.__cause__ or error), hint) from None


def _last_line(error: BaseException) -> str:
    """Say where the reader's code was. Its rebound copies are known by their own builtins."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_builtins is not vars(builtins):
            return f"\non line {line}, in {frame.f_code.co_name}"
    return ""
