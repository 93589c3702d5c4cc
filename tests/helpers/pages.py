"""Run the examples in a Markdown page, in order and in one namespace, as a reader would."""

import doctest
import importlib.util
import re
import textwrap

import pytest
from backends import SIMULATED

_FENCE = re.compile(r"^( *)```(python|pycon)( gpu)?\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def skip_if_optional(error):
    """Skip when `error` comes from a package that is not installed, but not from a wrong name."""
    for cause in (error, error.__cause__, error.__context__):
        name = cause.name if isinstance(cause, ModuleNotFoundError) else None
        if name and importlib.util.find_spec(name.partition(".")[0]) is None:
            pytest.skip(f"needs {name}")


class _Runner(doctest.DocTestRunner):
    def report_unexpected_exception(self, out, test, example, exc_info):
        skip_if_optional(exc_info[1])
        super().report_unexpected_exception(out, test, example, exc_info)


def run_doctest(test):
    report = []
    runner = _Runner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, _ = runner.run(test, out=report.append, clear_globs=False)
    assert not failed, "".join(report)


def run_page(path):
    """Run the `python` and `pycon` blocks and return their namespace. `gpu` blocks need one."""
    text = path.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in _FENCE.finditer(text):
        _, language, needs_gpu, source = block.groups()
        if needs_gpu and SIMULATED:
            continue
        source, line = textwrap.dedent(source), text.count("\n", 0, block.start(4))
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(source, {}, path.name, str(path), line)
            assert test.examples, f"{path.name}, line {line}: a pycon block without a prompt"
            test.globs = namespace
            run_doctest(test)
            continue
        try:
            exec(compile("\n" * line + source, str(path), "exec"), namespace)
        except ImportError as error:
            skip_if_optional(error)
            raise
    return namespace


def examples(path):
    """Join a page's examples into one script, without those that are meant to raise."""
    parts = []
    for block in _FENCE.finditer(path.read_text(encoding="utf-8")):
        source = textwrap.dedent(block[4])
        if block[2] == "pycon":
            listed = doctest.DocTestParser().get_examples(source)
            source = "".join(example.source for example in listed if not example.exc_msg)
        parts.append(source)
    return "".join(parts)
