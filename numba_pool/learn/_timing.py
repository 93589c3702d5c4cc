"""Time launches on a GPU, and draw times against their floor."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

from .._backend.cuda import numba_cuda
from ._figure import COLOURS, Picture, subplots
from ._gpu import gpu_name

_ROUNDS, _LAUNCHES = 5, 20


def time_on_gpu(calls: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Give each call's time in milliseconds: the median of 5 rounds of 20 calls, taken in turns."""
    if not gpu_name():
        raise RuntimeError(
            "time_on_gpu: there is no GPU: that needs an NVIDIA card and numba-cuda."
        )
    cuda = numba_cuda()
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            # A launch returns at once, so the clock has to be on the GPU, in the same queue.
            start, stop = cuda.event(), cuda.event()
            call()  # compiles, and keeps the GPU busy while the first timed launch is made
            start.record()
            for _ in range(_LAUNCHES):
                call()
            stop.record()
            stop.synchronize()
            samples[name].append(start.elapsed_time(stop) / _LAUNCHES)
    return {name: float(f"{statistics.median(times):.4g}") for name, times in samples.items()}


def draw_times(title: str, times: Mapping[str, float], floor: float) -> Picture:
    """Draw labelled times in milliseconds as bars, and the least possible time as a line."""
    figure, axes = subplots(size=(8, 1.2 + 0.42 * len(times)))
    bars = axes.barh(list(times), list(times.values()), color=COLOURS[4])
    labels = [f"{value:.3g} ms, {value / floor:.2f} \u00d7 floor" for value in times.values()]
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox=backing)
    axes.axvline(floor, color="black", linestyle="--")
    axes.invert_yaxis()
    axes.set_xlabel(f"milliseconds (the dashed line is the floor, {floor:.3g} ms)")
    axes.set_xlim(0, 1.4 * max(floor, *times.values()))
    axes.set_title(title, loc="left", fontsize=11)
    return figure
