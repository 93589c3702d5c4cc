"""Time this checkout beside another one, on CPU calls that span the operators and the reducers.

    git worktree add ../before HEAD~5
    python against_checkout.py ../before

Each checkout runs in a process of its own, and the two take turns on every call. A ratio above 1
means that this checkout is faster. NUMBA_NUM_THREADS sets the threads of both.
"""

import argparse
import functools
import multiprocessing
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np

ROUNDS, TURN = 7, 0.02  # turns for each checkout, and seconds in one
MAPS, LAST = (8, 64, 56, 56), (8, 56, 56, 64)
IMAGE, SIGNAL, VOLUME = (2000, 2090), (4_000_000,), (160, 160, 160)
DISK = np.hypot(*np.mgrid[-7:8, -7:8]) <= 7
NHWC, INDICES = {"channels_last": True}, {"return_indices": True}
TRAILING, NEAREST = {"align": "trailing"}, {"border": "nearest"}

# For each class of call: the function, the input's shape and type, its arguments and its keywords.
# A type that ends in "?" has NaN for a third of its elements.
CALLS = {
    "pooling, contiguous": [
        ("max_pool2d", (8, 64, 112, 112), "f4", (3, 2, 1), {}),
        ("max_pool2d", MAPS, "f4", (2,), {}),
        ("max_pool2d", (8, 512, 14, 14), "f4", (3, 1, 1), {}),
        ("avg_pool2d", MAPS, "f2", (2,), {}),
        ("avg_pool2d", (8, 192, 35, 35), "f4", (3, 1, 1), {}),
        ("adaptive_avg_pool2d", (8, 2048, 7, 7), "f4", (1,), {}),
        ("adaptive_avg_pool2d", MAPS, "f4", (5,), {}),
        ("max_pool1d", (64, 256, 512), "f4", (4,), {}),
        ("max_pool3d", (2, 32, 16, 56, 56), "f4", (2,), {}),
        ("lp_pool2d", MAPS, "f4", (2, 3, 2), {}),
    ],
    "pooling, channels-last": [
        ("max_pool2d", (8, 112, 112, 64), "f4", (3, 2, 1), NHWC),
        ("avg_pool2d", (8, 35, 35, 192), "f4", (3, 1, 1), NHWC),
        ("avg_pool2d", LAST, "f4", (2,), NHWC),
        ("adaptive_avg_pool2d", (8, 7, 7, 2048), "f4", (1,), NHWC),
    ],
    "maxima with indices": [
        ("max_pool2d", (8, 64, 112, 112), "f4", (3, 2, 1), INDICES),
        ("max_pool2d", MAPS, "f4", (2,), INDICES),
        ("max_pool2d", LAST, "f4", (3, 2, 1), INDICES | NHWC),
    ],
    "fractional pooling": [
        ("fractional_max_pool2d", (8, 64, 64, 64), "f4", (2, 45), INDICES | {"rng": 0}),
        ("fractional_max_pool2d", (4, 16, 200, 200), "f4", (3, 120), {"rng": 0}),
    ],
    "gradients": [
        ("max_pool2d_backward", MAPS, "f4", (3, 2, 1), {}),
        ("max_pool2d_backward", LAST, "f4", (2,), NHWC),
        ("avg_pool2d_backward", MAPS, "f4", (3, 2, 1), {}),
        ("avg_pool2d_backward", LAST, "f4", (3, 1, 1), NHWC),
    ],
    "folds of blocks": [
        ("reduce_windows", (3000, 4000, 3), "u1", ("mean", 2), {"axis": (0, 1), "dtype": "u1"}),
        ("reduce_windows", (256, 256, 256), "u2", ("mean", 2), {"dtype": "u2"}),
        ("reduce_windows", (48, 360, 720), "f4?", ("mean", (1, 4, 4)), {"skipna": True}),
        ("reduce_windows", SIGNAL, "f4", ("min", 10_000), {}),
        ("reduce_windows", IMAGE, "f8", ("std", 10), {}),
    ],
    "moving folds": [
        ("moving", SIGNAL, "f4", ("mean", 1001), TRAILING),
        ("moving", SIGNAL, "f4", ("max", 101), TRAILING),
        ("moving", SIGNAL, "f8", ("std", 252), TRAILING),
        ("moving", IMAGE, "u1", ("max", 5), {"border": "reflect"}),
        ("moving", IMAGE, "f4", ("min", 15), {}),
        ("moving", IMAGE, "f4", ("mean", 101), {}),
        ("moving", IMAGE, "f4", ("std", 15), {}),
        ("moving", IMAGE, "f4", ("max",), {"footprint": DISK}),
        ("moving", VOLUME, "f4", ("mean", 5), {}),
    ],
    "ranks and modes": [
        ("moving", IMAGE, "u1", ("median", 3), NEAREST | {"dtype": "u1"}),
        ("moving", IMAGE, "f4", ("median", 5), NEAREST),
        ("moving", (1000, 1045), "f4", ("median", 15), NEAREST),
        ("moving", (1_000_000,), "f8", ("median", 101), TRAILING),
        ("reduce_windows", IMAGE, "f4", ("median", 4), {}),
        ("reduce_windows", VOLUME, "u4", ("mode", 2), {}),
    ],
    "a function of your own": [("reduce_windows", IMAGE, "f4", ("own", 4), {})],
}


def corners(window):
    return window[0, 0] + window[-1, -1] - window[0, -1] - window[-1, 0]


def prepare(package, name, shape, dtype, arguments, keywords):
    """Give a function that makes one call."""
    generator = np.random.default_rng(0)
    array = (generator.random(shape, np.float32) * 200).astype(dtype.rstrip("?"))
    if dtype.endswith("?"):
        array[generator.random(shape, np.float32) < 1 / 3] = np.nan
    arguments = [corners if each == "own" else each for each in arguments]
    function = getattr(package, name)
    if not name.endswith("_backward"):
        return functools.partial(function, array, *arguments, **keywords)
    forward = getattr(package, name.removesuffix("_backward"))
    if name.startswith("max"):
        given = forward(array, *arguments, **keywords | INDICES)
    else:
        given = (forward(array, *arguments, **keywords),)
    return functools.partial(function, *given, shape, *arguments, **keywords)


def serve(checkout, connection):
    """Time the call that is received, and again for each None that follows it."""
    sys.path.insert(0, checkout)
    import numba_pool

    assert Path(numba_pool.__file__).is_relative_to(checkout)
    while True:
        if received := connection.recv():
            call = prepare(numba_pool, *received)
            call()
            count = max(round(TURN / timeit.timeit(call, number=1)), 1)
        call()  # wakes this process's threads, while the other's go to sleep
        connection.send(timeit.timeit(call, number=count) / count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds the other numba_pool")
    parser.add_argument("-k", default="", help="keep the classes of call whose names hold this")
    options = parser.parse_args()
    context, connections = multiprocessing.get_context("spawn"), []
    for checkout in Path(__file__).parents[2], options.checkout:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(str(checkout.resolve()), theirs), daemon=True).start()
        connections.append(ours)

    def turn(connection, call):
        connection.send(call)
        return connection.recv()

    print("| call | ms | the other's ms | ratio |\n| --- | --- | --- | --- |")
    ratios = {kind: [] for kind in CALLS if options.k in kind}
    for kind, found in ratios.items():
        for call in CALLS[kind]:
            turns = [[turn(c, None if n else call) for c in connections] for n in range(ROUNDS)]
            this, other = map(statistics.median, zip(*turns, strict=True))
            found.append(other / this)
            name, shape, dtype, arguments, keywords = call
            called = f"{name}{arguments} {' '.join(keywords)} of {shape} {dtype}"
            print(f"| {called} | {this * 1e3:.2f} | {other * 1e3:.2f} | {other / this:.2f} |")
    ratios["all"] = [ratio for found in ratios.values() for ratio in found]
    print("\n| class | calls | geometric mean | lowest |\n| --- | --- | --- | --- |")
    for kind, found in ratios.items():
        print(
            f"| {kind} | {len(found)} | {statistics.geometric_mean(found):.2f} | {min(found):.2f} |"
        )


if __name__ == "__main__":
    main()
