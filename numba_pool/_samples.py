"""The random samples of fractional pooling: drawn or checked, and laid out for a kernel."""

from typing import Any

import numpy as np

from . import _checks as check
from ._arrays import Array, View, adopt, beside, to_numpy
from ._call import Call
from ._checks import SHAPE, Refusal
from ._dtypes import BFLOAT16, FLOAT32, FLOAT64, convert_on_host
from ._layout import Shape, is_packed, packed_strides
from ._transfer import copy, is_regular


def plane_samples(call: Call, input: View, given: Array, rng: Any) -> View:
    """Give samples of shape (batch, channels, rank), beside `input` and in its working type."""
    working = FLOAT64 if input.dtype == FLOAT64 else FLOAT32
    shape, kernel_shape = (*call.layout.planes, call.rank), (*input.shape[:2], call.rank)
    if given is None:
        samples = draw(shape, rng)
    else:
        place, view = adopt("random_samples", given)
        call.read.append(("random_samples", view))
        if place.gpu is not None and place.gpu is call.place.gpu and is_regular(view):
            view.place = call.place
            steps = packed_strides(kernel_shape, working.itemsize)
            return _on_device(view, shape, working).restride(kernel_shape, steps)
        samples = checked(to_numpy("random_samples", given), shape)
    return beside(input, samples.astype(working, order="C").reshape(kernel_shape))


def draw(shape: Shape, rng: Any) -> np.ndarray:
    return check.generator(rng).random(shape, dtype=np.float32)


def checked(samples: np.ndarray, shape: Shape) -> np.ndarray:
    """Refuse samples outside [0, 1), and broadcast the rest to `shape`."""
    if samples.dtype == BFLOAT16:
        bits, samples = samples, np.empty(samples.shape, FLOAT32)
        convert_on_host(bits, samples)
    strides = _broadcast_strides(samples, shape)
    outside = samples[~((samples >= 0) & (samples < 1))]
    if outside.size:
        raise Refusal(ValueError, f"random_samples must lie in [0, 1), but holds {outside[0]}")
    return np.lib.stride_tricks.as_strided(samples, shape, strides, writeable=False)


def _on_device(view: View, shape: Shape, working: np.dtype) -> View:
    # Checking the values would wait for the GPU, so the kernel clamps them instead.
    view = view.restride(shape, _broadcast_strides(view, shape))
    if view.dtype == working and is_packed(shape, view.strides, working.itemsize, False):
        return view
    packed = view.place.scratch(shape, working)
    copy(view, packed)
    return packed


def _broadcast_strides(view: View, shape: Shape) -> Shape:
    """Give the strides that stretch `view` to `shape`, ignoring any surplus leading 1s."""
    lacking, surplus = max(len(shape) - len(view.shape), 0), max(len(view.shape) - len(shape), 0)
    sizes = (1,) * lacking + view.shape[surplus:]
    strides = (0,) * lacking + view.strides[surplus:]
    fits = all(size in (1, wanted) for size, wanted in zip(sizes, shape, strict=True))
    if not fits or any(size != 1 for size in view.shape[:surplus]):
        problem = f"random_samples has shape {view.shape}, but an input of {SHAPE} needs {shape}"
        raise Refusal(ValueError, problem, f"Shape {shape[-1:]} gives all planes the same windows.")
    return tuple([0 if size == 1 else step for size, step in zip(sizes, strides, strict=True)])
