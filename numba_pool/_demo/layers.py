"""Shrink a picture with each kind of pooling, and time every layer."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import numba_pool

from .uploads import Device

STEPS = 6  # Each divides the sides by sqrt(2), so two of them match one plain max pooling.
_TIMED_CALLS = 5
_TIMING_BUDGET_SECONDS = 0.2


@dataclass(frozen=True)
class Layer:
    """One call: what it made, and how."""

    function: str
    step: int  # The result's sides are about those of the picture over sqrt(2) ** step.
    input_shape: tuple[int, ...]
    output: np.ndarray
    kernels: tuple[str, ...]
    seconds: float


def run_layers(planes: np.ndarray, device: Device, seed: int) -> Iterator[Layer]:
    """Yield each layer as it finishes. A small picture gets fewer of them."""
    rng = np.random.default_rng(seed)
    picture = device.upload(planes)
    sizes = _shrinking_sizes(*planes.shape[1:])

    def run(
        step: int, function: Callable[..., Any], input: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, Layer]:
        # The layout is spelled out so that a picture 3 or 4 pixels wide raises no doubt about it.
        kwargs["channels_last"] = False
        with numba_pool.use_kernels("tuned"):
            # This call also compiles, which keeps that out of the times.
            launches = numba_pool.explain(function, input, *args, **kwargs)
            result, seconds = _best_time(lambda: function(input, *args, **kwargs), device)
        values = result[0] if isinstance(result, tuple) else result
        kernels = tuple(dict.fromkeys(launch.kernel for launch in launches))
        output = device.download(values)
        return result, Layer(function.__name__, step, input.shape, output, kernels, seconds)

    values = picture
    for step, size in enumerate(sizes, start=1):
        # One pair of samples for all the channels gives them the same windows: no colour fringes.
        samples = device.upload(np.tile(rng.random(2, dtype=np.float32), (len(planes), 1)))
        values, layer = run(
            step, numba_pool.fractional_max_pool2d, values, 2, size, random_samples=samples
        )
        yield layer

    values, maxima = picture, []
    for step in range(2, STEPS + 1, 2):
        size = values.shape[1:]
        if min(size) < 2:
            break
        (values, indices), layer = run(step, numba_pool.max_pool2d, values, 2, return_indices=True)
        maxima.append((step - 2, values, indices, size))
        yield layer

    values = picture
    for step, size in enumerate(sizes, start=1):
        values, layer = run(step, numba_pool.adaptive_avg_pool2d, values, size)
        yield layer

    for step, values, indices, size in maxima:
        # The indices are our own, and on a GPU checking them takes another kernel and a wait.
        options = {"output_size": size, "check_indices": False}
        _, layer = run(step, numba_pool.max_unpool2d, values, indices, **options)
        yield layer


def _shrinking_sizes(height: int, width: int) -> list[tuple[int, int]]:
    sizes = [(height, width)]
    while len(sizes) <= STEPS and min(sizes[-1]) >= 2:
        divisor = 2 ** (len(sizes) / 2)
        # On tiny pictures rounding can repeat a size, and a window of 2 must lose a pixel.
        rows = min(int(height / divisor), sizes[-1][0] - 1)
        columns = min(int(width / divisor), sizes[-1][1] - 1)
        sizes.append((rows, columns))
    return sizes[1:]


def _best_time(call: Callable[[], Any], device: Device) -> tuple[Any, float]:
    times: list[float] = []
    while len(times) < _TIMED_CALLS and sum(times) < _TIMING_BUDGET_SECONDS:
        device.synchronize()
        start = time.perf_counter()
        result = call()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return result, min(times)
