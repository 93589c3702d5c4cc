"""The IPython shell in which the grader runs a student's cells.

It differs from Jupyter's in two ways. It skips shell commands, which a student wrote to set up
their own machine. And an error costs only the statement that raised it, not the rest of the cell.
"""

import ast
from collections.abc import Callable

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

# IPython has dozens of magics that start a program, and a notebook can define more. So the grader
# lists the ones that it runs. Each of these runs Python code, or prepares for some.
_PYTHON_MAGICS = "capture", "env", "file", "prun", "run", "set_env", "time", "timeit", "writefile"
_REPORTER = "_numba_pool_report_error"


class GradingShell(InteractiveShell):
    """An IPython shell that skips shell commands, in all of IPython's ways to write one."""

    def system(self, cmd: str) -> None:  # type: ignore[override]
        """Skip ``!command``."""

    system_piped = system_raw = system

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> SList:
        """Skip ``lines = !command`` and ``!!command``, as if the command printed nothing."""
        return SList()

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> object:
        if magic_name not in _PYTHON_MAGICS:
            return SList()
        # A magic finds its caller's variables by counting frames, and this method adds one.
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        if magic_name not in _PYTHON_MAGICS:
            return None
        return super().run_cell_magic(magic_name, line, cell)


class _ContinueAfterErrors(ast.NodeTransformer):
    """Put each top-level statement of a cell in a `try` that reports the error.

    A cell may start with an import that works only on the student's machine, such as
    ``from google.colab import drive``. The imports after it must still run.
    """

    def visit_Module(self, node: ast.Module) -> ast.Module:
        # The last statement is left alone, because ``%time`` returns the value of that one.
        node.body[:-1] = map(_guarded, node.body[:-1])
        return node


def _guarded(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
        return statement  # Python does not allow one inside a `try`
    [guard] = ast.parse(f"try: pass\nexcept Exception: {_REPORTER}()").body
    assert isinstance(guard, ast.Try)
    guard.body = [statement]
    return guard


def start_shell(folder: str, report_error: Callable[[], None]) -> InteractiveShell:
    """Start the shell. It calls `report_error` while handling a statement's exception."""
    shell = GradingShell.instance(
        config=Config(HistoryManager={"enabled": False}),
        ipython_dir=folder,
        ast_node_interactivity="none",
    )
    shell.user_ns[_REPORTER] = report_error
    shell.ast_transformers.append(_ContinueAfterErrors())
    return shell
