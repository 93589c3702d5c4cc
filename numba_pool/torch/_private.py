"""What this folder uses of PyTorch's private API. tests/test_private_parts.py checks each name."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._backend.views import ALIGNMENT

one_level_at_a_time = enable_single_level_autograd_function
below_autograd = torch._C._AutoDispatchBelowAutograd
forward_mode = forward_ad._set_fwd_grad_enabled
any_autocast = torch._C._is_any_autocast_enabled
check_value = torch._check_value  # without tying compiled code to a symbolic size
_is_special = torch._C._dispatch_isTensorSubclassLike  # also true under a dispatch mode
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing


class OneLevelFunction(_SingleLevelFunction):
    """Serves one level of `torch.func` at a time, as the derivative of a built-in operator does."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def named(function: Any, name: str) -> Any:
    """Subclass an autograd function, to give its `grad_fn` a telling name."""
    subclass: Any = type(name, (function,), {})
    subclass._backward_cls.apply = function.backward  # which PyTorch would look for at each call
    return subclass


def hide_from_dynamo(function: Callable[..., Any]) -> Any:
    """Where it has given up on a caller, Dynamo would go on to compile the package's own Python."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def are_ordinary(tensors: Sequence[Tensor]) -> bool:
    """Tell whether these tensors have memory, and nothing is watching what is done with them."""
    for tensor in tensors:
        if type(tensor) is not Tensor or _is_special(tensor) or tensor._is_zerotensor():
            return False
    return not (_is_transformed() or _is_traced())


def likeness(tensor: Tensor) -> tuple[Any, ...] | None:
    """Give all that a plan may depend on, if an ordinary tensor is just its memory.

    A GPU waits for this, so it repeats `are_ordinary` rather than spend a call on it.
    """
    if type(tensor) is not Tensor or _is_special(tensor) or tensor._is_zerotensor():
        return None
    if tensor.is_neg() or _is_transformed() or _is_traced() or forward_ad._current_level >= 0:
        return None
    where = pointer % ALIGNMENT if (pointer := tensor.data_ptr()) else None
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, where


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def needs_grad(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)


def value_and_tangent(tensor: Tensor) -> Any:
    return torch._unpack_dual(tensor, 0)


def version_of(tensor: Tensor) -> int | None:
    """Give the count of writes to an eager tensor, if PyTorch keeps one."""
    if torch.compiler.is_compiling() or not are_ordinary((tensor,)) or tensor.is_inference():
        return None
    return tensor._version
