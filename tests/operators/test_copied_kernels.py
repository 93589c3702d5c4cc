"""A reader can paste a pair of reference kernels, with their helpers, into a script and run it."""

import ast
import inspect
import textwrap

import numpy as np
import oracle
import pytest
from backends import run_python
from cases import assert_same

from numba_pool import adaptive_avg_pool, fractional_max_pool, max_pool, max_unpool

pytestmark = pytest.mark.slow

HEADER = """\
from __future__ import annotations

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 needs it, and NumPy 2.5 dropped it
    np.row_stack = np.vstack

from numba import cuda, njit, prange
from numba.extending import register_jitable
from numba_pool.intervals import *
"""

DRIVER = """
def arrays():
    return [np.load(f"{{name}}.npy") for name in {names}]

on_host = arrays()
{cpu}(*on_host, *{scalars})
np.savez("cpu.npz", **dict(zip({names}, on_host)))

on_device = [cuda.to_device(array) for array in arrays()]
{cuda}[{grid}, {block}](*on_device, *{cuda_scalars})
np.savez("cuda.npz", **dict(zip({names}, [array.copy_to_host() for array in on_device])))
"""


def pasted(kernel, sources):
    """Add the source of a kernel, after that of its constants and of the helpers that it names."""
    function = kernel.py_func if hasattr(kernel, "py_func") else kernel
    names = inspect.getclosurevars(function)
    for name, value in names.nonlocals.items():
        sources[name] = f"{name} = {value!r}"
    for value in names.globals.values():
        home = getattr(value, "__module__", "")
        if callable(value) and home.startswith("numba_pool") and home != "numba_pool.intervals":
            pasted(value, sources)
    sources[function.__name__] = textwrap.dedent(inspect.getsource(function))
    return sources


def run_copies(folder, cpu, cuda, arrays, scalars, grid, block):
    """Return what each copy leaves in the arrays."""
    sliced = "first_block" in inspect.signature(cuda.py_func).parameters
    driver = DRIVER.format(
        names=list(arrays),
        cpu=cpu.__name__,
        cuda=cuda.__name__,
        scalars=scalars,
        cuda_scalars=scalars + ((0, 0, 0),) * sliced,
        grid=grid,
        block=block,
    )
    script = "\n\n".join([HEADER, *pasted(cuda, pasted(cpu, {})).values(), driver])
    nodes = list(ast.walk(ast.parse(script)))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
    assert modules == {"__future__", "numpy", "numba", "numba.extending", "numba_pool.intervals"}

    (path := folder / "copied.py").write_text(script, encoding="utf-8")
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    run_python(path, cwd=folder)
    return [dict(np.load(folder / f"{device}.npz")) for device in ("cpu", "cuda")]


X = np.random.default_rng(0).normal(size=(2, 3, 3, 5, 7)).astype(np.float32)


def blank(values, indices):
    return {"output": np.zeros_like(values), "indices": np.zeros_like(indices)}


def test_fractional_max_pool(tmp_path):
    samples = np.random.default_rng(1).random((2, 3, 3), dtype=np.float32)
    expected = oracle.fractional_max_pool3d(X, (1, 2, 3), (2, 3, 4), None, True, samples)
    for result in run_copies(
        tmp_path,
        fractional_max_pool.fractional_max_pool_cpu,
        fractional_max_pool.make_fractional_max_pool_cuda(3),
        {"input": X, "samples": samples, **blank(*expected)},
        scalars=((1, 2, 3),),
        grid=(1, 3, 2),
        block=32,
    ):
        assert_same((result["output"], result["indices"]), expected)


def test_max_pool(tmp_path):
    geometry = ((2, 3, 2), (1, 2, 3), (0, 1, 1), (1, 1, 2))
    expected = oracle.max_pool3d(X, *geometry, return_indices=True)
    for result in run_copies(
        tmp_path,
        max_pool.max_pool_cpu,
        max_pool.max_pool_cuda,
        {"input": X, **blank(*expected)},
        scalars=geometry,
        grid=(1, 3, 2),
        block=32,
    ):
        assert_same((result["output"], result["indices"]), expected)


def test_max_unpool(tmp_path):
    values, indices = oracle.max_pool3d(X, 2, return_indices=True)
    expected = oracle.max_unpool3d(values, indices, output_size=X.shape)
    for result in run_copies(
        tmp_path,
        max_unpool.max_unpool_cpu,
        max_unpool.max_unpool_cuda,
        {"input": values, "indices": indices, "output": np.zeros_like(X)},
        scalars=(),
        grid=2,
        block=8,
    ):
        assert_same(result["output"], expected)


def test_adaptive_avg_pool(tmp_path):
    expected = oracle.adaptive_avg_pool3d(X, (2, 3, 4))
    for result in run_copies(
        tmp_path,
        adaptive_avg_pool.adaptive_avg_pool_cpu,
        adaptive_avg_pool.adaptive_avg_pool_cuda,
        {"input": X, "output": np.zeros_like(expected)},
        scalars=(),
        grid=(6, 2),
        block=(3, 1),
    ):
        assert_same(result["output"], expected, exact=False)
