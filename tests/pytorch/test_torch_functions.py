"""`numba_pool.torch` stands in for `torch.nn.functional`: values, strides, dtypes and errors."""

import contextlib
import inspect
import itertools
import math
import threading

import numpy as np
import oracle
import pytest
from cases import CASES, MAXIMA, ONE_EACH, TYPICAL, assert_same, typical

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from pytorch_peer import to_numpy, to_tensor  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import (  # noqa: E402
    PLACES,
    arguments_of,
    channels_last,
    distinct,
    gradient_of,
    parts,
    pooling,
)

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402
from numba_pool._engine.run import Plan  # noqa: E402

THEIR_NAMES = [name for name in dir(F) if "pool" in name and not name.startswith("_")]
SHARED = [case for case in TYPICAL if case.name in THEIR_NAMES]
on_gpu = pytest.mark.gpu


def everywhere(cases):
    """Pair the cases with the CPU, and the 2d ones with a GPU too."""
    on_cuda = [pytest.param(case, "cuda", marks=on_gpu) for case in cases if case.rank == 2]
    return [*[(case, "cpu") for case in cases], *on_cuda]


def test_every_function_is_there():
    forward = [name for name in numba_pool.__all__ if "pool" in name and "backward" not in name]
    assert len(THEIR_NAMES) >= 28
    assert {*THEIR_NAMES, *forward} <= set(ours.__all__)
    assert {name for name in dir(ours) if not name.startswith("_")} == set(ours.__all__)


@pytest.mark.parametrize("name", THEIR_NAMES)
def test_arguments_and_defaults_are_pytorchs(name):
    mine = list(inspect.signature(getattr(ours, name)).parameters.values())
    theirs = getattr(F, f"{name}_with_indices", getattr(F, name))
    if inspect.isbuiltin(theirs):
        schema = getattr(torch.ops.aten, name).default._schema
        names = ["input", *[argument.name for argument in schema.arguments[1:]]]
        assert [parameter.name for parameter in mine[: len(names)]] == names
    else:
        wanted = inspect.signature(theirs).parameters.values()
        assert [(p.name, p.default) for p in mine] == [(p.name, p.default) for p in wanted]


@pytest.mark.parametrize(
    ("case", "device"),
    [
        *[(case, "cpu") for case in ONE_EACH],
        *[pytest.param(c, "cpu", marks=pytest.mark.slow) for c in CASES if c not in ONE_EACH],
        *[pytest.param(c, "cuda", marks=on_gpu) for c in ONE_EACH],
    ],
    ids=str,
)
def test_values_and_gradients_are_the_oracles(case, device):
    x = case.input(special=case.operator != "lp_pool")
    leaf = to_tensor(x, device).requires_grad_()
    result = getattr(ours, case.name)(leaf, **arguments_of(case, device))
    assert_same(tuple(map(to_numpy, parts(result))), parts(case.forward(oracle, x)), case.exact)
    parts(result)[0].backward(to_tensor(case.backward_arguments(x)["grad_output"], device))
    assert_same(to_numpy(leaf.grad), case.backward(oracle, x), exact=False)
    assert_close(pooling(case, device)(leaf.detach()), parts(result)[0], equal_nan=True)


def stored(x, rank, order):
    if order == "sliced":
        return channels_last(x.repeat_interleave(2, -1), rank)[..., ::2]
    if order == "transposed":
        return x.mT.contiguous().mT
    return channels_last(x, rank) if order == "channels-last" else x


ORDERS = ["contiguous", "channels-last", "sliced", "transposed"]
PLANES = [(2, 3), (1, 3), (2, 1), (3,), (0, 3)]


def mine_and_theirs(case, order, planes, mode):
    """Yield an input and both results, without a gradient and then with one."""
    case, changes = case.with_planes(*planes), {}
    if case.operator == "fractional_max_pool":
        changes["_random_samples"] = torch.rand(*(1, *planes)[-2:], case.rank)
    x = stored(distinct(case.shape, dtype=torch.float32), case.rank, order)
    mine, theirs = pooling(case, **changes), pooling(case, library=F, **changes)
    for needs_grad in (False, True):
        x = x.detach().requires_grad_(needs_grad)
        with mode:
            found = mine(x)
        yield x, found, theirs(x)


def assert_stored_alike(mine, theirs):
    # The stride of an axis of length 1 addresses nothing.
    steps = [
        [y.stride(axis) for axis in range(y.dim()) if y.size(axis) > 1] for y in (mine, theirs)
    ]
    assert mine.shape == theirs.shape
    assert mine.numel() == 0 or steps[0] == steps[1]


@pytest.mark.slow
@pytest.mark.parametrize("case", SHARED, ids=str)
def test_the_memory_order_that_is_chosen_is_pytorchs(case):
    """Fake tensors show the choice, and compile nothing."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    for order, planes in itertools.product(ORDERS, PLANES):
        for _, mine, theirs in mine_and_theirs(case, order, planes, mode):
            assert_stored_alike(mine, theirs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "order", "planes"),
    [
        *itertools.product(SHARED, ORDERS[:2], [(2, 3), (0, 3)]),
        *itertools.product([typical("max_pool", 2)], ORDERS, PLANES),
    ],
    ids=str,
)
def test_results_are_stored_as_pytorchs(case, order, planes):
    for x, mine, theirs in mine_and_theirs(case, order, planes, contextlib.nullcontext()):
        assert_close(mine, theirs)
        assert_stored_alike(mine, theirs)
        if x.requires_grad and mine.numel():
            assert_close(gradient_of(mine, x), gradient_of(theirs, x))


@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize(
    "pool",
    [
        lambda library, x: library.adaptive_avg_pool2d(x, 1),
        lambda library, x: library.adaptive_max_pool2d(x, 1),
        lambda library, x: library.lp_pool2d(x, 2, (5, 6)),
        lambda library, x: library.max_pool2d(x, 2),
    ],
    ids=["global-average", "global-max", "global-lp", "max"],
)
def test_channels_last_stays_so_in_both_directions(pool, device):
    x = channels_last(distinct((2, 3, 5, 6), device, torch.float32), 2).requires_grad_()
    mine, theirs = pool(ours, x), pool(F, x)
    assert mine.is_contiguous(memory_format=torch.channels_last)
    (gradient,) = torch.autograd.grad(mine.sum(), x)  # whose own gradient is a broadcast scalar
    assert gradient.stride() == x.stride()
    assert_close(gradient, torch.autograd.grad(theirs.sum(), x)[0])


@pytest.mark.slow
@pytest.mark.parametrize(("case", "device"), everywhere(SHARED), ids=str)
def test_autocast_gives_pytorchs_dtypes(case, device):
    dtype = torch.bfloat16 if device == "cpu" else torch.float16
    # Whole numbers, because PyTorch's lp_pool3d rounds the powers to 16 bits before it widens them.
    x = distinct(case.shape, device).mul(8).round().to(dtype).requires_grad_()
    variants = [{}, {"norm_type": math.inf}] if case.operator == "lp_pool" else [{}]
    if case.operator in MAXIMA:
        variants.append({"return_indices": True})
    if "norm_type" in variants[-1] and F.lp_pool1d(torch.full((1, 1), 2.0), math.inf, 1) != 2:
        variants.pop()  # PyTorch 2.11 has no infinite norms
    for changes in variants:
        with torch.autocast(device, dtype):
            mine = parts(pooling(case, device, dtype, **changes)(x))[0]
            theirs = parts(pooling(case, device, dtype, F, **changes)(x))[0]
        assert_close(mine, theirs)
        assert gradient_of(mine, x).dtype == dtype


@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("planes", [(2, 3), (3,)], ids=str)
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.usefixtures("reference_kernels")
def test_a_seed_gives_pytorchs_windows_and_leaves_the_same_state(rank, planes, dtype, device):
    x = distinct((*planes, *(7, 8, 9)[:rank]), device, dtype)
    results = []
    for library in (ours, F):
        torch.manual_seed(3)
        function = getattr(library, f"fractional_max_pool{rank}d_with_indices")
        results.append((*function(x, 2, output_ratio=(0.6,) * rank), torch.rand(4, device=device)))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.usefixtures("reference_kernels")
def test_with_indices_ignores_the_flag():
    x = distinct((1, 2, 4, 6))
    wanted = F.max_pool2d_with_indices(x, 2)
    assert_close(ours.max_pool2d_with_indices(x, 2, return_indices=False), wanted)
    assert_close(ours.max_pool2d_with_indices(x, 2, None, 0, 1, False, False), wanted)
    assert_close(ours.max_pool2d_with_indices(input=x, kernel_size=2), wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("order", ["contiguous", "channels-last"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.usefixtures("reference_kernels")
def test_a_result_may_be_changed_in_place(channels, order, dtype):
    x = stored(distinct((2, channels, 4, 6)).to(dtype), 2, order).requires_grad_()
    mine, theirs = (library.max_pool2d(x, 2).mul_(3).relu_() for library in (ours, F))
    assert_close(*[gradient_of(y, x) for y in (mine, theirs)])


@pytest.mark.usefixtures("reference_kernels")
def test_changed_indices_are_noticed_by_the_backward_pass():
    values, indices = ours.max_pool1d(distinct((1, 6)).requires_grad_(), 2, return_indices=True)
    indices.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        values.sum().backward()


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
@pytest.mark.usefixtures("reference_kernels")
def test_edges_may_be_reused_before_the_backward_pass(kind):
    x, edges = torch.ones(4, requires_grad=True), kind([0, 1, 4])
    y = ours.region_avg_pool1d(x, edges)
    edges[1] = 3
    y.backward(torch.ones(2))
    assert_close(x.grad, torch.tensor([1, 1 / 3, 1 / 3, 1 / 3]))


@pytest.mark.usefixtures("reference_kernels")
def test_parameters_subclasses_and_inference_mode():
    class Tagged(torch.Tensor):
        pass

    x = distinct((1, 2, 4, 6))
    wanted = F.avg_pool2d(x, 2)
    assert type(ours.avg_pool2d(x.as_subclass(Tagged), 2)) is Tagged
    assert_close(ours.avg_pool2d(torch.nn.Parameter(x), 2), wanted)
    with torch.inference_mode():
        assert_close(ours.avg_pool2d(torch.nn.Parameter(x), 2), wanted)
        unpooled = ours.max_unpool2d(*ours.max_pool2d(x, 2, return_indices=True), 2)
    assert_close(unpooled, F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_meta_tensors_get_the_real_shapes_and_strides(case):
    function = getattr(ours, case.name)
    x = to_tensor(case.input())
    for real in (x, channels_last(x, case.rank) if case.planes else x):
        predicted = function(real.to("meta"), **arguments_of(case, "meta"))
        found = function(real, **arguments_of(case))
        for a, b in zip(parts(predicted), parts(found), strict=True):
            assert (a.is_meta, a.shape, a.stride(), a.dtype) == (True, b.shape, b.stride(), b.dtype)


@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize("choice", ["reference", "tuned"])
def test_the_backward_pass_keeps_the_choice_of_kernels(choice, device, monkeypatch):
    reasons, run = [], Plan.run
    # Autograd may run the backward pass in a thread of its own, where `explain` cannot see it.
    monkeypatch.setattr(Plan, "run", lambda plan, *a: reasons.append(plan.reason) or run(plan, *a))
    x = distinct((2, 3, 8, 10), device, torch.float32).requires_grad_()
    with numba_pool.use_kernels(choice):
        loss = ours.max_pool2d(x, 2).square().sum()

    def later():
        with numba_pool.use_kernels("tuned" if choice == "reference" else "reference"):
            loss.backward()

    (thread := threading.Thread(target=later)).start()
    thread.join()
    assert ["reference" in reason for reason in reasons] == [choice == "reference"] * 2


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool2d", {"kernel_size": 9}),
        ("max_pool2d", {"kernel_size": 7}),  # which would leave a size of 0
        ("avg_pool2d", {"kernel_size": 4, "dilation": 2}),
        ("lp_pool1d", {"norm_type": 2, "kernel_size": 8}),
        ("max_pool2d", {"kernel_size": 2, "padding": 2}),
        ("fractional_max_pool2d", {"kernel_size": 3, "output_size": 5}),
        ("region_max_pool1d", {"edges": [0, 4, 8]}),
        ("max_pool2d", {"kernel_size": 2.5}),
        ("max_pool2d", {"kernel_size": (2, 2, 2)}),
        ("max_pool2d", {"kernel_size": 2, "stride": 0}),
        ("max_pool1d", {"kernel_size": 2**62}),
        ("avg_pool2d", {"kernel_size": 2, "padding": "full"}),
        ("avg_pool2d", {"kernel_size": 2, "divisor_override": 0}),
        ("lp_pool2d", {"norm_type": 0.0, "kernel_size": 2}),
        ("adaptive_avg_pool2d", {"output_size": -1}),
        ("adaptive_max_pool3d", {"output_size": "2"}),
        ("fractional_max_pool2d", {"kernel_size": 2}),
        ("fractional_max_pool2d", {"kernel_size": 2, "output_ratio": [0.01, 0.01]}),
        ("region_avg_pool2d", {"edges": [[0, 2], [3, 1]]}),
    ],
    ids=str,
)
def test_bad_arguments_get_the_packages_errors(name, arguments):
    x = torch.ones(2, 3, 6, 7)
    with pytest.raises((TypeError, ValueError)) as wanted:
        getattr(numba_pool, name)(x, **arguments)
    for tensor in x, x.clone().requires_grad_(), x.to("meta"), x.to("meta").requires_grad_():
        with pytest.raises(wanted.type) as found:
            getattr(ours, name)(tensor, **arguments)
        assert str(found.value) == str(wanted.value)


def test_other_mistakes_are_named():
    x = torch.ones(1, 4)
    with pytest.raises(TypeError, match="max_pool1d: input must be a tensor, not ndarray"):
        ours.max_pool1d(x.numpy(), 2)
    with pytest.raises(TypeError, match="max_unpool1d: indices must be a tensor, not list"):
        ours.max_unpool1d(x, [[0, 1, 2, 3]], 2)
    with pytest.raises(TypeError, match="avg_pool1d: got an unexpected keyword"):
        ours.avg_pool1d(x, 2, strides=2)
    with pytest.raises(TypeError, match="dense tensor"):
        ours.max_pool1d(x.to_sparse(), 2)
    with pytest.raises(ValueError, match=r"max_pool3d: input has too few axes.*shape \(1, 4\)"):
        ours.max_pool3d(x, 2)
    with pytest.raises(ValueError, match=r"pass input.movedim\(-1, -3\)"):
        ours.max_pool2d(torch.ones(20, 20, 3), 5)
    with pytest.raises(ValueError, match="max_unpool1d: indices has shape"):
        ours.max_unpool1d(x.to("meta"), torch.ones(1, 3, dtype=torch.int64, device="meta"), 2)


@pytest.mark.parametrize("device", PLACES)
def test_unpooling_refuses_an_index_outside_the_plane(device):
    x = torch.arange(25.0, device=device).reshape(1, 5, 5)
    values, indices = ours.max_pool2d(x, 2, return_indices=True)
    with pytest.raises(IndexError, match="output_size"):
        ours.max_unpool2d(values, indices, 2)
    assert ours.max_unpool2d(values, indices, 2, output_size=x.shape).sum() == values.sum()
    indices += 25
    with pytest.raises(IndexError, match="outside a plane of 25"):
        ours.max_unpool2d(values, indices, 2, output_size=x.shape)


def test_a_photo_shaped_tensor_is_no_cause_for_a_warning(recwarn):
    ours.max_pool2d(torch.ones(1, 16, 16, 4, requires_grad=True), 2).sum().backward()
    assert not recwarn.list
