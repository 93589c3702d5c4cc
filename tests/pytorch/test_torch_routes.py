"""Subclasses and modes send a call down either route, and a model must not notice which."""

import contextlib

import pytest
from cases import ONE_EACH

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402
from torch_calls import PLACES, distinct, gradient_of, pooling  # noqa: E402

import numba_pool.torch as ours  # noqa: E402

pytestmark = pytest.mark.usefixtures("reference_kernels")


class Tagged(torch.Tensor):
    pass


def counting(wanted):
    return FlopCounterMode(display=False) if wanted else contextlib.nullcontext()


@pytest.mark.parametrize("device", PLACES)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_a_checkpoint_is_recomputed_on_either_route(case, device):
    pool, x = pooling(case, device, torch.float64), distinct(case.shape, device).requires_grad_()

    def model(x):
        return pool(x).square().sum()

    wanted = torch.autograd.grad(model(x), x)
    for unusual in "subclass", "forward", "backward":
        with counting(unusual == "forward"):
            input = x.as_subclass(Tagged) if unusual == "subclass" else x
            loss = checkpoint(model, input, use_reentrant=False)
        with counting(unusual == "backward"):
            loss.backward()
        assert_close((x.grad,), wanted)
        x.grad = None


class Watcher(TorchFunctionMode):
    def __init__(self):
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append(function)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_a_function_mode_sees_each_call_once(case):
    pool, x = pooling(case, dtype=torch.float64), distinct(case.shape).requires_grad_()
    with Watcher() as watcher:
        found = pool(x)
    assert watcher.seen == [getattr(ours, case.name)]
    assert_close(found, pool(x))
    assert_close(*[gradient_of(y, x) for y in (found, pool(x))])


def test_a_subclass_sees_the_call_of_a_module():
    class Intercepting(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function

    assert ours.MaxPool1d(2)(torch.ones(1, 4).as_subclass(Intercepting)) is ours.max_pool1d


def test_a_default_device_does_not_move_the_result():
    x = distinct((1, 2, 4, 6))
    wanted = F.max_pool2d(x, 2)
    compiled = torch.compile(lambda x: ours.max_pool2d(x, 2), fullgraph=True, backend="eager")
    with torch.device("meta"):
        found = ours.max_pool2d(x, 2), compiled(x)
    assert_close(found, (wanted, wanted))


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_inference_mode_overrules_enable_grad(case):
    pool, x = pooling(case, dtype=torch.float64), distinct(case.shape).requires_grad_()
    wanted = pool(x)
    for input in x, x.as_subclass(Tagged), torch.nn.Parameter(x.detach()):
        with torch.inference_mode(), torch.enable_grad():
            found, theirs = pool(input), F.avg_pool1d(x.flatten(1), 1)
        assert (found.requires_grad, found.is_inference()) == (theirs.requires_grad, True)
        assert_close(found, wanted)


def test_a_negated_view_is_pooled_by_its_values():
    x = distinct((1, 2, 4, 6))
    assert_close(ours.max_pool2d(torch._neg_view(x), 2), F.max_pool2d(-x, 2))
