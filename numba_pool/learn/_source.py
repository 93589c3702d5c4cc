"""Show a function's source as it is today, so that no lesson holds a stale copy."""

import ast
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


def source(*functions: Any, body_only: bool = False) -> str:
    """Give the source of functions or kernels, or of the kernel behind a `Trace`.

    With `body_only`, a comment with the name stands for the decorators, signature and docstring.
    """
    texts = []
    for item in functions:
        function = item.kernel if isinstance(item, Trace) else python_function(inspect.unwrap(item))
        if function is None:
            raise TypeError(f"source: expected a function or a Trace, not {type(item).__name__}.")
        text = textwrap.dedent(inspect.getsource(function)).rstrip()
        texts.append(f"# {function.__name__}\n{_body(text)}" if body_only else text)
    return _Source("\n\n\n".join(texts))


def _body(text: str) -> str:
    definition = ast.parse(text).body[0]
    if not isinstance(definition, ast.FunctionDef):
        return text
    first = definition.body[0]
    start = first.end_lineno if ast.get_docstring(definition) else first.lineno - 1
    return textwrap.dedent("\n".join(text.splitlines()[start:]))
