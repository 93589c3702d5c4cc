"""Comparing a tuned kernel with the CPU's reference one, and naming the kernels that ran."""

import functools

import numpy as np
from backends import CPU_REFERENCE
from hypothesis import strategies as st

import numba_pool

EDGES = [[1, 2, 5, 9], [0, 3, 4, 11, 12, 13, 14, 20, 27, 28, 30]]
LAST, BYTES = {"channels_last": True}, {"dtype": np.uint8}
HALF_LAST = LAST | {"dtype": np.float16}
LARGE = [
    ("max", (13, 21, 61, 67), (3, 2, 1)),
    ("fractional_max", (3, 7, 23, 41, 43), (2, (16, 29, 30))),
    ("adaptive_avg", (13, 21, 61, 67), (9,)),
]


def label(choice):
    return f"{choice[1]}-{'x'.join(map(str, choice[2]))}-{choice[0].strip()}"


def awkward(shape, seed, dtype=np.float32, finite=False):
    """Few distinct values, so that ties are common, with both zeros, infinities and NaN."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-3, 4, shape).astype(dtype)
    if np.dtype(dtype).kind == "f":
        specials = [-0.0] if finite else [-0.0, -np.inf, np.inf, np.nan][: 1 + seed % 4]
        places = rng.random(shape) < 0.04
        x[places] = rng.choice(specials, places.sum())
        if not finite and seed % 5 == 0:
            x[x < 2] = -np.inf
    return x


def assert_same_bits(ours, reference):
    np.testing.assert_array_equal(ours, reference, strict=True)
    if ours.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(ours), np.signbit(reference))


def assert_close(ours, reference):
    tolerance = 4 * np.finfo(reference.dtype).eps
    scale = np.nanmax(np.abs(reference[np.isfinite(reference)]), initial=1.0)
    assert (ours.shape, ours.dtype) == (reference.shape, reference.dtype)
    np.testing.assert_allclose(ours, reference, tolerance, tolerance * scale)


def compare(backend, name, check, *args, **kwargs):
    """Check one call against the CPU's reference kernel. Give the result and the kernels' names."""
    reference = CPU_REFERENCE.run(name, *args, **kwargs)
    function, args, kwargs = backend._bind(name, args, kwargs)
    results = []
    with backend.active():
        launches = numba_pool.explain(lambda: results.append(function(*args, **kwargs)))
    ours = backend.download(results[0])
    for pair in zip(ours, reference, strict=True) if type(ours) is tuple else [(ours, reference)]:
        check(*pair)
    return reference, " ".join(launch.kernel for launch in launches)


def exercise(backend, family, shape, window, seed=0, dtype=np.float32, channels_last=False):
    """Run an operator forward and backward, and name every kernel that ran."""
    rank = len(shape) - 2
    name, options = f"{family}_pool{rank}d", {"channels_last": channels_last}
    if channels_last:
        shape = (shape[0], *shape[2:], shape[1])
    run = functools.partial(compare, backend, **options)
    x = awkward(shape, seed, dtype, finite="max" not in family)
    if "max" in family:
        more = {"rng": seed} if family == "fractional_max" else {}
        (y, indices), names = run(name, assert_same_bits, x, *window, return_indices=True, **more)
        if seed % 2:
            names += run(name, assert_same_bits, x, *window, **more)[1]
        shared = {"fractional_max": window[:1], "adaptive_max": ()}.get(family, window)
        arguments = indices, shape, *shared
    else:
        y, names = run(name, assert_close, x, *window)
        arguments = (
            (x, *window) if family == "lp" else (shape, *window * (family != "adaptive_avg"))
        )
    if np.dtype(dtype).kind != "f":
        return names
    gradient = awkward(y.shape, seed + 1, dtype, finite=True)
    return f"{names} {run(f'{name}_backward', assert_close, gradient, *arguments)[1]}"


@st.composite
def calls(draw, longest, channels=(1, 2, 3, 4, 5, 8), widest=14):
    """Draw an operator, a shape and windows, with sizes that straddle vectors, tiles and blocks."""
    rank = draw(st.integers(1, 3))
    sizes = [draw(st.integers(2, longest // rank**2 + 3)) for _ in range(rank - 1)]
    sizes.append(draw(st.integers(2, longest)))
    family = draw(st.sampled_from(["max", "avg", "fractional_max", "adaptive_max", "adaptive_avg"]))
    kernel = tuple(draw(st.integers(1, min(size, widest))) for size in sizes)
    if family.startswith("adaptive"):
        window = (tuple(draw(st.integers(1, size + 3)) for size in sizes),)
    elif family == "fractional_max":
        counts = (draw(st.integers(1, n - k + 1)) for n, k in zip(sizes, kernel, strict=True))
        window = kernel, tuple(counts)
    else:
        stride = tuple(draw(st.integers(1, k + 1)) for k in kernel)
        window = kernel, stride, [(draw(st.integers(0, k - 1)), k // 2) for k in kernel]
    shape = draw(st.integers(1, 3)), draw(st.sampled_from(channels)), *sizes
    return family, shape, window, draw(st.integers(0, 99)), np.float32, draw(st.booleans())
