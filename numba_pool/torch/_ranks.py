"""Turn ``pool_nd(rank, input, ...)`` into the public functions, which plan an eager call once."""

import functools
import inspect
from collections.abc import Callable
from operator import is_
from typing import Any, NamedTuple

import torch
from torch import Tensor, strided
from torch.compiler import is_compiling
from torch.overrides import handle_torch_function, has_torch_function

from .._backend.settings import settings
from .._core import memo
from ._autograd import Step
from ._dispatch import Operator
from ._eager import Setting
from ._known_indices import known_bound, vouch_for
from ._private import any_autocast, hide_from_dynamo, likeness
from ._schema import Options

Public = Callable[..., Any]  # __init__.pyi has the exact types


class Call(NamedTuple):
    """What a public function makes of its arguments: ``operator(setting, options, *tensors)``."""

    operator: Any
    setting: Setting
    options: Options
    tensors: tuple[Tensor, ...]


def each_rank(pool: Callable[..., Call]) -> tuple[Public, Public, Public]:
    return _with_rank(pool, 1), _with_rank(pool, 2), _with_rank(pool, 3)


def with_indices(pool: Callable[..., Call], rank: int) -> Public:
    """Give the form that takes `return_indices` and, as in PyTorch, returns them regardless."""
    return _with_rank(pool, rank, "_with_indices")


def _with_rank(pool: Callable[..., Call], rank: int, suffix: str = "") -> Public:
    plain_name = pool.__name__.replace("_nd", f"{rank}d")
    name, whole = plain_name + suffix, inspect.signature(pool)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])
    bulky = "edges" in signature.parameters  # too long, it may be, for a quick look-up
    paired = "return_indices" in signature.parameters
    signature = signature.replace(return_annotation=Any if paired else Tensor)
    flag = list(signature.parameters).index("return_indices") - 1 if suffix else 0

    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(input, Tensor):
            if has_torch_function((input,)):  # the stand-in with which torch.fx traces
                return handle_torch_function(function, (input,), input, *args, **kwargs)
            raise TypeError(
                f"{name}: input must be a tensor, not {type(input).__name__}.\n"
                f"For other arrays, use numba_pool.{plain_name}."
            )
        if input.layout is not strided or input.is_nested:
            raise TypeError(f"{name}: input must be a dense tensor, not a sparse or nested one.")
        if suffix and len(args) > flag:
            args = *args[:flag], True, *args[flag + 1 :]
        elif suffix:
            kwargs["return_indices"] = True
        try:
            if is_compiling() or bulky:
                result = make(pool(rank, input, *args, **kwargs))
            else:
                result = _call_eagerly(pool, rank, input, args, kwargs)
        except TypeError as error:
            # Python's own message for a wrong call names the private function.
            error.args = (str(error).replace(f"{pool.__name__}()", f"{name}:"),)
            raise
        if type(result) is tuple:
            vouch_for(result[1], input, rank)
        return result

    function.__name__ = function.__qualname__ = name
    function.__module__ = "numba_pool.torch"
    vars(function).update(__signature__=signature, __wrapped__=pool)
    function.__doc__ = (
        f"{pool.__doc__}\n\nThe differentiable form of `numba_pool.{plain_name}`, which describes "
        "the arguments." + (" Always returns ``(values, indices)``." if suffix else "")
    )
    return function


@hide_from_dynamo
def _call_eagerly(
    function: Callable[..., Call], rank: int, input: Tensor, args: Any, kwargs: Any
) -> Any:
    """Do ``function(rank, input, ...)`` and the call that it gives, planned once if that can be.

    A GPU waits for this function in most of a model's layers, so every microsecond shows.
    """
    needs_grad = input.requires_grad and torch.is_grad_enabled()
    autocast = any_autocast() and tuple(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    head: tuple[Any, ...] = function, rank, settings.choice, needs_grad, autocast, likeness(input)
    tensors: tuple[Tensor, ...] = (input,)
    if args and type(args[0]) is Tensor:  # the indices of an unpooling
        head += likeness(args[0]), known_bound(args[0])
        tensors, args = (input, args[0]), args[1:]
    planned = memo.recall(head, (args, kwargs))
    if planned is None:
        if None in head:
            return make(function(rank, *tensors, *args, **kwargs))
        if torch.Size in map(type, (*args, *kwargs.values())):  # which `recall` cannot spell
            args = tuple(map(_plain, args))
            kwargs = {name: _plain(value) for name, value in kwargs.items()}
            planned = memo.recall(head, (args, kwargs))
    if planned is None:
        call = function(rank, *tensors, *args, **kwargs)
        if not _is_repeatable(call, tensors):
            return make(call)
        plan = call.operator.pool.plan
        if needs_grad:
            plan = functools.partial(Step, call.operator, planned=True)
        planned = memo.remember(head, (args, kwargs), functools.partial(plan, *call[1:]))
    if needs_grad:
        return planned.operator.function.apply(planned, *tensors)
    return planned(*tensors)


def _plain(argument: Any) -> Any:
    return tuple(argument) if type(argument) is torch.Size else argument


def _is_repeatable(call: Call, tensors: tuple[Tensor, ...]) -> bool:
    """Tell whether a call is one operator on just the caller's tensors, and always the same."""
    untouched = len(call.tensors) == len(tensors) and all(map(is_, call.tensors, tensors))
    checks = call.options.get("check_indices")  # which the capture of a CUDA graph turns off
    return untouched and isinstance(call.operator, Operator) and not checks


def make(call: Call) -> Any:
    return call.operator(call.setting, call.options, *call.tensors)
