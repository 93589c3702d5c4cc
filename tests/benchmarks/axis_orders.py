"""Time calls on an array without gaps in other axis orders, as multiples of the time in C order."""

import argparse
import functools
import itertools
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
import numba_pool as pool

LIMIT = 4.5
ROUNDS = 7
SHAPES = {
    "cpu": {"volume": (256, 256, 256), "maps": (16, 64, 112, 112), "photo": (3, 2000, 2000)},
    "cuda": {"volume": (512, 512, 512), "maps": (128, 64, 112, 112), "photo": (3, 6000, 6000)},
}
CALLS = [
    ("volume", "float32", "max k2", lambda x: pool.max_pool3d(x, 2)),
    ("volume", "uint8", "max k2", lambda x: pool.max_pool3d(x, 2)),
    ("volume", "float32", "avg k2", lambda x: pool.avg_pool3d(x, 2)),
    ("volume", "float32", "max k3 s1 p1", lambda x: pool.max_pool3d(x, 3, 1, 1)),
    ("maps", "float32", "max k3 s2 p1", lambda x: pool.max_pool2d(x, 3, 2, 1)),
    ("maps", "float32", "avg k3 s1 p1", lambda x: pool.avg_pool2d(x, 3, 1, 1)),
    ("maps", "float32", "global avg", lambda x: pool.adaptive_avg_pool2d(x, 1)),
    ("maps", "float32", "global max", lambda x: pool.adaptive_max_pool2d(x, 1)),
    ("maps", "float32", "fractional k2", lambda x: pool.fractional_max_pool2d(x, 2, 79, rng=0)),
    (
        "maps",
        "float32",
        "avg k3 s1 p1, backward",
        lambda x: pool.avg_pool2d_backward(x, x.shape, 3, 1, 1),
    ),
    ("photo", "float32", "max k2", lambda x: pool.max_pool2d(x, 2)),
    ("photo", "uint8", "max k2", lambda x: pool.max_pool2d(x, 2)),
]
# Fortran's, and then other ways in which pooled and other axes can lie.
FOUR_AXES = [(3, 2, 1, 0), (0, 1, 3, 2), (0, 2, 3, 1), (1, 0, 2, 3), (2, 0, 3, 1), (2, 3, 0, 1)]


def seconds(call, wait):
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    device, library, wait = parser.parse_args().device, np, lambda: None
    if device == "cuda":
        import cupy as library

        wait = library.cuda.runtime.deviceSynchronize

    print(f"| call | array | C order (ms) | Fortran order | worst order | within {LIMIT}x |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind, dtype, label, function in CALLS:
        shape = SHAPES[device][kind]
        x = (library.random.default_rng(0).standard_normal(shape, dtype="float32") * 20).astype(
            dtype
        )
        expected, ratios, fastest = function(x), {}, []
        for order in FOUR_AXES if x.ndim == 4 else list(itertools.permutations(range(3)))[:0:-1]:
            stored = library.ascontiguousarray(x.transpose(order)).transpose(
                np.argsort(order).tolist()
            )
            assert library.allclose(function(stored), expected, atol=1e-4)
            calls = [functools.partial(function, each) for each in (x, stored)]
            plain, other = np.min(
                [[seconds(call, wait) for call in calls] for _ in range(ROUNDS)], 0
            )
            ratios[order] = other / plain
            fastest.append(plain)
        worst = max(ratios, key=ratios.get)
        cells = [label, f"{'x'.join(map(str, shape))} {dtype}", f"{min(fastest) * 1e3:.3g}"]
        cells += [f"{next(iter(ratios.values())):.1f}x", f"{ratios[worst]:.1f}x {worst}"]
        print(
            "|",
            " | ".join(cells),
            "| yes |" if ratios[worst] <= LIMIT else "| **no** |",
            flush=True,
        )


if __name__ == "__main__":
    main()
