"""The table of cases on every backend, against the oracle."""

import inspect

import numpy as np
import oracle
import pytest
from cases import (
    BOOL,
    CASES,
    DIRECTIONS,
    FLOATS,
    INTEGERS,
    MAXIMA,
    ONE_EACH,
    OPERATORS,
    RANKS,
    TYPICAL,
    assert_same,
    typical,
)

import numba_pool

# Each new pair of kernel and dtype is a compile, so the ranks, which share kernels, take turns.
OTHER_FLOATS = [
    (typical(operator, RANKS[(row + column) % 3]), dtype)
    for row, operator in enumerate(OPERATORS)
    for column, dtype in enumerate(FLOATS[1:])
]
# Every operator meets an integer type and every integer type an operator.
WHOLE_NUMBERS = list(zip(ONE_EACH, [*INTEGERS[::-1], BOOL], strict=True))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_float32(backend, case, direction):
    case.check(backend, direction)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("case", "dtype"), OTHER_FLOATS, ids=str)
@pytest.mark.slow
def test_other_floats(backend, case, dtype, direction):
    case.check(backend, direction, dtype)


@pytest.mark.parametrize(("case", "dtype"), WHOLE_NUMBERS, ids=str)
@pytest.mark.slow
def test_integers_and_bool(backend, case, dtype):
    case.check(backend, "forward", dtype)


@pytest.mark.parametrize("case", [case for case in TYPICAL if case.operator in MAXIMA], ids=str)
def test_values_alone(backend, case):
    x = case.input()
    assert_same(case.forward(backend, x, return_indices=False), case.forward(oracle, x)[0])


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize(
    "geometry",
    [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": 3, "stride": (), "padding": [(0, 2)]},
        {"kernel_size": 2, "stride": 3, "padding": "valid"},
    ],
    ids=str,
)
def test_the_default_unpooled_size(device, rank, geometry):
    x = typical("max_unpool", rank).input()
    indices = np.broadcast_to(np.arange(x[0, 0].size).reshape(x.shape[2:]), x.shape).copy()
    name = f"max_unpool{rank}d"
    expected = getattr(oracle, name)(x, indices, **geometry)
    assert_same(device.run(name, x, indices, **geometry), expected)


@pytest.mark.parametrize(
    "size",
    [2, np.int8(2), np.uint64(2), (2,), [2], [2, 2], (np.int32(2), 2), np.array([2, 2])],
    ids=repr,
)
def test_every_spelling_of_a_size(size):
    x = np.random.default_rng(0).normal(size=(2, 7, 9)).astype(np.float32)
    assert_same(numba_pool.max_pool2d(x, size, size, 1, size), oracle.max_pool2d(x, 2, 2, 1, 2))
    assert_same(numba_pool.adaptive_max_pool2d(x, size), oracle.adaptive_max_pool2d(x, 2))
    assert_same(
        numba_pool.fractional_max_pool2d(x, size, size, rng=0),
        oracle.fractional_max_pool2d(x, 2, 2, rng=0),
    )


@pytest.mark.parametrize("rank", RANKS)
def test_every_spelling_of_random_samples(device, rank):
    case = typical("fractional_max_pool", rank)
    x = case.input()
    samples = np.random.default_rng(case.arguments["rng"]).random((*case.planes, rank), np.float32)
    expected = case.forward(oracle, x)
    for same in (samples, samples[None, None], samples.tolist(), device.upload(samples)):
        assert_same(case.forward(device, x, rng=None, random_samples=same), expected)
    assert_same(case.forward(device, x, rng=np.random.default_rng(case.arguments["rng"])), expected)
    for shared in (samples[0, 0], samples[0], samples[:, :1]):
        expected = case.forward(oracle, x, random_samples=shared)
        assert_same(case.forward(device, x, rng=None, random_samples=shared), expected)


def test_without_a_seed_the_windows_change():
    x = np.arange(64 * 50, dtype=np.float32).reshape(64, 50)
    first, second = (numba_pool.fractional_max_pool1d(x, 2, 35) for _ in range(2))
    assert not np.array_equal(first, second)


_STRIDED = "kernel_size, stride=None, padding=0"
_AVERAGE = f"{_STRIDED}, ceil_mode=False, count_include_pad=True, divisor_override=None"
_LP = "norm_type, kernel_size, stride=None, ceil_mode=False"
_POSITIONAL = {
    "fractional_max_pool": (
        "input, kernel_size, output_size=None, output_ratio=None, return_indices=False, "
        "random_samples=None",
        "grad_output, indices, input_shape, kernel_size",
    ),
    "max_pool": (
        f"input, {_STRIDED}, dilation=1, ceil_mode=False, return_indices=False",
        f"grad_output, indices, input_shape, {_STRIDED}, dilation=1, ceil_mode=False",
    ),
    "max_unpool": (
        "input, indices, kernel_size=None, stride=None, padding=0, output_size=None",
        "grad_output, indices",
    ),
    "adaptive_avg_pool": ("input, output_size", "grad_output, input_shape"),
    "adaptive_max_pool": (
        "input, output_size, return_indices=False",
        "grad_output, indices, input_shape",
    ),
    "avg_pool": (f"input, {_AVERAGE}", f"grad_output, input_shape, {_AVERAGE}"),
    "lp_pool": (f"input, {_LP}", f"grad_output, input, {_LP}"),
    "region_max_pool": (
        "input, edges, overlapping=False, return_indices=False",
        "grad_output, indices, input_shape, edges, overlapping=False",
    ),
    "region_avg_pool": (
        "input, edges, overlapping=False",
        "grad_output, input_shape, edges, overlapping=False",
    ),
}


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", TYPICAL, ids=lambda case: case.name)
def test_names_and_order_of_the_arguments(case, direction):
    name, _ = case.call(direction)
    assert name in numba_pool.__all__
    function = getattr(numba_pool, name)
    assert function.__name__ == name
    parameters = inspect.signature(function).parameters.values()
    positional = [p.replace(annotation=p.empty) for p in parameters if p.kind != p.KEYWORD_ONLY]
    expected = _POSITIONAL[case.operator][DIRECTIONS.index(direction)]
    assert ", ".join(map(str, positional)) == expected

    keywords = {"channels_last": None, "out": None}
    if ", indices" in expected:
        keywords["check_indices"] = True
    if case.operator == "avg_pool":
        keywords["dilation"] = 1
    if "random_samples" in expected:
        keywords["rng"] = None
    assert {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY} == keywords
