"""`check` holds a kernel to CUDA Python's rules, and stops one that never ends."""

import math
import re
import textwrap

import numba
import numpy as np
import pytest
from numba import cuda
from numba.extending import register_jitable

from numba_pool import learn

NAMES = """
SIDE, SHAPE, LIST, TABLE = 4, (4, 4), [2], np.array([2.0])

def bare(x):
    return 2 * x

@cuda.jit(device=True)
def device(x, times=2):
    return times * x

@cuda.jit(device=True)
def calls_bare(x):
    return bare(x)

@cuda.jit(device=True)
def allocates(x):
    return 2 * [x][0]

@cuda.jit(device=True)
def store(output, i, x):
    output[i] = 2 * x

@cuda.jit(device=True)
def scratch(size):
    return cuda.local.array(size, np.float32)

@cuda.jit(device=True)
def apply(function, x):
    return function(x)

class Kit:
    bare = staticmethod(bare)

@register_jitable
def jitable(x):
    return 2 * x

@numba.njit
def compiled(x):
    return 2 * x
"""


def guard(lines, decorator="@cuda.jit"):
    """Make an answer to "guard" that ends with `lines`, which have `i` and its element `x`."""
    head = "i = cuda.grid(1)\nif i >= output.size:\n    return\nx = input[i]\noutput[i] = 2 * x\n"
    body = textwrap.indent(head + lines, "    ")
    names = {"math": math, "numba": numba, "np": np, "cuda": cuda}
    names |= {"register_jitable": register_jitable, "__name__": "answer"}
    exec(f"{NAMES}\n{decorator}\ndef guard(input, output):\n{body}", names)
    return names["guard"]


REFUSED = [
    ("return x", "returns a value.*returns nothing"),
    ("return 0", "returns a value"),
    ("if i < 0: return output", "returns a value"),
    ("return device(x)", "cannot return a value.*returns nothing"),
    ("output[i] = [2 * x][0]", "makes a list.*allocates nothing"),
    ("output[i] = sum([x for _ in range(2)])", "allocates nothing"),
    ("if i < 0: {k for k in range(2)}", "allocates nothing"),
    ("if i < 0: {k: 1 for k in range(2)}", "allocates nothing"),
    ("pair = {0: x}", "makes a dict"),
    ("spare = np.zeros(2)", "calls np.zeros.*allocates nothing"),
    ("make = np.empty\nspare = make(2)", "calls np.empty"),
    ("spare = list(range(2))", "calls list"),
    ("(lambda: np.ones(1))()", "calls np.ones"),
    ("output[i] = allocates(x)", "allocates makes a list"),
    ("output[i] = sum(x for _ in range(2))", "generator expression"),
    ("cuda.shared.array(input.size, np.float32)", "not a constant.*fixed when"),
    ("cuda.shared.array(cuda.blockDim.x, np.float32)", "not a constant"),
    ("cuda.shared.array(dtype=np.float32, shape=(SIDE, SIDE + 1))", "not a constant"),
    ("n = 4 if i else 8\ncuda.shared.array(n, np.float32)", "not a constant"),
    ("cuda.local.array(i + 1, np.float32)", "cuda.local.array a shape"),
    ("scratch(4)", "scratch gives cuda.local.array a shape"),
    ("cuda.shared.array(4, float)", "a Python type"),
    ("output[i] = bare(x)", "calls bare, which has no decorator.*device=True"),
    ("output[i] = calls_bare(x)", "calls_bare calls bare"),
    ("output[i] = apply(bare, x)", "calls bare"),
    ("output[i] = Kit.bare(x)", "calls bare"),
    ("print(f'{i}')", "has an f-string, on line 49.*pieces apart"),
    ("print(f'{x:.2f} and {i!r}')", "has an f-string"),
    ("(lambda: print(f'{i}'))()", "has an f-string"),
    ("print('%d' % i)", "builds a string"),
    ("print('{}'.format(i))", "builds a string"),
    ("print(str(i))", "calls str"),
    ("np.exp(x)", "calls np.exp.*math module"),
    ("np.max(input[i : i + 1])", r"calls np.a?max"),
    ("math.prod((x, 2))", "calls math.prod"),
    ("for k in reversed(range(2)): pass", "calls reversed"),
    ("for k in numba.prange(2): pass", "prange"),
    ("input[i : i + 1].max()", "cannot follow input.max.*Loop over"),
    ("output[i] = LIST[0] * x", "uses a list.*global"),
    ("TABLE[0] = 2", "writes to a global array"),
    ("global SIDE\nSIDE = 1", "global statement"),
    ("import operator", "no try, with, import"),
    ("try:\n    x += 1\nexcept Exception:\n    pass", "no try"),
    ("best = None\nif x > 0:\n    best = x\nx = best", "both None and a number in best"),
    ("while True: pass", "stopped after.*Does every loop end"),
    ("while x > 0:\n    x = input[i]", "stopped after"),
    ("for k in range(10**12): pass", "stopped after"),
]
ALLOWED = [
    "return None",
    "if i < 0: print('i is', i, i % 2)",
    "return store(output, i, x)",
    "output[i] = device(x, times=1) + jitable(x) - compiled(x) + x",
    "output[i] = TABLE[0] * x",
    "twice = lambda y: y + x\noutput[i] = twice(x)",
    "for k in [0, 1]:\n    output[i] = (x, x + x)[k]",
    "n = SIDE\ncuda.shared.array((n, 2 * 2), numba.float32)\nn //= 2",
    "rows, _ = SHAPE\ncuda.local.array(shape=rows, dtype=input.dtype)",
    "cuda.shared.array(SHAPE, np.int32)\ncuda.shared.array(SHAPE[1], np.int32)",
    "output[int(math.floor(i / 1))] = numba.float32(2) * np.float32(max(x, -math.inf))",
    "output[i] = input[i : i + 1].sum() + np.mean(input[i : i + 1])",
    "k = 0\nwhile k < 3:\n    k += 1\nassert k == 3",
]
# Where only the types decide, compile_solutions.py has the compiler confirm these verdicts.
BADLY_TYPED = [
    ("output[i] = 2 * sum(input[i : i + 1].flat)", "sum cannot add up.*Loop over"),
    ("output[i] = 2 * np.sum(input[i : i + 1].flat)", "cannot follow NumPy"),
    ("output[i] = 2 * tuple(input)[i]", "calls tuple"),
    ("output[i : i + 1] = output[i : i + 1]", "slice cannot be given an array.*one element"),
    ("output[math.floor(i / 1)] = 2 * x", "put int.. around math.floor"),
]
WELL_TYPED = [
    "output[i] = 0\nfor k in range(math.ceil(3 / 2)):\n    output[i] += x",
    "output[i] = sum(input[math.floor(i / 1) : i + 1]) + sum((x, 0)) + sum(range(1))",
    "output[i : i + 1] = 2 * max(input[i : i + 1].flat) * len(input[:1].flat)",
]


@pytest.mark.parametrize(("lines", "words"), REFUSED + BADLY_TYPED)
def test_a_breach_is_named(lines, words):
    verdict = learn.check("guard", guard(lines))
    assert not verdict
    assert re.search(words, verdict.message, re.DOTALL), verdict.message


@pytest.mark.parametrize("lines", ALLOWED + WELL_TYPED)
def test_what_compiles_is_allowed(lines):
    verdict = learn.check("guard", guard(lines))
    assert verdict, verdict.message


@pytest.mark.parametrize("decorator", ["@numba.njit", "@cuda.jit(device=True)"])
def test_only_a_kernel_can_be_launched(decorator):
    assert "under @cuda.jit" in learn.check("guard", guard("", decorator)).message


def test_trace_is_not_held_to_the_rules():
    lines = (
        "tile = cuda.shared.array(input.size, float)\n"
        "output[math.floor(i / 1)] = sum([bare(y) for y in np.zeros(2) + x])\n"
        "return x"
    )
    output = np.zeros(2)
    assert not learn.trace(guard(lines))[1, 2](np.ones(2), output).problems
    assert output.tolist() == [4, 4]


@numba.njit
def spin():
    while True:
        pass


def spin_at_a_barrier(input, output):
    while True:
        cuda.syncthreads()


def spin_in_python(row, count):
    while count:
        pass


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        pytest.param("guard", spin_at_a_barrier, marks=pytest.mark.slow),
        ("adaptive_max", spin_in_python),
        ("adaptive_max", lambda row, count: spin()),
        ("random_edges", lambda size, count, rng: [0 for _ in iter(int, 1)]),
        ("logsumexp_cpu", numba.njit(lambda input, output, size, stride: spin())),
    ],
)
def test_no_endless_answer_hangs(exercise, answer):
    assert "Does every loop end" in learn.check(exercise, answer).message
