"""Holding Ctrl-C back during work that would leave the process broken if it stopped halfway."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Those whose handlers raise: Ctrl-C, a request to stop, and a time limit.
_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGALRM")]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run Python's handlers of these signals after a block, and not in the middle of it.

    Numba fills its tables during a process's first compile, and never goes back to finish them.
    """
    arrived: dict[int, object] = {}
    handlers = {}
    try:
        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():  # no other is interrupted
                for number in _SIGNALS:
                    if callable(handler := signal.getsignal(number)):
                        handlers[number] = handler
                        restore.callback(signal.signal, number, handler)
                        signal.signal(number, arrived.__setitem__)
            yield
    finally:
        for caught, frame in arrived.items():
            handlers[caught](caught, frame)  # type: ignore[index, arg-type]
