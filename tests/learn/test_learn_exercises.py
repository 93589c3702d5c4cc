"""Right answers pass however they are written, and wrong ones fail with a hint that fits.

An answer is a lesson's solution with some of its text replaced. On a GPU the right ones run there.
"""

import itertools
import re

import numpy as np
import pytest
from solutions import ATTEMPTS, CHECK, FOLDER, SOLUTIONS, answer, cells, load

from numba_pool import learn
from numba_pool.learn._exercises import COURSE


def rows(table, quick):
    """List a table's answers. After the first `quick` of an exercise, they are marked as slow."""
    return [
        pytest.param(
            exercise,
            row,
            id=f"{exercise}-{number}",
            marks=[] if number < quick else pytest.mark.slow,
        )
        for exercise, listed in table.items()
        for number, row in enumerate(listed)
    ]


NAN = " or value != value"
ROUND_UP = "((index + 1) * size + count - 1) // count"
INDEX = "index = cuda.grid(1)\n    if index < output.size:"
EVERY_THREAD = f"{INDEX} => for index in range(output.size):"
ONE_THREAD = f"{INDEX} => for index in range(output.size if cuda.grid(1) == 0 else 0):"
GRID_STRIDE = f"{INDEX} => for index in range(cuda.grid(1), output.size, cuda.gridsize(1)):"
FIRST_KERNEL = "if index < output.size:  # the last block has threads to spare"
FIVE_SHUFFLES = "for distance in 16, 8, 4, 2, 1:"
SHIFT = "    total = 0.0"
SCATTER = """thread = cuda.grid(1)
if thread < output.size:
    _, height, width = output.shape
    at = plane, row, column = thread // (height * width), thread // width % height, thread % width
    for y in range(row * stride, row * stride + size):
        for x in range(column * stride, column * stride + size):
            share = grad_output[at] * math.exp(input[plane, y, x] - output[at])
            cuda.atomic.add(grad_input, (plane, y, x), share)"""
WHOLE_WINDOWS = """for plane in prange(len(output)):
    for row in range(output.shape[1]):
        for column in range(output.shape[2]):
            at = plane, slice(row * stride, row * stride + size)
            at += (slice(column * stride, column * stride + size),)
            weights = np.exp(input[at] - output[plane, row, column])
            grad_input[at] += grad_output[plane, row, column] * weights"""
SCRATCH = """window = np.empty((size, size))
for plane in prange(len(output)):
    for row, column in np.ndindex(output.shape[1:]):
        window[:] = input[plane, row * stride :, column * stride :][:size, :size]
        output[plane, row, column] = stable_logsumexp(window, 0, 0, size)"""

ON_THE_GPU = "    pool_cuda[blocks, threads](cuda.to_device(image), output)\n"
SECOND_WAIT = "        cuda.syncthreads()  # all have read =>         # all have read"

LOAD_TILE = """tile = cuda.shared.array(16, np.float32)
row, t = cuda.blockIdx.x, cuda.threadIdx.x
tile[t] = input[row, t]
cuda.syncthreads()
"""
UP_SWEEP = """for stride in 1, 2, 4, 8:
    slot = 2 * stride * (t + 1) - 1
    if slot < 16: tile[slot] += tile[slot - stride]
    cuda.syncthreads()
"""
BRENT_KUNG = f"""{LOAD_TILE}{UP_SWEEP}for stride in 4, 2, 1:
    slot = 2 * stride * (t + 1) - 1
    if slot + stride < 16: tile[slot + stride] += tile[slot]
    cuda.syncthreads()
output[row, t] = tile[t]"""
BRENT_KUNG_WITH_TWO_BARRIERS = BRENT_KUNG.replace(
    "    if slot", "    cuda.syncthreads()\n    if slot"
)
BLELLOCH = f"""{LOAD_TILE}{UP_SWEEP}if t == 0: tile[15] = 0
for stride in 8, 4, 2, 1:
    cuda.syncthreads()
    slot = 2 * stride * (t + 1) - 1
    if slot < 16: tile[slot - stride], tile[slot] = tile[slot], tile[slot] + tile[slot - stride]
cuda.syncthreads()
output[row, t] = tile[t] + input[row, t]"""


def search(axis, number):
    """Make the capstone's gather look through the windows along one axis, up to its own."""
    indent = "    " * (2 + number)
    return (
        f"covering({axis}, size, stride, outputs.shape[{number}]): => "
        f"range(min({axis} // stride + 1, outputs.shape[{number}])):\n"
        f"{indent}if out_{axis} * stride + size <= {axis}: continue",
    )


# For each exercise: edits, and last what the verdict must say.
WRONG = {
    "window_count": [
        ("2 * padding => padding", "both ends"),
        (" + 1 => ", "first window takes"),
        ("// stride => / stride", "not integers.*with //"),
        ("return math.ceil((size + 2 * padding - kernel) / stride) + 1", "Round down"),
    ],
    "adaptive_max": [
        (f"{ROUND_UP} => (index + 1) * size // count", r"result\[0\] is 1, and .*round"),
        (f"{ROUND_UP} => int(np.ceil((index + 1) * (size / count)))", "Stay in integers"),
        ("index * size // count => int(index * (size / count))", "Stay in integers"),
        (f"{ROUND_UP} => start + -(-size // count)", "round the start down"),
        ("row[start:stop].max() => row[start:stop].max(initial=0)", "not from 0"),
        ("row.dtype => int", "negative|lowest|fraction"),
        ("return output => pass", "returned None"),
        ("return output => return output[1:]", r"not numbers of shape \(3,\)"),
        ("return output => row[0] = 0; return output", "row was changed"),
    ],
    "thread_number": [
        ("cuda.blockDim.x => 4", "blockDim.x"),
        ("cuda.blockDim.x => cuda.gridDim.x", "blockDim.x"),
        ("for i in range(output.size): output[i] = i", "writes 4 elements"),
        (
            "cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x => "
            "cuda.threadIdx.x * cuda.gridDim.x + cuda.blockIdx.x",
            "its own number is 1",
        ),
        ("cuda.blockIdx.x => cuda.blockIdx", r"on line 14, in thread_number.*need \.x"),
        ("output[cuda.grid()] = 0", r"cuda.grid\(1\) and"),
        ("cuda.threadIdx => cuda.threadidx", "capitals"),
        ("cuda.blockIdx => blockIdx", r"write cuda\.blockIdx"),
        ("output[grid(1)] = 0", r"write cuda\.grid"),
        ("output[0] = sqrt(4)", r"write math\.sqrt"),
        ("output[0] = indx", "Check the spelling"),
        ("output[index] = index => output = index", r"assigns to output\["),
    ],
    "subsample": [
        ("point // output.shape[1] => point // input.shape[1]", "width is the output's"),
        ("point < output.size => point < input.size", "spare thread"),
        ("// output.shape[1] => / output.shape[1]", "Divide with //"),
    ],
    "guard": [
        ("< output.size => <= output.size", "spare thread"),
        ("< output.size => < output.size - 1", "never written.*Thread i takes"),
        ("2 * input[index] => 2 * int(input[index])", "floats of 32 bits"),
        (EVERY_THREAD, "thread 0 of block 0 writes 8 elements.*no other"),
        (ONE_THREAD, "thread 0 of block 0 writes 8 elements"),
        ("< output.size => < output.shape", "a shape has one for each axis"),
    ],
    "first_kernel": [
        ("index < output.size => True", r"thread 1 of block 1 reads input\[11\].*spare"),
        ("cuda.grid(1) => cuda.threadIdx.x", r"both write output\[0\].*uses cuda.blockIdx"),
        (f"{FIRST_KERNEL} => for index in range(output.size):", "writes 4 elements"),
        (
            f"{FIRST_KERNEL} => for index in range(output.size):",
            "output[index] = best => if index == cuda.grid(1): output[index] = best",
            "reads 8 elements.*no other",
        ),
        ("index * stride => index * size", r"out of bounds.*input\[i \* stride\]"),
        ("range(1, size) => range(1, size - 1)", r"having read input\[2\]\n.*size - 1\]"),
        ("range(1, size) => range(1, size + 1)", r"out of bounds.*size - 1\]"),
        ("range(1, size) => range(1, min(size, 3))", "long windows.*size - 1"),
        ("= input[start]  => = max(input[start], 0) ", "is 0, and should be -3.*not from 0"),
        ("= input[start]  => = max(input[start], -3.4e38) ", "may not be low enough"),
        ("= input[start]  => = max(input[start], output[index]) ", "starts uninitialised"),
        (f"{NAN} =>  ", "should be nan.*value != value"),
        ("= value\n => = value\n            best = max(best, value)\n", "passes over it"),
        ("= best\n => = input[start] = best\n", "input was changed"),
        ("size, stride) => size)", r"takes \(input, output, size\).*size, stride\)"),
        ("size, stride) => size, stride, start=0)", "parameters do not fit"),
        ("pass", "never written.*Thread i takes"),
        ("output[index] = best =>     output[index] = best", "after the loop"),
        ("    output[index] = best => output[index] = best", "Check its indent"),
    ],
    "own_launch": [
        ("cuda.to_device(image) => image", "given a NumPy array as image.*at every launch"),
        (".copy_to_host() => ", "still on the GPU"),
        ("return output.copy_to_host() => output.copy_to_host()", "returned None"),
        ("return output => output.copy_to_host(); return output", "from the GPU 2 times"),
        ("+ threads - 1) // threads => ) // threads + (output.size < 99)", "never written.*round"),
        ("+ threads - 1) // threads => ) // threads + 1", "1 block with nothing to do"),
        (
            "(output.size + threads - 1) // threads => output.size // 256 + 1",
            "threads = 128 => threads = 256",
            "1 block with nothing to do",
        ),
        ("[blocks, threads] => .forall(output.size // 2, 32)", "never written"),
        ("- 1) // threads => - 1) / threads", "grid must be an int.*in integers"),
        ("[blocks, threads] => [1, -(-output.size // 32) * 32]", "would refuse.*at most 1,024"),
        ("[blocks, threads] => [threads, blocks]", "a block has 1 thread.*multiple"),
        ("[blocks, threads] => ", "without a grid and a block"),
        ("@cuda.jit\n => ", "Only a function under @cuda.jit"),
        (", image.dtype)  => , np.int32) ", "floats of 32 bits"),
        ("width // 2) => (width + 1) // 2)", "out of bounds.*rounded down"),
        ("if point < output.size: => if True:", "out of bounds.*a guard"),
        ("point = cuda.grid(1) => point = [cuda.grid(1)][0]", "makes a list"),
        ("cuda.to_device(image) => cuda.device_array_like(image)", "held before the launch"),
        ("cuda.to_device(image) => cuda.to_device(image + 1)", "worked out on the host"),
        ("cuda.to_device(image) => cuda.to_device(image) * 1", "Only a kernel can compute"),
        ("threads = 128 => threads = cuda.blockDim.x", "no cuda.blockDim outside a kernel"),
        (f"{ON_THE_GPU} =>     while True:\n    {ON_THE_GPU}", "more than 16 launches"),
        (
            "if point < output.size: => for point in range(point, output.size, cuda.gridsize(1)):",
            "[blocks, threads] => [1, 1]",
            "writes 6 elements",
        ),
        ("return image.reshape(2, 2, 3, 2).max(axis=(1, 3))", "not a copy of what a kernel wrote"),
    ],
    "planes": [
        ("cuda.blockIdx.y => cuda.threadIdx.y", "both write.*blockIdx.y"),
        ("cuda.grid(1) => cuda.threadIdx.x", "both write"),
        ("output.shape[1] => output.size", "spare thread"),
        ("if index < output.shape[1]: => for index in range(output.shape[1]):", "writes 4 elem"),
        ("[plane, 2 * index + 1] => [2 * index + 1]", "an index for each of its axes"),
        ("output.shape[1] => output.shape[0]", "never written.*check the guard"),
    ],
    "tiles": [
        ("column, row = => row, column =", "differ in column"),
        (" and column < output.shape[1] => ", "spare thread"),
        ("row // 2, column // 2 => row % 2, column // 2", r"input\[row // 2"),
    ],
    "grid_stride": [
        ("cuda.gridsize(1) => cuda.blockDim.x", "gridsize"),
        ("cuda.gridsize(1) => 1", "gridsize"),
        (
            "range(cuda.grid(1), output.size, cuda.gridsize(1)) => "
            "range(cuda.grid(1) * each, min(cuda.grid(1) * each + each, output.size))",
            "    for index =>     each = -(-output.size // cuda.gridsize(1))\n    for index",
            "side by side.*grid-stride",
        ),
    ],
    "any_grid": [
        ("threads_down): => output.shape[0]):", "too few threads down.*gridsize"),
        ("threads_across, threads_down = => threads_down, threads_across =", "Both give x, then y"),
        ("first_column, first_row = => first_row, first_column =", "differ in column"),
        ("cuda.gridsize(2) => cuda.blockDim.x, cuda.blockDim.y", "gridsize"),
        ("cuda.gridsize(2) => 1, 1", "writes 4 elements.*gridsize"),
        ("/ 4 => / 2", "2 times what it should be"),
        ("/ 4 => // 4", "fractions are lost"),
        (
            "upper + lower) => upper + lower + (column > 3))",
            r"having read input\[0, 8\], input\[0, 9\], input\[1, 8\], input\[1, 9\]\n",
        ),
    ],
    "winner": [
        ("value > best => value >= best", "use >, not >="),
        ("window[0], 0 => -np.inf, -1", "first element as the winner"),
        ("return np.argmax(window)", "last NaN wins"),
        ("return position => return best", "not integers.*position"),
        ("window[0], 0 => -3.4e38, 0", "first element as the winner"),
    ],
    "unpool": [
        ("0 <= index < => index <", "negative index.*0 <= index"),
        ("< output.size => < values.size", "goes to output"),
        ("< output.size => <= output.size", "out of bounds.*0 <= index"),
        ("indices[thread] => min(max(indices[thread], 0), 7)", "do not move it"),
        ("thread < values.size => thread < output.size", "spare thread.*shape of values"),
        ("= values[thread] => = values[index]", r"out of bounds.*values\[i\] goes to"),
    ],
    "indices": [
        ("value > best => value >= best", r"ties.*indices\[0, 0\] is 5, and should be 1"),
        ("input.shape[1] => input.shape[0]", "not square.*whole input"),
        ("row * width + column => (row - top) * size + column - left", "whole input"),
        ("input[top, left], top * width + left => -1e38, -1", "a window of -inf.*index and all"),
        (f"{NAN} =>  or (value != value and best == best)", "last NaN wins"),
        ("indices[out_row, out_column] = winner => pass", r"indices\[0, 0\] was never written"),
    ],
    "count_wins": [
        (
            "cuda.atomic.add(counts, indices[window], 1) => counts[indices[window]] = 1",
            "both write.*cuda.atomic.add",
        ),
        ("indices[window], 1 => window, 1", "adds 1 to the element"),
        (
            "if window < indices.size: => for window in range(indices.size * (window == 0)):",
            "share",
        ),
        ("(counts, indices[window], 1) => (counts[indices[window]], 1)", "index apart"),
        ("cuda.atomic => counts[indices[window]] = cuda.atomic", "returns the old value"),
    ],
    "covering": [
        ("stride + 1, 0) => stride + 1, -9)", "clamp both ends"),
        (", count) => , 99)", "clamp both ends"),
        ("stride + 1, 0) => stride, 0)", "Solve for i"),
        ("position // stride => position / stride", "Use //"),
        ("(position - size) // stride => int((position - size) / stride)", "even below 0"),
    ],
    "gather": [
        ("// stride + 1, 0) => // stride + 1, -9)", "negative index.*clamp both ends"),
        (", grad_output.size) => , 99)", "out of bounds.*clamp both ends"),
        ("(position - size) // stride + 1 => position // stride", "Solve for i"),
        ("total / size => total", "2 times what it should be"),
        ("total / size => total // size", "fractions are lost"),
        ("grad_input[position] = => if total: grad_input[position] =", "never written.*no window"),
        ("grad_input[position] = => grad_input[position] +=", "starts uninitialised"),
        (
            "grad_input[position] = total / size => "
            "grad_input[position] = 0; cuda.atomic.add(grad_input, position, total / size)",
            "needs no atomics",
        ),
        *[
            (
                f"in range(first, stop): => in range({windows}):",
                "total += grad => if first <= window < stop: total += grad",
                "iterations for each element of grad_input.*Do not search",
            )
            for windows in ("grad_output.size", "stop", "first, grad_output.size")
        ],
    ],
    "coalesce": [
        (
            "        best = input[ => "
            "        column, channel = thread % width, thread // width % channels\n"
            "        best = input[",
            "the result is right, but only .*of the bytes",
        ),
        ("thread // channels % width => thread // channels", "out of bounds.*Unravel"),
        ("if thread < output.size: => for thread in range(output.size):", "writes 64 elements"),
    ],
    "reverse": [
        ("cuda.syncthreads() => pass", "Put cuda.syncthreads"),
        ("cuda.syncthreads() => cuda.syncthreads", r"without calling it, on line \d+.*brackets"),
        ("cuda.syncthreads() => cuda.syncwarp", "names cuda.syncwarp without calling it"),
        ("cuda.syncthreads() => __syncthreads()", r"write cuda\.syncthreads"),
        ("tile[thread] = => tile[index] =", "count from cuda.threadIdx"),
        ("7 - thread => 8 - thread", "long enough"),
        ("np.float32 => np.int32", "floats of 32 bits"),
        ("tile[7 - thread] => input[index ^ 7]", "reads 2 elements.*change hands"),
        ("output[cuda.grid(1) ^ 7] = input[cuda.grid(1)]", "result is right.*change hands"),
        ("shared.array => local.array", "a local array is one thread"),
        ("(8, np.float32) => (8)", "a shape and a type"),
    ],
    "banks": [
        ("(32, 33) => (32, 34)", "32 bank conflicts.*odd"),
        ("(32, 33) => (33, 32)", "992 bank conflicts"),
        ("output[y, x] = tile[x, y] => output[x, y] = tile[y, x]", "bytes fetched for output"),
        ("tile[x, y] => tile[y, x]", r"input\[column, row\]"),
    ],
    "halo": [
        (" and index + 8 < input.size => ", "out of bounds.*as far as input goes"),
        ("if index < input.size => if index < output.size", "may still have to load"),
        ("index + 8 < => index + 8 <=", "out of bounds.*as far as input goes"),
        ("array(9, => array(8,", "long enough"),
        ("tile[thread + 1] => input[index + 1]", "2 times from global memory"),
        ("cuda.syncthreads() =>     cuda.syncthreads()", "out of any `if`"),
    ],
    "shared_tile": [
        ("cuda.syncthreads() => pass", r"reads tile\[1\].*Put cuda.syncthreads"),
        ("BLOCK + size - 1, input => BLOCK, input", r"reads tile\[16\].*halo"),
        ("tile[thread + tap] => input[first + thread + tap]", "the goal is once"),
        ("array(TILE => array(BLOCK + size - 1", "not a constant"),
        ("range(thread, min => range(thread * 99, min", "first), BLOCK => first), 1", "reads 18 "),
        (
            "cuda.syncthreads() => if first + thread < output.size: cuda.syncthreads()",
            "ragged grid.*same cuda.syncthreads",
        ),
        ("tile[thread + tap] => tile[first + thread + tap]", "Count slots from"),
    ],
    "clamp_row": [
        ("max(2 * index - 1, 0) => 2 * index - 1", "negative index.*Clamp each tap"),
        ("input.size - 1 => input.size", "out of bounds.*Clamp each tap"),
        ("input[left] => input[left] if index else -math.inf", "makes 2 reads"),
        (
            "        output[index] = max(input[left], => "
            "        if index:\n            first = input[left]\n"
            "        else:\n            first = input[0]\n"
            "        output[index] = max(first,",
            "different branches.*outside any `if`",
        ),
    ],
    "clamp": [
        ("max(centre_column + across, 0) => centre_column + across", "column separately|Clamp a"),
        ("height - 1) => height)", "out of bounds.*Clamp a tap's row"),
        ("width - 1) => width)", "Clamp"),
        (
            "input[row * width + column] => "
            "input[row * width + column] if column == centre_column + across else best",
            "the result is right, but thread . of block 0 makes 7 reads",
        ),
        ("best = value if => best = input[row * width + column] if", "Read each tap once"),
        ("(value > best) | (value != value) => value > best | value != value", "bind more tightly"),
    ],
    "random_edges": [
        ("rng.permutation(steps) => steps", "1 of the 6 ways.*Shuffle"),
        ("rng.permutation(steps) => np.roll(steps, rng.integers(count))", "4 of the 6 ways"),
        ("rng.permutation(steps) => np.random.permutation(steps)", "from `rng`"),
        ("rng.permutation(steps) => rng.choice(steps, count)", "do not run from 0 to 6"),
        ("[: size % count] += 1 => [0] += size % count", "has length 3"),
    ],
    "region_max": [
        ("edges[index + 1] => edges[index + 1] + 1", "but not including"),
        ("edges[index + 1] => edges[index + 1] - 1", "but not including"),
        ("index < output.size => index < edges.size", "spare thread"),
        (EVERY_THREAD, "writes 4 elements"),
        ("edges[index + 1] => min(edges[index + 1], edges[index] + 3)", "long regions"),
    ],
    "fractional_max": [
        (" - int(sample * step) => ", r"int\(u \* step\)"),
        ("size) / (count => size) // (count", r"int\(u \* step\)"),
        ("samples[plane, 1] => samples[plane, 0]", r"\[plane, 1\] for columns"),
        ("samples[plane, 1] => samples[0, 1]", "samples of its own"),
        ("index == count - 1 => False", "With one window"),
        (f"{NAN} => ", "value != value"),
    ],
    "partial_sums": [
        ("cuda.blockDim.x => 4", "every cuda.blockDim.x-th"),
        ("input.shape[1] => input.size", r"up to input.shape\[1\]"),
        ("output[plane, thread] = => if total: output[plane, thread] =", "still writes"),
    ],
    "tree_max": [
        ("        cuda.syncthreads() =>         pass", "race.*Put cuda.syncthreads"),
        ("        cuda.syncthreads() =>             cuda.syncthreads()", "out of any `if`"),
        ("8, 4, 2, 1 => 8, 4, 2", "must reach slot 0"),
        ("thread < half => thread < 8", "race.*slot that is changing"),
        ("if thread == 0: => if True:", "both write.*Only thread 0"),
        ("= tile[0] => = max(input[row])", "reads 16 elements"),
        (
            "8, 4, 2, 1 => range(15, 0, -1)",
            "thread < half => thread == half - 1",
            "thread + half => half",
            "in 16 rounds.*half of the threads",
        ),
        ("thread < half => thread <= half", "out of bounds.*t < half"),
    ],
    "warp_max": [
        ("16, 8, => 8,", "must reach lane 0"),
        ("shfl_down_sync => shfl_up_sync", "shuffle down"),
        ("            best = max =>             if lane < distance: best = max", "undefined value"),
        ("if lane == 0 => if cuda.threadIdx.x == 0", "never written.*lane 0"),
        (f"{FIVE_SHUFFLES} => for distance in range(31, 0, -1):", "31 shuffles"),
        ("row < output.size => True", "spare thread"),
        (
            "max(best, cuda => (lambda other: best if best > other else other)(cuda",
            "            best = ( =>             if lane < distance: best = (",
            "undefined value",
        ),
        ("(EVERY_LANE, best => (best", "a mask, a value and a distance"),
        ("(EVERY_LANE, best => (32, best", "For all 32 it is"),
    ],
    "count_positive": [
        ("> 0  => >= 0 ", "0 is not positive"),
        ("laneid == 0 => laneid == 1", "never written.*lane 0"),
        ("cuda.popc(ballot) => ballot", "counts the bits"),
        (" == 0 and index < input.size =>  == 0", "spare.*the shape of input"),
        ("index < input.size and input[index] => input[index]", "spare.*the shape of input"),
        ("input[index] > 0 => input[index] > 1", "ballot_sync gives"),
        (
            "cuda.ballot_sync(EVERY_LANE, positive) => np.int32(positive)\n    "
            f"{FIVE_SHUFFLES} ballot += cuda.shfl_down_sync(-1, ballot, distance)",
            "cuda.popc(ballot) => ballot",
            "5 shuffles.*ballot_sync",
        ),
        ("index < input.size and input[index] => input[min(index, input.size - 1)]", "say no"),
        ("(EVERY_LANE, positive) => (positive)", "a mask and a condition"),
    ],
    "global_average": [
        ("cuda.syncthreads() => cuda.syncwarp()", "Put cuda.syncthreads"),
        ("cuda.blockDim.x // 32 => 8", "starts uninitialised"),
        ("array(8 => array(4", "eight warps.*long enough"),
        ("array(8 => array(cuda.blockDim.x // 32", "not a constant"),
        ("/ input.shape[1] => / cuda.blockDim.x", "4 times what it should be"),
        (
            "if cuda.threadIdx.x == 0: output[cuda.blockIdx.x] = input[cuda.blockIdx.x].mean()",
            "share",
        ),
        (
            "tile = cuda.shared.array(256, np.float32)\n"
            "plane, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x\n"
            "tile[thread] = input[plane, thread::threads].sum()\ncuda.syncthreads()\n"
            "if thread == 0: output[plane] = tile[:threads].sum() / input.shape[1]",
            "passes 32 sums.*with shuffles",
        ),
        ("sums[thread // 32] => sums[thread % 32]", "one slot, cuda.threadIdx.x // 32"),
    ],
    "prefix_sum": [
        (SECOND_WAIT, "race.*slot that is changing"),
        ("1, 2, 4, 8 => 1, 2, 4", "twice as many"),
        ("thread >= distance => thread > distance", "t >= distance"),
        (f"{LOAD_TILE}output[row, t] = tile[: t + 1].sum()", "reads 13 different slots"),
        ("thread >= distance => True", "negative index.*no slot that far back"),
        (
            "output[cuda.blockIdx.x, cuda.threadIdx.x] = input[0, : cuda.threadIdx.x + 1].sum()",
            "reads 2",
        ),
        (
            "in 1, 2, 4, 8 => in range(1, 16)",
            "] = total\n        c => ] = input[row, thread]\n        c",
            "13 different slots",
        ),
    ],
    "long_scan": [
        ("scan_on_gpu(totals) => totals", "lacks the sum of all the blocks before"),
        ("scan_on_gpu(totals) => cuda.to_device(totals.copy_to_host().cumsum())", "on the host"),
        ("blocks > 1 => 1 < blocks <= BLOCK", "Scan them as you scan the input"),
        ("device_array(blocks, => device_array(1,", "an element for each block"),
    ],
    "sliding_max": [
        ("            if index < output.size:\n     => ", "out of bounds.*fewer windows"),
        ("index + size - 1] => index + size - 2]", "suffix of one segment"),
        ("larger(output[index], prefix) => max(output[index], prefix)", "for the merge too"),
        ("suffix = input[last] => suffix = 0.0", "not from 0"),
        (
            "for i in range(cuda.grid(1) * size, min(cuda.grid(1) * size + size, output.size)):\n"
            "    output[i] = input[i]\n"
            "    for value in input[i : i + size]: output[i] = larger(output[i], value)",
            "long windows.*Scan each segment once",
        ),
    ],
    "convolution": [
        ("min(6, image.shape[1] - left) => 4", r"reads tile\[0, 4\].*who loads each"),
        ("min(6, image.shape[0] - top) => 6", "out of bounds.*as far as image goes"),
        ("weights[down, across] => weights[across, down]", r"weights\[i, j\]"),
        ("tile[y + down, x + across] => image[top + y + down, left + x + across]", "goal is once"),
    ],
    "matrix_product": [
        (SECOND_WAIT, "race.*slot that is changing"),
        ("right_tile[k, x] => right_tile[x, k]", "over every k"),
        ("row < height and start + x => start + x", "out of bounds.*guards of its own"),
        ("left_tile[y, k] => left[row, start + k]", "reads .* elements"),
        (
            "left[row, start + x] if row < height and start + x < depth else 0 => "
            "left[min(row, height - 1), min(start + x, depth - 1)]",
            "goal is once",
        ),
    ],
    "histogram": [
        ("bins[slot] = 0 => pass", "uninitialised.*set to 0"),
        ("bins[slot] = 0 => bins[slot] += 0", "uninitialised.*set to 0"),
        ("cuda.syncthreads()  # every bin => # every bin", "Put cuda.syncthreads"),
        ("cuda.syncthreads()  # every thread => # every thread", "race.*Put cuda.syncthreads"),
        ("cuda.atomic.add(bins, values[index], 1) => bins[values[index]] += 1", "race.*atomically"),
        ("cuda.atomic.add(counts, slot, bins[slot]) => counts[slot] += bins[slot]", "race.*blocks"),
        ("BINS, cuda.blockDim.x => BINS, 32", "more bins than threads"),
        ("add(bins, values => add(counts, values", "result is right.*goal is once"),
    ],
    "softmax_merge": [
        ("maximum == -math.inf => False", "Two empty states"),
        ("total *= math.exp(largest - maximum) => pass", "rescale both"),
        ("exp(largest - maximum) => exp(largest) / np.float64(math.exp(maximum))", "below 0"),
    ],
    "softmax": [
        ("shfl_xor_sync => shfl_down_sync", "Every lane needs"),
        ("= -math.inf, 0.0 => = 0.0, 0.0", "very negative.*start the maximum from -inf"),
        (
            "        for distance in => "
            "        for value in input[row, lane::32]: largest = max(largest, value)\n"
            "        for distance in",
            "3 times, and the goal is twice",
        ),
    ],
    "row_order": [
        ("+= input[row + tap => = input[row + tap", "is the sum of"),
        (
            "for row, column in np.ndindex(output.shape):\n"
            "    output[row, column] = input[row : row + size, column].sum()",
            "result is right.*innermost loop",
        ),
    ],
    "logsumexp_cpu": [
        (f"{SHIFT} =>     largest = 0.0\n{SHIFT}", "large.*exp overflows"),
        (f"{SHIFT} =>     largest = plane[top, left]\n{SHIFT}", "maximum of this very window"),
        (f"{SHIFT} =>     largest = plane[row, column]\n{SHIFT}", "maximum of this very window"),
        (f"{SHIFT} =>     largest = plane.max()\n{SHIFT}", "maximum of this very window"),
        ("largest = plane[top, left] => largest = 0.0", "must not start from 0"),
        ("largest = plane[top, left] => largest = -1e30", "lowest"),
        ("return largest + math => return math", r"log\(sum\(exp"),
        (SCRATCH, "race.*put in window.*Make it in the loop"),
    ],
    "logsumexp_cuda": [
        ("thread // width % height => thread // width", "planes.*out of bounds.*Unravel"),
        (f"{SHIFT} =>     largest = plane[top, left]\n{SHIFT}", "maximum of this very window"),
        (
            "thread // width % height, thread % width => thread % height, thread // height % width",
            "not in one row.*last axis",
        ),
        (
            "thread // (height * width), thread // width % height, thread % width => "
            "thread % _, thread // _ // width, thread // _ % width",
            "not in one row",
        ),
        ("@register_jitable\ndef stable => def stable", "no decorator"),
    ],
    "logsumexp_backward_cpu": [
        ("grad_input[plane, row, column] = => grad_input[0, row, column] +=", "race.*prange"),
        (WHOLE_WINDOWS, "prange(len => range(len", "row in range => row in prange", "race.*prange"),
        ("gradients[out_row, out_column] * weight => weight", r"grad_output \* exp"),
        (*search("column", 1), "many windows in a row.*Do not search"),
    ],
    "logsumexp_backward_cuda": [
        ("pass", "never written.*the sum"),
        ("total += gradients => total = gradients", "overlapping.*the sum"),
        (
            "value - outputs[out_row, => value) / np.float64(1) / math.exp(outputs[out_row,",
            "overflows",
        ),
        (", windows)) => , 99))", "clamp their range"),
        (*search("column", 1), "many windows in a row.*Do not search"),
        (*search("row", 0), "many windows in a column.*Do not search"),
        (
            SCATTER,
            "cuda.atomic.add(grad_input, (plane, y, x), share) => grad_input[plane, y, x] += share",
            "writes 4 elements",
        ),
        (
            SCATTER,
            "if thread < output.size: => for thread in range(output.size * (thread == 0)):",
            "share",
        ),
    ],
}

RIGHT = {
    "window_count": ["return len(range(0, size + 2 * padding - kernel + 1, stride))"],
    "adaptive_max": [
        "row[start:stop].max() => max(row[start:stop])",
        "return [row[i * len(row) // count : -(-(i + 1) * len(row) // count)].max() "
        "for i in range(count)]",
        f"{ROUND_UP} => math.ceil((index + 1) * size / count)",
    ],
    "thread_number": ["output[cuda.grid(1)] = cuda.grid(1)"],
    "subsample": [
        "output[row, column] = => output.flat[point] =",
        "row, column = divmod(cuda.grid(1), output.shape[1])\n"
        "if row < len(output): output[row][column] = input[::2, ::2][row, column]",
    ],
    "guard": [GRID_STRIDE, "2 * input[index] => input[index] + input[index]"],
    "first_kernel": [
        "i = cuda.grid(1)\nif i >= len(output): return\noutput[i] = -np.inf\n"
        "for value in input[i * stride : i * stride + size]:\n"
        "    if math.isnan(value):\n        output[i] = value\n        break\n"
        "    output[i] = max(output[i], value)",
        "input, output, size, stride): => "
        "x, y, k, s):\n    input, output, size, stride = x, y, k, s",
        "cuda.grid(1) => cuda.gridsize(1) - 1 - cuda.grid(1)",
    ],
    "own_launch": [
        "[blocks, threads] => .forall(output.size)",
        "@cuda.jit\ndef in_2d(image, output):\n    column, row = cuda.grid(2)\n"
        "    if row < len(output) and column < output.shape[1]:\n"
        "        output[row, column] = window_max(image, row, column)\n"
        "result = np.empty_like(image[1::2, 1::2], order='C')\n"
        "output, grid = cuda.to_device(result), [math.ceil(n / 8) for n in result.shape[::-1]]\n"
        "in_2d[tuple(grid), (8, 8)](cuda.to_device(image), output)\n"
        "cuda.synchronize()\noutput.copy_to_host(result)\nreturn result",
    ],
    "planes": ["plane, index = cuda.blockIdx.y, cuda.grid(1) => index, plane = cuda.grid(2)"],
    "tiles": ["row // 2, column // 2 => row >> 1, int(column / 2)"],
    "grid_stride": [
        "i = cuda.grid(1)\nwhile i < output.size:\n    output[i] = input[2 * i : 2 * i + 2].sum()\n"
        "    i += cuda.blockDim.x * cuda.gridDim.x"
    ],
    "any_grid": [
        "(x, y), (across, down) = cuda.grid(2), cuda.gridsize(2)\n"
        "for point in range(y * across + x, output.size, across * down):\n"
        "    r, c = divmod(point, output.shape[1])\n"
        "    output[r, c] = input[2 * r : 2 * r + 2, 2 * c : 2 * c + 2].mean()",
        "(upper + lower) / 4 => 0.25 * upper + 0.25 * lower",
    ],
    "winner": [
        "return np.flatnonzero(window != window)[-1] if any(window != window) else window.argmax()"
    ],
    "unpool": [
        "i = cuda.grid(1)\nif i < output.size and i < values.size and indices[i] in range(8):\n"
        "    output[indices[i]] = values[i]"
    ],
    "indices": ["best, winner = input[top, left], => best, winner = -math.inf,"],
    "count_wins": [
        "cuda.atomic.add(counts, indices[window], 1) => "
        "cuda.atomic.sub(counts, indices[window], -1)"
    ],
    "covering": [
        "hits = [i for i in range(count) if 0 <= position - i * stride < size]\n"
        "return [hits[0], hits[-1] + 1] if hits else [0, 0]"
    ],
    "gather": [
        "p = cuda.grid(1)\nif p < grad_input.size:\n    grad_input[p] = 0\n"
        "    for tap in range(size):\n        i, rest = divmod(p - tap, stride)\n"
        "        if rest == 0 and 0 <= i < grad_output.size:\n"
        "            grad_input[p] += grad_output[i] / size"
    ],
    "coalesce": [
        "row = thread // channels // width => "
        "row, column = thread // channels % _, thread // channels // _"
    ],
    "reverse": [
        "tile[7 - thread] => tile[-1 - thread]",
        "output[cuda.grid(1)] = cuda.shfl_xor_sync(0xFF, input[cuda.grid(1)], 7)",
    ],
    "banks": [
        ("(32, 33) => (32, 32)", "tile[y, x] => tile[y, x ^ y]", "tile[x, y] => tile[x, y ^ x]")
    ],
    "halo": [
        "thread == 0 and index + 8 < input.size:\n        tile[8] = input[index + 8] => "
        "thread == 7 and index < output.size:\n        tile[8] = input[index + 1]"
    ],
    "shared_tile": [
        "min(BLOCK + size - 1, => min(TILE,",
        "tile = cuda.shared.array(32, np.float64)\nt, i = cuda.threadIdx.x, cuda.grid(1)\n"
        "if i < input.size: tile[t] = input[i]\n"
        "if t == 0:\n    for k in range(16, 15 + size):\n"
        "        if i + k < input.size: tile[k] = input[i + k]\n"
        "cuda.syncthreads()\nif i < output.size: output[i] = tile[t : t + size].sum() / size",
    ],
    "clamp_row": ["max(2 * index - 1, 0) => 2 * index - (index > 0)"],
    "clamp": [
        "input[centre_row * width + centre_column] => -np.inf",
        "max(centre_row + down, 0) => abs(centre_row + down)",
    ],
    "random_edges": [
        "while True:\n    steps = size // count + (rng.random(count) < size % count / count)\n"
        "    if steps.sum() == size: return [0, *steps.cumsum()]"
    ],
    "region_max": [GRID_STRIDE, "range(edges[index], => range(edges[index] + 1,"],
    "fractional_max": [
        "top = window_start(row, => top = intervals.fractional_start(row,",
        "int((index + sample) * step) => int(math.floor(index * step + sample * step))",
    ],
    "partial_sums": [
        "p, t = cuda.blockIdx.x, cuda.threadIdx.x\n"
        "output[p, t] = input[p, t :: output.shape[1]].sum()"
    ],
    "tree_max": [
        "tile[thread] = max(tile[thread], tile[thread + half]) => "
        "if tile[thread + half] > tile[thread]: tile[thread] = tile[thread + half]",
        (
            "8, 4, 2, 1 => 1, 2, 4, 8",
            "thread < half => thread % (2 * half) == 0",
        ),
    ],
    "warp_max": [("shfl_down_sync => shfl_xor_sync", "lane == 0 => lane == 31")],
    "count_positive": [
        "index = cuda.grid(1)\nif index < input.size:\n"
        "    count = cuda.popc(cuda.ballot_sync(-1, input[index] > 0))\n"
        "    if index % 32 == 0: output[index // 32] = count"
    ],
    "global_average": [
        "    if thread == 0:\n        for warp in range(1, cuda.blockDim.x // 32):\n"
        "            total += sums[warp]\n => "
        "    if thread < 8:\n"
        "        total = sums[thread] if thread < cuda.blockDim.x // 32 else np.float32(0)\n"
        "        for distance in 4, 2, 1: total += cuda.shfl_down_sync(0xFF, total, distance)\n"
        "    if thread == 0:\n",
        "plane, thread = cuda.blockIdx.x, cuda.threadIdx.x\nif thread == 0: output[plane] = 0\n"
        "cuda.syncthreads()\n"
        "total = input[plane, thread :: cuda.blockDim.x].sum() / input.shape[1]\n"
        f"{FIVE_SHUFFLES} total += cuda.shfl_xor_sync(-1, total, distance)\n"
        "if cuda.laneid == 0: cuda.atomic.add(output, plane, total)",
    ],
    "prefix_sum": [
        BRENT_KUNG,
        BRENT_KUNG_WITH_TWO_BARRIERS,
        BLELLOCH,
        (
            SECOND_WAIT,
            "array(16, => array((2, 16),",
            "distance in 1, 2, 4, 8 => side, distance in (0, 1), (1, 2), (0, 4), (1, 8)",
            "tile[thread] => tile[side, thread]",
            "tile[thread - => tile[side, thread -",
        ),
    ],
    "long_scan": [
        "scan_blocks[blocks, BLOCK] => scan_blocks.forall(input.size, tpb=BLOCK)",
        "cuda.device_array(blocks, input.dtype) => cuda.to_device(np.full(blocks, 7, np.float32))",
        (
            "output, totals = cuda.device_array_like(input), => output, totals = input,",
            "(input, output, totals) => (output, output[:], totals)",
        ),
    ],
    "sliding_max": ["prefix = input[last] => prefix = -np.inf"],
    "convolution": [
        "for down in range(y, min(6, image.shape[0] - top), 4): => "
        "for down in range(y, min(6, len(image) - top), cuda.blockDim.y):"
    ],
    "matrix_product": [
        "start in range(0, depth, TILE): => "
        "step in range(math.ceil(depth / TILE)):\n        start = step * TILE"
    ],
    "logsumexp_cpu": [
        "for plane, row, column in np.ndindex(output.shape):\n"
        "    window = input[plane, row * stride :, column * stride :][:size, :size]\n"
        "    output[plane, row, column] = np.logaddexp.reduce(window, axis=None)",
        (
            SCRATCH,
            "(size, size) => (len(output), size, size)",
            "window[:] => window[plane]",
            "(window, => (window[plane],",
        ),
    ],
    "logsumexp_cuda": ["largest = plane[top, left] => largest = -math.inf"],
    "histogram": ["cuda.atomic.add(counts => if bins[slot]: cuda.atomic.add(counts"],
    "softmax_merge": [
        "return maximum, total + other_total => return [maximum, other_total + total]"
    ],
    "softmax": ["16, 8, 4, 2, 1 => 1, 2, 4, 8, 16"],
    "row_order": [
        "for row in range(len(output)):\n    output[row] = input[row : row + size].sum(axis=0)"
    ],
    "logsumexp_backward_cpu": [WHOLE_WINDOWS],
    "logsumexp_backward_cuda": [SCATTER],
}


def test_every_exercise_has_a_lesson_a_solution_and_answers_of_both_kinds():
    assert set(COURSE) == set(ATTEMPTS) == set(SOLUTIONS) == set(WRONG) == set(RIGHT)


@pytest.mark.parametrize(("exercise", "edits"), rows(RIGHT, quick=2))
def test_another_right_answer_passes(exercise, edits):
    verdict = learn.check(exercise, answer(exercise, *np.atleast_1d(edits)))
    assert verdict, verdict.message


@pytest.mark.parametrize(("exercise", "row"), rows(WRONG, quick=2))
def test_a_wrong_answer_gets_a_hint_that_fits(exercise, row):
    *edits, words = row
    verdict = learn.check(exercise, answer(exercise, *edits), spoilers=True)
    assert not verdict
    assert re.search(words, verdict.message, re.DOTALL), verdict.message
    assert "||" not in verdict.message and "stuck" not in verdict.message


@pytest.mark.parametrize(
    ("exercise", "secret"),
    [
        ("window_count", "Round down"),
        ("adaptive_max", "ceil"),
        ("thread_number", "blockDim.x"),
        ("subsample", "// width"),
        ("planes", "blockIdx.y"),
        ("grid_stride", "gridsize"),
        ("any_grid", "gridsize"),
        ("winner", "not >="),
        ("unpool", "0 <= index"),
        ("indices", "shape[1]"),
        ("count_wins", "atomic.add"),
        ("covering", "// stride"),
        ("reverse", "syncthreads"),
        ("banks", "odd"),
        ("halo", "as far as input goes"),
        ("clamp_row", "input.size - 1"),
        ("random_edges", "size % count"),
        ("region_max", "edges[i + 1]"),
        ("fractional_max", "u * step"),
        ("partial_sums", "blockDim.x"),
        ("warp_max", "8, 4, 2"),
        ("prefix_sum", "into a variable"),
    ],
)
def test_the_first_hint_keeps_the_answer_back(exercise, secret):
    attempt = load(*ATTEMPTS[exercise])
    first = learn.check(exercise, attempt).message
    assert secret not in first
    assert re.search(r"\n  hint   \w.*\n  stuck  .*spoilers=True", first)
    assert secret in learn.check(exercise, attempt, spoilers=True).message


@pytest.mark.parametrize("body", ["return size // stride", "return size / stride", "return 0"])
def test_the_first_exercise_suggests_integer_division_without_spoilers(body):
    assert "//" in learn.check("window_count", answer("window_count", body)).message


def test_the_hint_for_a_sliding_maximum_leads_to_the_two_scans():
    message = learn.check("sliding_max", load(*ATTEMPTS["sliding_max"])).message
    assert "suffix of one segment followed by a prefix of the next" in message


def tasks():
    """Give the text that sets each exercise: the end of the Markdown cell before its attempt."""
    found = {}
    for lesson in sorted(FOLDER.glob("*.ipynb")):
        texts = ["".join(cell["source"]) for cell in cells(lesson)]
        for before, text in itertools.pairwise(texts):
            if check := CHECK.search(text):
                found[check[1]] = re.split(r"(?m)^#+ ", before)[-1]
    return found


def test_a_case_has_nan_or_infinity_only_if_its_task_says_so():
    for name, task in tasks().items():
        inputs = [value for case in COURSE[name].cases for value in case.inputs.values()]
        numbers = [value for value in inputs if isinstance(value, np.ndarray | float)]
        assert "NaN" in task or not any(np.isnan(value).any() for value in numbers), name
        assert "inf" in task or not any(np.isinf(value).any() for value in numbers), name


def test_an_unknown_exercise_or_answer_is_refused():
    with pytest.raises(ValueError, match=r"no exercise 'scatter'\. Try adaptive_max"):
        learn.check("scatter", print)
    with pytest.raises(TypeError, match="answer must be a function"):
        learn.check("gather", [1, 2])
