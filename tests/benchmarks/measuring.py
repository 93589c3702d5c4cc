"""Check and time the contenders of a case, and measure memory, scaling and compile times."""

import functools
import importlib.metadata
import platform
import re
import statistics
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import torch
from contenders import Contest
from numba.core import event

import numba_pool

ROUNDS = 7
BUDGET = 0.6  # seconds for one contender's turns: a slower one sits out some rounds
TURN = 0.005  # seconds of back-to-back calls in one turn
COPY_BYTES = {"cpu": 2**28, "cuda": 2**30}  # far more than any cache holds


def match_threads():
    torch.set_num_threads(numba.get_num_threads())


def machine(device):
    """Describe the hardware, the versions and the threads."""
    packages = ["numba", "numpy", "torch"]
    if device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
        packages += ["numba-cuda", "cupy-cuda12x", "cupy-cuda13x", "triton"]
    else:
        listing = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
        name = model[1] if model else platform.processor() or platform.machine()
        threads = f"{numba.get_num_threads()} threads ({numba.threading_layer()})"
        hardware = f"{name}, {torch.backends.cpu.get_cpu_capability()}, {threads}"
        packages += ["onnxruntime", "opencv-python-headless", "opencv-python"]
    found = [(name, d) for name in packages for d in importlib.metadata.distributions(name=name)]
    versions = dict.fromkeys(f"{name} {distribution.version}" for name, distribution in found)
    return {"machine": f"{hardware}; Python {platform.python_version()}, {', '.join(versions)}"}


def settle(device):
    """Wait for the device. This raises if a kernel has left it unusable."""
    if device == "cuda":
        torch.cuda.synchronize()
    return {}


def host_seconds(call, count, device):
    settle(device)
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def gpu_seconds(call, count, device):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(2_000_000)  # cycles: the host runs ahead, so the GPU never waits for it
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


def race(calls, case, device):
    """Let warmed-up calls take turns, and give the median seconds of each."""
    clock = gpu_seconds if device == "cuda" and not case.small else host_seconds
    if case.small:
        for call in calls.values():
            clock(call, 200, device)
    first = {name: clock(call, 1, device) for name, call in calls.items()}
    samples = {name: [seconds] if seconds > BUDGET / 10 else [] for name, seconds in first.items()}
    for round_number in range(1, ROUNDS + 1):
        for name, call in calls.items():
            if samples[name] and sum(samples[name]) > BUDGET * round_number / ROUNDS:
                continue
            quickest = min([first[name], *samples[name]])
            if quickest < BUDGET / 20:
                call()  # wakes this contender's threads, while the last one's go to sleep
            count = min(max(round(TURN / quickest), 1), 200)
            samples[name].append(clock(call, count, device))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


@functools.cache
def large_copy(device):
    """Give a call that copies COPY_BYTES between touched arrays, on all of our threads."""
    source, target = (torch.ones(COPY_BYTES[device] // 4, device=device) for _ in range(2))
    if device == "cuda":
        return functools.partial(target.copy_, source)
    threads = numba.get_num_threads()
    pool = ThreadPoolExecutor(threads)
    parts = [np.array_split(array.numpy(), threads) for array in (target, source)]
    return lambda: list(pool.map(np.copyto, *parts))


def checked_call(contest, name):
    """Give a contender's call once its result has passed, which also warms it up."""
    call = contest.call(name)
    if call is not None:
        contest.check(name, contest.expected if name == "PyTorch" else call())
    return call


def time_case(case, device, rivals):
    """Give the seconds of us, PyTorch, the floor and whichever of `rivals` can do the case."""
    match_threads()
    contest, calls, notes = Contest(case, device), {}, []
    for name in ("ours", "PyTorch", *rivals):
        try:
            if call := checked_call(contest, name):
                calls[name] = call
        except Exception as error:
            if isinstance(error, ImportError) and error.name == "cupy":
                return {"notes": [f"{case}: CuPy is not installed."]}
            if name in ("ours", "PyTorch", "reference"):
                raise
            reason = str(error).strip().partition("\n")[0][:200]
            absent = isinstance(error, ImportError)
            notes.append(f"{name} is left out{'' if absent else f' of {case}'}: {reason}")
    if not case.small:
        calls["floor"] = large_copy(device)
        calls["floor"]()
    seconds = race(calls, case, device)
    result = {"seconds": seconds, "notes": notes, "size": case.size}
    if not case.small:
        result["bandwidth"] = 2 * COPY_BYTES[device] / seconds["floor"]
        seconds["floor"] = contest.bytes_moved / result["bandwidth"]
    launches = numba_pool.explain(calls["ours"])
    return result | {"kernels": list(dict.fromkeys(launch.kernel for launch in launches))}


def extra_bytes(call, device):
    """Give the peak memory of a call, less what its results take."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        _results = call()
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    tracemalloc.start()  # sees NumPy's allocations, and Numba's inside kernels
    try:
        _results = call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - held


def scale_case(case, device):
    """Give the memory beyond the results, and the seconds at one and at ten times the size."""
    match_threads()
    sizes = {"once": case, "tenfold": case.tenfold()}
    calls = {name: checked_call(Contest(sized, device), "ours") for name, sized in sizes.items()}
    extra = {name: extra_bytes(call, device) for name, call in calls.items()}
    return {"seconds": race(calls, case, device), "extra_bytes": extra}


def compiles(cases):
    """Count and time the compiles of a process whose cache is empty."""
    image = np.random.default_rng(0).standard_normal((4, 96, 96), dtype=np.float32)
    with event.install_recorder("numba:compile") as loop, numba_pool.use_kernels("tuned"):
        for kernel in range(2, 52):
            numba_pool.max_pool2d(image, kernel)
            numba_pool.max_pool2d(image, kernel, stride=1)
    with event.install_recorder("numba:compile") as rows:
        for case in cases:
            Contest(case, "cpu").call("ours")()
    tuned = [
        (seconds, function.__name__)
        for seconds, function in _outermost(loop) + _outermost(rows)
        if ".tuned" in function.__module__
    ]
    return {"fifty_windows": len(_outermost(loop)), "slowest": max(tuned, default=None)}


def _outermost(recorder):
    """List (seconds, function) for each compile that was not part of another."""
    starts, found = [], []
    for moment, happening in recorder.buffer:
        if happening.is_start:
            starts.append(moment)
            continue
        seconds = moment - starts.pop()
        if not starts:
            found.append((seconds, happening.data["dispatcher"].py_func))
    return found
