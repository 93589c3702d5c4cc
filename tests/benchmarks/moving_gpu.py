"""Time `moving` on a GPU beside CuPy, and on data that could slow a kernel down.

The tables are Markdown. Every result is checked against the peer's first, away from the borders,
and a wrong one ends the run. A missed target does not.
"""

import argparse
import functools
from collections.abc import Callable
from typing import NamedTuple

import cupy
import measuring
import numpy as np
from cupy.lib.stride_tricks import sliding_window_view
from cupyx.scipy import ndimage
from script_jobs import LARGE, header, row, verdict

from numba_pool import moving, reduce_windows

IMAGE, VOLUME, SIGNAL, MAP = (4096, 4096), (256, 256, 256), (2**26,), (8192, 8192)
DATA_LIMIT, BORDER_LIMIT = 3, 2  # times the time on noise, with border="omit"
GROWTH_LIMIT = 15
DISK = np.hypot(*np.ogrid[-7:8, -7:8]) <= 7


def deviation(array, size):
    mean, square = (ndimage.uniform_filter(each, size) for each in (array, array * array))
    return cupy.sqrt(square - mean * mean)


FILTERS = {
    "max": ndimage.maximum_filter,
    "mean": ndimage.uniform_filter,
    "std": deviation,
    "median": ndimage.median_filter,
}


class Job(NamedTuple):
    reducer: str
    size: int | None  # or None for the disk
    must: float | None
    shape: tuple = IMAGE
    dtype: str = "float32"

    @property
    def name(self):
        window = "x".join([str(self.size)] * len(self.shape)) if self.size else "in a disk of 15"
        other = f" of {'x'.join(map(str, self.shape))}" * (self.shape != IMAGE)
        return f"{self.reducer} {window}{other}" + f", {self.dtype}" * (self.dtype != "float32")

    def call(self, function: Callable, *arguments, **options):
        window = {"size": self.size} if self.size else {"footprint": DISK}
        return functools.partial(function, *arguments, **window, **options)

    def ours(self, array, **options):
        return self.call(moving, array, self.reducer, dtype=self.dtype, **options)

    def theirs(self, array):
        return self.call(FILTERS[self.reducer], array)


JOBS = [
    *(
        Job(reducer, size, must)
        for size, must in ((3, 1.2), (7, 1.2), (31, 2.5), (101, 5))
        for reducer in ("max", "mean")
    ),
    Job("max", 9, 1, VOLUME),
    Job("max", 1001, 30, SIGNAL),
    Job("mean", 1001, 30, SIGNAL),
    Job("std", 15, 1),
    Job("max", None, None),
    Job("median", 3, 1),
    Job("median", 5, 1.5),
    Job("median", 9, 2),
    Job("median", 15, 25),
    Job("median", 15, 25, dtype="uint8"),
    Job("median", None, None),
]


def noise(shape, dtype="float32"):
    values = cupy.random.default_rng(0).random(shape, dtype=cupy.float32)
    return values if dtype == "float32" else (256 * values).astype(dtype)


def holed(array):
    return cupy.where(cupy.random.default_rng(1).random(array.shape) < 1 / 3, cupy.nan, array)


def beside(name, ours, theirs, must, inside=()):
    cupy.testing.assert_allclose(ours()[inside], theirs()[inside], rtol=0, atol=1e-5)
    race(name, ours, theirs, must)


def race(name, ours, theirs, must):
    ours, theirs = measuring.race({"ours": ours, "CuPy": theirs}, LARGE, "cuda").values()
    speed_up = verdict(theirs / ours, theirs / ours >= (must or 0))
    row(name, f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", speed_up, must or "")


def beside_cupy(jobs, image):
    header("Beside CuPy", "job", "ours, ms", "CuPy, ms", "speed-up", "must")
    for job in jobs:
        array, rim = noise(job.shape, job.dtype), (job.size or len(DISK)) // 2
        inside = (slice(rim, -rim),) * array.ndim
        beside(job.name, job.ours(array), job.theirs(array), job.must, inside)
    array = noise(MAP)
    for name, skipna, given in ("min", False, array), ("mean", True, holed(array)):
        ours = functools.partial(reduce_windows, given, name, output_size=1, skipna=skipna)
        theirs = functools.partial(getattr(cupy, "nan" * skipna + name), given)
        beside(f"global {name}{', skipna' * skipna} of 8192x8192", ours, theirs, 0.5)


def in_blocks(array, size):
    """Give each whole block its own pair of axes, which are 1 and 3."""
    rows, columns = (length // size for length in array.shape)
    return array[: rows * size, : columns * size].reshape(rows, size, columns, size)


def correlation(mean, x, y):
    """Put a correlation together from a function that gives the mean of each window."""
    mean_x, mean_y = mean(x), mean(y)
    spreads = (mean(x * x) - mean_x * mean_x) * (mean(y * y) - mean_y * mean_y)
    return (mean(x * y) - mean_x * mean_y) / cupy.sqrt(spreads)


def weights_and_pairs(jobs, image):
    """CuPy has none of these but a filter and `argmax`, so each is put together from its parts."""
    header("Weights, areas, pairs and positions", "job", "ours, ms", "CuPy, ms", "speed-up", "must")
    x = noise(image)
    y, taps = x[::-1, ::-1].copy(), noise((9, 9)) / 81
    means = {
        "moving 7x7": (moving, 7, lambda array: ndimage.uniform_filter(array, 7)),
        "8x8 blocks": (reduce_windows, 8, lambda array: in_blocks(array, 8).mean((1, 3))),
        "whole array": (reduce_windows, image, lambda array: array.sum() / array.size),
    }
    windows = {
        "moving 7x7": lambda: sliding_window_view(cupy.pad(x, 3), (7, 7)).argmax((2, 3)),
        "8x8 blocks": lambda: in_blocks(x, 8).argmax((1, 3)),
        "whole array": x.argmax,
    }
    for name, (function, size, mean) in means.items():
        inside = (slice(3, -3),) * 2 if function is moving else ()
        for label, reducer, second, theirs in [
            ("weighted mean", "mean", {"weights": y}, lambda mean=mean: mean(x * y) / mean(y)),
            ("correlation", "corr", {"other": y}, functools.partial(correlation, mean, x, y)),
            ("argmax", "argmax", {}, windows[name]),
        ]:
            ours = functools.partial(function, x, reducer, size, **second)
            beside(f"{label}, {name}", ours, theirs, 2, inside)

    ours = functools.partial(moving, x, "sum", footprint=taps.get())
    theirs = functools.partial(ndimage.correlate, x, taps)
    beside("sum with a 9x9 footprint of weights", ours, theirs, 2, (slice(4, -4),) * 2)
    ours = functools.partial(reduce_windows, x, "mean", 2.5)
    beside("mean of areas 2.5 wide", ours, functools.partial(mean_of_areas, x), 2)

    copy = measuring.large_copy("cuda")
    copy()
    bandwidth = 2 * measuring.COPY_BYTES["cuda"] / measuring.race({0: copy}, LARGE, "cuda")[0]
    floor = x.nbytes / bandwidth
    print(f"\nAt the bandwidth of a copy, reading one input takes {floor * 1e3:.3f} ms.")


def mean_of_areas(array):
    """Cut each element in four, so that windows 2.5 wide become blocks of 5."""
    rows, columns = array.shape
    quarters = cupy.broadcast_to(array[:, None, :, None], (rows, 2, columns, 2))
    return in_blocks(quarters.reshape(2 * rows, 2 * columns), 5).mean((1, 3))


def block_medians_and_modes(jobs, image):
    """CuPy has no mode, so a mode is checked on the CPU, and races a similar reduction."""
    header("Medians of blocks, and modes", "job", "ours, ms", "CuPy, ms", "speed-up", "must")
    for size, must in (10, None), (50, 3), (256, 3):
        array = noise([length - length % size for length in image])
        ours = functools.partial(reduce_windows, array, "median", size)
        theirs = functools.partial(cupy.median, in_blocks(array, size), (1, 3))
        beside(f"median of {size}x{size} blocks", ours, theirs, must)
    array = noise(image)  # without axes, CuPy's median takes a much faster route
    ours = functools.partial(reduce_windows, array, "median", output_size=1)
    beside("median of the whole array", ours, functools.partial(cupy.median, array), None)

    labels = noise(image, "uint8") % 12
    for size, must in (7, 1), (15, None):
        ours = functools.partial(moving, labels, "mode", size)
        expected = moving(labels[:64].get(), "mode", size)
        cupy.testing.assert_array_equal(ours()[:32], expected[:32])
        theirs = functools.partial(ndimage.median_filter, labels, size)
        theirs()
        race(f"mode {size}x{size}, uint8, beside a median", ours, theirs, must)

    labels = noise(VOLUME, "uint32") % 12
    ours = functools.partial(reduce_windows, labels, "mode", 2)
    cupy.testing.assert_array_equal(ours(), reduce_windows(labels.get(), "mode", 2))
    theirs = functools.partial(labels.reshape(128, 2, 128, 2, 128, 2).max, (1, 3, 5))
    theirs()
    race("mode of 2x2x2 blocks of 256x256x256, uint32, beside a maximum", ours, theirs, 1)


def on_other_data(jobs, image):
    kinds = "smooth", "constant", "sorted", "a third missing", 'border="reflect"'
    header("Time over that on noise", "job", *kinds, "MiB beyond the result")
    for job in jobs:
        array = noise(job.shape, job.dtype)
        grids = cupy.indices(job.shape, cupy.float32)
        waves = sum(cupy.sin(grid / 200) + 1 for grid in grids) * 127 / array.ndim
        others = waves, cupy.ones(job.shape), cupy.sort(array, axis=None).reshape(job.shape)
        calls = [job.ours(each.astype(job.dtype)) for each in (array, *others)]
        if job.dtype == "float32":
            calls.append(job.ours(holed(array), skipna=True))
        else:
            calls.append(job.ours(array * (array > 85), nodata=0))
        calls.append(job.ours(array, border="reflect"))
        for call in calls:
            call()
        plain, *times = measuring.race(dict(enumerate(calls)), LARGE, "cuda").values()
        limits = zip(times, [DATA_LIMIT] * 4 + [BORDER_LIMIT], strict=True)
        ratios = [verdict(time / plain, time / plain <= limit) for time, limit in limits]
        row(job.name, *ratios, f"{extra_bytes(calls[0]) / 2**20:.0f}")


def at_ten_times_the_size(jobs, image):
    header("At ten times the size", "job", "time", "MiB beyond the result, before and after")
    for job in jobs:
        shapes = job.shape, (10 * job.shape[0], *job.shape[1:])
        calls = [job.ours(noise(shape, job.dtype)) for shape in shapes]
        held = ", ".join(f"{extra_bytes(call) / 2**20:.0f}" for call in calls)
        small, large = measuring.race(dict(enumerate(calls)), LARGE, "cuda").values()
        row(job.name, verdict(large / small, large / small <= GROWTH_LIMIT), held)


def extra_bytes(call):
    """Give the most memory that a call holds at once, less what its result takes."""
    pool, held = cupy.cuda.MemoryPool(), []

    def allocate(size):
        memory = pool.malloc(size)
        held.append(pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        result = call()
    cupy.cuda.Device().synchronize()
    return max(held) - result.nbytes


TABLES = {
    "peers": beside_cupy,
    "weights": weights_and_pairs,
    "blocks": block_medians_and_modes,
    "data": on_other_data,
    "scaling": at_ten_times_the_size,
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("-k", default="", help="keep the moving jobs whose names hold this")
    parser.add_argument("--image", nargs=2, type=int, default=IMAGE, help="its height and width")
    options = parser.parse_args(argv)
    image = tuple(options.image)
    jobs = [job._replace(shape=image) if job.shape == IMAGE else job for job in JOBS]
    for table in options.tables:
        TABLES[table]([job for job in jobs if options.k in job.name], image)
    print(f"\n{measuring.machine('cuda')['machine']}")


if __name__ == "__main__":
    main()
