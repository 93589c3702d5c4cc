"""What a thread has asked for: which kernels run, on how many cores, and who is told about it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..intervals import Triple


@dataclass(frozen=True)
class Launch:
    """One run of one kernel, and why it was chosen. `grid` and `block` are None on the CPU."""

    kernel: str
    grid: Triple | None
    block: Triple | None
    reason: str
    _threads: int = 1

    def __repr__(self) -> str:
        if self.grid is not None:
            return f"{self.kernel} on CUDA, grid {self.grid}, block {self.block}: {self.reason}"
        threads = "1 thread" if self._threads == 1 else f"{self._threads} threads"
        return f"{self.kernel} on the CPU, {threads}: {self.reason}"


class _Settings(threading.local):
    # Not ContextVars, which torch.compile cannot read.
    def __init__(self) -> None:
        self.choice = "auto"
        self.most_threads = sys.maxsize  # lowered on behalf of Dask and PyTorch
        self.launches: list[Launch] | None = None
        self.reason = ""  # that of the plan which is running, while `launches` is a list


settings = _Settings()


@contextmanager
def setting(name: str, value: object) -> Iterator[None]:
    """Change one of this thread's settings for the length of a block."""
    previous = getattr(settings, name)
    setattr(settings, name, value)
    try:
        yield
    finally:
        setattr(settings, name, previous)


def record(
    kernel: Any, grid: Triple | None, block: Triple | None, reason: str = "", threads: int = 1
) -> None:
    """Report a launch to `explain`. `kernel` may be a tuple of the passes that one launch runs."""
    if settings.launches is None:
        return
    passes = kernel if isinstance(kernel, tuple) else (kernel,)
    name = " + ".join(dict.fromkeys(map(_name, passes)))
    settings.launches.append(Launch(name, grid, block, reason or settings.reason, threads))


def _name(kernel: Any) -> str:
    """Name a kernel, and those of its constants that have public names."""
    function = getattr(kernel, "py_func", kernel)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    constants = [
        f"{name}={cell.cell_contents}"
        for name, cell in cells
        if isinstance(cell.cell_contents, int | tuple) and cell.cell_contents and name[0] != "_"
    ]
    name = ("tuned." if ".tuned." in function.__module__ else "") + function.__name__
    return f"{name}[{', '.join(constants)}]" if constants else name
