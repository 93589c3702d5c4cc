"""A pretend GPU that runs one thread at a time, in a fixed order, and writes everything down."""

import bisect
import contextlib
import dis
import functools
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ..intervals import Triple
from ._events import Event, Problem, on_lines, places, spell
from ._memory import Memory, TracedArray
from ._rebinding import Rebinding
from ._scheduler import BARRIER, NeedsThreads, Scheduler, Stop, Thread, Wait
from ._warps import EVERY_LANE, SHUFFLES, VOTES, Undefined, source_lane
from ._watchdog import watching

MAX_EVENTS = 1_000_000
MAX_TURNS = 5_000_000  # of all loops together, some of which may touch no array
MAX_SHARED_BYTES = 48 * 1024  # what every CUDA GPU gives a block


class KernelError(Exception):
    """A traced kernel raised an exception, which is this one's ``__cause__``."""


class TooLong(ValueError):
    """A launch passed one of the tracer's limits."""


class _Limit(Stop):
    pass


class Mode(NamedTuple):
    """How to run a launch. `trace` sets only the order; the rest is for the checker."""

    order: str = "forward"
    limit: int | None = None  # of events, and of turns
    as_compiled: bool = False  # refuse a return value, and round to floats, as CUDA Python does
    array: type[TracedArray] = TracedArray


class Machine(Scheduler):
    def __init__(self, grid: Triple, block: Triple, shared_bytes: int, mode: Mode) -> None:
        self.grid, self.block, self.shared_bytes, self.mode = grid, block, shared_bytes, mode
        self._most_events, self._most_turns = mode.limit or MAX_EVENTS, mode.limit or MAX_TURNS
        self._reset(pausable=mode.order == "lockstep")

    def _reset(self, pausable: bool) -> None:
        super().__init__(pausable)
        self.events: list[Event] = []
        self.shared: dict[Triple, dict[Any, Memory]] = {}
        self._undo: list[tuple[np.ndarray, tuple[int, ...], Any]] = []
        self._written: set[int] = set()  # addresses in shared memory
        self.turns = 0

    def run(self, kernel: Callable[..., Any], arguments: list[Any]) -> None:
        """Run every thread. If that fails, the arrays are left as they were."""
        code = Rebinding(kernel, self)
        views = [self.mode.array(self, a) if isinstance(a, Memory) else a for a in arguments]
        # A `range` counts its own turns. Only the interpreter sees those of a `while`, slowly.
        self.watched = code.has_while or self.mode.limit is not None
        watch = functools.partial(watching, code.builtins, self.spend_turn)

        def body() -> None:
            with np.errstate(all="ignore"), watch() if self.watched else contextlib.nullcontext():
                result = code.function(*views)
            if result is not None and self.mode.as_compiled:
                raise TypeError("a kernel cannot return a value")

        step = -1 if self.mode.order == "backward" else 1
        threads = list(enumerate(places(self.block)))[::step]
        try:
            for block in places(self.grid)[::step]:
                self.run_block(body, [Thread(block, thread, number) for number, thread in threads])
        except BaseException as error:
            for data, index, old in reversed(self._undo):
                data[index] = old
            if isinstance(error, NeedsThreads):
                self._reset(pausable=True)
                return self.run(kernel, arguments)
            if isinstance(error, _Limit):
                raise TooLong(
                    f"{kernel.__name__} passed the tracer's limit of {error}. "
                    "Use smaller arrays, or look for a loop that never ends."
                ) from None
            if not isinstance(error, Exception):
                raise
            cause = f"{type(error).__name__}: {error}"
            raise KernelError(f"{kernel.__name__} failed in {self.current}. {cause}") from error

    def spend_turn(self) -> None:
        self.turns += 1
        if self.turns > self._most_turns:
            raise _Limit(f"{self._most_turns:,} loop iterations")

    # ---- Threads that meet

    def barrier(self, vote: bool, frame: FrameType) -> list[bool]:
        """Wait for the rest of the block, and give everyone's vote."""
        self._record("barrier", "", (), None, 0, frame)
        return list(self.meet(Wait(BARRIER, _site(frame), frame.f_lineno, vote)).values())

    def in_warp(self, name: str, mask: int, value: Any, argument: int, frame: FrameType) -> Any:
        """Wait for the lanes in `mask`, and give the result of the warp primitive `name`."""
        thread, call = self.current, f"cuda.{name} on line {frame.f_lineno}"
        if not mask >> thread.lane & 1:
            self.blame(f"calls {call} with a mask that leaves out its own lane, {thread.lane}")
        values = self.meet(Wait(name, mask & EVERY_LANE, frame.f_lineno, value))
        if name in SHUFFLES:
            lane = source_lane(name, thread.lane, argument)
            origin = f"{call} read lane {lane}, which took no part"
            result = values[lane] if lane in values else Undefined(origin)
            self._record("shuffle", "", (lane,), result, 0, frame, value)
        else:
            result = VOTES[name](values, value) if name in VOTES else None
            self._record("vote" if name in VOTES else name, "", (), result, 0, frame, value)
        return result

    def blame(self, deed: str, kind: str = "warp", array: str = "", element: Any = ()) -> None:
        """Note a problem that the running thread has caused."""
        actor = self.current.block, self.current.thread
        self._add(self.faults, Problem(kind, array, element, (actor,), f"{self.current} {deed}"))

    # ---- Memory

    def in_one_step(self, access: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function whose accesses to neighbouring elements make one wide request."""
        first, actor = len(self.events), (self.current.block, self.current.thread)
        result, step = access(*arguments), None
        for position, event in enumerate(self.events[first:], first):
            if (event.block, event.thread) == actor:
                step = step or event.step
                self.events[position] = event._replace(step=step)
        return result

    def allocate(self, space: str, shape: Any, dtype: np.dtype, frame: FrameType) -> TracedArray:
        """Make a local array, or find the block's shared array for this place in the code."""
        site = _site(frame)
        name = _instructions(frame.f_code)[1].get(site[1], f"{space}_{frame.f_lineno}")
        if space == "local":
            return TracedArray(self, Memory(name, _rubbish(shape, dtype), space))
        arrays = self.shared.setdefault(self.current.block, {})
        if site not in arrays:
            if shape == 0:  # sized by the launch; all such arrays are one piece of memory
                blank = Memory("", _rubbish(self.shared_bytes, np.dtype(np.uint8)))
                whole = arrays.setdefault("dynamic", blank).data
                data = whole[: len(whole) - len(whole) % dtype.itemsize].view(dtype)
            else:
                data = _rubbish(shape, dtype)
            while any(name == other.name for other in arrays.values()):
                name += "_"
            arrays[site] = Memory(name, data, space)
            total = sum({m.pointer: m.data.nbytes for m in arrays.values()}.values())
            if total > MAX_SHARED_BYTES:
                raise ValueError(f"{total:,} bytes of shared memory pass {MAX_SHARED_BYTES:,}")
        return TracedArray(self, arrays[site])

    def touch(
        self,
        kind: str,
        memory: Memory,
        index: tuple[int, ...],
        outside: bool,
        wrapped: bool,
        frame: FrameType,
        change: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Give an element's value. If there is a `change`, store ``change(value)`` there."""
        if self.mode.order == "lockstep":
            self.pause()
        data = memory.data
        if outside:
            shape = f"but {memory.name} has shape {data.shape}"
            if all(0 <= i < size for i, size in zip(index, data.shape, strict=True)):
                shape = "which is outside the slice that it indexed"
            self._fault("out of bounds", kind, memory, index, shape, frame)
            return data.dtype.type(0)
        if wrapped:
            self._fault(
                "negative index", kind, memory, index, "by counting from the far end", frame
            )

        old = value = data[index]
        if change is not None:
            data[index] = change(old)
            value = data[index]
        if memory.space == "local":
            self.spend_turn()
            return old
        address = memory.address(index)
        if memory.space == "shared":
            if kind != "write" and address not in self._written:
                remark = "which no thread has written yet"
                self._fault("unwritten", kind, memory, index, remark, frame)
            if change is not None:
                self._written.add(address)
        elif change is not None:
            self._undo.append((data, index, old))
        self._record(kind, memory.name, memory.element(index), value, address, frame)
        return old

    def _record(
        self,
        kind: str,
        name: str,
        element: Any,
        value: Any,
        address: int,
        frame: FrameType,
        given: Any = None,
    ) -> None:
        running = self.current
        place = _site(frame), running.turns
        visit = running.visits[place] = running.visits.get(place, 0) + 1
        where = running.block, running.thread, frame.f_lineno, running.barriers
        when = (place, visit), running.clock
        self._add(self.events, Event(kind, name, element, value, *where, address, *when, given))

    def _fault(
        self, kind: str, verb: str, memory: Memory, index: Any, remark: str, frame: FrameType
    ) -> None:
        verb = "updates" if verb == "atomic" else f"{verb}s"
        deed = f"{verb} {spell(memory.name, index)}, {remark} {on_lines(frame.f_lineno)}"
        self.blame(deed, kind, memory.name, index)

    def _add(self, records: list[Any], record: Event | Problem) -> None:
        if len(records) >= self._most_events:
            raise _Limit(f"{self._most_events:,} events")
        records.append(record)


def _rubbish(shape: Any, dtype: np.dtype) -> np.ndarray:
    """Fresh GPU memory is not zero. All ones is NaN as a float, which no one overlooks."""
    data = np.empty(shape, dtype)
    data.reshape(-1).view(np.uint8).fill(1 if dtype.kind == "b" else 255)
    return data


def _site(frame: FrameType) -> tuple[int, int]:
    """Identify the instruction that a frame is at."""
    # Once Python has specialised an instruction, `f_lasti` may point into the cache after it.
    code = frame.f_code
    offsets = _instructions(code)[0]
    return id(code), offsets[bisect.bisect_right(offsets, frame.f_lasti) - 1]


@functools.lru_cache(maxsize=512)
def _instructions(code: CodeType) -> tuple[list[int], dict[int, str]]:
    """List where instructions start, and name the variable that each one's result goes to."""
    listing = list(dis.get_instructions(code))
    names = {}
    for position, instruction in enumerate(listing):
        if instruction.opname.startswith(("STORE_FAST", "STORE_DEREF")):
            name = instruction.argval
            # Python 3.11 may make a call from the PRECALL before it.
            for earlier in listing[max(position - 2, 0) : position]:
                if "CALL" in earlier.opname:
                    names[earlier.offset] = name if isinstance(name, str) else name[0]
    return [instruction.offset for instruction in listing], names
