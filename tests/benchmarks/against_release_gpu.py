"""Time this checkout's GPU kernels beside another checkout's, on folds and their gradients.

    git worktree add ../before HEAD~5
    python against_release_gpu.py ../before

Each checkout runs in a process of its own, and the two take turns on every call. Calls are replayed
as CUDA graphs, so only their kernels count. A ratio above 1 means that this checkout is faster.
The run ends if the two give different results.
"""

import argparse
import functools
import json
import math
import multiprocessing
import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

ROUNDS, REPEATS = 5, 4  # turns for each checkout, and calls in one graph
MAPS, CLIPS = (128, 64, 112, 112), (8, 32, 64, 80, 80)
IMAGE, MAP, SIGNAL, VOLUME = (4096, 4096), (8192, 8192), (2**26,), (256, 256, 256)
INDICES, NHWC = {"return_indices": True}, {"channels_last": True}


class Call(NamedTuple):
    function: str
    shape: tuple
    arguments: tuple
    keywords: dict = {}  # noqa: RUF012 (it is never changed)
    dtype: str = "float32"

    def __str__(self):
        window = " ".join([*map(str, self.arguments), *self.keywords]).replace(", ", ",")
        return f"{self.function} {window} of {'x'.join(map(str, self.shape))} {self.dtype}"


def disk(radius):
    return {"footprint": np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius}


def and_backward(*calls):
    backward = [call._replace(function=f"{call.function}_backward") for call in calls]
    return [*calls, *backward]


def model_calls(batch, dtype):
    """Forward and backward through `numba_pool.torch`. bfloat16 is stored with channels last."""
    rows = json.loads(Path(__file__).with_name("model_calls.json").read_text())
    return [
        Call(f"torch.{name}", (batch // 8 if len(shape) == 4 else batch, *shape), *given, dtype)
        for _, name, shape, *given in rows
    ]


CALLS = {
    "models, contiguous": model_calls(64, "float32"),
    "models, channels-last": model_calls(128, "bfloat16"),
    "large arrays": [
        *and_backward(
            Call("fractional_max_pool2d", MAPS, (2, 79), INDICES),
            Call("fractional_max_pool3d", CLIPS, (2, (45, 56, 56)), INDICES),
            Call("max_pool2d", MAPS, (3, 2, 1), INDICES),
            Call("max_pool2d", MAPS, (3, 2, 1), INDICES, "float16"),
            Call("max_pool2d", (128, 112, 112, 64), (3, 2, 1), INDICES | NHWC),
            Call("max_pool2d", MAPS, (2,), INDICES),
            Call("max_pool3d", CLIPS, (2,), INDICES),
            Call("max_pool3d", CLIPS, (3, 2, 1), INDICES),
            Call("max_pool2d", (64, 256, 20, 20), (13, 1, 6), INDICES),
            Call("adaptive_max_pool2d", MAPS, (25,), INDICES),
            Call("adaptive_avg_pool2d", MAPS, (7,)),
            Call("adaptive_avg_pool2d", MAPS, (25,)),
            Call("adaptive_avg_pool2d", (1024, 2048, 7, 7), (1,)),
            Call("avg_pool2d", MAPS, (2,)),
            Call("avg_pool2d", (1, *IMAGE), (3, 2, 1)),
            Call("lp_pool2d", MAPS, (2, 2)),
            Call("lp_pool2d", MAPS, (3, 3, 2)),
            Call("max_unpool2d", MAPS, (2,)),
            Call("max_unpool3d", CLIPS, (2,)),
        ),
        Call("max_pool2d", (1, *IMAGE), (3, 2, 1)),
        Call("max_pool2d", (1, *IMAGE), (2,), INDICES),
    ],
    "blocks": [
        *(Call("reduce_windows", MAP, ("mean", size)) for size in (2, 4, 8, 16, 50, 256)),
        *(Call("reduce_windows", MAP, ("max", size), {}, "uint8") for size in (2, 16, 64)),
        Call("reduce_windows", (6000, 8000, 3), ("mean", 2), {"axis": (0, 1)}, "uint8"),
        Call("reduce_windows", (6000, 8000, 3), ("mean", 20), {"axis": (0, 1)}),
        Call("reduce_windows", VOLUME, ("max", 2), {"axis": (0, 1, 2)}),
        Call("reduce_windows", VOLUME, ("mean", 4), {"axis": (0, 2), "skipna": True}),
        Call("reduce_windows", MAP, ("std", 10)),
        Call("reduce_windows", MAP, ("max",), {"output_size": 3000}),
        Call("reduce_windows", MAP, ("min",), {"output_size": 1}),
        Call("reduce_windows", MAP, ("mean",), {"output_size": 1, "skipna": True}),
        Call("reduce_windows", MAP, ("var",), {"output_size": 3}),
        Call("reduce_windows", MAP, ("mean",), {"output_size": 1, "axis": 0}),
        Call("reduce_windows", SIGNAL, ("min", 10_000)),
    ],
    "moving folds": [
        *(Call("moving", IMAGE, (name, n)) for n in (3, 7, 31, 101) for name in ("max", "mean")),
        Call("moving", IMAGE, ("max", 2)),
        Call("moving", IMAGE, ("max", 3), {"border": "reflect"}),
        Call("moving", IMAGE, ("max", 5), {}, "uint8"),
        Call("moving", IMAGE, ("mean", 15), {"skipna": True}),
        Call("moving", IMAGE, ("std", 15)),
        Call("moving", VOLUME, ("max", 9), {"axis": (0, 1, 2)}),
        *(Call("moving", SIGNAL, (name, n)) for n in (9, 1001) for name in ("max", "mean")),
        Call("moving", (16384, 1024), ("std", 252), {"axis": 0}, "float64"),
        *(Call("moving", IMAGE, ("max",), disk(radius)) for radius in (1, 7, 25)),
        Call("reduce_windows", IMAGE, ("max", 31), {"stride": 1, "dilation": 3}),
        Call("reduce_windows", IMAGE, ("mean", 16), {"stride": 4}),
        Call("reduce_windows", IMAGE, ("mean", 256), {"stride": 64}),
        Call("reduce_windows", SIGNAL, ("mean", 10_000), {"stride": 100}),
    ],
}


def prepare(package, call):
    """Give a function that makes one call, and gives its first result."""
    torch.manual_seed(0)
    name, shape, arguments, keywords, dtype = call
    x = (torch.rand(shape, device="cuda") * 200).to(getattr(torch, dtype))
    if name.startswith("torch."):
        if dtype == "bfloat16":
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        function = getattr(package.torch, name.removeprefix("torch."))
        forward = functools.partial(function, x.requires_grad_(), *arguments, **keywords)
        gradient = torch.rand_like(forward())
        return lambda: torch.autograd.grad(forward(), x, gradient)[0]

    function, unchecked = getattr(package, name), {"check_indices": False}
    if "unpool" in name:
        pool = getattr(package, name.removesuffix("_backward").replace("unpool", "pool"))
        values, indices = pool(x, *arguments, **INDICES)
        if name.endswith("_backward"):
            return functools.partial(function, x, indices, **unchecked)
        return functools.partial(function, values, indices, *arguments, **unchecked)
    if name.startswith("fractional"):
        keywords = keywords | {
            "random_samples": torch.rand(*shape[:2], len(shape) - 2, device="cuda")
        }
    forward = getattr(package, name.removesuffix("_backward"))
    results = forward(x, *arguments, **keywords)
    if not name.endswith("_backward"):
        forward = functools.partial(forward, x, *arguments, **keywords)
        return (lambda: forward()[0]) if isinstance(results, tuple) else forward
    window = {"fractional": arguments[:1], "adaptive": ()}.get(name.split("_")[0], arguments)
    layout = NHWC if "channels_last" in keywords else {}
    if isinstance(results, tuple):
        return functools.partial(function, *results, shape, *window, **layout, **unchecked)
    return functools.partial(function, results, x if name.startswith("lp") else shape, *window)


def load(checkout):
    sys.path.insert(0, checkout)
    import numba_pool.torch

    assert Path(numba_pool.__file__).is_relative_to(checkout)
    torch.cuda.set_stream(torch.cuda.Stream())  # a graph cannot be captured on the default one
    return numba_pool


def compile_kernels(checkout, calls):
    package = load(checkout)
    for call in calls:
        prepare(package, call)()
        torch.cuda.empty_cache()


def serve(checkout, connection):
    """For a call, answer with the sum of its results. For None, time that call."""
    package, start, end = load(checkout), *(torch.cuda.Event(enable_timing=True) for _ in range(2))
    while (call := connection.recv()) != "stop":
        if call:
            run, graph = prepare(package, call), torch.cuda.CUDAGraph()
            total = run().sum(dtype=torch.float64).item()
            torch.cuda.empty_cache()
            graph.capture_begin()
            for _ in range(REPEATS):
                run()
            graph.capture_end()
            connection.send(total)
            continue
        graph.replay()  # keeps the GPU busy while the timed replay is queued
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        connection.send(start.elapsed_time(end) / REPEATS)


def compile_in_parallel(context, checkouts, calls):
    """Fill both disk caches. Neighbouring calls share kernels, so a process takes a run of them."""
    share = math.ceil(len(calls) / max(os.cpu_count() // 2, 1))
    jobs = [(each, calls[n : n + share]) for each in checkouts for n in range(0, len(calls), share)]
    with context.Pool(len(jobs), maxtasksperchild=1) as pool:
        pool.starmap(compile_kernels, jobs, chunksize=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds the other numba_pool")
    parser.add_argument("-k", default="", help="keep the classes of call whose names hold this")
    options = parser.parse_args()
    checkouts = [str(path.resolve()) for path in (Path(__file__).parents[2], options.checkout)]
    ratios = {kind: [] for kind in CALLS if options.k in kind}
    context, connections = multiprocessing.get_context("spawn"), []
    for checkout in checkouts:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(checkout, theirs), daemon=True).start()
        theirs.close()
        connections.append(ours)
    compile_in_parallel(context, checkouts, [call for kind in ratios for call in CALLS[kind]])

    def turn(connection):
        connection.send(None)
        return connection.recv()

    print("| call | ms | the other's ms | ratio |\n| --- | --- | --- | --- |")
    for kind, found in ratios.items():
        for call in CALLS[kind]:
            for connection in connections:
                connection.send(call)
            totals = [connection.recv() for connection in connections]
            assert math.isclose(*totals, rel_tol=1e-4), f"{call} gives sums of {totals}"
            turns = [list(map(turn, connections)) for _ in range(ROUNDS)]
            this, other = map(statistics.median, zip(*turns, strict=True))
            found.append(other / this)
            print(f"| {call} | {this:.4f} | {other:.4f} | {other / this:.2f} |")
    for connection in connections:
        connection.send("stop")
    ratios["all"] = [ratio for found in ratios.values() for ratio in found]
    print("\n| class | calls | geometric mean | lowest |\n| --- | --- | --- | --- |")
    for kind, found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"| {kind} | {len(found)} | {mean:.2f} | {min(found):.2f} |")
    print(f"\n{torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
