"""A pretend GPU that runs one thread at a time, in a fixed order, and writes everything down."""

import bisect
import dis
import functools
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ..intervals import Triple
from ._events import Event, Problem, places, spell, who
from ._memory import Memory, TracedArray
from ._rebinding import rebound

MAX_EVENTS = 1_000_000
MAX_TURNS = 5_000_000  # of all loops together, some of which may touch no array
MAX_SHARED_BYTES = 48 * 1024  # what every CUDA GPU gives a block


class KernelError(Exception):
    """A traced kernel raised an exception, which is this one's ``__cause__``."""


class _Stop(BaseException):
    """Unwinds a kernel, past any handler of its own."""


class _NeedsThreads(_Stop):
    pass


class _TooLong(_Stop):
    pass


class _Thread:
    def __init__(self, block: Triple, thread: Triple) -> None:
        self.block, self.thread = block, thread
        self.barriers, self.in_prange, self.done = 0, False, False
        self.turns: tuple[int, ...] = ()
        self.visits: dict[tuple[Any, ...], int] = {}
        self.waiting: tuple[Any, int, bool] | None = None  # the barrier, its line, and a vote
        self.resume: Any = None
        self.worker: threading.Thread | None = None


class Machine:
    current: _Thread

    def __init__(self, grid: Triple, block: Triple, shared_bytes: int, order: str) -> None:
        self.grid, self.block, self.shared_bytes, self.order = grid, block, shared_bytes, order
        # A thread can pause only on a Python thread of its own, which is many times slower.
        self._pausable = order == "lockstep"
        self._reset()

    def _reset(self) -> None:
        self.events: list[Event] = []
        self.faults: list[Problem] = []
        self.shared: dict[Triple, dict[Any, Memory]] = {}
        self._undo: list[tuple[np.ndarray, tuple[int, ...], Any]] = []
        self._written: set[int] = set()  # addresses in shared memory
        self._turns, self._stopping = 0, False
        self._error: BaseException | None = None
        self._votes: list[bool] = []

    def run(self, kernel: Callable[..., Any], arguments: list[Any]) -> None:
        """Run every thread. If that fails, the arrays are left as they were."""
        function = rebound(kernel, self)
        views = [TracedArray(self, a) if isinstance(a, Memory) else a for a in arguments]
        step = -1 if self.order == "backward" else 1
        body, threads = functools.partial(function, *views), places(self.block)[::step]
        try:
            with np.errstate(all="ignore"):
                for block in places(self.grid)[::step]:
                    self._run_block(body, [_Thread(block, thread) for thread in threads])
        except BaseException as error:
            for data, index, old in reversed(self._undo):
                data[index] = old
            if isinstance(error, _NeedsThreads):
                self._pausable = True
                self._reset()
                return self.run(kernel, arguments)
            if isinstance(error, _TooLong):
                raise ValueError(
                    f"{kernel.__name__} passed the tracer's limit of {error}. "
                    "Use smaller arrays, or look for a loop that never ends."
                ) from None
            if not isinstance(error, Exception):
                raise
            actor = who(self.current.block, self.current.thread)
            cause = f"{type(error).__name__}: {error}"
            raise KernelError(f"{kernel.__name__} failed in {actor}. {cause}") from error

    # ---- Whose turn it is

    def _run_block(self, body: Callable[[], Any], threads: list[_Thread]) -> None:
        if not self._pausable:
            for self.current in threads:
                body()
            return
        self._paused = threading.Semaphore(0)
        try:
            while live := [thread for thread in threads if not thread.done]:
                ready = [thread for thread in live if thread.waiting is None]
                for thread in ready:
                    self._advance(thread, body)
                if not ready:
                    self._open_barrier(threads, live)
        except BaseException:
            self._stopping = True
            for thread in threads:
                if thread.worker is not None and thread.worker.is_alive():
                    thread.resume.release()
                    thread.worker.join()
            raise

    def _advance(self, thread: _Thread, body: Callable[[], Any]) -> None:
        """Let one thread run until it pauses or ends."""
        self.current = thread
        if thread.worker is None:
            thread.resume = threading.Semaphore(0)
            thread.worker = threading.Thread(target=self._work, args=(thread, body), daemon=True)
            thread.worker.start()
        else:
            thread.resume.release()
        self._paused.acquire()
        if self._error is not None:
            raise self._error

    def _work(self, thread: _Thread, body: Callable[[], Any]) -> None:
        try:
            with np.errstate(all="ignore"):
                body()
        except BaseException as error:
            self._error = self._error or error
        thread.done = True
        self._paused.release()

    def _pause(self) -> None:
        thread = self.current
        if not self._stopping:
            self._paused.release()
            thread.resume.acquire()
        if self._stopping:
            raise _Stop

    def barrier(self, vote: bool, frame: FrameType) -> list[bool]:
        """Wait for the rest of the block, and give everyone's vote."""
        if not self._pausable:
            raise _NeedsThreads
        self._record("barrier", "", (), None, 0, frame)
        self.current.waiting = _site(frame), frame.f_lineno, vote
        self._pause()
        return self._votes

    def _open_barrier(self, threads: list[_Thread], live: list[_Thread]) -> None:
        waits = [thread.waiting for thread in live if thread.waiting]
        first, (site, line, _) = live[0], waits[0]
        absent = next((t for t in threads if not t.waiting or t.waiting[0] != site), None)
        if absent is not None:
            message = (
                f"{who(first.block, first.thread)} waits at the barrier on line {line}, "
                f"which {who(absent.block, absent.thread)} does not reach"
            )
            pair = (first.block, first.thread), (absent.block, absent.thread)
            self.faults.append(Problem("barrier", "", (), pair, message))
        self._votes = [vote for _, _, vote in waits]
        for thread in live:
            thread.waiting = None
            thread.barriers += 1

    def spend_turn(self) -> None:
        self._turns += 1
        if self._turns > MAX_TURNS:
            raise _TooLong(f"{MAX_TURNS:,} turns of a loop")

    # ---- Memory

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
        if self.order == "lockstep":
            self._pause()
        data = memory.data
        if outside:
            shape = f"but {memory.name} has shape {data.shape}"
            if all(0 <= i < size for i, size in zip(index, data.shape, strict=True)):
                shape = "which is outside the slice that it indexed"
            self._fault("out of bounds", kind, memory, index, shape)
            return data.dtype.type(0)
        if wrapped:
            self._fault("negative index", kind, memory, index, "by counting from the far end")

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
                self._fault("unwritten", kind, memory, index, "which no thread has written yet")
            if change is not None:
                self._written.add(address)
        elif change is not None:
            self._undo.append((data, index, old))
        self._record(kind, memory.name, memory.element(index), value, address, frame)
        return old

    def _record(
        self, kind: str, name: str, element: Any, value: Any, address: int, frame: FrameType
    ) -> None:
        if len(self.events) >= MAX_EVENTS:
            raise _TooLong(f"{MAX_EVENTS:,} events")
        running = self.current
        place = _site(frame), running.turns
        visit = running.visits[place] = running.visits.get(place, 0) + 1
        where = running.block, running.thread, frame.f_lineno, running.barriers
        self.events.append(Event(kind, name, element, value, *where, address, (place, visit)))

    def _fault(self, kind: str, verb: str, memory: Memory, index: Any, remark: str) -> None:
        if len(self.faults) >= MAX_EVENTS:
            raise _TooLong(f"{MAX_EVENTS:,} events")
        actor = self.current.block, self.current.thread
        verb = "updates" if verb == "atomic" else f"{verb}s"
        message = f"{who(*actor)} {verb} {spell(memory.name, index)}, {remark}"
        self.faults.append(Problem(kind, memory.name, index, (actor,), message))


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
