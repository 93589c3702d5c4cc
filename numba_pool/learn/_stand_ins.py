"""What a traced kernel finds under the names `cuda`, `range` and `prange`."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ._events import WARP
from ._memory import TracedArray, as_bound
from ._warps import BIT_COUNTS, EVERY_LANE, SHUFFLES, VOTES, Lanes


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


_ATOMICS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "max": max,
    "min": min,
    "nanmax": np.fmax,
    "nanmin": np.fmin,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}

_SHUFFLED = int, float, np.int32, np.int64, np.float32


class Cuda:
    """`numba.cuda` as seen by whichever thread the machine is running."""

    warpsize = WARP

    def __init__(self, machine: Any) -> None:
        self._machine = machine
        self.gridDim, self.blockDim = Dim3(*machine.grid), Dim3(*machine.block)
        self.threadIdx, self.blockIdx = _Index(machine, "thread"), _Index(machine, "block")
        self.atomic = SimpleNamespace(
            **{name: functools.partial(_atomic, combine) for name, combine in _ATOMICS.items()},
            cas=_compare_and_swap,
        )
        self.shared = SimpleNamespace(array=functools.partial(self._array, "shared"))
        self.local = SimpleNamespace(array=functools.partial(self._array, "local"))
        vars(self).update({name: functools.partial(self._shuffle, name) for name in SHUFFLES})
        vars(self).update({name: functools.partial(self._vote, name) for name in VOTES})
        vars(self).update(BIT_COUNTS)

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"The tracer has no cuda.{name}.")

    @property
    def laneid(self) -> int:
        return self._machine.current.lane

    def lanemask_lt(self) -> int:
        return Lanes(2**self.laneid - 1)

    def grid(self, ndim: int) -> Any:
        running = self._machine.current
        axes = zip(running.block, self.blockDim, running.thread, strict=True)
        return _first(ndim, [block * size + thread for block, size, thread in axes])

    def gridsize(self, ndim: int) -> Any:
        return _first(ndim, list(map(operator.mul, self.gridDim, self.blockDim)))

    def syncthreads(self) -> None:
        self._machine.barrier(False, sys._getframe(1))

    def syncthreads_count(self, vote: Any) -> int:
        return sum(self._machine.barrier(bool(vote), sys._getframe(1)))

    def syncthreads_and(self, vote: Any) -> int:
        return int(all(self._machine.barrier(bool(vote), sys._getframe(1))))

    def syncthreads_or(self, vote: Any) -> int:
        return int(any(self._machine.barrier(bool(vote), sys._getframe(1))))

    def syncwarp(self, mask: Any = EVERY_LANE) -> None:
        self._machine.in_warp("syncwarp", operator.index(mask), None, 0, sys._getframe(1))

    def _shuffle(self, name: str, mask: Any, value: Any, argument: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, _SHUFFLED):
            kind = type(value).__name__
            raise TypeError(f"cuda.{name} moves an int or a float of 32 or 64 bits, not {kind}")
        mask, argument = _whole(name, "mask", mask), _whole(name, "last argument", argument)
        return self._machine.in_warp(name, mask, value, argument, sys._getframe(1))

    def _vote(self, name: str, mask: Any, value: Any) -> Any:
        if not name.startswith("match") and not isinstance(value, np.bool_):
            value = _whole(name, "condition", value)
        return self._machine.in_warp(name, _whole(name, "mask", mask), value, 0, sys._getframe(1))

    @staticmethod
    def selp(condition: Any, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false

    @staticmethod
    def fma(a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def _array(self, space: str, shape: Any, dtype: Any, alignment: Any = None) -> TracedArray:
        if type(dtype).__module__.startswith("numba"):
            dtype = "bool" if dtype.name == "boolean" else dtype.name
        return self._machine.allocate(space, shape, np.dtype(dtype), sys._getframe(1))


class _Index:
    """`threadIdx` or `blockIdx`. It looks the thread up late, so a module may import it by name."""

    def __init__(self, machine: Any, field: str) -> None:
        self._place = lambda: getattr(machine.current, field)

    x = property(lambda self: self._place()[0])
    y = property(lambda self: self._place()[1])
    z = property(lambda self: self._place()[2])


def _whole(name: str, part: str, value: Any) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"cuda.{name} takes an integer as its {part}, not {type(value).__name__}")
    return int(value)


def _first(ndim: int, values: list[int]) -> Any:
    if ndim not in (1, 2, 3):
        raise ValueError(f"A grid has 1, 2 or 3 axes, not {ndim}")
    return values[0] if ndim == 1 else tuple(values[:ndim])


def _atomic(combine: Any, array: TracedArray, index: Any, value: Any) -> Any:
    if not isinstance(array, TracedArray):
        raise TypeError("An atomic takes the array and the index apart: add(array, index, value)")
    return array._change("atomic", index, combine, value, sys._getframe(1))


def _compare_and_swap(array: TracedArray, index: Any, expected: Any, value: Any) -> Any:
    def swap(old: Any, new: Any) -> Any:
        return new if old == expected else old

    return array._change("atomic", index, swap, value, sys._getframe(1))


class Range:
    """A `range` that counts the turns of a loop, since a warp's threads take each turn together."""

    __slots__ = ("_machine", "_range", "start", "step", "stop")

    def __init__(self, machine: Any, *arguments: Any) -> None:
        self._machine, self._range = machine, range(*map(as_bound, arguments))
        self.start, self.stop, self.step = self._range.start, self._range.stop, self._range.step

    def __len__(self) -> int:
        return len(self._range)

    def __contains__(self, value: Any) -> bool:
        return math.isfinite(value) and value == int(value) and int(value) in self._range

    def __iter__(self) -> Iterator[int]:
        thread = self._machine.current
        outer = thread.turns
        try:
            for turn, value in enumerate(self._range):
                if not self._machine.watched:
                    self._machine.spend_turn()
                thread.turns = (*outer, turn)
                yield value
        finally:
            thread.turns = outer


def compiled_sum(values: Any, start: Any = 0) -> Any:
    """Stand in for `sum`, of which a GPU has only the plainest uses."""
    if isinstance(values, tuple | Range) or getattr(values, "ndim", 0) == 1:
        return sum(values, start)
    raise TypeError("on a GPU, sum cannot add up anything but a tuple, a range or a 1d array")


def parallel_range(machine: Any, *arguments: Any) -> Iterator[int]:
    """Stand in for `prange`: each turn of the outermost one counts as a thread of its own."""
    running = machine.current
    if running.in_prange:
        yield from Range(machine, *arguments)
        return
    thread, running.in_prange = running.thread, True
    running.barriers += 1  # what comes before and after the loop is in order with it
    # An array that the kernel made for itself is not traced, but its changes can be seen.
    kernel = sys._getframe(1)
    loop = f"the loop on line {kernel.f_lineno}"
    made = {n: a for n, a in kernel.f_locals.items() if type(a) is np.ndarray}
    changed = {name: np.zeros(array.shape, bool) for name, array in made.items()}
    try:
        for value in Range(machine, *arguments):
            running.thread, before = (value, 0, 0), {n: a.copy() for n, a in made.items()}
            yield value
            for name, array in made.items():
                now = ~np.isclose(array, before[name], 0, 0, equal_nan=True)
                if (now & changed[name]).any():
                    machine.blame(
                        f"overwrites what another thread put in {name}, in {loop}", "race"
                    )
                changed[name] |= now
    finally:
        running.thread, running.in_prange = thread, False
        running.barriers += 1
