"""PyTorch's settings and habits, and the way back from `replace_pooling`."""

import copy
import math
import tracemalloc

import numpy as np
import pytest
from cases import DIRECTIONS, ONE_EACH, Case, assert_same, call

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import distinct, gradient_of, pooling  # noqa: E402

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402

pytestmark = pytest.mark.usefixtures("reference_kernels")


def flushing(function):
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush denormals")
    try:
        return function()
    finally:
        torch.set_flush_denormal(False)


# The tuned kernels share their loads and stores of float16, so two stand for all.
HALVING = [Case(name, 2, (2, 6, 64), {"kernel_size": 2}) for name in ("max_pool", "avg_pool")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "kernels"),
    [*[(case, "reference") for case in ONE_EACH], *[(case, "tuned") for case in HALVING]],
    ids=str,
)
def test_flushing_denormals_does_not_touch_float16(case, kernels):
    for direction in DIRECTIONS:
        name, arguments = case.call(direction, np.float16)
        for key in arguments.keys() & {"input", "grad_output"}:
            arguments[key] = arguments[key] * np.float16(2**-16)
        with numba_pool.use_kernels(kernels):
            expected = call(numba_pool, name, arguments)
            actual = flushing(lambda: call(numba_pool, name, arguments))  # noqa: B023
        assert_same(actual, expected)


@pytest.mark.slow
def test_every_float16_subnormal_survives_while_denormals_are_flushed():
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16)
    x = x.nan_to_num().reshape(4, 128, 128)[::2]  # the smaller numbers of each sign, on one thread
    squares = x.repeat_interleave(2, 1).repeat_interleave(2, 2)
    for pool in ours.max_pool2d, ours.avg_pool2d:
        with numba_pool.use_kernels("tuned"):
            assert torch.equal(flushing(lambda: pool(squares, 2)), x)  # noqa: B023


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_a_call_leaves_its_tensors_resizable(case):
    x = distinct(case.shape).clone().requires_grad_()
    y = pooling(case, dtype=torch.float64)(x)
    gradient = torch.ones_like(y)
    y.backward(gradient)
    for tensor in x, y, gradient, x.grad:
        tensor.untyped_storage().resize_(0)
        assert tensor.untyped_storage().size() == 0


def test_the_packages_own_functions_leave_every_tensor_resizable():
    x, out, indices = torch.ones(4), torch.ones(2), torch.tensor([0, 3])
    edges, samples = torch.tensor([0, 1, 4]), torch.zeros(1)
    numba_pool.region_max_pool1d(x, edges, out=out)
    numba_pool.fractional_max_pool1d(x, 2, 2, random_samples=samples)
    numba_pool.max_unpool1d(out, indices, 2)
    assert numba_pool.max_pool1d([x, x], 2).shape == (2, 2)
    for tensor in x, out, indices, edges, samples:
        assert tensor.resize_(1000).numel() == 1000


@pytest.fixture(scope="module")
def new_process():
    """Give the lines that eager steps print, in a process of their own."""
    from threading_layers import run_on_layer

    script = """
        import re, sys, numba, torch, numba_pool.torch as ours

        def threads(function, *arguments):
            launches = numba_pool.explain(function, *arguments)
            return {int(re.search("([0-9]+) thread", str(launch))[1]) for launch in launches}

        def step():
            y = ours.max_pool2d(tensor, 2)
            y.backward(y.detach())
            assert np.array_equal(y.detach(), expected)

        tensor = torch.tensor(x, requires_grad=True)
        for limit in 1, 2, 5:
            torch.set_num_threads(limit)
            print(*threads(step), *threads(numba_pool.max_pool2d, x, 2), torch.get_num_threads())
        print("torch._dynamo" in sys.modules)
    """
    return run_on_layer("omp", script).splitlines()


@pytest.mark.slow
def test_pytorchs_thread_limit_holds_for_its_layers(new_process):
    assert new_process[:-1] == ["1 3 1", "2 3 2", "3 3 5"]


@pytest.mark.slow
def test_an_eager_call_does_not_import_the_compiler(new_process):
    assert new_process[-1] == "False"


@pytest.fixture
def compiled_backward():
    torch._dynamo.reset()
    with torch._dynamo.config.patch(compiled_autograd=True):
        yield torch.compile(lambda loss: loss.backward(), backend="aot_eager")


def assert_compiled_gradients(backward, calls):
    """Differentiate some pairs of a function and a shape, all in one graph."""
    leaves = [(function, distinct(shape).requires_grad_()) for function, shape in calls]
    backward(sum(function(x).square().sum() for function, x in leaves))
    for function, x in leaves:
        assert_close(x.grad, gradient_of(function(x), x))


@pytest.mark.slow
def test_compiled_autograd(compiled_backward):
    calls = [(pooling(case, dtype=torch.float64), case.shape) for case in ONE_EACH]
    assert_compiled_gradients(compiled_backward, calls)


@pytest.mark.slow
def test_compiled_autograd_tells_calls_apart(compiled_backward):
    """The second of each pair must not be given the first one's backward."""
    for call_and_shape in (
        (lambda x: ours.avg_pool1d(x, 2), (1, 4)),
        (lambda x: ours.avg_pool1d(x, 3, 2, 1), (1, 4)),
        (lambda x: ours.region_avg_pool1d(x, np.array([0, 1, 4])), (1, 4)),
        (lambda x: ours.region_avg_pool1d(x, np.array([0, 3, 4])), (1, 4)),
        (lambda x: ours.adaptive_max_pool1d(x, 2), (1, 4)),
        (lambda x: ours.adaptive_max_pool1d(x, 2), (3, 7)),
    ):
        assert_compiled_gradients(compiled_backward, [call_and_shape])


@pytest.mark.slow
def test_none_in_edges_is_traced():
    def function(x):
        return ours.region_max_pool2d(x, [None, [0, 2, 5]], True)

    x = distinct((2, 3, 5)).requires_grad_()
    expected = ours.region_max_pool1d(x, [0, 2, 5], True)
    gradient = gradient_of(expected, x)
    for each in function, torch.compile(function, backend="aot_eager", fullgraph=True):
        assert_close(each(x), expected)
        assert_close(gradient_of(each(x), x), gradient)


def test_long_invalid_edges_are_not_copied():
    edges = np.zeros(10**7, np.int64)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="strictly increasing"):
            ours.region_max_pool1d(torch.ones(4, requires_grad=True), edges)
        assert tracemalloc.get_traced_memory()[1] < edges.nbytes / 10
    finally:
        tracemalloc.stop()


def builtin_layers(rank):
    arguments = {
        "MaxPool": (3, 2, 1),
        "AvgPool": (3, 2, 1),
        "LPPool": (2.0, 2),
        "AdaptiveMaxPool": (2,),
        "AdaptiveAvgPool": ([3] * rank,),
        "MaxUnpool": (2,),
        "FractionalMaxPool": (2, 3),
    }
    classes = {getattr(nn, f"{name}{rank}d", None): each for name, each in arguments.items()}
    return [kind(*each) for kind, each in classes.items() if kind]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_restoring_undoes_replacing(rank):
    model = nn.ModuleList(builtin_layers(rank))
    before = [(type(layer), dict(vars(layer))) for layer in model]
    assert ours.restore_pooling(ours.replace_pooling(model)) is model
    assert [(type(layer), vars(layer)) for layer in model] == before


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    "layer",
    [
        ours.MaxPool1d(3, 1, "same"),
        ours.MaxPool2d(3, 2, ((1, 1), (0, 0)), ceil_mode=1),
        ours.MaxPool2d(np.int64(2), padding="valid"),
        ours.AvgPool1d(3, 1, "same"),
        ours.AvgPool1d(np.array([3]), 2, (1, 1)),
        ours.AvgPool2d((3, 5), 1, "same", divisor_override=np.int64(2), dilation=(1, 1)),
        ours.LPPool1d(2, (2,)),
        ours.LPPool2d(2, (2,), ()),
        ours.AdaptiveAvgPool2d((np.int64(3),)),
        ours.AdaptiveMaxPool2d(range(2, 4)),
        ours.FractionalMaxPool2d((2,), (3,), _random_samples=torch.full((2, 3, 2), 0.5)),
    ],
    ids=str,
)
def test_a_restored_layer_gives_the_same_result_and_can_be_scripted(layer):
    x = distinct((2, 3, 7, 8)[: 2 + int(type(layer).__name__[-2])], dtype=torch.float32)
    model = nn.Sequential(copy.deepcopy(layer))
    ours.restore_pooling(model)
    assert type(model[0]) is getattr(nn, type(layer).__name__)
    assert_close(model(x), layer(x))
    assert_close(torch.jit.script(model)(x), layer(x))


@pytest.mark.slow
def test_a_restored_model_exports_without_this_package():
    model = nn.Sequential(ours.MaxPool2d(2), ours.AdaptiveAvgPool2d(None))
    x = distinct((1, 2, 4, 4))
    expected, program = model(x), torch.export.export(ours.restore_pooling(model), (x,))
    assert "numba_pool" not in program.graph_module.code
    assert_close(program.module()(x), expected)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (ours.RegionMaxPool2d([[0, 2], [0, 2]]), "no such layer"),
        (ours.FractionalMaxPool1d(2, 3), "no such layer"),
        (ours.AvgPool2d(2, dilation=(1, 2)), "dilated"),
        (ours.AvgPool1d(2, divisor_override=3), "divisor_override"),
        (ours.AvgPool1d(3, padding=(0, 1)), "two sides"),
        (ours.MaxPool2d(2, 1, "same"), "two sides"),
        (ours.MaxPool2d(3, 2, "same"), "size of the input"),
        (ours.MaxPool3d(3, 1, 2, 2), "over half"),
        (ours.MaxUnpool1d(2, padding=(0, 1)), "two sides"),
        (ours.AdaptiveAvgPool1d(None), "None"),
    ],
    ids=str,
)
def test_a_layer_that_pytorch_cannot_express_is_refused_before_any_change(layer, cause):
    first = ours.MaxPool2d(2, padding="valid")
    model = nn.Sequential(first, nn.ModuleDict({"neck": layer}))
    with pytest.raises(ValueError, match=rf"1\.neck \({type(layer).__name__}\): .*{cause}"):
        ours.restore_pooling(model)
    assert (type(first), first.padding) == (ours.MaxPool2d, "valid")


def test_an_infinite_norm_is_restored_only_where_pytorch_has_one():
    layer, x = ours.LPPool1d(math.inf, 2), torch.tensor([[2.0, 3.0]])
    if nn.LPPool1d(math.inf, 2)(x).item() == 3:
        assert type(ours.restore_pooling(layer)) is nn.LPPool1d
    else:
        with pytest.raises(ValueError, match="infinite norm_type"):
            ours.restore_pooling(layer)


def test_restoring_leaves_a_subclass_alone_and_needs_a_module():
    class Mine(ours.MaxPool2d):
        pass

    assert type(ours.restore_pooling(Mine(2))) is Mine
    with pytest.raises(TypeError, match=r"restore_pooling: model must be a torch\.nn\.Module"):
        ours.restore_pooling([])
