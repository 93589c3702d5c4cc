"""One table of cases, their data, and the comparison that every test uses.

A case can call any `library` that has the package's functions: the package itself, `oracle`, or a
`backends.Backend`. Shapes are not square and parameters differ by axis, so that a swapped axis
shows. Planes are few, because the CUDA simulator starts a Python thread for every CUDA thread.
"""

import dataclasses
import math
import zlib

import ml_dtypes
import numpy as np
import oracle

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("float32"), np.dtype("float64"), np.dtype("float16"), BFLOAT16]
INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("u", "")]
BOOL = np.dtype(bool)

RANKS = (1, 2, 3)
MAXIMA = ("fractional_max_pool", "max_pool", "adaptive_max_pool", "region_max_pool")
SUMS = ("adaptive_avg_pool", "avg_pool", "lp_pool", "region_avg_pool")
OPERATORS = (*MAXIMA, "max_unpool", *SUMS)

# A backward reads these from grad_output's shape, or has no use for them.
_FORWARD_ONLY = ("output_size", "output_ratio", "random_samples", "rng")


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """An operator, an input shape and keyword arguments. Unpooling always has `output_size`."""

    operator: str
    rank: int
    shape: tuple
    arguments: dict
    label: str = ""
    in_pytorch: bool = True

    def __str__(self):
        return f"{self.name}-{self.label}" if self.label else self.name

    @property
    def name(self):
        return f"{self.operator}{self.rank}d"

    @property
    def planes(self):
        return self.shape[: -self.rank]

    @property
    def exact(self):
        """Whether the forward result must match bit for bit."""
        return self.operator not in SUMS

    def with_planes(self, *planes):
        return dataclasses.replace(self, shape=(*planes, *self.shape[-self.rank :]))

    def with_arguments(self, **arguments):
        return dataclasses.replace(self, arguments=self.arguments | arguments)

    def _generator(self, purpose):
        return np.random.default_rng(zlib.crc32(f"{self} {purpose}".encode()))

    def input(self, dtype=np.float32, special=True):
        """Return data with ties and, if `special`, with NaN and infinities."""
        dtype, generator = np.dtype(dtype), self._generator("input")
        if dtype == BOOL:
            return generator.random(self.shape) < 0.25
        if dtype.kind in "iu":
            # Neighbours at the ends of the range tell when a value passes through a float or wraps.
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            lowest = [low, low + 1] if self.exact else []  # a sum would cancel to rounding noise
            choices = np.array([*lowest, 1, 2, 3, high - 1, high], dtype)
            return generator.choice(choices, self.shape)
        # Eighths are exact in every float type.
        x = generator.integers(-12, 13, self.shape) / 8
        if special and x.size > 1:
            # Only in the first half, so that large windows do not all come out as NaN.
            count = x.size // (24 if self.exact else 100) + 1
            for value in (-np.inf, np.inf, np.nan):
                x.flat[generator.integers(0, x.size // 2, count)] = value
        if self.operator == "lp_pool" and self.arguments["norm_type"] not in (2, np.inf, -np.inf):
            x = np.abs(x) + 0.25  # other powers of a negative number have no real root
        return x.astype(dtype)

    def unpool_indices(self):
        """Return indices that never repeat within a plane."""
        generator = self._generator("indices")
        pooled = self.shape[-self.rank :]
        volume = math.prod(self.arguments["output_size"][-self.rank :])
        indices = np.empty(self.shape, np.int64)
        for plane in np.ndindex(*self.planes):
            indices[plane] = generator.permutation(volume)[: math.prod(pooled)].reshape(pooled)
        return indices

    def forward_arguments(self, x):
        """Return every argument of the forward call, by name."""
        arguments = {"input": x, **self.arguments}
        if self.operator in MAXIMA:
            arguments["return_indices"] = True
        if self.operator == "max_unpool":
            arguments["indices"] = self.unpool_indices()
        return arguments

    def backward_arguments(self, x, result=None):
        """Return every argument of the backward call, by name, for the oracle's `result`."""
        result = self.forward(oracle, x) if result is None else result
        values, indices = result if self.operator in MAXIMA else (result, None)
        grad_output = self._generator("gradient").integers(-8, 9, values.shape) / 4
        arguments = {"grad_output": grad_output.astype(x.dtype)}
        if self.operator == "max_unpool":
            return arguments | {"indices": self.unpool_indices()}
        if self.operator in MAXIMA:
            arguments["indices"] = indices
        arguments |= {"input": x} if self.operator == "lp_pool" else {"input_shape": self.shape}
        return arguments | {k: v for k, v in self.arguments.items() if k not in _FORWARD_ONLY}

    def call(self, direction, dtype=np.float32):
        """Return the function's name and its arguments, for "forward" or "backward"."""
        if direction == "forward":
            return self.name, self.forward_arguments(self.input(dtype))
        # The Lp gradient at an infinity is unspecified.
        x = self.input(dtype, special=self.operator != "lp_pool")
        return f"{self.name}_backward", self.backward_arguments(x)

    def forward(self, library, x, **extra):
        return call(library, self.name, self.forward_arguments(x) | extra)

    def backward(self, library, x, **extra):
        return call(library, f"{self.name}_backward", self.backward_arguments(x) | extra)

    def check(self, library, direction, dtype=np.float32):
        """Assert that `library` agrees with the oracle."""
        name, arguments = self.call(direction, dtype)
        expected = call(oracle, name, arguments)
        assert_same(call(library, name, arguments), expected, self.exact and direction == "forward")


def call(library, name, arguments):
    """Call a function with arguments given by name."""
    return getattr(library, name)(**arguments)


# A few units in the last place for the wide types, and one for the 16-bit types, which round once.
_TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def assert_same(actual, expected, exact=True):
    """Compare shape, dtype and values: of an array, or of a `(values, indices)` pair."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for actual_part, expected_part in zip(actual, expected, strict=True):
            assert_same(actual_part, expected_part, exact)
        return
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = _TOLERANCES[expected.dtype.name]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    if exact:
        np.testing.assert_array_equal(actual, expected)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
    else:
        # Where terms cancel, what is left is the rounding of the accumulator, at least float32.
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=min(tolerance, 1e-5))


def _rows(operator, *rows, in_pytorch=True):
    return [
        Case(operator, rank, shape, arguments, label, in_pytorch)
        for label, rank, shape, arguments in rows
    ]


def _window(kernel_size, stride=None, padding=None, **others):
    given = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    return {name: value for name, value in given.items() if value is not None} | others


_LINE, _IMAGE, _VOLUME = (2, 3, 11), (2, 3, 7, 9), (1, 2, 5, 6, 7)
_EDGES = ([0, 2, 5], [0, 1, 3, 6], [0, 2, 3, 5, 7])
_INF = math.inf

# fmt: off
_ADAPTIVE = [
    ("uneven", 1, _LINE, {"output_size": 4}),
    ("uneven", 2, _IMAGE, {"output_size": (3, 4)}),
    ("uneven", 3, _VOLUME, {"output_size": (2, 4, 3)}),
    ("even", 2, (3, 6, 8), {"output_size": (3, 2)}),
    ("even", 3, (2, 4, 6, 8), {"output_size": (2, 2, 4)}),
    ("enlarging", 1, (2, 3), {"output_size": 7}),
    ("enlarging", 2, (2, 3, 5), {"output_size": (7, 4)}),
    ("global", 2, _IMAGE, {"output_size": 1}),
    ("kept-axis", 3, _VOLUME, {"output_size": (2, None, 3)}),
    ("beyond-a-block", 2, (1, 19, 50), {"output_size": (9, 35)}),
]
_REGIONS = [
    ("disjoint", 1, _LINE, {"edges": [0, 2, 3, 7, 11]}),
    ("disjoint", 2, _IMAGE, {"edges": ([0, 3, 5, 7], [0, 1, 4, 6, 9])}),
    ("disjoint", 3, _VOLUME, {"edges": _EDGES}),
    ("overlapping", 1, _LINE, {"edges": [[0, 1, 2, 6, 11]], "overlapping": True}),
    ("overlapping", 2, _IMAGE, {"edges": ([0, 3, 5, 7], [0, 1, 4, 6, 9]), "overlapping": True}),
    ("overlapping", 3, _VOLUME, {"edges": _EDGES, "overlapping": True}),
    ("inner", 2, (7, 9), {"edges": ([1, 3, 6], [2, 3, 5, 7])}),
    ("inner-overlapping", 2, (7, 9), {"edges": ([1, 3, 6], [2, 3, 5, 7]), "overlapping": True}),
]
_BEYOND_PYTORCH = [
    ("one-sided", 1, _LINE, _window(3, 2, (0, 2))),
    ("one-sided", 2, _IMAGE, _window((2, 3), (1, 2), ((1, 0), 1))),
    ("one-sided", 3, _VOLUME, _window((2, 3, 2), 2, ((0, 1), (2, 0), 0), ceil_mode=True)),
    ("same", 1, _LINE, _window(4, 1, "same")),
    ("same", 2, _IMAGE, _window((2, 4), (2, 3), "same")),
    ("same-dilated", 3, _VOLUME, _window(2, (1, 2, 3), "same", dilation=(1, 3, 2))),
    ("valid", 2, _IMAGE, _window((3, 2), 2, "valid")),
    ("large-padding", 2, _IMAGE, _window((4, 3), (2, 1), (3, 2))),
    ("window-beyond-input", 2, (2, 3, 4), _window((7, 9), 2, (4, 5))),
]

# The first row of each operator and rank is its typical case.
CASES = [
    *_rows(
        "fractional_max_pool",
        ("k3", 1, _LINE, _window(3, output_size=6, rng=1)),
        ("k2x3", 2, _IMAGE, _window((2, 3), output_size=(5, 4), rng=2)),
        ("k2x3x2", 3, _VOLUME, _window((2, 3, 2), output_size=(3, 2, 4), rng=3)),
        ("k2", 2, (2, 10, 13), _window(2, output_ratio=(0.7, 0.55), rng=4)),
        ("k2", 3, (2, 5, 6, 7), _window(2, output_ratio=0.7, rng=5)),
        ("k1", 2, _IMAGE, _window(1, output_size=(4, 9), rng=6)),
        ("k8", 2, (1, 2, 6, 17), _window((2, 8), output_size=(3, 5), rng=7)),
        ("one-output", 2, _IMAGE, _window((3, 2), output_size=1, rng=8)),
        ("shared-samples", 2, _IMAGE, _window(2, output_size=(4, 6), random_samples=[0.9, 0.2])),
        ("beyond-a-block", 2, (1, 15, 22), _window(2, output_size=(11, 13), rng=9)),
    ),
    *_rows(
        "fractional_max_pool",
        ("tight", 3, _VOLUME, _window((2, 3, 2), output_size=(4, 4, 6), rng=10)),
        in_pytorch=False,
    ),
    *_rows(
        "max_pool",
        ("k3s2p1", 1, _LINE, _window(3, 2, 1)),
        ("by-axis", 2, _IMAGE, _window((3, 2), (2, 1), (1, 0))),
        ("by-axis", 3, _VOLUME, _window((2, 3, 2), (1, 2, 3), (0, 1, 1))),
        ("k2", 2, _IMAGE, _window(2)),
        ("k2", 3, _VOLUME, _window(2)),
        ("k3s2p1", 2, _IMAGE, _window(3, 2, 1)),
        ("k3s2p1", 3, _VOLUME, _window(3, 2, 1)),
        ("dilated", 1, _LINE, _window(3, 1, 1, dilation=3)),
        ("dilated-ceil", 2, _IMAGE, _window((2, 3), (3, 2), 1, dilation=(3, 2), ceil_mode=True)),
        ("dilated-ceil", 3, _VOLUME, _window(2, (2, 3, 2), dilation=(1, 2, 3), ceil_mode=True)),
        ("gaps", 2, _IMAGE, _window((1, 2), (3, 4))),
        ("big-window", 2, (1, 12, 15), _window((7, 9), 1, (3, 4))),
    ),
    *_rows("max_pool", *_BEYOND_PYTORCH, in_pytorch=False),
    *_rows("adaptive_max_pool", *_ADAPTIVE),
    *_rows("region_max_pool", *_REGIONS, in_pytorch=False),
    *_rows(
        "max_unpool",
        ("k2", 1, (2, 3, 5), _window(2, output_size=(11,))),
        ("k2x3", 2, (2, 3, 3, 4), _window((2, 3), output_size=(7, 12))),
        ("k2x3x2", 3, (1, 2, 2, 3, 4), _window((2, 3, 2), output_size=(4, 9, 9))),
        ("full-shape", 2, (2, 1, 3, 4), _window(3, 2, 1, output_size=(2, 1, 6, 7))),
        ("beyond-a-block", 3, (1, 1, 9, 33), _window((1, 1, 2), output_size=(1, 9, 66))),
    ),
    *_rows("max_unpool", ("no-kernel", 2, (3, 4), {"output_size": (11, 2)}), in_pytorch=False),
    *_rows("adaptive_avg_pool", *_ADAPTIVE),
    *_rows(
        "avg_pool",
        ("k3s2p1", 1, _LINE, _window(3, 2, 1)),
        ("by-axis", 2, _IMAGE, _window((3, 2), (2, 1), (1, 0))),
        ("by-axis", 3, _VOLUME, _window((2, 3, 2), (1, 2, 3), (0, 1, 1))),
        ("k2", 2, _IMAGE, _window(2)),
        ("ceil", 1, (2, 6), _window(3, 2, 1, ceil_mode=True)),
        ("ceil", 2, _IMAGE, _window((4, 3), (2, 4), 1, ceil_mode=True)),
        ("real-count", 2, _IMAGE, _window((4, 3), 2, 1, ceil_mode=True, count_include_pad=False)),
        ("real-count", 3, _VOLUME, _window(3, 2, 1, ceil_mode=True, count_include_pad=False)),
        ("divisor", 2, _IMAGE, _window((2, 3), 2, 1, divisor_override=-5)),
        ("gaps", 2, _IMAGE, _window((1, 2), (3, 4))),
    ),
    *_rows(
        "avg_pool",
        *_BEYOND_PYTORCH,
        ("divisor", 1, _LINE, _window(3, divisor_override=1)),
        ("dilated-ceil", 2, _IMAGE, _window((2, 3), (3, 2), 1, dilation=(3, 2), ceil_mode=True)),
        ("dilated-real-count", 1, _LINE, _window(3, 1, 2, dilation=2, count_include_pad=False)),
        in_pytorch=False,
    ),
    *_rows(
        "lp_pool",
        ("p2", 1, _LINE, _window(3, 2, norm_type=2)),
        ("p2", 2, _IMAGE, _window((3, 2), (2, 1), norm_type=2)),
        ("p2", 3, _VOLUME, _window((2, 3, 2), (1, 2, 3), norm_type=2)),
        ("p1", 2, _IMAGE, _window(2, norm_type=1)),
        ("p3-ceil", 2, _IMAGE, _window((2, 4), (2, 3), norm_type=3, ceil_mode=True)),
        ("p1.5-ceil", 3, _VOLUME, _window(2, norm_type=1.5, ceil_mode=True)),
        ("p0.5", 1, _LINE, _window(2, 3, norm_type=0.5)),
        ("p-2", 1, _LINE, _window(3, 1, norm_type=-2)),
        ("inf", 2, _IMAGE, _window((3, 2), (2, 1), norm_type=_INF)),
        ("minus-inf", 3, _VOLUME, _window(2, (1, 2, 3), norm_type=-_INF, ceil_mode=True)),
    ),
    *_rows("region_avg_pool", *_REGIONS, in_pytorch=False),
]
# fmt: on


def typical(operator, rank):
    return next(case for case in CASES if (case.operator, case.rank) == (operator, rank))


# Every operator in every rank.
TYPICAL = [typical(operator, rank) for operator in OPERATORS for rank in RANKS]
# Every operator once, with the ranks taking turns: for tests that are slow or compile a lot.
ONE_EACH = [typical(operator, RANKS[(i + 1) % 3]) for i, operator in enumerate(OPERATORS)]
DIRECTIONS = ("forward", "backward")
