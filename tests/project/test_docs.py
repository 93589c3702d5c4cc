"""Every example in the docstrings, the README and the docs runs and prints what it shows."""

import doctest
import importlib
import inspect
import re

import pytest
from backends import ROOT
from pages import run_doctest, run_page, skip_if_optional

import numba_pool

RECIPES = ROOT / "docs" / "recipes.md"
PAGES = [ROOT / "README.md", *sorted({*(ROOT / "docs").glob("*.md")} - {RECIPES})]
QUICK_PAGES = "README.md", "tutorial.md", "kernels.md"  # the others compile many more kernels
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "numba_pool").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def case(value, name, is_quick):
    return pytest.param(value, id=name, marks=[] if is_quick else [pytest.mark.slow])


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", [case(p, p.name, p.name in QUICK_PAGES) for p in PAGES])
def test_page(page):
    run_page(page)


@pytest.mark.parametrize("name", [case(name, name, ".torch" not in name) for name in MODULES])
def test_docstrings(name):
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        skip_if_optional(error)
        raise
    finder = doctest.DocTestFinder()
    tests = finder.find(module)
    for value in vars(module).values():  # doctest passes over a function that claims another module
        if inspect.isfunction(value) and value.__globals__ is vars(module):
            tests += finder.find(value, globs=vars(module)) if value.__module__ != name else []
    assert sum(len(test.examples) for test in tests) >= inspect.getsource(module).count(">>> ")
    for test in tests:
        run_doctest(test)


@pytest.mark.parametrize(
    "block", ["```python\nassert 1 == 2\n```", "```pycon\n>>> 1\n2\n```"], ids=["python", "pycon"]
)
def test_a_wrong_example_fails(tmp_path, block):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(AssertionError):
        run_page(page)


@pytest.mark.slow
def test_the_recipes_run_and_their_ssim_is_scikit_images():
    made = run_page(RECIPES)
    metrics = pytest.importorskip("skimage.metrics")
    expected = metrics.structural_similarity(made["grey"], made["blurred"], data_range=255)
    assert made["similarity"][3:-3, 3:-3].mean() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", numba_pool.__all__)
def test_a_docstring_describes_every_parameter(name):
    public = getattr(numba_pool, name)
    section = inspect.getdoc(public).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    described = re.findall(r"\w+", " ".join(re.findall(r"(?m)^\S[^:\n]*", section)))
    assert sorted(described) == sorted(inspect.signature(public).parameters)


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Documentation")[2]
    only_on_the_site = {"index.md", "changelog.md"}
    pages = {page.name for page in (ROOT / "docs").glob("*.md")} - only_on_the_site
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", table)) == pages


def test_the_picture_of_speeds_can_read_its_table():
    pytest.importorskip("matplotlib")
    import draw_pictures

    rows = draw_pictures.headline_speeds()
    assert {device for device, *_ in rows} == {"CPU", "GPU"}
    assert all(ratio > 0 for *_, ratio in rows)
