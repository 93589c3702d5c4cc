"""Time `reduce_windows` beside the fastest other tool for each job that a script might have.

The tables are Markdown. Every result is checked against the peer's first, and a wrong one ends the
run. A missed target does not. NUMBA_NUM_THREADS sets our threads; OpenCV takes all cores.
"""

import argparse
import functools
import importlib
import itertools
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import measuring
import numpy as np

from numba_pool import reduce_windows

LARGE = SimpleNamespace(small=False)  # all that `race` asks of a case
ORDER_LIMIT, FLOOR_LIMIT, CUPY_TARGET = 1.5, 1.5, 3


def spread(window):
    low = high = window[0, 0]
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            low, high = min(low, window[row, column]), max(high, window[row, column])
    return high - low


def normal(shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def whole(dtype, order, shape):
    values = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    return np.asarray(values, order=order)


def patches(shape):
    labels = whole(np.uint32, "C", [size // 7 + 1 for size in shape])
    return np.asfortranarray(labels[np.ix_(*(np.arange(size) // 7 for size in shape))])


def holed(shape):
    field = normal(shape)
    field[np.random.default_rng(1).random(shape, dtype=np.float32) < 0.3] = np.nan
    return field


def close(ours, theirs, tolerance=1e-5):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def rounded_otherwise(ours, theirs):
    """These peers round a half up, or truncate."""
    close(ours.astype(float), theirs, 1)


def ties_apart(ours, theirs):
    """tinybrain settles a tie by position, so compare where one label holds most of a window."""
    inside = np.ix_(*(np.arange(size) * 2 % 7 != 6 for size in ours.shape))
    np.testing.assert_array_equal(ours[inside], theirs[inside])


class Job(NamedTuple):
    name: str
    make: Callable
    shape: tuple
    reducer: object
    arguments: dict
    peer: str
    module: str
    theirs: Callable  # of that module and the array
    target: float
    check: Callable = close

    def ours(self, array):
        return reduce_windows(array, self.reducer, **self.arguments)


# fmt: off
JOBS = [
    Job("halve a photo, to uint8", functools.partial(whole, np.uint8, "C"), (3000, 4000, 3),
        "mean", {"size": 2, "axis": (0, 1), "dtype": "uint8"}, "cv2.resize", "cv2",
        lambda cv2, x: cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        0.8, rounded_otherwise),
    Job("halve a volume, to uint16", functools.partial(whole, np.uint16, "F"), (256, 256, 256),
        "mean", {"size": 2, "dtype": "uint16"}, "tinybrain", "tinybrain",
        lambda tinybrain, x: tinybrain.downsample_with_averaging(x, (2, 2, 2))[0],
        1.67, rounded_otherwise),
    Job("halve labels by their mode", patches, (256, 256, 256),
        "mode", {"size": 2}, "tinybrain", "tinybrain",
        lambda tinybrain, x: tinybrain.downsample_segmentation(x, (2, 2, 2))[0], 1.6, ties_apart),
    Job("4x4 mean, 30% NaN skipped", holed, (48, 360, 720),
        "mean", {"size": 4, "axis": (1, 2), "skipna": True}, "xarray coarsen", "xarray",
        lambda xarray, x: xarray.DataArray(x).coarsen(dim_1=4, dim_2=4).mean().data, 10),
    Job("4x4 median", normal, (2048, 2048),
        "median", {"size": 4}, "block_reduce", "skimage.measure",
        lambda measure, x: measure.block_reduce(x, 4, np.median), 10),
    Job("own max minus min, 4x4", normal, (2048, 2048),
        spread, {"size": 4}, "block_reduce", "skimage.measure",
        lambda measure, x: measure.block_reduce(x, 4, np.ptp), 10),
    Job("minimum of blocks of 10,000", normal, (20_000_000,),
        "min", {"size": 10_000}, "NumPy reshape", "numpy",
        lambda _, x: x.reshape(-1, 10_000).min(1), 0.93),
    Job("moving mean of 1001", normal, (20_000_000,),
        "mean", {"size": 1001, "stride": 1}, "bottleneck", "bottleneck",
        lambda bottleneck, x: bottleneck.move_mean(x, 1001)[1000:],
        0.93, functools.partial(close, tolerance=1e-3)),  # its running sum drifts
    Job("moving maximum of 101", normal, (20_000_000,),
        "max", {"size": 101, "stride": 1}, "bottleneck", "bottleneck",
        lambda bottleneck, x: bottleneck.move_max(x, 101)[100:], 5.9),
    Job("15x15 minimum filter", normal, (2048, 2048),
        "min", {"size": 15, "stride": 1, "padding": "same"}, "scipy.ndimage", "scipy.ndimage",
        lambda ndimage, x: ndimage.minimum_filter(x, 15, mode="nearest"), 10),
]
# fmt: on


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *names):
    print(f"\n### {title}\n")
    row(*names)
    row(*["---"] * len(names))


def verdict(ratio, met):
    return f"{ratio:.2f}x" + ("" if met else " (missed)")


def stored_in(order, array):
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


def beside_peers(jobs):
    header("Beside each peer", "job", "ours, ms", "peer", "its ms", "speed-up", "target")
    for job in jobs:
        array, module = job.make(job.shape), importlib.import_module(job.module)
        calls = {
            "ours": functools.partial(job.ours, array),
            "peer": functools.partial(job.theirs, module, array),
        }
        job.check(calls["ours"](), calls["peer"]())
        ours, theirs = measuring.race(calls, LARGE, "cpu").values()
        speed_up = verdict(theirs / ours, theirs / ours >= job.target)
        row(job.name, f"{ours * 1e3:.2f}", job.peer, f"{theirs * 1e3:.2f}", speed_up, job.target)


def in_every_order(jobs):
    header("In every axis order", "job", "C order, ms", "slowest order", "its time")
    for job in [job for job in jobs if len(job.shape) > 1]:
        array = job.make(job.shape)
        orders, expected = list(itertools.permutations(range(array.ndim))), job.ours(array)
        calls = {order: functools.partial(job.ours, stored_in(order, array)) for order in orders}
        for call in calls.values():
            close(call(), expected)
        seconds = measuring.race(calls, LARGE, "cpu")
        worst = max(orders[1:], key=seconds.get)
        ratio = seconds[worst] / seconds[orders[0]]
        row(
            job.name, f"{seconds[orders[0]] * 1e3:.2f}", worst, verdict(ratio, ratio <= ORDER_LIMIT)
        )


def at_ten_times(jobs):
    header("At ten times the size", "job", "time", "KiB beyond the result, before and after")
    for job in jobs:
        shapes = job.shape, (10 * job.shape[0], *job.shape[1:])
        calls = {shape: functools.partial(job.ours, job.make(shape)) for shape in shapes}
        for call in calls.values():
            call()
        extra = [str(measuring.extra_bytes(call, "cpu") // 1024) for call in calls.values()]
        once, tenfold = measuring.race(calls, LARGE, "cpu").values()
        row(job.name, f"{tenfold / once:.1f}x", ", ".join(extra))


def on_a_gpu(side=8192):
    import cupy

    warnings.filterwarnings("ignore", "All-NaN slice")  # CuPy's

    def blocks(array, size):
        return array.reshape(side // size, size, side // size, size)

    def race(ours, theirs, array, size):
        cupy.testing.assert_allclose(ours(), theirs(), atol=1e-5)
        calls = {"ours": ours, "CuPy": theirs, "copy": measuring.large_copy("cuda")}
        calls["copy"]()
        ours, theirs, copy = measuring.race(calls, LARGE, "cuda").values()
        floor = copy * array.nbytes * (1 + size**-2) / (2 * measuring.COPY_BYTES["cuda"])
        return f"{ours * 1e6:.0f}", ours / floor, theirs / ours

    header(f"Blocks of {side} x {side} float32", "job", "ours, us", "of the floor", "over CuPy")
    arrays = {False: cupy.asarray(normal((side, side))), True: cupy.asarray(holed((side, side)))}
    for size, skipna, name in itertools.product((2, 4), arrays, ("max", "min", "sum", "mean")):
        array, function = arrays[skipna], getattr(cupy, "nan" * skipna + name)
        ours = functools.partial(reduce_windows, array, name, size, skipna=skipna)
        theirs = functools.partial(function, blocks(array, size), axis=(1, 3))
        time, floors, speed_up = race(ours, theirs, array, size)
        title = f"{size}x{size} {name}" + ", skipna" * skipna
        row(title, time, verdict(floors, floors <= FLOOR_LIMIT), f"{speed_up:.1f}x")
    for size in 2, 4:
        ours = functools.partial(reduce_windows, arrays[False], spread, size)
        theirs = functools.partial(cupy.ptp, blocks(arrays[False], size), axis=(1, 3))
        time, floors, speed_up = race(ours, theirs, arrays[False], size)
        title = f"{size}x{size} own max minus min"
        row(title, time, f"{floors:.2f}x", verdict(speed_up, speed_up >= CUPY_TARGET))


TABLES = {"peers": beside_peers, "orders": in_every_order, "scaling": at_ten_times}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("-k", default="", help="keep the CPU's jobs whose names hold this")
    options = parser.parse_args(argv)
    if options.device == "cuda":
        on_a_gpu()
    else:
        for table in options.tables:
            TABLES[table]([job for job in JOBS if options.k in job.name])
    print(f"\n{measuring.machine(options.device)['machine']}")


if __name__ == "__main__":
    main()
