"""What an editor, `inspect` and a type checker make of the public functions."""

import importlib
import inspect
import os
import re
import subprocess
import sys
from importlib import metadata

import pytest
import write_stubs
from backends import ROOT
from pages import examples

import numba_pool

pytestmark = pytest.mark.slow


@pytest.fixture(params=write_stubs.KINDS)
def package(request):
    if request.param.endswith("torch"):
        pytest.importorskip("torch")
    return importlib.import_module(request.param)


def functions(package):
    values = [getattr(package, name) for name in package.__all__]
    return list(filter(inspect.isfunction, values))


def test_the_stubs_are_current(package):
    path, text = write_stubs.stub(package.__name__)
    assert path.read_text(encoding="utf-8") == text, "run: python tests/scripts/write_stubs.py"


def test_jedi_shows_the_parameters_and_the_docstring(package):
    jedi = pytest.importorskip("jedi")
    project, name = jedi.Project(ROOT), package.__name__
    for function in functions(package):
        script = jedi.Script(f"import {name}\n{name}.{function.__name__}(", project=project)
        signatures = script.get_signatures()
        assert signatures, function.__name__
        for signature in signatures:
            assert [p.name for p in signature.params] == list(
                inspect.signature(function).parameters
            )
        summary = function.__doc__.splitlines()[0]
        assert summary in signatures[0].docstring()
        (completion, *_) = script.complete(2, len(f"{name}.{function.__name__}"))
        assert summary in completion.docstring()
        assert summary in script.help(2, len(name) + 2)[0].docstring()


def test_getsource_shows_the_operator(package):
    for function in functions(package):
        name = re.sub(r"[123]d", "_nd", function.__name__).removesuffix("_with_indices")
        assert re.search(rf"^def {name}\(", inspect.getsource(function), re.MULTILINE)


def test_the_version_is_the_installed_one():
    try:
        installed = metadata.version("numba-pool")
    except metadata.PackageNotFoundError:
        pytest.skip("the package is not installed")
    assert numba_pool.__version__ == installed


TYPES = """
from typing import Any
import numpy as np
import torch
from numpy.typing import NDArray
from typing_extensions import assert_type
import numba_pool
import numba_pool.torch

x, tensor = np.random.default_rng(0).random((2, 8, 8), dtype=np.float32), torch.ones(8, 8)
Array = NDArray[Any]
assert_type(numba_pool.max_pool2d(x, 3, padding="same"), Array)
assert_type(numba_pool.max_pool2d(x, 2, return_indices=True), tuple[Array, Array])
assert_type(numba_pool.avg_pool1d([1.0, 2.0], (2,)), Array)
assert_type(numba_pool.avg_pool2d_backward(x, x.shape, 1), Array)
assert_type(numba_pool.avg_pool2d(tensor, 2), torch.Tensor)
assert_type(numba_pool.torch.max_pool2d(tensor, 2, padding="same"), torch.Tensor)
assert_type(numba_pool.__version__, str)
numba_pool.max_pool2d(x, 2.5)  # type: ignore[call-overload]
numba_pool.max_pool2d(x, 2, size=3)  # type: ignore[call-overload]
"""


def test_mypy_accepts_the_examples_and_knows_the_results(tmp_path):
    pytest.importorskip("mypy"), pytest.importorskip("torch")
    scripts = {"results": f"# mypy: warn-unused-ignores{TYPES}"}
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        options = 'allow-untyped-defs, disable-error-code="no-redef"'  # a page may rewrite a kernel
        scripts[page.stem.replace("-", "_")] = f"# mypy: {options}\n{examples(page)}"
    for name, script in scripts.items():
        (tmp_path / f"{name}_page.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", *sorted(tmp_path.glob("*.py"))]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    checked = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert checked.returncode == 0, checked.stdout + checked.stderr
