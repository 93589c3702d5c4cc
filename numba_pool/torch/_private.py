"""What this folder uses of PyTorch's private API. `test_private_parts.py` checks each name."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

one_level_at_a_time = enable_single_level_autograd_function
below_autograd = torch._C._AutoDispatchBelowAutograd
forward_mode = forward_ad._set_fwd_grad_enabled
check_value = torch._check_value  # without tying compiled code to a symbolic size
_is_special = torch._C._dispatch_isTensorSubclassLike  # also true under a dispatch mode
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing


class OneLevelFunction(_SingleLevelFunction):
    """Serves one level of `torch.func` at a time, as the derivative of a built-in operator does."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def hide_from_dynamo(function: Callable[..., Any]) -> Any:
    """Where it has given up on a caller, Dynamo would go on to compile the package's own Python."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


@hide_from_dynamo
def are_ordinary(tensors: Sequence[Tensor | None]) -> bool:
    """Tell whether these tensors are just their memory, and no tracer or transform is at work."""
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) is not Tensor or _is_special(tensor):
            return False
        if tensor.is_neg() or tensor._is_zerotensor():
            return False
    return not (_is_transformed() or _is_traced() or forward_ad._current_level >= 0)


@hide_from_dynamo
def needs_grad(tensors: Sequence[Tensor | None]) -> bool:
    wanted = torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)
    return wanted and not torch.is_inference_mode_enabled()  # which overrules `enable_grad`


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad._current_level >= 0 and value_and_tangent(tensor)[1] is not None


def value_and_tangent(tensor: Tensor) -> Any:
    return torch._unpack_dual(tensor, 0)
