"""Faults reported against other pooling libraries: the small input, then its whole kind.

Refusals are in `test_errors.py`, huge arrays in `test_sizes.py`, processes in `test_processes.py`.
"""

import itertools
import math

import numpy as np
import oracle
import pytest
from backends import BACKENDS, CUDA_REFERENCE, DEVICES, with_typical_cases
from cases import (
    BFLOAT16,
    DIRECTIONS,
    MAXIMA,
    ONE_EACH,
    RANKS,
    SUMS,
    TYPICAL,
    assert_same,
    call,
    typical,
)

import numba_pool

pytestmark = pytest.mark.slow

nan, inf = np.nan, np.inf
f32 = np.float32

EVERY_MAXIMUM = [case for case in TYPICAL if case.operator in MAXIMA]
EACH_MAXIMUM = [case for case in ONE_EACH if case.operator in MAXIMA]
EACH_SUM = [case for case in ONE_EACH if case.operator in SUMS]

# fmt: off
REPORTED = {
    "nan is lost": (
        "max_pool", f32([1, nan, 3, nan]), {"kernel_size": 4, "return_indices": True},
        (f32([nan]), np.int64([3])),
    ),
    "-inf gives no index": (
        "max_pool", f32([-inf] * 4),
        {"kernel_size": 3, "stride": 2, "padding": 1, "return_indices": True},
        (f32([-inf, -inf]), np.int64([0, 1])),
    ),
    "padding wins over negatives": (
        "max_pool", np.int8([-5, -7]), {"kernel_size": 2, "stride": 1, "padding": 1},
        np.int8([-5, -5, -7]),
    ),
    "integers pass through floats": (
        "max_pool", np.int64([2**62, 2**62 + 1]), {"kernel_size": 2}, np.int64([2**62 + 1]),
    ),
    "masks are refused": (
        "max_pool", np.array([False, True, False, False]), {"kernel_size": 2},
        np.array([True, False]),
    ),
    "integer sums wrap": (
        "avg_pool", np.uint8([255, 254]), {"kernel_size": 2}, np.float64([254.5]),
    ),
    "the partial window is diluted": (
        "avg_pool", f32([8] * 5), {"kernel_size": 2, "ceil_mode": True}, f32([8, 8, 8]),
    ),
    "the partial window counts what lies beyond the padding": (
        "avg_pool", f32([3] * 6), {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
        f32([2, 3, 3, 1.5]),
    ),
    "ceil_mode adds a window of padding": (
        "max_pool", f32([1, 2, 3, 4, 5]),
        {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True}, f32([1, 3, 5]),
    ),
    "ceil_mode adds a window of padding to an average": (
        "avg_pool", f32([1, 2, 3, 4, 5]),
        {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True}, f32([0.5, 2.5, 4.5]),
    ),
    "size-keeping dilation is refused": (
        "max_pool", f32([1, 2, 3, 4, 5]),
        {"kernel_size": 3, "stride": 1, "padding": 2, "dilation": 2}, f32([3, 4, 5, 4, 5]),
    ),
    "no same for even kernels": (
        "max_pool", f32([4, 3, 2, 1]), {"kernel_size": 2, "stride": 1, "padding": "same"},
        f32([4, 3, 2, 1]),
    ),
    "no dilated average": (
        "avg_pool", f32([1, 2, 3, 4, 5]), {"kernel_size": 2, "stride": 1, "dilation": 2},
        f32([2, 3, 4]),
    ),
    "one output divides by zero": (
        "fractional_max_pool", f32([9, 1, 2, 3]), {"kernel_size": 2, "output_size": 1}, f32([3]),
    ),
}
# fmt: on

AXES = [(rank, axis) for rank in RANKS for axis in range(rank)]
_NO_POOLING = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1, "output_size": 1}


def along(value, rank, axis):
    """Lay a 1d array, or a pair of them, along one axis of a plane that is otherwise one thick."""
    if isinstance(value, tuple):
        return tuple(along(part, rank, axis) for part in value)
    return value.reshape([-1 if other == axis else 1 for other in range(rank)])


def arguments_along(arguments, rank, axis):
    return {
        name: tuple(value if other == axis else _NO_POOLING[name] for other in range(rank))
        if name in _NO_POOLING and value != "same"
        else value
        for name, value in arguments.items()
    }


@pytest.mark.parametrize("fault", REPORTED)
def test_the_reported_input_along_every_axis_of_every_rank(backend, fault):
    operator, x, arguments, expected = REPORTED[fault]
    assert_same(backend.run(f"{operator}1d", x, **arguments), expected, operator in MAXIMA)
    for rank, axis in AXES[1:]:
        result = backend.run(
            f"{operator}{rank}d", along(x, rank, axis), **arguments_along(arguments, rank, axis)
        )
        assert_same(result, along(expected, rank, axis), operator in MAXIMA)


@pytest.mark.parametrize("case", EVERY_MAXIMUM, ids=str)
def test_the_maximum_rule(backend, case):
    """One plane each: all NaN, all -inf, all tied, zeros of both signs, and only negatives."""
    case = case.with_planes(5)
    x = case.input(special=False)
    x[0], x[1], x[2], x[3], x[4] = nan, -inf, 7, np.copysign(0, x[3]), -1 - np.abs(x[4])
    expected = case.forward(oracle, x)
    assert_same(case.forward(backend, x), expected)
    assert_same(case.forward(backend, x, return_indices=False), expected[0])
    assert_same(case.backward(backend, x), case.backward(oracle, x), exact=False)


@pytest.mark.parametrize("norm_type", [inf, -inf])
def test_the_infinite_norms_keep_nan(backend, norm_type):
    x = f32([1, nan, 3, nan, -2, 2, -2, 2])
    assert_same(backend.lp_pool1d(x, norm_type, 4), f32([nan, 2]))
    gradient = backend.lp_pool1d_backward(f32([1]), x[4:], norm_type, 4)
    np.testing.assert_array_equal(gradient, [-1, 0, 0, 0])


@pytest.mark.parametrize(
    ("norm_type", "x", "expected"),
    [
        (1, [-3, 1], -2),
        (3, [-3, 1], nan),
        (1.5, [-3, 1], nan),
        (0.5, [-inf, 1], inf),
        (-2, [0, 1], 0),
    ],
)
def test_finite_norms_take_no_absolute_value(backend, norm_type, x, expected):
    assert_same(backend.lp_pool1d(f32(x), norm_type, 2), f32([expected]), exact=False)


@pytest.mark.parametrize("case", [case for case in TYPICAL if case.operator in SUMS], ids=str)
def test_a_nan_or_an_infinity_spoils_only_its_own_windows(backend, case):
    case = case.with_planes(2)
    x = case.input(special=False)
    x[0].flat[0], x[1].flat[1] = nan, inf
    assert_same(case.forward(backend, x), case.forward(oracle, x), exact=False)


@pytest.mark.parametrize("rank", RANKS)
def test_the_lowest_integer_still_beats_padding(backend, rank):
    case = typical("max_pool", rank)
    x = np.full(case.shape, -128, np.int8)
    assert_same(case.forward(backend, x), case.forward(oracle, x))


@pytest.mark.parametrize("case", [*EACH_MAXIMUM, typical("max_unpool", 2)], ids=str)
def test_no_integer_passes_through_a_float(backend, case):
    case.check(backend, "forward", np.int64)


@pytest.mark.parametrize("case", [*EACH_MAXIMUM, typical("max_unpool", 2)], ids=str)
def test_no_mask_is_refused(backend, case):
    case.check(backend, "forward", bool)


@pytest.mark.parametrize("case", EACH_SUM, ids=str)
def test_no_integer_sum_wraps(backend, case):
    case.check(backend, "forward", np.uint8)


def whole_plane(operator, shape):
    """Return the arguments that make one window of the plane."""
    return {
        "adaptive_avg_pool": {"output_size": 1},
        "avg_pool": {"kernel_size": shape},
        "lp_pool": {"norm_type": 1, "kernel_size": shape},
        "region_avg_pool": {"edges": [[0, size] for size in shape]},
    }[operator]


@pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
@pytest.mark.parametrize("operator", SUMS)
def test_no_16_bit_sum_stalls(backend, operator, dtype):
    shapes = [(4096,), (64, 64), (16, 16, 16)]
    if backend.simulated:  # where a team's barriers are slow
        shapes = [shapes[SUMS.index(operator) % 3]]
    for shape in shapes:
        name = f"{operator}{len(shape)}d"
        result = backend.run(name, np.ones(shape, dtype), **whole_plane(operator, shape))
        assert_same(result, np.full([1] * len(shape), 4096 if operator == "lp_pool" else 1, dtype))


def test_no_16_bit_power_overflows(backend):
    assert_same(backend.lp_pool1d(np.float16([3000, 4000]), 2, 2), np.float16([5000]))


@pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
def test_no_16_bit_gradient_stalls(backend, dtype):
    # The 16-bit sum of one large term and many ones would stay at the large term.
    count, large = 17, 2048 if dtype == np.float16 else 256
    grad_output = np.array([large] + [1] * (count - 1), dtype)
    indices, window = np.zeros(count, np.int64), (count, 1, count - 1)
    expected = np.array([large + count - 1], dtype)
    assert_same(backend.max_pool1d_backward(grad_output, indices, (1,), *window), expected)
    assert_same(backend.adaptive_max_pool1d_backward(grad_output, indices, (1,)), expected)
    assert_same(backend.adaptive_avg_pool1d_backward(grad_output, (1,)), expected)
    summed = backend.avg_pool1d_backward(grad_output, (1,), *window, divisor_override=1)
    assert_same(summed, expected)


@pytest.mark.parametrize("backend", [b for b in BACKENDS + DEVICES if not b.simulated], ids=str)
@pytest.mark.parametrize("operator", SUMS)
def test_a_long_float32_sum_does_not_drift(backend, operator):
    x = np.random.default_rng(0).random((4096, 4096), dtype=f32) + f32(1)
    expected = x.sum(dtype=np.float64) / (1 if operator == "lp_pool" else x.size)
    for shape in [(x.size,), x.shape, (256, 256, 256)]:
        name = f"{operator}{len(shape)}d"
        result = backend.run(name, x.reshape(shape), **whole_plane(operator, shape))
        assert result.item() == pytest.approx(expected, rel=1e-5)


def test_a_bare_image_and_a_clip(backend):
    assert backend.max_pool2d(np.zeros((4, 6), f32), 2).shape == (2, 3)
    assert backend.max_pool2d(np.zeros((2, 3, 4, 4, 6), f32), 2).shape == (2, 3, 4, 2, 3)


@pytest.mark.parametrize("direction", DIRECTIONS)
@with_typical_cases(DEVICES)
def test_any_number_of_leading_axes(backend, case, direction):
    for planes in [(), (2, 1, 2)]:
        case.with_planes(*planes).check(backend, direction)


@pytest.mark.parametrize("rank", RANKS)
def test_an_odd_size_can_be_unpooled(backend, rank):
    x = np.arange(1, 5**rank + 1, dtype=f32).reshape([5] * rank)
    values, indices = backend.run(f"max_pool{rank}d", x, 2, return_indices=True)
    expected = np.where(np.isin(x, values), x, 0)
    assert_same(backend.run(f"max_unpool{rank}d", values, indices, output_size=5), expected)


# The reference CUDA kernel documents this race, and the default avoids that kernel.
@pytest.mark.parametrize("backend", [b for b in BACKENDS + DEVICES if b != CUDA_REFERENCE], ids=str)
def test_the_last_of_repeated_indices_wins(backend):
    result = backend.max_unpool1d(f32([10, 20, 30]), np.array([1, 1, 2]), output_size=4)
    assert_same(result, f32([0, 20, 30, 0]))
    generator = np.random.default_rng(0)
    side = 5 if backend.simulated else 40
    for rank in RANKS:
        x = generator.normal(size=(2, *[side] * rank)).astype(f32)
        indices = generator.integers(0, 2**rank, x.shape)
        expected = getattr(oracle, f"max_unpool{rank}d")(x, indices, output_size=3)
        assert_same(backend.run(f"max_unpool{rank}d", x, indices, output_size=3), expected)


def fractional_starts(backend, rank, axis, size, kernel, count, sample, dtype=f32):
    """Read the starts off a constant input, where the first element of every window wins."""
    _, indices = backend.run(
        f"fractional_max_pool{rank}d",
        along(np.zeros(size, dtype), rank, axis),
        **arguments_along({"kernel_size": kernel, "output_size": count}, rank, axis),
        random_samples=np.full(rank, sample),
        return_indices=True,
    )
    return indices.ravel().tolist()


@pytest.mark.parametrize(("rank", "axis"), AXES)
@pytest.mark.parametrize("sample", [f32(1 - 2**-24), 1 - 2**-53], ids=["float32", "rounds-to-1"])
def test_a_sample_just_below_one(backend, rank, axis, sample):
    assert fractional_starts(backend, rank, axis, 4, 2, 3, sample) == [0, 2, 2]


@pytest.mark.parametrize(("rank", "axis"), [(1, 0), (2, 1), (3, 0)])
@pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
def test_16_bit_input_has_the_windows_of_float32(backend, rank, axis, dtype):
    starts = fractional_starts(backend, rank, axis, 1072, 2, 1044, 0.75, dtype)
    assert starts == oracle.fractional_starts(1072, 2, 1044, 0.75)


@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_the_starts_are_rounded_in_the_working_type(backend, dtype):
    geometry = (12, 2, 7, 0.2)  # (1 + 0.2) * (10 / 6) lands on a whole number in one type only
    sample = next(
        sample
        for sample in (np.nextafter(0.2, 0), 0.2, 0.2 - 1e-9)
        if oracle.fractional_starts(*geometry[:3], sample, f32)
        != oracle.fractional_starts(*geometry[:3], sample, np.float64)
    )
    expected = oracle.fractional_starts(*geometry[:3], sample, dtype)
    assert fractional_starts(backend, 1, 0, *geometry[:3], sample, dtype) == expected


@pytest.mark.parametrize("backend", [b for b in BACKENDS if b.device == "cuda"], ids=str)
@pytest.mark.parametrize("rank", RANKS)
def test_samples_on_a_device_are_clamped(backend, rank):
    case = typical("fractional_max_pool", rank)
    x = case.input()
    for given, meant in [(-0.1, 0), (-inf, 0), (1, 1 - 2**-24), (1e30, 1 - 2**-24)]:
        samples = backend.upload(np.full((*case.planes, rank), given, f32))
        expected = case.forward(oracle, x, random_samples=[meant] * rank)
        assert_same(case.forward(backend, x, rng=None, random_samples=samples), expected)
    samples = backend.upload(np.full((*case.planes, rank), nan, f32))
    _, indices = case.forward(backend, x, rng=None, random_samples=samples)
    assert 0 <= indices.min() <= indices.max() < math.prod(case.shape[-rank:])


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", TYPICAL, ids=str)
def test_an_empty_batch(backend, case, direction):
    for planes in [(0, 3), (3, 0)]:
        case.with_planes(*planes).check(backend, direction)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("operator", ["adaptive_avg_pool", "adaptive_max_pool"])
def test_an_adaptive_size_of_zero(backend, operator, direction):
    for rank, axis in AXES:
        sizes = tuple(0 if other == axis else 2 for other in range(rank))
        typical(operator, rank).with_arguments(output_size=sizes).check(backend, direction)


@pytest.mark.parametrize("operator", ["adaptive_avg_pool", "adaptive_max_pool"])
def test_adaptive_windows_are_computed_in_exact_integers(operator):
    size, count = 2**24 + 3, 1001  # i * size needs 35 bits
    x = np.zeros(size, f32)
    ends = -(-np.arange(1, count + 1) * size // count)
    x[ends - 1] = 1  # shared by two windows, apart from the last
    if operator == "adaptive_max_pool":
        _, indices = numba_pool.adaptive_max_pool1d(x, count, return_indices=True)
        np.testing.assert_array_equal(indices, [ends[0] - 1, *(ends[:-1] - 1)])
    else:
        starts = np.arange(count) * size // count
        expected = [x[start:end].mean() for start, end in zip(starts, ends, strict=True)]
        np.testing.assert_allclose(numba_pool.adaptive_avg_pool1d(x, count), expected, rtol=1e-6)


@pytest.mark.parametrize("rank", RANKS)
def test_work_follows_the_real_elements_and_not_the_window(backend, rank):
    """A loop over these taps, or scratch for this padding, would never finish."""
    x = np.arange(1, 2**rank + 1, dtype=f32).reshape([2] * rank)
    huge, one = 2**31 - 1, np.ones([1] * rank, f32)
    wide = {"kernel_size": huge, "stride": huge, "padding": huge // 2}
    values, indices = backend.run(f"max_pool{rank}d", x, **wide, return_indices=True)
    assert_same(values, one * x.max())
    gradient = backend.run(f"max_pool{rank}d_backward", one, indices, x.shape, **wide)
    assert_same(gradient, (x == x.max()).astype(f32))

    mean = backend.run(f"avg_pool{rank}d", x, **wide, count_include_pad=False)
    assert_same(mean, one * x.mean(), exact=False)
    diluted = backend.run(f"avg_pool{rank}d", x, **wide)  # the tap count overflows int64 in 3d
    assert diluted.item() == pytest.approx(float(x.sum()) / huge**rank, rel=1e-6, abs=0)
    gradient = backend.run(f"avg_pool{rank}d_backward", one, x.shape, **wide)
    np.testing.assert_allclose(gradient, 1 / huge**rank, rtol=1e-6)

    sparse = {"kernel_size": 3, "stride": 1, "padding": huge, "dilation": huge}
    assert_same(backend.run(f"max_pool{rank}d", x, **sparse), x)
    assert_same(backend.run(f"avg_pool{rank}d", x, **sparse, count_include_pad=False), x)
    norm = backend.run(f"lp_pool{rank}d", x, 1, huge, huge, ceil_mode=True)
    assert norm.item() == pytest.approx(float(x.mean()) * huge**rank, rel=1e-6)


READ_INDICES = [
    (case, direction)
    for case, direction in itertools.product(TYPICAL, DIRECTIONS)
    if "indices" in case.call(direction)[1]
]


@pytest.mark.parametrize(("case", "direction"), READ_INDICES, ids=str)
def test_unchecked_indices_outside_the_plane_are_ignored(backend, case, direction):
    name, arguments = case.call(direction)
    indices = arguments["indices"]
    plane = case.arguments["output_size"] if case.operator == "max_unpool" else case.shape
    outside = [-1, math.prod(plane[-case.rank :]), 2**32, 2**40, -(2**63), 2**63 - 1]
    spoiled = np.zeros(indices.shape, bool)
    spoiled.flat[: 3 * len(outside) : 3] = True

    if (case.operator, direction) == ("max_unpool", "backward"):
        expected = np.where(spoiled, 0, call(oracle, name, arguments))
    else:
        source = "input" if direction == "forward" else "grad_output"
        zeroed = np.where(spoiled, 0, arguments[source])
        expected = call(oracle, name, arguments | {source: zeroed})
    indices[spoiled] = outside
    assert_same(call(backend, name, arguments | {"check_indices": False}), expected, exact=False)
