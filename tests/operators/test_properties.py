"""Drawn shapes, dtypes, memory orders and geometries, valid and invalid, against the oracle.

Run it under `NUMBA_BOUNDSCHECK=1` too, which turns a read or write out of bounds into a failure.
"""

import inspect
import math

import numpy as np
import oracle
import pytest
from backends import CPU_REFERENCE
from cases import BFLOAT16, MAXIMA, OPERATORS, SUMS, Case, assert_same, call, typical
from drawing import check_drawn
from hypothesis import assume
from hypothesis import strategies as st
from layouts import HOST_LAYOUTS, LAYOUTS, channels_last_call, stored

import numba_pool

pytestmark = pytest.mark.slow


@st.composite
def cases(draw, operator, valid=True):
    """Draw a case. Unless `valid`, its numbers range over both sides of what is allowed."""
    rank = draw(st.integers(1, 3))
    longest = (24, 9, 5)[rank - 1]
    pooled = [draw(st.integers(1, longest)) for _ in range(rank)]
    planes = draw(st.lists(st.sampled_from([1, 2, 2, 3, 0]), max_size=2))
    faulty_axis = None if valid else draw(st.integers(0, rank - 1))

    def number(axis, low, high):
        if axis == faulty_axis and draw(st.booleans()):
            return draw(st.sampled_from([high + 1, low - 1, high + 2]))
        return draw(st.integers(low, high))

    def per_axis(low, highs):
        return tuple(number(axis, low, high) for axis, high in enumerate(highs))

    if operator in ("max_pool", "avg_pool"):
        kernel = per_axis(1, [min(size + 2, 6) for size in pooled])
        dilation = per_axis(1, [draw(st.sampled_from([1, 1, 3])) for _ in pooled])
        most = [max((size - 1) * step, 0) for size, step in zip(kernel, dilation, strict=True)]
        pairs = list(zip(per_axis(0, most), per_axis(0, most), strict=True))
        arguments = {
            "kernel_size": kernel,
            "stride": per_axis(1, [4] * rank),
            "padding": draw(st.sampled_from([pairs, pairs, pairs, "same", "valid"])),
            "dilation": dilation,
            "ceil_mode": draw(st.booleans()),
        }
        if operator == "avg_pool":
            arguments["count_include_pad"] = draw(st.booleans())
            divisors = [None, None, 1, -3] + [0] * (not valid)
            arguments["divisor_override"] = draw(st.sampled_from(divisors))
    elif operator == "lp_pool":
        norms = [2, 1, 3, 0.5, -1, math.inf, -math.inf] + [0] * (not valid)
        arguments = {
            "norm_type": draw(st.sampled_from(norms)),
            "kernel_size": per_axis(1, pooled),
            "stride": per_axis(1, [4] * rank),
            "ceil_mode": draw(st.booleans()),
        }
    elif operator == "fractional_max_pool":
        kernel = per_axis(1, [min(size, 3) for size in pooled])
        most = [max(size - width + 1, 1) for size, width in zip(pooled, kernel, strict=True)]
        arguments = {"kernel_size": kernel, "output_size": per_axis(1, most)}
        sample = st.floats(0, 1, exclude_max=True)
        shared = draw(st.none() | st.lists(sample, min_size=rank, max_size=rank))
        arguments |= {"random_samples": shared} if shared else {"rng": draw(st.integers(0, 999))}
    elif operator == "max_unpool":
        arguments = {"output_size": tuple(draw(st.integers(size, 3 * size)) for size in pooled)}
    elif operator.startswith("adaptive"):
        lowest = 1 if valid else 0
        arguments = {"output_size": per_axis(lowest, [size + 2 for size in pooled])}
    else:
        edges = [sorted(draw(st.sets(st.integers(0, size), min_size=2))) for size in pooled]
        if not valid:
            axis = edges[faulty_axis]
            axis[draw(st.integers(0, len(axis) - 1))] += draw(st.integers(-2, 2))
        arguments = {"edges": edges, "overlapping": draw(st.booleans())}

    case = Case(operator, rank, (*planes, *pooled), arguments, str(draw(st.integers(0, 999))))
    assume(not valid or has_a_result(case))
    return case


def has_a_result(case):
    try:
        case.forward(oracle, np.zeros(case.shape, np.float32))
    except ValueError:
        return False
    return True


def dtypes(backend, operator, direction):
    floats = [np.float32, np.float64, np.float16, BFLOAT16]
    whole = [np.uint8] if operator in SUMS else [np.int64, bool]
    every = floats + whole * (direction == "forward")
    if backend.device == "cpu":
        # Each dtype is a build of each kernel. test_operators.py has the others.
        every = [np.float32, BFLOAT16 if operator in SUMS or direction == "backward" else bool]
    return st.sampled_from(every)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_valid_calls_agree_with_the_oracle(backend, operator, direction):
    layouts = HOST_LAYOUTS if backend.device == "cpu" else LAYOUTS

    def test(draw):
        case = draw(cases(operator))
        dtype = draw(dtypes(backend, operator, direction))
        name, arguments = case.call(direction, dtype)
        if "return_indices" in arguments:
            arguments["return_indices"] = draw(st.booleans())
        layout = layouts.get(draw(st.sampled_from(["dense", *layouts])), np.ascontiguousarray)
        if case.planes and draw(st.booleans()):
            result = channels_last_call(backend, name, arguments, case.rank, layout)
        else:
            result = call(backend, name, stored(layout, arguments) | {"channels_last": False})
        expected = call(oracle, name, arguments)
        assert_same(result, expected, case.exact and direction == "forward")

    check_drawn(backend, 50, test)


@pytest.mark.parametrize("operator", [name for name in OPERATORS if name != "max_unpool"])
def test_a_geometry_is_refused_exactly_when_it_has_no_result(device, operator):
    outcomes = set()

    def test(draw):
        case = draw(cases(operator, valid=False))
        outcomes.add(valid := has_a_result(case))
        if valid:
            case.check(device, "forward")
            case.check(device, "backward")
        else:
            with pytest.raises(ValueError, match=rf"^{case.name}: "):
                case.forward(device, np.zeros(case.shape, np.float32))

    check_drawn(device, 120, test)
    assert device.simulated or outcomes == {True, False}


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_backward_is_the_adjoint(backend, operator):
    def test(draw):
        case = draw(cases(operator))
        x = case.input(np.float64, special=False)
        result = case.forward(backend, x)
        arguments = case.backward_arguments(x, result)
        gradient = call(backend, f"{case.name}_backward", arguments)
        values = result[0] if operator in MAXIMA else result
        expected = np.sum(values * arguments["grad_output"])
        assert np.sum(x * gradient) == pytest.approx(expected, rel=1e-10, abs=1e-10)

    check_drawn(backend, 20, test)


@pytest.mark.parametrize("operator", [*MAXIMA, "max_unpool"])
def test_no_index_reaches_outside_its_plane(backend, operator):
    """Whatever the first plane's indices are, the other planes' gradients do not change."""

    def test(draw):
        case = draw(cases(operator)).with_planes(3)
        name, arguments = case.call("backward")
        expected = call(oracle, name, arguments)
        wild = st.integers(-200, 200) | st.integers(-(2**63), 2**63 - 1)
        arguments["indices"][0].flat = draw(st.lists(wild, min_size=1, max_size=8))
        result = call(backend, name, arguments | {"check_indices": False})
        assert_same(result[1:], expected[1:], exact=False)

    check_drawn(backend, 15, test)


ARRAYS = ("input", "grad_output", "indices")
NONSENSE = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 6)
    | st.sampled_from([2**31, 2**63, -(2**63), 2**100, 0.5, math.nan, math.inf, 1j, "same", b"2"])
    | st.sampled_from([np.float32(2), np.array(2), np.ones((2, 2)), np.array([]), {}, ..., len]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_any_argument_gives_a_result_or_an_error_of_our_own(operator, direction):
    def test(draw):
        name, arguments = typical(operator, draw(st.integers(1, 3))).call(direction)
        parameters = inspect.signature(getattr(numba_pool, name)).parameters
        argument = draw(st.sampled_from([p for p in parameters if p not in ARRAYS]))
        nonsense = draw(NONSENSE)
        # A size of 2**31 is valid, and would fill the machine's memory.
        assume(argument not in ("output_size", "input_shape") or str(2**31) not in repr(nonsense))
        try:
            result = call(CPU_REFERENCE, name, arguments | {argument: nonsense})
        except (TypeError, ValueError, IndexError, MemoryError) as error:
            assert str(error).startswith(f"{name}: ")
        else:
            assert (result[0] if isinstance(result, tuple) else result).dtype == np.float32

    check_drawn(CPU_REFERENCE, 100, test)
