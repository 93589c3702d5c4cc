"""Time everyday CPU calls beside the tool that people would otherwise use for each.

Every result is checked against the peer's first, away from the borders. A wrong one ends the run,
and a missed target does not. With --other-shapes the inputs have sizes that nothing was tuned to.
"""

import argparse
import functools
import importlib
import warnings
from collections.abc import Callable
from typing import NamedTuple

import measuring
import numpy as np
from script_jobs import LARGE, header, row, verdict

from numba_pool import moving, reduce_windows


class Job(NamedTuple):
    name: str
    ours: Callable
    peer: str
    theirs: Callable
    must: float
    margin: int = 0  # how far from an end the two may differ
    tolerance: float = 0


def disk(radius):
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius


def jobs(image_shape, length, short_length):
    cv2, bottleneck, pandas, xarray = map(
        importlib.import_module, ["cv2", "bottleneck", "pandas", "xarray"]
    )
    rank, convolution = map(
        importlib.import_module, ["skimage.filters.rank", "astropy.convolution"]
    )
    generator, call = np.random.default_rng(0), functools.partial
    image = generator.standard_normal(image_shape, np.float32)
    photo = generator.integers(256, size=image_shape, dtype=np.uint8)
    labels = photo % 12
    holed = np.where(generator.random(image_shape) < 0.1, np.float32(np.nan), image)
    signal, other = generator.standard_normal((2, length))
    trailing = call(moving, align="trailing")

    medians = (photo, 3, 1), (photo, 5, 1.5), (image, 3, 1), (image, 5, 1.3)
    for array, size, must in *medians, (photo, 15, 2), (photo, 151, 1):
        ours = call(moving, array, "median", size, border="nearest", dtype=array.dtype)
        name = f"median {size}x{size}, {array.dtype}"
        yield Job(name, ours, "cv2.medianBlur", call(cv2.medianBlur, array, size), must)
    for name, footprint in ("a disk of radius 7", disk(7)), ("31x31", np.ones((31, 31), bool)):
        ours = call(moving, labels, "mode", footprint=footprint)
        yield Job(f"mode in {name}", ours, "rank.modal", call(rank.modal, labels, footprint), 5)

    ours = call(moving, image, "mean", footprint=disk(50), border="mirror")
    theirs = call(cv2.filter2D, image, -1, np.float32(disk(50) / disk(50).sum()))
    yield Job("mean in a disk of radius 50", ours, "cv2.filter2D", theirs, 0.7, 0, 1e-5)
    ours, theirs = call(trailing, signal, "std", 252), call(bottleneck.move_std, signal, 252)
    yield Job("std of 252, float64", ours, "bottleneck.move_std", theirs, 1.2, 252, 1e-8)

    short = signal[:short_length].copy()
    ours, theirs = call(trailing, short, "median", 20), call(bottleneck.move_median, short, 20)
    yield Job("median of 20, short", ours, "bottleneck.move_median", theirs, 0.7, 20, 1e-15)
    series = pandas.Series(short)
    ours = call(trailing, series, "mean", 20)
    yield Job(
        "mean of 20, short Series",
        ours,
        "rolling",
        lambda: series.rolling(20).mean(),
        0.8,
        20,
        1e-12,
    )

    ours, theirs = (call(moving, photo, "max", 5, border=border) for border in ("reflect", "omit"))
    yield Job("5x5 uint8 maximum with a border", ours, 'ours with "omit"', theirs, 0.8)
    ours, theirs = call(trailing, signal, "argmax", 252), call(bottleneck.move_argmax, signal, 252)
    np.testing.assert_array_equal(251 - ours()[252:], theirs()[252:])
    yield Job("argmax of 252, float64", ours, "bottleneck.move_argmax", theirs, 1.5, 252, 252)
    left, right = pandas.Series(signal), pandas.Series(other)
    ours = call(trailing, signal, "corr", 60, other=other)
    yield Job(
        "correlation of 60, float64",
        ours,
        "rolling",
        lambda: left.rolling(60).corr(right),
        4,
        60,
        1e-8,
    )

    even = np.ascontiguousarray(image[: image_shape[0] // 5 * 5, : image_shape[1] // 5 * 5])
    theirs = call(cv2.resize, even, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
    ours = call(reduce_windows, even, "mean", 2.5)
    yield Job("mean of areas 2.5 wide", ours, "cv2.resize", theirs, 1, 0, 1e-5)

    weights = np.cos(np.linspace(-1.5, 1.5, image_shape[0], dtype=np.float32))
    field, by_row = xarray.DataArray(holed, dims=("y", "x")), xarray.DataArray(weights, dims="y")

    def coarsened():
        terms = field * by_row, field.notnull() * by_row
        total, weight = (each.coarsen(y=4, x=4, boundary="trim").sum() for each in terms)
        return total / weight

    ours = call(reduce_windows, holed, "mean", 4, weights=weights[:, None], skipna=True)
    yield Job("weighted 4x4 mean, skipping NaN", ours, "two of coarsen", coarsened, 10, 0, 1e-5)
    kernel = convolution.Gaussian2DKernel(1.0)
    ours = call(moving, holed, "mean", footprint=kernel.array, skipna=True)
    theirs = call(convolution.convolve, holed, kernel)
    yield Job("9x9 weighted mean, skipping NaN", ours, "astropy's convolve", theirs, 5, 4, 1e-5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other-shapes", action="store_true")
    parser.add_argument("-k", default="", help="keep the jobs whose names hold this")
    options = parser.parse_args()
    sizes = ((1237, 3011), 3_456_789, 900) if options.other_shapes else ((2048, 2048), 10**7, 1500)
    warnings.simplefilter("ignore")
    header("Beside the usual tool", "job", "ours, ms", "peer", "its ms", "speed-up", "must")
    for job in jobs(*sizes):
        if options.k not in job.name:
            continue
        result, expected = np.asarray(job.ours()), np.asarray(job.theirs())
        inside = tuple(slice(job.margin, size - job.margin) for size in expected.shape)
        np.testing.assert_allclose(result[inside], expected[inside], rtol=0, atol=job.tolerance)
        ours, theirs = measuring.race({"ours": job.ours, "peer": job.theirs}, LARGE, "cpu").values()
        speed_up = verdict(theirs / ours, theirs / ours >= job.must)
        row(job.name, f"{ours * 1e3:.3g}", job.peer, f"{theirs * 1e3:.3g}", speed_up, job.must)
    print(f"\n{measuring.machine('cpu')['machine']}")


if __name__ == "__main__":
    main()
