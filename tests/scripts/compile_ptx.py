"""Compile every CUDA kernel to PTX, which catches the typing errors that the simulator cannot.

Run it as a script, with numba-cuda installed. It needs no GPU: the public functions are called on
a stand-in device that compiles each launch instead of running it.
"""

import ast
import functools
import gc
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np

import numba_pool as pool
from numba_pool._engine.arrays import libraries as arrays
from numba_pool._engine.arrays.dtypes import BFLOAT16
from numba_pool._engine.devices import gpu as device
from numba_pool._engine.devices.cuda import numba_cuda
from numba_pool._statistics.call import Call
from numba_pool._statistics.gradient import gradient
from numba_pool._statistics.moving import place_moving
from numba_pool._statistics.placement import place_windows
from numba_pool._statistics.reducer_arguments import Statistic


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
            options.pop("lto", None)  # which concerns the linker
            self.ptx[key], _ = numba_cuda().compile_ptx(function, key[1], **options)
        if "finished" in launch.kernel.py_func.__code__.co_varnames:  # as if no thread had raised
            views[-1].numpy()[...] = np.prod(launch.grid + launch.block)


def install():
    """Make arrays from `gpu.wrap` compile their kernels."""
    numba_cuda()
    # Compiling a device function asks for the current GPU, only to read its version.
    current = SimpleNamespace(compute_capability=(9, 0))
    sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: current
    arrays.external = lambda dtype: dtype  # bfloat16 without ml_dtypes
    arrays.Simulated.gpu = CompilingGpu()
    return arrays.Simulated.gpu


def check_registers(gpu):
    """A loop that is not unrolled puts its arrays in local memory, and is several times slower."""
    for (kernel, _), ptx in gpu.ptx.items():
        name = kernel.py_func.__name__
        if name in IN_REGISTERS and "__local_depot" in ptx:
            sys.exit(f"The kernel {name} keeps an array in local memory.")


IN_REGISTERS = {"fold_across_images", "fold_in_groups", "gather_backward", "scatter_by_colour"}
IN_REGISTERS |= {"note_sources", "search_pieces", "gather_noted", "gather_slopes"}
# Each operator, and the arguments of its forward and its backward pass, given a kernel and edges.
OPERATORS = [
    ("max", lambda kernel, edges: ((kernel, 2), (kernel, 2))),
    ("fractional_max", lambda kernel, edges: ((kernel, 7), (kernel,))),
    ("adaptive_max", lambda kernel, edges: ((7,), ())),
    ("region_max", lambda kernel, edges: ((edges,), (edges,))),
    ("avg", lambda kernel, edges: ((kernel, 2), (kernel, 2))),
    ("adaptive_avg", lambda kernel, edges: ((7,), ())),
    ("region_avg", lambda kernel, edges: ((edges,), (edges,))),
    ("lp", lambda kernel, edges: ((2, kernel), (2, kernel))),
]
# Types, each with a rank and a kernel. The operators take them in turn.
FLOATS = [(np.float32, 2, 2), (np.float64, 3, 9), (np.float16, 2, 3), (BFLOAT16, 1, 3)]
OTHERS = [(np.uint64, 3, 2), (np.bool_, 2, 2)]


def call_operator(gpu, name, arguments, dtype, rank, kernel):
    shape, floats = (2, 3, *[20] * rank), (dtype, rank, kernel) in FLOATS
    x = gpu.wrap(np.zeros(shape, dtype))
    forward, backward = arguments(kernel, [[0, 3, 20]] * rank)

    def call(name, *arguments, **options):
        return getattr(pool, name.replace("Nd", f"{rank}d"))(*arguments, **options)

    if "max" in name:
        values, indices = call(f"{name}_poolNd", x, *forward, return_indices=True)
        backward = indices, shape, *backward
    else:
        values = call(f"{name}_poolNd", x, *forward)
        backward = x if name == "lp" else shape, *backward
    if floats:
        call(f"{name}_poolNd_backward", values, *backward)
    if name in ("max", "fractional_max"):  # which have different ranks
        call("max_unpoolNd", values, indices, output_size=shape)
        if floats:
            call("max_unpoolNd_backward", x, indices)


def call_large(gpu):
    """Reach the kernels, and the variants, that only large arrays get."""
    x = gpu.wrap(np.empty(shape := (2, 4, 40, 50, 50), np.float32))
    values, indices = pool.max_pool3d(x, 3, 2, 1, return_indices=True)
    pool.max_pool3d_backward(values, indices, shape, 3, 2, 1)
    pool.max_unpool3d(values, indices, output_size=shape)
    pool.adaptive_max_pool3d(x, 1, return_indices=True)
    x = gpu.wrap(np.empty((64, 8, 150, 150), np.float32))
    pool.lp_pool2d_backward(x, x, np.inf, 1)
    pool.reduce_windows(x, "var", output_size=1, axis=(0, 1, 2), skipna=True)


def call_channels_last(gpu):
    """Reach the vectors of channels, and the kernels for other axis orders."""
    shape, last = (64, 70, 70, 24), {"channels_last": True}
    x = gpu.wrap(np.empty(shape, BFLOAT16))
    values, indices = pool.max_pool2d(x, 3, 2, 1, return_indices=True, **last)
    pool.max_pool2d_backward(values, indices, shape, 3, 2, 1, **last)
    x = gpu.wrap(np.empty(shape, np.float16))
    pool.adaptive_avg_pool2d(x, 1, **last)
    pool.avg_pool2d_backward(x, shape, 3, 1, 1, False, False, **last)
    pool.adaptive_max_pool2d(gpu.wrap(np.empty(shape, np.uint8)), 1, **last)
    pool.max_pool3d(gpu.wrap(np.empty(shape[1:], np.uint8).T), 2)


def call_moving(gpu):
    """Reach each way to share the work of overlapping windows."""
    ring = ~np.eye(3, dtype=bool)
    for dtype, reducer, arguments in [
        (np.float32, "std", {"size": 5, "skipna": True}),
        (np.uint8, "mean", {"size": 40, "axis": 1, "dtype": np.float16}),
        (np.int64, "max", {"footprint": ring, "border": "wrap"}),
        (np.uint64, "median", {"footprint": ring, "dtype": np.uint64}),
        (np.float32, "median", {"size": 9, "skipna": True}),
        (np.float64, "quantile", {"size": 9, "q": 0.1}),
        (np.uint8, "median", {"size": 50, "nodata": 0}),
        (np.float64, "mode", {"size": 15}),
        (np.int16, "mode", {"size": 50}),
    ]:
        pool.moving(gpu.wrap(np.zeros((999, 999), dtype)), reducer, **arguments)


def call_large_windows(gpu):
    """Reach bisection, radix select, and hash tables in shared memory, global memory and both."""
    for dtype, reducer, size in [
        (BFLOAT16, "median", 50),
        (np.int64, "median", 999),
        (np.bool_, "mode", 20),
        (np.float64, "mode", 60),
        (np.int16, "mode", 999),
    ]:
        pool.reduce_windows(gpu.wrap(np.zeros((999, 999), dtype)), reducer, size)


def call_folds(gpu):
    """Reach borders, weights, pairs, areas, positions and 64-bit indices in the fold kernels."""
    x, row, ramp = np.zeros((4, 30, 400), np.float32), np.ones(400, np.float16), np.arange(5.0)
    for function, reducer, arguments in [
        (pool.moving, "mean", {"size": 3, "axis": (1, 2), "border": "constant", "weights": row}),
        (pool.moving, "corr", {"size": 5, "axis": (1, 2), "border": "reflect", "other": row}),
        (pool.moving, "argmax", {"size": 99, "axis": 2, "border": "wrap", "skipna": True}),
        (
            pool.moving,
            "sum",
            {"footprint": ramp, "axis": 2, "border": "nearest", "keep_missing": True},
        ),
        (pool.moving, "max", {"footprint": np.tri(9, dtype=bool), "axis": (1, 2)}),
        (pool.reduce_windows, "sum", {"size": 20.5, "axis": (1, 2)}),
        (pool.reduce_windows, "min", {"size": 2, "stride": (2**30, 2), "axis": (1, 2)}),
    ]:
        function(gpu.wrap(x), reducer, **arguments)
    spare = (0.0,) * 31  # which makes the largest state that a fold may have
    largest = pool.Fold(
        start=(0.0, *spare),
        lift=lambda value, parameter: (value, *spare),
        merge=lambda earlier, later: (earlier[0] + later[0], *spare),
        finish=lambda state, count, parameter: state[0],
    )
    pool.reduce_windows(gpu.wrap(ramp), largest, 5)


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
        (np.int16, spread, {"size": 2, "nodata": 0, "dtype": np.uint8}),
    ]
    for choice, some in ("tuned", calls), ("reference", calls[::3]):
        for dtype, reducer, arguments in some:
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


def call_function_with_args(gpu):
    """Reach each kind of helper and of argument, from the twin and from the tuned kernel."""
    half, table = numba.vectorize(lambda value: value / 2), np.arange(3.0)
    cast, positive = numba.njit("f8(f8)")(lambda value: value), functools.partial(max, 0.0)
    on_device = numba_cuda().jit(device=True)(lambda value: -value)

    def function(window, flag, scale, weights, *, more=table):
        total = half(window[0]) + cast(scale) + positive(weights[0, 1]) + on_device(more[1])
        return total if flag else table[0]

    args = True, np.float32(2), np.ones((2, 2), np.uint8)
    for choice in ("reference", "tuned"):
        with pool.use_kernels(choice):
            pool.reduce_windows(gpu.wrap(np.zeros(8, np.float32)), function, 2, args=args)


def call_statistic_gradients(gpu):
    """Reach the reference kernels for a fold and for a rank, and the tuned ones."""
    moving = dict.fromkeys(("align", "cval", "footprint")) | {"axis": (1, 2), "border": "mirror"}
    for choice, dtype, reducer, channels in [
        ("reference", np.float32, "corr", 1),
        ("reference", np.float64, "median", 1),
        ("tuned", np.float32, "median", 1),
        ("tuned", BFLOAT16, "corr", 3),
        ("tuned", np.float16, "max", 3),
        ("tuned", BFLOAT16, "min", 3),
    ]:
        x = gpu.wrap(np.zeros((2, 20, 20, channels), dtype))
        statistic = Statistic(reducer, channels > 1, other=x if reducer == "corr" else None)
        window = {"size": None, "footprint": np.eye(3)} if reducer == "min" else {"size": 5}
        with pool.use_kernels(choice):
            gradient(Call("moving", place_moving, moving | window, statistic), x, x, x)
    x, y = gpu.wrap(np.zeros((2, 20, 20), np.float16)), gpu.wrap(np.zeros((2, 3, 1), np.float16))
    areas = dict.fromkeys(("size", "stride", "edges")) | {"axis": (1, 2), "output_size": (3, 1)}
    areas |= {"padding": 0, "dilation": 1, "ceil_mode": False}
    for reducer in "median", "mean":
        gradient(Call("reduce_windows", place_windows, areas, Statistic(reducer)), x, y, y)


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
    gc.disable()  # the compiler makes so many objects that collecting takes a fifth of the time
    gpu = install()
    for shift, choice in enumerate(("reference", "tuned")):
        for turn, operator in enumerate(OPERATORS, shift):
            with pool.use_kernels(choice):
                call_operator(gpu, *operator, *FLOATS[turn % 4])
                if turn % 4 < 2 and choice == "reference":  # `call_reducers` has the rest
                    call_operator(gpu, *operator, *OTHERS[turn % 2])
    call_large(gpu)
    call_channels_last(gpu)
    call_reducers(gpu)
    call_moving(gpu)
    call_large_windows(gpu)
    call_folds(gpu)
    call_function_with_args(gpu)
    call_statistic_gradients(gpu)
    check_registers(gpu)
    for (kernel, _), ptx in gpu.ptx.items():
        if kernel.py_func.__name__ == "sort_in_registers" and ".local" in ptx:
            sys.exit("A loop of the sorting network was not unrolled, so its values are in memory.")
    compiled = {kernel.py_func.__name__ for kernel, _ in gpu.ptx}
    if missed := set(kernels_in_source()) - compiled:
        sys.exit(f"No call reached these kernels: {sorted(missed)}")
    print(f"Compiled {len(compiled)} CUDA kernels to PTX, in {len(gpu.ptx)} variants.")


if __name__ == "__main__":
    main()
