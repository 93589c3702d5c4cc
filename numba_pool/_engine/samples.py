"""The random samples of fractional pooling: drawn or checked, and laid out for a kernel."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import checks as check
from .arrays.dtypes import BFLOAT16, FLOAT32, FLOAT64, convert_on_host
from .arrays.libraries import Array, Found, Place, adopt, view_of
from .arrays.transfer import plan_copy, to_numpy, upload
from .arrays.views import Shape, Spec, View, packed
from .errors import Refusal
from .layout import Planes

# Unlike a seed, these give other samples at each call.
_STATEFUL = type(None), np.random.Generator, np.random.BitGenerator, np.random.RandomState


def working_type(input: Planes) -> np.dtype:
    return FLOAT64 if input.dtype == FLOAT64 else FLOAT32


class Samples(NamedTuple):
    """The arguments `random_samples` and `rng`, which a call takes as its extra input."""

    given: Array
    rng: Any = None

    @property
    def arrays(self) -> dict[str, Found]:
        return {} if self.given is None else {"random_samples": adopt("random_samples", self.given)}


def feed(input: Planes, place: Place, samples: Samples) -> View:
    """Give samples of shape (batch, channels, rank), beside `input` and in its working type."""
    (given, rng), working = samples, working_type(input)
    planes, shape = input.planes, (*input.planes, input.rank)
    seen = packed((math.prod(planes[:-1]), *(planes[-1:] or (1,)), input.rank), working)
    if given is not None and place.gpu is not None:
        view = view_of(adopt("random_samples", given))
        if view.place.gpu is place.gpu and view.spec.regular:
            # Checking the values would wait for the GPU, so the kernel clamps them instead.
            kept = place.keeps(view.place)
            strides = _broadcast_strides(view.shape, view.spec.strides, shape)
            view = View(Spec(shape, strides, view.dtype), place, view.pointer, view)
            if view.spec.stored_like(clean := packed(shape, working)) and kept:
                return view.seen_as(seen)
            scratch = place.scratch(clean)
            plan_copy(view.spec, clean, True)(view, scratch)
            if not kept:
                place.gpu.wait(place.stream)
            return scratch.seen_as(seen)
    varies = given is None and isinstance(rng, _STATEFUL)
    if varies and place.gpu is not None and place.gpu.capturing(place.stream):
        problem = "a CUDA graph would repeat the windows that are drawn while it is captured"
        hint = "Pass random_samples that are on the GPU, and refill them for each replay."
        raise Refusal(RuntimeError, problem, hint)
    return upload(place, on_host(shape, given, rng).astype(working, order="C")).seen_as(seen)


def on_host(shape: Shape, given: Array, rng: Any) -> np.ndarray:
    """Draw samples of `shape`, or check the given ones and broadcast them to it."""
    if given is None:
        return check.generator(rng).random(shape, dtype=np.float32)
    samples = to_numpy("random_samples", given)
    if samples.dtype == BFLOAT16:
        bits, samples = samples, np.empty(samples.shape, FLOAT32)
        convert_on_host(bits, samples)
    strides = _broadcast_strides(samples.shape, samples.strides, shape)
    outside = samples[~((samples >= 0) & (samples < 1))]
    if outside.size:
        raise Refusal(ValueError, f"random_samples must lie in [0, 1), but holds {outside[0]}")
    return np.lib.stride_tricks.as_strided(samples, shape, strides, writeable=False)


def _broadcast_strides(given: Shape, strides: Shape, shape: Shape) -> Shape:
    """Give the strides that stretch the `given` shape to `shape`, ignoring surplus leading 1s."""
    lacking, surplus = max(len(shape) - len(given), 0), max(len(given) - len(shape), 0)
    sizes, strides = (1,) * lacking + given[surplus:], (0,) * lacking + strides[surplus:]
    fits = all(size in (1, wanted) for size, wanted in zip(sizes, shape, strict=True))
    if not fits or any(size != 1 for size in given[:surplus]):
        problem = f"random_samples has shape {given}, but the input needs {shape}"
        raise Refusal(ValueError, problem, f"Shape {shape[-1:]} gives all planes the same windows.")
    return tuple([0 if size == 1 else step for size, step in zip(sizes, strides, strict=True)])
