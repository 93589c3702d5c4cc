"""Every example in the docstrings, the README and the docs runs and prints what it shows."""

import doctest
import importlib
import inspect
import re

import pytest
from backends import ROOT
from pages import run_doctest, run_page, skip_if_optional

import numba_pool
from numba_pool import intervals

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "numba_pool").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    run_page(page)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        skip_if_optional(error)
        raise
    tests = [test for test in doctest.DocTestFinder().find(module) if test.examples]
    assert tests
    for test in tests:
        run_doctest(test)


@pytest.mark.parametrize(
    "block", ["```python\nassert 1 == 2\n```", "```pycon\n>>> 1\n2\n```"], ids=["python", "pycon"]
)
def test_a_wrong_example_fails(tmp_path, block):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(AssertionError):
        run_page(page)


def test_the_reference_pages_give_every_signature():
    pages = (ROOT / "docs" / name for name in ("functions.md", "statistics.md"))
    page = " ".join(" ".join(path.read_text(encoding="utf-8") for path in pages).split())
    shared = ("channels_last", "out", "check_indices")
    for name in numba_pool.__all__:
        function = getattr(numba_pool, name)
        assert function.__doc__
        parameters = [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(function).parameters.values()
            if parameter.name not in shared
        ]
        signature = str(inspect.Signature(parameters)).replace(", /", "")
        assert re.sub(r"[123]d", "Nd", name) + signature in page
    for name in intervals.__all__:
        assert f"`{name}`" in page or not inspect.isfunction(getattr(intervals, name))
