"""The oracle judges the package, so PyTorch judges the oracle."""

import ast
from pathlib import Path

import numpy as np
import oracle
import pytest
from cases import CASES, OPERATORS, RANKS, assert_same

IN_PYTORCH = [case for case in CASES if case.in_pytorch]


@pytest.fixture
def peer():
    pytest.importorskip("torch")
    import pytorch_peer

    return pytorch_peer


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", IN_PYTORCH, ids=str)
def test_forward_is_pytorchs(peer, case, dtype):
    x = case.input(dtype)
    assert_same(case.forward(oracle, x), peer.forward(case, x), case.exact)


@pytest.mark.parametrize("case", IN_PYTORCH, ids=str)
def test_backward_is_pytorchs(peer, case):
    x = case.input("float64", special=case.operator != "lp_pool")
    expected = peer.backward(case, x, case.backward_arguments(x)["grad_output"])
    assert_same(case.backward(oracle, x), expected, exact=False)


def test_padding_that_pytorch_refuses_equals_padding_by_hand():
    x = np.random.default_rng(0).normal(size=(2, 5, 6))
    padding = ((2, 0), (1, 3))
    lowest = np.pad(x, ((0, 0), *padding), constant_values=-np.inf)
    assert_same(oracle.max_pool2d(x, (3, 4), 1, padding), oracle.max_pool2d(lowest, (3, 4), 1))
    zeros = np.pad(x, ((0, 0), *padding))
    expected = oracle.avg_pool2d(zeros, (3, 4), 1)
    assert_same(oracle.avg_pool2d(x, (3, 4), 1, padding), expected, exact=False)


def test_evenly_spaced_regions_are_strided_windows():
    x = np.random.default_rng(0).normal(size=(2, 6, 9))
    edges = ([0, 2, 4, 6], [0, 3, 6, 9])
    assert_same(oracle.region_max_pool2d(x, edges), oracle.max_pool2d(x, (2, 3)))
    expected = oracle.avg_pool2d(x, (3, 4), (2, 3), ceil_mode=True)
    assert_same(oracle.region_avg_pool2d(x, edges, overlapping=True), expected, exact=False)


def test_the_table_has_every_operator_in_every_rank_under_a_name_of_its_own():
    covered = {(case.operator, case.rank) for case in CASES}
    assert covered == {(operator, rank) for operator in OPERATORS for rank in RANKS}
    assert len({str(case) for case in CASES}) == len(CASES)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_special_values_leave_something_finite_to_compare(case):
    result = case.forward(oracle, case.input())
    assert np.isfinite(result[0] if isinstance(result, tuple) else result).any()


def test_the_oracle_imports_only_numpy_and_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(oracle.__file__).read_text())))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert names == {"functools", "itertools", "math", "numpy"}
