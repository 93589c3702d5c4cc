"""Check, and then time, every rung of lesson 7.

On a machine with a GPU, this records the timings that readers without one are shown:

    python notebooks/ladder.py notebooks/gpu_timings.json
"""

import argparse
import functools
import json
import statistics
import sys
import time
from pathlib import Path

import ladder_cpu
import ladder_cuda
import numba
import numpy as np
from numba import cuda

import numba_pool as pool
from numba_pool import learn

RECORDED = Path(__file__).with_name("gpu_timings.json")
WINDOW = 3, 2, 1  # kernel_size, stride, padding
FIRST, LAST = "reference (shipped)", "tuned (shipped)"
SHIPPED = {FIRST: "reference", LAST: "tuned"}


def make_input(shape):
    """Normal numbers, on which a comparison is a coin toss, and one plane of awkward ones."""
    rng = np.random.default_rng(0)
    input = rng.standard_normal(shape, np.float32)
    awkward = [-np.inf, -1, 2, np.nan]
    input[0] = rng.choice(awkward, shape[1:], p=[0.6, 0.2, 0.1, 0.1])
    input[0, :2, :2] = -np.inf
    return input


def right_answer(input):
    """Pool with NumPy alone, a tap at a time. An index of -1 is the padding."""
    _, height, width = input.shape
    padded = np.pad(input, ((0, 0), (1, 1), (1, 1)))
    places = np.pad(np.arange(height * width).reshape(height, width), 1, constant_values=-1)
    values, indices = blank_results(input)
    for down, across in np.ndindex(3, 3):
        taps = ..., slice(down, down + height, 2), slice(across, across + width, 2)
        value, index = padded[taps], places[taps]
        takes = (index >= 0) & ((indices < 0) | (value > values) | np.isnan(value))
        values, indices = np.where(takes, value, values), np.where(takes, index, indices)
    return values, indices


def blank_results(input):
    planes, height, width = input.shape
    shape = planes, (height + 1) // 2, (width + 1) // 2
    return np.zeros(shape, np.float32), np.full(shape, -1, np.int64)


def insist(name, results, expected):
    for result, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, right, f"The rung '{name}' is wrong.")


def shipped(choice, input, output, indices):
    with pool.use_kernels(choice):
        pool.max_pool2d(input, *WINDOW, return_indices=True, out=(output, indices))


def in_order(rungs):
    return [FIRST, *rungs, LAST]


def measure_cpu(shape=(1024, 112, 112), repeats=7):
    """Give each rung's best time in milliseconds, and the floor's."""
    input = make_input(shape)
    expected, results, calls = right_answer(input), blank_results(input), {}
    for name in in_order(ladder_cpu.RUNGS):
        kernel = ladder_cpu.RUNGS.get(name) or functools.partial(shipped, SHIPPED[name])
        calls[name] = functools.partial(kernel, input, *results)
        for result in results:
            result.fill(-1)  # or a rung could pass on the work of the one before
        calls[name]()
        insist(name, results, expected)
    calls["copy"] = functools.partial(ladder_cpu.copy, input.ravel(), input.ravel().copy())

    times = dict.fromkeys(calls, np.inf)
    for _ in range(repeats):  # in turns, so that a busy moment hits every rung alike
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name] = min(times[name], 1000 * (time.perf_counter() - start))
    return _report(f"this CPU, {numba.get_num_threads()} threads", input, expected, times, calls)


def trace_cuda(shape=(5, 9, 13)):
    """Check every CUDA rung in the tracer, and give the traces."""
    input, traces = make_input(shape), {}
    for name in in_order(ladder_cuda.RUNGS):
        results = blank_results(input)
        if name in SHIPPED:
            with pool.use_kernels(SHIPPED[name]):
                options = {"return_indices": True, "out": results}
                traces[name] = learn.trace_call(pool.max_pool2d, input, *WINDOW, **options)[1][-1]
        else:
            kernel = ladder_cuda.RUNGS[name]
            grid, block, arguments = ladder_cuda.launch_of(kernel, input, *results)
            traces[name] = learn.trace(kernel)[grid, block](*arguments)
        insist(name, results, right_answer(input))
        assert not traces[name].problems, traces[name]
    return traces


def measure_gpu(shape=(8192, 112, 112), repeats=5, launches=20):
    """Give each rung's median time in milliseconds on the GPU, and the floor's."""
    host = make_input(shape)
    input, expected, calls = cuda.to_device(host), right_answer(host), {}
    results = [cuda.to_device(blank) for blank in blank_results(host)]
    for name in in_order(ladder_cuda.RUNGS):
        if name in SHIPPED:
            calls[name] = functools.partial(shipped, SHIPPED[name], input, *results)
        else:
            kernel = ladder_cuda.RUNGS[name]
            grid, block, arguments = ladder_cuda.launch_of(kernel, input, *results)
            calls[name] = functools.partial(kernel[grid, block], *arguments)
        for result, blank in zip(results, blank_results(host), strict=True):
            result.copy_to_device(blank)
        calls[name]()
        insist(name, [result.copy_to_host() for result in results], expected)
    calls["copy"] = functools.partial(cuda.device_array_like(input).copy_to_device, input)

    samples = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            # A launch returns at once, so the clock has to be on the GPU, in the same queue.
            start, stop = cuda.event(), cuda.event()
            call()  # keeps the GPU busy while the first timed launch is made
            start.record()
            for _ in range(launches):
                call()
            stop.record()
            stop.synchronize()
            samples[name].append(start.elapsed_time(stop) / launches)
    times = {name: statistics.median(values) for name, values in samples.items()}
    return _report(learn.gpu_name(), host, expected, times, calls)


def _report(device, input, results, times, calls):
    moved = input.nbytes + sum(result.nbytes for result in results)
    floor = times.pop("copy") * moved / (2 * input.nbytes)
    return {
        "device": device,
        "shape": list(input.shape),
        "numba": numba.__version__,
        "shipped_kernels": {
            name: pool.explain(call)[-1].kernel for name, call in calls.items() if name in SHIPPED
        },
        "floor_ms": round(floor, 4),
        "rungs_ms": {name: round(value, 4) for name, value in times.items()},
    }


def gpu_timings():
    """Measure this machine's GPU. Without one, give the recorded timings, or else None."""
    if learn.gpu_name():
        return measure_gpu()
    if not RECORDED.exists():
        return None
    report = json.loads(RECORDED.read_text(encoding="utf-8"))
    return report | {"device": f"{report['device']} (recorded)"}


def draw(report):
    times, floor = report["rungs_ms"], report["floor_ms"]
    ran = {name: "\n" + full.partition("[")[0] for name, full in report["shipped_kernels"].items()}
    names = [f"{rung}. {name}{ran.get(name, '')}" for rung, name in enumerate(times)]
    figure, axes = learn.subplots(size=(8, 1.2 + 0.42 * len(times)))
    bars = axes.barh(names, list(times.values()), color="#56B4E9")
    labels = [f"{value:.3g} ms, {value / floor:.1f} \u00d7 floor" for value in times.values()]
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.axvline(floor, color="black", linestyle="--")
    axes.invert_yaxis()
    axes.set_xlabel(f"milliseconds (the dashed line is the floor, {floor:.3g} ms)")
    axes.set_xlim(0, 1.35 * max(times.values()))
    axes.set_title(f"{report['device']}: float32 {tuple(report['shape'])}", loc="left", fontsize=11)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check and time the CUDA rungs on a real GPU.")
    parser.add_argument("path", type=Path, help="the JSON file to write")
    path = parser.parse_args().path
    if not learn.gpu_name():
        sys.exit("There is no GPU to time: that needs an NVIDIA card and numba-cuda.")
    text = json.dumps(measure_gpu(), indent=2)
    print(text)
    path.write_text(text + "\n", encoding="utf-8")
