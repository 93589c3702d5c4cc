"""Look for speed cliffs: calls that take far longer than a similar call with more work to do.

Each line of the sweep keeps all but one thing the same, and lets that one grow: the window, the
footprint, or the input. A call is a cliff if it takes over three times as long as a later one in
its line. With --backward, the time is that of the gradient.

The last table times one call through each library, beside the call on a bare array.
"""

import argparse
import functools
import importlib
import timeit

import numpy as np

from numba_pool import moving, reduce_windows

LIMIT = 3
REDUCERS = "max", "mean", "std", "argmax", "corr", "median", "mode"
SIDES, LENGTHS = (2, 3, 4, 5, 6, 7, 9, 12, 16, 23, 33, 50), (2, 3, 5, 8, 13, 20, 50, 130, 500, 3000)


def disk(radius):
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius


def lines(side):
    """Yield each line's name, and its steps: a label, a function, a shape and the arguments."""
    image, signal, photo = (side, side), (side * side,), (side // 2, side, 3)

    def line(function, shape, values, arguments):
        return [(value, function, shape, arguments(value)) for value in values]

    yield "moving box", line(moving, image, SIDES, lambda k: {"size": k})
    yield "with a border", line(moving, image, SIDES, lambda k: {"size": k, "border": "reflect"})
    yield "moving, 1d", line(moving, signal, LENGTHS, lambda k: {"size": k})
    yield "down columns", line(moving, image, LENGTHS[:-2], lambda k: {"size": k, "axis": 0})
    yield "photo", line(moving, photo, SIDES[:-2], lambda k: {"size": k, "axis": (0, 1)})
    volume = (round(side ** (2 / 3)),) * 3
    yield "volume", line(moving, volume, SIDES[:-4], lambda k: {"size": k})
    yield "disk", line(moving, image, (1, 2, 3, 4, 5, 7, 10, 15), lambda r: {"footprint": disk(r)})
    yield "stride 2", line(reduce_windows, image, SIDES, lambda k: {"size": k, "stride": 2})
    dilated = {"stride": 1, "dilation": 2, "padding": "same"}
    yield "dilation 2", line(reduce_windows, image, SIDES[:-2], lambda k: dilated | {"size": k})
    # Blocks all read the same input, so smaller ones have more to do: they write more results.
    yield "blocks", line(reduce_windows, image, (side, 100, *SIDES[::-1]), lambda k: {"size": k})
    yield "blocks, 1d", line(reduce_windows, signal, LENGTHS[::-1], lambda k: {"size": k})
    counts = [side * side // length + 1 for length in LENGTHS[::-1]]
    yield "output size", line(reduce_windows, signal, counts, lambda n: {"output_size": n})
    # Shorter rows have more to do, since more of their windows are at an edge.
    along_rows = {"size": 3, "axis": 1}
    yield "rows", [(n, moving, (side * side // n, n), along_rows) for n in LENGTHS[:1:-1]]
    lengths = 30, 300, 1500, 4000, 4200, 20_000, 100_000
    yield "input size", [(n, moving, (n,), {"size": 20}) for n in lengths]


class Device:
    """Makes arrays on one device, and times calls on them."""

    def __init__(self, name):
        self.library = importlib.import_module("cupy" if name == "cuda" else "numpy")

    @functools.cache  # noqa: B019 (there is one device, which lives as long as the script)
    def array(self, shape, dtype, seed=0):
        generator = np.random.default_rng(seed)
        if dtype == "labels":
            return self.library.asarray(generator.integers(12, size=shape, dtype=np.uint8))
        return self.library.asarray((generator.random(shape) * 256).astype(dtype))

    def seconds(self, call):
        def finished():
            call()
            if self.library is not np:
                self.library.cuda.Device().synchronize()

        finished()
        first = timeit.timeit(finished, number=1)
        count = min(max(round(0.002 / first), 1), 100)
        return min(first, *(t / count for t in timeit.repeat(finished, number=count, repeat=3)))


def backward_pass(function, array, reducer, **arguments):
    """Make a call through `numba_pool.torch`, and give the function that finds its gradient."""
    torch, ours = map(importlib.import_module, ["torch", "numba_pool.torch"])
    if "other" in arguments:
        arguments["other"] = torch.as_tensor(arguments["other"])
    tensor = torch.as_tensor(array).requires_grad_()
    result = getattr(ours, function.__name__)(tensor, reducer, **arguments)
    gradient = torch.ones_like(result)
    return functools.partial(torch.autograd.grad, result, tensor, gradient, retain_graph=True)


def sweep(device, reducer, dtype, side, wanted, prepare):
    """Print a row for each line, and give the worst ratio in each."""
    for name, steps in lines(side):
        if wanted not in name:
            continue
        times = []
        for _, function, shape, arguments in steps:
            other = {"other": device.array(shape, dtype, 1)} if reducer == "corr" else {}
            array = device.array(shape, dtype)
            times.append(device.seconds(prepare(function, array, reducer, **arguments | other)))
        ratio, worst = max((time / min(times[n + 1 :]), n) for n, time in enumerate(times[:-1]))
        cells = " ".join(
            f"{step[0]}:{time * 1e3:.3g}" for step, time in zip(steps, times, strict=True)
        )
        cliff = f" **cliff at {steps[worst][0]}**" if ratio > LIMIT else ""
        print(f"| {reducer} {dtype} | {name} | {cells} | {ratio:.1f}{cliff} |", flush=True)
        yield ratio


def through_libraries(device, reducer, length):
    """Give the calls of a moving statistic through each library, by name."""
    array = device.array((length,), "labels" if reducer == "mode" else "float32")
    wrappers = {"bare": lambda array: array}
    wrappers["PyTorch"] = importlib.import_module("torch").as_tensor
    wrappers["xarray"] = importlib.import_module("xarray").DataArray
    if device.library is np:
        wrappers["pandas"] = importlib.import_module("pandas").Series
        wrappers["Polars"] = importlib.import_module("polars").Series
    chunked = importlib.import_module("dask.array").from_array
    wrappers["Dask"] = lambda array: chunked(array, 2**20, name=False, asarray=False)

    def call(wrapped):
        other = {"other": wrapped} if reducer == "corr" else {}
        result = moving(wrapped, reducer, 20, align="trailing", **other)
        return result.compute() if hasattr(result, "dask") else result

    return {name: functools.partial(call, wrap(array)) for name, wrap in wrappers.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--reducers", nargs="+", default=REDUCERS)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "uint8"])
    parser.add_argument(
        "-k", default="", help='keep the lines whose names hold this, or "libraries"'
    )
    parser.add_argument("--backward", action="store_true")
    options = parser.parse_args()
    prepare = backward_pass if options.backward else functools.partial
    if options.backward:
        options.reducers = [each for each in options.reducers if each not in ("argmax", "mode")]
        options.dtypes = [each for each in options.dtypes if "float" in each]
    device, side = Device(options.device), 2000 if options.device == "cuda" else 500

    print("| reducer | line | ms at each step | worst ratio |\n| --- | --- | --- | --- |")
    ratios = []
    for reducer in options.reducers:
        for dtype in options.dtypes:
            dtype = "labels" if (reducer, dtype) == ("mode", "uint8") else dtype
            ratios += sweep(device, reducer, dtype, side, options.k, prepare)
    print(f"\n{sum(ratio > LIMIT for ratio in ratios)} of {len(ratios)} lines have a cliff.\n")

    if options.k in "libraries" and not options.backward:
        print("| reducer | values | ms through each library |\n| --- | --- | --- |")
        for reducer in options.reducers:
            for length in 1500, 4_000_000:
                calls = through_libraries(device, reducer, length)
                cells = [f"{name} {device.seconds(call) * 1e3:.3g}" for name, call in calls.items()]
                print(f"| {reducer} | {length:,} | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
