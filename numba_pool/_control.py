"""Per-thread settings: which kernels run, and who is told about it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .intervals import Triple


@dataclass(frozen=True)
class Launch:
    """One run of one kernel. `grid` and `block` are None on the CPU."""

    kernel: str
    grid: Triple | None = None
    block: Triple | None = None
    _threads: int = 1

    def __repr__(self) -> str:
        if self.grid is not None:
            return f"{self.kernel} on CUDA, grid {self.grid}, block {self.block}"
        threads = "1 thread" if self._threads == 1 else f"{self._threads} threads"
        return f"{self.kernel} on the CPU, {threads}"


class _Settings(threading.local):
    # Not ContextVars, which torch.compile cannot read.
    def __init__(self) -> None:
        self.choice = "auto"
        self.launches: list[Launch] | None = None
        self.serial = False  # set by a caller that already runs one call per core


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


def use_kernels(choice: str) -> Any:
    """Choose the kernels for this thread's calls inside a ``with`` block. Blocks nest.

    Parameters
    ----------
    choice : {"auto", "reference", "tuned"}
        ``"reference"`` runs the readable kernels and ``"tuned"`` a fast one wherever one applies.
        ``"auto"``, the default, is ``"tuned"`` except for small calls on the CPU, where the
        reference kernel is done before a tuned one would have compiled. A small max pooling
        that has been repeated a hundred times gets the tuned kernel too.

    Examples
    --------
    >>> from numba_pool import max_pool1d
    >>> with use_kernels("reference"):
    ...     max_pool1d([1.0, 3.0, 2.0, 0.0], 2)
    array([3., 2.])
    """
    if not isinstance(choice, str) or choice not in ("auto", "reference", "tuned"):
        kind = ValueError if isinstance(choice, str) else TypeError
        raise kind(f'use_kernels: choice must be "auto", "reference" or "tuned", not {choice!r}.')
    return setting("choice", choice)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Launch]:
    """Call ``function(*args, **kwargs)`` and list the kernel launches that it made.

    Returns
    -------
    list
        One entry per launch, in order, with ``.kernel`` (a name, which starts with ``"tuned."``
        for a tuned kernel), ``.grid`` and ``.block`` (3-tuples, or None on the CPU).

    Examples
    --------
    >>> from numba_pool import max_pool1d
    >>> explain(max_pool1d, [1.0, 3.0, 2.0, 0.0], 2)
    [max_pool_cpu on the CPU, 1 thread]
    """
    if not callable(function):
        raise TypeError(
            f"explain: function must be callable, not {type(function).__name__}.\n"
            "Pass the function and then its arguments: explain(max_pool2d, image, 2)."
        )
    launches: list[Launch] = []
    with setting("launches", launches):
        function(*args, **kwargs)
    if settings.launches is not None:
        settings.launches.extend(launches)
    return launches


def record(kernel: Any, grid: Triple | None, block: Triple | None, threads: int = 1) -> None:
    """Report a launch to `explain`, naming the constants that the kernel was compiled for."""
    if settings.launches is None:
        return
    function = getattr(kernel, "py_func", kernel)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    constants = [
        f"{name}={cell.cell_contents}"
        for name, cell in cells
        if isinstance(cell.cell_contents, int | tuple) and cell.cell_contents
    ]
    name = ("tuned." if ".tuned." in function.__module__ else "") + function.__name__
    if constants:
        name += f"[{', '.join(constants)}]"
    settings.launches.append(Launch(name, grid, block, threads))
