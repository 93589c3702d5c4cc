"""Run a case through PyTorch, NumPy in and NumPy out. Import it after `importorskip("torch")`."""

import numpy as np
import torch
from cases import BFLOAT16, MAXIMA

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def to_tensor(array, device="cpu"):
    if array.dtype == BFLOAT16:
        return torch.tensor(array.view(np.int16), device=device).view(torch.bfloat16)
    return torch.tensor(array, device=device)


def to_numpy(tensor):
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy()


def _fractional(case, x, kernel_size, output_size=None, output_ratio=None, **sampling):
    samples = sampling.get("random_samples")
    if samples is None:
        generator = np.random.default_rng(sampling["rng"])
        samples = generator.random((*case.planes, case.rank), dtype=np.float32)
    samples = np.broadcast_to(samples, (*case.planes, case.rank)).reshape(1, -1, case.rank)
    samples = torch.tensor(samples, dtype=x.dtype, device=x.device)
    x = x.reshape(1, -1, *x.shape[-case.rank :])
    if case.rank == 1:  # PyTorch has no 1d form, so pool an image of one row
        x, samples = x.unsqueeze(-2), samples.repeat(1, 1, 2)
        kernel_size, output_size = (1, kernel_size), (1, output_size)
    function = getattr(torch.nn.functional, f"fractional_max_pool{max(case.rank, 2)}d")
    result = function(x, kernel_size, output_size, output_ratio, True, samples)
    return tuple(part.reshape(*case.planes, *part.shape[-case.rank :]) for part in result)


def _forward(case, x):
    arguments = case.forward_arguments(x)
    del arguments["input"]
    if case.operator == "fractional_max_pool":
        return _fractional(case, x, **arguments)
    if case.operator == "max_unpool":
        arguments["indices"] = to_tensor(arguments["indices"], x.device)
    if np.isinf(arguments.get("norm_type", 1)) and not _has_infinite_norms():
        sign = float(np.sign(arguments.pop("norm_type")))
        maximum = getattr(torch.nn.functional, f"max_pool{case.rank}d")
        return sign * maximum(sign * x.abs(), **arguments, return_indices=True)[0]
    return getattr(torch.nn.functional, case.name)(x, **arguments)


def _has_infinite_norms():
    """PyTorch 2.11 gives 1 for them all, and needs the definition spelled out."""
    return torch.nn.functional.lp_pool1d(torch.tensor([[2.0, 3.0]]), np.inf, 2).item() == 3


def forward(case, x, device="cpu"):
    result = _forward(case, to_tensor(x, device))
    return tuple(map(to_numpy, result)) if case.operator in MAXIMA else to_numpy(result)


def backward(case, x, grad_output, device="cpu"):
    leaf = to_tensor(x, device).requires_grad_()
    result = _forward(case, leaf)
    values = result[0] if case.operator in MAXIMA else result
    values.backward(to_tensor(grad_output, device))
    return to_numpy(leaf.grad)
