"""Choosing kernels, and seeing which ones ran."""

from collections.abc import Callable
from typing import Any

from .settings import Launch, setting, settings


def use_kernels(choice: str) -> Any:
    """Choose the kernels for this thread's calls inside a ``with`` block. Blocks nest.

    Parameters
    ----------
    choice : {"auto", "reference", "tuned"}
        ``"reference"`` runs the short, readable kernels in each operator's module. ``"auto"``,
        the default, and ``"tuned"`` both run a fast kernel wherever one applies.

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

    This is how to see which kernels a call ran, and why those were chosen.

    Parameters
    ----------
    function : callable
        One of the package's functions, or any function that calls them.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    list
        An entry for each launch, in order, including those that check indices or copy an array.
        ``.kernel`` is the kernel's name, which starts with ``"tuned."`` for a tuned one.
        ``.grid`` and ``.block`` are 3-tuples on a GPU, and None on the CPU. ``.reason`` says why
        that kernel was chosen. The same arguments always give the same kernels.

    Examples
    --------
    >>> from numba_pool import max_pool1d
    >>> with use_kernels("reference"):
    ...     explain(max_pool1d, [1.0, 3.0, 2.0, 0.0], 2)
    [max_pool_cpu on the CPU, 1 thread: use_kernels("reference") asks for it]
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
