"""An eager call is planned once. Whatever could change its result must lead to another plan."""

from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import PLACES, channels_last, distinct  # noqa: E402

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402


@pytest.fixture(params=PLACES)
def device(request):
    return request.param


def gradient(function, x, grad_output, *arguments):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x, *arguments), x, grad_output)[0]


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_arrays_that_start_anywhere_and_gradients_in_any_order(device, name):
    memory = distinct((2 * 6 * 6 * 8 + 4,), device, torch.float32)
    for start in 0, 1, 2, 4, 0:
        x = memory[start : start + 576].view(2, 6, 6, 8).movedim(-1, 1)
        assert_close(getattr(ours, name)(x, 2), getattr(F, name)(x, 2))
        dense = memory[start : start + 144].view(2, 3, 3, 8).movedim(-1, 1)
        for each in (
            dense,
            dense.contiguous(),
            dense[:1, :1].expand(dense.shape),
            torch._neg_view(dense),
        ):
            assert_close(*(gradient(getattr(library, name), x, each, 2) for library in (ours, F)))


def test_saved_indices_may_come_back_in_another_order(device):
    x, grad_output = (distinct((2, 3, side, side), device, torch.float32) for side in (6, 3))
    wanted = gradient(F.max_pool2d, x, grad_output, 2)
    for unpack in torch.clone, lambda saved: channels_last(saved, 2), torch.Tensor.int:
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, unpack):
            assert_close(gradient(ours.max_pool2d, x, grad_output, 2), wanted)


@pytest.mark.slow
def test_autocast_and_the_grad_mode_count_at_each_call(device):
    x = distinct((1, 2, 4, 4, 4), device, torch.bfloat16).requires_grad_()
    for autocast, grad in [(False, False), (True, False), (False, True), (True, True)] * 2:
        with torch.autocast(device, enabled=autocast), torch.set_grad_enabled(grad):
            y, wanted = ours.lp_pool3d(x, 2, 2), torch.float32 if autocast else x.dtype
            assert (y.dtype, y.requires_grad) == (wanted, grad)


def test_a_list_may_change_between_calls_and_before_the_backward_pass(device):
    x, kernel = distinct((1, 2, 6, 6), device, torch.float32).requires_grad_(), [2, 3]
    y = ours.avg_pool2d(x, kernel)
    kernel.reverse()
    assert_close(ours.avg_pool2d(x, kernel), F.avg_pool2d(x, (3, 2)))
    assert_close(torch.autograd.grad(y, x, y)[0], gradient(F.avg_pool2d, x, y, (2, 3)))


@pytest.mark.parametrize("form", [torch.Size, torch.tensor])
def test_sizes_in_pytorchs_own_types_count_by_their_values(device, form):
    x = distinct((1, 2, 6, 6), device, torch.float32)
    for size in [(2, 3), (3, 2)] * 2:
        assert_close(ours.avg_pool2d(x, form(size)), F.avg_pool2d(x, size))
        assert_close(ours.max_pool2d(x, kernel_size=form(size)), F.max_pool2d(x, size))


def test_a_repeated_unpooling_follows_its_indices_in_any_order(device):
    def round_trip(library, x, reorder):
        values, indices = library.max_pool2d(reorder(x), 2, return_indices=True)
        return library.max_unpool2d(values.contiguous(), indices, 2, output_size=x.shape)

    for reorder in [torch.clone, torch.neg, lambda x: channels_last(x, 2)] * 2:
        x = distinct((2, 3, 6, 6), device, torch.float32).requires_grad_()
        results = [round_trip(library, x, reorder) for library in (ours, F)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y, x, x.flip(0))[0] for y in results))


@pytest.mark.parametrize("name", ["max_pool2d", "adaptive_avg_pool2d"])
def test_a_repeated_call_is_explained_and_runs_in_a_new_thread(device, name):
    x, pool = distinct((2, 3, 6, 6), device, torch.float32), getattr(ours, name)
    wanted, (first,) = getattr(F, name)(x, 2), numba_pool.explain(pool, x, 2)
    assert_close(pool(x, 2), wanted)
    assert numba_pool.explain(pool, x, 2) == [first]
    with ThreadPoolExecutor(1) as thread:  # in which no CUDA context is current
        assert_close(thread.submit(pool, x, 2).result(), wanted)


@pytest.mark.gpu
def test_a_repeated_call_says_when_its_result_no_longer_fits():
    x = torch.ones(1, 1, 1, device="cuda")
    assert ours.adaptive_avg_pool1d(x, 2**28).min() == 1
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(MemoryError, match=r"^adaptive_avg_pool1d: .* does not fit"):
            ours.adaptive_avg_pool1d(x, 2**28)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
