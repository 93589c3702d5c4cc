"""Holding Ctrl-C back during work that would leave the process broken if it stopped halfway."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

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
                        restore.callback(_set_handler, number, handler)
                        _set_handler(number, arrived.__setitem__)
            yield
    finally:
        for caught, frame in arrived.items():
            handlers[caught](caught, frame)  # type: ignore[index, arg-type]


def _set_handler(number: int, handler: Any) -> None:
    """Set Python's handler alone. `signal.signal` also removes one that was set from C."""
    library, action = ctypes.pythonapi, ctypes.create_string_buffer(512)  # any struct sigaction
    if sys.platform == "win32":
        find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", library))
        restore, theirs = library.PyOS_setsig, (ctypes.c_void_p(find(number)),)
    else:
        library.sigaction(number, None, action)
        restore, theirs = library.sigaction, (action, None)
    try:
        signal.signal(number, handler)
    finally:
        restore(number, *theirs)
