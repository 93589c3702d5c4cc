"""Imports point one way, and importing the package costs no more than NumPy and Numba."""

import ast
import graphlib
import importlib.util
import sys

import pytest
from backends import ROOT, run_python
from cases import OPERATORS

import numba_pool

PACKAGE = ROOT / "numba_pool"
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


SHARED = {"intervals", "reducers", "per_window", "launch", "_engine"}


def statements(node, inside_functions):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child
        elif inside_functions or not isinstance(child, ast.FunctionDef):
            yield from statements(child, inside_functions)


def imports_of(module, inside_functions=False):
    path, found = FILES[module], set()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in statements(ast.parse(path.read_text(encoding="utf-8")), inside_functions):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
            continue
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            found.add(f"{source}.{alias.name}" if f"{source}.{alias.name}" in FILES else source)
    return found


IMPORTS = {module: imports_of(module) for module in FILES}
OWN = {module: imported & set(FILES) for module, imported in IMPORTS.items()}
OPERATOR_MODULES = {getattr(numba_pool, f"{operator}2d").__module__ for operator in OPERATORS}


OWN["numba_pool"] |= OPERATOR_MODULES  # which it exports by name
OWN["numba_pool.torch"] |= {"numba_pool.torch._functional", "numba_pool.torch._modules"}
EVER = {module: OWN[module] | (imports_of(module, True) & set(FILES)) for module in FILES}


def reached_from(module):
    return set().union(OWN[module], *map(reached_from, OWN[module]))


def test_there_is_no_circle_even_through_an_import_inside_a_function():
    door = "numba_pool._engine.call"
    assert "numba_pool._engine.dask.graph" in EVER[door] - OWN[door]
    graphlib.TopologicalSorter(EVER).prepare()


def test_the_window_helpers_stand_alone():
    assert not EVER["numba_pool.intervals"]


@pytest.mark.parametrize(
    ("layer", "may_import"),
    [
        ("_engine.arrays", {"intervals", "_engine"}),
        ("_engine.devices", {"intervals", "_engine"}),
        ("_engine", {*SHARED, "tuned", "_statistics"}),
        ("tuned", SHARED),
        ("_statistics", SHARED),
    ],
)
def test_the_plumbing_imports_no_operator(layer, may_import):
    own = [module for module in FILES if module.startswith(f"numba_pool.{layer}")]
    assert {name.split(".")[1] for module in own for name in EVER[module]} <= {layer, *may_import}


def test_the_core_imports_nothing_that_is_built_on_it():
    layers = {module.split(".")[1] for module in reached_from("numba_pool")}
    assert not layers & {"tuned", "torch", "learn", "_demo", "__main__"}
    assert "numba_pool._engine.dask.graph" not in reached_from("numba_pool")


def test_the_core_and_the_tuned_kernels_need_only_numba_and_numpy():
    tuned = {module for module in FILES if module.startswith("numba_pool.tuned")}
    modules = reached_from("numba_pool") | tuned
    needed = {name.partition(".")[0] for module in modules for name in IMPORTS[module]}
    assert needed - sys.stdlib_module_names <= {"numba", "llvmlite", "numpy", "numba_pool"}


def test_pooling_on_the_cpu_imports_no_framework():
    script = """
        import sys

        attempts = set()

        class Watcher:  # sees attempts to import what is not installed, too
            def find_spec(name, path, target=None):
                attempts.add(name)

        sys.meta_path.insert(0, Watcher)
        import numba_pool

        unwanted = {"numba.cuda", "torch", "cupy", "dask", "PIL", "matplotlib", "ml_dtypes"}
        unwanted |= {"xarray", "pandas", "polars", "pyarrow", "astropy", "pint"}
        assert "numba" in attempts
        print(sorted(attempts & unwanted))
        numba_pool.max_pool1d([1.0, 2.0], 2)
        numba_pool.reduce_windows([1.0, 2.0], "max", 2)
        numba_pool.moving([1.0, 2.0], "max", 2, border="wrap")
        print(sorted(attempts & unwanted))
    """
    assert run_python(script).split() == ["[]", "[]"]
