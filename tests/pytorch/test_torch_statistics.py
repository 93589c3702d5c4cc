"""The gradients of `reduce_windows` and `moving`, against autograd on plain indexing."""

import functools
import math

import numpy as np
import pytest
from backends import CUDA_REFERENCE, CUDA_TUNED, SIMULATED

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from gradient_oracle import PLACING, statistic  # noqa: E402
from torch import func  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import PLACES, channels_last, distinct  # noqa: E402

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402
from numba_pool._statistics.call import Call  # noqa: E402
from numba_pool._statistics.gradient import gradient  # noqa: E402
from numba_pool._statistics.placement import place_windows  # noqa: E402
from numba_pool._statistics.reducer_arguments import Statistic  # noqa: E402
from numba_pool.torch import _statistic_operators  # noqa: E402

slow = pytest.mark.slow
SHAPE, IMAGE = (2, 4, 5), {"axis": (-2, -1)}
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
TAPS = np.array([[0.5, 0, 2], [-1, 3, 0.25]])
SKIP = {"skipna": True}

# `weights` and `other` are given here by their shapes.
WINDOWS = {
    "omit": ("moving", {"size": 3}),
    "reflect": ("moving", {"size": (2, 4), "border": "reflect", "align": ("trailing", 0)}),
    "long-mirror-wrap": ("moving", {"size": (3, 13), "border": ("mirror", "wrap")}),
    "constant-nearest": ("moving", {"size": 3, "border": ("constant", "nearest"), "cval": 1}),
    "footprint": ("moving", {"footprint": CROSS, "border": "reflect", "axis": (2, 1)}),
    "cross": ("moving", {"footprint": CROSS}),
    "volume": ("moving", {"size": (2, 3, 2), "border": "nearest", "axis": None}),
    "min-count": ("moving", {"size": 2, "min_count": 3, **SKIP}),
    "keep-missing": ("moving", {"size": 3, "border": "wrap", "keep_missing": True, **SKIP}),
    "blocks": ("reduce_windows", {"size": 2, "ceil_mode": True, **SKIP}),
    "strided": ("reduce_windows", {"size": (3, 2), "stride": (2, 3), "padding": (1, (1, 0))}),
    "dilated": ("reduce_windows", {"size": 2, "stride": (1, 2), "dilation": (2, 3)}),
    "areas": ("reduce_windows", {"output_size": (3, 7)}),
    "fraction": ("reduce_windows", {"size": (1.5, 2), "ceil_mode": True}),
    "edges": ("reduce_windows", {"edges": [[0, 3, 4], [1, 2, 5]]}),
    "first-axis": ("reduce_windows", {"size": 2, "axis": 0}),
}
REDUCERS = {
    "min": {},
    "max": {},
    "median": {},
    "quantile": {"q": 0.3},
    "sum": {},
    "mean": {},
    "var": {"ddof": 1},
    "std": {},
    "cov": {"other": (4, 1), "ddof": 1},
    "corr": {"other": SHAPE},
    "sum-weights": {"weights": (5,)},
    "mean-weights": {"weights": (2, 1, 5)},
    "var-weights": {"weights": SHAPE},
    "std-weights": {"weights": (4, 5)},
}
# The other two only combine parts that these have, so the simulator is enough for them.
COMPILED = [name for name in REDUCERS if name not in ("sum-weights", "var-weights")]


@pytest.fixture(params=PLACES)
def device(request):
    return request.param


def tied(shape, seed, holes=False, device="cpu", dtype=torch.float64):
    """Few distinct values, so that ties, constant windows and weights of 0 are all common."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 4, shape).astype(float)
    values[rng.random(shape) < (0.25 if holes else 0)] = math.nan
    return torch.tensor(values, dtype=dtype, device=device)


def call_of(reducer, windows, shape=SHAPE, **where):
    """Give the function's name, the array, the reducer's name and the other arguments."""
    function, placing = WINDOWS[windows] if isinstance(windows, str) else windows
    arguments = IMAGE | placing | REDUCERS[reducer]
    holes = arguments.get("skipna", False)
    for name in arguments.keys() & {"weights", "other"}:
        arguments[name] = tied(arguments[name], 1, holes, **where).requires_grad_(name == "other")
    return (
        function,
        tied(shape, 0, holes, **where).requires_grad_(),
        reducer.split("-")[0],
        arguments,
    )


def expected(function, x, reducer, arguments):
    """Give the result, a gradient for it, and the gradients of the array and of any `other`."""
    y = statistic(function, x, reducer, **arguments)
    grad_output = torch.arange(y.numel()).reshape(y.shape).double() % 7 - 2
    inputs = [x, *([arguments["other"]] if "other" in arguments else [])]
    anchored = y + sum(
        each.flatten()[:0].sum().cpu() for each in inputs
    )  # if no window has a slope
    return y.detach(), grad_output, inputs, torch.autograd.grad(anchored, inputs, grad_output)


def check(function, x, reducer, arguments):
    """Compare the result and the gradients with the oracle's, and name the kernels that ran."""
    wanted, grad_output, inputs, gradients = expected(function, x, reducer, arguments)

    def compare():
        y = getattr(ours, function)(x, reducer, **arguments)
        assert_close(y, wanted.to(y), equal_nan=True)
        assert_close(torch.autograd.grad(y, inputs, grad_output.to(y)), gradients, equal_nan=True)

    with torch.autograd.set_multithreading_enabled(False):  # `explain` sees only its own thread
        return " ".join(launch.kernel for launch in numba_pool.explain(compare))


def check_in_simulator(backend, function, x, reducer, arguments):
    """Tensors cannot go to the simulator, so call what the backward operator calls."""
    _, grad_output, _, gradients = expected(function, x, reducer, arguments)
    if arguments.get("keep_missing"):
        grad_output[x.isnan()] = 0
    pool = getattr(_statistic_operators, function).pool
    defaults = getattr(ours, function).__kwdefaults__ | {"size": None}
    placing = {name: (defaults | arguments)[name] for name in pool.placing if name in defaults}
    given = {
        name: backend.upload(value.detach().numpy()) if torch.is_tensor(value) else value
        for name, value in arguments.items()
        if name not in PLACING | {"cval"}
    }
    array, grad_output = backend.upload((x.detach().numpy(), grad_output.numpy()))
    call, found = Call(function, pool.place, placing, Statistic(reducer, **given)), []
    with backend.active():
        launches = numba_pool.explain(lambda: found.append(gradient(call, array, grad_output)))
    assert_close(torch.from_numpy(backend.download(found[0])), gradients[0], equal_nan=True)
    return " ".join(launch.kernel for launch in launches)


# ---- Values


@slow
@pytest.mark.parametrize("reducer", COMPILED)
def test_every_reducer_with_every_kind_of_window(reducer, device):
    with numba_pool.use_kernels("reference"):
        for windows in WINDOWS:
            names = check(*call_of(reducer, windows, device=device))
            assert "statistic_backward" in names and "tuned." not in names


@slow
@pytest.mark.parametrize("reducer", ["sum", "mean", "mean-weights"])
def test_a_footprint_of_weights(reducer, device):
    placing = {"footprint": TAPS[::-1], "border": ("reflect", "constant"), "cval": 2, **SKIP}
    with numba_pool.use_kernels("reference"):
        check(*call_of(reducer, ("moving", placing), device=device))


@pytest.mark.parametrize(("reducer", "windows"), [("median", "footprint"), ("mean", "min-count")])
def test_the_reference_kernels(reducer, windows, device):
    with numba_pool.use_kernels("reference"):
        assert "statistic_backward" in check(*call_of(reducer, windows, device=device))


@slow
@pytest.mark.parametrize("reducer", ["median", "mean"])
def test_the_reference_kernels_on_all_cores(reducer):
    """The parallel build is compiled apart from the serial one, which small inputs get."""
    x = distinct((2, 400, 400), "cpu").requires_grad_()
    gradients = []
    for kernels in "reference", "tuned":
        with numba_pool.use_kernels(kernels):
            gradients += torch.autograd.grad(ours.moving(x, reducer, 2, **IMAGE).sum(), x)
    assert_close(*gradients)


@slow
@pytest.mark.parametrize(
    ("reducer", "windows"),
    [("std", "keep-missing"), ("mean-weights", "areas"), ("cov", "reflect"), ("mean", "cross")],
)
def test_the_terms_of_a_fold_come_from_tuned_kernels(reducer, windows, device):
    with numba_pool.use_kernels("tuned"):
        assert "any_reducer" not in check(*call_of(reducer, windows, device=device))


@pytest.mark.skipif(not SIMULATED, reason="the other tests run these kernels on the GPU")
@pytest.mark.parametrize(
    ("reducer", "windows"), list(zip([*REDUCERS, "median", "max"], WINDOWS, strict=True))
)
def test_the_reference_kernels_in_the_simulator(reducer, windows):
    assert "statistic_backward_cuda" in check_in_simulator(
        CUDA_REFERENCE, *call_of(reducer, windows)
    )


TUNED_RANKS = [
    ("median", "omit", False),
    ("median", "constant-nearest", False),
    pytest.param("quantile", "keep-missing", True, marks=slow),
    pytest.param("median", "cross", False, marks=slow),
    pytest.param("max", "strided", True, marks=slow),
    pytest.param("median", "blocks", False, marks=slow),
    pytest.param("min", "long-mirror-wrap", False, marks=slow),
]


def rank_call(reducer, windows, interleaved, **where):
    function, x, reducer, arguments = call_of(reducer, windows, (2, 2, 4, 5), **where)
    return function, channels_last(x, 2) if interleaved else x, reducer, arguments


@pytest.mark.parametrize(("reducer", "windows", "interleaved"), TUNED_RANKS)
def test_the_tuned_kernels_for_ranks(reducer, windows, interleaved, device):
    with numba_pool.use_kernels("tuned"):
        names = check(*rank_call(reducer, windows, interleaved, device=device))
    assert ("tuned.scatter_to_sources" if device == "cpu" else "tuned.gather_noted") in names


@pytest.mark.skipif(not SIMULATED, reason="the test above runs these kernels on the GPU")
@pytest.mark.parametrize(("reducer", "windows", "interleaved"), TUNED_RANKS)
def test_the_tuned_kernels_for_ranks_in_the_simulator(reducer, windows, interleaved):
    names = check_in_simulator(CUDA_TUNED, *rank_call(reducer, windows, interleaved))
    assert "tuned.note_sources" in names and "tuned.gather_noted" in names


TUNED_FOLDS = [
    ("std", "reflect", False),
    ("mean-weights", "strided", True),
    pytest.param("corr", "constant-nearest", True, marks=slow),
    pytest.param("cov", "long-mirror-wrap", False, marks=slow),
    pytest.param("var", "keep-missing", False, marks=slow),
    pytest.param("std-weights", "blocks", False, marks=slow),
    pytest.param("mean", "cross", False, marks=slow),
    pytest.param("mean", "min-count", True, marks=slow),
    pytest.param(
        "sum", ("moving", {"footprint": TAPS, "border": "wrap", **SKIP}), False, marks=slow
    ),
]


@pytest.mark.parametrize(("reducer", "windows", "interleaved"), TUNED_FOLDS)
def test_the_tuned_cuda_kernel_for_folds(reducer, windows, interleaved):
    if SIMULATED:
        names = check_in_simulator(CUDA_TUNED, *rank_call(reducer, windows, interleaved))
    else:
        names = check(*rank_call(reducer, windows, interleaved, device="cuda"))
    assert "tuned.gather_slopes" in names


@pytest.mark.parametrize(("reducer", "windows"), [("mean", "min-count"), ("mean", "blocks")])
def test_the_tuned_cpu_kernel_for_folds(reducer, windows):
    assert "tuned.gather_slopes" in check(*call_of(reducer, windows))


@pytest.fixture(params=["cpu", "cuda"])
def check_tuned(request):
    """Check a call on the CPU, or on a real GPU if there is one and else in the simulator."""

    def check_call(function, x, reducer, arguments):
        if request.param == "cuda" and SIMULATED:
            return check_in_simulator(CUDA_TUNED, function, x, reducer, arguments)

        def moved(value):
            if not torch.is_tensor(value):
                return value
            return value.detach().to(request.param).requires_grad_(value.requires_grad)

        return check(function, moved(x), reducer, {k: moved(v) for k, v in arguments.items()})

    return check_call


@slow
@pytest.mark.parametrize("reducer", ["quantile", "mean", "std", "cov"])
def test_the_tuned_kernels_take_every_kind_of_window(reducer, check_tuned):
    for windows in WINDOWS:
        assert "statistic_backward" not in check_tuned(*call_of(reducer, windows))


@slow
@pytest.mark.parametrize("reducer", ["max", "var-weights"])
@pytest.mark.parametrize(
    ("shape", "function", "placing"),
    [
        ((2, 2100), "moving", {"size": (2, 7), "border": "wrap"}),
        ((1, 2100), "reduce_windows", {"size": (1, 4), "stride": (1, 3), "dilation": (1, 2)}),
        ((5, 1100), "moving", {"size": 3, "axis": 0, "border": "reflect"}),
    ],
    ids=["long rows", "long dilated rows", "many channels"],
)
def test_the_tuned_cpu_kernels_on_rows_of_several_tiles(reducer, shape, function, placing):
    function, x, name, arguments = call_of(reducer, (function, placing), shape)
    if "weights" in arguments:
        arguments["weights"] = tied(shape[-1:], 1) + 1
    assert "statistic_backward" not in check(function, x, name, arguments)


@slow
@pytest.mark.parametrize("reducer", ["max", "var-weights"])
def test_the_tuned_kernels_with_other_axes_between_the_pooled_ones(reducer, check_tuned):
    placing = {"size": 2, "axis": (0, 2), "ceil_mode": True}
    function, x, name, arguments = call_of(reducer, ("reduce_windows", placing), (4, 2, 5, 3))
    if "weights" in arguments:
        arguments["weights"] = tied((2, 5, 1), 1) + 1
    assert "statistic_backward" not in check_tuned(function, x, name, arguments)


@slow
@pytest.mark.parametrize("values", ["tied", "distinct", "nan"])
@pytest.mark.parametrize(
    ("shape", "function", "placing"),
    [
        ((2, 36, 38), "reduce_windows", {"size": (36, 38)}),
        ((9, 5, 7), "reduce_windows", {"size": (4, 5, 6), "axis": None, "ceil_mode": True, **SKIP}),
        ((3, 150), "reduce_windows", {"size": (2, 40), "dilation": (2, 3), "stride": (1, 20)}),
        ((2, 130), "reduce_windows", {"edges": [[0, 2], [0, 3, 100, 130]]}),
        ((2, 3), "moving", {"size": (8, 9), "border": ("reflect", "constant"), "cval": 1}),
    ],
    ids=["two rounds of merging", "volume", "dilated", "uneven", "border"],
)
def test_a_gpu_searches_few_large_windows_in_pieces(shape, function, placing, values):
    device = "cpu" if SIMULATED else "cuda"
    x = distinct(shape, device) if values == "distinct" else tied(shape, 4, values == "nan", device)
    call = function, x.requires_grad_(), "quantile", IMAGE | placing | {"q": 0.3}
    names = check_in_simulator(CUDA_TUNED, *call) if SIMULATED else check(*call)
    assert "tuned.search_pieces" in names


@slow
@pytest.mark.parametrize("size", [2**21 + 1, 10**9])
def test_a_gpu_finds_the_sources_of_a_rank_amid_huge_padding(size):
    """Every window has the whole array, so the two middle elements share all the gradient."""
    x = np.random.default_rng(0).permutation(24).reshape(2, 3, 4).astype(float)
    placing = dict.fromkeys(("output_size", "edges")) | {"size": size, "axis": (0, 1, 2)}
    placing |= {"stride": 1, "padding": "same", "dilation": 1, "ceil_mode": False}
    call = Call("reduce_windows", place_windows, placing, Statistic("median"))
    with CUDA_TUNED.active():
        found = gradient(call, *CUDA_TUNED.upload((x, np.ones_like(x))))
    np.testing.assert_array_equal(CUDA_TUNED.download(found), 12.0 * np.isin(x, (11, 12)))


@pytest.mark.parametrize("kernels", ["reference", "tuned"])
def test_a_rank_with_nan_infinities_and_neighbouring_floats(kernels, device):
    """The mean of two neighbouring floats rounds to one of them, and both still get half."""
    x = tied((3, 4, 5), 2, device=device)
    x[0, 1, 1] = x[0, 1, 2] = math.nan
    x[1][x[1] == 3], x[1, 2, 2] = math.inf, -math.inf
    x[2] = 1 + x[2] * 2.0**-52
    with numba_pool.use_kernels(kernels):
        check("moving", x.requires_grad_(), "median", {"size": 3, **IMAGE})


def test_ties_go_to_the_first_element_in_any_memory_order(device):
    x = tied((5, 4), 3, device=device).T.requires_grad_()
    with numba_pool.use_kernels("tuned"):
        check("moving", x, "median", {"size": 3, "axis": (1, 0)})


def test_a_missing_window_passes_nothing_back_even_from_a_nan_gradient(device):
    x = torch.tensor([1, math.nan, math.nan, math.nan, 2, 4], dtype=torch.float64, device=device)
    for reducer in "mean", "median":
        with numba_pool.use_kernels("reference"):
            y = ours.reduce_windows(x.requires_grad_(), reducer, 2, skipna=True, min_count=2)
        assert torch.autograd.grad(y.square().sum(), x)[0].tolist() == [0, 0, 0, 0, 3, 3]


@slow
def test_a_variance_far_from_zero_keeps_its_accuracy(device):
    x = (1e9 + distinct((1, 4, 5), device)).requires_grad_()
    with numba_pool.use_kernels("reference"):
        found = torch.autograd.grad(ours.moving(x, "var", 3, **IMAGE).sum(), x)
    wanted = torch.autograd.grad(statistic("moving", x - 1e9, "var", size=3, **IMAGE).sum(), x)
    assert_close(found, wanted, rtol=0, atol=1e-6)


@slow
@pytest.mark.parametrize("reducer", COMPILED)
def test_gradcheck(reducer, device):
    function, _, name, arguments = call_of(reducer, "reflect", device=device)
    inputs = [distinct(SHAPE, device).requires_grad_()]
    if "other" in arguments:
        inputs.append(
            distinct(arguments.pop("other").shape, device).square().flip(0).requires_grad_()
        )

    def pool(x, other=None):
        return getattr(ours, function)(x, name, other=other, **arguments)

    with numba_pool.use_kernels("reference"):
        assert torch.autograd.gradcheck(pool, inputs, check_batched_grad=False)


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_median_pooling_is_that_of_unfold_with_the_same_bits_on_every_run(dtype, device):
    x = distinct((2, 3, 130, 150), device, torch.float32).to(dtype)
    x = (channels_last(x, 2) if dtype == torch.bfloat16 else x).requires_grad_()
    windows = F.pad(x.float(), (2,) * 4, "reflect").unfold(2, 5, 1).unfold(3, 5, 1).flatten(-2)
    first = (windows == windows.median(-1, keepdim=True).values).int().argmax(-1, keepdim=True)
    wanted, y = (
        windows.gather(-1, first)[..., 0],
        ours.moving(x, "median", 5, border="mirror", **IMAGE),
    )
    assert_close(y, wanted.to(dtype), rtol=0, atol=0)
    grad_output, threads = x.detach().flip(-1), torch.get_num_threads()
    (found,) = torch.autograd.grad(y, x, grad_output, retain_graph=True)
    assert_close(found, torch.autograd.grad(wanted, x, grad_output.float())[0])
    assert y.stride() == found.stride() == x.stride()
    torch.set_num_threads(1)
    try:
        assert torch.equal(found, torch.autograd.grad(y, x, grad_output)[0])
    finally:
        torch.set_num_threads(threads)


@slow
def test_another_dtype_for_the_result(device):
    x = distinct((1, 4, 5), device).requires_grad_()
    with numba_pool.use_kernels("reference"):
        y = ours.moving(x, "median", 2, dtype=torch.float32, **IMAGE)
    wanted = statistic("moving", x, "median", size=2, **IMAGE).float().to(device)
    assert_close(y, wanted)
    assert_close(*(torch.autograd.grad(each.sum(), x) for each in (y, wanted)))


@slow
def test_empty_tensors_and_no_windows(device):
    for reducer in "median", "std":
        for shape, count in ((0, 4), 2), ((2, 4), 0):
            x = torch.ones(shape, device=device, requires_grad=True)
            y = ours.reduce_windows(x, reducer, output_size=count, axis=1)
            with torch.autograd.set_multithreading_enabled(False):
                launches = numba_pool.explain(y.sum().backward)
            assert_close(x.grad, torch.zeros_like(x))
            assert not any("tuned." in launch.kernel for launch in launches)


# ---- Among PyTorch's other features


def median(x):
    with numba_pool.use_kernels("reference"):
        return ours.moving(x, "median", 3, border="reflect", **IMAGE)


def test_what_is_saved_does_not_grow_with_the_window(device):
    x, saved = distinct(SHAPE, device).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t, lambda t: t
    ):
        median(x)
    assert sum(saved) == 2 * x.numel()


def test_the_result_may_be_changed_in_place(device):
    x = (distinct(SHAPE, device) - 1).requires_grad_()
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (median(x).relu_(), median(x).relu())))


def test_parameters_transforms_and_checkpoints(device):
    x = distinct(SHAPE, device).requires_grad_()
    (wanted,) = torch.autograd.grad(median(x).square().sum(), x)

    def loss(x):
        return median(x).square().sum()

    parameter = torch.nn.Parameter(x.detach())
    assert_close(torch.autograd.grad(loss(parameter), parameter)[0], wanted)
    assert_close(func.vmap(func.grad(loss))(x), wanted)
    recomputed = torch.utils.checkpoint.checkpoint(loss, x, use_reentrant=False)
    assert_close(torch.autograd.grad(recomputed, x)[0], wanted)


@slow
def test_vmap_lines_up_a_second_tensor_with_fewer_axes(device):
    x, weights = distinct(SHAPE, device), distinct((2, 5), device)
    with numba_pool.use_kernels("reference"):
        found = func.vmap(lambda x, w: ours.moving(x, "mean", 3, weights=w))(x, weights)
        assert_close(found, ours.moving(x, "mean", 3, weights=weights[:, None], **IMAGE))


def test_second_and_forward_mode_derivatives_are_refused():
    x = distinct(SHAPE).requires_grad_()
    (first,) = torch.autograd.grad(median(x).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="moving: second derivatives"):
        first.sum().backward()
    with pytest.raises(NotImplementedError, match="moving: forward-mode"):
        func.jvp(median, (x.detach(),), (x.detach(),))
    for function in (
        lambda row: ours.moving(x.detach(), "mean", footprint=row, axis=2),
        lambda row: ours.moving(row, TOTAL, 3),
    ):
        with pytest.raises(TypeError, match="has a tangent"):
            func.jvp(function, (torch.ones(5),), (torch.ones(5),))


@slow
def test_what_has_no_gradient_gives_the_packages_result():
    x = tied(SHAPE, 0).requires_grad_()
    with numba_pool.use_kernels("reference"):
        for reducer in "mode", "count", np.argmax:
            y = ours.moving(x, reducer, 2)
            assert not y.requires_grad
            assert_close(y, numba_pool.moving(x.detach(), reducer, 2))
        y = ours.reduce_windows(x.detach(), lambda w, k: k * w[0], 1, axis=0, args=(2,))
    assert_close(y, 2 * x.detach())


LEARNED = torch.ones(5, requires_grad=True)
TOTAL = numba_pool.Fold(
    (0.0,), lambda x, p: (x,), lambda a, b: (a[0] + b[0],), lambda s, n, p: s[0]
)


@pytest.mark.parametrize(
    ("reducer", "arguments", "message"),
    [
        ("mean", {"size": 3, "weights": LEARNED}, "weights requires grad"),
        ("mean", {"footprint": LEARNED, "axis": 2}, "footprint requires grad"),
        (lambda window: 0.0, {"size": 3, "border": "wrap"}, "array requires grad.* of your own"),
        (TOTAL, {"size": 3}, "array requires grad.* of your own"),
        ("quantile", {"size": 3, "q": LEARNED[0]}, "q requires grad"),
        (3, {"size": 3}, "reducer must be"),
        ("mean", {"size": 3, "dtype": torch.int32}, "dtype must be a type of floats"),
        ("mean", {"size": 3, "nodata": 0}, "nodata"),
        ("mean", {"size": 3, "args": (1,)}, "no use for args"),
        ("corr", {"size": 3}, "needs other"),
    ],
)
def test_refusals(reducer, arguments, message):
    with pytest.raises(TypeError, match=f"^moving.*{message}"):
        ours.moving(torch.ones(SHAPE, requires_grad=True), reducer, **arguments)


@pytest.mark.parametrize("name", ["moving", "reduce_windows"])
def test_each_function_points_to_the_other_of_its_name(name):
    with pytest.raises(TypeError, match=rf"requires grad(.|\n)*numba_pool\.torch\.{name} "):
        getattr(numba_pool, name)(LEARNED, "median", 3)
    with pytest.raises(TypeError, match=rf"must be a tensor(.|\n)*numba_pool\.{name}\."):
        getattr(ours, name)(np.ones(5), "median", 3)


# ---- Tracers


@pytest.mark.parametrize("windows", WINDOWS)
def test_meta_tensors_get_the_real_shape_and_errors(windows):
    function, x, reducer, arguments = call_of("median", windows)
    pool = functools.partial(getattr(ours, function), x.to("meta"), reducer, **arguments)
    assert pool().shape == statistic(function, x, reducer, **arguments).shape
    with pytest.raises(TypeError, match="no use for ddof"):
        pool(ddof=1)
    with pytest.raises(TypeError, match="floats, integers or bools"):
        getattr(ours, function)(x.to("meta", torch.complex64), reducer, **arguments)


@slow
@pytest.mark.parametrize(
    ("reducer", "windows"), list(zip([*REDUCERS, "median", "max"], WINDOWS, strict=True))
)
def test_one_graph_gives_the_eager_result_and_passes_opcheck(reducer, windows, device):
    reducer = reducer if reducer in COMPILED else "mean"
    function, x, reducer, arguments = call_of(reducer, windows, device=device)
    calls = []

    def pool(x):
        return getattr(ours, function)(x, reducer, **arguments).nan_to_num()

    class Watcher(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            calls.extend([(operator, args)] if operator.namespace == "numba_pool" else [])
            return operator(*args, **kwargs or {})

    torch.compiler.reset()
    with numba_pool.use_kernels("reference"):
        found, wanted = torch.compile(pool, fullgraph=True, backend="aot_eager")(x), pool(x)
        assert_close(found, wanted, check_stride=True)
        assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, wanted)))
        if windows in ("reflect", "strided", "footprint"):
            with Watcher():
                torch.autograd.grad(pool(x).sum(), x)
            (forward, args), (backward, backward_args) = calls[:2]
            torch.library.opcheck(forward, args)
            torch.library.opcheck(
                backward, [a.detach() if torch.is_tensor(a) else a for a in backward_args]
            )


DYNAMIC = {
    "moving": lambda x: ours.moving(x, np.nanmedian, 3, border="mirror", **IMAGE),
    "size-from-shape": lambda x: ours.reduce_windows(x, "std", x.shape[2:], **IMAGE),
    "same": lambda x: ours.reduce_windows(x, "min", 3, stride=2, padding=("same", 1), **IMAGE),
    "areas": lambda x: ours.reduce_windows(x, "mean", output_size=x.shape[-1] // 3, axis=3),
    "fraction": lambda x: ours.reduce_windows(x, "mean", 2.5, ceil_mode=True, **IMAGE),
}


@slow
@pytest.mark.parametrize("name", DYNAMIC)
def test_one_graph_serves_every_size(name, device):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor" if name == "moving" else "aot_eager")
    compiled = torch.compile(DYNAMIC[name], fullgraph=True, dynamic=True, backend=counter)
    for shape in (2, 3, 8, 11), (4, 5, 13, 10):
        x = channels_last(distinct(shape, device), 2).requires_grad_()
        with numba_pool.use_kernels("reference"):
            found, wanted = compiled(x), DYNAMIC[name](x)
        assert_close(found, wanted, check_stride=True)
        assert_close(*(torch.autograd.grad(y, x, y.detach()) for y in (found, wanted)))
    assert counter.frame_count == 1


@slow
def test_traced_and_exported_models_run(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            x = ours.moving(
                x, "median", footprint=CROSS.tolist(), border="constant", cval=1, **IMAGE
            )
            return ours.reduce_windows(x, "std", x.shape[-1], axis=-1, dtype=torch.float64)

    x = distinct(SHAPE)
    with numba_pool.use_kernels("reference"):
        torch.export.save(torch.export.export(Model(), (x,)), tmp_path / "model.pt2")
        exported = torch.export.load(tmp_path / "model.pt2").module()
        for model in exported, torch.jit.trace(Model(), x), torch.fx.symbolic_trace(Model()):
            assert_close(model(x.flip(1)), Model()(x.flip(1)))
