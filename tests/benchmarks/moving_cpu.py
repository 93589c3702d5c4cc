"""Time moving windows on the CPU beside the specialist tool for each job.

The tables are Markdown. Every result is checked against the peer's first, away from the borders,
where each tool has a rule of its own. A wrong one ends the run, and a missed target does not.
A slow peer is given only the start of the array, and its time is scaled up to the whole.
NUMBA_NUM_THREADS sets our threads; OpenCV may take all cores.
"""

import argparse
import functools
import importlib
from collections.abc import Callable
from typing import NamedTuple

import measuring
import numpy as np
from script_jobs import LARGE, close, header, row, verdict

from numba_pool import moving, reduce_windows
from numba_pool.reducers import NAMED

IMAGE, SIGNAL, VOLUME = (2048, 2048), (10_000_000,), (100, 100, 100)
DISK = np.hypot(*np.mgrid[-7:8, -7:8]) <= 7
DATA_LIMIT, GROWTH_LIMIT, STATE_ARRAYS = 3, 15, 3
MIB = 2**20


class Job(NamedTuple):
    name: str
    shape: tuple
    dtype: str
    reducer: str
    arguments: dict
    peer: str
    module: str
    theirs: Callable  # of that module and the array
    must: float
    share: float = 1  # of the first axis, on which the peer is timed

    def ours(self, array, **more):
        function = reduce_windows if "stride" in self.arguments else moving
        dtype = self.dtype if self.reducer == "median" else None
        return function(array, self.reducer, dtype=dtype, **self.arguments, **more)

    @property
    def margin(self):
        """How far from an end a window may be cut short."""
        return 0 if "stride" in self.arguments else self.arguments.get("size", len(DISK))


def blurred_std(cv2, image):
    mean = cv2.blur(image, (15, 15))
    return np.sqrt(np.maximum(cv2.blur(image * image, (15, 15)) - mean * mean, 0))


def trailing(size, **more):
    return {"size": size, "align": "trailing", **more}


def beside_bottleneck(reducer, size, must, share=1):
    def theirs(bottleneck, x):
        return getattr(bottleneck, f"move_{reducer}")(x, size)

    name, peer = f"{reducer} of {size:,}, float64", f"bottleneck.move_{reducer}"
    arguments = trailing(size)
    return Job(name, SIGNAL, "float64", reducer, arguments, peer, "bottleneck", theirs, must, share)


def beside_opencv(size, dtype, must):
    def theirs(cv2, x):
        return cv2.medianBlur(x, size)

    name, arguments = f"median {size}x{size}, {dtype}", {"size": size}
    return Job(name, IMAGE, dtype, "median", arguments, "cv2.medianBlur", "cv2", theirs, must)


def beside_scipy(name, shape, reducer, arguments, must, share):
    def theirs(ndimage, x):
        function = ndimage.maximum_filter if reducer == "max" else ndimage.median_filter
        return function(x, **arguments)

    peer = "scipy.ndimage"
    return Job(name, shape, "float32", reducer, arguments, peer, peer, theirs, must, share)


# fmt: off
JOBS = [
    beside_bottleneck("std", 252, 0.7),
    Job("std 15x15", IMAGE, "float32", "std", {"size": 15},
        "two cv2.blur", "cv2", blurred_std, 0.5),
    Job("mean 101x101", IMAGE, "float32", "mean", {"size": 101},
        "cv2.blur", "cv2", lambda cv2, x: cv2.blur(x, (101, 101)), 0.8),
    beside_bottleneck("median", 101, 1.7),
    beside_bottleneck("median", 1001, 1.7),
    Job("quantile of 252, float64", SIGNAL, "float64", "quantile", trailing(252, q=0.9),
        "pandas rolling", "pandas",
        lambda pandas, x: pandas.Series(x).rolling(252).quantile(0.9).to_numpy(), 2.5, 1 / 10),
    beside_opencv(3, "float32", 0.6),
    beside_opencv(5, "float32", 1),
    beside_opencv(3, "uint8", 0.8),
    beside_opencv(5, "uint8", 1),
    beside_opencv(15, "uint8", 0.7),
    beside_scipy("median 15x15", IMAGE, "median", {"size": 15}, 35, 1 / 16),
    beside_scipy("median 31x31", IMAGE, "median", {"size": 31}, 70, 1 / 16),
    beside_scipy("median 7x7x7", VOLUME, "median", {"size": 7}, 10, 1 / 4),
    beside_scipy("median in a disk of radius 7", IMAGE, "median", {"footprint": DISK}, 20, 1 / 16),
    beside_scipy("maximum in a disk of radius 7", IMAGE, "max", {"footprint": DISK}, 10, 1 / 4),
    Job("one median of 4 million", (4_000_000,), "float32", "median",
        {"size": 4_000_000, "stride": None},
        "NumPy", "numpy", lambda _, x: np.median(x, keepdims=True), 0.5),
]
# fmt: on


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    if dtype == "uint8":
        return rng.integers(256, size=shape, dtype=dtype)
    return rng.standard_normal(shape, dtype=dtype)


def smooth(shape, dtype):
    waves = sum(
        np.sin(places / (97 + axis)) for axis, places in enumerate(np.indices(shape, sparse=True))
    )
    return (128 + 127 * waves / len(shape)).astype(dtype)


def third_missing(array):
    """Give the array with holes in it, and the arguments that skip them."""
    holes = np.random.default_rng(1).random(array.shape, dtype=np.float32) < 1 / 3
    if array.dtype.kind == "f":
        return np.where(holes, np.nan, array), {"skipna": True}
    return np.where(holes, 0, array), {"nodata": 0}


def beside_peers(jobs):
    header("Beside each peer", "job", "ours, ms", "peer", "its ms", "speed-up", "must")
    for job in jobs:
        array, module = noise(job.shape, job.dtype), importlib.import_module(job.module)
        start = array[: round(len(array) * job.share)]
        calls = {
            "ours": functools.partial(job.ours, array),
            "peer": functools.partial(job.theirs, module, start),
        }
        expected = calls["peer"]()
        inside = tuple(slice(job.margin, size - job.margin) for size in expected.shape)
        assert expected[inside].size
        close(calls["ours"]()[inside], expected[inside], 0 if job.reducer == "median" else 1e-5)
        ours, theirs = measuring.race(calls, LARGE, "cpu").values()
        theirs *= len(array) / len(start)
        peer = job.peer + f", on 1/{1 / job.share:.0f}" * (job.share < 1)
        speed_up = verdict(theirs / ours, theirs / ours >= job.must)
        row(job.name, f"{ours * 1e3:.2f}", peer, f"{theirs * 1e3:.2f}", speed_up, job.must)


def shortened(job, parts):
    """Cut a job's first axis, and a window that is all of it."""
    length = job.shape[0] // parts
    arguments = job.arguments | ({"size": length} if "stride" in job.arguments else {})
    return job._replace(shape=(length, *job.shape[1:]), arguments=arguments)


def on_other_data(jobs):
    kinds = "smooth", "constant", "sorted", "a third missing"
    header(f"Time on other data, over that on noise (at most {DATA_LIMIT}x)", "job", *kinds)
    for job in [shortened(job, 5) if len(job.shape) == 1 else job for job in jobs]:
        array = noise(job.shape, job.dtype)
        holed, skipping = third_missing(array)
        others = smooth(job.shape, job.dtype), np.ones_like(array), np.sort(array, axis=None)
        calls = [functools.partial(job.ours, x.reshape(job.shape)) for x in (array, *others)]
        calls.append(functools.partial(job.ours, holed, **skipping))
        for call in calls:
            call()
        usual, *seconds = measuring.race(dict(enumerate(calls)), LARGE, "cpu").values()
        row(job.name, *(verdict(each / usual, each <= DATA_LIMIT * usual) for each in seconds))


def at_ten_times(jobs):
    title = f"From a tenth of the size to all of it (at most {GROWTH_LIMIT}x)"
    header(title, "job", "time", "KiB beyond the result, before and after")
    for job in jobs:
        sizes = shortened(job, 10), job
        calls = {j.shape: functools.partial(j.ours, noise(j.shape, j.dtype)) for j in sizes}
        for call in calls.values():
            call()
        before, after = (measuring.extra_bytes(call, "cpu") // 1024 for call in calls.values())
        once, tenfold = measuring.race(calls, LARGE, "cpu").values()
        memory = f"{before}, {after}" + " (missed)" * (after > GROWTH_LIMIT * max(before, 1))
        row(job.name, verdict(tenfold / once, tenfold <= GROWTH_LIMIT * once), memory)


def memory_of_folds(jobs, shape=(200, 200, 200)):
    title = "Memory of a moving fold of " + " x ".join(map(str, shape)) + " float64"
    header(title, "reducer", "size", "MiB beyond the result", "must")
    array = noise(shape, "float64")
    for reducer in [name for name in ("mean", "std") if any(job.reducer == name for job in jobs)]:
        limit = STATE_ARRAYS * len(NAMED[reducer].start) * array.nbytes
        for size in 5, 51, 10**9:
            call = functools.partial(moving, array, reducer, size)
            call()
            extra = measuring.extra_bytes(call, "cpu")
            cell = f"{extra / MIB:.1f}" + " (missed)" * (extra > limit)
            row(reducer, f"{size:,}", cell, f"{limit / MIB:.0f}")


TABLES = {
    "peers": beside_peers,
    "data": on_other_data,
    "scaling": at_ten_times,
    "memory": memory_of_folds,
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("-k", default="", help="keep the jobs whose names hold this")
    options = parser.parse_args(argv)
    for table in options.tables:
        TABLES[table]([job for job in JOBS if options.k in job.name])
    print(f"\n{measuring.machine('cpu')['machine']}")


if __name__ == "__main__":
    main()
