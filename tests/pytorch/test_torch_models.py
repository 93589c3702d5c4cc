"""Whole models train as they did before `replace_pooling`."""

import copy
import runpy

import pytest
from backends import ROOT

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import PLACES  # noqa: E402

import numba_pool  # noqa: E402
from numba_pool.torch import replace_pooling  # noqa: E402

BENCHMARK = runpy.run_path(str(ROOT / "tests" / "benchmarks" / "training_step.py"))
SHAPE = (2, 3, 21, 26)  # on the CPU, only SegNet's first layers are large enough for tuned kernels
# Inductor would start a process per core, and build a probe for each kind of vector instruction.
QUICK_BUILD = {"compile_threads": 1, "cpp.vec_isa_ok": False}


def other_layers():
    """Layers whose gradients PyTorch refuses on CUDA when asked for determinism."""
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.FractionalMaxPool2d(3, output_ratio=0.7),
        nn.AdaptiveMaxPool2d((9, 10)),
        nn.AdaptiveAvgPool2d((5, 4)),
        nn.LPPool2d(2, 2, 1),
        nn.Flatten(),
        nn.Linear(48, BENCHMARK["CLASSES"]),
    )


class EachKind(nn.Module):
    """ResNet's and SegNet's pooling, with little around it for Inductor to build."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, BENCHMARK["CLASSES"], 3, 2, bias=False)
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)
        self.head = nn.Sequential(nn.AvgPool2d(2), nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1))

    def forward(self, x):
        x = self.convolution(x)
        return self.head(self.unpool(*self.pool(x), x.shape)).flatten(1)


MODELS = {
    "resnet": lambda: BENCHMARK["ResNet"](4, 1),
    "segnet": lambda: BENCHMARK["SegNet"](4, 2),
    "others": other_layers,
    "each-kind": EachKind,
}


@pytest.fixture(autouse=True)
def full_precision():
    """TF32 convolutions would round differently in a compiled model."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def build(name, device):
    torch.manual_seed(0)
    model = MODELS[name]().to(device)
    return model, *BENCHMARK["batch_for"](model, SHAPE, device)


def loss_and_gradients(model, images, targets):
    torch.manual_seed(1)
    loss = nn.functional.cross_entropy(model(images), targets)
    return loss, *torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.slow
@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", ["resnet", "segnet", "others"])
def test_eager(name, order, device):
    model, images, targets = build(name, device)
    model, images = model.to(memory_format=order), images.to(memory_format=order)
    wanted = loss_and_gradients(model, images, targets)
    assert_close(loss_and_gradients(replace_pooling(model), images, targets), wanted)
    assert len(numba_pool.explain(model, images)) >= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("each-kind", "cpu"),
        *[pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in ("resnet", "segnet")],
    ],
)
def test_compiled(name, device):
    model, images, targets = build(name, device)
    wanted = loss_and_gradients(model, images, targets)
    torch.compiler.reset()
    compiled = torch.compile(replace_pooling(model), fullgraph=True, options=QUICK_BUILD)
    assert_close(loss_and_gradients(compiled, images, targets), wanted)
    assert len(numba_pool.explain(compiled, images)) >= 3


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def train(model, images, targets):
    torch.manual_seed(1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        BENCHMARK["step"](model, optimizer, images, targets)
    return model.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize("name", ["resnet", "segnet", "others"])
def test_two_training_runs_give_identical_weights(name, device, deterministic):
    model, *batch = build(name, device)
    first, second = (train(replace_pooling(copy.deepcopy(model)), *batch) for _ in range(2))
    assert_close(first, second, rtol=0, atol=0)
    assert not any(torch.equal(first[key], start) for key, start in model.named_parameters())


@pytest.mark.gpu
def test_pytorch_refuses_to_train_those_layers_deterministically(deterministic):
    with pytest.raises(RuntimeError, match="deterministic"):
        train(*build("others", "cuda"))


@pytest.mark.gpu
def test_a_cuda_graph_can_hold_a_training_step():
    model, images, targets = build("segnet", "cuda")
    replaced, graph = replace_pooling(copy.deepcopy(model)), torch.cuda.CUDAGraph()

    def gradients():
        loss = nn.functional.cross_entropy(replaced(images), targets)
        return torch.autograd.grad(loss, list(replaced.parameters()))

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        gradients()
    with torch.cuda.graph(graph, stream=side):
        found = gradients()
    images.normal_()
    graph.replay()
    assert_close(found, loss_and_gradients(model, images, targets)[1:])


@pytest.mark.slow
def test_the_benchmark_times_both_models():
    model, *batch = build("resnet", "cpu")
    assert len(BENCHMARK["compare"](model, batch, steps=1, rounds=1)) == 2
    assert type(model[1]) is nn.MaxPool2d
