"""Time the rungs of lessons 7 and 9 on a GPU, each after a check, and print the lessons' tables."""

import functools
import json
import sys
from pathlib import Path

import numpy as np
from numba import cuda
from numba.extending import register_jitable

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))
import numba_pool as pool  # noqa: E402
from numba_pool import learn  # noqa: E402

TOGETHER = 4

# ---- Lesson 7: the maximum of 3 x 3 windows, stride 2, padding 1, with indices


@register_jitable
def clamp(position, size):
    return min(max(position, 0), size - 1)


@register_jitable
def better(value, index, best, winner):
    takes = (value > best) | (value != value)  # `|` evaluates both sides, where `or` would jump
    return (value if takes else best), (index if takes else winner)


@cuda.jit
def fixed_window_cuda(input, output, indices):
    _, height, width = input.shape
    point, plane = cuda.grid(1), cuda.blockIdx.y
    if point < output.shape[1] * output.shape[2]:
        out_row, out_column = point // output.shape[2], point % output.shape[2]
        top, left = clamp(2 * out_row - 1, height), clamp(2 * out_column - 1, width)
        best, winner = input[plane, top, left], top * width + left
        for down in range(-1, 2):
            row = clamp(2 * out_row + down, height)
            for across in range(-1, 2):
                column = clamp(2 * out_column + across, width)
                value = input[plane, row, column]
                best, winner = better(value, row * width + column, best, winner)
        output[plane, out_row, out_column] = best
        indices[plane, out_row, out_column] = winner


@cuda.jit(device=True)
def window_taps(point, height, width):
    """Give where a window's three rows start in the flat plane, and its three columns."""
    out_width = np.uint32((width + 1) >> 1)
    row = 2 * np.int32(np.uint32(point) // out_width)
    column = 2 * np.int32(np.uint32(point) % out_width)
    rows = max(row - 1, 0) * width, row * width, min(row + 1, height - 1) * width
    return rows, (max(column - 1, 0), column, min(column + 1, width - 1))


@cuda.jit
def flat_offsets(input, output, indices, planes, height, width, points):
    point, plane = cuda.grid(1), cuda.blockIdx.y
    if point < points:
        rows, columns = window_taps(point, height, width)
        base = plane * height * width
        winner = np.uint32(rows[0] + columns[0])
        best = input[np.uint32(base + winner)]
        for down in range(3):
            for across in range(3):
                index = np.uint32(rows[down] + columns[across])
                best, winner = better(input[np.uint32(base + index)], index, best, winner)
        output[np.uint32(plane * points + point)] = best
        indices[np.uint32(plane * points + point)] = winner


@cuda.jit
def several_planes(input, output, indices, planes, height, width, points):
    point, first_plane = cuda.grid(1), cuda.blockIdx.y * TOGETHER
    if point < points:
        rows, columns = window_taps(point, height, width)  # once, for all four planes
        best = cuda.local.array(TOGETHER, np.float32)
        winner = cuda.local.array(TOGETHER, np.uint32)
        for member in range(TOGETHER):  # all the loads come before any store
            base = min(first_plane + member, planes - 1) * height * width
            where = np.uint32(rows[0] + columns[0])
            value = input[np.uint32(base + where)]
            for down in range(3):
                for across in range(3):
                    index = np.uint32(rows[down] + columns[across])
                    value, where = better(input[np.uint32(base + index)], index, value, where)
            best[member], winner[member] = value, where
        for member in range(TOGETHER):
            if first_plane + member < planes:
                target = np.uint32((first_plane + member) * points + point)
                output[target], indices[target] = best[member], winner[member]


CUDA_RUNGS = {
    "1. a fixed window": fixed_window_cuda,
    "2. flat 32-bit offsets": flat_offsets,
    "3. four planes a thread": several_planes,
}


def launch_of(kernel, input, output, indices):
    """Give a rung's grid, block and arguments, for arrays of shape (planes, height, width)."""
    planes, height, width = input.shape
    points = output.shape[1] * output.shape[2]
    each = TOGETHER if kernel is several_planes else 1
    grid = (points + 127) // 128, (planes + each - 1) // each
    if kernel is fixed_window_cuda:
        return grid, 128, (input, output, indices)
    flat = input.ravel(), output.ravel(), indices.ravel()
    return grid, 128, (*flat, *map(np.int32, (planes, height, width, points)))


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


def time_the_ladder(copies=128):
    some = make_input((64, 112, 112))
    host, *expected = (np.tile(a, (copies, 1, 1)) for a in (some, *right_answer(some)))
    input, calls = cuda.to_device(host), {}
    for name in "0. the reference", *CUDA_RUNGS:
        results = tuple(cuda.to_device(blank) for blank in blank_results(host))
        if name in CUDA_RUNGS:
            grid, block, arguments = launch_of(CUDA_RUNGS[name], input, *results)
            calls[name] = functools.partial(CUDA_RUNGS[name][grid, block], *arguments)
        else:
            calls[name] = functools.partial(reference, input, results)
        calls[name]()
        for result, right in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result.copy_to_host(), right, name)
    return with_floor(calls, input, sum(a.nbytes for a in expected))


def reference(input, out):
    with pool.use_kernels("reference"):
        pool.max_pool2d(input, 3, 2, 1, return_indices=True, out=out)


# ---- Lesson 9: the mean of each plane. The kernels are the lesson's cells that are tagged "rung".


def time_the_means(planes, side):
    rungs = {"cuda": cuda, "np": np, "__name__": "lesson"}
    for cell in json.loads((ROOT / "notebooks" / "09_reductions.ipynb").read_bytes())["cells"]:
        if "rung" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), rungs)
    some = np.random.default_rng(0).random((64, side * side), np.float32)
    input = cuda.to_device(np.tile(some, (planes // 64, 1)))
    launches = {
        "0. a thread for each plane": rungs["thread_for_each"][planes // 128, 128],
        "1. a block and a tree": rungs["make_tree"](128)[planes, 128],
        "2. a warp and shuffles": rungs["warp_for_each"][planes // 4, 128],
    }
    expected, calls = np.tile(some.mean(axis=1, dtype=np.float64), planes // 64), {}
    for name, launch in launches.items():
        output = cuda.to_device(np.zeros(planes, np.float32))
        calls[name] = functools.partial(launch, input, output)
        calls[name]()
        np.testing.assert_allclose(output.copy_to_host(), expected, rtol=1e-5, err_msg=name)
    return with_floor(calls, input, output.nbytes)


def with_floor(calls, input, written):
    """Time the calls, and scale a copy, which reads and writes `input`, to the bytes they move."""
    copy = functools.partial(cuda.device_array_like(input).copy_to_device, input)
    times = learn.time_on_gpu(calls | {"the floor": copy})
    times["the floor"] *= (input.nbytes + written) / (2 * input.nbytes)
    return times


if __name__ == "__main__":
    if not learn.gpu_name():
        sys.exit("There is no GPU to time: that needs an NVIDIA card and numba-cuda.")
    for title, times in {
        "lesson 7": time_the_ladder(),
        "lesson 9, planes of 56 by 56": time_the_means(2**15, 56),
        "lesson 9, planes of 7 by 7": time_the_means(2**21, 7),
    }.items():
        print(f"\n{title}, in milliseconds on the {learn.gpu_name()}")
        for name, time in times.items():
            print(f"{name:28}{time:7.3f}")
