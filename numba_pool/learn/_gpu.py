"""Whether there is a real GPU for a lesson to use, and how long its launches take."""

import functools
import json
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from .._engine.devices.cuda import drives_gpus, numba_cuda

_ROUNDS, _LAUNCHES = 5, 20
SAVED_RESULTS = Path(__file__).with_name("gpu_results.json")


@functools.cache
def gpu_name() -> str | None:
    """Name the card that kernels would run on; None if there is none, or no numba-cuda."""
    cuda = numba_cuda()
    try:
        if not (drives_gpus(cuda) and cuda.is_available()):
            return None
        name = cuda.get_current_device().name
    except Exception:  # each missing part of a CUDA install has its own error type
        return None
    return name.decode() if isinstance(name, bytes) else str(name)


def time_on_gpu(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Give each call's time in milliseconds: the median of 5 interleaved rounds of 20 calls."""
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


def gpu_results(name: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Run one of the lessons' experiments on the GPU, or load its saved results if there is none.

    It prints which of the two it did, and names the card.

    Parameters
    ----------
    name : str
        The name under which the package has saved the experiment's results.
    measure : function
        Runs the experiment, and returns labelled numbers. Without a GPU it is not called.
    """
    if card := gpu_name():
        results = measure()
        print(f"Measured just now on your {card}.")
        return results
    saved = json.loads(SAVED_RESULTS.read_text(encoding="utf-8"))
    if name not in saved["results"]:
        raise ValueError(
            f"gpu_results: there is no GPU to run {name!r} on, and no saved results have that "
            f"name. The saved ones are {', '.join(map(repr, saved['results']))}."
        )
    print(f"No GPU here. These are saved results of the unedited code, from an {saved['card']}.")
    return saved["results"][name]
