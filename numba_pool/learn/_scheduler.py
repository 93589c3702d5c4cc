"""Whose turn it is: run a block's threads one at a time, and let them meet."""

import threading
from collections import defaultdict
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..intervals import Triple
from ._events import WARP, Problem, who

BARRIER = "syncthreads"


class Stop(BaseException):
    """Unwinds a kernel, past any handler of its own."""


class NeedsThreads(Stop):
    pass


class Wait(NamedTuple):
    """Where a thread stands until others come, and what it brings them."""

    name: str  # BARRIER, or a warp primitive's
    place: Any  # those who meet have the same: a barrier's site, or a primitive's mask
    line: int
    value: Any = None


class Thread:
    def __init__(self, block: Triple, thread: Triple, number: int) -> None:
        self.block, self.thread, self.number = block, thread, number
        self.warp, self.lane = divmod(number, WARP)
        self.barriers, self.in_prange, self.done = 0, False, False
        # For each lane of its warp, how many of that lane's syncwarps this thread comes after.
        self.clock = (0,) * WARP
        self.turns: tuple[int, ...] = ()
        self.visits: dict[tuple[Any, ...], int] = {}
        self.waiting: Wait | None = None
        self.met: dict[int, Any] = {}  # the values brought to its last meeting, by lane or thread
        self.resume: Any = None
        self.worker: threading.Thread | None = None

    def __str__(self) -> str:
        return who(self.block, self.thread)


class Scheduler:
    current: Thread

    def __init__(self, pausable: bool) -> None:
        # A thread can pause only on a Python thread of its own, which is many times slower.
        self.pausable = pausable
        self.faults: list[Problem] = []
        self._stopping = False
        self._error: BaseException | None = None

    def run_block(self, body: Callable[[], Any], threads: list[Thread]) -> None:
        if not self.pausable:
            for self.current in threads:
                body()
            return
        # These queues are semaphores: `threading.Semaphore` is written in Python, and much slower.
        self._paused: SimpleQueue[None] = SimpleQueue()
        try:
            while live := [thread for thread in threads if not thread.done]:
                ready = [thread for thread in live if thread.waiting is None]
                for thread in ready:
                    self._advance(thread, body)
                if not ready:
                    waits = {thread: thread.waiting for thread in live if thread.waiting}
                    if not self._release_warps(waits):
                        self._open_barrier(threads, waits)
        except BaseException:
            self._stopping = True
            for thread in threads:
                if thread.worker is not None and thread.worker.is_alive():
                    thread.resume.put(None)
                    thread.worker.join()
            raise

    def pause(self) -> None:
        thread = self.current
        if not self._stopping:
            self._paused.put(None)
            thread.resume.get()
        if self._stopping:
            raise Stop

    def meet(self, wait: Wait) -> dict[int, Any]:
        """Wait for the others, and give the values that all have brought."""
        if not self.pausable:
            raise NeedsThreads
        thread = self.current
        thread.waiting = wait
        self.pause()
        return thread.met

    def _advance(self, thread: Thread, body: Callable[[], Any]) -> None:
        """Let one thread run until it pauses or ends."""
        self.current = thread
        if thread.worker is None:
            thread.resume = SimpleQueue()
            thread.worker = threading.Thread(target=self._work, args=(thread, body), daemon=True)
            thread.worker.start()
        else:
            thread.resume.put(None)
        self._paused.get()
        if self._error is not None:
            raise self._error

    def _work(self, thread: Thread, body: Callable[[], Any]) -> None:
        try:
            body()
        except BaseException as error:
            self._error = self._error or error
        thread.done = True
        self._paused.put(None)

    def _release_warps(self, waits: dict[Thread, Wait]) -> bool:
        """Release the lanes that have met, and say if any lane was at a warp primitive.

        A lane waits for all in its mask that have not left the kernel, as on any GPU since Volta.
        """
        meetings = defaultdict(list)
        for thread, wait in waits.items():
            if wait.name != BARRIER:
                meetings[thread.warp, wait.name, wait.place].append(thread)
        stuck = []
        for (warp, name, mask), met in meetings.items():
            named = [t for t in waits if t.warp == warp and mask >> t.lane & 1]
            if absent := [thread for thread in named if thread not in met]:
                stuck.append((met, f"cuda.{name}", absent[0]))
            else:
                _release(met, waits)
        if stuck and len(stuck) == len(meetings):
            met, name, other = stuck[0]
            self._miss("warp", met[0], f"{name} on line {waits[met[0]].line}", other)
            _release(met, waits)
        return bool(meetings)

    def _open_barrier(self, threads: list[Thread], waits: dict[Thread, Wait]) -> None:
        first, wait = next(iter(waits.items()))
        absent = next((t for t in threads if t not in waits or waits[t].place != wait.place), None)
        if absent is not None:
            self._miss("barrier", first, f"the barrier on line {wait.line}", absent)
        votes = {thread.number: wait.value for thread, wait in waits.items()}
        for thread in waits:
            thread.waiting, thread.met = None, votes
            thread.barriers += 1

    def _miss(self, kind: str, waiter: Thread, place: str, absent: Thread) -> None:
        message = f"{waiter} waits at {place}, which {absent} does not reach"
        pair = (waiter.block, waiter.thread), (absent.block, absent.thread)
        self.faults.append(Problem(kind, "", (), pair, message))


def _release(met: list[Thread], waits: dict[Thread, Wait]) -> None:
    values = {thread.lane: waits[thread].value for thread in met}
    if waits[met[0]].name == "syncwarp":  # the only warp primitive that orders memory
        latest = map(max, zip(*(thread.clock for thread in met), strict=True))
        clock = tuple(count + (lane in values) for lane, count in enumerate(latest))
        for thread in met:
            thread.clock = clock
    for thread in met:
        thread.waiting, thread.met = None, values
