"""What a teacher writes: an exercise, its cases, and goals that look at a run."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ._events import Event
from ._trace import Trace, as_tuple
from ._tracer import launch_sizes
from ._trials import Trial, rubbish

_KINDS = "cuda", "cpu", "function", "host"
_Sizes = int | tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Case:
    """Some inputs to try an answer on, with a launch if it is a CUDA kernel.

    Attributes
    ----------
    inputs : dict
        Arrays and numbers by name, in the order in which the exercise's NumPy function takes them.
    block, grid : int or tuple
        The launch. The grid is by default the least that has `threads`.
    threads : int or tuple
        How many threads have work. By default there is one for each element of the first output,
        and a block's x runs along the last axis.
    options : dict
        Keywords for the NumPy function alone, such as a shape that a kernel reads off its output.
    hint : str
        For a wrong value, if the case is there to catch one mistake.
    reads, writes, atomics : int
        How many different elements a thread may read of all inputs together, write of each output,
        and update atomically. By default: any number, an even share, and none.
    turns : int
        How many iterations all loops may take, for each element of the first output.
    """

    title: str
    inputs: Mapping[str, Any]
    _: KW_ONLY
    block: _Sizes | None = None
    grid: _Sizes | None = None
    threads: _Sizes | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    hint: str = ""
    reads: int | None = None
    writes: int | None = None
    atomics: int = 0
    turns: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A task for `check`: a NumPy function that does it, and cases to try, the plainest first.

    A kernel is called with a case's arrays, then the outputs, then the case's numbers.

    Attributes
    ----------
    reference : function or None
        Gives the right result for a case's inputs, or a tuple of them. None leaves all to `goals`.
    kind : {"cuda", "cpu", "function", "host"}
        The answer is a CUDA kernel, an ``@njit`` kernel, a plain function that returns the result,
        or one that gets it by moving the data to a GPU and launching kernels.
    outputs : str or tuple
        The names of the arrays that a kernel fills. They start uninitialised, unless `zeroed`.
    in_place : bool
        Whether `outputs` names arrays among the inputs, which the kernel then overwrites.
    what, who, edge, slots, race : str
        Hints: for a wrong value; for work done by the wrong thread, by none or by several; for an
        access outside an array; for a missing slot of shared memory; and for a race.
    goals : sequence of functions
        Each is given the `Run` of a launch whose result is right, and may raise a `Mistake`. For a
        plain function it is given the answer and then the inputs.
    tolerance : float
        Floats are compared as `np.allclose` does, with ``rtol=tolerance`` and
        ``atol=tolerance * min(1, abs(expected).max())``.

    Examples
    --------
    >>> from numba import cuda
    >>> from numba_pool.learn import check
    >>> steps = Exercise("steps", np.diff, [Case("ragged", {"input": np.ones(7)}, block=4)])
    >>> @cuda.jit
    ... def answer(input, output):
    ...     index = cuda.grid(1)
    ...     output[index] = input[index + 1] - input[index]
    >>> check(steps, answer).trace.out_of_bounds[0]
    out of bounds: thread 2 of block 1 reads input[7], but input has shape (7,) (line 4)
    """

    name: str
    reference: Callable[..., Any] | None
    cases: Iterable[Case]
    _: KW_ONLY
    kind: str = "cuda"
    outputs: str | tuple[str, ...] = "output"
    zeroed: bool = False
    what: str = "Work that result out by hand, and compare the steps with yours."
    who: str = "Share the work evenly among the threads."
    edge: str = ""
    slots: str = ""
    race: str = ""
    goals: Iterable[Callable[..., None]] = ()
    tolerance: float = 2e-5
    in_place: bool = False

    def __post_init__(self) -> None:
        vars(self).update(cases=tuple(self.cases), goals=tuple(self.goals))
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"Exercise: the name comes first, and is a string, not {self.name!r}.")
        if self.kind not in _KINDS:
            raise ValueError(f"{self}: kind must be one of {_KINDS}, not {self.kind!r}.")
        if not (callable(self.reference) or (self.kind == "function" and self.goals)):
            raise TypeError(f"{self}: reference must be a function that gives the right result.")
        if not self.cases or not all(isinstance(case, Case) for case in self.cases):
            raise TypeError(f"{self}: cases must be a list of at least one learn.Case.")
        if self.in_place and not self._fills:
            raise ValueError(f'{self}: in_place is for the kinds "cuda" and "cpu".')
        for case in self.cases:
            where = f"{self}, case {case.title!r}"
            if not isinstance(case.inputs, Mapping):
                raise TypeError(f'{where}: inputs must be a dict, such as {{"input": array}}.')
            if (case.block is None) == (self.kind == "cuda"):
                raise ValueError(f"{where}: a block is needed for a CUDA kernel, and only for one.")
            overwritten = self._overwritten(case)
            if overwritten and not self.in_place:
                raise ValueError(
                    f"{where}: {overwritten[0]} is an output, which `check` makes itself. "
                    "For a kernel that overwrites its input, pass in_place=True."
                )
            are_arrays = all(isinstance(case.inputs[name], np.ndarray) for name in overwritten)
            if self.in_place and not (overwritten and are_arrays):
                raise ValueError(
                    f"{where}: with in_place=True, `outputs` must name the input array that the "
                    f"kernel overwrites. It is {self.outputs!r}."
                )
            for name, value in case.inputs.items() if self._fills else ():
                if not isinstance(value, np.ndarray | np.generic | int | float | tuple):
                    raise TypeError(f"{where}: {name} must be a NumPy array, a number or a tuple.")

    def __repr__(self) -> str:
        return f"Exercise({self.name!r})"

    @property
    def _fills(self) -> bool:
        return self.kind in ("cuda", "cpu")

    def _overwritten(self, case: Case) -> tuple[str, ...]:
        """Name the arrays that are both inputs and outputs of a kernel."""
        if not self._fills:
            return ()
        return tuple(name for name in case.inputs if name in as_tuple(self.outputs))

    @functools.cached_property
    def trials(self) -> list[Trial]:
        return [self._work_out(case) for case in self.cases]

    def _work_out(self, case: Case) -> Trial:
        arrays = {name: a.copy() for name, a in case.inputs.items() if isinstance(a, np.ndarray)}
        arguments = {**case.inputs, **arrays}
        expected = self._results(copy.deepcopy(arguments), case)
        in_place = self._overwritten(case)
        for name in in_place:
            expected[name] = self._as_stored(expected[name], arrays[name], name, case)
        new_outputs = tuple(name for name in expected if name not in in_place)
        if self._fills:
            outputs = {name: _blank(expected[name], self.zeroed) for name in new_outputs}
            arguments = arrays | outputs | arguments
        busy: tuple[int, ...] = ()
        launch, share = None, 1
        if case.block is not None:
            launch, busy, share = _launch(case, next(iter(expected.values())).shape)
        return Trial(
            title=case.title,
            hint=case.hint,
            arguments=arguments,
            expected=expected,
            rubbish=() if self.zeroed else new_outputs,
            in_place=in_place,
            launch=launch,
            busy=busy,
            reads=case.reads,
            writes=case.writes or share,
            atomics=case.atomics,
            turns=case.turns,
        )

    def _as_stored(
        self, result: np.ndarray, array: np.ndarray, name: str, case: Case
    ) -> np.ndarray:
        """Convert a result to the type of the input array that it overwrites."""
        loses_fractions = result.dtype.kind == "f" and array.dtype.kind != "f"
        if result.shape != array.shape or loses_fractions:
            raise ValueError(
                f"{self}, case {case.title!r}: reference returns {result.dtype} of shape "
                f"{result.shape}, which does not fit in {name}: {array.dtype} of shape "
                f"{array.shape}."
            )
        return result.astype(array.dtype)

    def _results(self, inputs: dict[str, Any], case: Case) -> dict[str, np.ndarray]:
        if self.reference is None:
            return {}
        with np.errstate(all="ignore"):
            given = self.reference(*inputs.values(), **case.options)
        if self._fills:
            names: Any = as_tuple(self.outputs)
            results = [np.atleast_1d(a) for a in (given if type(given) is tuple else [given])]
        else:
            names, results = ["result"], [np.asarray(given)]
        if len(results) != len(names) or any(a.dtype.kind not in "biuf" for a in results):
            raise TypeError(
                f"{self}, case {case.title!r}: reference must return real numbers for "
                f"{' and '.join(names)}, not {given!r}."
            )
        return dict(zip(names, results, strict=True))


def _blank(result: np.ndarray, zeroed: bool) -> np.ndarray:
    """Make an output. Rubbish is never right by luck, even in an array of bytes or bools."""
    blank = rubbish(result.shape, result.dtype)
    blank[zeroed | (blank == result)] = 0
    return blank


def _launch(case: Case, shape: tuple[int, ...]) -> tuple[tuple[Any, Any], tuple[int, ...], int]:
    """Give the grid and block, the threads with work, and a thread's share of an output."""
    try:
        launch_sizes(1 if case.grid is None else case.grid, case.block)
    except (TypeError, ValueError) as error:
        raise ValueError(str(error).replace("trace:", f"Case {case.title!r}:")) from None
    block, size = as_tuple(case.block), math.prod(shape)
    work = shape[::-1] if len(block) == len(shape) else (size,)
    busy = work if case.threads is None else as_tuple(case.threads)
    if case.grid is None:
        if len(busy) != len(block):
            raise ValueError(
                f"Case {case.title!r}: a block of {case.block} does not say how to cover an output "
                f"of shape {shape}. Give `threads` for each of its axes, or a grid."
            )
        grid = tuple(math.ceil(count / side) for count, side in zip(busy, block, strict=True))
        return (grid if grid[1:] else grid[0], case.block), busy, math.ceil(size / math.prod(busy))
    sides = [
        math.prod(pair) for pair in zip((*as_tuple(case.grid), 1, 1), (*block, 1, 1), strict=False)
    ]
    # Loops along each axis share a ragged array less evenly than one loop over all of it.
    by_axis = math.prod(math.ceil(n / side) for n, side in zip(work, sides, strict=False))
    share = by_axis if work[1:] else math.ceil(size / math.prod(sides))
    return (case.grid, case.block), () if case.threads is None else busy, share


@dataclass(frozen=True)
class Run:
    """One traced launch of an answer, as a goal sees it.

    An answer may have its own names for the arrays. `names` maps the exercise's to those, which
    are the ones in `trace`.
    """

    exercise: Exercise
    trial: Trial
    trace: Trace

    @property
    def arguments(self) -> dict[str, Any]:
        return self.trial.arguments

    @property
    def names(self) -> dict[str, str]:
        arrays = [name for name, a in self.arguments.items() if isinstance(a, np.ndarray)]
        return dict(zip(arrays, self.trace.arrays, strict=True))

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.names if name not in self.trial.expected]

    def events(self, name: str, *kinds: str) -> list[Event]:
        """List the events of some kinds in the array that the exercise calls `name`."""
        return [event for event in self.trace.select(self.names[name]) if event.kind in kinds]

    def in_shared(self, *kinds: str) -> list[Event]:
        """List the events of some kinds, but for those in global memory."""
        events = (event for event in self.trace.events if event.kind in kinds)
        return [event for event in events if event.array not in self.trace.arrays]
