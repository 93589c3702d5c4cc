"""Show a function's source as it is today, so that no lesson holds a stale copy."""

import inspect
import textwrap
from typing import Any

from ._rebinding import python_function
from ._trace import Trace


class _Source(str):
    """Text that a notebook highlights, and that a terminal prints as it is."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"````python\n{self}\n````"


def source(*functions: Any) -> str:
    """Give the source of functions or kernels, or of the kernel behind a `Trace`."""
    texts = []
    for item in functions:
        function = item.kernel if isinstance(item, Trace) else python_function(inspect.unwrap(item))
        if function is None:
            raise TypeError(f"source: expected a function or a Trace, not {type(item).__name__}.")
        texts.append(textwrap.dedent(inspect.getsource(function)).rstrip())
    return _Source("\n\n\n".join(texts))
