"""Derivatives of every order and mode, `vmap`, and PyTorch's own checks of the operators."""

import functools
import math

import pytest
from cases import CASES, ONE_EACH, TYPICAL, Case

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch import func  # noqa: E402
from torch.autograd import forward_ad, gradcheck, gradgradcheck  # noqa: E402
from torch.autograd.functional import hessian, jacobian  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch_calls import channels_last, distinct, pooling  # noqa: E402

import numba_pool.torch as ours  # noqa: E402
from numba_pool._engine import memo  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("reference_kernels")]

NORMS = [case for case in CASES if case.operator == "lp_pool" and case not in TYPICAL]


@pytest.mark.parametrize("case", ONE_EACH + NORMS, ids=str)
def test_gradcheck_and_gradgradcheck(case):
    case = case.with_planes(2)
    pool, x = pooling(case, dtype=torch.float64), distinct(case.shape).requires_grad_()
    fast = case.rank > 1  # random projections, where the whole Jacobians would take seconds
    batched = "edges" not in case.arguments  # see test_vmap_refuses_what_it_cannot_do
    checks = {"check_batched_grad": batched, "fast_mode": fast}
    assert gradcheck(pool, x, check_forward_ad=True, check_batched_forward_grad=batched, **checks)
    assert gradgradcheck(pool, x, check_fwd_over_rev=True, **checks)


class Recorder(TorchDispatchMode):
    """Collects the calls of this package's operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "numba_pool":
            self.calls[op] = args
        return op(*args, **kwargs or {})


def operator_calls(case):
    pool, x = pooling(case), distinct(case.shape, dtype=torch.float32)
    x = channels_last(x, case.rank) if case.rank == 2 else x
    with Recorder() as recorder:
        pool(x)
        y = pool(x.requires_grad_())
        y.backward(y.detach())
    return recorder.calls


def test_the_cases_reach_every_registered_operator():
    reached = {op.name() for case in ONE_EACH for op in operator_calls(case)}
    names = torch._C._dispatch_get_all_op_names()
    registered = {name for name in names if name.startswith("numba_pool::")}
    # The statistics have tests of their own, and `with_traced_sizes` only calls another operator.
    others = "numba_pool::moving", "numba_pool::reduce_windows", "numba_pool::with_traced_sizes"
    assert reached == {name for name in registered if not name.startswith(others)}


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_opcheck(case):
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    if case.operator == "max_pool":  # this is slow, and test_torch_tracing.py compiles them all
        checks.append("test_aot_dispatch_dynamic")
    for op, args in operator_calls(case).items():
        args = [
            value.detach().requires_grad_(argument.name in ("input", "grad_output"))
            if isinstance(value, torch.Tensor)
            else value
            for argument, value in zip(op._schema.arguments, args, strict=True)
        ]
        assert set(torch.library.opcheck(op, args, test_utils=checks).values()) == {"SUCCESS"}


HESSIANS = {
    "forward-forward": lambda f: func.jacfwd(func.jacfwd(f)),
    "forward-reverse": lambda f: func.jacfwd(func.jacrev(f)),
    "reverse-forward": lambda f: func.jacrev(func.jacfwd(f)),
    "reverse-reverse": lambda f: func.jacrev(func.jacrev(f)),
}


@pytest.mark.parametrize("modes", HESSIANS)
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_nested_transforms_agree_with_double_backward(case, modes):
    case = case.with_planes(1)
    pool, x = pooling(case, dtype=torch.float64), distinct(case.shape)
    direction = distinct((2, *case.shape))

    def loss(steps):
        return pool((x + torch.tensordot(steps, direction, 1)) ** 2).sin().sum()

    steps = torch.tensor([0.1, 0.2], dtype=torch.float64)
    wanted = hessian(loss, steps)
    assert wanted.abs().min() > 0
    assert_close(HESSIANS[modes](loss)(steps), wanted)


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")  # PyTorch's own
@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_linearize(case):
    pool, x = pooling(case, dtype=torch.float64), distinct(case.shape)
    memo.forget()  # so that the plan is made while PyTorch traces
    y, linear = func.linearize(pool, x)
    for tangent in x.cos(), x.sin():
        assert_close((y, linear(tangent)), torch.autograd.functional.jvp(pool, x, tangent))


def test_third_derivatives_of_a_norm():
    x = distinct((1, 5))
    mine, theirs = (
        func.jacfwd(func.jacrev(func.jacrev(lambda x, library=library: library.lp_pool1d(x, 3, 2))))
        for library in (ours, F)
    )
    assert_close(mine(x), theirs(x))


@pytest.mark.parametrize("power", [0.5, 1, 1.5, 2, 3, math.inf])
def test_a_window_of_zeros_has_derivatives_of_zero(power):
    x = torch.tensor([0.0, 0.0, 3.0, 4.0, 5.0], dtype=torch.float64)
    curvature = func.hessian(lambda x: ours.lp_pool1d(x, power, 2).sum())(x)
    assert curvature.isfinite().all()
    assert not curvature[[0, 1, 4]].any()
    assert not func.jacfwd(lambda x: ours.lp_pool1d(x, power, 2))(x)[0].any()


def test_a_power_can_be_learned():
    x, power = distinct((2, 3, 5, 7)), torch.tensor(2.5, dtype=torch.float64)
    leaves = x.requires_grad_(), power.requires_grad_()
    mine, theirs = (library.lp_pool2d(x, power, (2, 3), None, True) for library in (ours, F))
    assert_close(mine, theirs)
    assert_close(*[torch.autograd.grad(y.sum(), leaves) for y in (mine, theirs)])


def test_dual_tensors_keep_their_tangent_without_grad():
    x, tangent = distinct((1, 2, 4, 6)), distinct((1, 2, 4, 6)).flip(-1)
    with forward_ad.dual_level(), torch.no_grad():
        dual = forward_ad.make_dual(x, tangent)
        mine, theirs = (forward_ad.unpack_dual(lib.max_pool2d(dual, 2)) for lib in (ours, F))
        assert_close(mine.tangent, theirs.tangent)


def test_repeated_unpool_indices_have_pytorchs_derivatives(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # PyTorch's threads race to write a repeated index
    indices = torch.tensor([[1, 1, 2]])
    mine, theirs = (
        func.jacrev(func.grad(lambda x, lib=lib: lib.max_unpool1d(x, indices, 2).pow(3).sum()))
        for lib in (ours, F)
    )
    assert_close(mine(distinct((1, 3))), theirs(distinct((1, 3))))


@pytest.mark.parametrize("case", ONE_EACH, ids=str)
def test_vmap_gives_what_a_loop_gives(case):
    pool, batch = pooling(case, dtype=torch.float64), distinct((3, *case.shape))
    gradient = func.grad(lambda x: pool(x).square().sum())
    for function in (pool, gradient):
        wanted = torch.stack([function(x) for x in batch])
        assert_close(func.vmap(function, in_dims=-1)(batch.movedim(0, -1)), wanted)


@pytest.mark.parametrize("shape", [(2,), (3, 2), (1, 1, 3, 2)], ids=str)
def test_vmap_over_samples(shape):
    x, samples = distinct((3, 9, 11)), distinct((4, *shape)) - 0.5

    def pool(samples):
        return ours.fractional_max_pool2d(x, 2, (5, 7), _random_samples=samples)

    assert_close(func.vmap(pool)(samples), torch.stack([pool(each) for each in samples]))


def test_vmap_decides_how_samples_are_drawn():
    batch = distinct((2, 19, 21)).expand(4, -1, -1, -1)

    def pool(x):
        return ours.fractional_max_pool2d(x, 2, (12, 13))

    torch.manual_seed(0)
    assert len(func.vmap(pool, randomness="same")(batch).unique(dim=0)) == 1
    assert len(func.vmap(pool, randomness="different")(batch).unique(dim=0)) == 4
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(pool)(batch)


def test_vmap_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="cannot map over edges"):
        func.vmap(ours.region_avg_pool1d)(torch.ones(2, 4), torch.tensor([[0, 1, 4], [0, 2, 4]]))
    with pytest.raises(ValueError, match="fewer axes"):
        func.vmap(lambda row: ours.avg_pool2d(row, 2))(torch.ones(4, 4))
    # This uses an older vmap, which takes no operator with a list of tensors.
    with pytest.raises(RuntimeError, match="Batching rule not implemented"):
        jacobian(lambda x: ours.region_avg_pool1d(x, [0, 1, 4]), torch.ones(4), vectorize=True)


def test_checkpointing_draws_the_same_windows_again():
    from torch.utils.checkpoint import checkpoint

    case = Case("fractional_max_pool", 2, (2, 3, 9, 11), {"kernel_size": 2, "output_size": 6})
    pool, x = pooling(case, _random_samples=None), distinct(case.shape).requires_grad_()
    gradients = []
    for run in (pool, lambda x: checkpoint(pool, x, use_reentrant=False)):
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(run(x).square().sum(), x))
    assert_close(*gradients)
