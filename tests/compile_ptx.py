"""Compile every CUDA kernel to PTX, which catches the typing errors that the simulator cannot.

Run it as a script, with numba-cuda installed. It needs no GPU: the public functions are called on
a stand-in device that compiles each launch instead of running it.
"""

import ast
import functools
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np

import numba_pool as pool
from numba_pool._backend import arrays, device
from numba_pool._backend.cache import keep_off_disk
from numba_pool._backend.cuda import cuda, numba_cuda
from numba_pool._backend.dtypes import BFLOAT16
from numba_pool._user_function import freeze


class CompilingGpu(device.SimulatedGpu):
    def __init__(self):
        self.ptx = {}

    def wrap(self, array):
        return SimpleNamespace(__cuda_ndarray__=True, _ary=array, shape=array.shape)

    def launch(self, launch, views, stream):
        key = launch.kernel, device.signature(launch, views)
        if key not in self.ptx:
            function = launch.kernel.dispatcher.py_func
            options = {"cc": (9, 0), **launch.kernel.options}
            self.ptx[key], _ = numba_cuda().compile_ptx(function, key[1], **options)


def install():
    """Make arrays from `gpu.wrap` compile their kernels."""
    numba_cuda()
    # Compiling a device function asks for the current GPU, only to read its version.
    current = SimpleNamespace(compute_capability=(9, 0))
    sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: current
    arrays.external = lambda dtype: dtype  # bfloat16 without ml_dtypes
    arrays.Simulated.gpu = CompilingGpu()
    return arrays.Simulated.gpu


def call_everything(gpu, dtype, rank, kernel):
    shape = (2, 3, *[20] * rank)
    x = gpu.wrap(np.zeros(shape, dtype))
    floats = dtype == BFLOAT16 or np.dtype(dtype).kind == "f"
    edges = [[0, 3, 20]] * rank

    def call(name, *arguments, **options):
        return getattr(pool, name.replace("Nd", f"{rank}d"))(*arguments, **options)

    maxima = {
        "max_poolNd": ((kernel, 2), (kernel, 2)),
        "fractional_max_poolNd": ((kernel, 7), (kernel,)),
        "adaptive_max_poolNd": ((7,), ()),
        "region_max_poolNd": ((edges,), (edges,)),
    }
    for name, (forward, backward) in maxima.items():
        values, indices = call(name, x, *forward, return_indices=True)
        if floats:
            call(f"{name}_backward", values, indices, shape, *backward)
    call("max_unpoolNd", values, indices, output_size=shape)
    averages = [
        ("avg_poolNd", (kernel, 2), (kernel, 2)),
        ("adaptive_avg_poolNd", (7,), ()),
        ("adaptive_avg_poolNd", (1,), ()),
        ("region_avg_poolNd", (edges,), (edges,)),
    ]
    for name, forward, backward in averages:
        values = call(name, x, *forward)
        if floats:
            call(f"{name}_backward", values, shape, *backward)
    values = call("lp_poolNd", x, 2, kernel)
    if floats:
        call("lp_poolNd_backward", values, x, 2, kernel)
        call("max_unpoolNd_backward", x, indices)


def call_large(gpu):
    """Reach the kernels, and the variants, that only large arrays get."""
    for shape, rank in ((64, 8, 150, 150), 2), ((2, 4, 40, 50, 50), 3):
        x = gpu.wrap(np.empty(shape, np.float32))
        values, indices = getattr(pool, f"max_pool{rank}d")(x, 3, 2, 1, return_indices=True)
        getattr(pool, f"max_pool{rank}d_backward")(values, indices, shape, 3, 2, 1)
        getattr(pool, f"max_unpool{rank}d")(values, indices, output_size=shape)
        getattr(pool, f"adaptive_max_pool{rank}d")(x, 2, channels_last=rank == 3)
        getattr(pool, f"adaptive_max_pool{rank}d")(x, 1)
        getattr(pool, f"lp_pool{rank}d_backward")(x, x, np.inf, 1)


def call_channels_last(gpu):
    """Reach the packs of channels, and the kernels for other axis orders."""
    for dtype, channels in (BFLOAT16, 24), (np.float16, 6), (np.uint8, 16):
        x = gpu.wrap(np.empty(shape := (64, 70, 70, channels), dtype))
        values, indices = pool.max_pool2d(x, 3, 2, 1, return_indices=True, channels_last=True)
        pool.adaptive_max_pool2d(x, 1, channels_last=True)
        pool.adaptive_avg_pool2d(x, 1, channels_last=True)
        pool.max_pool3d(gpu.wrap(np.empty(shape[1:], dtype).T), 2)
        if dtype != np.uint8:
            pool.max_pool2d_backward(values, indices, shape, 3, 2, 1, channels_last=True)
            pool.avg_pool2d_backward(values, shape, 3, 2, 1, False, False, channels_last=True)


def spread(window):
    low = high = window[0, 0]
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            low, high = min(low, window[row, column]), max(high, window[row, column])
    return high - low


def middle(window):
    return np.median(window)


def call_reducers(gpu):
    """Reach each reducer, each conversion, and each way to find windows."""
    calls = [
        (np.float32, "mean", {"size": 2, "nodata": -1, "dtype": np.int16}),
        (np.float16, "max", {"size": 3, "padding": "same", "skipna": True}),
        (np.uint64, "sum", {"output_size": (3, 2), "dtype": np.int8}),
        (np.bool_, "min", {"edges": [None, [0, 5, 64]]}),
        (BFLOAT16, "median", {"size": 2}),
        (np.int8, "mode", {"size": 2, "nodata": 0}),
        (np.float32, spread, {"size": 2, "dtype": np.uint8}),
    ]
    for choice in ("reference", "tuned"):
        for dtype, reducer, arguments in calls:
            with pool.use_kernels(choice):
                pool.reduce_windows(gpu.wrap(np.zeros((8, 64), dtype)), reducer, **arguments)
    for dtype, reducer, border in (np.int16, spread, "omit"), (BFLOAT16, "max", "constant"):
        pool.moving(gpu.wrap(np.zeros((8, 64), dtype)), reducer, 3, border=("mirror", border))
    try:
        pool.reduce_windows(gpu.wrap(np.zeros(8)), middle, 2)
    except TypeError as error:
        assert "np.median(window)" in str(error), error
    else:
        sys.exit("A function that a GPU cannot run was not refused.")


def call_frozen_function(gpu):
    """Reach each kind of helper and of argument, from both kinds of kernel."""
    half, table = numba.vectorize(lambda value: value / 2), np.arange(3.0)
    cast, positive = numba.njit("f8(f8)")(lambda value: value), functools.partial(max, 0.0)
    on_device = numba_cuda().jit(device=True)(lambda value: -value)

    def function(window, flag, scale, weights, *, more=table):
        total = half(window[0]) + cast(scale) + positive(weights[0, 1]) + on_device(more[1])
        return total if flag else table[0]

    frozen, arguments = freeze(function, (True, np.float32(2), np.ones((2, 2), np.uint8)))
    compiled = frozen.compiled(np.dtype(np.float32), 1, True)

    @cuda.jit
    def with_args(values, words):
        window = cuda.local.array(2, np.float32)
        values[0] = compiled(window, words)

    keep_off_disk(with_args)
    values = arrays.view_of(arrays.adopt("values", gpu.wrap(np.zeros(2))))
    for flat in False, True:
        launch = device.Prepared(with_args, (1, 1, 1), (1, 1, 1), (), flat)
        launch(values, arguments.words(values.place))


def kernels_in_source():
    for path in Path(pool.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
            jitted = any(
                text.startswith("cuda.jit") and "device" not in text for text in decorators
            )
            if jitted and "learn" not in path.parts:
                yield node.name


def main():
    gpu = install()
    variety = [
        (np.float32, 2, 2),
        (np.float64, 3, 9),
        (np.float16, 2, 3),
        (BFLOAT16, 1, 3),
        (np.uint64, 3, 2),
        (np.bool_, 2, 2),
    ]
    for choice in ("reference", "tuned"):
        for dtype, rank, kernel in variety:
            with pool.use_kernels(choice):
                call_everything(gpu, dtype, rank, kernel)
    call_large(gpu)
    call_reducers(gpu)
    call_channels_last(gpu)
    call_frozen_function(gpu)
    compiled = {kernel.py_func.__name__ for kernel, _ in gpu.ptx}
    if missed := set(kernels_in_source()) - compiled:
        sys.exit(f"No call reached these kernels: {sorted(missed)}")
    print(f"Compiled {len(compiled)} CUDA kernels to PTX, in {len(gpu.ptx)} variants.")


if __name__ == "__main__":
    main()
