"""Time a script's first nine calls, each on about a million elements, with an empty cache.

Nearly all of that is compiling. The last line times the smallest parallel loop, for scale.
"""

import os
import tempfile
import time

cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name  # Numba reads this when it is imported

import numba  # noqa: E402
import numpy as np  # noqa: E402

import numba_pool as pool  # noqa: E402
from numba_pool import reduce_windows  # noqa: E402


@numba.njit(parallel=True)
def bare_loop(values):
    for place in numba.prange(len(values)):
        values[place] += 1


def main():
    image = np.random.default_rng(0).random((1024, 1024), np.float32)
    photo, maps = np.zeros((600, 600, 3), np.uint8), image.reshape(4, 16, 128, 128)
    calls = {
        "2x2 mean": lambda: reduce_windows(image, "mean", 2),
        "2x2 maximum": lambda: reduce_windows(image, "max", 2),
        "4x4 mean, skipping NaN": lambda: reduce_windows(image, "mean", 4, skipna=True),
        "moving mean of 101": lambda: reduce_windows(image.ravel(), "mean", 101, stride=1),
        "halve a photo": lambda: reduce_windows(photo, "mean", 2, axis=(0, 1), dtype="uint8"),
        "3x3 median": lambda: reduce_windows(image, "median", 3, stride=1, padding="same"),
        "max pooling": lambda: pool.max_pool2d(maps, 3, 2, 1),
        "average pooling": lambda: pool.avg_pool2d(maps, 3, 2, 1),
        "fractional pooling": lambda: pool.fractional_max_pool2d(maps, 2, output_ratio=0.7),
    }
    seconds = {name: timed(call) for name, call in calls.items()}
    seconds |= {
        "all nine": sum(seconds.values()),
        "a bare loop": timed(lambda: bare_loop(image[0])),
    }
    print("| first call | seconds |\n| --- | --- |")
    for name, taken in seconds.items():
        print(f"| {name} | {taken:.1f} |")


def timed(call):
    """Count this thread's own time, which other work on the machine disturbs less."""
    start = time.thread_time()
    call()
    return time.thread_time() - start


if __name__ == "__main__":
    main()
