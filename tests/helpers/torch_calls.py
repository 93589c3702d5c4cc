"""The table of cases as calls of `numba_pool.torch`. Import it after `importorskip("torch")`.

A twin is compiled for each dtype and each mix of memory orders, and a large input compiles a tuned
kernel. So most inputs are toys, float64 is contiguous, and a gradient is stored like its result.
"""

import numpy as np
import pytest
import torch
from cases import MAXIMA
from pytorch_peer import to_tensor

import numba_pool.torch

PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def arguments_of(case, device="cpu", dtype=torch.float32):
    """Return the case's arguments after the input, as `torch.nn.functional` spells them."""
    arguments = case.forward_arguments(None)
    del arguments["input"]
    if case.operator == "max_unpool":
        arguments["indices"] = to_tensor(arguments["indices"], device)
        arguments.setdefault("kernel_size", 1)
    if case.operator == "fractional_max_pool":
        shape = (*case.planes, case.rank)
        drawn = np.random.default_rng(arguments.pop("rng", 0)).random(shape, dtype=np.float32)
        samples = arguments.pop("random_samples", drawn)
        arguments["_random_samples"] = torch.tensor(samples, dtype=dtype, device=device)
    return arguments


def pooling(case, device="cpu", dtype=torch.float32, library=numba_pool.torch, **changes):
    """Return the case as a function from the input to the pooled values."""
    function, arguments = getattr(library, case.name), arguments_of(case, device, dtype)
    if case.operator in MAXIMA:
        arguments["return_indices"] = False
    return lambda x: function(x, **arguments | changes)


def distinct(shape, device="cpu", dtype=torch.float64):
    """Return positive values that are far from any tie, where a maximum has no derivative."""
    count = int(np.prod(shape))
    order = torch.randperm(count, generator=torch.Generator().manual_seed(count))
    return (0.5 + order.reshape(shape).to(dtype) / count).to(device)


def channels_last(x, rank):
    return x.movedim(-rank - 1, -1).contiguous().movedim(-1, -rank - 1)


def gradient_of(y, x):
    """Differentiate the sum of squares, whose own gradient is stored like `y`."""
    return torch.autograd.grad(y, x, 2 * y.detach())[0]


def parts(result):
    return result if isinstance(result, tuple) else (result,)
