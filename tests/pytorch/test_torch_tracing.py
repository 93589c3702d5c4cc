"""`torch.compile` and the other tracers. The models' tests run Inductor; these stop short of it."""

import io

import numpy as np
import pytest
from cases import CASES, ONE_EACH

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch import func, nn  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import channels_last, distinct, gradient_of, pooling  # noqa: E402

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402

pytestmark = pytest.mark.slow

UNUSUAL = ("same-dilated", "one-sided", "kept-axis", "full-shape", "inf", "shared-samples")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager"} | options)


def assert_same_both_ways(function, reference, x):
    x = x.detach().requires_grad_()
    found, wanted = function(x), reference(x)
    assert_close(found, wanted, check_stride=True)
    assert_close(*[gradient_of(y, x) for y in (found, wanted)])


@pytest.mark.parametrize(
    "case", ONE_EACH + list({c.label: c for c in CASES if c.label in UNUSUAL}.values()), ids=str
)
def test_one_graph_gives_the_eager_result(case):
    pool, x = pooling(case), distinct(case.shape, dtype=torch.float32)
    assert_same_both_ways(compiled(pool), pool, channels_last(x, case.rank))


def round_trip(x):
    values, indices = ours.max_pool2d(x, 2, return_indices=True)
    return ours.max_unpool2d(values, indices, 2, output_size=x.shape)


SAMPLES = torch.tensor([0.3, 0.8])
DYNAMIC = {
    "max": lambda x: ours.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "same": lambda x: ours.avg_pool2d(x, 3, 2, "same"),
    "kernel-from-shape": lambda x: ours.avg_pool2d(x, x.shape[2:]),
    "one-size-from-shape": lambda x: ours.adaptive_avg_pool2d(x, x.shape[-1] // 2),
    "lp": lambda x: ours.lp_pool2d(x, 2.0, 2),
    "adaptive": lambda x: ours.adaptive_max_pool2d(x, (None, x.shape[-1] // 2)),
    "fractional": lambda x: ours.fractional_max_pool2d(x, 2, None, 0.6, False, SAMPLES),
    "unpool": round_trip,
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_one_graph_serves_every_shape(name):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(DYNAMIC[name], backend=counter, dynamic=True)
    for shape in [(4, 3, 9, 11), (5, 4, 12, 8), (3, 2, 14, 17)]:
        assert_same_both_ways(function, DYNAMIC[name], distinct(shape))
    assert counter.frame_count == 1


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_new_edges_need_no_new_graph(kind):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x, edges: ours.region_max_pool2d(x, edges, True), backend=counter)
    x = distinct((2, 3, 9, 11))
    for seed in range(3):
        edges = [kind(numba_pool.fractional_edges(size, 6, rng=seed)) for size in (9, 11)]
        assert_close(function(x, edges), ours.region_max_pool2d(x, edges, True))
    assert counter.frame_count == 1


def test_a_compiled_layer_draws_pytorchs_samples():
    x, layer = distinct((2, 3, 9, 11)), nn.FractionalMaxPool2d(2, output_ratio=0.7)
    torch.manual_seed(2)
    wanted = layer(x)
    function = compiled(ours.replace_pooling(layer))
    torch.manual_seed(2)
    assert_close(function(x), wanted)


def test_functions_can_be_compiled_directly():
    x = distinct((2, 4, 6))
    for name in ("max_pool1d", "max_pool2d", "avg_pool2d", "max_pool2d_with_indices"):
        assert_close(compiled(getattr(ours, name))(x, 2), getattr(F, name)(x, 2))


def test_compiled_autocast():
    x = distinct((1, 2, 4, 4, 6)).bfloat16()
    with torch.autocast("cpu"):
        assert_close(compiled(lambda x: ours.avg_pool3d(x, 2))(x), F.avg_pool3d(x, 2))


def test_compiled_code_follows_the_choice_of_kernels():
    function, x = compiled(lambda x: ours.max_pool2d(x, 2)), distinct((2, 3, 8, 10)).float()
    for choice in ("reference", "tuned", "reference"):
        with numba_pool.use_kernels(choice):
            (launch,) = numba_pool.explain(function, x)
        assert launch.kernel.startswith("tuned.") == (choice == "tuned")


def dual_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        lambda function, x: func.jvp(function, (x,), (x.cos(),))[1],
        lambda function, x: func.vmap(func.grad(lambda x: function(x).square().sum()))(x),
        dual_tangent,
    ],
    ids=["jvp", "vmap-of-grad", "dual"],
)
def test_transforms_inside_a_graph(transform):
    x = distinct((2, 3, 4, 6))
    found = compiled(lambda x: transform(lambda x: ours.max_pool2d(x, 2), x))(x)
    assert_close(found, transform(lambda x: F.max_pool2d(x, 2), x))


def test_an_eager_backward_pass_inside_a_compiled_function():
    x = distinct((1, 2, 4, 6)).requires_grad_()
    loss = ours.avg_pool2d(x, 2).sum()
    compiled(lambda loss: (loss * 4).backward(), fullgraph=False)(loss)
    assert_close(x.grad, torch.ones_like(x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((2, 0), "stride must be at least 1"), ((9,), "not fit"), ((5,), "not fit")],
)
def test_bad_arguments_are_named_in_compiled_code(arguments, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        compiled(lambda x: ours.max_pool2d(x, *arguments), fullgraph=False)(torch.ones(1, 1, 4, 6))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.fx.symbolic_trace(model),
        lambda model, x: torch.jit.trace(model, x),
        lambda model, x: torch.export.export(
            model, (x,), dynamic_shapes=[dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)]
        ).module(),
    ],
    ids=["fx", "jit", "export"],
)
def test_a_traced_model_pools_other_input(trace):
    model = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.LPPool2d(2, 2), nn.AdaptiveAvgPool2d((2, 3)))
    other = distinct((3, 2, 21, 26))
    wanted = model(other)
    traced = trace(ours.replace_pooling(model), distinct((2, 2, 16, 20)))
    assert_close(traced(other), wanted)
    assert len(numba_pool.explain(traced, other)) >= 3


def edges_of(x):
    return [[0, size // 2, size] for size in x.shape[2:]]


SIZED = DYNAMIC | {
    "stride": lambda x: ours.max_pool2d(x, 2, (x.size(2) // 3, 1)),
    "padding": lambda x: ours.avg_pool2d(x, 5, 2, ((x.size(2) // 3, 0), x.size(3) // 4)),
    "dilation": lambda x: ours.max_pool2d_with_indices(x, 2, dilation=x.size(2) // 2)[0],
    "divisor": lambda x: ours.avg_pool2d(x, 2, divisor_override=x.size(2)),
    "lp-kernel": lambda x: ours.lp_pool2d(x, 2, x.shape[2:]),
    "lp-power": lambda x: ours.lp_pool2d(x, x.new_ones(()) * x.size(2) / 3, x.shape[2:]),
    "adaptive-average": lambda x: ours.adaptive_avg_pool1d(x, x.size(2) - 2),
    "fractional-size": lambda x: ours.fractional_max_pool2d(
        x, x.size(2) // 4, x.size(3) // 2, _random_samples=SAMPLES
    ),
    "fractional-ratio": lambda x: ours.fractional_max_pool2d(
        x, 2, None, 4.5 / x.size(2), _random_samples=SAMPLES
    ),
    "unpool-kernel": lambda x: ours.max_unpool1d(
        x, torch.zeros_like(x).add(1).cumsum(-1).long(), x.size(2)
    ),
    "region-max": lambda x: ours.region_max_pool2d(x, edges_of(x)),
    "region-average": lambda x: ours.region_avg_pool2d(x, [None, edges_of(x)[1]]),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", SIZED)
def test_a_stored_trace_follows_sizes_that_are_taken_from_the_input(name):
    example, file = distinct((1, 2, 9, 11)), io.BytesIO()
    torch.jit.save(torch.jit.trace(SIZED[name], example, check_trace=False), file)
    traced = torch.jit.load(io.BytesIO(file.getvalue()))
    for x in example, distinct((1, 1, 14, 17)), distinct((2, 1, 12, 8)):
        assert_same_both_ways(traced, SIZED[name], x)


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_checks_the_sizes_of_each_input():
    x = torch.arange(36.0).view(1, 1, 6, 6)
    example = x[..., :4, :4].contiguous()
    assert torch.jit.trace(lambda x: ours.avg_pool2d(x, x.size()[2:]), example)(x) == 17.5
    traced = torch.jit.trace(lambda x: ours.adaptive_avg_pool1d(x, x.size(2) - 3), example)
    with pytest.raises(RuntimeError, match="output_size must be at least 0"):
        traced(x[:, :, :2])
