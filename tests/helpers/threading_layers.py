"""Running a script in a new interpreter, on one of Numba's threading layers."""

import subprocess
import sys
import textwrap

import pytest
from backends import run_python

# Large enough to be run on all cores. Scripts call `check()`, which also reports how it ran.
PRELUDE = """
import numpy as np
import numba_pool

x = np.random.default_rng(0).random((4, 512, 512), dtype=np.float32)
expected = x.reshape(4, 256, 2, 256, 2).max(axis=(2, 4))

def check(kernels="reference"):
    out = np.empty_like(expected)
    with numba_pool.use_kernels(kernels):
        launches = numba_pool.explain(numba_pool.max_pool2d, x, 2, out=out)
    assert np.array_equal(out, expected)
    return str(launches)
"""


def run_on_layer(layer, script, **environment):
    probe = f"from numba.np.ufunc import {LAYERS[layer]}"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip(f"Numba's {layer} threading layer is not installed")
    script = PRELUDE + textwrap.dedent(script)
    return run_python(script, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3, **environment)


LAYERS = {"workqueue": "workqueue", "omp": "omppool", "tbb": "tbbpool"}
